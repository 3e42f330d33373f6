//! Applies the metadata of messages to the rows that were decoded from their text.

use std::any::Any;
use std::rc::Rc;

use crate::model::{BadRow, Batch, Cause, Span, Tick, format_time};
use crate::model::{Content, Envelope, envelope_of};
use crate::query::demand::{KEY_FIELD, TOPIC_FIELD};
use crate::source::decoding::table::TextTable;

/// Applies `envelopes` to `batch`: adds a row for each retraction, fills in fields such as `_key` and `_topic`, and
/// marks messages framed for a schema registry as bad rows. Does nothing to a typed table.
pub fn open(envelopes: Vec<Envelope>, batch: &mut Batch) {
    if envelopes.is_empty() {
        return;
    }
    let Batch { cells, bad_rows, counts, .. } = batch;
    let table =
        Rc::get_mut(cells).and_then(|cells| (cells as &mut dyn Any).downcast_mut::<TextTable>());
    let Some(table) = table else { return };
    let added = add_retractions(&envelopes, table, bad_rows);
    counts.rows = table.records.len() as u64;
    let count =
        |content| envelopes.iter().filter(|envelope| envelope.content == content).count() as u64;
    (counts.tombstones, counts.sent_again) = (count(Content::Tombstone), count(Content::SentAgain));
    counts.notices += count(Content::Notice);
    table.retractions.extend(added);
    table.retractions.sort_unstable();

    let (bytes, mut framed) = (Rc::make_mut(&mut table.bytes), Vec::new());
    for (row, &record) in table.records.iter().enumerate() {
        let Some(envelope) = envelope_of(&envelopes, record) else { continue };
        if envelope.content == Content::Framed {
            framed.push(row);
        }
        let time = || envelope.milliseconds.map(|time| format_time(Tick::from(time) * 1_000_000));
        for (field, name, is_column) in table.message_fields.iter().copied() {
            let cell = &mut table.columns[field][row];
            if *cell == Span::default() && (!is_column || envelope.lacks_value()) {
                let start = bytes.len();
                match name {
                    KEY_FIELD => bytes.extend(envelope.key.bytes()),
                    TOPIC_FIELD => bytes.extend(envelope.topic.bytes()),
                    _ => bytes.extend(time().unwrap_or_default().bytes()),
                }
                *cell = Span::new(start, bytes.len());
            }
            counts.present[field] = true;
        }
    }
    bad_rows.retain(|bad| framed.binary_search(&bad.row).is_err());
    bad_rows.extend(framed.into_iter().map(|row| BadRow {
        row,
        cause: Cause::NotJson,
        message: "the message is framed for a schema registry (Avro, Protobuf or JSON Schema), which skystream does not read; copy the topic to one of plain JSON".to_owned(),
        empty_field: None,
    }));
    bad_rows.sort_by_key(|bad| bad.row);
    table.envelopes = envelopes;
}

/// Inserts an empty row for each retraction, in message order, and returns the indexes of the new rows.
fn add_retractions(
    envelopes: &[Envelope],
    table: &mut TextTable,
    bad_rows: &mut [BadRow],
) -> Vec<usize> {
    let retractions = envelopes.iter().filter(|envelope| envelope.content == Content::Retraction);
    let starts: Vec<u32> = retractions.map(|envelope| envelope.start).collect();
    if starts.is_empty() {
        return Vec::new();
    }
    let own = table.retractions.iter_mut().chain(&mut table.clearings);
    for row in bad_rows.iter_mut().map(|bad| &mut bad.row).chain(own) {
        *row += starts.partition_point(|&start| start < table.records[*row].start);
    }
    let read = table.records.len();
    starts.into_iter().for_each(|start| _ = table.push_empty(Span { start, end: start }));
    let mut order: Vec<usize> = (0..table.records.len()).collect();
    order.sort_by_key(|&row| table.records[row].start);
    for spans in table.columns.iter_mut().chain([&mut table.records]) {
        *spans = order.iter().map(|&row| spans[row]).collect();
    }
    (0..order.len()).filter(|&row| order[row] >= read).collect()
}
