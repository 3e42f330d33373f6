//! Decides whether a checkpoint, or a peer in a cluster, belongs to the same job.
//!
//! A job's *fingerprint* maps the options that affect its result to their values as text, such as `band` to `2`. Peers
//! must have identical fingerprints. A checkpoint is compared by meaning: `--band 1` equals no `--band`, and queries
//! are parsed before they are compared. A few changes that error messages advise are allowed too, such as a further
//! `--null`.
//!
//! Queries are compared by structure, so one that is only mathematically equivalent may count as another job.

use std::collections::BTreeSet;

use crate::jobs::description::given::{Given, given};
use crate::jobs::description::job::Job;
use crate::jobs::description::options::{InputOptions, OutputOptions};
use crate::jobs::setup::outputs::Destination;
use crate::jobs::setup::reading::{column_names, delimiter};
use crate::model::{AsIs, DecimalMark, Spelling, TimeSpelling, first_difference};

use crate::query::expressions::field::Field;

use crate::query::schema::{Schema, SchemaTexts};
use crate::sink::destination::Target;
use crate::sink::settings::Emit;
use crate::sink::settings::OutputFormat;
use crate::source::layout::Layout;
use crate::source::transport::Source;

/// The default of each option for which leaving it out is the same job as giving the default.
const DEFAULTS: [(&str, &str); 7] = [
    ("band", "1"),
    ("ties", "all"),
    ("missing", "worst"),
    ("chunk", "1000"),
    ("lateness", "0s"),
    ("id", "id"),
    ("time-zone", "UTC"),
];

/// The options on which the result depends. Checkpoints store these. A newly added option must have no entry unless it
/// is set, or existing checkpoints would no longer match their jobs.
fn fingerprint(job: &Job, emit: Emit) -> Given {
    let InputOptions { format, delimiter, columns, decimal_comma, records, .. } = &job.input;
    let OutputOptions { hold, select, sort, limit, pick, weights, .. } = &job.output;
    let others = serde_json::json!({
        "command": job.command, "target": job.target, "partitioned": job.runtime.partitioned,
        "format": format, "delimiter": delimiter, "columns": columns, "decimal-comma": decimal_comma,
        "records": records,
        "thousands": job.input.thousands, "comment": job.input.comment, "sheet": job.input.sheet,
        "missing-columns": job.input.missing_columns, "as-is": Some(job.input.as_is()).filter(|&off| off != AsIs::default()), "lookup": job.input.lookup,
        "emit": emit, "hold": hold, "select": select, "sort": sort, "limit": limit, "pick": pick, "weights": weights,
        // Only the fact that there are many queries is stored, because the queries and their file may change.
        "queries": job.has_queries().then_some("given"),
    });
    let groups = [given(&job.query), given(&job.result), given(&job.time), given(others)];
    groups.into_iter().flatten().collect()
}

/// Describes the first option whose meaning differs between the `saved` job and the `present` one. Two field names
/// count as equal if they name the same field in all `layouts` that have been read.
pub fn job_difference(saved: &Given, present: &Given, layouts: &[Layout]) -> Option<String> {
    let same_field = |a: &Field, b: &Field| {
        let is_same = |layout: &Layout| layout.format().is_same_field(&a.name, &b.name);
        a == b || a.name != b.name && layouts.iter().all(is_same)
    };
    let asks_the_same = |a: Schema, b: Schema| {
        // Some text can be read as a field's name or as an expression. Its spelling matters only if an input has a
        // column of that name.
        let is_unread = |field: usize| {
            [&a, &b].iter().all(|schema| {
                let has = |layout: &Layout| layout.format().has_column(&schema.fields[field].name);
                schema.fields.mentions[field].is_ambiguous && !layouts.iter().any(has)
            })
        };
        let is_same =
            |field: usize| same_field(&a.fields[field], &b.fields[field]) || is_unread(field);
        a.asks_like(&b) && a.fields.len() == b.fields.len() && (0..a.fields.len()).all(is_same)
    };
    let same = |name: &str, a: Option<&String>, b: Option<&String>| {
        if only_mends(name, a, b, present, layouts) {
            return true;
        }
        let default = DEFAULTS.iter().find(|(option, _)| *option == name).map(|&(_, text)| text);
        let [Some(a), Some(b)] = [a, b].map(|text| text.map(String::as_str).or(default)) else {
            return false;
        };

        a == b
            || match name {
                "query" | "let" | "where" | "by" | "per" | "having" | "id" | "latest-by"
                | "time" | "probability" => asked(present, name, a)
                    .zip(asked(present, name, b))
                    .is_some_and(|(a, b)| asks_the_same(a, b)),
                "null" => BTreeSet::from_iter(list(a)) == BTreeSet::from_iter(list(b)),
                "columns" => column_names(&list(a)) == column_names(&list(b)),
                "delimiter" => delimiter(a) == delimiter(b),
                "time-zone" => a.eq_ignore_ascii_case(b),
                _ => false,
            }
    };
    first_difference(saved, present, same).map(|[name, then, now]| match &*name {
        "queries" if saved.contains_key("queries") => {
            "it had many queries, and now has one".to_owned()
        }
        "queries" => "it had one query, and now has many".to_owned(),
        _ => format!("its {name} was {then}, and is now {now}"),
    })
}

/// The checks that a stored `--as-is` turns off.
pub fn as_is(text: Option<&String>) -> AsIs {
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}

pub fn list(text: &str) -> Vec<String> {
    serde_json::from_str(text).unwrap_or_default()
}

/// Whether changing the option `name` from `was` to `is` leaves the job the same. These are the changes that error
/// messages advise, so a checkpoint must accept them.
fn only_mends(
    name: &str,
    was: Option<&String>,
    is: Option<&String>,
    job: &Given,
    layouts: &[Layout],
) -> bool {
    match name {
        // Older checkpoints store this option, which is not part of the fingerprint.
        "on-error" => true,
        "missing-columns" => was.is_none(),
        "as-is" => as_is(was).union(as_is(is)) == as_is(is),
        // An older checkpoint without `--sheet` may have joined all tables of a page, as `--sheet '*'` does.
        "sheet" => was.is_none() && is.is_some_and(|sheet| sheet == "*"),
        "thousands" => {
            let mark =
                |layout: &Layout| layout.format().spelling(&Spelling::default()).decimal_mark;
            was.is_none() && layouts.iter().all(|layout| mark(layout) == DecimalMark::Point)
        }
        "missing" => was.map_or(job.contains_key("aggregate"), |was| was == "error"),
        "null" => {
            let [was, is] = [was, is]
                .map(|text| BTreeSet::from_iter(text.into_iter().flat_map(|text| list(text))));
            is.is_superset(&was)
        }
        _ => false,
    }
}

/// Parses `text` as the option `name`, into a schema that can be compared. The other options are replaced by
/// placeholders, so that they share no field with `text`. The exception is `--let`, which is parsed with the job's real
/// options, because a definition matters only where it is used.
fn asked(job: &Given, name: &str, text: &str) -> Option<Schema> {
    let has_entities = job.contains_key("per");
    let text = |option: &str| match option {
        _ if option == name => Some(text),
        _ if option == "let" || name == "let" => job.get(option).map(String::as_str),
        "query" => Some(if has_entities { "count() max" } else { "\"?\" max" }),
        "per" => has_entities.then_some("\"?\""),
        "id" => Some("\"?\""),
        _ => None,
    };
    let lets: Vec<String> = serde_json::from_str(text("let").unwrap_or("[]")).ok()?;
    let [condition, by, per, having, id, latest_by, time] =
        ["where", "by", "per", "having", "id", "latest-by", "time"].map(text);
    let texts = SchemaTexts {
        query: text("query")?,
        lets: &lets,
        condition,
        by,
        per,
        having,
        probability: text("probability"),
        id,
        latest_by,
        time,
        ..SchemaTexts::default()
    };
    Schema::parse(&texts, &TimeSpelling::default(), false).ok()
}

/// The fingerprint that a checkpoint stores. It adds the format of an output file, and the source's identity.
pub fn stored_fingerprint(job: &Job, destination: &Destination, source: &dyn Source) -> Given {
    let mut all = fingerprint(job, destination.emit);
    if let Target::File(_) = destination.target {
        let format = destination.format.unwrap_or(OutputFormat::Rows);
        all.extend(given(serde_json::json!({ "output format": format })));
    }
    all.extend(source.identity().map(|own| (own.name.to_owned(), own.value)));
    all
}

/// What all processes of a cluster must agree on.
pub fn cluster_fingerprint(job: &Job, emit: Emit, schema: &Schema) -> Given {
    let mut all = fingerprint(job, emit);
    all.extend(given(serde_json::json!({
        "plot": job.output.plot.is_some(), "serve": job.output.serve.is_some(), "store": job.output.store.is_some(),
        "accept-queries": job.accepts_queries(),
        "rejects": job.input.rejects.is_some(), "late": job.input.late.is_some(), "max-lead": job.input.max_lead,
        "checkpoint": job.long_run.checkpoint.is_some(), "rebuild": job.long_run.may_rebuild(), "on-error": schema.skip_bad_rows.then_some("skip"),
    })));
    all
}
