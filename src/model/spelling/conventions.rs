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

/// What an ambiguous letter, as in `7B` or `5m`, means in a field, judged by the field's other values. If they give
/// evidence for several variants, the one declared later wins.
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
    /// Most values are dates, so no letter is a unit.
    Dates,
    /// Most values are words or codes, so no letter is a unit. Only selected fields are tested for this.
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
    /// Numbers that could all be years, or months such as 202601.
    Years,
    /// Numbers that could all be a spreadsheet's day numbers.
    DayNumbers,
    Times,
    Words,
}

impl Holds {
    pub fn is_numeric(self) -> bool {
        !matches!(self, Holds::Unknown | Holds::Times | Holds::Words)
    }
}

/// What the start of one input has settled. Checkpoints store the field names, so do not rename them.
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
