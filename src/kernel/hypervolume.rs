//! The hypervolume: the volume of a union of boxes that all have one corner at the origin.
//!
//! For example, the boxes 3 by 1 and 1 by 2 cover 3 + 2 - 1 = 4.
//!
//! Each algorithm visits the boxes from the highest to the lowest on the last axis. For each box, it adds what the
//! box newly covers in the other axes, times the box's height (While, Bradstreet and Barone, 2012; Guerreiro and
//! Fonseca, 2018). The boxes are sorted first, so the result is the same to the last bit for any input order.

use std::collections::BTreeMap;

use crate::model::{Error, Interrupt, counted};

/// The computation fails with a limit error after about this many comparisons, which take a few seconds.
const MAX_STEPS: u64 = 1_500_000_000;

/// `sides` holds the side lengths of all boxes, `dimensions` values for each box. Every length must be above 0.
pub fn hypervolume(sides: &[f64], dimensions: usize, interrupt: &Interrupt) -> Result<f64, Error> {
    fn padded<const W: usize>(sides: &[f64], dimensions: usize) -> Vec<[f64; W]> {
        let pad = |own: &[f64]| std::array::from_fn(|axis| own.get(axis).copied().unwrap_or(1.0));
        sides.chunks(dimensions).map(pad).collect()
    }
    let mut work = Work { steps: 0, interrupt };
    let volume = match dimensions {
        ..=3 => Some(of_three(&mut padded(sides, dimensions))),
        4 => work.sliced::<4>(&mut padded(sides, 4), 4),
        5..=6 => work.sliced::<6>(&mut padded(sides, dimensions), dimensions),
        7..=12 => work.sliced::<12>(&mut padded(sides, dimensions), dimensions),
        _ => work.sliced::<64>(&mut padded(sides, dimensions), dimensions),
    };
    match volume {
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

fn of_three(boxes: &mut [[f64; 3]]) -> f64 {
    sort(boxes, 3);
    // The staircase of the boxes so far: y falls as x rises.
    let (mut stairs, mut volume) = (BTreeMap::<u64, f64>::new(), 0.0);
    for &mut [x, y, z] in boxes {
        let mut covered = stairs.range(x.to_bits()..).next().map_or(0.0, |(_, &y)| y);
        let (mut right, mut area) = (x, 0.0);
        if covered >= y {
            continue;
        }
        while right > 0.0 {
            let step = stairs.range(..right.to_bits()).next_back();
            let (left, height) = step.map_or((0.0, y), |(&x, &y)| (f64::from_bits(x), y));
            area += (right - left) * (y - covered);
            if height > y {
                break;
            }
            stairs.remove(&left.to_bits());
            (right, covered) = (left, height);
        }
        stairs.insert(x.to_bits(), y);
        volume += area * z;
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
}

impl Work<'_> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps += steps as u64 + 50;
        (self.steps <= MAX_STEPS && !self.interrupt.is_raised()).then_some(())
    }

    /// The volume in the first `dimensions` axes, of which there must be at least four. All further sides must
    /// be 1. Returns `None` at the step limit or after an interrupt.
    fn sliced<const W: usize>(&mut self, boxes: &mut [[f64; W]], dimensions: usize) -> Option<f64> {
        sort(boxes, dimensions);
        if dimensions == 4 {
            return self.of_four(boxes);
        }
        let (mut earlier, mut within, mut volume) =
            (Vec::<[f64; W]>::new(), Vec::<[f64; W]>::new(), 0.0);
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
            let covered = self.sliced(&mut within, dimensions - 1)?;
            volume += height * (own.iter().product::<f64>() - covered).max(0.0);
            earlier.retain(|other| !holds(own, other));
            earlier.push(*own);
        }
        Some(volume)
    }

    fn of_four<const W: usize>(&mut self, boxes: &[[f64; W]]) -> Option<f64> {
        // `earlier` has the boxes so far that no other box contains in the first three axes, by descending `z`.
        let (mut earlier, mut stairs, mut total) =
            (Vec::<[f64; 3]>::with_capacity(boxes.len()), Vec::<[f64; 2]>::new(), 0.0);
        'boxes: for own in boxes {
            let [x, y, z] = [own[0], own[1], own[2]];
            // As the scan descends along `z`, `top` is the level reached. Below that level, earlier boxes cover
            // everything left of `left`, below `bottom` or under `stairs`.
            let (mut left, mut bottom, mut top, mut volume, mut holds_any) =
                (0.0, 0.0, z, 0.0, false);
            let free = |stairs: &[[f64; 2]], mut left: f64, bottom: f64| {
                let steps = stairs
                    .iter()
                    .map(|step| (step[0] - std::mem::replace(&mut left, step[0])) * (y - step[1]));
                steps.sum::<f64>() + (x - left) * (y - bottom)
            };
            self.spend(earlier.len() / 2)?;
            stairs.clear();
            for other in &earlier {
                if (other[0] <= left) | (other[1] <= bottom) {
                    continue;
                }
                self.steps += 5 + stairs.len() as u64;
                holds_any |= holds(&[x, y, z], other);
                if other[2] < top {
                    volume += free(&stairs, left, bottom)
                        * (std::mem::replace(&mut top, other[2]) - other[2]);
                }
                match (other[0] >= x, other[1] >= y) {
                    (true, true) if other[2] >= z => continue 'boxes,
                    (true, true) => {
                        top = 0.0;
                        break;
                    }
                    (true, false) => {
                        bottom = other[1];
                        while stairs.pop_if(|step| step[1] <= bottom).is_some() {}
                    }
                    (false, true) => {
                        left = other[0];
                        stairs.retain(|step| step[0] > left)
                    }
                    (false, false) => {
                        let corner = [other[0], other[1]];
                        if !stairs.iter().any(|step| holds(step, &corner)) {
                            stairs.retain(|step| !holds(&corner, step));
                            stairs.insert(stairs.partition_point(|it| it[0] < corner[0]), corner);
                        }
                    }
                }
            }
            total += own[3] * (volume + free(&stairs, left, bottom) * top);
            if holds_any {
                earlier.retain(|other| !holds(&[x, y, z], other));
            }
            earlier.insert(earlier.partition_point(|other| other[2] > z), [x, y, z]);
        }
        Some(total)
    }
}
