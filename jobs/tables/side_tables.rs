//! Reads a job's side files, which are its `--lookup` tables and its `--queries`, and rereads them when they change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, SystemTime};

use crate::jobs::setup::folders::{check_unlogged, expand};
use crate::model::{Error, ErrorKind, Numbering, Place, inert};
use crate::query::demand::Demand;
use crate::query::schema::Schema;
use crate::runtime::control::Control;
use crate::source::block::Block;
use crate::source::cutting::totals::mark_given;
use crate::source::delivery::{Delivery, Reading};
use crate::source::files::input::Input;
use crate::source::files::reader::Files;
use crate::source::position::Position;
use crate::source::settings::InputSettings;
use crate::source::transport::Source;
use crate::source::typed::blocks::Blocks;
use crate::source::typed::table::Rows;

/// How often a live job checks the files. A changed file is reread once it has stayed the same for one such interval.
const POLL: Duration = Duration::from_millis(200);

/// The flags that apply only to the main input, and not to side files.
const LAYOUT_FLAGS: [&str; 9] = [
    "--encoding",
    "--comment",
    "--delimiter",
    "--columns",
    "--format",
    "--records",
    "--sheet",
    "--missing-columns",
    "--on-error",
];

/// Where a side file is, and how it is read.
#[derive(Clone)]
pub struct SideInput {
    path: PathBuf,
    /// What a program gives in place of a file.
    rows: Option<Vec<Rows>>,
    pub settings: Arc<InputSettings>,
}

/// The length and modification time of each file of a `SideInput`. A different stamp means that a file has changed.
pub type Stamp = Vec<Option<(u64, SystemTime)>>;

impl SideInput {
    /// A side file that is read for the fields of `schema`. It inherits how the `job` spells values, but not the job's
    /// layout settings, such as the delimiter.
    pub fn new(
        path: &Path,
        rows: Option<Vec<Rows>>,
        schema: &Schema,
        job: &InputSettings,
        comment: Option<&str>,
    ) -> SideInput {
        let settings = InputSettings {
            demand: Arc::new(Demand::of(schema)),
            spelling: job.spelling.clone().with_tables(0),
            format: None,
            is_plain: true,
            delimiter: None,
            columns: None,
            comment: comment.map(str::to_owned),
            sheet: None,
            missing_columns: false,
            several_inputs: false,
            encoding: None,
            records: None,
            ..job.clone()
        };
        SideInput { path: path.to_owned(), rows, settings: settings.into() }
    }

    pub fn name(&self) -> String {
        inert(&self.path.to_string_lossy())
    }

    pub fn stamp(&self) -> Stamp {
        if self.rows.is_some() {
            return Vec::new();
        }
        let stamp = |path: PathBuf| {
            path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok()
        };
        let files = expand(&self.path, &[]).unwrap_or_default();
        files.into_iter().map(stamp).collect()
    }

    /// Passes the file's blocks to `take`. A file without even a header is an error.
    pub fn read<T>(
        &self,
        take: impl FnOnce(&mut dyn Iterator<Item = Result<Block, Error>>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut blocks = self.blocks()?.peekable();
        if blocks.peek().is_none() && self.rows.is_none() {
            return Err(self.emptiness());
        }
        take(&mut blocks).map_err(without_layout_advice)
    }

    /// Fails if a file has no bytes, as between being emptied and being written again.
    pub fn check_filled(&self) -> Result<(), Error> {
        let is_empty = self.stamp().iter().flatten().any(|&(length, _)| length == 0);
        if is_empty && self.path.is_file() { Err(self.emptiness()) } else { Ok(()) }
    }

    fn emptiness(&self) -> Error {
        Error::data("the file is empty; for a table without rows, write a header alone, or []")
            .in_input(self.name())
    }

    fn blocks(&self) -> Result<Box<dyn Iterator<Item = Result<Block, Error>>>, Error> {
        if let Some(parts) = self.rows.clone() {
            let place = Place { input: self.name(), line: None, numbering: Numbering::Row };
            let mut blocks = Blocks::new(self.settings.clone(), place, false);
            let cut: Result<Vec<_>, _> = parts.into_iter().map(|rows| blocks.cut(rows)).collect();
            let mut blocks = cut.map_err(|error| error.in_input(self.name()))?.concat();
            mark_given(&mut blocks, &self.settings);
            return Ok(Box::new(blocks.into_iter().map(Ok)));
        }
        let paths = expand(&self.path, &[])?;
        if paths != [&*self.path] {
            check_unlogged(&paths)?;
        }
        let files =
            Arc::new(Files { inputs: paths.into_iter().map(Input::File).collect(), follow: false });
        let reader =
            files.open(Reading::once(self.settings.clone()), Position::default(), Arc::default());
        let deliveries = std::iter::from_fn(move || {
            // Capture the whole reader and not only its channel, because dropping the reader stops the reading.
            let reader = &reader;
            reader.deliveries.recv().ok()
        });
        Ok(Box::new(deliveries.filter_map(|delivery| match delivery {
            Delivery::Records(block, _) => Some(Ok(block)),
            Delivery::Failure(error) => Some(Err(error)),
            _ => None,
        })))
    }
}

/// Replaces advice to pass one of `LAYOUT_FLAGS`, which would have no effect on a side file.
pub fn without_layout_advice(error: Error) -> Error {
    let advice =
        "save this file as plain CSV or JSON Lines in UTF-8, with its header in the first line";
    match error.kind() {
        ErrorKind::Io => error,
        _ => error.with_other_advice(&LAYOUT_FLAGS, advice),
    }
}

/// Starts a thread that polls `inputs` until the job ends. When an input's stamp has changed, it calls `reread` with
/// the input's index, and sends the outcome to the returned channel.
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
                    let outcome = input.check_filled().and_then(|()| reread(position, input));
                    // If the file changed during the read, discard the outcome. It is read again once it is stable.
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
