//! Opens one input of any format, and yields its blocks followed by an end marker.

use std::io;
use std::iter::{from_fn, once, once_with};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::sync_channel;

use super::input::{Input, Stream, decode_with_seams};
use super::stored::{Trail, counted, extent};
use super::unpack::Container;
use crate::model::{Error, ErrorKind, require};
use crate::source::block::Block;
use crate::source::cutting::cutter::Cutter;
use crate::source::delivery::Reading;
use crate::source::layout::Layout;
use crate::source::position::{Extent, Within};
use crate::source::typed::file::TypedFile;
use crate::source::workbook::file::Workbook;

pub enum Piece {
    /// Whole records. In a compressed file, also the point from which reading can resume after them.
    Records(Block, Option<Within>),
    /// The text after the last whole record, which might be parsed differently if the file grew.
    Tail(Block),
    /// The end of the input. `stored` is the file's length and checksum, if they were tracked.
    End { warning: Option<String>, stored: Option<Extent> },
}

pub type Pieces = Box<dyn Iterator<Item = Result<Piece, Error>> + Send>;

pub type Blocks = Box<dyn Iterator<Item = Block>>;

/// The pieces of one input, from its start or from `within`. The input is opened when the first piece is asked for.
pub fn pieces(
    input: Input,
    within: Option<Within>,
    reading: Reading,
    bytes_read: Arc<AtomicU64>,
) -> Pieces {
    let opened = once_with(move || match within {
        None => open(&input, &reading, bytes_read),
        Some(within) => resume(&input, within, &reading, &bytes_read),
    });
    Box::new(opened.flat_map(|opened| opened.unwrap_or_else(|error| Box::new(once(Err(error))))))
}

/// Reads `input` again from its start, and stops silently at the first error. With `ahead`, reads on a separate thread.
pub fn read_again(input: &Input, reading: &Reading, ahead: bool) -> Blocks {
    let reading = Reading { checksums: false, ..reading.clone() };
    let all = pieces(input.clone(), None, reading, Arc::default());
    let all = if ahead { read_ahead(all, 2) } else { all };
    Box::new(all.map_while(|piece| match piece.ok()? {
        Piece::Records(block, _) | Piece::Tail(block) => Some(block),
        Piece::End { .. } => None,
    }))
}

/// Reads `pieces` on a separate thread, which runs ahead by up to `blocks` pieces (at least 2).
pub fn read_ahead(mut pieces: Pieces, blocks: usize) -> Pieces {
    let (sender, receiver) = sync_channel(blocks.max(2));
    std::thread::spawn(move || pieces.try_for_each(|piece| sender.send(piece).ok()));
    Box::new(receiver.into_iter())
}

/// Unpacks a text input and detects its format. The `inherited` layout is used if the text has no header.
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
    // Drop the receiver if nobody will read it, or the seams would pile up in the channel.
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

fn open(input: &Input, reading: &Reading, bytes_read: Arc<AtomicU64>) -> Result<Pieces, Error> {
    let (name, settings) = (input.name(), &reading.settings);
    match input.container() {
        None => {
            let mut trail = (reading.checksums && input.size().is_some()).then(Trail::default);
            let stored = counted(input.open()?, &bytes_read, trail.as_ref());
            let (live, inherited) = (input.is_pipe(), reading.inherited.as_deref());
            let cutter = open_text(input, stored, live, reading, inherited, trail.as_mut())?;
            Ok(text_pieces(cutter, trail))
        }
        Some((Container::Workbook, file)) => {
            bytes_read.fetch_add(input.size().unwrap_or(0), Ordering::Relaxed);
            let mut workbook = Workbook::open(file, &name, settings)?;
            Ok(until_end(move || Ok(table_piece(workbook.next_block()?, None))))
        }
        Some((container, file)) => {
            let advice =
                "--speed replays text and workbooks; leave it out, or save the file as CSV";
            require(reading.speed.is_none(), format!("{name} is Parquet or Arrow, and {advice}"))?;
            let stored = reading.checksums.then(|| extent(input, u64::MAX)).flatten();
            let mut file = TypedFile::open(container, file, &name, settings.clone(), stored)?;
            Ok(until_end(move || Ok(table_piece(file.next_block(&bytes_read)?, stored))))
        }
    }
}

/// Detects the layout from the start of a compressed file, and then jumps to `within`. The first block is empty, and
/// only carries the layout and that position.
fn resume(
    input: &Input,
    within: Within,
    reading: &Reading,
    bytes_read: &Arc<AtomicU64>,
) -> Result<Pieces, Error> {
    let mut cutter = open_text(input, input.open()?, false, reading, None, None)?;
    let first = cutter.next_block()?.ok_or_else(changed_input)?;
    let mut trail = Trail::default();
    let stored = counted(input.open()?, bytes_read, Some(&trail));
    let rest = trail.reopen(stored, within).map_err(unreadable(input))?;
    cutter.jump(rest, within.text, within.line);
    let (bytes, first_line) = (Vec::new(), within.line);
    let empty = Block { bytes, first_line, opens: false, unterminated: false, ..first };
    let rest = text_pieces(cutter, Some(trail));
    Ok(Box::new(once(Ok(Piece::Records(empty, Some(within)))).chain(rest)))
}

fn text_pieces(mut cutter: Cutter, mut trail: Option<Trail>) -> Pieces {
    until_end(move || match cutter.next_block()? {
        Some(block) if cutter.is_at_tail => Ok(Piece::Tail(block)),
        Some(block) => {
            Ok(Piece::Records(block, trail.as_mut().and_then(|trail| trail.within(cutter.place()))))
        }
        None => {
            let stored = trail.as_ref().map(Trail::extent);
            Ok(Piece::End { warning: cutter.conclude()?, stored })
        }
    })
}

/// The next `block` of a workbook or a typed file, or else the file's end.
fn table_piece(block: Option<Block>, stored: Option<Extent>) -> Piece {
    block.map_or(Piece::End { warning: None, stored }, |block| Piece::Records(block, None))
}

/// Calls `next` until it has given the end of the input or an error.
fn until_end(mut next: impl FnMut() -> Result<Piece, Error> + Send + 'static) -> Pieces {
    let mut done = false;
    Box::new(from_fn(move || {
        let piece = (!done).then(&mut next)?;
        done = matches!(piece, Ok(Piece::End { .. }) | Err(_));
        Some(piece)
    }))
}

pub fn changed_input() -> Error {
    Error::new(
        ErrorKind::Checkpoint,
        "the input has changed since the checkpoint was written; restore the input, or delete the checkpoint directory to start again",
    )
}
