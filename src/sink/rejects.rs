//! `--rejects` and `--late`: the records that were left out, in a form that can be corrected and read again.

use super::destination::{Destination, Halt, Target, Written};
use super::file::FileTarget;
use crate::model::{Error, LayoutId};
use crate::source::format::Format;
use crate::source::typed::record::check_fetched;

/// What a checkpoint keeps of such a file: its length and checksum, and the layout of its last record.
pub type SavedRejects = (Written, Option<LayoutId>);

pub struct Rejects {
    /// `None` in a run without the flag. That run passes `kept` on unchanged, so a later run with the flag can resume
    /// the file.
    pub file: Option<Destination>,
    kept: SavedRejects,
}

impl Rejects {
    pub fn open(target: &Option<FileTarget>, kept: SavedRejects) -> Result<Rejects, Error> {
        let open = |target| Destination::open(&Target::File(target), kept.0);
        Ok(Rejects { file: target.clone().map(open).transpose()?, kept })
    }

    /// Writes a record as it was read, under its header.
    pub fn keep(&mut self, id: LayoutId, format: &dyn Format, record: &[u8]) -> Result<(), Halt> {
        let Some(file) = &mut self.file else { return Ok(()) };
        check_fetched(record)?;
        let is_new = self.kept.1.replace(id) != Some(id);
        let out = &mut file.buffer;
        if is_new && let Some(header) = format.header() {
            out.extend(header.bytes().chain(*b"\n"));
        }
        // The rows of a workbook or a Parquet file are kept as JSON Lines.
        let is_typed = format.columns().is_some() && format.object(record).is_some();
        let record = if is_typed { format.line(record) } else { record.into() };
        // In a format with columns, a line break is part of a cell. In JSON it is only white space, so replace it to
        // keep the record on one line.
        let is_kept = |byte: &u8| format.columns().is_some() || !b"\r\n".contains(byte);
        out.extend(record.iter().map(|byte| if is_kept(byte) { byte } else { &b' ' }).chain(b"\n"));
        file.spill()
    }

    pub fn commit(&mut self) -> Result<SavedRejects, Halt> {
        if let Some(file) = &mut self.file {
            self.kept.0 = file.commit()?;
        }
        Ok(self.kept)
    }
}
