//! Gives each block to the queries whose conditions its rows may pass, and scores the block for each form. A form
//! is a set of queries that differ only in their targets.
//!
//! A block arrives here scored for whatever all queries of the job share. The one query of `-q` shares everything,
//! so its *part* is the whole block. With `--queries`, each form scores and checks its own part, as a job of one
//! query would. The evidence that a form finds goes to the sequencer with the block's own evidence, and the
//! sequencer weighs both in input order.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::by_query::Asking;
use crate::doubts::evidence::{Circumstances, Evidence};
use crate::doubts::sentinels::Known;
use crate::doubts::unit_columns;
use crate::model::Type;
use crate::model::{Batch, LayoutId, RowStatus, gather};
use crate::query::expressions::evaluate::Evaluator;
use crate::query::many::condition_index::{ConditionIndex, Matches};
use crate::query::many::roster::Roster;
use crate::query::many::view::SharedBlock;
use crate::query::scoring::scored::ScoredBatch;
use crate::runtime::messages::BlockSummary;
use crate::runtime::messages::Findings;
use crate::runtime::queries::Role;
use crate::runtime::queries::{QueryForm, StandingQueries};
use crate::source::block::Replay;

/// The most memory for the scores of one block's parts. Any further parts are scored again when they are filtered.
pub const ROOM: usize = 48 << 20;
/// Estimated bytes for the scores of a part: `PART_BYTES` once, and `CELL_BYTES` for each row and preference.
const PART_BYTES: usize = 1500;
const CELL_BYTES: usize = 20;

/// Splits the blocks of one worker into parts, one for each form of query.
pub struct Judge {
    asking: Asking,
    standings: Arc<StandingQueries>,
    /// Index 0 is for live blocks, and index 1 for replayed blocks.
    audiences: [Audience; 2],
}

/// The forms that read one kind of block (live or replayed): an index of their conditions, and the state of each.
#[derive(Default)]
struct Audience {
    index: ConditionIndex,
    forms: Vec<FormState>,
}

#[derive(Default)]
struct FormState {
    /// The last layout whose columns were checked, and whether it has every column that the form needs.
    checked: Option<(LayoutId, bool)>,
    known: Known,
}

/// The parts of one block. They are filtered once the sequencer has placed the block in the input.
#[derive(Default)]
pub struct JudgedParts {
    pub standings: Arc<StandingQueries>,
    pub is_replayed: bool,
    pub parts: VecDeque<Part>,
    /// Estimated bytes for the scores of all parts, including scores that were dropped for lack of room.
    pub bytes: usize,
}

/// The rows of a block that the queries of one form meet.
pub struct Part {
    /// The form's position among the standings' readers.
    pub form: usize,
    /// `None` for the whole block, as it has been scored.
    pub own: Option<OwnRows>,
}

pub struct OwnRows {
    pub block: Rc<SharedBlock>,
    pub rows: Rc<[u32]>,
    /// `None` if there was no room to keep the scores.
    pub scored: Option<Box<ScoredBatch>>,
}

/// Scores some `rows` of the `whole` block for a form. `all_pass` says that the rows are already known to pass the
/// form's condition.
pub fn score(
    form: &QueryForm,
    block: &Rc<SharedBlock>,
    whole: &ScoredBatch,
    rows: &Rc<[u32]>,
    all_pass: bool,
) -> ScoredBatch {
    let view = Batch { all_pass, ..block.view(&whole.batch, rows.clone(), &form.places) };
    let mut scored = ScoredBatch::new(&form.schema, view);
    scored.times = gather(&whole.times, &rows[..scored.len()]);
    scored
}

impl Judge {
    pub fn new(asking: &Asking) -> Judge {
        Judge {
            asking: asking.clone(),
            standings: asking.first.clone(),
            audiences: Default::default(),
        }
    }

    /// Switches to the queries of `roster`. An invalid roster is ignored here, because the sequencer ends the job.
    pub fn renew(&mut self, roster: &Arc<Roster>) {
        if let (Ok(standings), Some(queries)) =
            (self.asking.standings(roster), &self.asking.queries)
        {
            self.audiences = [false, true].map(|is_replayed| {
                let readers = standings.readers(is_replayed);
                Audience {
                    index: queries.index(readers),
                    forms: readers.iter().map(|_| FormState::default()).collect(),
                }
            });
            self.standings = standings;
        }
    }

    /// Splits a block into parts, and returns them with the evidence that their forms have found. `is_certain` says
    /// that the sequencer cannot withdraw any row of the block later.
    pub fn judge(
        &mut self,
        whole: &ScoredBatch,
        summary: &BlockSummary,
        is_certain: bool,
    ) -> (JudgedParts, Option<Findings>) {
        let ScoredBatch { statuses, times, batch, needs_columns, doubts_names, .. } = whole;
        let (shared, is_replayed) = (&summary.evidence, summary.replay != Replay::No);
        let mut parts = JudgedParts {
            standings: self.standings.clone(),
            is_replayed,
            ..JudgedParts::default()
        };
        if self.standings.all.first().is_some_and(|standing| standing.form.owns_blocks) {
            parts.parts.push_back(Part { form: 0, own: None });
            return (parts, None);
        }
        let (readers, summaries) = (self.standings.readers(is_replayed), shared.summaries());
        let Audience { index, forms: states } = &mut self.audiences[usize::from(is_replayed)];
        let rows_that_are = |wanted: &[RowStatus]| {
            let is_offered = |&row: &usize| {
                wanted.contains(&statuses[row]) && summaries.binary_search(&row).is_err()
            };
            Rc::from_iter((0..statuses.len()).filter(is_offered).map(|row| row as u32))
        };
        let (block, ranked) = (SharedBlock::new(batch), rows_that_are(&[RowStatus::Ranked]));
        // A row that fails a condition still replaces its predecessor.
        let replacing = LazyCell::new(|| rows_that_are(&[RowStatus::Ranked, RowStatus::Filtered]));
        let is_plain = |field| block.column(field, Type::Number).is_plain();
        let found = index.find(Evaluator::of(batch), is_plain, &ranked);
        let others = index.others.iter().map(|&condition| {
            let has_table = readers[condition as usize][0].has_table();
            let rows = if has_table { replacing.clone() } else { ranked.clone() };
            Matches { condition, rows, all_pass: false }
        });
        let others = others.filter(|matches| !matches.rows.is_empty());
        let newest_before = Vec::from_iter(
            times
                .iter()
                .scan(None, |newest, &time| Some(std::mem::replace(newest, time.max(*newest)))),
        );
        let (mut forms, indexed) =
            (Vec::new(), |position: &u32| index.others.binary_search(position).is_err());
        for Matches { condition: position, rows, all_pass } in found.into_iter().chain(others) {
            let (members, state) = (&readers[position as usize], &mut states[position as usize]);
            let Some(first) = members.iter().find(|standing| !standing.named.has_ended()) else {
                continue;
            };
            let form @ QueryForm { schema, places, context, .. } = &*first.form;
            state.checked.take_if(|(layout, _)| *layout != batch.layout);
            let check = || (batch.layout, form.lacking(&batch.counts.present).is_empty());
            // The queries of a pool may need different fields, and each is stopped for its own.
            if *needs_columns
                && first.role == Role::Query
                && !state.checked.get_or_insert_with(check).1
            {
                continue;
            }
            let mut scored = score(form, &block, whole, &rows, all_pass);
            scored.unit_columns = unit_columns::of_query(&whole.unit_columns, schema, places);
            let known = if is_certain { Some(&mut state.known) } else { None };
            let circumstances = Circumstances {
                may_lose_rows: shared.may_lose_rows(schema),
                ..Circumstances::default()
            };
            let evidence = Evidence::of(&scored, context.rules(schema), circumstances, known);
            let evidence = evidence.of_some(&rows, whole.len(), &newest_before);
            let observed = std::mem::take(&mut scored.batch.counts.preferences);
            if first.role != Role::Table {
                forms.push(((!indexed(&position), position), (first.named.id, evidence, observed)));
            }
            (scored.field_values, scored.terms) = Default::default();
            parts.bytes +=
                PART_BYTES + CELL_BYTES * rows.len() * schema.query.preferences.len().max(2);
            let scored = (parts.bytes <= ROOM).then(|| Box::new(scored));
            parts.parts.push_back(Part {
                form: position as usize,
                own: Some(OwnRows { block: block.clone(), rows, scored }),
            });
        }
        block.forget();
        // The order in which queries stop must not depend on the rows of the block.
        forms.sort_by_key(|&(order, _)| order);
        let forms = forms.into_iter().map(|(_, found)| found).collect();
        let (layout, present) = (batch.layout, batch.counts.present.clone());
        (
            parts,
            Some(Findings {
                layout,
                present,
                needs_columns: *needs_columns,
                doubts_names: *doubts_names,
                forms,
            }),
        )
    }
}
