//! Draws a chart: a staircase for two preferences, and parallel coordinates for any other number.

use std::collections::BTreeMap;

use super::chart::{Axis, Better, Chart, Point};
use super::scale::Scale;
use crate::model::{grouped, inert};

const WIDTH: f64 = 860.0;
const HEIGHT: f64 = 540.0;
const LEFT: f64 = 110.0;
const RIGHT: f64 = WIDTH - 50.0;
const TOP: f64 = 90.0;
const BOTTOM: f64 = HEIGHT - 70.0;

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [&str; 7] =
    ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6d31"];

const STYLE: &str = "text{font:13px sans-serif;fill:#333;paint-order:stroke;stroke:#fff;stroke-width:3}.title{font-size:16px;font-weight:bold}.faint{fill:#666;font-size:12px}\
                     .grid{stroke:#e6e6e6}.axis{stroke:#888}.loser{fill:#b4b4b4;fill-opacity:.55}path{fill:none}";

/// Up to this many winners are labelled with their ids.
const LABELLED: usize = 15;

struct Canvas<'a> {
    chart: &'a Chart,
    scales: &'a [Scale],
    /// The keys, where they rather than layers decide the colours.
    keys: Vec<&'a str>,
    elements: Vec<String>,
}

/// The chart as an SVG document.
pub fn draw(chart: &Chart, title: &str) -> String {
    let scale = |(index, axis): (usize, _)| {
        let points = chart.points.iter().chain(&chart.sample);
        Scale::new(axis, points.filter_map(move |point| point.at[index]))
    };
    let scales: Vec<Scale> = chart.axes.iter().enumerate().map(scale).collect();
    let mut keys: Vec<&str> = chart.points.iter().map(|point| point.key.as_str()).collect();
    keys.sort_unstable();
    keys.dedup();
    if keys.len() < 2 || chart.points.iter().any(|point| point.layer > 1) {
        keys.clear();
    }
    let mut canvas = Canvas { chart, scales: &scales, keys, elements: Vec::new() };
    canvas.text(20.0, 30.0, "start", "title", &clipped(title, 95));
    canvas.legend();
    match chart.axes.len() {
        2 => canvas.scatter(),
        _ => canvas.parallel(),
    }
    let opening = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}">"#
    );
    format!(
        "{opening}\n<style>{STYLE}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}\n</svg>\n",
        canvas.elements.join("\n")
    )
}

impl Canvas<'_> {
    fn colour(&self, point: &Point) -> &'static str {
        let key = self.keys.binary_search(&point.key.as_str());
        COLOURS[key.unwrap_or(point.layer as usize - 1) % COLOURS.len()]
    }

    /// Where a value lies along an axis, from 0 to 1. A missing one lies at the worse end.
    fn share(&self, axis: usize, value: Option<f64>) -> f64 {
        let worst = if self.chart.axes[axis].better == Better::Higher { 0.0 } else { 1.0 };
        value.map_or(worst, |value| self.scales[axis].position(value))
    }

    fn x(&self, value: Option<f64>) -> f64 {
        LEFT + (RIGHT - LEFT) * self.share(0, value)
    }

    fn y(&self, axis: usize, value: Option<f64>) -> f64 {
        BOTTOM - (BOTTOM - TOP) * self.share(axis, value)
    }

    fn place(&self, point: &Point) -> (f64, f64) {
        (self.x(point.at[0]), self.y(1, point.at[1]))
    }

    fn text(&mut self, x: f64, y: f64, anchor: &str, class: &str, text: &str) {
        self.elements.push(format!(
            r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" class="{class}">{}</text>"#,
            escaped(text)
        ));
    }

    fn line(&mut self, class: &str, (x1, y1): (f64, f64), (x2, y2): (f64, f64)) {
        self.elements.push(format!(
            r#"<line x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}" class="{class}"/>"#
        ));
    }

    fn legend(&mut self) {
        let chart = self.chart;
        let layers = chart.points.iter().map(|point| point.layer).max().unwrap_or(1) as usize;
        let key_name = |key: &&str| clipped(if key.is_empty() { "no key" } else { key }, 10);
        let mut names: Vec<String> = match (self.keys.len(), layers) {
            (0, 1) => vec![format!("result ({})", grouped(chart.total))],
            (0, _) => (1..=layers).map(|layer| format!("layer {layer}")).collect(),
            _ => self.keys.iter().map(key_name).collect(),
        };
        if names.len() > COLOURS.len() {
            names.truncate(COLOURS.len());
            names[COLOURS.len() - 1] += " …";
        }
        let others =
            (!chart.sample.is_empty()).then(|| ("sample of the others".to_owned(), "#b4b4b4"));
        let mut x = 26.0;
        for (name, colour) in names.into_iter().zip(COLOURS).chain(others) {
            self.elements.push(format!(r#"<circle cx="{x:.1}" cy="50" r="4.5" fill="{colour}"/>"#));
            self.text(x + 9.0, 54.0, "start", "faint", &name);
            x += 30.0 + 6.5 * name.chars().count() as f64;
        }
        if (chart.points.len() as u64) < chart.total {
            let (shown, total) = (grouped(chart.points.len()), grouped(chart.total));
            let note = format!("the first {shown} of {total} rows");
            self.text(WIDTH - 20.0, HEIGHT - 8.0, "end", "faint", &note);
        }
    }

    fn scatter(&mut self) {
        let Canvas { chart, scales, .. } = *self;
        for (tick, label) in &scales[0].ticks {
            let x = self.x(Some(*tick));
            self.line("grid", (x, TOP), (x, BOTTOM));
            self.text(x, BOTTOM + 20.0, "middle", "faint", &clipped(label, 20));
        }
        for (tick, label) in &scales[1].ticks {
            let y = self.y(1, Some(*tick));
            self.line("grid", (LEFT, y), (RIGHT, y));
            self.text(LEFT - 8.0, y + 4.0, "end", "faint", &clipped(label, 15));
        }
        self.line("axis", (LEFT, BOTTOM), (RIGHT, BOTTOM));
        self.line("axis", (LEFT, TOP), (LEFT, BOTTOM));
        let title = |axis: usize, arrows| {
            let name = clipped(&chart.axes[axis].name, 50);
            format!("{name}  ({})", direction(&chart.axes[axis], &scales[axis], arrows))
        };
        self.text((LEFT + RIGHT) / 2.0, HEIGHT - 22.0, "middle", "", &title(0, ["←", "→"]));
        self.text(20.0, TOP - 10.0, "start", "", &title(1, ["↓", "↑"]));

        for point in &chart.sample {
            let (x, y) = self.place(point);
            let circle = format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="2.2" class="loser"/>"#);
            self.elements.push(circle);
        }
        let mut fronts: BTreeMap<(u32, &str), Vec<&Point>> = BTreeMap::new();
        for point in &chart.points {
            fronts.entry((point.layer, &point.key)).or_default().push(point);
        }
        for front in fronts.values().take(COLOURS.len()).filter(|_| chart.pareto) {
            self.staircase(front);
        }
        let is_labelled = chart.points.iter().filter(|point| point.layer == 1).count() <= LABELLED;
        for point in chart.points.iter().rev() {
            let (x, y) = self.place(point);
            let radius = if point.layer == 1 { 4.5 } else { 3.0 };
            self.elements.push(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" fill="{}"><title>{}</title></circle>"#, self.colour(point), escaped(&point.id)));
            if is_labelled && point.layer == 1 && point.id.chars().count() <= 10 {
                self.text(x + 6.0, y - 7.0, "start", "faint", &point.id);
            }
        }
    }

    /// Draws the edge of the region that `front` dominates.
    fn staircase(&mut self, front: &[&Point]) {
        let (x_sign, x_end) = match self.chart.axes[0].better {
            Better::Lower => (1.0, RIGHT),
            Better::Higher => (-1.0, LEFT),
            Better::Near(..) => return,
        };
        let (y_sign, y_start) = match self.chart.axes[1].better {
            Better::Lower => (-1.0, TOP),
            Better::Higher => (1.0, BOTTOM),
            Better::Near(..) => return,
        };
        let mut places: Vec<_> = front.iter().map(|point| self.place(point)).collect();
        places.sort_by(|a, b| (x_sign * a.0).total_cmp(&(x_sign * b.0)));
        let (mut path, mut best) = (format!("M{:.1} {y_start}", places[0].0), y_start);
        for (x, y) in places {
            if y_sign * y < y_sign * best {
                path += &format!("H{x:.1}V{y:.1}");
                best = y;
            }
        }
        let colour = self.colour(front[0]);
        self.elements
            .push(format!(r#"<path d="{path}H{x_end}" stroke="{colour}" stroke-width="1.5"/>"#));
    }

    fn parallel(&mut self) {
        let Canvas { chart, scales, .. } = *self;
        let count = chart.axes.len();
        let x = |axis: usize| match count {
            1 => WIDTH / 2.0,
            _ => LEFT + (RIGHT - LEFT - 50.0) * axis as f64 / (count - 1) as f64,
        };
        let path = |point: &Point| {
            let corner = |axis| format!("{:.1} {:.1}", x(axis), self.y(axis, point.at[axis]));
            let corners: Vec<String> = (0..count).map(corner).collect();
            format!("M{}{}", corners.join("L"), if count == 1 { "h40" } else { "" })
        };
        let opacity = (8.0 / (chart.points.len() as f64).sqrt()).clamp(0.1, 0.9);
        let loser = |path| format!(r##"<path d="{path}" stroke="#b4b4b4" stroke-opacity=".25"/>"##);
        let losers = chart.sample.iter().take(400).map(path).map(loser);
        let winner = |point: &Point| {
            let (path, colour, id) = (path(point), self.colour(point), escaped(&point.id));
            format!(
                r#"<path d="{path}" stroke="{colour}" stroke-width="1.5" stroke-opacity="{opacity:.2}"><title>{id}</title></path>"#
            )
        };
        let lines: Vec<String> = losers.chain(chart.points.iter().rev().map(winner)).collect();
        self.elements.extend(lines);
        for (index, axis) in chart.axes.iter().enumerate() {
            self.line("axis", (x(index), TOP), (x(index), BOTTOM));
            for (tick, label) in &scales[index].ticks {
                let y = self.y(index, Some(*tick));
                self.line("axis", (x(index) - 4.0, y), (x(index), y));
                self.text(x(index) - 7.0, y + 4.0, "end", "faint", &clipped(label, 15));
            }
            let name = clipped(&axis.name, (100 / count).max(4));
            self.text(x(index), BOTTOM + 24.0, "middle", "", &name);
            let direction = direction(axis, &scales[index], ["↓", "↑"]);
            self.text(x(index), BOTTOM + 42.0, "middle", "faint", &direction);
        }
    }
}

fn direction(axis: &Axis, scale: &Scale, [down, up]: [&str; 2]) -> String {
    let better = match axis.better {
        Better::Lower => format!("better {down}"),
        Better::Higher => format!("better {up}"),
        Better::Near(low, high) if low == high => format!("best at {}", low as f32),
        Better::Near(low, high) => format!("best {} to {}", low as f32, high as f32),
    };
    if scale.logarithmic { format!("{better}, log scale") } else { better }
}

fn clipped(text: &str, length: usize) -> String {
    if text.chars().count() > length {
        text.chars().take(length - 1).chain(['…']).collect()
    } else {
        text.to_owned()
    }
}

fn escaped(text: &str) -> String {
    let valid = inert(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    valid.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
