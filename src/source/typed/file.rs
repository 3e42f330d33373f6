//! Cuts a Parquet or Arrow file into blocks.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::new_empty_array;
use arrow_schema::{DataType, Field, Fields};

use super::arrays::array;
use super::arrow::ArrowTable;
use super::blocks::Blocks;
use super::cell::Cell;
use super::part::{FileParts, Part};
use super::record::damaged;
use super::{ipc, pandas, parquet};
use crate::model::{Error, Numbering, Place, quoted};
use crate::source::block::Block;
use crate::source::decoding::columns::columns_named;
use crate::source::files::hive;
use crate::source::files::unpack::Container;
use crate::source::guard::guarded;
use crate::source::position::Extent;
use crate::source::settings::InputSettings;

/// A column whose values are not stored in the file.
#[derive(Clone)]
enum Implied {
    /// A pandas `RangeIndex`: the first value, and the step.
    Counting(i64, i64),
    /// The value that a folder's name gives.
    Constant(String),
}

impl Implied {
    fn cell(&self, row: u64) -> (DataType, Cell<'_>) {
        match self {
            &Implied::Counting(start, step) => (
                DataType::Int64,
                Cell::Integer(i128::from(start) + i128::from(step) * i128::from(row)),
            ),
            Implied::Constant(text) => match text.parse::<i64>() {
                _ if text.is_empty() => (DataType::Null, Cell::Missing),
                Ok(whole) if whole.to_string() == *text => {
                    (DataType::Int64, Cell::Integer(whole.into()))
                }
                _ => (DataType::Utf8, Cell::Text(text)),
            },
        }
    }
}

pub struct TypedFile {
    parts: FileParts,
    /// The file's own columns, and then those that are implied.
    types: Fields,
    implied: Arc<[Implied]>,
    blocks: Blocks,
    ready: VecDeque<Block>,
    /// The file's length and checksum, if checkpoints need them.
    stored: Option<Extent>,
}

impl TypedFile {
    pub fn open(
        container: Container,
        file: File,
        name: &str,
        settings: Arc<InputSettings>,
        stored: Option<Extent>,
    ) -> Result<TypedFile, Error> {
        let place = Place { input: name.to_owned(), line: None, numbering: Numbering::Row };
        let parts = match container {
            Container::Parquet => guarded(|| parquet::open(file)),
            _ => guarded(|| ipc::open(file, container == Container::ArrowStream)),
        };
        let parts = parts.map_err(|cause| damaged(&cause).at(place.clone()))?;
        let (mut types, mut implied) = (parts.0.fields().to_vec(), Vec::new());
        let names: Vec<String> = types.iter().map(|column| column.name().clone()).collect();
        let mut seen = foldhash::HashSet::default();
        if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
            return Err(Error::data(format!("two columns are named {}; rename one", quoted(name)))
                .at(place));
        }
        let index = pandas::range_index(&parts.0)
            .map(|(name, start, step)| (name, Implied::Counting(start, step)));
        let folders =
            hive::fields(name).into_iter().map(|(name, value)| (name, Implied::Constant(value)));
        for (name, column) in index.into_iter().chain(folders) {
            if columns_named(&names, &name).is_empty() {
                types.push(Arc::new(Field::new(name, column.cell(0).0, true)));
                implied.push(column);
            }
        }
        let (types, implied, blocks) =
            (types.into(), implied.into(), Blocks::new(settings, place, false));
        Ok(TypedFile { parts, types, implied, blocks, ready: VecDeque::new(), stored })
    }

    /// The next block, until the file ends. The first may be empty.
    pub fn next_block(&mut self, bytes_read: &AtomicU64) -> Result<Option<Block>, Error> {
        while self.ready.is_empty() {
            let (first, is_first) = (self.blocks.rows, !self.blocks.has_table());
            let place = Place { line: Some(first + 1), ..self.blocks.place.clone() };
            let part = guarded(|| self.parts.1.next().transpose());
            let part = part.map_err(|cause| damaged(&cause).at(place))?;
            let Part { rows, bytes, load } = match part {
                Some(part) if part.rows == 0 => continue,
                Some(part) => part,
                None if !is_first => return Ok(None),
                None => {
                    let types = self.types.clone();
                    let load = move |column: usize| Ok(new_empty_array(types[column].data_type()));
                    Part { rows: 0, bytes: 0, load: Box::new(load) }
                }
            };
            bytes_read.fetch_add(bytes, Ordering::Relaxed);
            let (own, implied) = (self.types.len() - self.implied.len(), self.implied.clone());
            let load = move |column: usize| {
                let Some(implied) = column.checked_sub(own).map(|at| &implied[at]) else {
                    return load(column);
                };
                let cells: Vec<Cell> =
                    (first..).take(rows).map(|row| implied.cell(row).1).collect();
                array(&implied.cell(0).0, &Vec::from_iter(&cells))
                    .map_err(|error| error.to_string())
            };
            let table = ArrowTable::new(self.types.clone(), rows, Box::new(load));
            self.ready = self.blocks.cut_table(Arc::new(table), true)?.into();
            // A position counts only the rows of a table. Put the file's length and checksum into the first block, so
            // that the position's checksum changes if the file does.
            if let (Some(block), Some(stored), true) =
                (self.ready.front_mut(), self.stored, is_first)
            {
                block.bytes =
                    [&stored.length.to_le_bytes()[..], &stored.checksum.to_le_bytes()].concat();
            }
        }
        Ok(self.ready.pop_front())
    }
}
