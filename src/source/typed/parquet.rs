//! Reads Parquet. Each row group is split into parts, and each column of a part is decoded only when it is asked for.
//!
//! One surviving row causes all columns of its part to be decoded. Decoding only that row would save little: most of
//! the time goes into unpacking pages, and a part has only a few pages of each column.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::types::{IntervalDayTimeType, IntervalMonthDayNano, IntervalYearMonthType};
use arrow_array::{ArrayRef, IntervalMonthDayNanoArray};
use arrow_schema::{DataType, Fields, IntervalUnit, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask};
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetStatisticsPolicy::SkipAll;
use parquet::file::reader::{ChunkReader, Length};

use super::part::{FileParts, Part};
use super::paths::with_leaves;

/// The approximate limit on a part's unpacked size, over all columns. A page that spans two parts is unpacked twice.
const PART_BYTES: usize = 16 << 20;
const PART_ROWS: usize = 1 << 18;

/// A file that several threads read, each from its own offset, `place`.
#[derive(Clone)]
struct Shared {
    file: Arc<Mutex<File>>,
    length: u64,
    place: u64,
}

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.place))?;
        file.read(buffer).inspect(|&length| self.place += length as u64)
    }
}

impl Length for Shared {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Shared {
    type T = BufReader<Shared>;

    fn get_read(&self, place: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(1 << 10, Shared { place, ..self.clone() }))
    }

    fn get_bytes(&self, place: u64, length: usize) -> Result<Bytes> {
        let mut bytes = Vec::with_capacity(length.min(self.length as usize));
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(place))?;
        match (&mut *file).take(length as u64).read_to_end(&mut bytes)? == length {
            true => Ok(bytes.into()),
            false => Err(ParquetError::EOF("a page lies past its end".to_owned())),
        }
    }
}

struct Columns {
    file: Shared,
    metadata: ArrowReaderMetadata,
    /// The `parquet` crate reads either the months of an interval or the rest. This metadata selects the months.
    months: ArrowReaderMetadata,
}

pub fn open(file: File) -> Result<FileParts> {
    let file = Shared { length: file.metadata()?.len(), file: Arc::new(file.into()), place: 0 };
    let options =
        ArrowReaderOptions::new().with_column_stats_policy(SkipAll).with_size_stats_policy(SkipAll);
    let found = ArrowReaderMetadata::load(&file, options)?;
    let stored = found.metadata().clone();
    let about = stored.file_metadata();
    let rows: i128 = stored.row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
    if rows < about.num_rows().into() {
        let cause = format!("it has {rows} of its {} rows", about.num_rows());
        return Err(ParquetError::General(cause));
    }
    let retyped = |columns: &Fields, mut change: &mut dyn FnMut(&DataType) -> DataType| -> Fields {
        columns.iter().map(|column| with_leaves(column, &mut change)).collect()
    };
    // Spark's INT96 timestamps are in UTC, and can lie beyond the years that 64-bit nanoseconds cover.
    let mut entries = about.key_value_metadata().into_iter().flatten();
    let has_units = entries.any(|entry| entry.key == ARROW_SCHEMA_META_KEY);
    let mut leaves = about.schema_descr().columns().iter().map(|leaf| leaf.physical_type());
    let types = retyped(found.schema().fields(), &mut |kind| match (leaves.next(), kind) {
        (Some(Physical::INT96), &DataType::Timestamp(unit, None)) => DataType::Timestamp(
            if has_units { unit } else { TimeUnit::Microsecond },
            Some("UTC".into()),
        ),
        _ => kind.clone(),
    });
    // Read strings and bytes as views, which do not copy a value for each row that repeats it.
    let read_with = |intervals: IntervalUnit| {
        let columns = retyped(&types, &mut |kind| match kind {
            DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
            DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
            DataType::Interval(_) => DataType::Interval(intervals),
            _ => kind.clone(),
        });
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(columns)));
        ArrowReaderMetadata::try_new(stored.clone(), options)
    };
    let (metadata, months) =
        (read_with(IntervalUnit::DayTime)?, read_with(IntervalUnit::YearMonth)?);
    let schema = Arc::new(Schema::new_with_metadata(types, found.schema().metadata().clone()));
    let columns = Arc::new(Columns { file, metadata, months });
    let parts = (0..stored.num_row_groups()).flat_map(move |index| {
        let (group, columns) = (stored.row_group(index), columns.clone());
        let [rows, unpacked] =
            [group.num_rows(), group.total_byte_size()].map(|count| count.max(0) as usize);
        let row_bytes = (unpacked / rows.max(1)).max(8 * group.num_columns()).max(1);
        let parts = rows.div_ceil((PART_BYTES / row_bytes).clamp(1, PART_ROWS));
        let length = rows.div_ceil(parts.max(1)).max(1);
        let packed: f64 =
            group.columns().iter().map(|column| column.compressed_size() as f64).sum();
        (0..rows).step_by(length).map(move |start| {
            let (own, columns) = (start..rows.min(start + length), columns.clone());
            Ok(Part {
                rows: own.len(),
                bytes: (packed * own.len() as f64 / rows as f64) as u64,
                load: Box::new(move |column| {
                    columns.read(index, own.clone(), column).map_err(|error| error.to_string())
                }),
            })
        })
    });
    Ok((schema, Box::new(parts)))
}

impl Columns {
    fn read(&self, group: usize, rows: Range<usize>, column: usize) -> Result<ArrayRef> {
        let read = |metadata: &ArrowReaderMetadata| -> Result<ArrayRef> {
            let file = self.file.clone();
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone())
                .with_projection(ProjectionMask::roots(metadata.parquet_schema(), [column]))
                .with_row_groups(vec![group])
                .with_batch_size(rows.len());
            let reader = if rows.start > 0 { reader.with_offset(rows.start) } else { reader };
            let lacking = || ParquetError::EOF("it lacks some rows".to_owned());
            Ok(reader.build()?.next().ok_or_else(lacking)??.column(0).clone())
        };
        let values = read(&self.metadata)?;
        if self.metadata.schema().field(column) == self.months.schema().field(column) {
            return Ok(values);
        }
        let nested = || ParquetError::NYI("it has intervals within lists or structs".to_owned());
        let rests = values.as_primitive_opt::<IntervalDayTimeType>().ok_or_else(nested)?;
        let months = read(&self.months)?;
        let pairs = rests.iter().zip(months.as_primitive::<IntervalYearMonthType>());
        let whole = pairs.map(|(rest, months)| {
            let nanoseconds = i64::from(rest?.milliseconds) * 1_000_000;
            Some(IntervalMonthDayNano::new(months?, rest?.days, nanoseconds))
        });
        Ok(Arc::new(IntervalMonthDayNanoArray::from_iter(whole)))
    }
}
