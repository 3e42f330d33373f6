//! Undoes compression, and tells what is not text by its first bytes.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;

/// A stream of bytes that can move to the thread which reads it.
pub type Stream = Box<dyn Read + Send>;

/// The largest window that `zstd --long` writes, as a power of two.
const LONGEST_WINDOW: u32 = 31;

/// A file that is read by seeking, and so must be a plain one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Parquet,
    Workbook,
}

impl Container {
    pub fn of(magic: &[u8]) -> Option<Container> {
        match magic {
            b"PAR1" | b"PARE" => Some(Container::Parquet),
            b"PK\x03\x04" | b"\xd0\xcf\x11\xe0" => Some(Container::Workbook),
            _ => None,
        }
    }
}

/// The first four bytes, or all if there are fewer.
pub fn magic(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    stream.take(4).read_to_end(&mut magic).map(|_| magic)
}

/// The bytes that `stored` holds. A [`Container`] is [`Unsupported`](io::ErrorKind::Unsupported).
pub fn unpack(mut stored: Stream) -> io::Result<Stream> {
    let start = magic(&mut stored)?;
    let whole = Cursor::new(start.clone()).chain(stored);
    let buffered = |whole| BufReader::with_capacity(1 << 16, whole);
    let mut plain: Stream = match start[..] {
        [0x1f, 0x8b, ..] => Box::new(GzipMembers(Some(GzDecoder::new(buffered(whole))))),
        [b'B', b'Z', b'h', b'1'..=b'9'] => Box::new(MultiBzDecoder::new(buffered(whole))),
        [0xfd, b'7', b'z', b'X'] => Box::new(XzDecoder::new_multi_decoder(buffered(whole))),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            let mut decoder = zstd::Decoder::with_buffer(buffered(whole))?;
            decoder.window_log_max(LONGEST_WINDOW)?;
            Box::new(decoder)
        }
        _ => Box::new(whole),
    };
    // A fault is left for the reader of the text, which says how far it got.
    let start = match magic_or_fault(&mut plain) {
        (start, None) => start,
        (start, Some(fault)) => return Ok(Box::new(Cursor::new(start).chain(Fault(Some(fault))))),
    };
    let what = match Container::of(&start) {
        None => return Ok(Box::new(Cursor::new(start).chain(plain))),
        Some(Container::Parquet) => "a Parquet file",
        Some(Container::Workbook) => "a workbook or a zip archive",
    };
    let advice =
        "which cannot be piped, compressed or followed; save it as a plain file, and name that";
    Err(io::Error::new(io::ErrorKind::Unsupported, format!("this is {what}, {advice}")))
}

fn magic_or_fault(stream: &mut Stream) -> (Vec<u8>, Option<io::Error>) {
    let mut magic = Vec::new();
    let fault = stream.take(4).read_to_end(&mut magic).err();
    (magic, fault)
}

/// A stream that fails once.
struct Fault(Option<io::Error>);

impl Read for Fault {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// Unlike flate2's reader of many members, this passes over the zeros that `tar` and `dd` pad with.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let rest = member.get_mut().fill_buf()?;
            match rest.iter().take_while(|&&byte| byte == 0).count() {
                0 if rest.is_empty() => self.0 = None,
                0 => self.0 = self.0.take().map(|member| GzDecoder::new(member.into_inner())),
                zeros => member.get_mut().consume(zeros),
            }
        }
        Ok(0)
    }
}
