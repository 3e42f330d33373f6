//! Migrates checkpoint format 2 to format 3. The two differ only for typed inputs: Parquet and a program's tables.
//!
//! Format 2 stores such rows as JSON, which is converted to typed cells. Its position in a Parquet file is a count of
//! bytes that the present reader cannot use, so the job resumes by its number of rows instead.

use bumpalo::Bump;
use jiter::{Jiter, Peek};

use super::records::{Records, RowRecord, StoredRows};
use crate::source::decoding::members::{member_text, members};
use crate::source::layout::Layout;
use crate::source::typed::cell::Cell;
use crate::source::typed::record;

pub fn migrate(Records { mut header, rows }: Records<StoredRows>) -> Records<StoredRows> {
    let has_entities = header.job.contains_key("per");
    let is_typed: Vec<bool> =
        header.layouts.iter().map(|layout| matches!(layout, Layout::Typed(_))).collect();
    if is_typed.contains(&true) {
        for partition in &mut header.progress.partitions {
            let position = &mut partition.position;
            let is_rotated =
                position.followed.as_ref().is_some_and(|file| file.inherited.is_some());
            if position.bytes > 0 && !is_rotated {
                (position.rows, position.bytes, position.bookmark) =
                    (Some(partition.rows), u64::MAX, None);
            }
        }
    }
    let typed = move |mut row: RowRecord| {
        if *is_typed.get(row.layout)? && !has_entities && row.record.starts_with(b"{") {
            let texts = Bump::new();
            let cells = members(&row.record).into_iter().map(|(_, json)| cell(json, &texts));
            row.record = record::of(&cells.collect::<Option<Vec<_>>>()?).into();
        }
        Some(row)
    };
    Records { header, rows: Box::new(rows.map(move |row| typed(row?))) }
}

/// Converts a JSON value to the typed cell that would be written as the same JSON.
fn cell<'a>(json: &[u8], texts: &'a Bump) -> Option<Cell<'a>> {
    let text = member_text(json);
    Some(match json.first()? {
        b'n' => Cell::Missing,
        b't' | b'f' => Cell::Boolean(json == b"true"),
        b'"' => Cell::Text(texts.alloc_str(&text)),
        b'{' => {
            let member = |(name, json): (String, &[u8])| {
                Some((&*texts.alloc_str(&name), cell(json, texts)?))
            };
            Cell::Object(members(json).into_iter().map(member).collect::<Option<_>>()?)
        }
        b'[' => {
            let (mut list, mut cells) = (Jiter::new(json), Vec::new());
            let mut next: Option<Peek> = list.next_array().ok()?;
            while let Some(peek) = next {
                let start = list.current_index();
                list.known_skip(peek).ok()?;
                cells.push(cell(&json[start..list.current_index()], texts)?);
                next = list.array_step().ok()?;
            }
            Cell::List(cells)
        }
        _ => {
            let float = Cell::Float(text.parse().ok()?);
            let scale = text.split_once('.').map_or(0, |(_, rest)| rest.len());
            match text.replace('.', "").parse() {
                Ok(whole) if scale == 0 => Cell::Integer(whole),
                Ok(digits) if float.shown() != text => Cell::Decimal(digits, scale as u8),
                _ => float,
            }
        }
    })
}
