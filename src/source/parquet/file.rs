//! Cuts a Parquet file into blocks.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::mem::discriminant;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

use super::cells::{damaged, decode};
use super::durations::durations;
use super::kind::Kind;
use super::layout::ParquetLayout;
use super::pages::{Pages, slice_end};
use super::slice::{Chunk, PHYSICAL_TYPES, Slice, codecs};
use super::tree::{Node, Shape};
use crate::model::{Conventions, Error, ErrorKind, Numbering, Place, Span, quoted};
use crate::source::block::{Block, Origin};
use crate::source::columns::suggestion;
use crate::source::conventions::of_batch;
use crate::source::guard::guarded;
use crate::source::layout::Layout;
use crate::source::settings::InputSettings;
use crate::source::table::Table;

/// The most rows and stored bytes that may lie between two places at which a file can be cut.
const MOST_ROWS: usize = 100_000_000;
const MOST_BYTES: u64 = 2_000_000_000;

/// The conventions are settled from this many rows.
const EVIDENCE_ROWS: usize = 1000;

pub struct ParquetFile {
    file: Arc<File>,
    place: Place,
    settings: Arc<InputSettings>,
    metadata: ParquetMetaData,
    tree: Node,
    kinds: Vec<Kind>,
    origin: Option<Arc<Origin>>,
    /// The row groups that have been begun, and the pages and the rows left of the last.
    groups: usize,
    pages: Vec<Pages>,
    left: Range<usize>,
    rows_read: u64,
}

impl ParquetFile {
    pub fn open(
        file: File,
        name: &str,
        settings: Arc<InputSettings>,
    ) -> Result<ParquetFile, Error> {
        let place = Place { input: name.to_owned(), line: None, numbering: Numbering::Row };
        let (metadata, tree, kinds) =
            guarded(|| footer(&file)).map_err(|cause| damaged(&cause).at(place.clone()))?;
        check_fields(&tree, &settings).map_err(|error| error.at(place.clone()))?;
        let (file, origin, groups, pages, left) = (Arc::new(file), None, 0, Vec::new(), 0..0);
        Ok(ParquetFile {
            file,
            place,
            settings,
            metadata,
            tree,
            kinds,
            origin,
            groups,
            pages,
            left,
            rows_read: 0,
        })
    }

    /// The next block, until the file ends. The first may be empty.
    pub fn next_block(&mut self, bytes_read: &AtomicU64) -> Result<Option<Block>, Error> {
        let place = Place { line: Some(self.rows_read + 1), ..self.place.clone() };
        let fault = |cause: String| damaged(&cause).at(place.clone());
        let rows = guarded(|| self.next_rows()).map_err(fault)?;
        if rows.is_empty() && self.origin.is_some() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        if !rows.is_empty() {
            let parts = self
                .pages
                .iter()
                .flat_map(|pages| [pages.dictionary.clone(), pages.holding(&rows).0]);
            let size: u64 = parts.map(|part| part.end - part.start).sum();
            if rows.len() > MOST_ROWS || size > MOST_BYTES {
                let message = "a row group that cannot be read in parts has over 100 million rows or 2 GB; write the file with smaller row groups";
                return Err(Error::new(ErrorKind::Limit, message).at(place));
            }
            bytes.reserve_exact(size as usize + 256 * self.pages.len());
            guarded(|| self.read(&rows, &mut bytes)).map_err(fault)?;
            let group = self.metadata.row_group(self.groups - 1);
            let share = rows.len() as f64 / self.left.end as f64;
            let stored: f64 =
                group.columns().iter().map(|column| column.compressed_size() as f64).sum();
            bytes_read.fetch_add((share * stored) as u64, Ordering::Relaxed);
        }
        let opens = self.origin.is_none();
        let origin = self.origin.take().unwrap_or_else(|| {
            let mut layout = ParquetLayout {
                names: self.tree.names().to_vec(),
                conventions: Conventions::default(),
            };
            layout.conventions = self.settle(&layout, &bytes);
            let layout = Layout::Parquet(layout);
            Arc::new(Origin {
                place: self.place.clone(),
                layout_id: layout.id(),
                layout,
                live: false,
            })
        });
        self.origin = Some(origin.clone());
        self.rows_read += rows.len() as u64;
        Ok(Some(Block { opens, ..Block::new(origin, bytes, 1) }))
    }

    /// The conventions of the strings in the file's `first` block. Typed columns need none.
    fn settle(&self, layout: &ParquetLayout, first: &[u8]) -> Conventions {
        let (settings, fields) = (&self.settings, &self.settings.schema.fields);
        let is_spelled = |&field: &usize| {
            let leaves = self.tree.find(&fields[field]).map(|(node, _)| node.leaves());
            // A whole number may spell a date.
            let is_time = settings.schema.time_fields(false).contains(&field);
            leaves.into_iter().flatten().any(|leaf| is_time || self.kinds[leaf].is_spelled())
        };
        let spelled: Vec<usize> = (0..fields.len()).filter(is_spelled).collect();
        let batch = (!spelled.is_empty())
            .then(|| decode(first.to_vec(), self.place.clone(), layout, settings));
        let rows = batch.as_ref().map_or(0, |batch| EVIDENCE_ROWS.min(batch.counts.rows as usize));
        let mut table = Table::new(settings, layout, self.place.clone(), 0);
        for row in 0..rows {
            table.push_empty(Span::default());
            for (batch, &field) in batch.iter().cycle().zip(&spelled) {
                table.columns[field][row] =
                    table.spell(|text| text.extend(batch.cells.text(row, field)));
            }
        }
        of_batch(&table.finish(Vec::new(), false, false), &[], false, settings)
    }

    /// The rows of the next slice, within their row group; none at the end.
    fn next_rows(&mut self) -> Result<Range<usize>> {
        while self.left.is_empty() {
            let Some(group) = self.metadata.row_groups().get(self.groups) else { return Ok(0..0) };
            let rows = usize::try_from(group.num_rows())?;
            let columns = group.columns().iter().filter(|_| rows > 0);
            self.pages = columns
                .map(|column| Pages::find(&self.file, column, rows))
                .collect::<Result<_>>()?;
            (self.groups, self.left) = (self.groups + 1, 0..rows);
        }
        let end = slice_end(&self.pages, self.left.start, self.left.end);
        Ok(std::mem::replace(&mut self.left.start, end)..end)
    }

    fn read(&self, rows: &Range<usize>, block: &mut Vec<u8>) -> Result<()> {
        let (columns, mut chunks) =
            (self.metadata.row_group(self.groups - 1).columns(), Vec::new());
        for ((column, pages), &kind) in columns.iter().zip(&self.pages).zip(&self.kinds) {
            let ((data, skipped), start) = (pages.holding(rows), block.len());
            for part in [&pages.dictionary, &data] {
                (&*self.file).seek(SeekFrom::Start(part.start))?;
                (&*self.file).take(part.end - part.start).read_to_end(block)?;
            }
            let (descriptor, compression) = (column.column_descr(), column.compression());
            let codec =
                codecs().iter().position(|codec| discriminant(codec) == discriminant(&compression));
            chunks.push(Chunk {
                name: descriptor.path().string(),
                kind,
                physical: PHYSICAL_TYPES
                    .iter()
                    .take_while(|&&other| other != descriptor.physical_type())
                    .count(),
                codec: codec
                    .ok_or_else(|| ParquetError::NYI(format!("{compression} compression")))?,
                length: descriptor.type_length(),
                definition: descriptor.max_def_level(),
                repetition: descriptor.max_rep_level(),
                bytes: start..block.len(),
                skipped,
            });
        }
        Slice { tree: self.tree.clone(), first: self.rows_read, rows: rows.len(), chunks }
            .append_to(block);
        Ok(())
    }
}

fn footer(file: &File) -> Result<(ParquetMetaData, Node, Vec<Kind>)> {
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let metadata =
        ParquetMetaDataReader::new().with_metadata_options(Some(options)).parse_and_finish(file)?;
    let about = metadata.file_metadata();
    let rows: i128 = metadata.row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
    if rows < about.num_rows().into() {
        return Err(ParquetError::General(format!(
            "it has {rows} of its {} rows",
            about.num_rows()
        )));
    }
    let tree = Node::root(about.schema())?;
    let mut kinds: Vec<Kind> =
        about.schema_descr().columns().iter().map(|column| Kind::of(column)).collect();
    for (column, unit) in durations(about).unwrap_or_default() {
        if let Shape::Struct(_, members) = &tree.shape
            && let Shape::Leaf(leaf) = members[column].shape
            && kinds[leaf] == Kind::Signed
        {
            kinds[leaf] = Kind::Duration { unit };
        }
    }
    Ok((metadata, tree, kinds))
}

fn check_fields(tree: &Node, settings: &InputSettings) -> Result<(), Error> {
    let fields = &settings.schema.fields;
    let has: Vec<bool> = fields.iter().map(|field| tree.find(field).is_some()).collect();
    let lacking = settings.schema.needed(&has).into_iter().find(|&field| !has[field]);
    let Some(field) = lacking.filter(|_| !settings.missing_columns) else { return Ok(()) };
    // By their paths, so that the advice can name a member of a struct.
    let names = tree.paths("");
    let mut advice = suggestion(&fields[field].name, &names, fields);
    if settings.several_inputs {
        advice += " (if only other inputs have it, pass --missing-columns)";
    }
    let (name, advice) = (quoted(&fields[field].name), fields.advice(field, advice));
    Err(Error::usage(format!("there is no column {name}; {advice}")))
}
