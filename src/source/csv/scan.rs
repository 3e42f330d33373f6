//! Finds delimiters and line breaks 64 bytes at a time, as long as all quotes are regular.
//!
//! A regular quote opens a cell, closes one, or is doubled within one: `"a""b",c` is regular, and `5" nail,c` is not.
//! Scanning stops at an irregular quote, and `record::split` handles that record. It also handles every record if the
//! delimiter is a space.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// The bytes scanned at once, so that their positions stay in the fastest cache.
const STRETCH: usize = 16 << 10;

#[inline(always)]
fn equal<S: Simd>(simd: S, chunk: u8x64<S>, byte: u8) -> u64 {
    chunk.simd_eq(u8x64::splat(simd, byte)).to_bitmask()
}

/// Scans `bytes`, which must start at a record, up to the first irregular quote. Returns whether it met any quote.
///
/// For each 64 bytes, `visit` gets their offset and two bit masks: the delimiters and line breaks outside quotes, and
/// those line breaks alone.
#[inline(always)]
fn scan<S: Simd>(
    simd: S,
    bytes: &[u8],
    delimiter: u8,
    mut visit: impl FnMut(usize, u64, u64),
) -> bool {
    let (chunks, rest) = bytes.as_chunks::<64>();
    let mut padded = [0; 64];
    padded[..rest.len()].copy_from_slice(rest);
    // State carried over from the previous chunk's last byte: it is inside quotes, is a separator, is a closing quote,
    // or is a carriage return after a closing quote.
    let (mut in_quotes, mut may_open, mut closed, mut returned) = (0u64, 1, 0, 0);
    let mut any_quote = false;
    for index in 0..if delimiter == b' ' { 0 } else { chunks.len() + 1 } {
        let chunk = u8x64::simd_from(simd, *chunks.get(index).unwrap_or(&padded));

        let (mut newlines, quotes) = (equal(simd, chunk, b'\n'), equal(simd, chunk, b'"'));
        let (mut separators, mut irregular) = (newlines | equal(simd, chunk, delimiter), 0);
        if quotes | in_quotes | closed | returned != 0 {
            let inside =
                [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift)
                    ^ in_quotes;
            let (closing, returns) = (quotes & !inside, equal(simd, chunk, b'\r'));
            let after_closing = closing << 1 | closed;
            irregular = quotes & inside & !(separators << 1 | may_open | after_closing)
                | after_closing & !(separators | quotes | returns)
                | ((after_closing & returns) << 1 | returned) & !newlines;
            (in_quotes, closed) = ((inside as i64 >> 63) as u64, closing >> 63);
            (returned, any_quote) = ((after_closing & returns) >> 63, true);
            let counted = !inside & irregular.wrapping_sub(1) & !irregular;
            (separators, newlines) = (separators & counted, newlines & counted);
        }
        may_open = separators >> 63;
        visit(64 * index, separators, newlines);
        if irregular != 0 {
            break;
        }
    }
    any_quote
}

/// The offset just after the run of regular records at the start of `bytes`.
pub fn skip_records(bytes: &[u8], delimiter: u8) -> usize {
    let mut end = 0;
    dispatch!(Level::new(), simd => scan(simd, bytes, delimiter, #[inline(always)] |offset, _, newlines| {
        end = if newlines == 0 { end } else { offset + 64 - newlines.leading_zeros() as usize };
    }));
    end
}

/// Scans the regular records in up to `STRETCH` bytes from `from` on. `room` is reused storage for the results.
///
/// Returns the offset at which each cell starts, the index in that list just past each record's last cell, and whether
/// there were quotes. For `a,b\nc,d\n`, the lists are `[0, 2, 4, 6, 8]` and `[2, 4]`.
pub fn find_cells<'r>(
    bytes: &[u8],
    from: usize,
    delimiter: u8,
    room: &'r mut Vec<u32>,
) -> (&'r [u32], &'r [u32], bool) {
    let stretch = &bytes[from..bytes.len().min(from + STRETCH)];
    let most = stretch.len() + 80;
    room.resize(room.len().max(2 * most), 0);
    let (starts, lines) = room.split_at_mut(most);
    starts[0] = from as u32;
    dispatch!(Level::new(), simd => {
        let (mut count, mut ended) = (1, 0);
        // The loops write a few entries too many, which avoids unpredictable branches.
        let has_quotes = scan(simd, stretch, delimiter, #[inline(always)] |offset, mut all, mut newlines| {
            loop {
                lines[ended] = count as u32 + (all & (newlines ^ newlines.wrapping_sub(1))).count_ones() - 1;
                ended += usize::from(newlines != 0);
                newlines &= newlines.wrapping_sub(1);
                if newlines == 0 {
                    break;
                }
            }
            let (found, base) = (all.count_ones() as usize, (from + offset + 1) as u32);
            for slots in starts[count..][..64].as_chunks_mut::<4>().0 {
                for slot in slots {
                    *slot = base + all.trailing_zeros();
                    all &= all.wrapping_sub(1);
                }
                if all == 0 {
                    break;
                }
            }
            count += found;
        });
        (&starts[..count], &lines[..ended], has_quotes)
    })
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::super::record::{Ending, split};
    use super::*;

    #[test]
    fn scanned_records_end_and_divide_as_the_plain_splitter_says() {
        let (mut random, mut compared) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), 0);
        let regular =
            ["a,", "12345,", ",", "x\n", "\"q,\n\",", "\"\"\"\"\r\n", "\"a\"\"b\"\n", "\r\n"];
        for _ in 0..3000 {
            let mut piece = || {
                *if random.random_bool(0.98) { &regular[..] } else { &["\"", " ", "\"z\"", "\r"] }
                    .choose(&mut random)
                    .unwrap()
            };
            let bytes: Vec<u8> = (0..60).flat_map(|_| piece().bytes()).collect();
            let (mut room, mut cells, mut first) = (Vec::new(), Vec::new(), 0);
            let (starts, lines, _) = find_cells(&bytes, 0, b',', &mut room);
            for &last in lines {
                let ending = split(&bytes, starts[first as usize] as usize, b',', &mut cells);
                assert!(ending == Ending::Whole(starts[last as usize] as usize - 1), "{bytes:?}");
                assert_eq!(cells.len() as u32, last - first, "{bytes:?}");
                (first, compared) = (last, compared + 1);
            }
            assert_eq!(skip_records(&bytes, b','), starts[first as usize] as usize);
        }
        assert!(compared > 30_000, "{compared}");
    }
}
