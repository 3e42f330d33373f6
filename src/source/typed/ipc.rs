//! Arrow IPC, which Feather is: as a file, or as a stream that was saved.

use std::fs::File;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::ArrowError;

use super::part::{FileParts, Part};

pub fn open(file: File, is_stream: bool) -> Result<FileParts, ArrowError> {
    let batches: Box<dyn RecordBatchReader + Send> = match is_stream {
        true => Box::new(StreamReader::try_new_buffered(file, None)?),
        false => Box::new(FileReader::try_new_buffered(file, None)?),
    };
    let size = |column: &ArrayRef| column.to_data().get_slice_memory_size().ok();
    let part = move |batch: RecordBatch| Part {
        rows: batch.num_rows(),
        bytes: batch.columns().iter().filter_map(size).sum::<usize>() as u64,
        load: Box::new(move |column| Ok(batch.column(column).clone())),
    };
    let schema = batches.schema();
    let parts = batches.map(move |batch| batch.map(part).map_err(|error| error.to_string()));
    Ok((schema, Box::new(parts)))
}
