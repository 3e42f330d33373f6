//! What a message has besides its value: an offset, a timestamp, a key and a topic.

use serde::{Deserialize, Serialize};

use crate::model::Span;

/// One message of a block. Journals store this by its names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// Where its lines start in the block. It has one, or one for each element of its array.
    pub start: u32,
    pub offset: u64,
    /// Its timestamp.
    pub milliseconds: Option<i64>,
    pub key: String,
    pub topic: String,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Text,
    /// A zero byte and a schema's number, as a schema registry's serializers write.
    Framed,
    /// No value. It is counted and passed over.
    Tombstone,
    /// No value, under `--latest-by _key` or `_topic`. It is a row that only replaces its predecessor.
    Retraction,
    /// A message that holds no row for this job, such as a keep-alive.
    Notice,
    /// A message that the job has had before.
    SentAgain,
}

impl Envelope {
    pub fn lacks_value(&self) -> bool {
        !matches!(self.content, Content::Text | Content::Framed)
    }
}

/// The message in whose line `record` lies.
pub fn envelope_of(envelopes: &[Envelope], record: Span) -> Option<&Envelope> {
    envelopes[..envelopes.partition_point(|envelope| envelope.start <= record.start)].last()
}
