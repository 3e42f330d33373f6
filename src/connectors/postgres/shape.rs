//! Adapts a table's column types and primary key to a job. The parameter `name` is always quoted, with its schema.

use super::client::{Client, Failure};
use crate::sink::kinds::Kind;
use crate::sink::store::database::{INDEX_PREFIX, index_name, quoted_name, quoted_names};
use crate::sink::store::table::Table;

pub fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Unknown | Kind::Text => "text",
        Kind::Boolean => "boolean",
        Kind::Integer => "bigint",
        Kind::Float => "double precision",
        Kind::Decimal | Kind::Count => "numeric",
        Kind::Time => "timestamp with time zone",
        Kind::Json => "jsonb",
    }
}

/// A column as the server has it.
pub struct Stored {
    pub name: String,
    /// The column's SQL type. `base` omits any length or precision, and `full` includes it.
    pub base: String,
    pub full: String,
}

impl Stored {
    /// The kind that matches the column's type. `None` for a type that skystream does not use, which a user must have
    /// chosen.
    pub fn kind(&self) -> Option<Kind> {
        use Kind::{Boolean, Decimal, Float, Integer, Json, Text, Time};
        let kinds = [Text, Boolean, Integer, Float, Decimal, Time, Json];
        kinds.into_iter().find(|&kind| type_of(kind) == self.full)
    }
}

pub struct Relation {
    pub may_alter: bool,
    /// Whether its replica identity is the primary key, which is the default.
    is_identified_by_key: bool,
    is_identified_by_all: bool,
}

pub fn relation(client: &Client, name: &str) -> Result<Option<Relation>, Failure> {
    let statement = "select pg_has_role(relowner, 'usage')::text, relreplident::text from pg_class where oid = to_regclass($1)";
    Ok(client.rows(statement, &[Some(name)])?.pop().map(|row| Relation {
        may_alter: row[0] == "true",
        is_identified_by_key: row[1] == "d",
        is_identified_by_all: row[1] == "f",
    }))
}

pub fn columns(client: &Client, name: &str) -> Result<Vec<Stored>, Failure> {
    let statement = "select attname::text, format_type(atttypid, -1), format_type(atttypid, atttypmod) from pg_attribute \
        where attrelid = to_regclass($1) and attnum > 0 and not attisdropped order by attnum";
    let rows =
        client.rows(statement, &[Some(name)])?.into_iter().filter_map(|row| row.try_into().ok());
    Ok(rows.map(|[name, base, full]: [String; 3]| Stored { name, base, full }).collect())
}

/// Changes the columns' types to hold values of `kinds`. A column with only nulls gets the wanted type, and any other
/// is widened if needed. The server refuses this if a view uses the column, or if the role does not own the table. The
/// old type then stays.
pub fn fit_types(
    client: &Client,
    name: &str,
    table: &Table,
    kinds: &[Kind],
) -> Result<(), Failure> {
    let stored = columns(client, name)?;
    let typed = table.columns.iter().zip(kinds).filter(|(_, kind)| **kind != Kind::Unknown);
    for (own, &wanted) in typed {
        let found = stored.iter().find(|found| found.name == own.name).and_then(Stored::kind);
        let Some(kind) = found.filter(|&kind| type_of(kind) != type_of(wanted)) else { continue };
        let column = quoted_name(&own.name);
        let any_value = format!("select '' from {name} where {column} is not null limit 1");
        let is_empty = client.rows(&any_value, &[])?.is_empty();
        let new = type_of(if is_empty { wanted } else { kind.widened(wanted) });
        if new != type_of(kind) {
            let change = format!("alter {column} type {new} using {column}::text::{new}");
            client.attempt(&format!("alter table {name} {change}"), &[])?;
        }
    }
    Ok(())
}

/// The name of the primary key, and its columns in the table's order.
fn primary_key(client: &Client, name: &str) -> Result<Option<(String, Vec<String>)>, Failure> {
    let statement = "select conname::text, attname::text from pg_constraint join pg_attribute \
        on attrelid = conrelid and attnum = any (conkey) where conrelid = to_regclass($1) and contype = 'p' order by attnum";
    let rows = client.rows(statement, &[Some(name)])?;
    let columns = rows.iter().map(|row| row[1].clone()).collect();
    Ok(rows.first().map(|first| (first[0].clone(), columns)))
}

/// Drops a primary key that skystream made for another kind of result. A user's own key stays. A table without a key
/// gets `replica identity full`, because the server refuses deletes from a published table that has no replica
/// identity.
pub fn remove_other_key(client: &Client, name: &str, table: &Table) -> Result<(), Failure> {
    let Some(relation) = relation(client, name)?.filter(|relation| relation.may_alter) else {
        return Ok(());
    };
    let mut changes = Vec::new();
    if let Some((key, columns)) = primary_key(client, name)? {
        let is_wanted = columns.len() == table.key.len()
            && columns.iter().all(|column| table.key.contains(column));
        if is_wanted || !key.starts_with(INDEX_PREFIX) {
            return Ok(());
        }
        changes.push(format!("drop constraint {}", quoted_name(&key)));
        for column in &columns {
            changes.push(format!("alter {} drop not null", quoted_name(column)));
        }
    }
    if relation.is_identified_by_key {
        changes.push("replica identity full".to_owned());
    }
    changes
        .iter()
        .try_for_each(|change| client.script(&format!("alter table {name} {change}")).map(drop))
}

/// Adds the job's primary key, if the table has none. If earlier windows violate the key, the table keeps them and
/// stays without a key.
pub fn add_key(client: &Client, name: &str, table: &Table) -> Result<(), Failure> {
    let Some(relation) = relation(client, name)?.filter(|relation| relation.may_alter) else {
        return Ok(());
    };
    if table.key.is_empty() || primary_key(client, name)?.is_some() {
        return Ok(());
    }
    let (key, columns) = (index_name(), quoted_names(&table.key));
    let statement = format!("alter table {name} add constraint {key} primary key ({columns})");
    let refusal = client.attempt(&statement, &[])?;
    if refusal.is_none() && relation.is_identified_by_all {
        client.script(&format!("alter table {name} replica identity default"))?;
    }
    Ok(())
}
