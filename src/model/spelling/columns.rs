//! Reads many cells of one field into a [`Column`], with their units.
//!
//! Each cell gets the value that [`Spelling::read`] would give it. Plain numbers, and runs of numbers with one unit,
//! take quicker paths.

use bumpalo::Bump;

use super::cell::Spelling;
use crate::model::column::{Column, Values};
use crate::model::score::Number;
use crate::model::value::{Type, Value};

impl Spelling {
    /// The column of a field with this `text` in each of its `rows`.
    pub fn column<'a>(
        &self,
        rows: usize,
        field: usize,
        wanted: Type,
        text: impl Fn(usize) -> &'a [u8],
    ) -> Column {
        if wanted.is_text() {
            return Column::from_fn(rows, wanted, |row| {
                self.read(text(row), wanted).map_err(|why| (field, why))
            });
        }
        let (own, mut left) = (self.of_field(field), Vec::new());
        let is_quick = wanted == Type::Number && own.is_plain();
        let float = |row| {
            is_quick.then(|| own.plain_number(text(row))).flatten().unwrap_or_else(|| {
                left.push(row);
                0.0
            })
        };
        let mut column = Column::new(Values::Floats((0..rows).map(float).collect()));
        own.fill(&mut column, &left, field, wanted, text);
        column
    }

    /// As `column`, but a row's `value` may already be a number, a time or a boolean, which is then not parsed.
    ///
    /// Such a value is still printed and parsed if the query wants another type, or if a flag may change its meaning.
    /// For example, `--null=-200` makes the number -200 missing.
    pub fn column_of<'a>(
        &self,
        rows: usize,
        field: usize,
        wanted: Type,
        value: impl Fn(usize) -> Value<'a>,
    ) -> Column {
        let arena = Bump::new();
        let text = |row| value(row).text_in(&arena);
        let are_texts = || (0..rows).all(|row| matches!(value(row), Value::Text(_)));
        if wanted.is_text() || self.has_nulls() || are_texts() {
            return self.column(rows, field, wanted, text);
        }
        let (own, mut left) = (self.of_field(field), Vec::new());
        let mut column = Column::new(Values::Floats(vec![0.0; rows]));
        for row in 0..rows {
            match (value(row), wanted) {
                (Value::Text(_), _) => left.push(row),
                (typed @ (Value::Missing | Value::Time(_)), _)
                | (typed, Type::Number | Type::Decimal)
                    if own.is_plain() =>
                {
                    column.set(row, Ok(typed))
                }
                _ => left.push(row),
            }
        }
        own.fill(&mut column, &left, field, wanted, text);
        column
    }

    /// Reads the `text` of some `rows` of a field into its column, with their units.
    #[inline]
    pub fn fill<'a>(
        &self,
        column: &mut Column,
        mut rows: &[usize],
        field: usize,
        wanted: Type,
        text: impl Fn(usize) -> &'a [u8],
    ) {
        let (mut quantities, is_quick) =
            (self.quantities(), wanted == Type::Number && self.is_unmistakable());
        while let Some(&row) = rows.first() {
            let read = self.read_with_affix(text(row), wanted, &mut quantities);
            let unit =
                read.as_ref().ok().and_then(|&(_, affix)| affix).map(|affix| affix.unit.clone());
            column.set(row, read.map(|(value, _)| value).map_err(|why| (field, why)));
            let mut length = 1;
            if let (Values::Floats(floats), Some(_), true) = (&mut column.values, &unit, is_quick) {
                while let Some(&row) = rows.get(length)
                    && let Some(exact) = quantities.read_like_last(text(row))
                    && let Number { nearest, remainder: 0 } = exact.to_number()
                {
                    (floats[row], length) = (nearest, length + 1);
                }
            }
            if let Some(unit) = &unit {
                column.set_unit(rows[..length].iter().copied(), unit);
            }
            rows = &rows[length..];
        }
    }
}
