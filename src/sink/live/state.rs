//! What the views show: the latest previews, recent changes and the pace of the job.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::changes::RecentChange;
use super::page_data::Others;
use super::snapshot::{Scene, Snapshot};
use crate::model::{Counts, Preview, QueryId, Ranked, Row, SAMPLE_ROWS, Sampler, Tick};
use crate::sink::describe::Describer;
use crate::sink::entry::{Body, OutputLine};
use crate::sink::plot::curve::Curves;

const FRAME: Duration = Duration::from_millis(250);

/// The rate is averaged over this many frames.
const RATE_FRAMES: usize = 8;

/// How many changes are kept. The page shows far fewer, but most may be new readings of the same members, which it
/// merges.
const RECENT_CHANGES: usize = 2000;

/// The most memory for holding all rows of a job. Past this, only a sample is kept.
const ALL_ROWS_BYTES: usize = 32 << 20;

/// How far the job had come at one frame.
#[derive(Clone, Copy)]
struct Measurement {
    at: Instant,
    rows: u64,
    bytes: u64,
}

#[derive(Default)]
pub struct LiveState {
    /// The latest preview of the result from each query and worker.
    previews: BTreeMap<(QueryId, usize), Arc<Preview>>,
    sample: Sampler<Row>,
    /// The total size of the rows that `sample` has been offered.
    sampled_bytes: usize,
    recent: VecDeque<RecentChange>,
    changes: u64,
    history: VecDeque<Measurement>,
    bytes_read: Arc<AtomicU64>,
    /// The cached scene. It is cleared whenever its contents change.
    scene: Option<Arc<Scene>>,
    /// The tick that the result is of.
    pub now: Option<Tick>,
    pub curves: Curves,
}

impl LiveState {
    pub fn new(
        sample: Vec<Row>,
        curves: Curves,
        rows: u64,
        bytes_read: Arc<AtomicU64>,
    ) -> LiveState {
        let history = [Measurement { at: Instant::now(), rows, bytes: 0 }].into();
        let mut live = LiveState {
            history,
            bytes_read,
            curves,
            sample: Sampler::of_all(),
            ..LiveState::default()
        };
        live.sample(sample);
        live
    }

    pub fn sample(&mut self, rows: Vec<Row>) {
        if rows.is_empty() {
            return;
        }
        self.scene = None;
        if let Some(now) = self.now {
            self.sample.expire(now);
        }
        self.sampled_bytes += rows.iter().map(Row::size).sum::<usize>();
        rows.into_iter().for_each(|row| _ = self.sample.offer(row.n(), row.expires(), row));
        if self.sampled_bytes > ALL_ROWS_BYTES {
            self.sample.thin();
        }
    }

    /// The rows to draw beside the result. They are all live rows if the job has `completed` its input, had few
    /// enough rows, and has skipped none.
    pub fn others(&self, counts: &Counts, completed: bool) -> Others {
        // Only a typed table counts its totals as rows.
        let unseen =
            counts.rows.checked_sub(counts.filtered + counts.repeats + self.sample.offered());
        let has_all = self.sample.keeps_all()
            && unseen.is_some_and(|rows| rows == 0 || rows == counts.totals);
        let is_complete = completed && counts.skipped.is_empty();
        let most = if is_complete && has_all { usize::MAX } else { SAMPLE_ROWS };
        Others { rows: self.sampled().take(most).cloned().collect(), is_complete, has_all }
    }

    pub fn sampled(&self) -> impl Iterator<Item = &Row> {
        self.sample.items().filter(|row| self.now.is_none_or(|now| row.expires() > now))
    }

    pub fn forget(&mut self, query: QueryId) {
        self.previews.extract_if((query, 0)..=(query, usize::MAX), |_, _| true).for_each(drop);
        self.scene = None;
    }

    pub fn preview(&mut self, of: (QueryId, usize), preview: Preview) {
        self.previews.insert(of, Arc::new(preview));
        self.scene = None;
    }

    pub fn note(&mut self, entry: &OutputLine, describer: &Describer) {
        let query = describer.query.as_ref().map_or(0, |named| named.id);
        if let (Body::Measure(measured), Some(at)) = (entry.body, entry.at()) {
            self.curves.add(
                entry.key,
                at,
                measured.volume,
                describer.schema().selection.along.is_some(),
            );
            (self.changes, self.scene) = (self.changes + 1, None);
        }
        let Some(change) = RecentChange::of(entry, query) else { return };
        (self.changes, self.scene) = (self.changes + 1, None);
        self.recent.truncate(RECENT_CHANGES - 1);
        self.recent.push_front(change);
    }

    /// Whether it is time for another frame, now that `rows` have been read.
    pub fn is_due(&mut self, rows: u64) -> bool {
        let is_due = self.history.back().is_none_or(|last| last.at.elapsed() >= FRAME);
        if is_due {
            self.history.drain(..self.history.len().saturating_sub(RATE_FRAMES));
            self.history.push_back(Measurement { at: Instant::now(), rows, bytes: self.bytes() });
        }
        is_due
    }

    pub fn bytes(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// Rows per second and bytes per second over the last `RATE_FRAMES` frames.
    pub fn rates(&self, rows: u64) -> (f64, f64) {
        let first = self.history[0];
        let seconds = first.at.elapsed().as_secs_f64().max(1e-6);
        ((rows - first.rows) as f64 / seconds, (self.bytes() - first.bytes) as f64 / seconds)
    }

    pub fn result(&self) -> Preview {
        Preview::union(self.previews.values().map(Arc::as_ref))
    }

    /// The job as it stands.
    pub fn snapshot(
        &mut self,
        status: &'static str,
        describer: &Describer,
        counts: &Counts,
    ) -> Snapshot {
        if status != "running" {
            self.scene = None;
        }
        let scene = self.scene.take().unwrap_or_else(|| {
            let previews = self.previews.iter().map(|(&(query, _), own)| (query, own.clone()));
            Arc::new(Scene {
                describer: Describer::new(describer.settings.clone(), describer.layouts.clone()),
                previews: previews.collect(),
                others: self.others(counts, status == "ended"),
                recent: self.recent.iter().cloned().collect(),
                curves: self.curves.clone(),
                page_data: OnceLock::new(),
            })
        });
        self.scene = Some(scene.clone());
        Snapshot {
            listing: describer.listing.clone(),
            status,
            counts: counts.clone(),
            bytes: self.bytes(),
            changes: self.changes,
            rate: self.rates(counts.rows).0,
            watermark: self.now.filter(|_| describer.settings.timed),
            scene,
        }
    }
}
