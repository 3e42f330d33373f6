//! Parquet as an input format. A record is a JSON object of all columns.

use std::borrow::Cow;
use std::sync::Arc;

use super::cells::decode;
use super::layout::ParquetLayout;
use crate::model::{DecimalMark, Spelling};
use crate::query::field::Field;
use crate::source::columns::{columns_named, suggestion};
use crate::source::format::{Decoder, Format};
use crate::source::members::{member_text, members};
use crate::source::settings::InputSettings;

impl Format for ParquetLayout {
    fn decoder(&self, settings: &Arc<InputSettings>) -> Decoder {
        let (layout, settings) = (self.clone(), settings.clone());
        Box::new(move |bytes, start, _| decode(bytes, start, &layout, &settings))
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

    fn cells<'a>(&self, record: &'a [u8]) -> Vec<Cow<'a, str>> {
        members(record).into_iter().map(|(_, json)| member_text(json)).collect()
    }

    fn json(&self, record: &[u8]) -> Option<Vec<u8>> {
        Some(record.to_vec())
    }
}
