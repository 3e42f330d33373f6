//! Finds the values at many paths in one pass over a JSON record, and skips everything else.
//!
//! The caller gives each path a number, called a capture. With `a.b` as capture 0 and `c[*]` as capture 1:
//!
//! ```text
//! {"a":{"b":7},"c":[8,9]}    gives (0, span of 7), (1, span of 8), (1, span of 9)
//! ```

use jiter::{Jiter, JiterError, Peek};

use crate::model::Span;
use crate::query::expressions::field::Step;

/// A tree of the paths that are wanted. Each ends in a numbered capture.
#[derive(Default)]
pub struct Paths {
    captures: Vec<usize>,
    keys: Vec<(String, Paths)>,
    indexes: Vec<(usize, Paths)>,
    each: Option<Box<Paths>>,
}

/// The JSON text found for each capture, in the order of the record.
pub type Found = Vec<(usize, Span)>;

impl Paths {
    /// Asks for the value at `path` as `capture`.
    pub fn add(&mut self, path: &[Step], capture: usize) {
        let node = path.iter().fold(self, |node, step| match step {
            Step::Key(key) => child(&mut node.keys, key),
            Step::Index(index) => child(&mut node.indexes, index),
            Step::Each => node.each.get_or_insert_default(),
        });
        node.captures.push(capture);
    }

    /// The paths that go on from the member `key`.
    pub fn under(&self, key: &str) -> Option<&Paths> {
        self.keys.iter().find(|(name, _)| name == key).map(|(_, paths)| paths)
    }

    /// Validates the JSON value at `span`, and appends its captures to `found`.
    pub fn find(&self, bytes: &[u8], span: Span, found: &mut Found) -> Result<(), JiterError> {
        let mut walk = Walk::new(&bytes[span.range()], span.start as usize, found);
        let peek = walk.json.peek()?;
        walk.value(self, peek)?;
        walk.json.finish()
    }
}

fn child<'a, K: PartialEq + Clone>(children: &'a mut Vec<(K, Paths)>, key: &K) -> &'a mut Paths {
    let position = children.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
        children.push((key.clone(), Paths::default()));
        children.len() - 1
    });
    &mut children[position].1
}

struct Walk<'a> {
    json: Jiter<'a>,
    offset: usize,
    found: &'a mut Found,
}

impl<'a> Walk<'a> {
    #[inline(always)]
    fn new(text: &'a [u8], offset: usize, found: &'a mut Found) -> Walk<'a> {
        Walk { json: Jiter::new(text).with_allow_inf_nan(), offset, found }
    }

    #[inline(always)]
    fn value(&mut self, paths: &Paths, peek: Peek) -> Result<(), JiterError> {
        let start = self.json.current_index();
        match peek {
            Peek::Object if !paths.keys.is_empty() => self.object(paths)?,
            Peek::Array if paths.each.is_some() || !paths.indexes.is_empty() => {
                self.array(paths)?
            }
            _ => self.skip(peek)?,
        }
        let span = Span::new(self.offset + start, self.offset + self.json.current_index());
        paths.captures.iter().for_each(|&capture| self.found.push((capture, span)));
        Ok(())
    }

    #[inline(always)]
    fn skip(&mut self, peek: Peek) -> Result<(), JiterError> {
        match peek {
            Peek::String => self.json.known_bytes().map(drop),
            Peek::Null => self.json.known_null(),
            Peek::True | Peek::False => self.json.known_bool(peek).map(drop),
            _ if peek.is_num() => self.json.known_number_bytes(peek).map(drop),
            _ => self.json.known_skip(peek),
        }
    }

    fn object(&mut self, paths: &Paths) -> Result<(), JiterError> {
        let mut member = self.json.known_object()?.map(|key| paths.under(key));
        while let Some(wanted) = member {
            let peek = self.json.peek()?;
            match wanted {
                Some(paths) => self.value(paths, peek)?,
                None => self.skip(peek)?,
            }
            member = self.json.next_key()?.map(|key| paths.under(key));
        }
        Ok(())
    }

    fn array(&mut self, paths: &Paths) -> Result<(), JiterError> {
        let (mut element, mut index) = (self.json.known_array()?, 0);
        while let Some(peek) = element {
            let by_index =
                paths.indexes.iter().find(|(wanted, _)| *wanted == index).map(|(_, paths)| paths);
            match (by_index, paths.each.as_deref()) {
                (Some(first), Some(second)) => {
                    let start = self.json.current_index();
                    self.value(first, peek)?;
                    let text = self.json.slice_to_current(start);
                    Walk::new(text, self.offset + start, self.found).value(second, peek)?;
                }
                (Some(paths), None) | (None, Some(paths)) => self.value(paths, peek)?,
                (None, None) => self.skip(peek)?,
            }
            (element, index) = (self.json.array_step()?, index + 1);
        }
        Ok(())
    }
}

/// Visits the elements of the array at `span`, or the value itself if it is no array. The text has
/// been checked already.
pub fn each_element(bytes: &[u8], span: Span, mut visit: impl FnMut(Span)) {
    if bytes[span.start as usize] != b'[' {
        return visit(span);
    }
    let mut json = Jiter::new(&bytes[span.range()]).with_allow_inf_nan();
    let mut element = json.next_array();
    while let Ok(Some(peek)) = element {
        let start = json.current_index();
        if json.known_skip(peek).is_err() {
            return;
        }
        visit(Span::new(span.start as usize + start, span.start as usize + json.current_index()));
        element = json.array_step();
    }
}

/// A JSON string without its quotes, escapes left as they are; any other value as it is.
pub fn unquoted(json: &[u8]) -> &[u8] {
    json.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")).unwrap_or(json)
}
