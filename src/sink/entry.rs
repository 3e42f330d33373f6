//! A line of a result, as it reaches the sink.

use crate::model::{RowChange, SharedRow};

/// One line of output.
pub struct Entry<'a> {
    /// For a change: the label of its report, and whether it enters.
    pub change: Option<(&'a str, bool)>,
    pub key: &'a [u8],
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Row(&'a RowChange<SharedRow>),
    /// The members, as positions in a list of rows, and the score.
    Group(&'a [u32], &'a [SharedRow], Option<u64>),
    Count(&'a str),
}

impl Entry<'_> {
    /// A row of a whole result.
    pub fn row(change: &RowChange<SharedRow>) -> Entry<'_> {
        Entry { change: None, key: change.row.key(), body: Body::Row(change) }
    }
}
