//! Output files, and the guards that keep a job from destroying an existing file.
//!
//! A final result goes to a hidden *draft* beside the target, which is renamed over the target when complete. So a job
//! that fails leaves the old file intact. A feed is written in place, and on resuming is truncated to its length at the
//! checkpoint. Devices and named pipes are always written in place.
//!
//! A file in an input folder is overwritten only if it is empty or starts like this job's output, since it may
//! otherwise be an input.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use parquet::file::metadata::ParquetMetaDataReader;
use tempfile::NamedTempFile;

use super::channel::Channel;
use super::written::Written;
use crate::model::{Error, ErrorKind, require};
use crate::source::decoding::members::members;

/// How many bytes of an existing file are read to recognise it.
const START_BYTES: u64 = 1 << 20;

/// A file to write.
#[derive(Clone, Debug)]
pub struct FileTarget {
    pub path: PathBuf,
    /// Whether the output replaces the old file only once it is complete. False for a feed, which grows in place.
    pub is_whole: bool,
    /// Whether the path is in an input folder, so that an existing file there may be an input.
    pub is_among_inputs: bool,
    /// Whether the output holds rows as they were read, and so has the same header as an input.
    pub has_plain_rows: bool,
}

impl FileTarget {
    /// Whether the output is written to a draft that is renamed at the end. A device, a named pipe and the file behind
    /// `/dev/stdout` cannot be replaced in that way.
    pub fn is_replaced(&self) -> bool {
        let path = &self.path;
        let is_stream = path.starts_with("/dev/fd")
            || directory(path) == Path::new("/dev")
            || path.starts_with("/proc");
        self.is_whole && !is_stream && (path.is_file() || !path.exists())
    }
}

pub struct OutputFile {
    target: FileTarget,
    /// The file's length at the checkpoint, in bytes. Writing resumes there.
    kept: u64,
    /// `None` until the file is opened, so that an old file stays untouched until there is something to write.
    open: Option<Open>,
    is_listed: bool,
}

enum Open {
    InPlace(File),
    /// A temporary file, and the path to rename it to.
    Draft(NamedTempFile, PathBuf),
}

/// Syncs the directory of `path`, so that the file's name survives a crash.
pub fn sync_entry(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(directory(path))?.sync_all() } else { Ok(()) }
}

/// Options under which a new file can be read by its owner alone.
pub fn private() -> fs::OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).write(true).truncate(false);
    options
}

fn directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The first `START_BYTES` of a regular file. Empty for anything else, or if the file cannot be opened.
pub fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(START_BYTES).read_to_end(&mut start));
    }
    start
}

impl OutputFile {
    /// Checks early that the file is writable and still starts with what the checkpoint has `written`, so that the job
    /// does not fail only at its end.
    pub fn new(target: FileTarget, written: Written) -> Result<OutputFile, Error> {
        let (path, name) = (&target.path, target.path.display());
        let cannot = |cause| Error::io(format!("cannot write {name}: {cause}"));
        if !directory(path).is_dir() {
            return Err(cannot(format!("there is no directory {}", directory(path).display())));
        }
        let is_special = path.exists() && !path.is_file() && !path.is_dir();
        if path.exists() && !is_special {
            File::options().write(true).open(path).map_err(|error| cannot(error.to_string()))?;
        }
        if written.length > 0 && !is_special && !written.is_start_of(path).unwrap_or(false) {
            let message = format!(
                "{name} does not hold the output that the checkpoint goes on from; restore it, or delete the checkpoint directory to start again"
            );
            return Err(Error::new(ErrorKind::Checkpoint, message));
        }
        let (kept, path) = (written.length, path.clone());
        let mut file = OutputFile { target, kept, open: None, is_listed: false };
        let tried = match file.is_replaced() {
            true => draft(&path).map(drop),
            false if path.is_file() => Ok(()),
            // Create a feed's file at once, so that a reader such as `tail -f` can open it.
            false => file.begin().map(drop),
        };
        let cannot = |error| Error::io(format!("cannot write {}: {error}", path.display()));
        tried.map_err(cannot).map(|()| file)
    }

    fn is_replaced(&self) -> bool {
        self.kept == 0 && self.target.is_replaced()
    }

    fn begin(&mut self) -> io::Result<&mut File> {
        let path = &self.target.path;
        let open = match self.open.take() {
            Some(open) => open,
            None if self.is_replaced() => draft(path)?,
            None => {
                let mut file =
                    File::options().write(true).create(true).truncate(false).open(path)?;
                if file.metadata()?.is_file() {
                    file.set_len(self.kept)?;
                    file.seek(SeekFrom::Start(self.kept))?;
                }
                Open::InPlace(file)
            }
        };
        Ok(match self.open.insert(open) {
            Open::InPlace(file) => file,
            Open::Draft(draft, _) => draft.as_file_mut(),
        })
    }
}

impl Channel for OutputFile {
    fn name(&self) -> String {
        self.target.path.display().to_string()
    }

    /// Refuses to overwrite a file in an input folder unless the file is empty or starts like `first`.
    fn admit(&mut self, first: &[u8]) -> Result<(), Error> {
        if !self.target.is_among_inputs || self.open.is_some() || self.kept > 0 {
            return Ok(());
        }
        let (path, is_plain) = (&self.target.path, self.target.has_plain_rows);
        let old = start_of(path);
        let is_alike = if old.starts_with(b"PAR1") {
            let columns = File::open(path).ok().and_then(|file| parquet_columns(&file));
            columns == parquet_columns(&bytes::Bytes::copy_from_slice(first))
        } else {
            heading(&old, is_plain) == heading(first, is_plain)
        };
        let name = path.display();
        require(
            old.is_empty() || is_alike,
            format!(
                "{name} is in an input folder, and does not begin as this job's output does, so it may be an input; choose another name, or delete it first"
            ),
        )?;
        self.target.is_among_inputs = false;
        Ok(())
    }

    fn can_wait(&self) -> bool {
        self.open.is_none() && (self.is_replaced() || self.target.is_among_inputs && self.kept == 0)
    }

    fn send(&mut self, bytes: &[u8], durably: bool) -> io::Result<()> {
        let file = self.begin()?;
        file.write_all(bytes)?;
        // A device or a named pipe cannot be synced.
        if durably && file.metadata()?.is_file() {
            file.sync_data()?;
            if !std::mem::replace(&mut self.is_listed, true) {
                let path = &self.target.path;
                sync_entry(&fs::canonicalize(path).unwrap_or(path.clone()))?;
            }
        }
        Ok(())
    }

    /// Puts a draft in the old file's place.
    fn finish(&mut self) -> io::Result<()> {
        let Some(Open::Draft(draft, path)) = self.open.take() else { return Ok(()) };
        draft.as_file().sync_data()?;
        draft.persist(&path)?;
        sync_entry(&path)
    }

    fn discard(&mut self) {
        self.open.take_if(|open| matches!(open, Open::Draft(..)));
    }
}

/// Creates a hidden temporary file beside the target of `path`, following symbolic links. The draft gets the
/// permissions of the old file, if there is one.
fn draft(path: &Path) -> io::Result<Open> {
    let dangling = || fs::read_link(path).map(|target| directory(path).join(target));
    let path = fs::canonicalize(path).or_else(|_| dangling()).unwrap_or(path.to_owned());
    let create = |name: &Path| File::options().write(true).create_new(true).open(name);
    let draft = tempfile::Builder::new().prefix(".skystream").make_in(directory(&path), create)?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    Ok(Open::Draft(draft, path))
}

/// The signature by which a job recognises its own earlier output: the header, or the names in the first JSON object.
/// An output of `plain` rows has the same header as an input, so its first row is compared too.
fn heading(start: &[u8], plain: bool) -> Vec<String> {
    let mut lines = start.split(|&byte| byte == b'\n').filter(|line| *line != b"[");
    match lines.next().unwrap_or_default() {
        first if plain => {
            let second = if first.starts_with(b"{") { None } else { lines.next() };
            let both = [first].into_iter().chain(second);
            both.map(|line| String::from_utf8_lossy(line).into()).collect()
        }
        first @ [b'{', ..] => members(first).into_iter().map(|(name, _)| name).collect(),
        first => String::from_utf8_lossy(first).split_whitespace().map(str::to_owned).collect(),
    }
}

fn parquet_columns(file: &impl parquet::file::reader::ChunkReader) -> Option<Vec<String>> {
    let metadata = ParquetMetaDataReader::new().parse_and_finish(file).ok()?;
    let columns = metadata.file_metadata().schema_descr().columns().iter();
    Some(columns.map(|column| column.path().string()).collect())
}
