//! Aligned columns, led by the id and the query's fields.

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};

use super::markdown::{escaped, paragraph};
use crate::model::{Row, Value, inert};
use crate::query::results::selected::Style;
use crate::sink::describe::Describer;
use crate::sink::entry::{Body, OutputLine};
use crate::sink::result_row::ResultRow;
use crate::sink::schema::{ResultSchema, Role};
use crate::sink::settings::{Emit, OutputFormat, OutputSettings};
use crate::source::decoding::columns::columns_named;

/// The line width for optional columns when the output is not a terminal.
const PIPE_WIDTH: usize = 120;

/// Columns are fitted to this many lines. Later ones keep those widths.
const FITTED_LINES: usize = 1000;

const GAP: usize = 2;

/// No column is cut to less than this.
const NARROWEST: usize = 8;

/// The texts of a line, each with the name of its column.
pub type NamedCells = Vec<(String, String)>;

/// One line's cells, of which the first `essential` are always shown.
pub struct Line {
    cells: NamedCells,
    essential: usize,
    /// The cells from this position on are aligned to the right, although they may have units.
    first_amount: usize,
}

impl Line {
    /// A line whose cells are all essential.
    pub fn new(cells: NamedCells) -> Line {
        let cells = cells.into_iter().map(|(name, text)| (inert(&name), inert(text.trim())));
        Line { cells: cells.collect(), essential: usize::MAX, first_amount: usize::MAX }
    }

    pub fn with_amounts_from(self, first_amount: usize) -> Line {
        Line { first_amount, ..self }
    }

    /// The table line of `entry`. Only a final result also gets the row's other fields, as optional cells.
    pub fn of(entry: &OutputLine, describer: &Describer) -> Line {
        let member = |row: &Row| {
            let values: Vec<_> = row.values().map(Value::shown).collect();
            format!("{} ({})", describer.id(row), values.join(", "))
        };
        let (schema, result) = (describer.schema(), ResultSchema::of(entry, &describer.settings));
        let (key, mut columns) = (schema.key_name(), result.columns());
        // The line of an empty snapshot has the columns of CSV.
        let is_empty = matches!(entry.body, Body::Empty);
        columns.retain(|column| column.role != Role::Number || is_empty);
        // The query's values stand between the id and the cells that come `after` it.
        let (mut cells, mut after) = (NamedCells::new(), NamedCells::new());
        let values = ResultRow { entry, describer }.cells(&columns, Style::Shown);
        for (column, value) in columns.iter().zip(values) {
            let name = key.filter(|_| column.role == Role::Key && !is_empty);
            let text = match (column.role, entry.rows().nth(column.member)) {
                (Role::Group, Some(row)) if !describer.selects() => member(row),
                _ => value.text().into_owned(),
            };
            let is_after = column.role > Role::Id && column.role != Role::Pick;
            let part = if is_after { &mut after } else { &mut cells };
            part.push((name.unwrap_or(&column.name).to_owned(), text));
        }
        let (Body::Row(change), false) = (&entry.body, describer.selects()) else {
            return Line::new([cells, after].concat());
        };
        let values = value_cells(&change.row, describer);
        // All queries share one header but have different fields, so their values go into one cell.
        if describer.query.is_some() {
            let values = Vec::from_iter(values.iter().map(|(name, text)| format!("{name} {text}")));
            cells.extend(after);
            cells.push(("values".into(), values.join(", ")));
            return Line::new(cells);
        }
        cells.extend(values);
        cells.extend(after);
        let essential = cells.len();
        if entry.at().is_none() {
            let id = schema.id_name();
            let shown: Vec<&str> = describer.field_names().chain(key).chain([id]).collect();
            let details = describer.details(&change.row);
            let names: Vec<String> = details.iter().map(|(name, _)| name.clone()).collect();
            let shown: Vec<usize> =
                shown.iter().flat_map(|name| columns_named(&names, name)).collect();
            let others = details.into_iter().enumerate().filter(|(at, _)| !shown.contains(at));
            cells.extend(others.map(|(_, cell)| cell).take(PIPE_WIDTH));
        }
        Line { essential, ..Line::new(cells) }
    }
}

/// A cell for each of the query's fields.
pub fn value_cells(row: &Row, describer: &Describer) -> NamedCells {
    let values = describer.field_names().zip(row.values());
    values.map(|(name, value)| (name.to_owned(), value.shown().into_owned())).collect()
}

struct Column {
    name: String,
    width: usize,
    alignment: Alignment,
    /// Whether longer text is cut, rather than left to push the rest aside.
    cuts: bool,
}

/// Lays lines out for a terminal, or for a pipe, where nothing essential is cut or styled.
#[derive(Default)]
pub struct TablePrinter {
    terminal_width: Option<usize>,
    columns: Vec<Column>,
    waiting: Vec<Line>,
    is_markdown: bool,
}

impl TablePrinter {
    pub fn new(settings: &OutputSettings) -> TablePrinter {
        let is_markdown = settings.format == Some(OutputFormat::Markdown);
        let width =
            (settings.target.is_terminal() && !is_markdown).then(|| Term::stdout().size().1.into());
        TablePrinter { is_markdown, ..TablePrinter::with_width(width) }
    }

    pub fn of_markdown() -> TablePrinter {
        TablePrinter { is_markdown: true, ..TablePrinter::default() }
    }

    pub fn with_width(terminal_width: Option<usize>) -> TablePrinter {
        TablePrinter { terminal_width, ..TablePrinter::default() }
    }

    pub fn add(
        &mut self,
        entry: &OutputLine,
        describer: &Describer,
        is_first: bool,
        out: &mut Vec<u8>,
    ) {
        if let (Body::Empty, Some(at), false) = (&entry.body, entry.at(), self.is_markdown) {
            let query = describer.query_name().map_or(String::new(), |name| inert(name) + "  ");
            return write_lines([format!("{}  {query}(empty)", at.text)], out);
        }
        let line = Line::of(entry, describer);
        if self.columns.is_empty() && entry.at().is_some() {
            let column = |(name, _): &(String, String)| {
                let width = feed_width(name, describer).max(measure_text_width(name));
                Column { name: name.clone(), width, alignment: Alignment::Left, cuts: false }
            };
            self.columns = line.cells.iter().map(column).collect();
            write_lines(is_first.then(|| self.header()), out);
        }
        if !self.columns.is_empty() {
            return write_lines([self.render(&line)], out);
        }
        self.waiting.push(line);
        if self.waiting.len() == FITTED_LINES {
            self.finish(out);
        }
    }

    /// Writes the lines that were waiting for their widths.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let waiting = std::mem::take(&mut self.waiting);
        write_lines(self.lay_out(&waiting), out);
    }

    /// A line of prose between tables.
    pub fn sentence(&self, text: &str) -> String {
        if self.is_markdown { paragraph(&inert(text)) } else { inert(text) }
    }

    /// Lays out `lines` as a separate table, with this printer's width and style but its own columns.
    pub fn whole(&self, lines: &[Line]) -> Vec<String> {
        let mut own = TablePrinter { columns: Vec::new(), waiting: Vec::new(), ..*self };
        let mut table = own.lay_out(lines);
        if self.is_markdown && !lines.is_empty() {
            table.push(String::new());
        }
        table
    }

    /// Fits the columns to `lines`, and returns them under their header.
    pub fn lay_out(&mut self, lines: &[Line]) -> Vec<String> {
        let Some(first) = lines.first() else { return Vec::new() };
        let essential = first.essential.min(first.cells.len());
        let is_number = |text: &str| text.replace(',', ".").parse::<f64>().is_ok();
        let column = |(position, (name, _)): (usize, &(String, String))| {
            let texts = || lines.iter().map(|line| cell(line, position, name));
            let is_numeric = position >= first.first_amount
                || name != "id" && texts().all(|text| text.is_empty() || is_number(text));
            let width = texts().chain([&**name]).map(measure_text_width).max().unwrap_or(0);
            let alignment = if is_numeric { Alignment::Right } else { Alignment::Left };
            Column { name: name.clone(), width, alignment, cuts: position >= essential }
        };
        let mut columns: Vec<Column> = first.cells.iter().enumerate().map(column).collect();
        let others = columns.split_off(essential);
        let width = self.terminal_width.unwrap_or(PIPE_WIDTH);
        let room = if self.is_markdown { usize::MAX } else { width + GAP };
        let used =
            |columns: &[Column]| columns.iter().map(|column| column.width + GAP).sum::<usize>();
        while self.terminal_width.is_some() && used(&columns) > room {
            let wide = columns.iter_mut().filter(|column| column.width > NARROWEST);
            let Some(widest) = wide.max_by_key(|column| column.width) else { break };
            (widest.width, widest.cuts) = ((widest.width - 1).min(room), true);
        }
        for mut other in others {
            let left = room.saturating_sub(used(&columns) + GAP);
            if left < other.width.min(2 * NARROWEST) {
                break;
            }
            other.width = other.width.min(left);
            columns.push(other);
        }
        self.columns = columns;
        [self.header()].into_iter().chain(lines.iter().map(|line| self.render(line))).collect()
    }

    fn header(&self) -> String {
        let header = self.join(self.columns.iter().map(|column| column.name.as_str()));
        let rule = |column: &Column| {
            if column.alignment == Alignment::Right { " ---: |" } else { " --- |" }
        };
        match self.terminal_width {
            _ if self.is_markdown => {
                format!("{header}\n|{}", String::from_iter(self.columns.iter().map(rule)))
            }
            Some(_) => style(header).bold().to_string(),
            None => header,
        }
    }

    fn render(&self, line: &Line) -> String {
        let columns = self.columns.iter().enumerate();
        let text = self.join(columns.map(|(position, column)| cell(line, position, &column.name)));
        match line.cells.get(1).filter(|(name, _)| name == "op" && self.terminal_width.is_some()) {
            Some((_, op)) if op == "+" => style(text).green().to_string(),
            Some(_) => style(text).red().to_string(),
            None => text,
        }
    }

    fn join<'a>(&self, texts: impl Iterator<Item = &'a str>) -> String {
        if self.is_markdown {
            return texts.fold("|".to_owned(), |line, text| format!("{line} {} |", escaped(text)));
        }
        let padded = texts.zip(&self.columns).map(|(text, column)| {
            let is_cut = column.cuts && measure_text_width(text) > column.width;
            let text = if is_cut { truncate_str(text, column.width, "…") } else { text.into() };
            pad_str(&text, column.width, column.alignment, None).into_owned()
        });
        let line = padded.collect::<Vec<_>>().join(&" ".repeat(GAP));
        match self.terminal_width.filter(|&width| measure_text_width(line.trim_end()) > width) {
            Some(width) => truncate_str(&line, width, "…").into_owned(),
            None => line.trim_end().to_owned(),
        }
    }
}

/// The width of a column in a feed, which cannot wait for its widest line, and must look the same after a resume.
fn feed_width(name: &str, describer: &Describer) -> usize {
    let (settings, schema) = (&describer.settings, describer.schema());
    let times = schema.selection.times.iter().map(|&field| &*schema.fields[field].name);
    let is_long = |name: &str| times.clone().chain(["time", "id"]).any(|long| long == name);
    let shows_values = !describer.selects() && settings.emit != Emit::Members;
    match name {
        "op" | "layer" | "pick" => 0,
        "from" | "at" if settings.timed => 24,
        _ if describer.selects() && is_long(name.rsplit('.').next().unwrap_or(name)) => 24,
        _ if name.starts_with("member") && shows_values => 24,
        _ => 10,
    }
}

/// The text of `line` in the column `name`. Tries `position` first, and then searches by name.
fn cell<'a>(line: &'a Line, position: usize, name: &str) -> &'a str {
    let in_place = line.cells.get(position).filter(|(other, _)| other == name);
    let found = in_place.or_else(|| line.cells.iter().find(|(other, _)| other == name));
    found.map_or("", |(_, text)| text)
}

pub fn write_lines(lines: impl IntoIterator<Item = impl AsRef<str>>, out: &mut Vec<u8>) {
    lines.into_iter().for_each(|line| out.extend(line.as_ref().bytes().chain(*b"\n")));
}
