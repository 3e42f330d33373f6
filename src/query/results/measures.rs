//! `--reference`, `--tolerance` and `--within`: values for each preference, as costs of which less is better.

use crate::kernel::hypervolume::hypervolume;
use crate::model::{
    Decimal, Error, Interrupt, Number, Score, ScoreList, Spelling, Value, counted, quoted, require,
};
use crate::query::scoring::preference::Preference;
use crate::query::scoring::preferences::Query;
use crate::query::syntax::parser::Parser;

/// By how much a row may be worse than one that it covers.
#[derive(Clone, Copy, Debug)]
pub enum Tolerance {
    Amount(Decimal),
    /// A share of the covered row's own value: 0.05 for `5%`.
    Share(Decimal),
}

/// The texts of the flags.
#[derive(Clone, Copy, Default)]
pub struct MeasureTexts<'a> {
    pub reference: Option<&'a str>,
    pub tolerance: Option<&'a str>,
    pub within: Option<&'a str>,
    /// Whether the job computes a hypervolume.
    pub has_volume: bool,
}

/// What `measure`, `compare`, `--within` and `contribution()` add to a query.
#[derive(Clone, Debug)]
pub struct Measures {
    pub preferences: Vec<Preference>,
    pub reference: Option<Vec<Number>>,
    /// The values of `--tolerance` or of `--within`. They are 0 without those flags.
    pub tolerances: Vec<Tolerance>,
}

impl Measures {
    pub fn parse(
        texts: MeasureTexts,
        query: &Query,
        parser: &mut Parser,
    ) -> Result<Measures, Error> {
        let MeasureTexts { reference, tolerance, within, has_volume } = texts;
        let (preferences, count) = (query.preferences.clone(), query.preferences.len());
        let subject = if has_volume { "a volume" } else { "--within" };
        require(
            query.shape.is_plain() && !preferences.iter().any(Preference::has_classes),
            format!(
                "{subject} needs a scale for each preference, so it does not go with classes and `then`; for coarser values, write 'floor(x / 10) min'"
            ),
        )?;
        let amount = |flag: &str, at: usize, text: &str, parser: &mut Parser| {
            parser.hold_against(&query.operands[preferences[at].operand].expr, text, true);
            let message =
                format!("{} in {flag} is not a number, such as 12, 0.5 or 10ms", quoted(text));
            Spelling::default().literal(text).map(|(value, _)| value).ok_or(Error::usage(message))
        };

        let mut point = Vec::new();
        if let Some(items) = reference.map(items) {
            let values = counted(count as u64, "value");
            let message =
                format!("--reference takes {values}, one for each preference, between commas");
            require(items.len() == count, message)?;
            for (at, text) in items.into_iter().enumerate() {
                let is_number = Decimal::parse(text.as_bytes()).is_some();
                let time = parser.times.written(text.as_bytes()).filter(|_| !is_number);
                let number = match time.and_then(|tick| Value::Time(tick).number()) {
                    Some(time) => time,
                    None => amount("--reference", at, text, parser)?.to_number(),
                };
                let is_negated = preferences[at].prefers_higher();
                point.push(if is_negated { Score::highest(number).number() } else { number });
            }
        }

        let flag = if within.is_some() { "--within" } else { "--tolerance" };
        let mut items = items(within.or(tolerance).unwrap_or("0"));
        if items.len() == 1 {
            items.resize(count, items[0]);
        }
        let message = format!(
            "{flag} takes one value, or one for each of the {count} preferences, between commas"
        );
        require(items.len() == count, message)?;
        let mut tolerances = Vec::new();
        for (at, text) in items.into_iter().enumerate() {
            require(!text.starts_with('-'), format!("a value of {flag} cannot be negative"))?;
            let percent =
                text.strip_suffix('%').and_then(|it| Decimal::parse(it.trim().as_bytes()));
            tolerances.push(match percent {
                Some(percent) => Tolerance::Share(percent.hundredth()),
                None if text == "0" => Tolerance::Amount(Decimal::new(0, 0)),
                None => Tolerance::Amount(amount(flag, at, text, parser)?),
            });
        }
        Ok(Measures { reference: reference.map(|_| point), preferences, tolerances })
    }

    /// The cost of each score. A missing value is infinite.
    pub fn costs(&self, scores: ScoreList) -> impl Iterator<Item = Number> {
        let scores = self.preferences.iter().zip(scores);
        scores.map(|(preference, score)| preference.cost(score).unwrap_or(f64::INFINITY.into()))
    }
}

/// The values between commas, without their single quotes.
fn items(text: &str) -> Vec<&str> {
    text.split(',').map(|item| item.trim().trim_matches('\'')).collect()
}

/// Appends the sides of the box that a row with these `costs` dominates, up to the `reference`. Appends nothing, and
/// returns `false`, if the row is not better than the reference in every preference.
pub fn push_box(
    costs: impl Iterator<Item = Number>,
    reference: &[Number],
    sides: &mut Vec<f64>,
) -> bool {
    let start = sides.len();
    sides.extend(reference.iter().zip(costs).map(|(end, cost)| end.minus(cost)));
    let has_volume = sides[start..].iter().all(|&side| side > 0.0);
    if !has_volume {
        sides.truncate(start);
    }
    has_volume
}

/// The volume that rows of these `costs` dominate, up to the `reference`.
pub fn volume(
    costs: impl Iterator<Item = impl Iterator<Item = Number>>,
    reference: &[Number],
    interrupt: &Interrupt,
) -> Result<f64, Error> {
    let mut sides = Vec::new();
    costs.for_each(|costs| _ = push_box(costs, reference, &mut sides));
    hypervolume(&sides, reference.len(), interrupt)
}
