//! Checkpoint format 3: a [`Header`], then [`RowRecord`]s to the end, each a CBOR map by name.
//!
//! Nothing here depends on the plan. Rows are stored as they were read, and scored again on
//! resuming. A name is never changed, and a new one has a default.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::state::{Checkpoint, Held, Progress};
use crate::model::Event;
use crate::model::QueryId;
use crate::model::{
    Counts, Draft, EventKind, LayoutId, NEVER, PARTITION_SHIFT, Ranked, Spelling, TABLE_MARK, Tick,
    split_number, split_table, write_plain_key,
};
use crate::query::entities::PARTIAL;
use crate::query::field::Field;
use crate::query::schema::Schema;
use crate::sink::destination::Written;
use crate::sink::opening::{SinkStates, earlier_output};
use crate::sink::output::OutputState;
use crate::sink::plot::curve::Curves;
use crate::source::layout::Layout;

#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    pub job: BTreeMap<String, String>,
    pub progress: Progress,
    /// Those of the inputs so far, which other records name by position.
    pub layouts: Vec<Layout>,
    pub counts: Counts,
    /// The fields that no row has had.
    pub absent_fields: Vec<String>,
    #[serde(default)]
    pub sinks: SinkStates,
    /// Checkpoints without `sinks` have the state of the output in these two.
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
}

#[derive(Default, Serialize, Deserialize)]
pub struct RowRecord {
    /// What the row is to the job; none for one that is only sampled for a picture.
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
    /// The probability that it is true, unless that is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probability: Option<f64>,
    #[serde(default, skip_serializing_if = "is_of_q")]
    pub query: QueryId,
}

fn is_of_q(query: &QueryId) -> bool {
    *query == 0
}

/// Gives the schema of a query, and its spelling in that of an input.
pub type Reading<'a> = &'a dyn Fn(QueryId, &Spelling) -> Option<(Arc<Schema>, Spelling)>;

/// A whole checkpoint, as it is stored.
pub struct Records<Rows = Vec<RowRecord>> {
    pub header: Header,
    pub rows: Rows,
}

/// Rows as they are read. One that cannot be is `None`.
pub type StoredRows = Box<dyn Iterator<Item = Option<RowRecord>>>;

pub fn write_records(
    checkpoint: Checkpoint,
    schema: &Schema,
    out: &mut impl Write,
) -> io::Result<()> {
    let Checkpoint { job, progress, events, mut sink, held } = checkpoint;
    let ids: Vec<LayoutId> = sink.layouts.iter().map(Layout::id).collect();
    let position = |id| ids.iter().position(|&known| known == id);
    let fields = schema.fields.iter().zip(std::mem::take(&mut sink.counts.present));
    let absent = fields.filter(|(_, present)| !present);
    sink.counts.preferences.iter_mut().for_each(|observed| observed.first_score = None);
    let header = Header {
        job,
        progress,
        layouts: sink.layouts,
        counts: sink.counts,
        absent_fields: absent.map(|(field, _)| field.name.clone()).collect(),
        sinks: sink.sinks,
        output: None,
        output_columns: None,
        rejects: sink.rejects.0,
        rejects_layout: sink.rejects.1.and_then(position),
        late: sink.late.0,
        curves: sink.curves,
        late_layout: sink.late.1.and_then(position),
        held,
    };
    ciborium::into_writer(&header, &mut *out).map_err(io::Error::other)?;
    let rows = events.into_iter().map(|event| (Some(event.kind), event.query, event.row));
    for (state, query, row) in rows.chain(sink.sample.into_iter().map(|row| (None, 0, row))) {
        let ((partition, number), bytes) =
            (split_number(row.n()), |text: &[u8]| ByteBuf::from(text));
        let record = RowRecord {
            state,
            query,
            partition,
            number,
            time: row.time(),
            joins: row.joins(),
            expires: Some(row.expires()).filter(|&tick| tick != NEVER),
            ranked: !row.is_filtered(),
            layout: position(row.layout()).unwrap_or_default(),
            key: bytes(row.key()),
            id: bytes(row.id()),
            latest_by: bytes(row.latest_by()),
            record: bytes(row.record()),
            values: row.values().map(bytes).collect(),
            selected: row.selected().map(bytes).collect(),
            probability: Some(row.probability()).filter(|&probability| probability != 1.0),
        };
        ciborium::into_writer(&record, &mut *out).map_err(io::Error::other)?;
    }
    Ok(())
}

impl From<Records> for Records<StoredRows> {
    fn from(Records { header, rows }: Records) -> Self {
        Records { header, rows: Box::new(rows.into_iter().map(Some)) }
    }
}

impl Records<StoredRows> {
    pub fn read(mut body: impl BufRead + 'static) -> Option<Self> {
        let header = ciborium::from_reader(&mut body).ok()?;
        let rows = std::iter::from_fn(move || {
            let has_ended = body.fill_buf().is_ok_and(<[u8]>::is_empty);
            (!has_ended).then(|| ciborium::from_reader(&mut body).ok())
        });
        Some(Records { header, rows: Box::new(rows) })
    }

    /// The state of the job that has this `schema` and `spelling`.
    pub fn restore(
        self,
        schema: &Schema,
        spelling: &Spelling,
        reading: Reading,
    ) -> Option<Checkpoint> {
        let Records { header, rows } = self;
        let read_as = |layout: &Layout| (layout.id(), layout.format().spelling(spelling));
        let layouts: Vec<(LayoutId, Spelling)> = header.layouts.iter().map(read_as).collect();
        let (mut events, mut sample) = (Vec::new(), Vec::new());
        let mut last = None;
        for saved in rows {
            let saved = saved?;
            let (layout, spelling) = layouts.get(saved.layout)?;
            let of = (saved.query, saved.layout);
            if last.as_ref().is_none_or(|(known, _)| *known != of) {
                last = Some((of, reading(saved.query, spelling)?));
            }
            let (_, (schema, spelling)) = last.as_ref()?;
            let text = |field: usize| saved.values.get(field).map_or(&[][..], |text| text);
            let scores = saved.ranked.then(|| match schema.entities {
                Some(_) => Ok(vec![PARTIAL]),
                None => schema.query.score_texts(text, spelling),
            });
            // Earlier releases stored `7.0` as it was written.
            let ((value, table), mut latest_by) = (split_table(&saved.latest_by), ByteBuf::new());
            write_plain_key(value, &mut latest_by);
            latest_by.extend((!table.is_empty()).then_some(&TABLE_MARK).into_iter().chain(table));
            let texts = [&saved.key, &saved.id, &latest_by];
            let draft = Draft {
                n: saved.partition << PARTITION_SHIFT | saved.number,
                time: saved.time,
                joins: saved.joins,
                expires: saved.expires.unwrap_or(NEVER),
                scores: &scores.transpose().ok()?.unwrap_or_default(),
                probability: saved.probability.unwrap_or(1.0),
                // An entity's record is of no input.
                layout: if schema.entities.is_some() { 0 } else { *layout },
            };
            let texts = texts.into_iter().chain(&saved.values).map(|text| &text[..]);
            let row =
                draft.with_texts(&saved.record, texts, saved.selected.iter().map(|text| &text[..]));
            match saved.state {
                Some(kind) => events.push(Event { row, kind, query: saved.query }),
                None => sample.push(row),
            }
        }
        let is_present = |field: &Field| !header.absent_fields.contains(&field.name);
        let known = schema.fields.iter().filter(|_| header.counts.rows > 0);
        let layout_at = |at: Option<usize>| Some(layouts.get(at?)?.0);
        let earlier = header.output.map(|written| earlier_output(written, header.output_columns));
        let sink = OutputState {
            counts: Counts { present: known.map(is_present).collect(), ..header.counts },
            layouts: header.layouts,
            sinks: header.sinks.into_iter().chain(earlier).collect(),
            curves: header.curves,
            rejects: (header.rejects, layout_at(header.rejects_layout)),
            late: (header.late, layout_at(header.late_layout)),
            sample,
        };
        Some(Checkpoint {
            job: header.job,
            progress: header.progress,
            events,
            sink,
            held: header.held,
        })
    }
}
