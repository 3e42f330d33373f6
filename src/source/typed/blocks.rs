//! Cuts tables, and the JSON that a program gives, into blocks.

use std::sync::Arc;

use super::cells::{Location, TableSlice, decode_columns, locate};
use super::layout::TypedLayout;
use super::paths;
use super::table::{Rows, Table};
use crate::doubts::evidence::Witnesses;
use crate::model::{Error, ErrorKind, Place};

use crate::source::block::{Block, Origin, ROW_BYTES};
use crate::source::cutting::conventions::{of_batch, settle};
use crate::source::decoding::columns::{check_columns, columns_named};
use crate::source::format::Format;

use crate::source::json::survey::survey;
use crate::source::layout::Layout;

use crate::source::settings::InputSettings;

/// The conventions of a table are settled from this many rows.
const EVIDENCE_ROWS: usize = 1000;

/// Cuts successive tables or JSON texts into blocks. All JSON shares one origin, and so do consecutive tables with the
/// same column names.
pub struct Blocks {
    pub settings: Arc<InputSettings>,
    /// Whether more rows may follow at any time.
    live: bool,
    pub place: Place,
    json: Option<Arc<Origin>>,
    table: Option<Arc<Origin>>,
    /// The number of rows so far, from which rows get their numbers in error messages.
    pub rows: u64,
}

impl Blocks {
    pub fn new(settings: Arc<InputSettings>, place: Place, live: bool) -> Blocks {
        Blocks { settings, place, live, json: None, table: None, rows: 0 }
    }

    /// Cuts `rows` into blocks. If the job cannot read them, fails without counting any row.
    pub fn cut(&mut self, rows: Rows) -> Result<Vec<Block>, Error> {
        match rows {
            Rows::Table(table) => self.cut_table(table, false),
            Rows::JsonLines(text) => self.cut_json(text.into_bytes()),
        }
    }

    fn origin(&self, layout: Layout) -> Arc<Origin> {
        let place = self.place.clone();
        Arc::new(Origin { place, layout_id: layout.id(), layout, live: self.live })
    }

    /// An empty block for the next `rows` rows, which the caller fills in.
    fn block(&mut self, origin: &Arc<Origin>, opens: bool, rows: usize) -> Block {
        let first_line = self.rows + 1;
        self.rows += rows as u64;
        Block { opens, ..Block::new(origin.clone(), Vec::new(), first_line) }
    }

    pub fn has_table(&self) -> bool {
        self.table.is_some()
    }

    /// Cuts a table into blocks. With `is_file`, the layout stores the column types, and an empty table still gives a
    /// block.
    pub fn cut_table(&mut self, table: Arc<dyn Table>, is_file: bool) -> Result<Vec<Block>, Error> {
        let (settings, names) = (self.settings.clone(), table.columns());
        let demand = Witnesses::of(names, &settings.demand).demand;
        let fields = locate(&*table, &demand, &self.place.input);
        let known =
            self.table.clone().filter(|known| known.layout.format().columns() == Some(names));
        let mut opens = known.is_none();
        let placed = |error: Error| if is_file { error.at(self.place.clone()) } else { error };
        let origin = match known {
            Some(origin) => origin,
            None => self.origin(self.layout(&table, &fields, is_file).map_err(placed)?),
        };
        // The id column is left to be decoded on demand, because only surviving rows need it.
        let needed = demand.needed(&Vec::from_iter(fields.iter().map(Option::is_some)));
        let mut undecoded = Vec::new();
        if table.rows() > 0 {
            for (field, found) in fields.iter().enumerate() {
                if let Some(Location::Column(column, _)) = found
                    && (demand.id != Some(field) || needed.contains(&field))
                {
                    undecoded.push(*column);
                }
            }
        }
        // If possible, a part of a file becomes one block, which its worker decodes. Other tables are decoded here: the
        // layout depends on the first one, and workers that shared a table would wait for each other.
        let is_whole = is_file && !demand.has_queries() && settings.block_size.is_free();
        if opens || !is_whole {
            let place = Place { line: Some(self.rows + 1), ..self.place.clone() };
            decode_columns(&*table, &std::mem::take(&mut undecoded))
                .map_err(|error| error.at(place))?;
        }
        let usual = settings.block_size.ahead().div_ceil(ROW_BYTES);
        let length = if is_whole { table.rows().max(1) } else { usual };
        let mut blocks = Vec::new();
        let spelling = origin.layout.format().spelling(&settings.spelling);
        for start in (0..table.rows().max(is_file.into())).step_by(length) {
            let rows = start..table.rows().min(start + length);
            let block = self.block(&origin, std::mem::take(&mut opens), rows.len());
            let slice = TableSlice {
                table: table.clone(),
                rows,
                fields: fields.clone(),
                undecoded: undecoded.clone(),
                spelling: spelling.clone(),
            };
            blocks.push(Block { table: Some(Box::new(slice)), ..block });
            self.table = Some(origin.clone());
        }
        Ok(blocks)
    }

    fn layout(
        &self,
        table: &Arc<dyn Table>,
        fields: &[Option<Location>],
        is_file: bool,
    ) -> Result<Layout, Error> {
        let (settings, mut names) = (&self.settings, table.columns().to_vec());
        // Add the paths of nested columns, so that advice can name a member of a struct.
        let nested =
            table.types().into_iter().flatten().filter(|column| column.data_type().is_nested());
        let nested = nested.flat_map(|column| paths::names(column.data_type(), column.name()));
        let found = settings.demand.fields.iter().zip(fields).filter(|(_, found)| found.is_some());
        for name in nested.chain(found.map(|(field, _)| field.name.clone())) {
            if columns_named(&names, &name).is_empty() {
                names.push(name);
            }
        }
        check_columns(&names, settings)?;
        let mut layout = TypedLayout::new(table.columns(), table.types().filter(|_| is_file));
        let (rows, times) =
            (0..table.rows().min(EVIDENCE_ROWS), settings.demand.timing.fields(false));
        // Conventions come only from columns that are read as text, and from time fields, where an integer may be a
        // date.
        let is_spelled = |field: usize, found: &Location| match found {
            Location::Column(column, _) if !times.contains(&field) => {
                rows.clone().any(|row| table.cell(*column, row).is_spelled())
            }
            _ => true,
        };
        let fields = fields.iter().cloned().zip(0..);
        let fields = fields.map(|(found, field)| found.filter(|found| is_spelled(field, found)));
        let (fields, spelling) = (fields.collect(), layout.spelling(&settings.spelling));
        let first =
            TableSlice { table: table.clone(), rows, fields, undecoded: Vec::new(), spelling }
                .decode(Place::default());
        layout.conventions = of_batch(&first, &[], false, settings);
        Ok(Layout::Typed(layout))
    }

    fn cut_json(&mut self, mut text: Vec<u8>) -> Result<Vec<Block>, Error> {
        let settings = self.settings.clone();
        if text.trim_ascii().is_empty() {
            return Ok(Vec::new());
        }
        if !text.ends_with(b"\n") {
            text.push(b'\n');
        }
        if text.len() > settings.max_record
            && text.split(|&byte| byte == b'\n').any(|line| line.len() > settings.max_record)
        {
            let cause = "a row is longer than --max-record; raise that";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        let mut opens = self.json.is_none();
        let origin = self.json.clone().unwrap_or_else(|| {
            let mut layout = Layout::Json(survey(&text, false, &settings));
            *layout.conventions_mut() = settle(&layout, &text, &settings);
            self.origin(layout)
        });
        let (mut blocks, mut rest) = (Vec::new(), &text[..]);
        while !rest.is_empty() {
            let least = settings.block_size.ahead().min(rest.len()) - 1;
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
