//! The output formats.

mod dot;
mod jsonl;
mod sheet;
pub(super) mod table;
mod why;

use std::sync::Arc;

use super::describe::Describer;
use super::destination::{Destination, Halt, Target, Written};
use super::entry::{Body, Entry};
use super::settings::{OutputFormat, OutputSettings};
use crate::model::{Error, Explanation};
use dot::Dot;
use table::{Table, write_lines};

/// Writes entries in the job's format.
pub struct Printer {
    settings: Arc<OutputSettings>,
    format: Option<OutputFormat>,
    out: Destination,
    /// Once a header is written: the input's columns under it.
    columns: Option<Vec<String>>,
    table: Table,
    dot: Dot,
}

impl Printer {
    pub fn new(
        settings: Arc<OutputSettings>,
        written: Written,
        columns: Option<Vec<String>>,
    ) -> Result<Printer, Error> {
        let (out, table) = (
            Destination::open(&settings.target, written)?,
            Table::new(settings.target.is_terminal()),
        );
        // Only a file goes on from the checkpoint. Anything else starts anew, under a new header.
        let columns = columns.filter(|_| matches!(settings.target, Target::File(_)));
        Ok(Printer { format: settings.format, settings, out, columns, table, dot: Dot::default() })
    }

    pub fn is_terminal(&self) -> bool {
        self.table.is_terminal()
    }

    pub fn print(&mut self, entry: &Entry, describer: &Describer) -> Result<(), Halt> {
        let is_first = self.columns.is_none();
        let has_one_header =
            || describer.layouts.windows(2).all(|pair| pair[0].reads_like(&pair[1]));
        let format = *self.format.get_or_insert_with(|| {
            if has_one_header() { OutputFormat::Rows } else { OutputFormat::Jsonl }
        });
        let columns = self.columns.get_or_insert_with(|| sheet::input_columns(describer));
        let out = &mut self.out.buffer;
        match (format, &entry.body) {
            (OutputFormat::Rows, Body::Row(change)) => {
                if is_first && !has_one_header() {
                    return Err(Error::usage("the inputs have different headers, so their rows cannot stand under one; use --to jsonl or --to csv").into());
                }
                let input = describer.format(change.row.layout);
                write_lines(input.header().filter(|_| is_first).map(str::to_owned), out);
                out.extend_from_slice(&input.line(change.row.record()));
                out.push(b'\n');
            }
            (OutputFormat::Dot, Body::Row(change)) => self.dot.add(change, describer, out),
            (OutputFormat::Csv, _) => sheet::write(entry, describer, columns, is_first, out)?,
            (OutputFormat::Table, _) => self.table.add(entry, describer, is_first, out),
            _ => jsonl::write(entry, describer, out),
        }
        self.out.spill()
    }

    /// Writes what `why` has found for the rows with `id`.
    pub fn explanations(
        &mut self,
        id: &str,
        explanations: &[Explanation],
        describer: &Describer,
    ) -> Result<(), Halt> {
        match self.format {
            Some(OutputFormat::Table) => {
                why::write_text(id, explanations, describer, &self.table, &mut self.out.buffer)
            }
            _ => why::write_json(id, explanations, describer, &mut self.out.buffer),
        }
        self.out.spill()
    }

    pub fn flush(&mut self) -> Result<(), Halt> {
        self.out.flush()
    }

    pub fn commit(&mut self) -> Result<(Written, Option<Vec<String>>), Halt> {
        Ok((self.out.commit()?, self.columns.clone()))
    }

    pub fn finish(&mut self) -> Result<(), Halt> {
        self.table.finish(&mut self.out.buffer);
        if self.settings.format == Some(OutputFormat::Dot) {
            self.dot.finish(&mut self.out.buffer);
        }
        self.out.finish()
    }
}
