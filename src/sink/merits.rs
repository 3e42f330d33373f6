//! `contribution()`, `crowding()` and `compromise()`: the values that describe a row's place on its key's front.
//!
//! Under `layers`, each layer is a front of its own. Under `--within`, a row that is only near the front contributes
//! 0, has no crowding distance, and gets its compromise on the front's scale.

use super::settings::OutputSettings;
use crate::kernel::hypervolume::contributions;
use crate::kernel::pick::{Extent, compromises, crowding};
use crate::model::{Error, Ranked, Row};
use crate::query::expressions::function::Merit;
use crate::query::results::measures::push_box;
use crate::query::results::selection::with_merits;
use crate::query::scoring::preferences::Query;

/// For each preference of a query without `then`: the position of each row, of which less is better.
fn positions(query: &Query, rows: &[&Row]) -> Vec<Vec<Option<f64>>> {
    let mut columns = vec![Vec::with_capacity(rows.len()); query.layout.len()];
    for row in rows {
        let scores = query.layout.iter().zip(row.scores());
        for (column, (&preference, score)) in columns.iter_mut().zip(scores) {
            column.push(query.preferences[preference].position(score));
        }
    }
    columns
}

/// For each preference: the position of each of `rows`, scaled from 0 for the best of the `front` to 1 for its worst.
pub fn scaled_columns(rows: &[&Row], front: &[&Row], query: &Query) -> Vec<Vec<f64>> {
    let scaled = |(own, front): (Vec<Option<f64>>, Vec<Option<f64>>)| {
        let extent = Extent::of(front.into_iter());
        own.into_iter().map(|position| extent.scale(position)).collect()
    };
    positions(query, rows).into_iter().zip(positions(query, front)).map(scaled).collect()
}

fn heaviest_weight(settings: &OutputSettings) -> f64 {
    settings.shortlist.weights.iter().copied().reduce(f64::max).unwrap_or(1.0)
}

/// The [`scaled_columns`] times their `--weights`. The weights are divided by the heaviest, so no square overflows.
pub fn weighted_columns(rows: &[&Row], front: &[&Row], settings: &OutputSettings) -> Vec<Vec<f64>> {
    let (mut columns, heaviest) =
        (scaled_columns(rows, front, &settings.schema.query), heaviest_weight(settings));
    for (column, weight) in columns.iter_mut().zip(&settings.shortlist.weights) {
        column.iter_mut().for_each(|position| *position *= weight / heaviest);
    }
    columns
}

/// Copies of one key's `rows`, which hold the merits that the job needs. Each row comes with its layer, and the rows
/// of a layer must be in input order.
pub fn rated(rows: &[(&Row, u32)], settings: &OutputSettings) -> Result<Vec<Row>, Error> {
    let mut merits = vec![[0.0, f64::NAN, f64::NAN]; rows.len()];
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by_key(|&at| rows[at].1);
    for places in order.chunk_by(|&a, &b| rows[a].1 == rows[b].1 || settings.has_near_rows) {
        let all = Vec::from_iter(places.iter().map(|&at| rows[at].0));
        let front = &all[..places.partition_point(|&at| rows[at].1 == rows[places[0]].1)];
        for &merit in &settings.schema.selection.merits {
            let values = match merit {
                Merit::Contribution => contribution_of_each(front, settings)?,
                Merit::Crowding => crowding(&positions(&settings.schema.query, front)),
                Merit::Compromise => {
                    let (distances, heaviest) = (
                        compromises(&weighted_columns(&all, front, settings)),
                        heaviest_weight(settings),
                    );
                    distances.into_iter().map(|distance| distance * heaviest).collect()
                }
            };
            places.iter().zip(values).for_each(|(&at, value)| merits[at][merit as usize] = value);
        }
    }
    Ok(rows.iter().zip(merits).map(|(&(row, _), merits)| with_merits(row, merits)).collect())
}

fn contribution_of_each(front: &[&Row], settings: &OutputSettings) -> Result<Vec<f64>, Error> {
    let measures = settings.schema.indicators.as_deref();
    let Some((measures, reference)) = measures.and_then(|own| Some((own, own.reference.as_ref()?)))
    else {
        return Ok(Vec::new());
    };
    let mut sides = Vec::new();
    let has_box = Vec::from_iter(
        front.iter().map(|row| push_box(measures.costs(row.scores()), reference, &mut sides)),
    );
    let mut volumes = contributions(&sides, reference.len(), &settings.interrupt)?.into_iter();
    Ok(has_box
        .into_iter()
        .map(|has_box| if has_box { volumes.next().unwrap_or(0.0) } else { 0.0 })
        .collect())
}
