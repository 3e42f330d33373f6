//! The `Source` trait, which a job uses to read files, servers and a program's rows alike.

use std::sync::atomic::AtomicU64;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError};

use super::delivery::{Delivery, DeliverySender, Reader, Reading, Stop};
use super::files::input::Input;
use super::position::Position;
use crate::model::Error;

/// Called after a checkpoint has been written, with the position of each partition in it.
pub type Listener = Box<dyn Fn(&[Position]) + Send>;

/// How long a source goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// All rows exist already, and can be read twice.
    Finished,
    /// The source ends at some point, as a pipe does.
    Open,
    Endless,
}

/// What distinguishes a source from others of its kind. Checkpoints and journals store it.
pub struct Identity {
    pub name: &'static str,
    pub value: String,
    /// The value that earlier releases stored, where that differs.
    pub earlier: Option<String>,
}

/// Files and pipes, a server, a topic, or the rows of a program.
pub trait Source: Send + Sync + 'static {
    /// Delivers what follows `position`, each block with the position after it.
    fn read(
        &self,
        reading: &Reading,
        position: Position,
        sender: &DeliverySender,
    ) -> Result<(), Stop>;

    /// Starts a thread that replays the journal and then calls `read`. Each delivery unparks the calling thread.
    fn open(
        self: Arc<Self>,
        reading: Reading,
        position: Position,
        bytes_read: Arc<AtomicU64>,
    ) -> Reader {
        let lingers = self.needs_journal() && self.inputs().is_empty();
        Reader::spawn(&reading.clone(), bytes_read, lingers, move |sender| {
            self.read(&reading, sender.replay(position)?, sender)
        })
    }

    /// Whether the source's rows cannot be read again, so that it must send them with `DeliverySender::keep`.
    fn needs_journal(&self) -> bool {
        false
    }

    /// Whether the source can deliver all rows up to `position` again, for `Reading::until`. With `None`, whether it
    /// can do so for every position.
    fn can_read_again(&self, _position: Option<&Position>) -> bool {
        false
    }

    fn lifetime(&self) -> Lifetime;

    /// The files and pipes that it reads.
    fn inputs(&self) -> &[Input] {
        &[]
    }

    /// Whether several processes can share the source, each reading some of its splits.
    fn has_splits(&self) -> bool {
        false
    }

    /// What must match between this source and a checkpoint, if positions alone cannot show that the source changed.
    fn identity(&self) -> Option<Identity> {
        None
    }

    /// A callback for each written checkpoint, if the source needs to know what has been saved.
    fn listener(&self) -> Result<Option<Listener>, Error> {
        Ok(None)
    }
}

/// The source of a job whose rows a program sends itself.
#[derive(Default)]
pub struct Given(pub Mutex<Option<Receiver<Delivery>>>);

impl Source for Given {
    /// The program does the reading.
    fn read(&self, _: &Reading, _: Position, _: &DeliverySender) -> Result<(), Stop> {
        Ok(())
    }

    fn open(self: Arc<Self>, _: Reading, _: Position, _: Arc<AtomicU64>) -> Reader {
        let deliveries = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        deliveries.unwrap_or_else(|| std::sync::mpsc::channel().1).into()
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Open
    }
}
