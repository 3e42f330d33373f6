//! Makes the lines that listeners of `/changes` get for one report of one query.
//!
//! A client that applies these lines in order must end up with the current result. Usually they are the lines of
//! `--emit changes`. That is not enough in two cases: `--pick` and `--limit` show only part of the result, and `--emit
//! changes` omits a change of an uncertain row's chance. There, the lines are the difference between what each key
//! shows before and after the report:
//!
//! ```text
//! --limit 2   before: a b (c is cut off)   report: - a   listeners get: - a, + c
//! ```

use foldhash::{HashMap, HashSet};

use super::output_order::each_change;
use crate::kernel::plan::{Goal, GroupForm};
use crate::model::{Change, Error, Ranked, Reason, Report, RowChange};
use crate::sink::describe::Describer;
use crate::sink::destination::Halt;
use crate::sink::entry::{Body, Label, OutputLine};
use crate::sink::kept::KeptResult;
use crate::sink::lines::write_line;
use crate::sink::shortlist::weighs_rows;

pub struct Telling {
    /// What the report's keys showed before the report. `None` if the report's own changes can be sent as they are.
    before: Option<Vec<Report>>,
}

/// The visible result, after `--pick` and `--limit`, of each key that `parts` change.
fn shown(
    result: &KeptResult,
    parts: &[Report],
    describer: &Describer,
) -> Result<Vec<Report>, Error> {
    let keys = parts.chunk_by(|a, b| a.key == b.key).map(|parts| &parts[0].key);
    keys.map(|key| Ok(Report::new(0, key, result.lines(key, describer)?))).collect()
}

/// The JSON line of `entry` without `at` and `op`, for comparing the two sides of a difference.
fn text(entry: &OutputLine, describer: &Describer) -> Vec<u8> {
    let mut text = Vec::new();
    write_line(&OutputLine::new(entry.key, entry.body), describer, &mut text);
    text
}

impl Telling {
    /// Call it before the `parts` of a report are applied to the `result`.
    pub fn new(
        result: &KeptResult,
        parts: &[Report],
        describer: &Describer,
    ) -> Result<Telling, Error> {
        let settings = &describer.settings;
        let is_count = matches!(settings.goal, Goal::Groups { form: GroupForm::Count, .. });
        let is_shortened = weighs_rows(settings) || settings.shortlist.limit.is_some();
        let differs =
            is_shortened || settings.schema.is_uncertain() && !is_count && !settings.is_measure;
        Ok(Telling { before: differs.then(|| shown(result, parts, describer)).transpose()? })
    }

    /// Returns the report's JSON Lines, labelled `at`. Call it after `parts` have been applied to `result`.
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
            ([before, shown(result, parts, describer)?], [HashSet::default(), HashSet::default()]);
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
                        // A shown row without a change of its own has only moved, for example past the cut of
                        // `--limit`.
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
