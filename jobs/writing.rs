//! From a job's options to where its results go, and in what format.

use std::path::Path;

use super::inputs::topic;
use super::job::Job;
use super::options::Command;
use crate::model::Error;
use crate::sink::destination::Target;
use crate::sink::settings::OutputFormat;
use crate::source::input::extension;

/// No format means rows, or JSON Lines should the inputs' headers differ.
pub fn output(
    job: &Job,
    command: Command,
    changes: bool,
) -> Result<(Target, Option<OutputFormat>), Error> {
    let path = job.output.path.as_deref().filter(|path| *path != Path::new("-"));
    let target = match path.map(|path| topic(job, path)).transpose()?.flatten() {
        #[cfg(feature = "kafka")]
        Some(topic) => Target::Kafka(topic),
        _ => path.map_or(Target::Stdout, |path| Target::File(path.to_owned())),
    };
    let implied = match &target {
        Target::File(path) => match extension(path).as_str() {
            "csv" | "tsv" => Some(OutputFormat::Csv),
            "jsonl" | "ndjson" => Some(OutputFormat::Jsonl),
            "json" => {
                let name = path.display();
                tracing::warn!("{name} will hold one JSON object a line, not one document");
                Some(OutputFormat::Jsonl)
            }
            "dot" | "gv" => Some(OutputFormat::Dot),
            "txt" => Some(OutputFormat::Table),
            "svg" => return Err(Error::usage("for a picture, use --plot FILE.svg")),
            packed @ ("gz" | "bz2" | "zst" | "xlsx" | "parquet") => {
                let message = format!("-o cannot write .{packed} files; use .csv or .jsonl");
                return Err(Error::usage(message));
            }
            _ => None,
        },
        Target::Stdout => target.is_terminal().then_some(OutputFormat::Table),
        #[cfg(feature = "kafka")]
        Target::Kafka(_) => {
            if job.output.to.is_some_and(|format| format != OutputFormat::Jsonl) {
                let advice = "Kafka output is JSON, a message for each line; leave --to out";
                return Err(Error::usage(advice));
            }
            Some(OutputFormat::Jsonl)
        }
    };
    let has_entities = job.query.per.is_some();
    let usual =
        (changes || command != Command::Skyline || has_entities).then_some(OutputFormat::Jsonl);
    let format = job.output.to.or(implied).or(usual);
    let is_why = command == Command::Why;
    let refusal = match format {
        _ if is_why && changes => {
            "`why` has no changes to emit; to ask about another moment, use --at"
        }
        Some(OutputFormat::Dot) if command != Command::Layers || changes => {
            "--to dot draws the last result of `layers`"
        }
        Some(OutputFormat::Rows) if changes => {
            "--to rows cannot say what leaves; add --emit final, or use --to jsonl or --to csv"
        }
        Some(OutputFormat::Rows) if !matches!(command, Command::Skyline | Command::Layers) => {
            "--to rows goes with `skyline` and `layers`; use --to jsonl or --to table"
        }
        Some(OutputFormat::Rows) if has_entities => {
            "an entity is no row of the input; use --to jsonl, --to csv or --to table"
        }
        Some(OutputFormat::Csv) if is_why => "`why` writes --to table or --to jsonl",
        _ => return Ok((target, format)),
    };
    Err(Error::usage(refusal))
}
