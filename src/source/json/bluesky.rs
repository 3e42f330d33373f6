//! Bluesky's events, as Jetstream sends them: the first version nests a `commit`, and the second has a flat `payload`.

use serde_json::Value;

use super::paths::{Found, Paths, unquoted};
use crate::model::Span;
use crate::query::demand::Demand;
use crate::query::expressions::field::{Field, Step};
use crate::source::decoding::table::TextTable;

/// Each short field name, and the paths that may hold its value. `R` stands for the commit's record. `Commits` computes
/// the fields that have no paths.
pub const NAMES: [(&str, &[&str]); 9] = [
    ("time", &["time_us", "payload.time"]),
    ("author", &["did", "payload.did"]),
    ("text", &["R.text"]),
    ("lang", &["R.langs[0]"]),
    ("hashtags", &["R.facets[*].features[*].tag", "R.tags[*]"]),
    ("id", &[]),
    ("uri", &[]),
    ("type", &[]),
    ("post", &[]),
];

/// The paths that `Commits` needs from every event. Their captures are numbered from `FIRST_PART`, above any field's.
const PARTS: [&[&str]; 5] = [
    &["did", "payload.did"],
    &["commit.collection", "payload.collection"],
    &["commit.rkey", "payload.rkey"],
    &["commit.operation", "payload.operation"],
    &["R.subject.uri"],
];
const FIRST_PART: usize = usize::MAX / 2;
const POST: &[u8] = b"app.bsky.feed.post";
/// The collections whose `type` is shortened to the last word, as in `like`.
const COMMON: [&[u8]; 4] =
    [POST, b"app.bsky.feed.like", b"app.bsky.feed.repost", b"app.bsky.graph.follow"];

fn spelled_out(paths: &[&str]) -> Vec<Vec<Step>> {
    let both = |path: &&str| match path.strip_prefix("R.") {
        Some(rest) => vec![format!("commit.record.{rest}"), format!("payload.record.{rest}")],
        None => vec![(*path).to_owned()],
    };
    paths.iter().flat_map(both).map(|path| Field::named(&path).path).collect()
}

pub fn paths_of(name: &str) -> Option<Vec<Vec<Step>>> {
    NAMES.iter().find(|(known, _)| *known == name).map(|(_, paths)| spelled_out(paths))
}

pub fn is_event(record: &Value) -> bool {
    let is_first =
        record["did"].is_string() && record["time_us"].is_u64() && record["kind"].is_string();
    is_first
        || record["payload"]["$type"]
            .as_str()
            .is_some_and(|kind| kind.starts_with("network.bsky.jetstream."))
}

/// Tells commits from other events, and computes the fields that no single member holds.
pub struct Commits {
    /// The index and name of each computed field that the job reads.
    fields: Vec<(usize, &'static str)>,
    /// Whether a delete retracts its record, which it does under `--latest-by uri` or `--latest-by id`.
    retracts: bool,
}

impl Commits {
    /// Adds the `PARTS` of an event to `paths`.
    pub fn new(paths: &mut Paths, demand: &Demand) -> Commits {
        for (own, capture) in PARTS.iter().zip(FIRST_PART..) {
            spelled_out(own).iter().for_each(|path| paths.add(path, capture));
        }
        let composed = NAMES.iter().filter(|(_, paths)| paths.is_empty());
        let fields = composed.filter_map(|&(name, _)| Some((demand.field_named(name)?, name)));
        let is_address = |field: usize| ["uri", "id"].contains(&&*demand.fields[field].name);
        Commits { fields: fields.collect(), retracts: demand.latest_by.is_some_and(is_address) }
    }

    /// Calls `add_row` for the event whose captures are `found`, and fills in the computed fields. Returns false if the
    /// event gives no row.
    pub fn add(
        &self,
        bytes: &[u8],
        found: &Found,
        table: &mut TextTable,
        add_row: impl FnOnce(&[u8], &Found, &mut TextTable),
    ) -> bool {
        let mut parts = [&[][..]; PARTS.len()];
        for &(capture, span) in found.iter().filter(|(capture, _)| *capture >= FIRST_PART) {
            parts[capture - FIRST_PART] = unquoted(&bytes[span.range()]);
        }
        let ([did, collection, key, operation, subject], row) = (parts, table.records.len());
        if collection.is_empty() || operation == b"delete" && !self.retracts {
            return false;
        }
        add_row(bytes, found, table);
        if operation == b"delete" {
            table.retractions.push(row);
        }
        let (mut uri, uri_parts) = (None, [&b"at://"[..], did, b"/", collection, b"/", key]);
        let write_uri = |text: &mut Vec<u8>| uri_parts.iter().for_each(|part| text.extend(*part));
        let within = |part: &[u8]| {
            let start = part.as_ptr().addr() - bytes.as_ptr().addr();
            Span::new(start, start + part.len())
        };
        for &(field, name) in &self.fields {
            table.columns[field][row] = match name {
                "type" if COMMON.contains(&collection) => {
                    within(collection.rsplit(|&byte| byte == b'.').next().unwrap_or(collection))
                }
                "type" => within(collection),
                "post" if collection != POST => match subject.split(|&byte| byte == b'/').nth(3) {
                    Some(POST) => within(subject),
                    _ => Span::default(),
                },
                _ => *uri.get_or_insert_with(|| table.spell(write_uri)),
            };
        }
        true
    }
}
