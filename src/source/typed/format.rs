//! A typed table as an input format. Its rows are written as JSON objects of all columns.

use std::borrow::Cow;
use std::sync::Arc;

use super::cell::{Cell, write_object};
use super::layout::TypedLayout;
use super::record;
use crate::model::{DecimalMark, Spelling};
use crate::query::field::Field;
use crate::source::columns::{columns_named, suggestion};
use crate::source::format::{Decoder, Format};

use crate::source::settings::InputSettings;

impl Format for TypedLayout {
    fn decoder(&self, _: &Arc<InputSettings>) -> Decoder {
        Box::new(|_, _, _| {
            unreachable!("the blocks of a table hold slices, which decode themselves")
        })
    }

    fn spelling(&self, given: &Spelling) -> Spelling {
        let mut spelling = given.of_input(DecimalMark::Point, &self.conventions).with_own_points();
        spelling.has_typed_strings = true;
        spelling
    }

    fn columns(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn is_same_field(&self, a: &str, b: &str) -> bool {
        let found = columns_named(&self.names, a);
        a == b || !found.is_empty() && found == columns_named(&self.names, b)
    }

    fn has_column(&self, name: &str) -> bool {
        !columns_named(&self.names, name).is_empty()
    }

    fn advice(&self, field: &str, used: &[Field], _rows: u64) -> Option<String> {
        Some(suggestion(field, &self.names, used))
    }

    fn line<'a>(&self, record: &'a [u8]) -> Cow<'a, [u8]> {
        self.json(record).unwrap_or_default().into()
    }

    fn cells<'a>(&self, record: &'a [u8]) -> Vec<Cow<'a, str>> {
        let shown =
            |cell| if let Cell::Text(text) = cell { text.into() } else { cell.shown().into() };
        record::cells(record).into_iter().flatten().map(shown).collect()
    }

    fn json(&self, record: &[u8]) -> Option<Vec<u8>> {
        let mut json = Vec::with_capacity(4 * record.len());
        write_object(self.names.iter().zip(record::cells(record).unwrap_or_default()), &mut json);
        Some(json)
    }
}
