//! The answers of `why`.

use std::cmp::Ordering;

use super::jsonl::Object;
use super::table::{Line, Table, value_cells, write_lines};
use crate::model::{
    Explanation, Finding, Row, Tick, counted, display, format_time, inert, row_label,
};
use crate::sink::describe::{Describer, write_string};

impl Finding {
    /// For a row outside the skyline: the reason in JSON, and when it came about.
    fn reason(&self) -> Option<(&'static str, Option<Tick>)> {
        Some(match *self {
            Finding::InSkyline => return None,
            Finding::Beaten(_) => ("dominated", None),
            Finding::Expired(tick) => ("expired", Some(tick)),
            Finding::Replaced(tick) => ("replaced", Some(tick)),
            Finding::Pending(tick) => ("not yet arrived", Some(tick)),
            Finding::Filtered | Finding::Incomplete => ("filtered out", None),
            Finding::Unreadable => ("skipped", None),
        })
    }

    /// What is said of the row, after its id.
    fn sentence(&self, timed: bool, is_entity: bool) -> String {
        let moment = |tick| if timed { format_time(tick) } else { format!("row {tick}") };
        let cause = match self {
            Finding::InSkyline => return "is in the skyline: no row beats it.".to_owned(),
            Finding::Beaten(by) => {
                &format!("is beaten by {}", counted(by.len() as u64, "skyline row"))
            }
            Finding::Expired(tick) => &format!("expired at {}", moment(*tick)),
            Finding::Replaced(tick) => &format!("was replaced by a later row at {}", moment(*tick)),
            Finding::Pending(tick) => &format!("arrives only at {}", moment(*tick)),
            Finding::Filtered if is_entity => "was filtered out by --having",
            Finding::Filtered => "was filtered out by --where",
            Finding::Incomplete => "lacks a value, and was filtered out by --missing skip",
            Finding::Unreadable => "is a bad row, and was skipped",
        };
        format!("is not in the skyline: it {cause}.")
    }
}

/// How `winner` compares with `row` in each of the query's fields; `Less` is better.
fn comparisons(winner: &Row, row: &Row, describer: &Describer) -> Vec<Ordering> {
    let query = &describer.settings.schema.query;
    let in_field = |field| {
        let is_of_field = |&at: &usize| query.preferences[query.layout[at]].operand == field;
        let compare = |at: usize| winner.scores[at].cmp(&row.scores[at]);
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
    let values = |row: &Row, object: &mut Object| {
        let mut values = Object::new(object.member("values"));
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
        let mut object = Object::new(out);
        object.key(row.key(), describer);
        object.identity(row, describer);
        object.literal("skyline", matches!(finding, Finding::InSkyline));
        if let Some((reason, tick)) = finding.reason() {
            object.text("why", reason);
            match tick {
                Some(tick) if describer.settings.timed => object.text("at", &format_time(tick)),
                Some(tick) => object.literal("at", tick),
                None => {}
            }
        }
        values(row, &mut object);
        if let Finding::Beaten(winners) = finding {
            object.list("by", winners, |winner, out| {
                let mut object = Object::new(out);
                object.identity(winner, describer);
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

pub fn write_text(
    id: &str,
    explanations: &[Explanation],
    describer: &Describer,
    table: &Table,
    out: &mut Vec<u8>,
) {
    let (settings, id) = (&describer.settings, inert(id));
    if explanations.is_empty() {
        let source = inert(settings.schema.id_name());
        let advice = match settings.schema.entities {
            Some(_) => format!("Ids are the values of {source}."),
            None => format!("Ids come from the field {source}, or else are row numbers; see --id."),
        };
        write_lines([format!("{id} was not found: no row has that id. {advice}")], out);
    }
    let key_name = settings.schema.key_name();
    for (position, Explanation { row, finding }) in explanations.iter().enumerate() {
        let key = key_name.map(|name| inert(&format!(", {name} {}", display(row.key()))));
        let place = row_label(describer.n(row), settings.partitioned) + &key.unwrap_or_default();
        write_lines((position > 0).then(String::new), out);
        write_lines(
            [format!(
                "{id} (row {place}) {}",
                finding.sentence(settings.timed, settings.schema.entities.is_some())
            )],
            out,
        );
        let winners = if let Finding::Beaten(winners) = finding { &winners[..] } else { &[] };
        let line = |shown: &Row, is_winner: bool| {
            let mut cells = value_cells(shown, describer);
            let orders = if is_winner { comparisons(shown, row, describer) } else { Vec::new() };
            cells.iter_mut().zip(orders).for_each(|((_, text), order)| {
                *text += [" (better)", " (equal)", " (worse)"][(order as i8 + 1) as usize]
            });
            cells.insert(0, ("id".into(), describer.id(shown).into_owned()));
            Line::new(cells, usize::MAX)
        };
        let mut lines = vec![line(row, false)];
        lines.extend(winners.iter().map(|winner| line(winner, true)));
        write_lines(table.another().lay_out(&lines), out);
    }
}
