//! The form of one Parquet input.

use serde::{Deserialize, Serialize};

use crate::model::Conventions;

/// The types travel with each block, so that checkpoints need not store them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParquetLayout {
    /// The outermost columns.
    pub names: Vec<String>,
    /// How its strings spell values.
    #[serde(default)]
    pub conventions: Conventions,
}
