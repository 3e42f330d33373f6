//! The tuned kernels against the definitions, on enough rows for their pivots, trees and deferred arrivals.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use skystream::internals::*;
use skystream::{Interrupt, Matrix};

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
        let mut filters =
            [LocalFilter::exact, LocalFilter::new].map(|new| new(shape.clone(), Reach::Skyband(k)));
        let mut earlier: Vec<Vec<Score>> = Vec::new();
        for _ in 0..4 {
            let rows = random.random_range(0..500);
            let mut expected = Vec::new();
            for row in 0..rows {
                let vector: Vec<Score> =
                    generator.point().iter().map(|&value| score(value)).collect();

                let dominators = earlier.iter().filter(|other| dominates(&shape, other, &vector));
                if dominators.take(k as usize).count() < k as usize {
                    let twins = earlier.iter().filter(|other| **other == vector).count();
                    expected.push((
                        row,
                        if twins < k as usize { Admission::Kept } else { Admission::Duplicate },
                    ));
                }
                earlier.push(vector);
            }
            let block = &earlier[earlier.len() - rows..];
            let table =
                ScoreTable::from_fn(rows, shape.width(), |row, at| block[row][at], Vec::new());
            let [exact, rough] = filters.each_mut().map(|filter| {
                let mut found = Vec::new();
                filter.filter(&table, &Run::all(rows), false, |row, admission| {
                    found.push((row, admission))
                });
                found
            });
            assert_eq!(exact, expected, "seed {seed}");
            // Without its index, the filter may keep more, and may not know a duplicate.
            let is_kept = |own: &(usize, Admission)| {
                rough.contains(own) || rough.contains(&(own.0, Admission::Kept))
            };
            assert!(expected.iter().all(is_kept), "seed {seed}");
        }
    }
}

#[test]
fn a_filter_that_steps_aside_drops_many_losers_and_no_winner() {
    for (seed, score) in SCORINGS.into_iter().enumerate() {
        let (shape, mut generator) =
            (Arc::new(Shape::plain(6)), Generator::new(Distribution::Anti, 6, seed as u64));
        let rows: Vec<Vec<Score>> = (0..40_000)
            .map(|_| generator.point().iter().map(|&value| score(value)).collect())
            .collect();
        let mut filters =
            [LocalFilter::exact, LocalFilter::new].map(|new| new(shape.clone(), Reach::Skyband(1)));
        let mut kept = [vec![false; rows.len()], vec![false; rows.len()]];
        for start in (0..rows.len()).step_by(2000) {
            let table = ScoreTable::from_fn(2000, 6, |row, at| rows[start + row][at], Vec::new());
            for ((filter, kept), steps_aside) in
                filters.iter_mut().zip(&mut kept).zip([false, true])
            {
                filter.filter(&table, &Run::all(2000), steps_aside, |row, _| {
                    kept[start + row] = true
                });
            }
        }
        assert!(kept[0].iter().zip(&kept[1]).all(|(exact, rough)| rough >= exact), "seed {seed}");
        let [exact, rough] = kept.map(|kept| kept.into_iter().filter(|&kept| kept).count());
        assert!(
            seed > 0 || (exact + 1..rows.len() * 3 / 4).contains(&rough),
            "{exact} and {rough} rows kept"
        );
    }
}

#[test]
fn few_and_many_vectors_are_ranked_by_the_definition() {
    for seed in 0..96 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let lengths: Vec<usize> = (0..random.random_range(1..=5))
            .map(|_| 1 + usize::from(random.random_bool(0.1)))
            .collect();
        let (shape, k) = (Shape::new(lengths), random.random_range(1..=3));
        let shown = [1, 2, usize::MAX][random.random_range(0..3)];
        let mut generator = Generator::new(DISTRIBUTIONS[seed as usize % 3], shape.width(), seed);
        let score = SCORINGS[seed as usize % 4];
        let rows: Vec<Vec<Score>> = (0..random.random_range(1..2 * FEW))
            .map(|_| generator.point().iter().map(|&value| score(value)).collect())
            .collect();
        let vectors = Vec::from_iter(rows.iter().map(|row| Vector::Exact(row)));
        let dominators =
            |row: usize| rows.iter().filter(|other| dominates(&shape, other, &rows[row])).count();
        let twins = |row: usize| rows[..row].iter().filter(|other| **other == rows[row]).count();
        let expected: Vec<u32> =
            (0..rows.len()).map(|row| (dominators(row) < k && twins(row) < shown).into()).collect();
        let found = rank(&shape, &vectors, Some(k), shown, 1, &Interrupt::default());
        assert_eq!(found, expected, "seed {seed}");

        if shape.is_plain() {
            let matrix = Matrix::new(rows.len(), shape.width(), |row, column| rows[row][column]);
            let skyline: Vec<bool> = (0..rows.len()).map(|row| dominators(row) == 0).collect();
            assert_eq!(matrix.skyline().unwrap(), skyline, "seed {seed}");
        }
    }
}

#[test]
fn a_band_of_many_slices_is_the_same_on_any_threads() {
    for (seed, k) in [1, 3, 20, 2].into_iter().enumerate() {
        let shape = &Shape::plain(3);
        let mut generator = Generator::new(DISTRIBUTIONS[2], 3, seed as u64);
        let rows: Vec<Vec<Score>> = (0..9000)
            .map(|_| generator.point().iter().map(|&value| SCORINGS[seed](value)).collect())
            .collect();
        let vectors = Vec::from_iter(rows.iter().map(|row| Vector::Exact(row)));
        let dominators = |row| rows.iter().filter(move |other| dominates(shape, other, row));
        let expected: Vec<u32> =
            rows.iter().map(|row| dominators(row).nth(k - 1).is_none().into()).collect();
        for threads in [1, 2] {
            let found = rank(shape, &vectors, Some(k), usize::MAX, threads, &Interrupt::default());
            assert_eq!(found, expected, "seed {seed}, {threads} threads");
        }
    }
}

#[derive(Clone)]
struct Row {
    n: u64,
    scores: Vec<Score>,
    expires: Tick,
}

impl Ranked for Row {
    fn n(&self) -> u64 {
        self.n
    }

    fn vector(&self) -> Vector<'_> {
        Vector::Exact(&self.scores)
    }

    fn expires(&self) -> Tick {
        self.expires
    }

    fn size(&self) -> usize {
        0
    }
}

/// The layer of each row of the result, by its number; 1 throughout a band.
fn result_of(shape: &Shape, goal: Goal, live: &[Row]) -> BTreeMap<u64, u32> {
    let (k, depth) = match goal {
        Goal::Skyband { k, .. } => (k as usize, 1),
        Goal::Layers { depth: Some(depth), .. } => (1, depth),
        _ => unreachable!(),
    };
    let mut result = BTreeMap::new();
    for layer in 1..=depth {
        let rest: Vec<&Row> = live.iter().filter(|row| !result.contains_key(&row.n)).collect();
        let is_beaten = |row: &Row| {
            rest.iter()
                .filter(|other| dominates(shape, &other.scores, &row.scores))
                .nth(k - 1)
                .is_some()
        };
        result.extend(rest.iter().filter(|row| !is_beaten(row)).map(|row| (row.n, layer)));
    }
    result
}

#[test]
fn a_long_window_reports_the_definition_and_tells_arrivals_from_promotions() {
    for seed in 0..24 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let shape = Arc::new(Shape::plain(random.random_range(2..=3)));
        let reach = random.random_range(1..=3);
        let goal = if random.random() {
            Goal::Skyband { k: reach, ties: Ties::All }
        } else {
            Goal::Layers { depth: Some(reach), top: None, parents: false }
        };
        let plan = Plan::new(shape.clone(), goal, Removals::Expiry, None);
        let mut generator = Generator::new(DISTRIBUTIONS[seed as usize % 3], shape.width(), seed);
        let (score, window) = (SCORINGS[seed as usize % 4], random.random_range(100..500));
        let (disorder, worsening) =
            ([1, 80][seed as usize / 12], if seed % 5 == 0 { 1e-3 } else { 0.0 });
        let (mut state, mut live, mut shown) =
            (Incremental::new(&plan), Vec::new(), BTreeMap::new());
        let mut now = 0;
        while now < 4 * window {
            let arrivals = now..now + random.random_range(1..60);
            now = arrivals.end;
            state.expire(now.into());
            live.retain(|row: &Row| row.expires > now.into());
            for n in arrivals.clone() {
                let scores = generator
                    .point()
                    .iter()
                    .map(|value| score(value + worsening * n as f64))
                    .collect();
                live.push(Row {
                    n,
                    scores,
                    expires: (n + window + random.random_range(0..disorder)).into(),
                });
                state.insert(live[live.len() - 1].clone());
            }
            let mut changes = Vec::new();
            state.report(&plan, &mut changes).unwrap();
            for change in changes {
                let Change::Row(change) = change else { unreachable!() };
                if change.enters {
                    assert_eq!(
                        change.reason == Reason::Arrived,
                        arrivals.contains(&change.row.n),
                        "seed {seed}"
                    );
                    shown.insert(change.row.n, change.layer);
                } else if shown.get(&change.row.n) == Some(&change.layer) {
                    shown.remove(&change.row.n);
                }
            }
            assert_eq!(shown, result_of(&shape, goal, &live), "seed {seed}, at {now}");
            // As from a checkpoint.
            if random.random_bool(0.05) {
                let rows: Vec<Row> = state.rows().cloned().collect();
                state = Incremental::new(&plan);
                rows.into_iter().for_each(|row| state.insert(row));
                state.resume(&plan).unwrap();
            }
        }
    }
}

#[test]
fn each_key_has_a_btg_of_its_own_whether_as_a_list_or_an_array() {
    for seed in 0..40 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let sizes: Vec<u64> =
            (0..random.random_range(1..=5)).map(|_| random.random_range(1..=9)).collect();
        let domain = Domain::new(&sizes).unwrap();
        let (mut btgs, mut fronts) = (
            KeyedBtg::new(domain.clone(), Default::default()),
            [const { Vec::<Vec<u32>>::new() }; 3],
        );
        let mut generator = Generator::new(Distribution::Anti, sizes.len(), seed);
        for _ in 0..600 {
            let key = random.random_range(0..3);
            let class = |(&value, &size): (&f64, &u64)| discretize(value, size - 1) as u32;
            let row: Vec<u32> = generator.point().iter().zip(&sizes).map(class).collect();
            let beats = |a: &[u32], b: &[u32]| a != b && a.iter().zip(b).all(|(a, b)| a <= b);
            let front = &mut fronts[key];
            let expected =
                match (front.contains(&row), front.iter().any(|other| beats(other, &row))) {
                    (true, _) => Status::Occupied,
                    (_, true) => Status::Dominated,
                    _ => Status::Empty,
                };
            let mut beaten: Vec<Vec<u32>> =
                front.extract_if(.., |other| beats(&row, other)).collect();
            front.extend((expected == Status::Empty).then(|| row.clone()));

            let mut displaced: Vec<Vec<u32>> = Vec::new();
            let status = btgs.offer(&b"ab"[..key], domain.node(row.into_iter()), |node| {
                displaced.push(domain.classes(node).collect())
            });
            beaten.sort();
            displaced.sort();
            assert_eq!((status, displaced), (expected, beaten), "seed {seed}");
        }
    }
}

#[test]
fn a_batch_ranks_as_the_definition_does_on_any_number_of_threads() {
    for seed in 0..28 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let lengths: Vec<usize> = (0..random.random_range(1..=9))
            .map(|_| 1 + usize::from(random.random_bool(0.1)))
            .collect();
        let shape = Arc::new(Shape::new(lengths));
        let mut generator = Generator::new(DISTRIBUTIONS[seed as usize % 3], shape.width(), seed);
        let score = SCORINGS[seed as usize % 4];
        // Several slices of rows, of which the definition is asked about a sample.
        let row = |n| Row {
            n,
            scores: generator.point().iter().map(|&value| score(value)).collect(),
            expires: NEVER,
        };
        let rows: Vec<Row> = (0..[40, 700, 18_000][seed as usize / 12]).map(row).collect();
        let k = random.random_range(1..=3);
        for goal in [Goal::Skyband { k, ties: Ties::All }, Goal::ALL_LAYERS] {
            let plan = Plan::new(shape.clone(), goal, Removals::Never, None)
                .for_last_result()
                .with_threads(1 + seed as usize % 3, false);
            let mut state = KeyState::new(&plan);
            for chunk in rows.chunks(9000) {
                chunk.iter().for_each(|row| state.insert(row.clone()));
                state.settle(&plan);
            }
            let found: BTreeMap<u64, u32> =
                state.ranked(&plan).map(|(row, layer)| (row.n, layer)).collect();
            for row in rows.iter().step_by(1 + rows.len() / 60) {
                let above =
                    rows.iter().filter(|other| dominates(&shape, &other.scores, &row.scores));
                let expected = match goal {
                    Goal::Skyband { .. } => (above.count() < k as usize).then_some(1),
                    _ => Some(1 + above.map(|other| found[&other.n]).max().unwrap_or(0)),
                };
                assert_eq!(found.get(&row.n).copied(), expected, "seed {seed}, {goal:?}");
            }
        }
    }
}

#[test]
fn a_btg_lets_through_the_rows_that_no_earlier_one_dominates() {
    for seed in 0..24 {
        let (sizes, ties) = (&[3, 9, 4, 30][seed as usize % 3..], seed % 2 == 0);
        let mut generator = Generator::new(DISTRIBUTIONS[seed as usize / 8], sizes.len(), seed);
        let mut row = |_| -> Vec<u16> {
            generator
                .point()
                .iter()
                .zip(sizes)
                .map(|(&value, size)| discretize(value, size - 1) as u16)
                .collect()
        };
        let rows: Vec<Vec<u16>> = (0..20_000).map(&mut row).collect();
        let mut seen: Vec<&[u16]> = Vec::new();
        let mut passes = |&position: &usize| {
            let row = &rows[position][..];
            let passes = !seen.iter().any(|&other| {
                (!ties || other != row) && other.iter().zip(row).all(|(a, b)| a <= b)
            });
            seen.extend((passes && !seen.contains(&row)).then_some(row));
            passes
        };
        let expected: Vec<usize> = (0..rows.len()).filter(&mut passes).collect();
        let columns: Vec<Vec<u16>> =
            (0..sizes.len()).map(|axis| rows.iter().map(|row| row[axis]).collect()).collect();
        let (mut btg, mut found) = (Btg::new(Domain::new(sizes).unwrap()), Vec::new());
        btg.filter(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>(), ties, |row| {
            found.push(row)
        });
        assert_eq!(found, expected, "seed {seed}");
    }
}
