//! Connects a batch of scored rows to the plan's filter, which picks the rows that may matter to a query.
//!
//! `Candidates` is the filters' view of a batch, `Offer` arranges the batch for the kind of filter, and `Filters`
//! is what one worker remembers of earlier batches. A filter may let a losing row through, because the merge ranks
//! the survivors exactly. It must never drop a row that could be in a result.

use crate::kernel::filter::growing_skyband::Admission;
use crate::kernel::filter::local_filter::{LocalFilter, MAX_CACHED_KEYS};
use crate::kernel::filter::runs::{Run, Segments};
use crate::kernel::key_table::group_by_key;
use crate::kernel::plan::{Filter, Plan, Reach};
use crate::kernel::sls::btg::Status;
use crate::kernel::sls::keyed::{ArrayBytes, KeyedBtg};
use crate::model::{Class, NEVER, ScoreTable, Tick};

/// The most tumbling windows whose filters are kept at once.
const WINDOWS: usize = 4;

/// Scored rows, of which only the survivors are to be copied.
pub trait Candidates {
    fn plan(&self) -> &Plan;

    fn len(&self) -> usize;

    fn is_keyed(&self) -> bool;

    /// Whether every row takes part.
    fn is_whole(&self) -> bool {
        true
    }

    /// Whether the rows join and expire in the order in which they stand in the batch.
    fn is_ordered(&self) -> bool {
        true
    }

    /// Whether no result can be reported between two rows of the batch. If so, a row may be dropped for losing to a
    /// later row.
    fn is_one_step(&self) -> bool {
        false
    }

    fn takes_part(&self, _row: usize) -> bool {
        true
    }

    fn key(&self, row: usize) -> &[u8];

    /// When the row joins and when it expires.
    fn life(&self, _row: usize) -> (Tick, Tick) {
        (0, NEVER)
    }

    /// The rows that take part.
    fn rows(&self) -> impl Iterator<Item = usize> {
        let is_whole = self.is_whole();
        (0..self.len()).filter(move |&row| is_whole || self.takes_part(row))
    }

    /// The rows that take part, except those that a later row of the batch replaces before any report shows them.
    fn unreplaced(&self) -> Vec<usize> {
        self.rows().collect()
    }
}

/// The rows of a batch, arranged for the plan's filter. All queries of one form share the arrangement.
pub enum Offer {
    /// The rows, grouped by the tick at which they expire. Without `--tumble` there is a single group.
    Growing(Reach, Vec<(Tick, Vec<Run>)>),
    Window(Reach, Segments),
    /// The rows that pass when there is no filter. Empty for a lattice, which reads the batch directly.
    Listed(Vec<usize>),
}

impl Offer {
    pub fn of(batch: &impl Candidates) -> Offer {
        match batch.plan().filter {
            Filter::Growing(reach) => Offer::Growing(reach, by_expiry(batch)),
            Filter::Window(reach) => {
                let (mut rows, mut segments) =
                    (Vec::from_iter(batch.rows().map(|row| row as u32)), Segments::default());
                let keys = match batch.is_keyed() {
                    true => group_by_key(&mut rows, |row| batch.key(row)),
                    false => Vec::from_iter(Some(0..rows.len())),
                };
                for key in keys {
                    segments.add(&mut rows[key], batch.is_ordered(), |row| batch.life(row));
                }
                Offer::Window(reach, segments)
            }
            Filter::Sls(_) => Offer::Listed(Vec::new()),
            Filter::None => Offer::Listed(batch.unreplaced()),
        }
    }
}

fn by_expiry(batch: &impl Candidates) -> Vec<(Tick, Vec<Run>)> {
    let Some(last) = batch.len().checked_sub(1) else { return Vec::new() };
    let expires = batch.life(0).1;
    if batch.is_ordered() && batch.life(last).1 == expires {
        let runs = if batch.is_whole() { Run::all(batch.len()) } else { Run::of(batch.rows()) };
        return vec![(expires, runs)];
    }
    let rows = Vec::from_iter(batch.rows().map(|row| (batch.life(row).1, row)));
    let window = |rows: &[(Tick, usize)]| (rows[0].0, Run::of(rows.iter().map(|&(_, row)| row)));
    rows.chunk_by(|a, b| a.0 == b.0).map(window).collect()
}

/// One worker's filters of one query. They are only caches of rows that have been sent on, so a
/// checkpoint needs none of them.
#[derive(Default)]
pub struct Filters {
    by_expiry: Vec<(Tick, LocalFilter)>,
    btgs: Option<Box<KeyedBtg>>,
}

impl Filters {
    /// The rows of `batch` that may matter by the scores in `table`.
    pub fn survivors(
        &mut self,
        batch: &impl Candidates,
        offer: &Offer,
        table: &ScoreTable,
        arrays: &ArrayBytes,
    ) -> Vec<usize> {
        let plan = batch.plan();
        match (offer, &plan.filter) {
            (_, Filter::Sls(domain)) => {
                let new = || Box::new(KeyedBtg::new(domain.clone(), arrays.clone()));
                on_lattice(batch, table, self.btgs.get_or_insert_with(new))
            }
            (Offer::Growing(reach, windows), _) => {
                let mut survivors = Vec::new();
                for (expires, runs) in windows {
                    self.growing(batch, table, *reach, *expires, runs, &mut survivors);
                }
                survivors
            }
            (Offer::Window(reach, segments), _) => {
                LocalFilter::new(plan.shape.clone(), *reach).filter_window(table, segments)
            }
            (Offer::Listed(rows), _) => rows.clone(),
        }
    }

    fn growing(
        &mut self,
        batch: &impl Candidates,
        table: &ScoreTable,
        reach: Reach,
        expires: Tick,
        runs: &[Run],
        survivors: &mut Vec<usize>,
    ) {
        let plan = batch.plan();
        let at = self.by_expiry.iter().position(|(own, _)| *own == expires).unwrap_or_else(|| {
            self.by_expiry.truncate(WINDOWS - 1);
            self.by_expiry.reserve_exact(1);
            let filter = LocalFilter::new(plan.shape.clone(), reach);
            self.by_expiry.insert(0, (expires, filter.with_margins(plan.margins.clone())));
            0
        });
        let (filter, mut kept) = (&mut self.by_expiry[at].1, Vec::new());
        let keep = |row, admission| {
            if admission == Admission::Kept || plan.keeps_duplicates() {
                kept.push(row);
            }
        };
        if batch.is_keyed() {
            filter.filter_by_key(table, runs, |row| batch.key(row), keep);
        } else {
            filter.filter(table, runs, plan.filter_steps_aside, keep);
            if batch.is_one_step() {
                filter.look_back(table, &mut kept);
            }
        }
        survivors.append(&mut kept);
    }
}

/// SLS: the rows whose nodes are not dominated in the worker's BTG.
fn on_lattice(batch: &impl Candidates, table: &ScoreTable, btgs: &mut KeyedBtg) -> Vec<usize> {
    let (ties, mut survivors) = (batch.plan().keeps_duplicates(), Vec::new());
    let classes: Vec<_> = table.classes().collect();
    let columns: Vec<&[Class]> = classes.iter().map(AsRef::as_ref).collect();
    if batch.is_whole()
        && !batch.is_keyed()
        && let Some(btg) = btgs.array(&[])
    {
        btg.filter(&columns, ties, |row| survivors.push(row));
    } else {
        survivors.extend(batch.rows().filter(|&row| {
            let key = batch.key(row);
            let node = btgs.domain().node(columns.iter().map(|classes| classes[row].into()));
            if !btgs.has_room(key, MAX_CACHED_KEYS) {
                return true;
            }
            let status = btgs.offer(key, node, |_| ());
            status == Status::Empty || ties && status == Status::Occupied
        }));
    }
    survivors
}
