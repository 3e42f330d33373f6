//! `--rebuild`: decides where a changed job gets its rows from, and what it keeps of the old job's checkpoint.
//!
//! The rows come from the first of these that is available: the input itself, the history of blocks, or the
//! checkpoint's table of `--latest-by`. If rows would be missing, the rebuild is refused unless the flag is
//! `--rebuild=partial`. For example, a job on a pipe whose `--window` grows from 10m to 1h may have kept only the last
//! ten minutes.
//!
//! The options in `FIXED` and the source's identity cannot change. This file only plans: `replay.rs` feeds the rows in.

use std::path::Path;

use super::fingerprint::job_difference;
use super::old_job::bequest;
use crate::checkpoint::records::{Header, Records, StoredRows};
use crate::checkpoint::state::{PartitionProgress, Progress};
use crate::checkpoint::store::unusable;
use crate::jobs::description::given::Given;
use crate::jobs::description::job::Job;
use crate::jobs::description::values::Rebuild;
use crate::jobs::setup::history::can_read_again;
use crate::jobs::setup::settings::Settings;
use crate::model::{Cause, Counts, EARLIEST, Error, EventKind, Tick, format_time};
use crate::query::demand::{KEY_FIELD, TOPIC_FIELD};
use crate::query::scoring::entities::PARTIAL;
use crate::runtime::history::{mark_of, whole_from};
use crate::sink::opening::OUTPUT;
use crate::sink::output::OutputState;
use crate::sink::settings::Emit;
use crate::source::layout::Layout;
use crate::source::position::Position;
use crate::source::retention::history::{Blocks, History};
use crate::source::retention::latest_rows::LatestBlocks;
use crate::writer::succession::Succession;

/// The options that say how the inputs are laid out, or how the output is written. A rebuild cannot change these.
const FIXED: [&str; 10] = [
    "format",
    "delimiter",
    "columns",
    "records",
    "comment",
    "sheet",
    "decimal-comma",
    "thousands",
    "partitioned",
    "output format",
];
/// The options that determine a row's time.
const OF_TIMES: [&str; 4] = ["time", "time-format", "time-unit", "time-zone"];
/// The options that do not affect a result's columns. `plan` adds `query` to them, unless the job has `--per`.
const BESIDE_COLUMNS: [&str; 13] = [
    "where",
    "having",
    "window",
    "window-rows",
    "slide",
    "chunk",
    "lateness",
    "latest-by",
    "band",
    "ties",
    "missing",
    "null",
    "as-is",
];

/// Where a rebuilt job gets the rows before its checkpoint.
pub enum Recall {
    Input,
    Blocks(Box<Blocks>),
    Latest(Box<LatestBlocks>),
    Nothing,
}

/// How a rebuilt job begins.
pub struct Rebuilt {
    pub recall: Recall,
    /// The position at which the input resumes after the rebuild.
    pub position: Position,
    pub progress: Progress,
    pub sink: OutputState,
    pub succession: Succession,
}

/// The old job and the new one.
struct Change<'a> {
    old: &'a Given,
    new: &'a Given,
    layouts: &'a [Layout],
}

impl Change<'_> {
    /// Describes the first difference between the two jobs, looking only at the options that `wanted` accepts.
    fn among(&self, wanted: impl Fn(&str) -> bool) -> Option<String> {
        let mut old = self.new.clone();
        old.retain(|name, _| !wanted(name));
        old.extend(
            self.old
                .iter()
                .filter(|(name, _)| wanted(name))
                .map(|(name, value)| (name.clone(), value.clone())),
        );
        job_difference(&old, self.new, self.layouts)
    }

    fn keeps(&self, options: &[&str]) -> bool {
        self.among(|name| options.contains(&name)).is_none()
    }

    /// Whether both jobs have a time window, and give each row the same time.
    fn keeps_times(&self) -> bool {
        [self.old, self.new]
            .iter()
            .all(|job| job.contains_key("window") || job.contains_key("tumble"))
            && self.keeps(&OF_TIMES)
    }

    /// Whether the old job kept every message that the new job needs. The old job dropped the messages whose topic
    /// failed its `--where`, and the messages without a value that retracted no row.
    fn keeps_messages(&self) -> bool {
        let names = |job: &Given, option, field| {
            ["let", option].iter().any(|&own| job.get(own).is_some_and(|text| text.contains(field)))
        };
        (!names(self.old, "where", TOPIC_FIELD) || self.keeps(&["where", "let"]))
            && (self.keeps(&["latest-by"])
                || ![KEY_FIELD, TOPIC_FIELD]
                    .iter()
                    .any(|field| names(self.new, "latest-by", field)))
    }
}

/// Plans the rebuild of a job, whose checkpoint in `directory` has these `records` and this `history`.
pub fn plan(
    job: &Job,
    settings: &Settings,
    directory: &Path,
    Records { header, rows }: Records<StoredRows>,
    history: &History,
) -> Result<Rebuilt, Error> {
    let Settings { source, context, fingerprint, .. } = settings;
    let change = Change { old: &header.job, new: fingerprint, layouts: &header.layouts };
    let identity = source.identity().map(|own| own.name);
    if let Some(difference) = change.among(|name| FIXED.contains(&name) || Some(name) == identity) {
        return Err(unusable(
            directory,
            &format!(
                "belongs to a job with other inputs or another kind of output, which --rebuild cannot change: {difference}; to go on, change that back"
            ),
        ));
    }
    let (recall, mut start, gap) = choose(&change, &header, rows, settings, history, directory)?;
    let is_partial = gap.is_some();
    match gap {
        Some(gap) if job.long_run.rebuild != Some(Rebuild::Partial) => {
            return Err(unusable(
                directory,
                &format!(
                    "cannot be rebuilt whole, since {gap}; to go on with the rows that are left, use --rebuild=partial"
                ),
            ));
        }
        Some(gap) => tracing::warn!("the rebuilt result lacks rows, since {gap}"),
        None => {}
    }
    if !change.keeps_times() {
        start = PartitionProgress {
            rows: start.rows,
            position: start.position,
            ..PartitionProgress::default()
        };
    }
    let shows_changes = settings.output.emit != Emit::Final && context.clock.tumbles.is_none();
    let takes_back = shows_changes && change.keeps(&["emit"]) && !header.job.contains_key("tumble");
    let succession = Succession {
        bequest: takes_back.then(|| bequest(&header.job, job, directory)).transpose()?,
        has_other_columns: change
            .among(|name| {
                !BESIDE_COLUMNS.contains(&name)
                    && (name != "query" || fingerprint.contains_key("per"))
            })
            .is_some(),
    };
    let Progress { closed, tumbles_in_zone, ref partitions, .. } = header.progress;
    let mut position = partitions[0].position.clone();
    position.forget_fields();
    let closed_before = change.keeps_times().then_some(closed);
    let progress = Progress {
        partitions: vec![start],
        closed: EARLIEST,
        closed_before,
        tumbles_in_zone,
        is_partial,
        ..Progress::default()
    };
    Ok(Rebuilt {
        sink: output_state(header, &recall, settings),
        recall,
        position,
        progress,
        succession,
    })
}

/// Chooses where the rows come from. Also returns the progress at which they begin, and the reason if some are missing.
fn choose(
    change: &Change,
    Header { progress, counts, .. }: &Header,
    rows: StoredRows,
    Settings { source, schema, context, input, .. }: &Settings,
    history: &History,
    directory: &Path,
) -> Result<(Recall, PartitionProgress, Option<String>), Error> {
    let (old, clock) = (&progress.partitions[0], &context.clock);
    let lacks_messages = (!change.keeps_messages())
        .then(|| "the old job has not kept the messages that it passed over".to_owned());
    if old.rows == 0 {
        return Ok((Recall::Nothing, mark_of(old), None));
    }
    if can_read_again(&**source, Some(&old.position), schema, context) {
        return Ok((
            Recall::Input,
            PartitionProgress { position: mark_of(old).position, ..PartitionProgress::default() },
            None,
        ));
    }
    if let Some(mark) = progress.marks.iter().find(|mark| mark.position.kept >= history.first()) {
        let (whole, now) = (
            whole_from(mark, clock),
            if clock.timed { progress.closed } else { Tick::from(old.rows) },
        );
        let is_whole = mark.rows == 0 || (!clock.timed || change.keeps_times()) && whole <= now;
        let newest = mark.newest.values().map(|newest| newest.time).max();
        let start = newest.map_or(format!("row {}", mark.rows), format_time);
        let gap = (!is_whole).then(|| format!("its history has only the rows after {start}"));
        let blocks = history.replay(mark.position.kept, &input.spelling)?;
        let lateness = old.lateness;
        return Ok((
            Recall::Blocks(blocks.into()),
            PartitionProgress { lateness, ..mark.clone() },
            gap.or(lacks_messages),
        ));
    }
    if !change.old.contains_key("latest-by") {
        return Ok((
            Recall::Nothing,
            mark_of(old),
            Some("its input cannot be read again, and it has no history".to_owned()),
        ));
    }
    let ids = Vec::from_iter(change.layouts.iter().map(Layout::id));
    let mut latest = Vec::new();
    for row in rows {
        let damaged = || unusable(directory, "is damaged: its checksum or content is wrong");
        let row = row.filter(|row| row.layout < ids.len()).ok_or_else(damaged)?;
        if row.query == 0 && matches!(row.state, Some(EventKind::Latest | EventKind::Arrives)) {
            latest.push(row.to_row(
                Vec::new(),
                if row.ranked { &[PARTIAL] } else { &[] },
                ids[row.layout],
            ));
        }
    }
    let latest = LatestBlocks::new(latest, change.layouts, &input.spelling, true);
    let had_window =
        ["window", "window-rows", "tumble"].iter().any(|&option| change.old.contains_key(option));
    let has_skipped =
        counts.skipped.keys().any(|&cause| !cause.is_of_record() && cause != Cause::Incomplete);
    let gap = if !change.keeps(&["latest-by"]) {
        Some("it has only the latest row of each value of the old --latest-by")
    } else if !change.keeps(&OF_TIMES) {
        Some("it has only the rows that were the latest by the old job's times")
    } else if had_window && !change.keeps(&["window", "window-rows", "tumble"]) {
        Some("it has only the latest rows of the old window")
    } else if has_skipped {
        Some("the old job has skipped rows, which the new one might use")
    } else if progress.is_partial {
        Some("an earlier rebuild was partial")
    } else {
        (!latest.is_whole).then_some("it has not kept the records of all its latest rows")
    };
    Ok((Recall::Latest(latest.into()), mark_of(old), gap.map(str::to_owned).or(lacks_messages)))
}

/// The output state that the rebuilt job starts with. Files and counts continue from the old job. Curves and the
/// statistics of the old job's fields are reset.
fn output_state(header: Header, recall: &Recall, settings: &Settings) -> OutputState {
    let mut state = header.into_output(&settings.schema);
    let present = if matches!(recall, Recall::Nothing) { state.counts.present } else { Vec::new() };
    state.sinks.retain(|role, _| role != OUTPUT || settings.output.emit != Emit::Final);
    let counts = Counts { present, preferences: Vec::new(), ..state.counts };
    OutputState { counts, curves: Default::default(), ..state }
}
