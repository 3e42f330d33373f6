//! Entries as rows of named cells, and those as CSV for spreadsheets.

use std::borrow::Cow;

use crate::kernel::plan::Goal;
use crate::model::{Error, Row, display, quoted, row_label};
use crate::sink::describe::Describer;
use crate::sink::destination::Target;
use crate::sink::entry::{Body, Entry};
use crate::source::input::extension;

/// The column that holds a whole JSON record.
const RECORD: &str = "row";

/// Cells, each with the name of its column.
pub type NamedCells = Vec<(Cow<'static, str>, String)>;

/// The cells that come before a row's own, and those that come after.
pub fn frame(
    entry: &Entry,
    describer: &Describer,
    member: impl Fn(&Row) -> String,
) -> (NamedCells, NamedCells) {
    let settings = &describer.settings;
    let (mut before, mut after) = (NamedCells::new(), NamedCells::new());
    if let Some((at, enters)) = entry.change {
        before.push(("at".into(), at.to_owned()));
        before.extend(
            (!matches!(entry.body, Body::Count(_)))
                .then(|| ("op".into(), if enters { "+" } else { "-" }.to_owned())),
        );
    }
    before.extend(settings.schema.key.map(|_| ("key".into(), display(entry.key).into_owned())));
    match entry.body {
        Body::Count(count) => before.push(("count".into(), count.to_owned())),
        Body::Group(members, rows, score) => {
            before.extend(members.iter().zip(1..).map(|(&position, place)| {
                (format!("member{place}").into(), member(&rows[position as usize]))
            }));
            before.extend(score.map(|score| ("score".into(), score.to_string())));
        }
        Body::Row(change) => {
            before.push(("id".into(), describer.id(&change.row).into_owned()));
            after.extend(
                matches!(settings.goal, Goal::Layers { .. })
                    .then(|| ("layer".into(), change.layer.to_string())),
            );
            after.extend(change.parents.iter().map(|parents| {
                (
                    "parents".into(),
                    parents.iter().map(|parent| describer.id(parent)).collect::<Vec<_>>().join(" "),
                )
            }));
            if entry.change.is_some() {
                after.push(("why".into(), change.reason.name().to_owned()));
                after.push(("by".into(), change.by.iter().map(|by| describer.id(by)).collect()));
            }
        }
    }
    (before, after)
}

/// The columns of every input so far. JSON has the query's fields, and the record.
pub fn input_columns(describer: &Describer) -> Vec<String> {
    let (mut columns, mut seen) = (Vec::new(), foldhash::HashSet::default());
    for layout in &describer.layouts {
        let names: Vec<&str> = match describer.column_names(layout.id()) {
            [] => describer.field_names().chain([RECORD]).collect(),
            names => names.iter().map(String::as_str).collect(),
        };
        // The id has a column already.
        let is_id = |name: &str| {
            name.eq_ignore_ascii_case("id")
                && describer.settings.schema.fields[describer.settings.schema.id]
                    .name
                    .eq_ignore_ascii_case("id")
        };
        columns.extend(
            names.into_iter().filter(|&name| !is_id(name) && seen.insert(name)).map(str::to_owned),
        );
    }
    columns
}

/// Appends an entry as a line of CSV, after the header if it `is_first`.
pub fn write(
    entry: &Entry,
    describer: &Describer,
    columns: &[String],
    is_first: bool,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let (mut cells, after) = frame(entry, describer, |row| describer.id(row).into_owned());
    let number = |row: &Row| row_label(row.n, describer.settings.partitioned);
    match entry.body {
        Body::Row(change) => cells.push(("n".into(), number(&change.row))),
        Body::Group(members, rows, _) => {
            cells.extend(members.iter().zip(1..).map(|(&member, place)| {
                (format!("n{place}").into(), number(&rows[member as usize]))
            }))
        }
        Body::Count(_) => {}
    }
    cells.extend(after);
    if let Body::Row(change) = entry.body {
        let own = own_cells(&change.row, describer);
        if let Some((name, _)) =
            own.iter().find(|(name, _)| !name.eq_ignore_ascii_case("id") && !columns.contains(name))
        {
            return Err(Error::usage(format!(
                "a later input has the column {}, which the CSV written so far lacks; use --to jsonl",
                quoted(name)
            )));
        }
        let taken = cells.len();
        for column in columns {
            let name = if !is_first {
                "".into()
            } else if cells[..taken].iter().any(|(name, _)| name.eq_ignore_ascii_case(column)) {
                format!("row.{column}").into()
            } else {
                column.clone().into()
            };
            cells.push((
                name,
                own.iter()
                    .find(|(name, _)| name == column)
                    .map(|(_, cell)| cell.clone())
                    .unwrap_or_default(),
            ));
        }
    }
    let is_tsv =
        matches!(&describer.settings.target, Target::File(path) if extension(path) == "tsv");
    let mut writer = csv::WriterBuilder::new()
        .delimiter(if is_tsv { b'\t' } else { b',' })
        .buffer_capacity(256)
        .from_writer(out);
    let header = if is_first {
        writer.write_record(cells.iter().map(|(name, _)| defused(name).into_owned()))
    } else {
        Ok(())
    };
    header
        .and_then(|()| {
            writer.write_record(cells.iter().map(|(_, cell)| defused(cell).into_owned()))
        })
        .map_err(|error| Error::data(error.to_string()))
}

fn own_cells(row: &Row, describer: &Describer) -> Vec<(String, String)> {
    if describer.format(row.layout).columns().is_some() {
        return describer.details(row);
    }
    let mut record = Vec::new();
    describer.write_json(row, &mut record);
    let values = describer
        .field_names()
        .zip(row.values().map(display))
        .chain([(RECORD, String::from_utf8_lossy(&record))]);
    values.map(|(name, value)| (name.to_owned(), value.into_owned())).collect()
}

/// Puts an apostrophe before what a spreadsheet would run. A number or a lone sign runs nothing.
fn defused(cell: &str) -> Cow<'_, str> {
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
