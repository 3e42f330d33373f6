//! Decodes and scores blocks, on whichever worker each block is sent to.
//!
//! Workers parse in parallel and in no fixed order, so nothing that depends on the order of blocks is decided here.
//! The scored batch stays on its worker. A summary of the block goes to the sequencer (`epochs.rs`), whose answer
//! is applied in `watermarks.rs`.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::by_query::Asking;
use super::judge::{Judge, JudgedParts};
use super::rounds::{Rounds, VecOutput};
use crate::doubts::evidence::{Circumstances, Evidence, Witnesses};
use crate::doubts::fields::check_first_record;
use crate::doubts::sentinels::Known;
use crate::model::Type;
use crate::query::expressions::evaluate::Evaluator;
use crate::query::schema::Schema;
use crate::query::scoring::scored::ScoredBatch;
use crate::query::scoring::spellings::{self, KeyNumbers};
use crate::runtime::context::Context;
use crate::runtime::messages::{BlockSummary, Round, SourceEvent, SourceMessage};
use crate::source::block::Block;
use crate::source::block::Replay;
use crate::source::decoding::derived::add_derived;
use crate::source::delivery::Delivery;
use crate::source::format::Decoder;
use crate::source::layout::Layout;
use crate::source::lookup::join::look_up;
use crate::source::lookup::side_table::SideTable;
use crate::source::position::Position;
use crate::source::settings::InputSettings;

/// A block that has been scored, and its parts.
pub type Parsed = Rc<(ScoredBatch, JudgedParts)>;

/// Returns the scored batches, which stay on their worker, and the messages, in which a summary replaces each
/// block. Blocks are scored by `schema`. With many queries, `schema` is only the part of `whole` that all queries
/// share.
pub fn parse<'scope>(
    messages: StreamVec<'scope, Round, SourceMessage>,
    settings: &Arc<InputSettings>,
    schema: &Arc<Schema>,
    whole: &Arc<Schema>,
    asking: &Asking,
) -> (StreamVec<'scope, Round, Parsed>, StreamVec<'scope, Round, SourceMessage>) {
    let mut builder = OperatorBuilder::new("Parse".to_owned(), messages.scope());
    let is_first = messages.scope().index() == 0;
    let activator = messages.scope().activator_for(builder.operator_info().address);
    let mut input =
        builder.new_input(messages, Exchange::new(|message: &SourceMessage| message.worker as u64));
    let ((batch_output, batches), (summary_output, summaries)) =
        (builder.new_output(), builder.new_output());
    let (mut batch_output, mut summary_output) =
        (VecOutput::from(batch_output), VecOutput::from(summary_output));
    let (mut settings, context, mut readers) =
        (settings.clone(), asking.context.clone(), HashMap::default());
    let (mut judge, mut known) = (Judge::new(asking), Known::default());
    let (schema, whole) = (schema.clone(), whole.clone());
    let mut rounds = Rounds::<Round, Vec<SourceMessage>>::new(2);
    let (mut tables, mut is_widened) = (Vec::new(), false);
    builder.build(move |_| {
        move |frontiers| {
            rounds.gather(&mut input, |messages, mut more: Vec<SourceMessage>| {
                for message in &mut more {
                    if let SourceEvent::Fields(asked) = &message.event {
                        (settings, is_widened) = (Arc::new(settings.with(asked)), true);
                        readers.clear();
                    }
                    // The first lookup tables apply at once. Later versions wait for their own round, because
                    // earlier blocks must not see them.
                    if let SourceEvent::Tables(first) = &message.event
                        && tables.is_empty()
                    {
                        tables = first.clone();
                        for (table, lookup) in tables.iter().zip(&schema.lookups) {
                            table.lend(lookup, &settings.spelling);
                        }
                    }
                }
                messages.extend(more)
            });
            // Another process's blocks may come before the tables, or before the fields of an earlier round.
            let waits = context.has_queries && context.partitions > 1;
            while tables.len() == schema.lookups.len()
                && let Some((capabilities, mut messages)) =
                    if waits { rounds.next_complete(frontiers) } else { rounds.take_earliest() }
            {
                let mut batches = Vec::new();
                // A roster holds for all blocks of its round.
                messages.sort_by_key(|message| !matches!(message.event, SourceEvent::Queries(_)));
                for message in &mut messages {
                    message.event = match std::mem::replace(&mut message.event, SourceEvent::Pulse)
                    {
                        SourceEvent::Read(Delivery::Records(mut block, position)) => {
                            let layout = &block.origin.layout;
                            let reader = readers
                                .entry(block.origin.layout_id)
                                .or_insert_with(|| reader(layout, &settings));
                            if is_widened || block.replay != Replay::No {
                                block.locate(&reader.witnesses.demand);
                            }
                            // The checks may remember this block's values for later blocks only if its rows are
                            // certain to be ranked, and to come before those blocks in the input.
                            let is_certain = !schema.skip_bad_rows
                                && context.partitions == 1
                                && !reader.witnesses.may_withdraw()
                                && block.replay == Replay::No;
                            let scoring = Scoring {
                                settings: &settings,
                                schema: &schema,
                                whole: &whole,
                                tables: &tables,
                            };
                            let known = is_certain.then_some(&mut known);
                            let (scored, mut summary) =
                                read(block, position, reader, scoring, &context, known);
                            let parts;
                            (parts, summary.findings) = judge.judge(&scored, &summary, is_certain);
                            batches.push(Rc::new((scored, parts)));
                            if let Some(backlogs) = context.control.backlogs.get() {
                                backlogs[message.worker].fetch_sub(1, Ordering::Relaxed);
                            }
                            SourceEvent::Rows(Box::new(summary))
                        }
                        SourceEvent::Tables(new) => {
                            tables = new;
                            SourceEvent::Pulse
                        }
                        SourceEvent::Queries(roster) => {
                            judge.renew(&roster);
                            if is_first { SourceEvent::Queries(roster) } else { SourceEvent::Pulse }
                        }
                        other => other,
                    };
                }
                let has_parsed = !batches.is_empty();
                batch_output.activate().session(&capabilities[0]).give_container(&mut batches);
                summary_output.activate().session(&capabilities[1]).give_container(&mut messages);
                // Yield after each block: other workers may be waiting for this worker's other operators.
                if has_parsed && !rounds.is_empty() {
                    return activator.activate();
                }
            }
        }
    });
    (batches, summaries)
}

/// A decoder for the job's fields and for the columns that only the checks read.
struct Reader {
    decoder: Decoder,
    witnesses: Witnesses,
}

fn reader(layout: &Layout, settings: &InputSettings) -> Reader {
    let witnesses = Witnesses::of(layout.format().names(), &settings.demand);
    let settings =
        Arc::new(InputSettings { demand: Arc::new(witnesses.demand.clone()), ..settings.clone() });
    Reader { decoder: layout.format().decoder(&settings), witnesses }
}

/// What a block's rows are scored with.
struct Scoring<'a> {
    settings: &'a InputSettings,
    /// With many queries, only the part of `whole` that all queries share.
    schema: &'a Arc<Schema>,
    /// The job's own schema.
    whole: &'a Arc<Schema>,
    /// The lookup tables, in the versions that apply to the block.
    tables: &'a [Arc<SideTable>],
}

fn read(
    block: Block,
    position: Position,
    Reader { decoder, witnesses }: &Reader,
    Scoring { settings, schema, whole, tables }: Scoring,
    context: &Context,
    known: Option<&mut Known>,
) -> (ScoredBatch, BlockSummary) {
    let (origin, has_arrived) = (block.origin.clone(), block.arrival.is_some());
    let Block { opens, split, is_surveyed, received, replay, .. } = block;
    let (size, format, is_live) = (block.size(), origin.layout.format(), origin.live);
    let batch = add_derived(block.decode(decoder), &origin.layout, &settings.demand);
    let (mut batch, matches, mut units) = look_up(batch, schema, tables);
    units.extend_from_slice(&witnesses.units);
    let fields =
        if context.has_queries { settings.demand.fields.len() } else { schema.fields.len() };
    batch.counts.present.truncate(fields);
    let mut scored = ScoredBatch::new(schema, batch);
    // With many queries, each form checks the units of its own columns, in `Judge::judge`.
    scored.unit_columns = if context.has_queries { Vec::new() } else { units.clone() };
    let may_lose_rows = witnesses.may_withdraw();
    let circumstances = Circumstances { received, is_surveyed, may_lose_rows };
    let mut evidence = Evidence::of(&scored, context.rules(schema), circumstances, known)
        .with_input(&scored, witnesses, matches);
    if context.has_queries {
        evidence = evidence.without_suspects();
    }
    let key_numbers = key_numbers(&scored, context.has_queries.then_some(whole));
    (scored.field_values, scored.terms, scored.unit_columns) = (Vec::new(), Vec::new(), units);
    scored.size = size;
    scored.needs_columns = format.columns().is_some() && !settings.missing_columns;
    scored.doubts_names = is_live && format.columns().is_none() && !settings.missing_columns;
    if opens && scored.doubts_names {
        evidence.opening_fault = check_first_record(format.names(), schema, &scored).err();
    }
    let summary = BlockSummary {
        opens: opens.then_some(origin),
        split,
        position,
        warning: scored.batch.warning.take(),
        is_live,
        received: received.unwrap_or_default(),
        key_numbers,
        replay,
        has_arrived,
        evidence,
        findings: None,
    };
    (scored, summary)
}

/// The whole numbers among a block's keys. With many queries, only the `whole` schema has the keys.
fn key_numbers(scored: &ScoredBatch, whole: Option<&Arc<Schema>>) -> KeyNumbers {
    let rows = scored.len();
    let Some(whole) = whole else { return spellings::sample(scored.key_columns(), rows) };
    let keys = [whole.key.as_ref(), whole.entities.as_ref().map(|entities| &entities.per)];
    let values = keys.map(|key| Some(key?.column(Evaluator::of(&scored.batch), Type::Text, false)));
    spellings::sample(values.each_ref().map(Option::as_ref), rows)
}
