//! Maps an axis's values onto 0..1, and chooses its ticks.

use super::chart::Axis;
use crate::model::format_time;

/// The share of the axis that is left empty at each end.
const MARGIN: f64 = 0.04;

pub struct Scale {
    low: f64,
    high: f64,
    /// Heavy tails, such as follower counts, are drawn by their logarithm.
    pub logarithmic: bool,
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    pub fn new(axis: &Axis, values: impl Iterator<Item = f64>) -> Scale {
        if let Some(classes) = &axis.classes {
            let ticks = (0..).map(f64::from).zip(classes.iter().cloned());
            let ticks = ticks.step_by(classes.len().div_ceil(20)).collect();
            let high = classes.len() as f64 - 0.75;
            return Scale { low: -0.25, high, logarithmic: false, ticks };
        }
        let mut values: Vec<f64> = values.collect();
        values.sort_by(f64::total_cmp);
        let (low, high) =
            (values.first().copied().unwrap_or(0.0), values.last().copied().unwrap_or(1.0));
        let median = values.get(values.len() / 2).copied().unwrap_or(0.0);
        if low >= 0.0 && high >= 1000.0 && high > 50.0 * (median + 1.0) {
            let exponents = (0..=high.log10() as i32).step_by(1 + high.log10() as usize / 9);
            let ticks = exponents.map(|power| if power == 0 { 0.0 } else { 10f64.powi(power) });
            let ticks =
                ticks.filter(|&tick| tick >= low).map(|tick| (tick, short(tick, 0))).collect();
            return Scale { low: low.ln_1p(), high: high.ln_1p(), logarithmic: true, ticks };
        }
        let padding = if high > low { 0.0 } else { (low.abs() / 100.0).max(1.0) };
        let (low, high) = (low - padding, high + padding);
        let rough = (high - low) / if axis.time { 3.0 } else { 6.0 };
        let first_enough = |steps: &[f64]| steps.iter().copied().find(|&step| step >= rough);
        let step = if axis.time {
            let days = (rough / 86_400.0).ceil();
            first_enough(&[1.0, 10.0, 60.0, 600.0, 3600.0, 21_600.0]).unwrap_or(days * 86_400.0)
        } else {
            let magnitude = 10f64.powf(rough.log10().floor());
            first_enough(&[magnitude, 2.0 * magnitude, 5.0 * magnitude]).unwrap_or(10.0 * magnitude)
        };
        let label = |tick: f64| match axis.time {
            true => format_time((tick * 1e9) as i128).trim_end_matches("T00:00:00Z").to_owned(),
            false => short(tick, (-step.log10().floor()).clamp(0.0, 12.0) as usize),
        };
        let ticks = (0..12).map(|index| ((low / step).ceil() + f64::from(index)) * step + 0.0);
        let ticks = ticks.take_while(|&tick| tick <= high).map(|tick| (tick, label(tick)));
        Scale { low, high, logarithmic: false, ticks: ticks.collect() }
    }

    pub fn position(&self, value: f64) -> f64 {
        let value = if self.logarithmic { value.max(0.0).ln_1p() } else { value };
        MARGIN + (1.0 - 2.0 * MARGIN) * (value - self.low) / (self.high - self.low)
    }
}

/// A tick's value, with k, M or G where that loses nothing.
fn short(value: f64, decimals: usize) -> String {
    let unit = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|&(size, _)| {
        value.abs() >= f64::max(size, 1e4) && (value / size * 10.0).fract() == 0.0
    });
    match unit {
        _ if value.abs() >= 1e15 => format!("{value:.3e}"),
        Some((size, suffix)) => format!("{}{suffix}", value / size),
        None => format!("{value:.decimals$}"),
    }
}
