//! The report of `compare` for people: one verdict, and one table of what has changed, worst first.
//!
//! ```text
//! Worse: of 30 compared by name, 1 is worse and 29 are unchanged.
//! name     verdict  old time  new time  change
//! bench17  worse    423.3 ns    635 ns  +50.0%
//! ```
//!
//! A line pairs a lost or gained row with the row on the other side that comes nearest to covering it.

use foldhash::HashSet;

use super::amounts::{Amount, digits};
use crate::model::{Row, counted, grouped};
use crate::query::results::comparison::Comparison;
use crate::sink::describe::Describer;
use crate::sink::plot::chart::key_name;
use crate::sink::print::table::{Line, NamedCells, TablePrinter};
use crate::sink::settings::OutputFormat;

/// The most lines of the table.
const LISTED: usize = 40;

/// What has become of a row or a key, from the worst news to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Worse,
    /// Worse in some way, and better in another.
    Mixed,
    Missing,
    Better,
    New,
    Unchanged,
}

const FATES: [(Fate, &str); 6] = [
    (Fate::Worse, "worse"),
    (Fate::Mixed, "mixed"),
    (Fate::Missing, "missing"),
    (Fate::Better, "better"),
    (Fate::New, "new"),
    (Fate::Unchanged, "unchanged"),
];

/// One line of the table.
struct Pair<'a> {
    key: &'a [u8],
    /// The old row and the new one.
    rows: [Option<&'a Row>; 2],
    fate: Fate,
    /// The largest rise of any cost, as a share of the old value. If no cost has risen, it is the largest fall, and
    /// negative.
    loss: f64,
}

pub struct Report<'a> {
    describer: &'a Describer,
    pairs: Vec<Pair<'a>>,
    /// How many keys have each of `FATES`.
    keys: [u64; 6],
    /// Over all keys: the rows of the old fronts, the lost rows and the gained rows.
    rows: [u64; 3],
    /// Whether a key that has changed has several rows on a side.
    has_fronts: bool,
    indicators: Vec<String>,
}

impl<'a> Report<'a> {
    pub fn new(describer: &'a Describer) -> Report<'a> {
        let (pairs, keys, rows, has_fronts, indicators) = Default::default();
        Report { describer, pairs, keys, rows, has_fronts, indicators }
    }

    pub fn add(&mut self, key: &'a [u8], comparison: &Comparison<'a>) {
        let ([old, new], [lost, gained]) = (&comparison.sides, &comparison.uncovered);
        let fate = match (lost.is_empty(), gained.is_empty()) {
            (true, true) => Fate::Unchanged,
            _ if new.rows.is_empty() => Fate::Missing,
            _ if old.rows.is_empty() => Fate::New,
            (false, true) => Fate::Worse,
            (true, false) => Fate::Better,
            (false, false) => Fate::Mixed,
        };
        self.keys[fate as usize] += 1;
        for (count, more) in self.rows.iter_mut().zip([old.rows.len(), lost.len(), gained.len()]) {
            *count += more as u64;
        }
        self.has_fronts |= fate != Fate::Unchanged && old.rows.len().max(new.rows.len()) > 1;
        let mut listed = HashSet::default();
        for &row in lost {
            let nearest = comparison.nearest(0, row);
            listed.extend(nearest);
            let fate = match nearest {
                None => Fate::Missing,
                Some(other) if gained.binary_search(&other).is_ok() => Fate::Mixed,
                Some(_) => Fate::Worse,
            };
            self.push(key, comparison, [Some(row), nearest], fate);
        }
        for &row in gained.iter().filter(|row| !listed.contains(row)) {
            let nearest = comparison.nearest(1, row);
            self.push(
                key,
                comparison,
                [nearest, Some(row)],
                if nearest.is_some() { Fate::Better } else { Fate::New },
            );
        }
    }

    fn push(
        &mut self,
        key: &'a [u8],
        comparison: &Comparison<'a>,
        places: [Option<usize>; 2],
        fate: Fate,
    ) {
        let mut pair = Pair {
            key,
            rows: [0, 1].map(|side| Some(comparison.sides[side].rows[places[side]?])),
            fate,
            loss: 0.0,
        };
        if let [Some(old), Some(new)] = places {
            let costs = comparison.costs(0, old).iter().zip(comparison.costs(1, new));
            let rises = costs
                .map(|(old, new)| new.minus(*old) / old.float().abs())
                .filter(|rise| !rise.is_nan());
            pair.loss = if fate == Fate::Better {
                rises.fold(0.0, f64::min)
            } else {
                rises.fold(0.0, f64::max)
            };
            // A gained row that gives something up against its nearest old row is a new trade-off.
            if fate == Fate::Better && !comparison.covers(1, new, old) {
                pair.fate = Fate::New;
            }
        }
        self.pairs.push(pair);
    }

    pub fn add_indicators(&mut self, volumes: Option<[f64; 2]>, distances: Option<[f64; 2]>) {
        if let Some([old, new]) = volumes.map(|both| both.map(digits)) {
            self.indicators.push(format!("The hypervolume was {old}, and is {new}."));
        }
        if let Some([epsilon, igd_plus]) = distances.map(|both| both.map(digits)) {
            self.indicators.push(format!("Epsilon is {epsilon}, and IGD+ {igd_plus}."));
        }
    }

    /// The verdict, and the counts that it rests on.
    fn verdict(&self) -> (&'static str, String) {
        let ([old, lost, gained], keys) = (self.rows, |fate: Fate| self.keys[fate as usize]);
        let verdict = match (lost > 0, keys(Fate::Better) + keys(Fate::Mixed) > 0) {
            (true, false) => "Worse",
            (true, true) => "Partly worse",
            (false, true) => "Better",
            (false, false) if gained > 0 => "No worse",
            (false, false) => "Unchanged",
        };
        let Some(by) = self.describer.schema().key_name() else {
            let some = |rows| if rows == 0 { "none".to_owned() } else { grouped(rows) };
            return (
                verdict,
                format!(
                    "the front of {} has lost {} and gained {}.",
                    counted(old, "row"),
                    some(lost),
                    some(gained)
                ),
            );
        };
        let phrase = |&(fate, word): &(Fate, &str)| match keys(fate) {
            0 => None,
            1 => Some(format!("1 is {word}")),
            count => Some(format!("{} are {word}", grouped(count))),
        };
        let mut phrases = Vec::from_iter(FATES.iter().filter_map(phrase));
        let last = phrases.pop().unwrap_or_default();
        let list =
            if phrases.is_empty() { last } else { format!("{} and {last}", phrases.join(", ")) };
        (
            verdict,
            format!("of {} compared by {by}, {list}.", grouped(self.keys.iter().sum::<u64>())),
        )
    }

    fn line(&self, pair: &Pair) -> Line {
        let (describer, schema) = (self.describer, self.describer.schema());
        let mut cells =
            NamedCells::from_iter(schema.key_name().map(|by| (by.to_owned(), key_name(pair.key))));
        if self.has_fronts || schema.key.is_none() {
            let mut ids = Vec::from_iter(pair.rows.iter().flatten().map(|row| describer.id(row)));
            ids.dedup();
            cells.push(("row".to_owned(), ids.join(" → ")));
        }
        cells.push(("verdict".to_owned(), FATES[pair.fate as usize].1.to_owned()));
        let first_amount = cells.len();
        for preference in &schema.query.preferences {
            let name = &schema.query.operands[preference.operand].name;
            let [old, new] = pair.rows.map(|row| Some(Amount::of(row?, preference, describer)));
            for (age, amount) in [("old", &old), ("new", &new)] {
                cells.push((
                    format!("{age} {name}"),
                    amount.as_ref().map_or(String::new(), Amount::text),
                ));
            }
            cells.push((
                "change".to_owned(),
                old.zip(new).map_or(String::new(), |(old, new)| new.change_text(&old)),
            ));
        }
        Line::new(cells).with_amounts_from(first_amount)
    }

    pub fn lines(mut self) -> Vec<String> {
        let (settings, (verdict, counts)) = (&self.describer.settings, self.verdict());
        let table = TablePrinter::new(settings);
        let emphasis = if settings.format == Some(OutputFormat::Markdown) { "**" } else { "" };
        let mut lines = vec![format!("{emphasis}{verdict}:{emphasis} {}", table.sentence(&counts))];
        // Rows that are only worse and rows that are mixed are sorted together, by how much they have lost.
        self.pairs.sort_by(|a, b| {
            a.fate.max(Fate::Mixed).cmp(&b.fate.max(Fate::Mixed)).then(b.loss.total_cmp(&a.loss))
        });
        lines
            .extend(table.whole(&Vec::from_iter(
                self.pairs.iter().take(LISTED).map(|pair| self.line(pair)),
            )));
        if self.pairs.len() > LISTED {
            let more = grouped(self.pairs.len() - LISTED);
            lines.push(table.sentence(&format!("And {more} more, which --to jsonl lists.")));
        }
        if !self.pairs.is_empty() && !self.indicators.is_empty() {
            lines.push(table.sentence(&self.indicators.join(" ")));
        }
        lines
    }
}
