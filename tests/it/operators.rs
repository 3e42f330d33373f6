//! The library's operators in someone else's dataflow, and `Front`, against the definitions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use differential_dataflow::input::Input;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use skystream::operators::{Pareto, Skyband, Sls, StreamSkyline, Window};
use skystream::{Front, Query, Score, Scores};
use timely::dataflow::InputHandleVec;

type Point = (u8, u8);

const EPOCHS: u64 = 25;
const WINDOW: u64 = 4;

fn score(&(a, b): &Point) -> [Score; 2] {
    [Score::lowest(a), Score::lowest(b)]
}

fn key(point: &Point) -> [u8; 1] {
    [(point.0 + point.1) % 3]
}

fn keyed_score(point: &Point) -> Scores {
    Scores::from(score(point)).by(key(point))
}

/// The points with fewer than `k` dominators under their own key.
fn keyed_band(name: &str, k: usize, live: &[Point]) -> Vec<String> {
    let rivals = |point| {
        live.iter().filter(move |other| key(other) == key(point) && dominates(other, point))
    };
    live.iter()
        .filter(|point| rivals(point).count() < k)
        .map(|point| format!("{name} {point:?}"))
        .collect()
}

fn dominates(a: &Point, b: &Point) -> bool {
    a.0 <= b.0 && a.1 <= b.1 && a != b
}

fn layer(point: &Point, live: &[Point]) -> u32 {
    1 + live
        .iter()
        .filter(|other| dominates(other, point))
        .map(|other| layer(other, live))
        .max()
        .unwrap_or(0)
}

fn skyline(name: &str, live: &[Point]) -> Vec<String> {
    live.iter()
        .filter(|point| !live.iter().any(|other| dominates(other, point)))
        .map(|point| format!("{name} {point:?}"))
        .collect()
}

fn pairs(live: &[Point]) -> Vec<String> {
    let all: Vec<[Point; 2]> = (0..live.len())
        .flat_map(|a| (0..a).map(move |b| [live[a].min(live[b]), live[a].max(live[b])]))
        .collect();
    let in_order = |a: [Point; 2], b: [Point; 2]| {
        a != b && (0..2).all(|place| a[place] == b[place] || dominates(&a[place], &b[place]))
    };
    let is_beaten = |&pair: &[Point; 2]| {
        all.iter().any(|&[x, y]| in_order([x, y], pair) || in_order([y, x], pair))
    };
    all.iter().filter(|pair| !is_beaten(pair)).map(|pair| format!("pair {pair:?}")).collect()
}

#[test]
fn results_hold_at_every_time_under_retractions() {
    for (seed, workers) in [(1, 1), (2, 2), (3, 3), (4, 8)] {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // Each point, when it comes, and when it is retracted.
        let mut point = |from| {
            (
                (random.random_range(0..5), random.random_range(0..5)),
                from,
                from + random.random_range(1..8),
            )
        };
        let lives: Vec<(Point, u64, u64)> = (0..2 * EPOCHS).map(|index| point(index / 2)).collect();
        let (updates, fed) = (Arc::new(Mutex::new(Vec::new())), lives.clone());
        let sink = updates.clone();
        timely::execute(timely::Config::process(workers), move |worker| {
            let (sink, mut stream) = (sink.clone(), InputHandleVec::new());
            let mut input = worker.dataflow::<u64, _, _>(|scope| {
                let ((input, points), items) = (scope.new_collection(), stream.to_stream(scope));
                let query: Query = "a min 0..4, b min 0..4".parse().unwrap();
                let on_lattice = items.clone().sls(&query.clone(), move |point: &Point| {
                    query.score_numbers(&[point.0, point.1]).unwrap().by(key(point))
                });
                let results = [
                    on_lattice.map(|point| format!("lattice {point:?}")),
                    points.clone().skyband(2, keyed_score).map(|point| format!("band {point:?}")),
                    items.clone().skyline(keyed_score).map(|point| format!("keyed {point:?}")),
                    points.clone().layers(score).map(|layered| format!("layer {layered:?}")),
                    points.clone().groups(2, score).map(|pair| format!("pair {pair:?}")),
                    items.clone().skyline(score).map(|point| format!("ever {point:?}")),
                    items.window(WINDOW).skyline(score).map(|point| format!("recent {point:?}")),
                ];
                points
                    .skyline(score)
                    .map(|point| format!("now {point:?}"))
                    .concatenate(results)
                    .inspect(move |update| sink.lock().unwrap().push(update.clone()));
                input
            });
            for &(point, from, to) in fed.iter().skip(worker.index()).step_by(workers) {
                input.update_at(point, from, 1);
                input.update_at(point, to, -1);
                stream.advance_to(from);
                stream.send(point);
                worker.step();
            }
        })
        .unwrap();
        for time in 0..EPOCHS {
            let live = |until: &dyn Fn(u64, u64) -> u64| -> Vec<Point> {
                lives
                    .iter()
                    .filter(|&&(_, from, to)| (from..until(from, to)).contains(&time))
                    .map(|life| life.0)
                    .collect()
            };
            let now = live(&|_, to| to);
            let layers = now
                .iter()
                .map(|point| format!("layer {:?}", (point, layer(point, &now))))
                .collect();
            let expected = [
                keyed_band("lattice", 1, &live(&|_, _| EPOCHS)),
                keyed_band("keyed", 1, &live(&|_, _| EPOCHS)),
                keyed_band("band", 2, &now),
                skyline("now", &now),
                layers,
                pairs(&now),
                skyline("ever", &live(&|_, _| EPOCHS)),
                skyline("recent", &live(&|from, _| from + WINDOW)),
            ];
            let mut balance: BTreeMap<String, isize> = BTreeMap::new();
            expected.concat().into_iter().for_each(|item| *balance.entry(item).or_default() -= 1);
            updates
                .lock()
                .unwrap()
                .iter()
                .filter(|update| update.1 <= time)
                .for_each(|(item, _, diff)| *balance.entry(item.clone()).or_default() += diff);
            assert!(
                balance.values().all(|&count| count == 0),
                "seed {seed}, time {time}: {balance:?}"
            );
        }
    }
}

#[test]
fn a_front_follows_pushes_and_removals() {
    for seed in 0..20 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (mut front, mut keyed, mut live) = (Front::new(), Front::new(), Vec::new());
        for _ in 0..120 {
            if live.len() > random.random_range(0..14) {
                let (point, id, keyed_id) = live.remove(random.random_range(0..live.len()));
                assert_eq!(
                    [front.remove(id), keyed.remove(keyed_id), front.remove(id)],
                    [Some(point), Some(point), None]
                );
            } else {
                let point: Point = (random.random_range(0..5), random.random_range(0..5));
                live.push((
                    point,
                    front.push(point, score(&point)).unwrap(),
                    keyed.push(point, keyed_score(&point)).unwrap(),
                ));
            }
            if random.random_bool(0.5) {
                continue;
            }
            let points: Vec<Point> = live.iter().map(|entry| entry.0).collect();
            let named = |found: Vec<&Point>| {
                found.iter().map(|point| format!(" {point:?}")).collect::<Vec<_>>()
            };
            assert_eq!(named(front.skyline()), skyline("", &points));
            assert_eq!(named(keyed.skyline()), keyed_band("", 1, &points));
            let layers = front.layers();
            assert_eq!(layers.concat().len(), points.len());
            for (found, depth) in layers.into_iter().zip(1..) {
                assert_eq!(
                    found,
                    Vec::from_iter(points.iter().filter(|point| layer(point, &points) == depth))
                );
            }
            let pair = |pair: Vec<&Point>| {
                format!("pair {:?}", [pair[0].min(pair[1]), pair[0].max(pair[1])])
            };
            let mut both =
                [front.groups(2).unwrap().into_iter().map(pair).collect(), pairs(&points)];
            both.iter_mut().for_each(|pairs| pairs.sort());
            assert_eq!(both[0], both[1], "seed {seed}");
        }
        assert!(front.push((0, 0), [Score::lowest(1)]).is_err());
        assert!(front.groups(0).is_err());
    }
}
