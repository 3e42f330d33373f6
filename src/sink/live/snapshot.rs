//! A snapshot of a running job, for the server. The job only collects the data. The server formats it on request, so
//! that formatting costs the job no time.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::changes::RecentChange;
use super::page_data::{CELL_LENGTH, Others, message, page_data};
use crate::model::{
    Counts, Datum, GroupScore, Preview, QueryId, Ranked, Row, RowRank, Tick, format_time,
    split_number, wall_clock,
};
use crate::query::many::roster::Named;
use crate::sink::describe::{Describer, Listing, key_datum};
use crate::sink::plot::curve::Curves;
use crate::sink::settings::OutputSettings;

/// The most queries that `/queries` lists.
const LISTED_NAMES: usize = 200;

/// The result and what is drawn with it. Snapshots share one scene until the result or the sample changes.
pub struct Scene {
    pub describer: Describer,
    pub previews: Vec<(QueryId, Arc<Preview>)>,
    pub others: Others,
    /// Newest first.
    pub recent: Vec<RecentChange>,
    pub curves: Curves,
    pub page_data: OnceLock<String>,
}

pub struct Snapshot {
    pub status: &'static str,
    pub counts: Counts,
    pub bytes: u64,
    pub changes: u64,
    /// Rows a second.
    pub rate: f64,
    pub watermark: Option<Tick>,
    pub scene: Arc<Scene>,
    pub listing: Option<Arc<Listing>>,
}

impl Scene {
    fn result(&self) -> Preview {
        Preview::union(self.previews.iter().map(|(_, preview)| &**preview))
    }

    pub fn page_data(&self) -> &str {
        let Scene { others, recent, curves, describer, .. } = self;
        self.page_data.get_or_init(|| page_data(self.result(), others, recent, curves, describer))
    }
}

impl Snapshot {
    /// A snapshot of just the query `name`, or of the first query if `name` is `None`. Returns `None` if there is no
    /// such query, or if the job has only the query of `-q`.
    pub fn of_query(&self, name: Option<&str>) -> Option<Snapshot> {
        let (listing, all) = (self.listing.as_ref()?, &self.scene);
        let named =
            listing.queries.iter().find(|named| name.is_none_or(|name| *named.name == *name))?;
        let condition = named.condition.as_ref().map(|condition| format!(", where {condition}"));
        let title = format!("{}: {}{}", named.name, named.query, condition.unwrap_or_default());
        let settings = OutputSettings { title, ..(listing.settings)(named.id)? };
        let mut describer = Describer::new(Arc::new(settings), all.describer.layouts.clone());
        describer.query = Some(named.clone());
        let previews = all.previews.iter().filter(|(query, _)| *query == named.id);
        let scene = Arc::new(Scene {
            describer,
            previews: previews.cloned().collect(),
            others: Others::default(),
            recent: all.recent.iter().filter(|change| change.query == named.id).cloned().collect(),
            curves: Curves::default(),
            page_data: OnceLock::new(),
        });
        Some(Snapshot {
            counts: self.counts.clone(),
            scene,
            listing: self.listing.clone(),
            ..*self
        })
    }

    /// The body of `/queries`: the queries whose names contain `part`, ignoring case. An exact match comes first.
    pub fn queries(&self, part: &str) -> String {
        let Some(listing) = &self.listing else { return "null".to_owned() };
        let part = part.trim().to_lowercase();
        let mut found = Vec::from_iter(
            listing.queries.iter().filter(|named| named.name.to_lowercase().contains(&part)),
        );
        found.sort_by_cached_key(|named| named.name.to_lowercase() != part);
        let line = |named: &&Arc<Named>| json!({ "name": named.name, "query": named.query, "where": named.condition, "having": named.having, "stopped": named.has_ended() });
        json!({ "total": listing.queries.len(), "found": found.len(), "queries": Vec::from_iter(found.iter().take(LISTED_NAMES).map(line)) }).to_string()
    }

    pub fn is_running(&self) -> bool {
        self.status == "running"
    }

    /// How many seconds the watermark is behind the clock.
    fn lag(&self) -> Option<f64> {
        self.watermark.map(|tick| (wall_clock() - tick) as f64 / 1e9)
    }

    pub fn message(&self, with_scene: bool) -> String {
        let describer = &self.scene.describer;
        let progress = json!({
            "status": self.status,
            "read": self.counts.rows,
            "queries": self.listing.as_ref().map(|listing| listing.queries.len()),
            "query": describer.query_name(),
            "stopped": describer.query.as_ref().map(|named| named.has_ended()),
            "rate": self.is_running().then_some(self.rate),
            "watermark": self.watermark.map(format_time),
            "lag": self.lag().filter(|_| self.is_running()),
            "connections": *describer.settings.health.all(),
        });
        message(&progress, if with_scene { self.scene.page_data() } else { "null" })
    }

    /// The body of `/result`.
    pub fn result(&self) -> String {
        let (describer, result) = (&self.scene.describer, self.scene.result());
        let row = |(row, RowRank { layer, chance }): &(Row, RowRank)| {
            let values: Vec<_> = row.values().map(|value| value.shown()).collect();
            let details = describer.details(row).into_iter().map(|(name, text)| {
                (name, text.chars().take(CELL_LENGTH).collect::<String>().into())
            });
            let mut line = json!({ "id": describer.id(row), "n": split_number(describer.n(row)).1, "key": key_json(row.key()), "layer": layer, "values": values, "details": Value::Object(details.collect()) });
            if describer.rows_have_chances() {
                line["probability"] = json!(chance);
            }
            line
        };
        let group = |(members, score): &(Vec<Row>, Option<GroupScore>)| {
            let ids: Vec<_> = members.iter().map(|row| describer.id(row)).collect();
            let mut line = json!({ "group": ids, "key": key_json(members[0].key()), "score": score.and_then(GroupScore::dominated) });
            if let Some(GroupScore::Chance(chance)) = score {
                line["probability"] = json!(chance);
            }
            line
        };
        let counts = result.counts.iter();
        let counts = counts.map(|(key, count)| json!({ "key": key_json(key), "count": count }));
        let mut body = json!({ "status": self.status,
            "rows_read": self.counts.rows,
            "watermark": self.watermark.map(format_time),
            "fields": describer.field_names().collect::<Vec<_>>(),
            "total": result.total,
            "rows": result.rows.iter().map(row).collect::<Vec<_>>(),
            "groups": result.groups.iter().map(group).collect::<Vec<_>>(),
            "counts": counts.collect::<Vec<_>>(),
        });
        if let Some(named) = &describer.query {
            (body["query"], body["stopped"]) = (json!(named.name), json!(named.has_ended()));
        }
        body.to_string()
    }

    /// The body of `/metrics`, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        let (counts, mut text) = (&self.counts, String::new());
        let mut add = |name: &str, help: &str, value: f64| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let name = format!("skystream_{name}");
            text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n");
        };
        let skipped: u64 = counts.skipped.values().sum::<u64>() + counts.skipped_by_some;
        let total: u64 = self.scene.previews.iter().map(|(_, preview)| preview.total).sum();
        add("rows_read_total", "Data rows read.", counts.rows as f64);
        add("rows_skipped_total", "Rows left out as bad or for a missing value.", skipped as f64);
        add("rows_filtered_total", "Rows left out by the condition.", counts.filtered as f64);
        add("rows_late_total", "Rows that came behind the watermark.", counts.late as f64);
        add("input_bytes_total", "Bytes of input that process 0 has read.", self.bytes as f64);
        add("changes_total", "Entries into the result, and exits from it.", self.changes as f64);
        add("result_rows", "Rows in the result, or in its groups.", total as f64);
        if let Some(Listing { queries, .. }) = self.listing.as_deref() {
            add("queries", "Queries that the job has.", queries.len() as f64);
            let stopped = queries.iter().filter(|named| named.has_ended()).count();
            add(
                "queries_stopped",
                "Those of them that a value or a limit has stopped.",
                stopped as f64,
            );
        }
        if let Some(tick) = self.watermark {
            add("watermark_seconds", "The watermark, as a Unix time.", tick as f64 / 1e9);
        }
        if let Some(lag) = self.lag() {
            add("watermark_lag_seconds", "How far the watermark is behind the clock.", lag);
        }
        for (role, standing) in self.scene.describer.settings.health.all().iter() {
            add(&format!("{role}_up"), "1 while the connection is up.", f64::from(standing.is_up));
            let again = standing.reconnections as f64;
            add(&format!("{role}_reconnections_total"), "How often it was made again.", again);
        }
        add("running", "1 until the job has ended.", f64::from(self.is_running()));
        text
    }
}

/// A key for `/result`: a string, null if it is missing, or an array of such parts.
fn key_json(key: &[u8]) -> Value {
    let part = |part: &Datum| json!(part.as_str().filter(|text| !text.is_empty()));
    match key_datum(key) {
        Datum::List(parts) => parts.iter().map(part).collect(),
        whole => part(&whole),
    }
}
