//! Tells the outputs which of many queries they are writing of.

use std::sync::Arc;

use crate::model::{Error, QueryId};
use crate::query::many::roster::Roster;
use crate::query::schema::Schema;
use crate::runtime::queries::{Queries, QueryForm, StandingQueries, StandingQuery};
use crate::sink::describe::Listing;
use crate::sink::output::Outputs;
use crate::sink::settings::OutputSettings;

/// With `-q`, it knows only the query 0, which has no name.
#[derive(Default)]
pub struct Names {
    queries: Option<Arc<Queries>>,
    pub roster: Arc<Roster>,
    pub now: Arc<StandingQueries>,
    /// Those before the last change, of which some have their last to say.
    before: Arc<StandingQueries>,
}

fn settings(job: &OutputSettings, form: &QueryForm, schema: Arc<Schema>) -> OutputSettings {
    OutputSettings { schema, spelling: job.spelling.for_fields(&form.places), ..job.clone() }
}

impl Names {
    pub fn new(queries: Option<Arc<Queries>>) -> Names {
        Names { queries, ..Names::default() }
    }

    pub fn renew(&mut self, roster: &Arc<Roster>, sink: &mut Outputs) -> Result<(), Error> {
        self.roster = roster.clone();
        let Some(queries) = &self.queries else { return Ok(()) };
        self.before = std::mem::replace(&mut self.now, queries.standings(roster)?);
        let (standings, job) = (self.now.clone(), sink.settings.clone());
        let of_query = move |query| {
            let standing = standings.get(query)?;
            Some(settings(&job, &standing.form, Arc::new(standing.schema())))
        };
        let queries = self.now.all.iter().map(|standing| standing.named.clone()).collect();
        let schemas = self.now.by_form.iter().map(|all| all[0].form.schema.clone()).collect();
        sink.list(Listing { queries, schemas, settings: Box::new(of_query) });
        Ok(())
    }

    /// Those that have a result, in the file's order.
    pub fn running(&self) -> Vec<QueryId> {
        let all = self
            .now
            .all
            .iter()
            .map(|standing| standing.named.id)
            .chain(self.queries.is_none().then_some(0));
        all.filter(|&query| !self.roster.is_behind(query)).collect()
    }

    /// Where a query's lines stand in a report.
    pub fn position(&self, query: QueryId) -> Option<u32> {
        self.now.position(query).or_else(|| self.before.position(query))
    }

    /// The settings by which the lines of a query are written, in a job that has these `job` settings.
    pub fn settings(standing: &StandingQuery, job: &OutputSettings) -> Arc<OutputSettings> {
        let form = &standing.form;
        form.output.get_or_init(|| Arc::new(settings(job, form, form.schema.clone()))).clone()
    }

    pub fn turn_to(&self, query: QueryId, sink: &mut Outputs) {
        if let Some(standing) = self.now.get(query).or_else(|| self.before.get(query)) {
            sink.turn_to(Some((Names::settings(standing, &sink.settings), standing.named.clone())));
        }
    }
}
