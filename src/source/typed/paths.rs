//! Finds a field, such as `a.b[0]`, within nested Arrow columns.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields};

use crate::query::expressions::field::{Field, Step};
use crate::source::decoding::columns::columns_named;

/// The types of the members, elements or entries of a `kind`.
pub fn children(kind: &DataType) -> &[FieldRef] {
    use DataType::*;
    match kind {
        Struct(members) => members,
        List(one)
        | LargeList(one)
        | ListView(one)
        | LargeListView(one)
        | FixedSizeList(one, _)
        | Map(one, _) => std::slice::from_ref(one),
        Dictionary(_, values) => children(values),
        _ => &[],
    }
}

/// A copy of `column` in which `change` has replaced each leaf type. Leaves are visited in schema order.
pub fn with_leaves(column: &FieldRef, change: &mut impl FnMut(&DataType) -> DataType) -> FieldRef {
    use DataType::*;
    let kind = match column.data_type() {
        Struct(members) => {
            Struct(members.iter().map(|member| with_leaves(member, change)).collect())
        }
        List(one) | ListView(one) => List(with_leaves(one, change)),
        LargeList(one) | LargeListView(one) => LargeList(with_leaves(one, change)),
        FixedSizeList(one, length) => FixedSizeList(with_leaves(one, change), *length),
        Map(one, is_sorted) => Map(with_leaves(one, change), *is_sorted),
        leaf => change(leaf),
    };
    Arc::new(column.as_ref().clone().with_data_type(kind))
}

/// Where a field lies.
pub struct Found<'a> {
    pub column: usize,
    /// The steps within the column, with struct members spelled as in the schema.
    pub path: Vec<Step>,
    /// The type at the end of the path. `None` if the path has `[*]`, and so gives many values.
    pub kind: Option<&'a FieldRef>,
}

fn named<'a>(members: &'a [FieldRef], name: &str) -> Option<(usize, &'a FieldRef)> {
    let names: Vec<&str> = members.iter().map(|member| &**member.name()).collect();
    columns_named(&names, name).first().map(|&at| (at, &members[at]))
}

pub fn find<'a>(columns: &'a Fields, field: &Field) -> Option<Found<'a>> {
    if let Some((column, kind)) = named(columns, &field.name) {
        return Some(Found { column, path: Vec::new(), kind: Some(kind) });
    }
    let (Step::Key(first), rest) = field.path.split_first()? else { return None };
    let ((column, mut kind), mut path) = (named(columns, first)?, rest.to_vec());
    for step in &mut path {
        let inner = children(kind.data_type());
        kind = match (kind.data_type(), step) {
            (DataType::Map(entries, _), Step::Key(_)) => children(entries.data_type()).last()?,
            (DataType::Struct(_), Step::Key(key)) => {
                let (_, member) = named(inner, key)?;
                key.clone_from(member.name());
                member
            }
            (DataType::Struct(_) | DataType::Map(..), _) | (_, Step::Key(_)) => return None,
            _ => inner.first()?,
        };
    }
    Some(Found { column, kind: (!path.contains(&Step::Each)).then_some(kind), path })
}

/// The field names by which a query reaches each value within a column of type `kind` that is called `named`.
pub fn names(kind: &DataType, named: &str) -> Vec<String> {
    match (kind, children(kind)) {
        (DataType::Struct(members), _) => {
            let within = |member: &FieldRef| {
                names(member.data_type(), &format!("{named}.{}", member.name()))
            };
            members.iter().flat_map(within).collect()
        }
        (_, [element]) if element.data_type().is_nested() && !matches!(kind, DataType::Map(..)) => {
            names(element.data_type(), &format!("{named}[*]"))
        }
        _ => vec![named.to_owned()],
    }
}
