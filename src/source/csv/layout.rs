//! The form of one delimited input.

use serde::{Deserialize, Serialize};

use crate::model::{Conventions, DecimalMark};
use crate::query::demand::Demand;
use crate::source::decoding::columns::columns_named;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvLayout {
    pub delimiter: u8,
    /// The columns' names, up to the last that has one.
    pub names: Vec<String>,
    /// The cells in the header, nameless ones at its end included.
    pub width: usize,
    /// The header as it was read, unless the input has none.
    pub header: Option<String>,

    /// The decimal mark, unless the conventions prove one.
    pub decimal_mark: DecimalMark,
    #[serde(default)]
    pub conventions: Conventions,

    /// Whether it is a Markdown table or a drawn one, whose `header` includes the rule.
    #[serde(default)]
    pub markdown: bool,
    /// If it is aligned text: the characters that each column reaches over, where its lines are flush.
    #[serde(default)]
    pub extents: Option<Vec<(usize, usize)>>,
    /// Whether a code fence closes it.
    #[serde(default)]
    pub fenced: bool,
    /// Whether the header lacks the first of the `names`, as R writes it.
    #[serde(default)]
    pub row_names: bool,
    #[serde(default)]
    pub asides: Box<Asides>,
}

/// What is known of the lines that are no rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Asides {
    /// What begins a line that is never a row.
    pub comment: Option<String>,
    /// The lines of units under the header.
    pub units: Vec<Vec<u8>>,
    /// The line after the header, and the number of comments above it, if there are any.
    pub comments_above: Option<(u64, u64)>,
}

impl CsvLayout {
    /// The column of each of the job's fields.
    pub fn columns_of(&self, demand: &Demand) -> Vec<Option<usize>> {
        let fields = demand.fields.iter();
        fields.map(|field| columns_named(&self.names, &field.name).first().copied()).collect()
    }
}
