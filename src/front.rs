//! The kernels, for a program without a dataflow.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::kernel::gskyline::MAX_K;
use crate::kernel::keyed_state::KeyedState;
use crate::kernel::limits::Limits;
use crate::kernel::plan::{Goal, GroupForm, Plan, Removals};
use crate::model::{Change, Error, Ranked, Reason, Score, Shape, require};
use crate::query::preferences::Scores;

/// Items that come and go, with their skyline, layers and groups.
///
/// A result is computed when it is first read, and updated from then on by each change.
///
/// ```
/// use skystream::{Front, Score};
///
/// let mut hotels = Front::new();
/// let near = hotels.push("near", [Score::lowest(4), Score::lowest(400)])?;
/// hotels.push("cheap", [Score::lowest(16), Score::lowest(60)])?;
/// hotels.push("dear", [Score::lowest(8), Score::lowest(500)])?;
/// assert_eq!(hotels.skyline(), [&"near", &"cheap"]);
/// assert_eq!(hotels.layers(), [vec![&"near", &"cheap"], vec![&"dear"]]);
/// assert_eq!(hotels.groups(2)?, [[&"near", &"cheap"], [&"near", &"dear"]]);
///
/// assert_eq!(hotels.remove(near), Some("near"));
/// assert_eq!(hotels.skyline(), [&"cheap", &"dear"]);
/// # Ok::<(), skystream::Error>(())
/// ```
pub struct Front<T> {
    items: BTreeMap<u64, (T, Point)>,
    pushed: u64,
    /// That of the first item's scores.
    shape: Option<Arc<Shape>>,
    /// The state of each result that has been read.
    results: Vec<(Plan, KeyedState<Point>)>,
}

/// Names an item of a [`Front`]. It is never used for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemId(u64);

#[derive(Clone)]
struct Point(u64, Arc<Scores>);

impl Ranked for Point {
    fn n(&self) -> u64 {
        self.0
    }

    fn scores(&self) -> &[Score] {
        &self.1.vector
    }

    fn key(&self) -> &[u8] {
        &self.1.key
    }
}

impl<T> Default for Front<T> {
    fn default() -> Front<T> {
        Front::new()
    }
}

impl<T> Front<T> {
    /// No items.
    pub fn new() -> Front<T> {
        Front { items: BTreeMap::new(), pushed: 0, shape: None, results: Vec::new() }
    }

    /// The number of items, winning or not.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether there is no item.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Adds an item. Items under different keys of [`Scores::by`] are ranked apart.
    ///
    /// # Errors
    ///
    /// If the scores do not have the form of the first item's.
    pub fn push(&mut self, item: T, scores: impl Into<Scores>) -> Result<ItemId, Error> {
        let point = Point(self.pushed, Arc::new(scores.into()));
        let shape = point.1.shape();
        let fits = *self.shape.get_or_insert_with(|| shape.clone()) == shape;
        require(fits, "every item needs scores of the same number and form as the first")?;
        self.results.iter_mut().for_each(|(plan, keys)| keys.insert(plan, point.clone()));
        self.items.insert(self.pushed, (item, point));
        self.pushed += 1;
        self.bound_backlog();
        Ok(ItemId(self.pushed - 1))
    }

    /// Takes an item out, unless it is out already.
    pub fn remove(&mut self, id: ItemId) -> Option<T> {
        let (item, point) = self.items.remove(&id.0)?;
        for (_, keys) in &mut self.results {
            keys.update(point.key())
                .into_iter()
                .for_each(|state| state.remove(&point, Reason::Replaced));
        }
        Some(item)
    }

    /// The items that no other dominates, in the order in which they were pushed.
    pub fn skyline(&mut self) -> Vec<&T> {
        self.ranked(Goal::SKYLINE).into_iter().map(|(_, n)| &self.items[&n].0).collect()
    }

    /// Every item, by layer. The first layer is the skyline.
    pub fn layers(&mut self) -> Vec<Vec<&T>> {
        let ranked = self.ranked(Goal::ALL_LAYERS);
        let items = |layer: &[(u32, u64)]| layer.iter().map(|(_, n)| &self.items[n].0).collect();
        ranked.chunk_by(|a, b| a.0 == b.0).map(items).collect()
    }

    /// The G-Skyline: each set of `k` items that no other such set dominates. Groups and their
    /// members are in the order in which the items were pushed.
    ///
    /// # Errors
    ///
    /// If `k` is not from 1 to 64, or a key has more than ten million groups.
    pub fn groups(&mut self, k: u32) -> Result<Vec<Vec<&T>>, Error> {
        require((1..=MAX_K).contains(&k), format!("k must be from 1 to {MAX_K}"))?;
        let (mut changes, mut groups) = (Vec::new(), Vec::<Vec<u64>>::new());
        if let Some((plan, keys)) = self.result(Goal::Groups { k, form: GroupForm::List }) {
            keys.iter_mut().try_for_each(|(_, state)| state.result(plan, &mut changes))?;
        }
        for change in changes {
            let Change::AllGroups(set) = change else { continue };
            let mut enumerator = set.groups(k as usize);
            while let Some(members) = enumerator.next_group()? {
                groups.push(members.iter().map(|&member| set.rows[member as usize].0).collect());
            }
        }
        groups.sort();
        Ok(groups.iter().map(|group| group.iter().map(|n| &self.items[n].0).collect()).collect())
    }

    /// The layer and number of each item of a result, sorted.
    fn ranked(&mut self, goal: Goal) -> Vec<(u32, u64)> {
        let Some((plan, keys)) = self.result(goal) else { return Vec::new() };
        let points = keys.iter_mut().flat_map(|(_, state)| state.ranked(plan));
        let mut ranked: Vec<_> = points.map(|(point, layer)| (layer, point.0)).collect();
        ranked.sort_unstable();
        ranked
    }

    /// The state for `goal`, brought up to date; none before the first item.
    fn result(&mut self, goal: Goal) -> Option<(&Plan, &mut KeyedState<Point>)> {
        if self.results.iter().all(|(plan, _)| plan.goal != goal) {
            let limits = Limits { max_groups: Limits::DEFAULT.max_groups, ..Limits::NONE };
            let plan = Plan { limits, ..Plan::new(self.shape.clone()?, goal, Removals::Any, None) };
            let mut keys = KeyedState::default();
            self.items.values().for_each(|(_, point)| keys.insert(&plan, point.clone()));
            self.results.push((plan, keys));
        }
        let (plan, keys) = self.results.iter_mut().find(|(plan, _)| plan.goal == goal)?;
        keys.catch_up(plan);
        Some((plan, keys))
    }

    /// Keeps the changes from piling up in a result that is no longer read.
    fn bound_backlog(&mut self) {
        if self.pushed.is_multiple_of(1 << 16) {
            self.results.iter_mut().for_each(|(plan, keys)| keys.catch_up(plan));
        }
    }
}
