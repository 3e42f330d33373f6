//! The file of `--queries`, as process 0 holds it for its job.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use foldhash::HashMap;

use super::job::Job;
use super::side_tables::{SideInput, watch};
use crate::checkpoint::store::saved_roster;
use crate::kernel::limits::Limits;
use crate::model::{Cells, Error, ErrorKind, Place, Spelling, display, grouped, inert, quoted};
use crate::query::demand::{Asked, MESSAGE_FIELDS};
use crate::query::field::Field;
use crate::query::preferences::Query;
use crate::query::roster::{Named, Roster};
use crate::runtime::context::Context;
use crate::runtime::messages::SourceEvent;
use crate::runtime::queries::{Form, Queries, Standing, Standings};
use crate::source::columns::columns_named;
use crate::source::delivery::Delivery;
use crate::source::layout::Layout;
use crate::source::settings::InputSettings;
use crate::source::side_table::SideTable;

const MAX_QUERIES: usize = 1_000_000;
/// What a process holds for a query and for a form, apart from their rows.
const QUERY_BYTES: usize = 1200;
const FORM_BYTES: usize = 5000;

const QUOTES: &str =
    "a query with commas goes in double quotes, as in ana,\"likes max, followers min\"";

/// The file as it was read: a row for each query, and its place.
struct Listed(SideTable, Vec<Place>);

pub struct QueryFile {
    queries: Arc<Queries>,
    /// Those of the checkpoint, which the job begins with, and the present ones.
    pub saved: Option<Arc<Standings>>,
    standings: Arc<Standings>,
    pub asked: Arc<Asked>,
    unsent: VecDeque<SourceEvent>,
    news: Option<Receiver<Result<Listed, Error>>>,
    /// Once the job runs: the fields that it began with. Tables and messages give no others.
    first_fields: Option<usize>,
    accounted: usize,
}

fn list(input: &SideInput, name: &str) -> Result<Listed, Error> {
    let mut places = Vec::new();
    let table = input.read(|table, place| {
        places.push(place());
        match table.cells.rows() > MAX_QUERIES {
            true => Err(Error::usage(format!(
                "a job takes at most {} queries; share them out among several jobs",
                grouped(MAX_QUERIES as u64)
            ))
            .in_input(name)),
            false => Ok(()),
        }
    });
    let table = table.map_err(|error| {
        if error.kind() == ErrorKind::Data { error.of_kind(ErrorKind::Usage) } else { error }
    })?;
    let names = table.layout.as_ref().map_or(&[][..], |layout| layout.format().names());
    let is_meant = |column: &&String| {
        ["filter", "condition"].contains(&&*column.to_lowercase())
            || strsim::damerau_levenshtein(column, "where") == 1
    };
    if let Some(column) =
        names.iter().find(is_meant).filter(|_| columns_named(names, "where").is_empty())
    {
        return Err(Error::usage(format!("if the column {} holds conditions, name it where, and if not, add an empty one of that name", quoted(column))).in_input(name));
    }
    // With a cell too many, the true names are taken for those that R gives its rows.
    let has_row_names = matches!(&table.layout, Some(Layout::Csv(layout)) if layout.row_names);
    match places
        .first()
        .filter(|_| has_row_names && display(table.cells.text(0, 0)).parse::<Query>().is_ok())
    {
        Some(place) => Err(Error::usage(QUOTES).at(place.clone())),
        None => Ok(Listed(table, places)),
    }
}

impl QueryFile {
    /// Reads it, after the queries of any checkpoint. A job that `is_live` goes on watching it.
    pub fn read(
        job: &Job,
        path: &Path,
        (queries, settings): (&Arc<Queries>, &InputSettings),
        context: &Context,
        is_live: bool,
    ) -> Result<QueryFile, Error> {
        let settings = InputSettings { spelling: Spelling::default(), ..settings.clone() };
        let fields = ["query", "where"].into_iter().map(Field::named);
        let input = SideInput::new(
            (path, job.query_rows.clone()),
            "name",
            fields,
            &settings,
            Limits::NONE,
        )?
        .of_names();
        let name = inert(&path.to_string_lossy());
        let (stamp, listed) = (input.stamp(), list(&input, &name)?);
        // Those of another job may not parse, and loading the checkpoint tells of that.
        let saved = job
            .long_run
            .checkpoint
            .as_deref()
            .and_then(saved_roster)
            .and_then(|roster| queries.standings(&roster).ok());
        let mut file = QueryFile {
            queries: queries.clone(),
            standings: saved.clone().unwrap_or_default(),
            asked: Arc::default(),
            unsent: saved.iter().map(|saved| SourceEvent::Queries(saved.roster.clone())).collect(),
            news: is_live.then(|| {
                watch(vec![(input, stamp)], context.control.clone(), move |_, input| {
                    list(input, &name)
                })
            }),
            saved,
            first_fields: None,
            accounted: 0,
        };
        file.ask();
        file.renew(&listed, context)?;

        file.first_fields = Some(file.asked.fields.len());
        Ok(file)
    }

    /// What the dataflow has yet to hear of it.
    pub fn next_event(&mut self, context: &Context) -> Option<SourceEvent> {
        if self.unsent.is_empty()
            && let Err(error) =
                self.news.as_ref()?.try_recv().ok()?.and_then(|listed| self.renew(&listed, context))
        {
            return Some(SourceEvent::Read(Delivery::Warning(format!(
                "keeping the queries as they were: {error}"
            ))));
        }
        self.unsent.pop_front()
    }

    /// Goes over to the `listed` queries. Those that are as they were keep their ids.
    fn renew(&mut self, Listed(table, places): &Listed, context: &Context) -> Result<(), Error> {
        let before: HashMap<&str, _> =
            self.standings.all.iter().map(|standing| (&*standing.named.name, standing)).collect();
        let (mut last_id, mut cohorts, mut all) =
            (self.standings.roster.last_id, HashMap::default(), Vec::with_capacity(places.len()));
        let spelling = Spelling::default();
        for (row, place) in places.iter().enumerate() {
            let [name, query, condition] =
                [0, 1, 2].map(|column| Box::<str>::from(display(table.cells.text(row, column))));
            let condition =
                Some(condition).filter(|condition| !spelling.is_missing(condition.as_bytes()));
            if let Some(&same) = before
                .get(&*name)
                .filter(|known| known.named.query == query && known.named.condition == condition)
            {
                all.push(same.clone());
                continue;
            }
            last_id += 1;
            let named = Named { id: last_id, name, query, condition, ..Named::default() };
            let parsed = self
                .queries
                .parse(&named)
                .and_then(|parsed| self.check(&parsed.0).map(|()| parsed))
                .map_err(|error| {
                    let is_cut = named
                        .condition
                        .as_ref()
                        .is_some_and(|condition| condition.parse::<Query>().is_ok());
                    let kind = error.kind();
                    if is_cut { error.because(kind, QUOTES) } else { error }.at(place.clone())
                })?;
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
        let version = self.standings.roster.version;
        if version == 0
            || !queries.iter().map(|named| named.id).eq(self
                .standings
                .all
                .iter()
                .map(|standing| standing.named.id))
        {
            self.standings = self.queries.publish(
                Roster { version: version + 1, queries, last_id, fields: self.queries.fields() },
                all,
            );
            self.ask();
            self.unsent.extend(self.first_fields.map(|_| SourceEvent::Fields(self.asked.clone())));
            self.unsent.push_back(SourceEvent::Queries(self.standings.roster.clone()));
        }
        context.control.account(
            &mut self.accounted,
            self.standings.all.len() * QUERY_BYTES + self.standings.by_form().len() * FORM_BYTES,
        );
        Ok(())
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
        let (mut asked, forms) = (Asked::clone(&self.asked), self.standings.by_form());
        asked.fields.clone_from(&self.standings.roster.fields);
        forms
            .iter()
            .for_each(|members| asked.add(&members[0].form.schema, &members[0].form.places));

        asked.queries = self.standings.all.len();
        self.asked = Arc::new(asked);
    }
}
