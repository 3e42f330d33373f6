//! Keeps a job's history, and feeds it in again: for new queries, and for the whole job under `--rebuild`.
//!
//! Replayed blocks go through the same operators as other blocks, but reach only the queries that are *behind*, which
//! means that they lack their history. Meanwhile the input goes on for the other queries. Copies of its blocks queue up
//! after the history, and the replay ends once that queue is empty.
//!
//! For example, a query is added after block 9, and the history holds blocks 5 to 9. Block 10 arrives during the
//! replay. The old queries get block 10 at once, and the new query gets it after blocks 5 to 9.
//!
//! Only one replay runs at a time, so queries added during a replay wait for the next. A job that is being rebuilt
//! reads nothing new until its replay has ended.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::jobs::queries::query_list::QueryList;
use crate::model::Error;
use crate::query::many::roster::Roster;
use crate::runtime::context::Context;
use crate::runtime::messages::{Rewind, SourceEvent};
use crate::source::block::{Block, Origin, Replay};
use crate::source::delivery::{Delivery, Reader};
use crate::source::position::Position;
use crate::source::retention::history::{Blocks, History};
use crate::source::retention::latest_rows::LatestBlocks;
use crate::source::retention::refit::Refitter;
use crate::source::settings::InputSettings;

/// The input is paused while the queued copies of its blocks take more than this many bytes.
const QUEUE_BYTES: usize = 16 << 20;

/// Where the rows of a replay come from.
pub enum Past {
    Blocks(Box<Blocks>),
    /// The table of `--latest-by` has been asked for its rows.
    Awaited,
    Latest(Box<LatestBlocks>),
    /// The input, from its start.
    Input(Reader),
    /// Only the queue is left.
    Over,
}

pub struct Replayer {
    settings: Arc<InputSettings>,
    refitter: Refitter,
    history: Option<Arc<History>>,
    /// The number of blocks that have gone into the history.
    kept: u64,
    past: Option<Past>,
    queue: VecDeque<Block>,
    queued_bytes: usize,
    /// The origin of the last replayed block, to detect the first block of each input.
    origin: Option<Arc<Origin>>,
    /// During a rebuild: the position at which the input resumes afterwards.
    rebuilt_to: Option<Position>,
    unsent: VecDeque<SourceEvent>,
}

impl Replayer {
    /// `kept` is the number of blocks that have been appended to `history` so far.
    pub fn new(
        settings: &Arc<InputSettings>,
        history: Option<Arc<History>>,
        kept: u64,
    ) -> Replayer {
        let (past, queue, queued_bytes, origin, rebuilt_to, unsent) = Default::default();
        let (settings, refitter) = (settings.clone(), Refitter::new(settings.clone()));
        Replayer {
            settings,
            refitter,
            history,
            kept,
            past,
            queue,
            queued_bytes,
            origin,
            rebuilt_to,
            unsent,
        }
    }

    /// Starts a rebuild, which replays `past`. Afterwards the input resumes at the checkpoint's `position`.
    pub fn rebuild(&mut self, past: Past, position: Position, context: &Context) {
        if !context.has_queries {
            let roster = Roster { replaying: [0].into(), ..Roster::default() };
            self.unsent.push_back(SourceEvent::Queries(Arc::new(roster)));
        }
        if position.offsets.len() > 1 {
            let splits = position.offsets.keys().map(|&split| split as u32).collect();
            self.unsent.push_back(SourceEvent::Read(Delivery::Splits(splits)));
        }
        (self.past, self.rebuilt_to) = (Some(past), Some(position));
    }

    pub fn is_rebuilding(&self) -> bool {
        self.rebuilt_to.is_some()
    }

    /// Whether a replay is running or pending, so that some query has no result yet.
    pub fn is_busy(&self, list: Option<&QueryList>) -> bool {
        self.past.is_some()
            || !self.unsent.is_empty()
            || list.is_some_and(|list| !list.roster().waiting.is_empty())
    }

    /// Whether the input must wait for the replay.
    pub fn is_full(&self) -> bool {
        self.queued_bytes > QUEUE_BYTES
    }

    /// Appends a delivered block to the history, and queues a copy if a replay is running. Also writes the history's
    /// block count into the delivery's position.
    pub fn keep(&mut self, delivery: &mut Delivery, context: &Context) -> Result<(), Error> {
        if let Delivery::Records(block, _) = delivery {
            self.refitter.refit(block);
            self.append(block, context)?;
            if self.past.is_some() {
                self.queued_bytes += size_of::<Block>() + block.size();
                self.queue.push_back(block.clone());
            }
        }
        if let Delivery::Records(_, position) | Delivery::Moved(position) = delivery {
            position.kept = self.kept;
        }
        Ok(())
    }

    fn append(&mut self, block: &Block, context: &Context) -> Result<(), Error> {
        let state = &context.control.history;
        let Some(history) = &self.history else { return Ok(()) };
        if !state.has_blocks() {
            return Ok(());
        }
        history.append(block)?;
        self.kept += 1;
        // With checkpoints, the history is trimmed only when one is saved, since a restart needs that checkpoint's
        // blocks.
        let needed = state.marks().first().map(|mark| mark.position.kept);
        if let (Some(needed), None) = (needed, context.checkpoint_every) {
            history.trim(needed);
        }
        state.first_kept.store(history.first(), Ordering::Relaxed);
        Ok(())
    }

    /// The next pending event that must enter the dataflow before any further block or roster.
    pub fn next_notice(&mut self) -> Option<SourceEvent> {
        self.unsent.pop_front()
    }

    /// The next event of a replay, if one is ready. Starts a replay when queries in `list` are waiting for one, and
    /// ends the replay when it has caught up.
    pub fn next_event(
        &mut self,
        mut list: Option<&mut QueryList>,
        context: &Context,
    ) -> Result<Option<SourceEvent>, Error> {
        if self.rebuilt_to.is_none()
            && let Some(list) = list.as_deref_mut()
        {
            if list.roster().replaying.is_empty() {
                // Rows that were requested from the `--latest-by` table must be collected, even if their queries have
                // left.
                if matches!(self.past, Some(Past::Awaited))
                    && context.control.history.take_latest_rows().is_none()
                {
                    return Ok(None);
                }
                (self.past, self.queue, self.queued_bytes) = Default::default();
            }
            if self.past.is_none() && !list.roster().waiting.is_empty() {
                list.begin_replay()?;
                self.unsent.extend(list.next_unsent());
                return self.begin(context).map(|()| self.unsent.pop_front());
            }
        }
        let delivery = self.read(context)?;
        if delivery.is_some() || !matches!(self.past, Some(Past::Over)) {
            return Ok(delivery.map(SourceEvent::Read));
        }
        self.past = None;
        if let Some(position) = self.rebuilt_to.take() {
            let last =
                [Delivery::Moved(Position { kept: self.kept, ..position }), Delivery::Replayed];
            self.unsent.extend(last.map(SourceEvent::Read));
        }
        match list {
            Some(list) => {
                list.end_replay()?;
                self.unsent.extend(list.next_unsent());
            }
            None => self.unsent.push_back(SourceEvent::Queries(Arc::default())),
        }
        Ok(self.unsent.pop_front())
    }

    fn begin(&mut self, context: &Context) -> Result<(), Error> {
        let state = &context.control.history;
        let mark = state.marks().first().cloned();
        let (past, rewind) = match mark.zip(self.history.as_ref()) {
            _ if state.has_latest_rows() => (Past::Awaited, Rewind::LatestRows),
            Some((mark, history)) => (
                Past::Blocks(history.replay(mark.position.kept, &self.settings.spelling)?.into()),
                Rewind::Mark(mark.into()),
            ),
            None => (Past::Over, Rewind::Present),
        };
        (self.past, self.origin) = (Some(past), None);
        self.unsent.push_back(SourceEvent::Rewind(rewind));
        Ok(())
    }

    fn read(&mut self, context: &Context) -> Result<Option<Delivery>, Error> {
        let InputSettings { block_size, demand, spelling, .. } = &*self.settings;
        // Do not merge blocks whose rows are timed by arrival, because such rows take their time from their block.
        let size = |first: &Block| {
            if context.clock.timed && !first.has_times(&demand.timing) {
                0
            } else {
                block_size.get()
            }
        };
        let found = match &mut self.past {
            None => return Ok(None),
            Some(Past::Blocks(blocks)) => {
                blocks.next(size)?.map(|(block, kept)| (block, Replay::InOrder, kept))
            }
            Some(Past::Latest(rows)) => {
                rows.next(size).map(|block| (block, Replay::Scattered, self.kept))
            }
            Some(Past::Over) => None,
            Some(past @ Past::Awaited) => {
                let Some((rows, layouts)) = context.control.history.take_latest_rows() else {
                    return Ok(None);
                };
                let rows = LatestBlocks::new(rows, &layouts, spelling, false);
                let cause = "an earlier run has not kept the records of its latest rows, so the new queries lack those rows until they are replaced";
                let warning = (!rows.is_whole).then(|| Delivery::Warning(cause.to_owned()));
                *past = Past::Latest(rows.into());
                return if warning.is_some() { Ok(warning) } else { self.read(context) };
            }
            Some(Past::Input(reader)) => match reader.try_next() {
                Some(Delivery::Records(block, _)) => Some((block, Replay::InOrder, self.kept)),
                Some(Delivery::End) => None,
                Some(Delivery::Failure(error)) => return Err(error),
                other
                @ Some(Delivery::Disorder(_) | Delivery::Splits(_) | Delivery::Warning(_)) => {
                    return Ok(other);
                }
                _ => return Ok(None),
            },
        };
        let Some((mut block, replay, mut kept)) = found.or_else(|| {
            self.past = Some(Past::Over);
            let block = self.queue.pop_front()?;
            self.queued_bytes -= size_of::<Block>() + block.size();
            Some((block, Replay::InOrder, self.kept))
        }) else {
            return Ok(None);
        };
        if let Some(Past::Input(_)) = self.past {
            self.append(&block, context)?;
            kept = self.kept;
        }
        let is_new = self
            .origin
            .replace(block.origin.clone())
            .is_none_or(|last| !Arc::ptr_eq(&last, &block.origin));
        (block.replay, block.opens) = (replay, is_new);
        self.refitter.refit(&mut block);
        Ok(Some(Delivery::Records(block, Position { kept, ..Position::default() })))
    }
}
