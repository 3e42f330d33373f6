//! Recognises the messages that a server sends again at the start of a connection, by their digests.

use crate::source::messaging::digests::Digests;

/// How many of the last messages are remembered.
pub const REMEMBERED: usize = 100_000;

/// Checkpoints store these digests, so the function must not change.
pub fn digest(mark: &[u8], value: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(value) ^ twox_hash::XxHash3_64::oneshot(mark).rotate_left(1)
}

pub fn remember(digests: &mut Digests, digest: u64) {
    digests.push(digest);
    digests.keep(REMEMBERED);
}

/// For each remembered digest: how many more times it may be skipped as a repeat.
pub struct Overlap(foldhash::HashMap<u64, u32>);

impl Overlap {
    pub fn of(digests: &Digests) -> Overlap {
        let mut counts = foldhash::HashMap::default();
        digests.all().for_each(|digest| *counts.entry(digest).or_default() += 1);
        Overlap(counts)
    }

    /// Whether the message with this digest is a repeat. A match uses up one remembered message, so a further equal
    /// message counts as new.
    pub fn holds(&mut self, digest: u64) -> bool {
        self.0.get_mut(&digest).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}
