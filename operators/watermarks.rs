//! Gives each row its number and its *life*: the tick at which it joins and the tick at which it expires.
//!
//! This is where the sequencer's decisions about a block are applied, on the worker that parsed the block. A row is
//! live from its joining tick up to, but not including, its expiry. A late row joins at the watermark, but its
//! expiry still follows from its own time:
//!
//! ```text
//! window 10, watermark 25
//! time 27: live in 27..37
//! time 20: late, live in 25..30
//! time 12: late, and expired at 22, so it is never live
//! ```

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;

use super::candidates::Candidates;
use super::judge::JudgedParts;
use super::parse::Parsed;
use super::rounds::at_barriers;
use crate::doubts::verdict::Verdict;
use crate::model::Draft;
use crate::query::scoring::copying::{Copying, Texts};

use crate::kernel::plan::Plan;
use crate::model::gather;
use crate::model::{
    Counts, EARLIEST, Lateness, NEVER, Newest, PARTITION_SHIFT, Packer, QueryId, Row, RowStatus,
    ScoreTable, Tick, watermark,
};
use crate::query::scoring::scored::{ScoredBatch, Withdrawal};
use crate::query::scoring::spellings::KeySpellings;
use crate::runtime::context::{Context, LateRows};
use crate::runtime::messages::{Barrier, Outcome, Placement, Refusal, Reject, Round};

/// `unreplaced` first tries this many rows from the end of a block. If at most a sixteenth of them are replaced
/// within the block, it keeps the remaining rows without searching them.
const TRIAL: usize = 2048;

/// Places each batch as its round's barrier says. Returns the batches, and for the writer their
/// counts and skipped records.
pub fn watermarks<'scope>(
    batches: StreamVec<'scope, Round, Parsed>,
    barriers: StreamVec<'scope, Round, Barrier>,
    context: &Arc<Context>,
) -> (StreamVec<'scope, Round, Rc<Placed>>, StreamVec<'scope, Round, Outcome>) {
    let (worker, context) = (batches.scope().index(), context.clone());
    let pact = Pipeline;
    at_barriers("Watermarks", batches, pact, barriers, move |batches, barrier, timed, outcomes| {
        let placements = barrier.placements.iter().filter(|placement| placement.worker == worker);
        for (parsed, placement) in batches.into_iter().flatten().zip(placements) {
            let (mut scored, parts) =
                Rc::into_inner(parsed).expect("only this operator has the batch so far");
            amend(&mut scored, placement);
            if scored.batch.counts.retractions > 0 {
                time_tombstones(&mut scored, placement);
            }
            let mut counts = scored.batch.counts.clone();
            if counts.rows != placement.rows {
                counts =
                    Counts { rows: placement.rows, present: counts.present, ..Counts::default() };
            }
            let is_skipped = |&row: &usize| {
                matches!(scored.statuses[row], RowStatus::Bad | RowStatus::Incomplete)
            };
            let skipped =
                (0..if context.keeps_rejects { scored.len() } else { 0 }).filter(is_skipped);
            let rejects = skipped.map(|row| reject(&scored, row)).collect();

            let mut batch = TimedBatch {
                scored,
                context: context.clone(),
                partition: placement.partition as u64,
                rows_before: placement.rows_before,
                lives: Vec::new(),
                places: None,
                window: Cell::new((0, 0)),
                is_whole: false,
            };
            let mut dropped = Vec::new();
            if batch.context.clock.timed {
                batch.follow_watermark(placement, &mut counts, &mut dropped);
            }
            // If the job ends within this block, `counts` was reset above. Only the batch's own counts still show
            // whether some rows take no part.
            let own = &batch.scored.batch.counts;
            let is_whole = own.filtered + own.repeats + counts.expired_on_arrival == 0
                && own.skipped.is_empty()
                && batch.scored.batch.totals.is_empty()
                && placement.verdict.totals.is_empty();
            if batch.context.late_rows == LateRows::Ignored {
                (counts.late, counts.expired_on_arrival, counts.latest) = (0, 0, None);
            }
            batch.is_whole = is_whole && batch.context.clock.until.is_none();
            let Verdict { repeats, totals, refused, .. } = &placement.verdict;
            timed.push(Rc::new(Placed {
                batch: Rc::new(batch),
                parts: parts.into(),
                has_lost_rows: !(repeats.is_empty() && totals.is_empty() && refused.is_empty()),
                refusals: placement.refusals.clone(),
                key_spellings: placement.key_spellings.clone(),
            }));
            let left_out = [rejects, dropped];
            if placement.is_replayed {
                let counts = Counts { present: counts.present, ..Counts::default() };
                outcomes.push(Outcome::Counted(
                    placement.partition,
                    Box::new(counts),
                    Default::default(),
                ));
                continue;
            }
            outcomes.push(Outcome::Counted(placement.partition, Box::new(counts), left_out));
        }
        true
    })
}

fn amend(scored: &mut ScoredBatch, Placement { verdict, key_spellings, .. }: &Placement) {
    verdict.second_pass.iter().for_each(|&(row, time)| scored.times[row] = Some(time));
    verdict.repeats.iter().for_each(|&row| scored.withdraw(row, Withdrawal::Repeat));
    verdict.totals.iter().for_each(|&row| scored.withdraw(row, Withdrawal::Total));
    verdict.refused.iter().for_each(|(&row, &cause)| scored.withdraw(row, Withdrawal::Bad(cause)));
    let first_bad = scored.batch.bad_rows.first().map(|bad| &bad.row);
    if verdict.refused.keys().next().is_some_and(|first| first_bad.is_none_or(|bad| first < bad)) {
        scored.batch.counts.first_bad = verdict.first_refusal.as_ref().map(ToString::to_string);
    }
    if let Some(spellings) = key_spellings {
        scored.respell(spellings);
    }
}

/// Gives each tombstone that has no time of its own the newest time seen before it.
fn time_tombstones(scored: &mut ScoredBatch, placement: &Placement) {
    let mut newest =
        placement.newest_before.as_ref().map(|newest| newest.time).max(placement.ahead_before);
    for (time, &status) in scored.times.iter_mut().zip(&scored.statuses) {
        newest = newest.max(*time);
        if time.is_none() && status == RowStatus::Filtered {
            *time = newest;
        }
    }
}

pub fn reject(scored: &ScoredBatch, row: usize) -> Reject {
    (scored.batch.layout, scored.batch.cells.record(row).to_vec().into())
}

/// A block that has its place in the input, with what the sequencer has decided for its parts.
pub struct Placed {
    pub batch: Rc<TimedBatch>,
    /// In a `Cell` so that the local filter can take the parts out of the shared block.
    pub parts: Cell<JudgedParts>,
    /// Whether rows have been withdrawn for all queries since the parts were judged.
    pub has_lost_rows: bool,
    pub refusals: BTreeMap<QueryId, Refusal>,
    /// Given if the keys of each part must be rewritten.
    pub key_spellings: Option<Arc<KeySpellings>>,
}

/// A scored batch with its position in the input, from which each row's number and life follow.
pub struct TimedBatch {
    pub scored: ScoredBatch,
    context: Arc<Context>,
    partition: u64,
    rows_before: u64,
    /// When each row joins and expires. Empty if no row is late or out of order: `life` then computes both ticks
    /// from the row's time or number.
    lives: Vec<(Tick, Tick)>,
    /// For a part of a block: the index of each of the part's rows in the whole block.
    places: Option<Rc<[u32]>>,
    is_whole: bool,
    /// A cache for `expiry`: a range of ticks that ends where their tumbling window ends.
    window: Cell<(Tick, Tick)>,
}

impl TimedBatch {
    /// Makes the batch for one part of this block: the given `rows`, which have been `scored` for one form.
    pub fn part(
        &self,
        mut scored: ScoredBatch,
        rows: Rc<[u32]>,
        context: &Arc<Context>,
    ) -> TimedBatch {
        let own = &rows[..scored.len()];
        scored.times = gather(&self.scored.times, own);
        scored.batch.numbers = gather(&self.scored.batch.numbers, own);
        let lives = gather(&self.lives, own);
        let (context, window) = (context.clone(), self.window.clone());
        let mut part = TimedBatch { scored, context, lives, places: Some(rows), window, ..*self };
        part.is_whole = (0..part.len()).all(|row| part.takes_part(row));
        part
    }

    /// Copies a row, with its scores in `table`.
    #[inline]
    pub fn pack(&self, row: usize, table: &ScoreTable, copying: Copying, packer: &mut Packer) {
        let (joins, expires) = self.life(row);
        self.scored.pack(
            row,
            Draft { n: self.n(row), joins, expires, ..Draft::BLANK },
            table,
            copying,
            packer,
        )
    }

    /// A copy of one row.
    pub fn copy(&self, row: usize) -> Row {
        let copying = Copying { texts: Texts::Values, is_history: false };
        Packer::single(|packer| self.pack(row, &self.scored.scores, copying, packer))
    }

    pub fn partition(&self) -> usize {
        self.partition as usize
    }

    /// The row's number in the whole input: its partition in the high bits, and `number` in the low bits.
    #[inline]
    pub fn n(&self, row: usize) -> u64 {
        self.partition << PARTITION_SHIFT | self.number(row)
    }

    /// The row's number within its partition, counted from 1.
    #[inline]
    fn number(&self, row: usize) -> u64 {
        if let Some(&number) = self.scored.batch.numbers.get(row) {
            return number;
        }
        self.rows_before + self.places.as_ref().map_or(row as u64, |places| places[row].into()) + 1
    }

    #[inline]
    fn expiry(&self, tick: Tick) -> Tick {
        let (clock, (start, end)) = (&self.context.clock, self.window.get());
        match clock.tumbles {
            None => clock.window.map_or(NEVER, |window| tick + window),
            Some(_) if (start..end).contains(&tick) => end,
            Some(_) => {
                self.window.set((tick, clock.expiry(tick)));
                self.window.get().1
            }
        }
    }

    /// Fills in the lives of timed rows, and counts the late ones.
    fn follow_watermark(
        &mut self,
        placement: &Placement,
        counts: &mut Counts,
        dropped: &mut Vec<Reject>,
    ) {
        let (batch, clock) = (&self.scored, &self.context.clock);
        // The newest time so far. If a row of this block has set it, also that row's index and the previous newest
        // time.
        let mut newest = (placement.newest_before.as_ref().map(|newest| newest.time), None);
        let trailing = |newest| watermark(newest, placement.lateness);
        let mut watermark = trailing(newest.0).max(placement.floor);
        if batch.times.first() >= Some(&Some(watermark)) && batch.times.is_sorted() {
            return;
        }
        // Rows that are ahead of the clock move no watermark.
        let (mut worst, present) = (None, placement.verdict.present.unwrap_or(NEVER));
        self.lives.reserve(batch.len());
        for (row, (&time, &status)) in batch.times.iter().zip(&batch.statuses).enumerate() {
            let Some(time) = time else {
                self.lives.push((watermark, watermark));
                continue;
            };
            let expires = self.expiry(time);
            self.lives.push((time.max(watermark), expires));
            // A tumbling window takes its rows in any order until it is written.
            if time < watermark
                && status != RowStatus::Bad
                && (clock.tumbles.is_none() || expires <= watermark)
            {
                counts.late += 1;
                counts.expired_on_arrival += u64::from(expires <= watermark);
                if expires <= watermark && self.context.late_rows == LateRows::Kept {
                    dropped.push(reject(batch, row));
                }
                let lag = newest.0.unwrap_or(watermark).max(watermark) - time;
                if worst.is_none_or(|(most, _)| lag > most) {
                    worst = Some((lag, newest));
                }
            }
            if Some(time) > newest.0 && time <= present {
                newest = (Some(time), Some((row, newest.0)));
                watermark = watermark.max(trailing(newest.0));
            }
        }
        counts.latest = worst.and_then(|(lag, newest)| {
            let newest = match newest {
                (time, _) if trailing(time) < placement.floor => {
                    let place = "the clock or another partition, while this input was silent";
                    Newest::new(placement.floor, place.to_owned(), None)
                }
                (Some(time), Some((row, before))) => {
                    Newest::new(time, batch.batch.cells.place(row).to_string(), before)
                }
                _ => placement.newest_before.clone()?,
            };
            Some(Lateness { lag, newest })
        });
    }
}

impl Candidates for TimedBatch {
    fn plan(&self) -> &Plan {
        &self.context.plan
    }

    fn len(&self) -> usize {
        self.scored.len()
    }

    fn is_keyed(&self) -> bool {
        self.scored.is_keyed()
    }

    /// Leaves out each row that a later row of the block replaces before the next report. All rows are kept for
    /// `why`, which may ask when a row was replaced. They are also kept with many queries, because the pools and
    /// the shared table must see the same rows.
    fn unreplaced(&self) -> Vec<usize> {
        let (mut rows, context): (Vec<usize>, _) = (self.rows().collect(), &self.context);
        if !context.plan.has_latest_by || context.watched.is_some() || context.has_queries {
            return rows;
        }
        // The rows are visited backwards. For each value, this has the tick of the last report before the most
        // recently kept row joins, and that row's time.
        let mut latest: HashMap<&[u8], (Tick, Option<Tick>)> =
            HashMap::with_capacity_and_hasher(rows.len().min(TRIAL), Default::default());
        let (clock, mut kept) = (&context.clock, Vec::new());
        for seen in 0.. {
            let is_worth = seen != TRIAL || kept.len() < TRIAL / 16 * 15;
            let Some(row) = rows.pop_if(|_| is_worth) else { break };
            let ((joins, _), time) =
                (self.life(row), self.scored.times.get(row).copied().flatten());
            let known = latest.entry(self.scored.latest_by(row)).or_insert((NEVER, None));
            let is_replaced = known.0 < joins && known.1 >= time;
            if is_replaced {
                continue;
            }
            let last_report = match context.output.tracks_changes() {
                true => clock.report_at(joins) - clock.period,
                false => clock.tumbling_window(joins).map_or(EARLIEST, |window| window.start - 1),
            };
            *known = (last_report, time);
            kept.push(row);
        }
        rows.extend(kept.into_iter().rev());
        rows
    }

    fn is_ordered(&self) -> bool {
        self.lives.is_empty()
    }

    fn is_whole(&self) -> bool {
        self.is_whole
    }

    fn is_one_step(&self) -> bool {
        // In any other job, a result may be wanted at a tick between two rows of this block.
        !self.context.output.tracks_changes()
            && !self.context.clock.timed
            && self.context.partitions == 1
    }

    #[inline]
    fn takes_part(&self, row: usize) -> bool {
        let (status, until) = (self.scored.statuses[row], self.context.clock.until);
        // A filtered row still replaces its predecessor.
        let replaces = self.context.plan.has_latest_by
            && !matches!(status, RowStatus::Bad | RowStatus::Repeated);
        let is_ever_live = self.lives.is_empty() && until.is_none() || {
            let (joins, expires) = self.life(row);
            joins < expires && until.is_none_or(|until| joins <= until)
        };
        is_ever_live && (status == RowStatus::Ranked || replaces)
    }

    #[inline]
    fn key(&self, row: usize) -> &[u8] {
        self.scored.key(row)
    }

    #[inline]
    fn life(&self, row: usize) -> (Tick, Tick) {
        let clock = &self.context.clock;
        self.lives.get(row).copied().unwrap_or_else(|| {
            let time = if clock.timed { self.scored.times[row] } else { None };
            let tick = time.unwrap_or_else(|| self.number(row).into());
            (tick, self.expiry(tick))
        })
    }
}
