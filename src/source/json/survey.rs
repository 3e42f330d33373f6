//! Learns what kind of JSON an input holds from its start.

use crate::source::files::input::unmarked;
use crate::source::settings::{InputFormat, InputSettings};
use serde_json::{Map, Value};

use super::layout::{JsonLayout, RECORD_END};
use super::text::{mend_surrogates, parsed};
use super::tweets::{NAMES, is_recording};
use super::{bluesky, debezium};

const SURVEYED_RECORDS: usize = 20;
const SURVEYED_BYTES: usize = 4 << 20;
const MAX_PATHS: usize = 200;

/// Whether the input that starts with `sample` is a JSON document rather than JSON Lines. `named_lines` says that the
/// file's extension is `.jsonl` or `.ndjson`.
pub fn is_document(sample: &[u8], named_lines: bool) -> bool {
    let mut lines =
        sample.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let first = lines.next().unwrap_or_default().trim_ascii();
    if first.starts_with(b"[") || first.starts_with(b"window.") || first == b"{" {
        return true;
    }
    let is_whole = first.starts_with(b"{")
        && jiter::Jiter::new(&mend_surrogates(first)).with_allow_inf_nan().next_skip().is_ok();
    !(named_lines || is_whole || lines.next().is_some_and(|second| second.starts_with(b"{")))
}

/// The layout of the input whose first block is `block`.
pub fn survey(block: &[u8], document: bool, settings: &InputSettings) -> JsonLayout {
    let end = if document { RECORD_END } else { b'\n' };
    let records = block.split(|&byte| byte == end).filter(|record| !record.trim_ascii().is_empty());
    // Skip comments, and anything else that cannot hold an object.
    let records = records.filter(|record| record.contains(&b'{') && !record.starts_with(b"#"));
    let is_told = settings.format == Some(InputFormat::Tweets);
    let may_be_changes = !is_told && !settings.is_plain;
    let first = records.clone().next();
    let (mut budget, mut notices, mut odd_names) = (SURVEYED_BYTES, 0, None);
    let affordable = records
        .take_while(|record| budget.checked_sub(record.len()).map(|left| budget = left).is_some());
    // A Debezium heartbeat has only `ts_ms`. If the job needs no other field, treat such records as rows.
    let is_time = |&field: &usize| settings.demand.fields[field].name == "ts_ms";
    let reads_heartbeats = settings.demand.needed(&[]).iter().all(is_time);
    let mut is_row = |text: &[u8], record: &Option<Value>| {
        let is_notice =
            may_be_changes && !reads_heartbeats && record.as_ref().is_some_and(debezium::is_notice);
        notices += usize::from(is_notice);
        if !is_notice {
            odd_names.get_or_insert_with(|| self::odd_names(text));
        }
        !is_notice
    };
    let rows =
        affordable.map(|text| (text, parsed(text))).filter(|(text, record)| is_row(text, record));
    let records: Vec<Value> =
        rows.take(SURVEYED_RECORDS).filter_map(|(_, record)| record).collect();
    let odd_names = odd_names.or_else(|| first.map(self::odd_names)).unwrap_or_default();
    // A page of tweets may be too large to survey. Recognise it by the keys near its start.
    let shows =
        |word: &[u8]| memchr::memmem::find(&block[..block.len().min(1 << 16)], word).is_some();
    let starts_as_page =
        || records.is_empty() && (shows(b"\"id_str\"") || shows(b"\"public_metrics\""));
    let bluesky = !is_told && !settings.is_plain && records.iter().any(bluesky::is_event);
    let tweets = is_told || records.iter().any(is_recording) || starts_as_page();
    let debezium = settings.format == Some(InputFormat::Debezium)
        || may_be_changes
            && (records.iter().any(debezium::is_event) || records.is_empty() && notices > 0);
    let mut layout = JsonLayout {
        document,
        tweets: tweets && !bluesky && !debezium,
        bluesky,
        debezium,
        odd_names,
        ..JsonLayout::default()
    };
    if tweets {
        layout.paths.extend(NAMES.iter().map(|&(name, _)| name.to_owned()));
    }
    if bluesky {
        layout.paths.extend(bluesky::NAMES.iter().map(|&(name, _)| name.to_owned()));
    }
    for (position, record) in records.iter().enumerate() {
        note_record(record, &mut layout);
        if position == 0 && !tweets && !bluesky && !debezium {
            layout.first_paths = layout.paths.len();
        }
    }
    layout
}

/// Adds the paths that the records of `block` have to those of `layout`. Posts keep the paths of their first records,
/// since they have hundreds.
pub fn note_all_paths(block: &[u8], layout: &mut JsonLayout) {
    if layout.tweets || layout.bluesky {
        return;
    }
    let end = if layout.document { RECORD_END } else { b'\n' };
    for record in block.split(|&byte| byte == end).filter_map(parsed) {
        note_record(&record, layout);
    }
}

fn note_record(record: &Value, layout: &mut JsonLayout) {
    if layout.debezium {
        debezium::named_parts(record).for_each(|part| note_paths(part, "", layout));
    } else {
        note_paths(record, "", layout);
    }
}

/// The names of a record's members that could also be read as expressions, such as `a-b` or `true`.
fn odd_names(record: &[u8]) -> Vec<String> {
    let is_plain = |name: &str| {
        name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && name.chars().all(|next| next.is_alphanumeric() || "_.".contains(next))
            && !name.eq_ignore_ascii_case("true")
            && !name.eq_ignore_ascii_case("false")
    };
    let record = &mend_surrogates(unmarked(record));
    let (mut json, mut names) = (jiter::Jiter::new(record).with_allow_inf_nan(), Vec::new());
    let mut member = json.next_object();
    while let Ok(Some(name)) = member {
        if !is_plain(name) {
            names.push(name.to_owned());
        }
        member = json.next_skip().and_then(|()| json.next_key());
    }
    names
}

fn note_paths(value: &Value, prefix: &str, layout: &mut JsonLayout) {
    if layout.array.is_none() && is_keyed(value) {
        layout.array = Some(format!("{prefix}*"));
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        let path = format!("{prefix}{key}");
        let has_room = layout.paths.len() < MAX_PATHS && path.len() <= 100;
        if member.is_object() {
            note_paths(member, &format!("{path}."), layout);
        } else if has_room && !layout.paths.contains(&path) {
            if member[0].is_object() && layout.array.is_none() {
                layout.array = Some(path.clone());
            }
            if member.is_array() {
                layout.lists.push(path.clone());
            }
            layout.paths.push(path);
        }
    }
}

/// Whether `value` looks like records keyed by id: most members are objects, and two neighbours share a key.
fn is_keyed(value: &Value) -> bool {
    let Some(members) = value.as_object() else { return false };
    let objects: Vec<_> = members.values().filter_map(Value::as_object).collect();
    let are_alike = |pair: &[&Map<_, _>]| pair[0].keys().any(|key| pair[1].contains_key(key));
    2 * objects.len() > members.len() && objects.windows(2).any(are_alike)
}
