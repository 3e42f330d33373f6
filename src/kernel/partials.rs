//! Rows as `--per` needs them: an entity, a life, and a share of each aggregate, side by side in memory.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::accumulator::{Reduction, Share};
use crate::model::{Number, Tick, Value};

/// A share is a float, or else one of the NaNs: that for none, or this with the place of a partial.
const MISSING: u64 = u64::MAX;
const PARTIAL: u64 = 0xfff8 << 48;

/// What a run takes beside its rows, in the tree that holds it.
const RUN_BYTES: usize = 250;

/// A row, or several that have been combined. There may be millions of these, so it has no padding.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(C, packed(4))]
pub struct Part {
    pub expires: Tick,
    /// The number that it gives its entity.
    pub n: u64,
    /// Its entity's slot, once that has been looked up.
    pub slot: u32,
}

/// A run of parts, which are taken from the front.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Partials {
    pub parts: Vec<Part>,
    /// When each joins. Once the parts are live, this is empty.
    pub joins: Vec<Tick>,
    /// So many have been taken.
    pub taken: usize,
    /// Part by part.
    shares: Vec<u64>,
    /// The partials among them, each after its length.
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

    /// For parts that wait: the tick, the number and the slot of the next.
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

    /// The same for whatever partial `write` appends.
    pub fn push_partial(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.bytes.extend([0; 4]);
        write(&mut self.bytes);
        let length = (self.bytes.len() - start - 4) as u32;
        self.bytes[start..][..4].copy_from_slice(&length.to_le_bytes());
        self.shares.push(if length == 0 { MISSING } else { PARTIAL | start as u64 });
    }

    /// The shares of the part `at` a position, if each has so many.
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

    /// Adds a part of `other`, as one that is live.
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

    /// Adds a part of `other` in its place, where the parts are in their [`order`](Part::order).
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

/// Parts on their way to the worker of their entities, which they know by name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NamedPartials {
    pub partials: Partials,
    /// The key and the id of each, and their lengths.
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
        (joins, expires): (Tick, Tick),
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

    /// The parts, each with the slot that its key and id have.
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
