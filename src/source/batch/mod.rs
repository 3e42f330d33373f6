//! Parses and scores a block, without copying any row.

mod values;

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::block::Block;
use super::csv;
use super::cutter::{count_lines, too_long};
use super::json::{JsonParser, NOT_JSON};
use super::layout::Layout;
use super::row::Row;
use super::schema::Schema;
use super::table::{Flaw, Table};
use super::tally::Tally;
use crate::Error;
use crate::kernel::Tick;
use crate::kernel::lattice::Node;
use crate::kernel::score_table::ScoreTable;
use crate::query::{DecimalMark, LIST_MARK, Spelling, elements};

/// What becomes of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// It takes part in the result.
    Ranked,
    /// `--where` leaves it out.
    Filtered,
    /// `--missing skip` leaves it out.
    Incomplete,
    /// It cannot be read.
    Bad,
}

/// The rows of one block.
pub struct Batch {
    /// The block, without its bytes.
    pub block: Block,
    pub fates: Vec<Fate>,
    /// The score vector of each row. Empty where there are `nodes`.
    pub scores: ScoreTable,
    /// The lattice node of each row.
    pub nodes: Vec<Node>,
    /// The time of each row. Empty where rows have none.
    pub times: Vec<Option<Tick>>,
    pub tally: Tally,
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
        let (fates, tally) = (vec![Fate::Ranked; table.records.len()], Tally::default());
        let mut batch = Batch {
            block,
            fates,
            scores: ScoreTable::default(),
            nodes: Vec::new(),
            times: Vec::new(),
            tally,
            warning: None,
            failure: None,
            table,
            spelling,
            line_mark,
        };
        let is_cut_off = |flaw: &&Flaw| {
            flaw.truncated
                && flaw.row + 1 == batch.len()
                && (batch.table.records[flaw.row].end as usize >= last_end
                    || matches!(batch.block.origin.layout, Layout::Json(_)))
        };
        if let Some(row) = batch
            .table
            .flaws
            .last()
            .filter(|_| batch.block.unterminated)
            .filter(is_cut_off)
            .map(|flaw| flaw.row)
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
        batch.table.flaws.iter().for_each(|flaw| batch.fates[flaw.row] = Fate::Bad);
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
        self.fates.len()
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
        let scores = if self.fates[row] == Fate::Ranked { self.scores.vector(row) } else { &[] };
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
        self.fates.truncate(rows);
        self.nodes.truncate(rows);
        self.times.truncate(rows);
        self.table.records.truncate(rows);
        self.table.cells.truncate(rows * self.table.width);
        self.table.flaws.retain(|flaw| flaw.row < rows);
    }

    fn count(&self, fate: Fate) -> u64 {
        // Small sums let the compiler count many rows at once.
        self.fates
            .chunks(128)
            .map(|fates| u64::from(fates.iter().map(|&other| u8::from(other == fate)).sum::<u8>()))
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
        self.table.flaws.sort_by_key(|flaw| flaw.row);
        // Nothing shows where the next record of a broken document starts.
        let is_document =
            matches!(&self.block.origin.layout, Layout::Json(layout) if layout.document);
        let derailed = self
            .table
            .flaws
            .iter()
            .find(|flaw| is_document && flaw.cause == NOT_JSON)
            .map(|flaw| {
                (
                    flaw.row,
                    Error::data(format!("{}; a document cannot be read past that", flaw.message)),
                )
            });
        let fatal = self.table.flaws.first().filter(|_| !schema.skip_bad_rows).map(|flaw| {
            (
                flaw.row,
                Error::data(format!(
                    "{} (to pass over such rows, use --on-error skip)",
                    flaw.message
                )),
            )
        });
        if let Some((row, error)) =
            oversized.into_iter().chain(derailed).chain(fatal).min_by_key(|&(row, _)| row)
        {
            self.failure = Some(error.at(self.place(row)));
            self.truncate(row);
        }
        let (filtered, incomplete) = (self.count(Fate::Filtered), self.count(Fate::Incomplete));
        let first_bad = self
            .table
            .flaws
            .first()
            .map(|flaw| format!("{}: {}", self.place(flaw.row), flaw.message));
        let tally = &mut self.tally;
        (tally.rows, tally.notices, tally.filtered, tally.first_bad) =
            (self.fates.len() as u64, self.table.notices, filtered, first_bad);
        tally.titles = self.table.titles;
        tally.present = std::mem::take(&mut self.table.present);
        tally.skipped.extend((incomplete > 0).then(|| ("missing a value".to_owned(), incomplete)));
        self.table
            .flaws
            .iter()
            .for_each(|flaw| *tally.skipped.entry(flaw.cause.to_owned()).or_default() += 1);
    }
}

/// The text of a cell for people, with a list's elements between commas.
pub fn display(text: &[u8]) -> Cow<'_, str> {
    if text.first() != Some(&LIST_MARK) {
        return String::from_utf8_lossy(text.trim_ascii());
    }
    elements(text).map(String::from_utf8_lossy).collect::<Vec<_>>().join(", ").into()
}
