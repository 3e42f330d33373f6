//! State that an operator copies in bulk, so that a checkpoint does not hold the job up. The thread that writes the
//! checkpoint turns it into events.

use serde::{Deserialize, Serialize};

use crate::kernel::aggregates::SavedParts;
use crate::model::{
    Cells, Draft, EARLIEST, Event, EventKind, Packer, QueryId, Row, TextCells, Tick,
};
use crate::query::entities::PARTIAL;

#[derive(Clone, Serialize, Deserialize)]
pub enum Bulk {
    /// What the rows of a pool add to its entities.
    Parts(SavedParts),
    Keys(SavedKeys),
    Rows(EventKind, Vec<Row>),
}

/// The slots of a table of `--latest-by` that hold no row.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedKeys {
    keys: TextCells,
    slots: Vec<SavedSlot>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedSlot {
    pub time: Tick,
    pub expires: Tick,
    pub n: u64,
    /// Whether the row has passed the job's `--where`.
    pub is_ranked: bool,
}

impl SavedKeys {
    pub fn new() -> SavedKeys {
        SavedKeys { keys: TextCells::new(1), slots: Vec::new() }
    }

    pub fn push(&mut self, key: &[u8], slot: SavedSlot) {
        self.keys.push(|out| out.extend_from_slice(key));
        self.slots.push(slot);
    }

    fn pack(&self, packer: &mut Packer) {
        for (at, &SavedSlot { time, expires, n, is_ranked }) in self.slots.iter().enumerate() {
            let scores = if is_ranked { &[PARTIAL][..] } else { &[] };
            let draft = Draft { n, time, joins: EARLIEST, expires, scores, ..Draft::BLANK };
            packer.push(&draft, &[], [&[], &[], self.keys.text(at, 0)], []);
        }
    }
}

impl Bulk {
    /// Adds the events that rebuild this state of a `query`.
    pub fn unpack(self, query: QueryId, events: &mut Vec<Event>) {
        let mut add = |kind, pack: &dyn Fn(&mut Packer)| {
            Packer::with(true, |packer| {
                pack(packer);
                events.extend(packer.rows().map(|row| Event { row, kind, query }));
            })
        };
        let SavedParts { reductions, names, live, waiting } = match self {
            Bulk::Keys(keys) => return add(EventKind::Latest, &|packer| keys.pack(packer)),
            Bulk::Rows(kind, rows) => {
                return events.extend(rows.into_iter().map(|row| Event { row, kind, query }));
            }
            Bulk::Parts(parts) => parts,
        };
        for (kind, runs) in [(EventKind::Live, live), (EventKind::Joins, waiting)] {
            for run in runs {
                add(kind, &|packer| {
                    for (at, part) in run.parts.iter().enumerate().skip(run.taken) {
                        let shares = run.shares(at, reductions.len()).zip(&reductions);
                        let partials =
                            Vec::from_iter(shares.map(|(share, &own)| share.to_partial(own)));
                        let [key, id] = [0, 1].map(|field| names.text(part.slot as usize, field));
                        let (n, joins, expires) =
                            (part.n, run.joins.get(at).copied().unwrap_or(EARLIEST), part.expires);
                        let draft = Draft { n, joins, expires, scores: &[PARTIAL], ..Draft::BLANK };
                        packer.push(
                            &draft,
                            &[],
                            [key, id, &[]].into_iter().chain(partials.iter().map(Vec::as_slice)),
                            [],
                        );
                    }
                });
            }
        }
    }
}
