//! A line of a result, as it reaches the sink.

use num_bigint::BigUint;

use crate::model::{Datum, GroupScore, Measured, Ranked, Row, RowChange, Tick, Value, format_time};

/// One line of output.
pub struct OutputLine<'a> {
    /// For a change: the label of its report, and true if the row or group enters the result.
    pub change: Option<(&'a Label, bool)>,
    /// For a line of a snapshot or a tumbling window: the time that it belongs to.
    pub period: Option<&'a Period>,
    pub key: &'a [u8],
    pub body: Body<'a>,
}

/// The label of a snapshot (`at` alone), or the start and end of a tumbling window.
pub struct Period {
    pub from: Option<Label>,
    pub at: Label,
}

/// The `at` of a report: its time, or the number of rows that it covers if the job has no time field. With `--along`,
/// it is a value of that field.
#[derive(Clone)]
pub struct Label {
    value: Tick,
    /// Stands in place of `value` for a number of `--along` that is not whole.
    fraction: Option<f64>,
    pub is_time: bool,
    /// The formatted value, kept so that it is formatted once for all lines of a report.
    pub text: String,
}

impl Label {
    pub fn time(tick: Tick) -> Label {
        Label { value: tick, fraction: None, is_time: true, text: format_time(tick) }
    }

    pub fn rows(count: Tick) -> Label {
        Label { value: count, fraction: None, is_time: false, text: count.to_string() }
    }

    /// The label of a number or a time. `None` for any other value.
    pub fn of(value: Value) -> Option<Label> {
        let number = value.number()?;
        Some(match (value, number.as_whole()) {
            (Value::Time(tick), _) => Label::time(tick),
            (_, Some(whole)) => Label::rows(whole),
            _ => {
                let text = Datum::Float(number.nearest).to_json();
                Label { value: 0, fraction: Some(number.nearest), is_time: false, text }
            }
        })
    }

    /// The label as a place on an axis. A time is in seconds since 1970.
    pub fn place(&self) -> f64 {
        self.fraction.unwrap_or(self.value as f64 / if self.is_time { 1e9 } else { 1.0 })
    }

    pub fn value(&self) -> Tick {
        self.value
    }

    pub fn datum(&self) -> Datum<'static> {
        match self.fraction {
            Some(fraction) => Datum::Float(fraction),
            None if self.is_time => Datum::Time(self.value),
            None => Datum::Integer(self.value),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    Row(&'a RowChange<Row>),
    /// The members, as positions in a list of rows, and the score.
    Group(&'a [u32], &'a [Row], Option<GroupScore>),
    Count(&'a BigUint),
    Measure(&'a Measured),
    /// The id of a row, or the sorted ids of a group; and their rows, if they enter with `--select`.
    Ids(&'a [String], &'a [Row]),
    /// A snapshot without lines.
    Empty,
}

impl<'a> OutputLine<'a> {
    /// A line of the last result.
    pub fn new(key: &'a [u8], body: Body<'a>) -> OutputLine<'a> {
        OutputLine { change: None, period: None, key, body }
    }

    /// The label of the line's report. `None` for a line of the final result.
    pub fn at(&self) -> Option<&'a Label> {
        self.change.map(|(at, _)| at).or(self.period.map(|period| &period.at))
    }

    /// `+` if the row or group enters, and `-` if it leaves. `None` for a count, a measure or a line of a whole result.
    pub fn op(&self) -> Option<&'static str> {
        if matches!(self.body, Body::Count(_) | Body::Measure(..)) {
            return None;
        }
        let (_, enters) = self.change?;
        Some(if enters { "+" } else { "-" })
    }

    /// Whether the row or group leaves. Such a line identifies what leaves, and omits the record.
    pub fn is_exit(&self) -> bool {
        self.op() == Some("-")
    }

    /// Its row, or the members of its group.
    pub fn rows(&self) -> impl Iterator<Item = &'a Row> + use<'a> {
        let (all, members, rows): (&[Row], &[u32], &[Row]) = match self.body {
            Body::Row(change) => (std::slice::from_ref(&change.row), &[], &[]),
            Body::Group(members, rows, _) => (&[], members, rows),
            Body::Ids(_, rows) => (rows, &[], &[]),
            Body::Count(_) | Body::Measure(..) | Body::Empty => (&[], &[], &[]),
        };
        all.iter().chain(members.iter().map(|&member| &rows[member as usize]))
    }

    pub fn row(change: &'a RowChange<Row>) -> OutputLine<'a> {
        OutputLine::new(change.row.key(), Body::Row(change))
    }
}
