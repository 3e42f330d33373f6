//! Touches memory that is about to be read.

use std::ops::BitXor;

/// Makes all the `reads` at once, so that their cache misses overlap.
#[inline(always)]
pub fn prefetch<T: BitXor<Output = T> + Default>(reads: impl Iterator<Item = T>) {
    std::hint::black_box(reads.fold(T::default(), T::bitxor));
}
