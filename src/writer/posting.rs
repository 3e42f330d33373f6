//! Keeps the [board](super::board) up to date.

use std::sync::Arc;

use foldhash::HashMap;

use super::Writer;
use super::board::{Board, Directory, Posting};
use super::feed::Feed;
use super::names::Names;
use crate::query::many::roster::Named;
use crate::sink::audience::{Audience, Newcomer};
use crate::sink::entry::Label;

/// The cause that the server gives for a query whose text is invalid. The real error is logged once, as a warning.
const BAD_LINE: &str = "its text is not valid in this job; the job's log has the error";

impl Writer {
    /// Makes the writer post its results on `board`, starting with the roster whose version is `first_version`.
    pub fn post_on(&mut self, board: Arc<Board>, first_version: u64) {
        self.sink.audience = Some(Audience::new(board.budget.clone()));
        (self.board, self.first_version) = (Some(board), first_version);
    }

    pub fn admit_listeners(&mut self, newcomers: &mut Vec<Newcomer>) {
        for newcomer in newcomers.drain(..) {
            if let Some(audience) = &mut self.sink.audience {
                audience.admit(newcomer);
            }
        }
    }

    /// The board must know a row's layout before any result has the row.
    pub(super) fn post_layouts(&self) {
        if let Some(board) = &self.board {
            board.note_layouts(&self.sink.describer().layouts);
        }
    }

    /// Updates the board after a round has been written. Posts a new directory only if the queries have changed.
    /// `last_report` is the label of the latest report so far.
    pub(super) fn post(&mut self, last_report: Option<Label>) {
        let Some(board) = self.board.clone() else { return };
        if let Some(label) = &last_report {
            board.note_report(label);
        }
        let roster = self.names.roster.clone();
        if !self.has_news || roster.version < self.first_version || roster.is_rebuilding() {
            return;
        }
        self.has_news = false;
        let (postings, mut positions) = (self.postings(), HashMap::default());
        let names =
            postings.iter().filter_map(|posting| Some(posting.named.as_ref()?.name.clone()));
        positions.reserve(postings.len());
        for (name, position) in names.zip(0..) {
            // An invalid query may have the same name as a valid one. The valid one comes first, and wins.
            positions.entry(name).or_insert(position);
        }
        if let Some(audience) = &mut self.sink.audience {
            audience.flush();
            audience.retain(|name| positions.contains_key(name));
        }
        let (version, postings, positions) =
            (Some(roster.version), postings.into(), positions.into());
        board.directory.send_modify(|last| {
            *last = Arc::new(Directory { version, postings, positions, has_ended: last.has_ended })
        });
    }

    fn postings(&mut self) -> Vec<Posting> {
        let (job, standings) = (&self.sink.settings, &self.names.now);
        let mut result = |query| {
            let blank = || Feed::new(true, self.hold, Vec::new());
            (!self.ended.contains(&query))
                .then(|| self.feeds.entry(query).or_insert_with(blank).result.clone())
        };
        if !job.has_queries {
            return vec![Posting {
                named: None,
                settings: job.clone(),
                result: result(0),
                is_behind: false,
            }];
        }
        let mut postings = Vec::from_iter(standings.all.iter().map(|standing| {
            let result = result(standing.named.id);
            Posting {
                named: Some(standing.named.clone()),
                settings: Names::settings(standing, job),
                is_behind: result.is_some() && standings.roster.is_behind(standing.named.id),
                result,
            }
        }));
        postings.extend(standings.roster.bad_lines.iter().map(|name| {
            let named = Named {
                name: name.clone(),
                cause: Box::<str>::from(BAD_LINE).into(),
                ..Named::default()
            };
            Posting {
                named: Some(named.into()),
                settings: job.clone(),
                result: None,
                is_behind: false,
            }
        }));
        postings
    }

    /// Ends the stream of each listener, after the events that it has been sent.
    pub fn close_board(&mut self) {
        if let Some(mut audience) = self.sink.audience.take() {
            audience.flush();
        }
        if let Some(board) = &self.board {
            board.close();
        }
    }
}
