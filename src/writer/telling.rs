//! The lines that the listeners of `/changes` get of one report of one query.
//!
//! Replaying them must give the current result. As a rule they are the lines of `--emit changes`. But `--pick` and
//! `--limit` show only part of a result, and a feed does not say when a chance changes. In those jobs, the lines are
//! the difference between what is shown of each key before the report and after it.

use foldhash::{HashMap, HashSet};

use super::output_order::each_change;
use crate::kernel::plan::{Goal, GroupForm};
use crate::model::{Change, Ranked, Reason, Report, RowChange};
use crate::sink::describe::Describer;
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Label, OutputLine};
use crate::sink::kept::KeptResult;
use crate::sink::lines::write_line;

pub struct Telling {
    /// What was shown of the report's keys before it, if the lines are a difference.
    before: Option<Vec<Report>>,
}

/// What is shown of the keys that the `parts` of a report change.
fn shown(result: &KeptResult, parts: &[Report], describer: &Describer) -> Vec<Report> {
    let keys = parts.chunk_by(|a, b| a.key == b.key).map(|parts| &parts[0].key);
    keys.map(|key| Report::new(0, key, result.lines(key, describer))).collect()
}

/// The line that an `entry` has in a whole result.
fn text(entry: &OutputLine, describer: &Describer) -> Vec<u8> {
    let mut text = Vec::new();
    write_line(&OutputLine::new(entry.key, entry.body), describer, &mut text);
    text
}

impl Telling {
    /// Call it before the `parts` of a report are applied to the `result`.
    pub fn new(result: &KeptResult, parts: &[Report], describer: &Describer) -> Telling {
        let settings = &describer.settings;
        let is_count = matches!(settings.goal, Goal::Groups { form: GroupForm::Count, .. });
        let is_shortened = settings.shortlist.pick.is_some() || settings.shortlist.limit.is_some();
        let differs =
            is_shortened || settings.schema.is_uncertain() && !is_count && !settings.is_measure;
        Telling { before: differs.then(|| shown(result, parts, describer)) }
    }

    /// The JSON Lines of the report `at` a label, once its `parts` have been applied to the `result`.
    pub fn lines(
        self,
        result: &KeptResult,
        parts: &mut [Report],
        at: &Label,
        describer: &Describer,
    ) -> Result<Vec<u8>, Halt> {
        let mut lines = Vec::new();
        let Some(before) = self.before else {
            let write = |entry: OutputLine| {
                write_line(&entry, describer, &mut lines);
                Ok(())
            };
            return each_change(parts, at, write).map(|()| lines);
        };
        let (mut sides, mut texts) =
            ([before, shown(result, parts, describer)], [HashSet::default(), HashSet::default()]);
        for (side, texts) in sides.iter_mut().zip(&mut texts) {
            each_change(side, at, |entry| {
                texts.insert(text(&entry, describer));
                Ok(())
            })?;
        }
        let changes = parts.iter().flat_map(|part| &part.changes).filter_map(Change::row);
        let causes =
            HashMap::from_iter(changes.map(|own| ((own.row.key(), own.row.n(), own.enters), own)));
        for (side, enters) in sides.iter_mut().zip([false, true]) {
            each_change(side, at, |entry| {
                if texts[usize::from(!enters)].contains(&text(&entry, describer)) {
                    return Ok(());
                }
                let row;
                let body = match entry.body {
                    Body::Row(shown) => {
                        // A row that has no change of its own has moved within the whole result.
                        let cause = causes.get(&(shown.row.key(), shown.row.n(), enters));
                        let (reason, by) =
                            cause.map_or((Reason::Moved, None), |own| (own.reason, own.by.clone()));
                        row = RowChange { enters, reason, by, ..shown.clone() };
                        Body::Row(&row)
                    }
                    other => other,
                };
                write_line(
                    &OutputLine { change: Some((at, enters)), ..OutputLine::new(entry.key, body) },
                    describer,
                    &mut lines,
                );
                Ok(())
            })?;
        }
        Ok(lines)
    }
}
