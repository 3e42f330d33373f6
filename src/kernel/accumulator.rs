//! One aggregate over the live rows of one entity.
//!
//! A *share* is what some rows add to the aggregate. `Accumulator::take` adds a share when its rows join, and
//! subtracts the same share when they leave.
//!
//! A *partial* is a share encoded as bytes, which workers exchange and checkpoints store. Numbers that are not text
//! are little-endian. An empty partial stands for no value.
//!
//! ```text
//! count, sum, avg   the count as i64, then the terms of the sum as f64
//! min, max          the value, as text
//! first, last       the row's time, number and value, as text with spaces between them
//! quantile          every value as f64
//! distinct          for each distinct value, its length as u32 and then its text
//! stddev            a Spread, as written by Spread::write
//! ```

use foldhash::HashMap;
use std::collections::BTreeSet;

use std::str::FromStr;

use smallvec::SmallVec;

use super::exact_sum::ExactSum;
use super::quantiles::Quantiles;
use super::spread::Spread;
use crate::model::{Number, Score, Spelling, Tick, Type, Value};

/// What to make of an entity's values.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Reduction {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    First,
    Last,
    Distinct,
    Quantile(f64),
    Stddev,
}

/// Estimated bytes for one candidate, and for one distinct value apart from its text.
const CANDIDATE_BYTES: usize = 160;
const DISTINCT_BYTES: usize = 64;

/// A candidate for `min`, `max`, `first` or `last`. Candidates are ordered by their fields, from top to bottom.
/// `partial` is the number of the share that brought the candidate, and keeps equal values apart in a set.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    score: Option<Score>,
    /// The time and the number of its row.
    recency: (Tick, u64),
    /// The value as text. Empty for the `min` or `max` of a number, which can be recovered from `score`.
    text: SmallVec<[u8; 24]>,
    partial: u64,
}

/// What some rows add to an aggregate.
#[derive(Clone, Copy)]
pub enum Share<'a> {
    Missing,
    /// The value of one row.
    Float(f64),
    Partial(&'a [u8]),
}

impl Share<'_> {
    pub fn to_partial(self, reduction: Reduction) -> Vec<u8> {
        let mut partial = Vec::new();
        match self {
            Share::Missing => {}
            Share::Float(float) => {
                reduction.write_partial(Value::Number(float.into()), (0, 0), &mut partial)
            }
            Share::Partial(bytes) => partial.extend_from_slice(bytes),
        }
        partial
    }
}

/// The value of an aggregate.
#[derive(Clone, PartialEq)]
pub enum Aggregated {
    Missing,
    Number(Number),
    /// Unparsed text, which may stand for a value of any type.
    Text(Box<[u8]>),
}

impl Aggregated {
    pub fn value(&self) -> Value<'_> {
        match self {
            Aggregated::Missing => Value::Missing,
            Aggregated::Number(number) => Value::Number(*number),
            Aggregated::Text(text) => Value::Text(text),
        }
    }
}

impl Candidate {
    fn value(&self) -> Aggregated {
        match self.score {
            Some(score) if self.text.is_empty() => Aggregated::Number(score.number()),
            _ => Aggregated::Text(self.text[..].into()),
        }
    }
}

pub enum Accumulator {
    Total(i64, ExactSum),
    /// Only the winner, where no row ever leaves.
    Best(Option<Candidate>),
    Ordered(BTreeSet<Candidate>),
    /// How many times each text has been added, and the total length of the distinct texts in bytes.
    Distinct(HashMap<SmallVec<[u8; 16]>, i64>, usize),
    Quantiles(Quantiles),
    Spread(Spread),
}

impl Reduction {
    fn prefers(self, a: &Candidate, b: &Candidate) -> bool {
        if matches!(self, Reduction::Min | Reduction::First) { a < b } else { a > b }
    }

    /// What a value adds to the sum.
    #[inline]
    fn terms(self, value: Value) -> impl Iterator<Item = f64> {
        let terms = match value {
            _ if self == Reduction::Count => [0.0; 2],
            Value::Number(number) => [number.nearest, number.remainder as f64],
            _ => [value.float().unwrap_or_default(), 0.0],
        };
        terms.into_iter().filter(|&term| term != 0.0)
    }

    /// Appends the partial of one value.
    pub fn write_partial(self, value: Value, recency: (Tick, u64), out: &mut Vec<u8>) {
        match Accumulator::new(self, false) {
            _ if matches!(value, Value::Missing) => {}
            Accumulator::Total(..) => write_total(1, self.terms(value), out),
            Accumulator::Distinct(..) => write_counted(value.text(), out),
            mut best => {
                best.add(self, value, || recency);
                best.write_partial(self, out);
            }
        }
    }

    /// Whether the result is a count, whatever the type of the values.
    pub fn counts(self) -> bool {
        matches!(self, Reduction::Count | Reduction::Distinct)
    }

    /// Whether it needs every value, so that combining rows early saves nothing.
    pub fn holds_values(self) -> bool {
        matches!(self, Reduction::Distinct | Reduction::Quantile(_))
    }

    pub fn is_by_time(self) -> bool {
        matches!(self, Reduction::First | Reduction::Last)
    }

    fn is_by_value(self) -> bool {
        matches!(self, Reduction::Min | Reduction::Max)
    }
}

impl Accumulator {
    pub fn new(reduction: Reduction, rows_leave: bool) -> Accumulator {
        match reduction {
            Reduction::Count | Reduction::Sum | Reduction::Avg => {
                Accumulator::Total(0, ExactSum::default())
            }
            Reduction::Distinct => Accumulator::Distinct(HashMap::default(), 0),
            Reduction::Quantile(_) => Accumulator::Quantiles(Quantiles::default()),
            Reduction::Stddev => Accumulator::Spread(Spread::default()),
            _ if rows_leave => Accumulator::Ordered(BTreeSet::new()),
            _ => Accumulator::Best(None),
        }
    }

    /// The estimated bytes that grow with the number of rows. Accumulators of fixed size give 0.
    #[inline]
    pub fn bytes(&self) -> usize {
        match self {
            Accumulator::Ordered(all) => all.len() * CANDIDATE_BYTES,
            Accumulator::Distinct(all, length) => all.len() * DISTINCT_BYTES + length,
            Accumulator::Quantiles(all) => all.len() * 2 * size_of::<f64>(),
            _ => 0,
        }
    }

    /// Reads from both ends of a `Total`, to bring it into the cache. The value returned has no meaning.
    #[inline]
    pub fn touch(&self) -> i64 {
        if let Accumulator::Total(count, sum) = self { count ^ sum.touch() } else { 0 }
    }

    /// Takes in a row's value, where no row ever leaves.
    #[inline(always)]
    pub fn add(
        &mut self,
        reduction: Reduction,
        value: Value,
        recency: impl FnOnce() -> (Tick, u64),
    ) {
        match (self, value) {
            (_, Value::Missing) => {}
            (Accumulator::Total(count, sum), _) => {
                *count += 1;
                for term in reduction.terms(value) {
                    sum.add(term, 1);
                }
            }
            (Accumulator::Spread(spread), Value::Number(number)) => {
                spread.add(Spread::of_number(number), 1)
            }
            (accumulator @ (Accumulator::Quantiles(_) | Accumulator::Spread(_)), _) => accumulator
                .take(reduction, value.float().map_or(Share::Missing, Share::Float), 0, 1),
            (accumulator, _) => {
                let recency = recency();
                let (score, recency) = match reduction.is_by_value() {
                    true => (value.number().map(Score::lowest), (0, 0)),
                    false => (None, recency),
                };
                // Most values lose, and need no text.
                let mut candidate = Candidate { score, recency, text: SmallVec::new(), partial: 0 };
                if let Accumulator::Best(Some(best)) = accumulator
                    && (best.score, best.recency) != (score, recency)
                    && reduction.prefers(best, &candidate)
                {
                    return;
                }
                if score.is_none() || !matches!(value, Value::Number(_)) {
                    let mut text = Vec::new();
                    value.write(&mut text);
                    candidate.text = SmallVec::from_slice(&text);
                }
                accumulator.offer(reduction, candidate, 1);
            }
        }
    }

    /// Adds the share numbered `n` if `times` is 1, and subtracts it again if `times` is -1.
    #[inline(always)]
    pub fn take(&mut self, reduction: Reduction, share: Share, n: u64, times: i64) {
        match (self, share) {
            (_, Share::Missing) => {}
            (Accumulator::Total(count, sum), Share::Float(term)) => {
                *count += times;
                sum.add(term, times)
            }
            (Accumulator::Quantiles(all), Share::Float(float)) => all.add(float, times),
            (Accumulator::Spread(spread), Share::Float(float)) => {
                spread.add(Spread::of(float), times)
            }
            (accumulator, Share::Float(float)) => {
                let (score, text) = (Some(Score::lowest(float)), SmallVec::new());
                let candidate = Candidate { score, recency: (0, 0), text, partial: n };
                accumulator.offer(reduction, candidate, times)
            }
            (accumulator, Share::Partial(partial)) => {
                _ = accumulator.merge(reduction, partial, n, times)
            }
        }
    }

    fn merge(&mut self, reduction: Reduction, partial: &[u8], n: u64, times: i64) -> Option<()> {
        let words = partial.as_chunks().0;
        match self {
            Accumulator::Total(count, sum) => {
                let (more, terms) = words.split_first()?;
                *count += times * i64::from_le_bytes(*more);
                terms.iter().for_each(|&term| sum.add(f64::from_le_bytes(term), times));
            }
            Accumulator::Quantiles(all) => {
                words.iter().for_each(|&word| all.add(f64::from_le_bytes(word), times))
            }
            Accumulator::Spread(spread) => spread.add(Spread::read(partial)?, times),
            Accumulator::Distinct(all, bytes) => {
                let mut rest = partial;
                while let Some((length, after)) = rest.split_first_chunk() {
                    let text;
                    (text, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
                    match all.get_mut(text) {
                        Some(count) if *count + times > 0 => *count += times,
                        Some(_) => *bytes -= all.remove(text).map_or(0, |_| text.len()),
                        None => {
                            all.insert(SmallVec::from_slice(text), times);
                            *bytes += text.len();
                        }
                    }
                }
            }
            Accumulator::Best(_) | Accumulator::Ordered(_) => {
                let (score, recency, text) = if reduction.is_by_value() {
                    let value = Spelling::default().read(partial, Type::Number).ok()?;
                    let text = if let Value::Number(_) = value { &[] } else { partial };
                    (Some(Score::lowest(value.number()?)), (0, 0), text)
                } else {
                    let mut words = partial.splitn(3, |&byte| byte == b' ');
                    (None, (integer(words.next()?)?, integer(words.next()?)?), words.next()?)
                };
                let text = SmallVec::from_slice(text);
                self.offer(reduction, Candidate { score, recency, text, partial: n }, times);
            }
        }
        Some(())
    }

    fn offer(&mut self, reduction: Reduction, candidate: Candidate, times: i64) {
        match self {
            Accumulator::Ordered(all) if times > 0 => _ = all.insert(candidate),
            Accumulator::Ordered(all) => _ = all.remove(&candidate),
            Accumulator::Best(Some(best)) if reduction.prefers(best, &candidate) => {}
            Accumulator::Best(best) => *best = Some(candidate),
            _ => {}
        }
    }

    fn winner(&self, reduction: Reduction) -> Option<&Candidate> {
        match (self, reduction) {
            (Accumulator::Ordered(all), Reduction::Min | Reduction::First) => all.first(),
            (Accumulator::Ordered(all), _) => all.last(),
            (Accumulator::Best(best), _) => best.as_ref(),
            _ => None,
        }
    }

    /// Appends the accumulator's whole content as one partial. An empty one appends nothing, unless it is a `Spread`.
    pub fn write_partial(&self, reduction: Reduction, out: &mut Vec<u8>) {
        match self {
            Accumulator::Total(count @ 1.., sum) => write_total(*count, sum.terms(), out),
            Accumulator::Distinct(all, _) => all.keys().for_each(|text| write_counted(text, out)),
            Accumulator::Quantiles(all) => out.extend(all.values().flat_map(f64::to_le_bytes)),
            Accumulator::Spread(spread) => spread.write(out),
            _ => {
                let Some(winner) = self.winner(reduction) else { return };
                if !reduction.is_by_value() {
                    let (time, n) = winner.recency;
                    out.extend(format!("{time} {n} ").bytes());
                }
                winner.value().value().write(out);
            }
        }
    }

    #[inline]
    pub fn value(&self, reduction: Reduction) -> Aggregated {
        let number = |number: f64| match number.is_nan() {
            true => Aggregated::Missing,
            false => Aggregated::Number((number + 0.0).into()),
        };
        match (self, reduction) {
            (Accumulator::Total(count, _), Reduction::Count) => Aggregated::Number((*count).into()),
            (Accumulator::Total(1.., sum), Reduction::Sum) => number(sum.rounded()),
            (Accumulator::Total(count @ 1.., sum), _) => number(sum.mean(*count as f64)),
            (Accumulator::Distinct(all, _), _) => Aggregated::Number(all.len().into()),
            (Accumulator::Quantiles(all), Reduction::Quantile(share)) => {
                number(all.quantile(share))
            }
            (Accumulator::Spread(spread), _) => number(spread.deviation()),
            _ => self.winner(reduction).map_or(Aggregated::Missing, Candidate::value),
        }
    }
}

fn write_total(count: i64, terms: impl Iterator<Item = f64>, out: &mut Vec<u8>) {
    out.extend(count.to_le_bytes());
    terms.for_each(|term| out.extend(term.to_le_bytes()));
}

fn write_counted(text: &[u8], out: &mut Vec<u8>) {
    out.extend((text.len() as u32).to_le_bytes());
    out.extend_from_slice(text);
}

fn integer<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}
