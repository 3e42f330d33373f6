//! Opens an input as a stream of UTF-8.

use std::fs::{File, Metadata};
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

pub use super::unpack::Stream;
use super::unpack::{Container, unpack};
use crate::model::{Error, inert};
use crate::source::generate::Sample;
use crate::source::messaging::body::Body;
use crate::source::position::Seam;

/// A file, a pipe or a recording.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Stdin,
    File(PathBuf),
    Generated(Sample),
    Body(Body),
}

impl Input {
    /// The path of the file that holds the input's bytes, if there is one.
    fn path(&self) -> Option<&Path> {
        match self {
            Input::File(path) => Some(path),
            Input::Body(body) => body.path(),
            _ => None,
        }
    }

    /// The name whose extension suggests the input's format.
    fn file_name(&self) -> &Path {
        match self {
            Input::File(path) => path,
            Input::Body(body) => Path::new(&body.address),
            _ => Path::new(""),
        }
    }

    /// The input's name in error messages and warnings.
    pub fn name(&self) -> String {
        match self {
            Input::Stdin => "standard input".to_owned(),
            Input::File(path) => inert(&path.to_string_lossy()),

            Input::Generated(_) => "the generated recording".to_owned(),
            Input::Body(body) => body.name(),
        }
    }

    /// Whether it is a pipe or the like: it may fall silent, and cannot be read again.
    pub fn is_pipe(&self) -> bool {
        match self {
            Input::Stdin => !same_file::Handle::stdin().is_ok_and(is_regular_file),
            Input::File(path) => {
                path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
            }
            Input::Generated(_) => false,
            Input::Body(body) => body.path().is_none(),
        }
    }

    /// The size on disk in bytes, if the input is a regular file.
    pub fn size(&self) -> Option<u64> {
        Some(self.path()?.metadata().ok().filter(Metadata::is_file)?.len())
    }

    /// The extension that suggests the format, ignoring that of any compression: `csv` for `a.csv.gz`.
    pub fn extension(&self) -> String {
        let path = self.file_name();
        if self.is_compressed() { extension(&path.with_extension("")) } else { extension(path) }
    }

    /// Whether its name says that it is compressed.
    pub fn is_compressed(&self) -> bool {
        ["gz", "bz2", "zst", "xz"].contains(&extension(self.file_name()).as_str())
    }

    /// Opens the input if it is a regular file that starts like Parquet, Arrow or a workbook.
    pub(in crate::source) fn container(&self) -> Option<(Container, File)> {
        let path = self.path()?;
        let mut file = self.size().and_then(|_| File::open(path).ok())?;
        let mut start = Vec::new();
        (&mut file).take(8).read_to_end(&mut start).ok()?;
        let container = Container::of(&start)?;
        file.rewind().ok().map(|()| (container, file))
    }

    /// Opens the raw bytes, without unpacking or decoding them.
    pub fn open(&self) -> Result<Stream, Error> {
        match self {
            // A redirected file is read without the buffer of `io::stdin`, so that it can be rewound.
            Input::Stdin => {
                match same_file::Handle::stdin().and_then(|stdin| stdin.as_file().try_clone()) {
                    Ok(file) if !self.is_pipe() => Ok(Box::new(file)),
                    _ => Ok(Box::new(io::stdin())),
                }
            }
            Input::File(path) => Ok(Box::new(open_file(path)?)),
            Input::Body(body) => match body.path() {
                Some(path) => Ok(Box::new(open_file(path)?)),
                None => Ok(Box::new(body.clone())),
            },
            Input::Generated(sample) => Ok(Box::new(Cursor::new(
                sample.bytes().map_err(|error| Error::data(error.to_string()))?,
            ))),
        }
    }
}

/// The extension of `path`, in lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether a standard stream leads to a file, and not to a pipe or a terminal.
pub fn is_regular_file(stream: same_file::Handle) -> bool {
    stream.as_file().metadata().is_ok_and(|metadata| metadata.is_file())
}

pub fn open_file(path: &Path) -> Result<File, Error> {
    let name = inert(&path.to_string_lossy());
    if path.is_dir() {
        return Err(Error::data(format!("{name} is a folder with no file to read")));
    }
    File::open(path).map_err(|error| Error::io(format!("cannot open {name}: {error}")))
}

/// Undoes compression, and turns the text into UTF-8 without a byte order mark.
pub fn decode(stored: Stream, encoding: Option<&'static Encoding>) -> io::Result<Stream> {
    decode_with_seams(stored, encoding).map(|(text, _)| text)
}

/// Like `decode`, but also returns the seams of a compressed file. They are omitted if the text must be transcoded,
/// because their offsets would not match the result.
pub(in crate::source) fn decode_with_seams(
    stored: Stream,
    encoding: Option<&'static Encoding>,
) -> io::Result<(Stream, Option<Receiver<Seam>>)> {
    let (plain, seams) = unpack(stored)?;
    let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).bom_override(true);
    Ok((Box::new(decoder.build(plain)), seams.filter(|_| encoding.is_none())))
}

/// Strips a byte order mark from the start of a line. Concatenated files have one at the start of each part.
pub fn unmarked(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}
