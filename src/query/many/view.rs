//! Some rows of a block, as one of many queries sees them. Each field is decoded once for all.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::Envelope;
use crate::model::{
    Batch, Cells, Column, Counts, InputCells, Place, Spelling, Suspect, Type, Value,
};

pub struct SharedBlock {
    cells: Rc<dyn InputCells>,
    rows: usize,
    columns: RefCell<HashMap<(usize, Type), Rc<Column>>>,
    /// The place of the first row, and the line of each row. Cached, because a block finds lines quickly only in
    /// order.
    lines: OnceCell<(Place, Vec<Option<u64>>)>,
}

struct View {
    block: Rc<SharedBlock>,
    rows: Rc<[u32]>,
    /// The position of each of the query's fields among the block's. A field number past the end of this list stands
    /// for the block's field `number - places.len()`.
    places: Arc<[usize]>,
    spelling: Spelling,
    retractions: Vec<usize>,
    clearings: Vec<usize>,
}

impl SharedBlock {
    pub fn new(batch: &Batch) -> Rc<SharedBlock> {
        let (cells, rows) = (batch.cells.clone(), batch.counts.rows as usize);
        Rc::new(SharedBlock { cells, rows, columns: RefCell::default(), lines: OnceCell::new() })
    }

    /// Frees the decoded columns.
    pub fn forget(&self) {
        self.columns.take();
    }

    pub fn column(&self, field: usize, wanted: Type) -> Rc<Column> {
        let decode = || Rc::new(self.cells.column(field, wanted));
        self.columns.borrow_mut().entry((field, wanted)).or_insert_with(decode).clone()
    }

    /// A batch of some `rows` of the `whole` batch, with the fields numbered as one query numbers them. `rows` must
    /// be ascending. `places` has the position of each of the query's fields among the block's.
    pub fn view(self: &Rc<Self>, whole: &Batch, rows: Rc<[u32]>, places: &Arc<[usize]>) -> Batch {
        let Batch { cells, counts, layout, is_posts, is_live, suspects, .. } = whole;
        let within = |some: &[usize]| {
            some.iter().filter_map(|&row| rows.binary_search(&(row as u32)).ok()).collect()
        };
        let suspect = |(row, suspect): &(usize, Suspect)| {
            Some((rows.binary_search(&(*row as u32)).ok()?, suspect.clone()))
        };
        let suspects = suspects.iter().filter_map(suspect).collect();
        let present = places.iter().map(|&field| counts.present[field]).collect();
        let counts = Counts { rows: rows.len() as u64, present, ..Counts::default() };
        let view = View {
            block: self.clone(),
            places: places.clone(),
            spelling: cells.spelling().for_fields(places),
            retractions: within(cells.retractions()),
            clearings: within(cells.clearings()),
            rows,
        };
        let (layout, is_posts, is_live) = (*layout, *is_posts, *is_live);
        Batch { suspects, layout, is_posts, is_live, ..Batch::new(Box::new(view), counts) }
    }
}

impl View {
    fn cells(&self) -> &dyn InputCells {
        &*self.block.cells
    }

    fn field(&self, own: usize) -> usize {
        self.places.get(own).copied().unwrap_or_else(|| own - self.places.len())
    }
}

impl Cells for View {
    fn column(&self, field: usize, wanted: Type) -> Column {
        self.block.column(self.field(field), wanted).gather(&self.rows, field)
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        self.cells().text(self.rows[row] as usize, self.field(field))
    }

    fn value(&self, row: usize, field: usize) -> Value<'_> {
        self.cells().value(self.rows[row] as usize, self.field(field))
    }

    fn is_empty_list(&self, row: usize, field: usize) -> bool {
        self.cells().is_empty_list(self.rows[row] as usize, self.field(field))
    }

    fn spelling(&self) -> &Spelling {
        &self.spelling
    }
}

impl InputCells for View {
    fn record(&self, row: usize) -> &[u8] {
        self.cells().record(self.rows[row] as usize)
    }

    fn offset(&self, row: usize) -> usize {
        self.cells().offset(self.rows[row] as usize)
    }

    fn place(&self, row: usize) -> Place {
        let line = |row| self.cells().place(row).line;
        let find = || (self.cells().place(0), (0..self.block.rows).map(line).collect());
        let (first, lines) = self.block.lines.get_or_init(find);
        Place { line: lines[self.rows[row] as usize], ..first.clone() }
    }

    fn source_table(&self, row: usize) -> &[u8] {
        self.cells().source_table(self.rows[row] as usize)
    }

    fn retractions(&self) -> &[usize] {
        &self.retractions
    }

    fn envelope(&self, row: usize) -> Option<&Envelope> {
        self.cells().envelope(self.rows[row] as usize)
    }

    fn clearings(&self) -> &[usize] {
        &self.clearings
    }
}
