//! What a job asks of the place that its rows come from.

use std::sync::atomic::AtomicU64;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError};

use super::delivery::{Delivery, DeliverySender, Reader, Reading, Stop};
use super::files::input::Input;
use super::position::Position;
use crate::model::Error;

/// Hears the position of each partition in a checkpoint that has been written.
pub type Listener = Box<dyn Fn(&[Position]) + Send>;

/// How long a source goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// All its rows are there, and can be read twice.
    Finished,
    /// It ends, at a time of its own.
    Open,
    Endless,
}

/// What tells a source from another of its kind. Checkpoints and journals store it.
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

    /// Has a thread do so, after what the journal holds. The calling thread is unparked for each delivery.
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

    /// Whether what it gives cannot be read again, so that it [keeps](DeliverySender::keep) that.
    fn needs_journal(&self) -> bool {
        false
    }

    /// Whether it can give all rows up to a `position` again, for [`Reading::until`]. Without one: up to any.
    fn can_read_again(&self, _position: Option<&Position>) -> bool {
        false
    }

    fn lifetime(&self) -> Lifetime;

    /// The files and pipes that it reads.
    fn inputs(&self) -> &[Input] {
        &[]
    }

    /// Whether any number of processes can share it, split by split.
    fn has_splits(&self) -> bool {
        false
    }

    /// What a checkpoint must share with it, where positions cannot tell.
    fn identity(&self) -> Option<Identity> {
        None
    }

    /// What is to hear that a checkpoint covers a place.
    fn listener(&self) -> Result<Option<Listener>, Error> {
        Ok(None)
    }
}

/// What a program delivers itself.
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
