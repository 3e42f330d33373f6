//! Random rows. They are drawn as plain numbers, and become text once the job is known.

use proptest::array::uniform;
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::query::{Column, MOST_COLUMNS};
use super::{Cell, Length, Row, START, Stages, TARGET};

const KEYS: [Option<&str>; 8] =
    [Some("a"), Some("a"), Some("a"), Some("b"), Some("b"), Some("B, \"x\"\ny"), None, Some("NA")];
/// Some differ only in case, and some sort otherwise as bytes than as words or numbers.
const NAMES: [&str; 9] = ["x", TARGET, "X", "y", "10", "9", "É", "é", "x y"];
const MISSING: [Option<&str>; 6] =
    [None, Some(""), Some("NA"), Some("null"), Some("N/A"), Some("NaN")];

/// A row's draws. Zeros make the plainest row, and the greatest draws the oddities.
#[derive(Clone, Debug)]
pub struct Draft {
    /// Each is a level in thousandths, and a hundredth that chooses how it is written.
    values: [(i64, usize); MOST_COLUMNS],
    wait: i64,
    lag: i64,
    key: usize,
    sensor: i64,
    passes: usize,
    damage: usize,
    is_quoted: bool,
}

pub fn drafts(most: usize, length: Length) -> impl Strategy<Value = Vec<Draft>> {
    let values = uniform((0..1000i64, 0..100usize));
    let draft =
        (
            values,
            0..100i64,
            0..40i64,
            0..KEYS.len(),
            0..1000i64,
            0..20usize,
            0..40usize,
            weighted(0.2),
        )
            .prop_map(|(values, wait, lag, key, sensor, passes, damage, is_quoted)| {
                Draft { values, wait, lag, key, sensor, passes, damage, is_quoted }
            });
    // A lower bound on the length would also bound the shrinking, so a long input is drawn with
    // rows to spare, and cut.
    let drawn = if length == Length::Long { 3 * most } else { most };
    vec(draft, 0..=drawn).prop_map(move |mut drafts| {
        drafts.truncate(most);
        drafts
    })
}

/// What the rows of one input have in common.
#[derive(Clone, Debug)]
pub struct Habits {
    span: i64,
    /// Whether levels rise or fall as the input goes on.
    trend: i64,
    /// Whether the second column opposes the first, which makes fronts wide.
    is_anti: bool,
    has_missing: bool,
    has_spellings: bool,
    has_disorder: bool,
    /// Whether there are silences that empty a window.
    has_gaps: bool,
    sensors: i64,
}

pub fn habits(span: i64) -> impl Strategy<Value = Habits> {
    let switches = (weighted(0.5), weighted(0.7), weighted(0.5), weighted(0.7), weighted(0.3));
    (select(&[0, 0, 0, 1, -1][..]), switches, prop_oneof![1..5i64, 2..=span]).prop_map(
        move |(trend, (is_anti, has_missing, has_spellings, has_disorder, has_gaps), sensors)| {
            Habits {
                span,
                trend,
                is_anti,
                has_missing,
                has_spellings,
                has_disorder,
                has_gaps,
                sensors,
            }
        },
    )
}

pub fn finish(drafts: &[Draft], columns: &[Column], habits: &Habits, stages: &Stages) -> Vec<Row> {
    let mut now = START;
    let row = |(index, draft): (usize, &Draft)| {
        now += if habits.has_gaps && draft.wait >= 97 { 3 * habits.span } else { draft.wait / 34 };
        let lag = if habits.has_disorder { (draft.lag - 27).max(0) } else { 0 };
        let passes = match draft.passes {
            ..16 => Some("true"),
            16..19 => Some("false"),
            _ => None,
        };
        let mut row = Row {
            id: format!("r{}", index + 1),
            time: Some(now - lag),
            key: KEYS[draft.key].map(Into::into),
            sensor: Some(format!("s{}", draft.sensor * habits.sensors / 1000)),
            passes: passes.map(Into::into),
            owner: owner(draft, habits),
            probability: None,
            tags: tags(draft),
            values: values(draft, index as i64, columns, habits),
            is_broken: false,
            retracts: None,
            is_quoted: draft.is_quoted,
        };
        match draft.damage {
            _ if !stages.skips_bad => {}
            34 => row.values[0] = Some("junk".into()),
            // Bad only outside a declared range.
            35 => row.values[columns.len() - 1] = Some("2000".into()),
            36 => row.values[0] = Some("0.5".into()),
            // A job is refused if no row has one of its fields, or a time.
            _ if index == 0 => {}
            37 => row.time = None,
            38 => row.sensor = None,
            39 => row.is_broken = true,
            _ => {}
        }
        if index == 0 {
            for cell in row.values.iter_mut().chain([&mut row.key, &mut row.passes, &mut row.owner])
            {
                cell.get_or_insert_default();
            }
            row.tags.get_or_insert_default();
        }
        row
    };
    drafts.iter().enumerate().map(row).collect()
}

/// Levels hardly depend on the last digits of their draws, so those choose the owner and the tags.
fn owner(draft: &Draft, habits: &Habits) -> Cell {
    let owner = (draft.values[2].0 % (habits.sensors + 2).min(40)) as usize;
    let name = NAMES.get(owner).map_or_else(|| format!("o{owner}"), |&name| name.to_owned());
    (draft.values[3].0 % 13 != 12).then_some(name)
}

fn tags(draft: &Draft) -> Option<Vec<String>> {
    let count = [Some(1), Some(2), Some(1), Some(3), Some(2), Some(0), None];
    let name = |&(draw, _): &(i64, usize)| NAMES[draw as usize % NAMES.len()].to_owned();
    Some(draft.values[3..][..count[draft.values[2].0 as usize % 7]?].iter().map(name).collect())
}

fn values(draft: &Draft, index: i64, columns: &[Column], habits: &Habits) -> Vec<Cell> {
    let cell = |(place, column): (usize, &Column)| {
        let (top, (draw, form)) = (column.top, draft.values[place]);
        let drift = habits.trend * (index - habits.span) * top / habits.span;
        let level = match place {
            1 if habits.is_anti => top - draft.values[0].0 * (top + 1) / 1000 + draw % 3 - 1,
            _ => draw * (top + 1) / 1000,
        };
        let spelling = match form {
            94.. if habits.has_missing => return MISSING[form - 94].map(Into::into),
            50.. if habits.has_spellings => form as u8 % 4,
            _ => 0,
        };
        Some(column.palette.text((level + drift).clamp(0, top), top, spelling))
    };
    columns.iter().enumerate().map(cell).collect()
}
