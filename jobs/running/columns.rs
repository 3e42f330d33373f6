//! The command `columns`: reads the inputs once, and lists their fields.
//!
//! No dataflow is built. The inputs are cut into blocks as for any job, and each block is decoded with all its fields.

use std::sync::Arc;

use crate::jobs::description::given::given;
use crate::jobs::description::job::Job;
use crate::jobs::setup::inputs;
use crate::jobs::setup::reading::input_settings;
use crate::model::{Error, inert, require};
use crate::query::demand::Demand;
use crate::query::expressions::field::{Field, Step};
use crate::query::results::profile::Profile;
use crate::query::schema::Schema;
use crate::sink::columns::{Described, list};
use crate::sink::settings::OutputFormat;
use crate::source::block::Block;
use crate::source::decoding::columns::columns_named;
use crate::source::delivery::{Delivery, Reading};
use crate::source::json::survey::note_all_paths;
use crate::source::layout::Layout;
use crate::source::position::Position;
use crate::source::retention::refit::Refitter;
use crate::source::settings::InputSettings;
use crate::source::transport::Lifetime;

/// The flags that `columns` takes. All but the last three say how an input is read.
pub const FLAGS: &str = "format delimiter columns decimal-comma thousands comment sheet encoding records generated \
    as-is on-error null time-format time-zone max-record to workers verbose";

/// A name as it is typed in a query.
fn typed(field: &Field) -> String {
    let step = |step: &Step| match step {
        Step::Key(key)
            if Field::named(key).path == [step.clone()]
                && !key.contains([' ', '"', '(', ')', ',', '\''])
                && !key.is_empty() =>
        {
            key.clone()
        }
        Step::Key(key) => format!("\"{}\"", key.replace('"', "\"\"")),
        _ => String::new(),
    };
    Vec::from_iter(field.path.iter().map(step)).join(".")
}

/// The fields of a block that a query can name. A column without a name, or with the name of another, is left out.
fn fields_of(block: &Block) -> Vec<Field> {
    if let Layout::Json(layout) = &block.origin.layout {
        let mut layout = layout.clone();
        note_all_paths(&block.bytes, &mut layout);
        let steps = |path: &str| path.split('.').map(|key| Step::Key(key.to_owned())).collect();
        return layout.paths.into_iter().map(|name| Field { path: steps(&name), name }).collect();
    }
    let names = block.origin.layout.format().names();
    let is_distinct =
        |name: &&String| !name.trim().is_empty() && columns_named(names, name).len() == 1;
    names
        .iter()
        .filter(is_distinct)
        .map(|name| Field { name: name.clone(), path: vec![Step::Key(name.clone())] })
        .collect()
}

/// Decodes the blocks of one input with these `fields`.
struct Decoding {
    fields: Vec<Field>,
    /// The position of each field among those of `settings`.
    positions: Vec<usize>,
    settings: Arc<InputSettings>,
    refitter: Refitter,
}

impl Decoding {
    fn new(fields: Vec<Field>, given: &InputSettings) -> Decoding {
        let mut schema = Schema::blank();
        schema.as_is = given.demand.as_is;
        let positions = Vec::from_iter(
            fields.iter().map(|field| schema.fields.intern(field.clone(), Default::default())),
        );
        schema.selection.fields.clone_from(&positions);
        let settings =
            Arc::new(InputSettings { demand: Arc::new(Demand::of(&schema)), ..given.clone() });
        Decoding { fields, positions, refitter: Refitter::new(settings.clone()), settings }
    }
}

#[derive(Default)]
struct Census {
    all: Vec<Described>,
    rows: u64,
    decoding: Option<Decoding>,
    /// The path of an object whose members look like records, in JSON.
    keyed: Option<String>,
}

impl Census {
    fn add(&mut self, mut block: Block, given: &InputSettings, skips: bool) -> Result<(), Error> {
        let fields = fields_of(&block);
        if let Layout::Json(layout) = &block.origin.layout {
            self.keyed = layout.array.clone().filter(|path| path.ends_with('*'));
        }
        let decoding = match &mut self.decoding {
            Some(decoding) if decoding.fields == fields => decoding,
            other => other.insert(Decoding::new(fields, given)),
        };
        block.is_foreign = true;
        decoding.refitter.refit(&mut block);
        block.locate(&decoding.settings.demand);
        let decoder = block.origin.layout.format().decoder(&decoding.settings);
        let batch = block.decode(&decoder);
        if let Some(bad) = batch.bad_rows.first()
            && !skips
        {
            let cause = format!("{}; to pass over such rows, use --on-error skip", bad.message);
            return Err(Error::data(cause).at(batch.cells.place(bad.row)));
        }
        batch.failure.clone().map_or(Ok(()), Err)?;
        let mut is_row = vec![true; batch.counts.rows as usize];
        batch
            .bad_rows
            .iter()
            .map(|bad| bad.row)
            .chain(batch.totals.iter().copied())
            .for_each(|row| is_row[row] = false);
        let rows = Vec::from_iter((0..is_row.len()).filter(|&row| is_row[row]));
        self.rows += rows.len() as u64;
        for (field, &position) in decoding.fields.iter().zip(&decoding.positions) {
            let name = typed(field);
            let at =
                self.all.iter().position(|(known, _)| *known == name).unwrap_or(self.all.len());
            if at == self.all.len() {
                self.all.push((name, Profile::default()));
            }
            self.all[at].1.add(&*batch.cells, position, &rows);
        }
        Ok(())
    }
}

impl Job {
    /// The list of the inputs' fields, and the number of rows. `width` is that of the terminal, if the list goes to
    /// one.
    pub(crate) fn columns(&self, width: Option<usize>) -> Result<(Vec<u8>, u64), Error> {
        let options = given(self);
        let is_taken = |flag: &&String| {
            *flag == "inputs" || FLAGS.split_whitespace().any(|taken| taken == *flag)
        };
        if let Some(flag) = options.keys().find(|flag| !is_taken(flag)) {
            return Err(Error::usage(format!(
                "`columns` lists the fields of whole inputs, so --{flag} does not go with it"
            )));
        }
        let format = self.output.to.unwrap_or(OutputFormat::Table);
        require(
            !matches!(format, OutputFormat::Rows | OutputFormat::Dot),
            "`columns` writes --to table, markdown, csv or jsonl",
        )?;
        let mut job = self.clone();
        job.query.preferences = Some("0 + 0 min".to_owned());
        let source = inputs::source(&job)?;
        require(
            source.lifetime() != Lifetime::Endless,
            "`columns` reads to the end of its input, and this one has none; save a part of it to a file",
        )?;
        let (schema, mut settings) = input_settings(&job, source.inputs())?;
        Arc::make_mut(&mut settings.demand).is_exploring = true;
        let (settings, mut census) = (Arc::new(settings), Census::default());
        let reader =
            source.open(Reading::once(settings.clone()), Position::default(), Arc::default());
        for delivery in &reader.deliveries {
            match delivery {
                Delivery::Records(block, _) => {
                    census.add(block, &settings, schema.skip_bad_rows)?
                }
                Delivery::Failure(error) => return Err(error),
                _ => {}
            }
        }
        if let (1, None, Some(path)) = (census.rows, &settings.records, &census.keyed) {
            let path = inert(path);
            return Err(Error::usage(format!(
                "this document seems to hold its rows as the values of an object; pass --records '{path}'"
            )));
        }
        Ok((list(&census.all, census.rows, format, width), census.rows))
    }
}
