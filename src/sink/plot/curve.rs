//! The hypervolume over time, or along a field: a line for each key.
//!
//! With `--along` and a key of several parts, the last part names a run, as the seed does in `--by algorithm,seed`.
//! The runs of each algorithm are then drawn as their median, in a band from the lower to the upper quartile.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::axis::Axis;
use super::canvas::Canvas;
use super::chart::{clipped, key_name};
use super::panel::{COLOURS, GREY};
use super::scale::Scale;
use super::svg::{WIDTH, key_to_colours};
use crate::model::{counted, key_parts};
use crate::sink::describe::Describer;
use crate::sink::entry::Label;

/// `KEYS` is the most curves that are kept. A curve is thinned when it reaches `POINTS` points.
const KEYS: usize = 24;
const POINTS: usize = 4000;
/// The most places at which the quartiles of runs are computed.
const BAND_POINTS: usize = 800;
const HEIGHT: f64 = 480.0;

/// Pairs of a report's [place](Label::place) and its hypervolume.
type Points = Vec<(f64, f64)>;

/// The points of each key. Checkpoints store `lines`. The other fields are filled only when a job ends.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Curves {
    lines: BTreeMap<String, Points>,
    /// For each name that is drawn as a band: its runs, by the last part of their keys.
    #[serde(skip)]
    bands: BTreeMap<String, BTreeMap<Vec<u8>, Points>>,
    #[serde(skip)]
    is_along_time: bool,
}

fn push(points: &mut Points, point: (f64, f64)) {
    points.push(point);
    if points.len() == POINTS {
        // Drop points that are too close to tell apart. About half of `POINTS` remain at most.
        let least = (point.0 - points[0].0) * 2.0 / POINTS as f64;
        points.dedup_by(|later, kept| later.0 - kept.0 <= least);
        points.push(point);
    }
}

/// The lower quartile, the median and the upper quartile of `runs`, at each place where any run has a point. A run
/// has the volume 0 before its first point, and keeps its last volume after its end.
fn quartiles<'a>(runs: impl Iterator<Item = &'a Points> + Clone) -> [Points; 3] {
    let mut places = Vec::from_iter(runs.clone().flatten().map(|&(at, _)| at));
    places.sort_by(f64::total_cmp);
    places.dedup();
    let (last, mut curves) = (places.len() - 1, [const { Points::new() }; 3]);
    for at in
        (0..last).step_by(places.len().div_ceil(BAND_POINTS)).chain([last]).map(|at| places[at])
    {
        let volume = |run: &Points| {
            run[..run.partition_point(|point| point.0 <= at)].last().map_or(0.0, |point| point.1)
        };
        let mut volumes = Vec::from_iter(runs.clone().map(volume));
        volumes.sort_by(f64::total_cmp);
        for (curve, share) in curves.iter_mut().zip([0.25, 0.5, 0.75]) {
            let rank = share * (volumes.len() - 1) as f64;
            let (below, above) = (volumes[rank as usize], volumes[rank.ceil() as usize]);
            curve.push((at, below + (above - below) * rank.fract()));
        }
    }
    curves
}

impl Curves {
    /// Adds the report `at`.
    pub fn add(&mut self, key: &[u8], at: &Label, volume: f64, is_along: bool) {
        let point = (at.place(), volume);
        if volume >= 1e300 || !point.0.is_finite() {
            return;
        }
        self.is_along_time = is_along && at.is_time;
        let mut parts = Vec::from_iter(key_parts(key).into_iter().flatten());
        if is_along && let Some(run) = parts.pop() {
            let name = Vec::from_iter(parts.iter().map(|part| key_name(part))).join(", ");
            if self.bands.len() < KEYS || self.bands.contains_key(&name) {
                push(self.bands.entry(name).or_default().entry(run).or_default(), point);
            }
        } else if self.lines.len() < KEYS || self.lines.contains_key(&key_name(key)) {
            push(self.lines.entry(key_name(key)).or_default(), point);
        }
    }

    /// Draws the curves as an SVG document.
    pub fn draw(&self, describer: &Describer) -> String {
        let (settings, mut canvas) = (&describer.settings, Canvas::in_either_scheme());
        let bands = Vec::from_iter(self.bands.values().map(|runs| quartiles(runs.values())));
        let all = self.lines.values().chain(bands.iter().flatten());
        let (places, volumes): (Vec<f64>, Vec<f64>) = all.flatten().copied().unzip();
        let (clock, is_time) = match &settings.schema.selection.along {
            Some(field) => (clipped(&field.name, 60), self.is_along_time),
            None => (if settings.timed { "time" } else { "rows read" }.to_owned(), settings.timed),
        };
        let across = Scale::new(&Axis::plain(is_time, describer), &places, false);
        let up = Scale::new(&Axis::plain(false, describer), &volumes, false);
        let (left, top, right, bottom) = (90.0, 90.0, WIDTH - 30.0, HEIGHT - 56.0);
        let x = |at| left + (right - left) * across.share(Some(at));
        let y = |volume| bottom - (bottom - top) * up.share(Some(volume));
        canvas.text((20.0, 30.0), "start", "title", &clipped(&settings.title, 85));
        let name = if settings.normalizes { "normalized hypervolume" } else { "hypervolume" };
        canvas.text((20.0, top - 10.0), "start", "", &format!("{name}  (better ↑)"));
        canvas.text((WIDTH / 2.0 + 30.0, HEIGHT - 16.0), "middle", "", &clock);
        for (tick, label) in &across.ticks {
            canvas.line("grid", (x(*tick), top), (x(*tick), bottom));
            canvas.text((x(*tick), bottom + 16.0), "middle", "faint", label);
        }
        for (tick, label) in &up.ticks {
            canvas.line("grid", (left, y(*tick)), (right, y(*tick)));
            canvas.text((left - 7.0, y(*tick) + 4.0), "end", "faint", &clipped(label, 12));
        }
        canvas.line("axis", (left, top), (left, bottom));
        canvas.line("axis", (left, bottom), (right, bottom));
        let end = x(places.iter().copied().fold(f64::MIN, f64::max));
        // A volume holds until the next report.
        let step = |&(at, volume): &(f64, f64)| format!("H{:.1}V{:.1}", x(at), y(volume));
        let stairs = |points: &Points| {
            let steps: String = points.iter().map(step).collect();
            format!("M{:.1} {:.1}{steps}H{end:.1}", x(points[0].0), y(points[0].1))
        };
        for (position, [low, _, high]) in bands.iter().enumerate() {
            let back = |&(at, volume): &(f64, f64)| format!("V{:.1}H{:.1}", y(volume), x(at));
            let outline = stairs(high) + &String::from_iter(low.iter().rev().map(back));
            let colour = COLOURS.get(position).unwrap_or(&GREY);
            canvas.add(format!(
                r#"<path class="band" d="{outline}Z" style="fill:{colour}" fill-opacity=".2"/>"#
            ));
        }
        let medians = bands.iter().map(|[_, median, _]| median);
        for (position, points) in self.lines.values().chain(medians).enumerate() {
            let path = stairs(points);
            let colour = COLOURS.get(position).unwrap_or(&GREY);
            let last = y(points[points.len() - 1].1);
            canvas.add(format!(r#"<path d="{path}" stroke="{colour}" stroke-width="2"/>"#));
            canvas
                .add(format!(r#"<circle cx="{end:.1}" cy="{last:.1}" r="3.5" fill="{colour}"/>"#));
        }
        self.draw_legend(&mut canvas, describer);
        canvas.document(WIDTH, HEIGHT)
    }

    /// Names the colours, and says what a band is.
    fn draw_legend(&self, canvas: &mut Canvas, describer: &Describer) {
        let Some(key) = &describer.settings.schema.key else { return };
        let mut names = Vec::from_iter(self.lines.keys().map(|name| clipped(name, 14)));
        for (name, runs) in &self.bands {
            let runs = counted(runs.len() as u64, "run");
            names.push(match self.bands.len() {
                ..=4 => format!("{} ({runs})", clipped(name, 14)),
                _ => clipped(name, 14),
            });
        }
        let others = if names.len() == KEYS { "some of the others" } else { "the others" };
        let others = (names.len() > COLOURS.len()).then(|| (others.to_owned(), GREY));
        key_to_colours(canvas, names.into_iter().zip(COLOURS).chain(others));
        if let (false, Some(run)) = (self.bands.is_empty(), key.texts.last()) {
            let note = format!(
                "line: the median over {}; band: the middle half of the runs",
                clipped(run, 24)
            );
            canvas.text((WIDTH - 30.0, 80.0), "end", "faint", &note);
        }
    }
}
