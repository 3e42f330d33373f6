//! Decodes and scores blocks, on whichever worker each is sent to.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use super::rounds::{Rounds, VecOutput};
use crate::doubts::evidence::Evidence;
use crate::doubts::fields::check_first_record;
use crate::doubts::unit_columns;
use crate::model::Batch;
use crate::query::demand::Demand;
use crate::query::schema::Schema;
use crate::query::scored::ScoredBatch;
use crate::query::scored::UnitColumn;
use crate::runtime::context::Context;
use crate::runtime::messages::{BlockSummary, Round, SourceEvent, SourceMessage};
use crate::source::block::Block;
use crate::source::delivery::Delivery;
use crate::source::derived::add_elements;
use crate::source::format::Decoder;
use crate::source::layout::Layout;
use crate::source::position::Position;
use crate::source::settings::InputSettings;
use crate::source::side_table::SideTable;
use crate::source::typed::blocks::locate;

/// Returns the batches, which stay on their worker, and the messages with a summary for each block.
pub fn parse<'scope>(
    messages: StreamVec<'scope, Round, SourceMessage>,
    (settings, schema): (&Arc<InputSettings>, &Arc<Schema>),
    context: &Arc<Context>,
) -> (StreamVec<'scope, Round, Rc<ScoredBatch>>, StreamVec<'scope, Round, SourceMessage>) {
    let mut builder = OperatorBuilder::new("Parse".to_owned(), messages.scope());
    let activator = messages.scope().activator_for(builder.operator_info().address);
    let mut input =
        builder.new_input(messages, Exchange::new(|message: &SourceMessage| message.worker as u64));
    let ((batch_output, batches), (summary_output, summaries)) =
        (builder.new_output(), builder.new_output());
    let (mut batch_output, mut summary_output) =
        (VecOutput::from(batch_output), VecOutput::from(summary_output));
    let (mut settings, context, mut readers) =
        (settings.clone(), context.clone(), HashMap::default());
    let schema = schema.clone();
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
                    if let SourceEvent::Tables(new) = &mut message.event {
                        tables = std::mem::take(new);
                        tables
                            .iter()
                            .zip(&schema.lookups)
                            .for_each(|(table, lookup)| table.lend(lookup, &settings.spelling));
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
                for message in &mut messages {
                    message.event = match std::mem::replace(&mut message.event, SourceEvent::Pulse)
                    {
                        SourceEvent::Read(Delivery::Records(mut block, position)) => {
                            let layout = &block.origin.layout;
                            let reader = readers
                                .entry(block.origin.layout_id)
                                .or_insert_with(|| reader(layout, &settings));
                            if let Some(slice) = block.table.as_mut().filter(|_| is_widened) {
                                slice.fields =
                                    locate(&*slice.table, &reader.2, &block.origin.place.input);
                            }
                            let (scored, summary) = read(
                                block,
                                position,
                                reader,
                                (&settings, &schema, &tables),
                                &context,
                            );
                            batches.push(Rc::new(scored));
                            SourceEvent::Rows(Box::new(summary))
                        }
                        other => other,
                    };
                }
                let has_parsed = !batches.is_empty();
                batch_output.activate().session(&capabilities[0]).give_container(&mut batches);
                summary_output.activate().session(&capabilities[1]).give_container(&mut messages);
                // One block a turn: the other workers wait for what this one has to pass on.
                if has_parsed && !rounds.is_empty() {
                    return activator.activate();
                }
            }
        }
    });
    (batches, summaries)
}

/// A decoder for the job's fields and a layout's columns of units; those columns; and all that it reads.
type Reader = (Decoder, Vec<UnitColumn>, Arc<Demand>);

fn reader(layout: &Layout, settings: &InputSettings) -> Reader {
    let (demand, units) = unit_columns::reading(layout.format().names(), &settings.demand);
    let settings = Arc::new(InputSettings { demand: Arc::new(demand), ..settings.clone() });
    (layout.format().decoder(&settings), units, settings.demand.clone())
}

fn read(
    block: Block,
    position: Position,
    (decoder, units, _): &Reader,
    (settings, schema, tables): (&InputSettings, &Arc<Schema>, &[Arc<SideTable>]),
    context: &Context,
) -> (ScoredBatch, BlockSummary) {
    let (origin, has_arrived) = (block.origin.clone(), block.arrival.is_some());
    let Block { opens, split, is_surveyed, .. } = block;
    let size = block.size();
    let batch = add_elements(block.decode(decoder), origin.layout.format(), &settings.demand);
    let mut batch = look_up(batch, schema, tables);
    batch.counts.present.truncate(if context.has_queries {
        settings.demand.fields.len()
    } else {
        schema.fields.len()
    });
    let mut scored = ScoredBatch::new(schema, batch);
    // Each of many queries has units of its own to keep to.
    scored.unit_columns = if context.has_queries { Vec::new() } else { units.clone() };
    let mut evidence = Evidence::of(&scored, context.rules(schema), is_surveyed);
    (scored.field_values, scored.unit_columns) = (Vec::new(), units.clone());
    let (format, is_live) = (origin.layout.format(), origin.live);
    scored.size = size;
    scored.needs_columns = format.columns().is_some() && !settings.missing_columns;
    scored.doubts_names = is_live && format.columns().is_none() && !settings.missing_columns;
    if opens && scored.doubts_names {
        evidence.opening_fault = check_first_record(format.names(), schema, &scored).err();
    }
    let (opens, warning) = (opens.then_some(origin), scored.batch.warning.take());
    (scored, BlockSummary { opens, split, position, warning, is_live, has_arrived, evidence })
}

fn look_up(mut batch: Batch, schema: &Schema, tables: &[Arc<SideTable>]) -> Batch {
    if tables.is_empty() {
        return batch;
    }
    let mut unmatched = vec![false; batch.counts.rows as usize];
    for (table, lookup) in tables.iter().zip(&schema.lookups) {
        batch = table.join(lookup, batch, &mut unmatched);
    }
    batch
        .bad_rows
        .iter()
        .map(|bad| &bad.row)
        .chain(batch.cells.retractions())
        .for_each(|&row| unmatched[row] = false);
    batch.counts.unmatched = unmatched.iter().filter(|&&is_unmatched| is_unmatched).count() as u64;
    batch
}
