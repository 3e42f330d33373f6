//! Remembers which dominators keep each hidden point out of a result.
//!
//! A hidden point *watches* enough of its dominators to stay hidden. It needs another look only when one of those
//! leaves or weakens, so an expiry does not have to search for all the points that the leaving row dominated.

use super::vectors::{PointId, slot};

/// For each point, the hidden points that rely on it.
#[derive(Default)]
pub struct WatchedDominators {
    points: Vec<Watchers>,
    rotation: u32,
}

#[derive(Default)]
struct Watchers {
    /// Incremented whenever this point stops watching. That invalidates its entries in other points' `watchers`,
    /// which carry the older version, without having to find them.
    version: u32,
    watchers: Vec<(PointId, u32)>,
}

impl WatchedDominators {
    /// A pseudo-random order for the next search for dominators. The dominators to watch are drawn at random
    /// because, in a steadily worsening stream, the first one found would always be the next to expire.
    pub fn rotation(&mut self) -> u32 {
        self.rotation = self.rotation.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
        self.rotation.reverse_bits()
    }

    /// Makes `watcher` stop watching all of its dominators.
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

    /// Appends the points that watch `dominator` to `uncertain`, and makes them stop watching any point.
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
