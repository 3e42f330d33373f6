//! How a [`Row`](super::Row) stores its texts and values, which are called its *parts*.
//!
//! ```text
//! record, key, id, --latest-by value, the query's values..., SELECTED, selected values...
//! ```
//!
//! Each part starts with a 32-bit word. The word is one of three things:
//!
//! | word | what follows |
//! | --- | --- |
//! | the length of a text | the text |
//! | `WITHIN`, with the place of a text in the record | nothing |
//! | the type of a value, such as `FLOAT` | the value, little-endian |
//!
//! The first four parts are always texts. A missing value is stored as an empty text.

use super::decimal::Decimal;
use super::score::Number;
use super::value::Value;

/// The number of parts before the query's values: the record, the key, the id and the `--latest-by` value.
pub(super) const FIRST_VALUE: usize = 4;

/// Set in the word of a text that lies within the record. The other bits are 16 of offset, then 15 of length.
const WITHIN: u32 = 1 << 31;
/// `SELECTED` and the types below cannot be mistaken for a length, because no text is that long.
const SELECTED: u32 = WITHIN - 1;
const BOOLEAN: u32 = WITHIN - 2;
const FLOAT: u32 = WITHIN - 3;
/// A number that no float holds.
const NUMBER: u32 = WITHIN - 4;
const DECIMAL: u32 = WITHIN - 5;
const TIME: u32 = WITHIN - 6;

/// Appends the parts of one row to a buffer.
pub(super) struct PartWriter<'a> {
    record: &'a [u8],
    out: &'a mut Vec<u8>,
}

impl<'a> PartWriter<'a> {
    /// Starts the row with its `record`.
    #[inline(always)]
    pub fn new(record: &'a [u8], out: &'a mut Vec<u8>) -> PartWriter<'a> {
        let mut writer = PartWriter { record, out };
        writer.word(record.len() as u32).extend_from_slice(record);
        writer
    }

    #[inline(always)]
    fn word(&mut self, word: u32) -> &mut Vec<u8> {
        self.out.extend_from_slice(&word.to_le_bytes());
        self.out
    }

    #[inline]
    pub fn text(&mut self, text: &[u8]) {
        let (record, length) = (self.record, text.len());
        let offset = text.as_ptr().addr().wrapping_sub(record.as_ptr().addr());
        if offset < record.len().min(1 << 16) && length <= (record.len() - offset).min(0x7fff) {
            self.word(WITHIN | (offset << 15 | length) as u32);
        } else if length == 0 {
            self.word(0);
        } else {
            self.word(length as u32).extend_from_slice(text);
        }
    }

    #[inline]
    pub fn value(&mut self, value: Value) {
        match value {
            Value::Missing | Value::Text(_) => self.text(value.text()),
            Value::Boolean(truth) => self.word(BOOLEAN).push(truth.into()),
            Value::Number(Number { nearest, remainder: 0 }) => {
                self.word(FLOAT).extend(nearest.to_le_bytes())
            }
            Value::Number(Number { nearest, remainder }) => {
                self.word(NUMBER).extend(nearest.to_le_bytes());
                self.out.extend(remainder.to_le_bytes());
            }
            Value::Decimal(exact) => {
                let (mantissa, exponent) = exact.parts();
                self.word(DECIMAL).extend(mantissa.to_le_bytes());
                self.out.extend(exponent.to_le_bytes());
            }
            Value::Time(tick) => self.word(TIME).extend(tick.to_le_bytes()),
        }
    }

    /// Ends the query's values. The values after this are the selected ones.
    pub fn start_selected(&mut self) {
        self.word(SELECTED);
    }
}

/// Reads the parts of one row. The iterator gives `None` after the query's values, and then gives the selected values.
pub(super) struct PartReader<'a> {
    all: &'a [u8],
    rest: &'a [u8],
}

impl<'a> PartReader<'a> {
    /// Starts at the part with this `position`, which is at most [`FIRST_VALUE`].
    #[inline(always)]
    pub fn new(all: &'a [u8], position: usize) -> PartReader<'a> {
        let mut reader = PartReader { all, rest: all };
        (0..position).for_each(|_| _ = reader.next_text());
        reader
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let bytes;
        (bytes, self.rest) = self.rest.split_first_chunk()?;
        Some(*bytes)
    }

    /// The next part, which must be a text.
    #[inline(always)]
    pub fn next_text(&mut self) -> Option<&'a [u8]> {
        let word = u32::from_le_bytes(self.take()?);
        self.text(word)
    }

    #[inline(always)]
    fn text(&mut self, word: u32) -> Option<&'a [u8]> {
        if word & WITHIN != 0 {
            let start = size_of::<u32>() + (word >> 15 & 0xffff) as usize;
            return self.all.get(start..)?.get(..word as usize & 0x7fff);
        }
        self.rest.split_off(..word as usize)
    }
}

impl<'a> Iterator for PartReader<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        Some(match u32::from_le_bytes(self.take()?) {
            SELECTED => return None,
            BOOLEAN => Value::Boolean(self.take()? != [0]),
            FLOAT => Value::Number(f64::from_le_bytes(self.take()?).into()),
            NUMBER => Value::Number(Number {
                nearest: f64::from_le_bytes(self.take()?),
                remainder: i64::from_le_bytes(self.take()?),
            }),
            DECIMAL => Value::Decimal(Decimal::new(
                i128::from_le_bytes(self.take()?),
                i32::from_le_bytes(self.take()?),
            )),
            TIME => Value::Time(i128::from_le_bytes(self.take()?)),
            word => Value::Text(self.text(word)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_with_their_types() {
        let record = b"p6,8,260";
        let values = [
            Value::Text(&record[5..]),
            Value::Text(b"elsewhere"),
            Value::Text(b""),
            Value::Boolean(true),
            Value::Number(0.1.into()),
            Value::Number(u64::MAX.into()),
            Value::Decimal(Decimal::new(-10i128.pow(30) - 1, -29)),
            Value::Time(-1),
        ];
        let mut bytes = Vec::new();
        let mut writer = PartWriter::new(record, &mut bytes);
        values.iter().for_each(|&value| writer.value(value));
        writer.start_selected();
        values.iter().rev().for_each(|&value| writer.value(value));

        let mut reader = PartReader::new(&bytes, 1);
        let (own, mut selected) = (Vec::from_iter(&mut reader), Vec::from_iter(&mut reader));
        selected.reverse();
        assert_eq!(format!("{own:?}"), format!("{values:?}"));
        assert_eq!(format!("{selected:?}"), format!("{values:?}"));
    }
}
