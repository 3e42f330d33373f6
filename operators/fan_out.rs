//! `--queries`: gives each block to the queries whose conditions its rows may pass, and filters it for each.
//!
//! A block has been placed once for all. Each form judges its rows as a job of one query would, and what
//! it finds is weighed in input order, on worker 0. The barriers that come of that say which queries end.
//!
//! On a live input with `--on-error skip`, they also say which rows a query skips. Such a row must not reach
//! the query's filter, where it would hide others. So there, a first pass only judges, and a second one filters.

use std::cell::{Cell, LazyCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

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
use crate::doubts::evidence::{Circumstances, Evidence};
use crate::doubts::unit_columns;
use crate::kernel::filter::local_filter::segments;
use crate::kernel::filter::rough_skyline::RoughSkyline;
use crate::kernel::plan::Filter;
use crate::kernel::sls::keyed::{ArrayBytes, KeyedBtg};
use crate::model::LayoutId;
use crate::model::{Counts, Event, EventKind, QueryId, RowStatus, Tick, gather, quoted};
use crate::model::{Error, Ranked};
use crate::query::condition_index::ConditionIndex;
use crate::query::scored::ScoredBatch;
use crate::query::variant::RoughBatch;
use crate::query::view::SharedBlock;
use crate::runtime::context::Context;
use crate::runtime::messages::{Barrier, Outcome, Refusal, Round, RoundSummary};
use crate::runtime::queries::{Form, Queries, Standing, Standings};
use crate::runtime::stops::{Findings, Stops};
use crate::source::settings::BlockSize;

/// After this long, other operators get a turn: the other workers wait for what those have to pass on.
const TURN: Duration = Duration::from_millis(4);

/// What the rows kept of one block may take, unless the job holds much anyway.
const ROOM: usize = 32 << 20;
/// About what a row adds to an entity.
const PARTIAL_BYTES: usize = 64;

/// The streams that the later operators of all queries take.
pub struct Fanned<'scope> {
    pub events: StreamVec<'scope, Round, Event>,
    /// For entities, whose rows need not be copied.
    pub batches: StreamVec<'scope, Round, (QueryId, Rc<TimedBatch>)>,
    pub barriers: StreamVec<'scope, Round, Barrier>,
    pub summaries: StreamVec<'scope, Round, RoundSummary>,
    pub outcomes: StreamVec<'scope, Round, Outcome>,
}

/// What has come of a turn. Each part has one taker.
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
    (queries, context, block_size): (&Arc<Queries>, &Arc<Context>, &Arc<BlockSize>),
    (mut stops, skips_doubts): (Stops, bool),
) -> Fanned<'scope> {
    let pass = |role, barriers| {
        let (standings, audiences, index, arrays, tasks) = Default::default();
        let (queries, context, block_size) = (queries.clone(), context.clone(), block_size.clone());
        let mut state = FanOut {
            role,
            queries,
            block_size,
            context,
            standings,
            audiences,
            index,
            arrays,
            tasks,
        };
        at_barriers(
            "FanOut",
            (batches.clone(), Pipeline),
            barriers,
            move |batches, barrier, parts, outcomes| {
                state.turn(batches.into_iter().flatten(), barrier, parts, outcomes)
            },
        )
    };
    let (mut parts, mut counted) =
        pass(if skips_doubts { Role::Judges } else { Role::Both }, barriers.clone());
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
    let barriers = rounds.clone().map(|round| round.0.take()).broadcast();
    if skips_doubts {
        (parts, counted) = pass(Role::Filters, barriers.clone());
    }
    Fanned {
        events: parts.clone().flat_map(|parts| parts.events.take()),
        batches: parts.flat_map(|parts| parts.batches.take()),
        barriers,
        summaries: rounds.map(|round| round.1.take()),
        outcomes: counted.concat(failed),
    }
}

/// What a pass over the blocks does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Judges,
    Filters,
    Both,
}

struct FanOut {
    role: Role,
    queries: Arc<Queries>,
    context: Arc<Context>,
    block_size: Arc<BlockSize>,
    standings: Arc<Standings>,
    audiences: Vec<Audience>,
    index: ConditionIndex,
    arrays: ArrayBytes,
    tasks: VecDeque<Task>,
}

/// The queries of one form.
struct Audience {
    members: Vec<Member>,
    /// The last layout with columns, and whether it has theirs.
    checked: Option<(LayoutId, bool)>,
}

/// A block that has yet to meet some queries.
struct Task {
    whole: Rc<TimedBatch>,
    block: Rc<SharedBlock>,
    /// For each row, the newest time before it.
    newest_before: Vec<Option<Tick>>,
    /// The forms that are still to judge it, each with its rows, and the members that those are for.
    forms: VecDeque<(u32, Rc<[u32]>, Range<usize>)>,
    judged: Option<Judged>,
    findings: Findings,
    skipped: Vec<u32>,
    first_bad: Option<String>,
    /// The size of the rows sent on, which wait for the end of the round; and the query that has most.
    bytes: usize,
    accounted: usize,
    costliest: (usize, QueryId),
}

/// The batch of a form, and those of its members that are still to filter it.
struct Judged {
    form: usize,
    batch: Rc<TimedBatch>,
    rough: Option<RoughBatch>,
    members: Range<usize>,
}

/// A query with its filters, which are only caches.
struct Member {
    standing: Arc<Standing>,
    rough: RoughSkyline,
    exact: Option<Box<(WindowFilters, Option<KeyedBtg>)>>,
}

impl FanOut {
    /// Takes in the `batches` of a round, and works for one turn. Returns whether the round is done.
    fn turn(
        &mut self,
        batches: impl Iterator<Item = Rc<TimedBatch>>,
        barrier: &Barrier,
        parts: &mut Vec<Rc<Parts>>,
        outcomes: &mut Vec<Outcome>,
    ) -> bool {
        let roster = barrier.roster.as_ref().filter(|_| self.tasks.is_empty());
        // The same failure comes of weighing the round.
        if let Some(Ok(standings)) = roster.map(|roster| self.queries.standings(roster)) {
            self.renew(standings);
        }
        batches.for_each(|batch| self.take_in(batch, &barrier.refusals));
        let mut own = Parts::default();
        if let Err(error) = self.run(&mut own, outcomes) {
            outcomes.push(Outcome::Failed(error));
            (self.tasks, self.index, self.audiences) = Default::default();
        }
        parts.push(Rc::new(own));
        self.tasks.is_empty()
    }

    fn renew(&mut self, standings: Arc<Standings>) {
        let members = self.audiences.drain(..).flat_map(|audience| audience.members);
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
            .map(|form| Audience {
                members: form.into_iter().map(&mut member).collect(),
                checked: None,
            })
            .collect();
        self.index = self
            .queries
            .index(self.audiences.iter().map(|audience| &*audience.members[0].standing.form));
        self.standings = standings;
    }

    fn take_in(&mut self, whole: Rc<TimedBatch>, refusals: &[Refusal]) {
        let ScoredBatch { statuses, times, batch, needs_columns, doubts_names, .. } =
            &*whole.scored;
        let is_offered = |&row: &u32| {
            statuses[row as usize] == RowStatus::Ranked
                || statuses[row as usize] == RowStatus::Filtered && self.context.plan.has_latest_by
        };
        let (block, offered): (_, Rc<[u32]>) = (
            SharedBlock::new(whole.scored.clone()),
            (0..statuses.len() as u32).filter(is_offered).collect(),
        );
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
        let refusals = refusals.iter().filter(|refusal| refusal.partition == whole.partition());
        let refusals: HashMap<_, _> = refusals.map(|refusal| (refusal.cohort, refusal)).collect();
        let (mut forms, mut skipped, mut first_bad) = (VecDeque::new(), Vec::new(), None);
        for (form, rows) in found.chain(others) {
            let (members, mut start) = (&self.audiences[form as usize].members, 0);
            if refusals.is_empty() {
                forms.push_back((form, rows, 0..members.len()));
                continue;
            }
            for cohort in
                members.chunk_by(|a, b| a.standing.named.cohort == b.standing.named.cohort)
            {
                let (named, mut rows) = (&cohort[0].standing.named, rows.clone());
                if let Some(Refusal { rows: refused, error, .. }) = refusals.get(&named.cohort) {
                    rows = rows
                        .iter()
                        .copied()
                        .filter(|row| refused.binary_search(row).is_err())
                        .collect();
                    skipped.extend(refused);
                    let told = |error| format!("for the query {}, {error}", quoted(&*named.name));
                    first_bad = first_bad.or_else(|| error.as_ref().map(told));
                }
                forms.push_back((form, rows, start..start + cohort.len()));
                start += cohort.len();
            }
        }
        self.tasks.push_back(Task {
            newest_before: times
                .iter()
                .scan(None, |newest, &time| Some(std::mem::replace(newest, time.max(*newest))))
                .collect(),
            forms,
            judged: None,
            findings: Findings {
                partition: whole.partition(),
                layout: batch.layout,
                present: batch.counts.present.clone(),
                needs_columns: *needs_columns,
                doubts_names: *doubts_names,
                forms: Vec::new(),
            },
            skipped,
            first_bad,
            bytes: 0,
            accounted: 0,
            costliest: (0, 0),
            block,
            whole,
        });
    }

    /// Works on the first task for one turn.
    fn run(&mut self, parts: &mut Parts, outcomes: &mut Vec<Outcome>) -> Result<(), Error> {
        let (Some(task), started) = (self.tasks.front_mut(), Instant::now()) else { return Ok(()) };
        for step in 1_usize.. {
            if step.is_multiple_of(16) && started.elapsed() > TURN {
                return Ok(());
            }
            if let Some(Judged { form, batch, rough, members }) = &mut task.judged
                && let Some(member) = members.next()
            {
                let (member, events) =
                    (&mut self.audiences[*form].members[member], parts.events.get_mut());
                let (query, before, plan) =
                    (member.standing.named.id, events.len(), &self.context.plan);
                let own = if member.standing.named.has_ended() {
                    0
                } else if plan.has_entities && !plan.has_latest_by {
                    parts.batches.get_mut().push((query, batch.clone()));
                    PARTIAL_BYTES * batch.scored.len()
                } else {
                    member.filter(batch, rough.as_ref(), &self.arrays, events);
                    events[before..].iter().map(|event| size_of::<Event>() + event.row.size()).sum()
                };
                (task.bytes, task.costliest) = (task.bytes + own, task.costliest.max((own, query)));
                let accounted = self.context.account_in_steps(&mut task.accounted, task.bytes);
                accounted.map_err(|error| {
                    self.standings.blame(error, Some(task.costliest), &self.context)
                })?;
            } else if let Some((form, rows, members)) = task.forms.pop_front() {
                task.judge(
                    (form as usize, members),
                    &mut self.audiences[form as usize],
                    rows,
                    self.role,
                );
            } else {
                break;
            }
        }
        let Some(Task { whole, findings, mut skipped, first_bad, mut accounted, bytes, .. }) =
            self.tasks.pop_front()
        else {
            return Ok(());
        };
        parts.findings.set(Some(findings));
        if self.role == Role::Judges {
            return Ok(());
        }
        let (held, limit) =
            (self.context.control.account(&mut accounted, 0), self.context.plan.limits.max_bytes);
        self.block_size.adapt(
            whole.scored.size,
            bytes,
            ROOM.max(held / 4).min(limit.saturating_sub(held) / 16),
        );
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
        Ok(())
    }
}

impl Task {
    /// Scores some `rows` for a form, unless all its queries have ended or are about to.
    fn judge(
        &mut self,
        (position, members): (usize, Range<usize>),
        audience: &mut Audience,
        rows: Rc<[u32]>,
        role: Role,
    ) {
        let Some(first) = audience.members[members.clone()]
            .iter()
            .map(|member| &member.standing)
            .find(|standing| !standing.named.has_ended())
        else {
            return;
        };
        let (form @ Form { schema, places, context, .. }, all) = (&*first.form, &self.whole.scored);
        if all.needs_columns {
            audience.checked.take_if(|(layout, _)| *layout != all.batch.layout);
            if !audience
                .checked
                .get_or_insert_with(|| {
                    (all.batch.layout, form.lacking(&all.batch.counts.present).is_empty())
                })
                .1
            {
                return;
            }
        }
        let mut scored = ScoredBatch::new(schema, self.block.view(rows.clone(), places));
        scored.times = gather(&all.times, &rows[..scored.len()]);
        if role != Role::Filters {
            scored.unit_columns = unit_columns::of_query(&all.unit_columns, schema, places);
            let evidence = Evidence::of(&scored, context.rules(schema), Circumstances::default())
                .of_some(&rows, (all.len(), &self.newest_before));
            let observed = std::mem::take(&mut scored.batch.counts.preferences);
            self.findings.forms.push((first.named.id, evidence, observed));
        }
        if role == Role::Judges {
            return;
        }
        self.whole.key_spellings.iter().for_each(|spellings| scored.respell(spellings));
        let counts = &mut scored.batch.counts;
        if !counts.skipped.is_empty() {
            let own = || {
                Some(format!(
                    "for the query {}, {}",
                    quoted(&*first.named.name),
                    counts.first_bad.take()?
                ))
            };
            self.first_bad = self.first_bad.take().or_else(own);
            let is_skipped = |(_, status): &(&u32, &RowStatus)| {
                matches!(status, RowStatus::Bad | RowStatus::Incomplete)
            };
            self.skipped
                .extend(rows.iter().zip(&scored.statuses).filter(is_skipped).map(|(&row, _)| row));
        }
        let (batch, is_windowed) =
            (Rc::new(self.whole.part(scored, rows, context)), context.clock.window.is_some());
        let segments =
            || is_windowed.then(|| segments(batch.scored.len(), |row| batch.life(row)).collect());
        let rough = (form.is_screened() && batch.is_ordered())
            .then(|| batch.scored.rough(schema, segments()));
        self.judged = Some(Judged { form: position, batch, rough, members });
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
        let passed = rough.and_then(|rough| {
            let axes = rough.axes(&form.schema, variant);
            match &rough.segments {
                Some(segments) => RoughSkyline::filter_window(&axes, &rough.ranked, segments),
                None => {
                    self.rough.filter(&axes, &rough.ranked, !form.context.output.tracks_changes())
                }
            }
        });
        if let Some(rows) = passed {
            let scores = LazyCell::new(|| batch.scored.scores_of(variant, &rows));
            return events.extend(
                rows.iter()
                    .enumerate()
                    .map(|(at, &row)| event(batch.copy_scored(row as usize, (&scores, at)))),
            );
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
