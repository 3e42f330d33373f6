//! A job's present queries, as process 0 holds them: their ids, their pools, and which of them lack their history.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;

use super::pools::Pools;
use super::query_file::News;
use super::query_lines::{Line, QUOTES};
use crate::checkpoint::state::QueryProgress;
use crate::model::{Error, QueryId, quoted};
use crate::query::demand::{Asked, MESSAGE_FIELDS};
use crate::query::preferences::Query;
use crate::query::roster::{Named, Roster, SHARED_TABLE};
use crate::query::variant::Variant;
use crate::runtime::context::Context;
use crate::runtime::messages::SourceEvent;
use crate::runtime::queries::{Form, Queries, Role, Standing, Standings};
use crate::source::delivery::Delivery;

/// What a process holds for a query and for a form, apart from their rows; and what a form takes for each byte of
/// its texts, as expressions and in the index of conditions.
const QUERY_BYTES: usize = 1200;
const FORM_BYTES: usize = 5000;
const TEXT_BYTES: usize = 48;

/// How the queries that are added get the rows that are live.
#[derive(Clone, Copy, PartialEq)]
pub enum Joining {
    /// The job has neither a window nor `--latest-by`, so they start with the next row.
    Afresh,
    /// From a pool that has them, or else not at all.
    ByPool,
    /// From a pool, or else from the history.
    ByReplay,
}

pub struct QueryList {
    queries: Arc<Queries>,
    joining: Joining,
    /// Those of the checkpoint, which the job begins with, and the present ones.
    pub saved: Option<Arc<Standings>>,
    standings: Arc<Standings>,
    pub asked: Arc<Asked>,
    unsent: VecDeque<SourceEvent>,
    pub news: Option<News>,
    /// Once the job runs: the fields that it began with. Tables and messages give no others.
    first_fields: Option<usize>,
    accounted: usize,
}

fn form_bytes(named: &Named) -> usize {
    let texts = [&named.condition, &named.having].into_iter().flatten().chain([&named.query]);
    FORM_BYTES + TEXT_BYTES * texts.map(|text| text.len()).sum::<usize>()
}

fn warning(text: String) -> SourceEvent {
    SourceEvent::Read(Delivery::Warning(text))
}

impl QueryList {
    /// Goes on from the queries that a checkpoint has `saved`.
    pub fn new(
        queries: &Arc<Queries>,
        saved: Option<&QueryProgress>,
        joining: Joining,
    ) -> QueryList {
        let saved = saved.and_then(|QueryProgress { roster, cohorts, .. }| {
            // A checkpoint holds nothing of a replay that was under way.
            let waiting = BTreeSet::from_iter(roster.waiting.union(&roster.replaying).copied());
            for pool in &roster.pools {
                let has_failed = cohorts.get(&pool.cohort).is_some_and(|own| own.failure.is_some());
                pool.ended.store(has_failed, Ordering::Relaxed);
            }
            // Those of another job may not parse, and loading the checkpoint tells of that.
            queries
                .standings(&Arc::new(Roster {
                    waiting,
                    replaying: BTreeSet::new(),
                    ..Roster::clone(roster)
                }))
                .ok()
        });
        let mut list = QueryList {
            queries: queries.clone(),
            joining,
            standings: saved.clone().unwrap_or_default(),
            asked: Arc::default(),
            unsent: saved.iter().map(|saved| SourceEvent::Queries(saved.roster.clone())).collect(),
            news: None,
            saved,
            first_fields: None,
            accounted: 0,
        };
        list.ask();
        list
    }

    /// Takes the `lines` that the job starts with. All its queries are behind if it `is_rebuilt`.
    pub fn start(
        &mut self,
        lines: Vec<Line>,
        (restarted, is_rebuilt): (&[QueryId], bool),
        context: &Context,
    ) -> Result<(), Error> {
        self.renew(lines, restarted, context)?;
        if is_rebuilt {
            let mut roster = Roster::clone(&self.standings.roster);
            let ids = roster.queries.iter().chain(&roster.pools).map(|named| named.id);
            roster.replaying = ids.chain([SHARED_TABLE]).collect();
            self.unsent.clear();
            self.publish(roster, &[])?;
        }
        self.first_fields = Some(self.asked.fields.len());
        Ok(())
    }

    pub fn roster(&self) -> &Roster {
        &self.standings.roster
    }

    /// What the dataflow has yet to hear of it.
    pub fn next_event(&mut self, context: &Context) -> Option<SourceEvent> {
        if self.unsent.is_empty()
            && !self.roster().is_rebuilding()
            && let Err(error) = self
                .news
                .as_ref()?
                .try_recv()
                .ok()?
                .and_then(|lines| self.renew(lines, &[], context))
        {
            return Some(warning(format!("keeping the queries as they were: {error}")));
        }
        self.unsent.pop_front()
    }

    /// Has all that wait be given the history, in one replay.
    pub fn begin_replay(&mut self) -> Result<(), Error> {
        let mut roster = self.roster().clone();
        roster.replaying = std::mem::take(&mut roster.waiting);
        self.publish(roster, &[])
    }

    pub fn end_replay(&mut self) -> Result<(), Error> {
        self.publish(Roster { replaying: BTreeSet::new(), ..self.roster().clone() }, &[])
    }

    fn publish(&mut self, roster: Roster, parsed: &[Arc<Standing>]) -> Result<(), Error> {
        self.standings =
            self.queries.publish(Roster { version: roster.version + 1, ..roster }, parsed)?;
        self.unsent.push_back(SourceEvent::Queries(self.standings.roster.clone()));
        Ok(())
    }

    /// Goes over to the queries of these `lines`. Those that are as they were keep their ids, unless they
    /// are `restarted`. A bad line fails the first start, and after that stops only its own query.
    fn renew(
        &mut self,
        lines: Vec<Line>,
        restarted: &[QueryId],
        context: &Context,
    ) -> Result<(), Error> {
        let before = self.standings.clone();
        let mut pools = Pools::new(&before, self.joining != Joining::Afresh);
        let goes_on = |own: &&Arc<Standing>| !restarted.contains(&own.named.id) && pools.suits(own);
        let known = HashMap::from_iter(
            before.all.iter().filter(goes_on).map(|own| (&*own.named.name, own)),
        );
        let mut roster =
            Roster { queries: Vec::new(), bad_lines: Vec::new(), ..Roster::clone(&before.roster) };
        let (mut cohorts, mut parsed, mut warnings) = (HashMap::default(), Vec::new(), Vec::new());
        let mut bytes = self.accounted;
        for Line { place, name, query } in lines {
            if let (Some(same), Ok(named)) = (known.get(&*name), &query)
                && same.named.asks_like(named)
            {
                roster.queries.push(same.named.clone());
                continue;
            }
            let parse =
                |named| Ok((self.parse(&named).map_err(|error| error.at(place.clone()))?, named));
            let ((form, variant), named) = match query.and_then(parse) {
                Ok(parsed) => parsed,
                Err(error) if roster.version == 0 => return Err(error),
                Err(error) => {
                    let name = if name.is_empty() { place.to_string().into() } else { name };
                    warnings
                        .push(warning(format!("stopping the query {}: {error}", quoted(&*name))));
                    roster.bad_lines.push(name);
                    continue;
                }
            };
            roster.last_id += 1;
            let id = roster.last_id;
            let cohort = *cohorts.entry(Arc::as_ptr(&form)).or_insert(id);
            bytes += QUERY_BYTES + if cohort == id { form_bytes(&named) } else { 0 };
            context.plan.limits.check_bytes(bytes).map_err(|_| {
                let cause = "the queries alone take more than --max-state; use fewer or shorter ones, or raise the limit";
                Error::limit(cause).at(place.clone())
            })?;
            let pool =
                context.plan.has_pools().then(|| pools.assign(&named, &form, &mut roster.last_id));
            let named = Arc::new(Named { id, cohort, pool, ..named });
            roster.queries.push(named.clone());
            parsed.push(Standing::new(named, Role::Query, (form, variant)));
        }
        let is_same = |(a, b): (&Arc<Named>, &Arc<Named>)| a.id == b.id;
        let has_same_queries = roster.queries.len() == before.all.len()
            && roster.queries.iter().zip(&before.roster.queries).all(is_same);
        if roster.version == 0 || roster.bad_lines != before.roster.bad_lines || !has_same_queries {
            roster.pools = pools.used_by(&roster.queries);
            warnings.extend(self.note_behind(&mut roster, context).map(warning));
            roster.fields = self.queries.fields();
            self.publish(roster, &parsed)?;
            self.ask();
            if self.first_fields.is_some() {
                self.unsent.insert(self.unsent.len() - 1, SourceEvent::Fields(self.asked.clone()));
            }
        }
        self.unsent.extend(warnings);
        let forms = self.standings.by_form.iter().map(|all| form_bytes(&all[0].named));
        context.control.account(
            &mut self.accounted,
            self.standings.all.len() * QUERY_BYTES + forms.sum::<usize>(),
        );
        Ok(())
    }

    /// Notes which of the queries and pools of a new `roster` lack rows. Returns a warning if they cannot get them.
    fn note_behind(&self, roster: &mut Roster, context: &Context) -> Option<String> {
        let before = self.roster();
        let (mut waiting, mut replaying, mut has_gap) = (BTreeSet::new(), BTreeSet::new(), false);
        for named in roster.queries.iter().chain(&roster.pools) {
            let holder = named.pool.unwrap_or(named.id);
            let lacks_rows = holder > before.last_id && before.version > 0;
            has_gap |= lacks_rows && self.joining != Joining::ByReplay;
            if before.replaying.contains(&holder) {
                replaying.insert(named.id);
            } else if before.waiting.contains(&holder)
                || lacks_rows && self.joining == Joining::ByReplay
            {
                waiting.insert(named.id);
            }
        }
        (roster.waiting, roster.replaying) = (waiting, replaying);
        let warning = match self.joining {
            Joining::Afresh if context.is_live() => return None,
            Joining::Afresh => {
                "the new queries start after the rows that the checkpoint has read; to give them all rows, delete the checkpoint directory"
            }
            _ => {
                "the job keeps no history, as it has --history 0 or --partitioned, so the new queries start with the next row; their results are complete once the earlier rows have gone"
            }
        };
        has_gap.then(|| warning.to_owned())
    }

    fn parse(&self, named: &Named) -> Result<(Arc<Form>, Variant), Error> {
        let parsed =
            self.queries.parse(named).and_then(|parsed| self.check(&parsed.0).map(|()| parsed));
        let is_cut =
            || named.condition.as_ref().is_some_and(|condition| condition.parse::<Query>().is_ok());
        parsed.map_err(|error| {
            let kind = error.kind();
            if is_cut() { error.because(kind, QUOTES) } else { error }
        })
    }

    /// Fails if a running job cannot begin to read a field of this `form`.
    fn check(&self, form: &Form) -> Result<(), Error> {
        let Some(first_fields) = self.first_fields else { return Ok(()) };
        let (fields, known) = (&form.schema.fields, self.queries.fields());
        let is_unread = |field: usize| {
            let is_of_message = MESSAGE_FIELDS.contains(&&*fields[field].name);
            form.schema.is_looked_up(field) || is_of_message && self.joining != Joining::ByReplay
        };
        let is_late =
            |&field: &usize| known[first_fields..].contains(&fields[field]) && is_unread(field);
        (0..fields.len()).find(is_late).map_or(Ok(()), |field| {
            let name = quoted(&fields[field].name);
            Err(Error::usage(format!(
                "no query read {name} when the job began; to have it read, start the job again"
            )))
        })
    }

    /// Adds what the present queries read to all that has been asked for.
    fn ask(&mut self) {
        let (mut asked, forms) = (Asked::clone(&self.asked), &self.standings.by_form);
        asked.fields.clone_from(&self.standings.roster.fields);
        let pools = self.standings.shared.values().filter(|own| own.role == Role::Pool);
        for standing in forms.iter().map(|members| &members[0]).chain(pools) {
            asked.add(&standing.form.schema, &standing.form.places);
        }
        // Blocks meet the pools in place of their queries.
        asked.queries = Some(self.roster().pools.len())
            .filter(|&pools| pools > 0)
            .unwrap_or(self.standings.all.len());
        self.asked = Arc::new(asked);
    }
}
