//! Reads the texts of a [`Table`] as typed columns.

use fearless_simd::{Level, dispatch};

use super::floats::plain_decimals;
use super::table::{EMPTY_LIST, Table};
use crate::model::{
    Cells, Column, DecimalMark, EXACT_WHOLE, LastSecond, Span, Spelling, Type, Values, small_whole,
};

impl Table {
    /// The values of the cells that `read` can read. The rows of the others go into `left`.
    #[inline(always)]
    fn quickly<T: Copy + Default>(
        &self,
        field: usize,
        left: &mut Vec<usize>,
        mut read: impl FnMut(&[u8], Span) -> Option<T>,
    ) -> Vec<T> {
        let (bytes, cells) = (&self.bytes[..], &self.columns[field]);
        let mut values = vec![T::default(); cells.len()];
        for (row, (value, &cell)) in values.iter_mut().zip(cells).enumerate() {
            match read(bytes, cell) {
                Some(read) => *value = read,
                None => left.push(row),
            }
        }
        values
    }

    fn floats(&self, field: usize, left: &mut Vec<usize>) -> Vec<f64> {
        let spelling = &self.spelling;
        let mark = if spelling.decimal_mark == DecimalMark::Comma { b',' } else { b'.' };
        let (cells, mut values) = (&self.columns[field], vec![0.0; self.records.len()]);
        dispatch!(Level::new(), simd => plain_decimals(simd, &self.bytes, cells, mark, &mut values));
        for (row, value) in values
            .iter_mut()
            .enumerate()
            .filter(|(_, value)| !(0.0..EXACT_WHOLE).contains(&value.abs()))
        {
            match spelling.plain_number(self.text(row, field)) {
                Some(number) => *value = number,
                None => left.push(row),
            }
        }
        values
    }
}

impl Cells for Table {
    /// Nearly all cells of most columns are plain, and are read in a loop that does nothing else.
    fn column(&self, field: usize, wanted: Type) -> Column {
        let (spelling, mut left) = (&self.spelling, Vec::new());
        let mut column = Column::new(match wanted {
            Type::Number | Type::Decimal if !spelling.is_plain() => {
                Values::Floats(self.quickly(field, &mut left, |_, _| None))
            }
            Type::Number => Values::Floats(self.floats(field, &mut left)),
            Type::Decimal => Values::Integers(self.quickly(field, &mut left, |bytes, cell| {
                small_whole(&bytes[cell.range()]).map(i64::from)
            })),
            Type::Time => {
                let mut last = LastSecond::default();
                let read = |bytes: &[u8], cell: Span| {
                    let text = &bytes[cell.range()];
                    spelling
                        .time
                        .parse_after(text, &mut last)
                        .filter(|_| !spelling.is_missing(text))
                };
                Values::Times(self.quickly(field, &mut left, read))
            }
            Type::Text | Type::Verbatim => {
                let trimmed = |(row, span): (usize, Span)| {
                    let text = self.bytes[span.range()].trim_ascii_start();
                    left.extend((wanted == Type::Text && spelling.is_missing(text)).then_some(row));
                    let start = span.end as usize - text.len();
                    Span::new(start, start + text.trim_ascii_end().len())
                };
                Values::Texts(
                    self.bytes.clone(),
                    self.columns[field].iter().copied().enumerate().map(trimmed).collect(),
                )
            }
        });
        for row in left {
            column
                .set(row, spelling.read(self.text(row, field), wanted).map_err(|why| (field, why)));
        }
        column
    }

    #[inline(always)]
    fn text(&self, row: usize, field: usize) -> &[u8] {
        &self.bytes[self.columns[field][row].range()]
    }

    fn is_empty_list(&self, row: usize, field: usize) -> bool {
        self.has_lists && self.columns[field][row] == EMPTY_LIST
    }

    fn spelling(&self) -> &Spelling {
        &self.spelling
    }
}
