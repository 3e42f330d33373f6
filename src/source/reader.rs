//! The thread that reads a process's inputs in order, from the start or from a checkpoint.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use super::block::{Block, Origin};
use super::cutter::Cutter;
use super::delivery::{Delivery, DeliverySender, Sources, Stop};
use super::follow::FollowedFile;
use super::input::{Input, Stream, decode};
use super::layout::Layout;
use super::pace::{Pacer, split_off_front};
use super::parquet::file::ParquetFile;
use super::position::{Followed, Position};
use super::unpack::Container;
use super::workbook::file::Workbook;
use crate::model::{Error, ErrorKind, quoted, require};

/// The most blocks that compressed files may be unpacked ahead of their turn, all together.
const BLOCKS_AHEAD: usize = 64;

/// The receiving end of a reader. Dropping it stops the reader at its next step.
pub struct Reader {
    pub deliveries: Receiver<Delivery>,
    abandoned: Arc<AtomicBool>,
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }
}

/// Starts reading after `resume`. The calling thread is unparked for each delivery.
pub fn spawn(sources: Sources, resume: Position, bytes_read: Arc<AtomicU64>) -> Reader {
    let (sender, deliveries) = sync_channel(if sources.parallelism > 1 { 4 } else { 2 });
    let abandoned = Arc::new(AtomicBool::new(false));
    let consumer = std::thread::current();
    let sender = DeliverySender { sender, consumer, abandoned: abandoned.clone(), bytes_read };
    std::thread::spawn(move || {
        let outcome = match &sources.inputs[..] {
            #[cfg(feature = "kafka")]
            [Input::Kafka(topic)] => super::kafka::read(topic, &sources, resume, &sender),
            _ => {
                let pacer = sources.speed.map(|speed| Pacer::new(sources.settings.clone(), speed));
                let (position, resume) = (Position::default(), Some(resume));
                Files { sources: &sources, sender: &sender, pacer, position, resume, origins: None }
                    .read()
            }
        };
        let _ = match outcome {
            Ok(()) => sender.send(Delivery::End),
            Err(Stop::Failed(error)) => sender.send(Delivery::Failure(error)),
            Err(Stop::Abandoned) => Ok(()),
        };
    });
    Reader { deliveries, abandoned }
}

struct Files<'a> {
    sources: &'a Sources,
    sender: &'a DeliverySender,
    pacer: Option<Pacer>,
    position: Position,
    /// The position up to which blocks are only checked, until it is reached.
    resume: Option<Position>,
    /// The origin of the last block as it was read, and with the conventions that were kept.
    origins: Option<[Arc<Origin>; 2]>,
}

type Deliveries = Box<dyn Iterator<Item = Delivery> + Send>;

impl Files<'_> {
    fn read(&mut self) -> Result<(), Stop> {
        let sources = self.sources;
        let (followed, whole) = match sources.inputs.split_last() {
            Some((Input::File(path), earlier)) if sources.follow => (Some(path), earlier),
            _ => (None, &sources.inputs[..]),
        };
        let resumed = self.resume.as_ref().and_then(|resume| resume.followed.clone());
        if resumed.as_ref().is_none_or(|followed| followed.inherited.is_none()) {
            self.read_whole(whole)?;
        }
        let Some(path) = followed else {
            return if self.is_behind() { Err(changed_input().into()) } else { Ok(()) };
        };
        let (mut inode, mut inherited) =
            resumed.map_or((None, None), |followed| (Some(followed.inode), followed.inherited));
        loop {
            // A file that ends before the checkpoint's position has changed, and is not waited for.
            let resuming = Arc::new(AtomicBool::new(self.is_behind()));
            let stop_flags = [self.sender.abandoned.clone(), resuming.clone()];
            let file = FollowedFile::open(path, inode.take(), stop_flags)?;
            if file.is_renamed {
                let warning = "was rotated while the job was down; the old file is read to its end, then the present one, but none between them";
                self.sender.send(Delivery::Warning(format!("{} {warning}", path.display())))?;
            }
            self.position.followed =
                Some(Box::new(Followed { inode: file.inode, inherited: inherited.clone() }));
            let (input, bytes_read) = (Input::File(path.clone()), &self.sender.bytes_read);
            let mut cutter =
                open(&input, Box::new(file), true, sources, inherited.as_ref(), bytes_read)?;
            while let Some(mut block) = cutter.next_block()? {
                // Only its line break says that a followed file's line is finished.
                if block.unterminated && !self.is_behind() {
                    let ended = &block.bytes[..block.bytes.len().saturating_sub(1)];
                    let whole = memchr::memrchr(b'\n', ended).map_or(0, |end| end + 1);
                    let tail = std::mem::take(&mut block.bytes);
                    (block.bytes, block.unterminated) = (tail[..whole].to_vec(), false);
                    let line = quoted(tail[whole..].trim_ascii());
                    self.sender.send(Delivery::Warning(format!("{}: the unfinished line {line} is left out, as the file was rotated or truncated", block.origin.place)))?;
                }
                self.deliver(block)?;
                resuming.store(self.is_behind(), Ordering::Relaxed);
            }
            self.sender.check()?;
            if self.is_behind() {
                return Err(changed_input().into());
            }
            inherited = cutter.layout().cloned().or(inherited);
            // A rotated file goes on as the same input.
            let conventions = std::mem::take(&mut self.position.conventions);
            (self.position, self.resume) = (Position { conventions, ..Position::default() }, None);
        }
    }

    fn is_behind(&self) -> bool {
        self.resume.as_ref().is_some_and(|resume| resume.bytes > self.position.bytes)
    }

    fn read_whole(&mut self, inputs: &[Input]) -> Result<(), Stop> {
        let has_pipe = inputs.iter().any(Input::is_pipe);
        let lookahead = if has_pipe { 1 } else { self.sources.parallelism.min(inputs.len()) };
        let mut started = inputs.iter().map(|input| {
            let bytes_read = self.sender.bytes_read.clone();
            let blocks = deliveries(input.clone(), self.sources.clone(), bytes_read);
            let is_early = lookahead > 1 && input.is_compressed();
            if is_early { read_ahead(blocks, BLOCKS_AHEAD / lookahead) } else { blocks }
        });
        let mut queue: VecDeque<Deliveries> = started.by_ref().take(lookahead).collect();
        while let Some(current) = queue.pop_front() {
            for delivery in current {
                match delivery {
                    Delivery::Records(block, _) => self.deliver(block)?,
                    Delivery::Failure(error) => return Err(error.into()),
                    other => self.sender.send(other)?,
                }
            }
            queue.extend(started.next());
        }
        Ok(())
    }

    fn deliver(&mut self, mut block: Block) -> Result<(), Stop> {
        if let (true, Some(names)) = (block.opens, block.origin.layout.format().columns()) {
            self.note(names.join("\n").as_bytes());
        }
        if let Some(resume) = &self.resume {
            let known =
                (resume.bytes.saturating_sub(self.position.bytes) as usize).min(block.bytes.len());
            let (target, checksum, opens) = (resume.bytes, resume.checksum, block.opens);
            self.note(&split_off_front(&mut block, known).bytes);
            if self.position.bytes < target {
                return self.sender.check();
            }
            if target > 0 && (self.position.bytes, self.position.checksum) != (target, checksum) {
                return Err(changed_input().into());
            }
            self.position.conventions = self.resume.take().unwrap_or_default().conventions;
            block.opens = opens || target > 0;
        }
        self.settle(&mut block);
        let Some(pacer) = &mut self.pacer else { return self.send(block) };
        for (length, due) in pacer.schedule(&block)? {
            while let Some(wait) = self.pacer.as_ref().and_then(|pacer| pacer.remaining(due)) {
                std::thread::sleep(wait.min(Duration::from_millis(100)));
                self.sender.check()?;
            }
            self.send(split_off_front(&mut block, length))?;
        }
        Ok(())
    }

    /// Gives a block the conventions that its input had at its first rows, in whichever run.
    fn settle(&mut self, block: &mut Block) {
        let known = self.origins.take().filter(|[read, _]| {
            let is_same = Arc::ptr_eq(read, &block.origin);
            if !is_same && read.place.input != block.origin.place.input {
                self.position.conventions.clear();
            }
            is_same && !self.position.conventions.is_empty()
        });
        let [read, settled] = known.unwrap_or_else(|| {
            let kept = if block.bytes.is_empty() {
                &mut self.position.conventions.clone()
            } else {
                &mut self.position.conventions
            };
            [block.origin.clone(), block.origin.clone().settled(kept, 0)]
        });
        block.origin = settled.clone();
        self.origins = Some([read, settled]);
    }

    fn send(&mut self, block: Block) -> Result<(), Stop> {
        self.note(&block.bytes);
        self.sender.send(Delivery::Records(block, self.position.clone()))
    }

    fn note(&mut self, bytes: &[u8]) {
        self.position.bytes += bytes.len() as u64;
        if self.sources.checksums {
            let mut checksum = crc32fast::Hasher::new_with_initial(self.position.checksum);
            checksum.update(bytes);
            self.position.checksum = checksum.finalize();
        }
    }
}

fn changed_input() -> Error {
    Error::new(
        ErrorKind::Checkpoint,
        "the input has changed since the checkpoint was written; restore the input, or delete the checkpoint directory to start again",
    )
}

fn open(
    input: &Input,
    stored: Stream,
    live: bool,
    sources: &Sources,
    inherited: Option<&Layout>,
    bytes_read: &Arc<AtomicU64>,
) -> Result<Cutter, Error> {
    let counted = Counted { stored, bytes_read: bytes_read.clone() };
    let text = decode(Box::new(counted), sources.settings.encoding);
    let text = text.map_err(|error| {
        let is_misused = error.kind() == std::io::ErrorKind::Unsupported;
        let kind = if is_misused { ErrorKind::Usage } else { ErrorKind::Io };
        Error::new(kind, format!("cannot read {}: {error}", input.name()))
    })?;
    Cutter::new(text, &input.name(), &input.extension(), live, sources.settings.clone(), inherited)
}

/// An input that has been opened.
enum Opened {
    Text(Cutter),
    Parquet(ParquetFile),
    Workbook(Workbook),
}

impl Opened {
    fn new(input: &Input, sources: &Sources, bytes_read: &Arc<AtomicU64>) -> Result<Opened, Error> {
        let (name, settings) = (input.name(), &sources.settings);
        match input.container() {
            None => open(input, input.open()?, input.is_pipe(), sources, None, bytes_read)
                .map(Opened::Text),
            Some((Container::Parquet, file)) => {
                let advice =
                    "--speed replays text and workbooks; leave it out, or save the file as CSV";
                require(
                    sources.speed.is_none(),
                    format!("{name} is a Parquet file, and {advice}"),
                )?;
                ParquetFile::open(file, &name, settings.clone()).map(Opened::Parquet)
            }
            Some((Container::Workbook, file)) => {
                bytes_read.fetch_add(input.size().unwrap_or(0), Ordering::Relaxed);
                Workbook::open(file, &name, settings).map(Opened::Workbook)
            }
        }
    }

    fn next(&mut self, bytes_read: &AtomicU64) -> Result<Option<Delivery>, Error> {
        let block = match self {
            Opened::Text(cutter) => match cutter.next_block()? {
                None => return Ok(cutter.warning().map(Delivery::Warning)),
                block => block,
            },
            Opened::Parquet(file) => file.next_block(bytes_read)?,
            Opened::Workbook(workbook) => workbook.next_block()?,
        };
        Ok(block.map(|block| Delivery::Records(block, Position::default())))
    }
}

/// The blocks of one input, which is opened at the first call.
fn deliveries(input: Input, sources: Sources, bytes_read: Arc<AtomicU64>) -> Deliveries {
    let (mut opened, mut done) = (None::<Opened>, false);
    let mut next = move || match &mut opened {
        Some(opened) => opened.next(&bytes_read),
        None => opened.insert(Opened::new(&input, &sources, &bytes_read)?).next(&bytes_read),
    };
    Box::new(std::iter::from_fn(move || {
        let delivery =
            if done { None } else { next().unwrap_or_else(|error| Some(Delivery::Failure(error))) };
        done = !matches!(delivery, Some(Delivery::Records(..)));
        delivery
    }))
}

fn read_ahead(mut deliveries: Deliveries, blocks: usize) -> Deliveries {
    let (sender, receiver) = sync_channel(blocks.max(2));
    std::thread::spawn(move || deliveries.try_for_each(|delivery| sender.send(delivery).ok()));
    Box::new(receiver.into_iter())
}

struct Counted {
    stored: Stream,
    bytes_read: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.stored.read(buffer)?;
        self.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}
