//! `--speed`: replays a recording at a multiple of its own pace.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batch::Parser;
use super::block::Block;
use super::cutter::count_lines;
use super::schema::Schema;
use crate::model::{Error, Tick};

/// Rows that are due within this of each other are released together.
const GRAIN: Duration = Duration::from_millis(2);

pub struct Pacer {
    schema: Arc<Schema>,
    parser: Parser,
    speed: f64,
    /// When the replay began, and the time of its first row.
    start: Option<(Instant, Tick)>,
}

impl Pacer {
    pub fn new(schema: Arc<Schema>, speed: f64) -> Pacer {
        Pacer { parser: Parser::new(schema.clone()), schema, speed, start: None }
    }

    /// The lengths into which to cut `block`, each with the time after the start that it is due.
    pub fn schedule(&mut self, block: &Block) -> Result<Vec<(usize, Duration)>, Error> {
        if self.schema.time_fields(block.origin.layout.is_tweets()).is_empty() {
            return Err(Error::usage(format!(
                "{}: --speed needs the time of each row; name its field with --time",
                block.origin.name
            )));
        }
        let batch = self.parser.split(block.clone());
        let terminator = block.origin.layout.terminator();
        let (mut pieces, mut start, mut due) = (Vec::new(), 0, Duration::ZERO);
        for (row, time) in
            batch.times.iter().enumerate().filter_map(|(row, time)| Some((row, (*time)?)))
        {
            let (_, first) = *self.start.get_or_insert((Instant::now(), time));
            let row_due =
                Duration::try_from_secs_f64(((time - first) as f64 / 1e9 / self.speed).max(0.0))
                    .unwrap_or(Duration::MAX);
            if row_due.saturating_sub(due) > GRAIN {
                // The tweets of one page share a record, which cannot be cut.
                let cut = memchr::memrchr(terminator, &block.bytes[..batch.offset(row)])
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
