//! Debezium's change events, bare or as the `payload` beside a `schema`.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiter::JiterError;
use num_bigint::BigInt;
use serde_json::Value;

use super::paths::{Found, Paths, unquoted};
use crate::model::{Cause, DAY, SECOND, Span, Tick, format_time, parse_number, quoted};
use crate::query::demand::Demand;
use crate::query::field::{Field, Step};
use crate::source::members::members;
use crate::source::table::TextTable;

/// The members of an event that say what it is, each a capture.
const PARTS: [&str; 5] = ["op", "before", "after", "schema", "payload"];

fn payload(record: &Value) -> &Value {
    Some(&record["payload"]).filter(|payload| payload.is_object()).unwrap_or(record)
}

pub fn is_event(record: &Value) -> bool {
    let event = payload(record);
    let signs = ["before", "after", "source"]
        .into_iter()
        .filter(|&name| event.get(name).is_some_and(|part| part.is_null() || part.is_object()));
    matches!(event["op"].as_str(), Some("c" | "r" | "u" | "d" | "t"))
        && signs.count() + usize::from(event["source"]["connector"].is_string()) >= 2
}

/// The objects whose members are fields.
pub fn named_parts(record: &Value) -> impl Iterator<Item = &Value> {
    [&payload(record)["after"], payload(record)].into_iter()
}

/// The JSON of the row that an event gives.
pub fn row_of(record: &[u8]) -> &[u8] {
    let within = |object, wanted: &str| {
        members(object)
            .into_iter()
            .find(|(name, _)| name == wanted)
            .map_or(object, |(_, json)| json)
    };
    within(within(record, "payload"), "after")
}

/// The last schema of a block, and the description of each column in it.
#[derive(Default)]
pub struct LastSchema(Range<usize>, Vec<Value>);

/// Turns events into rows and retractions.
pub struct Changes {
    parts: Paths,
    /// The fields of `--latest-by`, as a row holds them.
    keys: Paths,
    /// Each field that may be a column, its name as one, and whether it is compared as a number.
    columns: Vec<(usize, String, bool)>,
    /// Whether a field is named from outside the `payload`.
    reads_wrapper: bool,
    replaces: bool,
    /// For each capture, its field.
    owners: Vec<usize>,
}

/// The way to a field from within a row.
fn within_row(field: &Field) -> &[Step] {
    ["payload", "after"].iter().fold(&field.path[..], |path, name| match path {
        [Step::Key(first), rest @ ..] if first == name && !rest.is_empty() => rest,
        _ => path,
    })
}

impl Changes {
    pub fn new(demand: &Demand, owners: &[usize]) -> Changes {
        let (mut parts, mut keys) = (Paths::default(), Paths::default());
        for (capture, name) in PARTS.iter().enumerate() {
            parts.add(&Field::named(name).path, capture);
            if capture < 3 {
                parts.add(&Field::named(&format!("payload.{name}")).path, capture);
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

    /// Has `add_row` add what the event at `record` stands for, from the captures of `paths`. Returns false for a notice.
    pub fn add(
        &self,
        (bytes, record): (&[u8], Span),
        (paths, last): (&Paths, &mut LastSchema),
        table: &mut TextTable,
        mut add_row: impl FnMut(&Found, &mut TextTable),
    ) -> Result<bool, JiterError> {
        let find = |paths: &Paths, span: Option<Span>| {
            let mut found = Found::new();
            span.map_or(Ok(()), |span| paths.find(bytes, span, &mut found)).map(|()| found)
        };
        let is_null = |&(_, span): &(usize, Span)| bytes[span.start as usize] == b'n';
        let parts = find(&self.parts, Some(record))?;
        let [operation, before, after, schema, payload] = std::array::from_fn(|wanted| {
            parts.iter().find(|part| part.0 == wanted && !is_null(part)).map(|&(_, span)| span)
        });
        let Some(operation @ (b"c" | b"r" | b"u" | b"d" | b"t")) =
            operation.map(|span| unquoted(&bytes[span.range()]))
        else {
            return Ok(false);
        };
        if !self.replaces {
            let message = "these are Debezium's changes, in which a row replaces or deletes an earlier one; name the table's primary key with --latest-by, or for the plain events pass --format jsonl";
            table.push_bad(record, Cause::Misused, message.to_owned(), false);
            return Ok(true);
        }
        let schema = schema.unwrap_or_default().range();
        if bytes[schema.clone()] != bytes[last.0.clone()] {
            let parsed: Value = serde_json::from_slice(&bytes[schema.clone()]).unwrap_or_default();
            let row = parsed["fields"]
                .as_array()
                .and_then(|parts| parts.iter().find(|part| part["field"] == "after"));
            *last = LastSchema(
                schema,
                row.and_then(|row| row["fields"].as_array()).cloned().unwrap_or_default(),
            );
        }
        let mut own =
            find(paths, Some(record).filter(|_| self.reads_wrapper && payload.is_some()))?;
        own.append(&mut find(paths, payload.or(Some(record)))?);
        let mut add = |mut of_row: Found, is_retraction: bool, table: &mut TextTable| {
            // A column hides a member of the event that has its name.
            let others = Vec::from_iter(
                own.iter()
                    .copied()
                    .filter(|(capture, _)| of_row.iter().all(|(other, _)| other != capture)),
            );
            of_row.splice(0..0, others);
            let mut decoded = Vec::new();
            for (field, name, is_measure) in &self.columns {
                let found = of_row
                    .iter()
                    .rfind(|found| self.owners.get(found.0) == Some(field) && !is_null(found));
                let Some(json) = found.map(|(_, span)| &bytes[span.range()]) else { continue };
                let column = last.1.iter().find(|column| column["field"] == **name);
                match column.and_then(|column| unwired(column, json)) {
                    Some(text) => decoded.push((*field, text)),
                    None if *is_measure
                        && !is_retraction
                        && column.is_none_or(|column| column["type"] == "bytes")
                        && is_base64(json) =>
                    {
                        let message = format!(
                            "field {}: {} looks like a decimal in base64, whose scale only a schema gives; set decimal.handling.mode=string in the connector, or schemas.enable=true in its converter",
                            quoted(name),
                            quoted(unquoted(json))
                        );
                        return table.push_bad(record, Cause::Misused, message, false);
                    }
                    None => {}
                }
            }
            let row = table.records.len();
            add_row(&of_row, table);
            for (field, text) in decoded {
                table.columns[field][row] = table.spell(|out| out.extend(text.bytes()));
            }
            if is_retraction {
                table.retractions.push(row);
            }
            if operation == b"t" {
                table.clearings.push(row);
            }
        };
        // Of `before` only the key counts, since its other columns may be blanks.
        let old = find(&self.keys, before)?;
        let differs = |new: &Found| {
            old.iter().zip(new).any(|(a, b)| bytes[a.1.range()] != bytes[b.1.range()])
        };
        let is_rekeyed =
            operation == b"u" && !old.iter().any(is_null) && differs(&find(&self.keys, after)?);
        if is_rekeyed || matches!(operation, b"d" | b"t") {
            add(old, true, table);
        }
        if !matches!(operation, b"d" | b"t") {
            add(find(paths, after)?, false, table);
        }
        Ok(true)
    }
}

/// Whether a string is base64, and no number, duration or word. That of a positive number begins with a letter.
fn is_base64(json: &[u8]) -> bool {
    let text = unquoted(json);
    let is_plain = text.first().is_none_or(u8::is_ascii_digit) && !text.ends_with(b"=")
        || parse_number(text).is_some()
        || text.iter().all(u8::is_ascii_lowercase)
        || ["true", "null", "none"].iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    text.len() < json.len() && !is_plain && BASE64_STANDARD.decode(text).is_ok()
}

/// The usual spelling of a value, if the schema of its `column` says that it has another on the wire.
fn unwired(column: &Value, json: &[u8]) -> Option<String> {
    let (kind, value): (_, Value) =
        (column["name"].as_str()?.rsplit('.').next()?, serde_json::from_slice(json).ok()?);
    let ticks = |unit: Tick| Some(Tick::from(value.as_i64()?) * unit);
    // These have no zone.
    let local = |unit| Some(format_time(ticks(unit)?).trim_end_matches('Z').to_owned());
    let scaled = |digits: BigInt, scale: i64| {
        let (sign, places) =
            (if digits < BigInt::ZERO { "-" } else { "" }, scale.clamp(0, 1000) as usize);
        let text = format!("{:01$}", digits.magnitude(), places + 1);
        let (whole, fraction) = text.split_at(text.len() - places);
        Some(if scale == 0 {
            format!("{sign}{whole}")
        } else if scale == places as i64 {
            format!("{sign}{whole}.{fraction}")
        } else {
            format!("{digits}e{}", -scale)
        })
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
        // Seconds, as any duration is.
        "Time" => scaled(value.as_i64()?.into(), 3),
        "MicroTime" | "MicroDuration" => scaled(value.as_i64()?.into(), 6),
        "NanoTime" | "NanoDuration" => scaled(value.as_i64()?.into(), 9),
        _ => None,
    }
}
