//! Stops one of many queries, while the others go on.
//!
//! A *suspect* row is one that may be a line of totals or a comment. If such a row enters the result of a job with one
//! query, the job fails. With many queries, only the queries whose result it enters stop. A query also stops at an
//! entity that it cannot rank, or at a [limit](crate::runtime::overload).

use std::sync::atomic::Ordering;

use super::Writer;
use crate::doubts::suspects::check_reports;
use crate::model::{Error, QueryId, Report};
use crate::runtime::context::Context;
use crate::runtime::queries::Role;
use crate::runtime::stops::queries_named;
use crate::sink::destination::Halt;
use crate::sink::entry::Label;

/// The most stopped queries that the job's final error lists by name.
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

    /// Checks that `parts` have no suspect row, and returns whether they may be written.
    ///
    /// At a suspect row, a job with one query fails. With many queries, only `query` stops, and the removal of its
    /// result is written under the label `at`, if that is given.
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

    /// Stops one of many queries. If `at` is given, writes the removal of the query's result under that label.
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

    /// Stops every query whose pool has stopped. This is checked again and again, because a query may join a pool that
    /// stopped earlier.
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

    /// The error with which the job ends after writing everything, if any query stopped early. `stopped` names the
    /// queries that the sequencer stopped or that were invalid; this adds those that the writer stopped.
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
