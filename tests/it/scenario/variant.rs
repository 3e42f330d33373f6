//! Turns a job into one of uncertain rows, or of groups with an aggregate.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::acting::level;
use super::{
    Acting, Classes, Decision, Expr, Feed, Format, Goal, Retraction, Rule, Scenario, Style, Window,
};
use crate::oracle::order::present;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variant {
    Uncertain,
    Aggregated,
    /// Groups of few entities in a short window, whose old rows leave while their last ones stay.
    Renewed,
    LookedUp,
    Measured,
    /// Like `Measured`, but a skyline with a [`Decision`].
    Deciding,
    /// A database's changes, some of which are deletes.
    Changes,
}

/// Many products of these equal a threshold.
const PROBABILITIES: [&[&str]; 5] = [
    &["0.5", "0.6", "1", "0", "0.4", "0.9", "0.8", "0.75", "0.25"],
    &["0.5", "1", "0.5", "0.6"],
    &["0.1", "0.2", "0.05", "0.3", "0.001", "0.999"],
    &["0.9", "0.95", "0.7", "1", "0.999"],
    &["1"],
];
const THRESHOLDS: [&str; 10] =
    ["0.3", "0.25", "0.1", "0.125", "0.05", "0.024", "0.5", "0.001", "0.18", "1"];

pub fn varied(
    scenarios: impl Strategy<Value = Scenario>,
    variant: Variant,
) -> impl Strategy<Value = Scenario> {
    let draws = (select(&PROBABILITIES[..]), select(&THRESHOLDS[..]), vec(0..1000usize, 61));
    (scenarios, draws).prop_map(move |(mut scenario, (probabilities, threshold, draws))| {
        match variant {
            Variant::Uncertain => scenario.doubt(probabilities, threshold, &draws),
            Variant::Aggregated => scenario.aggregate(["sum", "worst"][draws[0] % 2]),
            Variant::LookedUp => (scenario.looks_up, scenario.style) = (true, Style::Plain),
            Variant::Changes => scenario.change(&draws),
            Variant::Measured | Variant::Deciding => {
                match draws[1] % 6 {
                    0 => scenario.change(&draws),
                    1 => scenario.looks_up = true,
                    _ => {}
                }
                scenario.measure(&draws);
                if variant == Variant::Deciding {
                    scenario.acting.feed = Feed::Changes;
                    scenario.decision = Some(match draws[2] % 10 {
                        draw @ ..6 => Decision::Within([0.0, 0.1, 0.25, 0.5, 1.0, 1.5][draw]),
                        _ => Decision::Merits,
                    });
                }
            }
            Variant::Renewed => {
                scenario.renew(&draws);
                match draws[0] % 4 {
                    0 => scenario.aggregate(["sum", "worst"][draws[1] % 2]),
                    1 => scenario.doubt(probabilities, threshold, &draws),
                    _ => {}
                }
            }
        }
        scenario
    })
}

impl Scenario {
    fn doubt(&mut self, probabilities: &[&str], threshold: &'static str, draws: &[usize]) {
        let has_entities = self.formulas.per.is_some();
        for (index, (row, draw)) in self.rows.iter_mut().zip(draws.iter().cycle()).enumerate() {
            let text = probabilities[draw % probabilities.len()];
            let may_be_bad = self.stages.skips_bad && !has_entities && index > 0;
            row.probability = match draw {
                970..985 if may_be_bad => None,
                985.. if may_be_bad => Some(["1.5", "-0.1", "101%"][draw % 3].to_owned()),
                ..100 if text == "0.5" && !has_entities => Some("50%".to_owned()),
                _ => Some(text.to_owned()),
            };
        }
        let own = Expr::Field("p");
        let probability = if has_entities { Expr::Aggregate("max", vec![own]) } else { own };
        (self.formulas.probability, self.threshold) = (Some(probability), Some(threshold));
        (self.acting.pick, self.acting.weights) = (None, Vec::new());
        if let Goal::Skyline { band, ties } = &mut self.goal {
            (*band, *ties) = (None, None);
        }
    }

    fn measure(&mut self, draws: &[usize]) {
        let steps = if self.query.terms.len() > 3 { 1 } else { 4 };
        (self.grid, self.style, self.goal) =
            (Some(steps), Style::Plain, Goal::Skyline { band: None, ties: None });
        let feed = Some(self.acting.feed)
            .filter(|feed| !matches!(feed, Feed::Members { .. }))
            .unwrap_or_default();
        self.acting = Acting { feed, ..Acting::default() };
        level(&mut self.query.preference);
        for (column, term) in self.query.terms.iter_mut().enumerate() {
            let own = Expr::Column(column);
            term.operand =
                if self.formulas.per.is_some() { Expr::Aggregate("max", vec![own]) } else { own };
            term.rule = match draws[column] % 5 {
                0 => Rule::Around("0".into()),
                1 if steps == 1 => Rule::Max(Classes::Range(0, 4)),
                2 => Rule::Max(Classes::Each),
                _ => Rule::Min(Classes::Each),
            };
        }
        let cells = self
            .rows
            .iter_mut()
            .flat_map(|row| &mut row.values)
            .filter(|cell| present(cell).is_some());
        for (cell, draw) in cells.zip(draws.iter().cycle()) {
            *cell = Some(((*draw as i64 % (4 * steps + 1)) as f64 / steps as f64).to_string());
        }
    }

    fn change(&mut self, draws: &[usize]) {
        (self.has_envelopes, self.stages.latest_by, self.format) = (true, true, Format::JsonLines);
        (self.looks_up, self.style) = (draws[0].is_multiple_of(4), Style::Plain);
        for (row, draw) in self.rows.iter_mut().zip(draws.iter().cycle()).skip(1) {
            row.sensor.get_or_insert("s0".into());
            if *draw >= 750 && row.time.is_some() && !row.is_broken {
                (row.retracts, row.id) = (
                    Some(if *draw >= 950 { Retraction::All } else { Retraction::One }),
                    "gone".into(),
                );
            }
        }
    }

    fn renew(&mut self, draws: &[usize]) {
        (self.stages.by, self.stages.latest_by, self.stages.filters) = (false, false, false);
        self.formulas.having = None;
        for (row, draw) in self.rows.iter_mut().zip(draws.iter().cycle()) {
            let name = Some(format!("e{}", draw % 4));
            (row.owner, row.sensor) = (name.clone(), name);
        }
        if let Goal::Groups { k, .. } = &mut self.goal {
            *k = 1 + (*k - 1) % 3;
        }
        let length = 4 + draws[2] as i64 % 3;
        match &mut self.stages.window {
            Window::Rows { size, chunk } => (*size, *chunk) = (Some(length), chunk.or(Some(1))),
            Window::Time { size, .. } => *size = length,
        }
    }

    fn aggregate(&mut self, aggregate: &'static str) {
        (self.aggregate, self.stages.skips_missing) = (Some(aggregate), true);
        level(&mut self.query.preference);
        for (column, term) in self.query.terms.iter_mut().enumerate() {
            if let Rule::In(_) = term.rule {
                let length = |cell: &mut String| *cell = cell.len().to_string();
                self.rows.iter_mut().flat_map(|row| &mut row.values[column]).for_each(length);
            }
            let is_highest = matches!(term.rule, Rule::Max(_) | Rule::Around(_));
            term.rule = if is_highest { Rule::Max } else { Rule::Min }(Classes::Each);
        }
        self.as_is |=
            self.rows.iter().flat_map(|row| &row.values).flatten().any(|cell| cell.contains("inf"));
        // JSON has no number for an infinity, and no sum is to reach one.
        for cell in self.rows.iter_mut().flat_map(|row| &mut row.values).flatten() {
            if cell.parse::<f64>().is_ok_and(|value| value.abs() > 1e300) {
                *cell = "1e300".to_owned();
            }
        }
    }
}
