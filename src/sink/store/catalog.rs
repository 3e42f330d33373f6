//! Decides whether a job may write a table, and creates or alters the table for the job.
//!
//! The table `skystream_tables`, called the *list*, has an entry for each table that skystream has made. The entry's
//! `owner` is a JSON object with the options of the last job that wrote the table. A job refuses two kinds of table:
//!
//! - a table that skystream has not made;
//! - a table that holds another job's tumbling windows.
//!
//! An entry may lack an owner. A job then takes the table's windows over if the leading columns match its own.

use super::database::{Fault, Found, LIST, Session, index_name, quoted_name};
use super::table::Table;
use crate::model::quoted;
use crate::sink::kinds::Kind;
use crate::sink::settings::{Options, Storage};

/// Every table that skystream makes has at least one of these columns.
const MARKS: [&str; 3] = ["n", "count", "hypervolume"];

/// The job that wants the table.
#[derive(Clone)]
pub struct Claimant {
    pub storage: Storage,
    /// The table's owner according to the job's checkpoint. `None` if the job has not written the table before.
    pub earlier: Option<Options>,
}

/// What the database holds now: the job's table, and the list of tables, if they exist.
pub struct Survey {
    pub table: Option<Found>,
    list: Option<Found>,
    pub owner: Option<Options>,
    pub has_rows: bool,
    pub has_windows: bool,
}

fn has(found: &Found, name: &str) -> bool {
    found.columns.iter().any(|column| column == name)
}

impl Claimant {
    /// Inspects the table and its entry in the list. Fails if this job must not write the table.
    pub fn survey(&self, session: &mut dyn Session, table: &Table) -> Result<Survey, Fault> {
        let names = session.names().clone();
        let (found, list) = (session.find(&names.entry)?, session.find(LIST)?);
        let mut survey =
            Survey { table: found, list, owner: None, has_rows: false, has_windows: false };
        let Some(found) = &survey.table else { return Ok(survey) };
        let refuse = |cause: &str| {
            let (name, advice) = (quoted(&self.storage.table), "choose another with --table");
            Err(Fault::Refused(format!("the table {name} {cause}; {advice}, or drop it")))
        };
        let mut entries = Vec::new();
        if let Some(list) = &survey.list {
            let owner = if has(list, "owner") { "coalesce(owner, '')" } else { "''" };
            let statement = format!("select {owner} from {} where name = $1", names.list);
            entries = session.run(&statement, &[Some(&names.entry)])?;
        }
        // An entry stays when its table is dropped, and a user may since have made another table of that name.
        let is_ours = MARKS.iter().any(|name| has(found, name));
        let owner = match entries.pop() {
            Some(owner) if is_ours => owner,
            _ => return refuse("is not one that skystream has made, and so is left alone"),
        };
        survey.owner = serde_json::from_str(&owner).ok();
        let any_row = format!("select '' from {} limit 1", names.table);
        survey.has_rows = !session.run(&any_row, &[])?.is_empty();
        survey.has_windows = match &survey.owner {
            Some(owner) => owner.contains_key("tumble"),
            None => found.columns.iter().take(2).eq(["from", "at"]),
        };
        let difference = match &survey.owner {
            _ if !survey.has_windows || !survey.has_rows => None,
            _ if !table.has_windows => Some("this job has no --tumble".to_owned()),
            Some(_) if self.is_resumed(&survey) => None,
            Some(owner) => (self.storage.difference)(owner, &self.storage.owner),
            None => {
                let own = Vec::from_iter(table.own_names().filter(|name| *name != "row"));
                let is_alike = found.columns.iter().take(own.len()).eq(own);
                (!is_alike).then(|| "they have other columns".to_owned())
            }
        };
        match difference {
            Some(difference) => refuse(&format!(
                "holds the tumbling windows of another job, which this job would drop ({difference})"
            )),
            None => Ok(survey),
        }
    }

    /// Whether the table is the one that this job wrote before its checkpoint.
    pub fn is_resumed(&self, survey: &Survey) -> bool {
        self.earlier.is_some() && self.earlier == survey.owner
    }

    /// Creates what is missing, and names this job as the owner. A column is never dropped, since a view
    /// may need it. `kinds` has the kind of the values that are about to be written to each column.
    pub fn furnish(
        &self,
        session: &mut dyn Session,
        table: &Table,
        kinds: &[Kind],
        survey: &Survey,
    ) -> Result<(), Fault> {
        let (names, dialect) = (session.names().clone(), session.dialect());
        let (name, list, type_of) = (&names.table, &names.list, dialect.type_of);
        let mut statements = Vec::new();
        let mut has_owners = true;
        match &survey.list {
            None => statements.push(format!(
                "create table {list} (name text primary key, \"at\" text, rows_read {}, updated {}, owner text)",
                type_of(Kind::Integer),
                type_of(Kind::Time)
            )),
            Some(found) if has(found, "owner") => {}
            Some(found) if !found.may_alter => has_owners = false,
            Some(_) => statements.push(format!("alter table {list} add column owner text")),
        }
        let is_there = |name: &str| {
            let mut columns = survey.table.iter().flat_map(|found| &found.columns);
            columns.any(|column| {
                column == name || dialect.ignores_case && column.eq_ignore_ascii_case(name)
            })
        };
        let missing = table.columns.iter().zip(kinds).filter(|(column, _)| !is_there(&column.name));
        let missing = missing.map(|(column, &kind)| {
            let kind = if kind == Kind::Unknown { column.kind } else { kind };
            let declared =
                if column.is_selected && dialect.is_untyped { "" } else { type_of(kind) };
            format!("{} {declared}", quoted_name(&column.name))
        });
        match survey.table {
            None => statements
                .push(format!("create table {name} ({})", Vec::from_iter(missing).join(", "))),
            Some(_) => statements
                .extend(missing.map(|column| format!("alter table {name} add column {column}"))),
        }
        if table.has_windows && !is_there("at") {
            // Index the windows' ends, because writing a window first deletes any rows with the same end.
            let (index, end) = (index_name(), dialect.times[0]);
            statements.push(format!("create index {index} on {name} ({end})"));
        }
        statements.iter().try_for_each(|statement| session.run(statement, &[]).map(drop))?;
        let entry = Some(&*names.entry);
        let insert = format!("insert into {list} (name) values ($1) on conflict (name) do nothing");
        session.run(&insert, &[entry])?;
        if has_owners {
            let owner = serde_json::to_string(&self.storage.owner).unwrap_or_default();
            let update = format!("update {list} set owner = $1 where name = $2");
            session.run(&update, &[Some(&owner), entry])?;
        }
        Ok(())
    }
}

/// Records in `skystream_tables` that the table now holds the report `at`. For a table of windows, `None` keeps the
/// label of the last window.
pub fn note_progress(
    session: &mut dyn Session,
    table: &Table,
    at: Option<&str>,
    rows_read: u64,
) -> Result<(), Fault> {
    let (names, dialect) = (session.names().clone(), session.dialect());
    let statement = format!(
        "insert into {} as listed (name, \"at\", rows_read, updated) values ($1, $2, {}, {}) on conflict (name) do update \
         set \"at\" = coalesce(excluded.\"at\", {}), rows_read = excluded.rows_read, updated = excluded.updated",
        names.list,
        dialect.rows_read,
        dialect.now,
        if table.has_windows { "listed.\"at\"" } else { "null" }
    );
    session.run(&statement, &[Some(&names.entry), at, Some(&rows_read.to_string())]).map(drop)
}
