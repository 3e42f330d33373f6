//! The *contribution* of a box: the volume that no other box covers. A volume that changes is kept up to date with
//! contributions.
//!
//! Of the boxes 3 by 1 and 1 by 2, the first contributes 2 and the second 1. Two equal boxes both contribute 0.
//!
//! A contribution is the box's own volume, less the volume of all other boxes clipped to it. Few of the clipped boxes
//! matter, and a k-d tree finds those without looking at the others.

use std::cell::RefCell;

use super::real::{Precise, Real, product};
use super::{Work, finished, hypervolume};
use crate::kernel::indicators::Tree;
use crate::model::{Error, Interrupt};

/// Up to this many boxes are always measured afresh by [`hypervolume`]. That is quick, and gives the same float as a
/// final result does.
const FEW_BOXES: usize = 64;
/// A volume is computed afresh when one box in this many has changed, since that is then quicker.
const MANY_CHANGES: usize = 8;
/// A volume is also computed afresh once it has shrunk by this factor, because the errors of earlier updates stay.
const SHRINKAGE: f64 = 1024.0;

/// The contribution of each box. `sides` is as for [`hypervolume`].
pub fn contributions(
    sides: &[f64],
    dimensions: usize,
    interrupt: &Interrupt,
) -> Result<Vec<f64>, Error> {
    let (mut boxes, mut work) = (Boxes::new(dimensions), Work::new(interrupt));
    sides.chunks(dimensions).for_each(|own| boxes.add(own));
    boxes.index();
    let of_box = |(position, own)| {
        let contribution = boxes.uncovered(own, Some(position), &mut work);
        finished(contribution, sides, dimensions, interrupt)
    };
    sides.chunks(dimensions).enumerate().map(of_box).collect()
}

/// The volume of a set of boxes that come and go.
///
/// The volume is kept with about 32 digits, and rounded when it is read. So it does not depend on the order of the
/// changes, and a job that resumes from a checkpoint gives the same floats.
pub struct RunningVolume {
    boxes: Boxes,
    /// `None` while the boxes are few.
    volume: Option<Precise>,
    /// The largest volume since it was last computed afresh.
    peak: f64,
}

impl RunningVolume {
    pub fn new(dimensions: usize) -> RunningVolume {
        RunningVolume { boxes: Boxes::new(dimensions), volume: None, peak: 0.0 }
    }

    /// The bytes that the boxes and their tree take.
    pub fn bytes(&self) -> usize {
        3 * size_of_val(&self.boxes.sides[..])
    }

    /// Adds some boxes, removes others that were added before, and returns the new volume.
    pub fn update(
        &mut self,
        added: &[f64],
        removed: &[f64],
        interrupt: &Interrupt,
    ) -> Result<f64, Error> {
        let (boxes, mut work) = (&mut self.boxes, Work::new(interrupt));
        let dimensions = boxes.dimensions;
        let has_few_changes = MANY_CHANGES * (added.len() + removed.len()) <= boxes.sides.len();
        // `None` from the moment that the volume must be computed afresh.
        let mut volume = if has_few_changes { self.volume.take() } else { None };
        for own in added.chunks(dimensions) {
            if let Some(before) = volume {
                boxes.tidy();
                volume = boxes.uncovered(own, None, &mut work).map(|more| before + more);
            }
            boxes.add(own);
        }
        self.peak = volume.map_or(0.0, |volume| self.peak.max(volume.hi()));
        for own in removed.chunks(dimensions) {
            boxes.tidy();
            boxes.remove(own);
            if let Some(before) = volume {
                volume = boxes.uncovered(own, None, &mut work).map(|less| before - less);
            }
        }
        if boxes.is_removed.len() - boxes.removed <= FEW_BOXES {
            self.volume = None;
            return hypervolume(&boxes.present(), dimensions, interrupt);
        }
        if !volume.is_some_and(|volume| volume.hi() * SHRINKAGE >= self.peak) {
            volume = Work::new(interrupt).volume(&boxes.present(), dimensions);
            self.peak = volume.map_or(0.0, |volume: Precise| volume.hi());
        }
        self.volume = volume;
        finished(volume, &boxes.sides, dimensions, interrupt)
    }
}

/// A set of boxes, of which the older ones are in a tree.
struct Boxes {
    dimensions: usize,
    sides: Vec<f64>,
    is_removed: Vec<bool>,
    removed: usize,
    /// Holds the first `tree.order.len()` boxes. Their sides are negated, since less is better in a tree.
    tree: Tree,
}

impl Boxes {
    fn new(dimensions: usize) -> Boxes {
        let (sides, is_removed, tree) = (Vec::new(), Vec::new(), Tree::new(&[], dimensions));
        Boxes { dimensions, sides, is_removed, removed: 0, tree }
    }

    fn add(&mut self, own: &[f64]) {
        self.sides.extend_from_slice(own);
        self.is_removed.push(false);
    }

    fn remove(&mut self, own: &[f64]) {
        let cost = |negated: &[f64], position: Option<usize>| {
            let mut pairs = negated.iter().zip(own);
            let fits = match position {
                Some(position) => !self.is_removed[position] && pairs.all(|(a, b)| -a == *b),
                None => pairs.all(|(a, b)| -a >= *b),
            };
            if fits { 0.0 } else { f64::INFINITY }
        };
        let recent = self.recent().find(|&(_, other)| other == own).map(|(position, _)| position);
        if let Some(position) = recent.or_else(|| self.tree.least(0.0, cost).1) {
            self.is_removed[position] = true;
            self.removed += 1;
        }
    }

    /// The boxes that are not in the tree, with their positions.
    fn recent(&self) -> impl Iterator<Item = (usize, &[f64])> {
        let all = self.sides.chunks(self.dimensions).enumerate().skip(self.tree.order.len());
        all.filter(|&(position, _)| !self.is_removed[position])
    }

    fn present(&self) -> Vec<f64> {
        let all = self.sides.chunks(self.dimensions).zip(&self.is_removed);
        all.filter(|(_, is_removed)| !**is_removed).flat_map(|(own, _)| own).copied().collect()
    }

    /// Builds the tree again, if searches have become slow.
    fn tidy(&mut self) {
        let indexed = self.tree.order.len();
        if self.is_removed.len() - indexed + self.removed > 32 + 4 * indexed.isqrt() {
            self.index();
        }
    }

    fn index(&mut self) {
        self.sides = self.present();
        (self.is_removed, self.removed) = (vec![false; self.sides.len() / self.dimensions], 0);
        self.tree =
            Tree::new(&Vec::from_iter(self.sides.iter().map(|side| -side)), self.dimensions);
    }

    /// The volume of the box `own` that none of the boxes covers, leaving out the box at `skipped`.
    fn uncovered(&self, own: &[f64], skipped: Option<usize>, work: &mut Work) -> Option<Precise> {
        let clipped =
            RefCell::new(Clipped { own, parts: Vec::new(), part: own.to_vec(), steps: 0 });
        // The search is only a way to visit boxes. Subtrees that may cover more of `own` come first, and a subtree is
        // passed over if it can cover nothing new.
        self.tree.least(f64::NEG_INFINITY, |negated, position| {
            let mut clipped = clipped.borrow_mut();
            let is_new = clipped.clip(negated.iter().map(|side| -side));
            match position {
                None if is_new => return -clipped.part.iter().product::<f64>().min(f64::MAX),
                Some(at) if is_new && !self.is_removed[at] && position != skipped => clipped.keep(),
                _ => {}
            }
            f64::INFINITY
        });
        let mut clipped = clipped.into_inner();
        for (_, other) in self.recent() {
            if clipped.clip(other.iter().copied()) {
                clipped.keep();
            }
        }
        work.spend(clipped.steps)?;
        if clipped.parts == own {
            return Some(0.0.into());
        }
        let covered: Precise = work.volume(&clipped.parts, self.dimensions)?;
        Some((product::<Precise>(own) - covered).at_least_zero())
    }
}

/// The parts of one box that other boxes cover. No part lies within another.
struct Clipped<'a> {
    own: &'a [f64],
    parts: Vec<f64>,
    /// The part from the last call of `clip`.
    part: Vec<f64>,
    steps: usize,
}

fn holds(outer: &[f64], inner: &[f64]) -> bool {
    outer.iter().zip(inner).fold(true, |holds, (outer, inner)| holds & (outer >= inner))
}

impl Clipped<'_> {
    /// Clips another box to `own`, and returns whether that covers anything new.
    fn clip(&mut self, other: impl Iterator<Item = f64>) -> bool {
        for ((part, &own), other) in self.part.iter_mut().zip(self.own).zip(other) {
            *part = if other < own { other } else { own };
        }
        let holder = self.parts.chunks(self.own.len()).position(|kept| holds(kept, &self.part));
        self.steps += holder.map_or(self.parts.len(), |at| (at + 1) * self.own.len());
        holder.is_none()
    }

    fn keep(&mut self) {
        let (width, mut end) = (self.own.len(), 0);
        for start in (0..self.parts.len()).step_by(width) {
            if !holds(&self.part, &self.parts[start..start + width]) {
                self.parts.copy_within(start..start + width, end);
                end += width;
            }
        }
        self.parts.truncate(end);
        self.parts.extend_from_slice(&self.part);
    }
}
