//! Quick passes over a block of text, which tell whether slower searches can find anything.
//!
//! A pass costs about the same whatever it looks for, so each one answers two questions.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// Calls `visit` on `bytes`, 64 at a time, until it returns false. The last vector is padded with zeros.
#[inline(always)]
fn all<S: Simd>(simd: S, bytes: &[u8], mut visit: impl FnMut(u8x64<S>) -> bool) -> bool {
    let (chunks, rest) = bytes.as_chunks::<64>();
    for chunk in chunks {
        if !visit(u8x64::simd_from(simd, *chunk)) {
            return false;
        }
    }
    let mut padded = [0; 64];
    padded[..rest.len()].copy_from_slice(rest);
    visit(u8x64::simd_from(simd, padded))
}

/// Counts the line breaks, and tells whether the text may contain a word.
///
/// The test is for two adjacent bytes from `A` upwards within one vector. It never misses three letters or non-ASCII
/// bytes in a row. Numbers and times such as `2026-01-01T00:00:00Z` do not pass it.
pub fn lines_and_words(bytes: &[u8]) -> (u64, bool) {
    dispatch!(Level::new(), simd => {
        let (mut lines, mut pairs) = (0, 0);
        all(simd, bytes, #[inline(always)] |chunk| {
            lines += u64::from(chunk.simd_eq(u8x64::splat(simd, b'\n')).to_bitmask().count_ones());
            // Of any three consecutive bytes, two adjacent ones lie in the same vector.
            let letters = chunk.simd_ge(u8x64::splat(simd, b'A')).to_bitmask();
            pairs |= letters & letters >> 1;
            true
        });
        (lines, pairs != 0)
    })
}

/// Whether the text is ASCII, and has neither of these `marks`.
pub fn is_ascii_without(bytes: &[u8], marks: (u8, u8)) -> bool {
    dispatch!(Level::new(), simd => all(simd, bytes, #[inline(always)] |chunk| {
        let splat = |byte| u8x64::splat(simd, byte);
        let marked = chunk.simd_eq(splat(marks.0)) | chunk.simd_eq(splat(marks.1));
        !(marked | chunk.simd_ge(splat(0x80))).any_true()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_missed_at_any_position() {
        let numbers = "1,2026-01-01T00:00:00Z,-1e-5\n".repeat(7);
        assert_eq!(lines_and_words(numbers.as_bytes()), (7, false));
        assert!(is_ascii_without(numbers.as_bytes(), (b'#', b'%')));
        for at in 0..=numbers.len() {
            let with = |text| [&numbers[..at], text, &numbers[at..]].concat().into_bytes();
            for word in ["ALL", "sum", "合"] {
                assert_eq!(lines_and_words(&with(word)), (7, true), "{word} at {at}");
            }
            for odd in ["#", "%", "é"] {
                assert!(!is_ascii_without(&with(odd), (b'#', b'%')), "{odd} at {at}");
            }
        }
    }
}
