//! The closing summary, and warnings about a query that does not fit its data.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::describe::Describer;
use crate::doubts::fields;
use crate::model::{
    Cause, Counts, DAY, Error, ErrorKind, counted, covering, format_time, grouped, quoted,
};
use crate::query::schema::Schema;

/// On a live input, warn after this many rows about a field that no row has had.
const ABSENT_FIELD_ROWS: u64 = 1000;

/// With fewer late rows than this, and none dropped, the warning does not suggest `--max-lead`.
const FEW_ROWS: u64 = 10;

/// What became of a job's rows. It displays as the line with which the command ends.
#[derive(Clone, Debug, Default)]
pub struct Summary(pub(crate) Counts);

impl Summary {
    /// The data rows read, skipped ones included.
    pub fn rows(&self) -> u64 {
        self.0.rows
    }

    /// The rows left out as bad or by `--missing skip`.
    pub fn skipped(&self) -> u64 {
        self.0.skipped.values().sum::<u64>() + self.0.skipped_by_some
    }

    /// For `compare`: the rows of the old skyline that no row of the new covers.
    pub fn lost(&self) -> u64 {
        self.0.lost
    }

    /// The rows that came behind the watermark.
    pub fn late(&self) -> u64 {
        self.0.late
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = &self.0;
        let cause = |(cause, &rows)| format!("{} {cause}", grouped(rows));
        let causes = counts.skipped.iter().map(cause).collect::<Vec<_>>().join(", ");
        let dropped = match counts.expired_on_arrival {
            0 => String::new(),
            rows => format!(" ({} of them dropped)", grouped(rows)),
        };
        // Each count with its noun, if it has one, and the words that follow.
        let parts = [
            (counts.skipped.values().sum(), "", &*format!(" skipped ({causes})")),
            (counts.skipped_by_some, "", " skipped by some queries"),
            (counts.filtered.saturating_sub(counts.retractions), "", " filtered out"),
            (counts.retractions, "retraction", ""),
            (counts.tombstones, "tombstone", " passed over"),
            (counts.unmatched, "", " without a match"),
            (counts.incomplete, "", " missing a value"),
            (counts.late, "", &*format!(" late{dropped}")),
            (counts.repeats, "", " repeated"),
            (counts.totals, "total", " passed over"),
            (counts.titles, "title", " passed over"),
            (counts.comments, "comment", " passed over"),
            (counts.unit_lines, "line", " of units passed over"),
            (counts.notices, "notice", " passed over"),
            (counts.sent_again, "repeated message", " passed over"),
        ];
        write!(out, "{} read", counted(counts.rows, "row"))?;
        for (count, noun, ending) in parts.into_iter().filter(|&(count, ..)| count > 0) {
            let amount = if noun.is_empty() { grouped(count) } else { counted(count, noun) };
            write!(out, ", {amount}{ending}")?;
        }
        Ok(())
    }
}

/// Sums the counts of all blocks, and derives warnings and errors from them.
pub struct Diagnostics {
    schema: Arc<Schema>,
    pub counts: Counts,
    /// Whether an input is live, so that a warning kept for the end might never be seen.
    pub live: bool,
    /// Whether the user has said what a comment is.
    has_comment_flag: bool,
    /// The largest lateness that a warning has reported, in ticks.
    warned_lag: i128,
    /// The warnings about fields that have been given.
    given: BTreeSet<String>,
}

impl Diagnostics {
    pub fn new(schema: Arc<Schema>, counts: Counts, has_comment_flag: bool) -> Diagnostics {
        let given = BTreeSet::new();
        Diagnostics { schema, counts, live: false, has_comment_flag, warned_lag: 0, given }
    }

    /// Adds a block's counts, and returns the warnings that are due.
    pub fn absorb(&mut self, block: Counts, describer: &Describer) -> Vec<String> {
        let mut warnings = Vec::new();
        if let (None, Some(bad)) = (&self.counts.first_bad, &block.first_bad) {
            warnings.push(format!("skipping {bad}; further bad rows are only counted"));
        }
        let had_few_rows = self.counts.rows < ABSENT_FIELD_ROWS;
        self.counts.absorb(block);
        if self.live && had_few_rows && self.counts.rows >= ABSENT_FIELD_ROWS {
            // Keep the warning short by cutting off the place in the query. The error at the end, if there is one,
            // shows it.
            if let Some(advice) = self.absent_field(describer) {
                let advice = advice.split("\nbad ").next().unwrap_or_default();
                warnings.push(format!("no row so far has {}", advice.trim_end_matches(':')));
            }
            warnings.extend(self.field_warnings());
        }
        let latest = self.counts.latest.as_ref();
        if self.live && latest.is_some_and(|latest| latest.lag > 10 * self.warned_lag) {
            warnings.extend(self.lateness_warning());
        }
        warnings
    }

    /// Fails if the input does not fit the query: no row had a needed field, every row was bad, nothing was a row, or
    /// `fields::check_kinds` objects to a field's values.
    pub fn check_fields(&self, describer: &Describer) -> Result<(), Error> {
        let skipped = |causes: [Cause; 2]| -> u64 {
            causes.iter().filter_map(|cause| self.counts.skipped.get(cause)).sum()
        };
        let readable = self.counts.rows > skipped([Cause::NotJson, Cause::NotObject]);
        if readable && let Some(field) = self.absent_field(describer) {
            return Err(Error::usage(format!("no row has {field}")));
        }
        let bad = self.counts.skipped.values().sum::<u64>()
            - skipped([Cause::Incomplete, Cause::NoEntity]);
        if bad == self.counts.rows
            && let Some(first) = &self.counts.first_bad
        {
            return Err(Error::data(format!("every row was skipped as bad, the first at {first}")));
        }
        self.check_content()?;
        fields::check_kinds(&self.schema, &self.counts)
    }

    /// Fails if the inputs had content, of which nothing was a row.
    fn check_content(&self) -> Result<(), Error> {
        let Counts { rows, cut_off, notices, comments, .. } = self.counts;
        let cause = match rows {
            0 if cut_off > 0 => "the only record is cut off; complete it".to_owned(),
            // A live input may simply have had no row yet.
            0 if notices > 0 && !self.live => format!(
                "the input has only {}, such as deletes or heartbeats; to read each record as a row, pass --format jsonl",
                counted(notices, "notice")
            ),
            0 if comments > 0 && !self.has_comment_flag => format!(
                "the input has only {}; if they are comments, pass --comment '#', and if they are rows, check that the query's fields hold numbers",
                counted(comments, "marked line")
            ),
            _ => return Ok(()),
        };
        Err(Error::data(format!("no row could be read: {cause}")))
    }

    /// Adds a suggestion to an error about a value whose field no row has had.
    pub fn explain(&self, error: Error, describer: &Describer) -> Error {
        let absence = error.empty_field.and_then(|field| self.absence(field, describer));
        let Some(field) = absence else { return error };
        let skip = "if the first records are no data, such as a server's confirmation, pass --on-error skip\n";
        let skip = if self.live { skip } else { "" };
        error.because(ErrorKind::Usage, &format!("{skip}no row so far has {field}"))
    }

    pub fn closing_warnings(&mut self) -> Vec<String> {
        self.field_warnings().into_iter().chain(self.lateness_warning()).collect()
    }

    fn absent_field(&self, describer: &Describer) -> Option<String> {
        (0..self.schema.fields.len()).find_map(|field| self.absence(field, describer))
    }

    /// If no row has had a field that the job needs: its name, and what to do about it.
    fn absence(&self, field: usize, describer: &Describer) -> Option<String> {
        let (name, present) = (&self.schema.fields.get(field)?.name, &self.counts.present);
        if present.get(field) != Some(&false) || !self.schema.needed(present).contains(&field) {
            return None;
        }
        let mut formats = describer.layouts.iter().map(|layout| layout.format());
        let from_format =
            formats.find_map(|format| format.advice(name, &self.schema.fields, self.counts.rows));
        let advice = self.schema.fields.advice(field, from_format.unwrap_or_default());
        Some(format!("the field {}; {advice}", quoted(name)))
    }

    fn field_warnings(&mut self) -> Vec<String> {
        let mut warnings = fields::warnings(&self.schema, &self.counts);
        warnings.retain(|warning| self.given.insert(warning.clone()));
        warnings
    }

    fn lateness_warning(&mut self) -> Option<String> {
        let latest = self.counts.latest.as_ref().filter(|latest| latest.lag > self.warned_lag)?;
        self.warned_lag = latest.lag;
        let late = counted(self.counts.late, "row");
        let dropped = grouped(self.counts.expired_on_arrival);
        let lateness = covering(latest.lag);
        let (time, place) = (format_time(latest.newest.time), &latest.newest.place);
        // If the lag is about the size of a forward jump in time, one wrong timestamp may have made all those rows
        // late.
        let jump = latest.newest.before.map(|before| latest.newest.time - before);
        let has_cost = self.counts.expired_on_arrival > 0 || self.counts.late >= FEW_ROWS;
        let suspicion = match jump.filter(|jump| has_cost && latest.lag <= jump + jump / 10) {
            Some(jump) => format!(
                ", a jump of {}; if that time is wrong, it alone has made them late, and --max-lead {} --on-error skip passes over it",
                covering(jump),
                covering((jump / 2).min(DAY))
            ),
            None if self.counts.expired_on_arrival == 0 => String::new(),
            None => "; if that time is wrong, it alone has made them late".to_owned(),
        };
        Some(format!(
            "{late} came late, of which {dropped} were past their window and were dropped; --lateness {lateness} would have covered them. \
             The furthest lagged behind {time} at {place}{suspicion}"
        ))
    }
}
