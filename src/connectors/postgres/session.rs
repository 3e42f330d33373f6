//! A connection that has the claim to one table.

use std::collections::BTreeSet;

use super::claim::Claim;
use super::client::Client;
use super::insert::insert;
use super::shape::{self, type_of};
use crate::model::quoted;
use crate::sink::kinds::Kind;
use crate::sink::store::database::{Dialect, Fault, Found, LIST, Names, Session, quoted_name};
use crate::sink::store::table::{Line, Table};

/// The longest identifier, in bytes. The server would truncate a longer one.
pub const NAME_BYTES: usize = 63;

static DIALECT: Dialect = Dialect {
    has_number: "n = any (array(select json_array_elements_text($1::json)::bigint))",
    has_end: "\"at\" = any (array(select json_array_elements_text($1::json)::timestamptz))",
    times: ["\"at\"", "$1::timestamptz"],
    now: "clock_timestamp()",
    rows_read: "$3::bigint",
    type_of,
    is_untyped: false,
    ignores_case: false,
};

pub struct Open {
    client: Client,
    claim: Claim,
    /// The table's schema, as a quoted identifier.
    schema: String,
    names: Names,
    /// The columns for which the user has been warned that a value was changed to fit.
    warned: BTreeSet<String>,
}

/// Resolves `--table` to a schema and a name. `a.b` means the table `b` in the schema `a`, unless a table named `a.b`
/// exists.
fn locate(client: &Client, table: &str) -> Result<(String, String), Fault> {
    let statement = "select nspname::text from pg_class join pg_namespace s on s.oid = relnamespace \
        where pg_class.oid = to_regclass(quote_ident($1))";
    let found = client.rows(statement, &[Some(table)])?.concat().pop();
    let (schema, name) = match (found, table.split_once('.')) {
        (Some(schema), _) => (schema, table),
        (None, Some((schema, name))) => (schema.to_owned(), name),
        (None, None) => {
            let current = client.rows("select coalesce(current_schema()::text, 'public')", &[])?;
            (current.concat().pop().unwrap_or_default(), table)
        }
    };
    if [&schema, name].iter().any(|part| !(1..=NAME_BYTES).contains(&part.len())) || name == LIST {
        return Err(Fault::Refused(format!(
            "--table cannot be {}; give NAME or SCHEMA.NAME, each of 1 to {NAME_BYTES} bytes, and not {LIST}",
            quoted(table)
        )));
    }
    Ok((schema, name.to_owned()))
}

/// Fails now, and not at the end of a long job, if the table is not there and cannot be made.
fn check_schema(client: &Client, schema: &str, table: &str) -> Result<(), Fault> {
    let statement = "select (has_schema_privilege(s.oid, 'create') or exists (select from pg_class \
        where relnamespace = s.oid and relname = $2))::text from pg_namespace s where nspname = $1";
    let (rows, name) = (client.rows(statement, &[Some(schema), Some(table)])?, quoted(schema));
    match rows.concat().first().map(String::as_str) {
        Some("true") => Ok(()),
        Some(_) => Err(Fault::Failed(format!(
            "permission denied to create the table in the schema {name}; run the job once as a role that may, and then grant this role the table"
        ))),
        None => Err(Fault::Failed(format!(
            "the schema {name} does not exist; create the schema, or choose another with --table"
        ))),
    }
}

impl Open {
    pub fn new(mut client: Client, table: &str) -> Result<Open, Fault> {
        let (schema, entry) = locate(&client, table)?;
        let table = format!("{}.{}", quoted_name(&schema), quoted_name(&entry));
        check_schema(&client, &schema, &entry)?;
        let schema = quoted_name(&schema);
        let claim = Claim::new(&client, &table)?;
        client.deadline = None;
        let names = Names { table, list: format!("{schema}.{LIST}"), entry };
        Ok(Open { client, claim, schema, names, warned: BTreeSet::new() })
    }
}

impl Session for Open {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn names(&self) -> &Names {
        &self.names
    }

    /// Tests the connection by committing, which also releases any snapshot that the open transaction holds.
    fn is_intact(&mut self) -> bool {
        self.commit().is_ok()
    }

    /// The claim's transaction is open already.
    fn begin(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Fault> {
        self.claim.commit(&self.client)
    }

    fn roll_back(&mut self) -> Result<(), Fault> {
        self.claim.roll_back(&self.client)
    }

    fn run(&mut self, statement: &str, values: &[Option<&str>]) -> Result<Vec<String>, Fault> {
        Ok(self.client.rows(statement, values)?.into_iter().flatten().collect())
    }

    fn find(&mut self, entry: &str) -> Result<Option<Found>, Fault> {
        let name = format!("{}.{}", self.schema, quoted_name(entry));
        let Some(relation) = shape::relation(&self.client, &name)? else { return Ok(None) };
        let columns = shape::columns(&self.client, &name)?.into_iter().map(|column| column.name);
        Ok(Some(Found { columns: columns.collect(), may_alter: relation.may_alter }))
    }

    fn fit(&mut self, table: &Table, kinds: &[Kind]) -> Result<(), Fault> {
        shape::fit_types(&self.client, &self.names.table, table, kinds)?;
        Ok(shape::remove_other_key(&self.client, &self.names.table, table)?)
    }

    fn add_key(&mut self, table: &Table) -> Result<(), Fault> {
        Ok(shape::add_key(&self.client, &self.names.table, table)?)
    }

    fn insert(&mut self, table: &Table, lines: &[&Line]) -> Result<(), Fault> {
        insert(&self.client, &self.names.table, table, lines, &mut self.warned)
    }
}
