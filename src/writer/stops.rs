//! Stops the job, or one of many queries, when a [suspect row](super::suspects) enters its result.

use std::sync::atomic::Ordering;

use super::Writer;
use crate::doubts::suspects::check_reports;
use crate::model::{Error, NEVER, QueryId, Report};
use crate::runtime::context::Context;
use crate::runtime::stops::queries_named;
use crate::sink::destination::Halt;
use crate::sink::entry::Label;

/// The last error names so many of the queries that have stopped.
const NAMED: usize = 5;

impl Writer {
    /// Tells the user and the operators that a suspect row has stopped one of many queries.
    pub(super) fn announce_stop(&mut self, query: QueryId) {
        if let Some((standing, failure)) =
            self.names.now.get(query).zip(self.suspects.stopped.get(&query))
        {
            let name = queries_named([&*standing.named.name].into_iter());
            self.sink.warn(&format!("stopping {name}: {failure}"));
            standing.named.ended.store(true, Ordering::Relaxed);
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
        if self.suspects.stopped.contains_key(&query) {
            return Ok(false);
        }
        match check_reports(&self.suspects.rows, parts) {
            Ok(()) if at.is_some() => self.follow(query, parts).map(|()| true),
            Ok(()) => Ok(true),
            Err(error) if !context.has_queries => Err(error.into()),
            Err(error) => {
                if let Some((shown, at)) = self.suspects.shown.remove(&query).zip(at) {
                    self.with(query, |feed, sink| {
                        feed.report(&mut shown.removal(), (NEVER, at), context.plan.threads, sink)
                    })?;
                }
                self.suspects.stopped.insert(query, error.to_string());
                self.announce_stop(query);
                self.forget(query);
                Ok(false)
            }
        }
    }

    /// Applies `parts` to what the feed has shown of a query, if that is being kept.
    pub(super) fn follow(&mut self, query: QueryId, parts: &[Report]) -> Result<(), Halt> {
        let Some(shown) = self.suspects.shown.get_mut(&query) else { return Ok(()) };
        self.names.turn_to(query, &mut self.sink);
        let applied = shown.apply(parts, self.sink.describer(), |_, _, _| {});
        self.sink.turn_to(None);
        Ok(applied?)
    }

    /// How the job ends once all is written, if some of its queries have `stopped`.
    pub(super) fn early_stops(&self, mut stopped: Vec<Box<str>>) -> Option<Error> {
        let doubted = self.suspects.stopped.keys().filter_map(|&query| self.names.now.get(query));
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
