//! Reads the times of finished inputs ahead of the job, to learn the lateness that covers them.

use std::io::{Seek, SeekFrom};

use super::input::Input;
use super::pieces::read_again;
use crate::model::{EARLIEST, Error, Passes, Tick};
use crate::query::scoring::times::{local_times, row_times};
use crate::source::delivery::{DeliverySender, Reading, Stop};

/// Returns the most by which any row's time lags behind that of an earlier row, and the total size of the blocks read.
///
/// A read error just ends the survey of that input. The job reports the error when it gets there.
pub fn survey(
    inputs: &[Input],
    reading: &Reading,
    sender: &DeliverySender,
) -> Result<(Tick, u64), Stop> {
    // Standard input may be a redirected file, which must be rewound afterwards.
    let handle = same_file::Handle::stdin().ok().filter(|_| inputs.contains(&Input::Stdin));
    let mut stdin = handle.as_ref().map(|handle| handle.as_file());
    let unwound =
        |error| Error::io(format!("cannot read standard input twice: {error}; pass --lateness"));
    let start = stdin.as_mut().map(Seek::stream_position).transpose().map_err(unwound)?;
    let settings = &reading.settings;
    let (mut newest, mut lateness, mut bytes, mut passes) = (EARLIEST, 0, 0, Passes::default());
    for input in inputs {
        let mut decoder = None;
        for block in read_again(input, reading, *input != Input::Stdin) {
            sender.check()?;
            let (size, is_table) = (block.size() as u64, block.table.is_some());
            let decoder =
                decoder.get_or_insert_with(|| block.origin.layout.format().decoder(settings));
            let batch = block.decode(decoder);
            // The job will fail at a damaged part of a table, so later rows must not affect the lateness.
            if is_table && batch.failure.is_some() {
                break;
            }
            bytes += size;
            let mut times = row_times(&settings.demand.timing, &batch);
            for (row, local) in local_times(&settings.demand.timing, &batch, &times) {
                times[row] = Some(passes.next(local, &mut None));
            }
            for time in times.into_iter().flatten() {
                newest = newest.max(time);
                lateness = lateness.max(newest - time);
            }
        }
    }
    if let Some((stdin, start)) = stdin.as_mut().zip(start) {
        stdin.seek(SeekFrom::Start(start)).map_err(unwound)?;
    }
    Ok((lateness, bytes))
}
