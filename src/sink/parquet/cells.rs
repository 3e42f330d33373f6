//! An entry as Parquet's cells, under the columns that CSV gives it.
//!
//! A value from a Parquet or Arrow file keeps its cell and its type. A text from any other input is
//! [read](reading) as the input's spelling says. All other values have their types already.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use arrow_schema::{DataType, Field, FieldRef};

use crate::model::{Datum, Ranked, Row, Spelling, Value, display};
use crate::query::expressions::expression::Expr;
use crate::query::results::selected::Style;
use crate::query::scoring::key::Key;
use crate::sink::describe::Describer;
use crate::sink::entry::Body;
use crate::sink::kinds::Declared;
use crate::sink::print::sheet::{Sheet, id_column};
use crate::sink::result_row::{ResultRow, row_field};
use crate::sink::schema::{Column, ResultSchema, Role, name_after};
use crate::source::typed::cell::Cell;
use crate::source::typed::{reading, record};

static WHOLE: LazyLock<FieldRef> =
    LazyLock::new(|| Arc::new(Field::new("", DataType::Int64, true)));
static BOOLEAN: LazyLock<FieldRef> =
    LazyLock::new(|| Arc::new(Field::new("", DataType::Boolean, true)));
static FLOAT: LazyLock<FieldRef> =
    LazyLock::new(|| Arc::new(Field::new("", DataType::Float64, true)));

/// What is known of a cell's type.
pub enum Origin<'a> {
    Declared(Option<&'a FieldRef>),
    /// The cell's text, which is written if its column turns out to hold words.
    Text(&'a str),
}

/// Takes a cell, under the name of its column.
pub type Put<'a> = &'a mut dyn FnMut(&str, Cell, Origin);

/// The declared types of a row's Parquet or Arrow input, and the row's cells.
type Original<'a> = (&'a Declared, Vec<Cell<'a>>);

fn original<'a>(row: &'a Row, describer: &'a Describer) -> Option<Original<'a>> {
    Some((describer.declared(row.layout())?, record::cells(row.record())?))
}

/// Calls `put` for each cell of `line`. `Body::Empty` gives one missing cell per column, so that an empty result still
/// has columns.
pub fn each_cell(line: ResultRow, put: Put) {
    let ResultRow { entry, describer } = line;
    let schema = ResultSchema::of(entry, &describer.settings);
    let (columns, is_empty) = (schema.columns(), matches!(entry.body, Body::Empty));
    let mut originals = Vec::from_iter(entry.rows().map(|row| original(row, describer)));
    // An empty result takes its types from the first input.
    let first = describer.layout_ids.first().and_then(|&id| describer.declared(id));
    let first = first.filter(|_| is_empty);
    let blank = first.map(|first| (first, Vec::new()));
    let row = entry.rows().next().filter(|_| schema.has_input_columns());
    let fields = match row {
        Some(row) if originals[0].is_none() => describer.fields(row),
        _ => Default::default(),
    };
    // The id of a JSON record keeps its JSON type.
    let own_id = row.filter(|row| describer.has_types(row)).and_then(|_| {
        let names = Vec::from_iter(fields.iter().map(|(name, _)| &**name));
        let id = id_column(&names, describer.schema())?;
        fields.iter().find(|(name, value)| name == id && !value.text().is_empty())
    });
    // A row without an id goes by its number.
    let numbered = |column: &Column| {
        let is_id =
            matches!(column.role, Role::Id | Role::Group) && !describer.settings.partitioned;
        entry.rows().nth(column.member).filter(|row| is_id && row.id().is_empty())
    };
    let style = if schema.has(Role::Group) { Style::Scalar } else { Style::Nested };
    for (column, value) in columns.iter().zip(line.cells(&columns, style)) {
        let original = originals.get(column.member).unwrap_or(&blank).as_ref();
        match (original.and_then(|original| declared(column, original, describer)), own_id) {
            (Some((cell, kind)), _) => put(&column.name, cell, Origin::Declared(Some(kind))),
            _ if is_empty => put(&column.name, Cell::Missing, Origin::Declared(usual(column))),
            (_, Some((_, id))) if column.role == Role::Id => put_typed(&column.name, id, put),
            _ if let Some(row) = numbered(column) => {
                put_typed(&column.name, &row_field(Role::Number, row, describer), put)
            }
            _ => put_own(column, &value, put),
        }
    }
    let put: Put = &mut |name, cell, origin| put(&name_after(&columns, name), cell, origin);
    if let Some(row) = row {
        put_input_cells(row, originals.swap_remove(0), &fields, describer, put);
    } else if schema.has_input_columns() {
        // An empty result has the input's columns too, without values.
        for name in Sheet::new(describer).columns {
            let kind = first.and_then(|first| first.columns.find(&name)).map(|(_, kind)| kind);
            put(&name, Cell::Missing, Origin::Declared(kind));
        }
    }
}

/// The original cell and its declared type, if `column` just repeats a field of a Parquet or Arrow input.
fn declared<'a>(
    column: &Column,
    (declared, cells): &Original<'a>,
    describer: &Describer,
) -> Option<(Cell<'a>, &'a FieldRef)> {
    let schema = &describer.settings.schema;
    let of_key = |key: &Key| declared.field(&Expr::Field(key.field()?));
    let field = match column.role {
        Role::Record | Role::Records => declared.field(&schema.selection.items[column.item].expr),
        Role::Key => of_key(schema.key.as_ref()?),
        Role::Id | Role::Group => of_key(&schema.id),
        _ => None,
    }?;
    let whole = cells.get(field.column).cloned();
    let cell = field.path.iter().fold(whole, |cell, step| cell?.part(step));
    Some((cell.unwrap_or(Cell::Missing), &field.kind))
}

/// The type of one of the job's own columns in an empty result.
fn usual(column: &Column) -> Option<&'static FieldRef> {
    match column.role {
        Role::Number | Role::Layer | Role::Pick | Role::Score | Role::Count | Role::Size => {
            Some(&WHOLE)
        }
        Role::Probability | Role::Hypervolume => Some(&FLOAT),
        Role::Skyline => Some(&BOOLEAN),
        _ => None,
    }
}

/// Gives `put` the cell of one of the job's own columns, or of a selected item.
fn put_own(column: &Column, value: &Datum, put: Put) {
    let (name, text) = (&column.name, value.text());
    match (column.role, value) {
        (Role::Probability | Role::Hypervolume, _) => {
            let cell = value.as_f64().map_or(Cell::Missing, Cell::Float);
            put(name, cell, Origin::Declared(Some(&FLOAT)))
        }
        // Ids and keys are texts of the input.
        (Role::Id | Role::Key | Role::Group, Datum::Text(_)) => {
            put(name, reading::label(&text, &Spelling::default()), Origin::Text(&text))
        }
        // A count is a decimal only if it is too large for any of Parquet's numbers.
        (Role::Parents | Role::Reference, Datum::Text(_)) | (Role::Count, Datum::Decimal(_)) => {
            put(name, Cell::Text(&text), Origin::Text(&text))
        }
        _ => put_typed(name, value, put),
    }
}

fn put_typed(name: &str, value: &Datum, put: Put) {
    let text = value.text();
    put(name, reading::typed(value, &text), Origin::Text(&text));
}

/// Calls `put` for each of the row's input cells except the id, and then for the query's computed values. A row from
/// Parquet or Arrow has an `original`; any other row has `fields`.
fn put_input_cells(
    row: &Row,
    original: Option<Original>,
    fields: &[(Cow<str>, Datum)],
    describer: &Describer,
    put: Put,
) {
    let (schema, spelling) = (describer.schema(), describer.spelling(row));
    let names: Vec<&str> = match &original {
        Some(_) => describer.column_names(row.layout()).iter().map(String::as_str).collect(),
        None => fields.iter().map(|(name, _)| &**name).collect(),
    };
    let (id, has_types) = (id_column(&names, schema), describer.has_types(row));
    let put_read = |name: &str, text: &str, put: Put| {
        put(name, reading::value(text, &spelling), Origin::Text(text))
    };
    if let Some((declared, cells)) = original {
        for ((&name, cell), kind) in names.iter().zip(cells).zip(&declared.columns) {
            if Some(name) != id {
                put(name, cell, Origin::Declared(Some(kind)));
            }
        }
    }
    for (name, value) in fields.iter().filter(|(name, _)| Some(&**name) != id) {
        match has_types {
            true => put_typed(name, value, put),
            false => put_read(name, &value.text(), put),
        }
    }
    for (operand, value) in schema.query.operands.iter().zip(row.values()) {
        if names.iter().any(|name| name.eq_ignore_ascii_case(&operand.name)) {
            continue;
        }
        match value {
            _ if !operand.is_computed() => put_read(&operand.name, &value.shown(), put),
            Value::Text(text) => put_typed(&operand.name, &Datum::filled(display(text)), put),
            typed => put_typed(&operand.name, &Style::Scalar.datum(typed), put),
        }
    }
}
