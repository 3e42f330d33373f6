//! Skyline, layers and groups of a differential collection.

use differential_dataflow::{ExchangeData, VecCollection};
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::items::rank_collection;
use crate::kernel::gskyline::MAX_K;
use crate::kernel::plan::{Goal, GroupForm};
use crate::query::scoring::preferences::Scores;

/// Extension trait for collections with arbitrary retractions.
///
/// Each result is kept up to date incrementally, on the worker of its key. Copies of an item are equal rows,
/// which do not dominate each other.
///
/// ```
/// use differential_dataflow::input::Input;
/// use skystream::Score;
/// use skystream::operators::Pareto;
///
/// timely::example(|scope| {
///     let (_, hotels) = scope.new_collection_from([(4, 400), (24, 380), (14, 340)]);
///     let score = |&(distance, price): &(u32, u32)| [Score::lowest(distance), Score::lowest(price)];
///     let layers = [((4, 400), 1), ((14, 340), 1), ((24, 380), 2)];
///     hotels.clone().layers(score).assert_eq(scope.new_collection_from(layers).1);
///     let pairs = [vec![(4, 400), (14, 340)], vec![(14, 340), (24, 380)]];
///     hotels.groups(2, score).assert_eq(scope.new_collection_from(pairs).1);
/// });
/// ```
///
/// # Panics
///
/// Each operator panics if `score` does not give every item the same number of scores.
pub trait Pareto<'scope, T: Timestamp, D> {
    /// The items that no other dominates.
    fn skyline<S: Into<Scores>>(
        self,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, D>;

    /// Every item with its layer. The skyline is layer 1.
    fn layers<S: Into<Scores>>(
        self,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, (D, u32)>;

    /// The G-Skyline: each set of `k` items, sorted, that no other such set dominates.
    ///
    /// # Panics
    ///
    /// If `k` is not from 1 to 64, or is so large that seconds of search find no group.
    fn groups<S: Into<Scores>>(
        self,
        k: u32,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, Vec<D>>;
}

impl<'scope, T: Timestamp + TotalOrder, D: ExchangeData> Pareto<'scope, T, D>
    for VecCollection<'scope, T, D>
{
    fn skyline<S: Into<Scores>>(
        self,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, D> {
        rank_collection(self, Goal::SKYLINE, score).map(|(mut members, _)| members.swap_remove(0))
    }

    fn layers<S: Into<Scores>>(
        self,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, (D, u32)> {
        rank_collection(self, Goal::ALL_LAYERS, score)
            .map(|(mut members, layer)| (members.swap_remove(0), layer))
    }

    fn groups<S: Into<Scores>>(
        self,
        k: u32,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, Vec<D>> {
        assert!((1..=MAX_K).contains(&k), "k must be from 1 to {MAX_K}");
        rank_collection(self, Goal::Groups { k, form: GroupForm::List }, score)
            .map(|(members, _)| members)
    }
}
