//! Chooses round values for an axis's ticks, and labels them in the axis's unit.

use jiff::civil::date;
use jiff::{Timestamp, ToSpan};

use super::axis::Axis;
use crate::model::{Measure, grouped};

pub type Ticks = Vec<(f64, String)>;

const DAY: f64 = 86_400.0;

/// Round numbers of seconds.
const CLOCK_STEPS: [f64; 18] = [
    1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0, 7200.0,
    10_800.0, 21_600.0, 43_200.0, DAY,
];

/// Evenly spaced ticks.
pub fn linear(axis: &Axis, low: f64, high: f64) -> Ticks {
    if axis.time {
        return times(axis, low, high).unwrap_or_default();
    }
    let rough = (high - low) / 7.0;
    let step = match axis.unit.measure {
        Measure::Seconds if rough > 1.0 => clock_step(rough),
        Measure::Bytes if axis.is_binary => rough.log2().ceil().exp2(),
        _ => decimal_step(rough),
    };
    multiples(low, high, step).map(|tick| (tick, spelled(axis, tick, step))).collect()
}

/// Ticks for a logarithmic axis. No tick except 0 has a magnitude below `least`.
pub fn logarithmic(axis: &Axis, low: f64, high: f64, least: f64) -> Ticks {
    let most = high.max(-low);
    let decades = (most / least).log10();
    if decades < 1.0 {
        return linear(axis, low, high);
    }
    let factors: &[f64] = if decades < 2.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
    let powers =
        (least.log10().floor() as i32..=most.log10() as i32).map(|power| 10f64.powi(power));
    let powers = powers.flat_map(|power| factors.iter().map(move |factor| factor * power));
    let mut sizes: Vec<f64> = match axis.unit.measure {
        Measure::Seconds => {
            let clock = [1.0, 10.0, 60.0, 600.0, 3600.0, 21_600.0, DAY, 10.0 * DAY, 100.0 * DAY];
            let between = [2.0, 5.0, 30.0, 120.0, 300.0, 1800.0, 7200.0, 2.0 * DAY, 30.0 * DAY];
            let mut sizes = Vec::from_iter(powers.filter(|&power| power < 1.0).chain(clock));
            if factors.len() > 1 {
                sizes.extend(between);
            }
            sizes
        }
        Measure::Bytes if axis.is_binary => (0..30).map(|power| 4f64.powi(power)).collect(),
        _ => powers.collect(),
    };
    sizes.sort_by(f64::total_cmp);
    sizes.retain(|size| (least * 0.999..=most).contains(size));
    let sizes: Vec<f64> = sizes.iter().copied().step_by(sizes.len().div_ceil(9).max(1)).collect();
    let ticks = sizes.iter().rev().map(|size| -size).chain([0.0]).chain(sizes.iter().copied());
    let ticks = ticks.filter(|tick| (low..=high).contains(tick));
    ticks.map(|tick| (tick, spelled(axis, tick, tick.abs()))).collect()
}

fn decimal_step(rough: f64) -> f64 {
    let magnitude = 10f64.powf(rough.log10().floor());
    magnitude * [1.0, 2.0, 5.0].into_iter().find(|step| step * magnitude >= rough).unwrap_or(10.0)
}

fn clock_step(rough: f64) -> f64 {
    let days = || DAY * decimal_step(rough / DAY);
    CLOCK_STEPS.into_iter().find(|&step| step >= rough).unwrap_or_else(days)
}

fn multiples(low: f64, high: f64, step: f64) -> impl Iterator<Item = f64> {
    let ticks = (0..12).map(move |index| ((low / step).ceil() + f64::from(index)) * step + 0.0);
    ticks.take_while(move |&tick| tick <= high + step * 1e-9)
}

/// Ticks for a time axis: years, months, days or times of day. The first tick of each day also shows the date.
fn times(axis: &Axis, low: f64, high: f64) -> Option<Ticks> {
    let instant = |seconds: f64| Timestamp::from_millisecond((seconds * 1e3).round() as i64).ok();
    let (rough, start) = ((high - low) / 5.0, instant(low)?.to_zoned_datetime(axis.zone()));
    if rough > 20.0 * DAY {
        let months =
            [1, 2, 3, 6].into_iter().find(|&months| f64::from(months) * 31.0 * DAY >= rough);
        let months = months.unwrap_or(12 * decimal_step(rough / 366.0 / DAY).max(1.0) as i32);
        let year = start.year() - start.year().rem_euclid((months as i16 / 12).max(1));
        let days = date(year.max(-9999), 1, 1).series(months.months()).take(24);
        let ticks = days.filter_map(|day| {
            let at = day.to_zoned_datetime(axis.zone()).ok()?.timestamp().as_second() as f64;
            Some((at, day.strftime(if months < 12 { "%Y-%m" } else { "%Y" }).to_string()))
        });
        return Some(ticks.filter(|(at, _)| (low..=high).contains(at)).collect());
    }
    let step = if rough > 0.5 { clock_step(rough) } else { decimal_step(rough.max(1e-3)) };
    let (offset, mut last_day) = (f64::from(start.offset().seconds()), None);
    let tick = |local: f64| {
        // Convert each local time through the zone, because the UTC offset may change along the axis.
        let civil = jiff::tz::Offset::UTC.to_datetime(instant(local)?);
        let zoned = civil.to_zoned_datetime(axis.zone()).ok()?;
        let at = zoned.timestamp().as_millisecond() as f64 / 1e3;
        let day = if last_day.replace(civil.date()) == Some(civil.date()) { "" } else { "%F " };
        let clock = if step >= 60.0 { "%H:%M" } else { "%T%.f" };
        let format = if step >= DAY { "%F".to_owned() } else { format!("{day}{clock}") };
        Some((at, civil.strftime(&format).to_string()))
    };
    multiples(low + offset, high + offset, step).map(tick).collect()
}

/// Formats `value` with its unit, and with enough digits to tell it from a tick one `step` away.
fn spelled(axis: &Axis, value: f64, step: f64) -> String {
    let (size, word) = (value.abs(), &*axis.unit.word);
    let within = |unit: f64| number(size / unit, step / unit);
    let largest = |base: f64, names: &[&str], least: f64| {
        let power =
            (0..names.len()).rfind(|&power| size >= least * base.powi(power as i32) * 0.999);
        let power = power.unwrap_or(0);
        format!("{}{}", within(least * base.powi(power as i32)), names[power])
    };
    let text = match axis.unit.measure {
        _ if size == 0.0 => "0".to_owned(),
        _ if !(1e-9..1e18).contains(&size) => {
            format!("{:e}", format!("{size:.5e}").parse().unwrap_or(size))
        }
        Measure::Bytes if axis.is_binary => {
            largest(1024.0, &[" B", " KiB", " MiB", " GiB", " TiB", " PiB"], 1.0)
        }
        Measure::Bytes => largest(1e3, &[" B", " kB", " MB", " GB", " TB", " PB"], 1.0),
        Measure::Seconds if size < 60.0 => largest(1e3, &[" ns", " µs", " ms", " s"], 1e-9),
        Measure::Seconds => {
            let parts =
                [(size / DAY, "d"), (size % DAY / 3600.0, "h"), (size % 3600.0 / 60.0, "m")];
            let parts = parts.map(|(count, name)| (number(count.floor(), 1.0), name));
            let parts = parts.into_iter().chain([(number(size % 60.0, step), "s")]);
            let parts = parts.filter(|(count, _)| count != "0").map(|(count, name)| count + name);
            parts.collect::<Vec<_>>().join(" ")
        }
        Measure::Number if step >= 1e3 && step >= size / 1e3 => {
            largest(1e3, &["", "k", "M", "B", "T"], 1.0)
        }
        Measure::Number => within(1.0),
    };
    let sign = if value < 0.0 { "−" } else { "" };
    let is_currency = |last: char| !last.is_alphanumeric() && !"%‰°\"″¢℃℉".contains(last);
    match word.chars().next() {
        _ if word.ends_with(is_currency) => format!("{sign}{word}{text}"),
        Some('°') => format!("{sign}{text}{}", word.to_uppercase()),
        Some(first) if first.is_alphabetic() => format!("{sign}{text} {word}"),
        _ => format!("{sign}{text}{word}"),
    }
}

fn number(value: f64, step: f64) -> String {
    let decimals = (2.0 - step.log10().floor()).clamp(1.0, 15.0) as usize;
    let text = format!("{value:.decimals$}");
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let whole = if whole.len() > 4 { grouped(whole) } else { whole.to_owned() };
    format!("{whole}.{fraction}").trim_end_matches('0').trim_end_matches('.').to_owned()
}
