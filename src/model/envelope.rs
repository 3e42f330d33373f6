//! What a message has besides its value: an offset, a timestamp, a key and a topic.

use bincode::Options;
use serde::{Deserialize, Serialize};

use super::column::Span;

/// One message of a block. Journals store the field names, so do not rename them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// Where the message's lines start in the block. A message has one line, or one for each element if it is an
    /// array.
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

/// What a `--latest-by` row needs, besides its record, to be parsed again. The row keeps this as its last text.
#[derive(Default, Serialize, Deserialize)]
pub struct Provenance {
    pub is_retraction: bool,
    pub envelope: Option<Envelope>,
    /// The name of its file. Empty for a live input.
    pub input: String,
}

impl Provenance {
    /// The first byte of the encoded text. It never occurs in UTF-8, and never starts a selected value.
    const MARK: u8 = 0xf9;

    pub fn to_text(&self) -> Vec<u8> {
        let mut text = vec![Self::MARK];
        // Writing to memory cannot fail.
        let _ = bincode::options().serialize_into(&mut text, self);
        text
    }

    pub fn from_text(text: &[u8]) -> Option<Provenance> {
        bincode::options().deserialize(text.strip_prefix(&[Self::MARK])?).ok()
    }
}
