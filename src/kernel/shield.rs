//! Stops most losing rows before they reach an index.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i32x16, mask32x16};

use super::score::{Score, Shape};

const CORNERS: usize = 16;

/// The corners that have stopped most rows lately. A row beyond a corner in every dimension has
/// `k` dominators, and one vector comparison per dimension tests all corners.
pub struct Shield {
    simd: Level,
    /// For each dimension: the position of its leading score, and each corner's prefix there.
    axes: Vec<(usize, [i32; CORNERS])>,
    stops: [u32; CORNERS],
    lessons: u32,
}

impl Shield {
    /// A shield that stops nothing yet.
    pub fn new(shape: &Shape) -> Shield {
        let axes =
            shape.dimensions().iter().map(|span| (span.start, [i32::MAX; CORNERS])).collect();
        Shield { simd: Level::new(), axes, stops: [0; CORNERS], lessons: 0 }
    }

    /// Forgets every corner.
    pub fn clear(&mut self) {
        self.axes.iter_mut().for_each(|(_, prefixes)| prefixes.fill(i32::MAX));
        self.stops.fill(0);
    }

    /// Replaces the least useful corner by the one below all of `winners`.
    pub fn learn<'a>(&mut self, winners: impl Iterator<Item = &'a [Score]> + Clone) {
        let weakest = (1..CORNERS).fold(0, |weakest, corner| {
            if self.stops[corner] < self.stops[weakest] { corner } else { weakest }
        });
        for (position, prefixes) in &mut self.axes {
            prefixes[weakest] =
                winners.clone().map(|vector| vector[*position].prefix()).fold(i32::MIN, i32::max);
        }
        self.stops[weakest] = self.stops[weakest].wrapping_add(1);
        self.lessons = self.lessons.wrapping_add(1);
        if self.lessons.is_multiple_of(256) {
            self.stops.iter_mut().for_each(|stops| *stops /= 2);
        }
    }

    /// How many of the leading vectors of `scores` it stops.
    #[inline]
    pub fn stopped_run(&mut self, scores: &[Score], width: usize) -> usize {
        dispatch!(self.simd, simd => self.run(simd, scores, width))
    }

    #[inline(always)]
    fn run<S: Simd>(&mut self, simd: S, mut scores: &[Score], width: usize) -> usize {
        let mut stopped = 0;
        while let Some((vector, rest)) = scores.split_at_checked(width) {
            let mut corners = mask32x16::splat(simd, true);
            for (position, prefixes) in &self.axes {
                corners &= i32x16::simd_from(simd, *prefixes)
                    .simd_lt(i32x16::splat(simd, vector[*position].prefix()));
            }
            let Some(stops) = self.stops.get_mut(corners.to_bitmask().trailing_zeros() as usize)
            else {
                break;
            };
            *stops = stops.wrapping_add(1);
            (stopped, scores) = (stopped + 1, rest);
        }
        stopped
    }
}
