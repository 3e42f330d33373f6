//! One spelling for each key of `--by` and `--per`, where an input writes both `7` and `7.0`.
//!
//! A key is shown as the input spells it, so nothing is rewritten until one part of the keys has been
//! written in two ways. From then on, each whole number takes the spelling that it had first. Only the
//! first 1,000 numbers of a part are remembered; later ones are spelled like the very first.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::model::{COMPOSITE_MARK, Column, EACH_MARK, rewrite_parts, whole_number};

const REMEMBERED: usize = 1000;

/// Which key, 0 for `--by` and 1 for `--per`, and which of its parts.
type Position = (usize, usize);

/// The whole numbers in one part of a block's keys.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Numbers {
    /// The first distinct numbers as they are written, each followed by a space.
    first: ByteBuf,
    is_mixed: bool,
}

pub type KeyNumbers = Vec<(Position, Numbers)>;

/// The whole numbers among the `keys` of a block's first `rows`.
pub fn sample(keys: [Option<&Column>; 2], rows: usize) -> KeyNumbers {
    let mut found = Vec::new();
    for (key, column) in keys.into_iter().enumerate() {
        let Some(column) = column else { continue };
        // For each part: its numbers, the length of the first number's suffix (such as `.0`), and the numbers seen
        // so far.
        let mut parts: Vec<(Numbers, Option<usize>, HashSet<u128>)> = Vec::new();
        let mut note = |position: usize, part: &[u8]| {
            let Some(number) = whole_number(part) else { return };
            if parts.len() <= position {
                parts.resize_with(position + 1, Default::default);
            }
            let (numbers, usual, seen) = &mut parts[position];
            let suffix = part.len() - number.len();
            numbers.is_mixed |= *usual.get_or_insert(suffix) != suffix;
            let pack = |all: u128, &byte: &u8| all.rotate_left(4) ^ u128::from(byte & 15 ^ 10);
            if seen.len() < REMEMBERED && seen.insert(number.iter().fold(0, pack)) {
                numbers.first.extend(part.iter().chain(b" "));
            }
        };
        let mut scratch = Vec::new();
        for text in (0..rows).map(|row| column.text(row)) {
            match text {
                [COMPOSITE_MARK | EACH_MARK, ..] => {
                    scratch.clear();
                    rewrite_parts(text, &mut scratch, |position, part, _| note(position, part))
                }
                _ => note(0, text),
            }
        }
        let parts = parts.into_iter().enumerate();
        found.extend(parts.map(|(part, (numbers, ..))| ((key, part), numbers)));
    }
    found
}

/// How a job's keys have been spelled so far. Checkpoints store the field names, so do not rename them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeySpellings(BTreeMap<Position, PartSpellings>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PartSpellings {
    /// The suffix of the very first number: empty, or a fraction such as `.0`.
    usual: ByteBuf,
    /// The suffix that each remembered number first had.
    suffixes: BTreeMap<ByteBuf, ByteBuf>,
    is_mixed: bool,
}

impl KeySpellings {
    /// Takes in the [`sample`] of the next block.
    pub fn absorb(&mut self, sample: KeyNumbers) {
        for (position, numbers) in sample {
            for text in numbers.first.split(|&byte| byte == b' ') {
                let Some(number) = whole_number(text) else { continue };
                let suffix = &text[number.len()..];
                let part = self.0.entry(position).or_insert_with(|| PartSpellings {
                    usual: ByteBuf::from(suffix),
                    suffixes: BTreeMap::new(),
                    is_mixed: false,
                });
                part.is_mixed |= numbers.is_mixed || *part.usual != suffix;
                if part.suffixes.len() == REMEMBERED {
                    break;
                }
                if !part.suffixes.contains_key(serde_bytes::Bytes::new(number)) {
                    part.suffixes.insert(ByteBuf::from(number), ByteBuf::from(suffix));
                }
            }
        }
    }

    /// Whether any keys need to be rewritten.
    pub fn is_mixed(&self) -> bool {
        self.0.values().any(|part| part.is_mixed)
    }

    /// Rewrites the whole numbers in `values` as they were first spelled. `key` is 0 for `--by` and 1 for `--per`.
    pub fn respelled(&self, key: usize, values: &Column) -> Column {
        let write = |position: usize, text: &[u8], out: &mut Vec<u8>| {
            let Some((number, part)) = whole_number(text).zip(self.0.get(&(key, position))) else {
                return out.extend_from_slice(text);
            };
            let suffix = part.suffixes.get(serde_bytes::Bytes::new(number)).unwrap_or(&part.usual);
            out.extend(number.iter().chain(suffix.iter()));
        };
        Column::from_texts(values.len(), |row, out| {
            values.get(row).map(|value| rewrite_parts(value.text(), out, write))
        })
    }
}
