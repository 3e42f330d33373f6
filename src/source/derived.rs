//! Fields that no record holds as they stand: those of a table, and the elements of a list that a cell spells.

use super::format::Format;
use crate::model::{
    BadRow, Batch, Cause, Cells, Column, InputCells, LIST_MARK, Place, Spelling, TextCells, Type,
    Values, elements, quoted,
};
use crate::query::demand::Demand;
use crate::query::field::Step;
use crate::query::lists::{as_list, spelled_list};

/// In place of a text. It is never part of UTF-8.
pub const EMPTY_LIST: &[u8] = &[0xfb];

/// A block's cells, with other texts for some fields.
struct Derived {
    own: Box<dyn InputCells>,
    fields: Vec<(usize, Box<dyn Texts>)>,
    rows: usize,
}

/// The cells of one field.
pub trait Texts {
    fn cell(&self, row: usize) -> &[u8];

    /// Each as a plain number in this spelling, or else NaN, if that is known without reading them.
    fn floats(&self, _: &Spelling) -> Option<Vec<f64>> {
        None
    }
}

impl Texts for TextCells {
    fn cell(&self, row: usize) -> &[u8] {
        self.text(row, 0)
    }
}

pub fn add_fields(mut batch: Batch, fields: Vec<(usize, Box<dyn Texts>)>) -> Batch {
    fields.iter().for_each(|&(field, _)| batch.counts.present[field] = true);
    if fields.is_empty() {
        batch
    } else {
        Batch {
            cells: Box::new(Derived { own: batch.cells, fields, rows: batch.counts.rows as usize }),
            ..batch
        }
    }
}

/// Fills in each field with an index from the list that its cell spells.
pub fn add_elements(mut batch: Batch, format: &dyn Format, demand: &Demand) -> Batch {
    let is_json = format.columns().is_none();
    let (cells, mut fields) = (&batch.cells, Vec::new());
    for &(field, list) in demand.indexed.iter().filter(|&&(field, list)| {
        batch.counts.present[list] && (is_json || !batch.counts.present[field])
    }) {
        let (mut texts, spelling, name) =
            (TextCells::new(1), cells.spelling(), &demand.fields[list].name);
        let steps = demand.fields[field].split_list().map_or(&[][..], |(_, steps)| steps);
        for row in 0..batch.counts.rows as usize {
            let cell = cells.text(row, list);
            let spelled = spelled_list(cell, spelling.decimal_mark);
            if spelled.is_none()
                && !cell.starts_with(&[LIST_MARK])
                && !spelling.is_missing(cell)
                && !is_json
            {
                let message = format!(
                    "field {}: {} is no list, and so has no element; a list is written as in JSON: [2.5, -4]",
                    quoted(name),
                    quoted(cell)
                );
                batch.bad_rows.push(BadRow {
                    row,
                    cause: Cause::NotNumber,
                    message,
                    empty_field: None,
                });
            }
            let within = |list: Vec<u8>, step: &Step| match step {
                Step::Index(at) => elements(&as_list(&list, spelling.decimal_mark))
                    .nth(*at)
                    .unwrap_or_default()
                    .to_vec(),
                _ => as_list(&list, spelling.decimal_mark).into_owned(),
            };
            texts.push(|out| match spelled {
                Some(list) => out.extend(steps.iter().fold(list, within)),
                None => out.extend_from_slice(if cells.is_empty_list(row, field) {
                    EMPTY_LIST
                } else {
                    cells.text(row, field)
                }),
            });
        }
        fields.push((field, Box::new(texts) as Box<dyn Texts>));
    }
    batch.bad_rows.sort_by_key(|bad| bad.row);
    batch.bad_rows.dedup_by_key(|bad| bad.row);
    add_fields(batch, fields)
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
        let Some(floats) = (wanted == Type::Number && spelling.is_plain())
            .then(|| texts.floats(&spelling))
            .flatten()
        else {
            return spelling.column(self.rows, (field, wanted), |row| text(texts, row));
        };
        let left = Vec::from_iter((0..self.rows).filter(|&row| floats[row].is_nan()));
        let mut column = Column::new(Values::Floats(floats));
        spelling.fill(&mut column, &left, (field, wanted), |row| text(texts, row));
        column
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        self.texts(field).map_or_else(|| self.own.text(row, field), |texts| text(texts, row))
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

    fn retractions(&self) -> &[usize] {
        self.own.retractions()
    }

    fn clearings(&self) -> &[usize] {
        self.own.clearings()
    }
}
