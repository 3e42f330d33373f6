//! The columns and the key of a stored table.

use crate::model::Datum;
use crate::sink::kinds::Kind;

/// A value for each column.
pub type Line = Vec<Datum<'static>>;

/// A database's restrictions on column names.
pub struct Naming {
    pub reserved: &'static [&'static str],
    /// The longest name, in bytes.
    pub longest: usize,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// The type with which the column is created if it has had no value yet.
    pub kind: Kind,
    /// Whether it is an item of `--select`, and so takes the type of its values.
    pub is_selected: bool,
}

#[derive(Clone)]
pub struct Table {
    /// The job's own columns, then the selected ones, then the parts of keys.
    pub columns: Vec<Column>,
    /// The columns of the primary key. Empty if only a text from the input tells lines apart, since such a text may be
    /// missing, or too long for an index.
    pub key: Vec<String>,
    pub has_windows: bool,
    /// How many of the columns are the job's own.
    pub own: usize,
}

impl Table {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|column| &column.name)
    }

    pub fn own_names(&self) -> impl Iterator<Item = &String> {
        self.names().take(self.own)
    }

    /// Whether each line has its row's number in the column `n`.
    pub fn has_numbers(&self) -> bool {
        self.own_names().any(|name| name == "n")
    }

    /// `wanted`, with `row.` before it if the name is taken or reserved.
    pub fn free_name(&self, wanted: &str, naming: &Naming) -> String {
        let mut name = wanted.to_owned();
        while name.is_empty()
            || naming.reserved.contains(&&*name)
            || self.columns.iter().any(|other| other.name.eq_ignore_ascii_case(&name))
        {
            name.insert_str(0, "row.");
        }
        name
    }
}
