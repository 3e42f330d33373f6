//! What the command `columns` writes: a line for each field of an input.

use super::plot::chart::clipped;
use super::print::jsonl::{object, write_object};
use super::print::sheet::Sheet;
use super::print::table::{Line, TablePrinter, write_lines};
use super::settings::OutputFormat;
use crate::model::{Datum, counted, grouped, quoted};
use crate::query::results::profile::{MOST_TEXTS, Profile, Sort};

/// The most characters of a value that a table shows.
const CELL_LENGTH: usize = 32;

/// A field's name as it is typed in a query, and its values.
pub type Described = (String, Profile);

/// The number of the `rows` in which the field has no value.
fn missing(profile: &Profile, rows: u64) -> u64 {
    rows - profile.sorts().iter().map(|(_, tally)| tally.count).sum::<u64>()
}

fn fields<'a>((name, profile): &'a Described, rows: u64) -> Vec<(&'a str, Datum<'a>)> {
    let (sorts, text) = (profile.sorts(), |text: &'a str| Datum::filled(text.into()));
    let main = sorts.first().copied();
    let end = |end: usize| {
        text(main.and_then(|(_, tally)| tally.ends.as_ref()).map_or("", |ends| &ends[end].1))
    };
    let others = sorts.iter().skip(1).map(|(_, tally)| tally.count).sum::<u64>();
    vec![
        ("name", Datum::Text(name.into())),
        ("type", text(main.map_or("", |(sort, _)| sort.name()))),
        ("unit", Datum::filled(profile.units().join(", ").into())),
        ("min", end(0)),
        ("max", end(1)),
        ("missing", Datum::Float(missing(profile, rows) as f64 / rows.max(1) as f64)),
        ("other", Datum::Integer(others.into())),
        ("example", text(main.map_or("", |(_, tally)| &tally.example))),
    ]
}

fn line((name, profile): &Described, rows: u64) -> Line {
    let (sorts, short) = (profile.sorts(), |text: &str| clipped(text, CELL_LENGTH));
    let (mut kind, mut range, mut example) = ("empty".to_owned(), String::new(), String::new());
    if let Some(&(sort, tally)) = sorts.first() {
        (kind, example) = (sort.name().to_owned(), short(&tally.example));
        range = match (&tally.ends, profile.distinct_texts()) {
            (Some([least, greatest]), _) if least.0 == greatest.0 => short(&least.1),
            (Some([least, greatest]), _) => {
                format!("{} to {}", short(&least.1), short(&greatest.1))
            }
            _ if sort != Sort::Text => String::new(),
            (None, count @ ..=MOST_TEXTS) => counted(count as u64, "value"),
            (None, _) => format!("over {} values", grouped(MOST_TEXTS)),
        };
        // A text field may have any value, but one odd value stops a job that ranks a field.
        if sort != Sort::Text
            && let Some((_, odd)) = sorts.get(1)
        {
            let count = sorts[1..].iter().map(|(_, tally)| tally.count).sum::<u64>();
            kind += &format!(", but {} like {}", grouped(count), quoted(clipped(&odd.example, 20)));
        }
    }
    let missing =
        match (missing(profile, rows), 100.0 * missing(profile, rows) as f64 / rows as f64) {
            (0, _) => "0%".to_owned(),
            (_, ..0.1) => "<0.1%".to_owned(),
            (count, 99.9..) if count < rows => ">99.9%".to_owned(),
            (_, percent) => format!("{percent:.1}%"),
        };
    let unit = match sorts.first() {
        Some((Sort::Number, _)) if profile.units().len() > 2 => "several".to_owned(),
        Some((Sort::Number, _)) => profile.units().join(", "),
        _ => String::new(),
    };
    let cells = [
        ("name", name.clone()),
        ("type", kind),
        ("unit", unit),
        ("range", range),
        ("missing", missing),
        ("example", example),
    ];
    Line::new(cells.into_iter().map(|(name, text)| (name.to_owned(), text)).collect())
}

/// The list of `all` fields of an input with this many `rows`. `width` is that of the terminal, if it goes to one.
pub fn list(all: &[Described], rows: u64, format: OutputFormat, width: Option<usize>) -> Vec<u8> {
    let mut out = Vec::new();
    match format {
        OutputFormat::Jsonl => {
            all.iter().for_each(|field| write_object(&object(fields(field, rows)), &mut out))
        }
        OutputFormat::Csv => {
            let (sheet, blank) = (Sheet::with_commas(), Described::default());
            sheet.write_line(
                fields(&blank, 0).into_iter().map(|(name, _)| Datum::Text(name.into())),
                &mut out,
            );
            all.iter().for_each(|field| {
                sheet.write_line(fields(field, rows).into_iter().map(|(_, value)| value), &mut out)
            });
        }
        _ => {
            let mut table = if format == OutputFormat::Markdown {
                TablePrinter::of_markdown()
            } else {
                TablePrinter::with_width(width)
            };
            write_lines(
                table.lay_out(&Vec::from_iter(all.iter().map(|field| line(field, rows)))),
                &mut out,
            );
        }
    }
    out
}
