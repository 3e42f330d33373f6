//! The lines of a `--queries` file, each with the texts of one query.

use foldhash::HashSet;

use crate::jobs::tables::side_tables::{SideInput, without_layout_advice};
use crate::model::{Batch, Error, ErrorKind, Place, Spelling, grouped, quoted};
use crate::query::many::roster::Named;
use crate::query::scoring::preferences::Query;
use crate::source::decoding::members::{member_text, members};
use crate::source::format::Format;
use crate::source::layout::Layout;
use crate::source::lookup::side_table::check_whole;

pub const MAX_QUERIES: usize = 1_000_000;
/// The columns that a file of queries may have. Any other column's name must begin with `_`.
const COLUMNS: [&str; 4] = ["name", "query", "where", "having"];

pub const QUOTES: &str =
    "a query with commas goes in double quotes, as in ana,\"likes max, followers min\"";

/// One line of the file.
pub struct Line {
    pub place: Place,
    /// Empty if the line has no readable name.
    pub name: Box<str>,
    /// The query, which has no id yet, or the line's error.
    pub query: Result<Named, Error>,
}

/// Reads all lines. A bad line carries its own error. The call fails only if the whole file is bad, for example if its
/// last line is malformed, as it may be while the file is being written.
pub fn read_lines(input: &SideInput) -> Result<Vec<Line>, Error> {
    let (mut lines, mut names, mut last_fault) = (Vec::new(), HashSet::default(), None);
    let read = input.read(|blocks| {
        for block in blocks {
            let block = block?;
            let (origin, table) = (block.origin.clone(), block.table.clone());
            let format = origin.layout.format();
            let columns = format.columns().unwrap_or_default();
            let has_row_names = matches!(&origin.layout, Layout::Csv(layout) if layout.row_names);
            for name in &columns[usize::from(has_row_names)..] {
                column_of(name).map_err(|error| error.at(origin.place.clone()))?;
            }
            let batch = block.decode(&format.decoder(&input.settings));
            batch.failure.clone().map_or(Ok(()), Err)?;
            check_whole(&batch)?;
            for row in 0..batch.counts.rows as usize {
                let place = batch.cells.place(row);
                let mut cells = match &table {
                    Some(slice) => {
                        let cell = |(column, name): (usize, &String)| {
                            (name.clone(), slice.table.cell(column, slice.rows.start + row).shown())
                        };
                        columns.iter().enumerate().map(cell).collect()
                    }
                    None => named_cells(format, &batch, row),
                };
                // An unquoted comma gives a line one cell too many. The CSV reader then takes the first cell for an
                // R-style row name, and the query lands in the `name` column.
                if has_row_names
                    && !cells.is_empty()
                    && cells.remove(0).0 != "name"
                    && cells.first().is_some_and(|(_, name)| name.parse::<Query>().is_ok())
                {
                    return Err(Error::usage(QUOTES).at(place));
                }
                let bad = batch.bad_rows.iter().find(|bad| bad.row == row);
                last_fault = bad.map(|bad| Error::usage(&bad.message).at(place.clone()));
                let Some(mut line) = line(cells, place, last_fault.clone()) else { continue };
                if line.query.is_ok() && !names.insert(line.name.clone()) {
                    let name = quoted(&*line.name);
                    let cause =
                        format!("{name} stands in an earlier row too; keep one row for each");
                    line.query = Err(Error::usage(cause).at(line.place.clone()));
                }
                lines.push(line);
            }
            if lines.len() > MAX_QUERIES {
                let most = grouped(MAX_QUERIES as u64);
                let cause = format!(
                    "a job takes at most {most} queries; share them out among several jobs"
                );
                return Err(Error::usage(cause).in_input(input.name()));
            }
        }
        last_fault.take().map_or(Ok(()), Err)
    });
    read.map(|()| lines).map_err(|error| match error.kind() {
        ErrorKind::Data => error.of_kind(ErrorKind::Usage),
        _ => error,
    })
}

/// The position of a column among [`COLUMNS`]. `None` for an ignored column: one with no name, or a leading `_`.
fn column_of(name: &str) -> Result<Option<usize>, Error> {
    let position = COLUMNS.iter().position(|used| name.trim().eq_ignore_ascii_case(used));
    if position.is_some() || name.starts_with('_') || name.trim().is_empty() {
        return Ok(position);
    }
    Err(Error::usage(format!(
        "a file of queries has no column {}; the columns are name, query, where and having, and a column of your own needs a name that begins with _",
        quoted(name)
    )))
}

fn named_cells(format: &dyn Format, batch: &Batch, row: usize) -> Vec<(String, String)> {
    let record = batch.cells.record(row);
    match format.columns() {
        Some(names) => {
            names.iter().cloned().zip(format.cells(record).into_iter().map(Into::into)).collect()
        }
        None => {
            let given = members(record).into_iter().filter(|(_, json)| *json != b"null");
            given.map(|(name, json)| (name, member_text(json).into_owned())).collect()
        }
    }
}

/// Makes a `Line` of (column, text) `cells`, or `None` for a blank line. `fault` is an error already found in the line.
fn line(cells: Vec<(String, String)>, place: Place, mut fault: Option<Error>) -> Option<Line> {
    let mut texts: [Box<str>; 4] = Default::default();
    for (column, text) in cells {
        match column_of(&column) {
            Ok(Some(position)) => texts[position] = text.trim().into(),
            Ok(None) => {}
            Err(error) => fault = fault.or(Some(error.at(place.clone()))),
        }
    }
    if fault.is_none() && texts.iter().all(|text| text.is_empty()) {
        return None;
    }
    let [name, query, condition, having] = texts;
    let nameless = || Error::usage("this row has no \"name\"; give each row one").at(place.clone());
    let fault = fault.map(without_layout_advice).or_else(|| name.is_empty().then(nameless));
    let given =
        |text: Box<str>| Some(text).filter(|text| !Spelling::default().is_missing(text.as_bytes()));
    let named = Named {
        name: name.clone(),
        query,
        condition: given(condition),
        having: given(having),
        ..Named::default()
    };
    Some(Line { place, name, query: fault.map_or(Ok(named), Err) })
}
