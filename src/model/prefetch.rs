//! Touches memory that is about to be read.

use std::ops::BitXor;

/// Performs all the `reads` in one tight loop, so that their cache misses overlap. The values are discarded.
#[inline(always)]
pub fn prefetch<T: BitXor<Output = T> + Default>(reads: impl Iterator<Item = T>) {
    std::hint::black_box(reads.fold(T::default(), T::bitxor));
}
