//! The local filter: each worker drops the rows of its own share that can never be in a result.
//!
//! Where the query has a lattice this is SLS, with a BTG on each worker. What it holds is only a
//! cache of rows already sent on, so a checkpoint needs none of it.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::{Stream, StreamVec};

use super::context::Context;
use super::messages::{Barrier, Event, Outcome, Placement};
use super::parse::VecOutput;
use super::rounds::{Rounds, Time};
use super::timeline::Timeline;
use crate::kernel::filter::growing_skyband::Admission;
use crate::kernel::filter::local_filter::{Depth, Life, LocalFilter};
use crate::kernel::plan::{Goal, Removals};
use crate::kernel::sls::btg::Btg;
use crate::model::{RowStatus, Ties, row_label};
use crate::runtime::wire::LatticeWords;
use crate::sink::preview::Sampler;
use crate::source::batch::Batch;

/// Rows of further keys pass unfiltered, so that the cache stays small beside the result.
const MAX_CACHED_KEYS: usize = 20_000;

/// The outputs of [`sift`].
pub struct Sifted<'scope> {
    pub events: StreamVec<'scope, Time, Event>,
    /// The survivors of a lattice, in place of events.
    pub words: Stream<'scope, Time, LatticeWords>,
    pub outcomes: StreamVec<'scope, Time, Outcome>,
}

/// Filters each batch once the barrier of its round has placed it.
pub fn sift<'scope>(
    batches: StreamVec<'scope, Time, Rc<Batch>>,
    barriers: StreamVec<'scope, Time, Barrier>,
    context: &Arc<Context>,
) -> Sifted<'scope> {
    let worker = batches.scope().index();
    let mut builder = OperatorBuilder::new("Sift".to_owned(), batches.scope());
    let (mut batch_input, mut barrier_input) =
        (builder.new_input(batches, Pipeline), builder.new_input(barriers, Pipeline));
    let ((event_output, events), (word_output, words), (outcome_output, outcomes)) =
        (builder.new_output(), builder.new_output(), builder.new_output());
    let (mut event_output, mut outcome_output) =
        (VecOutput::from(event_output), VecOutput::from(outcome_output));
    let mut word_output =
        OutputBuilder::<_, CapacityContainerBuilder<LatticeWords>>::from(word_output);
    let mut rounds = Rounds::<(Option<Rc<Batch>>, Option<Placement>)>::new(3);
    let mut filter = Filter {
        context: context.clone(),
        lattice: context.spec.domain.clone().map(Btg::new),
        filters: HashMap::default(),
        sampler: Sampler::default(),
    };
    builder.build(move |_| {
        move |frontiers| {
            rounds
                .gather(&mut batch_input, |(batch, _), mut batches: Vec<_>| *batch = batches.pop());
            rounds.gather(&mut barrier_input, |(_, placement), barriers: Vec<Barrier>| {
                *placement = barriers
                    .into_iter()
                    .flat_map(|barrier| barrier.placements)
                    .find(|placement| placement.worker == worker);
            });
            while let Some((capabilities, stash)) = rounds.next_complete(frontiers) {
                let (Some(batch), Some(placement)) = stash else { continue };
                let (mut events, mut words, mut outcomes) = filter.apply(&batch, &placement);
                event_output.activate().session(&capabilities[0]).give_container(&mut events);
                word_output.activate().session(&capabilities[1]).give_container(&mut words);
                outcome_output.activate().session(&capabilities[2]).give_container(&mut outcomes);
            }
        }
    });
    Sifted { events, words, outcomes }
}

struct Filter {
    context: Arc<Context>,
    lattice: Option<Btg>,
    /// By key, where there is no window.
    filters: HashMap<Box<[u8]>, LocalFilter>,
    sampler: Sampler,
}

impl Filter {
    fn apply(
        &mut self,
        batch: &Batch,
        placement: &Placement,
    ) -> (Vec<Event>, LatticeWords, Vec<Outcome>) {
        let context = self.context.clone();
        let mut counts = batch.counts.clone();
        let timeline = Timeline::new(batch, placement, context.clock, &mut counts);
        let copy = |row| batch.row(&context.schema, row, timeline.n(row), timeline.life(row));
        let rows = || 0..batch.len();

        let (mut events, mut words) = (Vec::new(), LatticeWords::default());
        let survivors = self.survivors(batch, &timeline);
        if self.lattice.is_some() {
            (words.words, words.rows) =
                survivors.into_iter().map(|row| (u64::from(batch.nodes[row]), copy(row))).unzip();
        } else {
            events.extend(survivors.into_iter().map(|row| Event::Joins(Arc::new(copy(row)))));
        }
        if let Some(wanted) = &context.watched {
            let may_be_number = wanted.starts_with(|first: char| first.is_ascii_digit());
            let is_wanted = |&row: &usize| match batch.id(&context.schema, row) {
                [] => may_be_number && row_label(timeline.n(row), context.partitioned) == *wanted,
                id => id == wanted.as_bytes(),
            };
            events.extend(
                rows()
                    .filter(is_wanted)
                    .map(|row| Event::Watched(Arc::new(copy(row)), batch.statuses[row], None)),
            );
        }

        let skipped = rows().take(if context.keeps_rejects && !counts.skipped.is_empty() {
            usize::MAX
        } else {
            0
        });
        let skipped = skipped
            .filter(|&row| matches!(batch.statuses[row], RowStatus::Bad | RowStatus::Incomplete));
        let rejects = skipped
            .map(|row| (batch.block.origin.layout_id, batch.record(row).to_vec().into()))
            .collect();
        let mut outcomes = vec![Outcome::Counted(placement.partition, Box::new(counts), rejects)];
        if context.samples && batch.len() > 0 {
            let offers = rows()
                .filter(|&row| batch.statuses[row] == RowStatus::Ranked)
                .map(|row| (row, timeline.n(row), timeline.life(row).1));
            let drawn = self.sampler.draw(timeline.life(batch.len() - 1).0, offers);
            outcomes
                .push(Outcome::Sampled(drawn.into_iter().map(|row| Arc::new(copy(row))).collect()));
        }
        (events, words, outcomes)
    }

    /// The rows to send on, in input order.
    fn survivors(&mut self, batch: &Batch, timeline: &Timeline) -> Vec<usize> {
        let Context { schema, spec, clock, .. } = &*self.context;
        let keeps_ties = !matches!(spec.goal, Goal::Skyband { ties: Ties::First, .. });
        let is_kept = |admission| {
            admission == Admission::Kept || keeps_ties && admission == Admission::Duplicate
        };
        // A filtered row still replaces its predecessor.
        let takes_part = |status| {
            status == RowStatus::Ranked || schema.latest_by.is_some() && status != RowStatus::Bad
        };
        let candidates = (0..batch.len())
            .filter(|&row| takes_part(batch.statuses[row]) && timeline.is_ever_live(row));
        let is_uniform =
            batch.counts.filtered == 0 && batch.counts.skipped.is_empty() && clock.until.is_none();
        let mut survivors = Vec::new();
        match (&mut self.lattice, spec.sifting()) {
            (Some(lattice), _) if is_uniform => {
                lattice.filter(&batch.nodes, keeps_ties, |row| survivors.push(row))
            }
            (Some(lattice), _) => candidates.for_each(|row| {
                lattice.filter(&batch.nodes[row..=row], keeps_ties, |_| survivors.push(row))
            }),
            (None, None) => survivors.extend(candidates),
            (None, Some(reach)) if spec.removals == Removals::Expiry => {
                return self.window_survivors(batch, timeline, reach, candidates);
            }
            (None, Some(reach)) if is_uniform && schema.key.is_none() => {
                let filter = self
                    .filters
                    .entry(Box::default())
                    .or_insert_with(|| LocalFilter::new(spec.shape.clone(), reach));
                filter.filter(&batch.scores, |row, admission| {
                    survivors.extend(is_kept(admission).then_some(row))
                });
            }
            (None, Some(reach)) => survivors.extend(candidates.filter(|&row| {
                let key = batch.label(row, schema.key);
                if self.filters.len() < MAX_CACHED_KEYS && !self.filters.contains_key(key) {
                    self.filters.insert(key.into(), LocalFilter::new(spec.shape.clone(), reach));
                }
                self.filters
                    .get_mut(key)
                    .is_none_or(|filter| is_kept(filter.offer(batch.scores.vector(row))))
            })),
        }
        survivors
    }

    fn window_survivors(
        &self,
        batch: &Batch,
        timeline: &Timeline,
        reach: Depth,
        candidates: impl Iterator<Item = usize>,
    ) -> Vec<usize> {
        let life = |row: usize| {
            let (joins, expires) = timeline.life(row);
            Life { row: row as u32, joins, expires }
        };
        let mut by_key: HashMap<&[u8], Vec<Life>> = HashMap::default();
        match self.context.schema.key {
            None => _ = by_key.insert(&[], candidates.map(life).collect()),
            key => candidates
                .for_each(|row| by_key.entry(batch.label(row, key)).or_default().push(life(row))),
        }
        let (mut filter, mut keep) =
            (LocalFilter::new(self.context.spec.shape.clone(), reach), vec![false; batch.len()]);
        by_key.values_mut().for_each(|lives| filter.filter_window(&batch.scores, lives, &mut keep));
        (0..batch.len()).filter(|&row| keep[row]).collect()
    }
}
