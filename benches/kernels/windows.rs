//! The G-Skyline paper's experiments: one update against recomputing with PWise.

use std::time::{Duration, Instant};

use skystream::internals::*;

use crate::baselines::pwise;
use crate::measure::{DISTRIBUTIONS, Row, header, plan, points, scores, time};

/// The most rows timed, once the window is full. Slow settings stop after [`BUDGET`].
const TIMED_ROWS: usize = 200_000;
const BUDGET: Duration = Duration::from_millis(700);

/// About how many rows the windows that PWise is timed on hold together.
const SAMPLED_ROWS: usize = 256_000;

/// In each update, `rate` rows arrive and as many expire, and every changed group is listed.
fn update(
    distribution: (Distribution, &str),
    window: usize,
    dimensions: usize,
    k: usize,
    rate: usize,
) {
    let points = points(distribution.0, dimensions, window + TIMED_ROWS);
    let scores = scores(&points);
    let plan =
        plan(dimensions, Goal::Groups { k: k as u32, form: GroupForm::List }, Removals::Expiry);
    let (mut state, mut changes, mut groups, mut now) = (Incremental::new(&plan), Vec::new(), 0, 0);
    let mut advance = |rows: usize| {
        state.expire((now + rows) as i128);
        for n in now..now + rows {
            state.insert(Row {
                n: n as u64,
                scores: &scores[n * dimensions..][..dimensions],
                expires: (n + 1 + window) as i128,
            });
        }
        now += rows;
        state.report(&plan, &mut changes).unwrap();
        for change in changes.drain(..) {
            if let Change::Groups(change) = change {
                groups += (change.members.len() / k) as i64 * if change.enters { 1 } else { -1 };
            }
        }
    };
    advance(window);
    let started = Instant::now();
    let in_budget = |update: &usize| !update.is_multiple_of(16) || started.elapsed() < BUDGET;
    let updates = (0..TIMED_ROWS / rate).take_while(in_budget).map(|_| advance(rate)).count();
    let ours = started.elapsed().as_secs_f64() / updates as f64;

    // PWise on runs of updates spread over the same stretch, the last of which must agree. A few
    // windows, repeated, would be learned by the branch predictor.
    let run = (SAMPLED_ROWS / 8 / window).clamp(1, updates.div_ceil(8));
    let ends: Vec<usize> = (1..=8)
        .flat_map(|eighth| {
            (0..run)
                .rev()
                .map(move |back| window + rate * (updates * eighth / 8).saturating_sub(back))
        })
        .collect();
    let recompute =
        |end: usize| pwise(&points[(end - window) * dimensions..end * dimensions], dimensions, k);
    let (theirs, found) = time(|| ends.iter().map(|&end| recompute(end)).collect::<Vec<_>>());
    assert_eq!(found[ends.len() - 1] as i64, groups);
    println!(
        "| {} | {window} | {dimensions} | {k} | {rate} | {groups} | {:.2} | {:.1} |",
        distribution.1,
        ours * 1e6,
        theirs / ends.len() as f64 / ours
    );
}

pub fn updates() {
    header("data | window | d | k | rows an update | groups | µs an update | PWise / ours");
    for distribution in DISTRIBUTIONS {
        [1000, 10_000, 100_000]
            .into_iter()
            .for_each(|window| update(distribution, window, 2, 3, 1));
        [3, 4].into_iter().for_each(|dimensions| update(distribution, 1000, dimensions, 3, 1));
        [2, 4].into_iter().for_each(|k| update(distribution, 1000, 2, k, 1));
        [10, 100].into_iter().for_each(|rate| update(distribution, 1000, 2, 3, rate));
    }
}

/// Both start from the ranked rows, and build the graph that they need.
pub fn count() {
    header("10,000 rows, k=4 | groups | count, ms | visiting / counting");
    let anti = points(Distribution::Anti, 2, 10_000);
    count_and_visit("anti", &anti);
    let squeezed =
        |point: &[f64]| [0, 1].map(|axis| point[axis] - 0.9 * (point[0] + point[1] - 1.0) / 2.0);
    count_and_visit(
        "anti, ten times nearer the line",
        &anti.chunks(2).flat_map(squeezed).collect::<Vec<_>>(),
    );
}

fn count_and_visit(name: &str, points: &[f64]) {
    let scores = scores(points);
    let spec_of = |form| plan(2, Goal::Groups { k: 4, form }, Removals::Never);
    let mut state = Incremental::new(&spec_of(GroupForm::Count));
    scores
        .chunks(2)
        .zip(0..)
        .for_each(|(scores, n)| state.insert(Row { n, scores, expires: NEVER }));
    state.settle(&spec_of(GroupForm::Count));
    let mut number = |form| {
        let mut result = Vec::new();
        state.result(&spec_of(form), &mut result).unwrap();
        match &result[0] {
            Change::AllGroups(set) => {
                let mut enumerator = set.groups(4);
                std::iter::from_fn(|| {
                    enumerator.next_group().unwrap().map(|group| std::hint::black_box(group).len())
                })
                .count()
                .to_string()
            }
            Change::Count(count) => count.to_string(),
            _ => unreachable!(),
        }
    };
    let ((counting, counted), (visiting, visited)) =
        (time(|| number(GroupForm::Count)), time(|| number(GroupForm::List)));
    assert_eq!(counted, visited);
    println!("| {name} | {counted} | {:.3} | {:.0} |", counting * 1e3, visiting / counting);
}
