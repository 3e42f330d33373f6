//! A dense number for each entity of each key.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

/// Finds an entity's slot, which stays the same while it is held. Slots count from 0, and are used again.
#[derive(Default)]
pub struct EntityTable {
    slots: HashTable<u32>,
    hasher: RandomState,
    /// By slot: the key and the id in one, and the length of the key.
    names: Vec<(SmallVec<[u8; 16]>, usize)>,
    free: Vec<u32>,
    name_bytes: usize,
}

fn split((name, key): &(SmallVec<[u8; 16]>, usize)) -> [&[u8]; 2] {
    name.split_at(*key).into()
}

#[inline(always)]
fn hash(hasher: &RandomState, [key, id]: [&[u8]; 2]) -> u64 {
    if key.is_empty() { hasher.hash_one(id) } else { hasher.hash_one((key, id)) }
}

impl EntityTable {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn name_bytes(&self) -> usize {
        self.name_bytes
    }

    /// The key and the id in a slot.
    #[inline]
    pub fn name(&self, slot: u32) -> [&[u8]; 2] {
        split(&self.names[slot as usize])
    }

    #[inline(always)]
    pub fn find(&self, key: &[u8], id: &[u8]) -> Option<u32> {
        let holds = |&slot: &u32| {
            let [own_key, own_id] = self.name(slot);
            own_id == id && own_key.len() == key.len() && (key.is_empty() || own_key == key)
        };
        self.slots.find(hash(&self.hasher, [key, id]), holds).copied()
    }

    /// The slot of an entity. If it is new, it is added, and `on_new` is told.
    #[inline(always)]
    pub fn slot(&mut self, key: &[u8], id: &[u8], on_new: impl FnOnce(u32)) -> u32 {
        self.find(key, id).unwrap_or_else(|| {
            let slot = self.add(key, id);
            on_new(slot);
            slot
        })
    }

    #[cold]
    fn add(&mut self, key: &[u8], id: &[u8]) -> u32 {
        let slot = self.free.pop().unwrap_or(self.names.len() as u32);
        self.names.resize(self.names.len().max(slot as usize + 1), Default::default());
        self.names[slot as usize] = (key.iter().chain(id).copied().collect(), key.len());
        self.name_bytes += key.len() + id.len();
        let of_slot = |&slot: &u32| hash(&self.hasher, split(&self.names[slot as usize]));
        self.slots.insert_unique(of_slot(&slot), slot, of_slot);
        slot
    }

    /// Frees a slot, and says whether it was in use.
    pub fn remove(&mut self, slot: u32) -> bool {
        let own = hash(&self.hasher, self.name(slot));
        let Ok(entry) = self.slots.find_entry(own, |&other| other == slot) else { return false };
        entry.remove();
        self.name_bytes -= std::mem::take(&mut self.names[slot as usize]).0.len();
        self.free.push(slot);
        true
    }
}
