//! How large a job may grow, and the way out when it grows larger.

use bytesize::ByteSize;

use crate::model::{Error, ErrorKind, grouped};

const SMALLER: &str = "a smaller k or window, or coarser preferences (step, buckets)";

/// A job's `--max-groups` and `--max-state`.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most groups that one report may list.
    pub max_groups: u64,
    /// The most memory for rows and their tables.
    pub max_bytes: usize,
}

impl Limits {
    /// As much as the machine has.
    pub const NONE: Limits = Limits { max_groups: u64::MAX, max_bytes: usize::MAX };

    /// Those of a job that names none.
    pub const DEFAULT: Limits = Limits { max_groups: 10_000_000, max_bytes: 4_000_000_000 };

    /// Fails if `bytes` of state are too many.
    pub fn check_bytes(self, bytes: usize) -> Result<(), Error> {
        if bytes <= self.max_bytes {
            return Ok(());
        }
        let limit = ByteSize(self.max_bytes as u64).display().si();
        Err(Error::new(
            ErrorKind::Limit,
            format!(
                "the rows and changes that the result needs take more than --max-state ({limit}); use a smaller window, k or --depth, --ties first, \
             coarser preferences (step, buckets), or raise the limit"
            ),
        ))
    }

    /// The error for too many groups; `finding` leads up to the limit.
    pub fn too_many_groups(self, finding: &str) -> Error {
        let limit = grouped(self.max_groups);
        let message = format!("{finding} --max-groups ({limit}); use --count, {SMALLER}");
        Error::new(ErrorKind::Limit, message)
    }
}

/// The error for a search for groups that has gone on too long.
pub fn too_entangled() -> Error {
    let message = "the groups are too entangled to count or list in reasonable time";
    Error::new(ErrorKind::Limit, format!("{message}; use {SMALLER}"))
}
