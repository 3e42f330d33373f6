//! Cuts a program's rows into blocks.

use std::sync::Arc;

use super::cells::{TableSlice, find};
use super::table::{Rows, Table};
use crate::doubts::unit_columns;
use crate::model::{Conventions, Error, ErrorKind, Numbering, Place};
use crate::source::block::{Block, Origin, ROW_BYTES};
use crate::source::columns::check_columns;
use crate::source::conventions::{of_batch, settle};
use crate::source::format::Format;
use crate::source::json::survey::survey;
use crate::source::layout::Layout;
use crate::source::parquet::layout::ParquetLayout;
use crate::source::settings::{InputFormat, InputSettings};

/// The conventions of a table are settled from this many rows.
const EVIDENCE_ROWS: usize = 1000;

/// JSON is one input, and so are tables that follow one another with the same columns.
pub struct Blocks {
    settings: Arc<InputSettings>,
    /// Whether more rows may follow at any time.
    live: bool,
    json: Option<Arc<Origin>>,
    table: Option<Arc<Origin>>,
    /// The rows so far, by which errors name them.
    pub rows: u64,
}

impl Blocks {
    pub fn new(settings: Arc<InputSettings>, live: bool) -> Blocks {
        Blocks { settings, live, json: None, table: None, rows: 0 }
    }

    /// Fails without taking any row if the job cannot read them.
    pub fn cut(&mut self, rows: Rows) -> Result<Vec<Block>, Error> {
        match rows {
            Rows::Table(table) => self.cut_table(table),
            Rows::JsonLines(text) => self.cut_json(text.into_bytes()),
        }
    }

    fn origin(&self, layout: Layout) -> Arc<Origin> {
        let place = Place { input: String::new(), line: None, numbering: Numbering::Row };
        Arc::new(Origin { place, layout_id: layout.id(), layout, live: self.live })
    }

    /// The next block, of so many `rows`.
    fn block(&mut self, origin: &Arc<Origin>, opens: bool, rows: usize) -> Block {
        let first_line = self.rows + 1;
        self.rows += rows as u64;
        Block { opens, ..Block::new(origin.clone(), Vec::new(), first_line) }
    }

    fn cut_table(&mut self, table: Arc<dyn Table>) -> Result<Vec<Block>, Error> {
        let (settings, names) = (self.settings.clone(), table.columns());
        let (schema, _) = unit_columns::reading(names, &settings.schema);
        let fields: Arc<[_]> = schema.fields.iter().map(|field| find(&*table, field)).collect();
        let slice = |rows, layout: &dyn Format| TableSlice {
            table: table.clone(),
            rows,
            fields: fields.clone(),
            spelling: layout.spelling(&settings.spelling),
        };
        let known =
            self.table.clone().filter(|known| known.layout.format().columns() == Some(names));
        let mut opens = known.is_none();
        let origin = match known {
            Some(origin) => origin,
            None => {
                let nested =
                    settings.schema.fields.iter().zip(&*fields).filter(|(_, found)| {
                        found.as_ref().is_some_and(|(_, path)| !path.is_empty())
                    });
                let nested = nested.map(|(field, _)| field.name.clone());
                check_columns(&names.iter().cloned().chain(nested).collect::<Vec<_>>(), &settings)?;
                // A typed table has the records and the spellings of a Parquet file.
                let mut layout =
                    ParquetLayout { names: names.to_vec(), conventions: Conventions::default() };
                let first =
                    slice(0..table.rows().min(EVIDENCE_ROWS), &layout).decode(Place::default());
                layout.conventions = of_batch(&first, &[], false, &settings);
                self.origin(Layout::Parquet(layout))
            }
        };
        let (mut blocks, length) = (Vec::new(), settings.block_size.div_ceil(ROW_BYTES));
        for start in (0..table.rows()).step_by(length) {
            let rows = start..table.rows().min(start + length);
            let block = self.block(&origin, std::mem::take(&mut opens), rows.len());
            blocks.push(Block {
                table: Some(Box::new(slice(rows, origin.layout.format()))),
                ..block
            });
            self.table = Some(origin.clone());
        }
        Ok(blocks)
    }

    fn cut_json(&mut self, mut text: Vec<u8>) -> Result<Vec<Block>, Error> {
        let settings = self.settings.clone();
        if text.trim_ascii().is_empty() {
            return Ok(Vec::new());
        }
        text.extend((!text.ends_with(b"\n")).then_some(b'\n'));
        let mut lines =
            text.split(|&byte| byte == b'\n').filter(|_| text.len() > settings.max_record);
        if lines.any(|line| line.len() > settings.max_record) {
            return Err(Error::new(
                ErrorKind::Limit,
                "a row is longer than --max-record; raise that",
            ));
        }
        let mut opens = self.json.is_none();
        let origin = self.json.clone().unwrap_or_else(|| {
            let is_tweets = settings.format == Some(InputFormat::Tweets);
            let mut layout = Layout::Json(survey(&text, false, is_tweets));
            *layout.conventions_mut() = settle(&layout, &text, &settings);
            self.origin(layout)
        });
        let (mut blocks, mut rest) = (Vec::new(), &text[..]);
        while !rest.is_empty() {
            let least = settings.block_size.min(rest.len()) - 1;
            let end =
                memchr::memchr(b'\n', &rest[least..]).map_or(rest.len(), |end| least + end + 1);
            let bytes = rest.split_off(..end).unwrap_or_default().to_vec();
            let rows = memchr::memchr_iter(b'\n', &bytes).count();
            blocks.push(Block { bytes, ..self.block(&origin, std::mem::take(&mut opens), rows) });
        }
        self.json = Some(origin);
        Ok(blocks)
    }
}
