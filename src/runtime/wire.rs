//! Lattice words on the wire.
//!
//! This is the only module that uses abomonation, and only to write. Its `decode` is unsound
//! (RUSTSEC-2021-0120) and its `encode` puts a vector's pointer on the wire, so the words go as a
//! count followed by `entomb`, and are read back in safe code.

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

/// Which worker holds a key. The checksum of no bytes is 0, so a job without keys stays with the
/// writer.
pub fn route(key: &[u8]) -> u64 {
    crc32fast::hash(key).into()
}

/// Which worker holds the result that an event is for.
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
