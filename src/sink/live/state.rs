//! What the views show: the latest previews, recent changes and the pace of the job.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::server::Snapshot;
use crate::kernel::plan::Goal;
use crate::model::{Counts, Preview, Sampler, SharedRow, Tick, display, format_time, split_number};
use crate::sink::describe::{Describer, key_json};
use crate::sink::entry::{Body, Entry};
use crate::sink::plot::chart::Chart;

const FRAME: Duration = Duration::from_millis(250);

/// The rate is taken over this many frames.
const RATE_FRAMES: usize = 8;

const RECENT_CHANGES: usize = 50;

/// The most rows on the page, and the most characters of one of their details.
const PAGE_ROWS: usize = 2000;
const DETAIL_LENGTH: usize = 1000;

/// How far the job had come at one frame.
#[derive(Clone, Copy)]
struct Measurement {
    at: Instant,
    rows: u64,
    bytes: u64,
}

#[derive(Default)]
pub struct LiveState {
    previews: BTreeMap<usize, Preview>,
    sample: Sampler<SharedRow>,
    recent: VecDeque<RecentChange>,
    changes: u64,
    history: VecDeque<Measurement>,
    bytes_read: Arc<AtomicU64>,
    /// The tick that the result is of.
    pub now: Option<Tick>,
}

struct RecentChange {
    at: String,
    enters: bool,
    rows: Vec<SharedRow>,
    reason: Option<&'static str>,
    by: Option<SharedRow>,
}

impl LiveState {
    pub fn new(sample: Vec<SharedRow>, rows: u64, bytes_read: Arc<AtomicU64>) -> LiveState {
        let history = [Measurement { at: Instant::now(), rows, bytes: 0 }].into();
        let mut live = LiveState { history, bytes_read, ..LiveState::default() };
        live.sample(sample);
        live
    }

    pub fn sample(&mut self, rows: Vec<SharedRow>) {
        self.now.filter(|_| !rows.is_empty()).into_iter().for_each(|now| self.sample.expire(now));
        rows.into_iter().for_each(|row| _ = self.sample.offer(row.n, row.expires, row));
    }

    pub fn sampled(&self) -> impl Iterator<Item = &SharedRow> {
        self.sample.items().filter(|row| self.now.is_none_or(|now| row.expires > now))
    }

    pub fn preview(&mut self, worker: usize, preview: Preview) {
        self.previews.insert(worker, preview);
    }

    pub fn note(&mut self, entry: &Entry) {
        let Some((at, enters)) = entry.change else { return };
        let (rows, reason, by) = match entry.body {
            Body::Row(change) => {
                (vec![change.row.clone()], Some(change.reason.name()), change.by.clone())
            }
            Body::Group(members, rows, _) => {
                (members.iter().map(|&member| rows[member as usize].clone()).collect(), None, None)
            }
            _ => return,
        };
        self.changes += 1;
        self.recent.truncate(RECENT_CHANGES - 1);
        self.recent.push_front(RecentChange { at: at.to_owned(), enters, rows, reason, by });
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

    /// Rows and bytes a second, lately.
    pub fn rates(&self, rows: u64) -> (f64, f64) {
        let first = self.history[0];
        let seconds = first.at.elapsed().as_secs_f64().max(1e-6);
        ((rows - first.rows) as f64 / seconds, (self.bytes() - first.bytes) as f64 / seconds)
    }

    pub fn result(&self) -> Preview {
        Preview::union(self.previews.values())
    }

    pub fn chart(&self, result: &Preview, describer: &Describer) -> Chart {
        let winners: foldhash::HashSet<u64> = result.rows.iter().map(|(row, _)| row.n).collect();
        let losers = self.sampled().chain(&result.sample).filter(|row| !winners.contains(&row.n));
        let rows = result.rows.iter().map(|(row, layer)| (&**row, *layer));
        Chart::new(rows, result.total, losers.map(|row| &**row), describer)
    }

    /// All that the server gives out.
    pub fn snapshot(&self, status: &str, describer: &Describer, counts: &Counts) -> Snapshot {
        let settings = &describer.settings;
        let mut result = self.result();
        result.rows.truncate(PAGE_ROWS);
        let ids = |rows: &[SharedRow]| {
            rows.iter().map(|row| describer.id(row).into_owned()).collect::<Vec<_>>()
        };
        let key = |key: &[u8]| key_json(key);
        let row = |(row, layer): &(SharedRow, u32)| {
            let values: Vec<_> = row.values().map(display).collect();
            let details = describer.details(row).into_iter().map(|(name, text)| {
                (name, text.chars().take(DETAIL_LENGTH).collect::<String>().into())
            });
            json!({ "id": describer.id(row), "n": split_number(describer.n(row)).1, "key": key(row.key()), "layer": layer, "values": values, "details": Value::Object(details.collect()) })
        };
        let groups = result.groups.iter().map(|(members, score)| json!({ "group": ids(members), "key": key(members[0].key()), "score": score }));
        let group_counts =
            result.counts.iter().map(|(of, count)| json!({ "key": key(of), "count": count }));
        let watermark = self.now.filter(|_| settings.timed);
        let current = json!({
            "status": status,
            "rows_read": counts.rows,
            "watermark": watermark.map(format_time),
            "fields": describer.field_names().collect::<Vec<_>>(),
            "total": result.total,
            "rows": result.rows.iter().map(row).collect::<Vec<_>>(),
            "groups": groups.collect::<Vec<_>>(),
            "counts": group_counts.collect::<Vec<_>>(),
        });
        let change = |change: &RecentChange| {
            let by = change.by.as_ref().map(|by| describer.id(by));
            json!({ "at": change.at, "op": if change.enters { "+" } else { "-" }, "ids": ids(&change.rows), "key": key(change.rows[0].key()), "why": change.reason, "by": by })
        };
        let page = json!({
            "title": settings.title,
            "by": settings.schema.key_name(),
            "layered": matches!(settings.goal, Goal::Layers { .. }),
            "rate": self.rates(counts.rows).0,
            "result": current,
            "chart": self.chart(&result, describer),
            "recent": self.recent.iter().map(change).collect::<Vec<_>>(),
        });
        let metrics = self.metrics(status, counts, result.total, watermark);
        Snapshot { result: page["result"].to_string(), page: page.to_string(), metrics }
    }

    /// The metrics, in Prometheus's text format.
    fn metrics(&self, status: &str, counts: &Counts, total: u64, now: Option<Tick>) -> String {
        let mut text = String::new();
        let mut add = |name: &str, help: &str, value: f64| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let name = format!("skystream_{name}");
            text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n");
        };
        let skipped: u64 = counts.skipped.values().sum();
        add("rows_read_total", "Data rows read.", counts.rows as f64);
        add("rows_skipped_total", "Rows left out as bad or for a missing value.", skipped as f64);
        add("rows_filtered_total", "Rows left out by the condition.", counts.filtered as f64);
        add("rows_late_total", "Rows that came behind the watermark.", counts.late as f64);
        add("input_bytes_total", "Bytes of input that process 0 has read.", self.bytes() as f64);
        add("changes_total", "Entries into the result, and exits from it.", self.changes as f64);
        add("result_rows", "Rows in the result, or in its groups.", total as f64);
        if let Some(tick) = now {
            add("watermark_seconds", "The watermark, as a Unix time.", tick as f64 / 1e9);
        }
        add("running", "1 until the job has ended.", f64::from(status == "running"));
        text
    }
}
