//! Chooses the columns of a job's table, and turns a result's entries into its lines.

use std::sync::Arc;

use foldhash::HashMap;

use super::kinds::{Cell, Kind, cell, declared, expected, field_of};
use super::table::{Column, Line, Naming, Table};
use crate::kernel::plan::{Goal, GroupForm};
use crate::model::{
    Cells, Error, GroupScore, LayoutId, Ranked, Row, display, key_parts, quoted, require,
    split_number,
};
use crate::query::field::Field;
use crate::query::key::Key;
use crate::query::schema::Schema;
use crate::query::typed::Typed;
use crate::sink::describe::{Describer, float_text, key_json};
use crate::sink::entry::{Body, Entry};
use crate::sink::settings::OutputSettings;

const MISSING: Cell = (Kind::Unknown, String::new());

#[derive(Clone, Copy, PartialEq)]
enum Role {
    From,
    At,
    Query,
    Key,
    Count,
    Size,
    Hypervolume,
    Group,
    Id,
    Number,
    Process,
    Layer,
    Score,
    Probability,
    Pick,
    Parents,
    Aggregate,
    Record,
}

pub struct Tabulator {
    pub table: Table,
    /// One for each of the job's own columns.
    roles: Vec<Role>,
    /// For each column of a part: `Role::Key` or `Role::Id`, and the part's position in that.
    parts: Vec<(Role, usize)>,
    schema: Arc<Schema>,
    /// For each layout so far, the kind of each selected item.
    declared: HashMap<LayoutId, Vec<Kind>>,
}

impl Tabulator {
    pub fn new(
        settings: &OutputSettings,
        has_windows: bool,
        naming: &Naming,
    ) -> Result<Tabulator, Error> {
        let (schema, goal) = (&settings.schema, settings.goal);
        let is_count = matches!(goal, Goal::Groups { form: GroupForm::Count, .. });
        let (has_rows, has_groups) =
            (!is_count && !settings.is_measure, matches!(goal, Goal::Groups { .. }) && !is_count);
        // Only the number of pairs is sure to fit in 64 bits.
        let count =
            if matches!(goal, Goal::Groups { k: ..=2, .. }) { Kind::Integer } else { Kind::Count };
        let all = [
            (Role::From, "from", Kind::Time, has_windows),
            (Role::At, "at", Kind::Time, has_windows),
            (Role::Query, "query", Kind::Text, settings.has_queries),
            (Role::Key, "key", Kind::Text, schema.key.is_some()),
            (Role::Count, "count", count, is_count),
            (Role::Size, "size", Kind::Integer, settings.is_measure),
            (Role::Hypervolume, "hypervolume", Kind::Float, settings.is_measure),
            (Role::Group, "group", Kind::Integer, has_groups),
            (Role::Id, "id", Kind::Text, has_rows),
            (Role::Number, "n", Kind::Integer, has_rows),
            (Role::Process, "process", Kind::Integer, has_rows && settings.partitioned),
            (Role::Layer, "layer", Kind::Integer, matches!(goal, Goal::Layers { .. })),
            (Role::Score, "score", Kind::Integer, goal.ranks_groups() && !schema.is_uncertain()),
            (Role::Probability, "probability", Kind::Float, has_rows && schema.is_uncertain()),
            (Role::Pick, "pick", Kind::Integer, settings.shortlist.pick.is_some()),
            (
                Role::Parents,
                "parents",
                Kind::Json,
                matches!(goal, Goal::Layers { parents: true, .. }),
            ),
            (
                Role::Aggregate,
                "aggregate",
                Kind::Json,
                has_groups && schema.query.aggregate.is_some(),
            ),
            (Role::Record, "row", Kind::Json, has_rows && schema.selection.items.is_empty()),
        ];
        let own = all.into_iter().filter(|&(.., is_there)| is_there);
        let (roles, columns): (Vec<_>, _) = own
            .map(|(role, name, kind, _)| {
                (role, Column { name: name.to_owned(), kind, is_selected: false })
            })
            .unzip();
        let mut table = Table { columns, key: Vec::new(), has_windows, own: roles.len() };
        for item in &schema.selection.items {
            let name = table.free_name(&item.name, naming);
            let advice = "give it a shorter one with --let";
            require(
                name.len() <= naming.longest,
                format!(
                    "{} is too long a name for a column, which has at most {} bytes; {advice}",
                    quoted(&name),
                    naming.longest
                ),
            )?;
            table.columns.push(Column { name, kind: expected(item, schema), is_selected: true });
        }
        let per = schema.entities.as_ref().map(|entities| &entities.per).filter(|_| has_rows);
        // A row that counts under several keys or entities has its number in several lines.
        let is_shared = per.is_some() || schema.key.as_ref().is_some_and(Key::has_each);
        if !settings.has_queries && if has_rows { !is_shared } else { schema.key.is_none() } {
            let identifying = [Role::At, Role::Group, Role::Number, Role::Process];
            let own = roles.iter().zip(&table.columns);
            table.key = own
                .filter(|(role, _)| identifying.contains(role))
                .map(|(_, column)| column.name.clone())
                .collect();
        }
        let (parts, declared) = Default::default();
        let mut tabulator = Tabulator { table, roles, parts, schema: schema.clone(), declared };
        for (role, key) in [(Role::Key, schema.key.as_ref()), (Role::Id, per)] {
            key.into_iter().for_each(|key| tabulator.add_parts(role, key, naming));
        }
        Ok(tabulator)
    }

    /// Adds a column for each part of a composite `key` that `--select` has not already given one.
    fn add_parts(&mut self, role: Role, key: &Key, naming: &Naming) {
        for (position, text) in key.texts.iter().enumerate().filter(|_| !key.is_single()) {
            let wanted = Field::named(text).name;
            let is_selected = self.schema.selection.items.iter().any(|item| item.name == wanted);
            if is_selected && self.table.has_numbers() {
                continue;
            }
            let mut name = self.table.free_name(&wanted, naming);
            if name.len() > naming.longest {
                let of = if role == Role::Key { "key" } else { "id" };
                name = self.table.free_name(&format!("{of}.{}", position + 1), naming);
            }
            self.table.columns.push(Column { name, kind: Kind::Text, is_selected: false });
            self.parts.push((role, position));
        }
    }

    /// Learns the types that new inputs declare.
    pub fn update(&mut self, describer: &Describer) {
        let layouts = describer.layout_ids.iter().zip(&describer.layouts);
        for (&id, layout) in layouts.skip(self.declared.len()) {
            let kinds = declared(layout, &self.schema);
            for (column, &kind) in self.table.columns[self.roles.len()..].iter_mut().zip(&kinds) {
                column.kind =
                    if self.declared.is_empty() { kind } else { column.kind.widened(kind) };
            }
            self.declared.insert(id, kinds);
        }
    }

    /// Gives `add` each line of an entry, with its row's number. If it is a group, it is the `group`th.
    pub fn lines(
        &self,
        entry: &Entry,
        group: u64,
        describer: &Describer,
        mut add: impl FnMut(u64, Line),
    ) {
        let (rows, score): (Vec<&Row>, _) = match entry.body {
            Body::Row(change) => (vec![&change.row], Some(GroupScore::Chance(change.chance))),
            Body::Group(members, rows, score) => {
                (members.iter().map(|&at| &rows[at as usize]).collect(), score)
            }
            Body::Count(_) | Body::Measure(..) => (Vec::new(), None),
            Body::Ids(..) | Body::Empty => return,
        };
        let change = if let Body::Row(change) = entry.body { Some(change) } else { None };
        let json = |write: &dyn Fn(&mut Vec<u8>)| {
            let mut json = Vec::new();
            write(&mut json);
            String::from_utf8_lossy(&json).into_owned()
        };
        for row in rows.iter().copied().map(Some).chain(rows.is_empty().then_some(None)) {
            let (process, number) = split_number(row.map_or(0, |row| describer.n(row)));
            let text = |role: Role| {
                Some(match role {
                    Role::From => entry.period?.from.clone()?,
                    Role::At => entry.period?.at.clone(),
                    Role::Query => describer.query_name()?.to_owned(),
                    Role::Key if key_parts(entry.key).is_some() => key_json(entry.key).to_string(),
                    Role::Key => {
                        Some(display(entry.key).into_owned()).filter(|key| !key.is_empty())?
                    }
                    Role::Count | Role::Size | Role::Hypervolume => match entry.body {
                        Body::Count(count) => count.to_owned(),
                        Body::Measure(size, _) if role == Role::Size => size.to_string(),
                        Body::Measure(_, volume) => float_text(volume),
                        _ => return None,
                    },
                    Role::Group => group.to_string(),
                    Role::Id => describer.id(row?).into_owned(),
                    Role::Number => number.to_string(),
                    Role::Process => process.to_string(),
                    Role::Layer => change?.layer.to_string(),
                    Role::Score => score?.dominated()?.to_string(),
                    Role::Probability => score?.chance()?.to_string(),
                    Role::Pick => change?.pick.to_string(),
                    Role::Parents => serde_json::Value::from_iter(
                        change?.parents.as_ref()?.iter().map(|parent| describer.id(parent)),
                    )
                    .to_string(),
                    Role::Aggregate => {
                        let values: Vec<String> = describer
                            .aggregate(&rows)
                            .map(|value| json(&|out| value.write_json(out)))
                            .collect();
                        format!("[{}]", values.join(","))
                    }
                    Role::Record => row.map(|row| json(&|out| describer.write_json(row, out)))?,
                })
            };
            let own = self.roles.iter().zip(&self.table.columns);
            let mut line = Line::from_iter(
                own.map(|(&role, column)| text(role).map_or(MISSING, |text| (column.kind, text))),
            );
            row.into_iter().for_each(|row| self.add_selected(row, describer, &mut line));
            line.resize(self.table.columns.len() - self.parts.len(), MISSING);
            line.extend(self.parts.iter().map(|&(role, position)| {
                let key = if role == Role::Key { Some(entry.key) } else { row.map(Row::id) };
                let part = key.and_then(|key| key_parts(key)?.nth(position));
                let text = part.map(|part| display(&part).into_owned());
                text.filter(|text| !text.is_empty()).map_or(MISSING, |text| (Kind::Text, text))
            }));
            add(number, line);
        }
    }

    fn add_selected(&self, row: &Row, describer: &Describer, line: &mut Line) {
        let schema = &describer.settings.schema;
        if !describer.selects() {
            return;
        }
        let kept = schema.selection.kept(&[row], describer.spelling(row));
        for (at, item) in schema.selection.items.iter().enumerate() {
            let declared =
                self.declared.get(&row.layout()).and_then(|kinds| kinds.get(at).copied());
            let field = field_of(item).filter(|_| schema.entities.is_none());
            line.push(cell(
                &kept.values(item).pop().unwrap_or(Typed::Missing),
                declared.unwrap_or_else(|| expected(item, schema)),
                field.map_or(&[], |field| kept.text(0, field)),
            ));
        }
    }
}
