//! Keys that fail to find their row in a table of `--lookup` only because they are written differently.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Check, Error, display, inert, quoted};
use crate::query::lookup::Lookup;
use crate::query::schema::Schema;

/// How the keys of one block's rows matched one lookup table.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Matches {
    pub has_match: bool,
    /// The first row whose key nearly matches.
    pub near_miss: Option<(usize, Error)>,
}

/// The error for a row's `key`, which differs from the table's key `near` only in how it is written.
///
/// `columns` has the parts of the table's key. `is_unique` says whether the table's keys stay distinct under `fold`.
/// Only then does the error suggest matching with `fold`.
pub fn near_miss(
    [key, near]: [&[u8]; 2],
    lookup: &Lookup,
    columns: &[String],
    is_unique: bool,
) -> Error {
    let folded = |parts: &[String]| {
        inert(&Vec::from_iter(parts.iter().map(|part| format!("fold({part})"))).join(", "))
    };
    let advice = match is_unique {
        true => format!(
            "to match them, end the --lookup with: on {} = {}",
            folded(columns),
            folded(&lookup.key.texts)
        ),
        false => "to match them, write them alike".to_owned(),
    };
    Error::data(format!(
        "the key {} is not in the table {}, which has {}; {advice}, and if they are different keys, pass --as-is=keys",
        quoted(&*display(key)),
        quoted(&lookup.name),
        quoted(&*display(near))
    ))
}

/// What is remembered of each lookup table, by the table's position. Checkpoints store the field names, so do not
/// rename them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tables(BTreeMap<usize, History>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct History {
    has_match: bool,
    has_warned: bool,
}

impl Tables {
    /// Records a block's `matches` in one table, and returns the near miss to report. `is_first` says whether no
    /// rows came before the block. On a live input a near miss is only a warning, and is returned once for each
    /// table.
    pub fn take(
        &mut self,
        table: usize,
        matches: Matches,
        is_first: bool,
        is_live: bool,
    ) -> Option<(usize, Error)> {
        // If the table's history starts after the first block, earlier rows may have matched. Assume that they did.
        let history =
            self.0.entry(table).or_insert(History { has_match: !is_first, has_warned: false });
        history.has_match |= matches.has_match;
        let near_miss = matches.near_miss?;
        if is_live && std::mem::replace(&mut history.has_warned, true) {
            return None;
        }
        Some(near_miss)
    }

    /// Fails if no row of a finished input has found a row in a table that decides the result.
    pub fn conclude(&self, schema: &Schema) -> Result<(), Error> {
        let unmatched = self.0.iter().filter(|(_, history)| !history.has_match);
        let mut lookups = unmatched.map(|(&table, _)| &schema.lookups[table]);
        match lookups.find(|lookup| lookup.decides && schema.as_is.checks(Check::Keys)) {
            Some(lookup) => Err(Error::data(format!(
                "no row's {} is a key of the table {}; check the column and the expression after `on` in --lookup, or if no row is meant to match, pass --as-is=keys",
                quoted(&lookup.key.operand.name),
                quoted(&lookup.name)
            ))),
            None => Ok(()),
        }
    }
}
