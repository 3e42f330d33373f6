//! `--speed`: replays a recording at a multiple of its own pace.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::{Error, Tick};
use crate::query::scoring::times::row_times;
use crate::source::block::Block;
use crate::source::decoding::table::count_lines;
use crate::source::settings::InputSettings;

/// Rows that are due within this interval are released together.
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

    /// Plans how to release `block`: the length of each piece in bytes, and when it is due after the replay's start.
    pub fn schedule(&mut self, block: &Block) -> Result<Vec<(usize, Duration)>, Error> {
        let (format, demand) = (block.origin.layout.format(), &self.settings.demand);
        if demand.timing.fields(format.is_posts()).is_empty() {
            let advice = "--speed needs the time of each row; name its field with --time";
            return Err(Error::usage(format!("{}: {advice}", block.origin.place)));
        }
        let batch = block.clone().decode(&format.decoder(&self.settings));
        let (times, terminator) = (row_times(&demand.timing, &batch), format.terminator());
        let (mut pieces, mut start, mut due) = (Vec::new(), 0, Duration::ZERO);
        for (row, time) in times.iter().enumerate() {
            let Some(time) = *time else { continue };
            let (_, first) = *self.start.get_or_insert((Instant::now(), time));
            let seconds = ((time - first) as f64 / 1e9 / self.speed).max(0.0);
            let row_due = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            if row_due.saturating_sub(due) > GRAIN {
                // The tweets of one page share a record, which cannot be cut.
                let before = &block.bytes[..batch.cells.offset(row)];
                let cut = memchr::memrchr(terminator, before).map_or(0, |end| end + 1);
                if cut > start {
                    pieces.push((cut - start, due));
                }
                (start, due) = (start.max(cut), row_due);
            }
        }
        pieces.push((block.bytes.len() - start, due));
        Ok(pieces)
    }

    /// The time left until `due`, which counts from the replay's start. `None` if it has passed.
    pub fn remaining(&self, due: Duration) -> Option<Duration> {
        due.checked_sub(self.start?.0.elapsed()).filter(|wait| !wait.is_zero())
    }
}

/// Removes and returns the front of `block`. `length` is measured like `Block::length`, and must end at a record's end.
pub fn split_off_front(block: &mut Block, length: usize) -> Block {
    let rest = block.bytes.split_off(length.min(block.bytes.len()));
    let bytes = std::mem::replace(&mut block.bytes, rest);
    let (first_line, opens) = (block.first_line, std::mem::take(&mut block.opens));
    let (mut table, rows) = (block.table.clone(), length - bytes.len());
    if let Some((front, back)) = table.as_mut().zip(block.table.as_mut()) {
        back.rows.start += rows;
        front.rows.end = back.rows.start;
    }
    block.first_line += if table.is_some() { rows as u64 } else { count_lines(&bytes) };
    let unterminated = block.unterminated && block.bytes.is_empty();
    let (totals, suspects) = (block.totals.clone(), block.suspects.clone());
    let front = Block::new(block.origin.clone(), bytes, first_line);
    Block { opens, table, unterminated, totals, suspects, is_surveyed: block.is_surveyed, ..front }
}
