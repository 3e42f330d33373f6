//! The cells that a job needs from one block, whatever its format.

use std::ops::Range;

/// A stretch of [`Table::bytes`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Span {
        Span { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Why a row cannot be read.
#[derive(Clone, Debug)]
pub struct BadRow {
    pub row: usize,
    /// A few words that such rows are counted under.
    pub cause: &'static str,
    pub message: String,
    /// Whether the row looks as it would if the input had been cut within it.
    pub truncated: bool,
}

/// Rows of cells, which point into the block's bytes wherever they can.
#[derive(Default)]
pub struct Table {
    /// The block, then the cells that had to be unescaped.
    pub bytes: Vec<u8>,
    pub records: Vec<Span>,
    /// For each record, one cell for each of the job's fields.
    pub cells: Vec<Span>,
    pub width: usize,
    pub bad_rows: Vec<BadRow>,
    pub notices: u64,
    pub titles: u64,
    /// For each field, whether any record has it.
    pub present: Vec<bool>,
    /// Text on its way to the end of `bytes`, and where it will start.
    unescaped: Vec<u8>,
    block_length: usize,
}

impl Table {
    /// An empty table for a block of the given length.
    pub fn new(width: usize, block_length: usize) -> Table {
        Table { width, block_length, present: vec![false; width], ..Table::default() }
    }

    /// Takes the block over, once its rows have been added.
    pub fn seal(&mut self, mut block: Vec<u8>) {
        block.append(&mut self.unescaped);
        self.bytes = block;
    }

    /// Adds a row that cannot be read.
    pub fn push_bad(
        &mut self,
        record: Span,
        cause: &'static str,
        message: String,
        truncated: bool,
    ) {
        self.bad_rows.push(BadRow { row: self.records.len(), cause, message, truncated });
        self.records.push(record);
        self.cells.resize(self.records.len() * self.width, Span::default());
    }

    /// A cell of whatever `write` appends.
    pub fn spell(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Span {
        let start = self.block_length + self.unescaped.len();
        write(&mut self.unescaped);
        Span::new(start, self.block_length + self.unescaped.len())
    }

    #[inline(always)]
    pub fn cell(&self, row: usize, field: usize) -> &[u8] {
        &self.bytes[self.cells[row * self.width + field].range()]
    }

    /// The cells of one field.
    #[inline(always)]
    pub fn column(&self, field: usize) -> impl Iterator<Item = &[u8]> {
        let bytes = &self.bytes[..];
        self.cells.chunks_exact(self.width).map(move |row| &bytes[row[field].range()])
    }

    pub fn record(&self, row: usize) -> &[u8] {
        &self.bytes[self.records[row].range()]
    }

    /// Marks as flawed each row that is not UTF-8.
    pub fn check_text(&mut self) {
        if simdutf8::basic::from_utf8(&self.bytes[..self.block_length]).is_ok() {
            return;
        }
        let garbled: Vec<usize> = (0..self.records.len())
            .filter(|&row| {
                str::from_utf8(self.record(row)).is_err_and(|error| error.error_len().is_some())
            })
            .collect();
        self.bad_rows.retain(|bad| garbled.binary_search(&bad.row).is_err());
        for row in garbled {
            let message = "the text is not UTF-8; name its encoding, as in --encoding windows-1252"
                .to_owned();
            self.bad_rows.push(BadRow { row, cause: "not UTF-8", message, truncated: false });
            self.cells[row * self.width..][..self.width].fill(Span::default());
        }
        self.bad_rows.sort_by_key(|bad| bad.row);
    }
}
