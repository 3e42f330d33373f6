//! What the start of an input settles about values that could be read in two ways.

use serde::{Deserialize, Serialize};

/// How an input writes fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    /// `1.5`.
    #[default]
    Point,
    /// `1,5`.
    Comma,
    /// Both: JSON's own numbers have a point, whatever its strings have.
    Either,
}

/// What a field's other values make of a letter that could mean several things, as in `7B` and
/// `5m`. A later variant outweighs an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Letters {
    #[default]
    Unknown,
    /// `m` is a unit like any other, such as metres.
    Units,
    /// `m` is a million, and `B` a billion.
    Multiples,
    /// `m` is a minute.
    Durations,
    /// `B` is a byte, and `G` a gigabyte.
    Sizes,
    /// None means anything, as most values are dates.
    Dates,
    /// The same, as most are words or codes. Only a selected field is looked at for this.
    Words,
}

/// What most of a field's first values are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holds {
    #[default]
    Unknown,
    Numbers,
    /// Numbers that all spell dates, as 20260102 does.
    DigitDates,
    /// Numbers that would all do for years, or months such as 202601.
    Years,
    /// Numbers that would all do for a spreadsheet's days.
    DayNumbers,
    Times,
    Words,
}

impl Holds {
    pub fn is_numeric(self) -> bool {
        !matches!(self, Holds::Unknown | Holds::Times | Holds::Words)
    }
}

/// Checkpoints store this by its names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conventions {
    /// The decimal mark, if a value has proved it. The other mark then groups thousands.
    pub proven_mark: Option<DecimalMark>,
    /// Whether `03/04/2024` is in April, if a day above 12 has proved it.
    pub day_first: Option<bool>,
    /// For each of the job's fields.
    pub letters: Vec<Letters>,
    pub holds: Vec<Holds>,
}

impl Conventions {
    /// Keeps only what holds for the input as a whole.
    pub fn forget_fields(&mut self) {
        (self.letters, self.holds) = Default::default();
    }
}
