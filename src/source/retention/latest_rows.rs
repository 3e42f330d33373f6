//! The rows of the table of `--latest-by`, as blocks that can be read again.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Envelope, LayoutId, Place, Provenance, Ranked, Row, Spelling};
use crate::source::block::{Block, Origin};
use crate::source::layout::Layout;
use crate::source::typed::stored::slice_of;

pub struct LatestBlocks {
    /// In the order of the input.
    rows: VecDeque<Row>,
    layouts: HashMap<LayoutId, Layout>,
    spelling: Spelling,
    /// The origin of the previous block, and the name of the input that its rows came from.
    origin: Option<(Arc<Origin>, String)>,
    /// Whether the rows were stored by a job that read other fields.
    is_foreign: bool,
    /// Whether every row can be replayed. False if the job began to keep whole records only in a later run.
    pub is_whole: bool,
}

fn provenance(row: &Row) -> Provenance {
    row.provenance().unwrap_or_default()
}

impl LatestBlocks {
    pub fn new(
        mut rows: Vec<Row>,
        layouts: &[Layout],
        spelling: &Spelling,
        is_foreign: bool,
    ) -> LatestBlocks {
        let layouts = HashMap::from_iter(layouts.iter().map(|own| (own.id(), own.clone())));
        let mut is_whole = true;
        rows.retain(|row| {
            let own = row.provenance().filter(|_| layouts.contains_key(&row.layout()));
            let has_record = !row.record().is_empty();
            is_whole &= own.as_ref().is_some_and(|own| has_record || own.is_retraction);
            own.is_some_and(|own| has_record || own.is_retraction && own.envelope.is_some())
        });
        rows.sort_by_cached_key(Row::n);
        // A row that deletes all others is copied to every worker, so it appears here more than once.
        rows.dedup_by_key(|row| row.n());
        LatestBlocks {
            rows: rows.into(),
            layouts,
            spelling: spelling.clone(),
            origin: None,
            is_foreign,
            is_whole,
        }
    }

    /// The next block, of about as many bytes as `size` returns. Its `received` is the time of its first row.
    pub fn next(&mut self, size: impl Fn(&Block) -> usize) -> Option<Block> {
        let first = self.rows.front()?;
        let (layout_id, Provenance { input, envelope, .. }) = (first.layout(), provenance(first));
        self.origin.take_if(|(origin, known)| origin.layout_id != layout_id || *known != input);
        let layout = self.layouts.get(&layout_id)?;
        let (origin, _) = self.origin.get_or_insert_with(|| {
            let (live, layout) = (input.is_empty(), layout.clone());
            let place = Place {
                input: if live { "the latest rows".to_owned() } else { input.clone() },
                ..Place::default()
            };
            (Arc::new(Origin { place, layout, layout_id, live }), input.clone())
        });
        let received = Some(first.time()).filter(|&time| time != 0);
        let mut block = Block {
            received,
            is_foreign: self.is_foreign,
            ..Block::new(origin.clone(), Vec::new(), 1)
        };
        let (is_typed, size) = (matches!(layout, Layout::Typed(_)), size(&block));
        let (mut records, mut bytes) = (Vec::new(), 0);
        while let Some(row) = self
            .rows
            .front()
            .filter(|row| row.layout() == layout_id && (bytes == 0 || bytes < size))
        {
            let own = provenance(row);
            if own.input != input || own.envelope.is_some() != envelope.is_some() {
                break;
            }
            let start = if is_typed { records.len() } else { block.bytes.len() } as u32;
            block.numbers.push((start, row.n()));
            block.envelopes.extend(own.envelope.map(|envelope| Envelope { start, ..envelope }));
            match is_typed {
                true => records.push(row.record().to_vec().into()),
                false => block
                    .bytes
                    .extend(row.record().iter().copied().chain([layout.format().terminator()])),
            }
            bytes += row.record().len() + 1;
            self.rows.pop_front();
        }
        Some(Block { table: is_typed.then(|| slice_of(records, layout, &self.spelling)), ..block })
    }
}
