//! Gathers the messages of one partition or connection into blocks.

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

/// The most topics whose fate under `--where` is remembered.
const TOPICS: usize = 100_000;

/// If so many first messages lack the array of `--records`, its path may be wrong.
const LACKING: u32 = 10;

pub struct Message<'a> {
    pub offset: u64,
    pub key: &'a [u8],
    pub topic: &'a str,
    pub value: Option<&'a [u8]>,
    /// Its timestamp.
    pub milliseconds: Option<i64>,
}

pub struct Partition {
    number: i32,
    place: Place,
    settings: Arc<InputSettings>,
    reads_keys: bool,
    /// `_key` or `_topic`, if a message without a value retracts the row that has its own.
    retracts: Option<&'static str>,
    /// The field `_topic`, if the job reads it, and for some topics whether `--where` leaves them out.
    topic_field: Option<usize>,
    ruled_out: foldhash::HashMap<String, bool>,
    reads_times: bool,
    /// Is known from the first message that has a value.
    origin: Option<Arc<Origin>>,
    /// The messages since the last block, a line each.
    lines: Vec<u8>,
    envelopes: Vec<Envelope>,
    /// How many messages have lacked the array of `--records`, until one has it.
    lacking: Option<u32>,
    /// What the user has yet to be told.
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

    /// Whether `--where` leaves out a message for its topic, so that it need not be a record.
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

    /// The records of a message that is an array or should have one, between terminators. Broken JSON is left
    /// whole, to become a bad row.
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
        self.lacking.take_if(|_| !records.is_empty());
        Some(records)
    }

    /// Whether the last message may leave a quote open, which must not take in the next.
    pub fn must_cut(&self) -> bool {
        let last = self.envelopes.last().filter(|_| self.settings.columns.is_some());
        let line = last.map_or(&[][..], |last| &self.lines[last.start as usize..]);
        memchr::memchr_iter(b'"', line).count() % 2 == 1
    }

    /// The messages since the last call, if any, past which it moves `position`.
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
        // Messages without a value cannot wait for a message that shows the layout, and any will do for them.
        let stand_in = || self.origin_of(b"{}\n".to_vec());
        let origin = match &self.origin {
            None if self.envelopes.iter().any(Envelope::lacks_value) => stand_in()?,
            known => known.clone(),
        };
        if self.origin.is_none() && self.retracts.is_none() {
            // A block without text is not timed by its arrival, which the real layout may not want.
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

    /// Adds what the messages show of their own fields, which their lines do not hold.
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
