//! State that an operator copies in bulk, so that a checkpoint does not hold the job up. The thread that writes the
//! checkpoint turns it into events.

use serde::{Deserialize, Serialize};

use crate::kernel::accumulator::Reduction;
use crate::kernel::aggregates::SavedParts;
use crate::kernel::partials::Partials;
use crate::model::{
    Cells, Draft, EARLIEST, Event, EventKind, Packer, QueryId, Row, TextCells, Tick, Value,
};
use crate::query::scoring::entities::PARTIAL;

const BATCH_KEYS: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub enum Bulk {
    /// What the rows of a pool add to its entities.
    Parts(Box<SavedParts>),
    Keys(Vec<SavedKeys>),
    Rows(EventKind, Vec<Row>),
}

/// A batch of entries from a table of `--latest-by`, each with a key but without a stored row.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedKeys {
    keys: TextCells,
    slots: Vec<SavedSlot>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(C, packed)]
pub struct SavedSlot {
    pub time: Tick,
    pub expires: Tick,
    pub n: u64,
    /// Whether the row has passed the job's `--where`.
    pub is_ranked: bool,
}

impl SavedKeys {
    /// Appends a slot to the last batch, or starts a new batch if that one is full. Batches are small so that they fit
    /// into memory that the job has freed.
    pub fn push(batches: &mut Vec<SavedKeys>, key: &[u8], slot: SavedSlot) {
        if batches.last().is_none_or(|last| last.slots.len() == BATCH_KEYS) {
            batches.push(SavedKeys { keys: TextCells::new(1), slots: Vec::new() });
        }
        if let Some(last) = batches.last_mut() {
            last.keys.push(|out| out.extend_from_slice(key));
            last.slots.push(slot);
        }
    }

    fn pack(&self, packer: &mut Packer) {
        for (at, &SavedSlot { time, expires, n, is_ranked }) in self.slots.iter().enumerate() {
            let scores = if is_ranked { &[PARTIAL][..] } else { &[] };
            let draft = Draft { n, time, joins: EARLIEST, expires, scores, ..Draft::BLANK };
            packer.push(&draft, &[], [&[], &[], self.keys.text(at, 0)], [], []);
        }
    }
}

impl Bulk {
    /// The events that rebuild this state for `query`. They are made lazily, a batch at a time.
    pub fn into_events(self, query: QueryId) -> Box<dyn Iterator<Item = Event>> {
        let packed = move |kind, pack: &dyn Fn(&mut Packer)| {
            Packer::with(true, |packer| {
                pack(packer);
                Vec::from_iter(packer.rows().map(|row| Event { row, kind, query }))
            })
        };
        match self {
            Bulk::Rows(kind, rows) => {
                Box::new(rows.into_iter().map(move |row| Event { row, kind, query }))
            }
            Bulk::Keys(batches) => Box::new(
                batches
                    .into_iter()
                    .flat_map(move |keys| packed(EventKind::Latest, &|packer| keys.pack(packer))),
            ),
            Bulk::Parts(parts) => {
                let SavedParts { reductions, names, live, waiting } = *parts;
                let live = live.into_iter().map(|run| (EventKind::Live, run));
                let runs = live.chain(waiting.into_iter().map(|run| (EventKind::Joins, run)));
                Box::new(runs.flat_map(move |(kind, run)| {
                    packed(kind, &|packer| pack_parts(&run, &reductions, &names, packer))
                }))
            }
        }
    }
}

/// Packs each remaining part of `run` as a row of partial aggregates. `names` has each entity's key and id, by slot.
fn pack_parts(run: &Partials, reductions: &[Reduction], names: &TextCells, packer: &mut Packer) {
    for (at, part) in run.parts.iter().enumerate().skip(run.taken) {
        let shares = run.shares(at, reductions.len()).zip(reductions);
        let partials = Vec::from_iter(shares.map(|(share, &own)| share.to_partial(own)));
        let [key, id] = [0, 1].map(|field| names.text(part.slot as usize, field));
        let (n, expires) = (part.n, part.expires);
        let joins = run.joins.get(at).copied().unwrap_or(EARLIEST);
        let draft = Draft { n, joins, expires, scores: &[PARTIAL], ..Draft::BLANK };
        let values = partials.iter().map(|partial| Value::Text(partial));
        packer.push(&draft, &[], [key, id, &[]], values, []);
    }
}
