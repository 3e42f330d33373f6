//! Btg words on the wire.
//!
//! This is the only module that uses abomonation, and only to write. Its `decode` is unsound
//! (RUSTSEC-2021-0120) and its `encode` puts a vector's pointer on the wire, so the words go as a
//! count followed by `entomb`, and are read back in safe code.

use std::io::Write;

use abomonation::Abomonation;
use timely::Accountable;
use timely::bytes::arc::Bytes;
use timely::communication::Push;
use timely::dataflow::channels::pushers::exchange::Distributor;
use timely::dataflow::channels::{ContainerBytes, Message, Stamp};

use crate::model::Row;

const WORD: usize = size_of::<u64>();

/// Rows that a worker's lattice has let through. Each has a word, its node, in place of scores.
#[derive(Clone, Default)]
pub struct LatticeWords {
    pub words: Vec<u64>,
    pub rows: Vec<Row>,
}

impl Accountable for LatticeWords {
    fn record_count(&self) -> i64 {
        self.words.len() as i64
    }
}

impl ContainerBytes for LatticeWords {
    fn from_bytes(mut bytes: Bytes) -> LatticeWords {
        // The handshake has made sure that both ends have one byte order.
        let mut words = bytes.as_chunks::<WORD>().0.iter().map(|&word| u64::from_ne_bytes(word));
        let count = words.next().unwrap_or_default() as usize;
        let words: Vec<u64> = words.take(count).collect();
        bytes.extract_to(WORD * (1 + words.len()));
        LatticeWords { words, rows: ContainerBytes::from_bytes(bytes) }
    }

    fn length_in_bytes(&self) -> usize {
        WORD * (1 + self.words.len()) + self.rows.length_in_bytes()
    }

    #[allow(unsafe_code)]
    fn into_bytes<W: Write>(&self, writer: &mut W) {
        let count = writer.write_all(&(self.words.len() as u64).to_ne_bytes());
        // SAFETY: `entomb` views the vector's elements as bytes. A `u64` has no padding and owns
        // nothing, so every byte is initialised and none is a pointer.
        let written = count.and_then(|()| unsafe { self.words.entomb(writer) });
        written.expect("timely's buffer has room for length_in_bytes");
        self.rows.into_bytes(writer);
    }
}

/// Sends each container, whole, to worker 0.
pub struct ToFirstWorker;

impl<C: Default> Distributor<C> for ToFirstWorker {
    fn partition<T: Clone, P: Push<Message<T, C>>>(
        &mut self,
        container: &mut C,
        stamp: &Stamp<T>,
        pushers: &mut [P],
    ) {
        Message::push_at(container, stamp.clone(), &mut pushers[0]);
    }

    fn flush<T: Clone, P: Push<Message<T, C>>>(&mut self, _: &Stamp<T>, _: &mut [P]) {}
}
