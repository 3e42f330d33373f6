//! The source for files and pipes. It reads the inputs in order, from the start or from a checkpoint.
//!
//! A checkpoint's `Position` has the length and checksum of the text read so far. To resume, the reader reads that text
//! again without sending it, and fails if the checksum differs. So a file may grow between runs, but not change:
//!
//! ```text
//! first run    a,b\n1,2\n          sends 1,2
//! second run   a,b\n1,2\n3,4\n     checks 1,2 and sends 3,4
//! or           a,b\n9,2\n3,4\n     fails: the input has changed
//! ```
//!
//! A `Bookmark` saves unpacking and cutting the files that are unchanged on disk. A pipe cannot be read again, so its
//! blocks go through the journal, and a resumed job takes whatever the pipe holds as new rows.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::source::block::{Block, Origin};

use super::disorder::survey;
use super::follow::{FollowedFile, SuccessorHook, next_file};
use super::input::Input;
use super::pace::{Pacer, split_off_front};
use super::pieces::{Piece, changed_input, open_text, pieces, read_ahead};
use super::stored::{are_unchanged, counted};
use crate::model::quoted;
use crate::source::cutting::totals;
use crate::source::delivery::{Delivery, DeliverySender, Reading, Stop};
use crate::source::position::{Bookmark, Finished, Followed, Position, Within};
use crate::source::transport::{Lifetime, Source};

/// The total number of blocks that may be unpacked ahead of their turn, shared among the compressed files.
const BLOCKS_AHEAD: usize = 64;

#[derive(Clone)]
pub struct Files {
    pub inputs: Vec<Input>,
    /// Whether to follow the last input as it grows.
    pub follow: bool,
}

impl Source for Files {
    fn read(
        &self,
        reading: &Reading,
        mut position: Position,
        sender: &DeliverySender,
    ) -> Result<(), Stop> {
        let go_on = reading.journal.is_some() && self.needs_journal();
        // Rows that are timed by arrival have no backlog to catch up on. Mark the source as current at once, so that
        // rows from the journal expire even if the pipe stays silent.
        if let Some(layout) = &position.inherited
            && reading.settings.demand.timing.fields(layout.format().is_posts()).is_empty()
        {
            sender.is_current.store(true, Ordering::Relaxed);
        }
        self.read_on(reading, &mut position, go_on, sender)
    }

    fn needs_journal(&self) -> bool {
        self.inputs.iter().any(Input::is_pipe)
    }

    fn can_read_again(&self, position: Option<&Position>) -> bool {
        let is_rotated = |position: &Position| {
            position
                .followed
                .as_ref()
                .is_some_and(|file| file.inherited.is_some() || !file.successors.is_empty())
        };
        !self.inputs.iter().any(|input| input.is_pipe() || *input == Input::Stdin)
            && position.map_or(!self.follow, |own| !is_rotated(own) && own.rows.is_none())
    }

    fn lifetime(&self) -> Lifetime {
        match self.inputs.iter().any(Input::is_pipe) {
            _ if self.follow => Lifetime::Endless,
            true => Lifetime::Open,
            false => Lifetime::Finished,
        }
    }

    fn inputs(&self) -> &[Input] {
        &self.inputs
    }
}

impl Files {
    /// Reads the input after `position`, and advances `position`.
    ///
    /// With `go_on`, the inputs hold only new rows, as a pipe does. Without it, they start from the beginning, and the
    /// part before `position` is checked and skipped.
    pub fn read_on(
        &self,
        reading: &Reading,
        position: &mut Position,
        go_on: bool,
        sender: &DeliverySender,
    ) -> Result<(), Stop> {
        let (mut files, resume) = (self.clone(), std::mem::take(position));
        let order = files.arrange(&resume.order);
        files.follow &= reading.until.is_none();
        let start = Position {
            order: if reading.checksums { order } else { Arc::default() },
            ..Position::default()
        };
        let surveys = reading.surveys && self.lifetime() == Lifetime::Finished;
        let reading = Reading { surveys, inherited: resume.inherited.clone(), ..reading.clone() };
        let mut pass = Pass {
            reading: &reading,
            sender,
            pacer: reading.speed.map(|speed| Pacer::new(reading.settings.clone(), speed)),
            position: if go_on { resume.clone() } else { start },
            resume: (!go_on).then_some(resume),
            go_on,
            is_followed: files.follow,
            finished: Some(Finished::default()),
            origins: None,
            surveyed: 0,
            sent: Arc::default(),
        };
        let outcome = pass.read(&files);
        *position = pass.position;
        outcome
    }

    /// Sorts the inputs into the checkpoint's `known` order, with new inputs last. Returns the hashes of their names.
    fn arrange(&mut self, known: &[u64]) -> Arc<[u64]> {
        let hash = |input: &Input| twox_hash::XxHash3_64::oneshot(input.name().as_bytes());
        let whole = self.inputs.len() - usize::from(self.follow);
        let places: foldhash::HashMap<u64, usize> = known.iter().copied().zip(0..).collect();
        // If the checkpoint lists an input twice, its place is ambiguous, so keep the given order.
        if places.len() == known.len() {
            self.inputs[..whole].sort_by_cached_key(|input| {
                places.get(&hash(input)).copied().unwrap_or(usize::MAX)
            });
        }
        self.inputs.iter().map(hash).collect()
    }
}

/// The state of one pass over the inputs.
struct Pass<'a> {
    reading: &'a Reading,
    sender: &'a DeliverySender,
    pacer: Option<Pacer>,
    position: Position,
    /// The checkpoint's position, until it is reached. Blocks before it are checksummed but not sent.
    resume: Option<Position>,
    /// Whether the inputs hold only new rows, as a pipe does, so that nothing is skipped.
    go_on: bool,
    is_followed: bool,
    /// The inputs that have ended. `None` once one has ended without a checksum, after which no bookmark is set.
    finished: Option<Finished>,
    /// A cache for `settle`: the last block's origin as it was read, and with the stored conventions applied.
    origins: Option<[Arc<Origin>; 2]>,
    /// How many more bytes of blocks are covered by the survey of times.
    surveyed: u64,
    /// While a file is followed: the last position that was sent.
    sent: Arc<Mutex<Position>>,
}

impl Pass<'_> {
    fn read(&mut self, files: &Files) -> Result<(), Stop> {
        let reading = self.reading;
        let (followed, whole) = match files.inputs.split_last() {
            Some((Input::File(path), earlier)) if files.follow => (Some(path), earlier),
            _ => (None, &files.inputs[..]),
        };
        // A resumed job keeps the lateness that it has learned.
        if reading.surveys && !self.is_behind() {
            let lateness;
            (lateness, self.surveyed) = survey(&files.inputs, reading, self.sender)?;
            self.sender.send(Delivery::Disorder(lateness))?;
        }
        let resumed = self.resume.as_ref().and_then(|resume| resume.followed.clone());
        let is_rotated = resumed.as_ref().is_some_and(|followed| followed.inherited.is_some());
        if !is_rotated {
            self.read_whole(whole, followed.is_none() && !self.go_on)?;
        }
        match followed {
            Some(path) => self.follow(path, resumed),
            None if is_rotated || self.is_behind() || reading.until.is_some() => {
                Err(changed_input().into())
            }
            None => Ok(()),
        }
    }

    /// Follows `path` through its rotations. `resumed` is the file that the checkpoint was reading, if any.
    fn follow(&mut self, path: &Path, resumed: Option<Box<Followed>>) -> Result<(), Stop> {
        let (mut inode, mut inherited, mut successors) = match resumed.map(|followed| *followed) {
            Some(Followed { inode, inherited, successors }) => (Some(inode), inherited, successors),
            None => Default::default(),
        };
        let (mut has_moved, mut settled) = (false, None);
        loop {
            // Do not wait for more text before the checkpoint's position: a file that ends there has changed.
            let resuming = Arc::new(AtomicBool::new(self.is_behind()));
            let stop_flags = [self.sender.abandoned.clone(), resuming.clone()];
            let file = FollowedFile::open(path, inode.take(), stop_flags, self.successor_hook())?;
            let life = file.life;
            successors.retain(|successor| successor.inode != life.inode);
            let followed = Followed { inode: life.inode, inherited: inherited.clone(), successors };
            self.position.followed = Some(Box::new(followed));
            *self.sent() =
                self.resume.clone().filter(|_| self.is_behind()).unwrap_or(self.position.clone());
            if has_moved {
                self.sender.keep(Delivery::Moved(self.position.clone()))?;
            }
            let input = Input::File(path.to_owned());
            let stored = counted(Box::new(file), &self.sender.bytes_read, None);
            let known = settled.as_ref().or(inherited.as_ref());
            let mut cutter = open_text(&input, stored, true, self.reading, known, None)?;
            // With new queries, header detection may want more rows than the file has. The cutter has then reached the
            // end of the file, which must not be taken for a rotation. So open the file again, with the layout found so
            // far.
            if let (true, Some(layout)) = (self.is_behind(), cutter.layout_at_end()) {
                if settled.replace(layout.clone()).is_some() {
                    return Err(changed_input().into());
                }
                inode = Some(life.inode);
                successors = self.position.followed.take().map_or(Vec::new(), |own| own.successors);
                continue;
            }
            settled = None;
            while let Some(mut block) = cutter.next_block()? {
                // A line of a followed file is complete only with its line break, so drop an unterminated one.
                if block.unterminated && !self.is_behind() {
                    let ended = &block.bytes[..block.bytes.len().saturating_sub(1)];
                    let whole = memchr::memrchr(b'\n', ended).map_or(0, |end| end + 1);
                    let tail = std::mem::take(&mut block.bytes);
                    (block.bytes, block.unterminated) = (tail[..whole].to_vec(), false);
                    let line = quoted(tail[whole..].trim_ascii());
                    self.sender.send(Delivery::Warning(format!("{}: the unfinished line {line} is left out, as the file was rotated or truncated", block.origin.place)))?;
                }
                self.deliver(block, None)?;
                resuming.store(self.is_behind(), Ordering::Relaxed);
            }
            self.sender.check()?;
            if self.is_behind() {
                return Err(changed_input().into());
            }
            inherited = cutter.layout().cloned().or(inherited);
            has_moved = true;
            successors =
                self.sent().followed.take().map_or(Vec::new(), |followed| followed.successors);
            inode = next_file(path, life, &successors);
            // After a rotation, the position restarts at 0 but keeps the conventions, because the input is the same. If
            // every file so far was blank, there is nothing to reset.
            if inherited.is_some() {
                let ended = std::mem::take(&mut self.position);
                self.position.conventions = self.resume.take().unwrap_or(ended).conventions;
            }
        }
    }

    fn sent(&self) -> MutexGuard<'_, Position> {
        self.sent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A hook that records each new file under the followed name in the position, and so in the next checkpoint.
    fn successor_hook(&self) -> SuccessorHook {
        let (sent, sender) = (self.sent.clone(), self.sender.clone());
        Box::new(move |successor| {
            let mut position = sent.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(followed) = &mut position.followed
                && !followed.successors.contains(&successor)
            {
                followed.successors.push(successor);
                let _ = sender.keep(Delivery::Moved(position.clone()));
            }
            position.followed.as_ref().map_or(Vec::new(), |followed| followed.successors.clone())
        })
    }

    fn is_behind(&self) -> bool {
        self.resume.as_ref().is_some_and(|resume| resume.bytes > self.position.bytes)
    }

    /// Reads `inputs` to their ends. With `are_last`, no input follows, and the final file may grow before the next
    /// run.
    fn read_whole(&mut self, inputs: &[Input], are_last: bool) -> Result<(), Stop> {
        let (inputs, mut within) = self.skip(inputs);
        let has_pipe = inputs.iter().any(Input::is_pipe);
        let lookahead = if has_pipe { 1 } else { self.reading.parallelism.min(inputs.len()) };
        let (reading, sender) = (self.reading, self.sender);
        let mut started = inputs.iter().map(|input| {
            let blocks =
                pieces(input.clone(), within.take(), reading.clone(), sender.bytes_read.clone());
            let is_early = lookahead > 1 && input.is_compressed();
            (input, if is_early { read_ahead(blocks, BLOCKS_AHEAD / lookahead) } else { blocks })
        });
        let mut queue: VecDeque<_> = started.by_ref().take(lookahead).collect();
        while let Some((input, current)) = queue.pop_front() {
            let may_grow = are_last
                && reading.checksums
                && reading.until.is_none()
                && queue.len() + started.len() == 0;
            for piece in totals::marked(current, input, reading) {
                match piece? {
                    Piece::Records(block, within) => self.deliver(block, within)?,
                    // A checkpoint of an earlier release may cover the tail. `deliver` then skips it as usual.
                    Piece::Tail(block) if may_grow && !self.is_behind() => {
                        self.deliver_tail(block)?
                    }
                    Piece::Tail(block) => self.deliver(block, None)?,
                    Piece::End { warning, stored } => {
                        self.finished = self.finished.zip(stored).map(|(all, file)| all.and(file));
                        self.mark(None);
                        warning
                            .map_or(Ok(()), |warning| sender.send(Delivery::Warning(warning)))?;
                    }
                }
            }
            queue.extend(started.next());
        }
        Ok(())
    }

    /// Jumps to the checkpoint's bookmark, if the files are unchanged up to there. Returns the remaining inputs, and
    /// the point at which to resume in the first of them.
    fn skip<'i>(&mut self, inputs: &'i [Input]) -> (&'i [Input], Option<Within>) {
        let Some(Position { bookmark: Some(bookmark), bytes: target, .. }) = &self.resume else {
            return (inputs, None);
        };
        let Bookmark { finished, within, bytes, checksum } = **bookmark;
        // The file that the checkpoint ends in must be opened, for its layout.
        if within.is_none() && bytes == *target || !are_unchanged(inputs, bookmark) {
            return (inputs, None);
        }
        let bookmark = Some(bookmark.clone());
        self.position =
            Position { bytes, checksum, bookmark, ..std::mem::take(&mut self.position) };
        self.finished = Some(finished);
        let (done, left) = inputs.split_at(finished.files);
        let skipped = done.iter().filter_map(Input::size).sum();
        self.sender.bytes_read.fetch_add(skipped, Ordering::Relaxed);
        let members = within.map_or(0, |within| within.seam.stored);
        tracing::debug!(files = done.len(), bytes_of_next = members, "skipped what is unchanged");
        (left, within)
    }

    fn deliver_tail(&mut self, block: Block) -> Result<(), Stop> {
        self.sender.send(Delivery::Tail)?;
        // With several reading processes, checkpoints continue after the tail. A tail without rows can still be kept
        // out of them, by not advancing the position.
        let decoder = || block.origin.layout.format().decoder(&self.reading.settings);
        if self.reading.share.1 > 1 && block.clone().decode(&decoder()).counts.rows == 0 {
            return self.sender.send(Delivery::Records(block, self.position.clone()));
        }
        self.deliver(block, None)
    }

    /// Sends the part of `block` that lies after the checkpoint and before `Reading::until`, paced by `--speed`.
    /// `within` is the point in the compressed file at which the block ends.
    fn deliver(&mut self, mut block: Block, within: Option<Within>) -> Result<(), Stop> {
        if let (true, Some(names)) = (block.opens, block.origin.layout.format().columns()) {
            self.note(names.join("\n").as_bytes());
        }
        self.find_rows(&block);
        if let Some(resume) = &self.resume {
            let known = resume.bytes.saturating_sub(self.position.bytes).min(block.length() as u64);
            let (target, opens) = (resume.bytes, block.opens);
            // A migrated checkpoint has a number of rows, and no checksum.
            let checksum = resume.rows.is_none().then_some(resume.checksum);
            self.pass(&split_off_front(&mut block, known as usize));
            if self.position.bytes < target {
                return self.sender.check();
            }
            let differs = checksum.is_some_and(|checksum| checksum != self.position.checksum);
            if target > 0 && (self.position.bytes > target || differs) {
                return Err(changed_input().into());
            }
            self.position.conventions = self.resume.take().unwrap_or_default().conventions;
            block.opens = opens || target > 0;
        }
        self.settle(&mut block);
        if let Some(until) = &self.reading.until
            && let left = until.bytes.saturating_sub(self.position.bytes) as usize
            && left <= block.length()
        {
            self.send(split_off_front(&mut block, left), None)?;
            let is_same =
                (self.position.bytes, self.position.checksum) == (until.bytes, until.checksum);
            return Err(if is_same { Stop::Reached } else { changed_input().into() });
        }
        let Some(pacer) = &mut self.pacer else { return self.send(block, within) };
        for (length, due) in pacer.schedule(&block)? {
            while let Some(wait) = self.pacer.as_ref().and_then(|pacer| pacer.remaining(due)) {
                std::thread::sleep(wait.min(Duration::from_millis(100)));
                self.sender.check()?;
            }
            let front = split_off_front(&mut block, length);
            self.send(front, within.filter(|_| block.bytes.is_empty()))?;
        }
        Ok(())
    }

    /// For a migrated checkpoint that has only a row count: sets its byte position, once `block` reaches that count.
    fn find_rows(&mut self, block: &Block) {
        let Some(Position { rows: Some(left), bytes, .. }) = &mut self.resume else { return };
        let decoder = block.origin.layout.format().decoder(&self.reading.settings);
        let batch = Block { totals: Vec::new(), ..block.clone() }.decode(&decoder);
        let before_rows = if block.table.is_some() { block.bytes.len() } else { 0 };
        let length = match left.checked_sub(batch.counts.rows) {
            None => before_rows + batch.cells.offset(*left as usize),
            Some(0) => block.length(),
            Some(rest) => return *left = rest,
        };
        *bytes = self.position.bytes + length as u64;
    }

    /// Gives `block` the conventions detected from its input's first rows, even if an earlier run read those rows.
    fn settle(&mut self, block: &mut Block) {
        let known = self.origins.take().filter(|[read, _]| {
            let is_same = Arc::ptr_eq(read, &block.origin);
            if !is_same && read.place.input != block.origin.place.input {
                self.position.conventions.clear();
            }
            is_same && !self.position.conventions.is_empty()
        });
        let [read, settled] = known.unwrap_or_else(|| {
            let kept = if block.size() == 0 {
                &mut self.position.conventions.clone()
            } else {
                &mut self.position.conventions
            };
            [block.origin.clone(), block.origin.clone().settled(kept, 0)]
        });
        block.origin = settled.clone();
        self.origins = Some([read, settled]);
    }

    fn send(&mut self, mut block: Block, within: Option<Within>) -> Result<(), Stop> {
        // A file may have grown since it was surveyed.
        let left = self.surveyed.checked_sub(block.size() as u64);
        (self.surveyed, block.is_surveyed) = (left.unwrap_or(0), left.is_some());
        self.pass(&block);
        if within.is_some() {
            self.mark(within);
        }
        if let Some(followed) = &mut self.position.followed {
            let mut sent = self.sent.lock().unwrap_or_else(PoisonError::into_inner);
            followed.successors = sent.followed.take().map_or(Vec::new(), |seen| seen.successors);
            *sent = self.position.clone();
        }
        if self.go_on && block.opens && block.size() > 0 {
            self.position.inherited = Some(Arc::new(block.origin.layout.clone()));
        }
        if self.go_on || self.is_followed {
            self.sender.keep(Delivery::Records(block, self.position.clone()))?;
        } else {
            self.sender.send(Delivery::Records(block, self.position.clone()))?;
        }
        self.sender.is_current.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn mark(&mut self, within: Option<Within>) {
        let Some(finished) = self.finished else { return };
        let Position { bytes, checksum, .. } = self.position;
        self.position.bookmark = Some(Arc::new(Bookmark { finished, within, bytes, checksum }));
    }

    fn pass(&mut self, block: &Block) {
        self.note(&block.bytes);
        self.position.bytes += (block.length() - block.bytes.len()) as u64;
    }

    fn note(&mut self, bytes: &[u8]) {
        self.position.bytes += bytes.len() as u64;
        if self.reading.checksums {
            let mut checksum = crc32fast::Hasher::new_with_initial(self.position.checksum);
            checksum.update(bytes);
            self.position.checksum = checksum.finalize();
        }
    }
}
