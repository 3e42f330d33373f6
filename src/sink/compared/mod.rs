//! What `compare` writes: a JSON line for each key or one report for people, and a picture of both fronts.

mod amounts;
mod report;

use std::collections::BTreeMap;

use self::report::Report;
use super::describe::{Describer, float_text};
use super::destination::{Destination, Halt, Target, Written};
use super::plot::chart::{Chart, clipped};
use super::plot::svg::draw;
use super::print::jsonl::{identity, key_field, object, write_object};
use super::print::table::write_lines;
use super::settings::OutputFormat;
use crate::model::{Datum, Error, ErrorKind, Preview, Ranked, Row, RowRank, grouped};
use crate::query::results::comparison::Comparison;
use crate::query::results::measures::Measures;
use crate::source::files::input::extension;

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

impl Compared {
    pub fn findings(&self, measures: &Measures) -> Result<Findings, Error> {
        let (settings, mut findings) = (&self.describer.settings, Findings::default());
        let mut report = settings
            .format
            .is_some_and(OutputFormat::is_table)
            .then(|| Report::new(&self.describer));
        let mut keys: BTreeMap<&[u8], [Vec<&Row>; 2]> =
            settings.schema.key.is_none().then(Default::default).into_iter().collect();
        for (side, rows) in self.rows.iter().enumerate() {
            rows.iter().for_each(|row| keys.entry(row.key()).or_default()[side].push(row));
        }

        for (key, [old, new]) in &keys {
            let comparison = Comparison::new(measures, [old, new]);
            findings.lost += comparison.uncovered[0].len() as u64;
            // The verdict does not depend on the hypervolumes, so hitting a limit here is only a warning.
            let mut volumes = || match comparison.hypervolumes(&settings.interrupt) {
                Err(error) if error.kind() == ErrorKind::Limit => {
                    findings.warnings.push(error.to_string());
                    Ok(None)
                }
                other => other.map(Some),
            };
            if let Some(report) = &mut report {
                report.add(key, &comparison);
                if settings.schema.key.is_none() && old.len().max(new.len()) > 1 {
                    report.add_indicators(volumes()?, comparison.distances());
                }
            } else {
                write_object(&self.json(key, &comparison, volumes()?), &mut findings.text);
                findings.subjects.push(object(key_field(key, &self.describer)).into_owned());
            }
        }
        write_lines(report.map_or(Vec::new(), Report::lines), &mut findings.text);
        Ok(findings)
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
        draw(&Chart::new(&preview, &[], 0, &self.describer), &self.describer, &fronts)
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
