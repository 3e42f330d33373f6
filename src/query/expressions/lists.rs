//! Lists that a cell spells as JSON, and the functions of a list's elements.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, Peek};

use crate::kernel::accumulator::{Accumulator, Aggregated, Reduction};
use crate::model::{Column, DecimalMark, LIST_MARK, Problem, Spelling, Type, Value, elements};

/// Parses a JSON list or a Python tuple into a text with a `LIST_MARK` before each element. Numbers are rewritten
/// with the input's decimal `mark`, so that they read as its other cells do.
pub fn spelled_list(text: &[u8], mark: DecimalMark) -> Option<Vec<u8>> {
    if let [b'(', inner @ .., b')'] = text.trim_ascii() {
        // `(12.50)` is a negative amount.
        let is_tuple = inner.is_empty() || inner.contains(&b',');
        if !is_tuple {
            return None;
        }
        let inner = inner.trim_ascii_end().strip_suffix(b",").unwrap_or(inner);
        let as_json = |element: &'_ str| match element.trim() {
            "inf" => "Infinity".to_owned(),
            "-inf" => "-Infinity".to_owned(),
            "nan" | "None" => "null".to_owned(),
            _ => element.to_owned(),
        };
        let elements = Vec::from_iter(String::from_utf8_lossy(inner).split(',').map(as_json));
        return spelled_list(format!("[{}]", elements.join(",")).as_bytes(), mark);
    }
    let read = || -> Result<Vec<u8>, JiterError> {
        let (mut json, mut list) = (Jiter::new(text).with_allow_inf_nan(), Vec::new());
        let mut element = json.next_array()?;
        while let Some(peek) = element {
            list.push(LIST_MARK);
            let start = json.current_index();
            match peek {
                Peek::Null => json.known_null()?,
                Peek::String => list.extend(json.known_str()?.bytes()),
                _ => {
                    json.known_skip(peek)?;
                    let has_comma = mark == DecimalMark::Comma && peek.is_num();
                    let respelled =
                        |&byte: &u8| if has_comma && byte == b'.' { b',' } else { byte };
                    list.extend(json.slice_to_current(start).iter().map(respelled));
                }
            }
            element = json.array_step()?;
        }
        json.finish().map(|()| list)
    };
    text.trim_ascii_start().starts_with(b"[").then(read)?.ok()
}

/// `text`, or the list that it spells.
pub fn as_list(text: &[u8], mark: DecimalMark) -> Cow<'_, [u8]> {
    spelled_list(text, mark).map_or(text.into(), Cow::Owned)
}

/// The `reduction` of each row's list. The elements are read with `spelling`, and errors blame `field`.
pub fn reduce(reduction: Reduction, lists: &Column, field: usize, spelling: &Spelling) -> Column {
    Column::from_fn(lists.len(), Type::Number, |row| {
        let list = as_list(lists.get(row)?.text(), spelling.decimal_mark);
        let mut all = Accumulator::new(reduction, false);
        for text in elements(&list) {
            let blame =
                |why| (field, if text.len() < list.len() { Problem::NotNumbers } else { why });
            all.add(reduction, spelling.read(text, Type::Number).map_err(blame)?, || (0, 0));
        }
        Ok(match all.value(reduction) {
            Aggregated::Text(text) => Spelling::default()
                .read(&text, Type::Number)
                .map_or(Value::Missing, Value::without_text),
            other => other.value().without_text(),
        })
    })
}
