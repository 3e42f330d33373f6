//! Chunks: rows that have passed a filter, in columns, in one immutable allocation that they share.
//!
//! A chunk has these columns, one after another. A column in which every row has the default is left out.
//!
//! | column | for each row |
//! | --- | --- |
//! | ticks | its time, and the ticks at which it joins and expires |
//! | scores | its vector, in 8 bytes a score if all scores of the chunk are narrow, and else in 16 |
//! | numbers | its place in the input |
//! | probabilities | the probability that it is true |
//! | texts | its record, and the texts that [`Row`](super::Row) names |

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use serde::{Deserialize, Serialize};
use triomphe::ThinArc;

use super::clock::{NEVER, Tick};
use super::numbering::split_number;
use super::score::{Score, Vector};

/// Identifies an input's layout by its content, so that every process computes the same id.
pub type LayoutId = u64;

/// The bytes that a chunk takes beyond its columns: its head, and an estimate for the allocator.
const OVERHEAD: usize = size_of::<Head>() + 32;

/// A row without its texts.
#[derive(Clone, Copy)]
pub struct Draft<'a> {
    /// The row's number: its partition in the high bits, and its position there, from 1, in the low bits.
    pub n: u64,
    /// Its own time, or 0 if it has none.
    pub time: Tick,
    /// It is live from `joins` up to, not including, `expires`.
    pub joins: Tick,
    pub expires: Tick,
    /// Empty for a row that is filtered out, but still replaces its predecessor or is asked about.
    pub scores: &'a [Score],
    /// The probability that it is true; 1 without `--probability`.
    pub probability: f64,
    pub layout: LayoutId,
}

impl Draft<'_> {
    pub const BLANK: Draft<'static> =
        Draft { n: 0, time: 0, joins: 0, expires: NEVER, scores: &[], probability: 1.0, layout: 0 };
}

/// The ticks of a row that has no time and never expires.
#[inline]
fn default_ticks(n: u64) -> [Tick; 3] {
    [0, split_number(n).1.into(), NEVER]
}

#[derive(Clone)]
pub(super) struct Chunk(pub ThinArc<Head, Score>);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Head {
    pub layout: LayoutId,
    pub rows: u32,
    /// Where the columns after the ticks start, in words of 8 bytes.
    scores: u32,
    numbers: u32,
    probabilities: u32,
    texts: u32,
    /// Each row's share of the chunk's memory, not counting its texts, in bytes.
    pub row_bytes: u32,
    /// The number of scores in a vector.
    width: u16,
    is_narrow: bool,
    /// Whether any row has a `--by` value.
    pub has_keys: bool,
}

impl Chunk {
    #[inline(always)]
    pub fn head(&self) -> &Head {
        &self.0.header.header
    }

    #[inline(always)]
    fn words(&self) -> &[u64] {
        cast_slice(&self.0.slice)
    }

    #[inline(always)]
    pub fn number(&self, at: usize) -> u64 {
        self.words()[self.head().numbers as usize + at]
    }

    #[inline(always)]
    pub fn ticks(&self, at: usize) -> [Tick; 3] {
        match self.head().scores {
            0 => default_ticks(self.number(at)),
            _ => std::array::from_fn(|tick| bytemuck::cast(self.0.slice[3 * at + tick])),
        }
    }

    #[inline(always)]
    pub fn vector(&self, at: usize) -> Vector<'_> {
        let (start, width) = (self.head().scores as usize, usize::from(self.head().width));
        match self.head().is_narrow {
            true => Vector::Narrow(&self.words()[start + at * width..][..width]),
            false => Vector::Exact(&self.0.slice[start / 2 + at * width..][..width]),
        }
    }

    #[inline(always)]
    pub fn probability(&self, at: usize) -> f64 {
        let Head { probabilities, texts, .. } = *self.head();
        if probabilities == texts {
            1.0
        } else {
            f64::from_bits(self.words()[probabilities as usize + at])
        }
    }

    #[inline(always)]
    pub fn texts(&self) -> &[u8] {
        cast_slice(&self.words()[self.head().texts as usize..])
    }
}

/// The columns of a chunk that is being filled.
#[derive(Default)]
pub(super) struct Columns {
    layout: LayoutId,
    width: usize,
    /// `ticks` and `probabilities` stay empty for as long as every row has the default.
    ticks: Vec<[Tick; 3]>,
    probabilities: Vec<f64>,
    scores: Vec<Score>,
    numbers: Vec<u64>,
    pub texts: Vec<u8>,
    pub has_keys: bool,
    /// A scratch buffer in which `seal` puts the columns together.
    joined: Vec<Score>,
}

impl Columns {
    pub fn rows(&self) -> usize {
        self.numbers.len()
    }

    /// Whether a row can go into the same chunk as the rows so far.
    #[inline]
    pub fn fits(&self, draft: &Draft) -> bool {
        let widths = [self.width, draft.scores.len()];
        self.layout == draft.layout && (widths[0] == widths[1] || widths.contains(&0))
    }

    /// Adds all of a row but its texts.
    #[inline]
    pub fn push(&mut self, draft: &Draft) {
        let (at, ticks) = (self.rows(), [draft.time, draft.joins, draft.expires]);
        if !self.ticks.is_empty() || ticks != default_ticks(draft.n) {
            self.ticks.extend(self.numbers[self.ticks.len()..].iter().map(|&n| default_ticks(n)));
            self.ticks.push(ticks);
        }
        if !self.probabilities.is_empty() || draft.probability != 1.0 {
            self.probabilities.resize(at, 1.0);
            self.probabilities.push(draft.probability);
        }
        (self.layout, self.width) = (draft.layout, self.width.max(draft.scores.len()));
        // An earlier row without scores still takes a full slot in this column.
        self.scores.resize(at * self.width, Score::MISSING);
        self.scores.extend_from_slice(draft.scores);
        self.numbers.push(draft.n);
    }

    /// Makes a chunk of the rows so far, and starts the next.
    pub fn seal(&mut self) -> Chunk {
        let (rows, is_narrow) =
            (self.rows(), self.scores.iter().fold(true, |all, score| all & score.is_narrow()));
        let scores = 6 * self.ticks.len();
        let numbers = scores + rows * self.width * if is_narrow { 1 } else { 2 };
        let (probabilities, texts) = (numbers + rows, numbers + rows + self.probabilities.len());
        let length = (8 * texts + self.texts.len()).div_ceil(16);
        self.joined.resize(length.max(self.joined.len()), Score::zeroed());
        let words: &mut [u64] = cast_slice_mut(&mut self.joined[..length]);
        // The buffer is reused, so clear the padding: it may hold text from an earlier chunk.
        words[2 * length - 2..].fill(0);
        words[..scores].copy_from_slice(cast_slice(&self.ticks));
        match is_narrow {
            true => words[scores..]
                .iter_mut()
                .zip(&self.scores)
                .for_each(|(word, score)| *word = score.high()),
            false => {
                words[scores..][..2 * self.scores.len()].copy_from_slice(cast_slice(&self.scores))
            }
        }
        words[numbers..probabilities].copy_from_slice(&self.numbers);
        words[probabilities..texts].copy_from_slice(cast_slice(&self.probabilities));
        cast_slice_mut(&mut words[texts..])[..self.texts.len()].copy_from_slice(&self.texts);
        let head = Head {
            layout: self.layout,
            rows: rows as u32,
            scores: scores as u32,
            numbers: numbers as u32,
            probabilities: probabilities as u32,
            texts: texts as u32,
            row_bytes: ((8 * texts + OVERHEAD) / rows) as u32,
            width: self.width as u16,
            is_narrow,
            has_keys: self.has_keys,
        };
        let chunk = Chunk(ThinArc::from_header_and_slice(head, &self.joined[..length]));
        if self.texts.capacity() > 1 << 20 {
            *self = Columns::default();
        }
        (self.width, self.has_keys) = (0, false);
        self.ticks.clear();
        self.probabilities.clear();
        self.scores.clear();
        self.numbers.clear();
        self.texts.clear();
        chunk
    }
}
