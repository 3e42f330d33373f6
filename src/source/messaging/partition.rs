//! Gathers the messages of one partition or connection into blocks.
//!
//! `push` turns a message into text and an `Envelope`, which holds its offset, key, topic and time. `cut` returns the
//! messages so far as a block. The first messages with text decide the layout for the whole partition.
//!
//! ```text
//! message               lines in the block
//! {"a":1}               {"a":1}
//! [{"a":2},{"a":3}]     {"a":2} and {"a":3}, which share an envelope
//! no value              an empty line
//! ```
//!
//! Line breaks within a message become spaces, so a CSV message holds one record.

use std::borrow::Cow;
use std::fmt::Write;
use std::io::Cursor;
use std::sync::Arc;

use crate::model::{Content, Envelope};
use crate::model::{Error, Place};
use crate::query::demand::{KEY_FIELD, MESSAGE_FIELDS, TOPIC_FIELD};
use crate::source::block::{Block, Origin};
use crate::source::cutting::conventions::of_batch;
use crate::source::cutting::cutter::Cutter;
use crate::source::decoding::columns::{check_columns, columns_named};
use crate::source::decoding::table::too_long;
use crate::source::delivery::Delivery;
use crate::source::json::document::Document;
use crate::source::json::layout::RECORD_END;
use crate::source::position::Position;
use crate::source::settings::{InputFormat, InputSettings};

/// The most topics for which `is_ruled_out` caches its answer.
const TOPICS: usize = 100_000;

/// Warn if this many messages lack the array of `--records` before any has it, because the path may be wrong.
const LACKING: u32 = 10;

pub struct Message<'a> {
    pub offset: u64,
    pub key: &'a [u8],
    pub topic: &'a str,
    pub value: Option<&'a [u8]>,
    /// The message's timestamp, in milliseconds since the Unix epoch.
    pub milliseconds: Option<i64>,
}

pub struct Partition {
    number: i32,
    place: Place,
    settings: Arc<InputSettings>,
    reads_keys: bool,
    /// `_key` or `_topic`, if a message without a value retracts the row with the same key or topic.
    retracts: Option<&'static str>,
    /// The index of the field `_topic`, if the job reads it. `ruled_out` caches whether `--where` rejects a topic.
    topic_field: Option<usize>,
    ruled_out: foldhash::HashMap<String, bool>,
    reads_times: bool,
    /// `None` until a message with text has shown the layout.
    origin: Option<Arc<Origin>>,
    /// The text of the messages since the last block: one line for each, or for an array one line for each element.
    lines: Vec<u8>,
    envelopes: Vec<Envelope>,
    /// How many messages have lacked the array of `--records`. `None` once a message has had records in it.
    lacking: Option<u32>,
    /// A warning for the caller to take and send.
    pub warning: Option<String>,
}

impl Partition {
    pub fn new(place: Place, number: i32, settings: &Arc<InputSettings>) -> Partition {
        let (demand, key) = (&settings.demand, settings.demand.field_named(KEY_FIELD));
        Partition {
            number,
            place,
            topic_field: demand.field_named(TOPIC_FIELD),
            ruled_out: Default::default(),
            lacking: Some(0),
            warning: None,
            reads_times: demand.field_named(MESSAGE_FIELDS[0]).is_some()
                || settings.keeps_envelopes,
            settings: settings.clone(),
            reads_keys: key.is_some() || settings.keeps_envelopes,
            retracts: demand.retracting_field(),
            origin: None,
            lines: Vec::new(),
            envelopes: Vec::new(),
        }
    }

    pub fn push(&mut self, message: Message) -> Result<(), Error> {
        let (offset, key, value) = (message.offset, message.key, message.value.unwrap_or_default());
        if value.len() > self.settings.max_record {
            return Err(too_long(self.settings.max_record).at(self.place.clone()).on_line(offset));
        }
        if self.is_ruled_out(message.topic, value) {
            self.pass_over(offset, Content::Notice);
            return Ok(());
        }
        let value: Cow<[u8]> = match self.settings.encoding {
            Some(encoding) if encoding != encoding_rs::UTF_8 => {
                encoding.decode(value).0.into_owned().into_bytes().into()
            }
            _ => value.into(),
        };
        let elements = message.value.and_then(|_| self.elements(&value));
        let name = if self.retracts == Some(KEY_FIELD) { key } else { message.topic.as_bytes() };
        let content = match (message.value, &*value) {
            _ if elements.as_ref().is_some_and(Vec::is_empty) => Content::Notice,
            (None, _) if self.retracts.is_some() && !name.is_empty() => Content::Retraction,
            (None, _) => Content::Tombstone,
            (_, [0, _, _, _, _, ..]) => Content::Framed,
            _ => Content::Text,
        };
        self.envelopes.push(Envelope {
            start: self.lines.len() as u32,
            offset,
            milliseconds: message.milliseconds.filter(|_| self.reads_times),
            topic: if self.topic_field.is_some() || self.settings.keeps_envelopes {
                message.topic.to_owned()
            } else {
                String::new()
            },
            key: if self.reads_keys { key_text(key) } else { String::new() },
            content,
        });
        let spelt = |&byte: &u8| match byte {
            b'\n' => b' ',
            RECORD_END if elements.is_some() => b'\n',
            _ => byte,
        };
        let text = elements.as_deref().unwrap_or(&value).trim_ascii_end();
        self.lines.extend(text.iter().map(spelt).chain([b'\n']));
        Ok(())
    }

    /// Counts a message that gives no row.
    pub fn pass_over(&mut self, offset: u64, content: Content) {
        let (start, key, topic) = (self.lines.len() as u32, String::new(), String::new());
        self.envelopes.push(Envelope { start, offset, milliseconds: None, key, topic, content });
        self.lines.push(b'\n');
    }

    /// Whether `--where` rejects the message by its topic alone. Such a message is not parsed, so it may hold anything.
    fn is_ruled_out(&mut self, topic: &str, value: &[u8]) -> bool {
        let Some(field) = self.topic_field else { return false };
        let InputSettings { demand, spelling, columns, .. } = &*self.settings;
        let is_out = self.ruled_out.get(topic).copied().unwrap_or_else(|| {
            let is_out = demand.rules_out(field, topic.as_bytes(), spelling);
            if self.ruled_out.len() < TOPICS {
                self.ruled_out.insert(topic.to_owned(), is_out);
            }
            is_out
        });
        // A record's own `_topic` takes the place of the message's.
        is_out
            && match columns {
                Some(names) => columns_named(names, TOPIC_FIELD).is_empty(),
                None => memchr::memmem::find(value, b"\"_topic\"").is_none(),
            }
    }

    /// Splits a message into records, separated by `RECORD_END`, if it is an array or `--records` is given. Returns
    /// `None` for any other message, and for broken JSON, which then becomes one bad row.
    fn elements(&mut self, value: &[u8]) -> Option<Vec<u8>> {
        let path = &self.settings.records;
        if self.settings.columns.is_some()
            || path.is_none() && !value.trim_ascii_start().starts_with(b"[")
        {
            return None;
        }
        let (mut document, mut records) = (Document::new(path.clone()), Vec::new());
        document.feed(value, &mut records).ok()?;
        match document.finish(&mut records) {
            Ok(true) => return None,
            Ok(false) => {}
            Err(advice) => {
                self.lacking = self.lacking.map(|count| count.saturating_add(1));
                if self.lacking == Some(LACKING) {
                    self.warning = Some(format!(
                        "{}: the first {LACKING} messages lack the array of --records, and in the last, {advice}",
                        self.place
                    ));
                }
            }
        }
        while records.pop_if(|byte| *byte == RECORD_END || byte.is_ascii_whitespace()).is_some() {}
        if !records.is_empty() {
            self.lacking = None;
        }
        Some(records)
    }

    /// Whether the last CSV message may leave a quote open. The block must then end, or the quote would swallow the
    /// next message.
    pub fn must_cut(&self) -> bool {
        if self.settings.columns.is_none() {
            return false;
        }
        let Some(last) = self.envelopes.last() else { return false };
        let line = &self.lines[last.start as usize..];
        memchr::memchr_iter(b'"', line).count() % 2 == 1
    }

    /// Returns the messages since the last call, if any, and advances `position` past them.
    pub fn cut(&mut self, position: &mut Position) -> Result<Option<Delivery>, Error> {
        let Some(last) = self.envelopes.last() else { return Ok(None) };
        position.offsets.insert(self.number, last.offset as i64 + 1);
        let opens = self.origin.is_none();
        if opens && !self.lines.trim_ascii().is_empty() {
            let origin =
                self.origin_of(self.lines.clone())?.map(|origin| self.with_letters(origin));
            let kept = &mut position.conventions;
            self.origin = origin.map(|origin| origin.settled(kept, self.number as u32));
        }
        // Messages without a value cannot wait for one that shows the layout. Any layout can decode them.
        let stand_in = || self.origin_of(b"{}\n".to_vec());
        let origin = match &self.origin {
            None if self.envelopes.iter().any(Envelope::lacks_value) => stand_in()?,
            known => known.clone(),
        };
        if self.origin.is_none() && self.retracts.is_none() {
            // Empty the block so that it is not timed by arrival, which may be wrong for the real layout.
            self.lines.clear();
        }
        let (bytes, envelopes) =
            (std::mem::take(&mut self.lines), std::mem::take(&mut self.envelopes));
        let Some(origin) = origin else { return Ok(Some(Delivery::Moved(position.clone()))) };
        let block = Block { opens, ..self.block(origin, bytes, envelopes) };
        Ok(Some(Delivery::Records(block, position.clone())))
    }

    fn block(&self, origin: Arc<Origin>, bytes: Vec<u8>, envelopes: Vec<Envelope>) -> Block {
        Block { split: self.number as u32, envelopes, ..Block::new(origin, bytes, 0) }
    }

    /// Settles the layout from `lines`, unless they are blank.
    fn origin_of(&self, lines: Vec<u8>) -> Result<Option<Arc<Origin>>, Error> {
        let mut settings = InputSettings { records: None, ..(*self.settings).clone() };
        if let Some(mut names) = settings.columns.clone() {
            let own = MESSAGE_FIELDS.iter().filter(|name| columns_named(&names, name).is_empty());
            names.extend(own.map(|&name| name.to_owned()).collect::<Vec<_>>());
            check_columns(&names, &settings).map_err(|error| error.at(self.place.clone()))?;
            settings.missing_columns = true;
        } else if matches!(settings.format, None | Some(InputFormat::Json)) {
            settings.format = Some(InputFormat::Jsonl);
        }
        let (stream, name) = (Box::new(Cursor::new(lines)), &self.place.input);
        let mut cutter = Cutter::new(stream, name, "jsonl", true, Arc::new(settings), None)?;
        let placed =
            |block: Block| Origin { place: self.place.clone(), ..Origin::clone(&block.origin) };
        Ok(cutter.next_block()?.map(placed).map(Arc::new))
    }

    /// Adds the conventions of message fields such as `_key`, which `origin_of` cannot see in the lines.
    fn with_letters(&self, origin: Arc<Origin>) -> Arc<Origin> {
        let decoder = origin.layout.format().decoder(&self.settings);
        let block = self.block(origin.clone(), self.lines.clone(), self.envelopes.clone());
        let shown = of_batch(&block.decode(&decoder), &[], false, &self.settings);
        let mut origin = Origin::clone(&origin);
        for field in MESSAGE_FIELDS.iter().filter_map(|name| self.settings.demand.field_named(name))
        {
            let conventions = origin.layout.conventions_mut();
            (conventions.letters[field], conventions.holds[field]) =
                (shown.letters[field], shown.holds[field]);
        }
        Arc::new(origin)
    }
}

/// A key as it is, or in hexadecimal if it is not text.
fn key_text(key: &[u8]) -> String {
    match str::from_utf8(key) {
        Ok(text) if !text.contains(char::is_control) => text.to_owned(),
        _ => key.iter().fold("0x".to_owned(), |mut text, byte| {
            let _ = write!(text, "{byte:02x}");
            text
        }),
    }
}
