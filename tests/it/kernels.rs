//! The tuned filter against the definition, on tables large enough for its shield and a deep tree.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use skystream::Score;
use skystream::internals::front::{Front, Verdict};
use skystream::internals::score::Shape;
use skystream::internals::score_table::ScoreTable;
use skystream::internals::{Distribution, Generator};

const DISTRIBUTIONS: [Distribution; 3] =
    [Distribution::Ind, Distribution::Corr, Distribution::Anti];

/// Ways to turn a generated value into a score, which the narrow keys tell apart well or badly.
const SCORINGS: [fn(f64) -> Score; 4] = [
    Score::lowest,
    |value| Score::lowest((value * 12.0).floor()),
    |value| Score::lowest((1_i64 << 60) + (value * 1000.0) as i64),
    |value| if value > 0.9 { Score::MISSING } else { Score::highest(0.5 - value) },
];

fn dominates(shape: &Shape, a: &[Score], b: &[Score]) -> bool {
    a != b && shape.dimensions().iter().all(|span| a[span.clone()] <= b[span.clone()])
}

#[test]
fn the_filter_keeps_exactly_the_rows_with_fewer_than_k_earlier_dominators() {
    for seed in 0..48 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let lengths: Vec<usize> = (0..random.random_range(1..=6))
            .map(|_| 1 + usize::from(random.random_bool(0.1)))
            .collect();
        let (shape, k) = (Arc::new(Shape::new(lengths)), random.random_range(1..=3));
        let mut generator = Generator::new(DISTRIBUTIONS[seed as usize % 3], shape.width(), seed);
        let score = SCORINGS[seed as usize % 4];
        let mut front = Front::new(shape.clone(), k);
        let mut earlier: Vec<Vec<Score>> = Vec::new();
        for _ in 0..4 {
            let mut table = ScoreTable::new(random.random_range(0..500), shape.width());
            let mut expected = Vec::new();
            for row in 0..table.rows() {
                let vector: Vec<Score> =
                    generator.point().iter().map(|&value| score(value)).collect();
                vector
                    .iter()
                    .enumerate()
                    .for_each(|(position, &score)| table.set(row, position, score));
                let dominators = earlier.iter().filter(|other| dominates(&shape, other, &vector));
                if dominators.take(k as usize).count() < k as usize {
                    let twins = earlier.iter().filter(|other| **other == vector).count();
                    expected.push((
                        row,
                        if twins < k as usize { Verdict::Kept } else { Verdict::Surplus },
                    ));
                }
                earlier.push(vector);
            }
            let mut found = Vec::new();
            front.filter(&table, |row, verdict| found.push((row, verdict)));
            assert_eq!(found, expected, "seed {seed}");
        }
    }
}
