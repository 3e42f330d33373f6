//! A block: a run of whole records from one input, which one worker decodes into a batch.
//!
//! A text block holds its records as bytes. A block of Parquet, Arrow or a program's table holds a slice of that table
//! instead. Every block points to an `Origin`, which has the layout needed to decode it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::format::Decoder;
use super::layout::Layout;
use super::messaging::messages;
use super::typed::cells::{TableSlice, locate};
use crate::model::Envelope;
use crate::model::{Batch, Conventions, LayoutId, Place, Suspect, Tick};
use crate::query::demand::Demand;
use crate::query::schema::Timing;

/// The assumed size of a typed table's row, in bytes. It lets tables use block sizes, which are set in bytes.
pub const ROW_BYTES: usize = 32;

/// What the blocks of one input share: the input's name and its layout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub place: Place,
    pub layout: Layout,
    pub layout_id: LayoutId,

    /// Whether the input can fall silent without having ended, as a pipe or a followed file can.
    pub live: bool,
}

impl Origin {
    /// Returns this origin with the conventions stored in `kept` for `split`. If there are none yet, stores its own.
    ///
    /// A resumed job may see different first rows, and must still read values as the earlier run did. If the stored
    /// conventions say nothing about individual fields (see `forget_fields`), this origin supplies that part.
    pub fn settled(
        self: Arc<Origin>,
        kept: &mut BTreeMap<u32, Arc<Conventions>>,
        split: u32,
    ) -> Arc<Origin> {
        let mut layout = self.layout.clone();
        let own = layout.conventions_mut();
        let kept = kept.entry(split).or_insert_with(|| Arc::new(own.clone()));
        if kept.letters.is_empty() {
            let Conventions { letters, holds, .. } = own.clone();
            *kept = Arc::new(Conventions { letters, holds, ..Conventions::clone(kept) });
        }
        *own = Conventions::clone(kept);
        Arc::new(Origin { layout_id: layout.id(), layout, ..Origin::clone(&self) })
    }
}

/// Whole records of one input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub origin: Arc<Origin>,
    /// Each record ends with a terminator, the last one too.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The rows of a typed table, in place of records.
    #[serde(skip)]
    pub table: Option<Box<TableSlice>>,
    pub first_line: u64,
    /// Whether the input ended within the last record, which may therefore be cut off.
    pub unterminated: bool,
    /// Whether this is the first block that this run has read from the input.
    pub opens: bool,
    /// The Kafka partition, which has a watermark of its own. It is 0 for every other source.
    pub split: u32,
    /// The time of every row, where rows are timed by their arrival.
    pub arrival: Option<Tick>,
    /// The metadata of each message in the block, for Kafka and every other source that uses `Partition`.
    ///
    /// One message can span several lines, for example when it is a JSON array. Empty for files and pipes.
    pub envelopes: Vec<Envelope>,
    /// The first and last line number of each row of totals. The list may include rows of other blocks.
    pub totals: Vec<(u64, u64)>,
    /// The rows that may be totals, but are not certain to be. The list may include rows of other blocks.
    pub suspects: Vec<Suspect>,
    /// The wall-clock time at which the block was read. The journal stores it, so a replay sees the same time.
    pub received: Option<Tick>,
    /// Whether the block's times were read ahead (`files/disorder.rs`), so that the job's lateness covers its rows.
    pub is_surveyed: bool,
    /// Whether the text is known to contain no word, so that the search for labels such as `Total` can be skipped.
    #[serde(skip)]
    pub is_wordless: bool,
    /// Whether the block was stored by a job that read other fields. `Refitter` must then redo its conventions.
    #[serde(skip)]
    pub is_foreign: bool,
    pub replay: Replay,
    /// For replayed rows of `--latest-by`: where each record starts in the block, and the row's original number.
    pub numbers: Vec<(u32, u64)>,
}

/// Whether a block repeats input that the job has already read, and if so, how its rows are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Replay {
    No,
    /// The rows are numbered consecutively, after those of the previous replayed block.
    InOrder,
    /// Each row takes its number from `Block::numbers`.
    Scattered,
}

impl Block {
    /// A block of whole records with no special properties: it has no messages, and is not its input's first block.
    pub fn new(origin: Arc<Origin>, bytes: Vec<u8>, first_line: u64) -> Block {
        Block {
            origin,
            bytes,
            table: None,
            first_line,
            unterminated: false,
            opens: false,
            split: 0,
            arrival: None,
            envelopes: Vec::new(),
            totals: Vec::new(),
            suspects: Vec::new(),
            received: None,
            is_surveyed: false,
            is_wordless: false,
            is_foreign: false,
            replay: Replay::No,
            numbers: Vec::new(),
        }
    }

    /// Whether the rows take their times from a field, in a job with this `timing`.
    pub fn has_times(&self, timing: &Timing) -> bool {
        !timing.fields(self.origin.layout.format().is_posts()).is_empty()
    }

    /// The size in bytes. For a slice of a typed table, this is an estimate from the number of rows.
    pub fn size(&self) -> usize {
        self.table.as_ref().map_or(self.bytes.len(), |slice| ROW_BYTES * slice.rows.len())
    }

    /// How far the block advances `Position::bytes`: one for each byte, plus one for each row of a typed table.
    pub fn length(&self) -> usize {
        self.bytes.len() + self.table.as_ref().map_or(0, |slice| slice.rows.len())
    }

    /// Finds the fields of another `demand` in the block's typed table. Does nothing to a text block.
    pub fn locate(&mut self, demand: &Demand) {
        if let Some(slice) = &mut self.table {
            slice.fields = locate(&*slice.table, demand, &self.origin.place.input);
        }
    }

    /// Decodes the block into a batch, and marks its totals. `decoder` must have been made from the block's layout.
    pub fn decode(mut self, decoder: &Decoder) -> Batch {
        let is_text_table = matches!(self.origin.layout, Layout::Csv(_) | Layout::Sheet(_));
        let blanked = if is_text_table { self.blank_totals() } else { 0 };
        let start = Place { line: Some(self.first_line), ..self.origin.place.clone() };
        let mut batch = match self.table {
            Some(slice) => slice.decode(start),
            None => decoder(self.bytes, start, self.unterminated),
        };
        messages::open(self.envelopes, &mut batch);
        if !self.numbers.is_empty() {
            let number = |row| {
                let offset = batch.cells.offset(row) as u32;
                self.numbers[self.numbers.partition_point(|&(start, _)| start <= offset) - 1].1
            };
            batch.numbers = (0..batch.counts.rows as usize).map(number).collect();
        }
        // A program identifies its rows by number, so its totals are marked and stay in the batch as rows.
        let totals = if is_text_table { &[][..] } else { &self.totals };
        if !totals.is_empty() || !self.suspects.is_empty() {
            let line_of = |suspect: &Suspect| suspect.error.place().and_then(|place| place.line);
            for row in 0..batch.counts.rows as usize {
                let line = batch.cells.place(row).line;
                if totals.binary_search_by_key(&line, |total| Some(total.0)).is_ok() {
                    batch.totals.push(row);
                } else if let Ok(at) = self.suspects.binary_search_by_key(&line, line_of) {
                    batch.suspects.push((row, self.suspects[at].clone()));
                }
            }
            batch.suspects.sort_by_key(|&(row, _)| row);
        }
        batch.counts.totals = blanked + batch.totals.len() as u64;
        let (layout, is_live) = (self.origin.layout_id, self.origin.live);
        Batch { layout, is_live, arrival: self.arrival, ..batch }
    }

    /// Overwrites each row of totals with spaces, which keeps all offsets and line numbers. Returns how many rows.
    fn blank_totals(&mut self) -> u64 {
        if self.totals.is_empty() {
            return 0;
        }
        self.totals.sort_unstable();
        let (mut totals, mut count) = (self.totals.iter().peekable(), 0);
        let lines = self.bytes.split_inclusive_mut(|&byte| byte == b'\n');
        for (line, number) in lines.zip(self.first_line..) {
            while totals.next_if(|(_, last)| *last < number).is_some() {}
            if let Some((first, _)) = totals.peek().filter(|(first, _)| *first <= number) {
                count += u64::from(*first == number);
                line.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            }
        }
        count
    }
}
