//! Draws rows in one frame: a staircase for two preferences, else parallel coordinates.

use super::axis::Better;
use super::canvas::{Area, Canvas, Place, escaped, width};
use super::chart::{Chart, Point, clipped, name};
use super::scale::Scale;
use crate::sink::describe::Describer;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, for the first layers.
pub const COLOURS: [&str; 6] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31"];

/// For whatever has no colour of its own.
pub const GREY: &str = "#aab1ba";

/// Colours from the best to the worst value of the first preference, for when there are too many lines to follow.
const RAMP: [&str; 6] = ["#3b2a8c", "#2a5fb0", "#1591ad", "#2fb47c", "#a5c13a", "#f0a41c"];

/// The most lines in parallel coordinates. More would merge into a solid block.
pub const MOST_LINES: usize = 600;
const OTHER_LINES: usize = 200;

/// How many rows are tried for a label.
const MOST_LABELS: usize = 40;

pub struct Panel<'a> {
    pub chart: &'a Chart<'a>,
    pub describer: &'a Describer,
    pub scales: &'a [Scale],
    pub area: Area,
    pub points: Vec<&'a Point<'a>>,
    pub others: Vec<&'a Point<'a>>,
}

impl Panel<'_> {
    /// Which way an axis gets better, given the arrows towards less and more.
    pub fn direction(&self, axis: usize, [down, up]: [&str; 2]) -> String {
        let better = match self.chart.axes[axis].better {
            Better::Lower => format!("better {down}"),
            Better::Higher => format!("better {up}"),
            Better::Near(low, high) if low == high => format!("best at {}", low as f32),
            Better::Near(low, high) => format!("best {} to {}", low as f32, high as f32),
        };
        if self.scales[axis].knee.is_some() { format!("{better}, log") } else { better }
    }

    /// Whether lines take their colour from the first preference.
    pub fn is_graded(&self) -> bool {
        self.chart.keys.len() == 1
            && self.points.len() > 12
            && self.points.iter().all(|point| point.layer == 1)
    }

    fn x(&self, value: Option<f64>) -> f64 {
        self.area.0 + (self.area.2 - self.area.0) * self.scales[0].share(value)
    }

    fn y(&self, axis: usize, value: Option<f64>) -> f64 {
        self.area.3 - (self.area.3 - self.area.1) * self.scales[axis].share(value)
    }

    fn place(&self, point: &Point) -> Place {
        (self.x(point.at[0]), self.y(1, point.at[1]))
    }

    fn name(&self, point: &Point) -> String {
        let name = name(point.row, &self.describer.details(point.row), self.describer);
        with_chance(clipped(&name, 22), point)
    }

    fn title(&self, point: &Point) -> String {
        escaped(&with_chance(self.describer.id(point.row).into(), point))
    }

    pub fn scatter(&self, canvas: &mut Canvas) {
        let Area(left, top, right, bottom) = self.area;
        let mut free_from = f64::MIN;
        for (tick, label) in &self.scales[0].ticks {
            let (x, label) = (self.x(Some(*tick)), clipped(label, 24));
            canvas.line("grid", (x, top), (x, bottom));
            if x - width(&label) / 2.0 > free_from {
                canvas.text((x, bottom + 16.0), "middle", "faint", &label);
                free_from = x + width(&label) / 2.0 + 6.0;
            }
        }
        for (tick, _) in &self.scales[1].ticks {
            let y = self.y(1, Some(*tick));
            canvas.line("grid", (left, y), (right, y));
        }
        self.upright_axis(canvas, 1, left);
        canvas.line("axis", (left, bottom), (right, bottom));
        for (x, y) in self.others.iter().map(|point| self.place(point)) {
            canvas.add(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="2" class="loser"/>"#));
        }
        (1..=COLOURS.len() as u32).for_each(|layer| self.staircase(canvas, layer));
        let size = (60.0 / (self.points.len() as f64).sqrt()).clamp(1.0, 4.5);
        for point in self.points.iter().rev() {
            let (x, y) = self.place(point);
            let radius = if point.layer == 1 { size } else { size * 0.7 };
            // The area of a dot grows with its chance.
            let radius =
                radius * point.chance.map_or(1.0, |chance| 0.4 + 1.3 * f64::from(chance).sqrt());
            let (colour, id) = (colour(point.layer), self.title(point));
            canvas.add(format!(
                r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius:.1}" fill="{colour}"><title>{id}</title></circle>"#
            ));
        }
        let places = self.points.iter().map(|point| self.place(point)).collect();
        let within = Area(left, top - 6.0, right + 10.0, bottom);
        self.labels(canvas, places, &[-17.0, 4.0, -6.5], within);
    }

    /// Labels the rows of the first layer at their `places`, and skips a label that would cover a point or another
    /// label. `drops` are the vertical offsets to try, in pixels from a point down to its label's top.
    fn labels(&self, canvas: &mut Canvas, places: Vec<Place>, drops: &[f64], within: Area) {
        let mut taken: Vec<Area> =
            places.iter().map(|&(x, y)| Area(x - 3.0, y - 3.0, x + 3.0, y + 3.0)).collect();
        let first = self.points.iter().zip(places).filter(|(point, _)| point.layer == 1);
        for (point, (x, y)) in first.take(MOST_LABELS) {
            let label = self.name(point);
            let wide = width(&label);
            let corners = drops.iter().flat_map(|&down| [(6.0, down), (-6.0 - wide, down)]);
            let mut areas = corners.map(|(across, down)| {
                Area(x + across, y + down, x + across + wide, y + down + 13.0)
            });
            let is_free =
                |area: &Area| within.holds(*area) && !taken.iter().any(|other| other.meets(*area));
            if let Some(area) = areas.find(is_free) {
                let (start, anchor) = if area.0 > x { (area.0, "start") } else { (area.2, "end") };
                canvas.text((start, area.3 - 3.0), anchor, "label", &label);
                taken.push(area);
            }
        }
    }

    /// Draws the edge of the region that a layer dominates.
    fn staircase(&self, canvas: &mut Canvas, layer: u32) {
        let Area(left, top, right, bottom) = self.area;
        let (x_sign, x_end) = match self.chart.axes[0].better {
            Better::Lower => (1.0, right),
            Better::Higher => (-1.0, left),
            Better::Near(..) => return,
        };
        let (y_sign, y_start) = match self.chart.axes[1].better {
            Better::Lower => (-1.0, top),
            Better::Higher => (1.0, bottom),
            Better::Near(..) => return,
        };
        let front = self.points.iter().filter(|point| point.layer == layer);
        let mut places: Vec<_> = front.map(|point| self.place(point)).collect();
        if places.is_empty() || !self.chart.pareto {
            return;
        }
        places.sort_by(|a, b| (x_sign * a.0).total_cmp(&(x_sign * b.0)));
        let (mut path, mut best) = (format!("M{:.1} {y_start:.1}", places[0].0), y_start);
        for (x, y) in places {
            if y_sign * y < y_sign * best {
                path += &format!("H{x:.1}V{y:.1}");
                best = y;
            }
        }
        let colour = colour(layer);
        canvas
            .add(format!(r#"<path d="{path}H{x_end:.1}" stroke="{colour}" stroke-width="1.5"/>"#));
    }

    /// Draws at most [`MOST_LINES`] rows.
    pub fn parallel(&self, canvas: &mut Canvas) {
        let (Area(left, top, right, bottom), count) = (self.area, self.chart.axes.len());
        let gap = (right - left - 90.0) / (count - 1).max(1) as f64;
        let x = |axis: usize| left + gap * if count == 1 { 0.5 } else { axis as f64 };
        let path = |point: &Point| {
            let corner = |axis| format!("{:.1} {:.1}", x(axis), self.y(axis, point.at[axis]));
            let corners: Vec<String> = (0..count).map(corner).collect();
            format!("M{}{}", corners.join("L"), if count == 1 { "h4" } else { "" })
        };
        for path in self.others.iter().take(OTHER_LINES).map(|point| path(point)) {
            canvas.add(format!(r#"<path d="{path}" stroke="{GREY}" stroke-opacity=".18"/>"#));
        }
        let points = &self.points[..self.points.len().min(MOST_LINES)];
        let opacity = (7.0 / (points.len() as f64).sqrt()).min(0.9);
        let is_graded = self.is_graded();
        for point in points.iter().rev() {
            let share = self.scales[0].share(point.at[0]);
            let worse =
                if self.chart.axes[0].better == Better::Higher { 1.0 - share } else { share };
            let graded = RAMP[((worse * RAMP.len() as f64) as usize).min(RAMP.len() - 1)];
            let colour = if is_graded { graded } else { colour(point.layer) };
            let (path, id) = (path(point), self.title(point));
            let width = point.chance.map_or(1.3, |chance| 0.5 + 3.0 * f64::from(chance));
            canvas.add(format!(
                r#"<path d="{path}" stroke="{colour}" stroke-width="{width:.1}" stroke-opacity="{opacity:.2}"><title>{id}</title></path>"#
            ));
        }
        for (index, axis) in self.chart.axes.iter().enumerate() {
            self.upright_axis(canvas, index, x(index));
            let name = clipped(&axis.name, ((gap / 8.0) as usize).clamp(4, 22));
            canvas.text((x(index), bottom + 18.0), "middle", "", &name);
            let direction = self.direction(index, ["↓", "↑"]);
            canvas.text((x(index), bottom + 33.0), "middle", "faint", &direction);
        }
        let last = count - 1;
        let ends = points.iter().map(|point| (x(last), self.y(last, point.at[last])));
        if points.len() <= MOST_LABELS {
            let within = Area(x(last), top - 6.0, right + 24.0, bottom);
            self.labels(canvas, ends.collect(), &[-6.5], within);
        }
    }

    fn upright_axis(&self, canvas: &mut Canvas, axis: usize, x: f64) {
        canvas.line("axis", (x, self.area.1), (x, self.area.3));
        for (tick, label) in &self.scales[axis].ticks {
            let y = self.y(axis, Some(*tick));
            canvas.line("axis", (x - 4.0, y), (x, y));
            // A date goes above its time.
            let mut label = &**label;
            if self.chart.axes[axis].time
                && let Some((day, time)) = label.split_once(' ')
            {
                canvas.text((x - 7.0, y - 8.0), "end", "faint", day);
                label = time;
            }
            canvas.text((x - 7.0, y + 4.0), "end", "faint", &clipped(label, 12));
        }
    }
}

fn with_chance(name: String, point: &Point) -> String {
    match point.chance {
        Some(chance) => format!("{name} ({})", chance.brief()),
        None => name,
    }
}

fn colour(layer: u32) -> &'static str {
    COLOURS[(layer as usize).clamp(1, COLOURS.len()) - 1]
}
