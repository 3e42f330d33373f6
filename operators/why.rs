//! The `why` command: explains what became of the rows with a given id.
//!
//! `watch` copies those rows before any filter can drop them. The merge keeps the copies in a `Watchlist`, apart
//! from the rows that it ranks, and compares them with the result when the job ends.

use std::collections::BTreeMap;
use std::rc::Rc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use super::watermarks::TimedBatch;
use crate::kernel::keyed_state::KeyedState;
use crate::kernel::plan::Plan;
use crate::kernel::uncertain::rows::weigh;
use crate::model::{
    COMPOSITE_MARK, Error, Event, EventKind, Explanation, Finding, Ranked, RowStatus, Tick,
    display, row_label,
};
use crate::runtime::messages::Round;

/// Estimated bytes for an entry of the watchlist, not counting the row itself.
const ENTRY_BYTES: usize = 200;

/// Copies the rows with the id `wanted`, whether or not they pass the filter. A row without an id is matched by its
/// row number.
pub fn watch<'scope>(
    batches: StreamVec<'scope, Round, Rc<TimedBatch>>,
    wanted: String,
    partitioned: bool,
) -> StreamVec<'scope, Round, Event> {
    let may_be_number = wanted.starts_with(|first: char| first.is_ascii_digit());
    batches.flat_map(move |batch| {
        let is_wanted = |&row: &usize| match batch.scored.id(row) {
            _ if batch.scored.statuses[row] == RowStatus::Repeated => false,
            [] => may_be_number && row_label(batch.n(row), partitioned) == wanted,
            id => id == wanted.as_bytes() || id[0] == COMPOSITE_MARK && display(id) == wanted,
        };
        let event = |row| EventKind::Watched(batch.scored.statuses[row], None).of(batch.copy(row));
        (0..batch.scored.len()).filter(is_wanted).map(event).collect::<Vec<_>>()
    })
}

/// A row, its status, and when it was replaced.
type Watched<R> = (R, RowStatus, Option<Tick>);

/// The rows that are asked about, on the worker of their key.
pub struct Watchlist<R> {
    /// Indexed by the row's number and key.
    rows: BTreeMap<(u64, Vec<u8>), Watched<R>>,
    bytes: usize,
}

impl<R: Ranked> Watchlist<R> {
    pub fn new() -> Watchlist<R> {
        Watchlist { rows: BTreeMap::new(), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn watch(&mut self, row: R, status: RowStatus, replaced: Option<Tick>) {
        self.bytes += ENTRY_BYTES + row.size();
        self.rows.insert((row.n(), row.key().to_vec()), (row, status, replaced));
    }

    pub fn note_replacement(&mut self, row: &R, at: Tick) {
        if let Some((.., replaced)) = self.rows.get_mut(&(row.n(), row.key().to_vec())) {
            *replaced = Some(at);
        }
    }

    pub fn save(&self) -> impl Iterator<Item = Event<R>> {
        let rows = self.rows.values();
        rows.map(|(row, status, replaced)| EventKind::Watched(*status, *replaced).of(row.clone()))
    }

    /// Explains each watched row, given the result at `now`. `account` is called with the total bytes of the lists
    /// of dominators so far, and can fail at the memory limit.
    pub fn explain(
        &self,
        plan: &Plan,
        keys: &mut KeyedState<R>,
        now: Tick,
        mut account: impl FnMut(usize) -> Result<(), Error>,
    ) -> Result<Vec<Explanation<R>>, Error> {
        let mut bytes = 0;
        let explain = |(row, status, replaced): &Watched<R>| {
            let beats = |other: &&R| plan.shape.dominates(&other.scores(), &row.scores());
            let finding = match (status, *replaced) {
                (RowStatus::Bad, _) => Finding::Unreadable,
                (RowStatus::Filtered, _) => Finding::Filtered,
                (RowStatus::Incomplete, _) => Finding::Incomplete,
                (_, Some(at)) if at < row.expires() => Finding::Replaced(at),
                _ if row.expires() <= now => Finding::Expired(row.expires()),
                _ if row.joins() > now => Finding::Pending(row.joins()),
                _ if let Some(threshold) = plan.threshold => {
                    let live = keys.update(row.key()).into_iter().flat_map(|state| state.rows());
                    Finding::Weighed(weigh(row, live.filter(beats).collect(), threshold))
                }
                _ => {
                    let states = keys.update(row.key()).into_iter();
                    let skyline = states.flat_map(|state| state.ranked(plan)).map(|(row, _)| row);
                    let mut better: Vec<R> = skyline.filter(beats).cloned().collect();
                    better.sort_by_key(R::n);
                    bytes += size_of_val(&better[..]);
                    account(bytes)?;
                    if better.is_empty() { Finding::InSkyline } else { Finding::Beaten(better) }
                }
            };
            Ok(Explanation { row: row.clone(), finding })
        };
        self.rows.values().map(explain).collect()
    }
}
