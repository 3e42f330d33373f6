//! A view of a job's result with a bounded size, for lists and pictures.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::chance::Chance;
use super::change::GroupScore;
use super::ranked::Ranked;
use super::row::Row;
use super::sampler::Sampler;
use super::thinning::order_by_shape;

/// How many of the first rows are listed.
const FIRST_ROWS: usize = 2000;

/// The most rows drawn of a running job, and of a finished one.
const RUNNING_ROWS: usize = 2000;
const FINAL_ROWS: usize = 20_000;

/// The most keys whose groups are shown.
const GROUP_KEYS: usize = 16;

/// What is shown of the result that one worker holds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Preview<R = Row> {
    /// The first rows, by layer and then in input order. For groups, the rows that the groups are made of.
    pub rows: Vec<(R, RowRank)>,
    /// The rows to draw. After `trim`, the most important come first.
    pub drawn: Vec<Drawn<R>>,
    pub total: u64,
    /// How many keys have a result.
    pub keys: u64,
    pub groups: Vec<(Vec<R>, Option<GroupScore>)>,
    pub counts: BTreeMap<Box<[u8]>, String>,
    /// A sample of the live rows, in a job whose rows can be replaced. Only the merge then knows which rows are
    /// live.
    pub sample: Vec<R>,
    /// The number of rows that `sample` was drawn from.
    pub live: u64,
    pub is_last: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Drawn<R = Row> {
    pub row: R,
    pub standing: RowRank,
    /// The number of rows in the result of this row's key.
    pub of: u64,
    /// How easily the row can be spared: lower values are kept first. It depends only on the result of the row's own
    /// key.
    spare: f64,
}

/// How a row stands in the result.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RowRank {
    pub layer: u32,
    pub chance: Chance,
}

impl RowRank {
    pub fn in_layer(layer: u32) -> RowRank {
        RowRank { layer, chance: Chance::CERTAIN }
    }
}

impl<R: Ranked> Preview<R> {
    pub fn new(is_last: bool) -> Preview<R> {
        let (rows, drawn, groups, counts, sample) = Default::default();
        Preview { rows, drawn, total: 0, keys: 0, groups, counts, sample, live: 0, is_last }
    }

    /// Takes in the whole result of one key. Call [`Self::trim`] after the last.
    pub fn add(&mut self, mut rows: Vec<(&R, RowRank)>) {
        let of = rows.len() as u64;
        (self.total, self.keys) = (self.total + of, self.keys + u64::from(of > 0));
        if rows.len() > FIRST_ROWS {
            rows.select_nth_unstable_by_key(FIRST_ROWS, |(row, standing)| {
                (standing.layer, row.n())
            });
        }
        self.rows
            .extend(rows.iter().take(FIRST_ROWS).map(|&(row, standing)| (row.clone(), standing)));
        order_by_shape(&mut rows, |standing| standing.layer);
        // A key's share of the drawn rows grows with the square root of its size. So small results stay whole, and
        // large ones still get more rows.
        let drawn = |(&(row, standing), place): (&(&R, RowRank), u32)| Drawn {
            row: row.clone(),
            standing,
            of,
            spare: f64::from(place) / (of as f64).sqrt(),
        };
        self.drawn.extend(rows.iter().zip(1..=self.most_drawn() as u32).map(drawn));
        if self.drawn.len() > 4 * FINAL_ROWS {
            self.trim();
        }
    }

    /// The previews of several workers as one.
    pub fn union<'a>(parts: impl Iterator<Item = &'a Preview<R>>) -> Preview<R>
    where
        R: 'a,
    {
        let (mut whole, mut sample) = (Preview::new(false), Sampler::of_all());
        for part in parts {
            whole.rows.extend(part.rows.iter().cloned());
            whole.drawn.extend(part.drawn.iter().cloned());
            part.sample.iter().for_each(|row| _ = sample.offer(row.n(), row.expires(), row));
            (whole.total, whole.keys) = (whole.total + part.total, whole.keys + part.keys);
            whole.groups.extend(part.groups.iter().cloned());
            whole.counts.extend(part.counts.clone());
            whole.live += part.live;
            whole.is_last |= part.is_last;
        }
        whole.sample = sample.items().map(|&row| row.clone()).collect();
        whole.trim();
        let keys = whole.group_keys();
        let place = |key: &[u8]| keys.iter().position(|other| **other == *key);
        whole.counts.retain(|key, _| place(key).is_some());
        whole.groups.retain(|(members, _)| place(members[0].key()).is_some());
        whole.groups.sort_by_key(|(members, _)| place(members[0].key()));
        whole
    }

    /// Keeps the first rows, and the best to draw.
    pub fn trim(&mut self) {
        let by_input = |a: &R, b: &R| a.n().cmp(&b.n()).then_with(|| a.key().cmp(b.key()));
        keep_least(&mut self.rows, FIRST_ROWS, |a, b| {
            a.1.layer.cmp(&b.1.layer).then_with(|| by_input(&a.0, &b.0))
        });
        let most = self.most_drawn();
        keep_least(&mut self.drawn, most, |a, b| {
            a.spare.total_cmp(&b.spare).then_with(|| by_input(&a.row, &b.row))
        });
    }

    /// The keys that have a row drawn, each with the size of its result, largest first. No other key has a larger
    /// result.
    pub fn largest_keys(&self) -> Vec<(&[u8], u64)> {
        let mut keys: Vec<_> = self.drawn.iter().map(|drawn| (drawn.row.key(), drawn.of)).collect();
        keys.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(b.0)));
        keys.dedup();
        keys
    }

    /// The keys whose groups are shown.
    pub fn group_keys(&self) -> Vec<Box<[u8]>> {
        self.largest_keys().into_iter().take(GROUP_KEYS).map(|(key, _)| key.into()).collect()
    }

    fn most_drawn(&self) -> usize {
        if self.is_last { FINAL_ROWS } else { RUNNING_ROWS }
    }
}

/// Leaves the least `most` items, in order.
fn keep_least<T>(items: &mut Vec<T>, most: usize, compare: impl Fn(&T, &T) -> Ordering) {
    if items.len() > most {
        items.select_nth_unstable_by(most, &compare);
        items.truncate(most);
    }
    items.sort_by(compare);
}
