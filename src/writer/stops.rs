//! Rows that may be totals or comments. Such a row ends a job of one query when it enters the result.
//! Among many queries, it stops only those whose result it enters. So does an entity that a query cannot rank.

use std::sync::atomic::Ordering;

use super::Writer;
use crate::doubts::suspects::check_reports;
use crate::model::{Error, QueryId, Report};
use crate::runtime::context::Context;
use crate::runtime::stops::queries_named;
use crate::sink::destination::Halt;
use crate::sink::entry::Label;

/// The last error names so many of the queries that have stopped.
const NAMED: usize = 5;

impl Writer {
    /// Tells the user and the operators that one of many queries has stopped.
    pub(super) fn announce_stop(&mut self, query: QueryId) {
        if let Some((standing, failure)) = self.names.now.get(query).zip(self.stopped.get(&query)) {
            let name = queries_named([&*standing.named.name].into_iter());
            self.sink.warn(&format!("stopping {name}: {failure}"));
            standing.named.ended.store(true, Ordering::Relaxed);
            standing.named.dropped.store(true, Ordering::Relaxed);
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
            Err(error) => self.stop(query, &error, at, context).map(|()| false),
        }
    }

    /// Stops one of many queries. Its feed takes its result back, in the report `at` a label.
    pub(super) fn stop(
        &mut self,
        query: QueryId,
        error: &Error,
        at: Option<&Label>,
        context: &Context,
    ) -> Result<(), Halt> {
        if !self.ended.contains(&query) {
            self.end(query, at, context)?;
            self.stopped.insert(query, error.to_string());
            self.announce_stop(query);
        }
        Ok(())
    }

    /// How the job ends once all is written, if some of its queries have `stopped`.
    pub(super) fn early_stops(&self, mut stopped: Vec<Box<str>>) -> Option<Error> {
        let doubted = self.stopped.keys().filter_map(|&query| self.names.now.get(query));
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
