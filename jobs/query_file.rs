//! The file of `--queries`, as process 0 holds it for its job.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use foldhash::HashMap;

use super::job::Job;
use super::query_lines::{Line, QUOTES, read_lines};
use super::resume::Mending;
use super::side_tables::{SideInput, watch};
use crate::checkpoint::store::saved_queries;
use crate::model::{AsIs, Error, ErrorKind, QueryId, Spelling, quoted};
use crate::query::demand::{Asked, MESSAGE_FIELDS};
use crate::query::field::Field;
use crate::query::preferences::Query;
use crate::query::roster::{Named, Roster};
use crate::query::schema::Schema;
use crate::query::variant::Variant;
use crate::runtime::context::Context;
use crate::runtime::messages::SourceEvent;
use crate::runtime::queries::{Form, Queries, Standing, Standings};
use crate::source::delivery::Delivery;
use crate::source::settings::InputSettings;

/// What a process holds for a query and for a form, apart from their rows.
const QUERY_BYTES: usize = 1200;
const FORM_BYTES: usize = 5000;

pub struct QueryFile {
    queries: Arc<Queries>,
    /// Those of the checkpoint, which the job begins with, and the present ones.
    pub saved: Option<Arc<Standings>>,
    standings: Arc<Standings>,
    pub asked: Arc<Asked>,
    unsent: VecDeque<SourceEvent>,
    news: Option<Receiver<Result<Vec<Line>, Error>>>,
    /// Once the job runs: the fields that it began with. Tables and messages give no others.
    first_fields: Option<usize>,
    accounted: usize,
}

impl QueryFile {
    /// Reads it, after the queries of any checkpoint. A live job goes on watching it.
    pub fn read(
        job: &Job,
        path: &Path,
        (queries, settings): (&Arc<Queries>, &InputSettings),
        context: &Context,
    ) -> Result<QueryFile, Error> {
        let settings = InputSettings { spelling: Spelling::default(), ..settings.clone() };
        let (schema, _) = Schema::of_table("name", [Field::named("query")].into_iter())?;
        let schema = Schema { as_is: AsIs::ALL, ..schema };
        let input = SideInput::new((path, job.query_rows.clone()), &schema, &settings, Some("# "));
        let (stamp, lines) = (input.stamp(), read_lines(&input)?);
        let checkpoint = job.long_run.checkpoint.as_deref().and_then(saved_queries);
        let mut restarted = Vec::new();
        if let Some((saved_job, progress)) = &checkpoint {
            input.check_filled()?;
            restarted = Mending::new(saved_job, job).restarted(progress, context.is_live())?;
        }
        // Those of another job may not parse, and loading the checkpoint tells of that.
        let saved = checkpoint.and_then(|(_, progress)| queries.standings(&progress.roster).ok());
        let reread = |_, input: &SideInput| read_lines(input);
        let mut file = QueryFile {
            queries: queries.clone(),
            standings: saved.clone().unwrap_or_default(),
            asked: Arc::default(),
            unsent: saved.iter().map(|saved| SourceEvent::Queries(saved.roster.clone())).collect(),
            news: context
                .is_live()
                .then(|| watch(vec![(input, stamp)], context.control.clone(), reread)),
            saved,
            first_fields: None,
            accounted: 0,
        };
        file.ask();
        file.renew(lines, &restarted, context)?;
        file.first_fields = Some(file.asked.fields.len());
        Ok(file)
    }

    /// What the dataflow has yet to hear of it.
    pub fn next_event(&mut self, context: &Context) -> Option<SourceEvent> {
        if self.unsent.is_empty()
            && let Err(error) = self
                .news
                .as_ref()?
                .try_recv()
                .ok()?
                .and_then(|lines| self.renew(lines, &[], context))
        {
            return Some(SourceEvent::Read(Delivery::Warning(format!(
                "keeping the queries as they were: {error}"
            ))));
        }
        self.unsent.pop_front()
    }

    /// Goes over to the queries of these `lines`. Those that are as they were keep their ids, unless they
    /// are `restarted`. A bad line fails the first start, and after that stops only its own query.
    fn renew(
        &mut self,
        lines: Vec<Line>,
        restarted: &[QueryId],
        context: &Context,
    ) -> Result<(), Error> {
        let going_on =
            self.standings.all.iter().filter(|standing| !restarted.contains(&standing.named.id));
        let before: HashMap<&str, _> =
            going_on.map(|standing| (&*standing.named.name, standing)).collect();
        let (mut last_id, mut cohorts, mut all) =
            (self.standings.roster.last_id, HashMap::default(), Vec::with_capacity(lines.len()));
        let (version, mut bad_lines, mut warnings) =
            (self.standings.roster.version, Vec::new(), Vec::new());
        for Line { place, name, texts } in lines {
            if let (Some(&same), Ok((query, condition))) = (before.get(&*name), &texts)
                && (&same.named.query, &same.named.condition) == (query, condition)
            {
                all.push(same.clone());
                continue;
            }
            let parsed = texts.and_then(|(query, condition)| {
                let named = Named {
                    id: last_id + 1,
                    name: name.clone(),
                    query,
                    condition,
                    ..Named::default()
                };
                Ok((self.parse(&named).map_err(|error| error.at(place.clone()))?, named))
            });
            let (parsed, named) = match parsed {
                Ok(parsed) => parsed,
                Err(error) if version == 0 => return Err(error),
                Err(error) => {
                    let name = if name.is_empty() { place.to_string().into() } else { name };
                    warnings.push(format!("stopping the query {}: {error}", quoted(&*name)));
                    bad_lines.push(name);
                    continue;
                }
            };
            last_id += 1;
            let cohort = *cohorts.entry(Arc::as_ptr(&parsed.0)).or_insert(last_id);
            all.push(Standing::new(Arc::new(Named { cohort, ..named }), parsed));
            context
                .plan
                .limits
                .check_bytes(all.len() * QUERY_BYTES + cohorts.len() * FORM_BYTES)
                .map_err(|_| {
                Error::new(
                    ErrorKind::Limit,
                    "the queries alone take more than --max-state; use fewer, or raise the limit",
                )
                .at(place.clone())
            })?;
        }
        let queries = Vec::from_iter(all.iter().map(|standing| standing.named.clone()));

        if version == 0
            || bad_lines != self.standings.roster.bad_lines
            || !queries.iter().map(|named| named.id).eq(self
                .standings
                .all
                .iter()
                .map(|standing| standing.named.id))
        {
            self.standings = self.queries.publish(
                Roster {
                    version: version + 1,
                    queries,
                    last_id,
                    fields: self.queries.fields(),
                    bad_lines,
                },
                all,
            );
            self.ask();
            self.unsent.extend(self.first_fields.map(|_| SourceEvent::Fields(self.asked.clone())));
            self.unsent.push_back(SourceEvent::Queries(self.standings.roster.clone()));
        }
        self.unsent.extend(
            warnings.into_iter().map(|warning| SourceEvent::Read(Delivery::Warning(warning))),
        );
        context.control.account(
            &mut self.accounted,
            self.standings.all.len() * QUERY_BYTES + self.standings.by_form.len() * FORM_BYTES,
        );
        Ok(())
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
        let is_late = |&field: &usize| {
            known[first_fields..].contains(&fields[field])
                && (form.schema.is_looked_up(field)
                    || MESSAGE_FIELDS.contains(&&*fields[field].name))
        };
        (0..fields.len()).find(is_late).map_or(Ok(()), |field| {
            Err(Error::usage(format!(
                "no query read {} when the job began; to have it read, start the job again",
                quoted(&fields[field].name)
            )))
        })
    }

    /// Adds what the present queries read to all that has been asked for.
    fn ask(&mut self) {
        let (mut asked, forms) = (Asked::clone(&self.asked), &self.standings.by_form);
        asked.fields.clone_from(&self.standings.roster.fields);
        forms
            .iter()
            .for_each(|members| asked.add(&members[0].form.schema, &members[0].form.places));

        asked.queries = self.standings.all.len();
        self.asked = Arc::new(asked);
    }
}
