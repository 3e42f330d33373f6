//! Recognises the messages that an MQTT broker sends again. There are two kinds:
//!
//! - A message whose acknowledgement was lost comes again with the same packet id and the `dup` flag. A broker may
//!   reuse an id as soon as it is acknowledged, so only the last message of each id can come again.
//! - A retained message comes again with each subscription. It is recognised by its topic and payload.

use foldhash::{HashMap, HashSet};
use rumqttc::mqttbytes::v4::Publish;

use crate::connectors::remote::overlap::digest;
use crate::source::messaging::digests::Digests;

/// How many messages back to look for a redelivery. This is far more than are ever unacknowledged. It is also far fewer
/// than 65,535, after which most brokers reuse an id, so an equal reading from the previous cycle of ids is not taken
/// for a repeat.
pub const IN_FLIGHT: usize = 8192;

/// A mark is a message's packet id, followed by this many bits of its digest. A retained message has the id 0.
const DIGEST_BITS: u32 = 48;

pub struct Repeats {
    /// For each packet id: the mark of its last message, and `Digests::count` just after that mark was added.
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
        // A checkpoint may hold whole digests instead of marks.
        let was_stored = || self.known.contains(&digest_of(id, message));
        match message.retain {
            true => self.known.contains(&mark(0, message)) || was_stored(),
            false => message.dup && (self.last.get(&id).is_some_and(is_last) || was_stored()),
        }
    }

    /// Remembers a new message, and returns whether a later subscription may bring it again. Until the subscription at
    /// QoS 1 is granted (`is_subscribed`), that is true of any message, since it may have become its topic's retained
    /// message.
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
