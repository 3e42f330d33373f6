//! What `compare` writes: a JSON line or a report for each key, and a picture of both fronts.

use std::collections::BTreeMap;

use bytesize::ByteSize;

use super::describe::{Describer, float_text};
use super::destination::{Destination, Halt, Target, Written};
use super::plot::axis::Axis;
use super::plot::chart::{Chart, clipped, key_name};
use super::plot::svg::draw;
use super::print::jsonl::{identity, key_field, object, write_object};
use super::print::table::{Line, TablePrinter, value_cells, write_lines};
use super::settings::OutputFormat;
use crate::model::{
    Datum, Error, ErrorKind, Measure, Preview, Ranked, Row, RowRank, counted, grouped,
};
use crate::query::results::comparison::{Comparison, Nearest};
use crate::query::results::measures::Measures;
use crate::source::files::input::extension;

/// The most rows that a report lists as lost, and as gained.
const LISTED: usize = 40;
const PAGE_START: &str = "<!doctype html>\n<meta charset=\"utf-8\">\n<meta name=\"color-scheme\" content=\"light dark\">\n<title>skystream</title>\n";

/// The two skylines that `compare` compares: `rows[0]` is the old, and `rows[1]` the new.
pub struct Compared {
    /// Knows the layouts of both inputs.
    pub describer: Describer,
    pub rows: [Vec<Row>; 2],
}

/// The outcome of a comparison, ready to write.
#[derive(Default)]
pub struct Findings {
    pub text: Vec<u8>,
    /// For each JSON line of `text`, an object with the line's key, to pass to `Channel::announce`.
    pub subjects: Vec<Datum<'static>>,
    pub lost: u64,
    pub warnings: Vec<String>,
}

/// Formats a number with at most six significant digits.
fn brief(number: f64) -> String {
    let rounded: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    if rounded == 0.0 || (1e-5..1e15).contains(&rounded.abs()) {
        (rounded + 0.0).to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// A difference in the units of an `axis`.
fn amount(size: f64, axis: &Axis) -> String {
    let word = &axis.unit.word;
    match axis.unit.measure {
        Measure::Bytes if size >= 1000.0 => {
            let size = ByteSize(size as u64).display();
            format!("{}{word}", if axis.is_binary { size.iec() } else { size.si() })
        }
        Measure::Bytes => format!("{} B{word}", brief(size)),
        Measure::Seconds => {
            let (unit, name) = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")]
                .into_iter()
                .find(|&(unit, _)| size >= unit * 0.999_999)
                .unwrap_or((1e-9, "ns"));
            format!("{} {name}{word}", brief(size / unit))
        }
        Measure::Number if axis.time => format!("{} s", brief(size)),
        Measure::Number if word == "%" => format!("{} points", brief(size)),
        Measure::Number if word.starts_with(['$', '€', '£', '¥']) => {
            format!("{word}{}", brief(size))
        }
        Measure::Number => format!("{} {word}", brief(size)).trim_end().to_owned(),
    }
}

/// By how much the `nearest` new row fails to cover the `lost` row.
fn shortfall(comparison: &Comparison, lost: usize, nearest: &Nearest, axes: &[Axis]) -> String {
    let (_, new, failures) = nearest;
    let failure = |&at: &usize| {
        let (before, axis) = (comparison.costs(0, lost)[at], &axes[at]);
        let size = comparison.costs(1, *new)[at].minus(before);
        let percent = 100.0 * size / before.float().abs();
        let share = match percent {
            _ if !size.is_finite() => return format!("having no {}", axis.name),
            0.05..1e5 if !axis.time => format!(" ({percent:.1}%)"),
            _ => String::new(),
        };
        format!("{}{share} in {}", amount(size, axis), axis.name)
    };
    failures.iter().map(failure).collect::<Vec<_>>().join(" and ")
}

impl Compared {
    pub fn findings(&self, measures: &Measures) -> Result<Findings, Error> {
        let (settings, mut findings, axes) =
            (&self.describer.settings, Findings::default(), self.axes());
        let mut keys: BTreeMap<&[u8], [Vec<&Row>; 2]> =
            settings.schema.key.is_none().then(Default::default).into_iter().collect();
        for (side, rows) in self.rows.iter().enumerate() {
            rows.iter().for_each(|row| keys.entry(row.key()).or_default()[side].push(row));
        }

        for (position, (key, [old, new])) in keys.iter().enumerate() {
            let comparison = Comparison::new(measures, [old, new]);
            // The verdict does not depend on the hypervolumes, so hitting a limit here is only a warning.
            let volumes = match comparison.hypervolumes(&settings.interrupt) {
                Err(error) if error.kind() == ErrorKind::Limit => {
                    findings.warnings.push(error.to_string());
                    None
                }
                other => Some(other?),
            };
            findings.lost += comparison.uncovered[0].len() as u64;
            if settings.format.is_some_and(OutputFormat::is_table) {
                if position > 0 && settings.format == Some(OutputFormat::Table) {
                    findings.text.push(b'\n');
                }
                write_lines(self.report(key, &comparison, volumes, &axes), &mut findings.text);
            } else {
                write_object(&self.json(key, &comparison, volumes), &mut findings.text);
                findings.subjects.push(object(key_field(key, &self.describer)).into_owned());
            }
        }
        Ok(findings)
    }

    /// The axis of each preference. Its unit is read off the first 1,000 rows of each side.
    fn axes(&self) -> Vec<Axis> {
        let rows = Vec::from_iter(self.rows.iter().flat_map(|rows| rows.iter().take(1000)));
        let preferences = self.describer.schema().query.preferences.iter();
        preferences.map(|preference| Axis::read(preference, &rows, &self.describer).0).collect()
    }

    fn json<'a>(
        &'a self,
        key: &'a [u8],
        comparison: &Comparison<'a>,
        volumes: Option<[f64; 2]>,
    ) -> Datum<'a> {
        let describer = &self.describer;
        let [lost, gained] = [0, 1].map(|side| {
            let rows = comparison.uncovered[side].iter().map(|&at| comparison.sides[side].rows[at]);
            let fields =
                |row| identity(row, describer).into_iter().chain([("row", describer.record(row))]);
            Datum::List(rows.map(fields).map(object).collect())
        });
        let number = |float: f64| Datum::Decimal(float_text(float + 0.0).into());
        let numbers =
            |floats: Option<[f64; 2]>| floats.map(|both| both.map(number)).unwrap_or_default();
        let ([old, new], [epsilon, igd_plus]) = (numbers(volumes), numbers(comparison.distances()));
        object(key_field(key, describer).into_iter().chain([
            ("verdict", Datum::Text(comparison.verdict().into())),
            ("lost", lost),
            ("gained", gained),
            ("hypervolume", object([("old", old), ("new", new)])),
            ("epsilon", epsilon),
            ("igd_plus", igd_plus),
        ]))
    }

    fn report(
        &self,
        key: &[u8],
        comparison: &Comparison,
        volumes: Option<[f64; 2]>,
        axes: &[Axis],
    ) -> Vec<String> {
        let (describer, table) = (&self.describer, TablePrinter::new(&self.describer.settings));
        let ([old, new], [lost, gained]) = (&comparison.sides, &comparison.uncovered);
        let nearest = Vec::from_iter(lost.iter().map(|&row| (row, comparison.nearest(row))));
        let of_key = describer.schema().key_name().map(|by| format!(" of {by} {}", key_name(key)));
        let verdict =
            comparison.verdict().replace("same", "the same").replace("mixed", "partly worse");
        let some =
            |rows: &[usize]| if rows.is_empty() { "none".to_owned() } else { grouped(rows.len()) };
        let mut sentence = format!(
            "The front{} is {verdict}: of {}, it has lost {}, and it has gained {}.",
            of_key.unwrap_or_default(),
            counted(old.rows.len() as u64, "row"),
            some(lost),
            some(gained)
        );
        let found = nearest.iter().filter_map(|(row, nearest)| Some((*row, nearest.as_ref()?)));
        if let Some((row, nearest)) = found.rev().max_by(|a, b| a.1.0.total_cmp(&b.1.0)) {
            let (loss, other) = (describer.id(old.rows[row]), describer.id(new.rows[nearest.1]));
            let other = if other == loss { "its new row" } else { &other };
            let margin = shortfall(comparison, row, nearest, axes);
            sentence += &format!(" The greatest loss is {loss}, which {other} misses by {margin}.");
        } else if !lost.is_empty() {
            sentence += " The new one is empty.";
        }
        let cells = |heading: &str, row: &Row| {
            [vec![(heading.into(), describer.id(row).into())], value_cells(row, describer)].concat()
        };
        let losses = nearest.iter().take(LISTED).map(|(row, nearest)| {
            let mut line = cells("lost", old.rows[*row]);
            if let Some(nearest) = nearest {
                line.extend(cells("nearest", new.rows[nearest.1]));
                line.push(("fails by".into(), shortfall(comparison, *row, nearest, axes)));
            }
            Line::new(line)
        });
        let gains =
            gained.iter().take(LISTED).map(|&row| Line::new(cells("gained", new.rows[row])));
        let mut lines = vec![table.sentence(&sentence)];
        for (listed, all) in [(Vec::from_iter(losses), lost), (Vec::from_iter(gains), gained)] {
            lines.extend(table.whole(&listed));
            if all.len() > LISTED {
                let more = grouped(all.len() - LISTED);
                lines.push(table.sentence(&format!("And {more} more, which --to jsonl lists.")));
            }
        }
        let volumes = volumes.map(|[old, new]| {
            format!("The hypervolume was {}, and is {}.", brief(old), brief(new))
        });
        let distances = comparison.distances().map(|[epsilon, igd_plus]| {
            format!("Epsilon is {}, and IGD+ {}.", brief(epsilon), brief(igd_plus))
        });
        lines.push(table.sentence(&Vec::from_iter(volumes.into_iter().chain(distances)).join(" ")));
        lines
    }

    /// Both fronts in one picture, under the `names` of their inputs.
    fn picture(&self, names: &[String]) -> String {
        let mut rows =
            Vec::from_iter(self.rows.iter().zip([2, 1]).flat_map(|(rows, layer)| {
                rows.iter().map(move |row| (row, RowRank::in_layer(layer)))
            }));
        rows.sort_by_key(|(row, _)| row.key());
        let mut preview = Preview::new(true);
        rows.chunk_by(|a, b| a.0.key() == b.0.key()).for_each(|rows| preview.add(rows.to_vec()));
        preview.trim();
        let preview = Preview::union([&preview].into_iter());
        let fronts = [(1, "new"), (0, "old")].map(|(side, age)| {
            format!("{age}: {} ({})", clipped(&names[side], 40), grouped(self.rows[side].len()))
        });
        draw(&Chart::new(&preview, &[], &self.describer), &self.describer, &fronts)
    }

    /// Writes the `findings` to the job's output, and the picture if one is wanted.
    pub fn write(&self, findings: Findings, names: &[String]) -> Result<(), Error> {
        let settings = &self.describer.settings;
        let mut out = Destination::open(&settings.target, Written::default())?;
        findings.subjects.iter().for_each(|subject| out.announce(subject));
        out.is_array = settings.is_array;
        write_whole(out, findings.text)?;
        let Some(file) = &settings.plot else { return Ok(()) };
        let page = if extension(&file.path) == "html" { PAGE_START } else { "" };
        let out = Destination::open(&Target::File(file.clone()), Written::default())?;
        write_whole(out, (page.to_owned() + &self.picture(names)).into_bytes())
    }
}

fn write_whole(mut out: Destination, bytes: Vec<u8>) -> Result<(), Error> {
    out.buffer = bytes;
    let Err(Halt::Failed(error)) = out.finish() else { return Ok(()) };
    out.discard();
    Err(error)
}
