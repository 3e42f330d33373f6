//! Writes the reports of a round in order: by their moment, then by query, then by key.

use std::cell::LazyCell;

use super::results::{shortened, write_result};
use super::{Gathered, Writer, label};
use crate::model::{EARLIEST, QueryId, Report, Tick};
use crate::runtime::context::{Context, Measuring};
use crate::runtime::messages::{Outcome, RoundSummary};
use crate::sink::destination::Halt;
use crate::sink::entry::{Label, Period};

impl Writer {
    /// Writes the reports of `round` that have arrived so far. Does nothing until the round's summary has arrived.
    pub fn reports(&mut self, round: &mut Gathered, context: &Context) -> Result<(), Halt> {
        let Some(summary) = &mut round.summary else { return Ok(()) };
        self.learn(summary)?;
        let mut reports = std::mem::take(&mut round.reports);
        self.waiting_bytes -= reports.iter().map(Report::bytes).sum::<usize>();
        reports.extend(summary.ends.drain(..).map(|(query, closed)| Report {
            query,
            is_removal: true,
            ..Report::new(closed + 1, &[], Vec::new())
        }));
        reports.retain(|report| !self.stopped.contains_key(&report.query));
        let moment = |report: &Report| (report.extra, report.tick, !report.is_removal);
        reports.sort_by(|a, b| (moment(a), a.query, &a.key).cmp(&(moment(b), b.query, &b.key)));
        let restored = reports.partition_point(Report::is_restored);
        let (restored, reports) = reports.split_at_mut(restored);
        self.begin(restored, summary, context)?;
        let closed = self.closed;
        let at = LazyCell::new(|| label(closed + 1, summary, context));
        for outcome in &round.others {
            if let Outcome::Stopped(query, error) = outcome {
                self.stop(*query, &error.to_string(), Some(&at), context)?;
            }
        }
        self.stop_subscribers(|| (*at).clone(), context)?;
        for parts in reports.chunk_by_mut(|a, b| moment(a) == moment(b)) {
            self.write_held(parts[0].tick - 1, context)?;
            let at = label(parts[0].tick, summary, context);
            match context.measuring {
                Measuring::InWriter => self.postpone(parts, at),
                _ => self.write_report(parts, &at, context)?,
            }
        }
        Ok(())
    }

    /// Takes in a round's new inputs, suspect rows and list of queries.
    fn learn(&mut self, summary: &mut RoundSummary) -> Result<(), Halt> {
        summary.origins.drain(..).for_each(|origin| self.sink.introduce(&origin));
        self.post_layouts();
        self.suspects.extend(summary.suspects.drain(..));
        self.starting.append(&mut summary.starts);
        if let Some(roster) = summary.roster.take() {
            self.names.renew(&roster, &mut self.sink)?;
            self.has_news = true;
            self.ended.retain(|&query| self.names.now.get(query).is_some());
        } else {
            for query in std::mem::take(&mut self.inherited) {
                self.announce_stop(query);
            }
        }
        Ok(())
    }

    /// Restores the outputs and the feeds to their state at the checkpoint, whose result is `restored`. Only the first
    /// call has the outputs undo what the previous run wrote after the checkpoint.
    fn begin(
        &mut self,
        restored: &mut [Report],
        summary: &RoundSummary,
        context: &Context,
    ) -> Result<(), Halt> {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let resumed_at = self.resumed_at.filter(|&tick| tick > EARLIEST);
        if is_first {
            self.sink.recover(resumed_at)?;
        } else if restored.is_empty() {
            return Ok(());
        }
        let at = resumed_at.filter(|_| self.sink.settings.undo_log.is_some());
        let at = at.map(|tick| label(tick, summary, context));
        let others = if at.is_some() { self.names.running() } else { Vec::new() };
        self.in_order(restored, others).into_iter().try_for_each(|(query, parts)| {
            self.with(query, |feed, sink| {
                feed.begin(parts, at.as_ref(), context.plan.threads, sink)
            })
        })
    }

    /// Writes the `parts` of all queries for one moment.
    pub(super) fn write_report(
        &mut self,
        parts: &mut [Report],
        at: &Label,
        context: &Context,
    ) -> Result<(), Halt> {
        let (tick, is_removal, threads) =
            (parts[0].tick, parts[0].is_removal, context.plan.threads);
        let lasting = if is_removal { Vec::new() } else { self.lasting_by(tick) };
        let window = context.clock.tumbling_window(tick).map(|window| Period {
            from: Some(Label::time(window.start)),
            at: Label::time(window.end),
        });
        for (query, parts) in self.in_order(parts, lasting) {
            if is_removal {
                self.end(query, Some(at), context)?;
            } else if self.stopped.contains_key(&query) {
                continue;
            } else if self.hides(query) {
                // Drop a tumbling window that ends during a replay: either it was written before, or it lacks rows.
                if window.is_none() {
                    self.hold_back(query, parts)?;
                }
            } else if self.admits(query, parts, Some(at), context)? {
                self.with(query, |feed, sink| match &window {
                    None => feed.report(parts, tick, at, threads, sink),
                    Some(window) => write_result(
                        &mut shortened(parts, sink.describer())?,
                        Some(window),
                        threads,
                        sink,
                    ),
                })?;
            }
        }
        Ok(())
    }

    /// The queries with a change that `--hold` is delaying and that is due by `tick`.
    fn lasting_by(&self, tick: Tick) -> Vec<QueryId> {
        self.lasting.range(..=(tick, QueryId::MAX)).map(|&(_, query)| query).collect()
    }

    /// Writes the delayed changes that become due up to `closed`. They need reports of their own when no row enters or
    /// leaves at that time.
    pub(super) fn write_held(&mut self, closed: Tick, context: &Context) -> Result<(), Halt> {
        while let Some(tick) = self.lasting.first().map(|&(tick, _)| context.clock.report_at(tick))
            && tick <= closed
        {
            self.write_lasting(tick)?;
        }
        Ok(())
    }

    pub(super) fn write_lasting(&mut self, tick: Tick) -> Result<(), Halt> {
        self.in_order(&mut [], self.lasting_by(tick)).into_iter().try_for_each(|(query, _)| {
            self.with(query, |feed, sink| feed.write_members(tick, &Label::time(tick), sink))
        })
    }
}
