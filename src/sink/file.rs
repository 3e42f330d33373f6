//! Files that a job writes, and what keeps it from destroying others.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use parquet::file::metadata::ParquetMetaDataReader;
use tempfile::NamedTempFile;

use super::channel::Channel;
use super::written::Written;
use crate::model::{Error, ErrorKind, require};
use crate::source::decoding::members::members;

/// So much of a file shows what it is.
const START_BYTES: u64 = 1 << 20;

/// A file to write.
#[derive(Clone, Debug)]
pub struct FileTarget {
    pub path: PathBuf,
    /// Whether it takes the old file's place only once it is whole. A feed grows in place.
    pub is_whole: bool,
    /// Whether it lies among the inputs of a folder, so that the old file may be one.
    pub is_among_inputs: bool,
    /// Whether it holds rows as they were read, and so has the header of an input.
    pub has_plain_rows: bool,
}

impl FileTarget {
    /// Whether a new file takes its place at the end. A device or a named pipe cannot be replaced, and
    /// nor can what `/dev/stdout` leads to.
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
    /// The length to go on from.
    kept: u64,
    /// Until there is something to write, the old file stays as it is.
    open: Option<Open>,
    is_listed: bool,
}

enum Open {
    InPlace(File),
    /// With the path that it is to have.
    Draft(NamedTempFile, PathBuf),
}

/// Makes it durable that `path` is in its directory.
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

/// The first bytes of a plain file; none of anything else.
pub fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(START_BYTES).read_to_end(&mut start));
    }
    start
}

impl OutputFile {
    /// Fails now, rather than after the job, if it cannot go on after what was `written`.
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
            // Whoever follows a feed wants its file there at once.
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

    /// They must not take the place of what may be an input.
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

/// A hidden file beside the one that `path` leads to, with its permissions.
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

/// What every output of one job begins with: its header, or the names in its first JSON object.
/// Rows that are `plain` are told from an input's only by the first of them.
fn heading(start: &[u8], plain: bool) -> Vec<String> {
    let mut lines = start.split(|&byte| byte == b'\n').filter(|line| *line != b"[");
    match lines.next().unwrap_or_default() {
        first if plain => {
            let second = lines.next().filter(|_| !first.starts_with(b"{"));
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
