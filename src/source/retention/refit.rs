//! Adapts stored blocks to a job that reads other fields than the job that stored them.
//!
//! Per-field conventions are indexed by the field's position in the job, so they must be detected again.

use std::sync::Arc;

use crate::model::{Content, Conventions};
use crate::source::block::{Block, Origin};
use crate::source::cutting::conventions::of_batch;
use crate::source::settings::InputSettings;

pub struct Refitter {
    settings: Arc<InputSettings>,
    /// Pairs of an origin as it was stored, and the same origin with conventions for this job's fields.
    origins: Vec<[Arc<Origin>; 2]>,
}

impl Refitter {
    pub fn new(settings: Arc<InputSettings>) -> Refitter {
        Refitter { settings, origins: Vec::new() }
    }

    pub fn refit(&mut self, block: &mut Block) {
        if !std::mem::take(&mut block.is_foreign) {
            return;
        }
        if self.settings.demand.retracting_field().is_none() {
            let retractions =
                block.envelopes.iter_mut().filter(|own| own.content == Content::Retraction);
            retractions.for_each(|envelope| envelope.content = Content::Tombstone);
        }
        let is_same = |[stored, _]: &&[Arc<Origin>; 2]| {
            stored.layout_id == block.origin.layout_id && stored.place == block.origin.place
        };
        if let Some([_, settled]) = self.origins.iter().rev().find(is_same) {
            block.origin = settled.clone();
        } else {
            let [stored, settled] = [block.origin.clone(), self.settle(block)];
            (block.origin, block.opens) = (settled.clone(), true);
            if block.size() > 0 {
                self.origins.push([stored, settled]);
            }
        }
        if let Some(slice) = &mut block.table {
            slice.spelling = block.origin.layout.format().spelling(&self.settings.spelling);
        }
    }

    /// The origin of `block`, with the per-field conventions detected again from the block's rows.
    fn settle(&self, block: &Block) -> Arc<Origin> {
        let mut origin = Origin::clone(&block.origin);
        origin.layout.conventions_mut().forget_fields();
        let decoder = origin.layout.format().decoder(&self.settings);
        let mut sample = Block { origin: Arc::new(origin.clone()), ..block.clone() };
        sample.locate(&self.settings.demand);
        let Conventions { letters, holds, .. } =
            of_batch(&sample.decode(&decoder), &[], false, &self.settings);
        let own = origin.layout.conventions_mut();
        (own.letters, own.holds) = (letters, holds);
        Arc::new(Origin { layout_id: origin.layout.id(), ..origin })
    }
}
