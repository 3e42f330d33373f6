//! CSV output: the job's own columns, followed by the columns of the inputs.
//!
//! The header is written once, from the inputs and queries known at that time. A column that appears later is left out,
//! with a warning. A cell that a spreadsheet would run as a formula gets a leading apostrophe.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::{Datum, LayoutId, Row, RowChange, Value};
use crate::query::results::selected::Style;
use crate::query::schema::Schema;
use crate::sink::describe::Describer;
use crate::sink::entry::Body;
use crate::sink::result_row::ResultRow;
use crate::sink::schema::{Column, ResultSchema, name_after};

/// The column that holds a whole JSON record.
const RECORD: &str = "row";

/// The input's columns in the output, and where each layout has them.
#[derive(Default)]
pub struct Sheet {
    pub columns: Vec<String>,
    /// For each layout: the index of its cell for each of `columns`, and whether it has cells that `columns` lacks.
    places: HashMap<LayoutId, (Vec<Option<usize>>, bool)>,
    /// The schema for which `places` was computed.
    schema: Option<Arc<Schema>>,
    delimiter: u8,
}

/// The layouts whose columns the output shows. Empty with `--select`. Entities all use the layout 0.
fn row_layouts(describer: &Describer) -> &[LayoutId] {
    match describer.schema().entities {
        _ if describer.selects() => &[],
        Some(_) => &[0],
        None => &describer.layout_ids,
    }
}

/// The column names of a layout's rows, followed by the query's computed values. A JSON input has no columns, so it
/// gets the query's values and a `row` column for the whole record.
fn own_names<'a>(layout: LayoutId, describer: &'a Describer, schema: &'a Schema) -> Vec<&'a str> {
    let operands = schema.query.operands.iter();
    let mut names: Vec<&str> = match (describer.column_names(layout), &schema.entities) {
        (_, Some(entities)) => entities.names(&schema.query).skip(1).collect(),
        ([], None) => return operands.map(|operand| &*operand.name).chain([RECORD]).collect(),
        (names, None) => names.iter().map(String::as_str).collect(),
    };
    let derived = operands.filter(|operand| schema.is_derived(operand));
    names.extend(derived.map(|operand| &*operand.name));
    names
}

/// The input column among `names` that the output's own `id` column would duplicate, if any.
pub fn id_column<'a>(names: &[&'a str], schema: &Schema) -> Option<&'a str> {
    let id = Some(schema.id_name()).filter(|id| id.eq_ignore_ascii_case("id"))?;
    let exact = names.iter().find(|&&name| name == id);
    exact.or_else(|| names.iter().find(|name| name.eq_ignore_ascii_case(id))).copied()
}

impl Sheet {
    pub fn with_columns(columns: Vec<String>) -> Sheet {
        Sheet { columns, ..Sheet::default() }
    }

    /// A sheet for lines that are not a job's result.
    pub fn with_commas() -> Sheet {
        Sheet { delimiter: b',', ..Sheet::default() }
    }

    /// The columns of every input so far, and of every query.
    pub fn new(describer: &Describer) -> Sheet {
        let (mut columns, mut seen) = (Vec::new(), HashSet::default());
        let listed = describer.listing.iter().flat_map(|listing| &listing.schemas);
        for schema in listed.chain([&describer.settings.schema]) {
            for &layout in row_layouts(describer) {
                let names = own_names(layout, describer, schema);
                // The id has a column already.
                let id = id_column(&names, schema);
                let new = names.into_iter().filter(|&name| Some(name) != id && seen.insert(name));
                columns.extend(new.map(str::to_owned));
            }
        }
        Sheet::with_columns(columns)
    }

    /// Learns of the layouts that have come since the last time.
    pub fn update(&mut self, describer: &Describer) {
        if self.delimiter == 0 {
            self.delimiter =
                if describer.settings.target.has_extension("tsv") { b'\t' } else { b',' };
        }
        let schema = &describer.settings.schema;
        if !self.schema.as_ref().is_some_and(|known| Arc::ptr_eq(known, schema)) {
            (self.schema, self.places) = (Some(schema.clone()), HashMap::default());
        }
        for &id in row_layouts(describer).iter().skip(self.places.len()) {
            let names = own_names(id, describer, schema);
            let known: HashSet<&str> = self.columns.iter().map(String::as_str).collect();
            let cells: HashMap<&str, usize> =
                names.iter().copied().zip(0..names.len()).rev().collect();
            let places = self.columns.iter().map(|column| cells.get(&**column).copied()).collect();
            let is_lacking =
                |name: &&str| !name.eq_ignore_ascii_case("id") && !known.contains(*name);
            self.places.insert(id, (places, names.iter().any(is_lacking)));
        }
    }

    /// The name of a field of `row` that the header lacks, because the row's input or query came after the header was
    /// written.
    pub fn left_out(&self, row: &Row, describer: &Describer) -> Option<String> {
        let has = |name: &str| self.columns.iter().any(|column| column == name);
        self.places.get(&row.layout()).filter(|(_, has_more)| *has_more && !has(RECORD))?;
        // The first field of an entity is its id.
        let fields =
            describer.fields(row).into_iter().skip(describer.schema().entities.iter().count());
        let mut names = fields.map(|(name, _)| name.into_owned());
        names.find(|name| !name.eq_ignore_ascii_case("id") && !has(name))
    }

    /// The input's columns in a line of this `schema`.
    fn columns_of(&self, schema: &ResultSchema) -> &[String] {
        if schema.has_input_columns() { &self.columns } else { &[] }
    }

    /// Appends the header for lines of this `schema`, whose columns are `leading`.
    pub fn write_header(&self, schema: &ResultSchema, leading: &[Column], out: &mut Vec<u8>) {
        let own = self.columns_of(schema).iter().map(|name| name_after(leading, name));
        let names = leading.iter().map(|column| Cow::from(&*column.name)).chain(own);
        self.write_line(names.map(Datum::Text), out);
    }

    /// Appends a line of CSV: the `leading` columns of its `schema`, and then the input's.
    pub fn write(
        &self,
        line: ResultRow,
        schema: &ResultSchema,
        leading: &[Column],
        out: &mut Vec<u8>,
    ) {
        let describer = line.describer;
        let (mut own, mut places, mut late) = (Vec::new(), &[][..], None);
        if let Body::Row(RowChange { row, .. }) = line.entry.body
            && let Some((known, has_more)) = self.places.get(&row.layout())
        {
            (own, places, late) = (own_cells(row, describer), known, has_more.then_some(row));
        }
        // The row of an input that came after the header fills what columns there are.
        let fields = late.map_or(Vec::new(), |row| describer.fields(row));
        let cell = |(at, column): (usize, &String)| match places.get(at).copied().flatten() {
            Some(place) => Datum::Text(own.get(place).map_or("", |cell| cell).into()),
            None if column == RECORD => late.map_or(Datum::Missing, |row| describer.record(row)),
            None => {
                let found = fields.iter().find(|(name, _)| name == column);
                found.map_or(Datum::Missing, |(_, value)| value.clone())
            }
        };
        let own = self.columns_of(schema).iter().enumerate().map(cell);
        self.write_line(line.cells(leading, Style::Flat).chain(own), out);
    }

    pub fn write_line<'a>(&self, cells: impl Iterator<Item = Datum<'a>>, out: &mut Vec<u8>) {
        let start = out.len();
        cells.for_each(|cell| match cell {
            // A whole number needs neither quotes nor a string of its own.
            Datum::Integer(_) => {
                cell.write_json(out);
                out.push(self.delimiter);
            }
            _ => write_cell(&defused(&cell.text()), self.delimiter, out),
        });
        // A lone empty cell must not look like a blank line.
        let is_blank = out.len() <= start + 1;
        out.truncate(start.max(out.len().saturating_sub(1)));
        out.extend_from_slice(if is_blank { b"\"\"\n" } else { b"\n" });
    }
}

/// Appends a cell and the `delimiter`.
fn write_cell(cell: &str, delimiter: u8, out: &mut Vec<u8>) {
    let is_special =
        |byte: u8| (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
    match cell.bytes().fold(false, |any, byte| any | is_special(byte)) {
        true => out.extend(format!("\"{}\"", cell.replace('"', "\"\"")).bytes()),
        false => out.extend_from_slice(cell.as_bytes()),
    }
    out.push(delimiter);
}

/// The cells of a row under its [`own_names`].
fn own_cells<'a>(row: &'a Row, describer: &Describer) -> Vec<Cow<'a, str>> {
    let (format, schema) = (describer.format(row.layout()), describer.schema());
    let mut cells = match (&schema.entities, format.columns()) {
        (Some(entities), _) => {
            let values = entities.values(&schema.query, row).skip(1);
            values.map(|value| value.text().into_owned().into()).collect()
        }
        (None, None) => {
            let record = describer.record(row).to_json();
            return row.values().map(Value::shown).chain([record.into()]).collect();
        }
        (None, Some(names)) => {
            let mut cells = format.cells(row.record());
            cells.resize(names.len(), Cow::default());
            cells
        }
    };
    let values = schema.query.operands.iter().zip(row.values());
    let computed = values.filter(|(operand, _)| schema.is_derived(operand));
    cells.extend(computed.map(|(_, value)| value.shown()));
    cells
}

/// Guards against formula injection: puts an apostrophe before a cell that a spreadsheet would run, such as `=A1`. A
/// signed number or a lone sign is left as it is.
fn defused(cell: &str) -> Cow<'_, str> {
    if cell.as_bytes().first().is_none_or(u8::is_ascii_alphanumeric) {
        return cell.into();
    }
    let is_harmless = |rest: &str| {
        rest.is_empty()
            || rest.starts_with(|first: char| first.is_ascii_digit() || first == '.')
                && rest.replace(',', ".").trim_end().parse::<f64>().is_ok()
    };
    let start = cell.trim_start_matches([' ', '\n']);
    let is_formula = start.starts_with(['=', '@', '\t', '\r'])
        || start.strip_prefix(['+', '-']).is_some_and(|rest| !is_harmless(rest));
    if is_formula { format!("'{cell}").into() } else { cell.into() }
}
