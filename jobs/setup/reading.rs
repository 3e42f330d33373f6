//! From a job's options to how it reads its inputs.

use std::path::PathBuf;
use std::sync::Arc;

use super::timing::{time_spelling, wants_time};
use crate::jobs::description::job::Job;
use crate::jobs::description::options::{
    Command, InputOptions, OnError, QueryOptions, ResultOptions,
};
use crate::model::{DecimalMark, Error, Spelling, TimeSpelling, cores, quoted, require};
use crate::query::demand::Demand;
use crate::query::expressions::field::{Field, Step, split_names};
use crate::query::many::roster::Named;
use crate::query::results::measures::MeasureTexts;
use crate::query::results::selection::SelectionTexts;
use crate::query::schema::{Schema, SchemaTexts};
use crate::query::scoring::preference::Missing;
use crate::source::settings::BlockSize;

use crate::source::files::hive;
use crate::source::files::input::Input;
use crate::source::settings::{InputFormat, InputSettings, RecordsPath};

/// The upper limit of `--max-record`, in bytes. Offsets within a block are 32 bits wide.
const LONGEST_RECORD: usize = 1_000_000_000;
const LARGEST_BLOCK: usize = 64 << 20;

/// The schema of the job's `-q`, or of the `named` query. For a job with many queries and no `named`, it is the job's
/// own schema, whose placeholder query ranks all rows the same.
pub fn schema(job: &Job, named: Option<&Named>, times: &TimeSpelling) -> Result<Schema, Error> {
    let QueryOptions { preferences, lets, condition, by, per, having, id, missing, .. } =
        &job.query;
    let advice = "say what is better with -q, as in -q 'price min, rating max'";
    require(
        per.is_some() || having.is_none(),
        "--having tests the aggregates of --per; to test rows, use --where",
    )?;
    require(
        per.is_none() || id.is_none(),
        "an entity's id is its --per value, so --id does not go with --per",
    )?;
    require(
        per.is_none() || *missing != Some(Missing::Error),
        "aggregates pass over missing values, so --missing error does not go with --per; use --missing skip or --having",
    )?;
    require(
        per.is_some() || named.is_none_or(|named| named.having.is_none()),
        "`having` tests the aggregates of --per; to test rows, use `where`",
    )?;
    let constant = job.has_queries().then_some("0 + 0 min");
    require(
        named.is_none_or(|named| !named.query.is_empty()),
        "this row has no query; give it one, such as price min",
    )?;
    let query = named.map(|named| &*named.query).or(constant).or(preferences.as_deref());
    let ResultOptions { reference, tolerance, within, along, .. } = &job.result;
    let measures = MeasureTexts {
        reference: reference.as_deref(),
        tolerance: tolerance.as_deref(),
        within: within.as_deref(),
        has_volume: reference.is_some() || job.command.is_some_and(Command::takes_volumes),
    };
    let is_placeholder = constant.is_some() && named.is_none();
    let texts = SchemaTexts {
        query: query.ok_or_else(|| Error::usage(advice))?,
        own_condition: named.and_then(|named| named.condition.as_deref()),
        own_having: named.and_then(|named| named.having.as_deref()),
        founders: named.map_or(&[], |named| &named.founders),
        lets,
        condition: condition.as_deref(),
        by: by.as_deref(),
        per: per.as_deref(),
        having: having.as_deref(),
        probability: job.query.probability.as_deref(),
        id: id.as_deref(),
        latest_by: job.time.latest_by.as_deref(),
        time: job.time.field.as_deref(),
        selection: SelectionTexts {
            select: job.output.select.as_deref(),
            sort: job.output.sort.as_deref(),
            along: along.as_deref(),
        },
        measures: ((measures.has_volume || within.is_some()) && !is_placeholder)
            .then_some(measures),
        lookups: job.input.lookup.iter().map(|lookup| (&*lookup.name, &*lookup.key)).collect(),
    };
    let skip_bad_rows = job.input.on_error == Some(OnError::Skip);
    let mut schema = Schema::parse(&texts, times, wants_time(job))?;
    schema.query.aggregate = job.result.aggregate;
    let names = Vec::from_iter(texts.lookups.iter().map(|(name, _)| name));
    require(
        (0..names.len()).all(|at| !names[..at].contains(&names[at])),
        "two tables of --lookup have one name; give each its own, as in 'FILE as NAME on COLUMN'",
    )?;
    require(
        !schema.timing.fields(false).iter().any(|&field| schema.is_looked_up(field)),
        "a row's time is its own, so --time names no field of a table",
    )?;
    let missing = missing.unwrap_or_default();
    Ok(Schema { missing, skip_bad_rows, as_is: job.input.as_is(), ..schema })
}

pub fn delimiter(text: &str) -> Result<u8, Error> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !b"\"\r\n\0".contains(&byte) => Ok(byte),
        _ => Err(Error::usage(
            "--delimiter takes one ASCII character other than a quote, or `tab` or `space`",
        )),
    }
}

pub fn column_names(lists: &[String]) -> Vec<String> {
    let names = lists.iter().flat_map(|names| split_names(names));
    names.map(|name| name.trim().trim_matches('"').to_owned()).collect()
}

pub fn input_settings(job: &Job, inputs: &[Input]) -> Result<(Arc<Schema>, InputSettings), Error> {
    let times = time_spelling(job)?;
    let of_folders = inputs
        .iter()
        .map(|input| Vec::from_iter(hive::fields(&input.name()).into_iter().map(|(name, _)| name)));
    let shared =
        of_folders.reduce(|all, own| all.into_iter().filter(|name| own.contains(name)).collect());
    let folder_fields = shared.unwrap_or_default();
    let schema = Arc::new(Schema { folder_fields, ..schema(job, None, &times)? });
    let encoding = |name: &String| {
        let find = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        let advice = "try windows-1252, utf-16le or shift_jis";
        let unknown = || Error::usage(format!("--encoding {} is unknown; {advice}", quoted(name)));
        find(name).or_else(|| find(&name.replace('-', ""))).ok_or_else(unknown)
    };
    let key = |step| match step {
        Step::Key(key) => Ok(key),
        _ => {
            Err(Error::usage("--records takes a path of keys, such as data.items, without indexes"))
        }
    };
    let records_path = |path: &String| {
        let object = if path.trim() == "*" { Some("") } else { path.trim().strip_suffix(".*") };
        let mut keys = Vec::new();
        for (position, part) in object.unwrap_or(path).split('*').enumerate() {
            if position > 0 {
                keys.push("*".to_owned());
            }
            let part = Some(part.trim().trim_matches('.')).filter(|part| !part.is_empty());
            for step in part.into_iter().flat_map(|part| Field::named(part).path) {
                keys.push(key(step)?);
            }
        }
        Ok(RecordsPath { keys, takes_values: object.is_some() })
    };
    let InputOptions { format, ref records, .. } = job.input;
    let columns = column_names(&job.input.columns);
    let is_delimited = job.input.delimiter.is_some() || !columns.is_empty();
    let is_json = records.is_some() || format.is_some_and(|format| format != InputFormat::Csv);
    require(
        !(is_delimited && is_json),
        "--delimiter and --columns are for CSV, and do not go with JSON",
    )?;
    let is_csv = format == Some(InputFormat::Csv);
    require(!(is_csv && is_json), "--records is for JSON, and does not go with --format csv")?;

    let is_mark =
        |mark: &str| mark.starts_with(|first: char| !first.is_whitespace()) && !mark.contains('\n');
    require(
        job.input.comment.as_deref().is_none_or(is_mark),
        "--comment takes the text that comments begin with, such as '#' or '//'",
    )?;
    // Each block costs a round, and a round costs more with more workers. Smaller blocks stay in the cache.
    let usual_block = match job.runtime.workers.unwrap_or(cores()) {
        // Use smaller blocks, because each row in flight is held twice: as a `--latest-by` key and as part of an
        // entity.
        1 | 2 if schema.entities.is_some() && schema.latest_by.is_some() => 512 << 10,
        1 | 2 => 1 << 20,
        _ => 4 << 20,
    };
    let max_record = job.long_run.max_record.map_or(64_000_000, |size| size.0);

    // A row in flight may take thirty times the size of its text, so a small `--max-state` needs small blocks.
    let affordable = job.long_run.max_state.map_or(usize::MAX, |size| (size.0 / 400).max(16 << 10));
    let allowed =
        job.runtime.block_size.map_or(4 << 10..=affordable.min(4 << 20), |size| size.0..=size.0);
    require(max_record <= LONGEST_RECORD, "--max-record can be at most 1GB")?;
    require(*allowed.end() <= LARGEST_BLOCK, "--block-size can be at most 64MiB")?;
    let may_be_many = |path: &PathBuf| path != "-" && (path.is_dir() || !path.exists());
    let settings = InputSettings {
        demand: Arc::new(Demand::of(&schema)),
        spelling: Spelling::new(times, &job.query.null)
            .with_given_mark(given_mark(&job.input)?)
            .with_tables(if schema.lookups.is_empty() { 0 } else { schema.fields.len() }),
        format,
        is_plain: format == Some(InputFormat::Jsonl),
        delimiter: job.input.delimiter.as_deref().map(delimiter).transpose()?,
        columns: (!columns.is_empty()).then_some(columns),
        decimal_comma: job.input.decimal_comma == Some(true),

        comment: job.input.comment.clone(),
        sheet: job.input.sheet.clone(),
        missing_columns: job.input.missing_columns == Some(true),
        several_inputs: job.inputs.len() > 1
            || job.runtime.partitioned == Some(true)
            || !inputs.is_empty() && job.inputs.iter().any(may_be_many),
        encoding: job.input.encoding.as_ref().map(encoding).transpose()?,
        records: records.as_ref().map(records_path).transpose()?,
        keeps_envelopes: false,
        max_record,
        block_size: BlockSize::new(usual_block, allowed),
    };
    Ok((schema, settings))
}

fn given_mark(input: &InputOptions) -> Result<Option<DecimalMark>, Error> {
    let (point, comma) = (input.thousands == Some(true), input.decimal_comma == Some(true));
    require(
        !(point && comma),
        "--thousands reads 1,234 as a whole number and --decimal-comma as a fraction; for 1.234,5 pass --decimal-comma alone",
    )?;
    Ok(point.then_some(DecimalMark::Point).or(comma.then_some(DecimalMark::Comma)))
}
