//! Timing, tables, and rows for the kernels.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skystream::internals::*;

pub const DISTRIBUTIONS: [(Distribution, &str); 3] =
    [(Distribution::Ind, "ind"), (Distribution::Corr, "corr"), (Distribution::Anti, "anti")];

/// The best of the runs that fit into half a second, in seconds, and the result.
pub fn time<T>(mut work: impl FnMut() -> T) -> (f64, T) {
    let (began, mut best) = (Instant::now(), f64::MAX);
    loop {
        let started = Instant::now();
        let result = black_box(work());
        best = best.min(started.elapsed().as_secs_f64());
        if began.elapsed() > Duration::from_millis(500) {
            return (best, result);
        }
    }
}

pub fn header(columns: &str) {
    println!("| {columns} |\n|{}", " --- |".repeat(columns.split('|').count()));
}

/// `rows` points, end to end.
pub fn points(distribution: Distribution, dimensions: usize, rows: usize) -> Vec<f64> {
    let mut generator = Generator::new(distribution, dimensions, 1);
    (0..rows).flat_map(|_| generator.point().to_vec()).collect()
}

pub fn scores(points: &[f64]) -> Vec<Score> {
    points.iter().map(|&value| Score::lowest(value)).collect()
}

pub fn plan(dimensions: usize, goal: Goal, removals: Removals) -> Plan {
    Plan::new(Arc::new(Shape::plain(dimensions)), goal, removals, None)
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub n: u64,
    pub scores: &'a [Score],
    pub expires: Tick,
}

impl Ranked for Row<'_> {
    fn n(&self) -> u64 {
        self.n
    }

    fn vector(&self) -> Vector<'_> {
        Vector::Exact(self.scores)
    }

    fn expires(&self) -> Tick {
        self.expires
    }

    fn size(&self) -> usize {
        0
    }
}
