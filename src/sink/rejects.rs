//! `--rejects`: the skipped records, in a form that can be mended and read again.

use std::path::Path;

use super::destination::{Destination, Halt, Target, Written};
use crate::model::{Error, LayoutId};
use crate::source::format::Format;
use crate::source::parquet::cells::check_fetched;

pub struct Rejects {
    pub file: Destination,
    /// The layout of the last record written.
    layout: Option<LayoutId>,
}

impl Rejects {
    pub fn open(path: &Path, written: Written, layout: Option<LayoutId>) -> Result<Rejects, Error> {
        Ok(Rejects { file: Destination::open(&Target::File(path.to_owned()), written)?, layout })
    }

    /// Writes a record as it was read, under its header.
    pub fn keep(&mut self, id: LayoutId, format: &dyn Format, record: &[u8]) -> Result<(), Halt> {
        check_fetched(record)?;
        let is_new = self.layout.replace(id) != Some(id);
        let out = &mut self.file.buffer;
        if let Some(header) = format.header().filter(|_| is_new) {
            out.extend(header.bytes().chain(*b"\n"));
        }
        // The rows of a workbook or a Parquet file are kept as JSON Lines.
        let is_typed = format.columns().is_some() && format.json(record).is_some();
        let record = if is_typed { format.line(record) } else { record.into() };
        // Only a format with columns has line breaks that mean something.
        let is_kept = |byte: &u8| format.columns().is_some() || !b"\r\n".contains(byte);
        out.extend(record.iter().map(|byte| if is_kept(byte) { byte } else { &b' ' }).chain(b"\n"));
        self.file.spill()
    }

    pub fn commit(&mut self) -> Result<(Written, Option<LayoutId>), Halt> {
        Ok((self.file.commit()?, self.layout))
    }
}
