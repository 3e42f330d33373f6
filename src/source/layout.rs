//! `Layout`, which has one variant for each input format.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::csv::layout::CsvLayout;
use super::format::Format;
use super::json::layout::JsonLayout;
use super::typed::layout::TypedLayout;
use super::workbook::layout::SheetLayout;
use crate::model::{Conventions, LayoutId};

/// The format of one input, as detected from its start. Checkpoints store the variant names, so do not change them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Csv(CsvLayout),
    Json(JsonLayout),
    #[serde(rename = "parquet")]
    Typed(TypedLayout),
    Sheet(SheetLayout),
}

impl Layout {
    pub fn format(&self) -> &dyn Format {
        match self {
            Layout::Csv(layout) => layout,
            Layout::Json(layout) => layout,
            Layout::Typed(layout) => layout,
            Layout::Sheet(layout) => layout,
        }
    }

    pub fn conventions_mut(&mut self) -> &mut Conventions {
        match self {
            Layout::Csv(layout) => &mut layout.conventions,
            Layout::Json(layout) => &mut layout.conventions,
            Layout::Typed(layout) => &mut layout.conventions,
            Layout::Sheet(layout) => &mut layout.csv.conventions,
        }
    }

    pub fn id(&self) -> LayoutId {
        let digest = Sha256::digest(serde_json::to_vec(self).unwrap_or_default());
        digest[..8].iter().fold(0, |id, &byte| id << 8 | u64::from(byte))
    }

    /// Whether records of both layouts can be written to one output, under one header.
    pub fn reads_like(&self, other: &Layout) -> bool {
        match (self, other) {
            (Layout::Csv(a), Layout::Csv(b)) => a.delimiter == b.delimiter && a.names == b.names,
            // Every format other than CSV writes its rows as JSON Lines.
            (Layout::Csv(_), _) | (_, Layout::Csv(_)) => false,
            _ => true,
        }
    }
}
