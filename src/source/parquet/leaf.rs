//! Decodes one column of values: all its rows, or only those around one that is asked for.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescriptor, ColumnPath, Type};

use super::kind::Stored;
use super::slice::{Chunk, PHYSICAL_TYPES, codecs};

/// This many rows are decoded from one that is asked for, since the next may be too.
const NEARBY_ROWS: usize = 16;

/// A position among the levels, and among the values.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub level: u32,
    pub value: u32,
}

pub struct Leaf {
    pub chunk: Chunk,
    pages: Bytes,
    /// The rows of the slice, and those of them that are decoded.
    all_rows: usize,
    rows: Range<usize>,
    /// It stands after `rows`.
    reader: Option<ColumnReader>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    pub values: Stored,
    /// Where each row starts. Empty if each is one value.
    starts: Vec<Cursor>,
}

impl Leaf {
    pub fn new(chunk: Chunk, block: &Bytes, all_rows: usize) -> Leaf {
        let (pages, values) = (block.slice(chunk.bytes.clone()), Stored::Int32(Vec::new()));
        let (rows, reader, definitions, repetitions, starts) = Default::default();
        Leaf { chunk, pages, all_rows, rows, reader, definitions, repetitions, values, starts }
    }

    pub fn decode_all(&mut self) -> Result<()> {
        if self.rows.len() < self.all_rows {
            self.reader = None;
            self.decode(0..self.all_rows)?;
            self.reader = None;
        }
        Ok(())
    }

    /// Decodes `row` unless it is at hand, and returns where it starts.
    #[inline]
    pub fn seek(&mut self, row: usize) -> Result<Cursor> {
        if row < self.rows.start {
            // Going back means starting again, which is not to be done for each row.
            self.decode_all()?;
        } else if row >= self.rows.end {
            self.decode(row..self.all_rows.min(row + NEARBY_ROWS))?;
        }
        Ok(self.start(row))
    }

    /// Whether every decoded row is one value.
    pub fn is_dense(&self) -> bool {
        self.starts.is_empty()
    }

    /// Where the value of a decoded `row` is, unless it is null.
    #[inline(always)]
    pub fn index(&self, row: usize) -> Option<usize> {
        let start = self.start(row);
        (self.definition(start) == self.chunk.definition).then_some(start.value as usize)
    }

    #[inline(always)]
    pub fn definition(&self, at: Cursor) -> i16 {
        self.definitions.get(at.level as usize).copied().unwrap_or_default()
    }

    pub fn repetition(&self, at: Cursor) -> i16 {
        self.repetitions.get(at.level as usize).copied().unwrap_or_default()
    }

    #[inline(always)]
    fn start(&self, row: usize) -> Cursor {
        let row = row - self.rows.start;
        self.starts.get(row).copied().unwrap_or(Cursor { level: row as u32, value: row as u32 })
    }

    fn open(&self) -> Result<ColumnReader> {
        let chunk = &self.chunk;
        let of = Type::primitive_type_builder("", PHYSICAL_TYPES[chunk.physical])
            .with_length(chunk.length);
        let path = ColumnPath::new(Vec::new());
        let descriptor = Arc::new(ColumnDescriptor::new(
            Arc::new(of.build()?),
            chunk.definition,
            chunk.repetition,
            path,
        ));
        let column = ColumnChunkMetaData::builder(descriptor.clone())
            .set_compression(codecs()[chunk.codec])
            .set_total_compressed_size(self.pages.len() as i64)
            .build()?;
        let mut pages = SerializedPageReader::new(Arc::new(self.pages.clone()), &column, 0, None)?;
        // Writers give a dictionary up once it is large, so most pages have no need of it.
        if pages.supports_deferred_dictionary()
            && pages.peek_next_page()?.is_some_and(|page| page.is_dict)
        {
            pages.skip_next_page()?;
        }
        Ok(get_column_reader(descriptor, Box::new(pages)))
    }

    fn decode(&mut self, rows: Range<usize>) -> Result<()> {
        // After a failure nothing is at hand, and the next call starts again.
        let done = std::mem::take(&mut self.rows).end;
        let (mut reader, skipped) = match self.reader.take() {
            Some(reader) => (reader, rows.start - done),
            None => (self.open()?, self.chunk.skipped + rows.start),
        };
        let (definitions, repetitions) = (&mut self.definitions, &mut self.repetitions);
        definitions.clear();
        repetitions.clear();
        macro_rules! read {
            ($reader:ident, $stored:path) => {{
                let mut values = Vec::with_capacity(rows.len());
                $reader.skip_records(skipped)?;
                let counts = $reader.read_records(
                    rows.len(),
                    Some(definitions),
                    Some(repetitions),
                    &mut values,
                )?;
                self.values = $stored(values);
                counts
            }};
        }
        let (records, values, levels) = match &mut reader {
            ColumnReader::BoolColumnReader(reader) => read!(reader, Stored::Booleans),
            ColumnReader::Int32ColumnReader(reader) => read!(reader, Stored::Int32),
            ColumnReader::Int64ColumnReader(reader) => read!(reader, Stored::Int64),
            ColumnReader::Int96ColumnReader(reader) => read!(reader, Stored::Int96),
            ColumnReader::FloatColumnReader(reader) => read!(reader, Stored::Floats),
            ColumnReader::DoubleColumnReader(reader) => read!(reader, Stored::Doubles),
            ColumnReader::ByteArrayColumnReader(reader) => read!(reader, Stored::Bytes),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => read!(reader, Stored::Fixed),
        };
        self.starts.clear();
        let mut at = Cursor::default();
        while (values, levels) != (records, records) && (at.level as usize) < levels {
            if self.repetition(at) == 0 {
                self.starts.push(at);
            }
            at.value += u32::from(self.definition(at) == self.chunk.definition);
            at.level += 1;
        }
        if records != rows.len()
            || at.level > 0 && (self.starts.len(), at.value as usize) != (records, values)
        {
            return Err(ParquetError::General("rows are missing".to_owned()));
        }
        (self.rows, self.reader) = (rows, Some(reader));
        Ok(())
    }
}
