//! Maps an axis's values onto 0..1.

use serde::Serialize;

use super::axis::{Axis, Better};
use super::ticks::{self, Ticks};

/// The share of the axis that is left empty at each end.
const MARGIN: f64 = 0.04;

#[derive(Serialize)]
pub struct Scale {
    /// The ends of the axis, after [`warped`] has been applied.
    low: f64,
    high: f64,
    /// For a logarithmic axis: the distance from 0 within which the axis is about linear, so that it can show 0 and
    /// negative values. `None` for a linear axis.
    pub knee: Option<f64>,
    pub ticks: Ticks,
    /// Where a missing value lies: at the worse end.
    missing: f64,
}

impl Scale {
    pub fn new(axis: &Axis, values: &[f64], logarithmic: bool) -> Scale {
        let mut low = values.iter().copied().reduce(f64::min).unwrap_or(0.0);
        let mut high = values.iter().copied().reduce(f64::max).unwrap_or(1.0);
        let sizes = values.iter().map(|value| value.abs());
        let nearest = sizes.filter(|&size| size > 1e-300).reduce(f64::min);
        let mut knee = None;
        let ticks;
        if let Some(classes) = &axis.classes {
            (low, high) = (-0.25, classes.len() as f64 - 0.75);
            let all = (0..).map(f64::from).zip(classes.iter().cloned());
            ticks = all.step_by(classes.len().div_ceil(20)).collect();
        } else if logarithmic
            && high > low
            && let Some(nearest) = nearest
        {
            let nearest = nearest.max(high.max(-low) * 1e-18);
            knee = Some(if low > 0.0 { nearest / 100.0 } else { nearest / 2.0 });
            ticks = ticks::logarithmic(axis, low, high, nearest);
        } else {
            if high - low < 1e-300 {
                let padding = if axis.time { 1.0 } else { (low.abs() / 100.0).max(1.0) };
                (low, high) = (low - padding, high + padding);
            }
            let margin = MARGIN * (high - low);
            ticks = ticks::linear(axis, low - margin, high + margin);
        }
        let (low, high) = (warped(low, knee), warped(high, knee));
        let margin = (MARGIN * (high - low)).max(f64::EPSILON * high.abs());
        let missing = if axis.better == Better::Higher { 0.0 } else { 1.0 };
        Scale { low: low - margin, high: high + margin, knee, ticks, missing }
    }

    pub fn share(&self, value: Option<f64>) -> f64 {
        let share = |value| (warped(value, self.knee) - self.low) / (self.high - self.low);
        value.map_or(self.missing, share)
    }
}

fn warped(value: f64, knee: Option<f64>) -> f64 {
    knee.map_or(value, |knee| (value / knee).asinh())
}
