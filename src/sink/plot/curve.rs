//! The hypervolume over time, a line for each key.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::axis::Axis;
use super::canvas::Canvas;
use super::chart::{clipped, key_name};
use super::panel::{COLOURS, GREY};
use super::scale::Scale;
use super::svg::{WIDTH, key_to_colours};
use crate::sink::describe::Describer;
use crate::sink::entry::Label;

/// `KEYS` is the most curves that are kept. A curve is thinned when it reaches `POINTS` points.
const KEYS: usize = 24;
const POINTS: usize = 4000;
const HEIGHT: f64 = 480.0;

/// For each key, the points `(report, hypervolume)`. A report is given in Unix seconds or as a row count. Checkpoints
/// store this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Curves(BTreeMap<String, Vec<(f64, f64)>>);

impl Curves {
    /// Adds the report `at`.
    pub fn add(&mut self, key: &[u8], at: &Label, volume: f64) {
        let (name, place) = (key_name(key), at.value() as f64 / if at.is_time { 1e9 } else { 1.0 });
        if volume >= 1e300 || self.0.len() >= KEYS && !self.0.contains_key(&name) {
            return;
        }
        let points = self.0.entry(name).or_default();
        points.push((place, volume));
        if points.len() == POINTS {
            // Drop points that are too close to tell apart. About half of `POINTS` remain at most.
            let least = (place - points[0].0) * 2.0 / POINTS as f64;
            points.dedup_by(|later, kept| later.0 - kept.0 <= least);
            points.push((place, volume));
        }
    }

    /// Draws the curves as an SVG document.
    pub fn draw(&self, describer: &Describer) -> String {
        let (settings, mut canvas) = (&describer.settings, Canvas::in_either_scheme());
        let (places, volumes): (Vec<f64>, Vec<f64>) = self.0.values().flatten().copied().unzip();
        let across = Scale::new(&Axis::plain(settings.timed, describer), &places, false);
        let up = Scale::new(&Axis::plain(false, describer), &volumes, false);
        let (left, top, right, bottom) = (90.0, 90.0, WIDTH - 30.0, HEIGHT - 56.0);
        let x = |at| left + (right - left) * across.share(Some(at));
        let y = |volume| bottom - (bottom - top) * up.share(Some(volume));
        canvas.text((20.0, 30.0), "start", "title", &clipped(&settings.title, 85));
        canvas.text((20.0, top - 10.0), "start", "", "hypervolume  (better ↑)");
        let clock = if settings.timed { "time" } else { "rows read" };
        canvas.text((WIDTH / 2.0 + 30.0, HEIGHT - 16.0), "middle", "", clock);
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
        for (position, points) in self.0.values().enumerate() {
            // A volume holds until the next report.
            let step = |&(at, volume): &(f64, f64)| format!("H{:.1}V{:.1}", x(at), y(volume));
            let steps: String = points.iter().map(step).collect();
            let path = format!("M{:.1} {:.1}{steps}H{end:.1}", x(points[0].0), y(points[0].1));
            let colour = COLOURS.get(position).unwrap_or(&GREY);
            let last = y(points[points.len() - 1].1);
            canvas.add(format!(r#"<path d="{path}" stroke="{colour}" stroke-width="2"/>"#));
            canvas
                .add(format!(r#"<circle cx="{end:.1}" cy="{last:.1}" r="3.5" fill="{colour}"/>"#));
        }
        let mut names = Vec::new();
        if settings.schema.key.is_some() {
            names.extend(self.0.keys().map(|name| clipped(name, 14)).zip(COLOURS));
        }
        if self.0.len() > COLOURS.len() {
            let others = if self.0.len() == KEYS { "some of the others" } else { "the others" };
            names.push((others.to_owned(), GREY));
        }
        key_to_colours(&mut canvas, names.into_iter());
        canvas.document(WIDTH, HEIGHT)
    }
}
