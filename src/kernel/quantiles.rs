//! A sorted multiset of floats, for the median or another quantile of values that come and go.
//!
//! All values are kept, so quantiles are exact.

/// A chunk is halved when it reaches this length.
const CHUNK: usize = 512;

/// The values, in sorted chunks that are never empty. An insert or a removal moves values only within one chunk.
#[derive(Default)]
pub struct Quantiles {
    /// Each chunk with its greatest value. No value in the next chunk is less than that.
    chunks: Vec<(f64, Vec<f64>)>,
    length: usize,
}

impl Quantiles {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.chunks.iter().flat_map(|(_, chunk)| chunk).copied()
    }

    /// Adds `value` if `times` is 1, and removes it if `times` is -1. The value must not be NaN, and a value to be
    /// removed must be present.
    #[inline]
    pub fn add(&mut self, value: f64, times: i64) {
        if self.chunks.is_empty() {
            self.chunks = vec![(value, Vec::new())];
        }
        let at = self.chunks.partition_point(|&(last, _)| last < value).min(self.chunks.len() - 1);
        let (last, chunk) = &mut self.chunks[at];
        let place = chunk.partition_point(|&other| other < value);
        if times > 0 {
            chunk.insert(place, value + 0.0)
        } else {
            _ = chunk.remove(place)
        }
        self.length = self.length.wrapping_add_signed(times as isize);
        match chunk.len() {
            0 => _ = self.chunks.remove(at),
            CHUNK => {
                let upper = chunk.split_off(CHUNK / 2);
                *last = chunk[CHUNK / 2 - 1];
                self.chunks.insert(at + 1, (upper[CHUNK / 2 - 1], upper));
            }
            length => {
                *last = chunk[length - 1];
                if 4 * length < chunk.capacity() {
                    chunk.shrink_to(2 * length)
                }
            }
        }
    }

    fn nth(&self, mut rank: usize) -> Option<f64> {
        self.chunks.iter().find_map(|(_, chunk)| {
            chunk.get(rank).copied().or_else(|| {
                rank -= chunk.len();
                None
            })
        })
    }

    /// The quantile at `share`, from 0 to 1. Interpolates linearly between neighbouring values, and rounds as numpy
    /// does. NaN if there are no values.
    pub fn quantile(&self, share: f64) -> f64 {
        let place = self.length.saturating_sub(1) as f64 * share;
        let (Some(low), Some(high)) = (self.nth(place as usize), self.nth(place.ceil() as usize))
        else {
            return f64::NAN;
        };
        let (gap, part) = (high - low, place.fract());
        match () {
            _ if low == high => low,
            _ if share == 0.5 => low.midpoint(high),
            _ if gap.is_infinite() => low * (1.0 - part) + high * part,
            _ if part < 0.5 => low + gap * part,
            _ => high - gap * (1.0 - part),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn many_chunks_agree_with_a_sorted_list() {
        let (mut random, mut quantiles) =
            (rand_chacha::ChaCha8Rng::seed_from_u64(1), Quantiles::default());
        let values: Vec<f64> =
            (0..6000).map(|at| random.random_range(0..[3, 5000][at / 700 % 2]).into()).collect();
        for end in 1..9000_usize {
            if let Some(&value) = values.get(end - 1) {
                quantiles.add(value, 1);
            }
            if let Some(at) = end.checked_sub(3001) {
                quantiles.add(values[at], -1);
            }
            if end % 97 == 0 {
                let mut live = values[end.saturating_sub(3000)..end.min(6000)].to_vec();
                live.sort_by(f64::total_cmp);
                assert_eq!(Vec::from_iter(quantiles.values()), live);
                assert_eq!(
                    quantiles.quantile(0.5),
                    (live[(live.len() - 1) / 2] + live[live.len() / 2]) / 2.0
                );
            }
        }
    }
}
