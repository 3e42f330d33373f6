//! The skyline of a stream that only grows.

use std::rc::Rc;

use differential_dataflow::{ExchangeData, VecCollection};
use timely::dataflow::StreamVec;
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::items::{context_of, filter_items, merge_items};

use crate::kernel::plan::{Goal, Removals};
use crate::query::scoring::preferences::Scores;

/// Extension trait for the skyline of a stream.
pub trait StreamSkyline<'scope, T: Timestamp, D> {
    /// The items so far that no other dominates. Each worker drops the losers of its own share, so
    /// memory and traffic follow the result rather than the stream.
    ///
    /// ```
    /// use skystream::Score;
    /// use skystream::operators::StreamSkyline;
    /// use timely::dataflow::operators::ToStream;
    ///
    /// timely::example(|scope| {
    ///     vec![(4, 400), (24, 380), (14, 340)]
    ///         .to_stream(scope)
    ///         .skyline(|&(distance, price)| [Score::lowest(distance), Score::lowest(price)])
    ///         .inspect(|(hotel, _time, _diff)| assert_ne!(*hotel, (24, 380)));
    /// });
    /// ```
    ///
    /// # Panics
    ///
    /// If `score` does not give every item the same number of scores.
    fn skyline<S: Into<Scores>>(
        self,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, D>;
}

impl<'scope, T: Timestamp + TotalOrder, D: ExchangeData> StreamSkyline<'scope, T, D>
    for StreamVec<'scope, T, D>
{
    fn skyline<S: Into<Scores>>(
        self,
        score: impl Fn(&D) -> S + 'static,
    ) -> VecCollection<'scope, T, D> {
        let score = Rc::new(move |item: &D| score(item).into());
        let context = |scores: &Scores| context_of(scores, Goal::SKYLINE, Removals::Never);
        let for_plan = score.clone();
        let survivors = filter_items(self, context, move |item| score(item));
        merge_items(survivors, move |item| context(&for_plan(item)))
            .map(|(mut items, _)| items.remove(0))
    }
}
