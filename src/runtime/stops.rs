//! Decides which of many queries end, and after which report.
//!
//! A query ends when it leaves the roster, or when it meets an error that would end a job with that query alone. For
//! example, if a CSV input has no column `price`, the query `price min` stops with a warning and the other queries go
//! on.
//!
//! Errors are tracked for each *cohort*: the queries of one form that began together, and so have seen the same values.
//! Stops at a limit such as `--max-state` are decided in `overload.rs`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::context::Context;
use super::messages::{Barrier, Findings, Placement, Refusal, RoundSummary};
use super::queries::{Kind, Queries, Role, StandingQueries, StandingQuery};
use crate::checkpoint::state::{Cohort, QueryProgress};

use crate::doubts::fields::{check_kinds, check_spelling};
use crate::doubts::times;
use crate::doubts::verdict::{Notes, Past};
use crate::model::{
    Counts, EARLIEST, Error, LayoutId, Observed, Passes, QueryId, Suspect, Tick, counted, quoted,
    watermark,
};
use crate::source::block::Origin;
use crate::source::decoding::columns::check_distinct;

/// A query gets a warning if none of this many rows of a live input has had a field that the query needs.
const ABSENT_FIELD_ROWS: u64 = 1000;

#[derive(Default)]
pub struct Stops {
    is_timed: bool,
    is_live: bool,
    progress: QueryProgress,
    standings: Arc<StandingQueries>,
    /// The queries of each cohort that has not stopped. A pool is a cohort by itself.
    running: BTreeMap<QueryId, Vec<Arc<StandingQuery>>>,
    /// The cohorts that share the scoring of a block, by their `Kind` and by whether they get replayed blocks.
    cohorts: HashMap<(Kind, bool), Vec<QueryId>>,
    /// The cohorts to check for a sentinel, such as -9999 for "no reading", in the next `follow_sentinels`.
    doubted: BTreeSet<QueryId>,
    /// The cohorts not yet checked for absent fields, each after the number of rows read before it began.
    unchecked: BTreeSet<(u64, QueryId)>,
    origins: HashMap<LayoutId, Arc<Origin>>,
    last_origin: Option<Arc<Origin>>,
    /// The layouts whose columns have been checked against the present roster.
    checked: HashSet<LayoutId>,
    /// The tick up to which reports had been made at the end of the previous round.
    closed: Tick,
    rows: u64,
    stopped: Vec<Arc<StandingQuery>>,
    /// The queries that had stopped before the checkpoint, each group with its error. They are announced in the first
    /// round without a new roster, so that no warning names a query that the user has since fixed or removed.
    inherited: Vec<(Vec<Arc<StandingQuery>>, String)>,
}

/// Where the stops, warnings and suspects of the present round are collected.
struct Round<'a> {
    barrier: &'a mut Barrier,
    warnings: &'a mut Vec<String>,
    suspects: &'a mut Vec<(u64, Suspect)>,
}

fn names(standings: &[Arc<StandingQuery>]) -> String {
    queries_named(standings.iter().map(|standing| &*standing.named.name))
}

pub fn queries_named<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(names.map(quoted));
    format!("the {} {}", if names.len() == 1 { "query" } else { "queries" }, names.join(", "))
}

impl Stops {
    /// Starts from `progress`, with reports made up to the tick `closed` and with `rows` rows read.
    pub fn new(context: &Context, progress: QueryProgress, closed: Tick, rows: u64) -> Stops {
        let (is_timed, is_live) = (context.clock.timed, context.is_live());
        Stops { is_timed, is_live, progress, closed, rows, ..Stops::default() }
    }

    /// Adds the queries that end in this round to the sequencer's `barrier` and `summary`. `findings` has one entry for
    /// each of the barrier's placements, in the same order.
    pub fn enter(
        &mut self,
        queries: &Queries,
        findings: Vec<Findings>,
        barrier: &mut Barrier,
        summary: &mut RoundSummary,
    ) -> Result<(), Error> {
        self.origins
            .extend(summary.origins.iter().map(|origin| (origin.layout_id, origin.clone())));
        let mut placements = std::mem::take(&mut barrier.placements);
        let pools = match barrier.roster {
            Some(_) => BTreeSet::from_iter(self.standings.shared.keys().copied()),
            None => BTreeSet::new(),
        };
        let RoundSummary { warnings, suspects, .. } = summary;
        let round = &mut Round { barrier, warnings, suspects };
        if let Some(roster) = &round.barrier.roster {
            self.renew(queries.standings(roster)?, round);
        } else {
            for (mut members, failure) in std::mem::take(&mut self.inherited) {
                members.retain(|standing| self.standings.get(standing.named.id).is_some());
                self.announce(members, &failure, round);
            }
        }
        for (found, placement) in findings.into_iter().zip(&mut placements) {
            self.weigh(found, placement, round);
        }
        round.barrier.placements = placements;
        self.rows = summary.rows.iter().map(|(_, read)| read).sum();
        self.follow_sentinels(summary.shows_all, round);
        self.check_fields(round.barrier.last == Some(0) && summary.failure.is_none(), round);

        self.closed = barrier.closed;
        barrier.withheld.sort_unstable();
        summary.ends.clone_from(&barrier.ends);
        summary.ends.retain(|(query, _)| {
            !pools.contains(query) && !self.standings.shared.contains_key(query)
        });
        if let Some(progress) = &mut summary.checkpoint {
            progress.queries = Some(self.progress.clone());
        }
        if barrier.finish {
            let stopped = self.stopped.iter().map(|standing| &standing.named.name);
            summary.stopped = stopped.chain(&self.progress.roster.bad_lines).cloned().collect();
        }
        Ok(())
    }

    /// Switches to the queries of a new roster, and ends those that the roster no longer has.
    fn renew(&mut self, standings: Arc<StandingQueries>, round: &mut Round) {
        let running = self.running.values().flatten().map(|standing| standing.named.id);
        let gone = running.filter(|&query| standings.get(query).is_none());
        round.barrier.ends.extend(gone.map(|query| (query, self.closed)));
        self.stopped.retain(|standing| standings.get(standing.named.id).is_some());
        let before = std::mem::take(&mut self.running);
        (self.cohorts, self.checked) = Default::default();
        let pools = standings.shared.values().filter(|standing| standing.role == Role::Pool);
        for standing in standings.all.iter().chain(pools) {
            self.running.entry(standing.named.cohort).or_default().push(standing.clone());
        }
        self.progress.cohorts.retain(|cohort, _| self.running.contains_key(cohort));
        for cohort in Vec::from_iter(self.running.keys().copied()) {
            let first = self.running[&cohort][0].clone();
            let unseen = || Cohort { rows_before: self.rows, ..Cohort::default() };
            let seen = self.progress.cohorts.entry(cohort).or_insert_with(unseen);
            let (id, roster) = (first.named.id, &standings.roster);
            if roster.waiting.contains(&id) && seen.failure.is_none() {
                // Reset the cohort: a checkpoint may have been taken in the middle of its replay, which now restarts.
                *seen = unseen();
            } else if first.named.pool.is_none() {
                self.cohorts
                    .entry((first.kind(), roster.replaying.contains(&id)))
                    .or_default()
                    .push(cohort);
            }
            match seen.failure.clone() {
                _ if before.contains_key(&cohort) => {}
                Some(_) if self.standings.get(first.named.id).is_some() => {
                    _ = self.running.remove(&cohort)
                }
                // The cohort stopped before the checkpoint.
                Some(failure) => {
                    let members = self.end(cohort, EARLIEST, round);
                    self.inherited.push((members, failure));
                }
                None => {
                    self.unchecked.insert((seen.rows_before, cohort));
                    self.doubted.insert(cohort);
                }
            }
        }
        (self.progress.roster, self.standings) = (standings.roster.clone(), standings.clone());
        // A query may have joined a pool just as the pool failed.
        for pool in &standings.roster.pools {
            if let Some(failure) = self.progress.cohorts[&pool.id].failure.clone() {
                self.stop_subscribers(pool.id, self.closed, &failure, round);
            }
        }
    }

    /// Ends a cohort after its reports up to `closed`, and returns its queries.
    fn end(&mut self, cohort: QueryId, closed: Tick, round: &mut Round) -> Vec<Arc<StandingQuery>> {
        let members = self.running.remove(&cohort).unwrap_or_default();
        let closed = closed.min(round.barrier.closed).max(self.closed);
        round.barrier.ends.extend(members.iter().map(|standing| (standing.named.id, closed)));
        members
    }

    /// Ends a cohort because of `failure`, together with its subscribers if it is a pool. Warns the user, and records
    /// the failure for checkpoints.
    fn stop(&mut self, cohort: QueryId, closed: Tick, failure: &dyn Display, round: &mut Round) {
        if self.running.contains_key(&cohort) {
            let (members, failure) = (self.end(cohort, closed, round), failure.to_string());
            for standing in &members {
                let _ = standing.named.cause.set(failure.as_str().into());
            }
            self.announce(members, &failure, round);
            self.stop_subscribers(cohort, closed, &failure, round);
            let failed = Cohort { failure: Some(failure), ..Cohort::default() };
            self.progress.cohorts.insert(cohort, failed);
        }
    }

    fn stop_subscribers(&mut self, pool: QueryId, closed: Tick, failure: &str, round: &mut Round) {
        for standing in self.standings.clone().subscribers(pool) {
            self.stop(standing.named.cohort, closed, &failure, round);
        }
    }

    fn announce(&mut self, mut members: Vec<Arc<StandingQuery>>, failure: &str, round: &mut Round) {
        members.retain(|standing| standing.role == Role::Query);
        if !members.is_empty() {
            round.warnings.push(format!("stopping {}: {failure}", names(&members)));
            self.stopped.extend(members);
        }
    }

    fn weigh(&mut self, found: Findings, placement: &mut Placement, round: &mut Round) {
        let Placement { partition, rows_before, lateness, floor, .. } = *placement;
        let (newest, is_timed) =
            (placement.newest_before.as_ref().map(|newest| newest.time), self.is_timed);
        // The tick that is closed after the block's first `rows` rows, the newest of which has `time`.
        let closed = |rows: u64, time: Option<Tick>| match is_timed {
            true => watermark(newest.max(time), lateness) - 1,
            false => (rows_before + rows).into(),
        };
        let present = &mut self.progress.present;
        present.resize(present.len().max(found.present.len()), false);
        present.iter_mut().zip(&found.present).for_each(|(all, own)| *all |= own);
        self.last_origin = self.origins.get(&found.layout).cloned();
        if placement.rows > 0
            && let Some(origin) = self.last_origin.clone()
            && self.checked.insert(found.layout)
        {
            let fault = |(&cohort, members): (&QueryId, &Vec<Arc<StandingQuery>>)| {
                let (form, paths) = (&members[0].form, origin.layout.format().names());
                let error = match (found.needs_columns, found.doubts_names) {
                    _ if members[0].role == Role::Pool => return None,
                    (true, _) => match self.absence(cohort, &found.present) {
                        Some(absent) => Error::usage(format!("there is no column {absent}")),
                        None => (form.schema.needed(&[]).into_iter()).find_map(|field| {
                            check_distinct(paths, &form.schema.fields[field].name).err()
                        })?,
                    },
                    (_, true) if self.progress.cohorts[&cohort].rows_before == self.rows => form
                        .lacking(&self.progress.present)
                        .into_iter()
                        .find_map(|field| check_spelling(paths, &form.schema, field).err())?,
                    _ => return None,
                };
                Some((cohort, error.at(origin.place.clone())))
            };
            for (cohort, error) in Vec::from_iter(self.running.iter().filter_map(fault)) {
                self.stop(cohort, closed(0, None), &error, round);
            }
        }
        for (query, evidence, observed) in found.forms {
            let Some(first) = self.standings.get(query).cloned() else { continue };
            let cohorts = self.cohorts.get(&(first.kind(), placement.is_replayed));
            let (form, cohorts) = (&first.form, cohorts.cloned().unwrap_or_default());
            let copies = std::iter::repeat_n((evidence, observed), cohorts.len());
            for ((mut evidence, observed), cohort) in copies.zip(cohorts) {
                let seen = self.progress.cohorts.get_mut(&cohort);
                let Some(seen) = seen.filter(|seen| seen.failure.is_none()) else { continue };
                let standing = times::SplitProgress {
                    newest: [newest; 2],
                    lateness,
                    floor,
                    now: None,
                    holds_early_rows: false,
                };
                let past = Past {
                    partition,
                    rows: rows_before,
                    standing,
                    units: &mut seen.units,
                    passes: &mut Passes::default(),
                    shared: Some(&placement.verdict),
                };
                let notes = Notes { warnings: round.warnings, suspects: round.suspects };

                let verdict =
                    seen.doubts.weigh(&mut evidence, past, form.context.rules(&form.schema), notes);
                if !verdict.refused.is_empty() {
                    let rows = verdict.refused.into_keys().map(|row| row as u32).collect();
                    let refusal = Refusal { rows, error: verdict.first_refusal };
                    placement.refusals.insert(cohort, refusal);
                }
                seen.preferences.resize(observed.len(), Observed::default());
                seen.preferences.iter_mut().zip(observed).for_each(|(all, later)| {
                    all.absorb(Observed { first_score: None, first: None, ..later })
                });
                let sentinel = seen.doubts.sentinel(&form.schema, self.is_live);
                if let Some(error) = evidence.failure {
                    let closed = closed(evidence.rows, evidence.newest.map(|newest| newest.time));
                    // If a report that shows the sentinel was due, the sentinel's error wins over the later bad row's.
                    match sentinel {
                        Some((due, error)) if due <= closed => {
                            self.stop(cohort, due - 1, &error, round)
                        }
                        _ => self.stop(cohort, closed, &error, round),
                    }
                } else if sentinel.is_some() {
                    self.doubted.insert(cohort);
                }
            }
        }
    }

    /// Stops the cohorts whose results would show a sentinel.
    fn follow_sentinels(&mut self, shows_all: bool, round: &mut Round) {
        for cohort in std::mem::take(&mut self.doubted) {
            let Some(members) = self.running.get(&cohort) else { continue };
            let doubts = &self.progress.cohorts[&cohort].doubts;
            match doubts.sentinel(&members[0].form.schema, self.is_live) {
                // The rows that are still to be replayed may settle the doubt.
                Some(_) if self.standings.roster.is_behind(members[0].named.id) => {
                    _ = self.doubted.insert(cohort)
                }
                Some((due, error)) if due <= round.barrier.closed || shows_all => {
                    self.stop(cohort, due - 1, &error, round)
                }
                Some(_) => {
                    let all = members.iter().chain(self.standings.subscribers(cohort));
                    round.barrier.withheld.extend(all.map(|standing| standing.named.id));
                    self.doubted.insert(cohort);
                }
                None => {}
            }
        }
    }

    /// Warns about fields that no row of a live input has had. Once the input `has_ended`, stops the queries that need
    /// a field that no row had, or that fail `check_kinds`.
    fn check_fields(&mut self, has_ended: bool, round: &mut Round) {
        while let Some(&(before, cohort)) = self.unchecked.first()
            && before + ABSENT_FIELD_ROWS <= self.rows
        {
            self.unchecked.pop_first();
            let is_live = self.last_origin.as_ref().is_some_and(|origin| origin.live);
            if is_live && let Some(field) = self.absence(cohort, &self.progress.present) {
                let queries = names(&self.running[&cohort]);
                round.warnings.push(format!("for {queries}, no row so far has the field {field}"));
            }
        }
        if !has_ended {
            return;
        }
        for cohort in Vec::from_iter(self.running.keys().copied()) {
            let Some(members) = self.running.get(&cohort) else { continue };
            let (form, seen) = (&members[0].form, &self.progress.cohorts[&cohort]);
            let counts = Counts { preferences: seen.preferences.clone(), ..Counts::default() };
            let error = match self.absence(cohort, &self.progress.present) {
                Some(field) if self.rows > seen.rows_before => {
                    let rows = counted(self.rows - seen.rows_before, "row");
                    Error::usage(format!("none of {rows} has the field {field}"))
                }
                _ if let Err(error) = check_kinds(&form.schema, &counts) => error,
                _ => continue,
            };
            self.stop(cohort, round.barrier.closed, &error, round);
        }
    }

    /// If a cohort needs a field that is not `present`, returns the field's name and advice, for an error message.
    fn absence(&self, cohort: QueryId, present: &[bool]) -> Option<String> {
        let form =
            &self.running.get(&cohort)?.first().filter(|first| first.role == Role::Query)?.form;
        let (schema, field) = (&form.schema, *form.lacking(present).first()?);
        let name = &schema.fields[field].name;
        let format = self.last_origin.as_ref().map(|origin| origin.layout.format());
        let advice = format.and_then(|own| own.advice(name, &schema.fields, self.rows.max(2)));
        let advice = schema.fields.advice(field, advice.unwrap_or_default());
        Some(format!("{}; {advice}", quoted(name)))
    }
}
