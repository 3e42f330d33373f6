//! `--rejects`: the skipped records, in a form that can be mended and read again.

use std::path::Path;

use super::destination::{Destination, Halt, Target, Written};
use crate::model::{Error, LayoutId};
use crate::source::layout::{CsvLayout, Layout};

pub struct Rejects {
    file: Destination,
    /// The layout of the last record written.
    layout: Option<LayoutId>,
}

impl Rejects {
    pub fn open(path: &Path, written: Written, layout: Option<LayoutId>) -> Result<Rejects, Error> {
        Ok(Rejects { file: Destination::open(&Target::File(path.to_owned()), written)?, layout })
    }

    /// Writes a record as it was read, under its header.
    pub fn keep(&mut self, id: LayoutId, layout: &Layout, record: &[u8]) -> Result<(), Halt> {
        let is_new = self.layout.replace(id) != Some(id);
        let line = match layout {
            Layout::Csv(CsvLayout { header: Some(header), .. }) if is_new => {
                [header.as_bytes(), b"\n", record].concat()
            }
            Layout::Csv(_) => record.to_vec(),
            Layout::Json(_) => record
                .iter()
                .map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte })
                .collect(),
        };
        self.file.buffer.extend(line.iter().chain(b"\n"));
        self.file.spill()
    }

    pub fn flush(&mut self) -> Result<(), Halt> {
        self.file.flush()
    }

    pub fn commit(&mut self) -> Result<(Written, Option<LayoutId>), Halt> {
        Ok((self.file.commit()?, self.layout))
    }

    pub fn finish(&mut self) -> Result<(), Halt> {
        self.file.finish()
    }
}
