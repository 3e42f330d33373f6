//! The answers of `why`, in JSON.

use std::cmp::Ordering;

use super::jsonl::{identity, key_field, object};
use crate::model::{Chance, Datum, Explanation, Finding, Ranked, Row, Tick, Weighing};
use crate::sink::describe::Describer;

impl Finding {
    /// For a row outside the skyline: the text of the `why` field, and the tick at which the reason arose, if it has
    /// one.
    pub(super) fn reason(&self) -> Option<(&'static str, Option<Tick>)> {
        Some(match *self {
            Finding::InSkyline => return None,
            Finding::Weighed(Weighing { reaches_threshold: true, .. }) => return None,
            Finding::Weighed(_) => ("unlikely", None),
            Finding::Beaten(_) => ("dominated", None),
            Finding::Expired(tick) => ("expired", Some(tick)),
            Finding::Replaced(tick) => ("replaced", Some(tick)),
            Finding::Pending(tick) => ("not yet arrived", Some(tick)),
            Finding::Filtered | Finding::Incomplete => ("filtered out", None),
            Finding::Unreadable => ("skipped", None),
        })
    }
}

/// How `winner` compares with `row` in each of the query's fields; `Less` is better.
pub fn comparisons(winner: &Row, row: &Row, describer: &Describer) -> Vec<Ordering> {
    let query = &describer.schema().query;
    let in_field = |field| {
        let is_of_field = |&at: &usize| query.preferences[query.layout[at]].operand == field;
        let compare = |at: usize| winner.scores()[at].cmp(&row.scores()[at]);
        (0..query.layout.len()).filter(is_of_field).map(compare).min().unwrap_or(Ordering::Equal)
    };
    (0..query.operands.len()).map(in_field).collect()
}

/// One object for each row with this `id`, or one that says that there is no such row.
pub fn answers<'a>(
    id: &'a str,
    found: &'a [Explanation],
    describer: &'a Describer,
) -> impl Iterator<Item = Datum<'a>> {
    let text = |text: &'a str| Datum::Text(text.into());
    let absence =
        [("id", text(id)), ("skyline", Datum::Boolean(false)), ("why", text("not found"))];
    found.iter().map(|one| answer(one, describer)).chain(found.is_empty().then(|| object(absence)))
}

fn answer<'a>(
    Explanation { row, finding }: &'a Explanation,
    describer: &'a Describer,
) -> Datum<'a> {
    let chance = |chance: Chance| ("probability", Datum::Decimal(chance.to_string().into()));
    let values = |row: &'a Row| {
        let texts = row.values().map(|value| Datum::Text(value.shown()));
        ("values", object(describer.field_names().zip(texts)))
    };
    let winner = |winner: &'a Row| {
        let mut fields = identity(winner, describer);
        if describer.schema().is_uncertain() {
            fields.push(chance(winner.probability().into()));
        }
        let orders = describer.field_names().zip(comparisons(winner, row, describer));
        let better = orders.filter(|(_, order)| order.is_lt());
        let better = better.map(|(name, _)| Datum::Text(name.into())).collect();
        fields.extend([values(winner), ("better", Datum::List(better))]);
        object(fields)
    };
    let mut fields = [key_field(row.key(), describer), identity(row, describer)].concat();
    fields.push(("skyline", Datum::Boolean(finding.reason().is_none())));
    if let Finding::Weighed(weighing) = finding {
        fields.push(chance(weighing.chance));
        fields.push(("dominators", Datum::Integer(weighing.dominators.into())));
    }
    if let Some((reason, tick)) = finding.reason() {
        let moment = if describer.settings.timed { Datum::Time } else { Datum::Integer };
        fields.push(("why", Datum::Text(reason.into())));
        fields.extend(tick.map(|tick| ("at", moment(tick))));
    }
    fields.push(values(row));
    if let Finding::Beaten(rows) | Finding::Weighed(Weighing { likeliest: rows, .. }) = finding
        && !rows.is_empty()
    {
        fields.push(("by", Datum::List(rows.iter().map(winner).collect())));
    }
    fields.push(("row", describer.record(row)));
    object(fields)
}
