//! A typed table as an input format. Its rows are written as JSON objects of all columns.

use std::borrow::Cow;
use std::sync::Arc;

use super::cell::Cell;
use super::layout::TypedLayout;
use super::record;
use crate::model::{Datum, DecimalMark, Spelling};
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

    fn cells<'a>(&self, record: &'a [u8]) -> Vec<Cow<'a, str>> {
        let shown =
            |cell| if let Cell::Text(text) = cell { text.into() } else { cell.shown().into() };
        record::cells(record).into_iter().flatten().map(shown).collect()
    }

    fn object<'a>(&'a self, record: &'a [u8]) -> Option<Datum<'a>> {
        let cells = self.names.iter().zip(record::cells(record).unwrap_or_default());
        Some(Datum::Object(cells.map(|(name, cell)| (name.into(), cell.datum())).collect()))
    }
}
