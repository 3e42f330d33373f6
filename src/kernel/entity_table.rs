//! A value for each entity of each key.

use foldhash::HashMap;
use smallvec::SmallVec;

type Name = SmallVec<[u8; 16]>;

/// Finds an entity by its key and id, or by its slot, which stays the same while it is held.
pub struct EntityTable<V> {
    /// The slots under the empty key, which is the only one in most jobs.
    unkeyed: HashMap<Name, u32>,
    keyed: HashMap<Name, HashMap<Name, u32>>,
    slots: Vec<Option<(Name, Name, V)>>,
    free: Vec<u32>,
}

impl<V> Default for EntityTable<V> {
    fn default() -> Self {
        EntityTable {
            unkeyed: HashMap::default(),
            keyed: HashMap::default(),
            slots: Vec::new(),
            free: Vec::new(),
        }
    }
}

impl<V> EntityTable<V> {
    #[inline]
    pub fn find(&self, key: &[u8], id: &[u8]) -> Option<u32> {
        if key.is_empty() { &self.unkeyed } else { self.keyed.get(key)? }.get(id).copied()
    }

    /// The slot of an entity, which is added if it is new. Slots count from 0, without gaps until
    /// one is freed.
    #[inline]
    pub fn slot(&mut self, key: &[u8], id: &[u8], new: impl FnOnce() -> V) -> u32 {
        self.find(key, id).unwrap_or_else(|| self.add(key, id, new()))
    }

    #[cold]
    fn add(&mut self, key: &[u8], id: &[u8], value: V) -> u32 {
        let slot = self.free.pop().unwrap_or(self.slots.len() as u32);
        self.slots.resize_with(self.slots.len().max(slot as usize + 1), || None);
        self.slots[slot as usize] = Some((key.into(), id.into(), value));
        self.ids(key).insert(id.into(), slot);
        slot
    }

    fn ids(&mut self, key: &[u8]) -> &mut HashMap<Name, u32> {
        if key.is_empty() { &mut self.unkeyed } else { self.keyed.entry(key.into()).or_default() }
    }

    /// The value in a slot that is in use.
    #[inline]
    pub fn value(&mut self, slot: u32) -> &mut V {
        &mut self.slots[slot as usize].as_mut().expect("the slot is in use").2
    }

    /// The key, the id and the value in a slot.
    pub fn get(&self, slot: u32) -> Option<(&[u8], &[u8], &V)> {
        self.slots.get(slot as usize)?.as_ref().map(|(key, id, value)| (&key[..], &id[..], value))
    }

    /// By slot.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8], &V)> {
        (0..self.slots.len() as u32).filter_map(|slot| self.get(slot))
    }

    /// Frees a slot, and returns the length of its key and id.
    pub fn remove(&mut self, slot: u32) -> usize {
        let Some((key, id, _)) = self.slots[slot as usize].take() else { return 0 };
        let ids = self.ids(&key);
        ids.remove(&id);
        if ids.is_empty() {
            self.keyed.remove(&key);
        }
        self.free.push(slot);
        key.len() + id.len()
    }
}
