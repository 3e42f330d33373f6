//! The board: where other threads read the kept results, and sign up for their changes.
//!
//! The writer posts a [`Directory`] of the queries whenever one comes, starts or ends. A reader finds a query there,
//! and locks its result just long enough to copy the rows. Text is made on the reader's thread.
//!
//! A listener needs a result and every change after it, with none lost or told twice. So it signs up only between two
//! reports: the writer holds the *gate* while it writes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use foldhash::HashMap;
use tokio::sync::watch;

use super::results::each_line;
use crate::model::{Report, Tick};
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
    /// The label of the last report that has changed it.
    pub at: Option<Tick>,
}

impl SharedResult {
    pub fn lock(&self) -> MutexGuard<'_, DatedResult> {
        lock(&self.0)
    }

    /// Goes on with a copy, if the board has this result too.
    pub fn unshare(&mut self) {
        if Arc::strong_count(&self.0) > 1 {
            let copy = self.lock().clone();
            self.0 = Arc::new(Mutex::new(copy));
        }
    }
}

/// One query on the board.
pub struct Posting {
    /// None for the query of `-q`.
    pub named: Option<Arc<Named>>,
    pub settings: Arc<OutputSettings>,
    /// None if the query has stopped.
    pub result: Option<SharedResult>,
    /// Whether it is still being given its history, and so has no result yet.
    pub is_behind: bool,
}

#[derive(Default)]
pub struct Directory {
    /// The version of the roster. None until the job has started, or has been rebuilt.
    pub version: Option<u64>,
    /// In the order of the output.
    pub postings: Arc<[Posting]>,
    pub(super) positions: Arc<HashMap<Box<str>, usize>>,
    pub has_ended: bool,
}

impl Directory {
    pub fn get(&self, name: &str) -> Option<&Posting> {
        self.positions.get(name).map(|&position| &self.postings[position])
    }
}

/// A copy of some results, of which lines can be made at leisure.
pub struct Reading {
    /// The report that the results are of. None before the first.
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
    pub fn each_line(self, mut visit: impl FnMut(&OutputLine, &Describer)) {
        let Some(first) = self.results.first() else { return };
        let mut describer = Describer::new(first.settings.clone(), self.layouts.to_vec());
        for CopiedResult { named, settings, parts } in self.results {
            (describer.query, describer.settings) = (named, settings);
            each_line(parts, &describer, |entry| visit(entry, &describer));
        }
    }

    pub fn into_json_lines(self) -> Vec<u8> {
        let mut lines = Vec::new();
        self.each_line(|entry, describer| write_line(entry, describer, &mut lines));
        lines
    }
}

pub struct Board {
    pub directory: watch::Sender<Arc<Directory>>,
    /// Why the job keeps no current result, if it keeps none.
    pub lacks_result: Option<&'static str>,
    pub budget: Arc<Budget>,
    is_timed: bool,
    /// The label of the last report that every query has had.
    at: Mutex<Option<Tick>>,
    /// The layouts of the inputs so far, which are needed to make lines of rows.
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

    /// The queries as they are now.
    pub fn now(&self) -> Arc<Directory> {
        self.directory.borrow().clone()
    }

    /// Copies the results of some `postings`.
    pub fn read(&self, postings: &[Posting]) -> Reading {
        // A result may already have had a report that others are still getting.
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

    /// Signs a listener up for the query with some `name`, or else for all. Returns the event with the result, and the
    /// queue of the changes after it; or nothing if there is no such query. It waits while a report is being written.
    pub fn listen(&self, name: Option<Box<str>>) -> Option<(Bytes, QueueEnd)> {
        let (mut newcomers, (jobs_end, own_end)) = (self.hold(), QueueEnd::pair());
        let directory = self.now();
        let reading = match &name {
            Some(name) => self.read(std::slice::from_ref(directory.get(name)?)),
            None => self.read(&directory.postings),
        };
        newcomers.extend((!directory.has_ended).then_some((name, jobs_end)));
        drop(newcomers);
        let at = reading.at.clone();
        Some((
            self.budget.event(["result", "rows"], at.as_ref(), &reading.into_json_lines()),
            own_end,
        ))
    }

    /// Closes the gate.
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

    /// Says that the results stay as they are.
    pub fn close(&self) {
        self.directory.send_modify(|last| {
            let (postings, positions) = (last.postings.clone(), last.positions.clone());
            *last =
                Arc::new(Directory { version: last.version, postings, positions, has_ended: true });
        });
    }
}
