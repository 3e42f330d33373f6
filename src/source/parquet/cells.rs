//! The cells of one block of a Parquet file.

use std::cell::RefCell;

use bumpalo::Bump;
use bytes::Bytes;

use super::item::Item;
use super::kind::{Kind, Stored};
use super::leaf::{Cursor, Leaf};
use super::slice::Slice;
use super::tree::{Node, Shape};
use crate::model::{
    Batch, Cells, Column, Error, InputCells, Number, Place, Span, Spelling, Type, Value, Values,
    inert, quoted,
};
use crate::query::field::Step;
use crate::query::schema::Schema;
use crate::source::format::Format;
use crate::source::guard::guarded;
use crate::source::settings::InputSettings;
use crate::source::table::{EMPTY_LIST, Table};

/// Stands in place of a record that could not be fetched, before the error. No text begins so.
const LOST: &[u8] = b"\xfflost:";

/// The most text that the job's fields may hold in one block, since spans are 32 bits wide.
const MOST_TEXT: u32 = 2_000_000_000;

/// Where the cells of a field are.
enum Source {
    /// In the table of texts.
    Spelled,
    /// In this column, all of which is decoded.
    Typed(usize),
    /// Yet to be decoded, as only the rows that are kept need it.
    Fetched(Node, Vec<Step>),
}

struct ParquetCells {
    sources: Vec<Source>,
    texts: Box<dyn InputCells>,
    columns: RefCell<Columns>,
    tree: Node,
    rows: usize,
    start: Place,
    /// The texts and records that have been asked for.
    fetched: Bump,
}

struct Columns {
    leaves: Vec<Leaf>,
    cursors: Vec<Cursor>,
    /// Once a page has failed, it is not tried again for each row.
    fault: Option<String>,
}

pub fn damaged(cause: &str) -> Error {
    let cause = inert(&cause.replace("Parquet error: ", "").replace("External: ", ""));
    Error::data(format!(
        "the Parquet file is damaged, cut off or encrypted ({cause}); get it again, or write it anew"
    ))
}

/// Fails if `record` stands for a row whose other columns are damaged. That shows only when it is
/// written, since which rows are fetched before then depends on the workers.
pub fn check_fetched(record: &[u8]) -> Result<(), Error> {
    record
        .strip_prefix(LOST)
        .map_or(Ok(()), |error| Err(Error::data(String::from_utf8_lossy(error))))
}

pub fn decode(
    block: Vec<u8>,
    start: Place,
    layout: &dyn Format,
    settings: &InputSettings,
) -> Batch {
    let nothing =
        || Table::new(settings, layout, start.clone(), 0).finish(Vec::new(), false, false);
    let Some(slice) = Slice::of(&block) else { return nothing() };
    let start = Place { line: Some(slice.first + 1), ..start.clone() };
    decode_slice(slice, block.into(), start.clone(), layout, settings)
        .unwrap_or_else(|cause| Batch { failure: Some(damaged(&cause).at(start)), ..nothing() })
}

fn decode_slice(
    Slice { tree, rows, chunks, .. }: Slice,
    block: Bytes,
    start: Place,
    layout: &dyn Format,
    settings: &InputSettings,
) -> Result<Batch, String> {
    let leaves: Vec<Leaf> =
        chunks.into_iter().map(|chunk| Leaf::new(chunk, &block, rows)).collect();
    let mut columns =
        Columns { cursors: vec![Cursor::default(); leaves.len()], leaves, fault: None };
    let schema = &settings.schema;
    let found: Vec<_> = schema.fields.iter().map(|field| tree.find(field)).collect();
    let has: Vec<bool> = found.iter().map(Option::is_some).collect();
    let needed =
        Schema { needs_id: schema.id.field().is_none(), ..Schema::clone(schema) }.needed(&has);

    // An empty list lies after the first byte.
    let (mut table, mut sources) = (Table::new(settings, layout, start.clone(), 1), Vec::new());
    (table.records, table.counts.present) = (vec![Span::default(); rows], has);
    for (field, found) in found.into_iter().enumerate() {
        let Some((node, path)) = found else {
            table.columns[field] = vec![Span::default(); rows];
            sources.push(Source::Spelled);
            continue;
        };
        if !needed.contains(&field) && schema.file_field() != Some(field) {
            sources.push(Source::Fetched(node, path));
            continue;
        }
        let leaves = node.leaves();
        for &leaf in &leaves {
            let leaf = &mut columns.leaves[leaf];
            guarded(|| leaf.decode_all()).map_err(|cause| in_column(leaf, &cause))?;
        }
        sources.push(match node.shape {
            Shape::Leaf(leaf) if !columns.leaves[leaf].chunk.kind.is_spelled() => {
                Source::Typed(leaf)
            }
            _ => guarded(|| columns.spell(&node, &path, field, &mut table))
                .map(|()| Source::Spelled)?,
        });
    }
    let batch = table.finish(vec![b' '], false, false);
    let (texts, columns, fetched) = (batch.cells, columns.into(), Bump::new());
    let cells = ParquetCells { sources, texts, columns, tree, rows, start, fetched };
    Ok(Batch { cells: Box::new(cells), ..batch })
}

fn in_column(leaf: &Leaf, cause: &str) -> String {
    format!("column {}: {cause}", quoted(&leaf.chunk.name))
}

impl Columns {
    /// Gives `write` the value that `node`, whose columns are `leaves`, has in a row.
    fn with_item<T>(
        &mut self,
        node: &Node,
        leaves: &[usize],
        row: usize,
        write: impl FnOnce(Item) -> T,
    ) -> Result<T, String> {
        for &index in leaves {
            let leaf = &mut self.leaves[index];
            self.cursors[index] =
                leaf.seek(row).map_err(|cause| in_column(leaf, &cause.to_string()))?;
        }
        Ok(write(Item::read(node, &self.leaves, &mut self.cursors)))
    }

    /// Puts the text of a field in every row into `table`.
    fn spell(
        &mut self,
        node: &Node,
        path: &[Step],
        field: usize,
        table: &mut Table,
    ) -> Result<(), String> {
        let leaves = node.leaves();
        for row in 0..table.records.len() {
            let mut is_list = false;
            let span = self.with_item(node, &leaves, row, |item| {
                table.spell(|text| is_list = item.write_cell(path, false, text))
            })?;
            if span.end > MOST_TEXT {
                return Err("a row group holds more than the limit of 2 GB of text".to_owned());
            }
            table.has_lists |= is_list;
            table.columns[field].push(if is_list && span.range().is_empty() {
                EMPTY_LIST
            } else {
                span
            });
        }
        Ok(())
    }
}

impl ParquetCells {
    /// What `write` appends for the value of `node` in a row.
    fn fetch(&self, node: &Node, row: usize, write: impl FnOnce(Item, &mut Vec<u8>)) -> &[u8] {
        let (columns, mut text) = (&mut *self.columns.borrow_mut(), Vec::with_capacity(128));
        if columns.fault.is_none() {
            let write = |item: Item| write(item, &mut text);
            columns.fault = guarded(|| columns.with_item(node, &node.leaves(), row, write)).err();
        }
        if let Some(cause) = &columns.fault {
            text = [LOST, damaged(cause).at(self.place(row)).to_string().as_bytes()].concat();
        }
        self.fetched.alloc_slice_copy(&text)
    }

    /// The values of a column, if they are what reading their texts would give.
    fn typed(&self, leaf: &Leaf, wanted: Type) -> Option<Column> {
        let (kind, values, spelling) = (leaf.chunk.kind, &leaf.values, self.spelling());
        let is_utc =
            spelling.time.zone.is_none() || matches!(kind, Kind::Timestamp { is_utc: true, .. });
        let is_whole = matches!(kind, Kind::Signed | Kind::Unsigned);
        let each = |value: &dyn Fn(usize) -> Value<'static>| {
            Column::from_fn(self.rows, wanted, |row| {
                Ok(leaf.index(row).map_or(Value::Missing, value))
            })
        };
        match (kind, wanted, values) {
            _ if wanted.is_text() || !spelling.is_plain() => None,
            _ if spelling.has_nulls() && !kind.is_number() => None,
            (Kind::Date | Kind::Timestamp { .. }, ..) if is_utc => {
                self.gathered(leaf, Values::Times, |index| values.time(index, kind))
            }
            (_, Type::Time, _) => None,
            (.., Stored::Booleans(truths)) => Some(each(&|index| Value::Boolean(truths[index]))),
            (_, Type::Decimal, _) if is_whole => {
                let small = |index| i32::try_from(values.whole(index, kind)?).ok().map(i64::from);
                self.gathered(leaf, Values::Integers, small)
            }
            (_, Type::Number, Stored::Doubles(doubles)) if leaf.is_dense() => {
                Some(without_nans(Column::new(Values::Floats(doubles.clone()))))
            }
            (_, Type::Number, _) if kind.is_number() => {
                let floats = self.gathered(leaf, Values::Floats, |index| values.float(index, kind));
                let exact = |index| {
                    Value::Number(Number::whole(values.whole(index, kind).unwrap_or_default()))
                };
                floats.map(without_nans).or_else(|| is_whole.then(|| each(&exact)))
            }
            _ => None,
        }
    }

    /// A column of each row's `value`, if that is given for all that are not null.
    #[inline(always)]
    fn gathered<T: Copy + Default>(
        &self,
        leaf: &Leaf,
        wrap: fn(Vec<T>) -> Values,
        value: impl Fn(usize) -> Option<T>,
    ) -> Option<Column> {
        let (mut values, mut nulls, is_dense) =
            (vec![T::default(); self.rows], Vec::new(), leaf.is_dense());
        for (row, slot) in values.iter_mut().enumerate() {
            match if is_dense { Some(row) } else { leaf.index(row) } {
                Some(index) => *slot = value(index)?,
                None => nulls.push(row),
            }
        }
        let mut column = Column::new(wrap(values));
        nulls.into_iter().for_each(|row| column.set(row, Ok(Value::Missing)));
        Some(column)
    }
}

fn without_nans(mut column: Column) -> Column {
    if let Values::Floats(values) = &mut column.values
        && values.iter().fold(false, |any, value| any | value.is_nan())
    {
        let rows: Vec<usize> = (0..values.len()).filter(|&row| values[row].is_nan()).collect();
        rows.iter().for_each(|&row| values[row] = 0.0);
        rows.into_iter().for_each(|row| column.set(row, Ok(Value::Missing)));
    }
    column
}

impl Cells for ParquetCells {
    fn column(&self, field: usize, wanted: Type) -> Column {
        let typed = match self.sources[field] {
            Source::Spelled => return self.texts.column(field, wanted),
            Source::Typed(leaf) => self.typed(&self.columns.borrow().leaves[leaf], wanted),
            Source::Fetched(..) => None,
        };
        typed.unwrap_or_else(|| {
            self.spelling().column(self.rows, (field, wanted), |row| self.text(row, field))
        })
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        match &self.sources[field] {
            Source::Spelled => self.texts.text(row, field),
            &Source::Typed(leaf) => {
                let (leaf, mut text) =
                    (&self.columns.borrow().leaves[leaf], Vec::with_capacity(32));
                leaf.index(row)
                    .into_iter()
                    .for_each(|index| leaf.values.write(index, leaf.chunk.kind, &mut text));
                self.fetched.alloc_slice_copy(&text)
            }
            Source::Fetched(node, path) => {
                self.fetch(node, row, |item, text| _ = item.write_cell(path, false, text))
            }
        }
    }

    fn is_empty_list(&self, row: usize, field: usize) -> bool {
        matches!(self.sources[field], Source::Spelled) && self.texts.is_empty_list(row, field)
    }

    fn spelling(&self) -> &Spelling {
        self.texts.spelling()
    }
}

impl InputCells for ParquetCells {
    fn record(&self, row: usize) -> &[u8] {
        self.fetch(&self.tree, row, |item, json| item.write_json(json))
    }

    /// Rows have no bytes of their own, so the block cannot be cut.
    fn offset(&self, _row: usize) -> usize {
        0
    }

    fn place(&self, row: usize) -> Place {
        Place { line: self.start.line.map(|first| first + row as u64), ..self.start.clone() }
    }
}
