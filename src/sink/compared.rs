//! What `compare` writes: a JSON line or a report for each key, and a picture of both fronts.

use std::collections::BTreeMap;

use bytesize::ByteSize;

use super::describe::{Describer, float_text};
use super::destination::{Destination, Halt, Target, Written};
use super::plot::axis::Axis;
use super::plot::chart::{Chart, clipped, key_name};
use super::plot::svg::draw;
use super::print::jsonl::{write_identity, write_key};
use super::print::table::{Line, NamedCells, TablePrinter, value_cells, write_lines};
use super::settings::OutputFormat;
use crate::model::{
    Error, ErrorKind, JsonObject, Measure, Preview, Ranked, Row, Standing, counted, grouped,
};
use crate::query::comparison::{Comparison, Nearest};
use crate::query::measures::Measures;
use crate::source::input::extension;

/// The most rows that a report lists as lost, and as gained.
const LISTED: usize = 40;

/// The skylines of the old input and the new.
pub struct Compared {
    /// It knows the layouts of both.
    pub describer: Describer,
    pub rows: [Vec<Row>; 2],
}

/// What has come of a comparison.
#[derive(Default)]
pub struct Findings {
    pub text: Vec<u8>,
    pub lost: u64,
    pub warnings: Vec<String>,
}

/// With six digits, for people.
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
        Measure::Bytes if size >= 1000.0 && axis.is_binary => {
            format!("{}{word}", ByteSize(size as u64).display().iec())
        }
        Measure::Bytes if size >= 1000.0 => {
            format!("{}{word}", ByteSize(size as u64).display().si())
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
            // The verdict does not depend on them.
            let volumes = match comparison.hypervolumes(&settings.interrupt) {
                Err(error) if error.kind() == ErrorKind::Limit => {
                    findings.warnings.push(error.to_string());
                    None
                }
                other => Some(other?),
            };
            findings.lost += comparison.uncovered[0].len() as u64;
            if settings.format.is_some_and(OutputFormat::is_table) {
                let gap = (position > 0 && settings.format == Some(OutputFormat::Table))
                    .then(String::new);
                write_lines(
                    gap.into_iter().chain(self.report(key, &comparison, volumes, &axes)),
                    &mut findings.text,
                );
            } else {
                self.write_json(key, &comparison, volumes, &mut findings.text);
            }
        }
        Ok(findings)
    }

    /// That of each preference, in the unit that either side gives it.
    fn axes(&self) -> Vec<Axis> {
        let rows = Vec::from_iter(self.rows.iter().flat_map(|rows| rows.iter().take(1000)));
        let preferences = self.describer.settings.schema.query.preferences.iter();
        preferences.map(|preference| Axis::read(preference, &rows, &self.describer).0).collect()
    }

    fn write_json(
        &self,
        key: &[u8],
        comparison: &Comparison,
        volumes: Option<[f64; 2]>,
        out: &mut Vec<u8>,
    ) {
        let (mut line, describer) = (JsonObject::new(out), &self.describer);
        write_key(key, describer, &mut line);
        line.text("verdict", comparison.verdict());
        for ((name, rows), side) in
            ["lost", "gained"].into_iter().zip(&comparison.uncovered).zip(&comparison.sides)
        {
            line.list(name, rows, |&row, out| {
                let mut object = JsonObject::new(out);
                write_identity(side.rows[row], describer, &mut object);
                describer.write_json(side.rows[row], object.member("row"));
                object.close();
            });
        }
        let texts = |floats: Option<[f64; 2]>| {
            [0, 1].map(|at| floats.map_or("null".to_owned(), |floats| float_text(floats[at] + 0.0)))
        };
        let ([old, new], [epsilon, igd_plus]) = (texts(volumes), texts(comparison.distances()));
        line.literal("hypervolume", format!("{{\"old\":{old},\"new\":{new}}}"));
        line.literal("epsilon", epsilon);
        line.literal("igd_plus", igd_plus);
        line.close();
        out.push(b'\n');
    }

    /// By how much the `new` row fails to cover the `old` one in these preferences.
    fn shortfall(
        comparison: &Comparison,
        [old, new]: [usize; 2],
        failures: &[usize],
        axes: &[Axis],
    ) -> String {
        let failure = |&at: &usize| {
            let (before, axis) = (comparison.costs(0, old)[at], &axes[at]);
            let size = comparison.costs(1, new)[at].minus(before);
            let percent = 100.0 * size / before.float().abs();
            match percent {
                _ if !size.is_finite() => format!("having no {}", axis.name),
                0.05..1e5 if !axis.time => {
                    format!("{} ({percent:.1}%) in {}", amount(size, axis), axis.name)
                }
                _ => format!("{} in {}", amount(size, axis), axis.name),
            }
        };
        failures.iter().map(failure).collect::<Vec<_>>().join(" and ")
    }

    fn report(
        &self,
        key: &[u8],
        comparison: &Comparison,
        volumes: Option<[f64; 2]>,
        axes: &[Axis],
    ) -> Vec<String> {
        let (describer, [old, new], [lost, gained]) =
            (&self.describer, &comparison.sides, &comparison.uncovered);
        let (table, id) =
            (TablePrinter::new(&describer.settings), |row: &Row| describer.id(row).into_owned());
        let nearest = Vec::from_iter(lost.iter().map(|&row| (row, comparison.nearest(row))));
        let subject =
            describer.settings.schema.key_name().map_or("The front".to_owned(), |by| {
                format!("The front of {by} {}", key_name(key))
            });
        let some =
            |rows: &[usize]| if rows.is_empty() { "none".to_owned() } else { grouped(rows.len()) };
        let verdict =
            comparison.verdict().replace("same", "the same").replace("mixed", "partly worse");
        let mut sentence = format!(
            "{subject} is {verdict}: of {}, it has lost {}, and it has gained {}.",
            counted(old.rows.len() as u64, "row"),
            some(lost),
            some(gained)
        );
        let found = nearest.iter().filter_map(|(row, nearest)| Some((*row, nearest.as_ref()?)));
        match found.rev().max_by(|a, b| a.1.0.total_cmp(&b.1.0)) {
            Some((row, (_, other, failures))) => {
                sentence += &format!(
                    " The greatest loss is {}, which {} misses by {}.",
                    id(old.rows[row]),
                    if id(old.rows[row]) == id(new.rows[*other]) {
                        "its new row".to_owned()
                    } else {
                        id(new.rows[*other])
                    },
                    Compared::shortfall(comparison, [row, *other], failures, axes)
                )
            }
            None if !lost.is_empty() => sentence += " The new one is empty.",
            None => {}
        }
        let beside = |(row, nearest): &(usize, Option<Nearest>)| {
            let mut cells: NamedCells = vec![("lost".into(), id(old.rows[*row]))];
            cells.extend(value_cells(old.rows[*row], describer));
            if let Some((_, other, failures)) = nearest {
                cells.push(("nearest".into(), id(new.rows[*other])));
                cells.extend(value_cells(new.rows[*other], describer));
                cells.push((
                    "fails by".into(),
                    Compared::shortfall(comparison, [*row, *other], failures, axes),
                ));
            }
            Line::new(cells, usize::MAX)
        };
        let alone = |&row: &usize| {
            Line::new(
                [vec![("gained".into(), id(new.rows[row]))], value_cells(new.rows[row], describer)]
                    .concat(),
                usize::MAX,
            )
        };
        let more = |rows: &[usize]| {
            (rows.len() > LISTED).then(|| {
                table.sentence(&format!(
                    "And {} more, which --to jsonl lists.",
                    grouped(rows.len() - LISTED)
                ))
            })
        };
        let mut lines = vec![table.sentence(&sentence)];
        lines.extend(
            table
                .whole(&Vec::from_iter(nearest.iter().take(LISTED).map(beside)))
                .into_iter()
                .chain(more(lost)),
        );
        lines.extend(
            table
                .whole(&Vec::from_iter(gained.iter().take(LISTED).map(alone)))
                .into_iter()
                .chain(more(gained)),
        );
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
        let mut rows = Vec::from_iter(self.rows.iter().zip([2, 1]).flat_map(|(rows, layer)| {
            rows.iter().map(move |row| (row, Standing::in_layer(layer)))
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

    /// Writes `text` to the job's output, and the picture if one is wanted.
    pub fn write(&self, text: Vec<u8>, names: &[String]) -> Result<(), Error> {
        let settings = &self.describer.settings;
        let picture = settings.plot.as_ref().map(|file| {
            let page = if extension(&file.path) == "html" { "<!doctype html>\n<meta charset=\"utf-8\">\n<meta name=\"color-scheme\" content=\"light dark\">\n<title>skystream</title>\n" } else { "" };
            (Target::File(file.clone()), (page.to_owned() + &self.picture(names)).into_bytes(), false)
        });
        for (target, bytes, is_array) in
            [(settings.target.clone(), text, settings.is_array)].into_iter().chain(picture)
        {
            let mut out = Destination::open(&target, Written::default())?;
            (out.buffer, out.is_array) = (bytes, is_array);
            if let Err(Halt::Failed(error)) = out.finish() {
                out.discard();
                return Err(error);
            }
        }
        Ok(())
    }
}
