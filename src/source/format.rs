//! What the rest of the engine asks of an input format.

use std::borrow::Cow;
use std::sync::Arc;

use super::decoding::columns::{columns_named, suggestion};
use super::settings::InputSettings;
use crate::model::{Batch, Datum, Place, Spelling};
use crate::query::expressions::field::Field;

/// Turns whole records into a batch. The arguments are the bytes, the place where they start, and whether the input
/// ended within the last record.
pub type Decoder = Box<dyn Fn(Vec<u8>, Place, bool) -> Batch>;

/// An input format, together with everything that was detected from the start of one input.
pub trait Format {
    /// The byte that ends each record of a block.
    fn terminator(&self) -> u8 {
        b'\n'
    }

    /// The length of the longest prefix of `bytes` that is whole records, or 0. `bytes` must end with a terminator.
    fn last_cut(&self, bytes: &[u8]) -> usize {
        bytes.len()
    }

    /// Makes the function with which a worker reads the job's fields from blocks.
    fn decoder(&self, settings: &Arc<InputSettings>) -> Decoder;

    /// Whether the records are posts of a known shape, which have a time without `--time`.
    fn is_posts(&self) -> bool {
        false
    }

    /// How this input writes its values: the spelling `given` by the user, adjusted by what the input has shown.
    fn spelling(&self, given: &Spelling) -> Spelling;

    /// The names of the columns, if all records have the same.
    fn columns(&self) -> Option<&[String]> {
        None
    }

    /// The column names, or for a format without columns, the field paths of the first record.
    fn names(&self) -> &[String] {
        self.columns().unwrap_or_default()
    }

    /// Whether two field names refer to the same field.
    fn is_same_field(&self, a: &str, b: &str) -> bool {
        let found = |name| columns_named(self.columns().unwrap_or_default(), name);
        a == b || !found(a).is_empty() && found(a) == found(b)
    }

    /// Whether it has a column of this name.
    fn has_column(&self, name: &str) -> bool {
        self.columns().is_some_and(|names| !columns_named(names, name).is_empty())
    }

    /// Advice for the error about a `field` that none of the `rows` so far has had.
    ///
    /// The advice does not suggest a field in `used`, which the job already reads.
    fn advice(&self, field: &str, used: &[Field], _rows: u64) -> Option<String> {
        Some(suggestion(field, self.columns()?, used))
    }

    /// The header line, if the input has one.
    fn header(&self) -> Option<&str> {
        None
    }

    /// A record as `--to rows` writes it.
    fn line<'a>(&self, record: &'a [u8]) -> Cow<'a, [u8]> {
        self.object(record).map_or(record.into(), |object| object.to_json().into_bytes().into())
    }

    /// The cells of a record, under its [`columns`](Self::columns).
    fn cells<'a>(&self, _record: &'a [u8]) -> Vec<Cow<'a, str>> {
        Vec::new()
    }

    /// For a format without columns: the names and values of a record that are worth showing to a person.
    fn members(&self, _record: &[u8]) -> Vec<(String, String)> {
        Vec::new()
    }

    /// A record as an object of typed values, unless the format has only text in its cells.
    fn object<'a>(&'a self, _record: &'a [u8]) -> Option<Datum<'a>> {
        None
    }
}
