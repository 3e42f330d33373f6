//! The board: the place where other threads read each query's kept result, and subscribe to its changes.
//!
//! The writer posts a new [`Directory`] whenever a query is added, starts or ends. A reader looks a query up in the
//! directory, and locks the query's result just long enough to copy the rows. The reader then formats the copy on its
//! own thread.
//!
//! A listener (a client of `/changes`) needs a result and every later change, with none lost or repeated. So a listener
//! may subscribe only between two reports. A mutex, the *gate*, enforces this: the writer holds the gate while it
//! writes, and `Board::listen` holds the gate while it copies the result.
//!
//! ```text
//! writer:    report 7 |                           | report 8 ...
//! listener:           | copy the result, sign up  | gets the changes of report 8 and later
//! ```

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use foldhash::HashMap;
use tokio::sync::watch;

use super::results::each_line;
use crate::kernel::plan::Goal;
use crate::model::{Error, Report, Tick};
use crate::query::many::roster::Named;
use crate::runtime::context::{Context, OutputMode};
use crate::sink::audience::{Budget, Newcomer, QueueEnd};
use crate::sink::describe::Describer;
use crate::sink::entry::{Label, OutputLine};
use crate::sink::kept::KeptResult;
use crate::sink::lines::write_line;
use crate::sink::settings::OutputSettings;
use crate::source::layout::Layout;

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The kept result of a query, which its feed shares with the board.
#[derive(Clone, Default)]
pub struct SharedResult(Arc<Mutex<DatedResult>>);

#[derive(Clone, Default)]
pub struct DatedResult {
    pub kept: KeptResult,
    /// The time or row count of the last report that was applied to `kept`.
    pub at: Option<Tick>,
}

impl SharedResult {
    pub fn lock(&self) -> MutexGuard<'_, DatedResult> {
        lock(&self.0)
    }

    /// Switches this handle to a private copy if the result is shared, so that the board does not see later changes.
    pub fn unshare(&mut self) {
        if Arc::strong_count(&self.0) > 1 {
            let copy = self.lock().clone();
            self.0 = Arc::new(Mutex::new(copy));
        }
    }
}

/// One query on the board.
pub struct Posting {
    /// The query's name and text. `None` for the single query of `-q`.
    pub named: Option<Arc<Named>>,
    pub settings: Arc<OutputSettings>,
    /// `None` if the query has stopped, or if its text is not valid.
    pub result: Option<SharedResult>,
    /// Whether the query is still catching up on earlier rows, and so has no result to show yet.
    pub is_behind: bool,
}

#[derive(Default)]
pub struct Directory {
    /// The version of the roster (the job's list of queries) that this directory shows. `None` while the job is
    /// starting or being rebuilt.
    pub version: Option<u64>,
    /// The queries in the order of the output, followed by the invalid ones.
    pub postings: Arc<[Posting]>,
    pub(super) positions: Arc<HashMap<Box<str>, usize>>,
    pub has_ended: bool,
}

impl Directory {
    pub fn get(&self, name: &str) -> Option<&Posting> {
        self.positions.get(name).map(|&position| &self.postings[position])
    }
}

/// A copy of some queries' results. It holds no lock, so formatting it does not delay the job.
pub struct Reading {
    /// The label of the latest report that the results include. `None` before the first report.
    pub at: Option<Label>,
    results: Vec<CopiedResult>,
    layouts: Arc<[Layout]>,
}

struct CopiedResult {
    named: Option<Arc<Named>>,
    settings: Arc<OutputSettings>,
    parts: Vec<Report>,
}

impl Reading {
    /// Visits the lines, after `--pick`, `--sort` and `--limit`.
    pub fn each_line(self, mut visit: impl FnMut(&OutputLine, &Describer)) -> Result<(), Error> {
        let Some(first) = self.results.first() else { return Ok(()) };
        let mut describer = Describer::new(first.settings.clone(), self.layouts.to_vec());
        for CopiedResult { named, settings, parts } in self.results {
            (describer.query, describer.settings) = (named, settings);
            each_line(parts, &describer, |entry| visit(entry, &describer))?;
        }
        Ok(())
    }

    pub fn into_json_lines(self) -> Result<Vec<u8>, Error> {
        let mut lines = Vec::new();
        self.each_line(|entry, describer| write_line(entry, describer, &mut lines))?;
        Ok(lines)
    }
}

pub struct Board {
    pub directory: watch::Sender<Arc<Directory>>,
    /// If the job keeps no current result: the explanation that the server gives to clients.
    pub lacks_result: Option<&'static str>,
    pub budget: Arc<Budget>,
    is_timed: bool,
    /// The label of the last report that every query has had.
    at: Mutex<Option<Tick>>,
    /// The layouts of the inputs so far. A row's record cannot be decoded without its layout.
    layouts: Mutex<Arc<[Layout]>>,
    /// The listeners that have signed up since the last report. The writer holds this lock while it writes.
    gate: Mutex<Vec<Newcomer>>,
}

impl Board {
    pub fn new(context: &Context) -> Board {
        let lacks_result = match context.output {
            OutputMode::Windows => Some(
                "with --tumble, each window is a result of its own, and there is no current one; read the windows from the output or from --store, or use --window",
            ),
            OutputMode::Final if !matches!(context.plan.goal, Goal::Groups { .. }) => Some(
                "with --within or --along, the job has a result only when it ends; read that from the output",
            ),
            OutputMode::Final => Some(
                "this job lists its groups only when it ends; to follow them, start it with --emit changes",
            ),
            _ => None,
        };
        Board {
            directory: watch::Sender::default(),
            lacks_result,
            budget: Budget::new(context.plan.limits.max_bytes),
            is_timed: context.clock.timed,
            at: Mutex::default(),
            layouts: Mutex::new(Arc::new([])),
            gate: Mutex::default(),
        }
    }

    /// The latest directory of queries.
    pub fn now(&self) -> Arc<Directory> {
        self.directory.borrow().clone()
    }

    /// Copies the results of `postings`. Skips queries that have stopped or are still catching up.
    pub fn read(&self, postings: &[Posting]) -> Reading {
        // The writer may be in the middle of a report, so one result can be newer than `self.at`.
        let (mut at, mut results) = (*lock(&self.at), Vec::new());
        for Posting { named, settings, result, .. } in postings.iter().filter(|own| !own.is_behind)
        {
            if let Some(result) = result.as_ref().map(SharedResult::lock) {
                at = at.max(result.at);
                results.push(CopiedResult {
                    named: named.clone(),
                    settings: settings.clone(),
                    parts: result.kept.whole(),
                });
            }
        }
        let at = at.map(if self.is_timed { Label::time } else { Label::rows });
        Reading { at, results, layouts: lock(&self.layouts).clone() }
    }

    /// Subscribes a listener to the query `name`, or to all queries if `name` is `None`. Blocks while the writer is
    /// writing a report.
    ///
    /// Returns a server-sent event with the current result, and the queue that receives all later changes. Returns
    /// `None` if no query has that name.
    pub fn listen(&self, name: Option<Box<str>>) -> Option<Result<(Bytes, QueueEnd), Error>> {
        let (mut newcomers, (jobs_end, own_end)) = (self.hold(), QueueEnd::pair());
        let directory = self.now();
        let reading = match &name {
            Some(name) => self.read(std::slice::from_ref(directory.get(name)?)),
            None => self.read(&directory.postings),
        };
        if !directory.has_ended {
            newcomers.push(Newcomer { name, end: jobs_end });
        }
        drop(newcomers);
        let at = reading.at.clone();
        let event = |lines: Vec<u8>| self.budget.event(["result", "rows"], at.as_ref(), &lines);
        Some(reading.into_json_lines().map(|lines| (event(lines), own_end)))
    }

    /// Locks the gate, so that no listener can subscribe. The guard holds the listeners that the writer has yet to
    /// admit.
    pub fn hold(&self) -> MutexGuard<'_, Vec<Newcomer>> {
        lock(&self.gate)
    }

    pub(super) fn note_report(&self, label: &Label) {
        let mut at = lock(&self.at);
        *at = (*at).max(Some(label.value()));
    }

    pub(super) fn note_layouts(&self, layouts: &[Layout]) {
        let mut known = lock(&self.layouts);
        if known.len() != layouts.len() {
            *known = layouts.into();
        }
    }

    /// Marks the job as ended, which wakes requests that wait for a new directory. The last results stay readable.
    pub fn close(&self) {
        self.directory.send_modify(|last| {
            let (postings, positions) = (last.postings.clone(), last.positions.clone());
            *last =
                Arc::new(Directory { version: last.version, postings, positions, has_ended: true });
        });
    }
}
