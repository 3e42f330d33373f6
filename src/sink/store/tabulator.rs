//! Chooses the columns of a job's table, and turns a result's entries into its lines.

use std::sync::Arc;

use foldhash::HashMap;

use super::table::{Column, Line, Naming, Table};
use crate::model::{
    Cells, Datum, Error, LayoutId, Ranked, Row, display, key_parts, quoted, require, split_number,
};
use crate::query::expressions::expression::Operand;
use crate::query::expressions::field::Field;
use crate::query::results::selected::{Selected, Style};
use crate::query::schema::Schema;
use crate::query::scoring::key::Key;
use crate::sink::describe::Describer;
use crate::sink::entry::Body;
use crate::sink::kinds::{Kind, field_of};
use crate::sink::result_row::{ResultRow, row_field};
use crate::sink::schema::{ResultSchema, Role, Timing};
use crate::sink::settings::OutputSettings;

pub struct Tabulator {
    pub table: Table,
    /// One for each of the job's own columns.
    roles: Vec<Role>,
    /// For each column that holds one part of a composite key or id: `Role::Key` or `Role::Id`, and the part's index.
    parts: Vec<(Role, usize)>,
    schema: Arc<Schema>,
    /// The kind of each column. `implied` follows from the job alone; `declared` adds what each input's layout
    /// declares.
    implied: Vec<Kind>,
    declared: HashMap<LayoutId, Vec<Kind>>,
}

impl Tabulator {
    pub fn new(
        settings: &OutputSettings,
        has_windows: bool,
        naming: &Naming,
    ) -> Result<Tabulator, Error> {
        let (schema, goal) = (&settings.schema, settings.goal);
        let timing = if has_windows { Timing::Window } else { Timing::Last };
        let roles = ResultSchema::of_job(settings, timing).stored_roles();
        let has_rows = roles.contains(&Role::Number);
        let column = |role: &Role| Column {
            name: role.name().into(),
            kind: role.kind(goal),
            is_selected: false,
        };
        let columns = roles.iter().map(column).collect();
        let mut table = Table { columns, key: Vec::new(), has_windows, own: roles.len() };
        for item in &schema.selection.items {
            let (name, longest) = (table.free_name(&item.name, naming), naming.longest);
            let advice = "give it a shorter one with --let";
            let cause =
                format!("is too long a name for a column, which has at most {longest} bytes");
            require(name.len() <= longest, format!("{} {cause}; {advice}", quoted(&name)))?;
            let kind = Kind::of_item(item, schema, None);
            table.columns.push(Column { name, kind, is_selected: true });
        }
        let per = schema.entities.as_ref().map(|entities| &entities.per).filter(|_| has_rows);
        // A row that counts under several keys or entities has its number in several lines.
        let is_shared = per.is_some() || schema.key.as_ref().is_some_and(Key::has_each);
        if !settings.has_queries && if has_rows { !is_shared } else { schema.key.is_none() } {
            let identifying = [Role::At, Role::Group, Role::Number, Role::Process];
            let key = roles.iter().filter(|role| identifying.contains(role));
            table.key = key.map(|role| role.name().to_owned()).collect();
        }
        let (parts, implied, declared) = Default::default();
        let mut tabulator =
            Tabulator { table, roles, parts, schema: schema.clone(), implied, declared };
        for (role, key) in [(Role::Key, schema.key.as_ref()), (Role::Id, per)] {
            if let Some(key) = key {
                tabulator.add_parts(role, key, naming);
            }
        }
        tabulator.implied = tabulator.table.columns.iter().map(|column| column.kind).collect();
        Ok(tabulator)
    }

    /// Adds a column for each part of a composite `key` that `--select` has not already given one.
    fn add_parts(&mut self, role: Role, key: &Key, naming: &Naming) {
        if key.is_single() {
            return;
        }
        for (position, text) in key.texts.iter().enumerate() {
            let wanted = Field::named(text).name;
            let is_selected = self.schema.selection.items.iter().any(|item| item.name == wanted);
            if is_selected && self.table.has_numbers() {
                continue;
            }
            let mut name = self.table.free_name(&wanted, naming);
            if name.len() > naming.longest {
                name = self.table.free_name(&format!("{}.{}", role.name(), position + 1), naming);
            }
            self.table.columns.push(Column { name, kind: Kind::Text, is_selected: false });
            self.parts.push((role, position));
        }
    }

    /// Learns the types that new inputs declare.
    pub fn update(&mut self, describer: &Describer) {
        for &id in describer.layout_ids.iter().skip(self.declared.len()) {
            let mut kinds = self.implied.clone();
            for (item, at) in self.schema.selection.items.iter().zip(self.roles.len()..) {
                kinds[at] = Kind::of_item(item, &self.schema, describer.declared(id));
                let column = &mut self.table.columns[at];
                let earlier = if self.declared.is_empty() { Kind::Unknown } else { column.kind };
                column.kind = earlier.widened(kinds[at]);
            }
            self.declared.insert(id, kinds);
        }
    }

    /// Calls `add(row number, line, declared kinds)` for each table line of `result`. A group has one line per member,
    /// and `group` is the number that they all get in the `group` column.
    pub fn lines(&self, result: ResultRow, group: u64, mut add: impl FnMut(u64, Line, &[Kind])) {
        let ResultRow { entry, describer } = result;
        // A count or a measure has one line, without a row.
        let is_total = matches!(entry.body, Body::Count(_) | Body::Measure(..));
        for row in entry.rows().map(Some).chain(is_total.then_some(None)) {
            let declared =
                row.and_then(|row| self.declared.get(&row.layout())).unwrap_or(&self.implied);
            let own = |&role: &Role| match (role, row, entry.body) {
                (Role::Group, ..) => Datum::Integer(group.into()),
                (Role::Key, ..) => {
                    Datum::filled(result.get(role).unwrap_or_default().text().into_owned().into())
                }
                // Lines are kept until the next report, and JSON takes less memory than an object.
                (Role::Record, Some(row), _) => {
                    Datum::Json(describer.record(row).to_json().into_bytes().into())
                }
                (Role::Id | Role::Number | Role::Process, Some(row), _) => {
                    row_field(role, row, describer).into_owned()
                }
                _ => result.get(role).unwrap_or_default().into_owned(),
            };
            let mut line = Line::from_iter(self.roles.iter().map(own));
            if let Some(row) = row
                && describer.selects()
            {
                line.extend(selected(row, &declared[self.roles.len()..], describer));
            }
            line.resize(self.table.columns.len() - self.parts.len(), Datum::Missing);
            line.extend(self.parts.iter().map(|&(role, position)| {
                let key = if role == Role::Key { Some(entry.key) } else { row.map(Row::id) };
                let part = key.and_then(|key| key_parts(key)?.nth(position));
                Datum::filled(display(&part.unwrap_or_default())).into_owned()
            }));
            add(split_number(row.map_or(0, |row| describer.n(row))).1, line, declared);
        }
    }
}

/// The value of each item of `--select`, whose kinds are `declared`.
fn selected(row: &Row, declared: &[Kind], describer: &Describer) -> Line {
    let schema = &describer.settings.schema;
    let kept = schema.selection.kept(&[row], describer.spelling(row));
    let value = |(item, &declared): (&Operand, &Kind)| {
        let value = kept.values(item).pop().unwrap_or(Selected::MISSING).datum(Style::Nested);
        let is_decimal = schema.entities.is_none() && Kind::of(&value, declared) == Kind::Decimal;
        match field_of(&item.expr) {
            Some(field) if is_decimal => with_all_digits(value, kept.text(0, field)),
            _ => value,
        }
    };
    schema.selection.items.iter().zip(declared).map(value).collect()
}

/// Restores digits that parsing as a float has lost. Returns the `written` text if it is a long decimal that parses to
/// the same float as `number`, and otherwise `number`.
fn with_all_digits(number: Datum<'static>, written: &[u8]) -> Datum<'static> {
    let written = str::from_utf8(written).unwrap_or_default().trim();
    let is_long = written.len() > 16
        && written.bytes().all(|byte| b"0123456789-.".contains(&byte))
        && written.split_once('.').is_none_or(|(_, end)| !end.trim_end_matches('0').is_empty());
    let is_same = || written.parse().ok() == number.as_f64();
    if is_long && is_same() { Datum::Decimal(written.to_owned().into()) } else { number }
}
