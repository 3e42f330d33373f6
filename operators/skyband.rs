//! The k-skyband of a differential collection.

use differential_dataflow::{ExchangeData, VecCollection};
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::items::rank_collection;
use crate::kernel::plan::Goal;
use crate::model::Ties;
use crate::query::scoring::preferences::Scores;

/// Extension trait for the runners-up of a collection with arbitrary retractions.
pub trait Skyband<'scope, T: Timestamp, D> {
    /// The items that fewer than `k` others dominate.
    ///
    /// ```
    /// use differential_dataflow::input::Input;
    /// use skystream::operators::Skyband;
    /// use skystream::{Score, Scores};
    ///
    /// timely::example(|scope| {
    ///     let (_, prices) = scope.new_collection_from([('a', 1), ('a', 2), ('a', 3), ('b', 9)]);
    ///     prices
    ///         .skyband(2, |&(city, price)| Scores::from([Score::lowest(price)]).by(city.to_string()))
    ///         .assert_eq(scope.new_collection_from([('a', 1), ('a', 2), ('b', 9)]).1);
    /// });
    /// ```
    ///
    /// # Panics
    ///
    /// If `k` is 0, or `score` does not give every item the same number of scores.
    fn skyband<S: Into<Scores>>(
        self,
        k: u32,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, D>;
}

impl<'scope, T: Timestamp + TotalOrder, D: ExchangeData> Skyband<'scope, T, D>
    for VecCollection<'scope, T, D>
{
    fn skyband<S: Into<Scores>>(
        self,
        k: u32,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, D> {
        assert!(k > 0, "k must be at least 1");
        let goal = Goal::Skyband { k, ties: Ties::All };
        rank_collection(self, goal, score).map(|(mut items, _)| items.remove(0))
    }
}
