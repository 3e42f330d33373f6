//! Reads the texts of a [`TextTable`] as typed columns.

use fearless_simd::{Level, dispatch};

use super::floats::plain_decimals;
use super::table::{EMPTY_LIST, TextTable};
use crate::model::{
    Cells, Column, DecimalMark, Digits, LastSecond, Problem, QuantityText, Span, Spelling, Type,
    Value, Values, small_whole,
};

impl TextTable {
    /// Parses each cell of `field` with the fast parser `read`. Rows that it rejects get a default, and are added to
    /// `left`.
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

    /// Whether none of the first cells is a plain number, as with `$5.00` or `8GB`, so the fast parser would be wasted.
    fn has_affixes(&self, field: usize) -> bool {
        let is_affixed = |row| {
            let text = self.text(row, field);
            text.len() > 2 && self.spelling.plain_number(text).is_none()
        };
        self.spelling.decimal_mark == DecimalMark::Point
            && (0..self.records.len().min(8)).all(is_affixed)
    }

    /// Whether the first cells hold anything but small whole numbers.
    fn has_fractions(&self, field: usize) -> bool {
        (0..self.records.len().min(8)).any(|row| small_whole(self.text(row, field)).is_none())
    }

    /// Marks as an error each ambiguous number like `1.234`, whose point may separate thousands.
    ///
    /// With `strings`, only quoted JSON strings are checked, because the JSON number 1.234 is not ambiguous.
    fn refuse_points(&self, field: usize, column: &mut Column, strings: bool) {
        let problem = if strings { Problem::Point } else { Problem::UnclearMark };
        for (row, cell) in self.columns[field].iter().enumerate() {
            let text = self.text(row, field);
            if text.contains(&b'.')
                && (!strings || self.bytes[..cell.start as usize].ends_with(b"\""))
                && let Some(parts) =
                    str::from_utf8(text).ok().and_then(|text| QuantityText::of(text.trim()))
                && Digits::read(parts.digits, b',').is_some_and(|digits| digits.is_ambiguous)
                && matches!(column.get(row), Ok(Value::Number(_) | Value::Decimal(_)))
            {
                column.set(row, Err((field, problem)));
            }
        }
    }

    fn floats(&self, field: usize, left: &mut Vec<usize>) -> Vec<f64> {
        let spelling = &self.spelling;
        let mark = if spelling.decimal_mark == DecimalMark::Comma { b',' } else { b'.' };
        let (cells, mut values) = (&self.columns[field], vec![0.0; self.records.len()]);
        for row in dispatch!(Level::new(), simd => plain_decimals(simd, &self.bytes, cells, mark, &mut values))
        {
            match spelling.plain_number(self.text(row, field)) {
                Some(number) => values[row] = number,
                None => left.push(row),
            }
        }
        values
    }
}

impl Cells for TextTable {
    /// Most cells are plain, so a tight loop reads those first. `Spelling::fill` then parses the rows in `left`.
    fn column(&self, field: usize, wanted: Type) -> Column {
        let (spelling, mut left) = (&self.spelling.of_field(field), Vec::new());
        let is_affixed = wanted == Type::Number && self.has_affixes(field);
        let mut column = Column::new(match wanted {
            Type::Number | Type::Decimal if !spelling.is_plain() || is_affixed => {
                left.extend(0..self.records.len());
                Values::Floats(vec![0.0; self.records.len()])
            }
            Type::Number => Values::Floats(self.floats(field, &mut left)),
            Type::Decimal if self.has_fractions(field) => Values::Decimals(
                self.floats(field, &mut left),
                self.bytes.clone(),
                self.columns[field].clone(),
            ),
            Type::Decimal => Values::Integers(self.quickly(field, &mut left, |bytes, cell| {
                small_whole(&bytes[cell.range()]).map(i64::from)
            })),
            Type::Time => {
                let mut last = LastSecond::default();
                let read = |bytes: &[u8], cell: Span| {
                    let text = &bytes[cell.range()];
                    let time = spelling.time.parse_after(text, &mut last);
                    time.filter(|_| !spelling.is_missing(text))
                };
                Values::Times(self.quickly(field, &mut left, read))
            }
            Type::Text | Type::Presence | Type::Verbatim => {
                let trimmed = |(row, span): (usize, Span)| {
                    let text = self.bytes[span.range()].trim_ascii_start();
                    if spelling.lacks(text, wanted) {
                        left.push(row);
                    }
                    let start = span.end as usize - text.len();
                    Span::new(start, start + text.trim_ascii_end().len())
                };
                let cells = self.columns[field].iter().copied().enumerate();
                Values::Texts(self.bytes.clone(), cells.map(trimmed).collect())
            }
        });
        spelling.fill(&mut column, &left, field, wanted, |row| self.text(row, field));
        if spelling.decimal_mark == DecimalMark::Either
            && !spelling.is_mark_given
            && !wanted.is_text()
        {
            self.refuse_points(field, &mut column, true);
        }
        if spelling.has_unclear_points && matches!(wanted, Type::Number | Type::Decimal) {
            self.refuse_points(field, &mut column, false);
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
