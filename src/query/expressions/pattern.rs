//! The regular expression of `extract`.

use std::fmt;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};

/// The most memory for a compiled pattern, and again for the cache of its search, in bytes.
pub const PATTERN_BYTES: usize = 512 << 10;

/// A compiled regular expression. Two patterns are equal if their texts are.
#[derive(Clone)]
pub struct Pattern(Arc<Regex>);

impl Pattern {
    /// Compiles `text`, or says in one line what is wrong with it.
    pub fn new(text: &str) -> Result<Pattern, String> {
        let built =
            RegexBuilder::new(text).size_limit(PATTERN_BYTES).dfa_size_limit(PATTERN_BYTES).build();
        built.map(|regex| Pattern(Arc::new(regex))).map_err(|error| match error {
            regex::Error::Syntax(report) => {
                let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("this is no regular expression: {cause}")
            }
            _ => r"this regular expression is too large; use fewer repeats, or [a-z0-9] in place of \w".to_owned(),
        })
    }

    /// The first group of the first match in `text`, or the whole match if the pattern has no group.
    pub fn extract<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        match self.0.captures_len() {
            1 => self.0.find(text),
            _ => self.0.captures(text)?.get(1),
        }
        .map(|found| found.as_bytes())
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.as_str().fmt(out)
    }
}
