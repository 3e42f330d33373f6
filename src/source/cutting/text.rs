//! The decoded text of an input, as it arrives.

use std::io::{self, Read};
use std::sync::Arc;

use crate::model::Error;
use crate::source::files::input::Stream;
use crate::source::settings::BlockSize;

/// The minimum number of bytes from which a file's layout is detected. A read from a pipe asks for at least twice this.
pub const SAMPLE_BYTES: usize = 64 << 10;

/// Extracts records from text that also holds other things, such as an event stream or a Markdown page.
///
/// A filter must write one line for each line that it gets, even an empty one, so that line numbers stay correct.
pub trait LineFilter: Send {
    /// `line` has its line break, unless the input has ended within it.
    fn line(&mut self, line: &[u8], out: &mut Vec<u8>);

    /// How many bytes the filter is holding back.
    fn held(&self) -> usize {
        0
    }

    /// Writes the bytes that were held back.
    fn flush(&mut self, _out: &mut Vec<u8>) {}

    /// Why the lines so far cannot be taken for one table.
    fn fault(&self) -> Option<Error> {
        None
    }

    /// A warning about the lines that the filter has dropped.
    fn warning(&self) -> Option<String> {
        None
    }
}

pub struct Text {
    stream: Stream,
    pub block_size: Arc<BlockSize>,
    pub live: bool,
    pub ended: bool,
    /// The I/O error that ended the text. It is reported after the records that precede it.
    pub failure: Option<io::Error>,
    pub bytes_read: u64,
    /// How many bytes the filter wrote only because the text ended.
    pub flushed: usize,
    /// Whether lines end in a carriage return alone.
    bare_returns: bool,
    filter: Option<Box<dyn LineFilter>>,
    /// An incomplete line, which goes to the filter once it has ended.
    partial: Vec<u8>,
    scratch: Vec<u8>,
}

impl Text {
    pub fn new(stream: Stream, block_size: Arc<BlockSize>, live: bool) -> Text {
        Text {
            stream,
            block_size,
            live,
            ended: false,
            failure: None,
            bytes_read: 0,
            flushed: 0,
            bare_returns: false,
            filter: None,
            partial: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Appends a block's worth or more, or whatever a live input has ready.
    pub fn read(&mut self, buffer: &mut Vec<u8>) {
        let before = buffer.len();
        let outcome = if self.live {
            self.scratch.resize(self.block_size.get().max(2 * SAMPLE_BYTES), 0);
            self.stream.read(&mut self.scratch).map(|length| {
                buffer.extend_from_slice(&self.scratch[..length]);
                length == 0
            })
        } else {
            // The read size grows with the buffer, so that finding the end of a long record takes linear time.
            let wanted = self.block_size.get().max(before / 4);
            buffer.reserve(wanted + 64);
            let read = self.stream.by_ref().take(wanted as u64).read_to_end(buffer);
            read.map(|length| length < wanted)
        };
        match outcome {
            Ok(ended) => self.ended = ended,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => (self.ended, self.failure) = (true, Some(error)),
        }
        self.bytes_read += (buffer.len() - before) as u64;
        if self.bare_returns {
            returns_to_newlines(&mut buffer[before..]);
        }
        self.apply_filter(buffer, before);
    }

    /// Goes on with `rest`, which is the same text from `offset` on.
    pub fn jump(&mut self, rest: Stream, offset: u64) {
        (self.stream, self.bytes_read, self.ended, self.failure) = (rest, offset, false, None);
    }

    /// Treats each carriage return as a line break, both in the text already `read` and from now on.
    pub fn break_at_returns(&mut self, read: &mut [u8]) {
        self.bare_returns = true;
        returns_to_newlines(read);
    }

    /// Passes what has been `read`, and all that follows, through `filter`.
    pub fn filter(&mut self, filter: impl LineFilter + 'static, read: &mut Vec<u8>) {
        self.filter = Some(Box::new(filter));
        self.apply_filter(read, 0);
    }

    pub fn is_filtered(&self) -> bool {
        self.filter.is_some()
    }

    /// How many bytes have been read, but not yet given out.
    pub fn held(&self) -> usize {
        self.partial.len() + self.filter.as_ref().map_or(0, |filter| filter.held())
    }

    pub fn warning(&self) -> Option<String> {
        self.filter.as_ref()?.warning()
    }

    pub fn fault(&self) -> Option<Error> {
        self.filter.as_ref()?.fault()
    }

    fn apply_filter(&mut self, buffer: &mut Vec<u8>, from: usize) {
        let Some(filter) = &mut self.filter else { return };
        for piece in buffer.split_off(from).split_inclusive(|&byte| byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                filter.line(&self.partial, buffer);
                self.partial.clear();
            }
        }
        if self.ended {
            let before = buffer.len();
            filter.line(&std::mem::take(&mut self.partial), buffer);
            filter.flush(buffer);
            self.flushed = buffer.len() - before;
        }
    }
}

fn returns_to_newlines(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

/// The lines that have ended and are not empty, each with where it starts and without its break.
pub fn filled_lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> + Clone {
    let mut next = 0;
    memchr::memchr_iter(b'\n', bytes).filter_map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        let line = &bytes[start..end];
        (!line.trim_ascii().is_empty()).then(|| (start, line.strip_suffix(b"\r").unwrap_or(line)))
    })
}

/// The rest of the line, if the line starts with `mark` after any spaces.
pub fn after_mark<'a>(line: &'a [u8], mark: &str) -> Option<&'a [u8]> {
    line[line.iter().take_while(|&&byte| byte == b' ').count()..].strip_prefix(mark.as_bytes())
}

/// The text of a comment line, after its mark. The mark is the `given` one or `#`.
pub fn comment_text<'a>(line: &'a [u8], given: Option<&str>) -> Option<&'a [u8]> {
    given.and_then(|mark| after_mark(line, mark)).or_else(|| after_mark(line, "#"))
}
