//! What has happened to a key's rows since its last report.

use super::vectors::PointId;
use crate::model::Reason;

/// The arrivals and removals that the next report is to cover.
pub struct ChangeLog<R> {
    /// The rows that joined, by point and number. Some may have left again.
    pub joined: Vec<(PointId, u64)>,
    /// The rows that were live at the last report and are not now.
    pub left: Vec<(PointId, R, Reason)>,
    /// The points whose rows or rank may have changed.
    pub touched: Vec<PointId>,
    /// Whether the next report is to be thrown away, as after a restore, so that changed groups need not be listed.
    pub discarded: bool,
}

impl<R> Default for ChangeLog<R> {
    fn default() -> Self {
        ChangeLog { joined: Vec::new(), left: Vec::new(), touched: Vec::new(), discarded: false }
    }
}
