//! Strategies for a job's flags. Each shrinks towards being left out.

use proptest::bool::weighted;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::{Goal, Kind, Lateness, Length, Stages, Window};

/// `span` is about half of the input, in rows or seconds.
pub fn stages(span: i64, length: Length) -> impl Strategy<Value = Stages> {
    let switches =
        (weighted(0.5), weighted(0.35), weighted(0.3), weighted(0.3), weighted(0.4), weighted(0.3));
    (window(span, length, 0), switches).prop_map(
        |(window, (time, latest_by, filters, skips_missing, skips_bad, by))| Stages {
            window,
            time: time || matches!(window, Window::Time { .. }),
            latest_by,
            filters,
            skips_missing,
            skips_bad,
            by,
        },
    )
}

pub fn time_window(span: i64, length: Length) -> impl Strategy<Value = Window> {
    window(span, length, 6)
}

fn window(span: i64, length: Length, least_form: i32) -> impl Strategy<Value = Window> {
    // The oracle starts afresh for each report, so a long input gets few.
    let unit = if length == Length::Long { span / 10 } else { 1 };
    let period = option::weighted(0.75, (1..5i64).prop_map(move |units| units * unit));
    let size = prop_oneof![1 => 1..4i64, 3 => 1..span];
    let lateness =
        prop_oneof![3 => (0..10i64).prop_map(Lateness::Seconds), 1 => Just(Lateness::All)];
    (least_form..10, size, period, option::of(lateness)).prop_map(
        move |(form, size, period, lateness)| match form {
            0..3 => Window::Rows { size: None, chunk: period },
            3..6 => Window::Rows { size: Some(size), chunk: period },
            _ => Window::Time { size, slide: period.or((unit > 1).then_some(unit)), lateness },
        },
    )
}

pub fn goal(kind: Kind, span: i64, length: Length) -> BoxedStrategy<Goal> {
    match kind {
        Kind::Lattice | Kind::Skyline => {
            let band = option::weighted(if kind == Kind::Lattice { 0.15 } else { 0.6 }, 1..=4usize);
            (band, option::weighted(0.6, select(&["all", "first", "last"][..])))
                .prop_map(|(band, ties)| Goal::Skyline { band, ties })
                .boxed()
        }
        Kind::Layers => (option::of(1..4usize), option::weighted(0.4, 1..12usize), weighted(0.5))
            .prop_map(|(depth, top, parents)| Goal::Layers { depth, top, parents })
            .boxed(),
        Kind::Groups => {
            let k = 1..=if length == Length::Long { 2 } else { 6usize };
            (k, weighted(0.3), option::of(1..5usize))
                .prop_map(|(k, count, best)| Goal::Groups {
                    k,
                    count,
                    best: best.filter(|_| !count),
                })
                .boxed()
        }
        Kind::Why => option::of(1..2 * span).prop_map(|at| Goal::Why { at }).boxed(),
    }
}

pub fn block_size(length: Length) -> BoxedStrategy<usize> {
    match length {
        Length::Short => prop_oneof![Just(1), 2..200usize].boxed(),
        Length::Long => (100..1000usize).boxed(),
    }
}
