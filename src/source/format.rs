//! What the rest of the engine asks of an input format.

use std::borrow::Cow;
use std::sync::Arc;

use super::decoding::columns::{columns_named, suggestion};
use super::settings::InputSettings;
use crate::model::{Batch, Datum, Place, Spelling};
use crate::query::expressions::field::Field;

/// Turns whole records into a batch. It is told where they start, and whether the input ended
/// within the last.
pub type Decoder = Box<dyn Fn(Vec<u8>, Place, bool) -> Batch>;

/// A format, with all that was settled from the start of one input.
pub trait Format {
    /// The byte that ends each record of a block.
    fn terminator(&self) -> u8 {
        b'\n'
    }

    /// Where a block may end within `bytes`, which end with a terminator; 0 if nowhere.
    fn last_cut(&self, bytes: &[u8]) -> usize {
        bytes.len()
    }

    /// What a worker needs to read the job's fields from blocks.
    fn decoder(&self, settings: &Arc<InputSettings>) -> Decoder;

    /// Whether the records are posts of a known shape, which have a time without `--time`.
    fn is_posts(&self) -> bool {
        false
    }

    /// How its values are written, given how the user says that they are.
    fn spelling(&self, given: &Spelling) -> Spelling;

    /// The names of the columns, if all records have the same.
    fn columns(&self) -> Option<&[String]> {
        None
    }

    /// Those, or else the paths of the first record.
    fn names(&self) -> &[String] {
        self.columns().unwrap_or_default()
    }

    /// Whether two names of fields stand for the same.
    fn is_same_field(&self, a: &str, b: &str) -> bool {
        let found = |name| columns_named(self.columns().unwrap_or_default(), name);
        a == b || !found(a).is_empty() && found(a) == found(b)
    }

    /// Whether it has a column of this name.
    fn has_column(&self, name: &str) -> bool {
        self.columns().is_some_and(|names| !columns_named(names, name).is_empty())
    }

    /// What to do about a field that none of the `rows` so far has had. It is none that the job has `used`.
    fn advice(&self, field: &str, used: &[Field], _rows: u64) -> Option<String> {
        Some(suggestion(field, self.columns()?, used))
    }

    /// The line that stands above the records.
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

    /// Where there are no columns: what a person would want to see of a record, by name.
    fn members(&self, _record: &[u8]) -> Vec<(String, String)> {
        Vec::new()
    }

    /// A record as an object of typed values, unless the format has only text in its cells.
    fn object<'a>(&'a self, _record: &'a [u8]) -> Option<Datum<'a>> {
        None
    }
}
