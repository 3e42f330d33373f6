//! `--queries`: gives each block to the queries whose conditions its rows may pass, and filters it for each.
//!
//! A block has been placed once for all. Each form judges its rows as a job of one query would, and what
//! it finds is weighed in input order, on worker 0. The barriers that come of that say which queries end.

use std::cell::{Cell, LazyCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::{Broadcast, Map};

use super::candidates::Candidates;
use super::local_filter::{self, WindowFilters};
use super::rounds::at_barriers;
use super::sls;
use super::watermarks::{TimedBatch, reject};
use crate::doubts::evidence::Evidence;
use crate::doubts::unit_columns;
use crate::kernel::filter::rough_skyline::RoughSkyline;
use crate::kernel::plan::Filter;
use crate::kernel::sls::keyed::{ArrayBytes, KeyedBtg};
use crate::model::{Counts, Event, EventKind, QueryId, RowStatus, Tick, gather, quoted};
use crate::model::{Error, Ranked};
use crate::query::condition_index::ConditionIndex;
use crate::query::scored::ScoredBatch;
use crate::query::variant::RoughBatch;
use crate::query::view::SharedBlock;
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome, Round, RoundSummary};
use crate::runtime::queries::{Form, Queries, Standing, Standings};
use crate::runtime::stops::{Findings, Stops};

/// The streams that the later operators of all queries take.
pub struct Fanned<'scope> {
    pub events: StreamVec<'scope, Round, Event>,
    /// For entities, whose rows need not be copied.
    pub batches: StreamVec<'scope, Round, (QueryId, Rc<TimedBatch>)>,
    pub barriers: StreamVec<'scope, Round, Barrier>,
    pub summaries: StreamVec<'scope, Round, RoundSummary>,
    pub outcomes: StreamVec<'scope, Round, Outcome>,
}

/// What has come of a block. Each part has one taker.
#[derive(Default)]
struct Parts {
    events: Cell<Vec<Event>>,
    batches: Cell<Vec<(QueryId, Rc<TimedBatch>)>>,
    findings: Cell<Option<Findings>>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Testimony {
    Findings(Findings),
    Summary(Box<RoundSummary>),
}

pub fn fan_out<'scope>(
    batches: StreamVec<'scope, Round, Rc<TimedBatch>>,
    (barriers, summaries): (
        StreamVec<'scope, Round, Barrier>,
        StreamVec<'scope, Round, RoundSummary>,
    ),
    (queries, context): (&Arc<Queries>, &Arc<Context>),
    mut stops: Stops,
) -> Fanned<'scope> {
    let (standings, audiences, index, arrays) = Default::default();
    let mut state = FanOut {
        queries: queries.clone(),
        context: context.clone(),
        standings,
        audiences,
        index,
        arrays,
    };
    let (parts, counted) = at_barriers(
        "FanOut",
        (batches, Pipeline),
        barriers.clone(),
        move |batches, barrier, parts, outcomes| {
            // The same failure comes of weighing the round.
            if let Some(Ok(standings)) =
                barrier.roster.as_ref().map(|roster| state.queries.standings(roster))
            {
                state.renew(standings);
            }
            for batch in batches.into_iter().flatten() {
                // The rows count until they are sent on.
                let mut accounted = 0;
                match state.run(&batch, &mut accounted, outcomes) {
                    Ok(own) => parts.push(Rc::new(own)),
                    Err(error) => outcomes.push(Outcome::Failed(error)),
                }
                state.context.control.account(&mut accounted, 0);
            }
            true
        },
    );
    let findings = parts.clone().flat_map(|parts| parts.findings.take().map(Testimony::Findings));
    let testimonies =
        findings.concat(summaries.map(|summary| Testimony::Summary(Box::new(summary))));
    let (rounds, failed) = at_barriers(
        "Stops",
        (testimonies, Exchange::new(|_| 0)),
        barriers,
        move |testimonies: Vec<Vec<_>>, barrier, rounds, outcomes| {
            let (mut findings, mut summary) = (Vec::new(), None);
            for testimony in testimonies.into_iter().flatten() {
                match testimony {
                    Testimony::Findings(found) => findings.push(found),
                    Testimony::Summary(own) => summary = Some(*own),
                }
            }
            if let Some(mut summary) = summary {
                let mut barrier = barrier.clone();
                outcomes.extend(
                    stops.enter(findings, &mut barrier, &mut summary).err().map(Outcome::Failed),
                );
                rounds.push(Rc::new((Cell::new(barrier), Cell::new(summary))));
            }
            true
        },
    );
    Fanned {
        events: parts.clone().flat_map(|parts| parts.events.take()),
        batches: parts.flat_map(|parts| parts.batches.take()),
        barriers: rounds.clone().map(|round| round.0.take()).broadcast(),
        summaries: rounds.map(|round| round.1.take()),
        outcomes: counted.concat(failed),
    }
}

struct FanOut {
    queries: Arc<Queries>,
    context: Arc<Context>,
    standings: Arc<Standings>,
    /// The queries of each form.
    audiences: Vec<Vec<Member>>,
    index: ConditionIndex,
    arrays: ArrayBytes,
}

/// A query with its filters, which are only caches.
struct Member {
    standing: Arc<Standing>,
    rough: RoughSkyline,
    exact: Option<Box<(WindowFilters, Option<KeyedBtg>)>>,
}

impl FanOut {
    fn renew(&mut self, standings: Arc<Standings>) {
        let members = self.audiences.drain(..).flatten();
        let mut members: HashMap<_, _> =
            members.map(|member| (member.standing.named.id, member)).collect();
        let mut member = |standing: &Arc<Standing>| {
            members.remove(&standing.named.id).unwrap_or_else(|| Member {
                standing: standing.clone(),
                rough: RoughSkyline::default(),
                exact: None,
            })
        };
        self.audiences = standings
            .by_form()
            .into_iter()
            .map(|form| form.into_iter().map(&mut member).collect())
            .collect();
        self.index =
            self.queries.index(self.audiences.iter().map(|members| &*members[0].standing.form));
        self.standings = standings;
    }

    fn run(
        &mut self,
        whole: &TimedBatch,
        accounted: &mut usize,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<Parts, Error> {
        let (block, statuses) = (SharedBlock::new(whole.scored.clone()), &whole.scored.statuses);
        let is_offered = |&row: &u32| {
            statuses[row as usize] == RowStatus::Ranked
                || statuses[row as usize] == RowStatus::Filtered && self.context.plan.has_latest_by
        };
        let offered: Rc<[u32]> = (0..statuses.len() as u32).filter(is_offered).collect();
        let found = self
            .index
            .find(&block, &offered)
            .into_iter()
            .map(|(form, rows)| (form, Rc::from(rows)));
        let others = self
            .index
            .others
            .iter()
            .filter(|_| !offered.is_empty())
            .map(|&form| (form, offered.clone()));
        let times =
            whole.scored.times.iter().scan(None::<Tick>, |newest, &time| {
                Some(std::mem::replace(newest, time.max(*newest)))
            });
        let newest_before = Vec::from_iter(times);

        let (mut parts, mut forms, mut skipped, mut first_bad) =
            (Parts::default(), Vec::new(), Vec::new(), None);
        // The bytes of all events, and the query that has most of them.
        let (mut bytes, mut costliest) = (0, (0, 0));
        for (form, rows) in found.chain(others) {
            let members = &mut self.audiences[form as usize];
            let Some(first) = members
                .iter()
                .find(|member| !member.standing.named.has_ended())
                .map(|member| member.standing.clone())
            else {
                continue;
            };
            let Form { schema, places, context, .. } = &*first.form;
            let mut scored = ScoredBatch::new(schema, block.view(rows.clone(), places));
            scored.times = gather(&whole.scored.times, &rows[..scored.len()]);
            scored.unit_columns =
                unit_columns::of_query(&whole.scored.unit_columns, schema, places);
            let evidence = Evidence::of(&scored, context.rules(schema), true)
                .of_some(&rows, (statuses.len(), &newest_before));
            let counts = &mut scored.batch.counts;
            forms.push((first.named.id, evidence, std::mem::take(&mut counts.preferences)));
            if !counts.skipped.is_empty() {
                first_bad = first_bad.or(counts
                    .first_bad
                    .take()
                    .map(|bad| format!("for the query {}, {bad}", quoted(&*first.named.name))));
                let is_skipped = |(_, status): &(&u32, &RowStatus)| {
                    matches!(status, RowStatus::Bad | RowStatus::Incomplete)
                };
                skipped.extend(
                    rows.iter().zip(&scored.statuses).filter(is_skipped).map(|(&row, _)| row),
                );
            }
            let batch = Rc::new(whole.part(scored, rows, context));
            let rough = LazyCell::new(|| batch.scored.rough(schema));
            for member in members.iter_mut().filter(|member| !member.standing.named.has_ended()) {
                let (query, events) = (member.standing.named.id, parts.events.get_mut());
                if context.plan.has_entities && !context.plan.has_latest_by {
                    parts.batches.get_mut().push((query, batch.clone()));
                    continue;
                }
                let before = events.len();
                member.filter(
                    &batch,
                    first.form.is_screened().then(|| &*rough),
                    &self.arrays,
                    events,
                );
                let own: usize = events[before..]
                    .iter()
                    .map(|event| size_of::<Event>() + event.row.size())
                    .sum();
                (bytes, costliest) = (bytes + own, costliest.max((own, query)));
                context
                    .account_in_steps(accounted, bytes)
                    .map_err(|error| self.standings.blame(error, Some(costliest), context))?;
            }
        }
        if !skipped.is_empty() {
            skipped.sort_unstable();
            skipped.dedup();
            let rejects = skipped
                .iter()
                .filter(|_| self.context.keeps_rejects)
                .map(|&row| reject(&whole.scored, row as usize))
                .collect();
            let counts =
                Counts { skipped_by_some: skipped.len() as u64, first_bad, ..Counts::default() };
            outcomes.push(Outcome::Counted(
                whole.partition(),
                Box::new(counts),
                [rejects, Vec::new()],
            ));
        }
        let batch = &whole.scored.batch;
        parts.findings.set(Some(Findings {
            partition: whole.partition(),
            layout: batch.layout,
            present: batch.counts.present.clone(),
            forms,
        }));
        Ok(parts)
    }
}

impl Member {
    /// Appends the rows of its form's `batch` that may matter to it.
    fn filter(
        &mut self,
        batch: &TimedBatch,
        rough: Option<&RoughBatch>,
        arrays: &ArrayBytes,
        events: &mut Vec<Event>,
    ) {
        let Standing { named, form, variant, .. } = &*self.standing;
        let event = |row| Event { row, kind: EventKind::Arrives, query: named.id };
        if let Some(rough) = rough {
            let rows = self.rough.filter(
                &rough.axes(&form.schema, variant),
                &rough.ranked,
                !form.context.tracks_changes,
            );
            if rows.is_empty() {
                return;
            }
            // Where many rows tie, or the skyline is large, it takes an exact filter.
            if rows.len() <= 8 * self.rough.len() + 32 {
                let scores = batch.scored.scores_of(variant, &rows);
                return events.extend(
                    rows.iter()
                        .enumerate()
                        .map(|(at, &row)| event(batch.copy_scored(row as usize, (&scores, at)))),
                );
            }
        }
        let own = (!variant.is_empty()).then(|| {
            batch.with_scores(
                batch.scored.scores_of(variant, &Vec::from_iter(0..batch.scored.len() as u32)),
            )
        });
        let (batch, (windows, btgs)) =
            (own.as_ref().unwrap_or(batch), &mut **self.exact.get_or_insert_default());
        let rows = match &form.context.plan.filter {
            _ if batch.scored.len() == 0 => Vec::new(),
            Filter::Sls(domain) => sls::survivors(
                batch,
                btgs.get_or_insert_with(|| KeyedBtg::new(domain.clone(), arrays.clone())),
            ),
            _ => local_filter::survivors(batch, windows),
        };
        events.extend(rows.into_iter().map(|row| event(batch.copy(row))));
    }
}
