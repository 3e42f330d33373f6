//! Turns Debezium's change events into rows and retractions.
//!
//! ```text
//! {"op":"u","before":{"id":1},"after":{"id":1,"price":8}}    a row, which replaces row 1
//! {"op":"d","before":{"id":1},"after":null}                  a retraction of row 1
//! {"id":1,"price":8,"__deleted":"true"}                      the same retraction, flattened
//! ```
//!
//! An event may also be the `payload` beside a `schema`, which says how decimals and times are encoded. In MongoDB's
//! events, `before` and `after` are JSON inside a string.
//!
//! The job must name the primary key with `--latest-by`. Without it, every change is a bad row.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiter::JiterError;
use num_bigint::BigInt;
use serde_json::Value;

use super::paths::{Found, Paths, unquoted};
use crate::model::{Cause, DAY, Problem, SECOND, Span, Tick, elements, format_time, parse_number};
use crate::query::demand::Demand;
use crate::query::expressions::field::{Field, Step};
use crate::source::decoding::members::members;
use crate::source::decoding::table::TextTable;
use crate::source::typed::cell::decimal;

/// The members that classify an event. Each entry is one capture, with its alternative names separated by spaces. A
/// member of the last entry marks a notice, an event that changes no row.
const PARTS: [&str; 8] = [
    "schema",
    "payload",
    "op",
    "before",
    "after",
    "__deleted",
    "source.table source.collection __table __source_table __collection",
    "ddl tableChanges event_count data_collections",
];

/// The key that every flattened delete contains.
pub const DELETED: &[u8] = b"\"__deleted\"";
/// The cell text that replaces a base64 decimal, which cannot be decoded without its schema.
const BASE64_DECIMAL: &str = "__debezium_base64_decimal";

/// The problem with a cell that holds a placeholder instead of a value. A binary column's placeholder is in base64.
pub fn flaw(cell: &[u8]) -> Option<Problem> {
    match elements(cell).next()? {
        b"__debezium_unavailable_value" | b"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==" => {
            Some(Problem::Unavailable)
        }
        text => (text == BASE64_DECIMAL.as_bytes()).then_some(Problem::Base64),
    }
}

fn payload(record: &Value) -> &Value {
    Some(&record["payload"]).filter(|payload| payload.is_object()).unwrap_or(record)
}

pub fn is_event(record: &Value) -> bool {
    let event = payload(record);
    let is_row = |part: &Value| {
        part.is_null()
            || part.is_object()
            || part.as_str().is_some_and(|text| text.starts_with('{'))
    };
    let signs = ["before", "after", "source"]
        .into_iter()
        .filter(|&name| event.get(name).is_some_and(is_row));
    event.get("__deleted").is_some()
        || matches!(event["op"].as_str(), Some("c" | "r" | "u" | "d" | "t"))
            && signs.count() + usize::from(event["source"]["connector"].is_string()) >= 2
}

/// Whether a record is a heartbeat, a change of schema, or the start or end of a transaction.
pub fn is_notice(record: &Value) -> bool {
    let event = payload(record);
    let has = |name: &str| event.get(name).is_some();
    has("ts_ms") && event.as_object().is_some_and(|members| members.len() == 1)
        || has("source") && (has("ddl") || has("tableChanges"))
        || has("status") && has("event_count") && has("data_collections")
}

/// The objects whose members are fields.
pub fn named_parts(record: &Value) -> impl Iterator<Item = &Value> {
    [&payload(record)["after"], payload(record)].into_iter()
}

/// The JSON of the row that an event gives.
pub fn row_of(record: &[u8]) -> Cow<'_, [u8]> {
    let within = |object, wanted: &str| {
        let found = members(object).into_iter().find(|(name, _)| name == wanted);
        found.map_or(object, |(_, json)| json)
    };
    unwrapped(within(within(record, "payload"), "after"))
}

/// The JSON within a string, or else `json` itself.
fn unwrapped(json: &[u8]) -> Cow<'_, [u8]> {
    serde_json::from_slice::<String>(json).map_or(json.into(), |text| text.into_bytes().into())
}

/// A copy of the event at `record`, in which the JSON inside `string` replaces that string.
fn with_row_unwrapped(bytes: &[u8], record: Span, string: Span) -> Result<Vec<u8>, JiterError> {
    let (record, string) = (record.range(), string.range());
    let row = unwrapped(&bytes[string.clone()]);
    jiter::Jiter::new(&row).with_allow_inf_nan().next_object()?;
    Ok([&bytes[record.start..string.start], &row, &bytes[string.end..record.end]].concat())
}

/// A cache: the text of the block's most recent schema, and the parsed description of each column.
#[derive(Default)]
pub struct LastSchema(Vec<u8>, Vec<Value>);

impl LastSchema {
    fn columns(&mut self, schema: &[u8]) -> &[Value] {
        if self.0 != schema {
            let parsed: Value = serde_json::from_slice(schema).unwrap_or_default();
            let mut parts = parsed["fields"].as_array().into_iter().flatten();
            let row = parts.find(|part| part["field"] == "after");
            let columns = row.unwrap_or(&parsed)["fields"].as_array().cloned();
            *self = LastSchema(schema.to_vec(), columns.unwrap_or_default());
        }
        &self.1
    }
}

/// Adds a row to a table, from the captures found in the given bytes.
type AddRow<'a> = &'a mut dyn FnMut(&[u8], &Found, &mut TextTable);

/// One event while it is read.
struct Event<'a> {
    bytes: &'a [u8],
    /// The captures of the event's own members.
    own: Found,
    /// What its schema says of each column.
    columns: &'a [Value],
}

/// Turns events into rows and retractions.
pub struct Changes {
    parts: Paths,
    /// The paths of the `--latest-by` fields, relative to a row.
    keys: Paths,
    /// For each field that may be a database column: its index, the column's name, and whether it is compared as a
    /// number.
    columns: Vec<(usize, String, bool)>,
    /// Whether the job names a field by its full path, starting with `payload.` or `schema.`.
    reads_wrapper: bool,
    replaces: bool,
    /// For each capture, its field.
    owners: Vec<usize>,
}

/// The path of `field` relative to a row, without a leading `payload` or `after`.
fn within_row(field: &Field) -> &[Step] {
    ["payload", "after"].iter().fold(&field.path[..], |path, name| match path {
        [Step::Key(first), rest @ ..] if first == name && !rest.is_empty() => rest,
        _ => path,
    })
}

impl Changes {
    pub fn new(demand: &Demand, owners: &[usize]) -> Changes {
        let (mut parts, mut keys) = (Paths::default(), Paths::default());
        for (capture, names) in PARTS.iter().enumerate() {
            for name in names.split(' ') {
                parts.add(&Field::named(name).path, capture);
                if capture >= 2 {
                    parts.add(&Field::named(&format!("payload.{name}")).path, capture);
                }
            }
        }
        for (capture, &field) in
            owners.iter().enumerate().filter(|(_, field)| demand.replacing.contains(field))
        {
            keys.add(within_row(&demand.fields[field]), capture);
        }
        let measures = demand.measures.concat();
        let column = |(position, field): (usize, &Field)| match within_row(field) {
            [Step::Key(name)] => Some((position, name.clone(), measures.contains(&position))),
            [Step::Key(side), Step::Key(name)] if side == "before" => {
                Some((position, name.clone(), measures.contains(&position)))
            }
            _ => None,
        };
        Changes {
            parts,
            keys,
            columns: demand.fields.iter().enumerate().filter_map(column).collect(),
            reads_wrapper: demand.fields.iter().any(|field| {
                field.name.starts_with("payload.") || field.name.starts_with("schema.")
            }),
            replaces: !demand.replacing.is_empty(),
            owners: owners.to_vec(),
        }
    }

    /// Adds the rows and retractions for the event at `record`, through `add_row`. Returns false for a notice.
    pub fn add(
        &self,
        bytes: &[u8],
        record: Span,
        paths: &Paths,
        last: &mut LastSchema,
        table: &mut TextTable,
        add_row: AddRow,
    ) -> Result<bool, JiterError> {
        let find = |paths: &Paths, span: Option<Span>| {
            let mut found = Found::new();
            span.map_or(Ok(()), |span| paths.find(bytes, span, &mut found)).map(|()| found)
        };
        let is_null = |&(_, span): &(usize, Span)| bytes[span.start as usize] == b'n';
        let parts = find(&self.parts, Some(record))?;
        let [schema, payload, operation, before, after, deleted, source] =
            std::array::from_fn(|wanted| {
                parts.iter().find(|part| part.0 == wanted && !is_null(part)).map(|&(_, span)| span)
            });
        let is_notice = parts.iter().any(|part| part.0 == PARTS.len() - 1);
        let text = |span: Option<Span>| unquoted(&bytes[span.unwrap_or_default().range()]);
        let is_wrapped = |span: &Span| bytes[span.range()].starts_with(b"\"{");
        let wrapped = before.into_iter().chain(after).filter(is_wrapped);
        if deleted.is_none()
            && let Some(string) = wrapped.max_by_key(|span| span.start)
        {
            let copy = with_row_unwrapped(bytes, record, string)?;
            // Cells must point into the block, so the text of those that point into `copy` is stored in the table.
            let mut add_copied = |copy: &[u8], found: &Found, table: &mut TextTable| {
                add_row(copy, found, table);
                table.detach_last(copy);
            };
            let record = Span::new(0, copy.len());
            return self.add(&copy, record, paths, last, table, &mut add_copied);
        }
        let whole = payload.or(Some(record));
        let (operation, before, after, of_event) = match (text(deleted), text(operation)) {
            (b"true", _) => (b'd', whole, None, None),
            (b"", &[operation @ (b'c' | b'r' | b'u' | b'd' | b't')]) => {
                (operation, before, after, whole)
            }
            // A flattened row may lack `__deleted`. It then counts as a row if it has its key.
            (b"", operation) if is_notice || operation == b"m" => return Ok(false),
            (b"", _) if find(if self.replaces { &self.keys } else { paths }, whole)?.is_empty() => {
                return Ok(false);
            }
            _ => (b'c', None, whole, None),
        };
        if !self.replaces {
            let message = "these are Debezium's changes, in which a row replaces or deletes an earlier one; name the table's primary key with --latest-by, or for the plain events pass --format jsonl";
            add_row(bytes, &Found::new(), table);
            table.spoil_last(Cause::Misused, message);
            return Ok(true);
        }
        let wrapper = if self.reads_wrapper && payload.is_some() { Some(record) } else { None };
        let mut own = find(paths, wrapper)?;
        own.append(&mut find(paths, of_event)?);
        let event =
            Event { bytes, own, columns: last.columns(&bytes[schema.unwrap_or_default().range()]) };
        // Only the key is read from `before`, because its other columns may be blank.
        let old = find(&self.keys, before)?;
        let differs = |new: &Found| {
            let pairs = old.iter().flat_map(|a| new.iter().map(move |b| (a, b)));
            pairs.filter(|(a, b)| a.0 == b.0).any(|(a, b)| bytes[a.1.range()] != bytes[b.1.range()])
        };
        let is_rekeyed =
            operation == b'u' && !old.iter().any(is_null) && differs(&find(&self.keys, after)?);
        let of_row = (!matches!(operation, b'd' | b't')).then(|| find(paths, after)).transpose()?;
        if is_rekeyed || of_row.is_none() {
            table.retractions.push(table.records.len());
            if operation == b't' {
                table.clearings.push(table.records.len());
            }
            self.add_one(&event, old, true, table, add_row);
        }
        if let Some(found) = of_row {
            self.add_one(&event, found, false, table, add_row);
        }
        if source.is_some()
            && let Some(&Span { start, .. }) = table.records.last()
        {
            let name = table.spell(|out| out.extend_from_slice(text(source)));
            table.source_tables.push((start, name));
        }
        Ok(true)
    }

    /// Adds one row or retraction from the captures `of_row`, and decodes values that the schema says are encoded.
    fn add_one(
        &self,
        event: &Event,
        mut of_row: Found,
        is_retraction: bool,
        table: &mut TextTable,
        add_row: AddRow,
    ) {
        // A column hides a member of the event that has its name.
        let is_free =
            |(capture, _): &(usize, Span)| of_row.iter().all(|(other, _)| other != capture);
        of_row.splice(0..0, Vec::from_iter(event.own.iter().copied().filter(is_free)));
        let row = table.records.len();
        add_row(event.bytes, &of_row, table);
        for (field, name, is_measure) in &self.columns {
            let values = of_row.iter().filter(|found| self.owners.get(found.0) == Some(field));
            let mut values = values.map(|(_, span)| &event.bytes[span.range()]);
            let Some(json) = values.rfind(|json| *json != b"null") else { continue };
            let column = event.columns.iter().find(|column| column["field"] == **name);
            let may_be_decimal = *is_measure
                && !is_retraction
                && column.is_none_or(|column| column["type"] == "bytes");
            let text = column.and_then(|column| unwired(column, json));
            if let Some(text) = text
                .or_else(|| (may_be_decimal && is_base64(json)).then(|| BASE64_DECIMAL.to_owned()))
            {
                table.columns[*field][row] = table.spell(|out| out.extend(text.bytes()));
            }
        }
    }
}

/// Whether a JSON string looks like base64, and not like a number, a duration or a word. The base64 of a positive
/// number starts with a letter.
fn is_base64(json: &[u8]) -> bool {
    let text = unquoted(json);
    let is_plain = text.first().is_none_or(u8::is_ascii_digit) && !text.ends_with(b"=")
        || parse_number(text).is_some()
        || text.iter().all(u8::is_ascii_lowercase)
        || ["true", "null", "none"].iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    text.len() < json.len() && !is_plain && BASE64_STANDARD.decode(text).is_ok()
}

/// Decodes a decimal, date, time or duration into ordinary text, if the schema of its `column` names an encoding.
fn unwired(column: &Value, json: &[u8]) -> Option<String> {
    let (kind, value): (_, Value) =
        (column["name"].as_str()?.rsplit('.').next()?, serde_json::from_slice(json).ok()?);
    let ticks = |unit: Tick| Some(Tick::from(value.as_i64()?) * unit);
    // Debezium's dates and timestamps have no time zone, so the `Z` is removed.
    let local = |unit| Some(format_time(ticks(unit)?).trim_end_matches('Z').to_owned());
    let scaled = |digits: BigInt, scale: i64| match scale {
        0..=1000 => Some(decimal(digits, scale as usize)),
        _ => Some(format!("{digits}e{}", -scale)),
    };
    let digits = |text: &Value| {
        Some(BigInt::from_signed_bytes_be(&BASE64_STANDARD.decode(text.as_str()?).ok()?))
    };
    match kind {
        "Decimal" => scaled(digits(&value)?, column["parameters"]["scale"].as_str()?.parse().ok()?),
        "VariableScaleDecimal" => scaled(digits(&value["value"])?, value["scale"].as_i64()?),
        "Date" => Some(local(DAY)?.split('T').next()?.to_owned()),
        "Timestamp" => local(SECOND / 1000),
        "MicroTimestamp" => local(1000),
        "NanoTimestamp" => local(1),
        // Times of day and durations become seconds.
        "Time" => scaled(value.as_i64()?.into(), 3),
        "MicroTime" | "MicroDuration" => scaled(value.as_i64()?.into(), 6),
        "NanoTime" | "NanoDuration" => scaled(value.as_i64()?.into(), 9),
        _ => None,
    }
}
