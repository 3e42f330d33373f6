//! Opens an input as a stream of UTF-8.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use bzip2::bufread::MultiBzDecoder;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::generate::Sample;
use crate::model::{Error, inert};

/// A stream of bytes that can move to the thread which reads it.
pub type Stream = Box<dyn Read + Send>;

/// Where rows come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Stdin,
    File(PathBuf),
    Generated(Sample),
    Kafka(Topic),
}

/// A Kafka topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub brokers: String,
    pub name: String,
    /// Client properties, passed through.
    pub properties: Vec<(String, String)>,
}

/// Containers that people mistake for text, by their first bytes, with the way out.
const UNREADABLE: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "a zip archive or a workbook; unpack it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "a workbook; save the sheet as CSV"),
    (b"PAR1", "a Parquet file; export it as CSV or JSON Lines"),
    (b"\xfd7zX", "compressed with xz; pipe it through `xz -dc`"),
];

impl Input {
    /// Its name in messages.
    pub fn name(&self) -> String {
        match self {
            Input::Stdin => "standard input".to_owned(),
            Input::File(path) => inert(&path.to_string_lossy()),
            Input::Generated(_) => "the generated recording".to_owned(),
            Input::Kafka(topic) => format!("kafka://{}/{}", topic.brokers, topic.name),
        }
    }

    /// Whether it is a pipe or the like: it may fall silent, and cannot be read again.
    pub fn is_pipe(&self) -> bool {
        match self {
            Input::Stdin => !same_file::Handle::stdin().is_ok_and(is_regular_file),
            Input::File(path) => {
                path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
            }
            Input::Generated(_) | Input::Kafka(_) => false,
        }
    }

    /// Its stored bytes, if it is a plain file.
    pub fn size(&self) -> Option<u64> {
        let Input::File(path) = self else { return None };
        path.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
    }

    /// The extension that tells its format, below any that tells its compression.
    pub fn extension(&self) -> String {
        let Input::File(path) = self else { return String::new() };
        if self.is_compressed() { extension(&path.with_extension("")) } else { extension(path) }
    }

    /// Whether its name says that it is compressed.
    pub fn is_compressed(&self) -> bool {
        matches!(self, Input::File(path) if ["gz", "bz2", "zst"].contains(&extension(path).as_str()))
    }

    /// Its bytes, as they are stored.
    pub fn open(&self) -> Result<Stream, Error> {
        match self {
            Input::Stdin => Ok(Box::new(io::stdin())),
            Input::File(path) => Ok(Box::new(open_file(path)?)),
            Input::Generated(sample) => Ok(Box::new(Cursor::new(
                sample.bytes().map_err(|error| Error::data(error.to_string()))?,
            ))),
            Input::Kafka(_) => Err(Error::usage("a Kafka topic must be the only input")),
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
        return Err(Error::data(format!("{name} is a directory; name the files in it")));
    }
    File::open(path).map_err(|error| Error::io(format!("cannot open {name}: {error}")))
}

/// Undoes compression, and turns the text into UTF-8 without a byte order mark.
pub fn decode(mut stored: Stream, encoding: Option<&'static Encoding>) -> io::Result<Stream> {
    let mut magic = Vec::new();
    stored.by_ref().take(4).read_to_end(&mut magic)?;
    if let Some((_, what)) = UNREADABLE.iter().find(|(start, _)| *start == magic) {
        return Err(io::Error::new(io::ErrorKind::Unsupported, format!("this is {what}")));
    }
    let whole = Cursor::new(magic.clone()).chain(stored);
    let buffered = |whole| BufReader::with_capacity(1 << 16, whole);
    let plain: Stream = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(buffered(whole))),
        [b'B', b'Z', b'h', b'1'..=b'9'] => Box::new(MultiBzDecoder::new(buffered(whole))),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(zstd::Decoder::with_buffer(buffered(whole))?)
        }
        _ => Box::new(whole),
    };
    let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).bom_override(true);
    Ok(Box::new(decoder.build(plain)))
}
