//! The answers of `why`, for people: the verdict, the nearest rows that win, and what would change it.

use std::collections::BTreeMap;

use super::table::{Line, TablePrinter, value_cells, write_lines};
use super::why::comparisons;
use crate::kernel::pick::distances;
use crate::model::{
    Chance, Explanation, Finding, Ranked, Row, Score, Weighing, counted, display, format_time,
    grouped, inert, row_label,
};
use crate::sink::describe::Describer;
use crate::sink::shortlist::scaled_columns;

/// The most rows of one id that are explained, and the most winners that are shown for each.
const EXPLAINED: usize = 5;
const NEAREST: usize = 5;

impl Finding {
    /// What is said of the row, after its id.
    fn sentence(&self, timed: bool, is_entity: bool) -> String {
        let moment = |tick| if timed { format_time(tick) } else { format!("row {tick}") };
        let cause = match self {
            Finding::InSkyline => return "is in the skyline: no row beats it.".to_owned(),
            Finding::Beaten(by) => {
                &format!("is beaten by {}", counted(by.len() as u64, "skyline row"))
            }
            Finding::Weighed(Weighing { chance, reaches_threshold, dominators, .. }) => {
                let [is, reaches] =
                    if *reaches_threshold { ["is", "reaches"] } else { ["is not", "is below"] };
                let lowered = match dominators {
                    0 => "No row that may be true beats it.".to_owned(),
                    _ => {
                        format!("It is beaten by {} that may be true.", counted(*dominators, "row"))
                    }
                };
                return format!(
                    "{is} in the skyline: its chance, {chance}, {reaches} the threshold. {lowered}"
                );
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

pub fn write(
    id: &str,
    explanations: &[Explanation],
    describer: &Describer,
    table: &TablePrinter,
    out: &mut Vec<u8>,
) {
    let (settings, id) = (&describer.settings, inert(id));
    if explanations.is_empty() {
        let source = inert(settings.schema.id_name());
        let advice = match settings.schema.entities {
            Some(_) => format!("Ids are the values of {source}."),
            None => format!("Ids come from the field {source}, or else are row numbers; see --id."),
        };
        table.say([format!("{id} was not found: no row has that id. {advice}")], out);
    }
    // Rows in the skyline matter most, then the other live ones, then the latest.
    let mut shown: Vec<&Explanation> = explanations.iter().rev().collect();
    shown.sort_by_key(|one| {
        let is_live = matches!(one.finding, Finding::Beaten(_) | Finding::Weighed(_));
        (one.finding.reason().is_some(), !is_live)
    });
    let others = shown.split_off(shown.len().min(EXPLAINED));
    for (position, Explanation { row, finding }) in shown.into_iter().enumerate() {
        let key = settings
            .schema
            .key_name()
            .map(|name| inert(&format!(", {name} {}", display(row.key()))));
        let place = row_label(describer.n(row), settings.partitioned) + &key.unwrap_or_default();
        let verdict = finding.sentence(settings.timed, settings.schema.entities.is_some());
        table.say(
            (position > 0)
                .then(String::new)
                .into_iter()
                .chain([format!("{id} (row {place}) {verdict}")]),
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
            if let Finding::Weighed(_) = finding {
                cells.push((
                    "own probability".into(),
                    Chance::from(shown.probability()).to_string(),
                ));
            }
            let selected = describer.selects().then(|| describer.details(shown));
            let is_new =
                |name: &str| describer.field_names().chain(["id"]).all(|field| field != name);
            let others = selected.into_iter().flatten().filter(|(name, _)| is_new(name));
            cells.extend(others.map(|(name, text)| (name.into(), text)));
            Line::new(cells, usize::MAX)
        };
        let mut lines = vec![line(row, false)];
        lines.extend(nearest(row, winners, describer).map(|winner| line(winner, true)));
        if let Finding::Weighed(Weighing { likeliest, .. }) = finding {
            lines.extend(likeliest.iter().map(|winner| line(winner, true)));
        }
        write_lines(table.whole(&lines), out);
        if let Finding::Weighed(Weighing { dominators, likeliest, .. }) = finding {
            let more = dominators - likeliest.len() as u64;
            let rest = || format!("These lower its chance most; {} more beat it.", grouped(more));
            table.say((more > 0).then(rest), out);
        }
        let rest = winners.len().saturating_sub(NEAREST);
        table.say(
            (rest > 0).then(|| {
                format!(
                    "These are the nearest; {} more beat it. --to jsonl lists all.",
                    grouped(rest)
                )
            }),
            out,
        );
        if !winners.is_empty() && settings.schema.query.shape.is_plain() {
            let changes: Vec<String> = (0..row.scores().len())
                .filter_map(|at| least_change(row, winners, at, describer))
                .collect();
            let lead = if changes.is_empty() {
                "No change in one preference alone would bring it onto the front."
            } else {
                "Any one of these would bring it onto the front:"
            };
            table.say([lead.to_owned()].into_iter().chain(changes), out);
        } else if !winners.is_empty() {
            table.say(["With `then`, no least change is worked out.".to_owned()], out);
        }
    }
    let mut reasons: BTreeMap<&str, u64> = BTreeMap::new();
    others.iter().for_each(|other| {
        *reasons
            .entry(other.finding.reason().map_or("in the skyline", |(reason, _)| reason))
            .or_default() += 1
    });
    let reasons: Vec<String> =
        reasons.iter().map(|(reason, rows)| format!("{} {reason}", grouped(rows))).collect();
    let rest = || {
        format!(
            "\n{} with this id: {}. --to jsonl lists all.",
            counted(others.len() as u64, "more row"),
            reasons.join(", ")
        )
    };
    table.say((!others.is_empty()).then(rest), out);
}

/// The `winners` that are nearest to `row`, with each preference scaled over them all.
fn nearest<'a>(
    row: &Row,
    winners: &'a [Row],
    describer: &Describer,
) -> impl Iterator<Item = &'a Row> {
    let (mut order, mut sums): (Vec<usize>, _) = ((0..winners.len()).collect(), Vec::new());
    if !winners.is_empty() {
        let rows: Vec<&Row> = winners.iter().chain([row]).collect();
        distances(
            &scaled_columns(&describer.settings.schema.query, &rows),
            |column| column[winners.len()],
            &mut sums,
        );
        order.sort_by(|&a, &b| sums[a].total_cmp(&sums[b]));
    }
    order.into_iter().take(NEAREST).map(|winner| &winners[winner])
}

/// What the preference `at` must become for none of the `winners` to beat `row`, if it can.
fn least_change(row: &Row, winners: &[Row], at: usize, describer: &Describer) -> Option<String> {
    let query = &describer.settings.schema.query;
    let preference = &query.preferences[query.layout[at]];
    let best = winners.iter().min_by_key(|winner| winner.scores()[at])?;
    // Matching the best is enough where that makes the rows equal.
    let is_better_elsewhere = |winner: &Row| {
        (0..row.scores().len())
            .any(|other| other != at && winner.scores()[other] < row.scores()[other])
    };
    let must_pass = winners
        .iter()
        .any(|winner| winner.scores()[at] == best.scores()[at] && is_better_elsewhere(winner));
    let position = preference.position(best.scores()[at]);
    let is_bounded = preference.classes().is_some() || preference.target().is_some();
    let is_unbeatable = is_bounded && position == Some(0.0)
        || best.scores()[at] == Score::lowest(f64::NEG_INFINITY);
    let [bound, now] =
        [best, row].map(|row| match value_cells(row, describer).swap_remove(preference.operand) {
            (_, text) if text.is_empty() => "missing".to_owned(),
            (_, text) => inert(&text),
        });
    let relation = match (must_pass, preference.prefers_higher()) {
        (true, _)
            if is_unbeatable
                || bound.eq_ignore_ascii_case(if preference.prefers_higher() {
                    "true"
                } else {
                    "false"
                }) =>
        {
            return None;
        }
        _ if position.is_none() => "with any value, not",
        (true, _) if preference.target().is_some() => "nearer to its target than",
        (false, _) if preference.target().is_some() => "as near to its target as",
        (true, _) if preference.has_classes() => "in a better class than",
        (false, _) if preference.has_classes() => "in the class of",
        (true, true) => "above",
        (true, false) => "below",
        (false, true) => "at least",
        (false, false) => "at most",
    };
    Some(format!(
        "  {} {relation} {bound} (now {now})",
        inert(&query.operands[preference.operand].name)
    ))
}
