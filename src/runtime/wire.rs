//! How lattice nodes are sent between processes, and which worker each key is routed to.

use std::io::Write;

use abomonation::Abomonation;
use timely::bytes::arc::Bytes;
use timely::communication::Push;
use timely::dataflow::channels::pushers::exchange::Distributor;
use timely::dataflow::channels::{ContainerBytes, Message, Stamp};
use timely::{Accountable, ExchangeData};

use crate::model::{Event, Ranked};

const WORD: usize = size_of::<u64>();

/// Rows that a worker's BTG has let through, each with a word for its node.
#[derive(Clone)]
pub struct LatticeWords<R> {
    pub words: Vec<u64>,
    pub events: Vec<Event<R>>,
}

impl<R> Default for LatticeWords<R> {
    fn default() -> Self {
        LatticeWords { words: Vec::new(), events: Vec::new() }
    }
}

impl<R> Accountable for LatticeWords<R> {
    fn record_count(&self) -> i64 {
        self.words.len() as i64
    }
}

impl<R: ExchangeData> ContainerBytes for LatticeWords<R> {
    fn from_bytes(mut bytes: Bytes) -> Self {
        // The handshake has made sure that both ends have one byte order.
        let mut words = bytes.as_chunks::<WORD>().0.iter().map(|&word| u64::from_ne_bytes(word));
        let count = words.next().unwrap_or_default() as usize;
        let words: Vec<u64> = words.take(count).collect();
        bytes.extract_to(WORD * (1 + words.len()));
        LatticeWords { words, events: ContainerBytes::from_bytes(bytes) }
    }

    fn length_in_bytes(&self) -> usize {
        WORD * (1 + self.words.len()) + self.events.length_in_bytes()
    }

    #[allow(unsafe_code)]
    fn into_bytes<W: Write>(&self, writer: &mut W) {
        let count = writer.write_all(&(self.words.len() as u64).to_ne_bytes());
        // SAFETY: `entomb` views the vector's elements as bytes. A `u64` has no padding and owns
        // nothing, so every byte is initialised and none is a pointer.
        let written = count.and_then(|()| unsafe { self.words.entomb(writer) });
        written.expect("timely's buffer has room for length_in_bytes");
        self.events.into_bytes(writer);
    }
}

/// Hashes a key for routing: the key's worker is this value modulo the number of workers. The empty key hashes to 0, so
/// the one result of a job without keys is on worker 0. The writer is on the last worker of process 0.
pub fn route(key: &[u8]) -> u64 {
    crc32fast::hash(key).into()
}

/// The routing value of the result that `event` belongs to. Adding the query's id spreads many queries over the
/// workers.
#[inline]
pub fn home<R: Ranked>(event: &Event<R>) -> u64 {
    route(event.row.key()) + u64::from(event.query)
}

/// Sends each word and its row to the worker of the row's key.
pub struct ByKey;

impl<R: Ranked> Distributor<LatticeWords<R>> for ByKey {
    fn partition<T: Clone, P: Push<Message<T, LatticeWords<R>>>>(
        &mut self,
        all: &mut LatticeWords<R>,
        stamp: &Stamp<T>,
        pushers: &mut [P],
    ) {
        let mut parts = vec![LatticeWords::default(); pushers.len()];
        for (word, event) in all.words.drain(..).zip(all.events.drain(..)) {
            let part = &mut parts[home(&event) as usize % pushers.len()];
            part.words.push(word);
            part.events.push(event);
        }
        let filled = parts.iter_mut().zip(pushers).filter(|(part, _)| !part.words.is_empty());
        for (part, pusher) in filled {
            Message::push_at(part, stamp.clone(), pusher);
        }
    }

    fn flush<T: Clone, P: Push<Message<T, LatticeWords<R>>>>(&mut self, _: &Stamp<T>, _: &mut [P]) {
    }
}
