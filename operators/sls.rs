//! SLS: each worker keeps a BTG of its own share, and drops a row with one look-up.

use std::rc::Rc;
use std::sync::Arc;

use differential_dataflow::{ExchangeData, VecCollection};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::generic::operator::empty;
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::candidates::{Candidates, MAX_CACHED_KEYS, filter_batches};
use super::items::{batch_items, merge_items};
use super::lattice_union::lattice_union;
use super::stream_skyline::StreamSkyline;
use crate::kernel::plan::{Goal, Plan, Removals};
use crate::kernel::sls::btg::Status;
use crate::kernel::sls::domain::Domain;
use crate::kernel::sls::keyed::KeyedBtg;
use crate::model::{Class, Event};
use crate::query::preferences::{Query, Scores};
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
    ///         .sls(&query.clone(), move |(stars, price): &(u8, u32)| {
    ///             query.score(&[stars.to_string(), price.to_string()]).expect("in range")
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
        let plan =
            Plan::new(query.shape.clone(), Goal::SKYLINE, Removals::Never, Some(domain.clone()));
        let (scope, context) = (self.scope(), Arc::new(Context::new(plan)));
        let shared = context.clone();
        let survivors = sls(batch_items(self, move |_| shared.clone(), score), &domain);
        let (events, _) = lattice_union(survivors, empty(scope), &context.clone().into());
        merge_items(events, move |_| context.clone()).map(|(mut items, _)| items.remove(0))
    }
}

/// Sends on the rows whose nodes are not dominated in their worker's BTG. That is only a cache of
/// rows already sent on, so a checkpoint needs none of it.
pub fn sls<'scope, T: Timestamp + TotalOrder, B: Candidates>(
    batches: StreamVec<'scope, T, Rc<B>>,
    domain: &Domain,
) -> StreamVec<'scope, T, Event<B::Row>> {
    let mut btgs = KeyedBtg::new(domain.clone(), Default::default());
    filter_batches("Sls", batches, move |batch| survivors(batch, &mut btgs))
}

pub fn survivors(batch: &impl Candidates, btgs: &mut KeyedBtg) -> Vec<usize> {
    let (ties, mut survivors) = (batch.plan().keeps_duplicates(), Vec::new());
    let classes: Vec<_> = batch.scores().classes().collect();
    let columns: Vec<&[Class]> = classes.iter().map(AsRef::as_ref).collect();
    match btgs.array(&[]).filter(|_| batch.is_uniform()) {
        Some(btg) => btg.filter(&columns, ties, |row| survivors.push(row)),
        None => survivors.extend(batch.rows().filter(|&row| {
            let (key, node) = (
                batch.key(row),
                btgs.domain().node(columns.iter().map(|classes| classes[row].into())),
            );
            let status = btgs.has_room(key, MAX_CACHED_KEYS).then(|| btgs.offer(key, node, |_| ()));
            status
                .is_none_or(|status| status == Status::Empty || ties && status == Status::Occupied)
        })),
    }
    survivors
}
