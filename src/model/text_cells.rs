//! Cells that a program, or the engine itself, has as texts.

use super::batch::Cells;
use super::column::{Column, Span, Values};
use super::spelling::Spelling;
use super::value::Type;

/// Rows of texts in the usual spelling.
#[derive(Default)]
pub struct TextCells {
    bytes: Vec<u8>,
    /// Row by row.
    cells: Vec<Span>,
    width: usize,
    spelling: Spelling,
}

impl TextCells {
    pub fn new(width: usize) -> TextCells {
        TextCells { width, ..TextCells::default() }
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
        let rows = self.cells.len() / self.width;
        if wanted.is_text() {
            let read =
                |row| self.spelling.read(self.text(row, field), wanted).map_err(|why| (field, why));
            return Column::from_fn(rows, wanted, read);
        }
        let mut column = Column::new(Values::Floats(vec![0.0; rows]));
        self.spelling.fill(&mut column, &Vec::from_iter(0..rows), (field, wanted), |row| {
            self.text(row, field)
        });
        column
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        &self.bytes[self.cells[row * self.width + field].range()]
    }

    fn spelling(&self) -> &Spelling {
        &self.spelling
    }
}
