//! Parses plain decimals, such as `-12.345`, with SIMD. The result is the nearest float, as a full parser would give.
//!
//! One vector holds the bytes of a cell. Its digits become the whole number 12345, which is then divided by -1000. Any
//! cell that this cannot parse exactly, such as `1e5`, is left to the caller.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u16x16, u32x8};

use crate::model::{EXACT_WHOLE, POWERS, Span};

/// Each exact power of ten with its reciprocal, and then the negatives of both.
const SCALES: [[[f64; 2]; 2]; POWERS.len()] = {
    let (mut scales, mut exponent) = ([[[1.0; 2]; 2]; POWERS.len()], 0);
    while exponent < scales.len() {
        let power = POWERS[exponent];
        scales[exponent] = [[power, 1.0 / power], [-power, -1.0 / power]];
        exponent += 1;
    }
    scales
};

/// The cells read at once. Their digits are gathered first, and then all are scaled together.
const BATCH: usize = 64;

/// The 32 bytes from index `n` on are a mask that selects the last `n` lanes.
const LAST_LANES: &[u8] = [[0; 32], [0xff; 32]].as_flattened();

/// Parses the `cells` of `bytes` into `values`, with `mark` as the decimal mark. Returns the indexes of the cells that
/// it could not parse, whose values must not be used.
///
/// It rejects a cell that has an exponent, padding or more digits than 63 bits hold, is 2⁵³ or more, is too near a tie
/// between two floats, or ends within the first 32 bytes.
#[inline(always)]
pub fn plain_decimals<S: Simd>(
    simd: S,
    bytes: &[u8],
    cells: &[Span],
    mark: u8,
    values: &mut [f64],
) -> Vec<usize> {
    let (mut fours, mut scales) = ([[0u32; 8]; BATCH], [[0.0; 2]; BATCH]);
    let mut unread = Vec::new();
    for (batch, (cells, values)) in cells.chunks(BATCH).zip(values.chunks_mut(BATCH)).enumerate() {
        for ((&cell, fours), scale) in cells.iter().zip(&mut fours).zip(&mut scales) {
            *scale = digits(simd, bytes, cell, mark, fours).unwrap_or([f64::NAN; 2]);
        }
        for ((value, &fours), &[power, reciprocal]) in values.iter_mut().zip(&fours).zip(&scales) {
            let eight =
                |at: usize| u64::from(fours[at].wrapping_mul(10_000).wrapping_add(fours[at + 1]));
            let whole = eight(2)
                .wrapping_mul(10u64.pow(16))
                .wrapping_add(eight(4) * 100_000_000 + eight(6));
            *value = if eight(2) < 922 { quotient(whole, power, reciprocal) } else { f64::NAN };
        }
        let is_read = |value: &f64| value.abs() < EXACT_WHOLE;
        if !values.iter().fold(true, |all, value| all & is_read(value)) {
            unread.extend(
                (0..values.len()).filter(|&at| !is_read(&values[at])).map(|at| BATCH * batch + at),
            );
        }
    }
    unread
}

/// Puts the digits of a cell into `fours`, as numbers of four digits each, with the lowest last.
/// Returns the signed power of ten to divide the whole number by, and its reciprocal.
#[inline(always)]
fn digits<S: Simd>(
    simd: S,
    bytes: &[u8],
    cell: Span,
    mark: u8,
    fours: &mut [u32; 8],
) -> Option<[f64; 2]> {
    let window: &[u8; 33] = bytes.get(..cell.end as usize)?.last_chunk()?;
    let length = cell.end.wrapping_sub(cell.start);
    if !(1..=24).contains(&length) || cfg!(target_endian = "big") {
        return None;
    }
    let is_negative = window[33 - length as usize] == b'-';
    let length = length - u32::from(is_negative);

    // The digits before the mark are taken from `shifted`, one lane further on, which removes the mark.
    let ending = u8x32::simd_from(simd, *window.last_chunk()?);
    let shifted = u8x32::simd_from(simd, *window.first_chunk()?);
    let after_mark = (ending.simd_eq(u8x32::splat(simd, mark)).to_bitmask() as u32).leading_zeros();
    let has_mark = after_mark < length;
    let count = length - u32::from(has_mark);
    let last = |lanes: u32| {
        Some(u8x32::simd_from(simd, *LAST_LANES.get(lanes as usize..)?.first_chunk()?))
    };
    let digits = ((shifted ^ (shifted ^ ending) & last(after_mark)?) - b'0') & last(count)?;
    let pairs = (digits.bitcast::<u16x16<S>>() * (1 + (10 << 8))) >> 8;
    *fours = ((pairs.bitcast::<u32x8<S>>() * (1 + (100 << 16))) >> 16).into();

    let is_plain = digits.simd_gt(u8x32::splat(simd, 9)).to_bitmask() == 0 && count > 0;
    let scales = SCALES.get(if has_mark { after_mark as usize } else { 0 })?;
    is_plain.then_some(scales[usize::from(is_negative)])
}

/// The float nearest to `whole / power`, or NaN if that is too near a tie to tell.
#[inline(always)]
fn quotient(whole: u64, power: f64, reciprocal: f64) -> f64 {
    let (high, low) =
        (f64::from((whole >> 32) as i32) * (1u64 << 32) as f64, f64::from(whole as u32));
    // The rounding error of `sum` is recovered exactly. That of `estimate` is recovered to well within the margin of
    // 1e-9 used below.
    let (sum, estimate) = (high + low, (high + low) * reciprocal);
    let correction = ((-estimate).mul_add(power, sum) + (high - sum + low)) * reciprocal;
    let nearest = correction.mul_add(1.0 + 1e-9, estimate);
    if nearest == correction.mul_add(1.0 - 1e-9, estimate) { nearest } else { f64::NAN }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn whatever_it_reads_the_standard_library_reads_the_same() {
        let (mut random, mut read) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), 0);
        for case in 0..300_000 {
            let value = (random.random::<f64>() - 0.3) * 10f64.powi(random.random_range(-4..18));
            let mut text = match case % 3 {
                0 => format!("{value}"),
                1 => format!("{value:.*}", random.random_range(0..22)),
                // Halfway between two floats, or nearly.
                _ => format!(
                    "{}.{}",
                    random.random_range(1u64 << 50..1 << 53),
                    ["5", "25", "125", "501"][case % 4]
                ),
            };
            if random.random_bool(0.1) {
                text.insert(
                    random.random_range(0..=text.len()),
                    *['.', '-', 'e', ' ', ':', '/'].choose(&mut random).unwrap(),
                );
            }
            let bytes = format!("{:.>40}{text},7", "1.5-");
            let cell = Span::new(40, 40 + text.len());
            for level in [Level::new(), Level::baseline()] {
                let mut found = [0.0];
                let unread = dispatch!(level, simd => plain_decimals(simd, bytes.as_bytes(), &[cell], b'.', &mut found));
                if unread.is_empty() {
                    assert_eq!(Ok(found[0]), text.parse::<f64>(), "{text}");
                    read += 1;
                }
            }
        }
        assert!(read > 400_000, "{read}");
    }
}
