//! Knows the messages that a server sends again at the start of a connection.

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

/// How often each message may yet come again.
pub struct Overlap(foldhash::HashMap<u64, u32>);

impl Overlap {
    pub fn of(digests: &Digests) -> Overlap {
        let mut counts = foldhash::HashMap::default();
        digests.all().for_each(|digest| *counts.entry(digest).or_default() += 1);
        Overlap(counts)
    }

    /// Whether the message with this digest is a repeat. Each remembered message excuses one repeat.
    pub fn holds(&mut self, digest: u64) -> bool {
        self.0.get_mut(&digest).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}
