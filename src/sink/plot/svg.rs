//! Lays a chart out as a picture: one panel, or one for each of the largest keys.

use super::canvas::{Area, Canvas, width};
use super::chart::{Chart, Point, clipped};
use super::panel::{COLOURS, GREY, MOST_LINES, Panel};
use crate::model::{counted, grouped};
use crate::sink::describe::Describer;

pub const WIDTH: f64 = 860.0;
const TOP: f64 = 90.0;

/// Draws the chart as an SVG document. `fronts` names the layers in the legend, as `compare` does; it is empty
/// otherwise.
pub fn draw(chart: &Chart, describer: &Describer, fronts: &[String]) -> String {
    let is_flat = chart.axes.len() == 2;
    let count = chart.keys.len().clamp(1, if is_flat { 6 } else { 4 });
    let columns = if count == 1 || chart.axes.len() > 4 { 1 } else { 2 + usize::from(count > 4) };
    let tall = if count <= 2 && columns == count { 420.0 } else { 270.0 };
    let (wide, height) =
        ((WIDTH - 30.0) / columns as f64, TOP + tall * count.div_ceil(columns) as f64 + 36.0);

    // The panels share their scales, so that they can be compared.
    let is_shown = |point: &&Point| count == 1 || point.key.is_some_and(|key| key < count);
    let shown: Vec<&Point> = chart.points.iter().chain(&chart.others).filter(is_shown).collect();
    let scale = |axis: usize| chart.scale(axis, &shown, chart.axes[axis].log);
    let scales: Vec<_> = (0..chart.axes.len()).map(scale).collect();

    let mut canvas = if fronts.is_empty() { Canvas::default() } else { Canvas::in_either_scheme() };
    let (mut notes, mut drawn) = (Vec::new(), 0);
    canvas.text((20.0, 30.0), "start", "title", &clipped(&describer.settings.title, 85));
    if fronts.is_empty() {
        legend(&mut canvas, chart, describer.settings.has_near_rows)
    } else {
        key_to_colours(&mut canvas, fronts.iter().cloned().zip(COLOURS))
    }
    for key in 0..count {
        let (left, top) = (wide * (key % columns) as f64, TOP + tall * (key / columns) as f64);
        let of_key = shown.iter().copied().filter(|point| count == 1 || point.key == Some(key));
        let (points, others) = of_key.partition(|point| point.layer > 0);
        let heading = describer.schema().key_name().zip(chart.keys.get(key));
        let top_edge = top + if heading.is_some() { 22.0 } else { 0.0 };
        let inset = if count == 1 { 90.0 } else { 76.0 };
        let bottom_edge = top + tall - if is_flat { 28.0 } else { 44.0 };
        let area = Area(left + inset, top_edge, left + wide, bottom_edge);
        let panel = Panel { chart, describer, scales: &scales, area, points, others };
        if let Some((by, key)) = heading {
            let name = clipped(&format!("{by} {}", key.name), (wide / 14.0) as usize);
            canvas.text((area.0, top + 12.0), "start", "key", &name);
            canvas.text((area.2, top + 12.0), "end", "faint", &counted(key.rows, "row"));
        }
        if is_flat {
            panel.scatter(&mut canvas);
            drawn += panel.points.len();
        } else {
            panel.parallel(&mut canvas);
            drawn += panel.points.len().min(MOST_LINES);
        }
        if key == 0 && is_flat {
            let title = |axis: usize, arrows| {
                let name = clipped(&chart.axes[axis].name, 50);
                format!("{name}  ({})", panel.direction(axis, arrows))
            };
            canvas.text((WIDTH / 2.0 + 30.0, height - 26.0), "middle", "", &title(0, ["←", "→"]));
            canvas.text((20.0, TOP - 10.0), "start", "", &title(1, ["↓", "↑"]));
        } else if key == 0 && panel.is_graded() {
            notes.push(format!("darker lines have a better {}", clipped(&chart.axes[0].name, 30)));
        }
    }

    if chart.total_keys > count as u64 {
        notes.push(format!("the {count} largest of {} keys", grouped(chart.total_keys)));
    }
    let whole: u64 = chart.keys.iter().take(count).map(|key| key.rows).sum();
    if (drawn as u64) < whole {
        let (drawn, whole) = (grouped(drawn), grouped(whole));
        notes.push(format!("thinned to {drawn} of {whole} rows, keeping the shape"));
    }
    canvas.text((WIDTH - 20.0, height - 8.0), "end", "faint", &notes.join(" · "));
    canvas.document(WIDTH, height)
}

fn legend(canvas: &mut Canvas, chart: &Chart, has_near_rows: bool) {
    let layers = chart.points.iter().map(|point| point.layer).max().unwrap_or(1) as usize;
    let name = |layer: usize| match layers {
        _ if has_near_rows => if layer == 1 { "on the front" } else { "near the front" }.to_owned(),
        1 if chart.points.iter().any(|point| point.chance.is_some()) => {
            format!("result ({}), sized by chance", grouped(chart.total))
        }
        1 => format!("result ({})", grouped(chart.total)),
        _ if layer == COLOURS.len() && layers > layer => format!("layers {layer} to {layers}"),
        _ => format!("layer {layer}"),
    };
    let others = (!chart.others.is_empty()).then(|| ("sample of the others".to_owned(), GREY));
    key_to_colours(canvas, (1..=layers).map(name).zip(COLOURS).chain(others));
}

pub fn key_to_colours(canvas: &mut Canvas, names: impl Iterator<Item = (String, &'static str)>) {
    let mut x = 26.0;
    for (name, colour) in names {
        canvas.add(format!(r#"<circle cx="{x:.1}" cy="50" r="4.5" fill="{colour}"/>"#));
        canvas.text((x + 9.0, 54.0), "start", "faint", &name);
        x += 26.0 + width(&name);
    }
}
