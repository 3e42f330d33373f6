//! Turns a stream into the collection of its recent items.

use differential_dataflow::{AsCollection, VecCollection};
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::order::TotalOrder;
use timely::progress::{PathSummary, Timestamp};

/// Extension trait for sliding windows.
pub trait Window<'scope, T: Timestamp, D> {
    /// An item of time `t` is in the collection from `t` up to, not including, `t + width`.
    ///
    /// ```
    /// use skystream::Score;
    /// use skystream::operators::{Pareto, Window};
    /// use timely::dataflow::operators::ToStream;
    ///
    /// timely::example(|scope| {
    ///     vec![(31, 40), (35, 22)]
    ///         .to_stream(scope)
    ///         .window(10)
    ///         .skyline(|&(temp, humidity)| [Score::highest(temp), Score::lowest(humidity)])
    ///         .inspect(|change| assert!([((35, 22), 0, 1), ((35, 22), 10, -1)].contains(change)));
    /// });
    /// ```
    fn window(self, width: T::Summary) -> VecCollection<'scope, T, D>;
}

impl<'scope, T: Timestamp + TotalOrder, D: Clone + 'static> Window<'scope, T, D>
    for StreamVec<'scope, T, D>
{
    fn window(self, width: T::Summary) -> VecCollection<'scope, T, D> {
        let updates: StreamVec<'scope, T, _> = self.unary(Pipeline, "Window", |_, _| {
            move |input, output| {
                input.for_each(|capability, items| {
                    let Some(time) = capability.least() else { return };
                    let mut session = output.session(&capability);
                    for item in items.drain(..) {
                        if let Some(expiry) = width.results_in(time) {
                            session.give((item.clone(), expiry, -1));
                        }
                        session.give((item, time.clone(), 1));
                    }
                });
            }
        });
        updates.as_collection()
    }
}
