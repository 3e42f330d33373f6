//! Maps a query's id to its name, its output settings and its position in the output.

use std::sync::Arc;

use crate::model::{Error, QueryId};
use crate::query::many::roster::Roster;
use crate::query::schema::Schema;
use crate::runtime::queries::{Queries, QueryForm, StandingQueries, StandingQuery};
use crate::sink::describe::Listing;
use crate::sink::output::Outputs;
use crate::sink::settings::OutputSettings;

/// The job's current queries. With `-q` there is only query 0, which has no name and is not listed here.
#[derive(Default)]
pub struct Names {
    queries: Option<Arc<Queries>>,
    pub roster: Arc<Roster>,
    pub now: Arc<StandingQueries>,
    /// The queries before the last change of the roster. A removed query needs its name until the removal of its result
    /// has been written.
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

    /// The queries that are not catching up on earlier rows, in the order of the list of queries.
    pub fn running(&self) -> Vec<QueryId> {
        let all = self
            .now
            .all
            .iter()
            .map(|standing| standing.named.id)
            .chain(self.queries.is_none().then_some(0));
        all.filter(|&query| !self.roster.is_behind(query)).collect()
    }

    /// The position of a query's lines among those of the other queries in a report.
    pub fn position(&self, query: QueryId) -> Option<u32> {
        self.now.position(query).or_else(|| self.before.position(query))
    }

    /// The output settings of one query: the `job`'s settings with the query's schema and spelling. They are cached,
    /// and shared by all queries of the same form.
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
