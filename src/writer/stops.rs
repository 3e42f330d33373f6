//! Rows that may be totals or comments. Such a row ends a job of one query when it enters the result.
//! Among many queries, it stops only those whose result it enters. So does an entity that a query cannot rank,
//! and so does a [limit](crate::runtime::overload).

use std::sync::atomic::Ordering;

use super::Writer;
use crate::doubts::suspects::check_reports;
use crate::model::{Error, QueryId, Report};
use crate::runtime::context::Context;
use crate::runtime::queries::Role;
use crate::runtime::stops::queries_named;
use crate::sink::destination::Halt;
use crate::sink::entry::Label;

/// The last error names so many of the queries that have stopped.
const NAMED: usize = 5;

impl Writer {
    /// Tells the user and the operators that one of many queries has stopped.
    pub(super) fn announce_stop(&mut self, query: QueryId) {
        if let Some((standing, failure)) = self.names.now.get(query).zip(self.stopped.get(&query)) {
            if standing.role == Role::Query {
                let name = queries_named([&*standing.named.name].into_iter());
                self.sink.warn(&format!("stopping {name}: {failure}"));
            }
            let _ = standing.named.cause.set(failure.as_str().into());
            standing.named.ended.store(true, Ordering::Relaxed);
            standing.named.dropped.store(true, Ordering::Relaxed);
            standing.form.context.control.stops.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Whether the `parts` of a whole result, or of the report `at` a label, are free of suspect rows. If they
    /// are not, the job fails; or one of many queries stops, and its feed takes its result back.
    pub(super) fn admits(
        &mut self,
        query: QueryId,
        parts: &[Report],
        at: Option<&Label>,
        context: &Context,
    ) -> Result<bool, Halt> {
        if self.stopped.contains_key(&query) {
            return Ok(false);
        }
        match check_reports(&self.suspects, parts) {
            Ok(()) => Ok(true),
            Err(error) if !context.has_queries => Err(error.into()),
            Err(error) => self.stop(query, &error.to_string(), at, context).map(|()| false),
        }
    }

    /// Stops one of many queries. Its feed takes its result back, in the report `at` a label.
    pub(super) fn stop(
        &mut self,
        query: QueryId,
        failure: &str,
        at: Option<&Label>,
        context: &Context,
    ) -> Result<(), Halt> {
        if !self.ended.contains(&query) {
            self.end(query, at, context)?;
            self.stopped.insert(query, failure.to_owned());
            self.announce_stop(query);
        }
        Ok(())
    }

    /// Stops the queries of each pool that has stopped, in the report `at` a label. One may have joined only now.
    pub(super) fn stop_subscribers(
        &mut self,
        at: impl Fn() -> Label,
        context: &Context,
    ) -> Result<(), Halt> {
        let standings = self.names.now.clone();
        let pools = if self.stopped.is_empty() { &[][..] } else { &standings.roster.pools };
        for pool in pools {
            let Some(failure) = self.stopped.get(&pool.id).cloned() else { continue };
            let at = at();
            for standing in standings.subscribers(pool.id) {
                self.stop(standing.named.id, &failure, Some(&at), context)?;
            }
        }
        Ok(())
    }

    /// How the job ends once all is written, if some of its queries have `stopped`.
    pub(super) fn early_stops(&self, mut stopped: Vec<Box<str>>) -> Option<Error> {
        let doubted = self.stopped.keys().filter_map(|&query| self.names.now.get(query));
        let doubted = doubted.filter(|standing| standing.role == Role::Query);
        let names = doubted.map(|standing| standing.named.name.clone());
        stopped.extend(Vec::from_iter(names.filter(|name| !stopped.contains(name))));
        let more = match stopped.len().checked_sub(1)? + 1 {
            count if count > NAMED => format!(" and {} more", count - NAMED),
            _ => String::new(),
        };
        Some(Error::data(format!(
            "{}{more} stopped early, as told above; the results of all others are whole",
            queries_named(stopped.iter().take(NAMED).map(|name| &**name))
        )))
    }
}
