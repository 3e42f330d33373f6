//! Settles the layout of one input, and cuts it into blocks at record ends.

use std::io::{self, Read};
use std::sync::Arc;

use bytesize::ByteSize;
use memchr::{memchr, memrchr};

use super::block::{Block, Origin};
use super::conventions::settle;
use super::csv::header::find_header;
use super::input::Stream;
use super::json::document::Document;
use super::json::layout::JsonLayout;
use super::json::survey::{is_document, survey};
use super::layout::Layout;
use super::settings::{InputFormat, InputSettings};
use super::table::{count_lines, too_long};
use crate::model::{Error, Place, quoted};

/// A first line longer than this is taken for a document, which can be read without holding it.
const LONGEST_FIRST_LINE: usize = 4 << 20;

/// The least of a file that its layout is settled from.
const SAMPLE_BYTES: usize = 64 << 10;

/// Yields the blocks of one input.
pub struct Cutter {
    text: Text,
    name: String,
    settings: Arc<InputSettings>,
    layout: Option<Layout>,
    origin: Option<Arc<Origin>>,
    document: Option<Document>,
    /// What has been read and not yet cut off. Of a document, only its records.
    pending: Vec<u8>,
    /// The line on which `pending` starts.
    line: u64,
    finished: bool,
}

/// The decoded input.
struct Text {
    stream: Stream,
    block_size: usize,
    live: bool,
    ended: bool,
    /// The error that ended it, to be raised after the records before it.
    failure: Option<io::Error>,
    bytes_read: u64,
    /// Whether lines end in a carriage return alone.
    bare_returns: bool,
    scratch: Vec<u8>,
}

impl Text {
    /// Appends a block's worth or more, or whatever a live input has ready.
    fn read(&mut self, buffer: &mut Vec<u8>) {
        let before = buffer.len();
        let outcome = if self.live {
            self.scratch.resize(self.block_size, 0);
            self.stream.read(&mut self.scratch).map(|length| {
                buffer.extend_from_slice(&self.scratch[..length]);
                length == 0
            })
        } else {
            // Reading ever more keeps the search for a long record's end linear.
            let wanted = self.block_size.max(before / 4);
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
    }
}

fn returns_to_newlines(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

impl Cutter {
    /// Reads the start of `stream`. An `inherited` layout serves if that has no header.
    pub fn new(
        stream: Stream,
        name: &str,
        extension: &str,
        live: bool,
        settings: Arc<InputSettings>,
        inherited: Option<&Layout>,
    ) -> Result<Cutter, Error> {
        let text = Text {
            stream,
            block_size: settings.block_size,
            live,
            ended: false,
            failure: None,
            bytes_read: 0,
            bare_returns: false,
            scratch: Vec::new(),
        };
        let mut cutter = Cutter {
            text,
            name: name.to_owned(),
            settings,
            layout: None,
            origin: None,
            document: None,
            pending: Vec::new(),
            line: 1,
            finished: false,
        };
        // The layout must not depend on the size of blocks.
        while !live && !cutter.text.ended && cutter.pending.len() < SAMPLE_BYTES {
            cutter.text.read(&mut cutter.pending);
        }
        if cutter.read_first_line(extension)? {
            cutter.start_json(extension)?
        } else {
            cutter.start_csv(inherited)?
        }
        Ok(cutter)
    }

    /// The layout, unless the input is blank or has yet to yield a block.
    pub fn layout(&self) -> Option<&Layout> {
        self.origin.as_ref().map(|origin| &origin.layout)
    }

    /// What the user should know of the input, once it has ended.
    pub fn warning(&self) -> Option<String> {
        Some(format!("{}: {}", self.name, self.document.as_ref()?.warning()?))
    }

    /// The next block, until the input ends. The first may be empty.
    pub fn next_block(&mut self) -> Result<Option<Block>, Error> {
        let mut searched = 0;
        loop {
            let Some(layout) = self.layout.as_ref().filter(|_| !self.finished) else {
                return self.failure().map(|()| None);
            };
            // More than a block is at hand after the sample, or after a long record.
            let sizes = std::iter::successors(Some(self.text.block_size), |size| Some(2 * size));
            let mut starts =
                sizes.take_while(|size| searched == 0 && 2 * size < self.pending.len());
            if let Some(cut) = starts.find_map(|size| last_cut(&self.pending[..size], 0, layout)) {
                return Ok(Some(self.cut(cut, false)));
            }
            if self.text.ended && self.text.failure.is_none() {
                return self.last_block();
            }
            let cut = last_cut(&self.pending, searched, layout);
            self.finished = self.text.ended;
            if let Some(cut) = cut {
                return Ok(Some(self.cut(cut, false)));
            }
            searched = self.pending.len();
            if !self.finished {
                self.read()?;
            }
        }
    }

    fn read(&mut self) -> Result<(), Error> {
        let limit = self.settings.max_record;
        let blank = || self.pending.len() - self.pending.trim_ascii_start().len();
        if self.pending.len() > limit.max(1 << 10) && self.pending.len() - blank() > limit {
            let line = self.line + count_lines(&self.pending[..blank()]);
            return Err(too_long(limit).in_input(&self.name).on_line(line));
        }
        if self.document.is_none() {
            self.text.read(&mut self.pending);
            return Ok(());
        }
        let mut raw = Vec::new();
        self.text.read(&mut raw);
        self.feed_document(&raw)
    }

    fn feed_document(&mut self, raw: &[u8]) -> Result<(), Error> {
        let Some(document) = &mut self.document else { return Ok(()) };
        document.feed(raw, &mut self.pending).map_err(|error| {
            error.in_input(&self.name).on_line(self.line + count_lines(&self.pending))
        })
    }

    fn failure(&mut self) -> Result<(), Error> {
        let Some(error) = self.text.failure.take() else { return Ok(()) };
        let lines = self.line - 1 + count_lines(&self.pending);
        let bytes = ByteSize(self.text.bytes_read).display().si();
        Err(Error::data(format!(
            "{}: damaged or cut off after {lines} lines ({bytes} of text): {error}; get the file again, or unpack what is left of it",
            self.name
        )))
    }

    /// Reads until the first line that is not blank has ended, and returns whether it is JSON.
    fn read_first_line(&mut self, extension: &str) -> Result<bool, Error> {
        loop {
            let start = self.pending.trim_ascii_start();
            let has_line = memchr(b'\n', start).is_some();
            if !has_line && memchr(b'\r', start.trim_ascii_end()).is_some() {
                self.text.bare_returns = true;
                returns_to_newlines(&mut self.pending);
                continue;
            }
            let looks_like_json = start.starts_with(b"{")
                || start.starts_with(b"window.YTD")
                || start.strip_prefix(b"[").is_some_and(|rest| {
                    rest.trim_ascii_start().first().is_none_or(|next| b"{[]".contains(next))
                });
            let settings = &self.settings;
            let is_json = match (settings.format, extension) {
                (Some(format), _) => format != InputFormat::Csv,
                _ if settings.records.is_some() => true,
                _ if settings.columns.is_some() || settings.delimiter.is_some() => false,
                (None, "json" | "jsonl" | "ndjson" | "geojson") => true,
                (None, _) => looks_like_json,
            };
            let is_long = start.len() > LONGEST_FIRST_LINE.min(settings.max_record);
            let is_streamable = is_long || start.starts_with(b"[") || settings.records.is_some();
            if has_line || is_json && is_streamable || self.text.ended {
                return Ok(is_json);
            }
            self.read()?;
        }
    }

    fn start_json(&mut self, extension: &str) -> Result<(), Error> {
        let settings = &self.settings;
        let document = match settings.format {
            _ if settings.records.is_some() => true,
            Some(InputFormat::Jsonl) => false,
            Some(InputFormat::Json) => true,
            _ => is_document(&self.pending, matches!(extension, "jsonl" | "ndjson")),
        };
        self.layout = Some(Layout::Json(JsonLayout { document, ..JsonLayout::default() }));
        if !document {
            return Ok(());
        }
        let start = self.pending.trim_ascii_start();
        let openings = [&b"{"[..], b"[", b"window."];
        if !start.is_empty() && !openings.iter().any(|opening| start.starts_with(opening)) {
            let cause = format!("{}: JSON starts with {{ or [, not {}", self.name, quoted(start));
            return Err(Error::data(cause + "; see --format and --encoding"));
        }
        self.document = Some(Document::new(settings.records.clone()));
        let raw = std::mem::take(&mut self.pending);
        self.feed_document(&raw)
    }

    fn start_csv(&mut self, inherited: Option<&Layout>) -> Result<(), Error> {
        loop {
            let ended = self.text.ended;
            let unterminated = ended && self.pending.last().is_some_and(|&last| last != b'\n');
            let sample = [&self.pending[..], if unterminated { b"\n" } else { b"" }].concat();
            match (find_header(&sample, &self.settings, ended || inherited.is_some()), inherited) {
                (Ok(Some((layout, rows))), _) => {
                    self.line += count_lines(&sample[..rows]);
                    self.pending.drain(..rows.min(self.pending.len()));
                    self.layout = Some(Layout::Csv(layout));
                }
                (_, Some(inherited)) => self.layout = Some(inherited.clone()),
                (Err(error), None) => return self.failure().and(Err(error.in_input(&self.name))),
                (Ok(None), None) if !ended => {
                    self.read()?;
                    continue;
                }
                (Ok(None), None) => {}
            }
            return Ok(());
        }
    }

    fn last_block(&mut self) -> Result<Option<Block>, Error> {
        self.finished = true;
        let mut stopped_short = false;
        if let Some(document) = &mut self.document {
            stopped_short =
                document.finish(&mut self.pending).map_err(|error| error.in_input(&self.name))?;
        } else if self.pending.last().is_some_and(|&last| last != b'\n') {
            stopped_short = true;
            self.pending.push(b'\n');
        }
        let has_block = !self.pending.is_empty() || self.origin.is_none();
        Ok(has_block.then(|| self.cut(self.pending.len(), stopped_short)))
    }

    fn cut(&mut self, length: usize, unterminated: bool) -> Block {
        let opens = self.origin.is_none();
        let origin = self.origin.get_or_insert_with(|| {
            let tweets = self.settings.format == Some(InputFormat::Tweets);
            let mut layout = match &self.layout {
                Some(Layout::Csv(layout)) => Layout::Csv(layout.clone()),
                _ => Layout::Json(survey(&self.pending, self.document.is_some(), tweets)),
            };
            *layout.conventions_mut() = settle(&layout, &self.pending, &self.settings);
            let place = Place { input: self.name.clone(), ..Place::default() };
            Arc::new(Origin { place, layout_id: layout.id(), layout, live: self.text.live })
        });
        let rest = self.pending.split_off(length);
        let bytes = std::mem::replace(&mut self.pending, rest);
        let (origin, first_line) = (origin.clone(), self.line);
        self.line += count_lines(&bytes);
        Block { origin, bytes, first_line, unterminated, opens, split: 0, arrival: None }
    }
}

/// The end of the last whole record. None has ended within the first `searched` bytes.
fn last_cut(bytes: &[u8], searched: usize, layout: &Layout) -> Option<usize> {
    let end = searched + memrchr(layout.format().terminator(), &bytes[searched..])? + 1;
    Some(layout.format().last_cut(&bytes[..end])).filter(|&cut| cut > 0)
}
