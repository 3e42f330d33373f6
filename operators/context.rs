//! What every operator of one job knows.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;

use crate::kernel::plan::Spec;
use crate::model::{Clock, Error};
use crate::runtime::control::Control;
use crate::source::schema::Schema;

/// What every operator of one job knows.
pub struct Context {
    pub schema: Arc<Schema>,
    pub spec: Spec,
    pub clock: Clock,
    /// The number of processes that read.
    pub partitions: usize,
    /// Whether row numbers say which partition they are of.
    pub partitioned: bool,
    /// Whether each report's changes are wanted.
    pub tracks_changes: bool,
    /// Whether the last result is wanted whole.
    pub emits_final: bool,
    /// The id that `why` asks about.
    pub watched: Option<String>,
    /// Whether losing rows are sampled for a picture.
    pub samples: bool,
    /// Whether a viewer wants the current result now and then, or a picture wants the last.
    pub previews: bool,
    pub keeps_rejects: bool,
    pub checkpoint_every: Option<Duration>,
    pub control: Arc<Control>,
}

impl Context {
    /// Notes the size of a worker's state, and fails once the process holds too much.
    pub fn account(&self, reported: &mut usize, now: usize) -> Result<(), Error> {
        if self.control.account(reported, now) > self.spec.max_bytes {
            Err(self.too_much_state())
        } else {
            Ok(())
        }
    }

    pub fn too_much_state(&self) -> Error {
        let limit = ByteSize(self.spec.max_bytes as u64).display().si();
        Error::data(format!(
            "the rows that the result needs take more than --max-state ({limit}); use a smaller window, k or --depth, --ties first, \
             coarser preferences (step, buckets), or raise the limit"
        ))
    }
}
