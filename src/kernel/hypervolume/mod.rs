//! The hypervolume: the volume of a union of boxes that all have one corner at the origin.
//!
//! For example, the boxes 3 by 1 and 1 by 2 cover 3 + 2 - 1 = 4.
//!
//! Each algorithm visits the boxes from the highest to the lowest on the last axis. For each box, it adds what the
//! box newly covers in the other axes, times the box's height (While, Bradstreet and Barone, 2012; Guerreiro and
//! Fonseca, 2018). The boxes are sorted first, so the result is the same to the last bit for any input order.

mod contributions;
mod four;
mod real;

use std::collections::BTreeMap;

pub use self::contributions::{RunningVolume, contributions};
use self::four::Sweep;
use self::real::{Real, product};
use crate::model::{Error, Interrupt, counted};

/// The computation fails with a limit error after about this many comparisons, which take a few seconds.
const MAX_STEPS: u64 = 1_500_000_000;

/// `sides` holds the side lengths of all boxes, `dimensions` values for each box. Every length must be above 0.
pub fn hypervolume(sides: &[f64], dimensions: usize, interrupt: &Interrupt) -> Result<f64, Error> {
    finished(Work::new(interrupt).volume::<f64>(sides, dimensions), sides, dimensions, interrupt)
}

/// The `volume` as a float, or the reason why the work on these boxes has been given up.
fn finished(
    volume: Option<impl Real>,
    sides: &[f64],
    dimensions: usize,
    interrupt: &Interrupt,
) -> Result<f64, Error> {
    match volume.map(Real::to_float) {
        // NaN arises only when the volume overflows a float.
        Some(volume) => Ok(if volume.is_nan() { f64::INFINITY } else { volume }),
        None if interrupt.is_raised() => Err(Error::interrupted()),
        None => Err(Error::limit(format!(
            "the hypervolume of {} in {dimensions} preferences would take too long; use fewer preferences, a nearer --reference, or coarser values, as in 'round(x, 1) min'",
            counted((sides.len() / dimensions) as u64, "row")
        ))),
    }
}

/// Sorts by the last axis, highest first, and then by the earlier axes. Positive floats compare like their bits.
fn sort<const W: usize>(boxes: &mut [[f64; W]], dimensions: usize) {
    boxes.sort_unstable_by(|a, b| {
        let mut orders = (0..dimensions).rev().map(|at| b[at].to_bits().cmp(&a[at].to_bits()));
        orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
    });
}

fn of_three<T: Real>(boxes: &mut [[f64; 3]]) -> T {
    sort(boxes, 3);
    // The staircase of the boxes so far: y falls as x rises.
    let (mut stairs, mut volume) = (BTreeMap::<u64, f64>::new(), T::from(0.0));
    for &mut [x, y, z] in boxes {
        let mut covered = stairs.range(x.to_bits()..).next().map_or(0.0, |(_, &y)| y);
        let (mut right, mut area) = (x, T::from(0.0));
        if covered >= y {
            continue;
        }
        while right > 0.0 {
            let step = stairs.range(..right.to_bits()).next_back();
            let (left, height) = step.map_or((0.0, y), |(&x, &y)| (f64::from_bits(x), y));
            area = area + T::span(left, right) * T::span(covered, y);
            if height > y {
                break;
            }
            stairs.remove(&left.to_bits());
            (right, covered) = (left, height);
        }
        stairs.insert(x.to_bits(), y);
        volume = volume + area * T::from(z);
    }
    volume
}

#[inline(always)]
fn holds<const W: usize>(outer: &[f64; W], inner: &[f64; W]) -> bool {
    outer.iter().zip(inner).fold(true, |holds, (outer, inner)| holds & (outer >= inner))
}

struct Work<'a> {
    steps: u64,
    interrupt: &'a Interrupt,
    sweep: Sweep,
}

impl Work<'_> {
    fn new(interrupt: &Interrupt) -> Work<'_> {
        Work { steps: 0, interrupt, sweep: Sweep::default() }
    }

    /// Returns `None` at the step limit or after an interrupt.
    fn volume<T: Real>(&mut self, sides: &[f64], dimensions: usize) -> Option<T> {
        fn padded<const W: usize>(sides: &[f64], dimensions: usize) -> Vec<[f64; W]> {
            let pad =
                |own: &[f64]| std::array::from_fn(|axis| own.get(axis).copied().unwrap_or(1.0));
            sides.chunks(dimensions).map(pad).collect()
        }
        match dimensions {
            ..=3 => Some(of_three(&mut padded(sides, dimensions))),
            4 => self.sliced::<T, 4>(&mut padded(sides, 4), 4),
            5..=6 => self.sliced::<T, 6>(&mut padded(sides, dimensions), dimensions),
            7..=12 => self.sliced::<T, 12>(&mut padded(sides, dimensions), dimensions),
            _ => self.sliced::<T, 64>(&mut padded(sides, dimensions), dimensions),
        }
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps += steps as u64 + 50;
        (self.steps <= MAX_STEPS && !self.interrupt.is_raised()).then_some(())
    }

    /// The volume in the first `dimensions` axes, of which there must be at least four. All further sides must
    /// be 1.
    fn sliced<T: Real, const W: usize>(
        &mut self,
        boxes: &mut [[f64; W]],
        dimensions: usize,
    ) -> Option<T> {
        sort(boxes, dimensions);
        if dimensions == 4 {
            return self.of_four(boxes);
        }
        let (mut earlier, mut within, mut volume) =
            (Vec::<[f64; W]>::new(), Vec::<[f64; W]>::new(), T::from(0.0));
        for own in boxes {
            let height = std::mem::replace(&mut own[dimensions - 1], 1.0);
            self.spend(earlier.len() * W / 2)?;
            if earlier.iter().any(|other| holds(other, own)) {
                continue;
            }
            // Clip the earlier boxes to this one. Most clipped boxes lie inside a few others, and are dropped.
            within.clear();
            let mut steps = 0;
            for other in earlier.iter().rev() {
                let part = std::array::from_fn(|axis| {
                    if other[axis] < own[axis] { other[axis] } else { own[axis] }
                });
                match within.iter().position(|kept| holds(kept, &part)) {
                    Some(at) => {
                        within.swap(at, at / 2);
                        steps += at
                    }
                    None => {
                        steps += 2 * within.len();
                        within.retain(|kept| !holds(&part, kept));
                        within.push(part)
                    }
                }
            }
            self.spend(steps * W / 4)?;
            let covered: T = self.sliced(&mut within, dimensions - 1)?;
            let uncovered = product::<T>(&own[..dimensions]) - covered;
            volume = volume + T::from(height) * uncovered.at_least_zero();
            earlier.retain(|other| !holds(own, other));
            earlier.push(*own);
        }
        Some(volume)
    }

    fn of_four<T: Real, const W: usize>(&mut self, boxes: &[[f64; W]]) -> Option<T> {
        let mut volume = T::from(0.0);
        self.sweep.clear();
        for own in boxes {
            let (contribution, steps) = self.sweep.add::<T>([own[0], own[1], own[2]]);
            volume = volume + contribution * T::from(own[3]);
            self.spend(steps)?;
        }
        Some(volume)
    }
}
