//! A job's present queries, as process 0 holds them: their ids, their pools, and which of them lack their history.
//!
//! A changed file and an application's edit take the same path: [`QueryList::renew`] makes a new roster from all
//! [sources](super::query_sources). Unchanged queries keep their ids, and so their state. A changed query gets a new
//! id. For example, if the line for `ann` is edited, the old `ann` ends, a new `ann` starts, and `bob` is not affected.

use std::cell::LazyCell;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::{HashMap, HashSet};

use super::pools::Pools;
use super::query_lines::{MAX_QUERIES, QUOTES};
use super::query_sources::{QuerySources, Submission, named};
use crate::checkpoint::state::QueryProgress;
use crate::model::{Error, Place, QueryId, grouped, quoted, require};
use crate::query::demand::{Asked, MESSAGE_FIELDS};
use crate::query::expressions::field::Field;
use crate::query::expressions::pattern::PATTERN_BYTES;
use crate::query::many::roster::{Named, Roster, SHARED_TABLE};
use crate::query::many::variant::Variant;
use crate::query::scoring::preferences::Query;
use crate::runtime::context::Context;
use crate::runtime::edits::{Edit, Edited, MAX_TEXTS, QueryTexts, Refusal, check_name};
use crate::runtime::messages::SourceEvent;
use crate::runtime::queries::{Queries, QueryForm, Role, StandingQueries, StandingQuery};
use crate::source::delivery::Delivery;

/// Estimates in bytes, counted against `--max-state`: the memory for one query and for one form, without their rows,
/// and the memory that each byte of a form's text takes as expressions and in the index of conditions.
const QUERY_BYTES: usize = 1200;
const FORM_BYTES: usize = 5000;
const TEXT_BYTES: usize = 48;

/// The estimated bytes for each field that a query has read. The field stays after the query is removed, because rows
/// refer to fields by position.
const FIELD_BYTES: usize = 500;

/// The most edits that go into one roster.
const EDITS_AT_ONCE: usize = 1000;

/// How a query that is added to a running job gets the rows that are already live.
#[derive(Clone, Copy, PartialEq)]
pub enum Joining {
    /// It does not get them, and starts with the next row. The job has neither a window nor `--latest-by`.
    Afresh,
    /// From an existing pool, if one fits. Otherwise it starts with the next row.
    ByPool,
    /// From an existing pool, if one fits. Otherwise from a replay of the history.
    ByReplay,
}

pub struct QueryList {
    queries: Arc<Queries>,
    joining: Joining,
    /// The checkpoint's queries, which the job begins with. `standings` has the present queries.
    pub saved: Option<Arc<StandingQueries>>,
    standings: Arc<StandingQueries>,
    pub asked: Arc<Asked>,
    unsent: VecDeque<SourceEvent>,
    pub sources: QuerySources,
    /// Whether the blocks keep the topics and keys of their messages, even while no query reads those.
    pub has_envelopes: bool,
    /// Whether the job keeps all columns of the tables of `--lookup`, so that a later query can read any.
    pub reads_whole_tables: bool,
    /// Whether the queries have changed in a way that the query log does not record. If so, a checkpoint is taken as
    /// soon as no query lacks its history.
    owes_checkpoint: bool,
    /// The number of fields that queries read when the job started, or `None` before the start. Lookup tables, and
    /// messages whose envelopes are not kept, cannot supply a field that is added later.
    first_fields: Option<usize>,
    accounted: usize,
}

fn text_bytes(named: &Named) -> usize {
    let texts = [&named.condition, &named.having].into_iter().flatten().chain([&named.query]);
    texts.map(|text| text.len()).sum()
}

fn form_bytes(named: &Named, form: &QueryForm) -> usize {
    FORM_BYTES + TEXT_BYTES * text_bytes(named) + 2 * PATTERN_BYTES * form.schema.patterns
}

fn placed(error: Error, place: Option<&Place>) -> Error {
    match place {
        Some(place) => error.at(place.clone()),
        None => error,
    }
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
        let saved = saved.and_then(|progress| {
            let roster = &progress.roster;
            // A checkpoint holds nothing of an unfinished replay, so those queries wait for a new one.
            let waiting = BTreeSet::from_iter(roster.waiting.union(&roster.replaying).copied());
            for pool in &roster.pools {
                pool.ended.store(progress.failure_of(pool).is_some(), Ordering::Relaxed);
            }
            for named in &roster.queries {
                if let Some(cause) = progress.failure_of(named) {
                    let _ = named.cause.set(cause.into());
                }
            }
            // The queries of another job's checkpoint may not parse. Loading the checkpoint reports the mismatch.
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
            sources: QuerySources::default(),
            has_envelopes: false,
            reads_whole_tables: false,
            owes_checkpoint: true,
            saved,
            first_fields: None,
            accounted: 0,
        };
        list.ask();
        list
    }

    /// Takes the job's first queries from its sources. The queries in `restarted` get new ids. If the job `is_rebuilt`,
    /// all queries are marked for replay.
    pub fn start(
        &mut self,
        restarted: &[QueryId],
        is_rebuilt: bool,
        context: &Context,
    ) -> Result<(), Error> {
        self.renew(restarted, context)?;
        if is_rebuilt {
            let mut roster = Roster::clone(&self.standings.roster);
            let ids = roster.queries.iter().chain(&roster.pools).map(|named| named.id);
            roster.replaying = ids.chain([SHARED_TABLE]).collect();
            let mut warnings = std::mem::take(&mut self.unsent);
            warnings.retain(|event| !matches!(event, SourceEvent::Queries(_)));
            self.owes_checkpoint = true;
            self.publish(roster, &[])?;
            self.unsent.extend(warnings);
        }
        self.first_fields = Some(self.asked.fields.len());
        Ok(())
    }

    pub fn roster(&self) -> &Roster {
        &self.standings.roster
    }

    /// Whether one of the present queries reads the field at this `place`.
    pub fn reads(&self, place: usize) -> bool {
        let mut forms = self.standings.by_form.iter().map(|members| &members[0].form);
        forms.any(|form| form.places.contains(&place))
    }

    /// The next event about the queries for the dataflow. New changes are taken in only if the dataflow `has_room`.
    pub fn next_event(&mut self, has_room: bool, context: &Context) -> Option<SourceEvent> {
        if has_room && self.unsent.is_empty() && !self.roster().is_rebuilding() {
            self.take_news(context);
            if let Err(error) = self.sources.commit().and_then(|()| self.take_edits(context)) {
                // The edit could not be logged, so a restart would lose it. Drop its events and fail the job.
                self.unsent = [SourceEvent::Read(Delivery::Failure(error))].into();
                self.sources.edits = None;
            }
        }
        self.next_unsent()
    }

    /// The next event for changes that have already been made. Unlike `next_event`, it takes in no new changes.
    pub fn next_unsent(&mut self) -> Option<SourceEvent> {
        self.unsent.pop_front()
    }

    /// Switches to the file's new lines, if the file has changed. On an error, it warns and keeps the present queries.
    fn take_news(&mut self, context: &Context) {
        let Some(Ok(lines)) = self.sources.news.as_ref().map(|news| news.try_recv()) else {
            return;
        };
        let renewed = lines.and_then(|lines| {
            let before = self.sources.list(lines);
            self.owes_checkpoint = true;
            self.renew(&[], context).inspect_err(|_| {
                self.sources.list(before);
                self.sources.roll_back();
            })
        });
        if let Err(error) = renewed {
            self.unsent.push_back(warning(format!("keeping the queries as they were: {error}")));
        }
    }

    /// Applies the waiting edits, all in one roster, and answers them. Fails if they cannot be logged.
    fn take_edits(&mut self, context: &Context) -> Result<(), Error> {
        let edits =
            self.sources.edits.iter().flat_map(|edits| edits.try_iter().take(EDITS_AT_ONCE));
        let (mut made, mut bytes, standings) = (Vec::new(), self.accounted, self.standings.clone());
        let stopped = LazyCell::new(|| {
            let stopped =
                standings.roster.queries.iter().filter(|named| named.cause.get().is_some());
            HashSet::from_iter(stopped.map(|named| &*named.name))
        });
        for Edit { name, texts, answer } in Vec::from_iter(edits) {
            let checked = self.sources.check_editable(&name).and_then(|()| match &texts {
                Some(texts) => {
                    self.check_new(&name, texts, &mut bytes, context).map_err(Refusal::Bad)
                }
                None => Ok(()),
            });
            let is_put = texts.is_some();
            match checked.map(|()| self.sources.edit(name.clone(), texts, stopped.contains(&*name)))
            {
                Err(refusal) => answer(Err(refusal)),
                Ok(false) if !is_put => answer(Err(Refusal::Unknown)),
                Ok(has_replaced) => made.push((answer, has_replaced)),
            }
        }
        if made.is_empty() {
            return Ok(());
        }
        let renewed = self.renew(&[], context);
        match &renewed {
            Ok(()) => self.sources.commit()?,
            Err(_) => self.sources.roll_back(),
        }
        let version = renewed.map(|()| self.roster().version).map_err(Refusal::Bad);
        for (answer, has_replaced) in made {
            answer(version.clone().map(|version| Edited { has_replaced, version }));
        }
        Ok(())
    }

    /// Fails if an application's query is bad, or there is no room for it. Adds its size to the `bytes` of all queries.
    fn check_new(
        &self,
        name: &str,
        texts: &QueryTexts,
        bytes: &mut usize,
        context: &Context,
    ) -> Result<(), Error> {
        let (named, is_new) = (named(name, texts), !self.sources.accepted().contains_key(name));
        check_name(name)?;
        require(text_bytes(&named) <= MAX_TEXTS, "a query with its conditions has at most 256 KB")?;
        require(!named.query.is_empty(), "the query is empty; give one, such as price min")?;
        require(
            !is_new || self.sources.len() < MAX_QUERIES,
            format!("a job takes at most {} queries; remove some", grouped(MAX_QUERIES as u64)),
        )?;
        let check = |form: &Arc<QueryForm>, fields: &[Field]| {
            self.check_fields(form, fields)?;
            // A form is new, and so costs memory, if this is the only reference to it.
            let size = usize::from(is_new) * QUERY_BYTES
                + if Arc::strong_count(form) == 1 { form_bytes(&named, form) } else { 0 };
            if size > 0 && *bytes + size > context.plan.limits.max_bytes / 2 {
                return Err(Error::limit(
                    "the queries alone would take more than half of --max-state; remove some, use shorter ones, or raise the limit",
                ));
            }
            *bytes += size;
            Ok(())
        };
        self.queries.parse(&named, check).map(drop)
    }

    /// Starts one replay for all queries and pools that are waiting for their history.
    pub fn begin_replay(&mut self) -> Result<(), Error> {
        let mut roster = self.roster().clone();
        roster.replaying = std::mem::take(&mut roster.waiting);
        self.publish(roster, &[])
    }

    pub fn end_replay(&mut self) -> Result<(), Error> {
        self.publish(Roster { replaying: BTreeSet::new(), ..self.roster().clone() }, &[])
    }

    fn publish(&mut self, roster: Roster, parsed: &[Arc<StandingQuery>]) -> Result<(), Error> {
        let (version, is_logged) = (roster.version + 1, !self.owes_checkpoint);
        self.standings = self.queries.publish(Roster { version, is_logged, ..roster }, parsed)?;
        self.owes_checkpoint &= self.roster().has_any_behind();
        self.unsent.push_back(SourceEvent::Queries(self.standings.roster.clone()));
        Ok(())
    }

    /// Makes a new roster from the sources, and publishes it if anything has changed. Unchanged queries keep their ids,
    /// unless they are in `restarted`. A bad line in the file is an error at the job's first start. Later it stops only
    /// its own query.
    fn renew(&mut self, restarted: &[QueryId], context: &Context) -> Result<(), Error> {
        let before = self.standings.clone();
        let mut pools = Pools::new(&before, self.joining != Joining::Afresh);
        let goes_on =
            |own: &&Arc<StandingQuery>| !restarted.contains(&own.named.id) && pools.suits(own);
        let known = HashMap::from_iter(
            before.all.iter().filter(goes_on).map(|own| (&*own.named.name, own)),
        );
        let mut roster =
            Roster { queries: Vec::new(), bad_lines: Vec::new(), ..Roster::clone(&before.roster) };
        let (mut cohorts, mut parsed, mut warnings) = (HashMap::default(), Vec::new(), Vec::new());
        let mut forms = HashSet::default();
        let mut bytes =
            roster.fields.iter().map(|field| FIELD_BYTES + TEXT_BYTES * field.name.len()).sum();
        let mut count = |named: &Named, form: &Arc<QueryForm>| {
            bytes += QUERY_BYTES
                + if forms.insert(Arc::as_ptr(form)) { form_bytes(named, form) } else { 0 };
            context.plan.limits.check_bytes(bytes).map_err(|_| {
                Error::limit("the queries alone take more than --max-state; use fewer or shorter ones, or raise the limit")
            })
        };
        let listed = self.sources.listed().iter().map(|line| {
            let query = line.query.as_ref().map(|named| named.copy(0)).map_err(Error::clone);
            (&*line.name, Some(&line.place), query)
        });
        let accepted = self.sources.accepted().iter();
        let accepted = accepted.map(|(name, Submission { texts, serial })| {
            (&**name, None, Ok(Named { serial: *serial, ..named(name, texts) }))
        });
        for (name, place, query) in listed.chain(accepted) {
            if let (Some(same), Ok(named)) = (known.get(name), &query)
                && same.named.asks_like(named)
            {
                count(named, &same.form).map_err(|error| placed(error, place))?;
                roster.queries.push(same.named.clone());
                continue;
            }
            let ((form, variant), named) =
                match query.and_then(|named| Ok((self.parse(&named, place)?, named))) {
                    Ok(parsed) => parsed,
                    Err(error) if roster.version == 0 && place.is_some() => return Err(error),
                    Err(error) => {
                        let name: Box<str> = match place {
                            Some(place) if name.is_empty() => place.to_string().into(),
                            _ => name.into(),
                        };
                        // Do not repeat the warning for a known bad line just because another query was edited.
                        if self.owes_checkpoint || !before.roster.bad_lines.contains(&name) {
                            warnings.push(warning(format!(
                                "stopping the query {}: {error}",
                                quoted(&*name)
                            )));
                        }
                        roster.bad_lines.push(name);
                        continue;
                    }
                };
            count(&named, &form).map_err(|error| placed(error, place))?;
            roster.last_id += 1;
            let id = roster.last_id;
            let cohort = *cohorts.entry(Arc::as_ptr(&form)).or_insert(id);
            let pool =
                context.plan.has_pools().then(|| pools.assign(&named, &form, &mut roster.last_id));
            let named = Arc::new(Named { id, cohort, pool, ..named });
            roster.queries.push(named.clone());
            parsed.push(StandingQuery::new(named, Role::Query, form, variant));
        }
        let is_same = |(a, b): (&Arc<Named>, &Arc<Named>)| a.id == b.id;
        let has_same_queries = roster.queries.len() == before.all.len()
            && roster.queries.iter().zip(&before.roster.queries).all(is_same);
        let has_new_fields = self.first_fields.is_none() && self.queries.fields() != roster.fields;
        let has_same_bad_lines = roster.bad_lines == before.roster.bad_lines;
        if roster.version == 0 || !has_same_bad_lines || !has_same_queries || has_new_fields {
            roster.pools = pools.used_by(&roster.queries);
            warnings.extend(self.note_behind(&mut roster, context).map(warning));
            roster.fields = self.queries.fields();
            self.publish(roster, &parsed)?;
            self.ask();
            if self.first_fields.is_some() {
                self.unsent.insert(self.unsent.len() - 1, SourceEvent::Fields(self.asked.clone()));
            }
        } else {
            self.owes_checkpoint &= before.roster.has_any_behind();
        }
        self.unsent.extend(warnings);
        context.control.account(&mut self.accounted, bytes);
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

    /// Parses a query. `place` is its line in the file, or `None` for an application's query.
    fn parse(
        &self,
        named: &Named,
        place: Option<&Place>,
    ) -> Result<(Arc<QueryForm>, Variant), Error> {
        let parsed = self.queries.parse(named, |form, fields| self.check_fields(form, fields));
        let is_cut =
            || named.condition.as_ref().is_some_and(|condition| condition.parse::<Query>().is_ok());
        parsed.map_err(|error| {
            let kind = error.kind();
            placed(
                if place.is_some() && is_cut() { error.because(kind, QUOTES) } else { error },
                place,
            )
        })
    }

    /// Fails if a running job cannot begin to read a field of this `form`. `known` are the fields of all queries.
    fn check_fields(&self, form: &QueryForm, known: &[Field]) -> Result<(), Error> {
        let Some(first_fields) = self.first_fields else { return Ok(()) };
        let fields = &form.schema.fields;
        let is_unread = |field: usize| {
            let is_of_message = MESSAGE_FIELDS.contains(&&*fields[field].name);
            form.schema.is_looked_up(field) || is_of_message && !self.has_envelopes
        };
        let is_late =
            |&field: &usize| known[first_fields..].contains(&fields[field]) && is_unread(field);
        (0..fields.len()).find(is_late).map_or(Ok(()), |field| {
            let name = quoted(&fields[field].name);
            Err(Error::usage(match self.reads_whole_tables {
                true => format!("no table of --lookup had the field {name} when the job began; check the name, or start the job again if the table has it now"),
                false => format!("no query read {name} when the job began; to have it read, start the job again with this query"),
            }))
        })
    }

    /// Adds the fields that the present queries and pools read to `self.asked`.
    fn ask(&mut self) {
        let (mut asked, forms) = (Asked::clone(&self.asked), &self.standings.by_form);
        asked.fields.clone_from(&self.standings.roster.fields);
        let pools = self.standings.shared.values().filter(|own| own.role == Role::Pool);
        for standing in forms.iter().map(|members| &members[0]).chain(pools) {
            asked.add(&standing.form.schema, &standing.form.places);
        }
        // If there are pools, blocks are scored for each pool instead of for each query.
        asked.queries = Some(self.roster().pools.len())
            .filter(|&pools| pools > 0)
            .unwrap_or(self.standings.all.len());
        self.asked = Arc::new(asked);
    }
}
