//! Detects the layout of one text input, and cuts the text into blocks that end at record boundaries.
//!
//! `Cutter::new` reads enough to tell CSV from JSON and to find the header. The first block fixes the conventions. A
//! last record without a terminator comes in a block of its own, the tail, because it may still grow:
//!
//! ```text
//! input    a,b\n1,2\n3,4\n5,
//! layout   CSV with the columns a and b
//! block    1,2\n3,4\n
//! tail     5,\n         (line break added, `unterminated` set)
//! ```
//!
//! A file's layout is detected from a fixed amount of text, whatever the block size. For a live input, the cutter uses
//! what has arrived, and waits only if that is not enough. A record longer than `--max-record` is an error.

use std::sync::Arc;

use bytesize::ByteSize;
use memchr::memrchr;

use super::census::lines_and_words;
use super::conventions::settle;
use super::fence::Fenced;
use super::opening::{LONGEST_FIRST_LINE, Opening, check_format, opening};
use super::text::{SAMPLE_BYTES, Text};
use crate::model::{Error, Place, quoted};
use crate::source::block::{Block, Origin};
use crate::source::csv::go_bench::GoBench;
use crate::source::csv::header::find_header;
use crate::source::csv::layout::CsvLayout;
use crate::source::csv::page::Page;
use crate::source::decoding::columns::{columns_named, lacking};
use crate::source::decoding::table::{count_lines, too_long};
use crate::source::files::input::Stream;
use crate::source::json::document::Document;
use crate::source::json::events::Events;
use crate::source::json::layout::{JsonLayout, RECORD_END};
use crate::source::json::records;
use crate::source::json::survey::{is_document, survey};
use crate::source::layout::Layout;
use crate::source::settings::{InputFormat, InputSettings, RecordsPath};

/// Yields the blocks of one input.
pub struct Cutter {
    text: Text,
    name: String,
    settings: Arc<InputSettings>,
    layout: Option<Layout>,
    origin: Option<Arc<Origin>>,
    document: Option<Document>,
    /// Text that has been read but not yet returned in a block. For a JSON document, only the extracted records.
    pending: Vec<u8>,
    /// The line on which `pending` starts.
    line: u64,
    /// An error in a JSON document. It is returned after the records that precede it.
    fault: Option<Error>,
    finished: bool,
    /// Whether the input has ended without an error, and whether it ended in the middle of a record.
    has_ended: bool,
    stopped_short: bool,
    /// Whether the last block was the tail: the text after the last whole record, which may still grow.
    pub is_at_tail: bool,
}

impl Cutter {
    /// Reads the start of `stream` and detects its format. The `inherited` layout is used if the stream has no header.
    pub fn new(
        stream: Stream,
        name: &str,
        extension: &str,
        live: bool,
        settings: Arc<InputSettings>,
        inherited: Option<&Layout>,
    ) -> Result<Cutter, Error> {
        let text = Text::new(stream, settings.block_size.clone(), live);
        let mut cutter = Cutter {
            text,
            name: name.to_owned(),
            settings,
            layout: None,
            origin: None,
            document: None,
            pending: Vec::new(),
            line: 1,
            fault: None,
            finished: false,
            has_ended: false,
            stopped_short: false,
            is_at_tail: false,
        };
        // Neither the layout nor the conventions may depend on the size of blocks.
        cutter.fill(SAMPLE_BYTES);
        match cutter.read_first_line(extension)? {
            Opening::Json(start) => cutter.start_json(extension, start)?,
            Opening::GoBenchmarks => cutter.start_go_benchmarks()?,
            _ => {
                let InputSettings { format, columns, .. } = &*cutter.settings;
                let extension = if format.is_some() || columns.is_some() { "" } else { extension };
                let check = |start: &[u8], failed| {
                    check_format(start, extension, failed).map_err(|error| error.in_input(name))
                };
                check(&cutter.pending, false)?;
                let started = cutter.start_csv(inherited);
                started.or_else(|error| check(&cutter.pending, true).and(Err(error)))?
            }
        }
        cutter.fill(SAMPLE_BYTES);
        Ok(cutter)
    }

    /// The layout, unless the input is blank or has yet to yield a block.
    pub fn layout(&self) -> Option<&Layout> {
        self.origin.as_ref().map(|origin| &origin.layout)
    }

    /// The layout, but only if the text has already been read to its end.
    pub fn layout_at_end(&self) -> Option<&Layout> {
        self.layout.as_ref().filter(|_| self.text.ended)
    }

    /// Call after the last block. Returns any error or warning about the input as a whole.
    pub fn conclude(&self) -> Result<Option<String>, Error> {
        self.check_filter()?;
        if self.document.is_some() && self.stopped_short {
            let cause =
                "the document is cut off before its end; get the file again, or close its brackets";
            return Err(Error::data(cause).in_input(&self.name));
        }
        let warning =
            self.document.as_ref().and_then(Document::warning).or_else(|| self.text.warning());
        Ok(warning.map(|warning| format!("{}: {warning}", self.name)))
    }

    /// The byte offset and line number at which the next block starts. `None` if reading could not resume from those
    /// alone: in a JSON document, in filtered text, or at the tail.
    pub fn place(&self) -> Option<(u64, u64)> {
        let is_plain = self.document.is_none() && !self.text.is_filtered() && !self.is_at_tail;
        let added = u64::from(self.stopped_short);
        is_plain.then(|| (self.text.bytes_read + added - self.pending.len() as u64, self.line))
    }

    /// Continues from a result of `place`. `rest` is the text from there on. Call only after the first block.
    pub fn jump(&mut self, rest: Stream, offset: u64, line: u64) {
        self.text.jump(rest, offset);
        self.pending.clear();
        (self.line, self.finished, self.has_ended) = (line, false, false);
        (self.stopped_short, self.is_at_tail) = (false, false);
    }

    /// The next block, until the input ends. The first may be empty.
    pub fn next_block(&mut self) -> Result<Option<Block>, Error> {
        if self.has_ended {
            return Ok(self.tail());
        }
        let mut searched = 0;
        loop {
            if self.finished {
                return self.failure().map(|()| None);
            }
            let Some(layout) = &self.layout else {
                return self.failure().map(|()| None);
            };
            // `pending` can hold several blocks' worth, after the initial sample or after a long record.
            let sizes =
                std::iter::successors(Some(self.text.block_size.get()), |size| Some(2 * size));
            let mut starts =
                sizes.take_while(|size| searched == 0 && 2 * size < self.pending.len());
            if let Some(cut) = starts.find_map(|size| last_cut(&self.pending[..size], 0, layout)) {
                return Ok(Some(self.cut(cut, false)));
            }
            if self.text.ended && self.text.failure.is_none() && self.fault.is_none() {
                return self.last_whole_block();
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

    /// Reads a file until `length` bytes are pending. A live input is not waited for.
    fn fill(&mut self, length: usize) {
        let is_wanted =
            |text: &Text| !text.live && !text.ended && text.held() <= LONGEST_FIRST_LINE;
        while is_wanted(&self.text) && self.pending.len() < length {
            self.append();
        }
    }

    /// Reads more text because the current record has not ended. Fails if the record exceeds `--max-record`.
    fn read(&mut self) -> Result<(), Error> {
        // For a file, `conclude` makes this check at the end, so that the error can list every problem.
        if self.text.live {
            self.check_filter()?;
        }
        let (limit, length) = (self.settings.max_record, self.pending.len() + self.text.held());
        let blank = || self.pending.len() - self.pending.trim_ascii_start().len();
        if length > limit.max(1 << 10) && length - blank() > limit {
            let line = self.line + count_lines(&self.pending[..blank()]);
            return Err(too_long(limit).in_input(&self.name).on_line(line));
        }
        self.append();
        Ok(())
    }

    fn check_filter(&self) -> Result<(), Error> {
        self.text.fault().map_or(Ok(()), |error| Err(error.in_input(&self.name)))
    }

    fn append(&mut self) {
        if self.document.is_none() {
            return self.text.read(&mut self.pending);
        }
        let mut raw = Vec::new();
        self.text.read(&mut raw);
        self.feed_document(&raw);
    }

    fn feed_document(&mut self, raw: &[u8]) {
        let Some(document) = &mut self.document else { return };
        if let Err(error) = document.feed(raw, &mut self.pending) {
            let line = self.line + count_lines(&self.pending);
            (self.fault, self.text.ended) = (Some(error.in_input(&self.name).on_line(line)), true);
        }
    }

    fn failure(&mut self) -> Result<(), Error> {
        self.fault.take().map_or(Ok(()), Err)?;
        let Some(error) = self.text.failure.take() else { return Ok(()) };
        let lines = self.line - 1 + count_lines(&self.pending);
        let bytes = ByteSize(self.text.bytes_read).display().si();
        Err(Error::data(format!(
            "{}: damaged or cut off after {lines} lines ({bytes} of text): {error}; get the file again, or unpack what is left of it",
            self.name
        )))
    }

    /// Reads until the kind of the input is clear.
    fn read_first_line(&mut self, extension: &str) -> Result<Opening, Error> {
        loop {
            let (text, pending) = (&mut self.text, &mut self.pending);
            match opening(pending, extension, &self.settings, text) {
                Opening::Unclear => self.read()?,
                Opening::BareReturns => text.break_at_returns(pending),
                Opening::Events => text.filter(Events::default(), pending),
                Opening::FencedJson => text.filter(Fenced::default(), pending),
                clear => return Ok(clear),
            }
        }
    }

    fn start_go_benchmarks(&mut self) -> Result<(), Error> {
        self.fill(LONGEST_FIRST_LINE);
        let sample = [&self.pending[..], if self.text.ended { b"\n" } else { b"" }].concat();
        let (filter, layout) = GoBench::new(&sample, &self.settings, !self.text.ended)
            .map_err(|error| error.in_input(&self.name))?;
        self.text.filter(filter, &mut self.pending);
        self.layout = Some(Layout::Csv(layout));
        Ok(())
    }

    /// Whether `layout` comes from a real header, rather than from a row that continues the `earlier` layout.
    fn is_new_header(&self, layout: &CsvLayout, earlier: &Layout) -> bool {
        let (demand, names) = (&self.settings.demand, earlier.format().names());
        let lacks = lacking(demand, &layout.names);
        let shares_name = names
            .iter()
            .any(|name| !name.is_empty() && !columns_named(&layout.names, name).is_empty());
        layout.header.is_none()
            || lacks == 0 && !demand.needed(&[]).is_empty()
            || shares_name && (self.settings.missing_columns || lacks <= lacking(demand, names))
    }

    fn start_json(&mut self, extension: &str, start: usize) -> Result<(), Error> {
        let (settings, named_lines) =
            (self.settings.clone(), matches!(extension, "jsonl" | "ndjson"));
        let mut document = match settings.format {
            _ if settings.records.is_some() => true,
            Some(InputFormat::Jsonl) => false,
            Some(InputFormat::Json) => true,
            _ => is_document(&self.pending[start..], named_lines),
        };
        let mut records = settings.records.clone();
        let may_hold_rows =
            settings.format.map_or(!named_lines, |format| format == InputFormat::Json);
        if records.is_none() && may_hold_rows && self.pending[start..].starts_with(b"{") {
            // A document may give each of its rows a line.
            let line = self.pending[start..].split(|&byte| byte == b'\n').next().unwrap_or(&[]);
            let last = line.trim_ascii_end().last();
            let is_open = last == Some(&b'[') || last == Some(&b',') && extension.ends_with("json");
            let object = if document || is_open { self.first_object(start)? } else { line.into() };
            let mut keys = records::find(object.trim_ascii(), &settings.demand)
                .map_err(|error| error.in_input(&self.name))?;
            if keys.is_none()
                && let Some(guessed) = records::guess(object.trim_ascii(), &settings.demand)
            {
                // If more records follow, this object is no document, but a row.
                let is_alone = |pending: &[u8]| {
                    pending[start..].trim_ascii().len() <= object.trim_ascii().len()
                };
                while is_alone(&self.pending) && !self.text.ended {
                    self.read()?;
                }
                if is_alone(&self.pending) {
                    keys = Some(guessed);
                }
            }
            records = keys.map(|keys| RecordsPath { keys, takes_values: false });
            document |= records.is_some();
        }
        self.layout = Some(Layout::Json(JsonLayout { document, ..JsonLayout::default() }));
        if !document {
            return Ok(());
        }
        self.line += count_lines(&self.pending[..start]);
        let start = &std::mem::take(&mut self.pending)[start..];
        let openings = [&b"{"[..], b"[", b"window."];
        if !start.is_empty() && !openings.iter().any(|opening| start.starts_with(opening)) {
            let cause = format!("{}: JSON starts with {{ or [, not {}", self.name, quoted(start));
            return Err(Error::data(cause + "; see --comment, --format and --encoding"));
        }
        self.document = Some(Document::new(records));
        self.feed_document(start);
        Ok(())
    }

    /// The object at `start`, which may span lines, or as much of it as there is.
    fn first_object(&mut self, start: usize) -> Result<Vec<u8>, Error> {
        let (mut probe, mut object, mut fed) = (Document::new(None), Vec::new(), start);
        loop {
            let before = object.len();
            let is_broken = probe.feed(&self.pending[fed..], &mut object).is_err();
            let end = memchr::memchr(RECORD_END, &object[before..]);
            if end.is_some() || is_broken || self.text.ended {
                object.truncate(end.map_or(object.len(), |end| before + end));
                return Ok(object);
            }
            fed = self.pending.len();
            self.read()?;
        }
    }

    fn start_csv(&mut self, inherited: Option<&Layout>) -> Result<(), Error> {
        let mut length = if self.text.live { usize::MAX } else { SAMPLE_BYTES };
        loop {
            let mut sample = self.pending[..length.min(self.pending.len())].to_vec();
            let ended = self.text.ended && self.pending.len() < length;
            if ended && sample.last().is_some_and(|&last| last != b'\n') {
                sample.push(b'\n');
            }
            match (find_header(&sample, &self.settings, ended || inherited.is_some()), inherited) {
                (Ok(Some((layout, rows))), _)
                    if inherited.is_none_or(|earlier| self.is_new_header(&layout, earlier)) =>
                {
                    self.line += count_lines(&sample[..rows]);
                    self.pending.drain(..rows.min(self.pending.len()));
                    let sheet = self.settings.sheet.as_deref();
                    if let Some(page) = Page::around(&layout, &sample[..rows], sheet) {
                        self.text.filter(page, &mut self.pending);
                    }
                    self.layout = Some(Layout::Csv(layout));
                }
                (_, Some(inherited)) => self.layout = Some(inherited.clone()),
                (Err(error), None) => return self.failure().and(Err(error.in_input(&self.name))),
                (Ok(None), None) if !ended => {
                    if self.text.live || length > self.settings.max_record && !self.text.ended {
                        self.read()?;
                    }
                    length = length.saturating_mul(2);
                    self.fill(length);
                    continue;
                }
                (Ok(_), None) => {}
            }
            return Ok(());
        }
    }

    /// Ends the input, and returns its last whole records, or else its tail.
    fn last_whole_block(&mut self) -> Result<Option<Block>, Error> {
        let flushed = if self.document.is_some() { 0 } else { self.text.flushed };
        let settled = &self.pending[..self.pending.len().saturating_sub(flushed)];
        let whole = self.layout.as_ref().and_then(|layout| last_cut(settled, 0, layout));
        self.has_ended = true;
        if let Some(document) = &mut self.document {
            self.stopped_short =
                document.finish(&mut self.pending).map_err(|error| error.in_input(&self.name))?;
        } else if self.pending.last().is_some_and(|&last| last != b'\n') {
            self.stopped_short = true;
            self.pending.push(b'\n');
        }
        // A cut-off number may suggest the wrong conventions, which must not reach a checkpoint. So if the unterminated
        // record changes the conventions, the whole records go into the tail too.
        let proven = |start: &[u8]| std::mem::take(self.settled_layout(start).conventions_mut());
        let may_mislead = self.origin.is_none() && self.stopped_short && !self.text.live;
        let whole = whole.filter(|&length| {
            !may_mislead || proven(&self.pending[..length]) == proven(&self.pending)
        });
        Ok(whole.map(|length| self.cut(length, false)).or_else(|| self.tail()))
    }

    /// Returns the remaining text as the tail. A header without rows gives an empty tail, as it may be cut off too.
    fn tail(&mut self) -> Option<Block> {
        self.is_at_tail = !self.pending.is_empty() || self.origin.is_none();
        self.is_at_tail.then(|| self.cut(self.pending.len(), self.stopped_short))
    }

    /// The layout, with all that the records at the `start` of the input prove.
    fn settled_layout(&self, start: &[u8]) -> Layout {
        let mut layout = match &self.layout {
            Some(Layout::Csv(layout)) => Layout::Csv(layout.clone()),
            _ => Layout::Json(survey(start, self.document.is_some(), &self.settings)),
        };
        *layout.conventions_mut() = settle(&layout, start, &self.settings);
        layout
    }

    fn cut(&mut self, length: usize, unterminated: bool) -> Block {
        let opens = self.origin.is_none();
        let origin = self.origin.clone().unwrap_or_else(|| {
            let layout = self.settled_layout(&self.pending);
            let place = Place { input: self.name.clone(), ..Place::default() };
            Arc::new(Origin { place, layout_id: layout.id(), layout, live: self.text.live })
        });
        self.origin = Some(origin.clone());
        let rest = self.pending.split_off(length);
        let bytes = std::mem::replace(&mut self.pending, rest);
        let (first_line, (lines, has_words)) = (self.line, lines_and_words(&bytes));
        self.line += lines;
        let block = Block::new(origin, bytes, first_line);
        Block { unterminated, opens, is_wordless: !has_words, ..block }
    }
}

/// The offset just after the last whole record. The caller knows that none ends in the first `searched` bytes.
fn last_cut(bytes: &[u8], searched: usize, layout: &Layout) -> Option<usize> {
    let end = searched + memrchr(layout.format().terminator(), &bytes[searched..])? + 1;
    Some(layout.format().last_cut(&bytes[..end])).filter(|&cut| cut > 0)
}
