//! What the writer of a rebuilt job knows of the old job.

use std::sync::Arc;

use super::feed::Feed;
use crate::query::many::roster::Named;
use crate::sink::describe::Describer;
use crate::sink::settings::OutputSettings;

/// The old job's results at its checkpoint, with the layouts and settings needed to write their removal.
pub struct Bequest {
    pub(super) describer: Describer,
    pub(super) feeds: Vec<(Arc<OutputSettings>, Option<Arc<Named>>, Feed)>,
}

pub struct Succession {
    /// None if the old job has shown nothing that the new one's output could take back.
    pub bequest: Option<Bequest>,
    pub has_other_columns: bool,
}
