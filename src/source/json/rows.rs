//! Extracts a job's fields from JSON records.
//!
//! Each field has one or more paths, and each path is a numbered capture (see `paths.rs`). For example, the field `a.b`
//! is captured both from `{"a":{"b":1}}` and from `{"a.b":1}`. A field with `[*]` gathers all its values into a list.
//!
//! Plain records are first tried against a `Template`, which is faster than parsing. Tweets, Bluesky events and
//! Debezium changes are always parsed, and one such record may give several rows or none.

use jiter::{JiterError, JiterErrorType, JsonErrorType};
use memchr::{memchr, memchr_iter};
use twox_hash::XxHash3_64;

use super::bluesky::{self, Commits};
use super::debezium::{Changes, DELETED, LastSchema};
use super::layout::JsonLayout;
use super::paths::{Found, Paths, each_element, unquoted};
use super::template::Template;
use super::text::mend_surrogates;
use super::tweets::{IS_RETWEET, RETWEET_NAMES, Unwrapper, is_retweet, paths_of, unescaped};
use crate::model::{Cause, Check, LIST_MARK, Span, quoted};
use crate::query::expressions::field::Step;
use crate::source::cutting::text::comment_text;
use crate::source::decoding::table::{EMPTY_LIST, TextTable};
use crate::source::files::input::unmarked;
use crate::source::format::Format;
use crate::source::settings::InputSettings;

/// How many times in a block a template may be learned from a record that needed the full parser.
const TEMPLATE_ATTEMPTS: usize = 4;

/// Reads plain records, or those of a known shape.
#[derive(Default)]
pub struct JsonParser {
    paths: Paths,
    /// For each capture, its field. Of a field's captures, the lowest that has a value wins.
    owners: Vec<usize>,
    /// For each capture, whether it applies to a retweet.
    in_retweets: Vec<bool>,
    /// For each field, whether it gathers all its captures into a list.
    gathers: Vec<bool>,
    /// The built-in fields of posts, which count as present even if no record has a value.
    offered: Vec<usize>,
    /// Whether any field depends on whether a tweet is a retweet.
    tells_retweets: bool,
    /// The fields named `is_retweet`.
    retweet_flags: Vec<usize>,
    /// The fields that hold a tweet's text, in which HTML escapes are undone.
    texts: Vec<usize>,
    /// Whether to hash each line, for the check that finds repeated lines.
    hashes_lines: bool,
    unwrapper: Option<Unwrapper>,
    commits: Option<Commits>,
    changes: Option<Changes>,
    /// Whether all records are change events. Otherwise only the records that contain `__deleted` are.
    are_all_changes: bool,
    comment: Option<String>,
}

impl JsonParser {
    pub fn new(settings: &InputSettings, layout: &JsonLayout) -> JsonParser {
        let tweets = layout.tweets;
        let mut parser = JsonParser { comment: settings.comment.clone(), ..JsonParser::default() };
        for (position, field) in settings.demand.fields.iter().enumerate() {
            let paths = if tweets && let Some(paths) = paths_of(&field.name) {
                parser.offered.push(position);
                if matches!(&*field.name, "text" | "original.text") {
                    parser.texts.push(position);
                }
                parser.tells_retweets |= RETWEET_NAMES.contains(&&*field.name);
                if field.name == IS_RETWEET {
                    parser.retweet_flags.push(position);
                }
                paths
            } else if layout.bluesky
                && let Some(paths) = bluesky::paths_of(&field.name)
            {
                parser.offered.push(position);
                paths.into_iter().map(|path| (path, true)).collect()
            } else if settings.demand.is_for_index(position) && layout.lists.contains(&field.name) {
                Vec::new()
            } else if field.path.len() > 1 {
                // Flattening tools write `a.b` as one key.
                vec![(field.path.clone(), true), (vec![Step::Key(field.name.clone())], true)]
            } else {
                vec![(field.path.clone(), true)]
            };
            parser.gathers.push(paths.first().is_some_and(|(path, _)| path.contains(&Step::Each)));
            for (path, in_retweets) in paths {
                // Also capture the last list on the path, so that the field counts as present when that list is empty.
                let last_list = path.iter().rposition(|step| *step == Step::Each);
                if let Some(list) = last_list
                    && !parser.offered.contains(&position)
                {
                    parser.paths.add(&path[..list], PRESENCE + position);
                }
                parser.paths.add(&path, parser.owners.len());
                parser.owners.push(position);
                parser.in_retweets.push(in_retweets);
            }
        }
        parser.commits = layout.bluesky.then(|| Commits::new(&mut parser.paths, &settings.demand));
        let may_delete =
            !settings.is_plain && !layout.is_posts() && !settings.demand.replacing.is_empty();
        parser.changes =
            (layout.debezium || may_delete).then(|| Changes::new(&settings.demand, &parser.owners));
        parser.are_all_changes = layout.debezium;
        parser.hashes_lines = tweets && settings.demand.as_is.checks(Check::Repeats);
        parser.unwrapper = tweets.then(|| Unwrapper::new(&mut parser.paths, parser.tells_retweets));
        parser
    }

    /// Adds the rows of a block to `table`.
    pub fn parse(&self, bytes: &[u8], terminator: u8, table: &mut TextTable) {
        self.offered.iter().for_each(|&field| table.counts.present[field] = true);
        table.has_lists = true;
        let (mut found, mut winners) = (Found::new(), vec![0; table.columns.len()]);
        let (mut next, mut cells) = (0, vec![Span::default(); table.columns.len()]);
        let is_change =
            |text: &[u8]| self.are_all_changes || memchr::memmem::find(text, DELETED).is_some();
        let changes = self.changes.as_ref().filter(|_| is_change(bytes));
        // Posts and change events never use a template. Posts vary too much for one to pay off.
        let is_varied = self.unwrapper.is_some() || self.commits.is_some() || changes.is_some();
        let mut attempts = if is_varied { 0 } else { TEMPLATE_ATTEMPTS };
        let (mut template, mut last_schema) = (None, LastSchema::default());
        let mut mended: Option<Vec<u8>> = None;
        for end in memchr_iter(terminator, bytes) {
            if table.records.len() == 32 {
                table.reserve(next);
            }
            let line = &bytes[std::mem::replace(&mut next, end + 1)..end];
            let text = unmarked(line).trim_ascii_start();
            let start = end - text.len();
            let record = Span::new(start, start + text.trim_ascii_end().len());
            let Some(&first) = text.first() else { continue };
            if self.hashes_lines {
                table.lines.push((start, XxHash3_64::oneshot(&bytes[record.range()])));
            }
            if first != b'{' {
                // Kafka consumers print a tombstone as `null`.
                if self.are_all_changes && &bytes[record.range()] == b"null" {
                    table.counts.notices += 1;
                    continue;
                }
                if terminator == b'\n' && comment_text(text, self.comment.as_deref()).is_some() {
                    table.counts.comments += 1;
                    continue;
                }
                let advice =
                    if text.starts_with(b"//") { "; for comments, pass --comment //" } else { "" };
                let message =
                    format!("{} is not a JSON object{advice}", quoted(text.trim_ascii_end()));
                table.push_bad(record, Cause::NotObject, message, false);
                continue;
            }
            if let Some(template) = &template
                && self.add_fitting(template, bytes, record, &mut cells, table)
            {
                continue;
            }
            found.clear();
            let (block, mut bytes) = (bytes, bytes);
            let mut checked = self.paths.find(bytes, record, &mut found);
            if checked.as_ref().is_err_and(is_surrogate) {
                found.clear();
                bytes = mended.get_or_insert_with(|| mend_surrogates(block));
                checked = self.paths.find(bytes, record, &mut found);
            }
            let outcome = checked.and_then(|()| {
                let mut add_row = |bytes: &[u8], found: &Found, table: &mut TextTable| {
                    self.add_row(bytes, record, found, &mut winners, table)
                };
                if let Some(changes) = changes
                    && is_change(text)
                {
                    let last = &mut last_schema;
                    return changes.add(bytes, record, &self.paths, last, table, &mut add_row);
                }
                if let Some(commits) = &self.commits {
                    return Ok(commits.add(bytes, &found, table, add_row));
                }
                let mut add =
                    |record, found: &Found| self.add_row(bytes, record, found, &mut winners, table);
                let Some(unwrapper) = &self.unwrapper else {
                    add(record, &found);
                    return Ok(true);
                };
                unwrapper.each_tweet(&self.paths, bytes, record, &mut found, add)
            });
            if outcome.is_ok() && attempts > 0 {
                attempts -= 1;
                if self.is_one_to_one(&found) {
                    template = Template::learn(bytes, record, &found).or(template);
                }
            }
            match outcome {
                Ok(had_rows) => table.counts.notices += u64::from(!had_rows),
                Err(error) => {
                    let text = &bytes[record.range()];
                    let is_cut_off = error.index + 4 >= text.len() && is_early_end(&error);
                    table.push_bad(record, Cause::NotJson, describe(&error, text), is_cut_off);
                }
            }
        }
    }

    /// Whether each capture found is the only value of its field. A template cannot gather lists or choose among
    /// values.
    fn is_one_to_one(&self, found: &Found) -> bool {
        let mut taken = self.gathers.clone();
        let mut take = |&field: &usize| !std::mem::replace(&mut taken[field], true);
        found.iter().all(|&(capture, _)| self.owners.get(capture).is_some_and(&mut take))
    }

    /// Adds the row of `record` if it fits `template`, and returns whether it did.
    #[inline]
    fn add_fitting(
        &self,
        template: &Template,
        bytes: &[u8],
        record: Span,
        cells: &mut [Span],
        table: &mut TextTable,
    ) -> bool {
        cells.fill(Span::default());
        let fit = template.apply(bytes, record, |capture, span| {
            cells[self.owners[capture]] = match bytes[span.start as usize] {
                b'"' => Span { start: span.start + 1, end: span.end - 1 },
                b'n' | b'N' => Span::default(),
                _ => span,
            }
        });
        if fit.is_some() {
            table.records.push(record);
            table.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(*cell));
        }
        fit.is_some()
    }

    #[inline]
    fn add_row(
        &self,
        bytes: &[u8],
        record: Span,
        found: &Found,
        winners: &mut [usize],
        table: &mut TextTable,
    ) {
        let row = table.push_empty(record);
        winners.fill(usize::MAX);
        let is_retweet = self.tells_retweets && is_retweet(bytes, found);
        for &field in &self.retweet_flags {
            table.columns[field][row] =
                table.spell(|text| text.extend(if is_retweet { "true" } else { "false" }.bytes()));
        }
        for &field in self.offered.iter().filter(|&&field| self.gathers[field]) {
            table.columns[field][row] = EMPTY_LIST;
        }
        for &(capture, span) in found {
            let Some(&field) = self.owners.get(capture) else {
                let field = capture - PRESENCE;
                if let Some(present) = table.counts.present.get_mut(field) {
                    *present = true;
                    if winners[field] != 0 && bytes[span.start as usize] == b'[' {
                        table.columns[field][row] = EMPTY_LIST;
                    }
                }
                continue;
            };
            if is_retweet && !self.in_retweets[capture] {
                continue;
            }
            table.counts.present[field] = true;
            if self.gathers[field] {
                if std::mem::replace(&mut winners[field], 0) != 0 {
                    let elements =
                        found.iter().filter(|(other, _)| self.owners.get(*other) == Some(&field));
                    table.columns[field][row] = table.spell(|text| {
                        elements.for_each(|&(_, element)| write_list(bytes, element, text))
                    });
                }
            } else if capture <= winners[field]
                && !matches!(bytes[span.start as usize], b'n' | b'N')
            {
                winners[field] = capture;
                table.columns[field][row] = match self.texts.contains(&field) {
                    true => table.spell(|text| {
                        let mut escaped = Vec::new();
                        write_text(&bytes[span.range()], &mut escaped);
                        text.extend(unescaped(&String::from_utf8_lossy(&escaped)).bytes())
                    }),
                    false => cell(bytes, span, table),
                };
            }
        }
    }
}

/// The capture `PRESENCE + field` has no value, and only shows that `field` is present.
const PRESENCE: usize = usize::MAX / 4;

#[inline]
fn cell(bytes: &[u8], span: Span, table: &mut TextTable) -> Span {
    let json = &bytes[span.range()];
    match json[0] {
        b'"' if memchr(b'\\', json).is_none() => Span { start: span.start + 1, end: span.end - 1 },
        b'"' => table.spell(|text| write_text(json, text)),
        b'[' if json[1..].trim_ascii_start() == b"]" => EMPTY_LIST,
        b'[' => table.spell(|text| write_list(bytes, span, text)),
        _ => span,
    }
}

fn write_list(bytes: &[u8], span: Span, text: &mut Vec<u8>) {
    each_element(bytes, span, |element| {
        text.push(LIST_MARK);
        if !matches!(bytes[element.start as usize], b'n' | b'N') {
            write_text(&bytes[element.range()], text);
        }
    });
}

fn write_text(json: &[u8], text: &mut Vec<u8>) {
    let mut write = |json: &[u8]| {
        jiter::Jiter::new(json).next_str().map(|decoded| text.extend_from_slice(decoded.as_bytes()))
    };
    if !json.starts_with(b"\"") || write(json).or_else(|_| write(&mend_surrogates(json))).is_err() {
        text.extend_from_slice(unquoted(json));
    }
}

fn is_surrogate(error: &JiterError) -> bool {
    use JsonErrorType::{LoneLeadingSurrogateInHexEscape, UnexpectedEndOfHexEscape};
    matches!(
        error.error_type,
        JiterErrorType::JsonError(LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape)
    )
}

fn is_early_end(error: &JiterError) -> bool {
    let JiterErrorType::JsonError(kind) = &error.error_type else { return false };
    matches!(
        kind,
        JsonErrorType::EofWhileParsingList
            | JsonErrorType::EofWhileParsingObject
            | JsonErrorType::EofWhileParsingString
            | JsonErrorType::EofWhileParsingValue
    )
}

fn describe(error: &JiterError, record: &[u8]) -> String {
    if let JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) = error.error_type {
        return "the record is nested more than 200 deep, which is the limit".to_owned();
    }
    if is_early_end(error) {
        return "the record ends before its JSON does (if records span lines, pass --format json)"
            .to_owned();
    }
    let rest = quoted(&record[error.index.min(record.len())..]);
    format!("the record is not JSON: {} at {rest}", error.error_type)
}
