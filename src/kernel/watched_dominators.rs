//! Remembers which points keep each hidden point out of a result.
//!
//! A hidden point needs another look only when one of its watched weakens, so an expiry does
//! not have to search all that the leaving row dominated.

use super::vectors::{PointId, slot};

/// For each point, the hidden points that rely on it.
#[derive(Default)]
pub struct WatchedDominators {
    points: Vec<Watchers>,
    rotation: u32,
}

#[derive(Default)]
struct Watchers {
    /// Counts this point's changes of watched. Entries with an older count are void.
    version: u32,
    watchers: Vec<(PointId, u32)>,
}

impl WatchedDominators {
    /// A varying search order. WatchedDominators are drawn at random, because in a steadily worsening
    /// stream the first one found would always be the next to expire.
    pub fn rotation(&mut self) -> u32 {
        self.rotation = self.rotation.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
        self.rotation.reverse_bits()
    }

    /// Ends the reliance of `watcher` on its watched.
    pub fn dismiss(&mut self, watcher: PointId) {
        if let Some(entry) = self.points.get_mut(watcher as usize) {
            entry.version = entry.version.wrapping_add(1);
        }
    }

    /// Notes that `watcher` stays hidden as long as `dominator` holds.
    pub fn watch(&mut self, watcher: PointId, dominator: PointId) {
        let version = slot(&mut self.points, watcher).version;
        let mut watchers = std::mem::take(&mut slot(&mut self.points, dominator).watchers);
        if watchers.len() == watchers.capacity() {
            watchers.retain(|&entry| self.is_current(entry));
            watchers.reserve(watchers.len());
        }
        watchers.push((watcher, version));
        self.points[dominator as usize].watchers = watchers;
    }

    /// Appends the points that relied on `dominator`, and dismisses them.
    pub fn fail(&mut self, dominator: PointId, uncertain: &mut Vec<PointId>) {
        let Some(entry) = self.points.get_mut(dominator as usize) else { return };
        for entry in std::mem::take(&mut entry.watchers) {
            if self.is_current(entry) {
                self.dismiss(entry.0);
                uncertain.push(entry.0);
            }
        }
    }

    fn is_current(&self, (watcher, version): (PointId, u32)) -> bool {
        self.points[watcher as usize].version == version
    }
}
