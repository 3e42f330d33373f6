//! The answers of `why`.

use std::cmp::Ordering;

use super::jsonl::Object;
use super::table::{Line, Table, value_cells, write_lines};
use crate::model::{
    Explanation, Finding, Row, Tick, counted, display, format_time, inert, row_label,
};
use crate::sink::describe::{Describer, write_string};

impl Finding {
    /// Its word in JSON, and when it came about.
    fn reason(&self) -> (&'static str, Option<Tick>) {
        match *self {
            Finding::InSkyline => ("skyline", None),
            Finding::Beaten(_) => ("dominated", None),
            Finding::Expired(tick) => ("expired", Some(tick)),
            Finding::Replaced(tick) => ("replaced", Some(tick)),
            Finding::Pending(tick) => ("not yet arrived", Some(tick)),
            Finding::Filtered | Finding::Incomplete => ("filtered out", None),
            Finding::Unreadable => ("skipped", None),
        }
    }
}

/// How `winner` compares with `row` in each of the query's fields; `Less` is better.
fn comparisons(winner: &Row, row: &Row, describer: &Describer) -> Vec<Ordering> {
    let query = &describer.settings.schema.query;
    let in_field = |field| {
        let positions = (0..query.layout.len())
            .filter(|&position| query.preferences[query.layout[position]].field == field);
        positions
            .map(|position| winner.scores[position].cmp(&row.scores[position]))
            .min()
            .unwrap_or(Ordering::Equal)
    };
    (0..query.fields.len()).map(in_field).collect()
}

pub fn write_json(
    id: &str,
    explanations: &[Explanation],
    describer: &Describer,
    out: &mut Vec<u8>,
) {
    let values = |row: &Row, object: &mut Object| {
        let mut values = Object::new(object.member("values"));
        describer
            .field_names()
            .zip(row.values())
            .for_each(|(name, value)| values.text(name, &display(value)));
        values.close();
    };
    if explanations.is_empty() {
        write_lines(
            [serde_json::json!({ "id": id, "skyline": false, "why": "not found" }).to_string()],
            out,
        );
    }
    for Explanation { row, finding } in explanations {
        let mut object = Object::new(out);
        object.key(row.key(), describer);
        object.identity(row, describer);
        object.literal("skyline", matches!(finding, Finding::InSkyline));
        match finding.reason() {
            ("skyline", _) => {}
            (reason, tick) => {
                object.text("why", reason);
                tick.into_iter().for_each(|tick| {
                    if describer.settings.timed {
                        object.text("at", &format_time(tick))
                    } else {
                        object.literal("at", tick)
                    }
                });
            }
        }
        values(row, &mut object);
        if let Finding::Beaten(winners) = finding {
            object.list("by", winners, |winner, out| {
                let mut object = Object::new(out);
                object.identity(winner, describer);
                values(winner, &mut object);
                let better = describer
                    .field_names()
                    .zip(comparisons(winner, row, describer))
                    .filter(|(_, order)| order.is_lt());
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
        let source = inert(&settings.schema.fields[settings.schema.id].name);
        write_lines(
            [format!(
                "{id} was not found: no row has that id. Ids come from the field {source}, or else are row numbers; see --id."
            )],
            out,
        );
    }
    let moment = |tick| if settings.timed { format_time(tick) } else { format!("row {tick}") };
    for (position, Explanation { row, finding }) in explanations.iter().enumerate() {
        let key = settings
            .schema
            .key
            .map(|key| {
                inert(&format!(", {} {}", settings.schema.fields[key].name, display(row.key())))
            })
            .unwrap_or_default();
        let sentence = match finding {
            Finding::InSkyline => "is in the skyline: no row beats it.".to_owned(),
            Finding::Beaten(winners) => format!(
                "is not in the skyline: it is beaten by {}.",
                counted(winners.len() as u64, "skyline row")
            ),
            Finding::Expired(tick) => {
                format!("is not in the skyline: it expired at {}.", moment(*tick))
            }
            Finding::Replaced(tick) => format!(
                "is not in the skyline: it was replaced by a later row at {}.",
                moment(*tick)
            ),
            Finding::Pending(tick) => {
                format!("is not in the skyline: it arrives only at {}.", moment(*tick))
            }
            Finding::Filtered => {
                "is not in the skyline: it was filtered out by --where.".to_owned()
            }
            Finding::Incomplete => {
                "is not in the skyline: it lacks a value, and was filtered out by --missing skip."
                    .to_owned()
            }
            Finding::Unreadable => {
                "is not in the skyline: it is a bad row, and was skipped.".to_owned()
            }
        };
        write_lines((position > 0).then(String::new), out);
        write_lines(
            [format!("{id} (row {}{key}) {sentence}", row_label(row.n, settings.partitioned))],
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
        let lines: Vec<Line> = [line(row, false)]
            .into_iter()
            .chain(winners.iter().map(|winner| line(winner, true)))
            .collect();
        write_lines(table.another().lay_out(&lines), out);
    }
}
