//! Shows the first result of a query that has caught up on earlier rows, or of a job that has been rebuilt.
//!
//! While earlier rows are replayed, the operators report as usual, but the writer only collects the changes in
//! `Writer::unshown`. When the replay ends, the whole result is written as one report of arrivals. In a rebuilt job,
//! the removal of the old job's result comes just before that report.
//!
//! ```text
//! reported during the replay:   + a   + b   - a   + c
//! written when it ends:         + b   + c
//! ```

use std::sync::Arc;

use super::succession::{Bequest, Succession};
use super::{Writer, label};
use crate::model::{EARLIEST, QueryId, Report, Tick};
use crate::runtime::context::Context;
use crate::runtime::messages::RoundSummary;
use crate::sink::describe::Describer;
use crate::sink::destination::Halt;
use crate::sink::entry::Label;
use crate::sink::settings::{Emit, OutputSettings};

impl Writer {
    /// Makes this job replace an old job, whose checkpoint covers every report up to the tick `closed`.
    pub fn succeed(&mut self, succession: Succession, closed: Tick) {
        (self.succession, self.resumed_at) = (Some(succession), Some(closed));
    }

    /// Whether a query's reports must be hidden, because it is catching up or starts only at the end of this round.
    pub(super) fn hides(&self, query: QueryId) -> bool {
        self.names.roster.is_behind(query) || self.starting.binary_search(&query).is_ok()
    }

    /// Applies the `parts` of a report to the query's hidden result, and writes nothing.
    pub(super) fn hold_back(&mut self, query: QueryId, parts: &[Report]) -> Result<(), Halt> {
        let mut result = self.unshown.remove(&query).unwrap_or_default();
        self.kept_bytes -= result.bytes();
        self.with(query, |_, sink| result.apply(parts, sink.describer(), |_, _, _| {}))?;
        self.kept_bytes += result.bytes();
        self.unshown.insert(query, result);
        Ok(())
    }

    /// Writes the results of the queries that start in this round.
    pub(super) fn start(&mut self, summary: &RoundSummary, context: &Context) -> Result<(), Halt> {
        let starting = std::mem::take(&mut self.starting);
        if starting.is_empty() {
            return Ok(());
        }
        let closed = Some(summary.closed.0).filter(|&closed| closed > EARLIEST).or(self.resumed_at);
        let (tick, mut parts) = (closed.unwrap_or(EARLIEST) + 1, Vec::new());
        for query in starting {
            let result = self.unshown.remove(&query).unwrap_or_default();
            self.kept_bytes -= result.bytes();
            parts.extend(result.arrival().into_iter().map(|part| Report { query, tick, ..part }));
        }
        let at = label(tick, summary, context);
        if let Some(Succession { bequest, has_other_columns }) = self.succession.take() {
            bequest.map_or(Ok(()), |bequest| self.retire(bequest, &parts, &at, context))?;
            if has_other_columns {
                self.sink.change_columns();
            }
        }
        if parts.is_empty() { Ok(()) } else { self.write_report(&mut parts, &at, context) }
    }

    /// Writes the removal of the old job's result, in the old job's format. The caller then writes the `new` result.
    fn retire(
        &mut self,
        Bequest { mut describer, feeds }: Bequest,
        new: &[Report],
        at: &Label,
        context: &Context,
    ) -> Result<(), Halt> {
        let name = |part: &Report| self.names.now.get(part.query).map(|own| own.named.name.clone());
        let renewed = foldhash::HashSet::from_iter(new.iter().map(name));
        for (settings, named, mut feed) in feeds {
            // A new snapshot replaces the old one, so no removal is needed.
            if settings.emit == Emit::Snapshots
                && renewed.contains(&named.as_ref().map(|own| own.name.clone()))
            {
                continue;
            }
            let target = self.sink.settings.target.clone();
            (describer.settings, describer.query) =
                (Arc::new(OutputSettings { target, ..(*settings).clone() }), named);
            self.sink.swap_describer(&mut describer);
            let written = feed.end(at, context.plan.threads, &mut self.sink);
            self.sink.swap_describer(&mut describer);
            written?;
        }
        Ok(())
    }

    /// Sends this job's results to the job that replaces it in a rebuild, if there is one.
    pub(super) fn bequeath(&mut self) {
        let Some(heir) = self.heir.take() else { return };
        let mut feeds = Vec::new();
        for (query, _) in self.in_order(&mut [], self.names.running()) {
            let speaker = self.with(query, |_, sink| {
                (sink.describer().settings.clone(), sink.describer().query.clone())
            });
            feeds.extend(self.feeds.remove(&query).map(|feed| (speaker.0, speaker.1, feed)));
        }
        let mut describer = Describer::new(self.sink.settings.clone(), Vec::new());
        self.sink.swap_describer(&mut describer);
        let _ = heir.send(Bequest { describer, feeds });
    }
}
