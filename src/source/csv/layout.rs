//! The layout of one delimited, aligned or Markdown input.

use serde::{Deserialize, Serialize};

use crate::model::{Conventions, DecimalMark};
use crate::query::demand::Demand;
use crate::source::decoding::columns::columns_named;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvLayout {
    pub delimiter: u8,
    /// The column names, without any empty names at the end.
    pub names: Vec<String>,
    /// The number of cells in the header, including empty ones at its end.
    pub width: usize,
    /// The header as it was read, unless the input has none.
    pub header: Option<String>,

    /// The decimal mark, unless the conventions prove one.
    pub decimal_mark: DecimalMark,
    #[serde(default)]
    pub conventions: Conventions,

    /// Whether the input is a Markdown or drawn table. `header` then includes the rule.
    #[serde(default)]
    pub markdown: bool,
    /// For aligned text: the character range of each column. The list is empty if runs of spaces separate the cells.
    #[serde(default)]
    pub extents: Option<Vec<(usize, usize)>>,
    /// Whether the table is inside a code fence, which ends it.
    #[serde(default)]
    pub fenced: bool,
    /// Whether the header lacks the first of the `names`, as R writes it.
    #[serde(default)]
    pub row_names: bool,
    #[serde(default)]
    pub asides: Box<Asides>,
}

/// What is known about the lines that are not rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Asides {
    /// The mark of `--comment`. A line that starts with it is never a row.
    pub comment: Option<String>,
    /// The lines of units under the header.
    pub units: Vec<Vec<u8>>,
    /// If there are comments above the header: the number of the line after the header, and how many comments. The
    /// block that starts at that line counts them.
    pub comments_above: Option<(u64, u64)>,
}

impl CsvLayout {
    /// The column of each of the job's fields.
    pub fn columns_of(&self, demand: &Demand) -> Vec<Option<usize>> {
        let fields = demand.fields.iter();
        fields.map(|field| columns_named(&self.names, &field.name).first().copied()).collect()
    }
}
