//! SLS, the lattice algorithm for streaming skylines, for a program's own dataflow.
//!
//! Each worker keeps a better-than graph (BTG) of its share of the stream, and drops a losing item with one
//! look-up. Items can never be retracted. A query without a lattice falls back to `StreamSkyline`.

use std::sync::Arc;

use differential_dataflow::{ExchangeData, VecCollection};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::operator::empty;
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::items::{filter_items, merge_items};
use super::lattice_union::lattice_union;
use super::stream_skyline::StreamSkyline;
use crate::kernel::plan::{Goal, Plan, Removals};
use crate::query::scoring::preferences::{Query, Scores};
use crate::runtime::context::Context;

/// Extension trait for the skyline of a stream under a [`Query`].
pub trait Sls<'scope, T: Timestamp, D> {
    /// As [`StreamSkyline::skyline`](super::StreamSkyline::skyline), for scores that `query` has
    /// given. If its preferences are all ranges, buckets and lists, each item costs one look-up
    /// in a lattice, however large the skyline is.
    ///
    /// ```
    /// use skystream::Query;
    /// use skystream::operators::Sls;
    /// use timely::dataflow::operators::ToStream;
    ///
    /// let query: Query = "stars max 1..5, price min buckets(100, 200)".parse()?;
    /// timely::example(move |scope| {
    ///     vec![(4, 90), (5, 250), (4, 120)]
    ///         .to_stream(scope)
    ///         .sls(&query.clone(), move |&(stars, price): &(u32, u32)| {
    ///             query.score_numbers(&[stars, price]).expect("in range")
    ///         })
    ///         .inspect(|(hotel, _time, _diff)| assert_ne!(*hotel, (4, 120)));
    /// });
    /// # Ok::<(), skystream::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// May panic if the scores are not those of `query`.
    fn sls(
        self,
        query: &Query,
        score: impl Fn(&D) -> Scores + 'static,
    ) -> VecCollection<'scope, T, D>;
}

impl<'scope, T: Timestamp + TotalOrder, D: ExchangeData> Sls<'scope, T, D>
    for StreamVec<'scope, T, D>
{
    fn sls(
        self,
        query: &Query,
        score: impl Fn(&D) -> Scores + 'static,
    ) -> VecCollection<'scope, T, D> {
        let Some(domain) = query.domain(true) else { return self.skyline(score) };
        let plan = Plan::new(query.shape.clone(), Goal::SKYLINE, Removals::Never, Some(domain));
        let (scope, context) = (self.scope(), Arc::new(Context::new(plan)));
        let shared = context.clone();
        let survivors = filter_items(self, move |_| shared.clone(), score);
        let (events, _) = lattice_union(survivors, empty(scope), &context.clone().into());
        merge_items(events, move |_| context.clone()).map(|(mut items, _)| items.remove(0))
    }
}
