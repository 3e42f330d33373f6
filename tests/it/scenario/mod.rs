//! Random jobs over random rows, small enough for the oracle and full of ties.
//!
//! A scenario holds only what a user would type: flags, and the text of each cell. What they mean
//! is for the oracle to say.

mod acting;
mod expression;
mod flags;
mod formulas;
mod input;
mod job;
mod palette;
mod query;
mod rows;
mod variant;

use std::fmt;

use proptest::prelude::*;

pub use acting::{Acting, Feed};
pub use expression::Expr;
pub use formulas::Formulas;
pub use query::Token;
pub use variant::{Variant, varied};

/// The text of a field, or `None` where the row lacks it.
pub type Cell = Option<String>;

#[derive(Clone, Debug)]
pub struct Row {
    pub id: String,
    /// In seconds. `None` is written as something that is no time.
    pub time: Option<i64>,
    pub key: Cell,
    pub sensor: Cell,
    pub passes: Cell,
    pub owner: Cell,
    pub probability: Cell,
    /// Only JSON has lists.
    pub tags: Option<Vec<String>>,
    pub values: Vec<Cell>,
    /// Whether the record is cut short, so that none of it can be read.
    pub is_broken: bool,
    /// Whether it has quotes where it needs none.
    pub is_quoted: bool,
    /// In a feed of changes, it may be a delete.
    pub retracts: Option<Retraction>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retraction {
    One,
    All,
}

/// How values fall into classes. Numbers are as they are typed.
#[derive(Clone, Debug)]
pub enum Classes {
    Each,
    Range(i64, i64),
    Buckets(Vec<String>),
    Step(String),
}

#[derive(Clone, Debug)]
pub enum Rule {
    Min(Classes),
    Max(Classes),
    Around(String),
    Between(String, String),
    /// Equal words, from best to worst. One may be `others`.
    In(Vec<Vec<String>>),
}

#[derive(Clone, Debug)]
pub struct Term {
    pub operand: Expr,
    pub rule: Rule,
}

#[derive(Clone, Debug)]
pub enum Preference {
    /// By its position among the query's terms.
    Term(usize),
    Equally(Box<Preference>, Box<Preference>),
    Then(Box<Preference>, Box<Preference>),
}

#[derive(Clone, Debug)]
pub struct Query {
    pub terms: Vec<Term>,
    pub preference: Preference,
}

#[derive(Clone, Copy, Debug)]
pub enum Goal {
    Skyline {
        band: Option<usize>,
        ties: Option<&'static str>,
    },
    Layers {
        depth: Option<usize>,
        top: Option<usize>,
        parents: bool,
    },
    Groups {
        k: usize,
        count: bool,
        best: Option<usize>,
    },
    /// Asks about [`TARGET`], at a time or a number of rows.
    Why {
        at: Option<i64>,
    },
}

/// The id that `why` asks about. Many rows have it, and so has an entity.
pub const TARGET: &str = "asked";

/// About when the first row is, in seconds.
const START: i64 = 1000;

#[derive(Clone, Copy, Debug)]
pub enum Lateness {
    Seconds(i64),
    All,
}

#[derive(Clone, Copy, Debug)]
pub enum Window {
    Rows { size: Option<i64>, chunk: Option<i64> },
    Time { size: i64, slide: Option<i64>, lateness: Option<Lateness> },
}

/// The flags that decide which rows are live, and with which they compete.
#[derive(Clone, Debug)]
pub struct Stages {
    pub window: Window,
    pub time: bool,
    pub latest_by: bool,
    pub filters: bool,
    pub skips_missing: bool,
    pub skips_bad: bool,
    pub by: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Csv,
    JsonLines,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Plain,
    /// `($1,234.5)`, among comments.
    Money,
    /// `-1234.5 kg`, with a spreadsheet's errors for missing values.
    Unit,
}

#[derive(Clone)]
pub struct Scenario {
    pub rows: Vec<Row>,
    pub query: Query,
    pub goal: Goal,
    pub stages: Stages,
    pub formulas: Formulas,
    pub acting: Acting,
    pub threshold: Option<&'static str>,
    pub aggregate: Option<&'static str>,
    /// Without `--as-is`, a CSV file has rows of totals.
    pub as_is: bool,
    pub format: Format,
    /// For `measure`: each preference's values are from 0 to 4, in steps of one over this.
    pub grid: Option<i64>,
    /// With this, a job on a `grid` is a `skyline`, and not a `measure`.
    pub decision: Option<Decision>,
    /// Whether the last column comes from a table.
    pub looks_up: bool,
    /// Whether the rows are Debezium's events.
    pub has_envelopes: bool,
    /// How the numbers of the query's columns are written.
    pub style: Style,
    /// One of the block sizes to try, in bytes.
    pub block_size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    /// `--within` this amount.
    Within(f64),
    /// `--select` of `contribution()`, `crowding()` and `compromise()`.
    Merits,
}

/// The kinds of job that have a property test each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A skyline whose preferences are all ranges, buckets or lists.
    Lattice,
    Skyline,
    Layers,
    Groups,
    Why,
}

pub const KINDS: [Kind; 5] = [Kind::Lattice, Kind::Skyline, Kind::Layers, Kind::Groups, Kind::Why];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Short,
    /// Enough rows for indexes, sieves and sweeps to come into play.
    Long,
}

/// What the query and the flags speak of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Fields,
    Expressions,
    /// Aggregates, under `--per`.
    Entities,
}

/// Whether a job may have the flags of [`Acting`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Plain,
    Acting,
}

/// The parts are drawn apart and fitted together afterwards, so that each can shrink by itself.
pub fn scenarios(
    kind: Kind,
    reach: Reach,
    shape: Shape,
    length: Length,
) -> impl Strategy<Value = Scenario> {
    let most_rows = match (kind, length) {
        (Kind::Groups, Length::Short) => 24,
        (Kind::Groups, Length::Long) | (_, Length::Short) => 60,
        (_, Length::Long) if shape == Shape::Acting => 120,
        (Kind::Layers, Length::Long) => 250,
        (_, Length::Long) => 600,
    };
    let span = most_rows as i64 / 2;
    let parts = (
        rows::drafts(most_rows, length),
        flags::stages(span, length),
        flags::goal(kind, span, length),
        query::columns(kind, reach, length),
        rows::habits(span),
        prop::sample::select(&[Format::Csv, Format::JsonLines][..]),
        flags::block_size(length),
        formulas::drafts(reach),
        prop::sample::select(&[Style::Plain, Style::Plain, Style::Money, Style::Unit][..]),
    );
    let acting = match shape {
        Shape::Plain => Just(None).boxed(),
        Shape::Acting => acting::drafts(reach, span, length).prop_map(Some).boxed(),
    };
    (parts, acting).prop_map(move |(parts, draft)| {
        let (mut drafts, stages, mut goal, columns, habits, format, block_size, formulas, style) =
            parts;
        // An expression may read a column as text.
        let style = if reach == Reach::Fields { style } else { Style::Plain };
        match (&mut goal, stages.window) {
            // The oracle compares every set of k rows with every other.
            (Goal::Groups { k, .. }, _) => drafts.truncate([60, 60, 14, 11, 9, 8][*k - 1]),
            (Goal::Why { at: Some(at) }, Window::Time { .. }) => *at += START,
            _ => {}
        }
        let mut rows = rows::finish(&drafts, &columns, &habits, &stages);
        if kind == Kind::Why {
            rows.iter_mut().skip(1).step_by(2).for_each(|row| row.id = TARGET.to_owned());
        }
        let (query, (formulas, operands)) = (query::over(&columns), formulas);
        let acting = Acting::default();
        let mut scenario = Scenario {
            rows,
            query,
            goal,
            stages,
            formulas,
            acting,
            threshold: None,
            looks_up: false,
            grid: None,
            decision: None,
            has_envelopes: false,
            aggregate: None,
            as_is: block_size % 5 == 0
                || columns.iter().any(|column| column.palette.has_sentinels()),
            format,
            style,
            block_size,
        };
        if let Some(draft) = draft {
            scenario.act(draft);
        }
        match reach {
            Reach::Fields => scenario.bind(&columns, false),
            _ => scenario.fit(operands, &columns),
        }
        scenario.trim_selection(&columns);
        // A selected field is text only if the start of the input shows that.
        if let Some(first) = scenario.rows.first_mut().filter(|_| shape == Shape::Acting) {
            first.key = Some("a".into());
        }
        scenario
    })
}

impl Scenario {
    /// The most that any of the first `rows` lags behind an earlier one.
    pub fn disorder(&self, rows: usize) -> i64 {
        let times =
            self.rows[..rows].iter().filter(|row| !row.is_broken).filter_map(|row| row.time);
        times.fold((0, 0), |(newest, lag), time| (time.max(newest), lag.max(newest - time))).1
    }

    /// The size of its windows, if they tumble.
    pub fn tumble(&self) -> Option<i64> {
        match (self.acting.feed, self.stages.window) {
            (Feed::Tumble, Window::Time { size, .. }) => Some(size),
            _ => None,
        }
    }
}

/// What it takes to run the scenario by hand.
impl fmt::Debug for Scenario {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (job, name, input) = (self.job(), self.input_name(), self.input(self.rows.len()));
        write!(out, "\n--- job.toml\n{job}--- {name}\n{input}---")
    }
}
