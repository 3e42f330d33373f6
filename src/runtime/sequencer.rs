//! The account of what has been read, from which each round's barrier follows.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::context::{Context, Storing, Supply, Viewer};
use super::history::{mark_of, whole_from};
use super::live_clock::LiveClock;
use super::messages::{
    Barrier, BlockSummary, End, Findings, Placement, Rewind, RoundSummary, SourceEvent,
    SourceMessage,
};
use super::queries::Queries;
use super::stops::Stops;
use crate::checkpoint::state::{PartitionProgress, Progress};
use crate::doubts::times::{Standing, is_current, unclear_pass};
use crate::doubts::verdict::{Notes, Past, Verdict};
use crate::model::{
    EARLIEST, Error, Newest, Passes, Tick, covering, format_time, wall_clock, watermark,
};
use crate::query::roster::Roster;
use crate::query::schema::Schema;
use crate::source::block::Replay;
use crate::source::delivery::{Delivery, Request};

const PREVIEW_INTERVAL: Duration = Duration::from_millis(200);

/// The longest that a row of a live input waits for a report, where rows are the clock.
const LONGEST_WAIT: Duration = Duration::from_millis(800);

/// How many blocks a partition may be ahead of the slowest, which bounds the rows left waiting.
const MAX_BLOCKS_AHEAD: usize = 64;

pub struct Sequencer {
    schema: Arc<Schema>,
    context: Arc<Context>,
    progress: Progress,
    /// With `--queries`: decides which queries end.
    stops: Option<(Stops, Arc<Queries>)>,
    partitions: Vec<Partition>,
    last_checkpoint: Instant,
    last_preview: Instant,
    /// When the result was last stored, and how far the job had come then.
    stored: Option<(Instant, (Tick, u64))>,
    unsaved: bool,
    /// Whether a record that may yet grow is being read, which no checkpoint is to hold.
    is_past_tail: bool,
    roster: Option<Arc<Roster>>,
    /// While new queries are given the history: what places its blocks, and whether it began with the latest rows.
    replay: Option<(Box<Sequencer>, bool)>,
    /// Since when rows have waited for a report.
    waiting_since: Option<Instant>,
    /// Whether the watermark has gone back in this round, and so must not move on before the next.
    has_gone_back: bool,
    /// Whether this is the old side of `compare`, whose sentinels are judged with those of the new side.
    is_old_side: bool,
}

/// What holds of a partition in this run only.
#[derive(Clone)]
struct Partition {
    ended: bool,
    quiet: bool,
    /// Each split, and whether it is idle.
    splits: BTreeMap<u32, bool>,
    clock: LiveClock,
    /// Its reach after each block that the slowest partition has yet to match.
    lead: VecDeque<Tick>,
}

impl Sequencer {
    pub fn new(
        schema: Arc<Schema>,
        context: Arc<Context>,
        queries: Option<Arc<Queries>>,
        resumed: Option<Progress>,
    ) -> Sequencer {
        let other_side = context.other_side.as_ref();
        let old_side =
            other_side.and_then(|side| side.lock().unwrap_or_else(PoisonError::into_inner).clone());
        let is_old_side = other_side.is_some() && old_side.is_none();
        let Progress { units, doubts, key_spellings, .. } = old_side.unwrap_or_default();
        let mut progress = resumed.unwrap_or(Progress {
            closed: EARLIEST,
            units,
            doubts: doubts.of_values(),
            key_spellings,
            tumbles_in_zone: true,
            ..Progress::default()
        });
        let rows = progress.partitions.iter().map(|partition| partition.rows).sum();
        let saved = progress.queries.take().unwrap_or_default();
        let stops = Some(Stops::new(&context, saved, progress.closed, rows)).zip(queries);
        let count = progress.partitions.len().max(context.partitions);
        progress.partitions.resize(count, PartitionProgress::default());
        let partition = |index| Partition {
            ended: index >= context.partitions,
            quiet: false,
            splits: [(0, false)].into(),
            lead: VecDeque::new(),
            clock: LiveClock::default(),
        };
        let now = Instant::now();
        Sequencer {
            partitions: (0..count).map(partition).collect(),
            schema,
            context,
            progress,
            stops,
            last_checkpoint: now,
            last_preview: now,
            stored: None,
            unsaved: true,
            is_past_tail: false,
            roster: None,
            replay: None,
            waiting_since: None,
            has_gone_back: false,
            is_old_side,
        }
    }

    /// Takes in the messages of one round.
    pub fn enter(&mut self, mut messages: Vec<SourceMessage>) -> (Barrier, RoundSummary) {
        let (mut barrier, mut summary) = (Barrier::default(), RoundSummary::default());
        let (mut is_tail, mut is_renewed, mut is_rebuilt, mut findings) =
            (false, false, false, Vec::new());
        messages.sort_by_key(|message| message.partition);
        for SourceMessage { partition: index, worker, at, event } in messages {
            let partition = &mut self.partitions[index];
            let progress = &mut self.progress.partitions[index];
            match event {
                SourceEvent::Rows(mut block) => {
                    findings.extend(block.findings.take());
                    barrier.placements.push(match &mut self.replay {
                        Some((replay, _)) if block.replay != Replay::No => {
                            replay.place_again((worker, at), *block, &mut summary)
                        }
                        _ => self.place((index, worker, at), *block, &mut summary),
                    })
                }
                SourceEvent::Rewind(rewind) => self.rewind(rewind, &mut barrier, &mut summary),
                SourceEvent::Read(Delivery::Replayed) => is_rebuilt = self.is_rebuilding(),
                SourceEvent::Read(Delivery::Splits(splits)) => {
                    partition.splits = splits.into_iter().map(|split| (split, false)).collect()
                }
                SourceEvent::Read(Delivery::Disorder(lateness)) => {
                    tracing::debug!("a lateness of {} covers the inputs", covering(lateness));
                    progress.lateness = Some(lateness)
                }
                SourceEvent::Read(Delivery::Warning(warning)) => summary.warnings.push(warning),
                SourceEvent::Read(Delivery::Failure(error)) => {
                    _ = summary.failure.get_or_insert(error)
                }
                SourceEvent::Read(Delivery::End) => {
                    partition.ended = true;
                    // On copies, since a file that grows goes on from the checkpoint.
                    let mut all = progress.passes.clone();
                    let unclear = all.values_mut().filter_map(Passes::close);
                    summary.warnings.extend(unclear.map(unclear_pass));
                }
                SourceEvent::Read(Delivery::Moved(position)) => {
                    (progress.position, self.unsaved) = (position, true)
                }
                // With several partitions, the others' checkpoints must go on.
                SourceEvent::Read(Delivery::Tail) => is_tail = self.context.partitions == 1,
                SourceEvent::Read(Delivery::Request(request)) => {
                    (partition.quiet, summary.request) = (true, Some(request));
                    barrier.gives_result =
                        request == Request::Result && !self.context.writer_has_result();
                }
                SourceEvent::Queries(roster) => {
                    let before = self.roster.replace(roster.clone());
                    barrier.starts =
                        before.as_ref().map_or(Vec::new(), |before| roster.starts_after(before));
                    is_renewed = before.is_some()
                        && roster.waiting.is_empty()
                        && roster.replaying.is_empty();
                    (summary.starts, summary.roster) =
                        (barrier.starts.clone(), Some(roster.clone()));
                    (barrier.roster, self.stored, self.unsaved) = (Some(roster), None, true);
                }
                SourceEvent::Quiet => partition.quiet = true,
                SourceEvent::Idle(split) => _ = partition.splits.insert(split, true),
                SourceEvent::Listening(since) => {
                    partition.clock.follow(progress, since, at, self.context.patience)
                }
                SourceEvent::Stop(signal) => barrier.last = Some(signal),
                SourceEvent::Read(Delivery::Records(..))
                | SourceEvent::Tables(_)
                | SourceEvent::Fields(_)
                | SourceEvent::Pulse => {}
            }
        }
        let has_ended = self.partitions.iter().all(|partition| partition.ended);
        if has_ended && !self.context.is_live() && summary.failure.is_none() {
            summary.failure = self.progress.doubts.tables.conclude(&self.schema).err();
        }
        if summary.failure.is_some() || has_ended {
            barrier.last = Some(0);
        }
        if is_rebuilt {
            self.end_rebuild();
        }
        self.close(&mut barrier, &mut summary);
        self.catch_up(&mut barrier);
        let is_due = |interval| {
            is_tail
                || is_renewed
                || summary.request == Some(Request::Checkpoint)
                || barrier.last.is_some()
                || self.unsaved
                    && self.last_checkpoint.elapsed() >= interval
                    && !self.context.control.is_saving.load(Ordering::Relaxed)
        };
        // A program's rows cannot be read again, so its checkpoint cannot wait.
        let is_unsettled = self.context.supply != Supply::Pushed
            && self.progress.doubts.is_unsettled(self.context.is_live() && !has_ended);
        if summary.failure.is_none()
            && !is_unsettled
            && !self.is_past_tail
            && !self.is_rebuilding()
            && self.context.checkpoint_every.is_some_and(is_due)
        {
            let marks = self.context.control.history.marks().clone();
            (barrier.checkpoint, summary.checkpoint) =
                (true, Some(Progress { marks, ..self.progress.clone() }));
            (self.unsaved, self.last_checkpoint) = (false, Instant::now());
        }
        self.is_past_tail |= is_tail;
        self.store(&mut barrier, &mut summary);
        if self.context.viewer != Viewer::Nobody && self.last_preview.elapsed() >= PREVIEW_INTERVAL
        {
            (barrier.preview, self.last_preview) = (true, Instant::now());
        }
        self.with_stops(findings, barrier, summary)
    }

    fn is_rebuilding(&self) -> bool {
        self.roster.as_ref().is_some_and(|roster| roster.is_rebuilding())
    }

    /// Has the rebuilt job go on from where the old one stood, with a result of all rows so far.
    fn end_rebuild(&mut self) {
        let closed_before = self.progress.closed_before.take();
        self.progress.closed = self.progress.closed.max(closed_before.unwrap_or(EARLIEST));
        self.partitions[0].quiet = true;
    }

    /// Begins a replay for new queries.
    fn rewind(&mut self, rewind: Rewind, barrier: &mut Barrier, summary: &mut RoundSummary) {
        let (clock, present) = (&self.context.clock, &self.progress.partitions[0]);
        let is_scattered = matches!(rewind, Rewind::LatestRows);
        let mark = if let Rewind::Mark(mark) = rewind { *mark } else { mark_of(present) };
        let whole = whole_from(&mark, clock);
        if !is_scattered && whole > self.progress.closed {
            let from = if clock.timed { format_time(whole) } else { format!("row {whole}") };
            summary.warnings.push(format!(
                "the history does not hold the whole window, so the results of the new queries are complete only from {from}"
            ));
        }
        (barrier.gives_latest_rows, summary.gives_latest_rows) = (is_scattered, is_scattered);
        let progress = Progress {
            partitions: vec![PartitionProgress { lateness: present.lateness, ..mark }],
            closed: EARLIEST,
            key_spellings: self.progress.key_spellings.clone(),
            ..Progress::default()
        };
        let replay =
            Sequencer::new(self.schema.clone(), self.context.clone(), None, Some(progress));
        self.replay = Some((Box::new(replay), is_scattered));
    }

    /// Places a block that the job has had before, and has then said all about.
    fn place_again(
        &mut self,
        (worker, now): (usize, Tick),
        block: BlockSummary,
        summary: &mut RoundSummary,
    ) -> Placement {
        let (rows, mut own) = (block.evidence.rows, RoundSummary::default());
        let counted = if block.replay == Replay::Scattered { 0 } else { rows };
        summary.failure = summary.failure.take().or(block.evidence.failure.clone());
        let placement = self.weigh((0, worker, now), block, &mut own);
        // The checks lack the rows before the mark here, so a doubt that would end the job does not count.
        self.progress.partitions[0].rows = placement.rows_before + counted;
        summary.origins.append(&mut own.origins);
        Placement { rows, ..placement }
    }

    /// Says how far the queries that are replayed, or that start, are to take in rows: up to the last report.
    fn catch_up(&mut self, barrier: &mut Barrier) {
        let is_replaying = self.roster.as_ref().is_some_and(|roster| !roster.replaying.is_empty());
        if is_replaying || !barrier.starts.is_empty() {
            let (clock, closed) = (&self.context.clock, barrier.closed);
            let flushed =
                self.progress.partitions.iter().map(|partition| Tick::from(partition.flushed));
            let reports = flushed
                .filter(|_| !clock.timed)
                .chain([clock.report_at(closed + 1) - clock.period]);
            // The latest rows are those of the moment, and what they have replaced since the last report is gone.
            let is_scattered = self.replay.as_ref().is_some_and(|&(_, is_scattered)| is_scattered);
            barrier.catches_up = if is_scattered { Some(closed) } else { reports.max() };
        }
        self.replay.take_if(|_| !is_replaying);
    }

    /// Adds to a round which of many queries end in it.
    fn with_stops(
        &mut self,
        findings: Vec<Findings>,
        mut barrier: Barrier,
        mut summary: RoundSummary,
    ) -> (Barrier, RoundSummary) {
        if let Some((stops, queries)) = &mut self.stops
            && let Err(error) = stops.enter(queries, findings, &mut barrier, &mut summary)
        {
            (barrier.last, summary.failure) = (Some(0), Some(error));
        }
        (barrier, summary)
    }

    /// Asks for the whole result if a table is due to get it. A result that takes long is asked for less often.
    fn store(&mut self, barrier: &mut Barrier, summary: &mut RoundSummary) {
        let Context { stores, clock, output, control, .. } = &*self.context;
        let cost = control.storing_milliseconds.load(Ordering::Relaxed);
        let interval = Duration::from_millis((10 * cost).clamp(200, 700).max(cost));
        let state =
            (barrier.closed, summary.rows.iter().map(|(flushed, read)| flushed + read).sum());
        let is_stale = |(at, then): &(Instant, _)| at.elapsed() >= interval && *then != state;
        let is_due = *stores == Storing::Regularly && self.stored.as_ref().is_none_or(is_stale);
        if is_due && barrier.last.is_none() && self.sentinel().is_none() && !self.is_rebuilding() {
            let last_report = clock.report_at(barrier.closed + 1) - clock.period;
            summary.stores =
                Some(if output.tracks_changes() { last_report } else { barrier.closed });
            barrier.gives_result |= clock.tumbles.is_none() && !self.context.writer_has_result();
            self.stored = Some((Instant::now(), state));
        }
    }

    /// The round of the last report.
    pub fn finish(mut self, interrupted: bool) -> (Barrier, RoundSummary) {
        if let Some(side) = self.context.other_side.as_ref().filter(|_| self.is_old_side) {
            *side.lock().unwrap_or_else(PoisonError::into_inner) = Some(self.progress.clone());
        }
        let (clock, partitions) = (&self.context.clock, &self.progress.partitions);
        let last = if clock.timed {
            let newest = partitions.iter().flat_map(|partition| partition.newest.values());
            // Rows that are ahead of the clock wait no longer than the input lasts.
            let ahead = partitions.iter().flat_map(|partition| partition.ahead.values().copied());
            let times = newest.map(|newest| newest.time).chain(ahead.filter(|_| !interrupted));
            clock.until.or(times.max()).unwrap_or(EARLIEST)
        } else {
            self.most_rows().min(clock.until.unwrap_or(Tick::MAX))
        };
        // A signal adds no report to a change feed.
        let reports = !interrupted || self.context.output.is_final();
        let closed = if reports { last.max(self.progress.closed) } else { self.progress.closed };
        let gives_result = self.context.supply == Supply::Pushed && !interrupted;
        let last_report = if reports { closed } else { clock.report_at(closed + 1) - clock.period };
        let stores = (self.context.stores != Storing::Never).then_some(last_report);
        let barrier = Barrier {
            gives_result: (gives_result || stores.is_some() && clock.tumbles.is_none())
                && !self.context.writer_has_result(),
            closed,
            flush: reports.then_some(closed),
            preview: self.context.viewer != Viewer::Nobody,
            finish: true,
            ..Barrier::default()
        };
        let end = Some(if interrupted { End::Interrupted } else { End::Completed });
        let watermark = (clock.timed && closed > EARLIEST).then_some(closed);
        let summary = RoundSummary {
            rows: self.rows(),
            closed: (closed, reports),
            stores,
            watermark,
            end,
            request: gives_result.then_some(Request::Result),
            ..RoundSummary::default()
        };
        self.with_stops(Vec::new(), barrier, summary)
    }

    fn place(
        &mut self,
        from: (usize, usize, Tick),
        block: BlockSummary,
        summary: &mut RoundSummary,
    ) -> Placement {
        let Context { control, clock, .. } = &*self.context;
        if control.history.has_blocks() && block.replay != Replay::Scattered {
            control.history.mark(&self.progress.partitions[0], clock, self.progress.closed);
        }
        self.weigh(from, block, summary)
    }

    /// Places some of the latest rows. Each has its number, and joins at its own time.
    fn scatter(
        &mut self,
        worker: usize,
        block: BlockSummary,
        summary: &mut RoundSummary,
    ) -> Placement {
        summary.origins.extend(block.opens);
        summary.failure = summary.failure.take().or(block.evidence.failure);
        block.evidence.newest.into_iter().for_each(|newest| self.advance(0, block.split, newest));
        let Progress { key_spellings, partitions, .. } = &mut self.progress;
        Arc::make_mut(key_spellings).absorb(block.key_numbers);
        Placement {
            worker,
            partition: 0,
            is_replayed: true,
            rows_before: partitions[0].rows,
            newest_before: None,
            ahead_before: None,
            floor: EARLIEST,
            rows: block.evidence.rows,
            verdict: Verdict::default(),
            refusals: BTreeMap::new(),
            key_spellings: key_spellings.is_mixed().then(|| key_spellings.clone()),
            lateness: None,
        }
    }

    /// Judges a block by the rows before it, and counts it.
    fn weigh(
        &mut self,
        (index, worker, now): (usize, usize, Tick),
        block: BlockSummary,
        summary: &mut RoundSummary,
    ) -> Placement {
        if block.replay == Replay::Scattered {
            return self.scatter(worker, block, summary);
        }
        let (lateness, received, mut evidence) =
            (self.lateness(index), block.received, block.evidence);
        if let Some(first) = evidence.first_current {
            self.become_current(index, first.min(received), received, &mut summary.warnings);
        }
        let floor = self.progress.closed + 1;
        let Progress { partitions, units, doubts, key_spellings, .. } = &mut self.progress;
        let progress = &mut partitions[index];
        let newest_before = progress.newest.get(&block.split).cloned();
        let times = progress.newest.values().map(|newest| newest.time);
        let newest_of_all = times.chain(progress.ahead.values().copied()).max();
        let newest = [newest_of_all, newest_before.as_ref().map(|newest| newest.time)];
        let holds_early_rows = block.is_live && progress.has_been_current;
        let past = Past {
            partition: index,
            rows: progress.rows,
            standing: Standing { newest, lateness, floor, now: Some(received), holds_early_rows },
            units,
            passes: progress.passes.entry(block.split).or_default(),
            shared: None,
        };
        let notes = Notes { warnings: &mut summary.warnings, suspects: &mut summary.suspects };
        let verdict = doubts.weigh(&mut evidence, past, self.context.rules(&self.schema), notes);
        if !block.key_numbers.is_empty() {
            Arc::make_mut(key_spellings).absorb(block.key_numbers);
        }
        let (rows_before, rows, ahead) = (progress.rows, evidence.rows, verdict.ahead);
        let placement = Placement {
            worker,
            partition: index,
            is_replayed: block.replay != Replay::No,
            rows_before,
            newest_before,
            ahead_before: progress.ahead.get(&block.split).copied(),
            floor,
            rows,
            verdict,
            refusals: BTreeMap::new(),
            key_spellings: key_spellings.is_mixed().then(|| key_spellings.clone()),
            lateness,
        };
        progress.rows += rows;
        progress.position = block.position;
        if let Some(ahead) = ahead.max(progress.ahead.get(&block.split).copied()) {
            progress.ahead.insert(block.split, ahead);
        }
        if evidence.newest.is_some() || ahead.is_some() {
            let patience = if block.has_arrived { 0 } else { self.context.patience };
            self.partitions[index].clock.hear(block.split, now, patience);
        }
        if let Some(newest) = evidence.newest {
            let came =
                Some(received).filter(|_| block.is_live && is_current(newest.time, received));
            self.advance(index, block.split, Newest { came, ..newest });
        }
        // A backlog says nothing of the present.
        if evidence.first_current.is_some() || ahead.is_some() {
            let progress = &self.progress.partitions[index];
            self.partitions[index].clock.release(progress, block.split, received);
        }
        self.waiting_since.get_or_insert_with(Instant::now);
        summary.origins.extend(block.opens);
        summary.warnings.extend(block.warning);
        summary.failure = summary.failure.take().or(evidence.failure);
        self.partitions[index].splits.insert(block.split, false);
        self.partitions[index].quiet = false;
        let reach = self.reaches(index).map(|(reach, _)| reach).min();
        self.partitions[index].lead.extend(reach);
        self.unsaved = true;
        placement
    }

    /// Notes that an input has had a current row, of some `time`. If rows from the future have taken the watermark
    /// past the clock, they wait from now on, and the watermark goes back.
    fn become_current(&mut self, index: usize, time: Tick, now: Tick, warnings: &mut Vec<String>) {
        let floor = watermark(Some(time), self.lateness(index));
        let progress = &mut self.progress.partitions[index];
        if std::mem::replace(&mut progress.has_been_current, true) {
            return;
        }
        let future = Vec::from_iter(progress.newest.extract_if(.., |_, newest| newest.time > now));
        progress.ahead.extend(future.iter().map(|(split, newest)| (*split, newest.time)));
        if let Some((_, newest)) = future.iter().max_by_key(|(_, newest)| newest.time) {
            let (place, time) = (&newest.place, format_time(newest.time));
            warnings.push(format!(
                "{place}: its time, {time}, is ahead of this machine's clock, and a current row has followed, so the watermark goes back to the clock"
            ));
            self.has_gone_back = self.progress.closed >= floor;
            self.progress.closed = self.progress.closed.min(floor - 1);
            self.partitions[index].lead.clear();
        }
    }

    fn advance(&mut self, index: usize, split: u32, newest: Newest) {
        let progress = &mut self.progress.partitions[index];
        let known = progress.newest.get(&split).map(|known| known.time);
        if known < Some(newest.time) {
            progress.ahead.retain(|&own, ahead| own != split || *ahead > newest.time);
            progress.newest.insert(split, Newest { before: newest.before.max(known), ..newest });
        }
    }

    /// If a value is a sentinel: the first report that would show it, and the error.
    fn sentinel(&self) -> Option<(Tick, Error)> {
        let sentinel = self.progress.doubts.sentinel(&self.schema, self.context.is_live());
        sentinel.filter(|_| !self.is_old_side)
    }

    /// The last tick that may be closed, when all rows up to `reach` have come. Operators hold one tumbling
    /// window at a time, so they get none of a future window's rows early: the watermark may yet go back.
    fn closable(&self, reach: Tick) -> Tick {
        let clock = &self.context.clock;
        // A window that the old job has not written must wait for the end of a rebuild.
        let written = self.progress.closed_before.filter(|_| clock.tumbles.is_some());
        let reach = reach.min(clock.until.unwrap_or(Tick::MAX)).min(written.unwrap_or(Tick::MAX));
        if clock.tumbles.is_some() && self.context.is_live() && reach > wall_clock() {
            return clock.tumbling_window(reach + 1).map_or(reach, |window| window.start - 1);
        }
        reach
    }

    fn lateness(&self, index: usize) -> Option<Tick> {
        self.progress.partitions[index].lateness.or(self.context.clock.lateness)
    }

    /// The last tick of which each split of a partition has all rows, and whether it is idle.
    fn reaches(&self, index: usize) -> impl Iterator<Item = (Tick, bool)> {
        let progress = &self.progress.partitions[index];
        let newest = move |split: &u32| self.partitions[index].clock.newest(progress, *split);
        let (timed, lateness) = (self.context.clock.timed, self.lateness(index));
        let reach = move |split| {
            if timed { watermark(newest(split), lateness) - 1 } else { progress.rows.into() }
        };
        self.partitions[index].splits.iter().map(move |(split, &idle)| (reach(split), idle))
    }

    /// Decides which reports are due.
    fn close(&mut self, barrier: &mut Barrier, summary: &mut RoundSummary) {
        // Queries start between two reports.
        let stays = std::mem::take(&mut self.has_gone_back) || !barrier.starts.is_empty();
        let closed_before = self.progress.closed;
        let clock = &self.context.clock;
        let open = || (0..self.partitions.len()).filter(|&index| !self.partitions[index].ended);
        let reaches = || open().flat_map(|index| self.reaches(index));
        let slowest = reaches().filter(|&(_, idle)| !idle).map(|(reach, _)| reach).min();
        if let Some(reach) = slowest.or_else(|| reaches().map(|(reach, _)| reach).max()) {
            if !stays {
                self.progress.closed = self.progress.closed.max(self.closable(reach));
            }
            for (index, partition) in self.partitions.iter_mut().enumerate() {
                while partition.lead.pop_front_if(|ahead| *ahead <= reach).is_some() {}
                if partition.lead.len() > MAX_BLOCKS_AHEAD {
                    barrier.held.push(index);
                }
            }
        }
        let sentinel = self.sentinel();
        let shows_sentinel = sentinel.as_ref().is_some_and(|&(due, _)| due <= self.progress.closed);
        self.progress.closed =
            self.progress.closed.min(sentinel.as_ref().map_or(Tick::MAX, |(due, _)| due - 1));
        barrier.closed = self.progress.closed;
        summary.watermark =
            (clock.timed && barrier.closed > EARLIEST).then_some(barrier.closed + 1);
        (summary.rows, summary.closed) = (self.rows(), (barrier.closed, false));

        if clock.report_at(closed_before + 1) <= barrier.closed {
            self.waiting_since = Some(Instant::now());
        }
        let is_overdue = self.context.is_live()
            && self.context.supply != Supply::Pushed
            && self.waiting_since.is_some_and(|since| since.elapsed() >= LONGEST_WAIT);
        let all_quiet = self.partitions.iter().all(|partition| partition.ended || partition.quiet);
        let is_due =
            (all_quiet || is_overdue) && barrier.last.is_none() && barrier.starts.is_empty();
        self.waiting_since.take_if(|_| is_due);
        let has_unflushed = summary.rows.iter().any(|(flushed, rows)| flushed < rows);
        if is_due && !clock.timed && clock.until.is_none() && has_unflushed {
            barrier.flush = Some(self.most_rows());
            for partition in &mut self.progress.partitions {
                partition.flushed = partition.rows;
            }
            self.unsaved = true;
        }
        let is_final = self.context.output.is_final();
        summary.shows_all = summary.request == Some(Request::Result)
            || barrier.flush.is_some() && !is_final
            || barrier.last.is_some_and(|signal| signal == 0 || is_final);
        if let Some((_, error)) = sentinel.filter(|_| shows_sentinel || summary.shows_all) {
            // A report that was due comes before a later bad row.
            summary.failure = summary.failure.take().filter(|_| !shows_sentinel).or(Some(error));
            (barrier.last, barrier.flush, barrier.gives_result) = (Some(0), None, false);
        }
    }

    fn rows(&self) -> Vec<(u64, u64)> {
        let partitions = self.progress.partitions.iter();
        partitions.map(|partition| (partition.flushed, partition.rows)).collect()
    }

    fn most_rows(&self) -> Tick {
        self.progress.partitions.iter().map(|partition| partition.rows).max().unwrap_or(0).into()
    }
}
