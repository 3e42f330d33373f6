//! Tells JSON from a table by the start of a text.

use memchr::memchr;

use super::fence::is_fence;
use super::text::{Text, comment_text, filled_lines};
use crate::model::Error;
use crate::source::csv::go_bench::is_go_bench;
use crate::source::csv::header::find_header;
use crate::source::json::events::is_event_stream;
use crate::source::settings::{InputFormat, InputSettings};

/// JSON whose first line is longer than this many bytes is parsed as a document, without waiting for the line's end.
pub const LONGEST_FIRST_LINE: usize = 4 << 20;

/// How many lines may stand above a fence of JSON.
const PROSE_LINES: usize = 200;

/// What the start of a text shows.
pub enum Opening {
    /// More text is needed to decide.
    Unclear,
    /// Lines end in a carriage return alone.
    BareReturns,
    Events,
    FencedJson,
    GoBenchmarks,
    /// JSON begins at this byte offset, after any comments.
    Json(usize),
    TextTable,
}

/// Classifies the start of `text`, which is in `read`, by the first line that is neither blank nor a comment.
pub fn opening(read: &[u8], extension: &str, settings: &InputSettings, text: &Text) -> Opening {
    let said_json = match settings.format {
        Some(format) => Some(format != InputFormat::Csv),
        None if settings.records.is_some() => Some(true),
        None => (settings.columns.is_some() || settings.delimiter.is_some()).then_some(false),
    };
    let is_named_json =
        said_json.unwrap_or(["json", "jsonl", "ndjson", "geojson"].contains(&extension));
    let all = read.trim_ascii_start();
    if has_bare_returns(all) {
        return Opening::BareReturns;
    }
    if said_json.is_none() {
        match is_go_bench(all) {
            Some(true) => return Opening::GoBenchmarks,
            None if !text.ended && all.len() < LONGEST_FIRST_LINE => return Opening::Unclear,
            _ => {}
        }
    }
    if said_json != Some(false) && !text.is_filtered() {
        // A fence further down may lie in a cell, unless the input is known to be JSON.
        let searched = if is_named_json && !looks_like_json(all) { PROSE_LINES } else { 1 };
        let fence = filled_lines(all).take(searched).find(|(_, line)| is_fence(line));
        let fenced = fence.map(|(start, line)| all[start + line.len()..].trim_ascii_start());
        match (is_event_stream(all), fenced) {
            (Some(true), _) => return Opening::Events,
            (_, Some(inside)) if looks_like_json(inside) => return Opening::FencedJson,
            (None, _) | (_, Some([])) if !text.ended => return Opening::Unclear,
            _ => {}
        }
    }
    let mut start = all;
    while comment_text(start, settings.comment.as_deref()).is_some()
        && let Some(end) = memchr(b'\n', start)
    {
        start = start[end..].trim_ascii_start();
    }
    let has_comments = start.len() < all.len();
    let is_json = said_json.unwrap_or_else(|| match extension {
        _ if is_named_json => true,
        "csv" | "tsv" if has_comments => false,
        _ => text.is_filtered() || looks_like_json(start),
    });
    let is_streamable = start.len() > LONGEST_FIRST_LINE.min(settings.max_record)
        || start.starts_with(b"[")
        || settings.records.is_some() && start.starts_with(b"{");
    let has_line = text.ended || memchr(b'\n', start).is_some();
    // Every line of a table may start with the comment mark, so look for a header among the comments too.
    let has_header = || has_comments && matches!(find_header(all, settings, false), Ok(Some(_)));
    match is_json {
        true if has_line || is_streamable => Opening::Json(read.len() - start.len()),
        false if has_line || has_header() => Opening::TextTable,
        _ => Opening::Unclear,
    }
}

/// Whether lines end in a carriage return alone. A cell in quotes may still hold line feeds.
fn has_bare_returns(start: &[u8]) -> bool {
    let start = start.trim_ascii_end();
    let outside = || start.split(|&byte| byte == b'"').step_by(2);
    let has = |wanted: u8| outside().any(|text| memchr(wanted, text).is_some());
    if memchr(b'\n', start).is_none() {
        memchr(b'\r', start).is_some()
    } else {
        !has(b'\n') && has(b'\r')
    }
}

fn looks_like_json(start: &[u8]) -> bool {
    let opens_records =
        |rest: &[u8]| rest.trim_ascii_start().first().is_none_or(|next| b"{[]".contains(next));
    start.starts_with(b"{")
        || start.starts_with(b"window.YTD")
        || start.strip_prefix(b"[").is_some_and(opens_records)
}

/// Fails with advice if `start` is the beginning of an unsupported format, such as SQLite or HTML.
///
/// Magic bytes and extensions always count. Hints in the text count only after parsing it as a table has `failed`.
pub fn check_format(start: &[u8], extension: &str, failed: bool) -> Result<(), Error> {
    const TO_CSV: &str = "save the table as CSV";
    let text = String::from_utf8_lossy(&start[..start.len().min(4096)]).to_lowercase();
    let has = |marks: &[&str]| failed && marks.iter().any(|mark| text.contains(mark));
    let is_entry = |line: &str| {
        line.trim_start_matches(['-', ' ']).split_once(':').is_some_and(|(key, value)| {
            !key.contains([',', ';', '\t']) && value.chars().next().is_none_or(char::is_whitespace)
        })
    };
    let mut lines = text
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with('#') && *line != "---")
        .take(4)
        .peekable();
    let is_yaml = failed && lines.peek().is_some() && lines.all(is_entry);
    let (name, advice) = match (start, extension) {
        _ if start.starts_with(b"SQLite format 3\0") => (
            "an SQLite database",
            "pipe a table in, as in sqlite3 -header -csv FILE 'select * from TABLE'",
        ),
        _ if start.starts_with(b"\x93NUMPY") => {
            ("a NumPy array (.npy)", "save it with numpy.savetxt, or use the Python package")
        }
        _ if start.starts_with(b"ARROW1\0") => {
            ("Arrow in a pipe or an archive", "save it as a plain file, and name that")
        }
        _ if start.starts_with(b"FEA1\0") => {
            ("Feather of version 1", "save it as Feather of version 2")
        }
        _ if start.starts_with(b"\x89HDF") => ("HDF5", "save the table as Parquet"),
        _ if start.starts_with(b"%PDF") => ("a PDF", TO_CSV),
        (_, "html" | "htm") => ("HTML", TO_CSV),
        (_, "yaml" | "yml") => ("YAML", "convert it to JSON, as with yq -o json"),
        (_, "tex") => ("LaTeX", TO_CSV),
        (_, "arff") => ("ARFF", TO_CSV),
        _ if has(&["<!doctype html", "<html", "<table"]) => ("HTML", TO_CSV),
        _ if has(&["\\begin{", "\\documentclass", "\\toprule", "\\hline"]) => ("LaTeX", TO_CSV),
        _ if has(&["@relation", "@attribute"]) => ("ARFF", TO_CSV),
        _ if has(&["<?xml"]) => ("XML", TO_CSV),
        _ if is_yaml => ("YAML", "convert it to JSON, as with yq -o json"),
        _ => return Ok(()),
    };
    Err(Error::data(format!("this is {name}, which skystream does not read; {advice}")))
}
