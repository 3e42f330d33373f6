//! Recent changes of the result, as short sentences.

use std::collections::BTreeSet;

use foldhash::HashSet;
use serde::Serialize;

use crate::kernel::plan::{Goal, GroupForm};
use crate::model::{GroupScore, QueryId, Ranked, Reason, Row, counted};
use crate::sink::describe::Describer;
use crate::sink::entry::{Body, OutputLine};
use crate::sink::plot::chart::{clipped, key_name, name};

/// The most sentences, and the most changes of one report that are looked at.
const SENTENCES: usize = 50;
const CHANGES_OF_REPORT: usize = 200;

/// A row or a group that has entered or left.
#[derive(Clone)]
pub struct RecentChange {
    pub query: QueryId,
    at: String,
    enters: bool,
    rows: Vec<Row>,
    /// Why the row entered or left. `None` for a group.
    reason: Option<Reason>,
    by: Option<Row>,
    layer: u32,
    /// A group's score, or a row's chance, which matters only if rows are uncertain.
    score: Option<GroupScore>,
}

#[derive(Serialize)]
pub struct Sentence {
    at: String,
    key: String,
    kind: &'static str,
    text: String,
}

impl RecentChange {
    pub fn of(entry: &OutputLine, query: QueryId) -> Option<RecentChange> {
        let (at, enters) = entry.change?;
        let (reason, by, layer, score) = match entry.body {
            Body::Row(change) => {
                let chance = Some(GroupScore::Chance(change.chance));
                (Some(change.reason), change.by.clone(), change.layer, chance)
            }
            Body::Group(.., score) => (None, None, 1, score),
            _ => return None,
        };
        let (at, rows) = (at.text.clone(), entry.rows().cloned().collect());
        Some(RecentChange { query, at, enters, rows, reason, by, layer, score })
    }

    /// The rows of this change whose ids do not occur in `other`.
    fn without(&self, other: &RecentChange, describer: &Describer) -> Vec<Row> {
        let is_kept =
            |row: &Row| other.rows.iter().any(|kept| describer.id(kept) == describer.id(row));
        self.rows.iter().filter(|row| !is_kept(row)).cloned().collect()
    }
}

/// Turns `changes`, which come newest first, into sentences. If the same ids leave and re-enter several times, as with
/// new readings, only the latest time gets a sentence.
pub fn sentences(changes: &[RecentChange], describer: &Describer) -> Vec<Sentence> {
    let mut stayers = HashSet::default();
    let sentence = |(change, earlier): (&RecentChange, Option<&RecentChange>)| {
        let key = key_name(change.rows[0].key());
        let stays = earlier.is_some_and(|exit| exit.without(change, describer).is_empty());
        let ids: BTreeSet<String> =
            change.rows.iter().map(|row| describer.id(row).into()).collect();
        if stays && !stayers.insert((key.clone(), ids)) {
            return None;
        }
        let text = match change.reason {
            Some(reason) => of_row(change, reason, earlier, describer),
            None => of_group(change, earlier, describer),
        };
        let kind = if change.enters { ["enter", "stay"][usize::from(stays)] } else { "leave" };
        Some(Sentence { at: change.at.clone(), key, kind, text })
    };
    let reports = changes.chunk_by(|a, b| a.at == b.at);
    let pairs = reports
        .flat_map(|report| paired(&report[..report.len().min(CHANGES_OF_REPORT)], describer));
    pairs.filter_map(sentence).take(SENTENCES).collect()
}

/// Pairs each arrival in one report with the exit that it replaces, so that the two make one sentence. An exit matches
/// if it has the same ids or, for groups, differs in one member. Unmatched changes stand alone.
fn paired<'a>(
    changes: &'a [RecentChange],
    describer: &Describer,
) -> Vec<(&'a RecentChange, Option<&'a RecentChange>)> {
    let mut earlier: Vec<Option<&RecentChange>> = vec![None; changes.len()];
    let mut is_told = vec![false; changes.len()];
    for differences in [0, 1] {
        for (index, entry) in changes.iter().enumerate().filter(|(_, change)| change.enters) {
            let is_replaced = |&other: &usize| {
                let exit = &changes[other];
                !exit.enters
                    && !is_told[other]
                    && exit.rows[0].key() == entry.rows[0].key()
                    && (differences == 0 || entry.reason.is_none())
                    && exit.without(entry, describer).len() == differences
            };
            if let (None, Some(other)) = (earlier[index], (0..changes.len()).find(is_replaced)) {
                (earlier[index], is_told[other]) = (Some(&changes[other]), true);
            }
        }
    }
    let untold = (0..changes.len()).filter(|&index| !is_told[index]);
    untold.map(|index| (&changes[index], earlier[index])).collect()
}

fn of_row(
    change: &RecentChange,
    reason: Reason,
    earlier: Option<&RecentChange>,
    describer: &Describer,
) -> String {
    let place = match describer.settings.goal {
        Goal::Layers { .. } => format!("layer {}", change.layer),
        Goal::Skyband { k: 1, .. } if !describer.rows_have_chances() => "the front".to_owned(),
        _ => "the result".to_owned(),
    };
    let what = match (earlier, change.enters, reason) {
        (Some(exit), ..) if exit.layer != change.layer => format!("moved to {place}"),
        (Some(_), _, Reason::Moved) if describer.rows_have_chances() => "stays".to_owned(),
        (Some(exit), ..) if exit.rows[0].n() == change.rows[0].n() => {
            "has other parents".to_owned()
        }
        (Some(_), ..) => "stays, with a new reading".to_owned(),
        (_, true, Reason::Arrived) => format!("arrived and joined {place}"),
        (_, true, Reason::Promoted) => format!("joined {place}: what beat it has gone"),
        (_, true, _) => format!("moved to {place}"),
        (_, _, Reason::Expired) => "left: its window ended".to_owned(),
        (_, _, Reason::Replaced) => "left: a new reading replaced it".to_owned(),
        (_, _, Reason::Unlikely) => "left: its chance fell below the threshold".to_owned(),
        (_, _, Reason::Tied) => "left: an equal row stands for it".to_owned(),
        _ if change.by.is_some() => {
            format!("left: beaten by {}", names(change.by.as_slice(), describer))
        }
        _ => format!("left {place}"),
    };
    let chance = if describer.rows_have_chances() { with_chance(change) } else { String::new() };
    format!("{} {what}{chance}.", names(&change.rows, describer))
}

fn with_chance(change: &RecentChange) -> String {
    match change.score.and_then(GroupScore::chance) {
        Some(chance) if change.enters => format!(", with a chance of {}", chance.brief()),
        _ => String::new(),
    }
}

fn of_group(
    change: &RecentChange,
    earlier: Option<&RecentChange>,
    describer: &Describer,
) -> String {
    let place = match describer.settings.goal {
        Goal::Groups { form: GroupForm::Best(1), .. } => "the best group",
        Goal::Groups { form: GroupForm::Best(_), .. } => "one of the best groups",
        _ if describer.schema().is_uncertain() => "a likely group",
        _ => "an unbeaten group",
    };
    let members = names(&change.rows, describer);
    let [are, stay] = if change.rows.len() == 1 { ["is", "stays"] } else { ["are", "stay"] };
    let score = change.score.and_then(GroupScore::dominated);
    let mut beating =
        score.map_or(with_chance(change), |score| format!(", beating {}", counted(score, "row")));
    let was = earlier.and_then(|exit| exit.score?.dominated());
    if let Some(was) = was.filter(|&was| Some(was) != score) {
        beating += &format!(" (was {was})");
    }
    match earlier.map(|exit| (exit.without(change, describer), change.without(exit, describer))) {
        Some((gone, _)) if gone.is_empty() => format!("{members} {stay} {place}{beating}."),
        Some((gone, new)) if !new.is_empty() => {
            let (new, gone) = (names(&new, describer), names(&gone, describer));
            format!("{new} replaces {gone}: {members} {are} {place}{beating}.")
        }
        _ if change.enters => format!("{members} {are} now {place}{beating}."),
        _ => format!("{members} {are} no longer {place}."),
    }
}

/// Lists the rows' names, as in `a, b and c`.
pub fn names(rows: &[Row], describer: &Describer) -> String {
    let name = |row: &Row| clipped(&name(row, &describer.details(row), describer), 100);
    let mut names: Vec<String> = rows.iter().map(name).collect();
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}
