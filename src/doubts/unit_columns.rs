//! Checks a field whose unit stands in another column, and differs between rows.
//!
//! ```text
//! name, real_time, time_unit
//! a,    900,       ns
//! b,    2,         ms         <- `real_time min` would wrongly prefer this row
//! ```
//!
//! The check fails at row `b`, and suggests `with_unit(real_time, time_unit)`. It knows only units that have a
//! duration or a size in them, and compares them within each `--by` key.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::{
    Check, Error, RowStatus, Scale, Type, display, each_key, quoted, term, write_plain_key,
};
use crate::query::demand::Demand;
use crate::query::expressions::expression::Expr;
use crate::query::schema::Schema;
use crate::query::scoring::scored::{ScoredBatch, UnitColumn};

/// The words in the name of a column that stands between a number and its unit, as in `Score Error Units`.
const SPREADS: [&str; 5] = ["error", "stddev", "stdev", "range", "ci"];
/// The words in the name of an amount of money, which is paid per unit.
const PRICES: [&str; 10] =
    ["price", "cost", "fee", "rate", "rent", "wage", "salary", "pay", "tariff", "charge"];
/// The most entries in `FirstUnits`. Keys that come after it is full are not checked.
const MAX_KEYS: usize = 100_000;

/// Splits a name into lower-case words, at punctuation and at changes of case: `scoreUnit` gives `score` and `unit`.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut before) = (String::new(), ' ');
    for next in name.chars() {
        if next.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if next.is_alphanumeric() { next } else { ' ' });
        before = next;
    }
    spaced.to_lowercase().split_whitespace().map(str::to_owned).collect()
}

fn is_unit(word: &str) -> bool {
    ["unit", "units", "uom"].contains(&word)
}

/// Splits a JSON path into its parent and its last name. A name with a space is not taken for a path.
fn split_path(path: &str) -> (&str, &str) {
    match path.rsplit_once('.') {
        Some(parts) if !path.contains(' ') => parts,
        _ => ("", path),
    }
}

/// A column that gives the unit of a field which the query compares.
pub struct Found {
    pub column: String,
    pub field: usize,
    /// For a bare `unit` column that stands before `field`: the column on its other side. In a row where this rival
    /// holds a number, the unit belongs to the rival.
    pub rival: Option<String>,
}

/// Finds the columns of units among an input's column `names`.
///
/// `time_unit` gives the unit of the fields with `time` in their names, and a bare `unit` that of the number next to
/// it. An expression that reads the unit column is assumed to convert, and is not checked. The job's name for each
/// column is `prefix` followed by the column's own name.
pub fn find(names: &[String], demand: &Demand, prefix: &str) -> Vec<Found> {
    if !demand.as_is.checks(Check::Units) {
        return Vec::new();
    }
    let mut found: Vec<Found> = Vec::new();
    for (at, column) in names.iter().enumerate() {
        let (parent, own) = split_path(column);
        let mut stem = words(own);
        // `unit_price` is a price.
        if stem.pop_if(|last| is_unit(last)).is_none() {
            continue;
        }
        let is_sibling = |name: &&String| *name != column && split_path(name).0 == parent;
        let words_of = |name: &String| words(split_path(name).1);
        let mut owners: Vec<(&String, Option<&String>)> = Vec::new();
        if stem.is_empty() {
            let is_spread = |name: &String| {
                let words = words_of(name);
                words.is_empty() || words.iter().any(|word| SPREADS.contains(&&**word))
            };
            for name in names[..at].iter().rev().filter(is_sibling) {
                owners.push((name, None));
                if !is_spread(name) {
                    break;
                }
            }
            let before = owners.last().map(|&(name, _)| name);
            owners.extend(names[at..].iter().find(is_sibling).map(|name| (name, before)));
        } else {
            let is_named = |name: &&String| stem.iter().all(|part| words_of(name).contains(part));
            owners
                .extend(names.iter().filter(is_sibling).filter(is_named).map(|name| (name, None)));
        }
        let is_called = |field: usize, name: &str| {
            let own = demand.fields[field].name.strip_prefix(prefix);
            own.is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        let converts = |read: &[usize]| read.iter().any(|&field| is_called(field, column));
        for &field in demand.measures.iter().filter(|read| !converts(read)).flatten() {
            let is_known =
                found.iter().any(|known| (&known.column, known.field) == (column, field));
            let owner = owners.iter().find(|(name, _)| is_called(field, name));
            if !is_known && let Some((_, rival)) = owner {
                found.push(Found { column: column.clone(), field, rival: rival.cloned() });
            }
        }
    }
    found
}

impl Found {
    /// The columns that the check must read: the unit column, and its rival.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.column].into_iter().chain(&self.rival)
    }

    /// Replaces the column names by field positions. `position` gives the position of each of the
    /// [`names`](Self::names).
    pub fn placed(&self, position: impl Fn(&String) -> usize) -> UnitColumn {
        UnitColumn {
            name: self.column.clone(),
            position: position(&self.column),
            field: self.field,
            rival: self.rival.as_ref().map(position),
        }
    }
}

/// The rows of a block in which one field has one unit, under one `--by` key.
#[derive(Clone, Serialize, Deserialize)]
pub struct UnitUse {
    /// The first row, or all rows if they may be skipped.
    pub rows: Vec<usize>,
    field: usize,
    column: String,
    key: String,
    unit: String,
    is_price: bool,
    place: String,
}

pub fn uses(scored: &ScoredBatch, schema: &Schema, lists_rows: bool) -> Vec<UnitUse> {
    let (cells, mut uses) = (&scored.batch.cells, Vec::<UnitUse>::new());
    for UnitColumn { name, position, field, rival } in &scored.unit_columns {
        let names_price =
            words(&schema.fields[*field].name).iter().any(|word| PRICES.contains(&&**word));
        let mut seen: HashMap<_, std::ops::Range<usize>> = HashMap::default();
        for row in (0..scored.len()).filter(|&row| scored.statuses[row] == RowStatus::Ranked) {
            let (unit, keys) = (cells.text(row, *position), scored.key(row));
            let known = seen.get(&(keys, unit)).cloned();
            let value = || cells.text(row, *field).trim_ascii();
            let is_number = |rival: usize| {
                let number = cells.spelling().read(cells.text(row, rival), Type::Number);
                number.is_ok_and(|number| number.float().is_some())
            };
            if known.is_some() && !lists_rows
                || !value().last().is_some_and(u8::is_ascii_digit)
                || rival.is_some_and(is_number)
            {
                continue;
            }
            if let Some(known) = known {
                uses[known].iter_mut().for_each(|own| own.rows.push(row));
                continue;
            }
            let (start, mut plain) = (uses.len(), Vec::new());
            write_plain_key(keys, &mut plain);
            uses.extend(each_key(&plain).map(|key| UnitUse {
                rows: vec![row],
                field: *field,
                column: name.clone(),
                key: display(key).into(),
                unit: display(unit).into(),
                is_price: names_price || display(value()).starts_with(['$', '€', '£', '¥', '₹']),
                place: cells.place(row).to_string(),
            }));
            seen.insert((keys, unit), start..uses.len());
        }
    }
    uses.sort_by_key(|first| first.rows[0]);
    uses
}

/// Maps a field, a `--by` key and a kind of unit (`Scale::kind`) to the first such unit seen, and its place.
pub type FirstUnits = BTreeMap<(usize, String, String), (String, String)>;

impl UnitUse {
    /// Records this unit in `known`. Fails if the field has had a unit of the same kind but another size under the
    /// same key, such as `ns` before `ms`.
    pub fn admit(&self, known: &mut FirstUnits, schema: &Schema) -> Result<(), Error> {
        let Some(scale) = Scale::of(self.unit.as_bytes()) else { return Ok(()) };
        let under = (self.field, self.key.clone(), scale.kind.clone());
        let Some((first, place)) = known.get(&under) else {
            if known.len() < MAX_KEYS {
                known.insert(under, (self.unit.clone(), self.place.clone()));
            }
            return Ok(());
        };
        let is_rate = scale.is_rate();
        let one = |scale: Scale| scale.apply(1.into());
        if Scale::of(first.as_bytes()).map(one) == Some(one(scale)) {
            return Ok(());
        }
        let (name, column) = (&schema.fields[self.field].name, term(&self.column));
        let field = term(name);
        let conversion = match self.is_price && !is_rate {
            true => format!("if each is a price per unit, write {field} / with_unit(1, {column})"),
            false => format!("write with_unit({field}, {column})"),
        };
        let message = format!(
            "{} is {} here and {} at {place}, so the values of {} cannot be compared as they stand; {conversion} in its place, and so for other such fields, or if that is not its unit, pass --as-is=units",
            quoted(&self.column),
            quoted(&self.unit),
            quoted(first),
            quoted(name),
        );
        Err(Error::data(message).in_input(&self.place))
    }
}

/// The job's unit `columns` that matter to one query, renumbered for the query's view of a block. `places` has the
/// position of each of the query's fields among the job's.
pub fn of_query(columns: &[UnitColumn], schema: &Schema, places: &[usize]) -> Vec<UnitColumn> {
    let own = |column: &UnitColumn| {
        let field = places.iter().position(|&place| place == column.field)?;
        let is_unconverted = |measure: &Expr| {
            let mut read = Vec::new();
            measure.reads(&[], &mut read);
            read.contains(&field) && read.iter().all(|&other| places[other] != column.position)
        };
        schema.measures().into_iter().any(is_unconverted).then(|| UnitColumn {
            name: column.name.clone(),
            position: places.len() + column.position,
            field,
            rival: column.rival.map(|rival| places.len() + rival),
        })
    };
    columns.iter().filter_map(own).collect()
}
