//! `measure`: in place of a skyline's rows, their number and their hypervolume.

use foldhash::HashMap;

use crate::kernel::key_state::KeyState;
use crate::kernel::plan::Plan;
use crate::model::{Change, Error, Ranked};
use crate::query::results::measures::{Measures, volume};

/// What was last reported of each key that has rows.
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
    /// The change to report of a key whose skyline has changed, if there is one.
    pub fn update<R: Ranked>(
        &mut self,
        (key, state): (&[u8], &mut KeyState<R>),
        measures: &Measures,
        plan: &Plan,
    ) -> Result<Option<Change<R>>, Error> {
        let now = measure(&Vec::from_iter(state.ranked(plan).map(|(row, _)| row)), measures, plan)?;
        let before = if now.0 == 0 { self.0.remove(key) } else { self.0.insert(key.into(), now) };
        Ok((now != before.unwrap_or_default()).then_some(Change::Measure(now.0, now.1)))
    }
}
