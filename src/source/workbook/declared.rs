//! Workbook metadata that `calamine` does not expose.

use std::error::Error;
use std::io::{BufReader, Read, Seek};

use calamine::Dimensions;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

#[derive(Default)]
pub struct Declared {
    /// Whether the workbook asks to be recalculated when opened, in which case its stored results may be placeholders.
    pub awaits_calculation: bool,
    /// For each table with a row of totals: the table's name, and that row's number, counted from 1.
    pub totals: Vec<(String, u64)>,
    /// In an OpenDocument file: the merged cells, with the name of their sheet.
    pub merged: Vec<(String, Dimensions)>,
}

impl Declared {
    pub fn of_xlsx(archive: &mut ZipArchive<impl Read + Seek>) -> Result<Declared, Box<dyn Error>> {
        let mut declared = Declared::default();
        for part in 0..archive.len() {
            let part = archive.by_index(part)?;
            let name = String::from_utf8_lossy(part.name_raw()).into_owned();
            if !(name.ends_with("/workbook.xml")
                || name.contains("/tables/") && name.ends_with(".xml"))
            {
                continue;
            }
            let (mut reader, mut buffer) = (Reader::from_reader(BufReader::new(part)), Vec::new());
            loop {
                match reader.read_event_into(&mut buffer)? {
                    Event::Start(tag) | Event::Empty(tag) => declared.note(&tag),
                    Event::Eof => break,
                    _ => {}
                }
            }
        }
        Ok(declared)
    }

    fn note(&mut self, tag: &BytesStart) {
        let is_set =
            |name| attribute(tag, name).is_some_and(|value| !["0", "false"].contains(&&*value));
        match tag.local_name().as_ref() {
            "calcPr" => self.awaits_calculation = is_set("fullCalcOnLoad"),
            "table" if is_set("totalsRowCount") => {
                let last_row =
                    |cells: String| cells.rsplit(char::is_alphabetic).next()?.parse().ok();
                self.totals.extend(
                    attribute(tag, "displayName").zip(attribute(tag, "ref").and_then(last_row)),
                );
            }
            _ => {}
        }
    }
}

pub fn attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let value = tag.try_get_attribute(name).ok()??.value;
    Some(quick_xml::escape::unescape(&value).ok()?.into_owned())
}
