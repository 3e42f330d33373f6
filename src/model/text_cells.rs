//! Cells that a program, or the engine itself, has as texts.

use super::batch::Cells;
use super::column::{Column, Span};
use super::spelling::cell::Spelling;
use super::value::Type;

/// Rows of texts, by default in the usual spelling.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct TextCells {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    /// Row by row.
    cells: Vec<Span>,
    width: usize,
    #[serde(skip)]
    spelling: Spelling,
}

impl TextCells {
    pub fn new(width: usize) -> TextCells {
        TextCells { width, ..TextCells::default() }
    }

    /// One row, with a text for each field.
    pub fn of_row<'a>(texts: impl ExactSizeIterator<Item = &'a [u8]>, spelling: Spelling) -> Self {
        let mut cells = TextCells { spelling, ..TextCells::new(texts.len()) };
        texts.for_each(|text| cells.push(|out| out.extend_from_slice(text)));
        cells
    }

    pub fn rows(&self) -> usize {
        self.cells.len() / self.width
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.cells[..])
    }

    /// Adds the next cell, of whatever `write` appends.
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.cells.push(Span::new(start, self.bytes.len()));
    }
}

impl Cells for TextCells {
    fn column(&self, field: usize, wanted: Type) -> Column {
        self.spelling.column(self.rows(), field, wanted, |row| self.text(row, field))
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        &self.bytes[self.cells[row * self.width + field].range()]
    }

    fn spelling(&self) -> &Spelling {
        &self.spelling
    }
}
