//! Kafka as an input. Each message is one record: JSON, or a line under `--columns`.
//!
//! Offsets live in the checkpoint, so that they and the state agree. A consumer group only hears of them.

pub mod client;
mod group;
mod read;

use self::client::Topic;
use self::group::ConsumerGroup;
use super::delivery::{DeliverySender, Reading, Stop};
use super::position::Position;
use super::transport::{Lifetime, Listener, Source};
use crate::model::Error;

#[derive(Clone)]
pub struct Messages {
    pub topic: Topic,
    /// Whether a job without a checkpoint passes over those that are there.
    pub starts_at_newest: bool,
}

impl Source for Messages {
    fn read(
        &self,
        reading: &Reading,
        position: Position,
        sender: &DeliverySender,
    ) -> Result<(), Stop> {
        // A partition that was added since the checkpoint is read whole.
        read::read(
            (&self.topic, self.starts_at_newest && !reading.has_offsets),
            reading,
            position,
            sender,
        )
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Endless
    }

    fn has_splits(&self) -> bool {
        true
    }

    fn identity(&self) -> Option<(String, String)> {
        Some(("topic".to_owned(), self.topic.name.clone()))
    }

    fn listener(&self) -> Result<Option<Listener>, Error> {
        let listener = |group: ConsumerGroup| -> Listener {
            Box::new(move |positions| {
                group.commit(positions.iter().flat_map(|own| own.offsets.clone()).collect())
            })
        };
        Ok(ConsumerGroup::new(&self.topic)?.map(listener))
    }
}
