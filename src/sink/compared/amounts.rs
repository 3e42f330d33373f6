//! A row's value in a preference, for people: with at most four digits, and with its unit.
//!
//! A benchmark's time often has no unit in its own cell. The unit is then looked for in this order: in the argument of
//! `with_unit`, in a column of units, in the field's name (`ns/op`, `latency_ms`), and in the conventions of hyperfine
//! and pytest-benchmark. A unit that is found in this way changes only how a number is shown, and never a verdict.

use crate::doubts::unit_columns;
use crate::model::{Datum, Measure, Row, Spelling, Unit, grouped};
use crate::query::demand::Demand;
use crate::query::expressions::expression::Expr;
use crate::query::expressions::function::Function;
use crate::query::scoring::preference::Preference;
use crate::sink::describe::Describer;
use crate::sink::plot::axis::Axis;
use crate::source::decoding::columns::columns_named;
use crate::source::decoding::members::take_apart;

/// The last words of names that give a field's unit.
const UNIT_WORDS: [(&str, &str); 9] = [
    ("ns", "ns"),
    ("us", "us"),
    ("µs", "us"),
    ("ms", "ms"),
    ("sec", "s"),
    ("secs", "s"),
    ("seconds", "s"),
    ("byte", "B"),
    ("bytes", "B"),
];
/// These count as units only in a name that speaks of time, since `price_us` and `req_sec` are no durations.
const DOUBTFUL_UNITS: [&str; 3] = ["us", "sec", "secs"];
const TIME_WORDS: [&str; 4] = ["time", "latency", "duration", "elapsed"];
/// The fields that hyperfine and pytest-benchmark give in seconds.
const TIMINGS: [&str; 12] = [
    "mean", "median", "min", "max", "stddev", "user", "system", "times", "iqr", "q1", "q3", "total",
];

/// Rounds to four significant digits, and drops zeros at the end.
pub fn digits(number: f64) -> String {
    let rounded: f64 = format!("{number:.3e}").parse().unwrap_or(number);
    match rounded.abs() {
        0.0 => "0".to_owned(),
        1e-3..1e3 => rounded.to_string(),
        1e3..1e7 => format!("{}{}", if rounded < 0.0 { "-" } else { "" }, grouped(rounded.abs())),
        size @ 1e7..1e15 => format!(
            "{}{}",
            if rounded < 0.0 { "-" } else { "" },
            in_steps(size, 1e6, 1e3, &["M", "B", "T"])
        ),
        _ => format!("{rounded:e}"),
    }
}

/// Writes `size` in the largest of the units that `names` lists. The first is `least`, and each is `step` times the
/// one before.
fn in_steps(size: f64, least: f64, step: f64, names: &[&str]) -> String {
    let unit = |power: usize| least * step.powi(power as i32);
    let power = (0..names.len()).rfind(|&power| size >= unit(power) * 0.99995).unwrap_or(0);
    digits(size / unit(power)) + names[power]
}

/// One value of one row.
pub struct Amount {
    /// In bytes or seconds, if the unit is a size or a duration. `None` for a missing or infinite value.
    value: Option<f64>,
    axis: Axis,
    written: String,
}

impl Amount {
    pub fn of(row: &Row, preference: &Preference, describer: &Describer) -> Amount {
        let (mut axis, mut values) = Axis::read(preference, &[row], describer);
        let mut value = values.pop().flatten();
        if axis.unit.is_bare()
            && !axis.time
            && let Some((factor, unit)) = implied_unit(row, preference, describer)
        {
            (value, axis.unit) = (value.map(|value| value * factor), unit);
        }
        Amount { value, axis, written: row.value(preference.operand).shown().into_owned() }
    }

    pub fn text(&self) -> String {
        match self.value {
            _ if self.written.is_empty() => "missing".to_owned(),
            Some(value)
                if !self.axis.time && self.written.contains(|next: char| next.is_ascii_digit()) =>
            {
                spelled(value, &self.axis.unit, self.axis.is_binary)
            }
            _ => self.written.clone(),
        }
    }

    /// By what share of its size the value has changed since `old`. `None` if either has no value.
    pub fn change_since(&self, old: &Amount) -> Option<f64> {
        let (old, new) = old.value.zip(self.value)?;
        Some(if old == new { 0.0 } else { (new - old) / old.abs() })
    }

    /// The change since `old` in per cent. A time, or a value that was 0, changes by an amount instead.
    pub fn change_text(&self, old: &Amount) -> String {
        let (Some(share), Some((from, to))) = (self.change_since(old), old.value.zip(self.value))
        else {
            return String::new();
        };
        let sign = if share > 0.0 { "+" } else { "-" };
        match 100.0 * share.abs() {
            0.0 => "0%".to_owned(),
            _ if self.axis.time => {
                let size = (to - from).abs();
                let units = [(86_400.0, "d"), (3600.0, "h"), (60.0, "min")];
                let (seconds, name) =
                    units.into_iter().find(|unit| size >= unit.0).unwrap_or((1.0, "s"));
                format!("{sign}{} {name}", digits(size / seconds))
            }
            f64::INFINITY => {
                format!("{sign}{}", spelled(to.abs(), &self.axis.unit, self.axis.is_binary))
            }
            ..0.05 => format!("{sign}<0.1%"),
            percent @ ..999.95 => format!("{sign}{percent:.1}%"),
            percent => format!("{sign}{}%", digits(percent)),
        }
    }
}

fn spelled(value: f64, unit: &Unit, is_binary: bool) -> String {
    let size = value.abs();
    let number = match unit.measure {
        Measure::Seconds if size == 0.0 => "0 s".to_owned(),
        Measure::Seconds => in_steps(size, 1e-9, 1e3, &[" ns", " µs", " ms", " s"]),
        Measure::Bytes if is_binary => {
            in_steps(size, 1.0, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"])
        }
        Measure::Bytes => in_steps(size, 1.0, 1e3, &[" B", " kB", " MB", " GB", " TB"]),
        Measure::Number => digits(size),
    };
    unit.label(value < 0.0, &number)
}

/// The unit that `text` names, and the factor that turns a number in it into bytes or seconds.
fn unit_named(text: &str) -> Option<(f64, Unit)> {
    let (one, affix) = Spelling::default().literal(&format!("1 {text}"))?;
    Some((one.to_f64(), affix.unit))
}

/// The unit of a preference's bare value in this `row`, with its factor.
fn implied_unit(row: &Row, preference: &Preference, describer: &Describer) -> Option<(f64, Unit)> {
    let schema = describer.schema();
    let operand = &schema.query.operands[preference.operand];
    let name_of = |field: usize| &*schema.fields[field].name;
    let (mut expr, mut of_entities) = (&operand.expr, schema.entities.is_some());
    // Go down to the field whose unit the value has.
    let field = loop {
        expr = match expr {
            &Expr::Field(at) if of_entities => {
                of_entities = false;
                let aggregate = &schema.aggregates()[at];
                if aggregate.reduction.counts() {
                    return None;
                }
                &aggregate.argument.expr
            }
            &Expr::Field(field) => break Some(field),
            Expr::Call(Function::WithUnit, parts) => {
                let text = match &parts[1] {
                    Expr::Text(text, _) => Some(text.clone()),
                    other => other.field().and_then(|unit| cell(row, name_of(unit), describer)),
                };
                // An entity has no record in which to find the unit.
                let is_time = parts[1].field().is_some_and(|unit| name_of(unit) == "time_unit");
                let text = text.or(is_time.then(|| "s".to_owned()))?;
                return unit_named(&text).map(|(_, unit)| (1.0, unit));
            }
            Expr::Call(Function::OfList(_) | Function::Abs | Function::Coalesce, parts) => {
                &parts[0]
            }
            _ => break None,
        };
    };
    let (name, names) =
        (field.map_or(&*operand.name, name_of), describer.format(row.layout()).names());
    if operand.is_computed() && field.is_none() && !operand.is_named {
        return None;
    }
    let columns = unit_columns::find(names, &Demand::of(schema), "");
    if let Some(found) =
        columns.iter().find(|found| Some(found.field) == field && found.rival.is_none())
    {
        return unit_named(&cell(row, &found.column, describer)?);
    }
    if name.ends_with("/op") {
        return unit_named(name).filter(|(_, unit)| unit.measure != Measure::Number);
    }
    let mut words =
        name.rsplit(|next: char| !next.is_alphanumeric()).filter(|word| !word.is_empty());
    let (last, is_rate) = (words.next()?, name.contains('/') || words.next() == Some("per"));
    let has = |wanted: &str| names.iter().any(|own| own == wanted);
    let is_of_tool =
        has("command") && has("times") || has("fullname") && name.starts_with("stats.");
    let is_doubtful =
        DOUBTFUL_UNITS.contains(&last) && !TIME_WORDS.iter().any(|word| name.contains(word));
    match UNIT_WORDS.iter().find(|(word, _)| *word == last) {
        Some((_, unit)) if !is_rate && !is_doubtful => unit_named(unit),
        _ if is_of_tool && TIMINGS.contains(&last) => unit_named("s"),
        _ => None,
    }
}

/// The text of the field `name` in a row's record.
fn cell(row: &Row, name: &str, describer: &Describer) -> Option<String> {
    let format = describer.format(row.layout());
    if let Some(columns) = format.columns() {
        let at = *columns_named(columns, name).first()?;
        return format.cells(row.record()).get(at).map(|text| text.trim().to_owned());
    }
    let mut record = format.object(row.record())?.into_owned();
    take_apart(&mut record);
    name.split('.').fold(&record, |value: &Datum, key| &value[key]).as_str().map(str::to_owned)
}
