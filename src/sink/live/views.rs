//! The views of a job apart from its output: the terminal's panel, the page and the plot.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde_json::json;
use tokio::sync::watch;

use super::document::standalone;
use super::page_data::{message, page_data};
use super::panel::Panel;
use super::snapshot::Snapshot;
use super::state::LiveState;
use crate::model::{Counts, Row, SAMPLE_ROWS, Tick};
use crate::sink::describe::Describer;
use crate::sink::entry::OutputLine;
use crate::sink::plot::chart::Chart;
use crate::sink::plot::curve::Curves;
use crate::sink::plot::svg::draw;
use crate::sink::settings::OutputSettings;
use crate::source::files::input::extension;

/// Where the server finds the latest snapshot. The job only ever replaces it, so no browser can hold the job up.
pub type Latest = watch::Sender<Option<Arc<Snapshot>>>;

pub struct Views {
    pub live: LiveState,
    panel: Option<Panel>,
    /// Whether changes must be recorded, for the page or for a plot of the hypervolume.
    is_followed: bool,
    server: Option<Latest>,
}

impl Views {
    /// Goes on from what a checkpoint has saved: the `sample`, the `curves` and the number of `rows`.
    pub fn new(
        settings: &OutputSettings,
        sample: Vec<Row>,
        curves: Curves,
        rows: u64,
        server: Option<Latest>,
        bytes_read: Arc<AtomicU64>,
    ) -> Views {
        Views {
            live: LiveState::new(sample, curves, rows, bytes_read),
            is_followed: server.is_some() || settings.is_measure && settings.plot.is_some(),
            panel: settings.panel.then(Panel::default),
            server,
        }
    }

    /// Records a change of the result for the page and the plot, even if the output does not write changes.
    pub fn note(&mut self, entry: &OutputLine, describer: &Describer) {
        if self.is_followed {
            self.live.note(entry, describer);
        }
    }

    /// Moves on to `now`, and returns whether it is time to [`draw`](Self::draw).
    pub fn advance(&mut self, now: Option<Tick>, counts: &Counts) -> bool {
        self.live.now = now;
        (self.panel.is_some() || self.server.is_some()) && self.live.is_due(counts.rows)
    }

    pub fn draw(&mut self, describer: &Describer, counts: &Counts) {
        if let Some(panel) = &mut self.panel {
            panel.draw(&self.live, describer, counts);
        }
        self.publish("running", describer, counts);
    }

    /// Takes the panel off the screen, so that other lines can be written above it.
    pub fn hide_panel(&mut self) {
        if let Some(panel) = &mut self.panel {
            panel.clear();
        }
    }

    pub fn restore_panel(&mut self) {
        if let Some(panel) = &mut self.panel {
            panel.restore();
        }
    }

    pub fn close_panel(&mut self) {
        if let Some(mut panel) = self.panel.take() {
            panel.clear();
        }
    }

    /// The file of `--plot`.
    pub fn plot(&self, describer: &Describer, counts: &Counts, completed: bool) -> String {
        let (result, others) = (self.live.result(), self.live.others(counts, completed));
        if describer.settings.plot.as_ref().is_some_and(|file| extension(&file.path) == "html") {
            // Leave out the recent changes: a checkpoint does not keep them, so a resumed job would not have them.
            let progress = json!({ "status": "saved", "read": counts.rows });
            let scene = page_data(result, &others, &[], &self.live.curves, describer);
            standalone(&message(&progress, &scene))
        } else if describer.settings.is_measure {
            self.live.curves.draw(describer)
        } else {
            draw(&Chart::new(&result, &others.rows, SAMPLE_ROWS, describer), describer, &[])
        }
    }

    pub fn publish(&mut self, status: &'static str, describer: &Describer, counts: &Counts) {
        if let Some(server) = &self.server {
            server.send_replace(Some(Arc::new(self.live.snapshot(status, describer, counts))));
        }
    }
}
