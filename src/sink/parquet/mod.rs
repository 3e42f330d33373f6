//! Writes the final result as a Parquet file.
//!
//! A column keeps the type that its input declared. Otherwise it gets the narrowest type that holds all its cells:
//!
//! ```text
//! 1, 2  -> Int64        1, 2.5  -> Float64        1, abc  -> Utf8
//! ```
//!
//! That type is known only after the last row. So the rows wait in a *spool*, which moves from memory to a temporary
//! file as it grows, and nothing is written before the job ends.

mod cells;
mod kinds;

use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{FieldRef, Fields, Schema};
use bincode::Options;
use foldhash::HashMap;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tempfile::{SpooledTempFile, spooled_tempfile};

use self::cells::{Origin, each_cell};
use self::kinds::Column;
use super::describe::Describer;
use super::destination::{Destination, Halt, Target, Written};
use super::entry::{Body, OutputLine};
use super::result_row::ResultRow;
use super::results::Sink;
use crate::model::Error;
use crate::source::typed::arrays::array;
use crate::source::typed::cell::Cell;

/// Size limits in bytes: for a frame (the rows that are spooled and converted together), for the spool while it is in
/// memory, and for a Parquet row group.
const FRAME_BYTES: usize = 256 << 10;
const SPOOL_BYTES: usize = 4 << 20;
const GROUP_BYTES: usize = 16 << 20;

/// A cell in the spool: its row in the frame, its column, and its text if no type is declared for it.
type Spooled<'a> = (u32, u32, Cell<'a>, Option<&'a str>);

type Failure = Box<dyn std::error::Error>;

pub struct ParquetSink {
    out: Destination,
    columns: Vec<Column>,
    positions: HashMap<String, usize>,
    spool: SpooledTempFile,
    /// The length in bytes and the number of rows of each frame in the spool.
    frames: Vec<(usize, u32)>,
    frame: Vec<u8>,
    rows: u32,
}

impl ParquetSink {
    pub fn open(target: &Target) -> Result<ParquetSink, Error> {
        let out = Destination::open(target, Written::default())?;
        let spool = spooled_tempfile(SPOOL_BYTES);
        let (columns, positions, frames, frame) = Default::default();
        Ok(ParquetSink { out, columns, positions, spool, frames, frame, rows: 0 })
    }

    fn add(&mut self, entry: &OutputLine, describer: &Describer) {
        each_cell(ResultRow { entry, describer }, &mut |name, cell, origin| {
            let (kind, text) = match origin {
                Origin::Declared(kind) => (kind, None),
                Origin::Text(text) => (None, Some(text)),
            };
            let position = self.positions.get(name).copied().unwrap_or_else(|| {
                self.positions.insert(name.to_owned(), self.columns.len());
                self.columns.push(Column::new(name));
                self.columns.len() - 1
            });
            self.columns[position].declare(kind, &cell);
            // Writing to memory cannot fail.
            let spooled: Spooled = (self.rows, position as u32, cell, text);
            let _ = bincode::options().serialize_into(&mut self.frame, &spooled);
        });
    }

    fn end_frame(&mut self) -> io::Result<()> {
        self.frames.push((self.frame.len(), std::mem::take(&mut self.rows)));
        self.spool.write_all(&std::mem::take(&mut self.frame))
    }

    /// Gives `take` the cells of each frame, and the number of its rows.
    fn replay(
        spool: &mut SpooledTempFile,
        frames: &[(usize, u32)],
        mut take: impl FnMut(Vec<Spooled>, usize) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        spool.rewind()?;
        for &(length, rows) in frames {
            let (mut frame, mut cells) = (vec![0; length], Vec::new());
            spool.read_exact(&mut frame)?;
            let mut reader = bincode::Deserializer::from_slice(&frame, bincode::options());
            while let Ok(cell) = serde::Deserialize::deserialize(&mut reader) {
                cells.push(cell);
            }
            take(cells, rows as usize)?;
        }
        Ok(())
    }

    fn write_file(&mut self) -> Result<Result<(), Halt>, Failure> {
        let ParquetSink { out, columns, spool, frames, .. } = self;
        if columns.iter().any(Column::is_inferred) {
            ParquetSink::replay(spool, frames, |cells, _| {
                cells.iter().for_each(|(_, at, cell, _)| columns[*at as usize].meet(cell));
                Ok(())
            })?;
        }
        let schema = Arc::new(Schema::new(Fields::from_iter(columns.iter().map(Column::kind))));
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let open = || ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.clone()));
        let (mut file, mut written) =
            (open()?, out.admit(&open()?.into_inner()?).map_err(Halt::from));
        ParquetSink::replay(spool, frames, |spooled, rows| {
            if written.is_err() || rows == 0 {
                return Ok(());
            }
            file.write(&record_batch(spooled, rows, columns, &schema)?)?;
            if file.memory_size() > GROUP_BYTES {
                file.flush()?;
            }
            out.buffer.append(file.inner_mut());
            written = out.spill();
            Ok(())
        })?;
        out.buffer.append(&mut file.into_inner()?);
        Ok(written)
    }
}

/// Converts the `spooled` cells of one frame, which has `rows` rows, into an Arrow batch.
fn record_batch(
    spooled: Vec<Spooled>,
    rows: usize,
    columns: &[Column],
    schema: &Arc<Schema>,
) -> Result<RecordBatch, Failure> {
    let types = schema.fields();
    let is_text: Vec<bool> =
        columns.iter().zip(types).map(|(column, kind)| column.is_text(kind)).collect();
    // In a text column, keep a spelling such as `NA` as text, although it was read as a missing value.
    let word = |(_, at, cell, text): &Spooled| match text.filter(|text| !text.is_empty()) {
        _ if !is_text[*at as usize] => None,
        Some(text) => Some(text.to_owned()),
        None => (*cell != Cell::Missing).then(|| cell.shown()),
    };
    let words: Vec<Option<String>> = spooled.iter().map(word).collect();
    let mut cells = vec![vec![Cell::Missing; rows]; types.len()];
    for ((row, at, cell, _), word) in spooled.into_iter().zip(&words) {
        cells[at as usize][row as usize] = word.as_deref().map_or(cell, Cell::Text);
    }
    let column =
        |(kind, cells): (&FieldRef, &Vec<Cell>)| array(kind.data_type(), &Vec::from_iter(cells));
    let arrays = types.iter().zip(&cells).map(column).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
}

fn failure(cause: impl std::fmt::Display) -> Halt {
    Error::io(format!("cannot write the result as Parquet, for which it waits in TMPDIR: {cause}"))
        .into()
}

impl Sink for ParquetSink {
    fn write(&mut self, entry: &OutputLine, describer: &Describer) -> Result<(), Halt> {
        self.add(entry, describer);
        self.rows += 1;
        if self.frame.len() >= FRAME_BYTES { self.end_frame().map_err(failure) } else { Ok(()) }
    }

    fn finish(&mut self, describer: &Describer) -> Result<(), Halt> {
        if self.columns.is_empty() {
            self.add(&OutputLine::new(&[], Body::Empty), describer);
        }
        self.end_frame().map_err(failure)?;
        self.write_file().map_err(failure)??;
        self.out.finish()
    }

    fn discard(&mut self) {
        self.out.discard();
    }
}
