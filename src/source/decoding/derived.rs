//! Fields that are added to a decoded batch: those of a lookup table, and elements such as `x[0]` of a list in a cell.

use std::rc::Rc;

use crate::model::Envelope;
use crate::model::{
    BadRow, Batch, Cells, Column, InputCells, LIST_MARK, Place, Problem, Spelling, TextCells, Type,
    Value, Values, elements,
};
use crate::query::demand::Demand;
use crate::query::expressions::field::Step;
use crate::query::expressions::lists::{as_list, spelled_list};
use crate::source::json::debezium;
use crate::source::layout::Layout;

/// The cell text that stands for an empty list. This byte never occurs in UTF-8.
pub const EMPTY_LIST: &[u8] = &[0xfb];

/// A batch's cells, with some fields replaced or added.
struct Derived {
    own: Rc<dyn InputCells>,
    fields: Vec<(usize, Box<dyn Texts>)>,
    rows: usize,
}

/// The cells of one field.
pub trait Texts {
    fn cell(&self, row: usize) -> &[u8];

    /// The rows whose cells cannot be read as any type, and why.
    fn flaws(&self) -> &[(usize, Problem)] {
        &[]
    }

    /// A shortcut: every cell as a plain number or else NaN, if that is available without parsing each cell.
    fn floats(&self, _: &Spelling) -> Option<Vec<f64>> {
        None
    }
}

/// Computed cells, and the rows whose cells are invalid.
struct Written {
    cells: TextCells,
    flaws: Vec<(usize, Problem)>,
}

impl Texts for Written {
    fn cell(&self, row: usize) -> &[u8] {
        self.cells.text(row, 0)
    }

    fn flaws(&self) -> &[(usize, Problem)] {
        &self.flaws
    }
}

/// Replaces the cells of some `fields` in `batch`. A field that the batch does not have is added.
pub fn add_fields(mut batch: Batch, fields: Vec<(usize, Box<dyn Texts>)>) -> Batch {
    for &(field, _) in &fields {
        batch.counts.present.resize(batch.counts.present.len().max(field + 1), false);
        batch.counts.present[field] = true;
    }
    if fields.is_empty() {
        return batch;
    }
    let rows = batch.counts.rows as usize;
    Batch { cells: Rc::new(Derived { own: batch.cells, fields, rows }), ..batch }
}

/// Adds the list elements that the job indexes, and flags the values that a Debezium event lacks.
///
/// An invalid cell makes its row bad if the job itself reads the field. If only some of many queries read the field,
/// the row is bad for those queries alone.
pub fn add_derived(mut batch: Batch, layout: &Layout, demand: &Demand) -> Batch {
    let is_json = layout.format().columns().is_none();
    let mut fields = Vec::new();
    for &(field, list) in &demand.indexed {
        if batch.counts.present[list] && (is_json || !batch.counts.present[field]) {
            fields.push((field, list_elements(&batch, field, list, is_json, demand)));
        }
    }
    if matches!(layout, Layout::Json(layout) if layout.debezium) {
        let all = 0..demand.fields.len();
        fields.extend(all.filter_map(|field| Some((field, unlogged(&batch, field)?))));
    }
    for (field, written) in fields.iter().filter(|(field, _)| demand.is_own(*field)) {
        batch.bad_rows.extend(written.flaws.iter().map(|&(row, problem)| BadRow {
            row,
            cause: problem.cause(),
            message: problem.describe(&demand.fields[*field].name, written.cell(row)),
            empty_field: None,
        }));
    }
    batch.bad_rows.sort_by_key(|bad| bad.row);
    batch.bad_rows.dedup_by_key(|bad| bad.row);
    let boxed = fields.into_iter().map(|(field, cells)| (field, Box::new(cells) as Box<dyn Texts>));
    add_fields(batch, boxed.collect())
}

/// Extracts the cells of an indexed `field`, such as `x[0]`, from the cells of the field `list`, such as `x`.
fn list_elements(
    batch: &Batch,
    field: usize,
    list: usize,
    is_json: bool,
    demand: &Demand,
) -> Written {
    let (cells, mut written) =
        (&batch.cells, Written { cells: TextCells::new(1), flaws: Vec::new() });
    let (spelling, steps) = (cells.spelling(), demand.fields[field].split_list());
    let within = |list: Vec<u8>, step: &Step| {
        let list = as_list(&list, spelling.decimal_mark);
        match step {
            Step::Index(at) => elements(&list).nth(*at).unwrap_or_default().to_vec(),
            _ => list.into_owned(),
        }
    };
    for row in 0..batch.counts.rows as usize {
        let cell = cells.text(row, list);
        written.cells.push(|out| match spelled_list(cell, spelling.decimal_mark) {
            Some(list) => out.extend(steps.iter().flat_map(|(_, steps)| *steps).fold(list, within)),
            None if is_json || cell.starts_with(&[LIST_MARK]) || spelling.is_missing(cell) => {
                out.extend_from_slice(stored_text(&**cells, row, field))
            }
            None => {
                written.flaws.push((row, Problem::NotList));
                out.extend_from_slice(cell)
            }
        });
    }
    written
}

/// The cells of a Debezium field, with a flaw for each value that the event lacks. `None` if no value is lacking.
fn unlogged(batch: &Batch, field: usize) -> Option<Written> {
    let (rows, cells) = (0..batch.counts.rows as usize, &*batch.cells);
    let flaw = |row| Some((row, debezium::flaw(cells.text(row, field))?));
    let flaws =
        Some(Vec::from_iter(rows.clone().filter_map(flaw))).filter(|all| !all.is_empty())?;
    let mut written = Written { cells: TextCells::new(1), flaws };
    rows.for_each(|row| {
        written.cells.push(|out| out.extend_from_slice(stored_text(cells, row, field)))
    });
    Some(written)
}

/// The text of a cell, or [`EMPTY_LIST`].
pub fn stored_text(cells: &dyn InputCells, row: usize, field: usize) -> &[u8] {
    if cells.is_empty_list(row, field) { EMPTY_LIST } else { cells.text(row, field) }
}

impl Derived {
    #[inline]
    fn texts(&self, field: usize) -> Option<&dyn Texts> {
        self.fields.iter().find(|(own, _)| *own == field).map(|(_, texts)| &**texts)
    }
}

fn text(texts: &dyn Texts, row: usize) -> &[u8] {
    Some(texts.cell(row)).filter(|&text| text != EMPTY_LIST).unwrap_or_default()
}

impl Cells for Derived {
    fn column(&self, field: usize, wanted: Type) -> Column {
        let Some(texts) = self.texts(field) else { return self.own.column(field, wanted) };
        let spelling = self.spelling().of_field(field);
        let floats =
            (wanted == Type::Number && spelling.is_plain()).then(|| texts.floats(&spelling));
        let mut column = match floats.flatten() {
            None => spelling.column(self.rows, field, wanted, |row| text(texts, row)),
            Some(floats) => {
                let left = Vec::from_iter((0..self.rows).filter(|&row| floats[row].is_nan()));
                let mut column = Column::new(Values::Floats(floats));
                spelling.fill(&mut column, &left, field, wanted, |row| text(texts, row));
                column
            }
        };
        texts.flaws().iter().for_each(|&(row, problem)| column.set(row, Err((field, problem))));
        column
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        self.texts(field).map_or_else(|| self.own.text(row, field), |texts| text(texts, row))
    }

    fn value(&self, row: usize, field: usize) -> Value<'_> {
        let derived = self.texts(field).map(|texts| Value::Text(text(texts, row)));
        derived.unwrap_or_else(|| self.own.value(row, field))
    }

    fn is_empty_list(&self, row: usize, field: usize) -> bool {
        self.texts(field).map_or_else(
            || self.own.is_empty_list(row, field),
            |texts| texts.cell(row) == EMPTY_LIST,
        )
    }

    fn spelling(&self) -> &Spelling {
        self.own.spelling()
    }
}

impl InputCells for Derived {
    fn record(&self, row: usize) -> &[u8] {
        self.own.record(row)
    }

    fn offset(&self, row: usize) -> usize {
        self.own.offset(row)
    }

    fn place(&self, row: usize) -> Place {
        self.own.place(row)
    }

    fn source_table(&self, row: usize) -> &[u8] {
        self.own.source_table(row)
    }

    fn retractions(&self) -> &[usize] {
        self.own.retractions()
    }

    fn envelope(&self, row: usize) -> Option<&Envelope> {
        self.own.envelope(row)
    }

    fn clearings(&self) -> &[usize] {
        self.own.clearings()
    }
}
