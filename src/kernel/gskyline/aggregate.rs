//! `--aggregate`: the groups whose vector of sums, or of worst values, no other group's vector dominates.
//!
//! This is dynamic programming over the rows. Level `j` holds the undominated vectors of sets of `j` rows. Each row
//! in turn extends every set of level `j - 1`, and offers the result to level `j`.
//!
//! For sums, two facts make this enough. A set with an undominated sum is always a G-Skyline group. And each of its
//! prefixes is undominated among the rows so far, or swapping in the better prefix would improve the set. Sums are
//! exact: they are whole numbers, split into digits that a float holds without rounding.

use std::sync::Arc;

use num_bigint::{BigInt, BigUint};

use foldhash::HashMap;

use super::count;
use crate::kernel::filter::growing_skyband::Admission;
use crate::kernel::filter::local_filter::LocalFilter;
use crate::kernel::limits::{Limits, MAX_STEPS};
use crate::kernel::plan::Reach;
use crate::model::{
    Decimal, Dominators, Error, GroupAggregate, GroupSet, Number, Ranked, Score, Shape,
};

/// A sum is split into digits of this many bits, so that a float holds each digit exactly.
const DIGIT_BITS: u64 = 52;

/// Room in the leading digit for the sum of 64 rows.
const CARRY_BITS: u64 = 6;

/// About what trying one vector costs, in steps of a search.
const OFFER_STEPS: u64 = 4;
/// Estimated bytes for an entry of `Level::ways`, not counting its scores.
const WAYS_BYTES: usize = 120;

/// Which groups are wanted: those of `k` rows whose `aggregate` no other group's dominates.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub k: usize,
    pub aggregate: GroupAggregate,
    pub limits: Limits,
}

/// The members of the wanted groups, concatenated, as positions in `set`. The groups are in input order.
pub fn groups<R: Ranked>(set: &GroupSet<R>, wanted: Wanted) -> Result<Vec<u32>, Error> {
    let Wanted { k, aggregate, limits } = wanted;
    if set.rows.is_empty() {
        return Ok(Vec::new());
    }
    let mut members = Vec::new();
    if aggregate == GroupAggregate::Sum {
        members = sums(set, wanted, EqualSets::Members)?.members;
    } else {
        each_worst(set, wanted, |within, above| {
            let part = GroupSet::<R> { rows: Vec::new(), above };
            let mut enumerator = part.groups(k);
            while let Some(group) = enumerator.next_group()? {
                members.extend(group.iter().map(|&member| within[member as usize]));
                limits.check_aggregates(members.len() / k, 3 * size_of_val(&members[..]))?;
            }
            Ok(())
        })?;
    }
    limits.check_aggregates(members.len() / k, 0).map(|()| sorted(&members, k))
}

/// The number of wanted groups.
pub fn count<R: Ranked>(set: &GroupSet<R>, wanted: Wanted) -> Result<BigUint, Error> {
    let mut total = BigUint::ZERO;
    match wanted.aggregate {
        _ if set.rows.is_empty() => {}
        GroupAggregate::Sum => total = sums(set, wanted, EqualSets::Ways)?.ways.values().sum(),
        GroupAggregate::Worst => each_worst(set, wanted, |_, above| {
            count::of_rows(&above, wanted.k).map(|more| total += more)
        })?,
    }
    Ok(total)
}

fn sums<R: Ranked>(set: &GroupSet<R>, wanted: Wanted, kept: EqualSets) -> Result<Level, Error> {
    let (shape, rows) = summands(&set.rows, set.rows[0].scores().len());
    undominated(shape, &rows, wanted, kept)
}

/// Calls `visit` for each undominated vector of worst values. The first argument lists the rows that are at least
/// as good as the vector in every dimension. The second gives each such row's dominators, as positions in that
/// list. Any `k` of these rows have exactly that vector as their worst values.
fn each_worst<R: Ranked>(
    set: &GroupSet<R>,
    wanted: Wanted,
    mut visit: impl FnMut(&[u32], Vec<Dominators>) -> Result<(), Error>,
) -> Result<(), Error> {
    let rows: Vec<Vec<Score>> = set.rows.iter().map(|row| row.scores().to_vec()).collect();
    let width = rows[0].len();
    let worst = undominated(Shape::plain(width), &rows, wanted, EqualSets::Vector)?;
    worst.vectors.chunks(width).try_for_each(|bound| {
        let is_within = |row: &Vec<Score>| row.iter().zip(bound).all(|(own, bound)| own <= bound);
        let within: Vec<u32> =
            (0..).zip(&rows).filter(|(_, row)| is_within(row)).map(|(at, _)| at).collect();
        let place = |row: &u32| within.partition_point(|other| other < row) as u32;
        let above = |&row: &u32| set.above[row as usize].iter().map(place).collect();
        visit(&within, within.iter().map(above).collect())
    })
}

fn sorted(members: &[u32], k: usize) -> Vec<u32> {
    let mut groups: Vec<&[u32]> = members.chunks(k).collect();
    groups.sort_unstable();
    groups.concat()
}

/// The scores as whole multiples of a common power of ten, and that power's exponent: 1.5 and 2 give
/// `([15, 20], -1)`. Each score is read as the shortest decimal that rounds to its float.
fn scaled(scores: impl Iterator<Item = Score>) -> (Vec<BigInt>, i32) {
    let parts = |score: Score| Decimal::from_number(score.number()).map_or((0, 0), Decimal::parts);
    let parts: Vec<(i128, i32)> = scores.map(parts).collect();
    let finest = parts.iter().map(|&(_, exponent)| exponent).fold(0, i32::min);
    let whole = |&(mantissa, exponent): &(i128, i32)| {
        BigInt::from(10).pow(exponent.abs_diff(finest)) * mantissa
    };
    (parts.iter().map(whole).collect(), finest)
}

/// The exact sum of the numbers that `scores` stand for, rounded once unless it is whole.
pub fn sum(scores: impl Iterator<Item = Score>, is_negated: bool) -> Number {
    let (terms, exponent) = scaled(scores);
    let sum = terms.into_iter().sum::<BigInt>() * if is_negated { -1 } else { 1 };
    let text = format!("{sum}e{exponent}");
    let whole = Decimal::parse(text.as_bytes()).and_then(Decimal::whole);
    whole.map_or_else(|| text.parse::<f64>().unwrap_or_default().into(), Number::whole)
}

/// Each row as digits that can be added exactly. Each preference becomes one lexicographic dimension of the
/// returned shape, with the most significant digit first.
fn summands<R: Ranked>(rows: &[R], width: usize) -> (Shape, Vec<Vec<Score>>) {
    let (mut lengths, mut vectors) = (Vec::new(), vec![Vec::new(); rows.len()]);
    for position in 0..width {
        // Shifting and scaling all values of a preference alike does not change the order of sums of equally many
        // rows.
        let (values, _) = scaled(rows.iter().map(|row| row.scores()[position]));
        let [least, most] =
            [values.iter().min(), values.iter().max()].map(|end| end.cloned().unwrap_or_default());
        let bits = (most - &least).bits() + CARRY_BITS;
        let length = bits.div_ceil(DIGIT_BITS);
        for (value, vector) in values.iter().zip(&mut vectors) {
            let value = (value - &least) << (length * DIGIT_BITS - bits);
            vector.extend((0..length).rev().map(|place| {
                let word = (&value >> (place * DIGIT_BITS)).iter_u64_digits().next().unwrap_or(0);
                Score::lowest((word & ((1 << DIGIT_BITS) - 1)) as f64)
            }));
        }
        lengths.push(length as usize);
    }
    (Shape::new(lengths), vectors)
}

/// What to record when several sets have the same vector.
#[derive(Clone, Copy, PartialEq)]
enum EqualSets {
    /// The members of every set, each with its own copy of the vector.
    Members,
    /// Only the number of such sets.
    Ways,
    Vector,
}

/// The undominated sets of one size so far. Sets that have since been dominated stay until the next `purge`.
struct Level {
    skyline: LocalFilter,
    vectors: Vec<Score>,
    members: Vec<u32>,
    ways: HashMap<Vec<Score>, BigUint>,
    /// How many scores there were after the last purge.
    purged: usize,
}

impl Level {
    /// Drops the sets that have been dominated.
    fn purge(&mut self, width: usize, size: usize) {
        let (vectors, members) =
            (std::mem::take(&mut self.vectors), std::mem::take(&mut self.members));
        let mut members = members.chunks(size);
        for vector in vectors.chunks(width) {
            let members = members.next().unwrap_or_default();
            if self.skyline.beats(vector) {
                self.ways.remove(vector);
            } else {
                self.vectors.extend(vector);
                self.members.extend(members);
            }
        }
        self.purged = self.vectors.len();
    }
}

/// The sets of `k` rows with undominated vectors.
fn undominated(
    shape: Shape,
    rows: &[Vec<Score>],
    wanted: Wanted,
    kept: EqualSets,
) -> Result<Level, Error> {
    let (Wanted { k, aggregate, limits }, shape) = (wanted, Arc::new(shape));
    let level = |_| Level {
        skyline: LocalFilter::exact(shape.clone(), Reach::Skyband(1)),
        vectors: Vec::new(),
        members: Vec::new(),
        ways: HashMap::default(),
        purged: 0,
    };
    let (mut levels, width): (Vec<Level>, _) = ((0..k).map(level).collect(), shape.width());
    let (mut vector, mut steps, one) = (Vec::new(), 0, BigUint::from(1u8));
    for (position, row) in (0..).zip(rows) {
        // A set that the rows still to come cannot fill is of no use.
        let least_size = (k + 1 + position as usize).saturating_sub(rows.len()).max(1);
        for size in (least_size..=k).rev() {
            let (smaller, larger) = levels.split_at_mut(size - 1);
            let (smaller, level) = (smaller.last(), &mut larger[0]);
            for set in 0..smaller.map_or(1, |smaller| smaller.vectors.len() / width) {
                vector.clone_from(row);
                let before =
                    smaller.map(|smaller| (smaller, &smaller.vectors[set * width..][..width]));
                if let Some((_, before)) = before {
                    combine(aggregate, &mut vector, before);
                }
                steps += OFFER_STEPS;
                let admission = level.skyline.offer(&vector, 1.0);
                match kept {
                    _ if admission == Admission::Lost => continue,
                    EqualSets::Members => {
                        let others =
                            smaller.map_or(&[][..], |smaller| &smaller.members[set * (size - 1)..]);
                        level.members.extend(others.iter().take(size - 1).chain([&position]));
                    }
                    EqualSets::Ways => {
                        let ways = before.map_or(&one, |(smaller, before)| &smaller.ways[before]);
                        if let Some(known) = level.ways.get_mut(&vector) {
                            *known += ways;
                            continue;
                        }
                        level.ways.insert(vector.clone(), ways.clone());
                    }
                    EqualSets::Vector if admission == Admission::Duplicate => continue,
                    EqualSets::Vector => {}
                }
                steps += 16 * OFFER_STEPS;
                level.vectors.extend(&vector);
            }
            if level.vectors.len() > level.purged + level.purged / 2 {
                level.purge(width, size);
                let bytes = 4 * (size_of_val(&level.vectors[..]) + size_of_val(&level.members[..]));
                limits.check_aggregates(0, bytes + WAYS_BYTES * level.ways.len())?;
            }
            if steps > MAX_STEPS {
                return Err(limits.too_entangled());
            }
        }
    }
    let mut whole = levels.swap_remove(k - 1);
    whole.purge(width, k);
    Ok(whole)
}

#[inline]
fn combine(aggregate: GroupAggregate, vector: &mut [Score], other: &[Score]) {
    const BASE: f64 = (1u64 << DIGIT_BITS) as f64;
    let mut carry = 0.0;
    // The leading digit of a dimension never overflows, so no carry crosses into the next dimension.
    for (own, &other) in vector.iter_mut().zip(other).rev() {
        *own = if aggregate == GroupAggregate::Worst {
            other.max(*own)
        } else {
            let sum = own.coarse() + other.coarse() + carry;
            carry = f64::from(u8::from(sum >= BASE));
            Score::lowest(sum - carry * BASE)
        };
    }
}
