//! The flags that make a result one to act on: a short list, a digest or a quiet feed.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::expression::{aggregates, condition, number, of_row, row_values};
use super::palette::Palette;
use super::query::{Column, MOST_COLUMNS};
use super::{Expr, Goal, Length, Preference, Reach, Scenario, Window, flags};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Feed {
    #[default]
    Changes,
    Snapshots,
    /// Of the size of the time window.
    Tumble,
    Members {
        hold: Option<i64>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Acting {
    pub feed: Feed,
    pub select: Vec<Expr>,
    /// Each with what is typed after it.
    pub sort: Vec<(Expr, &'static str)>,
    pub limit: Option<usize>,
    pub pick: Option<usize>,
    pub weights: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Draft {
    acting: Acting,
    /// For a feed that needs a time window.
    window: Window,
    ids: Ids,
}

/// What a row is named after. Ids that repeat are what a feed of members is for.
#[derive(Clone, Copy, Debug)]
enum Ids {
    Number,
    Sensor,
    Owner,
}

pub fn drafts(reach: Reach, span: i64, length: Length) -> impl Strategy<Value = Draft> {
    let hold = prop_oneof![1..4i64, 1..span / 3];
    let feed = prop_oneof![
        1 => Just(Feed::Changes),
        4 => Just(Feed::Snapshots),
        3 => Just(Feed::Tumble),
        2 => Just(Feed::Members { hold: None }),
        3 => hold.prop_map(|hold| Feed::Members { hold: Some(hold) }),
    ];
    let labels = select(vec![Expr::Field("sensor"), Expr::Field("key"), Expr::Field("passes")]);
    let item = match reach {
        Reach::Fields => prop_oneof![1 => labels, 2 => row_values()].boxed(),
        Reach::Expressions => {
            prop_oneof![1 => labels, 3 => of_row(1), 1 => condition(&row_values(), 0)].boxed()
        }
        Reach::Entities => {
            prop_oneof![1 => Just(Expr::Field("sensor")), 4 => number(&aggregates(), 1)].boxed()
        }
    };
    let parts = (
        feed,
        option::of(vec(item.clone(), 1..4)),
        option::of(vec((item, select(&["", " max", " min"][..])), 1..3)),
        option::weighted(0.4, 1..5usize),
        option::weighted(0.7, 1..7usize),
        option::of(vec(select(&[1.0, 3.0, 0.5, 10.0][..]), MOST_COLUMNS)),
    );
    let acting = parts.prop_map(|(feed, select, sort, limit, pick, weights)| Acting {
        feed,
        select: select.unwrap_or_default(),
        sort: sort.unwrap_or_default(),
        limit,
        pick,
        weights: weights.unwrap_or_default(),
    });
    (acting, flags::time_window(span, length), select(&[Ids::Number, Ids::Sensor, Ids::Owner][..]))
        .prop_map(|(acting, window, ids)| Draft { acting, window, ids })
}

impl Scenario {
    /// Takes those of the draft's flags that go with each other and with the job.
    pub(super) fn act(&mut self, Draft { mut acting, window, ids }: Draft) {
        for row in &mut self.rows {
            let name = match ids {
                Ids::Number => None,
                Ids::Sensor => row.sensor.clone(),
                Ids::Owner => row.owner.clone().filter(|owner| !owner.is_empty()),
            };
            row.id = name.unwrap_or(row.id.clone());
        }
        if let Feed::Tumble | Feed::Members { hold: Some(_) } = acting.feed {
            (self.stages.window, self.stages.time) = (window, true);
        }
        match (acting.feed, &mut self.goal) {
            (Feed::Members { .. }, goal) => {
                acting = Acting { feed: acting.feed, select: acting.select, ..Acting::default() };
                if let Goal::Groups { count, .. } = goal {
                    *count = false;
                }
            }
            (feed, Goal::Groups { count: true, .. }) => {
                acting = Acting { feed, ..Acting::default() }
            }
            (Feed::Changes, _) => acting = Acting { select: acting.select, ..Acting::default() },
            (_, Goal::Groups { .. }) => (acting.sort, acting.pick) = (Vec::new(), None),
            (_, Goal::Skyline { band, .. }) if acting.pick.is_some() => {
                *band = band.filter(|&band| band == 1);
                level(&mut self.query.preference);
            }
            _ => acting.pick = None,
        }
        acting.weights.truncate(acting.pick.map_or(0, |_| self.query.terms.len()));
        if self.formulas.per.as_ref().is_some_and(|per| *per != Expr::Field("sensor")) {
            acting.select.retain(|item| !matches!(item, Expr::Field(_)));
            acting.sort.retain(|(item, _)| !matches!(item, Expr::Field(_)));
        }
        self.acting = acting;
    }

    /// Selects nothing twice, and no infinity, for which JSON has no number.
    pub(super) fn trim_selection(&mut self, columns: &[Column]) {
        let is_unbounded = |item: &Expr| {
            matches!(*item, Expr::Column(column)
                if [Palette::Unbounded, Palette::Extreme].contains(&columns[column].palette))
        };
        for item in std::mem::take(&mut self.acting.select) {
            // These copy a cell as it is spelled.
            let inner = if let Expr::Let(_, inner) = &item { inner } else { &item };
            let is_copy = matches!(inner, Expr::Aggregate("first" | "last", of) if matches!(of[..], [Expr::Column(_)]));
            if !is_unbounded(&item) && !is_copy && !self.acting.select.contains(&item) {
                self.acting.select.push(item);
            }
        }
    }

    /// What `--emit` may be, with the most telling first.
    pub fn emits(&self) -> &'static [&'static str] {
        match (self.goal, self.acting.feed) {
            (Goal::Why { .. }, _) => &["final"],
            _ if self.decision.is_some() => &["final"],
            (_, Feed::Changes) => &["changes", "final"],
            (_, Feed::Snapshots) => &["snapshots", "final"],
            (_, Feed::Tumble) => &["snapshots"],
            (_, Feed::Members { .. }) => &["members"],
        }
    }
}

/// Makes every `then` a comma.
pub(super) fn level(preference: &mut Preference) {
    if let Preference::Equally(a, b) | Preference::Then(a, b) = preference {
        level(a);
        level(b);
        *preference = Preference::Equally(a.clone(), b.clone());
    }
}
