//! `Front`: the incremental kernels behind a plain collection, for a program without a dataflow.
//!
//! Each kind of result that has been read keeps a kernel state of its own. `push` and `remove` record their change
//! in every such state, and a state catches up when its result is next read.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::kernel::gskyline::MAX_K;
use crate::kernel::gskyline::enumerate::visit_groups;
use crate::kernel::keyed_state::KeyedState;
use crate::kernel::limits::Limits;
use crate::kernel::plan::{Goal, GroupForm, Plan, Removals};
use crate::kernel::uncertain::threshold::Threshold;
use crate::model::{
    Chance, Change, Error, GroupAggregate, GroupScore, Ranked, Reason, Shape, Vector, require,
};
use crate::query::scoring::preferences::Scores;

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
    /// The shape of the first item's scores, which every later item must match.
    shape: Option<Arc<Shape>>,
    /// The state of each result that has been read.
    results: Vec<(Plan, KeyedState<Point>)>,
}

/// Identifies an item of a [`Front`]. An id is never reused, even after its item is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemId(u64);

#[derive(Clone)]
struct Point(u64, Arc<Scores>, f64);

/// Identifies one of the results that a `Front` keeps up to date.
#[derive(Clone, Copy, PartialEq)]
struct Question(Goal, Option<Threshold>, Option<GroupAggregate>);

impl Ranked for Point {
    fn n(&self) -> u64 {
        self.0
    }

    fn vector(&self) -> Vector<'_> {
        Vector::Exact(&self.1.vector)
    }

    fn key(&self) -> &[u8] {
        &self.1.key
    }

    fn probability(&self) -> f64 {
        self.2
    }
}

impl Question {
    fn of(plan: &Plan) -> Question {
        Question(plan.goal, plan.threshold, plan.aggregate)
    }
}

fn checked(threshold: f64) -> Result<Threshold, Error> {
    Threshold::new(threshold)
        .ok_or_else(|| Error::usage("a threshold must be above 0 and at most 1"))
}

impl Point {
    /// A copy of the point for the state of `plan`. Its probability is 1 unless the plan has a threshold.
    fn seen_by(&self, plan: &Plan) -> Point {
        Point(self.0, self.1.clone(), if plan.threshold.is_some() { self.2 } else { 1.0 })
    }
}

impl<T> Default for Front<T> {
    fn default() -> Front<T> {
        Front::new()
    }
}

impl<T> Front<T> {
    /// Creates an empty front.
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
        self.push_uncertain(item, scores, 1.0)
    }

    /// Adds an item that is true only with this `probability`, independently of the others. Only
    /// [`likely_skyline`](Self::likely_skyline) and [`likely_groups`](Self::likely_groups) use the probability; the
    /// other results treat the item as certain.
    ///
    /// # Errors
    ///
    /// As [`push`](Self::push), or if the probability is not from 0 to 1.
    pub fn push_uncertain(
        &mut self,
        item: T,
        scores: impl Into<Scores>,
        probability: f64,
    ) -> Result<ItemId, Error> {
        require((0.0..=1.0).contains(&probability), "a probability must be from 0 to 1")?;
        let point = Point(self.pushed, Arc::new(scores.into()), probability);
        let shape = point.1.shape();
        let fits = *self.shape.get_or_insert_with(|| shape.clone()) == shape;
        require(fits, "every item needs scores of the same number and form as the first")?;
        self.results.iter_mut().for_each(|(plan, keys)| keys.insert(plan, point.seen_by(plan)));
        self.items.insert(self.pushed, (item, point));
        self.pushed += 1;
        self.bound_backlog();
        Ok(ItemId(self.pushed - 1))
    }

    /// Removes an item and returns it, or returns `None` if it has already been removed.
    pub fn remove(&mut self, id: ItemId) -> Option<T> {
        let (item, point) = self.items.remove(&id.0)?;
        for (_, keys) in &mut self.results {
            if let Some(state) = keys.update(point.key()) {
                state.remove(&point, Reason::Replaced);
            }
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
        Ok(self.listed(k, None, None)?.into_iter().map(|(members, _)| members).collect())
    }

    /// The items whose chance of being true and undominated is at least `threshold`, each with that
    /// chance, in the order in which they were pushed.
    ///
    /// ```
    /// use skystream::{Front, Score};
    ///
    /// let mut sensors = Front::new();
    /// sensors.push_uncertain("hot", [Score::highest(41)], 0.4)?;
    /// sensors.push_uncertain("warm", [Score::highest(35)], 0.5)?;
    /// assert_eq!(sensors.likely_skyline(0.3)?, [(&"hot", 0.4), (&"warm", 0.3)]);
    /// assert_eq!(sensors.likely_groups(2, 0.1)?, [(vec![&"hot", &"warm"], 0.2)]);
    /// # Ok::<(), skystream::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the threshold is not above 0 and at most 1, or is so low that the result takes 4 GB.
    pub fn likely_skyline(&mut self, threshold: f64) -> Result<Vec<(&T, f64)>, Error> {
        let changes = self.whole(Question(Goal::SKYLINE, Some(checked(threshold)?), None))?;
        let mut rows: Vec<_> = changes.iter().filter_map(Change::row).collect();
        rows.sort_unstable_by_key(|change| change.row.0);
        Ok(rows.iter().map(|change| (&self.items[&change.row.0].0, change.chance.into())).collect())
    }

    /// The sets of `k` items whose chance of being a group is at least `threshold`, each with that
    /// chance.
    ///
    /// # Errors
    ///
    /// As [`groups`](Self::groups) and [`likely_skyline`](Self::likely_skyline).
    pub fn likely_groups(&mut self, k: u32, threshold: f64) -> Result<Vec<(Vec<&T>, f64)>, Error> {
        self.listed(k, Some(checked(threshold)?), None)
    }

    /// The groups whose sums, or worst scores, no other group's dominate.
    ///
    /// # Errors
    ///
    /// As [`groups`](Self::groups), or if the scores come from a query with `then`, or one that is
    /// to be summed is missing or infinite.
    pub fn aggregate_groups(
        &mut self,
        k: u32,
        aggregate: GroupAggregate,
    ) -> Result<Vec<Vec<&T>>, Error> {
        let is_plain = self.shape.as_ref().is_none_or(|shape| shape.is_plain());
        require(is_plain, "an aggregate needs preferences that are equally important")?;
        let mut scores = self.items.values().flat_map(|(_, point)| &point.1.vector);
        require(
            aggregate != GroupAggregate::Sum || scores.all(|score| score.coarse().is_finite()),
            "a missing or infinite value has no sum",
        )?;
        Ok(self.listed(k, None, Some(aggregate))?.into_iter().map(|(members, _)| members).collect())
    }

    /// The groups with their chances, in order.
    fn listed(
        &mut self,
        k: u32,
        threshold: Option<Threshold>,
        aggregate: Option<GroupAggregate>,
    ) -> Result<Vec<(Vec<&T>, f64)>, Error> {
        require((1..=MAX_K).contains(&k), format!("k must be from 1 to {MAX_K}"))?;
        let (goal, mut groups) = (Goal::Groups { k, form: GroupForm::List }, Vec::new());
        for change in self.whole(Question(goal, threshold, aggregate))? {
            visit_groups(&change, goal, |_, members, score| {
                let numbers: Vec<u64> = members.iter().map(|point| point.0).collect();
                let chance = score.and_then(GroupScore::chance).unwrap_or(Chance::CERTAIN);
                groups.push((numbers, chance))
            })?;
        }
        groups.sort();
        let items = |numbers: Vec<u64>| numbers.iter().map(|n| &self.items[n].0).collect();
        Ok(groups.into_iter().map(|(numbers, chance)| (items(numbers), chance.into())).collect())
    }

    fn whole(&mut self, question: Question) -> Result<Vec<Change<Point>>, Error> {
        let mut changes = Vec::new();
        let Some((plan, keys)) = self.result(question) else { return Ok(changes) };
        let outcome = keys.iter_mut().try_for_each(|(_, state)| state.result(plan, &mut changes));
        // A state that has exceeded a limit is no longer valid. Drop it, so that the next read rebuilds it.
        self.results.retain(|(plan, _)| outcome.is_ok() || Question::of(plan) != question);
        outcome.map(|()| changes)
    }

    /// The layer and number of each item of a result, sorted.
    fn ranked(&mut self, goal: Goal) -> Vec<(u32, u64)> {
        let Some((plan, keys)) = self.result(Question(goal, None, None)) else { return Vec::new() };
        let points = keys.iter_mut().flat_map(|(_, state)| state.ranked(plan));
        let mut ranked: Vec<_> = points.map(|(point, layer)| (layer, point.0)).collect();
        ranked.sort_unstable();
        ranked
    }

    /// The state for a `question`, brought up to date; none before the first item.
    fn result(&mut self, question: Question) -> Option<(&Plan, &mut KeyedState<Point>)> {
        if self.results.iter().all(|(plan, _)| Question::of(plan) != question) {
            let Question(goal, threshold, aggregate) = question;
            let is_plain = threshold.is_none() && aggregate.is_none();
            let max_bytes = if is_plain { usize::MAX } else { Limits::DEFAULT.max_bytes };
            let limits = Limits { max_bytes, ..Limits::DEFAULT };
            let plan = Plan::new(self.shape.clone()?, goal, Removals::Any, None);
            let plan = Plan { limits, aggregate, ..plan };
            let plan = match threshold {
                Some(threshold) => plan.with_threshold(threshold),
                None => plan,
            };
            let mut keys = KeyedState::default();
            self.items.values().for_each(|(_, point)| keys.insert(&plan, point.seen_by(&plan)));
            self.results.push((plan, keys));
        }
        let (plan, keys) =
            self.results.iter_mut().find(|(plan, _)| Question::of(plan) == question)?;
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
