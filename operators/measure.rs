//! The `measure` command: reports the size and the hypervolume of each key's skyline in place of its rows.
//!
//! The merge calls these functions. When changes are tracked, a key is reported only if one of the two numbers has
//! changed.

use foldhash::HashMap;

use crate::kernel::key_state::KeyState;
use crate::kernel::plan::Plan;
use crate::model::{Change, Error, Ranked};
use crate::query::results::measures::{Measures, volume};

/// The size and the hypervolume last reported for each key whose skyline is not empty.
#[derive(Default)]
pub struct LastMeasures(HashMap<Box<[u8]>, (u64, f64)>);

/// The size and the hypervolume of one key's skyline.
pub fn measure<R: Ranked>(
    rows: &[&R],
    measures: &Measures,
    plan: &Plan,
) -> Result<(u64, f64), Error> {
    let (costs, reference) =
        (rows.iter().map(|row| measures.costs(row.scores())), measures.reference.as_deref());
    Ok((rows.len() as u64, volume(costs, reference.unwrap_or_default(), &plan.interrupt)?))
}

impl LastMeasures {
    /// Measures a key whose skyline has changed. Returns `None` if the size and the hypervolume are as last
    /// reported.
    pub fn update<R: Ranked>(
        &mut self,
        key: &[u8],
        state: &mut KeyState<R>,
        measures: &Measures,
        plan: &Plan,
    ) -> Result<Option<Change<R>>, Error> {
        let now = measure(&Vec::from_iter(state.ranked(plan).map(|(row, _)| row)), measures, plan)?;
        let before = if now.0 == 0 { self.0.remove(key) } else { self.0.insert(key.into(), now) };
        Ok((now != before.unwrap_or_default()).then_some(Change::Measure(now.0, now.1)))
    }
}
