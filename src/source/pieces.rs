//! Opens one input of any kind, and yields what it holds.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::sync_channel;

use super::block::Block;
use super::cutter::Cutter;
use super::delivery::Reading;
use super::input::{Input, Stream, decode_with_seams};
use super::layout::Layout;
use super::position::{Extent, Within};
use super::stored::{Trail, counted, extent};
use super::typed::file::TypedFile;
use super::unpack::Container;
use super::workbook::file::Workbook;
use crate::model::{Error, ErrorKind, require};

pub enum Piece {
    /// Whole records, and how to get back to their end.
    Records(Block, Option<Within>),
    /// What follows the whole records of a text, and would read otherwise if that grew.
    Tail(Block),
    /// With the file's stored bytes, if they were kept account of.
    End { warning: Option<String>, stored: Option<Extent> },
}

impl Piece {
    /// For a second reading, which stops at the end or at a fault.
    pub fn into_block(piece: Result<Piece, Error>) -> Option<Block> {
        match piece.ok()? {
            Piece::Records(block, _) | Piece::Tail(block) => Some(block),
            Piece::End { .. } => None,
        }
    }
}

pub type Pieces = Box<dyn Iterator<Item = Result<Piece, Error>> + Send>;

/// The pieces of one input, from its start or from `within`. It is opened at the first call.
pub fn pieces(
    input: Input,
    within: Option<Within>,
    reading: Reading,
    bytes_read: Arc<AtomicU64>,
) -> Pieces {
    let (mut opened, mut done) = (None::<Opened>, false);
    let mut next = move || match (&mut opened, within) {
        (Some(opened), _) => opened.next(&bytes_read),
        (None, None) => {
            opened.insert(Opened::new(&input, &reading, &bytes_read)?).next(&bytes_read)
        }
        (None, Some(within)) => {
            let (resumed, block) = Opened::resume(&input, within, &reading, &bytes_read)?;
            opened = Some(resumed);
            Ok(Piece::Records(block, Some(within)))
        }
    };
    Box::new(std::iter::from_fn(move || {
        let piece = (!done).then(&mut next)?;
        done = matches!(piece, Ok(Piece::End { .. }) | Err(_));
        Some(piece)
    }))
}

/// Has a thread of its own read up to so many `blocks` before they are asked for.
pub fn read_ahead(mut pieces: Pieces, blocks: usize) -> Pieces {
    let (sender, receiver) = sync_channel(blocks.max(2));
    std::thread::spawn(move || pieces.try_for_each(|piece| sender.send(piece).ok()));
    Box::new(receiver.into_iter())
}

/// Reads the start of a text. An `inherited` layout serves if that has no header.
pub fn open_text(
    input: &Input,
    stored: Stream,
    live: bool,
    reading: &Reading,
    inherited: Option<&Layout>,
    trail: Option<&mut Trail>,
) -> Result<Cutter, Error> {
    let (text, seams) =
        decode_with_seams(stored, reading.settings.encoding).map_err(unreadable(input))?;
    // Seams that nobody takes would pile up.
    match trail {
        Some(trail) => trail.seams = seams,
        None => drop(seams),
    }
    Cutter::new(text, &input.name(), &input.extension(), live, reading.settings.clone(), inherited)
}

fn unreadable(input: &Input) -> impl Fn(io::Error) -> Error {
    move |error| {
        let is_misused = error.kind() == io::ErrorKind::Unsupported;
        let kind = if is_misused { ErrorKind::Usage } else { ErrorKind::Io };
        Error::new(kind, format!("cannot read {}: {error}", input.name()))
    }
}

/// An input that has been opened.
enum Opened {
    Text(Box<Cutter>, Option<Trail>),
    Typed(Box<TypedFile>),
    Workbook(Box<Workbook>),
}

impl Opened {
    fn new(input: &Input, reading: &Reading, bytes_read: &Arc<AtomicU64>) -> Result<Opened, Error> {
        let (name, settings) = (input.name(), &reading.settings);
        Ok(match input.container() {
            None => {
                let mut trail = (reading.checksums && input.size().is_some()).then(Trail::default);
                let stored = counted(input.open()?, bytes_read, trail.as_ref());
                let cutter = open_text(
                    input,
                    stored,
                    input.is_pipe(),
                    reading,
                    reading.inherited.as_deref(),
                    trail.as_mut(),
                )?;
                Opened::Text(Box::new(cutter), trail)
            }
            Some((Container::Workbook, file)) => {
                bytes_read.fetch_add(input.size().unwrap_or(0), Ordering::Relaxed);
                Opened::Workbook(Box::new(Workbook::open(file, &name, settings)?))
            }
            Some(file) => {
                let advice =
                    "--speed replays text and workbooks; leave it out, or save the file as CSV";
                require(
                    reading.speed.is_none(),
                    format!("{name} is Parquet or Arrow, and {advice}"),
                )?;
                let stored = reading.checksums.then(|| extent(input, u64::MAX)).flatten();
                Opened::Typed(Box::new(TypedFile::open(file, &name, settings.clone(), stored)?))
            }
        })
    }

    /// Takes the layout from the start of a compressed file, and goes on `within` it. The block is
    /// an empty one at that place.
    fn resume(
        input: &Input,
        within: Within,
        reading: &Reading,
        bytes_read: &Arc<AtomicU64>,
    ) -> Result<(Opened, Block), Error> {
        let mut cutter = open_text(input, input.open()?, false, reading, None, None)?;
        let first = cutter.next_block()?.ok_or_else(changed_input)?;
        let mut trail = Trail::default();
        let stored = counted(input.open()?, bytes_read, Some(&trail));
        let rest = trail.reopen(stored, within).map_err(unreadable(input))?;
        cutter.jump(rest, (within.text, within.line));
        let block = Block {
            bytes: Vec::new(),
            first_line: within.line,
            opens: false,
            unterminated: false,
            ..first
        };
        Ok((Opened::Text(Box::new(cutter), Some(trail)), block))
    }

    fn next(&mut self, bytes_read: &AtomicU64) -> Result<Piece, Error> {
        let (block, stored) = match self {
            Opened::Text(cutter, trail) => {
                return Ok(match cutter.next_block()? {
                    Some(block) if cutter.is_at_tail => Piece::Tail(block),
                    Some(block) => Piece::Records(
                        block,
                        trail.as_mut().and_then(|trail| trail.within(cutter.place())),
                    ),
                    None => Piece::End {
                        warning: cutter.conclude()?,
                        stored: trail.as_ref().map(Trail::extent),
                    },
                });
            }
            Opened::Typed(file) => (file.next_block(bytes_read)?, file.stored),
            Opened::Workbook(workbook) => (workbook.next_block()?, None),
        };
        let end = Piece::End { warning: None, stored };
        Ok(block.map_or(end, |block| Piece::Records(block, None)))
    }
}

pub fn changed_input() -> Error {
    Error::new(
        ErrorKind::Checkpoint,
        "the input has changed since the checkpoint was written; restore the input, or delete the checkpoint directory to start again",
    )
}
