//! `--speed`: replays a recording at a multiple of its own pace.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::block::Block;
use super::settings::InputSettings;
use super::table::count_lines;
use crate::model::{Error, Tick};
use crate::query::scored::row_times;

/// Rows that are due within this of each other are released together.
const GRAIN: Duration = Duration::from_millis(2);

pub struct Pacer {
    settings: Arc<InputSettings>,

    speed: f64,
    /// When the replay began, and the time of its first row.
    start: Option<(Instant, Tick)>,
}

impl Pacer {
    pub fn new(settings: Arc<InputSettings>, speed: f64) -> Pacer {
        Pacer { settings, speed, start: None }
    }

    /// The lengths into which to cut `block`, each with the time after the start that it is due.
    pub fn schedule(&mut self, block: &Block) -> Result<Vec<(usize, Duration)>, Error> {
        let (format, schema) = (block.origin.layout.format(), &self.settings.schema);
        if schema.time_fields(format.is_tweets()).is_empty() {
            return Err(Error::usage(format!(
                "{}: --speed needs the time of each row; name its field with --time",
                block.origin.place
            )));
        }
        let batch = block.clone().decode(&format.decoder(&self.settings));
        let (times, terminator) = (row_times(schema, &batch), format.terminator());
        let (mut pieces, mut start, mut due) = (Vec::new(), 0, Duration::ZERO);
        for (row, time) in times.iter().enumerate().filter_map(|(row, time)| Some((row, (*time)?)))
        {
            let (_, first) = *self.start.get_or_insert((Instant::now(), time));
            let row_due =
                Duration::try_from_secs_f64(((time - first) as f64 / 1e9 / self.speed).max(0.0))
                    .unwrap_or(Duration::MAX);
            if row_due.saturating_sub(due) > GRAIN {
                // The tweets of one page share a record, which cannot be cut.
                let cut = memchr::memrchr(terminator, &block.bytes[..batch.cells.offset(row)])
                    .map_or(0, |end| end + 1);
                pieces
                    .extend((cut > start).then(|| (cut - std::mem::replace(&mut start, cut), due)));
                due = row_due;
            }
        }
        pieces.push((block.bytes.len() - start, due));
        Ok(pieces)
    }

    /// How long until something is due.
    pub fn remaining(&self, due: Duration) -> Duration {
        self.start.map_or(Duration::ZERO, |(start, _)| due.saturating_sub(start.elapsed()))
    }
}

/// Cuts the first `length` bytes, which must be whole records, off `block`.
pub fn split_off_front(block: &mut Block, length: usize) -> Block {
    let rest = block.bytes.split_off(length);
    let bytes = std::mem::replace(&mut block.bytes, rest);
    let (first_line, opens) = (block.first_line, std::mem::take(&mut block.opens));
    block.first_line += count_lines(&bytes);
    Block {
        origin: block.origin.clone(),
        bytes,
        first_line,
        opens,
        unterminated: block.unterminated && block.bytes.is_empty(),
        ..*block
    }
}
