//! Migrates checkpoint format 3 to format 4. Only jobs with `--per` or `--latest-by` are affected.
//!
//! In format 3, each of many queries has its own entities and its own table of `--latest-by`. Each query therefore gets
//! a pool of its own, which keeps that table. The shared table, which queries added later use, starts as a copy of the
//! table of the oldest running query.
//!
//! Under `--per`, the rows in a format 3 table of `--latest-by` carry their entity's number, which is converted back to
//! the row's number. Format 3 also stores no [`Provenance`] for those rows, so one is reconstructed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_bytes::ByteBuf;

use super::records::{Records, RowRecord, StoredRows};
use super::state::QueryProgress;
use crate::model::{
    Content, Envelope, EventKind, Provenance, QueryId, last_row, split_number, split_table,
};
use crate::query::demand::{KEY_FIELD, TOPIC_FIELD};
use crate::query::many::roster::{Named, SHARED_TABLE};

pub fn migrate(Records { mut header, rows }: Records<StoredRows>) -> Records<StoredRows> {
    let [has_entities, has_table] =
        ["per", "latest-by"].map(|option| header.job.contains_key(option));
    if !has_entities && !has_table {
        return Records { header, rows };
    }
    let (pools, oldest) =
        header.progress.queries.as_mut().map(|all| add_pools(all, has_table)).unwrap_or_default();
    let latest_by = header.job.get("latest-by").cloned().unwrap_or_default();
    let migrated = move |row: Option<RowRecord>| {
        let Some(mut row) = row else { return vec![None] };
        let (query, mut all) = (row.query, Vec::new());
        row.query = pools.get(&query).copied().unwrap_or(query);
        if has_table
            && row.state == Some(EventKind::Arrives)
            && row.ranked
            && (has_entities || !pools.is_empty())
        {
            all.push(RowRecord { state: Some(EventKind::Joins), ..row.clone() });
        }
        let is_key = has_table && matches!(row.state, Some(EventKind::Arrives | EventKind::Latest));
        if has_entities && (is_key || matches!(row.state, Some(EventKind::Replaced(_)))) {
            (row.partition, row.number) = split_number(last_row(row.n()));
        }
        if is_key && oldest == Some(query) {
            // Mark the shared copy as ranked, because another query may rank a row that this query filtered out.
            let (values, selected) = (Vec::new(), vec![provenance(&row, &latest_by)]);
            all.push(RowRecord {
                query: SHARED_TABLE,
                ranked: true,
                values,
                selected,
                ..row.clone()
            });
        } else if is_key && query == 0 {
            row.selected.push(provenance(&row, &latest_by));
        }
        all.into_iter().chain([row]).map(Some).collect()
    };
    Records { header, rows: Box::new(rows.flat_map(migrated)) }
}

/// Reconstructs a row's provenance. The key or topic of the row's message is known only if `latest_by` is that field.
fn provenance(row: &RowRecord, latest_by: &str) -> ByteBuf {
    let is_retraction = !row.ranked && row.record.is_empty();
    let envelope = [KEY_FIELD, TOPIC_FIELD].contains(&latest_by).then(|| {
        let value = String::from_utf8_lossy(split_table(&row.latest_by).0);
        let [key, topic] = [KEY_FIELD, TOPIC_FIELD]
            .map(|field| if field == latest_by { value.to_string() } else { String::new() });
        let content = if is_retraction { Content::Retraction } else { Content::Text };
        Envelope { start: 0, offset: row.number, milliseconds: None, key, topic, content }
    });
    Provenance { is_retraction, envelope, input: String::new() }.to_text().into()
}

/// Gives each query a pool. Returns the pools by their queries, and the oldest query that has not stopped.
fn add_pools(
    progress: &mut QueryProgress,
    has_table: bool,
) -> (BTreeMap<QueryId, QueryId>, Option<QueryId>) {
    let (roster, mut pools) = (Arc::make_mut(&mut progress.roster), BTreeMap::new());
    for named in &mut roster.queries {
        roster.last_id += 1;
        let id = roster.last_id;
        pools.insert(named.id, id);
        roster.pools.push(Arc::new(Named { cohort: id, has_table, ..named.copy(id) }));
        progress
            .cohorts
            .insert(id, progress.cohorts.get(&named.cohort).cloned().unwrap_or_default());
        *named = Arc::new(Named { pool: Some(id), ..named.copy(named.id) });
    }
    let is_running = |&(query, pool): &(&QueryId, &QueryId)| {
        progress.cohorts[pool].failure.is_none() && !progress.doubted.contains_key(query)
    };
    let oldest = pools.iter().find(is_running).map(|(&query, _)| query);
    (pools, oldest)
}
