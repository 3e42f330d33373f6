//! A line of a result, as it reaches the sink.

use crate::model::{Datum, GroupScore, Ranked, Row, RowChange, Tick, format_time};

/// One line of output.
pub struct OutputLine<'a> {
    /// For a change: the label of its report, and whether it enters.
    pub change: Option<(&'a Label, bool)>,
    /// For a snapshot or a tumbling window: when it is of.
    pub period: Option<&'a Period>,
    pub key: &'a [u8],
    pub body: Body<'a>,
}

/// The labels of a whole result that is one of many.
pub struct Period {
    pub from: Option<Label>,
    pub at: Label,
}

/// What a report is called: its time, or else the number of rows that it covers.
#[derive(Clone)]
pub struct Label {
    value: Tick,
    pub is_time: bool,
    /// The value as it is written. All lines of a report share it.
    pub text: String,
}

impl Label {
    pub fn time(tick: Tick) -> Label {
        Label { value: tick, is_time: true, text: format_time(tick) }
    }

    pub fn rows(count: Tick) -> Label {
        Label { value: count, is_time: false, text: count.to_string() }
    }

    pub fn value(&self) -> Tick {
        self.value
    }

    pub fn datum(&self) -> Datum<'static> {
        if self.is_time { Datum::Time(self.value) } else { Datum::Integer(self.value) }
    }
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    Row(&'a RowChange<Row>),
    /// The members, as positions in a list of rows, and the score.
    Group(&'a [u32], &'a [Row], Option<GroupScore>),
    Count(&'a str),
    /// The size of a skyline, and its hypervolume.
    Measure(u64, f64),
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

    /// The label of its report, unless it is of the last result.
    pub fn at(&self) -> Option<&'a Label> {
        self.change.map(|(at, _)| at).or(self.period.map(|period| &period.at))
    }

    /// Whether it enters or leaves, if it does either.
    pub fn op(&self) -> Option<&'static str> {
        let (_, enters) =
            self.change.filter(|_| !matches!(self.body, Body::Count(_) | Body::Measure(..)))?;
        Some(if enters { "+" } else { "-" })
    }

    /// Whether it leaves. Such a line only names what does.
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
