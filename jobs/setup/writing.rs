//! From a job's options to where its results go, and in what format.

use std::path::Path;

use super::connecting;
use super::folders::holds;
use super::storing;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::Command;
use crate::model::{Error, inert, require};
use crate::sink::destination::Target;
use crate::sink::file::{FileTarget, start_of};
use crate::sink::settings::{Emit, OutputFormat};
use crate::source::files::input::extension;

/// The extensions of other file formats. A job refuses to write to them, so that it cannot overwrite such a file with
/// lines of text.
const FOREIGN_EXTENSIONS: &str = "7z accdb adoc arff arrow arrows avro bson br bz2 cbor db db3 dbf doc \
    docx dta duckdb feather geojson gif gpkg gz h5 hdf hdf5 htm html ini ipc ipynb jpeg jpg js lz4 markdown \
    mat md mdb msgpack nc npy npz numbers ods odt orc pb pdf pickle pkl png pptx pq py rar rda rdata rds rs \
    rst rtf sas7bdat sav sh shp sql sqlite sqlite3 svg tar tex tgz toml xls xlsb xlsm xlsx xml xz yaml yml zip zst";

const OF_VERDICTS: &str = "`why` and `compare` write --to table, --to markdown or --to jsonl";

/// The target for the output file that `flag` names. Fails if the extension, or the content of an existing file, shows
/// that the file is of another format.
pub fn file(job: &Job, flag: &str, path: &Path, is_whole: bool) -> Result<FileTarget, Error> {
    let (name, kind) = (inert(&path.to_string_lossy()), extension(path));
    let is_markdown = flag == "-o" && ["md", "markdown"].contains(&&*kind);
    let is_foreign = FOREIGN_EXTENSIONS.split_whitespace().any(|foreign| foreign == kind);
    if is_foreign && flag != "--plot" && !is_markdown {
        let advice = match &*kind {
            "svg" | "html" | "htm" | "png" => {
                "for a picture or a page, use --plot FILE.svg or FILE.html"
            }
            "db" | "db3" | "sqlite" | "sqlite3" | "duckdb" if flag == "-o" => {
                "to keep the result in a table, use --store FILE"
            }
            _ if flag == "-o" => "use .csv, .json, .jsonl, .md or .parquet",
            _ => "it keeps rows as they were read, so use .csv or .jsonl",
        };
        return Err(Error::usage(format!("{flag} cannot write .{kind} files; {advice}")));
    }
    let is_ours = ["csv", "tsv", "json", "jsonl", "ndjson", "parquet", "txt"].contains(&&*kind);
    require(
        is_ours || !start_of(path).iter().take(1024).any(|&byte| byte == 0),
        format!("{name} is there already, and is not text; choose another name for {flag}"),
    )?;
    Ok(FileTarget {
        path: path.to_owned(),
        is_whole,
        is_among_inputs: flag != "--plot" && job.inputs.iter().any(|input| holds(input, path)),
        has_plain_rows: flag != "-o",
    })
}

/// The job's output target and format. A format of `None` means rows as they were read, or JSON Lines if the inputs'
/// headers differ. A job that `is_all_or_nothing` replaces an existing file only at its end, even if it writes a feed.
pub fn output(
    job: &Job,
    command: Command,
    emit: Emit,
    is_all_or_nothing: bool,
) -> Result<(Target, Option<OutputFormat>), Error> {
    let (changes, selects) = (emit != Emit::Final, job.output.select.is_some());
    let path = job.output.path.as_deref().filter(|path| *path != Path::new("-"));
    let is_whole = |path: &Path| {
        !changes || is_all_or_nothing && path.metadata().is_ok_and(|old| old.len() > 0)
    };
    let target = match path {
        Some(path) if let Some(address) = connecting::address(path) => {
            let advice =
                "-o writes lines; to keep the result in a table of a database, use --store";
            require(!storing::is_on_server(path), advice)?;
            Target::Service(connecting::output(job, address)?)
        }
        Some(path) => Target::File(file(job, "-o", path, is_whole(path))?),
        None => Target::Stdout,
    };
    let mut target = job.caller.clone().map_or(target, Target::Caller);
    let implied = match &target {
        Target::Caller(_) => Some(OutputFormat::Jsonl),
        Target::File(FileTarget { path, .. }) => match extension(path).as_str() {
            "csv" | "tsv" => Some(OutputFormat::Csv),
            "jsonl" | "ndjson" => Some(OutputFormat::Jsonl),
            "json" => {
                if changes && job.output.to.is_none() {
                    let name = path.display();
                    tracing::warn!(
                        "a feed has no end, so {name} will hold one JSON object a line, and no array"
                    );
                }
                Some(OutputFormat::Jsonl)
            }
            "dot" | "gv" => Some(OutputFormat::Dot),
            "txt" => Some(OutputFormat::Table),
            "md" | "markdown" => Some(OutputFormat::Markdown),

            "parquet" => {
                let refusal = match job.output.to {
                    Some(_) => "-o writes Parquet by the file's name; leave --to out",
                    None if matches!(command, Command::Why | Command::Compare) => OF_VERDICTS,
                    None if job.has_queries() => {
                        "a Parquet file holds the result of one query; write those of --queries to .csv or .jsonl"
                    }
                    None if emit == Emit::Snapshots => {
                        "a Parquet file holds one result; write snapshots and windows to .csv or .jsonl"
                    }
                    None if changes => {
                        "a Parquet file holds the last result; add --emit final, or write the changes to .csv or .jsonl"
                    }
                    // A Parquet file has the same columns as CSV output.
                    None => return Ok((target, Some(OutputFormat::Csv))),
                };
                return Err(Error::usage(refusal));
            }

            other => {
                if !other.is_empty() && job.output.to.is_none() {
                    let (name, other) = (path.display(), inert(other));
                    tracing::warn!(
                        "skystream does not write .{other} files, so {name} will hold lines of text; name it .csv, .jsonl or .parquet, or choose with --to"
                    );
                }
                None
            }
        },
        Target::Stdout => target.is_terminal().then_some(OutputFormat::Table),
        Target::Service(_) => {
            let advice = "output to a service is JSON, a message for each line; leave --to out";
            require(job.output.to.is_none_or(|format| format == OutputFormat::Jsonl), advice)?;
            Some(OutputFormat::Jsonl)
        }
    };
    let (has_entities, has_queries) = (job.query.per.is_some(), job.has_queries());
    let has_own_columns = has_queries && job.result.aggregate.is_some();
    let implied = implied.filter(|_| !(has_own_columns && target.is_terminal()));
    let says_more = has_entities
        || has_queries
        || selects
        || job.query.probability.is_some()
        || job.result.within.is_some();
    let usual =
        (changes || command != Command::Skyline || says_more).then_some(OutputFormat::Jsonl);
    let format = job.output.to.or(implied).or(usual);
    if let Target::File(file) = &mut target {
        file.has_plain_rows = format.is_none_or(|format| format == OutputFormat::Rows);
    }
    let is_why = command == Command::Why;
    let is_shortened = job.output.limit.is_some() || job.output.sort.is_some();
    let refusal = match format {
        _ if is_why && changes => {
            "`why` has no changes to emit; to ask about another moment, use --at"
        }
        Some(OutputFormat::Rows | OutputFormat::Dot) if has_queries => {
            "--to rows and --to dot have no place for a query's name; use --to jsonl or --to csv"
        }
        Some(format) if has_own_columns && format != OutputFormat::Jsonl => {
            "with --aggregate, each of --queries would need columns of its own; use --to jsonl"
        }
        Some(OutputFormat::Dot) if command != Command::Layers || changes => {
            "--to dot draws the last result of `layers`"
        }
        Some(OutputFormat::Dot) if selects || is_shortened => {
            "--to dot draws whole layers, so it does not go with --select, --sort or --limit; see --top"
        }
        Some(OutputFormat::Rows) if selects => {
            "--to rows writes rows as they were read, so it does not go with --select; use --to csv"
        }
        Some(OutputFormat::Rows) if emit == Emit::Snapshots => {
            "--to rows cannot say when a result is of; use --to jsonl or --to csv"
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
        Some(OutputFormat::Csv) if is_why || command == Command::Compare => OF_VERDICTS,
        _ => return Ok((target, format)),
    };
    Err(Error::usage(refusal))
}
