//! The table of a `--lookup`, held in memory with a hash index on its key.
//!
//! Keys must be unique, and rows without a key are skipped. Cells stay text until the job asks for a type. A second
//! index, on keys normalised by `fold`, is built only to find near misses for keys that have no match.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use crate::doubts::unit_columns;
use crate::model::{
    Batch, Cells, Error, ErrorKind, RowStatus, Spelling, Suspect, TextCells, display, fold,
    prefetch, quoted, rewrite_parts, write_plain_key,
};
use crate::query::demand::Demand;
use crate::query::lookup::Lookup;
use crate::query::schema::Schema;
use crate::query::scoring::scored::{ScoredBatch, UnitColumn};
use crate::source::block::Block;
use crate::source::decoding::derived::{add_derived, stored_text};
use crate::source::layout::Layout;
use crate::source::settings::InputSettings;

/// The bytes that the two indexes take for each row, when their load factor is lowest.
const INDEX_BYTES: usize = 36;

/// A lookup table. Checkpoint directories store the field names, so do not change them.
#[derive(Default, Serialize, Deserialize)]
pub struct SideTable {
    /// For each row: the key, the fields that the job reads, and the columns that give their units.
    pub cells: TextCells,
    /// For each cell after the key, its field index in the conventions of `layout`.
    pub fields: Vec<usize>,
    /// The names of the fields that the job reads.
    pub names: Vec<String>,
    /// The unit columns. Their indexes count the cells after the key.
    pub units: Vec<UnitColumn>,
    /// Each part of the key, as the user wrote it.
    pub key_texts: Vec<String>,
    pub layout: Option<Layout>,
    /// The rows that may be totals or comments. An input row that matches one becomes a suspect too.
    #[serde(default)]
    pub suspects: BTreeMap<u32, Suspect>,
    /// The optional fields that no row has, by index in `fields`, each with the error for a query that reads it.
    #[serde(skip)]
    pub absent: Vec<(usize, Error)>,
    #[serde(skip)]
    index: OnceLock<HashTable<u32>>,
    /// Pairs of a folded key's hash and its row, and whether the folded keys are all different.
    #[serde(skip)]
    folded: OnceLock<(HashTable<(u32, u32)>, bool)>,
    /// For each field, computed on first use: its cells as plain numbers, with NaN for any other cell.
    #[serde(skip)]
    floats: OnceLock<Vec<OnceLock<Vec<f64>>>>,
}

fn hash(key: &[u8]) -> u64 {
    FixedState::default().hash_one(key)
}

fn folded(key: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(key.len());
    rewrite_parts(key, &mut out, |_, part, out| fold(part, out));
    out
}

/// Repeats a 32-bit hash in both halves, because `HashTable` takes buckets from the low bits and tags from the high.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// Rewords a suspect's advice for a lookup table. No flag drops a table's row, so the advice is to delete it.
fn in_table(Suspect { check, error }: &Suspect) -> Suspect {
    let advice = format!(
        "to leave it out, delete it from the table, and if it is a row, pass --as-is={check}"
    );
    Suspect { check: *check, error: error.clone().with_other_advice(&["--as-is"], &advice) }
}

impl SideTable {
    /// Builds the table from `blocks`. `schema` defines the key, and `fields` are the fields of `schema` to keep.
    ///
    /// Fails on a duplicate key, or if the table takes more than `most` bytes. `job` is the demand of the job that uses
    /// the table, and `name` is the table's name in that job.
    pub fn read(
        blocks: impl Iterator<Item = Result<Block, Error>>,
        schema: &Arc<Schema>,
        fields: Vec<usize>,
        settings: &Arc<InputSettings>,
        most: usize,
        job: &Demand,
        name: &str,
    ) -> Result<SideTable, Error> {
        let mut table = SideTable {
            cells: TextCells::new(1 + fields.len()),
            names: fields.iter().map(|&field| schema.fields[field].name.clone()).collect(),
            key_texts: schema.key.iter().flat_map(|key| key.texts.clone()).collect(),
            fields,
            ..SideTable::default()
        };
        let (mut index, mut present, mut last) =
            (HashTable::new(), vec![false; schema.fields.len()], None);
        let (mut settings, mut key) = (settings.clone(), Vec::new());
        for block in blocks {
            let (mut block, given) = (block?, settings.spelling.clone());
            let origin = block.origin.clone();
            let format = origin.layout.format();
            if table.layout.is_none() {
                settings = table.read_units(format.names(), &settings, job, name);
            }
            let first = table.layout.get_or_insert_with(|| origin.layout.clone());
            if !format.spelling(&given).agrees_with(&first.format().spelling(&given)) {
                let cause = "this writes decimals or dates otherwise than the table's first file; save all alike";
                return Err(Error::data(cause).at(origin.place.clone()));
            }
            block.locate(&settings.demand);
            let batch = block.decode(&format.decoder(&settings));
            let batch = add_derived(batch, &origin.layout, &settings.demand);
            let scored = ScoredBatch::new(schema, batch);
            scored.batch.failure.clone().map_or(Ok(()), Err)?;
            check_whole(&scored.batch)?;
            present.iter_mut().zip(&scored.batch.counts.present).for_each(|(all, own)| *all |= own);
            let cells = &*scored.batch.cells;
            let has_key = |&row: &usize| {
                scored.statuses[row] == RowStatus::Ranked && !scored.key(row).is_empty()
            };
            for row in (0..scored.len()).filter(has_key) {
                key.clear();
                write_plain_key(scored.key(row), &mut key);
                let (number, own) = (table.cells.rows() as u32, &mut table.cells);
                if index.find(hash(&key), |&other| own.text(other as usize, 0) == key).is_some() {
                    let key = quoted(&*display(scored.key(row)));
                    let cause =
                        format!("{key} stands in an earlier row too; keep one row for each");
                    return Err(Error::data(cause).at(cells.place(row)));
                }
                own.push(|out| out.extend_from_slice(&key));
                if let Ok(at) = scored.batch.suspects.binary_search_by_key(&row, |&(row, _)| row) {
                    table.suspects.insert(number, in_table(&scored.batch.suspects[at].1));
                }
                for &field in &table.fields {
                    own.push(|out| out.extend_from_slice(stored_text(cells, row, field)));
                }
                index.insert_unique(hash(&key), number, |&row| hash(own.text(row as usize, 0)));
                if table.bytes() > most {
                    let cause = "the tables take more than --max-state, or than 4GB; use fewer of their rows or columns, or raise the limit";
                    return Err(Error::new(ErrorKind::Limit, cause).at(cells.place(row)));
                }
            }
            if scored.len() > 0 {
                last = Some(origin);
            }
        }
        if let Some(origin) = last {
            let absence = |field: usize| {
                let name = &schema.fields[field].name;
                let advice =
                    origin.layout.format().advice(name, &schema.fields, 2).unwrap_or_default();
                Error::usage(format!("no row has the field {}; {advice}", quoted(name)))
                    .at(origin.place.clone())
            };
            if let Some(field) = schema.needed(&present).into_iter().find(|&field| !present[field])
            {
                return Err(absence(field));
            }
            let wanted = table.fields[..table.names.len()].iter().enumerate();
            table.absent = wanted
                .filter(|&(_, &field)| !present[field])
                .map(|(at, &field)| (at, absence(field)))
                .collect();
        }
        Ok(SideTable { index: index.into(), ..table })
    }

    /// Adds those `columns` that give the units of fields which `job` compares. Returns settings that read them too.
    fn read_units(
        &mut self,
        columns: &[String],
        settings: &InputSettings,
        job: &Demand,
        table: &str,
    ) -> Arc<InputSettings> {
        let found = unit_columns::find(columns, job, &format!("{table}."));
        let wanted = Vec::from_iter(found.iter().flat_map(|unit| unit.names()).cloned());
        let (demand, positions) = settings.demand.reading_also(&wanted);
        let own = self.fields.len();
        let position =
            |name: &String| own + wanted.iter().take_while(|other| *other != name).count();
        for unit in found {
            let name = &job.fields[unit.field].name[table.len() + 1..];
            let field = self.names.iter().position(|own| own == name);
            self.units.extend(field.map(|field| UnitColumn { field, ..unit.placed(position) }));
        }
        self.fields.extend(positions);
        self.cells = TextCells::new(1 + self.fields.len());
        Arc::new(InputSettings { demand: Arc::new(demand), ..settings.clone() })
    }

    pub fn bytes(&self) -> usize {
        self.cells.bytes()
            + self.cells.rows() * (INDEX_BYTES + size_of::<f64>() * self.fields.len())
    }

    pub fn spelling(&self, given: &Spelling) -> Spelling {
        self.layout.as_ref().map_or(given.clone(), |layout| layout.format().spelling(given))
    }

    /// Makes the job's spelling, `given`, parse the fields of `lookup` by this table's conventions.
    pub fn lend(&self, lookup: &Lookup, given: &Spelling) {
        let spelling = self.spelling(given);
        for (&(field, _), &own) in lookup.fields.iter().zip(&self.fields) {
            given.lend(field, &spelling, own);
        }
    }

    /// The plain numbers of a column, and NaN for all other cells.
    pub fn floats(&self, column: usize, spelling: &Spelling) -> &[f64] {
        let read = |row| spelling.plain_number(self.cells.text(row, column)).unwrap_or(f64::NAN);
        self.floats.get_or_init(|| vec![OnceLock::new(); self.fields.len()])[column - 1]
            .get_or_init(|| (0..self.cells.rows()).map(read).collect())
    }

    fn key(&self, row: u32) -> &[u8] {
        self.cells.text(row as usize, 0)
    }

    /// Looks up `key(0)` to `key(rows - 1)`, and returns the table row for each.
    pub fn find<'a>(&self, rows: usize, key: impl Fn(usize) -> &'a [u8]) -> Vec<Option<u32>> {
        let own = |&row: &u32| self.key(row);
        let index = self.index.get_or_init(|| {
            let mut index = HashTable::with_capacity(self.cells.rows());
            (0..self.cells.rows() as u32).for_each(|row| {
                _ = index.insert_unique(hash(own(&row)), row, |row| hash(own(row)))
            });
            index
        });
        // First take a candidate by hash alone, then prefetch and compare the keys, so that cache misses overlap. The
        // first candidate is nearly always the match.
        let mut found: Vec<_> =
            (0..rows).map(|row| index.find(hash(key(row)), |_| true).copied()).collect();
        for (start, found) in (0..).step_by(64).zip(found.chunks_mut(64)) {
            prefetch(found.iter().flatten().map(|row| own(row)[0]));
            for (found, key) in found.iter_mut().zip((start..).map(&key)) {
                if found.is_some_and(|row| own(&row) != key) {
                    *found = index.find(hash(key), |row| own(row) == key).copied();
                }
            }
        }
        found
    }

    /// Finds a table key that equals `key` once both are folded. Also returns whether all folded keys are different.
    pub fn find_folded(&self, key: &[u8]) -> Option<(&[u8], bool)> {
        let find = |index: &HashTable<(u32, u32)>, key: &[u8]| {
            let short = hash(key) as u32;
            let is_same = |&(own, row): &(u32, u32)| own == short && folded(self.key(row)) == key;
            index.find(widened(short), is_same).copied()
        };
        let (index, is_unique) = self.folded.get_or_init(|| {
            let (mut index, mut is_unique) = (HashTable::with_capacity(self.cells.rows()), true);
            for row in 0..self.cells.rows() as u32 {
                let key = folded(self.key(row));
                if find(&index, &key).is_some() {
                    is_unique = false;
                } else {
                    let short = hash(&key) as u32;
                    index.insert_unique(widened(short), (short, row), |own| widened(own.0));
                }
            }
            (index, is_unique)
        });
        find(index, &folded(key)).map(|(_, row)| (self.key(row), *is_unique))
    }
}

/// Fails if the last record of an auxiliary file, such as a lookup table, is cut off. It may still be being written.
pub fn check_whole(batch: &Batch) -> Result<(), Error> {
    if batch.counts.cut_off == 0 {
        return Ok(());
    }
    let warning = batch.warning.as_deref().unwrap_or_default();
    Err(Error::data(warning.replace(", and is left out", "") + "; complete it"))
}
