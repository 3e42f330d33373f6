//! A BTG for each key.
//!
//! Most keys never have as many rows as a BTG has nodes. So a key starts with a list of its
//! occupied nodes, and gets its array once searching the list has cost as much as filling that.

use smallvec::SmallVec;
use std::cell::Cell;
use std::rc::Rc;

use super::btg::{Btg, Status};
use super::domain::{Domain, Node};
use crate::kernel::key_table::KeyTable;

/// No further array is allocated once the arrays of one operator on one worker take this many bytes.
const MAX_ARRAY_BYTES: usize = 64 << 20;

/// The memory that the arrays of one operator take, for all its queries.
pub type ArrayBytes = Rc<Cell<usize>>;

enum BtgStorage {
    /// The occupied nodes, each with its classes packed into a word, and the number of comparisons made so far.
    List(SmallVec<[(Node, u64); 1]>, usize),
    Array(Box<Btg>),
}

/// The BTGs of many keys.
pub struct KeyedBtg {
    domain: Domain,
    /// Where each axis lies in a word of packed classes.
    shifts: Vec<u32>,
    /// A spare bit above each packed class. In `(b | spare_bits) - a`, an axis keeps its spare bit exactly if `a`'s
    /// class is at most `b`'s, so one subtraction compares all axes.
    spare_bits: u64,
    by_key: KeyTable<BtgStorage>,
    array_bytes: usize,
    all_arrays: ArrayBytes,
    list_bytes: usize,
}

impl KeyedBtg {
    /// No keys.
    pub fn new(domain: Domain, all_arrays: ArrayBytes) -> KeyedBtg {
        let (mut shifts, mut spare_bits, mut shift) = (Vec::new(), 0, 0);
        for &size in &domain.sizes {
            shifts.push(shift);
            if size > 1 {
                shift += size.next_power_of_two().ilog2() + 1;
                spare_bits |= 1 << (shift - 1);
            }
        }
        let by_key = KeyTable::default();
        KeyedBtg { domain, shifts, spare_bits, by_key, array_bytes: 0, all_arrays, list_bytes: 0 }
    }

    /// The lattice of each key.
    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    /// The memory that grows with the keys and rows.
    pub fn bytes(&self) -> usize {
        self.list_bytes + self.by_key.bytes()
    }

    /// Whether offering a row of `key` would leave at most `limit` keys.
    pub fn has_room(&self, key: &[u8], limit: usize) -> bool {
        self.by_key.len() < limit || self.by_key.find([key]).is_some()
    }

    /// The array of `key`, if it has one by now.
    pub fn array(&mut self, key: &[u8]) -> Option<&mut Btg> {
        let slot = self.by_key.find([key])?;
        if let BtgStorage::Array(btg) = self.by_key.value(slot) { Some(btg) } else { None }
    }

    /// As [`Btg::offer`], for a row of `key`.
    pub fn offer(&mut self, key: &[u8], node: Node, mut displaced: impl FnMut(Node)) -> Status {
        let slot = self.by_key.slot([key], |_| BtgStorage::List(SmallVec::new(), 0));
        let form = self.by_key.value(slot);
        let (list, comparisons) = match form {
            BtgStorage::Array(btg) => return btg.offer(node, displaced),
            BtgStorage::List(list, comparisons) => (list, comparisons),
        };
        *comparisons += list.len() + self.shifts.len();
        // A job with one query and no keys has only the empty key, which gets its array at once.
        let taken = self.all_arrays.get();
        let is_earned = key.is_empty() && taken == 0 || *comparisons > self.domain.nodes();
        if is_earned && taken < MAX_ARRAY_BYTES {
            self.all_arrays.set(taken + self.domain.nodes());
            let mut btg = Box::new(Btg::new(self.domain.clone()));
            list.iter().for_each(|&(occupied, _)| _ = btg.offer(occupied, |_| ()));
            let status = btg.offer(node, displaced);
            (self.array_bytes, *form) =
                (self.array_bytes + self.domain.nodes(), BtgStorage::Array(btg));
            return status;
        }

        let classes = self.domain.classes(node).zip(&self.shifts);
        let word: u64 = classes.map(|(class, shift)| u64::from(class) << shift).sum();
        let at_most =
            |a: u64, b: u64| ((b | self.spare_bits) - a) & self.spare_bits == self.spare_bits;
        if let Some(&(above, _)) = list.iter().find(|&&(_, other)| at_most(other, word)) {
            return if above == node { Status::Occupied } else { Status::Dominated };
        }
        list.retain(|&mut (below, other)| at_most(word, other).then(|| displaced(below)).is_none());
        let before = list.capacity();
        list.push((node, word));
        self.list_bytes += (list.capacity() - before) * size_of::<(Node, u64)>();
        Status::Empty
    }
}

impl Drop for KeyedBtg {
    fn drop(&mut self) {
        self.all_arrays.set(self.all_arrays.get() - self.array_bytes);
    }
}
