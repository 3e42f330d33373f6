//! An entry as named cells, for the formats that have columns.

use std::borrow::Cow;
use std::sync::Arc;

use crate::kernel::plan::{Goal, GroupForm};
use crate::model::{
    Chance, Draft, GroupAggregate, GroupScore, Row, RowChange, Value, display, row_label,
};
use crate::query::typed::Typed;
use crate::sink::describe::Describer;
use crate::sink::entry::{Body, Entry};

/// Cells, each with the name of its column.
pub type NamedCells = Vec<(Cow<'static, str>, String)>;

/// The cells that come before a row's own, and those that come after. `member` names a member of a
/// group. Selected values, as `cell` spells them, are among the latter, and take the place of its own.
pub fn frame(
    entry: &Entry,
    describer: &Describer,
    member: &dyn Fn(&Row) -> String,
    cell: fn(&Typed) -> String,
) -> (NamedCells, NamedCells) {
    let settings = &describer.settings;
    let (mut before, mut after) = (NamedCells::new(), NamedCells::new());
    let labels = [
        ("from", entry.period.and_then(|period| period.from.as_deref())),
        ("at", entry.at()),
        ("op", entry.op()),
        ("query", describer.query_name()),
    ];
    before.extend(
        labels.into_iter().filter_map(|(name, text)| Some((name.into(), text?.to_owned()))),
    );
    before.extend(
        settings.schema.key_name().map(|_| ("key".into(), display(entry.key).into_owned())),
    );
    let numbered = |place: usize| Cow::from(format!("member{}", place + 1));
    let unless_exit = |value: Typed| if entry.is_exit() { String::new() } else { cell(&value) };
    let chance = |chance: Chance| {
        let value = Typed::Value(Value::Number(f64::from(chance).into()), None);
        (Cow::from("probability"), unless_exit(value))
    };
    match entry.body {
        Body::Empty => {}
        Body::Measure(size, volume) => before.extend([
            ("size".into(), size.to_string()),
            ("hypervolume".into(), cell(&Typed::Value(Value::Number(volume.into()), None))),
        ]),
        Body::Count(count) => before.push(("count".into(), count.to_owned())),
        Body::Ids(ids, rows) => {
            let is_group = matches!(settings.goal, Goal::Groups { .. });
            for (place, id) in ids.iter().enumerate() {
                before.push((if is_group { numbered(place) } else { "id".into() }, id.clone()));
                let mut values =
                    rows.get(place).into_iter().flat_map(|row| describer.selected(row));
                for name in settings.schema.selection.items.iter().map(|item| &item.name) {
                    let name = match before.iter().any(|(other, _)| other == name) {
                        _ if is_group => format!("{}.{name}", numbered(place)),
                        true => format!("row.{name}"),
                        false => name.clone(),
                    };
                    after.push((
                        name.into(),
                        values.next().map_or(String::new(), |(_, value)| unless_exit(value)),
                    ));
                }
            }
        }
        Body::Group(members, rows, score) => {
            for (place, row) in members.iter().map(|&position| &rows[position as usize]).enumerate()
            {
                let name =
                    if describer.selects() { describer.id(row).into_owned() } else { member(row) };
                before.push((numbered(place), name));
                let values = describer.selected(row);
                after.extend(values.map(|(name, value)| {
                    (format!("{}.{name}", numbered(place)).into(), cell(&value))
                }));
            }
            before.extend(score.map(|score| match score {
                GroupScore::Dominated(rows) => ("score".into(), rows.to_string()),
                GroupScore::Chance(own) => chance(own),
            }));
            let (query, members) =
                (&settings.schema.query, members.iter().map(|&at| &rows[at as usize]));
            let members: Vec<_> = members.filter(|_| query.aggregate.is_some()).collect();
            let word = if query.aggregate == Some(GroupAggregate::Sum) { "sum" } else { "worst" };
            for (preference, value) in query.preferences.iter().zip(describer.aggregate(&members)) {
                let name = format!("{word}.{}", query.operands[preference.operand].name);
                before.push((name.into(), unless_exit(value)));
            }
        }
        Body::Row(change) => {
            before
                .extend(settings.shortlist.pick.map(|_| ("pick".into(), change.pick.to_string())));
            let has_id = !describer.selects() || entry.change.is_some() || change.parents.is_some();
            if has_id {
                before.push(("id".into(), describer.id(&change.row).into_owned()));
            }
            let is_layered = matches!(settings.goal, Goal::Layers { .. });
            if is_layered {
                after.push(("layer".into(), change.layer.to_string()));
            }
            if settings.schema.is_uncertain() {
                after.push(chance(change.chance));
            }
            let ids = |rows: &[Row]| {
                rows.iter().map(|row| describer.id(row)).collect::<Vec<_>>().join(" ")
            };
            after.extend(change.parents.iter().map(|parents| ("parents".into(), ids(parents))));
            if entry.change.is_some() {
                after.push(("why".into(), change.reason.name().to_owned()));
                after.push(("by".into(), ids(change.by.as_slice())));
            }
            for (name, value) in describer.selected(&change.row) {
                let is_taken = before.iter().chain(&after).any(|(other, _)| other == name);
                after.push((
                    if is_taken { format!("row.{name}") } else { name.to_owned() }.into(),
                    cell(&value),
                ));
            }
        }
    }
    (before, after)
}

/// The cells of CSV that say what an entry is, before those of its row.
pub fn leading_cells(entry: &Entry, describer: &Describer) -> NamedCells {
    if let Body::Empty = entry.body {
        return empty_cells(entry, describer);
    }
    let (mut cells, after) =
        frame(entry, describer, &|row| describer.id(row).into_owned(), Typed::cell);
    let number = |row: &Row| row_label(describer.n(row), describer.settings.partitioned);
    match entry.body {
        _ if describer.selects() => {}
        Body::Row(change) => cells.push(("n".into(), number(&change.row))),
        Body::Group(members, rows, _) => {
            let numbers = members.iter().map(|&member| number(&rows[member as usize]));
            cells.extend(
                numbers.zip(1..).map(|(number, place)| (format!("n{place}").into(), number)),
            )
        }
        _ => {}
    }
    cells.extend(after);
    cells
}

/// Those of any other line of the job, blank but for `at` and `query`.
fn empty_cells(entry: &Entry, describer: &Describer) -> NamedCells {
    let (rows, goal) = ([Draft::BLANK.with_texts(&[], [], [])], describer.settings.goal);
    let parents = matches!(goal, Goal::Layers { parents: true, .. }).then(Arc::default);
    let row = RowChange { parents, ..RowChange::shown(&rows[0], 1) };
    let members = vec![0; if let Goal::Groups { k, .. } = goal { k as usize } else { 0 }];
    let body = match goal {
        _ if describer.settings.is_measure => Body::Measure(0, 0.0),
        Goal::Groups { form: GroupForm::Count, .. } => Body::Count(""),
        Goal::Groups { .. } if describer.settings.schema.is_uncertain() => {
            Body::Group(&members, &rows, Some(GroupScore::Chance(Chance::CERTAIN)))
        }
        Goal::Groups { .. } => {
            Body::Group(&members, &rows, goal.ranks_groups().then_some(GroupScore::Dominated(0)))
        }
        _ => Body::Row(&row),
    };
    let mut cells = leading_cells(&Entry { body, ..*entry }, describer);
    cells
        .iter_mut()
        .skip(1 + usize::from(describer.query.is_some()))
        .for_each(|(_, text)| text.clear());
    cells
}
