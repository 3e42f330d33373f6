//! Drops rows that can never be in a result, because earlier rows put them out of reach.
//!
//! Each row first meets the [pivots](super::pivots). For most skylines those are enough, and a row that passes
//! them becomes a pivot. An exact index is built behind them only where they cannot decide: when rows tie,
//! when the skyline is large, or when the result reaches deeper than the skyline. The filter may keep a row
//! that loses, but never drops one that matters.

use std::sync::Arc;

use fearless_simd::{Level, Simd, dispatch};
use smallvec::SmallVec;

use super::champions::Champions;
use super::growing_skyband::{Admission, GrowingSkyband};
use super::margin::Margin;
use super::pivots::{LEADERS, Pivots};
use super::runs::{Run, Segments};
use crate::kernel::key_table::{KeyTable, LOOKAHEAD};
use crate::kernel::plan::Reach;
use crate::model::{Axis, GROUP, Score, ScoreList, ScoreTable, Shape, prefetch};

/// The most keys that one filter tracks. Rows of further keys pass unfiltered, which keeps the filter small
/// compared with the result.
pub const MAX_CACHED_KEYS: usize = 220_000;
/// The exact index is built once more than `PATIENCE` rows, plus one for each pivot, have passed the pivots without
/// becoming a pivot.
const PATIENCE: u32 = 48;
/// Each row that passes the pivots but loses in the index yields a new pivot. After this many such losses, only
/// every sixteenth does.
const EAGER_LOSSES: u32 = 2048;
/// The filter may step aside only for a band with more points than this. In a smaller band, searching for a row
/// costs less than copying the row and sending it on.
const LARGE_BAND: usize = 2048;

/// How many runs of rows are filtered between two decisions on whether to step aside (see `LocalFilter::filter`).
const RUNS_PER_DECISION: usize = 128;

/// A row's rough cost in each dimension.
type Costs = SmallVec<[f32; 8]>;

/// Decides for each row whether the rows offered before it put it out of reach.
pub struct LocalFilter {
    rule: Rule,
    /// The sieve for rows without a key. `by_key` has a sieve for each key.
    whole: Sieve,
    by_key: KeyTable<Sieve>,
}

struct Rule {
    shape: Arc<Shape>,
    reach: Reach,
    margins: Option<Arc<[Margin]>>,
}

#[derive(Default)]
struct Sieve {
    pivots: Pivots,
    /// How many rows have lately passed the pivots without becoming one.
    undecided: u32,
    exact: Option<Box<Exact>>,
}

#[derive(Default)]
struct Exact {
    /// A single band, or for `Reach::Layers` one skyline for each layer. The members of a level lie in that layer
    /// or a deeper one.
    levels: Vec<GrowingSkyband>,
    losses: u32,
    /// How many rows have been offered. The index is not searched until this count reaches `aside_until`.
    offered: usize,
    aside_until: usize,
    champions: Champions,
}

impl LocalFilter {
    /// An empty filter.
    pub fn new(shape: Arc<Shape>, reach: Reach) -> LocalFilter {
        let rule = Rule { shape, reach, margins: None };
        LocalFilter { whole: rule.sieve(), by_key: KeyTable::default(), rule }
    }

    /// With a margin for each dimension, the filter of a skyline keeps every row that loses by less.
    pub fn with_margins(mut self, margins: Option<Arc<[Margin]>>) -> LocalFilter {
        self.rule.margins = margins;
        self
    }

    /// An empty filter that uses the exact index from the start. Among rows without a key, it therefore drops every
    /// row that loses to earlier rows.
    pub fn exact(shape: Arc<Shape>, reach: Reach) -> LocalFilter {
        let whole = Sieve { exact: Some(Box::default()), ..Sieve::default() };
        LocalFilter { whole, ..LocalFilter::new(shape, reach) }
    }

    /// Forgets the rows that were offered without a key. The sieves of keys are kept.
    pub fn clear(&mut self) {
        self.whole = self.rule.sieve();
    }

    /// Offers one row, which is true with this `probability`.
    #[inline]
    pub fn offer(&mut self, vector: &[Score], probability: f64) -> Admission {
        let dimensions = self.rule.shape.dimensions().iter();
        let costs: Costs = dimensions.map(|span| vector[span.start].coarse() as f32).collect();
        match dispatch!(Level::new(), simd => self.whole.pivots.stops(simd, &costs)) {
            true => Admission::Lost,
            false => self.whole.admit(&self.rule, &costs, || (vector.into(), probability)),
        }
    }

    /// Whether the index has rows enough to put `vector` out of reach. The vector is not offered.
    pub fn beats(&mut self, vector: &[Score]) -> bool {
        let deepest = self.whole.exact.as_mut().and_then(|exact| exact.levels.last_mut());
        deepest.is_some_and(|band| band.beats(vector))
    }

    /// Offers the rows of `table` that are in `runs`, in order, and calls `keep` for each row that does not lose.
    ///
    /// With `may_step_aside`, the filter stops searching its index for a while if the band is large and more than a
    /// twelfth of the rows pass. Meanwhile only the pivots stop rows, or for a skyline its
    /// [champions](super::champions).
    pub fn filter(
        &mut self,
        table: &ScoreTable,
        runs: &[Run],
        may_step_aside: bool,
        mut keep: impl FnMut(usize, Admission),
    ) {
        let LocalFilter { rule, whole, .. } = self;
        let axes = table.axes(&rule.shape);

        whole.undecided /= 2;
        for runs in runs.chunks(RUNS_PER_DECISION) {
            let mut kept = 0;
            let aside = whole.exact.as_mut().filter(|exact| exact.offered < exact.aside_until);
            if let Some(exact) = aside {
                dispatch!(Level::new(), simd => for &Run { group, rows } in runs {
                    let rows = match rule.reach {
                        Reach::Skyband(1) => exact.champions.passing(&axes, group, rows),
                        _ => whole.pivots.passing(simd, &axes, group, rows),
                    };
                    Run { group, rows }.rows().for_each(|row| keep(row, Admission::Kept));
                });
            } else {
                whole.pass::<false>(rule, table, &axes, runs, |row, admission| {
                    kept += 1;
                    keep(row, admission)
                });
            }
            if may_step_aside && let Some(exact) = &mut whole.exact {
                let offered: usize = runs.iter().map(|run| run.rows.count_ones() as usize).sum();
                exact.offered += offered;
                let is_large = exact.levels.first().is_some_and(|band| band.points() > LARGE_BAND);
                if is_large && kept > offered / 12 {
                    exact.aside_until = 32 * exact.offered;
                }
            }
        }
    }

    /// Tests `rows`, which have just passed, against the pivots again, and removes those that a later row has
    /// beaten. Does nothing once the filter has an exact index.
    pub fn look_back(&mut self, table: &ScoreTable, rows: &mut Vec<usize>) {
        if self.whole.exact.is_none() {
            let (axes, mut costs) = (table.axes(&self.rule.shape), Costs::new());
            rows.retain(|&row| !dispatch!(Level::new(), simd => self.whole.stops(simd, &axes, row, &mut costs)));
        }
    }

    /// As [`Self::filter`], where a row loses only to rows of its own `key`.
    pub fn filter_by_key<'a>(
        &mut self,
        table: &ScoreTable,
        runs: &[Run],
        key: impl Fn(usize) -> &'a [u8],
        mut keep: impl FnMut(usize, Admission),
    ) {
        let LocalFilter { rule, by_key, .. } = self;
        let (axes, mut costs) = (table.axes(&rule.shape), Costs::new());
        let rows = Vec::from_iter(runs.iter().flat_map(|run| run.rows()));
        dispatch!(Level::new(), simd => for rows in rows.chunks(LOOKAHEAD) {
            let slots = by_key.slots(rows.len(), |at| [key(rows[at])], MAX_CACHED_KEYS);
            prefetch(slots.iter().flatten().map(|&slot| by_key.value(slot).pivots.touch()));
            for (&row, slot) in rows.iter().zip(slots) {
                let Some(sieve) = slot.map(|slot| by_key.value(slot)) else {
                    keep(row, Admission::Kept);
                    continue;
                };
                if !sieve.stops(simd, &axes, row, &mut costs) {
                    sieve.admit_row(rule, table, &axes, row, &mut costs, &mut keep);
                }
            }
        });
    }

    /// The rows of a sliding window that may ever be in its result, in their order.
    ///
    /// The rows of a segment are all live together at some instant. A row is dropped if those that
    /// joined before it beat it until that instant, and those that expire after it beat it from then on.
    pub fn filter_window(&self, table: &ScoreTable, segments: &Segments) -> Vec<usize> {
        let (rule, mut kept) = (&self.rule, segments.short.clone());
        let axes = table.axes(&rule.shape);
        for [by_joining, by_expiry] in &segments.long {
            rule.sieve().pass::<false>(rule, table, &axes, by_joining, |row, _| kept.push(row));
            rule.sieve().pass::<true>(rule, table, &axes, by_expiry, |row, _| kept.push(row));
        }
        kept.sort();
        kept.dedup();
        kept
    }
}

impl Rule {
    /// A new sieve. For a result deeper than the skyline, pivots can only come from the exact index, so the sieve
    /// has its index from the start.
    fn sieve(&self) -> Sieve {
        Sieve { exact: (self.reach != Reach::Skyband(1)).then(Box::default), ..Sieve::default() }
    }

    fn level(&self) -> GrowingSkyband {
        let shape = self.shape.clone();
        match self.reach {
            Reach::Skyband(k) => GrowingSkyband::new(shape, k),
            Reach::Likely(k, threshold) => GrowingSkyband::weighted(shape, k, threshold),
            Reach::Layers(_) => GrowingSkyband::new(shape, 1),
        }
    }
}

impl Sieve {
    /// Offers the rows of `runs` in order, or in reverse order if `BACKWARD`.
    fn pass<const BACKWARD: bool>(
        &mut self,
        rule: &Rule,
        table: &ScoreTable,
        axes: &[Axis],
        runs: &[Run],
        mut keep: impl FnMut(usize, Admission),
    ) {
        let (mut runs, mut costs) = (runs.iter(), Costs::new());
        dispatch!(Level::new(), simd => while let Some(run) = if BACKWARD { runs.next_back() } else { runs.next() } {
            let mut passing = self.pivots.passing(simd, axes, run.group, run.rows);
            while passing != 0 {
                let bit = if BACKWARD { passing.ilog2() } else { passing.trailing_zeros() };
                passing ^= 1 << bit;
                let row = run.group * GROUP + bit as usize;
                if !self.stops(simd, axes, row, &mut costs) {
                    self.admit_row(rule, table, axes, row, &mut costs, &mut keep);
                }
            }
        })
    }

    /// Whether the pivots stop a row. Also writes the row's costs to `costs`, for the caller to reuse.
    #[inline(always)]
    fn stops<S: Simd>(&mut self, simd: S, axes: &[Axis], row: usize, costs: &mut Costs) -> bool {
        if costs.is_empty() {
            costs.resize(axes.len(), 0.0);
        }
        costs.iter_mut().zip(axes).for_each(|(cost, axis)| *cost = axis.cost(row));
        self.pivots.stops(simd, costs)
    }

    fn admit_row(
        &mut self,
        rule: &Rule,
        table: &ScoreTable,
        axes: &[Axis],
        row: usize,
        costs: &mut [f32],
        keep: &mut impl FnMut(usize, Admission),
    ) {
        costs.iter_mut().zip(axes).for_each(|(cost, axis)| *cost = axis.bound(*cost));
        match self.admit(rule, costs, || (table.vector(row), table.probability(row))) {
            Admission::Lost => {}
            admission => keep(row, admission),
        }
    }

    /// Decides on a row that has passed the pivots. Its `bounds` are its costs, rounded up, and
    /// `exactly` gives its scores and its probability.
    fn admit(
        &mut self,
        rule: &Rule,
        bounds: &[f32],
        exactly: impl FnOnce() -> (ScoreList, f64),
    ) -> Admission {
        if let Some(margins) = &rule.margins {
            let widened = margins.iter().zip(bounds).map(|(margin, &bound)| margin.widen(bound));
            self.pivots.learn(&Costs::from_iter(widened));
            return Admission::Kept;
        }
        if self.exact.is_none() {
            let is_pivot = rule.reach == Reach::Skyband(1) && self.pivots.learn(bounds);
            self.undecided += u32::from(!is_pivot);
            if self.undecided <= PATIENCE + self.pivots.len() as u32 {
                return Admission::Kept;
            }
            self.pivots.truncate(LEADERS, bounds.len());
        }
        let (Exact { levels, losses, .. }, (vector, probability)) =
            (&mut **self.exact.get_or_insert_default(), exactly());
        let depth = if let Reach::Layers(depth) = rule.reach { depth as usize } else { 1 };
        if depth == 1 || !levels.get_mut(depth - 1).is_some_and(|deepest| deepest.beats(&vector)) {
            for level in 0..depth {
                if level == levels.len() {
                    levels.push(rule.level());
                }
                match levels[level].offer(&vector, bounds, probability) {
                    Admission::Lost => {}
                    admission if depth == 1 => return admission,
                    _ => return Admission::Kept,
                }
            }
        }
        *losses = losses.wrapping_add(1);
        if *losses < EAGER_LOSSES || losses.is_multiple_of(16) {
            self.pivots.lead(&Costs::from_iter(levels[depth - 1].beyond_winners()));
        }
        Admission::Lost
    }
}

impl LocalFilter {
    /// Offers rows of `table` that are all live at the same time. Returns every row that is within reach among the
    /// rows of its `key` so far. Some rows that are out of reach may be returned too.
    pub fn screen<'a>(
        &mut self,
        table: &ScoreTable,
        runs: &[Run],
        key: Option<impl Fn(usize) -> &'a [u8]>,
    ) -> Vec<usize> {
        let mut kept = Vec::new();
        match key {
            Some(key) => self.filter_by_key(table, runs, key, |row, _| kept.push(row)),
            None => self.filter(table, runs, false, |row, _| kept.push(row)),
        }
        self.look_back(table, &mut kept);
        kept
    }
}
