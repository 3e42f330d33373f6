//! A column that gives each row's unit, as `time_unit` does, where that is not the same in all.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::model::{Error, RowStatus, Scale, display, each_key, quoted, term};
use crate::query::demand::Demand;
use crate::query::expression::Expr;
use crate::query::schema::Schema;
use crate::query::scored::ScoredBatch;
use crate::query::scored::UnitColumn;

/// The words in the name of a column that a plain `unit` is likely to be of.
const MEASURES: &str = "value val score error result mean median avg average min max stddev p50 p90 p95 p99 \
    time latency duration elapsed runtime size memory mem ram storage capacity amount quantity throughput speed";
/// The units of further keys are not remembered.
const MAX_KEYS: usize = 100_000;

/// The words of the last part of a name, in lower case: `primaryMetric.scoreUnit` has two.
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

/// The object that a path lies in, and its own name.
fn split_path(path: &str) -> (&str, &str) {
    path.rsplit_once('.').filter(|_| !path.contains(' ')).unwrap_or(("", path))
}

/// Each of an input's `names` that gives the unit of a field which the query compares, with that
/// field. An expression that reads the unit is taken to convert.
fn find(names: &[String], demand: &Demand) -> Vec<(String, usize)> {
    let mut found = Vec::new();
    for (at, column) in names.iter().enumerate().filter(|_| !demand.is_as_is) {
        let (parent, own) = split_path(column);
        let mut stem = words(own);
        // `unit_price` is a price.
        if stem.pop_if(|last| is_unit(last)).is_none() {
            continue;
        }
        let siblings =
            || names.iter().filter(|name| *name != column && split_path(name).0 == parent);
        let with = |has: &dyn Fn(&str) -> bool| -> Vec<&String> {
            siblings()
                .filter(|name| words(split_path(name).1).iter().any(|word| has(word)))
                .collect()
        };
        let mut owners = with(&|word| stem.iter().any(|part| part == word));
        if owners.is_empty() {
            owners = with(&|word| MEASURES.split_whitespace().any(|measure| measure == word));
            owners = if owners.is_empty() { siblings().collect() } else { owners };
            owners.extend(names[..at].last());
        }
        for read in &demand.measures {
            let is_named =
                |field: usize, name: &str| demand.fields[field].name.eq_ignore_ascii_case(name);
            let owned =
                read.iter().find(|&&field| owners.iter().any(|owner| is_named(field, owner)));
            if let Some(&field) =
                owned.filter(|_| !read.iter().any(|&field| is_named(field, column)))
            {
                found.push((column.clone(), field));
            }
        }
    }
    found.dedup();
    found
}

/// The demand that also reads the columns of units among an input's `names`, and those.
pub fn reading(names: &[String], demand: &Demand) -> (Demand, Vec<UnitColumn>) {
    let (names, fields): (Vec<String>, Vec<usize>) = find(names, demand).into_iter().unzip();
    let (demand, positions) = demand.reading_also(&names);
    let columns = names.into_iter().zip(positions).zip(fields);
    (demand, columns.map(|((name, position), field)| (name, position, field)).collect())
}

/// The first row of a block in which a field has some unit, under some key.
#[derive(Clone, Serialize, Deserialize)]
pub struct UnitUse {
    pub row: usize,
    field: usize,
    column: String,
    key: String,
    unit: String,
    place: String,
}

pub fn uses(scored: &ScoredBatch) -> Vec<UnitUse> {
    let (cells, mut uses) = (&scored.batch.cells, Vec::new());
    for (name, column, field) in &scored.unit_columns {
        let mut seen = HashSet::default();
        for row in (0..scored.len()).filter(|&row| scored.statuses[row] == RowStatus::Ranked) {
            let (unit, key) = (cells.text(row, *column), scored.key(row));
            let is_bare =
                || cells.text(row, *field).trim_ascii().last().is_some_and(u8::is_ascii_digit);
            if !seen.contains(&(key, unit)) && is_bare() && seen.insert((key, unit)) {
                uses.extend(each_key(key).map(|key| UnitUse {
                    row,
                    field: *field,
                    column: name.clone(),
                    key: display(key).into(),
                    unit: display(unit).into(),
                    place: cells.place(row).to_string(),
                }));
            }
        }
    }
    uses.sort_by_key(|first| first.row);
    uses
}

/// By field, key and what is measured: the first unit, and its place.
pub type FirstUnits = BTreeMap<(usize, String, String), (String, String)>;

impl UnitUse {
    /// Adds it to those `known`, unless it differs from one that it converts to.
    pub fn admit(self, known: &mut FirstUnits, schema: &Schema) -> Result<(), Error> {
        let Some(scale) = Scale::of(self.unit.as_bytes()) else { return Ok(()) };
        let under = (self.field, self.key, scale.kind.clone());
        let Some((first, place)) = known.get(&under) else {
            if known.len() < MAX_KEYS {
                known.insert(under, (self.unit, self.place));
            }
            return Ok(());
        };
        let one = |scale: Scale| scale.apply(1.into());
        if Scale::of(first.as_bytes()).map(one) == Some(one(scale)) {
            return Ok(());
        }
        let field = &schema.fields[self.field].name;
        let message = format!(
            "{} is {} here and {} at {place}, so the values of {} cannot be compared as they stand; write with_unit({}, {}) in its place, and so for other such fields, or if that is not its unit, pass --as-is",
            quoted(&self.column),
            quoted(&self.unit),
            quoted(first),
            quoted(field),
            term(field),
            term(&self.column),
        );
        Err(Error::data(message).in_input(self.place))
    }
}

/// Those of a job's `columns` that concern a query whose fields have these `places`, as its view numbers them.
pub fn of_query(columns: &[UnitColumn], schema: &Schema, places: &[usize]) -> Vec<UnitColumn> {
    let own = |(name, column, field): &UnitColumn| {
        let own = places.iter().position(|place| place == field)?;
        let is_unconverted = |measure: &Expr| {
            let mut read = Vec::new();
            measure.reads(&[], &mut read);
            read.contains(&own) && read.iter().all(|&other| places[other] != *column)
        };
        schema
            .measures()
            .into_iter()
            .any(is_unconverted)
            .then(|| (name.clone(), places.len() + column, own))
    };
    columns.iter().filter_map(own).collect()
}
