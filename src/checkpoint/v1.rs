//! Checkpoint format 1, frozen, and its migration to format 2.
//!
//! The body is a [`Checkpoint`] in bincode 1, with fixed-width little-endian integers. That
//! encoding is positional, so no type here may change or use one from elsewhere.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_bytes::ByteBuf;

use super::records::{Header, Records, RowRecord};
use super::state::{PartitionProgress, Progress};
use crate::model::{Cause, Counts, DecimalMark, EventKind, Lateness, Newest, Observed, RowStatus};
use crate::query::schema::Schema;
use crate::sink::destination::Written;
use crate::source::csv::layout::CsvLayout;
use crate::source::json::layout::JsonLayout;
use crate::source::layout::Layout;
use crate::source::position::{Followed, Position};

#[derive(Deserialize)]
struct Checkpoint {
    job: BTreeMap<String, String>,
    partitions: Vec<Partition>,
    closed: i128,
    rows: Vec<Saved>,
    tally: Tally,
    layouts: Vec<(u64, InputLayout)>,
    output: (u64, u32),
    columns: Option<Vec<String>>,
    rejects: (u64, u32),
    rejects_layout: Option<u64>,
    sample: Vec<Row>,
}

#[derive(Deserialize)]
struct Partition {
    rows: u64,
    flushed: u64,
    bytes: u64,
    checksum: u32,
    /// The inode, and the inherited layout.
    followed: Option<(u64, Option<InputLayout>)>,
    offsets: BTreeMap<i32, i64>,
    /// The time and its place, by Kafka partition.
    newest: BTreeMap<u32, (i128, String)>,
}

#[derive(Deserialize)]
enum Saved {
    Live(Row),
    Joining(Row),
    Replaced(Row, i128),
    Queued(Row),
    Latest(Row),
    /// The `u32` is the row's status: 0 ranked, 1 filtered, 2 incomplete, 3 bad.
    Watched(Row, u32, Option<i128>),
}

#[derive(Deserialize)]
struct Row {
    /// The partition is in the top 16 bits.
    n: u64,
    time: i128,
    joins: i128,
    /// The greatest value stands for never.
    expires: i128,
    scores: Vec<u128>,
    layout: u64,
    /// The key, id, `--latest-by` value, record and query's values, each after a u32 length.
    texts: ByteBuf,
}

#[derive(Deserialize)]
enum InputLayout {
    Csv {
        delimiter: u8,
        names: Vec<String>,
        width: u64,
        header: Option<String>,
        _columns: Vec<Option<u64>>,
        /// 0 is a point, 1 a comma and 2 either.
        decimal_mark: u32,
    },
    Json {
        document: bool,
        tweets: bool,
        paths: Vec<String>,
        array: Option<String>,
    },
}

#[derive(Deserialize)]
struct Tally {
    rows: u64,
    notices: u64,
    titles: u64,
    filtered: u64,
    skipped: BTreeMap<String, u64>,
    first_bad: Option<String>,
    incomplete: u64,
    present: Vec<bool>,
    preferences: Vec<Rated>,
    late: u64,
    expired_on_arrival: u64,
    /// The lag, and the newest time with its place.
    latest: Option<(i128, (i128, String))>,
}

#[derive(Deserialize)]
struct Rated {
    rated: u64,
    missing: u64,
    times: u64,
    first: Option<(u128, String)>,
    varied: bool,
}

/// Converts a body of format 1 to records of format 2. Returns `None` if the body is damaged.
pub fn migrate(body: &[u8], schema: &Schema) -> Option<Records> {
    let old: Checkpoint = bincode::deserialize(body).ok()?;
    let (ids, layouts): (Vec<u64>, Vec<InputLayout>) = old.layouts.into_iter().unzip();
    let position = |id| ids.iter().position(|&known| known == id);
    let live = old.rows.into_iter().map(|saved| {
        let statuses =
            [RowStatus::Ranked, RowStatus::Filtered, RowStatus::Incomplete, RowStatus::Bad];
        let (row, kind) = match saved {
            Saved::Live(row) => (row, EventKind::Live),
            Saved::Joining(row) => (row, EventKind::Joins),
            Saved::Replaced(row, at) => (row, EventKind::Replaced(at)),
            Saved::Queued(row) => (row, EventKind::Arrives),
            Saved::Latest(row) => (row, EventKind::Latest),
            Saved::Watched(row, status, at) => {
                (row, EventKind::Watched(*statuses.get(status as usize)?, at))
            }
        };
        row.migrate(Some(kind), position)
    });
    let rows = live.chain(old.sample.into_iter().map(|row| row.migrate(None, position)));
    let rows = rows.collect::<Option<_>>()?;
    let absent = schema.fields.iter().zip(&old.tally.present).filter(|&(_, &present)| !present);
    let written = |(length, checksum)| Written { length, checksum };
    let partitions = old.partitions.into_iter().map(Partition::migrate).collect();
    let header = Header {
        job: old.job,
        progress: Progress { partitions, closed: old.closed, ..Progress::default() },
        layouts: layouts.into_iter().map(InputLayout::migrate).collect(),
        absent_fields: absent.map(|(field, _)| field.name.clone()).collect(),
        counts: old.tally.migrate()?,
        output: Some(written(old.output)),
        output_columns: old.columns,
        rejects: written(old.rejects),
        rejects_layout: old.rejects_layout.and_then(position),
        ..Header::default()
    };
    Some(Records { header, rows })
}

fn newest((time, place): (i128, String)) -> Newest {
    Newest::new(time, place, None)
}

impl Partition {
    fn migrate(self) -> PartitionProgress {
        let Partition { rows, flushed, bytes, checksum, offsets, .. } = self;
        let followed = self.followed.map(|(inode, layout)| {
            let inherited = layout.map(InputLayout::migrate);
            Box::new(Followed { inode, inherited, successors: Vec::new() })
        });
        let newest = self.newest.into_iter().map(|(split, time)| (split, newest(time))).collect();
        let position = Position { bytes, checksum, followed, offsets, ..Position::default() };
        PartitionProgress { rows, flushed, position, newest, ..PartitionProgress::default() }
    }
}

impl Row {
    fn migrate(
        self,
        state: Option<EventKind>,
        position: impl Fn(u64) -> Option<usize>,
    ) -> Option<RowRecord> {
        let mut rest = &self.texts[..];
        let mut texts = std::iter::from_fn(|| {
            let (length, after) = rest.split_first_chunk()?;
            let text;
            (text, rest) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some(ByteBuf::from(text))
        });
        Some(RowRecord {
            state,
            partition: self.n >> 48,
            number: self.n & ((1 << 48) - 1),
            time: self.time,
            joins: self.joins,
            expires: Some(self.expires).filter(|&tick| tick != i128::MAX),
            ranked: !self.scores.is_empty(),
            layout: position(self.layout)?,
            key: texts.next()?,
            id: texts.next()?,
            latest_by: texts.next()?,
            record: texts.next()?,
            values: texts.collect(),
            ..RowRecord::default()
        })
    }
}

impl InputLayout {
    fn migrate(self) -> Layout {
        match self {
            InputLayout::Csv { delimiter, names, width, header, decimal_mark, .. } => {
                let decimal_mark = match decimal_mark {
                    0 => DecimalMark::Point,
                    1 => DecimalMark::Comma,
                    _ => DecimalMark::Either,
                };
                Layout::Csv(CsvLayout {
                    delimiter,
                    names,
                    width: width as usize,
                    header,
                    decimal_mark,
                    ..CsvLayout::default()
                })
            }
            InputLayout::Json { document, tweets, paths, array } => {
                Layout::Json(JsonLayout { document, tweets, paths, array, ..Default::default() })
            }
        }
    }
}

impl Tally {
    fn migrate(self) -> Option<Counts> {
        let cause = |(name, rows): (String, u64)| {
            let cause: Result<Cause, serde::de::value::Error> =
                Cause::deserialize(name.into_deserializer());
            Some((cause.ok()?, rows))
        };
        let observed = |Rated { rated, missing, times, first, varied }| Observed {
            rated,
            missing,
            times,
            first: first.map(|(_, text)| text),
            first_score: None,
            varied,
        };
        Some(Counts {
            rows: self.rows,
            notices: self.notices,
            titles: self.titles,
            filtered: self.filtered,
            skipped: self.skipped.into_iter().map(cause).collect::<Option<_>>()?,
            first_bad: self.first_bad,
            incomplete: self.incomplete,
            preferences: self.preferences.into_iter().map(observed).collect(),
            late: self.late,
            expired_on_arrival: self.expired_on_arrival,
            latest: self.latest.map(|(lag, time)| Lateness { lag, newest: newest(time) }),
            ..Counts::default()
        })
    }
}
