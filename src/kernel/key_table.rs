//! The table from key to slot, which serves `--by`, `--latest-by` and `--per` alike.
//!
//! A slot is a small number that stays the same while its key is held, so other columns can be indexed
//! by slot. Slots count from 0, and a freed slot is used again. A key has `PARTS` texts: one as a rule,
//! and two for an entity, which is known by its `--by` value and its id.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::model::prefetch;

/// How many keys are best looked up at a time.
pub const LOOKAHEAD: usize = 64;
/// A key of up to `SHORT` bytes is stored inside its entry. Longer keys share pages of up to `PAGE` bytes, and a
/// key longer than that gets a page of its own.
const SHORT: usize = 16;
const PAGE: usize = 64 << 10;

pub struct KeyTable<V = (), const PARTS: usize = 1> {
    /// Each slot with its key's hash, so that the table can grow without visiting the keys.
    by_hash: HashTable<(u32, u32)>,
    hasher: RandomState,
    entries: Vec<Option<KeySlot<V, PARTS>>>,
    free: Vec<u32>,
    long_keys: LongKeys,
}

/// The keys that do not fit into their entries, one after another in pages.
#[derive(Default)]
struct LongKeys {
    pages: Vec<Vec<u8>>,
    /// The bytes in all pages, and how many of them belong to keys that have been removed.
    bytes: usize,
    garbage: usize,
}

impl LongKeys {
    /// Returns what an entry holds of a `key`: the key itself, or its page and its offset there.
    fn store(&mut self, key: &[&[u8]]) -> [u8; SHORT] {
        let (length, mut held) = (key.iter().map(|part| part.len()).sum::<usize>(), [0; SHORT]);
        if length <= SHORT {
            held.iter_mut().zip(key.iter().copied().flatten()).for_each(|(to, from)| *to = *from);
            return held;
        }
        if self.pages.last().is_none_or(|page| page.len() + length > page.capacity()) {
            self.pages.push(Vec::with_capacity(self.bytes.min(PAGE).max(length)));
        }
        let number = self.pages.len() - 1;
        let page = &mut self.pages[number];
        held = bytemuck::cast([number as u64, page.len() as u64]);
        key.iter().for_each(|part| page.extend_from_slice(part));
        self.bytes += length;
        held
    }

    /// The parts of a key, given its entry's `held` and `ends`.
    #[inline(always)]
    fn key<'a, const PARTS: usize>(
        &'a self,
        held: &'a [u8; SHORT],
        ends: [u32; PARTS],
    ) -> [&'a [u8]; PARTS] {
        if ends[PARTS - 1] as usize <= SHORT {
            return split(held, ends);
        }
        let [page, offset]: [u64; 2] = bytemuck::cast(*held);
        split(&self.pages[page as usize][offset as usize..], ends)
    }
}

struct KeySlot<V, const PARTS: usize> {
    /// What [`LongKeys::store`] has made of the key, and where each of the key's parts ends.
    held: [u8; SHORT],
    ends: [u32; PARTS],
    value: V,
}

#[inline(always)]
fn split<const PARTS: usize>(bytes: &[u8], ends: [u32; PARTS]) -> [&[u8]; PARTS] {
    let mut start = 0;
    ends.map(|end| &bytes[std::mem::replace(&mut start, end as usize)..end as usize])
}

/// Compares two texts. For the short ones that keys mostly are, this is quicker than a call of `memcmp`.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(text: &[u8]) -> [Option<&[u8; N]>; 2] {
        [text.first_chunk(), text.last_chunk()]
    }
    match a.len() {
        length if length != b.len() => false,
        0..4 => a.iter().zip(b).all(|(a, b)| a == b),
        4..8 => ends::<4>(a) == ends::<4>(b),
        8..=16 => ends::<8>(a) == ends::<8>(b),
        _ => a == b,
    }
}

/// hashbrown takes its buckets from the low bits of a hash, and its tags from the high bits.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<V, const PARTS: usize> Default for KeyTable<V, PARTS> {
    fn default() -> Self {
        let (by_hash, hasher, entries, free, long_keys) = Default::default();
        KeyTable { by_hash, hasher, entries, free, long_keys }
    }
}

impl<V, const PARTS: usize> KeyTable<V, PARTS> {
    pub fn len(&self) -> usize {
        self.by_hash.len()
    }

    /// The memory that the table takes, apart from what its values point to.
    pub fn bytes(&self) -> usize {
        self.len() * (size_of::<KeySlot<V, PARTS>>() + 2 * size_of::<(u32, u32)>())
            + self.long_keys.bytes
    }

    #[inline(always)]
    fn hash(&self, key: [&[u8]; PARTS]) -> u32 {
        let of_part = |all: u64, part: &&[u8]| all.rotate_left(7) ^ self.hasher.hash_one(part);
        key.iter().fold(0, of_part) as u32
    }

    #[inline(always)]
    pub fn find(&self, key: [&[u8]; PARTS]) -> Option<u32> {
        let hash = self.hash(key);
        let holds = |&(slot, other): &(u32, u32)| other == hash && self.holds(slot, key);
        self.by_hash.find(widened(hash), holds).map(|&(slot, _)| slot)
    }

    #[inline(always)]
    fn holds(&self, slot: u32, key: [&[u8]; PARTS]) -> bool {
        let (own, mut holds) = (self.key(slot), true);
        for part in 0..PARTS {
            holds &= is_same(own[part], key[part]);
        }
        holds
    }

    /// The slot of `key`. If the key is new, it is added with the value `new(slot)`.
    #[inline(always)]
    pub fn slot(&mut self, key: [&[u8]; PARTS], new: impl FnOnce(u32) -> V) -> u32 {
        self.find(key).unwrap_or_else(|| self.add(key, new))
    }

    #[cold]
    fn add(&mut self, key: [&[u8]; PARTS], new: impl FnOnce(u32) -> V) -> u32 {
        let (slot, hash) = (self.free.pop().unwrap_or(self.entries.len() as u32), self.hash(key));
        let (held, mut end) = (self.long_keys.store(&key), 0);
        let ends = key.map(|part| {
            end += part.len() as u32;
            end
        });
        super::vectors::make_room(&mut self.entries, 1);
        *super::vectors::slot(&mut self.entries, slot) =
            Some(KeySlot { held, ends, value: new(slot) });
        self.by_hash.insert_unique(widened(hash), (slot, hash), |&(_, hash)| widened(hash));
        slot
    }

    /// Looks up `count` keys at once, at most [`LOOKAHEAD`]. A new key is added with the default value, unless the
    /// table already has `most` keys; its slot is then `None`. The work is split into short passes over all the
    /// keys, so that their cache misses overlap.
    #[inline]
    pub fn slots<'a>(
        &mut self,
        count: usize,
        key: impl Fn(usize) -> [&'a [u8]; PARTS],
        most: usize,
    ) -> [Option<u32>; LOOKAHEAD]
    where
        V: Default,
    {
        let (mut keys, mut hashes, mut slots) =
            ([[&[][..]; PARTS]; LOOKAHEAD], [0; LOOKAHEAD], [None; LOOKAHEAD]);
        for at in 0..count {
            keys[at] = key(at);
            hashes[at] = self.hash(keys[at]);
        }
        for (slot, &hash) in slots.iter_mut().zip(&hashes[..count]) {
            *slot = self
                .by_hash
                .find(widened(hash), |&(_, other)| other == hash)
                .map(|&(slot, _)| slot);
        }
        let touch = |&slot: &u32| {
            self.entries[slot as usize]
                .as_ref()
                .map_or(0, |entry| u32::from(entry.held[0]) ^ entry.ends[0])
        };
        prefetch(slots[..count].iter().flatten().map(touch));
        for (slot, &key) in slots.iter_mut().zip(&keys[..count]) {
            if !slot.is_some_and(|slot| self.holds(slot, key)) {
                *slot = self
                    .find(key)
                    .or_else(|| (self.len() < most).then(|| self.add(key, |_| V::default())));
            }
        }
        slots
    }

    /// The key in a slot. A free slot has the empty key.
    #[inline(always)]
    pub fn key(&self, slot: u32) -> [&[u8]; PARTS] {
        self.entries[slot as usize]
            .as_ref()
            .map_or([&[]; PARTS], |entry| self.long_keys.key(&entry.held, entry.ends))
    }

    /// The key and the value in a slot, unless the slot is free.
    #[inline(always)]
    pub fn entry(&mut self, slot: u32) -> Option<([&[u8]; PARTS], &mut V)> {
        let KeySlot { held, ends, value } = self.entries.get_mut(slot as usize)?.as_mut()?;
        Some((self.long_keys.key(held, *ends), value))
    }

    /// The value in a slot that is in use.
    #[inline(always)]
    pub fn value(&mut self, slot: u32) -> &mut V {
        &mut self.entries[slot as usize].as_mut().expect("the slot is in use").value
    }

    /// Every key with its value, in the order of their slots.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = ([&[u8]; PARTS], &mut V)> {
        let entries = self.entries.iter_mut().flatten();
        entries.map(|KeySlot { held, ends, value }| (self.long_keys.key(held, *ends), value))
    }

    /// Frees a slot. Returns its value, unless it was free already.
    pub fn remove(&mut self, slot: u32) -> Option<V> {
        let hash = widened(self.hash(self.key(slot)));
        self.by_hash.find_entry(hash, |&(other, _)| other == slot).ok()?.remove();
        let entry = self.entries[slot as usize].take()?;
        let length = entry.ends[PARTS - 1] as usize;
        if length > SHORT {
            self.long_keys.garbage += length;
        }
        // Compacting the pages visits every entry, so wait until there is enough garbage to pay for that.
        if self.long_keys.garbage > (self.long_keys.bytes / 2).max(8 * self.entries.len()) {
            let old = std::mem::take(&mut self.long_keys);
            for entry in self.entries.iter_mut().flatten() {
                entry.held = self.long_keys.store(&old.key(&entry.held, entry.ends));
            }
        }
        self.free.push(slot);
        Some(entry.value)
    }

    /// Frees the slots for which `keep` returns `false`.
    pub fn retain(&mut self, mut keep: impl FnMut([&[u8]; PARTS], &mut V) -> bool) {
        for slot in 0..self.entries.len() as u32 {
            if self.entry(slot).is_some_and(|(key, value)| !keep(key, value)) {
                self.remove(slot);
            }
        }
    }
}

/// Reorders `rows` so that the rows of each key stand together, in their earlier order. Returns the range of each key.
pub fn group_by_key<'a>(rows: &mut Vec<u32>, key: impl Fn(usize) -> &'a [u8]) -> Vec<Range<usize>> {
    let (mut table, mut slots) = (KeyTable::<()>::default(), Vec::with_capacity(rows.len()));
    for some in rows.chunks(LOOKAHEAD) {
        slots.extend(
            table
                .slots(some.len(), |at| [key(some[at] as usize)], usize::MAX)
                .into_iter()
                .flatten(),
        );
    }
    let mut ends = vec![0u32; table.len()];
    slots.iter().for_each(|&slot| ends[slot as usize] += 1);
    let mut start = 0;
    let ranges = ends.iter_mut().map(|count| {
        let range = start as usize..(start + *count) as usize;
        (*count, start) = (start, start + *count);
        range
    });
    let (ranges, mut grouped) = (ranges.collect(), vec![0; rows.len()]);
    for (&row, slot) in rows.iter().zip(slots) {
        grouped[ends[slot as usize] as usize] = row;
        ends[slot as usize] += 1;
    }
    *rows = grouped;
    ranges
}
