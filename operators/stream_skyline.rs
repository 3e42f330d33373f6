//! The skyline of a stream that only grows.

use std::rc::Rc;

use differential_dataflow::{AsCollection, ExchangeData, VecCollection};
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::pareto::{SKYLINE, track};
use crate::kernel::filter::growing_skyband::{Admission, GrowingSkyband};
use crate::kernel::plan::Removals;
use crate::query::preferences::Scores;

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
        let local_score = score.clone();
        let survivors: StreamVec<'scope, T, (D, T, isize)> =
            self.unary(Pipeline, "LocalSkyline", |_, _| {
                let mut front: Option<(GrowingSkyband, usize)> = None;
                let mut newest = T::minimum();
                move |input, output| {
                    input.for_each(|capability, items| {
                        let Some(time) = capability.least() else { return };
                        // An item cannot be dropped for losing to one of a later time.
                        let in_order = newest <= *time;
                        newest = time.clone().max(newest.clone());
                        let mut survives = |item: &D| {
                            let scores: Scores = local_score(item);
                            let (front, width) = front.get_or_insert_with(|| {
                                (GrowingSkyband::new(scores.shape(), 1), scores.vector.len())
                            });
                            !in_order
                                || scores.vector.len() != *width
                                || front.offer(&scores.vector) != Admission::Lost
                        };
                        output.session(&capability).give_iterator(
                            items
                                .drain(..)
                                .filter(&mut survives)
                                .map(|item| (item, time.clone(), 1)),
                        );
                    });
                }
            });
        track(survivors.as_collection(), SKYLINE, Removals::Never, move |item| score(item))
            .map(|(mut members, _)| members.swap_remove(0))
    }
}
