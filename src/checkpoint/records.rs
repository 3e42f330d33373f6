//! The records of a checkpoint: a [`Header`], then [`RowRecord`]s to the end of the file.
//!
//! Nothing here depends on the plan. Rows are stored as they were read, and scored again on resuming.
//!
//! Each record is a CBOR map keyed by field name. To keep old checkpoints readable, never rename a field, and give each
//! new field a default.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::mem::take;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::state::{Checkpoint, Held, Progress};
use crate::model::Event;
use crate::model::QueryId;
use crate::model::{
    Counts, Draft, EventKind, LayoutId, NEVER, PARTITION_SHIFT, Ranked, Row, Score, Spelling,
    TABLE_MARK, Tick, Value, split_number, split_table, write_plain_key,
};
use crate::query::expressions::field::Field;
use crate::query::schema::Schema;
use crate::query::scoring::entities::PARTIAL;
use crate::sink::destination::Written;
use crate::sink::opening::{SinkStates, earlier_output};
use crate::sink::output::OutputState;
use crate::sink::plot::curve::Curves;
use crate::source::layout::Layout;

#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    pub job: BTreeMap<String, String>,
    pub progress: Progress,
    /// The layouts of the inputs read so far. Other records refer to a layout by its index here.
    pub layouts: Vec<Layout>,
    pub counts: Counts,
    /// The fields that no row has had.
    pub absent_fields: Vec<String>,
    #[serde(default)]
    pub sinks: SinkStates,
    /// `output` and `output_columns` are only read. They hold the output's state in checkpoints that lack `sinks`.
    #[serde(default, skip_serializing)]
    pub output: Option<Written>,
    #[serde(default, skip_serializing)]
    pub output_columns: Option<Vec<String>>,
    pub rejects: Written,
    pub rejects_layout: Option<usize>,
    #[serde(default)]
    pub held: Vec<Held>,
    #[serde(default)]
    pub late: Written,
    #[serde(default)]
    pub late_layout: Option<usize>,
    #[serde(default)]
    pub curves: Curves,
    /// The files that hold further rows.
    #[serde(default)]
    pub segments: Vec<Segment>,
}

/// How a checkpoint names a [file of rows](super::segments).
#[derive(Serialize, Deserialize)]
pub struct Segment {
    pub number: u64,
    /// A bitmap of the file's rows that are no longer part of the state. Row 0 is the lowest bit of the first byte.
    pub gone: ByteBuf,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RowRecord {
    /// The kind of event that restores the row. `None` for a row that is only sampled for a picture.
    pub state: Option<EventKind>,
    pub partition: u64,
    pub number: u64,
    pub time: Tick,
    pub joins: Tick,
    pub expires: Option<Tick>,
    /// Whether it has passed `--where` and `--missing skip`.
    pub ranked: bool,
    pub layout: usize,
    pub key: ByteBuf,
    pub id: ByteBuf,
    pub latest_by: ByteBuf,
    pub record: ByteBuf,
    /// The text of each of the query's operands, or with `--per` the partial of each aggregate.
    pub values: Vec<ByteBuf>,
    /// The text of each field that `--select` and `--sort` read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub selected: Vec<ByteBuf>,
    /// The probability that the row is true. `None` stands for 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probability: Option<f64>,
    #[serde(default, skip_serializing_if = "is_of_q")]
    pub query: QueryId,
}

fn is_of_q(query: &QueryId) -> bool {
    *query == 0
}

/// Given a query and an input's spelling, returns the query's schema and the spelling of the query's own fields.
/// Returns `None` for an unknown query.
pub type Reading<'a> = &'a dyn Fn(QueryId, &Spelling) -> Option<(Arc<Schema>, Spelling)>;

/// A whole checkpoint, as it is stored.
pub struct Records<Rows = Vec<RowRecord>> {
    pub header: Header,
    pub rows: Rows,
}

/// Rows that are decoded lazily. An item is `None` if its row cannot be read.
pub type StoredRows = Box<dyn Iterator<Item = Option<RowRecord>>>;

impl Header {
    /// The saved state of the outputs, for a job with this `schema`. The caller adds the sampled rows.
    pub fn into_output(self, schema: &Schema) -> OutputState {
        let is_present = |field: &Field| !self.absent_fields.contains(&field.name);
        let known = if self.counts.rows > 0 { &schema.fields[..] } else { &[] };
        let layout_at = |at: Option<usize>| Some(self.layouts.get(at?)?.id());
        let earlier = self.output.map(|written| earlier_output(written, self.output_columns));
        OutputState {
            counts: Counts { present: known.iter().map(is_present).collect(), ..self.counts },
            sinks: self.sinks.into_iter().chain(earlier).collect(),
            curves: self.curves,
            rejects: (self.rejects, layout_at(self.rejects_layout)),
            late: (self.late, layout_at(self.late_layout)),
            layouts: self.layouts,
            sample: Vec::new(),
        }
    }

    /// The header for a checkpoint: everything but its rows.
    pub fn of(
        Checkpoint { job, progress, mut sink, held, .. }: Checkpoint,
        schema: &Schema,
    ) -> Header {
        let position = |id| sink.layouts.iter().position(|known| known.id() == id);
        let (rejects_layout, late_layout) =
            (sink.rejects.1.and_then(position), sink.late.1.and_then(position));
        let fields = schema.fields.iter().zip(take(&mut sink.counts.present));
        let absent = fields.filter(|(_, present)| !present);
        sink.counts.preferences.iter_mut().for_each(|observed| observed.first_score = None);
        Header {
            job,
            progress,
            layouts: sink.layouts,
            counts: sink.counts,
            absent_fields: absent.map(|(field, _)| field.name.clone()).collect(),
            sinks: sink.sinks,
            rejects: sink.rejects.0,
            rejects_layout,
            late: sink.late.0,
            curves: sink.curves,
            late_layout,
            held,
            ..Header::default()
        }
    }
}

/// A text that reads back as exactly this value.
fn stored(value: Value) -> ByteBuf {
    let mut text = ByteBuf::new();
    match value {
        Value::Decimal(exact) => {
            let (mantissa, exponent) = exact.parts();
            text.extend(format!("{mantissa}e{exponent}").bytes())
        }
        _ => value.write(&mut text),
    }
    text
}

impl RowRecord {
    /// The record of `row` without a `state`, as a sampled row is stored. `layouts` has the ids of the header's
    /// layouts.
    pub fn of(row: &Row, layouts: &[LayoutId]) -> RowRecord {
        let ((partition, number), bytes) =
            (split_number(row.n()), |text: &[u8]| ByteBuf::from(text));
        RowRecord {
            state: None,
            query: 0,
            partition,
            number,
            time: row.time(),
            joins: row.joins(),
            expires: Some(row.expires()).filter(|&tick| tick != NEVER),
            ranked: !row.is_filtered(),
            layout: layouts.iter().position(|&known| known == row.layout()).unwrap_or_default(),
            key: bytes(row.key()),
            id: bytes(row.id()),
            latest_by: bytes(row.latest_by()),
            record: bytes(row.record()),
            values: row.values().map(stored).collect(),
            selected: row.selected().map(stored).collect(),
            probability: Some(row.probability()).filter(|&probability| probability != 1.0),
        }
    }

    pub fn of_event(event: &Event, layouts: &[LayoutId]) -> RowRecord {
        RowRecord {
            state: Some(event.kind),
            query: event.query,
            ..RowRecord::of(&event.row, layouts)
        }
    }

    pub fn n(&self) -> u64 {
        self.partition << PARTITION_SHIFT | self.number
    }

    /// The row's values in a job with this `schema`. The computed ones get their types back.
    fn typed_values(&self, schema: &Schema) -> Vec<Value<'_>> {
        let (query, is_of_rows) = (&schema.query, schema.entities.is_none());
        let is_computed = |at: usize| query.operands.get(at).is_some_and(|own| own.is_computed());
        let texts = self.values.iter().map(|text| Value::Text(text)).enumerate();
        texts
            .map(
                |(at, text)| {
                    if is_of_rows && is_computed(at) { query.typed(at, text) } else { text }
                },
            )
            .collect()
    }

    /// Rebuilds the row, with the given `values`, `scores` and `layout`.
    pub fn to_row(&self, values: Vec<Value>, scores: &[Score], layout: LayoutId) -> Row {
        // Normalise the key, because an older checkpoint may hold a number such as `7.0` as the input wrote it.
        let ((value, table), mut latest_by) = (split_table(&self.latest_by), ByteBuf::new());
        write_plain_key(value, &mut latest_by);
        if !table.is_empty() {
            latest_by.push(TABLE_MARK);
            latest_by.extend_from_slice(table);
        }
        let draft = Draft {
            n: self.n(),
            time: self.time,
            joins: self.joins,
            expires: self.expires.unwrap_or(NEVER),
            scores,
            probability: self.probability.unwrap_or(1.0),
            layout,
        };
        let selected = self.selected.iter().map(|text| Value::Text(text));
        draft.with_parts(&self.record, [&self.key, &self.id, &latest_by], values, selected)
    }
}

pub fn write_rows(
    mut rows: impl Iterator<Item = RowRecord>,
    out: &mut impl Write,
) -> io::Result<()> {
    rows.try_for_each(|row| ciborium::into_writer(&row, &mut *out)).map_err(io::Error::other)
}

pub fn read_rows(mut body: impl BufRead + 'static) -> StoredRows {
    Box::new(std::iter::from_fn(move || {
        let has_ended = body.fill_buf().is_ok_and(<[u8]>::is_empty);
        (!has_ended).then(|| ciborium::from_reader(&mut body).ok())
    }))
}

impl From<Records> for Records<StoredRows> {
    fn from(Records { header, rows }: Records) -> Self {
        Records { header, rows: Box::new(rows.into_iter().map(Some)) }
    }
}

impl Records<StoredRows> {
    pub fn read(mut body: impl BufRead + 'static) -> Option<Self> {
        let header = ciborium::from_reader(&mut body).ok()?;
        Some(Records { header, rows: read_rows(body) })
    }

    /// Scores the stored rows again, and returns the checkpoint. `None` if a row is damaged or does not fit the job.
    pub fn restore(
        self,
        schema: &Schema,
        spelling: &Spelling,
        reading: Reading,
    ) -> Option<Checkpoint> {
        let Records { mut header, rows } = self;
        let read_as = |layout: &Layout| (layout.id(), layout.format().spelling(spelling));
        let layouts: Vec<(LayoutId, Spelling)> = header.layouts.iter().map(read_as).collect();
        let (mut events, mut sample) = (Vec::new(), Vec::new());
        let (mut last, shares_table) =
            (None, header.progress.queries.is_some() && schema.latest_by.is_some());
        for saved in rows {
            let saved = saved?;
            let (layout, spelling) = layouts.get(saved.layout)?;
            let of = (saved.query, saved.layout);
            if last.as_ref().is_none_or(|(known, _)| *known != of) {
                last = Some((of, reading(saved.query, spelling)?));
            }
            let (_, (schema, spelling)) = last.as_ref()?;
            let values = saved.typed_values(schema);
            // Where there are pools, the table of `--latest-by` has no scores.
            let is_of_table = matches!(
                saved.state,
                Some(EventKind::Arrives | EventKind::Latest | EventKind::Replaced(_))
            );
            let scores = match schema.entities.is_some() || is_of_table && shares_table {
                _ if !saved.ranked => Vec::new(),
                true => vec![PARTIAL],
                false => schema.query.score_values(&values, spelling)?,
            };
            // An entity's row comes from no input, so it has no layout.
            let layout =
                if schema.entities.is_some() && saved.record.is_empty() { 0 } else { *layout };
            let row = saved.to_row(values, &scores, layout);
            match saved.state {
                Some(kind) => events.push(Event { row, kind, query: saved.query }),
                None => sample.push(row),
            }
        }
        // Operators take rows in most quickly in this order.
        events.sort_by_cached_key(|event: &Event| (event.query, event.row.n()));
        let (job, progress, held) =
            (take(&mut header.job), take(&mut header.progress), take(&mut header.held));
        let sink = OutputState { sample, ..header.into_output(schema) };
        Some(Checkpoint { job, progress, events, bulk: Vec::new(), sink, held })
    }
}
