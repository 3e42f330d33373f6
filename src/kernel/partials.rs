//! The compact form in which `--per` stores and sends rows.
//!
//! A *part* is one row, or several rows already combined, reduced to what its entity needs: the entity, the ticks
//! at which the part joins and expires, and one *share* for each aggregate. `Partials` stores a run of parts in a
//! few flat arrays. Throughout, `width` is the number of aggregates, and so the number of shares of each part.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::accumulator::{Reduction, Share};
use crate::model::{Number, Tick, Value};

/// A share is stored in 64 bits. It is a float, unless the bits are a NaN: `MISSING` means no value, and
/// `PARTIAL | offset` points to a partial in `Partials::bytes`.
const MISSING: u64 = u64::MAX;
const PARTIAL: u64 = 0xfff8 << 48;

/// Estimated bytes for a run's entry in the tree that holds it, not counting its parts.
const RUN_BYTES: usize = 250;

/// A row, or several that have been combined. There may be millions of these, so it has no padding.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(C, packed(4))]
pub struct Part {
    pub expires: Tick,
    /// The row number. An entity takes the highest number among its live parts as its own.
    pub n: u64,
    /// Its entity's slot, once that has been looked up.
    pub slot: u32,
}

/// A run of parts, which are taken from the front.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Partials {
    pub parts: Vec<Part>,
    /// The tick at which each part joins. Empty in a run of live parts.
    pub joins: Vec<Tick>,
    /// How many parts have been taken from the front. They stay in the arrays.
    pub taken: usize,
    /// The shares of all parts, `width` for each part.
    shares: Vec<u64>,
    /// The shares that are partials, each preceded by its length as a little-endian `u32`.
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Part {
    /// Live parts are kept in this order.
    #[inline]
    pub fn order(&self) -> (Tick, u64, u32) {
        (self.expires, self.n, self.slot)
    }
}

impl Partials {
    pub fn with_capacity(parts: usize, width: usize) -> Partials {
        Partials {
            parts: Vec::with_capacity(parts),
            shares: Vec::with_capacity(parts * width),
            ..Partials::default()
        }
    }

    /// The next to be taken.
    #[inline]
    pub fn front(&self) -> Option<Part> {
        self.parts.get(self.taken).copied()
    }

    /// The joining tick, number and slot of the next part. Only for a run of waiting parts.
    pub fn next_join(&self) -> Option<(Tick, u64, u32)> {
        self.front().map(|part| (self.joins[self.taken], part.n, part.slot))
    }

    pub fn bytes(&self) -> usize {
        RUN_BYTES
            + size_of_val(&self.parts[..])
            + size_of_val(&self.joins[..])
            + size_of_val(&self.shares[..])
            + self.bytes.len()
    }

    /// Adds the next share of the last part: the value of one row.
    #[inline(always)]
    pub fn push_value(
        &mut self,
        reduction: Reduction,
        value: Value,
        recency: impl FnOnce() -> (Tick, u64),
    ) {
        match (value, reduction) {
            (Value::Missing, _) => self.shares.push(MISSING),
            (_, Reduction::Count) => self.shares.push(0),
            (Value::Number(Number { nearest, remainder: 0 }), _)
                if !reduction.is_by_time() && !nearest.is_nan() =>
            {
                self.shares.push(nearest.to_bits())
            }
            _ => self.push_partial(|out| reduction.write_partial(value, recency(), out)),
        }
    }

    /// Adds the next share of the last part: the partial that `write` appends. An empty partial counts as missing.
    pub fn push_partial(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.bytes.extend([0; 4]);
        write(&mut self.bytes);
        let length = (self.bytes.len() - start - 4) as u32;
        self.bytes[start..][..4].copy_from_slice(&length.to_le_bytes());
        self.shares.push(if length == 0 { MISSING } else { PARTIAL | start as u64 });
    }

    /// The shares of the part at position `at`.
    #[inline(always)]
    pub fn shares(&self, at: usize, width: usize) -> impl Iterator<Item = Share<'_>> {
        self.shares[at * width..][..width].iter().map(|&bits| match f64::from_bits(bits) {
            float if !float.is_nan() => Share::Float(float),
            _ if bits == MISSING => Share::Missing,
            _ => {
                let (length, rest) = self.bytes[(bits ^ PARTIAL) as usize..].split_at(4);
                Share::Partial(&rest[..u32::from_le_bytes(length.as_chunks().0[0]) as usize])
            }
        })
    }

    /// Appends the part at position `at` of `other`, without its joining tick.
    #[inline(always)]
    pub fn copy(&mut self, other: &Partials, at: usize, width: usize) {
        self.parts.push(other.parts[at]);
        for share in other.shares(at, width) {
            match share {
                Share::Missing => self.shares.push(MISSING),
                Share::Float(float) => self.shares.push(float.to_bits()),
                Share::Partial(partial) => self.push_partial(|out| out.extend_from_slice(partial)),
            }
        }
    }

    /// Inserts the part at position `at` of `other`, keeping this run sorted by [`order`](Part::order).
    pub fn insert(&mut self, other: &Partials, at: usize, width: usize) {
        let order = other.parts[at].order();
        let later = self.parts.iter().rev().take_while(|part| part.order() > order).count();
        let place = self.parts.len() - later;
        self.copy(other, at, width);
        self.parts[place..].rotate_right(1);
        self.shares[place * width..].rotate_right(width);
    }

    pub fn remove(&mut self, at: usize, width: usize) {
        self.parts.remove(at);
        self.shares.drain(at * width..(at + 1) * width);
        if 2 * self.parts.len() < self.parts.capacity() {
            *self = self.slice(self.taken..self.parts.len(), width);
        }
    }

    /// A copy of some parts, without any spare room.
    pub fn slice(&self, parts: Range<usize>, width: usize) -> Partials {
        let mut slice = Partials::with_capacity(parts.len(), width);
        parts.for_each(|at| slice.copy(self, at, width));
        slice
    }

    /// The same parts, in the order in which they join.
    pub fn sorted(self, width: usize) -> Partials {
        if self.joins.is_sorted() {
            return self;
        }
        let (mut order, mut sorted) =
            (Vec::from_iter(0..self.parts.len()), Partials::with_capacity(self.parts.len(), width));
        order.sort_by_key(|&at| self.joins[at]);
        sorted.joins = order.iter().map(|&at| self.joins[at]).collect();
        order.into_iter().for_each(|at| sorted.copy(&self, at, width));
        sorted
    }
}

/// Parts on their way to the worker of their entities. Slots are local to that worker, so each part names its
/// entity by key and id.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NamedPartials {
    pub partials: Partials,
    /// The key and the id of each part, concatenated. `lengths` says where to split them.
    #[serde(with = "serde_bytes")]
    names: Vec<u8>,
    lengths: Vec<[u32; 2]>,
}

impl NamedPartials {
    pub fn with_capacity(parts: usize, width: usize) -> NamedPartials {
        NamedPartials {
            partials: Partials {
                joins: Vec::with_capacity(parts),
                ..Partials::with_capacity(parts, width)
            },
            names: Vec::with_capacity(8 * parts),
            lengths: Vec::with_capacity(parts),
        }
    }

    /// Adds a part, and returns where its shares go.
    #[inline(always)]
    pub fn push(
        &mut self,
        [key, id]: [&[u8]; 2],
        n: u64,
        joins: Tick,
        expires: Tick,
    ) -> &mut Partials {
        if !key.is_empty() {
            self.names.extend_from_slice(key);
        }
        self.names.extend_from_slice(id);
        self.lengths.push([key.len() as u32, id.len() as u32]);
        self.partials.parts.push(Part { expires, n, slot: 0 });
        self.partials.joins.push(joins);
        &mut self.partials
    }

    pub fn bytes(&self) -> usize {
        self.partials.bytes() + self.names.len() + size_of_val(&self.lengths[..])
    }

    /// Turns names into slots: sets each part's slot to `slot(key, id)`.
    #[inline]
    pub fn resolved(mut self, mut slot: impl FnMut(&[u8], &[u8]) -> u32) -> Partials {
        let mut rest = &self.names[..];
        for (part, &[key, id]) in self.partials.parts.iter_mut().zip(&self.lengths) {
            let name;
            (name, rest) = rest.split_at(key as usize + id as usize);
            part.slot = slot(&name[..key as usize], &name[key as usize..]);
        }
        self.partials
    }
}
