//! Each worker drops, for each query, the rows of its own share that can never be in a result. Only the survivors
//! are copied out of their block, into chunks.
//!
//! A block may have to be filtered for very many queries, so each block is a `Task` that can pause between two
//! queries. Blocks are finished in the order in which they arrived.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::candidates::{Candidates, Filters, Offer};
use super::judge::{JudgedParts, OwnRows, Part, ROOM, score};
use super::rounds::VecOutput;
use super::watermarks::{Placed, TimedBatch, reject};
use crate::kernel::sls::keyed::ArrayBytes;
use crate::model::{Counts, Error, Event, EventKind, Packer, QueryId, Ranked, RowStatus, quoted};
use crate::query::many::roster::SHARED_TABLE;
use crate::query::scoring::copying::{Copying, Texts};
use crate::runtime::context::Context;
use crate::runtime::messages::{Outcome, Refusal, Round};
use crate::runtime::queries::Role;
use crate::runtime::queries::{StandingQueries, StandingQuery};
use crate::source::settings::BlockSize;

/// How long the filter runs before it yields. Other workers may be waiting for this worker's other operators.
const TURN: Duration = Duration::from_millis(4);
/// Estimated bytes that one row takes as a partial of an entity.
const PARTIAL_BYTES: usize = 64;

/// A batch for the entities of one query. The batch stays on its worker, so its rows are not copied.
pub type EntityRows = (QueryId, Rc<TimedBatch>);

/// Returns three streams: the surviving rows, the batches for entities, and outcomes for the writer, which count
/// the rows that only some queries skip.
pub fn local_filter<'scope>(
    blocks: StreamVec<'scope, Round, Rc<Placed>>,
    context: &Arc<Context>,
    block_size: &Arc<BlockSize>,
) -> (
    StreamVec<'scope, Round, Event>,
    StreamVec<'scope, Round, EntityRows>,
    StreamVec<'scope, Round, Outcome>,
) {
    let mut builder = OperatorBuilder::new("LocalFilter".to_owned(), blocks.scope());
    let activator = blocks.scope().activator_for(builder.operator_info().address);
    let mut input = builder.new_input(blocks, Pipeline);
    let (events, rows, outcomes) =
        (builder.new_output(), builder.new_output(), builder.new_output());
    let mut outputs =
        (VecOutput::from(events.0), VecOutput::from(rows.0), VecOutput::from(outcomes.0));
    let (context, block_size, mut tasks, mut state) =
        (context.clone(), block_size.clone(), VecDeque::new(), State::default());
    builder.build(move |_| {
        move |frontiers| {
            input.for_each(|capability, blocks: &mut Vec<Rc<Placed>>| {
                let Some(time) = capability.least() else { return };
                let held = || [0, 1, 2].map(|output| capability.delayed(time, output));
                tasks.extend(blocks.drain(..).map(|block| (held(), Task::new(block))));
            });
            let started = Instant::now();
            while let Some((held, task)) = tasks.front_mut() {
                let mut out = Out::default();
                let is_done =
                    task.run(&mut state, &context, started, &mut out).unwrap_or_else(|error| {
                        out.outcomes.push(Outcome::Failed(error));
                        true
                    });
                if is_done {
                    task.finish(&context, &block_size, &mut out.outcomes);
                }
                outputs.0.activate().session(&held[0]).give_container(&mut out.events);
                outputs.1.activate().session(&held[1]).give_container(&mut out.rows);
                outputs.2.activate().session(&held[2]).give_container(&mut out.outcomes);
                if !is_done {
                    return activator.activate();
                }
                tasks.pop_front();
            }
            // The input has ended. Free the filters, because ranking and writing the last result can use the
            // memory.
            if frontiers[0].is_empty() {
                state.filters = HashMap::default();
            }
        }
    });
    (events.1, rows.1, outcomes.1)
}

/// The output of one turn of a task.
#[derive(Default)]
struct Out {
    events: Vec<Event>,
    rows: Vec<EntityRows>,
    outcomes: Vec<Outcome>,
}

/// The filters of each query that is among the `standings`.
#[derive(Default)]
struct State {
    standings: Arc<StandingQueries>,
    filters: HashMap<QueryId, Filters>,
    arrays: ArrayBytes,
}

/// A block that has not yet been filtered for all queries.
struct Task {
    block: Rc<Placed>,
    parts: JudgedParts,
    /// The batches of the current part that are still to be filtered.
    offers: Vec<Offered>,
    /// The rows that some queries skip. `first_bad` is the message for the first such row found.
    skipped: Vec<u32>,
    first_bad: Option<String>,
    /// The size of the rows sent on, which wait for the end of the round.
    bytes: usize,
    accounted: usize,
}

/// A batch of one form. `members` is the range of the form's queries that have yet to filter the batch.
struct Offered {
    form: usize,
    members: Range<usize>,
    batch: Rc<TimedBatch>,
    /// `None` for rows that only go to their entities.
    offer: Option<Offer>,
}

impl Task {
    fn new(block: Rc<Placed>) -> Task {
        let (parts, (offers, skipped, first_bad)) = (block.parts.take(), Default::default());
        Task { block, parts, offers, skipped, first_bad, bytes: 0, accounted: 0 }
    }

    /// Filters until `TURN` has passed since `started`. Returns whether the block is done for all queries.
    fn run(
        &mut self,
        state: &mut State,
        context: &Context,
        started: Instant,
        out: &mut Out,
    ) -> Result<bool, Error> {
        let standings = self.parts.standings.clone();
        if !Arc::ptr_eq(&state.standings, &standings) {
            state.filters.retain(|&query, _| standings.get(query).is_some());
            state.standings = standings.clone();
        }
        for step in 1_usize.. {
            if step.is_multiple_of(16) && started.elapsed() > TURN {
                return Ok(false);
            }
            let Some(Offered { form, members, batch, offer }) = self.offers.last_mut() else {
                let Some(part) = self.parts.parts.pop_front() else { break };
                self.open(part, &standings);
                continue;
            };
            let Some(member) = members.next() else {
                self.offers.pop();
                continue;
            };
            let standing = &standings.readers(self.parts.is_replayed)[*form][member];
            if standing.named.has_ended() {
                continue;
            }
            let bytes = state.filter(standing, batch, offer.as_ref(), out);
            // A lone query keeps at most one copy of the block, but many queries may each keep a copy. So only the
            // copies of many queries count towards the memory limit.
            if !standing.form.owns_blocks {
                self.bytes += bytes;
                context.account_in_steps(&mut self.accounted, self.bytes)?;
            }
        }
        Ok(true)
    }

    /// Makes the batches of a part. A row that a query skips must not reach the query's filter, where it could
    /// eliminate valid rows. So a part that has lost rows since it was judged is scored again, and separately for
    /// each cohort of queries for which the sequencer has refused rows.
    fn open(&mut self, Part { form, own }: Part, standings: &StandingQueries) {
        let (block, members) =
            (self.block.clone(), &standings.readers(self.parts.is_replayed)[form]);
        let Some(OwnRows { block: shared, rows, mut scored }) = own else {
            return self.offer(form, 0..members.len(), block.batch.clone());
        };
        let whole = &block.batch.scored;
        let refusal = |standing: &StandingQuery| block.refusals.get(&standing.named.cohort);
        let mut start = 0;
        for cohort in members.chunk_by(|a, b| {
            a.named.cohort == b.named.cohort || refusal(a).or(refusal(b)).is_none()
        }) {
            let (first, mut rows) = (&cohort[0], rows.clone());
            let tell = |error: &dyn std::fmt::Display| {
                format!("for the query {}, {error}", quoted(&*first.named.name))
            };
            let refused = refusal(first).map_or(&[][..], |Refusal { rows, error }| {
                self.first_bad =
                    self.first_bad.take().or_else(|| error.as_ref().map(|error| tell(error)));
                rows
            });
            self.skipped.extend(refused);
            if block.has_lost_rows || !refused.is_empty() {
                let is_withdrawn = |row: u32| {
                    matches!(whole.statuses[row as usize], RowStatus::Bad | RowStatus::Repeated)
                };
                rows = rows
                    .iter()
                    .copied()
                    .filter(|&row| !is_withdrawn(row) && refused.binary_search(&row).is_err())
                    .collect();
                scored = None;
            }
            let mut scored = scored
                .take()
                .map_or_else(|| score(&first.form, &shared, whole, &rows, false), |scored| *scored);
            if !scored.batch.counts.skipped.is_empty() && first.role != Role::Table {
                self.first_bad = self
                    .first_bad
                    .take()
                    .or_else(|| Some(tell(&scored.batch.counts.first_bad.take()?)));
                let is_skipped = |(_, status): &(&u32, &RowStatus)| {
                    matches!(status, RowStatus::Bad | RowStatus::Incomplete)
                };
                self.skipped.extend(
                    rows.iter().zip(&scored.statuses).filter(is_skipped).map(|(&row, _)| row),
                );
            }
            if let Some(spellings) = &block.key_spellings {
                scored.respell(spellings);
            }
            let batch = Rc::new(block.batch.part(scored, rows, &first.form.context));
            self.offer(form, start..start + cohort.len(), batch);
            start += cohort.len();
        }
    }

    fn offer(&mut self, form: usize, members: Range<usize>, batch: Rc<TimedBatch>) {
        let plan = batch.plan();
        let offer = (!plan.has_entities || plan.has_latest_by).then(|| Offer::of(&*batch));
        self.offers.push(Offered { form, members, batch, offer });
    }

    /// Adapts the size of later blocks to the memory that this block has needed, and reports the rows that only
    /// some queries skip.
    fn finish(&mut self, context: &Context, block_size: &BlockSize, outcomes: &mut Vec<Outcome>) {
        let whole = &self.block.batch;
        if context.has_queries {
            let (held, limit) =
                (context.control.account(&mut self.accounted, 0), context.plan.limits.max_bytes);
            let room = ROOM.max(held / 4).min(limit.saturating_sub(held) / 16);
            block_size.adapt(whole.scored.size, self.bytes + self.parts.bytes, room);
        }
        if !self.skipped.is_empty() && !self.parts.is_replayed {
            self.skipped.sort_unstable();
            self.skipped.dedup();
            let rejects = if context.keeps_rejects {
                Vec::from_iter(self.skipped.iter().map(|&row| reject(&whole.scored, row as usize)))
            } else {
                Vec::new()
            };
            let counts = Counts {
                skipped_by_some: self.skipped.len() as u64,
                first_bad: self.first_bad.take(),
                ..Counts::default()
            };
            outcomes.push(Outcome::Counted(
                whole.partition(),
                Box::new(counts),
                [rejects, Vec::new()],
            ));
        }
    }
}

impl State {
    /// Sends on the rows of `batch` that may matter to one query, and returns their size.
    fn filter(
        &mut self,
        standing: &StandingQuery,
        batch: &Rc<TimedBatch>,
        offer: Option<&Offer>,
        out: &mut Out,
    ) -> usize {
        let (query, form, before) = (standing.named.id, &standing.form, out.events.len());
        let (context, mut bytes) = (&form.context, 0);
        let table = batch.scored.scores.aimed_at(&standing.variant);
        let mut send = |rows: &[usize], copying: Copying, kind| {
            Packer::with(context.plan.shares_chunks() || context.plan.has_pools(), |packer| {
                rows.iter().for_each(|&row| batch.pack(row, &table, copying, packer));
                out.events.extend(packer.rows().map(|row| Event { row, kind, query }));
            })
        };
        if form.schema.entities.is_some() {
            out.rows.push((query, batch.clone()));
            bytes += PARTIAL_BYTES * batch.len();
        }
        let Some(offer) = offer else { return bytes };
        let mut rows =
            self.filters.entry(query).or_default().survivors(&**batch, offer, &table, &self.arrays);
        let is_history = context.control.history.has_latest_rows() && query == SHARED_TABLE;
        if !context.plan.has_pools() {
            let texts = if context.shows_values() { Texts::Values } else { Texts::Record };
            send(&rows, Copying { texts, is_history }, EventKind::Arrives);
        } else {
            if standing.has_table() {
                send(&rows, Copying { texts: Texts::LatestBy, is_history }, EventKind::Arrives);
            }
            if standing.role == Role::Pool && form.schema.entities.is_none() {
                rows.retain(|&row| batch.scored.statuses[row] == RowStatus::Ranked);
                send(&rows, Copying { texts: Texts::Aims, is_history: false }, EventKind::Joins);
            }
        }
        let sizes = out.events[before..].iter().map(|event| size_of::<Event>() + event.row.size());
        bytes + sizes.sum::<usize>()
    }
}
