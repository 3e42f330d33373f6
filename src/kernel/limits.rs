//! The limits on a job's memory and groups, and the errors that tell the user how to stay within them.

use bytesize::ByteSize;

use crate::model::{Error, grouped};

const SMALLER: &str = "a smaller k or window, or coarser preferences (step, buckets)";

/// `promised_bytes` treats a lower `--max-state` as this many bytes, because the program itself then takes a large
/// part of the memory.
const SMALL_STATE: usize = 100_000_000;

/// The steps after which a search for groups is given up: a few seconds' work.
pub const MAX_STEPS: u64 = 400_000_000;

/// A job's `--max-groups` and `--max-state`.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most groups that one report may list.
    pub max_groups: u64,
    /// The most memory for rows and their tables.
    pub max_bytes: usize,
    /// Whether the job has a `--threshold`, so that error messages can suggest raising it.
    pub has_threshold: bool,
}

impl Limits {
    /// No limits.
    pub const NONE: Limits =
        Limits { max_groups: u64::MAX, max_bytes: usize::MAX, has_threshold: false };

    /// The limits of a job that sets neither flag.
    pub const DEFAULT: Limits =
        Limits { max_groups: 10_000_000, max_bytes: 4_000_000_000, ..Limits::NONE };

    /// Fails if `bytes` of state are too many.
    pub fn check_bytes(self, bytes: usize) -> Result<(), Error> {
        if bytes <= self.max_bytes {
            return Ok(());
        }
        let limit = ByteSize(self.max_bytes as u64).display().si();
        let smaller = match self.has_threshold {
            true => {
                "a higher --threshold, --where to leave unlikely rows out, a smaller window or k,"
            }
            false => "a smaller window, k or --depth, --ties first,",
        };
        Err(Error::limit(format!(
            "the rows and changes that the result needs take more than --max-state ({limit}); use {smaller} \
             coarser preferences (step, buckets), or raise the limit"
        )))
    }

    /// The most memory, in bytes, that a whole process with this many `workers` may take.
    pub fn promised_bytes(self, workers: usize) -> usize {
        (self.max_bytes.max(SMALL_STATE) / 2)
            .saturating_mul(3)
            .saturating_add(16_000_000 * (2 + workers.clamp(2, 1000)))
    }

    /// The error for a process that is about to exceed `promised_bytes`.
    pub fn too_much_memory(self, workers: usize) -> Error {
        let [limit, promise] = [self.max_bytes, self.promised_bytes(workers)]
            .map(|bytes| ByteSize(bytes as u64).display().si());
        Error::limit(format!(
            "the job needs more than the {promise} of memory that --max-state ({limit}) allows a process; use a smaller window or result, fewer queries or smaller tables, or raise the limit"
        ))
    }

    /// The error for too many groups. `finding` is the start of the message, and is followed by "--max-groups".
    pub fn too_many_groups(self, finding: &str) -> Error {
        let limit = grouped(self.max_groups);
        Error::limit(format!("{finding} --max-groups ({limit}); use --count, {}", self.smaller()))
    }

    /// The error for a search for groups that has gone on too long.
    pub fn too_entangled(self) -> Error {
        let message = "the groups are too entangled to count or list in reasonable time";
        Error::limit(format!("{message}; use {}", self.smaller()))
    }

    /// Fails if there are too many `groups` with undominated aggregates, or they take too many `bytes`.
    pub fn check_aggregates(self, groups: usize, bytes: usize) -> Result<(), Error> {
        let limit = match () {
            _ if groups as u64 > self.max_groups => "--max-groups",
            _ if bytes > self.max_bytes => "--max-state",
            _ => return Ok(()),
        };
        Err(Error::limit(format!(
            "more groups have undominated aggregates than {limit} allows; use a smaller k or window, fewer preferences, or raise the limit"
        )))
    }

    fn smaller(self) -> String {
        format!("{}{SMALLER}", if self.has_threshold { "a higher --threshold, " } else { "" })
    }
}
