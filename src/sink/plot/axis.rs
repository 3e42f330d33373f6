//! One preference as a chart's axis: its unit, its direction, and each row's coordinate.

use jiff::tz::TimeZone;
use serde::Serialize;

use crate::model::{Measure, Row, Type, Unit, Value};
use crate::query::scoring::preference::Preference;
use crate::sink::describe::Describer;

#[derive(Default, Serialize)]
pub struct Axis {
    pub name: String,
    /// The index of this axis's value in `Row::values`.
    pub operand: usize,
    pub better: Better,
    /// For a list, the name of each class. Coordinates are then positions here.
    pub classes: Option<Vec<String>>,
    /// Whether values count only by their class or step.
    pub stepped: bool,
    /// Whether position 0 is the best there is.
    pub bounded: bool,
    /// Whether coordinates are seconds since 1970.
    pub time: bool,
    /// Whether coordinates are in bytes or seconds, whatever unit the values are written in.
    pub scaled: bool,
    /// Whether the axis is logarithmic by default.
    pub log: bool,
    #[serde(skip)]
    pub unit: Unit,
    /// Whether sizes are written as KiB and MiB.
    #[serde(skip)]
    pub is_binary: bool,
    #[serde(skip)]
    pub zone: Option<TimeZone>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Lower,
    #[default]
    Higher,
    Near(f64, f64),
}

impl Axis {
    /// An axis that belongs to no preference: of plain numbers, or of times if `time` is set.
    pub fn plain(time: bool, describer: &Describer) -> Axis {
        Axis { time, zone: describer.settings.spelling.time.zone.clone(), ..Axis::default() }
    }

    /// The zone in which its times are labelled.
    pub fn zone(&self) -> TimeZone {
        self.zone.clone().unwrap_or(TimeZone::UTC)
    }

    /// The axis, and each row's coordinate: `None` for a missing or infinite value.
    pub fn read(
        preference: &Preference,
        rows: &[&Row],
        describer: &Describer,
    ) -> (Axis, Vec<Option<f64>>) {
        let schema = &describer.settings.schema;
        let operand = &schema.query.operands[preference.operand];
        let directed = if preference.prefers_higher() { Better::Higher } else { Better::Lower };
        let has_classes = preference.classes().is_some();
        let mut axis = Axis {
            name: operand.name.clone(),
            operand: preference.operand,
            better: preference.target().map_or(directed, |(low, high)| Better::Near(low, high)),
            classes: preference.class_names(),
            stepped: has_classes
                || preference.wants() == Type::Decimal && preference.target().is_none(),
            bounded: has_classes || preference.target().is_some(),
            ..Axis::plain(false, describer)
        };
        let wanted = if axis.classes.is_some() { preference.wants() } else { Type::Number };
        let mut values = Vec::with_capacity(rows.len());
        for rows in rows.chunk_by(|a, b| a.layout() == b.layout()) {
            let text = |row: usize| rows[row].value(preference.operand).text();
            let column = describer.column(rows, preference.operand, wanted);
            for row in 0..rows.len() {
                if axis.unit.is_bare()
                    && let Some(unit) = column.unit(row)
                {
                    axis.unit = unit.clone();
                    axis.is_binary = unit.measure == Measure::Bytes && text(row).contains(&b'i');
                }
                let value = column.get(row).unwrap_or(Value::Missing);
                axis.time |= matches!(value, Value::Time(_));
                values.push(match axis.classes {
                    Some(_) => preference.score(value).ok().map(|score| score.coarse()),
                    None => value.float().filter(|value| value.abs() < 1e300),
                });
            }
        }

        let is_post = rows.first().is_some_and(|row| describer.format(row.layout()).is_posts());
        let field = schema.input_field(preference.operand);
        let is_clock = field.is_some_and(|field| schema.timing.fields(false) == [field]);
        if !axis.time && axis.unit.is_bare() && (is_clock || names_a_time(&axis.name, is_post)) {
            axis.time = epochs_to_seconds(&mut values);
        }
        (axis.fitted(&values), values)
    }

    /// Decides from an axis's unit and its `values` how it is shown.
    pub fn fitted(self, values: &[Option<f64>]) -> Axis {
        let log = self.can_be_logarithmic() && is_heavy_tailed(values);
        Axis { log, scaled: self.unit.measure != Measure::Number, ..self }
    }

    pub fn can_be_logarithmic(&self) -> bool {
        !self.time && self.classes.is_none()
    }
}

/// Whether a field's name suggests a timestamp. `time` counts only in posts, since elsewhere it is just as likely to be
/// a duration.
fn names_a_time(name: &str, is_post: bool) -> bool {
    name.split(|next: char| !next.is_alphabetic()).any(|word| {
        ["timestamp", "created", "updated", "date"].contains(&&*word.to_lowercase())
            || is_post && word == "time"
    })
}

/// Converts `values` to seconds if they all look like Unix times from 1995 to 2096, in seconds, milliseconds,
/// microseconds or nanoseconds. Returns whether they do.
fn epochs_to_seconds(values: &mut [Option<f64>]) -> bool {
    let fits =
        |unit: &f64| values.iter().flatten().all(|value| (8e8..4e9).contains(&(value / unit)));
    let Some(unit) = [1.0, 1e3, 1e6, 1e9].into_iter().find(fits) else { return false };
    values.iter_mut().flatten().for_each(|value| *value /= unit);
    true
}

/// Whether the values span orders of magnitude, and half would lie in a twentieth of a linear axis.
fn is_heavy_tailed(values: &[Option<f64>]) -> bool {
    let mut values: Vec<f64> = values.iter().flatten().copied().collect();
    values.sort_unstable_by(f64::total_cmp);
    let Some(least) = values.iter().find(|&&value| value > 0.0) else { return false };
    let (low, median, high) = (values[0], values[values.len() / 2], values[values.len() - 1]);
    low >= 0.0 && high >= 100.0 * least && median < high / 20.0
}
