//! Tells whether a checkpoint, or a peer, is of the same job.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::job::Job;
use super::options::{Emit, InputOptions, OnError};
use super::reading::{column_names, delimiter, split_names};
use crate::model::{TimeSpelling, first_difference};
use crate::query::condition::Condition;
use crate::query::field::{Field, Fields};
use crate::query::preferences::Query;
use crate::source::layout::Layout;

/// Options by their flags' names, as text.
pub type Given = BTreeMap<String, String>;

/// What a job means by an option that it does not set.
const DEFAULTS: [(&str, &str); 7] = [
    ("band", "1"),
    ("ties", "all"),
    ("missing", "worst"),
    ("chunk", "1000"),
    ("lateness", "0s"),
    ("id", "id"),
    ("time-zone", "UTC"),
];

/// The options of a group that are set.
pub fn given(group: impl Serialize) -> Given {
    let Ok(Value::Object(options)) = serde_json::to_value(group) else { return Given::new() };
    let text = |(name, value)| match value {
        Value::Null | Value::Bool(false) => None,
        Value::Array(values) if values.is_empty() => None,
        Value::String(text) => Some((name, text.trim().to_owned())),
        other => Some((name, other.to_string())),
    };
    options.into_iter().filter_map(text).collect()
}

/// The options on which the result depends. Checkpoints store these, so a new one must have no
/// entry while it is not set.
pub fn fingerprint(job: &Job, changes: bool) -> Given {
    let InputOptions { format, delimiter, columns, decimal_comma, records, on_error, .. } =
        &job.input;
    let others = serde_json::json!({
        "command": job.command, "target": job.target, "partitioned": job.runtime.partitioned,
        "format": format, "delimiter": delimiter, "columns": columns, "decimal-comma": decimal_comma,
        "records": records, "on-error": on_error.unwrap_or(OnError::Fail),
        "emit": if changes { Emit::Changes } else { Emit::Final },
    });
    let groups = [given(&job.query), given(&job.result), given(&job.time), given(others)];
    groups.into_iter().flatten().collect()
}

/// The first option in which the `saved` job means something else than the `present` one. Names of
/// fields are the same if they are so in each of the `layouts` that have been read.
pub fn job_difference(saved: &Given, present: &Given, layouts: &[Layout]) -> Option<String> {
    let same_field = |a: &Field, b: &Field| {
        let is_same = |layout: &Layout| layout.format().is_same_field(&a.name, &b.name);
        a == b || a.name != b.name && layouts.iter().all(is_same)
    };
    let same_fields = |a: &[Field], b: &[Field]| {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_field(a, b))
    };
    let same = |name: &str, a: Option<&String>, b: Option<&String>| {
        let default = DEFAULTS.iter().find(|(option, _)| *option == name).map(|&(_, text)| text);
        let [Some(a), Some(b)] = [a, b].map(|text| text.map(String::as_str).or(default)) else {
            return false;
        };
        let fields = |names| split_names(names).map(Field::named).collect::<Vec<_>>();
        let list = |text| serde_json::from_str::<Vec<String>>(text).unwrap_or_default();
        a == b
            || match name {
                "query" => matches!([a, b].map(str::parse::<Query>), [Ok(a), Ok(b)]
                if (&a.preferences, &a.layout, &a.shape) == (&b.preferences, &b.layout, &b.shape) && same_fields(&a.fields, &b.fields)),
                "where" => {
                    matches!([a, b].map(condition), [Some(a), Some(b)] if a.0 == b.0 && same_fields(&a.1, &b.1))
                }
                "by" | "id" | "latest-by" => same_field(&Field::named(a), &Field::named(b)),
                "time" => same_fields(&fields(a), &fields(b)),
                "null" => BTreeSet::from_iter(list(a)) == BTreeSet::from_iter(list(b)),
                "columns" => column_names(&list(a)) == column_names(&list(b)),
                "delimiter" => delimiter(a) == delimiter(b),
                "time-zone" => a.eq_ignore_ascii_case(b),
                _ => false,
            }
    };
    first_difference(saved, present, same)
        .map(|[name, then, now]| format!("its {name} was {then}, and is now {now}"))
}

fn condition(text: &str) -> Option<(Condition, Fields)> {
    let mut fields = Fields::default();
    Some((Condition::parse(text, &mut fields, &TimeSpelling::default()).ok()?, fields))
}
