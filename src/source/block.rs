//! A run of whole records.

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

/// A row of a table is taken to be this long.
pub const ROW_BYTES: usize = 32;

/// One input, once its form is known.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub place: Place,
    pub layout: Layout,
    pub layout_id: LayoutId,

    /// Whether it can fall silent without having ended.
    pub live: bool,
}

impl Origin {
    /// The same input, with the conventions that were `kept` for it, or else keeping its own.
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
    /// Whether this is the first block that this run has read of its input.
    pub opens: bool,
    /// The Kafka partition, which has a watermark of its own; 0 for other inputs.
    pub split: u32,
    /// The time of every row, where rows are timed by their arrival.
    pub arrival: Option<Tick>,
    /// The Kafka message of each line; empty for other inputs.
    pub envelopes: Vec<Envelope>,
    /// The first and the last line of each row of totals. Some may lie in other blocks.
    pub totals: Vec<(u64, u64)>,
    /// The rows that may be totals. Some may lie in other blocks.
    pub suspects: Vec<Suspect>,
    /// When this machine read it. A journal keeps this, so that it is the same after a crash.
    pub received: Option<Tick>,
    /// Whether the job's lateness is known to cover its rows.
    pub is_surveyed: bool,
    /// Whether its text is known to have no word, and so no label of a total.
    #[serde(skip)]
    pub is_wordless: bool,
    /// Whether a job with other fields has read it, so that its conventions must be settled again.
    #[serde(skip)]
    pub is_foreign: bool,
    pub replay: Replay,
    /// For latest rows that are read again: where each record starts, and its row's number.
    pub numbers: Vec<(u32, u64)>,
}

/// Whether a block is history, which the job has had before, and how its rows are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Replay {
    No,
    /// Its rows follow those of the last block that was replayed.
    InOrder,
    /// Each row has its own number.
    Scattered,
}

impl Block {
    /// Whole records, in the middle of an input without messages.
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

    /// Whether its rows have times of their own, in a job with this `timing`.
    pub fn has_times(&self, timing: &Timing) -> bool {
        !timing.fields(self.origin.layout.format().is_posts()).is_empty()
    }

    /// Its bytes, or about as many as its rows of a table would be.
    pub fn size(&self) -> usize {
        self.table.as_ref().map_or(self.bytes.len(), |slice| ROW_BYTES * slice.rows.len())
    }

    /// What it adds to a position: its bytes, and then its rows of a table.
    pub fn length(&self) -> usize {
        self.bytes.len() + self.table.as_ref().map_or(0, |slice| slice.rows.len())
    }

    /// Has a slice of a table give the fields of another `demand`.
    pub fn locate(&mut self, demand: &Demand) {
        if let Some(slice) = &mut self.table {
            slice.fields = locate(&*slice.table, demand, &self.origin.place.input);
        }
    }

    /// `decoder` must be that of the block's layout.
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
        // A program finds its rows by their numbers, so its totals keep theirs.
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

    /// Makes blank lines of its totals, so that all else keeps its place, and counts them.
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
