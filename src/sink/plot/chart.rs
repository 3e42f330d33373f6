//! What a picture of a result shows.

use serde::Serialize;

use crate::model::{Row, Spelling, Type, Value, display, each_key};
use crate::query::preference::Preference;
use crate::sink::describe::Describer;

/// A result in the user's own units, with one axis for each preference.
#[derive(Serialize)]
pub struct Chart {
    pub axes: Vec<Axis>,
    /// Whether the preferences are equally important, so that two of them make a staircase.
    pub pareto: bool,
    pub points: Vec<Point>,
    /// The number of rows in the result, of which `points` may be only the first.
    pub total: u64,
    pub sample: Vec<Point>,
}

#[derive(Serialize)]
pub struct Axis {
    pub name: String,
    pub better: Better,
    /// For a list, the name of each class. Coordinates are then positions here.
    pub classes: Option<Vec<String>>,
    /// Whether coordinates are seconds since 1970.
    pub time: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Lower,
    Higher,
    Near(f64, f64),
}

#[derive(Serialize)]
pub struct Point {
    pub id: String,
    pub key: String,
    pub layer: u32,
    /// `None` for a missing or infinite value.
    pub at: Vec<Option<f64>>,
}

impl Chart {
    pub fn new<'a>(
        rows: impl Iterator<Item = (&'a Row, u32)>,
        total: u64,
        sample: impl Iterator<Item = &'a Row>,
        describer: &Describer,
    ) -> Chart {
        let query = &describer.settings.schema.query;
        let axis = |preference: &Preference| {
            let directed = if preference.prefers_higher() { Better::Higher } else { Better::Lower };
            let better =
                preference.target().map_or(directed, |(low, high)| Better::Near(low, high));
            let name = query.operands[preference.operand].name.clone();
            Axis { name, better, classes: preference.class_names(), time: false }
        };
        let mut axes: Vec<Axis> = query.preferences.iter().map(axis).collect();
        let mut point = |row: &Row, layer| {
            let (as_read, computed) = (describer.spelling(row), Spelling::default());
            let coordinate = |(preference, axis): (&Preference, &mut Axis)| {
                let text = row.values().nth(preference.operand)?;
                let spelling = if query.operands[preference.operand].is_computed() {
                    &computed
                } else {
                    &as_read
                };
                let wanted = if axis.classes.is_some() { preference.wants() } else { Type::Number };
                match spelling.read(text, wanted).ok()? {
                    words @ Value::Text(_) => Some(preference.score(words).ok()?.coarse()),
                    Value::Time(tick) => {
                        axis.time = true;
                        Some(tick as f64 / 1e9)
                    }
                    other => Some(other.number()?.nearest).filter(|value| value.abs() < 1e300),
                }
            };
            let at = query.preferences.iter().zip(&mut axes).map(coordinate).collect();
            // A sampled row has not been given to each of its keys.
            let key = each_key(row.key()).next().filter(|_| describer.settings.schema.has_each().0);
            Point {
                id: describer.id(row).into(),
                key: display(key.unwrap_or(row.key())).into(),
                layer,
                at,
            }
        };
        let points = rows.map(|(row, layer)| point(row, layer)).collect();
        let sample = sample.map(|row| point(row, 0)).collect();
        Chart { axes, pareto: query.shape.is_plain(), points, total, sample }
    }
}
