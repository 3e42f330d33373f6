//! The answers of `why`, for people: the verdict, the nearest rows that win, and what would change it.

use std::collections::BTreeMap;

use super::table::{Line, TablePrinter, value_cells};
use super::why::comparisons;
use crate::kernel::pick::distances;
use crate::model::{
    Chance, Explanation, Finding, Ranked, Row, Score, Weighing, counted, display, format_time,
    grouped, row_label,
};
use crate::sink::describe::Describer;
use crate::sink::merits::scaled_columns;

/// The most rows of one id that are explained, and the most winners that are shown for each.
const EXPLAINED: usize = 5;
const NEAREST: usize = 5;

impl Finding {
    /// The verdict as a sentence without its subject, which is the row's id.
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

/// The lines of `why`'s answer about the rows that were `found` for `id`.
pub fn lines(
    id: &str,
    found: &[Explanation],
    describer: &Describer,
    table: &TablePrinter,
) -> Vec<String> {
    let (settings, schema) = (&describer.settings, describer.schema());
    if found.is_empty() {
        let source = schema.id_name();
        let advice = match schema.entities {
            Some(_) => format!("Ids are the values of {source}."),
            None => format!("Ids come from the field {source}, or else are row numbers; see --id."),
        };
        return vec![table.sentence(&format!("{id} was not found: no row has that id. {advice}"))];
    }
    // Rows in the skyline matter most, then the other live ones, then the latest.
    let mut shown: Vec<&Explanation> = found.iter().rev().collect();
    shown.sort_by_key(|one| {
        let is_live = matches!(one.finding, Finding::Beaten(_) | Finding::Weighed(_));
        (one.finding.reason().is_some(), !is_live)
    });
    let others = shown.split_off(shown.len().min(EXPLAINED));
    let mut lines = Vec::new();
    for explanation @ Explanation { row, finding } in shown {
        let key = schema.key_name().map(|name| format!(", {name} {}", display(row.key())));
        let place = row_label(describer.n(row), settings.partitioned) + &key.unwrap_or_default();
        let verdict = finding.sentence(settings.timed, schema.entities.is_some());
        if !lines.is_empty() {
            lines.push(table.sentence(""));
        }
        lines.push(table.sentence(&format!("{id} (row {place}) {verdict}")));
        let (winners, notes) = evidence(explanation, describer);
        let rows = [None].into_iter().chain(winners.into_iter().map(Some));
        let rows = rows.map(|winner| table_line(explanation, winner, describer));
        lines.extend(table.whole(&Vec::from_iter(rows)));
        lines.extend(notes.iter().map(|note| table.sentence(note)));
    }
    if !others.is_empty() {
        lines.extend([table.sentence(""), table.sentence(&tally(&others))]);
    }
    lines
}

/// The winners that are shown under a row, and the sentences that follow them.
fn evidence<'a>(
    explanation: &'a Explanation,
    describer: &Describer,
) -> (Vec<&'a Row>, Vec<String>) {
    let (row, mut notes) = (&explanation.row, Vec::new());
    let winners = match &explanation.finding {
        Finding::Weighed(Weighing { dominators, likeliest, .. }) => {
            let more = dominators - likeliest.len() as u64;
            if more > 0 {
                notes.push(format!("These lower its chance most; {} more beat it.", grouped(more)));
            }
            likeliest.iter().collect()
        }
        Finding::Beaten(winners) if !winners.is_empty() => {
            if winners.len() > NEAREST {
                let more = grouped(winners.len() - NEAREST);
                notes.push(format!(
                    "These are the nearest; {more} more beat it. --to jsonl lists all."
                ));
            }
            notes.extend(advice(row, winners, describer));
            nearest(row, winners, describer)
        }
        _ => Vec::new(),
    };
    (winners, notes)
}

/// The line of the explained row, or else of a `winner` that beats it.
fn table_line(explanation: &Explanation, winner: Option<&Row>, describer: &Describer) -> Line {
    let shown = winner.unwrap_or(&explanation.row);
    let mut cells = value_cells(shown, describer);
    let orders = winner.map(|winner| comparisons(winner, &explanation.row, describer));
    for ((_, text), order) in cells.iter_mut().zip(orders.unwrap_or_default()) {
        *text += [" (better)", " (equal)", " (worse)"][(order as i8 + 1) as usize];
    }
    cells.insert(0, ("id".into(), describer.id(shown).into_owned()));
    if let Finding::Weighed(_) = explanation.finding {
        cells.push(("own probability".into(), Chance::from(shown.probability()).to_string()));
    }
    if describer.selects() {
        let is_new = |name: &str| describer.field_names().chain(["id"]).all(|field| field != name);
        cells.extend(describer.details(shown).into_iter().filter(|(name, _)| is_new(name)));
    }
    Line::new(cells)
}

/// Counts the `others` by their reasons, since they are not explained one by one.
fn tally(others: &[&Explanation]) -> String {
    let mut reasons: BTreeMap<&str, u64> = BTreeMap::new();
    for other in others {
        let reason = other.finding.reason().map_or("in the skyline", |(reason, _)| reason);
        *reasons.entry(reason).or_default() += 1;
    }
    let reasons = reasons.iter().map(|(reason, rows)| format!("{} {reason}", grouped(rows)));
    let more = counted(others.len() as u64, "more row");
    format!("{more} with this id: {}. --to jsonl lists all.", Vec::from_iter(reasons).join(", "))
}

/// The `winners` that are nearest to `row`, with each preference scaled over them all.
fn nearest<'a>(row: &Row, winners: &'a [Row], describer: &Describer) -> Vec<&'a Row> {
    let rows: Vec<&Row> = winners.iter().chain([row]).collect();
    let (columns, mut sums) = (scaled_columns(&rows, &rows, &describer.schema().query), Vec::new());
    distances(&columns, |column| column[winners.len()], &mut sums);
    let mut ranked = Vec::from_iter(winners.iter().zip(sums));
    ranked.sort_by(|(_, a), (_, b)| a.total_cmp(b));
    ranked.into_iter().take(NEAREST).map(|(winner, _)| winner).collect()
}

/// The sentences that say what would bring `row` onto the front.
fn advice(row: &Row, winners: &[Row], describer: &Describer) -> Vec<String> {
    if !describer.schema().query.shape.is_plain() {
        return vec!["With `then`, no least change is worked out.".to_owned()];
    }
    let change = |at| least_change(row, winners, at, describer);
    let changes = Vec::from_iter((0..row.scores().len()).filter_map(change));
    let lead = match changes.is_empty() {
        true => "No change in one preference alone would bring it onto the front.",
        false => "Any one of these would bring it onto the front:",
    };
    [lead.to_owned()].into_iter().chain(changes).collect()
}

/// Says what value the preference with index `at` needs so that none of the `winners` beats `row`. Returns `None` if no
/// value would do.
fn least_change(row: &Row, winners: &[Row], at: usize, describer: &Describer) -> Option<String> {
    let query = &describer.schema().query;
    let preference = &query.preferences[query.layout[at]];
    let best = winners.iter().min_by_key(|winner| winner.scores()[at])?;
    // A tie with the best value is enough, unless a winner with that value is better in another preference.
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
            (_, text) => text,
        });
    let best_truth = if preference.prefers_higher() { "true" } else { "false" };
    let relation = match (must_pass, preference.prefers_higher()) {
        (true, _) if is_unbeatable || bound.eq_ignore_ascii_case(best_truth) => return None,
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
    let name = &query.operands[preference.operand].name;
    Some(format!("  {name} {relation} {bound} (now {now})"))
}
