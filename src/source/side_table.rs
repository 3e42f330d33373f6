//! A finished table beside a job's input, held whole, and found by a key.

use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::block::Block;
use super::derived::{EMPTY_LIST, Texts, add_elements, add_fields};
use super::layout::Layout;
use super::settings::InputSettings;
use crate::model::Batch;
use crate::model::{Cells, Error, Place, Spelling, TextCells, display, prefetch, quoted};
use crate::query::lookup::Lookup;
use crate::query::preference::Missing;
use crate::query::schema::Schema;
use crate::query::scored::ScoredBatch;

/// What the index takes for each row, at its emptiest.
const INDEX_BYTES: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct SideTable {
    /// Row by row: its key, and then the fields that are wanted.
    pub cells: TextCells,
    /// The position of each of those in the layout's conventions.
    pub fields: Vec<usize>,
    pub layout: Option<Layout>,
    #[serde(skip)]
    index: OnceLock<HashTable<u32>>,
    /// For each of the fields, once it is wanted so: its plain numbers, and NaN for all else.
    #[serde(skip)]
    floats: OnceLock<Vec<OnceLock<Vec<f64>>>>,
}

/// One field of a table, in the rows that a block's have found.
struct Joined {
    table: Arc<SideTable>,
    found: Rc<[Option<u32>]>,
    place: usize,
}

impl Texts for Joined {
    fn cell(&self, row: usize) -> &[u8] {
        self.found[row].map_or(&[], |row| self.table.cells.text(row as usize, self.place))
    }

    fn floats(&self, spelling: &Spelling) -> Option<Vec<f64>> {
        let SideTable { cells, fields, floats, .. } = &*self.table;
        let read = |row| spelling.plain_number(cells.text(row, self.place)).unwrap_or(f64::NAN);
        let all = floats.get_or_init(|| vec![OnceLock::new(); fields.len()])[self.place - 1]
            .get_or_init(|| (0..cells.rows()).map(read).collect());
        Some(self.found.iter().map(|row| row.map_or(f64::NAN, |row| all[row as usize])).collect())
    }
}

fn hash(key: &[u8]) -> u64 {
    FixedState::default().hash_one(key)
}

impl SideTable {
    /// Reads the `blocks`. `check` sees the table after each row, and can ask for that row's place.
    pub fn read(
        blocks: impl Iterator<Item = Result<Block, Error>>,
        (schema, fields): (&Arc<Schema>, Vec<usize>),
        settings: &Arc<InputSettings>,
        mut check: impl FnMut(&SideTable, &dyn Fn() -> Place) -> Result<(), Error>,
    ) -> Result<SideTable, Error> {
        let mut table = SideTable {
            cells: TextCells::new(1 + fields.len()),
            fields,
            layout: None,
            index: OnceLock::new(),
            floats: OnceLock::new(),
        };
        let (mut index, mut present, mut last) =
            (HashTable::new(), vec![false; schema.fields.len()], None);
        for block in blocks {
            let (block, given) = (block?, &settings.spelling);
            let origin = block.origin.clone();
            let (format, first) =
                (origin.layout.format(), table.layout.get_or_insert_with(|| origin.layout.clone()));
            if !format.spelling(given).agrees_with(&first.format().spelling(given)) {
                return Err(Error::data("this writes decimals or dates otherwise than the table's first file; save all alike").at(origin.place.clone()));
            }
            let batch =
                add_elements(block.decode(&format.decoder(settings)), format, &settings.demand);
            let scored = ScoredBatch::new(schema, batch);
            scored.batch.failure.clone().map_or(Ok(()), Err)?;
            present.iter_mut().zip(&scored.batch.counts.present).for_each(|(all, own)| *all |= own);
            let cells = &scored.batch.cells;
            for row in 0..scored.len() {
                if scored.key(row).is_empty() {
                    if let Some(key) =
                        schema.key_name().filter(|_| schema.missing == Missing::Error)
                        && table
                            .fields
                            .iter()
                            .any(|&field| !cells.text(row, field).trim_ascii().is_empty())
                    {
                        return Err(Error::data(format!(
                            "this row has no {}; give each row one",
                            quoted(key)
                        ))
                        .at(cells.place(row)));
                    }
                    continue;
                }
                let (key, number, own) =
                    (scored.key(row), table.cells.rows() as u32, &mut table.cells);
                if index.find(hash(key), |&other| own.text(other as usize, 0) == key).is_some() {
                    return Err(Error::data(format!(
                        "{} stands in an earlier row too; keep one row for each",
                        quoted(&*display(key))
                    ))
                    .at(cells.place(row)));
                }
                own.push(|out| out.extend_from_slice(key));
                for &field in &table.fields {
                    own.push(|out| {
                        out.extend_from_slice(if cells.is_empty_list(row, field) {
                            EMPTY_LIST
                        } else {
                            cells.text(row, field)
                        })
                    });
                }
                index.insert_unique(hash(key), number, |&row| hash(own.text(row as usize, 0)));
                check(&table, &|| cells.place(row))?;
            }
            last = Some(origin).filter(|_| scored.len() > 0).or(last);
        }
        let absent = schema.needed(&present).into_iter().find(|&field| !present[field]);
        if let Some((field, origin)) = absent.zip(last).filter(|_| !settings.missing_columns) {
            let name = &schema.fields[field].name;
            let advice = origin.layout.format().advice(name, &schema.fields, 2).unwrap_or_default();
            return Err(Error::usage(format!("no row has the field {}; {advice}", quoted(name)))
                .at(origin.place.clone()));
        }
        Ok(SideTable { index: index.into(), ..table })
    }

    pub fn bytes(&self) -> usize {
        self.cells.bytes()
            + self.cells.rows() * (INDEX_BYTES + size_of::<f64>() * self.fields.len())
    }

    pub fn spelling(&self, given: &Spelling) -> Spelling {
        self.layout.as_ref().map_or(given.clone(), |layout| layout.format().spelling(given))
    }

    /// Has the job, with its `given` spelling, read the fields of `lookup` as this table writes them.
    pub fn lend(&self, lookup: &Lookup, given: &Spelling) {
        let spelling = self.spelling(given);
        lookup
            .fields
            .iter()
            .zip(&self.fields)
            .for_each(|(&(field, _), &own)| given.lend(field, &spelling, own));
    }

    /// Gives each row of `batch` the fields of the row that has its key. Marks those that find none as `unmatched`.
    pub fn join(self: &Arc<Self>, lookup: &Lookup, batch: Batch, unmatched: &mut [bool]) -> Batch {
        let keys = lookup.key.of(&batch);
        let found: Rc<[_]> = self.find(keys.len(), |row| keys.text(row)).into();
        unmatched
            .iter_mut()
            .zip(&*found)
            .for_each(|(unmatched, found)| *unmatched |= found.is_none());
        let joined = |(&(field, _), place)| {
            (
                field,
                Box::new(Joined { table: self.clone(), found: found.clone(), place })
                    as Box<dyn Texts>,
            )
        };
        add_fields(batch, lookup.fields.iter().zip(1..).map(joined).collect())
    }

    /// The row of each of so many keys.
    fn find<'a>(&self, rows: usize, key: impl Fn(usize) -> &'a [u8]) -> Vec<Option<u32>> {
        let own = |&row: &u32| self.cells.text(row as usize, 0);
        let index = self.index.get_or_init(|| {
            let mut index = HashTable::with_capacity(self.cells.rows());
            (0..self.cells.rows() as u32).for_each(|row| {
                _ = index.insert_unique(hash(own(&row)), row, |row| hash(own(row)))
            });
            index
        });
        // In passes, so that the cache misses of each overlap. The first candidate is nearly always the one.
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
}
