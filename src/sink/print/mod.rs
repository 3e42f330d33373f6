//! The text formats of the output: rows as read, JSON Lines, CSV, aligned tables, Markdown and Graphviz.

mod dot;
pub(super) mod jsonl;
mod markdown;
pub(super) mod sheet;
pub(super) mod table;
mod verdict;
mod why;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::caller::Caller;
use super::describe::Describer;
use super::destination::{Destination, Halt, Target, Written};
use super::entry::{Body, OutputLine, Period};
use super::result_row::ResultRow;
use super::results::{Sink, SinkState};
use super::schema::{Column, ResultSchema};
use super::settings::{OutputFormat, OutputSettings};
use super::undo::{Heading, Line, UndoLog};
use crate::model::{Error, Explanation, Row, RowChange, Tick, in_parts, quoted};
use dot::Dot;
use sheet::Sheet;
use table::{TablePrinter, write_lines};

/// About how much of a result one thread turns into text at a time.
const PART_BYTES: usize = 128 << 10;

/// Writes entries in the job's format.
pub struct Printer {
    settings: Arc<OutputSettings>,
    format: Option<OutputFormat>,
    out: Destination,
    /// The input's columns in the header. `None` until the header has been written.
    sheet: Option<Sheet>,
    table: TablePrinter,
    dot: Dot,

    /// Whether a column that the header lacks has been warned of.
    has_warned: bool,
}

/// What a checkpoint keeps of a [`Printer`]. The field names are stored, so they must not change.
#[derive(Default, Serialize, Deserialize)]
pub struct Printed {
    pub written: Written,
    /// The input's columns under a header that has been written.
    pub columns: Option<Vec<String>>,
}

impl Printer {
    pub fn new(settings: Arc<OutputSettings>, printed: Printed) -> Result<Printer, Error> {
        let mut out = Destination::open(&settings.target, printed.written)?;
        out.report_to(&settings.health);
        out.outlasts_reader = settings.storage.is_some();
        out.is_array = settings.is_array;
        // Only a file goes on from the checkpoint. Anything else starts anew, under a new header.
        let columns = printed.columns.filter(|_| matches!(settings.target, Target::File(_)));
        let (format, sheet) = (settings.format, columns.map(Sheet::with_columns));
        let table = TablePrinter::new(&settings);
        Ok(Printer { settings, format, out, sheet, table, dot: Dot::default(), has_warned: false })
    }

    /// Whether the output takes the fields of a line as well as its text.
    fn wants_values(&self) -> bool {
        let target = &self.settings.target;
        target.is_service() || target.caller().is_some_and(Caller::wants_values)
    }
}

impl Sink for Printer {
    /// Writes the lines from the previous run's undo log, if the output has one, and starts logging this run's changes.
    fn recover(&mut self, closed: Option<Tick>) -> Result<(), Halt> {
        let Some((path, format @ (OutputFormat::Jsonl | OutputFormat::Csv))) =
            self.settings.undo_log.as_ref().zip(self.format)
        else {
            return Ok(());
        };
        let stamp = (format!("{} as {format:?}", self.settings.title), self.out.written());
        let (mut log, lines) = UndoLog::open(path, stamp, closed.is_some())?;
        if let Some(((header, columns), lines)) = lines {
            self.sheet = (format == OutputFormat::Csv).then(|| Sheet::with_columns(columns));
            self.out.buffer.extend(header);
            for line in lines {
                self.out.buffer.extend(&line.text);
                match &self.settings.target {
                    Target::Service(_) => self.out.announce(&line.into_value()),
                    Target::Caller(caller) if caller.wants_values() => {
                        caller.give(line.into_value())
                    }
                    _ => {}
                }
            }
            self.out.commit()?;
        }
        log.clear()?;
        self.out.undo_log = Some(log);
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Halt> {
        if let Some(log) = &mut self.out.undo_log {
            log.commit()?;
        }
        Ok(())
    }

    fn change_columns(&mut self) {
        self.sheet = None;
    }

    fn write(&mut self, entry: &OutputLine, describer: &Describer) -> Result<(), Halt> {
        let (is_first, wants_values) = (self.sheet.is_none(), self.wants_values());
        let has_one_header =
            || describer.layouts.windows(2).all(|pair| pair[0].reads_like(&pair[1]));
        let format = *self.format.get_or_insert_with(|| {
            if has_one_header() { OutputFormat::Rows } else { OutputFormat::Jsonl }
        });
        if format == OutputFormat::Rows && is_first && !has_one_header() {
            return Err(Error::usage("the inputs have different headers, so their rows cannot stand under one; use --to jsonl or --to csv").into());
        }
        let sheet = self.sheet.get_or_insert_with(|| Sheet::new(describer));
        sheet.update(describer);
        if let (OutputFormat::Csv, Body::Row(change), false) =
            (format, &entry.body, self.has_warned)
            && let Some(name) = sheet.left_out(&change.row, describer)
        {
            self.has_warned = true;
            tracing::warn!(
                "a later {} has the column {}, which is left out, as the header written so far lacks it; to keep it, use --to jsonl",
                if describer.query.is_some() { "query or input" } else { "input" },
                quoted(name)
            );
        }
        let lines = LineWriter::new(format, entry, describer, sheet);
        if let Some(log) = &mut self.out.undo_log {
            let line = |entry: &OutputLine| {
                let mut text = Vec::new();
                lines.write(entry, &mut text);
                let value = || ResultRow { entry, describer }.object(&lines.schema).into_owned();
                Line { text, value: wants_values.then(value) }
            };
            log.note(entry, describer.query_name(), || lines.heading(entry), line)?;
        }
        if self.settings.target.is_service() {
            self.out.announce(&ResultRow { entry, describer }.object(&lines.schema));
        }
        let out = &mut self.out.buffer;
        match (format, &entry.body) {
            (OutputFormat::Dot, Body::Row(change)) => self.dot.add(change, describer, out),
            _ if format.is_table() => self.table.add(entry, describer, is_first, out),
            _ => {
                if is_first {
                    out.extend(lines.heading(entry).0);
                }
                lines.write(entry, out)
            }
        }
        self.out.spill()
    }

    /// Formats the rows on `threads` threads, if the format's lines do not depend on each other.
    fn write_rows(
        &mut self,
        rows: &[&RowChange<Row>],
        period: Option<&Period>,
        describer: &Describer,
        threads: usize,
    ) -> Result<(), Halt> {
        let entry = |row| OutputLine { period, ..OutputLine::row(row) };
        // The lines of a table or a graph depend on each other, and a service hears of each line in turn.
        let is_serial = self.settings.target.is_service()
            || self.format.is_some_and(|format| format.is_table() || format == OutputFormat::Dot);
        let (singly, together) =
            rows.split_at(if is_serial { rows.len() } else { rows.len().min(1) });
        singly.iter().try_for_each(|row| self.write(&entry(row), describer))?;
        let (Some(format), Some(sheet), [first, ..]) = (self.format, &self.sheet, together) else {
            return Ok(());
        };
        let lines = LineWriter::new(format, &entry(first), describer, sheet);
        let mut parts = vec![Vec::new(); (8 * threads).min(together.len())];
        let size = first.row.texts().len();
        let length = (PART_BYTES / size).clamp(1, 1024);
        for rows in together.chunks(length * parts.len()) {
            let parts = &mut parts[..rows.len().div_ceil(length)];
            in_parts(threads, 1, parts, |first, parts| {
                for (out, rows) in parts.iter_mut().zip(rows.chunks(length).skip(first)) {
                    for rows in rows.chunks(32) {
                        Row::prefetch(rows.iter().map(|change| &change.row));
                        rows.iter().for_each(|row| lines.write(&entry(row), out));
                    }
                }
            });
            for out in parts {
                self.out.buffer.append(out);
                self.out.spill()?;
            }
        }
        Ok(())
    }

    fn explain(
        &mut self,
        id: &str,
        found: &[Explanation],
        describer: &Describer,
    ) -> Result<(), Halt> {
        if self.format.is_some_and(OutputFormat::is_table) {
            write_lines(verdict::lines(id, found, describer, &self.table), &mut self.out.buffer);
        } else {
            for answer in why::answers(id, found, describer) {
                self.out.announce(&answer);
                jsonl::write_object(&answer, &mut self.out.buffer);
            }
        }
        self.out.spill()
    }

    fn flush(&mut self) -> Result<(), Halt> {
        self.out.flush()
    }

    fn discard(&mut self) {
        self.out.discard();
    }

    fn prepare(&mut self) -> Result<SinkState, Halt> {
        let columns = self.sheet.as_ref().map(|sheet| sheet.columns.clone());
        let written = self.out.commit()?;
        if let Some(log) = &mut self.out.undo_log {
            log.prepare(written)?;
        }
        Ok(SinkState::new(&Printed { written, columns }))
    }

    fn finish(&mut self, _: &Describer) -> Result<(), Halt> {
        self.table.finish(&mut self.out.buffer);
        if self.settings.format == Some(OutputFormat::Dot) {
            self.dot.finish(&mut self.out.buffer);
        }
        self.out.finish()
    }
}

/// Writes entries of one schema, in a format whose lines do not depend on each other.
struct LineWriter<'a> {
    format: OutputFormat,
    describer: &'a Describer,
    sheet: &'a Sheet,
    schema: ResultSchema<'a>,
    /// For CSV, the columns of the schema.
    columns: Vec<Column<'a>>,
}

impl<'a> LineWriter<'a> {
    /// Makes a writer for entries that have the same schema as `sample`.
    fn new(
        format: OutputFormat,
        sample: &OutputLine,
        describer: &'a Describer,
        sheet: &'a Sheet,
    ) -> LineWriter<'a> {
        let schema = ResultSchema::of(sample, &describer.settings);
        let columns = if format == OutputFormat::Csv { schema.columns() } else { Vec::new() };
        LineWriter { format, describer, sheet, schema, columns }
    }

    /// The header to write if `entry` is the first line, and the input's columns in that header.
    fn heading(&self, entry: &OutputLine) -> Heading {
        let mut header = Vec::new();
        match (self.format, entry.body) {
            (OutputFormat::Rows, Body::Row(change)) => {
                write_lines(self.describer.format(change.row.layout()).header(), &mut header)
            }
            (OutputFormat::Csv, _) => {
                self.sheet.write_header(&self.schema, &self.columns, &mut header)
            }
            _ => {}
        }
        (header.into(), self.sheet.columns.clone())
    }

    fn write(&self, entry: &OutputLine, out: &mut Vec<u8>) {
        let LineWriter { format, describer, sheet, schema, columns } = self;
        let line = ResultRow { entry, describer };
        match (format, entry.body) {
            (OutputFormat::Rows, Body::Row(RowChange { row, .. })) => {
                out.extend_from_slice(&describer.format(row.layout()).line(row.record()));
                out.push(b'\n');
            }
            (OutputFormat::Csv, _) => sheet.write(line, schema, columns, out),
            _ => jsonl::write(line, schema, out),
        }
    }
}
