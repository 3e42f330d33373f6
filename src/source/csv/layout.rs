//! The form of one delimited input.

use serde::{Deserialize, Serialize};

use crate::model::{Conventions, DecimalMark};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}
