//! Reads the tables beside a job's input, and reads them again when they have changed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, SystemTime};

use super::folders::{check_unlogged, expand};
use crate::kernel::limits::Limits;
use crate::model::{Error, ErrorKind, Numbering, Place, Spelling, inert};
use crate::query::demand::Demand;
use crate::query::field::Field;
use crate::query::preference::Missing;
use crate::query::schema::Schema;
use crate::runtime::control::Control;
use crate::source::delivery::{Delivery, Reading};
use crate::source::input::Input;
use crate::source::position::Position;
use crate::source::reader::Files;
use crate::source::settings::InputSettings;
use crate::source::side_table::SideTable;
use crate::source::transport::Source;
use crate::source::typed::blocks::Blocks;
use crate::source::typed::table::Rows;

/// How often a live job looks at the files. A change counts once it has held for as long.
const POLL: Duration = Duration::from_millis(200);

/// Where a table comes from, and what is wanted of it.
#[derive(Clone)]
pub struct SideInput {
    path: PathBuf,
    /// What a program gives in place of a file.
    rows: Option<Vec<Rows>>,
    schema: Arc<Schema>,
    fields: Vec<usize>,
    settings: Arc<InputSettings>,
    limits: Limits,
}

/// The length and the age of each of its files.
pub type Stamp = Vec<Option<(u64, SystemTime)>>;

impl SideInput {
    /// Of the `job`'s settings, only those for values apply, and none for the layout.
    pub fn new(
        (path, rows): (&Path, Option<Vec<Rows>>),
        key: &str,
        fields: impl Iterator<Item = Field>,
        job: &InputSettings,
        limits: Limits,
    ) -> Result<SideInput, Error> {
        let (schema, fields) = Schema::of_table(key, fields)?;
        let settings = InputSettings {
            demand: Arc::new(Demand::of(&schema)),
            spelling: job.spelling.clone().with_tables(0),
            format: None,
            is_plain: true,
            delimiter: None,
            columns: None,
            comment: None,
            sheet: None,
            missing_columns: false,
            several_inputs: false,
            encoding: None,
            records: None,
            ..job.clone()
        };
        Ok(SideInput {
            path: path.to_owned(),
            rows,
            schema: schema.into(),
            fields,
            settings: settings.into(),
            limits,
        })
    }

    /// The same for a table that may lack its last field, and in which every row needs its key.
    pub fn of_names(self) -> SideInput {
        let mut schema = Schema { missing: Missing::Error, ..Schema::clone(&self.schema) };
        schema.selection.items.pop();
        let settings = InputSettings {
            demand: Arc::new(Demand::of(&schema)),
            ..InputSettings::clone(&self.settings)
        };
        SideInput { schema: schema.into(), settings: settings.into(), ..self }
    }

    pub fn stamp(&self) -> Stamp {
        let stamp = |path: PathBuf| {
            path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok()
        };
        expand(&self.path, &[])
            .unwrap_or_default()
            .into_iter()
            .filter(|_| self.rows.is_none())
            .map(stamp)
            .collect()
    }

    /// `check` sees the table after each row, and can ask for that row's place.
    pub fn read(
        &self,
        mut check: impl FnMut(&SideTable, &dyn Fn() -> Place) -> Result<(), Error>,
    ) -> Result<SideTable, Error> {
        let name = inert(&self.path.to_string_lossy());
        let blocks: Box<dyn Iterator<Item = _>> = match self.rows.clone() {
            Some(parts) => {
                let place = Place { input: name.clone(), line: None, numbering: Numbering::Row };
                let mut blocks = Blocks::new(self.settings.clone(), place, false);
                let cut: Result<Vec<_>, _> =
                    parts.into_iter().map(|rows| blocks.cut(rows)).collect();
                Box::new(cut.map_err(|error| error.in_input(&name))?.into_iter().flatten().map(Ok))
            }
            None => {
                let paths = expand(&self.path, &[])?;
                if paths != [&*self.path] {
                    check_unlogged(&paths)?;
                }
                let files = Arc::new(Files {
                    inputs: paths.into_iter().map(Input::File).collect(),
                    follow: false,
                });
                let reader = files.open(
                    Reading::once(self.settings.clone()),
                    Position::default(),
                    Arc::default(),
                );
                Box::new(std::iter::from_fn(move || { let reader = &reader; reader.deliveries.recv().ok() }).filter_map(|delivery| match delivery {
                    Delivery::Records(block, _) => Some(Ok(block)),
                    Delivery::Failure(error) if error.kind() == ErrorKind::Io => Some(Err(error)),
                    Delivery::Failure(error) => {
                        let kind = error.kind();
                        Some(Err(error.because(kind, "the flags for the input's layout do not apply to this table; if it needs one, save it as plain CSV or JSON Lines")))
                    }
                    _ => None,
                }))
            }
        };
        // Spans within a table are 32 bits wide.
        let most = self.limits.max_bytes.min(4_000_000_000);
        let table = SideTable::read(
            blocks,
            (&self.schema, self.fields.clone()),
            &self.settings,
            |table, place| {
                match table.bytes() > most {
            true => Err(Error::new(ErrorKind::Limit, "the table takes more than --max-state, or than 4GB; use fewer of its rows or columns, or raise the limit").at(place())),
            false => check(table, place),
        }
            },
        )?;
        if table.layout.is_none() && self.rows.is_none() {
            Err(Error::data("the table is empty, and lacks even a header").in_input(name))
        } else {
            Ok(table)
        }
    }

    pub fn spelling(&self, table: &SideTable) -> Spelling {
        table.spelling(&self.settings.spelling)
    }
}

/// Has `reread` read each of the `inputs` again, by its position, when it has changed from its `stamp`, until the job ends.
pub fn watch<T: Send + 'static>(
    inputs: Vec<(SideInput, Stamp)>,
    control: Arc<Control>,
    mut reread: impl FnMut(usize, &SideInput) -> Result<T, Error> + Send + 'static,
) -> Receiver<Result<T, Error>> {
    let (sender, news) = channel();
    let mut inputs: Vec<_> =
        inputs.into_iter().map(|(input, stamp)| (input, stamp.clone(), stamp)).collect();
    std::thread::spawn(move || {
        while control.wait(POLL).is_none() && !control.has_ended() {
            for (position, (input, read, seen)) in inputs.iter_mut().enumerate() {
                let now = input.stamp();
                if std::mem::replace(seen, now.clone()) == now && now != *read {
                    let outcome = reread(position, input);
                    // One that is still being written is read when that is done.
                    if input.stamp() == now {
                        *read = now;
                        let _ = sender.send(outcome);
                    }
                }
            }
        }
    });
    news
}
