//! Notices a best value that stands for "no reading", as -9999 often does.

use serde::{Deserialize, Serialize};

/// The ends of a preference's values, signed so that lower is better. Checkpoints store this by
/// its names.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extremes {
    best: f64,
    /// How often the best came, and the next after it. Both are kept only for a likely sentinel.
    repeats: u64,
    second: f64,
    worst: f64,
}

/// Whether loggers write `value` for a missing one.
fn is_usual_sentinel(value: f64) -> bool {
    let is_nines =
        || value.abs().to_string().bytes().filter(|&byte| byte != b'.').all(|byte| byte == b'9');
    value <= -99.0 && value.fract() == 0.0
        || value.abs() >= 99.0 && is_nines()
        || value.abs() >= 1e20 && value.is_finite()
        || [32767.0, 65535.0, 2_147_483_647.0].contains(&value)
}

impl Extremes {
    /// Of values that are `sign` times the `scores`, in which NaN is missing.
    pub fn of(scores: &[f64], sign: f64) -> Option<Extremes> {
        // In lanes, so that the compiler can use vectors.
        let (mut lows, mut highs) = ([f64::INFINITY; 8], [f64::NEG_INFINITY; 8]);
        let (chunks, rest) = scores.as_chunks::<8>();
        let mut padded = [f64::NAN; 8];
        padded[..rest.len()].copy_from_slice(rest);
        for chunk in chunks.iter().chain([&padded]) {
            for lane in 0..8 {
                lows[lane] = if chunk[lane] < lows[lane] { chunk[lane] } else { lows[lane] };
                highs[lane] = if chunk[lane] > highs[lane] { chunk[lane] } else { highs[lane] };
            }
        }
        let best = lows.into_iter().fold(f64::INFINITY, f64::min);
        let worst = highs.into_iter().fold(f64::NEG_INFINITY, f64::max);
        let mut extremes = Extremes { best, repeats: 0, second: best, worst };
        if is_usual_sentinel(sign * best) {
            extremes.repeats = scores.iter().filter(|&&score| score == best).count() as u64;
            extremes.second =
                scores.iter().copied().filter(|&score| score > best).fold(f64::INFINITY, f64::min);
        }
        (best <= worst).then_some(extremes)
    }

    pub fn union(self, other: Extremes) -> Extremes {
        let (low, high) = if self.best <= other.best { (self, other) } else { (other, self) };
        let (repeats, next) =
            if low.best == high.best { (high.repeats, high.second) } else { (0, high.best) };
        Extremes {
            repeats: low.repeats + repeats,
            second: low.second.min(next),
            worst: low.worst.max(high.worst),
            ..low
        }
    }

    /// The best value and its repeats, if it is a usual sentinel and far from all the others.
    pub fn sentinel(self, sign: f64) -> Option<(f64, u64)> {
        let is_far =
            self.second < self.worst && self.second - self.best > (self.worst - self.second) / 2.0;
        (self.repeats > 1 && is_far).then_some((sign * self.best, self.repeats))
    }
}
