//! The typed result row: the value of one entry in each field of the [result schema](super::schema).

use super::describe::{Describer, key_datum};
use super::entry::{Body, OutputLine};
use super::schema::{Column, ResultSchema, Role};
use crate::model::{Datum, GroupScore, Row, Value, display, row_label, split_number};
use crate::query::results::selected::Style;

/// Works each value out when a sink asks for it, and borrows texts from the entry's rows.
#[derive(Clone, Copy)]
pub struct ResultRow<'a> {
    pub entry: &'a OutputLine<'a>,
    pub describer: &'a Describer,
}

impl<'a> ResultRow<'a> {
    /// The value of a field, unless this line leaves the field out.
    pub fn get(self, role: Role) -> Option<Datum<'a>> {
        self.styled(role, Style::Nested)
    }

    /// The whole line, with the fields of its `schema`.
    pub fn object(self, schema: &ResultSchema) -> Datum<'a> {
        let field = |&role: &Role| Some((role.name().into(), self.get(role)?));
        Datum::Object(schema.roles.iter().filter_map(field).collect())
    }

    fn styled(self, role: Role, style: Style) -> Option<Datum<'a>> {
        let ResultRow { entry, describer } = self;
        let id = |row: &'a Row| Datum::Text(describer.id(row));
        let float = |float: f64| style.datum(Value::Number(float.into()));
        let of_members =
            |role| Datum::List(entry.rows().map(|row| row_field(role, row, describer)).collect());
        Some(match (role, entry.body) {
            (Role::From, _) => entry.period?.from.as_ref()?.datum(),
            (Role::At, _) => entry.at()?.datum(),
            (Role::Query, _) => Datum::Text(describer.query_name()?.into()),
            (Role::Empty, Body::Empty) => Datum::Boolean(true),
            (_, Body::Empty) => return None,
            (Role::Op, _) => Datum::Text(entry.op()?.into()),
            (Role::Key, _) => key_datum(entry.key),
            (Role::Count, Body::Count(count)) => count
                .try_into()
                .map_or_else(|_| Datum::Decimal(count.to_string().into()), Datum::Integer),
            (Role::Size, Body::Measure(measured)) => Datum::Integer(measured.size.into()),
            (Role::Hypervolume, Body::Measure(measured)) if style == Style::Nested => {
                Datum::Float(measured.volume)
            }
            (Role::Hypervolume, Body::Measure(measured)) => float(measured.volume),
            (Role::Reference, Body::Measure(measured)) => {
                Datum::List(measured.reference.as_ref()?.to_vec())
            }
            (Role::Skyline, Body::Row(change)) => Datum::Boolean(change.layer == 1),
            (Role::Id, Body::Ids(ids, _)) => Datum::Text(ids.first()?.into()),
            (Role::Group, Body::Ids(ids, _)) => {
                Datum::List(ids.iter().map(|id| Datum::Text(id.into())).collect())
            }
            (Role::Group, _) => of_members(Role::Id),
            (Role::Number | Role::Process, Body::Group(..)) => of_members(role),
            (Role::Id | Role::Number | Role::Process, Body::Row(change)) => {
                row_field(role, &change.row, describer)
            }
            (Role::Layer, Body::Row(change)) => Datum::Integer(change.layer.into()),
            (Role::Score, Body::Group(.., score)) => Datum::Integer(score?.dominated()?.into()),
            (Role::Pick, Body::Row(change)) => Datum::Integer(change.pick.into()),
            (Role::Parents, Body::Row(change)) => {
                Datum::List(change.parents.as_ref()?.iter().map(id).collect())
            }
            (Role::Why, Body::Row(change)) => Datum::Text(change.reason.name().into()),
            (Role::By, Body::Row(change)) => id(change.by.as_ref()?),
            // A line that leaves only names what leaves.
            _ if entry.is_exit() => return None,
            (Role::Probability, Body::Row(change)) => float(change.chance.into()),
            (Role::Probability, Body::Group(.., Some(GroupScore::Chance(chance)))) => {
                float(chance.into())
            }
            (Role::Aggregate, _) => {
                Datum::List(describer.aggregate(&Vec::from_iter(entry.rows()), style))
            }
            (Role::Record, _) => row_field(role, entry.rows().next()?, describer),
            (Role::Records, _) => entry.rows().next().map(|_| of_members(Role::Record))?,
            _ => return None,
        })
    }

    /// The value in each of `columns`. Only a selected item depends on the `style`, and can be a list.
    pub fn cells(self, columns: &[Column], style: Style) -> impl Iterator<Item = Datum<'a>> {
        let ResultRow { entry, describer } = self;
        // `rest` holds the remaining values of a list or of a member's selected items. This relies on their columns
        // being adjacent.
        let mut rest = Vec::new().into_iter();
        let scalars = if style == Style::Nested { Style::Scalar } else { style };
        columns.iter().map(move |&Column { role, member, item, .. }| match (role, entry.body) {
            (Role::Record | Role::Records, Body::Ids(..)) if entry.is_exit() => Datum::Missing,
            (Role::Record | Role::Records, _) => {
                if item == 0 {
                    let row = entry.rows().nth(member).into_iter();
                    rest = Vec::from_iter(row.flat_map(|row| describer.selected(row, style)))
                        .into_iter();
                }
                rest.next().unwrap_or_default()
            }
            (Role::Key, _) => Datum::filled(display(entry.key)),
            // One cell, as `--reference` takes it.
            (Role::Reference, Body::Measure(measured)) => {
                let text = |value: &Datum| match *value {
                    Datum::Float(float) => {
                        scalars.datum(Value::Number(float.into())).text().into_owned()
                    }
                    _ => value.text().into_owned(),
                };
                let values = measured.reference.iter().flat_map(|values| values.iter());
                Datum::filled(Vec::from_iter(values.map(text)).join(",").into())
            }
            (Role::Number, _) => match entry.rows().nth(member) {
                Some(row) if describer.settings.partitioned => {
                    Datum::Text(row_label(describer.n(row), true).into())
                }
                row => row.map_or(Datum::Missing, |row| row_field(role, row, describer)),
            },
            (Role::Parents, Body::Row(change)) => {
                let parents = change.parents.iter().flat_map(|parents| parents.iter());
                Datum::filled(Vec::from_iter(parents.map(|row| describer.id(row))).join(" ").into())
            }
            _ if member + item > 0 => rest.next().unwrap_or_default(),
            _ => match self.styled(role, scalars) {
                Some(Datum::List(elements)) => {
                    rest = elements.into_iter();
                    rest.next().unwrap_or_default()
                }
                other => other.unwrap_or_default(),
            },
        })
    }
}

/// The id, number, process or record of one row.
pub fn row_field<'a>(role: Role, row: &'a Row, describer: &'a Describer) -> Datum<'a> {
    match role {
        Role::Id => Datum::Text(describer.id(row)),
        Role::Number => Datum::Integer(split_number(describer.n(row)).1.into()),
        Role::Process => Datum::Integer(split_number(describer.n(row)).0.into()),
        _ => describer.record(row),
    }
}
