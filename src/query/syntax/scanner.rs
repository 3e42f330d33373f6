//! The words of queries and conditions, and errors that point at them.

use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::model::{Decimal, Error, ErrorKind, Spelling};

/// The longest query or condition, in bytes.
const MAX_LENGTH: usize = 64 << 10;

/// The deepest nesting of parentheses, and the most steps in a path.
pub const MAX_DEPTH: usize = 32;

/// What word processors and chat programs make of straight quotes.
const CURLY_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];

/// A cursor over the text of one flag.
pub struct Scanner<'a> {
    /// What the text is, such as "query".
    subject: &'a str,
    text: &'a str,
    /// A shared copy of `text`, for the `Site`s that outlive the scanner.
    shared: Arc<str>,
    pub position: usize,
    pub depth: usize,
    /// The texts of the numbers read so far in the current preference, for the check of units.
    pub numbers: Vec<String>,
}

/// A stretch of a flag's text.
#[derive(Clone, Debug)]
pub struct Site {
    subject: String,
    text: Arc<str>,
    span: Range<usize>,
}

impl Site {
    /// The text, with a caret and `label` under the place.
    pub fn point_at(&self, label: &str) -> String {
        Scanner::new(&self.subject, &self.text).error(self.span.clone(), label).to_string()
    }
}

fn is_word(character: char) -> bool {
    !character.is_whitespace()
        && !",()|\"'=!<>[].;".contains(character)
        && !CURLY_QUOTES.contains(&character)
}

impl<'a> Scanner<'a> {
    pub fn new(subject: &'a str, text: &'a str) -> Scanner<'a> {
        Scanner { subject, text, shared: text.into(), position: 0, depth: 0, numbers: Vec::new() }
    }

    /// A scanner for text of a permitted length.
    pub fn bounded(subject: &'a str, text: &'a str) -> Result<Scanner<'a>, Error> {
        if text.len() > MAX_LENGTH {
            let message =
                format!("the {subject} has {} bytes; the limit is {MAX_LENGTH}", text.len());
            return Err(Error::new(ErrorKind::Query, message));
        }
        Ok(Scanner::new(subject, text))
    }

    /// Skips whitespace, and returns the position at which the next word starts.
    pub fn start(&mut self) -> usize {
        self.position = self.text.len() - self.rest().trim_start().len();
        self.position
    }

    pub fn at_end(&mut self) -> bool {
        self.start() == self.text.len()
    }

    /// Takes `symbol` if it is next.
    pub fn symbol(&mut self, symbol: &str) -> bool {
        self.start();
        self.adjoining(symbol)
    }

    /// Takes `keyword`, in any case, if it is the next word.
    pub fn keyword(&mut self, keyword: &str) -> bool {
        self.start();
        let found = self.word().eq_ignore_ascii_case(keyword);
        self.position += if found { keyword.len() } else { 0 };
        found
    }

    pub fn expect(&mut self, symbol: &str) -> Result<(), Error> {
        if self.symbol(symbol) {
            return Ok(());
        }
        Err(self.unexpected(&format!("expected `{symbol}`")))
    }

    /// Fails with `label` unless the whole text has been read.
    pub fn expect_end(&mut self, label: &str) -> Result<(), Error> {
        if self.at_end() { Ok(()) } else { Err(self.unexpected(label)) }
    }

    /// Runs `inner` one level of nesting deeper.
    pub fn nested<T>(
        &mut self,
        inner: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.depth >= MAX_DEPTH {
            return Err(self.unexpected(&format!("nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let parsed = inner(self);
        self.depth -= 1;
        parsed
    }

    /// Reads items separated by `separator`.
    pub fn list<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut items = vec![item(self)?];
        while self.symbol(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Takes a number if one is next, and gives its text too.
    pub fn try_number(&mut self) -> Option<(Decimal, &'a str)> {
        self.start();
        let rest = self.rest();
        let length =
            rest.find(|character| !is_word(character) && character != '.').unwrap_or(rest.len());
        let text = rest[..length].split("..").next()?;
        Decimal::parse(text.as_bytes()).map(|number| (number, self.take(text.len())))
    }

    /// Takes a preference's number if one is next: plain, or in single quotes with a unit, as in `'10ms'`.
    pub fn try_quantity(&mut self) -> Option<Decimal> {
        let start = self.start();
        let found = match self.quoted('\'') {
            Ok(Some(text)) => Spelling::default().literal(&text).map(|(value, _)| (value, text)),
            _ => self.try_number().map(|(value, text)| (value, text.to_owned())),
        };
        let Some((value, text)) = found else {
            self.position = start;
            return None;
        };
        self.numbers.push(text);
        Some(value)
    }

    pub fn number(&mut self) -> Result<Decimal, Error> {
        self.try_quantity().ok_or_else(|| {
            self.unexpected("expected a number, such as 12, 0.5 or, with a unit, '10ms'")
        })
    }

    /// Takes text between a pair of `quote`, within which a doubled quote stands for itself.
    pub fn quoted(&mut self, quote: char) -> Result<Option<String>, Error> {
        let start = self.position;
        let mut text = String::new();
        while self.rest().starts_with(quote) {
            if self.position > start {
                text.push(quote);
            }
            let Some((inside, _)) = self.rest()[1..].split_once(quote) else {
                return Err(self.error(start..start + 1, "this quote is never closed"));
            };
            text += inside;
            self.position += inside.len() + 2;
        }
        Ok((self.position > start).then_some(text))
    }

    /// Takes the text before the next of `stops`, without surrounding space.
    pub fn until(&mut self, stops: &[char]) -> &'a str {
        self.start();
        let rest = self.rest();
        self.take(rest[..rest.find(stops).unwrap_or(rest.len())].trim_end().len())
    }

    /// Whether a curly quote is next.
    pub fn at_curly_quote(&mut self) -> bool {
        self.start();
        self.rest().starts_with(CURLY_QUOTES)
    }

    /// All that was read from `start` on.
    pub fn read_since(&self, start: usize) -> &'a str {
        self.text[start..self.position.max(start)].trim_end()
    }

    pub fn site(&self, start: usize) -> Site {
        let span = start..start + self.read_since(start).len();
        Site { subject: self.subject.to_owned(), text: self.shared.clone(), span }
    }

    /// Whether the next word is one of `keywords`.
    pub fn at_keyword(&mut self, keywords: &[&str]) -> bool {
        self.start();
        keywords.iter().any(|keyword| self.word().eq_ignore_ascii_case(keyword))
    }

    /// An error that points at the next word.
    pub fn unexpected(&mut self, label: &str) -> Error {
        let is_curly = self.at_curly_quote();
        let label = if is_curly { "this is a curly quote; type a straight one" } else { label };
        let length = self.word().len().max(self.rest().chars().next().map_or(0, char::len_utf8));
        self.error(self.position..self.position + length, label)
    }

    /// An error that points at all that was read from `start` on.
    pub fn since(&self, start: usize, label: &str) -> Error {
        self.error(start..self.text[..self.position].trim_end().len().max(start), label)
    }

    fn error(&self, span: Range<usize>, label: &str) -> Error {
        let snippet =
            Snippet::source(self.text).annotation(AnnotationKind::Primary.span(span).label(label));
        let report =
            Level::ERROR.no_name().primary_title(format!("bad {}", self.subject)).element(snippet);
        Error::new(ErrorKind::Query, Renderer::plain().render(&[report]))
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    pub fn word(&self) -> &'a str {
        self.rest().split(|character| !is_word(character)).next().unwrap_or_default()
    }

    pub fn take_word(&mut self) -> &'a str {
        self.take(self.word().len())
    }

    fn take(&mut self, length: usize) -> &'a str {
        self.position += length;
        &self.text[self.position - length..self.position]
    }

    pub fn adjoining(&mut self, symbol: &str) -> bool {
        let found = self.rest().starts_with(symbol);
        self.position += if found { symbol.len() } else { 0 };
        found
    }
}
