//! Adapts a checkpoint to the present run: to another number of processes, and to flags that the user has added to get
//! past an error.

use super::fingerprint::{as_is, job_difference, list};
use crate::checkpoint::records::Header;
use crate::checkpoint::state::{PartitionProgress, Progress, QueryProgress};
use crate::doubts::verdict::Memory;
use crate::doubts::verdict::SKIP_ADVICE;
use crate::jobs::description::given::Given;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::OnError;
use crate::model::{AsIs, Error, ErrorKind, QueryId, parse_number, require};
use crate::query::many::roster::Named;
use crate::source::position::Start;
use crate::source::transport::Source;
use std::sync::Arc;

/// Describes how the checkpoint's job differs from the present job, if it does. If `header` has the source's identity
/// in its earlier spelling, that is first updated in place.
pub fn difference(header: &mut Header, fingerprint: &Given, source: &dyn Source) -> Option<String> {
    if let Some(own) =
        source.identity().filter(|own| header.job.get(own.name) == own.earlier.as_ref())
    {
        header.job.extend(own.earlier.map(|_| (own.name.to_owned(), own.value)));
    }
    job_difference(&header.job, fingerprint, &header.layouts)
}

/// Distributes a source's splits among `readers` processes: split `s` goes to process `s % readers`. A source without
/// splits, such as files, cannot be redistributed, so this fails if its number of readers has changed.
pub fn redistribute(
    progress: &mut Progress,
    readers: usize,
    has_splits: bool,
) -> Result<(), Error> {
    let before = progress.partitions.len();
    if !has_splits {
        let message = format!(
            "the checkpoint is of {before} partitions, and partitioned files cannot be resumed with another -n; run with -n {before}"
        );
        return require(before == readers, message);
    }
    let mut all = PartitionProgress::default();
    for partition in &mut progress.partitions {
        all.position.offsets.append(&mut partition.position.offsets);
        all.position.conventions.append(&mut partition.position.conventions);
        all.newest.append(&mut partition.newest);
        all.ahead.append(&mut partition.ahead);
        all.passes.append(&mut partition.passes);
    }
    progress.partitions.resize_with(before.max(readers), Default::default);
    for (index, partition) in progress.partitions.iter_mut().enumerate().take(readers) {
        let is_own = |split: u32| split as usize % readers == index;
        let offsets = all.position.offsets.extract_if(.., |&split, _| is_own(split as u32));
        partition.position.offsets.extend(offsets);
        let conventions = all.position.conventions.extract_if(.., |&split, _| is_own(split));
        partition.position.conventions.extend(conventions);
        partition.newest.extend(all.newest.extract_if(.., |&split, _| is_own(split)));
        partition.ahead.extend(all.ahead.extract_if(.., |&split, _| is_own(split)));
        partition.passes.extend(all.passes.extract_if(.., |&split, _| is_own(split)));
    }
    Ok(())
}

/// Where `process` resumes, given the `saved` progress.
pub fn start(saved: &Progress, process: usize) -> Start {
    let positions = || saved.partitions.iter().map(|partition| &partition.position);
    Start {
        position: positions().nth(process).cloned().unwrap_or_default(),
        has_offsets: positions().any(|position| !position.offsets.is_empty()),
        tumbles_in_utc: !saved.tumbles_in_zone,
        ..Start::default()
    }
}

/// The flags that a resumed job has added to those of its checkpoint, to get past an error: `--null`, `--as-is`,
/// `--missing-columns` or `--on-error skip`.
pub struct Mending {
    as_is: AsIs,
    /// The numbers among the new values of `--null`.
    nulls: Vec<f64>,
    /// Whether the new flags change how values are read or checked.
    has_changed: bool,
    skips: bool,
}

impl Mending {
    pub fn new(saved: &Given, job: &Job) -> Mending {
        let known = saved.get("null").map(|text| list(text)).unwrap_or_default();
        let added = Vec::from_iter(job.query.null.iter().filter(|null| !known.contains(null)));
        let admits_gaps =
            job.input.missing_columns == Some(true) && !saved.contains_key("missing-columns");
        let is_laxer = job.input.as_is() != as_is(saved.get("as-is"));
        let numbers = added.iter().filter_map(|null| parse_number(null.trim().as_bytes()));
        Mending {
            as_is: job.input.as_is(),
            has_changed: !added.is_empty() || admits_gaps || is_laxer,
            nulls: numbers.map(|number| number.nearest).collect(),
            skips: job.input.on_error == Some(OnError::Skip),
        }
    }

    /// Drops the checkpoint's doubts that the new flags settle.
    ///
    /// A value that `--null` now makes missing may have been the best, and then the rows that it beat are lost. In that
    /// case this fails for finished files, which can be read again, and only warns for a live input.
    pub fn settle(&self, progress: &mut Progress, is_live: bool) -> Result<(), Error> {
        let settle = |doubts: &mut Memory| doubts.settle(self.as_is, &self.nulls);
        let ranked = Vec::from_iter(progress.memories_mut().filter_map(settle));
        let Some(null) = ranked.first() else { return Ok(()) };
        let cause = format!(
            "{null} has been ranked as a number before the checkpoint, and may have hidden other rows"
        );
        if is_live {
            tracing::warn!("{cause}; those cannot be read again");
            return Ok(());
        }
        Err(start_again(&cause))
    }

    /// The queries that had stopped, and that the new flags or limits give another try. Unless the job `has_history`,
    /// they restart at the next row. That is a warning for a live input, and an error for finished files.
    pub fn restarted(
        &self,
        progress: &QueryProgress,
        is_live: bool,
        has_history: bool,
    ) -> Result<Vec<QueryId>, Error> {
        let is_mended = |named: &&Arc<Named>| {
            progress.failure_of(named).is_some_and(|failure| {
                // A limit may have been raised, and checkpoints do not store limits.
                let has_met_limit =
                    ["--max-state", "--max-groups"].iter().any(|flag| failure.contains(flag));
                self.has_changed
                    || self.skips && failure.contains(SKIP_ADVICE)
                    || has_met_limit && (is_live || has_history)
            })
        };
        let mended = progress.roster.queries.iter().filter(is_mended);
        let queries = Vec::from_iter(mended.map(|named| named.id));
        let cause = "a query had stopped before the checkpoint, and has missed rows";
        if !queries.is_empty() && !has_history {
            if !is_live {
                return Err(start_again(cause));
            }
            tracing::warn!(
                "{cause}; it starts again with the next row, and without its earlier result"
            );
        }
        Ok(queries)
    }
}

fn start_again(cause: &str) -> Error {
    let advice = "delete the checkpoint directory, so that the inputs are read again";
    Error::new(ErrorKind::Checkpoint, format!("{cause}; {advice}"))
}
