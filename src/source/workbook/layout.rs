//! A sheet as an input format: CSV to read, and JSON to write.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sheet::cells;
use crate::model::{BadRow, Cause, Datum, DecimalMark, Spelling, UNCALCULATED, quoted};
use crate::source::csv::layout::CsvLayout;
use crate::source::decoding::members::member_value;
use crate::source::format::{Decoder, Format};
use crate::source::settings::InputSettings;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SheetLayout {
    pub csv: CsvLayout,
    /// The rows that the sheet's tables declare to be totals, counted from 1.
    #[serde(default)]
    pub totals: Vec<u64>,
}

impl Format for SheetLayout {
    fn decoder(&self, settings: &Arc<InputSettings>) -> Decoder {
        let mut csv = self.csv.clone();
        // Numeric cells are always written with a point, even if the sheet's text cells use decimal commas.
        if csv.conventions.proven_mark == Some(DecimalMark::Comma) {
            csv.conventions.proven_mark = Some(DecimalMark::Either);
        }
        let spelling = settings.spelling.clone().with_own_points();
        let decoder =
            csv.decoder(&Arc::new(InputSettings { spelling, ..InputSettings::clone(settings) }));
        let demand = settings.demand.clone();
        Box::new(move |bytes, start, unterminated| {
            let has_any = memchr::memmem::find(&bytes, UNCALCULATED.as_bytes()).is_some();
            let mut batch = decoder(bytes, start, unterminated);
            let needed = demand.needed(&batch.counts.present);
            for row in 0..if has_any { batch.counts.rows as usize } else { 0 } {
                let lacks_value =
                    |&&field: &&usize| batch.cells.text(row, field) == UNCALCULATED.as_bytes();
                let Some(&field) = needed.iter().find(lacks_value) else { continue };
                let message = format!(
                    "field {}: its formula was never calculated; open the workbook in a spreadsheet program, and save it again",
                    quoted(&demand.fields[field].name)
                );
                let cause = Cause::NotCalculated;
                batch.bad_rows.push(BadRow { row, cause, message, empty_field: None });
            }
            batch
        })
    }

    fn spelling(&self, given: &Spelling) -> Spelling {
        self.csv.spelling(given).with_own_points()
    }

    fn columns(&self) -> Option<&[String]> {
        self.csv.columns()
    }

    fn cells<'a>(&self, record: &'a [u8]) -> Vec<Cow<'a, str>> {
        cells(record).take(self.csv.names.len()).map(|(text, _)| text.into()).collect()
    }

    fn object<'a>(&'a self, record: &'a [u8]) -> Option<Datum<'a>> {
        let (names, mut members) = (&self.csv.names, Vec::new());
        for (column, (text, is_text)) in cells(record).enumerate() {
            let name = match names.get(column).filter(|name| !name.is_empty()) {
                None if text.is_empty() => continue,
                None => format!("column{}", column + 1),
                Some(name) if names[..column].contains(name) => format!("{name}_{}", column + 1),
                Some(name) => name.clone(),
            };
            let value = match text {
                text if is_text => Datum::Text(text.into()),
                text if text.is_empty() => Datum::Missing,
                text => member_value(text.as_bytes()).into_owned(),
            };
            members.push((name.into(), value));
        }
        Some(Datum::Object(members))
    }
}
