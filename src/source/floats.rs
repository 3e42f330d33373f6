//! Reads a plain decimal, such as `-12.345`, with one vector of its bytes. The result is the
//! nearest float, as a full parser gives it.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u16x16, u32x8, u64x4};

use crate::model::{POWERS, Span};

/// Each exact power of ten with its reciprocal.
const SCALES: [(f64, f64); POWERS.len()] = {
    let (mut scales, mut exponent) = ([(1.0, 1.0); POWERS.len()], 0);
    while exponent < scales.len() {
        scales[exponent] = (POWERS[exponent], 1.0 / POWERS[exponent]);
        exponent += 1;
    }
    scales
};

/// The cells read at once. Their digits are gathered first, and then all are scaled together.
const BATCH: usize = 64;

/// Fills `values` with the numbers in `cells` of `bytes`. It leaves NaN where a cell has an
/// exponent, padding or more digits than 63 bits hold, or lies too near the start of `bytes`.
#[inline(always)]
pub fn plain_decimals<S: Simd>(
    simd: S,
    bytes: &[u8],
    cells: &[Span],
    mark: u8,
    values: &mut [f64],
) {
    let (mut wholes, mut powers, mut reciprocals) = ([0; BATCH], [0.0; BATCH], [0.0; BATCH]);
    for (cells, values) in cells.chunks(BATCH).zip(values.chunks_mut(BATCH)) {
        for (index, &cell) in cells.iter().enumerate().take(BATCH) {
            (wholes[index], (powers[index], reciprocals[index])) =
                digits(simd, bytes, cell, mark).unwrap_or((0, (f64::NAN, f64::NAN)));
        }
        for (index, value) in values.iter_mut().enumerate().take(BATCH) {
            *value = quotient(wholes[index], powers[index], reciprocals[index]);
        }
    }
}

/// The digits of a cell as a whole number, and the signed power of ten to divide that by.
#[inline(always)]
fn digits<S: Simd>(simd: S, bytes: &[u8], cell: Span, mark: u8) -> Option<(u64, (f64, f64))> {
    let window: &[u8; 33] = bytes.get(..cell.end as usize)?.last_chunk()?;
    let length = cell.end.wrapping_sub(cell.start);
    if !(1..=24).contains(&length) {
        return None;
    }
    let is_negative = window[33 - length as usize] == b'-';
    let length = length - u32::from(is_negative);

    // The digits before the mark move up by one, and so close the gap.
    let ending = u8x32::simd_from(simd, *window.last_chunk()?);
    let shifted = u8x32::simd_from(simd, *window.first_chunk()?);
    let marks = ending.simd_eq(u8x32::splat(simd, mark)).to_bitmask() as u32;
    let has_mark = marks.leading_zeros() < length;
    let decimals = if has_mark { marks.leading_zeros() } else { 0 };
    let count = length - u32::from(has_mark);
    let last = |lanes: u32| {
        let from_end = u8x32::simd_from(simd, const { descending() });
        from_end.simd_lt(u8x32::splat(simd, lanes as u8))
    };
    let digits = last(if has_mark { decimals } else { 32 }).select(ending, shifted) - b'0';
    let digits = last(count).select(digits, u8x32::splat(simd, 0));

    let pairs: u16x16<S> = (digits.bitcast::<u16x16<S>>() * (1 + (10 << 8))) >> 8;
    let fours: u32x8<S> = (pairs.bitcast::<u32x8<S>>() * (1 + (100 << 16))) >> 16;
    let fours: [u64; 4] = fours.bitcast::<u64x4<S>>().into();
    let eight = |lane: usize| fours[lane].wrapping_mul(1 + (10_000 << 32)) >> 32;
    let is_plain = digits.simd_gt(u8x32::splat(simd, 9)).to_bitmask() == 0;
    if !is_plain || count == 0 || eight(1) >= 922 || cfg!(target_endian = "big") {
        return None;
    }
    let whole = (eight(1) * 100_000_000 + eight(2)) * 100_000_000 + eight(3);
    let (power, reciprocal) = *SCALES.get(decimals as usize)?;
    let signed = |value: f64| f64::from_bits(value.to_bits() | u64::from(is_negative) << 63);
    Some((whole, (signed(power), signed(reciprocal))))
}

const fn descending() -> [u8; 32] {
    let (mut lanes, mut lane) = ([0; 32], 0);
    while lane < 32 {
        lanes[lane] = 31 - lane as u8;
        lane += 1;
    }
    lanes
}

/// The float nearest to `whole / power`, or NaN if that is too near a tie to tell.
#[inline(always)]
fn quotient(whole: u64, power: f64, reciprocal: f64) -> f64 {
    let (high, low) =
        (f64::from((whole >> 32) as i32) * (1u64 << 32) as f64, f64::from(whole as u32));
    // What the sum loses is known exactly, and what the estimate loses to far within the margin.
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
                dispatch!(level, simd => plain_decimals(simd, bytes.as_bytes(), &[cell], b'.', &mut found));
                if let [found] = found
                    && !found.is_nan()
                {
                    assert_eq!(Ok(found), text.parse::<f64>(), "{text}");
                    read += 1;
                }
            }
        }
        assert!(read > 400_000, "{read}");
    }
}
