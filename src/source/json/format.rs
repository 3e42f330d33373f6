//! JSON as an input format.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::debezium;
use super::layout::{JsonLayout, RECORD_END};
use super::rows::JsonParser;
use super::text::{compact, parsed};
use super::tweets::{RETWEET_NAMES, computed_times, spell_times, unescaped};
use crate::model::{Batch, Datum, DecimalMark, Spelling, inert, nearest, quoted};
use crate::query::expressions::field::Field;
use crate::source::decoding::members::{member_text, members};
use crate::source::decoding::table::TextTable;
use crate::source::format::{Decoder, Format};
use crate::source::settings::InputSettings;

/// Where a post may have its author and its text, as JSON pointers, best first.
const AUTHOR: &[&str] =
    &["/user/screen_name", "/author/username", "/username", "/did", "/payload/did"];
const TEXT: &[&str] = &[
    "/extended_tweet/full_text",
    "/full_text",
    "/text",
    "/commit/record/text",
    "/payload/record/text",
];

impl Format for JsonLayout {
    fn terminator(&self) -> u8 {
        if self.document { RECORD_END } else { b'\n' }
    }

    fn decoder(&self, settings: &Arc<InputSettings>) -> Decoder {
        let parser = JsonParser::new(settings, self);

        // An ambiguous name could be a field or an expression. Only the first record decides, so that all blocks agree.
        let fields = &settings.demand.fields;
        let settled: Vec<(usize, bool)> = (0..fields.len())
            .filter(|&field| fields.mentions[field].is_ambiguous)
            .map(|field| (field, self.odd_names.contains(&fields[field].name)))
            .collect();
        let times = if self.is_posts() { computed_times(&settings.demand) } else { Vec::new() };
        let (layout, settings) = (self.clone(), settings.clone());
        Box::new(move |bytes, start, unterminated| {
            let mut table = TextTable::new(&settings, &layout, start, bytes.len());
            parser.parse(&bytes, layout.terminator(), &mut table);
            times.iter().for_each(|&field| spell_times(&bytes, field, &mut table));
            settled.iter().for_each(|&(field, present)| table.counts.present[field] = present);
            let batch = table.finish(bytes, unterminated, layout.document);
            Batch { is_posts: layout.is_posts(), ..batch }
        })
    }

    fn spelling(&self, given: &Spelling) -> Spelling {
        given.of_input(DecimalMark::Point, &self.conventions).with_own_points()
    }

    fn names(&self) -> &[String] {
        &self.paths[..self.first_paths]
    }

    fn is_posts(&self) -> bool {
        self.tweets || self.bluesky
    }

    fn advice(&self, field: &str, used: &[Field], rows: u64) -> Option<String> {
        let array = self.array.as_ref().filter(|_| !self.is_posts() && !self.debezium && rows <= 1);
        let of_retweets = if self.tweets { &RETWEET_NAMES[..] } else { &[] };
        let names = self.paths.iter().map(String::as_str).chain(of_retweets.iter().copied());
        let unused = names.filter(|name| used.iter().all(|field| field.name != *name));
        Some(match (array, nearest(field, unused)) {
            (Some(path), _) if path.ends_with('*') => {
                format!("if the rows are an object's values, pass --records '{}'", inert(path))
            }
            (Some(path), _) => {
                let path = quoted(path);
                format!("if the rows are the elements of {path}, name that with --records")
            }
            _ if rows == 1 && self.paths.is_empty() => {
                "if the rows lie within the one record, name their array with --records, or take an object's values with --records '*'".to_owned()
            }
            (_, Some(name)) => format!("did you mean {}?", quoted(name)),
            (_, None) => {
                let first = &self.paths[..self.paths.len().min(12)];
                format!("the first rows have {}", quoted(first.join(", ")))
            }
        })
    }

    fn line<'a>(&self, record: &'a [u8]) -> Cow<'a, [u8]> {
        if self.document { compact(record).into() } else { record.into() }
    }

    fn members(&self, record: &[u8]) -> Vec<(String, String)> {
        let record = &*if self.debezium { debezium::row_of(record) } else { record.into() };
        if !self.is_posts() {
            let plain =
                members(record).into_iter().filter(|(_, json)| !matches!(json, [b'{' | b'[', ..]));
            return plain.map(|(name, json)| (name, member_text(json).into_owned())).collect();
        }
        let record = parsed(record).unwrap_or_default();
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let first = |paths: &[&str]| paths.iter().find_map(|path| record.pointer(path)).map(text);
        let shown = [("author", first(AUTHOR)), ("text", first(TEXT).map(|text| unescaped(&text)))];
        shown.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }

    fn object<'a>(&'a self, record: &'a [u8]) -> Option<Datum<'a>> {
        // A tombstone has no record.
        Some(if record.is_empty() {
            Datum::Object(Vec::new())
        } else {
            Datum::Json(compact(record).into())
        })
    }
}
