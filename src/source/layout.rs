//! The form of one input, as settled from its start.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::{DecimalMark, LayoutId};

/// How the records of an input are written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    Csv(CsvLayout),
    Json(JsonLayout),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvLayout {
    pub delimiter: u8,
    /// The columns' names, up to the last that has one.
    pub names: Vec<String>,
    /// The cells in the header, nameless ones at its end included.
    pub width: usize,
    /// The header as it was read, unless the input has none.
    pub header: Option<String>,
    /// The column of each of the job's fields.
    pub columns: Vec<Option<usize>>,
    pub decimal_mark: DecimalMark,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonLayout {
    /// Whether records come from a document, and so may span lines.
    pub document: bool,
    pub tweets: bool,
    /// Paths found in the first records, to suggest for a misspelt field.
    pub paths: Vec<String>,
    /// A path that leads to an array of objects, to suggest for `--records`.
    pub array: Option<String>,
}

impl JsonLayout {
    pub fn terminator(&self) -> u8 {
        if self.document { super::json::RECORD_END } else { b'\n' }
    }
}

impl Layout {
    pub fn id(&self) -> LayoutId {
        let digest = Sha256::digest(bincode::serialize(self).unwrap_or_default());
        digest[..8].iter().fold(0, |id, &byte| id << 8 | u64::from(byte))
    }

    /// The byte that ends each record of a block.
    pub fn terminator(&self) -> u8 {
        if let Layout::Json(layout) = self { layout.terminator() } else { b'\n' }
    }

    pub fn is_tweets(&self) -> bool {
        matches!(self, Layout::Json(JsonLayout { tweets: true, .. }))
    }

    /// Whether rows of both can stand under one header.
    pub fn reads_like(&self, other: &Layout) -> bool {
        match (self, other) {
            (Layout::Csv(a), Layout::Csv(b)) => a.delimiter == b.delimiter && a.names == b.names,
            (a, b) => matches!((a, b), (Layout::Json(_), Layout::Json(_))),
        }
    }

    /// The cells of a record as they were read, for a layout that has columns.
    pub fn cells(&self, record: &[u8]) -> Vec<String> {
        match self {
            Layout::Csv(layout) => super::csv::cell_texts(record, layout.delimiter),
            Layout::Json(_) => Vec::new(),
        }
    }
}
