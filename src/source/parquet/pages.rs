//! Where the pages of a row group lie, and where it is best cut.

use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parquet::column::page::PageReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

/// A slice has at least this many rows, unless its row group ends. Like all that decides where
/// blocks end, it is part of a checkpoint's position.
const SLICE_ROWS: usize = 60_000;

/// A column of one row group.
pub struct Pages {
    pub dictionary: Range<u64>,
    /// The first row and byte of each page, and then the ends of the last.
    starts: Vec<(usize, u64)>,
}

/// Notes where page headers are read, which the page reader does not tell.
struct Watched {
    file: Arc<File>,
    header: AtomicU64,
}

impl Length for Watched {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for Watched {
    type T = BufReader<Box<dyn Read>>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.header.store(start, Ordering::Relaxed);
        Ok(BufReader::with_capacity(256, Box::new(self.file.get_read(start)?.into_inner())))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.file.get_bytes(start, length)
    }
}

impl Pages {
    pub fn find(file: &Arc<File>, column: &ColumnChunkMetaData, rows: usize) -> Result<Pages> {
        let (start, length) = column.byte_range();
        let end = start.saturating_add(length);
        if end > file.len() {
            return Err(ParquetError::General("a column lies past the end".to_owned()));
        }
        let watched = Arc::new(Watched { file: file.clone(), header: start.into() });
        let mut reader = SerializedPageReader::new(watched.clone(), column, rows, None)?;
        let (mut starts, mut row) = (Vec::new(), 0);
        while let Some(page) = reader.peek_next_page()? {
            let is_flat = column.column_descr().max_rep_level() == 0;
            if !page.is_dict {
                // The first version of pages does not count the rows of lists.
                let Some(count) = page.num_rows.or(page.num_levels.filter(|_| is_flat)) else {
                    return Ok(Pages { dictionary: 0..0, starts: vec![(0, start), (rows, end)] });
                };
                starts.push((row, watched.header.load(Ordering::Relaxed)));
                row += count;
            }
            reader.skip_next_page()?;
        }
        if row != rows {
            return Err(ParquetError::General(format!("a column has {row} of {rows} rows")));
        }
        starts.push((rows, end));
        Ok(Pages { dictionary: start..starts[0].1, starts })
    }

    /// The bytes of the pages that hold `rows`, and the rows before these in the first.
    pub fn holding(&self, rows: &Range<usize>) -> (Range<u64>, usize) {
        let first = self.starts.partition_point(|&(row, _)| row <= rows.start) - 1;
        let end = self.starts.partition_point(|&(row, _)| row < rows.end).max(first);
        (self.starts[first].1..self.starts[end].1, rows.start - self.starts[first].0)
    }
}

/// Where to end the slice that begins at `start`, in a row group of so many `rows`. Dictionaries, and
/// pages that are cut, go into the next slice too, so they are kept to a part of the whole.
pub fn slice_end(columns: &[Pages], start: usize, rows: usize) -> usize {
    let size = |range: Range<u64>| range.end - range.start;
    let bytes =
        |rows: Range<usize>| columns.iter().map(|pages| size(pages.holding(&rows).0)).sum::<u64>();
    let dictionaries: u64 = columns.iter().map(|pages| size(pages.dictionary.clone())).sum();
    let next_page = |after: usize| {
        let next = |pages: &Pages| {
            pages
                .starts
                .get(pages.starts.partition_point(|&(row, _)| row <= after))
                .map(|&(row, _)| row)
        };
        columns.iter().filter_map(next).min()
    };
    std::iter::successors(next_page(start + SLICE_ROWS - 1), |&end| next_page(end))
        .find(|&end| dictionaries + 4 * bytes(end..end) <= bytes(start..end))
        .unwrap_or(rows)
}
