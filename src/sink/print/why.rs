//! The answers of `why`, in JSON.

use std::cmp::Ordering;

use super::jsonl::{write_identity, write_key};
use super::table::write_lines;
use crate::model::{
    Chance, Explanation, Finding, JsonObject, Ranked, Row, Tick, Weighing, display, format_time,
    write_string,
};
use crate::sink::describe::Describer;

impl Finding {
    /// For a row outside the skyline: the reason in JSON, and when it came about.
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

    /// The rows that it names as beating the row.
    pub(super) fn winners(&self) -> &[Row] {
        match self {
            Finding::Beaten(rows) | Finding::Weighed(Weighing { likeliest: rows, .. }) => rows,
            _ => &[],
        }
    }
}

/// How `winner` compares with `row` in each of the query's fields; `Less` is better.
pub fn comparisons(winner: &Row, row: &Row, describer: &Describer) -> Vec<Ordering> {
    let query = &describer.settings.schema.query;
    let in_field = |field| {
        let is_of_field = |&at: &usize| query.preferences[query.layout[at]].operand == field;
        let compare = |at: usize| winner.scores()[at].cmp(&row.scores()[at]);
        (0..query.layout.len()).filter(is_of_field).map(compare).min().unwrap_or(Ordering::Equal)
    };
    (0..query.operands.len()).map(in_field).collect()
}

pub fn write_json(
    id: &str,
    explanations: &[Explanation],
    describer: &Describer,
    out: &mut Vec<u8>,
) {
    let values = |row: &Row, object: &mut JsonObject| {
        let mut values = JsonObject::new(object.member("values"));
        for (name, value) in describer.field_names().zip(row.values()) {
            values.text(name, &display(value));
        }
        values.close();
    };
    if explanations.is_empty() {
        let answer = serde_json::json!({ "id": id, "skyline": false, "why": "not found" });
        write_lines([answer.to_string()], out);
    }
    for Explanation { row, finding } in explanations {
        let mut object = JsonObject::new(out);
        write_key(row.key(), describer, &mut object);
        write_identity(row, describer, &mut object);
        object.literal("skyline", finding.reason().is_none());
        if let Finding::Weighed(weighing) = finding {
            object.literal("probability", weighing.chance);
            object.literal("dominators", weighing.dominators);
        }
        if let Some((reason, tick)) = finding.reason() {
            object.text("why", reason);
            match tick {
                Some(tick) if describer.settings.timed => object.text("at", &format_time(tick)),
                Some(tick) => object.literal("at", tick),
                None => {}
            }
        }
        values(row, &mut object);
        if !finding.winners().is_empty() {
            object.list("by", finding.winners(), |winner, out| {
                let mut object = JsonObject::new(out);
                write_identity(winner, describer, &mut object);
                if describer.settings.schema.is_uncertain() {
                    object.literal("probability", Chance::from(winner.probability()));
                }
                values(winner, &mut object);
                let orders = describer.field_names().zip(comparisons(winner, row, describer));
                let better = orders.filter(|(_, order)| order.is_lt());
                object.list("better", better, |(name, _), out| write_string(name, out));
                object.close();
            });
        }
        describer.write_json(row, object.member("row"));
        object.close();
        out.push(b'\n');
    }
}
