//! Random jobs over random rows, small enough for the oracle and full of ties.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[derive(Clone, Debug)]
pub struct Row {
    pub values: Vec<Option<i64>>,
    pub key: &'static str,
    pub sensor: u32,
    /// In seconds.
    pub time: i64,
    pub passes: bool,
}

#[derive(Clone, Debug)]
pub enum Preference {
    /// A column, and whether higher is better.
    Column(usize, bool),
    Equally(Vec<Preference>),
    Then(Box<Preference>, Box<Preference>),
}

#[derive(Clone, Copy, Debug)]
pub enum Goal {
    Skyline { band: usize, ties: &'static str },
    Layers { depth: Option<usize>, top: Option<usize>, parents: bool },
    Groups { k: usize, count: bool, best: Option<usize> },
}

#[derive(Clone, Copy, Debug)]
pub enum Window {
    Rows {
        size: Option<i64>,
        chunk: i64,
    },
    /// A lateness of `None` is `all`.
    Time {
        size: i64,
        slide: Option<i64>,
        lateness: Option<i64>,
    },
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub rows: Vec<Row>,
    pub preference: Preference,
    /// The greatest value, if the query declares it.
    pub range: Option<i64>,
    pub goal: Goal,
    pub window: Window,
    pub by: bool,
    pub latest_by: bool,
    pub filters: bool,
}

/// The kinds of job that have a property test each.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Lattice,
    Skyline,
    Layers,
    Groups,
}

pub const KINDS: [Kind; 4] = [Kind::Lattice, Kind::Skyline, Kind::Layers, Kind::Groups];

impl Scenario {
    /// Every eighth is long, so that indexes, sieves and sweeps come into play.
    pub fn random(kind: Kind, seed: u64) -> Scenario {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let is_long = seed % 8 == 7;
        let dimensions =
            if is_long { random.random_range(2..=3) } else { random.random_range(1..=6) };
        let k = random.random_range(1..=if is_long { 2 } else { 6 });
        let length = match (kind, is_long) {
            (Kind::Groups, false) => random.random_range(0..=[24, 24, 14, 11, 9, 8][k - 1]),
            (Kind::Groups, true) => 60,
            (_, false) => random.random_range(0..60),
            (Kind::Layers, true) => 250,
            (_, true) => 600,
        };
        let greatest =
            *if is_long { &[6, 40, 1000][..] } else { &[1, 2, 4, 50] }.choose(random).unwrap();
        let greatest = if kind == Kind::Lattice { greatest.min(9) } else { greatest };
        let goal = match kind {
            Kind::Lattice | Kind::Skyline => {
                let band = if kind == Kind::Lattice { 1 } else { random.random_range(1..=4) };
                Goal::Skyline {
                    band,
                    ties: ["all", "all", "first", "last"].choose(random).unwrap(),
                }
            }
            Kind::Layers => Goal::Layers {
                depth: sometimes(random, 0.5, 1..4),
                top: sometimes(random, 0.3, 1..12),
                parents: random.random(),
            },
            Kind::Groups => {
                let count = random.random_bool(0.3);
                Goal::Groups { k, count, best: sometimes(random, 0.4, 1..5).filter(|_| !count) }
            }
        };
        let span = (length as i64 / 2).max(2);
        let coarse = if is_long { span / 10 } else { 1 };
        let chunk = coarse * random.random_range(1..5);
        let window = match random.random_range(0..if kind == Kind::Lattice { 1 } else { 4 }) {
            0 => Window::Rows { size: None, chunk },
            1 => Window::Rows { size: Some(random.random_range(1..span)), chunk },
            _ => {
                let lateness =
                    [Some(0), Some(0), Some(2), Some(9), None].choose(random).copied().unwrap();
                Window::Time {
                    size: random.random_range(1..span),
                    slide: (is_long || random.random()).then_some(chunk),
                    lateness,
                }
            }
        };
        let is_plain = kind == Kind::Lattice || random.random_bool(0.7);
        let columns: Vec<Preference> = (0..dimensions)
            .map(|column| Preference::Column(column, random.random_bool(0.2)))
            .collect();
        let (trend, is_anti, disorder, gaps) = (
            random.random_range(-1..=1) * i64::from(seed.is_multiple_of(3)),
            random.random(),
            random.random(),
            random.random_bool(0.3),
        );
        let (mut now, sensors) = (1000, random.random_range(2..=span as u32));
        let mut row = |index: i64| {
            now += if gaps && random.random_bool(0.03) {
                3 * span
            } else {
                random.random_range(0..=2)
            };
            let mut values: Vec<i64> = (0..dimensions)
                .map(|_| {
                    (random.random_range(0..=greatest) + trend * (index - span) * greatest / span)
                        .clamp(0, greatest)
                })
                .collect();
            if is_anti && dimensions > 1 {
                values[1] = (greatest - values[0] + random.random_range(-1..=1)).clamp(0, greatest);
            }
            Row {
                values: values
                    .into_iter()
                    .map(|value| Some(value).filter(|_| !random.random_bool(0.02)))
                    .collect(),
                key: ["a", "a", "b", ""].choose(random).unwrap(),
                sensor: random.random_range(0..sensors),
                time: now
                    - if disorder && random.random_bool(0.3) {
                        random.random_range(0..12)
                    } else {
                        0
                    },
                passes: random.random_bool(0.85),
            }
        };
        Scenario {
            rows: (0..length as i64).map(&mut row).collect(),
            preference: if is_plain { Preference::Equally(columns) } else { nest(columns, random) },
            range: (kind == Kind::Lattice).then_some(greatest),
            goal,
            window,
            by: kind != Kind::Lattice && random.random_bool(0.3),
            latest_by: kind != Kind::Lattice && random.random_bool(0.25),
            filters: random.random_bool(0.25),
        }
    }

    /// The first `rows` rows.
    pub fn csv(&self, rows: usize) -> String {
        let line = |(row, n): (&Row, usize)| {
            let cells: Vec<String> = (0..6)
                .map(|column| {
                    row.values
                        .get(column)
                        .copied()
                        .flatten()
                        .map(|value| value.to_string())
                        .unwrap_or_default()
                })
                .collect();
            format!(
                "r{n},{},{},s{},{},{}\n",
                row.time,
                row.key,
                row.sensor,
                row.passes,
                cells.join(",")
            )
        };
        "id,t,key,sensor,passes,c0,c1,c2,c3,c4,c5\n".to_owned()
            + &self.rows[..rows].iter().zip(1..).map(line).collect::<String>()
    }

    /// The job file, but for inputs, output and workers.
    pub fn job(&self, emit: &str) -> String {
        let mut keys =
            vec![format!("query = '{}'", self.query(&self.preference)), format!("emit = '{emit}'")];
        let mut set = |key: &str, value: Option<String>| {
            keys.extend(value.map(|value| format!("{key} = {value}")))
        };
        let number = |value: Option<usize>| value.map(|value| value.to_string());
        let text = |value: &str| Some(format!("'{value}'"));
        match self.goal {
            Goal::Skyline { band, ties } => {
                [("command", text("skyline")), ("band", number(Some(band))), ("ties", text(ties))]
                    .to_vec()
            }
            Goal::Layers { depth, top, parents } => [
                ("command", text("layers")),
                ("depth", number(depth)),
                ("top", number(top)),
                ("parents", Some(parents.to_string())),
            ]
            .to_vec(),
            Goal::Groups { k, count, best } => [
                ("command", text("groups")),
                ("k", number(Some(k))),
                ("count", Some(count.to_string())),
                ("best", number(best)),
            ]
            .to_vec(),
        }
        .into_iter()
        .for_each(|(key, value)| set(key, value));
        let seconds = |value: i64| format!("'{value}s'");
        match self.window {
            Window::Rows { size, chunk } => {
                set("window-rows", size.map(|size| size.to_string()));
                set("chunk", Some(chunk.to_string()));
            }
            Window::Time { size, slide, lateness } => {
                set("time", text("t"));
                set("window", Some(seconds(size)));
                set("slide", slide.map(seconds));
                set("lateness", lateness.map(seconds).or(text("all")));
            }
        }
        set("by", text("key").filter(|_| self.by));
        set("latest-by", text("sensor").filter(|_| self.latest_by));
        set("where", text("passes = true").filter(|_| self.filters));
        keys.join("\n") + "\n"
    }

    fn query(&self, preference: &Preference) -> String {
        match preference {
            Preference::Column(column, highest) => {
                format!(
                    "c{column} {}{}",
                    if *highest { "max" } else { "min" },
                    self.range.map(|greatest| format!(" 0..{greatest}")).unwrap_or_default()
                )
            }
            Preference::Equally(parts) => format!(
                "({})",
                parts.iter().map(|part| self.query(part)).collect::<Vec<_>>().join(", ")
            ),
            Preference::Then(first, second) => {
                format!("({} then {})", self.query(first), self.query(second))
            }
        }
    }
}

fn sometimes(random: &mut ChaCha8Rng, chance: f64, range: std::ops::Range<usize>) -> Option<usize> {
    random.random_bool(chance).then(|| random.random_range(range))
}

fn nest(mut columns: Vec<Preference>, random: &mut ChaCha8Rng) -> Preference {
    if columns.len() == 1 {
        return columns.remove(0);
    }
    let rest = columns.split_off(random.random_range(1..columns.len()));
    let (first, second) = (nest(columns, random), nest(rest, random));
    if random.random() {
        Preference::Then(first.into(), second.into())
    } else {
        Preference::Equally(vec![first, second])
    }
}
