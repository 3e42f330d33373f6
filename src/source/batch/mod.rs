//! Parses and scores a block, without copying any row.

mod values;

use std::cell::Cell;
use std::sync::Arc;

use super::block::Block;
use super::csv;
use super::cutter::{count_lines, too_long};
use super::json::{JsonParser, NOT_JSON};
use super::layout::Layout;
use super::schema::Schema;
use super::table::{BadRow, Table};
use crate::kernel::sls::btg::Node;
use crate::model::{Counts, DecimalMark, Error, Row, RowStatus, ScoreTable, Spelling, Tick};

/// The rows of one block.
pub struct Batch {
    /// The block, without its bytes.
    pub block: Block,
    pub statuses: Vec<RowStatus>,
    /// The score vector of each row. Empty where there are `nodes`.
    pub scores: ScoreTable,
    /// The lattice node of each row.
    pub nodes: Vec<Node>,
    /// The time of each row. Empty where rows have none.
    pub times: Vec<Option<Tick>>,
    pub counts: Counts,
    pub warning: Option<String>,
    /// What stopped the block at its last row, which is not counted.
    pub failure: Option<Error>,
    table: Table,
    spelling: Spelling,
    /// The last position whose line was asked for, and that line.
    line_mark: Cell<(usize, u64)>,
}

/// Turns blocks into batches.
pub struct Parser {
    schema: Arc<Schema>,
    /// For plain records, and for tweets.
    json: [JsonParser; 2],
}

impl Parser {
    pub fn new(schema: Arc<Schema>) -> Parser {
        Parser { json: [false, true].map(|tweets| JsonParser::new(&schema.fields, tweets)), schema }
    }

    /// Finds the rows of a block and their times, and scores nothing.
    pub fn split(&self, mut block: Block) -> Batch {
        let schema = &*self.schema;
        let bytes = std::mem::take(&mut block.bytes);
        let mut table = Table::new(schema.fields.len(), bytes.len());
        let mut spelling = schema.spelling.clone();
        match &block.origin.layout {
            Layout::Csv(layout) => {
                spelling.decimal_mark = layout.decimal_mark;
                csv::parse(&bytes, layout, &mut table);
            }
            Layout::Json(layout) => {
                spelling.decimal_mark = if schema.dialect.decimal_comma {
                    DecimalMark::Either
                } else {
                    DecimalMark::Point
                };
                self.json[usize::from(layout.tweets)].parse(&bytes, layout, &mut table);
            }
        }
        let last_end = bytes.trim_ascii_end().len().saturating_sub(2);
        table.seal(bytes);
        table.check_text();
        let line_mark = Cell::new((0, block.first_line));
        let (statuses, counts) = (vec![RowStatus::Ranked; table.records.len()], Counts::default());
        let mut batch = Batch {
            block,
            statuses,
            scores: ScoreTable::default(),
            nodes: Vec::new(),
            times: Vec::new(),
            counts,
            warning: None,
            failure: None,
            table,
            spelling,
            line_mark,
        };
        let is_cut_off = |bad: &&BadRow| {
            bad.truncated
                && bad.row + 1 == batch.len()
                && (batch.table.records[bad.row].end as usize >= last_end
                    || matches!(batch.block.origin.layout, Layout::Json(_)))
        };
        if let Some(row) = batch
            .table
            .bad_rows
            .last()
            .filter(|_| batch.block.unterminated)
            .filter(is_cut_off)
            .map(|bad| bad.row)
        {
            let lines = count_lines(batch.record(row)) + 1;
            let extent =
                if lines > 1 { format!(" with all its {lines} lines") } else { String::new() };
            batch.warning = Some(format!(
                "{}: the last record is cut off, and is left out{extent}",
                batch.place(row)
            ));
            batch.truncate(row);
        }
        batch.table.bad_rows.iter().for_each(|bad| batch.statuses[bad.row] = RowStatus::Bad);
        batch.read_times(schema);
        batch
    }

    /// Finds, filters and scores the rows of a block.
    pub fn parse(&self, block: Block) -> Batch {
        let schema = &*self.schema;
        let mut batch = self.split(block);
        batch.filter(schema);
        batch.score(schema);
        batch.close(schema);
        batch
    }
}

impl Batch {
    pub fn len(&self) -> usize {
        self.statuses.len()
    }

    /// The file and line of a row.
    pub fn place(&self, row: usize) -> String {
        let position = self.offset(row);
        let (from, line) = Some(self.line_mark.get())
            .filter(|&(from, _)| from <= position)
            .unwrap_or((0, self.block.first_line));
        let line = line + count_lines(&self.table.bytes[from..position]);
        self.line_mark.set((position, line));
        self.block.origin.place(line)
    }

    /// Where a row's record starts in the block.
    pub fn offset(&self, row: usize) -> usize {
        self.table.records[row].start as usize
    }

    pub fn record(&self, row: usize) -> &[u8] {
        self.table.record(row)
    }

    /// The value of a field that tells rows apart; empty where it is missing.
    #[inline]
    pub fn label(&self, row: usize, field: Option<usize>) -> &[u8] {
        let text = field.map_or(&[][..], |field| self.table.cell(row, field).trim_ascii());
        if self.spelling.is_missing(text) { &[] } else { text }
    }

    /// A row's id; empty where its number serves. An id is never taken for a missing value.
    pub fn id(&self, schema: &Schema, row: usize) -> &[u8] {
        self.table.cell(row, schema.id).trim_ascii()
    }

    /// Copies a row out of the block.
    pub fn row(&self, schema: &Schema, row: usize, n: u64, (joins, expires): (Tick, Tick)) -> Row {
        let scores =
            if self.statuses[row] == RowStatus::Ranked { self.scores.vector(row) } else { &[] };
        let identity = [
            self.label(row, schema.key),
            self.id(schema, row),
            self.label(row, schema.latest_by),
            self.record(row),
        ];
        let values = (0..schema.query.fields.len()).map(|field| self.table.cell(row, field));
        let time = self.times.get(row).copied().flatten().unwrap_or_default();
        Row {
            n,
            time,
            joins,
            expires,
            scores: scores.into(),
            layout: self.block.origin.layout_id,
            texts: Row::pack(identity.into_iter().chain(values)),
        }
    }

    fn truncate(&mut self, rows: usize) {
        self.scores.truncate(rows);
        self.statuses.truncate(rows);
        self.nodes.truncate(rows);
        self.times.truncate(rows);
        self.table.records.truncate(rows);
        self.table.cells.truncate(rows * self.table.width);
        self.table.bad_rows.retain(|bad| bad.row < rows);
    }

    fn count(&self, status: RowStatus) -> u64 {
        // Small sums let the compiler count many rows at once.
        self.statuses
            .chunks(128)
            .map(|statuses| {
                u64::from(statuses.iter().map(|&other| u8::from(other == status)).sum::<u8>())
            })
            .sum()
    }

    /// Applies `--max-record` and `--on-error`, and counts the rows.
    fn close(&mut self, schema: &Schema) {
        let limit = schema.dialect.max_record;
        let oversized = self
            .table
            .records
            .iter()
            .position(|record| record.range().len() > limit)
            .map(|row| (row, too_long(limit)));
        self.table.bad_rows.sort_by_key(|bad| bad.row);
        // Nothing shows where the next record of a broken document starts.
        let is_document =
            matches!(&self.block.origin.layout, Layout::Json(layout) if layout.document);
        let derailed = self
            .table
            .bad_rows
            .iter()
            .find(|bad| is_document && bad.cause == NOT_JSON)
            .map(|bad| {
                (
                    bad.row,
                    Error::data(format!("{}; a document cannot be read past that", bad.message)),
                )
            });
        let fatal = self.table.bad_rows.first().filter(|_| !schema.skip_bad_rows).map(|bad| {
            (
                bad.row,
                Error::data(format!(
                    "{} (to pass over such rows, use --on-error skip)",
                    bad.message
                )),
            )
        });
        if let Some((row, error)) =
            oversized.into_iter().chain(derailed).chain(fatal).min_by_key(|&(row, _)| row)
        {
            self.failure = Some(error.at(self.place(row)));
            self.truncate(row);
        }
        let (filtered, incomplete) =
            (self.count(RowStatus::Filtered), self.count(RowStatus::Incomplete));
        let first_bad = self
            .table
            .bad_rows
            .first()
            .map(|bad| format!("{}: {}", self.place(bad.row), bad.message));
        let counts = &mut self.counts;
        (counts.rows, counts.notices, counts.filtered, counts.first_bad) =
            (self.statuses.len() as u64, self.table.notices, filtered, first_bad);
        counts.titles = self.table.titles;
        counts.present = std::mem::take(&mut self.table.present);
        counts.skipped.extend((incomplete > 0).then(|| ("missing a value".to_owned(), incomplete)));
        self.table
            .bad_rows
            .iter()
            .for_each(|bad| *counts.skipped.entry(bad.cause.to_owned()).or_default() += 1);
    }
}
