//! The channel by which a source delivers what it reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::thread::Thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::block::Block;
use super::layout::Layout;
use super::retention::journal::Journal;

use super::position::Position;
use super::settings::InputSettings;
use crate::model::{Error, ErrorKind, Tick, wall_clock};
use crate::net::health::Health;

/// One message from a source to the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly all are records")]
pub enum Delivery {
    /// Records, and the position after them.
    Records(Block, Position),
    /// The position has changed without any records, as when a followed file is emptied.
    Moved(Position),
    /// All that follows is an unterminated last record, which may still grow. The job takes a checkpoint here and none
    /// afterwards, so that a resumed job reads that record again.
    Tail,
    /// All that the journal holds has been delivered.
    Replayed,
    /// The input has these splits, which hold back the watermark even before their first row.
    Splits(Vec<u32>),
    /// The most by which any row's time lags behind that of an earlier row, as found by reading the times ahead.
    Disorder(Tick),
    /// Something that the user should know.
    Warning(String),
    /// Reading has failed.
    Failure(Error),
    /// Every input has ended.
    End,
    /// A program waits for a report of all rows so far.
    Request(Request),
}

/// What a program asks for when it requests a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Changes,
    Result,
    Checkpoint,
}

/// How one process reads its source.
#[derive(Clone)]
pub struct Reading {
    pub settings: Arc<InputSettings>,

    pub speed: Option<f64>,
    /// Whether to read the times in a first pass, to learn how far out of order they are.
    pub surveys: bool,
    /// Whether the checkpoint has an offset for any split, in any process.
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    pub has_offsets: bool,
    /// Whether to checksum what is read, so that positions can be stored in a checkpoint.
    pub checksums: bool,
    /// How many files may be unpacked at once.
    pub parallelism: usize,
    /// This process's index among the reading processes, and how many of them there are.
    pub share: (usize, usize),
    pub journal: Option<Arc<Journal>>,
    pub health: Arc<Health>,
    /// The layout for a pipe that has no header.
    pub inherited: Option<Arc<Layout>>,
    /// Under `--rebuild`: the position that the old job had reached. Reading ends there.
    pub until: Option<Position>,
}

impl Reading {
    /// The settings for a single pass over finished files, without checkpoints.
    pub fn once(settings: Arc<InputSettings>) -> Reading {
        Reading {
            settings,
            speed: None,
            surveys: false,
            has_offsets: false,
            checksums: false,
            parallelism: 1,
            share: (0, 1),
            journal: None,
            health: Arc::default(),
            inherited: None,
            until: None,
        }
    }
}

/// Why reading stops before the end of the inputs.
pub enum Stop {
    Abandoned,
    /// All up to [`Reading::until`] has been delivered.
    Reached,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Failed(error)
    }
}

/// The sending end of a reader.
#[derive(Clone)]
pub struct DeliverySender {
    pub sender: SyncSender<Delivery>,
    pub consumer: Thread,
    pub abandoned: Arc<AtomicBool>,
    /// Whether the source is connected and has caught up, so that silence means that nothing is there.
    pub is_current: Arc<AtomicBool>,
    /// The stored bytes read so far, for showing progress.
    pub bytes_read: Arc<AtomicU64>,
    journal: Option<Arc<Journal>>,
}

impl DeliverySender {
    /// Waits while the consumer is busy, which is how a slow output slows the source.
    pub fn send(&self, delivery: Delivery) -> Result<(), Stop> {
        self.sender.send(delivery).map_err(|_| Stop::Abandoned)?;
        self.consumer.unpark();
        Ok(())
    }

    /// Writes the delivery to the journal, if there is one, and then sends it. For input that cannot be read again.
    pub fn keep(&self, mut delivery: Delivery) -> Result<(), Stop> {
        let Some(journal) = &self.journal else { return self.send(delivery) };
        // Until the block is delivered, the clock must not take the watermark past its time of arrival.
        let was_current = self.is_current.swap(false, Ordering::SeqCst);
        match &mut delivery {
            Delivery::Records(block, position) => {
                block.received = Some(wall_clock());
                journal.append(Some(block), position)?
            }
            Delivery::Moved(position) => journal.append(None, position)?,
            _ => {}
        }
        self.send(delivery)?;
        self.is_current.store(was_current, Ordering::SeqCst);
        Ok(())
    }

    /// Sends what the journal holds after `position`, and returns the position after that.
    pub fn replay(&self, position: Position) -> Result<Position, Stop> {
        let Some(journal) = &self.journal else { return Ok(position) };
        let mut splits = 1;
        let position = journal.replay(position, |block, position| {
            if position.offsets.len() > splits {
                splits = position.offsets.len();
                let all = position.offsets.keys().map(|&split| split as u32).collect();
                self.send(Delivery::Splits(all))?;
            }
            self.send(match block {
                Some(block) => Delivery::Records(block, position),
                None => Delivery::Moved(position),
            })
        })?;
        self.send(Delivery::Replayed).map(|()| position)
    }

    pub fn check(&self) -> Result<(), Stop> {
        if self.abandoned.load(Ordering::Relaxed) { Err(Stop::Abandoned) } else { Ok(()) }
    }
}

/// The receiving end of a source. Dropping it stops the source at its next step.
pub struct Reader {
    pub deliveries: Receiver<Delivery>,
    abandoned: Arc<AtomicBool>,
    is_current: Arc<AtomicBool>,
    /// Disconnects when the source has finished reading. Set only if `drop` should wait for that.
    ending: Option<Receiver<()>>,
}

impl Reader {
    /// The next delivery, if one is at hand.
    pub fn try_next(&self) -> Option<Delivery> {
        match self.deliveries.try_recv() {
            Ok(delivery) => Some(delivery),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => {
                let message = "the reader panicked; this is a bug in skystream";
                Some(Delivery::Failure(Error::new(ErrorKind::Bug, message)))
            }
        }
    }

    /// Runs `read` on a new thread. With `lingers`, dropping the reader waits up to 300 ms for `read` to return, so
    /// that the source can disconnect from its server cleanly.
    pub fn spawn(
        reading: &Reading,
        bytes_read: Arc<AtomicU64>,
        lingers: bool,
        read: impl FnOnce(&DeliverySender) -> Result<(), Stop> + Send + 'static,
    ) -> Reader {
        let (sender, deliveries) = sync_channel(if reading.parallelism > 1 { 4 } else { 2 });
        let (running, ending) = sync_channel(0);
        let (consumer, journal) = (std::thread::current(), reading.journal.clone());
        let [abandoned, is_current]: [Arc<AtomicBool>; 2] = Default::default();
        let reader = Reader {
            deliveries,
            abandoned: abandoned.clone(),
            is_current: is_current.clone(),
            ending: lingers.then_some(ending),
        };
        let sender =
            DeliverySender { sender, consumer, abandoned, is_current, bytes_read, journal };
        std::thread::spawn(move || {
            let outcome = read(&sender);
            drop(running);
            match outcome {
                Ok(()) | Err(Stop::Reached) => _ = sender.send(Delivery::End),
                Err(Stop::Failed(error)) => _ = sender.send(Delivery::Failure(error)),
                Err(Stop::Abandoned) => {}
            }
        });
        reader
    }

    /// Whether the source is connected and has caught up, so that silence means that there are no new rows.
    pub fn is_current(&self) -> bool {
        self.is_current.load(Ordering::SeqCst)
    }
}

impl From<Receiver<Delivery>> for Reader {
    /// A reader without a thread, for a program that sends the deliveries itself.
    fn from(deliveries: Receiver<Delivery>) -> Reader {
        let is_current = Arc::new(true.into());
        Reader { deliveries, abandoned: Arc::default(), is_current, ending: None }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.abandoned.store(true, Ordering::Relaxed);
        // Dropping the receiver wakes a source that is blocked in `send`.
        self.deliveries = sync_channel(0).1;
        if let Some(ending) = &self.ending {
            let _ = ending.recv_timeout(Duration::from_millis(300));
        }
    }
}
