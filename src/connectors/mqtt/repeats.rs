//! Knows the messages that a broker sends again.
//!
//! A message whose acknowledgement was lost comes again under its packet id. A broker may use an id again as soon as it is
//! acknowledged, so only the last message of an id can come again. A retained message comes with each subscription.

use foldhash::{HashMap, HashSet};
use rumqttc::mqttbytes::v4::Publish;

use crate::connectors::remote::overlap::digest;
use crate::source::messaging::digests::Digests;

/// How many messages back a redelivery is looked for. That is far more than are ever unacknowledged. It is far fewer than
/// the 65,535 after which most brokers use an id again, so an equal reading from the last cycle is not taken for a repeat.
pub const IN_FLIGHT: usize = 8192;

/// A mark is a message's packet id, followed by this many bits of its digest. A retained message has the id 0.
const DIGEST_BITS: u32 = 48;

pub struct Repeats {
    /// For each packet id: its last mark, and the count of the digests after that.
    last: HashMap<u16, (u64, u64)>,
    /// The marks from before this connection, and those of the messages that may come again as retained ones.
    known: HashSet<u64>,
}

fn digest_of(id: u16, message: &Publish) -> u64 {
    digest(&[&id.to_le_bytes(), message.topic.as_bytes()].concat(), &message.payload)
}

fn mark(id: u16, message: &Publish) -> u64 {
    u64::from(id) << DIGEST_BITS | digest_of(id, message) >> (64 - DIGEST_BITS)
}

impl Repeats {
    pub fn of(digests: &Digests) -> Repeats {
        let counted = digests.all().zip(digests.count - digests.len() as u64 + 1..);
        let last = counted.map(|(mark, count)| ((mark >> DIGEST_BITS) as u16, (mark, count)));
        Repeats { last: last.collect(), known: digests.all().collect() }
    }

    pub fn holds(&self, message: &Publish, digests: &Digests) -> bool {
        let id = if message.retain { 0 } else { message.pkid };
        let is_last = |&(last, count): &(u64, u64)| {
            last == mark(id, message) && digests.count - count < IN_FLIGHT as u64
        };
        // Earlier releases stored whole digests.
        let was_stored = || self.known.contains(&digest_of(id, message));
        match message.retain {
            true => self.known.contains(&mark(0, message)) || was_stored(),
            false => message.dup && (self.last.get(&id).is_some_and(is_last) || was_stored()),
        }
    }

    /// Notes a new message. Until the job `is_subscribed`, any message may become the retained one of its topic.
    /// Returns whether a later subscription may bring this message again.
    pub fn note(&mut self, message: &Publish, is_subscribed: bool, digests: &mut Digests) -> bool {
        if !message.retain && message.pkid != 0 {
            let mark = mark(message.pkid, message);
            digests.push(mark);
            self.last.insert(message.pkid, (mark, digests.count));
        }
        let may_be_retained =
            (message.retain || !is_subscribed) && self.known.insert(mark(0, message));
        if may_be_retained {
            digests.push(mark(0, message));
        }
        may_be_retained
    }
}
