//! Unpacks gzip, bzip2, xz and zstd, and recognises binary formats by their first bytes.
//!
//! A compressed file is a series of independently compressed members: `cat a.gz b.gz` makes a file of two. The boundary
//! between two members is a seam, from which a resumed job can start unpacking. A file with one member must always be
//! unpacked from its start.

use std::io::{self, BufRead, BufReader, Cursor, Read, Take};
use std::sync::mpsc::{Receiver, Sender, channel};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;

use crate::source::position::Seam;

/// A stream of bytes that can move to the thread which reads it.
pub type Stream = Box<dyn Read + Send>;

/// The largest window that `zstd --long` writes, as a power of two.
const LONGEST_WINDOW: u32 = 31;

/// A binary format that skystream reads only from a regular, uncompressed file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Parquet,
    Arrow,
    ArrowStream,
    Workbook,
}

impl Container {
    pub fn of(magic: &[u8]) -> Option<Container> {
        match magic {
            [b'P', b'A', b'R', b'1' | b'E', ..] => Some(Container::Parquet),
            b"ARROW1\0\0" => Some(Container::Arrow),
            [0xff, 0xff, 0xff, 0xff, ..] => Some(Container::ArrowStream),
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Container::Workbook),
            _ => None,
        }
    }
}

/// The first four bytes, or all if there are fewer.
pub fn magic(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    stream.take(4).read_to_end(&mut magic).map(|_| magic)
}

/// Returns the unpacked bytes of `stored`. If it is compressed, also returns a channel that gets each seam as it is
/// passed. Fails with `io::ErrorKind::Unsupported` if the content is a `Container`.
pub fn unpack(mut stored: Stream) -> io::Result<(Stream, Option<Receiver<Seam>>)> {
    let start = magic(&mut stored)?;
    let (codec, whole) = (Codec::of(&start), Box::new(Cursor::new(start).chain(stored)));
    let (mut plain, seams) = match codec {
        Some(codec) => codec.unpack(whole, Seam::default()),
        None => (whole as Stream, None),
    };
    // An error is passed on to the reader of the text, which reports how far it got.
    let mut start = Vec::new();
    let fault = plain.by_ref().take(4).read_to_end(&mut start).err();
    if fault.is_some() {
        return Ok((Box::new(Cursor::new(start).chain(Fault(fault))), None));
    }
    // The decoder strips a byte order mark and may transcode, so the seams' text offsets would be wrong.
    let seams = seams.filter(|_| encoding_rs::Encoding::for_bom(&start).is_none());
    let what = match Container::of(&start) {
        None => return Ok((Box::new(Cursor::new(start).chain(plain)), seams)),
        Some(Container::Parquet) => "a Parquet file",
        Some(Container::Arrow | Container::ArrowStream) => "Arrow",
        Some(Container::Workbook) => "a workbook or a zip archive",
    };
    let advice =
        "which cannot be piped, compressed or followed; save it as a plain file, and name that";
    Err(io::Error::new(io::ErrorKind::Unsupported, format!("this is {what}, {advice}")))
}

/// A stream that fails once.
struct Fault(Option<io::Error>);

impl Read for Fault {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// A compression format. In each, a file is a series of independently compressed members.
#[derive(Clone, Copy)]
pub enum Codec {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Codec {
    pub fn of(magic: &[u8]) -> Option<Codec> {
        match magic {
            [0x1f, 0x8b, ..] => Some(Codec::Gzip),
            [b'B', b'Z', b'h', b'1'..=b'9'] => Some(Codec::Bzip2),
            [0xfd, b'7', b'z', b'X'] => Some(Codec::Xz),
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Codec::Zstd),
            _ => None,
        }
    }

    /// Unpacks `stored`, which holds a file's bytes from the seam `start` on.
    pub fn unpack(self, stored: Stream, start: Seam) -> (Stream, Option<Receiver<Seam>>) {
        let (seams, passed) = channel();
        let stored = BufReader::with_capacity(1 << 16, stored.take(u64::MAX - start.stored));
        let state = Some(MemberDecoder::Next(stored));
        (Box::new(Members { codec: self, state, text: start.text, seams }), Some(passed))
    }
}

/// The limit of the `Take` counts down from `u64::MAX`, which gives the current offset in the file.
type StoredBytes = BufReader<Take<Stream>>;

enum MemberDecoder {
    Next(StoredBytes),
    Gzip(Box<GzDecoder<StoredBytes>>),
    Bzip2(BzDecoder<StoredBytes>),
    Xz(XzDecoder<StoredBytes>),
    Zstd(zstd::Decoder<'static, StoredBytes>),
}

/// Unpacks one member after another. Unlike the libraries' multi-member readers, it reports where each member ends, and
/// skips the zeros that `tar` and `dd` pad with.
struct Members {
    codec: Codec,
    state: Option<MemberDecoder>,
    text: u64,
    seams: Sender<Seam>,
}

impl Members {
    /// Advances from a finished member to the seam after it, or from a seam into the next member.
    fn step(&self, ended: MemberDecoder) -> io::Result<Option<MemberDecoder>> {
        Ok(Some(match ended {
            MemberDecoder::Gzip(member) => MemberDecoder::Next(member.into_inner()),
            MemberDecoder::Bzip2(member) => MemberDecoder::Next(member.into_inner()),
            MemberDecoder::Xz(member) => MemberDecoder::Next(member.into_inner()),
            MemberDecoder::Zstd(member) => MemberDecoder::Next(member.finish()),
            MemberDecoder::Next(stored) => return self.begin(stored),
        }))
    }

    fn begin(&self, mut stored: StoredBytes) -> io::Result<Option<MemberDecoder>> {
        while let zeros @ 1.. = stored.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
            stored.consume(zeros);
        }
        let place = u64::MAX - stored.get_ref().limit() - stored.buffer().len() as u64;
        // Only a job with checkpoints listens.
        let _ = self.seams.send(Seam { stored: place, text: self.text });
        Ok(Some(match self.codec {
            _ if stored.buffer().is_empty() => return Ok(None),
            Codec::Gzip => MemberDecoder::Gzip(Box::new(GzDecoder::new(stored))),
            Codec::Bzip2 => MemberDecoder::Bzip2(BzDecoder::new(stored)),
            Codec::Xz => MemberDecoder::Xz(XzDecoder::new(stored)),
            Codec::Zstd => {
                let mut member = zstd::Decoder::with_buffer(stored)?.single_frame();
                member.window_log_max(LONGEST_WINDOW)?;
                MemberDecoder::Zstd(member)
            }
        }))
    }
}

impl Read for Members {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.state {
            let length = match member {
                // Fill the buffer before `step` takes the state, so that an interrupted read can be retried.
                MemberDecoder::Next(stored) => stored.fill_buf().map(|_| 0),
                MemberDecoder::Gzip(member) => member.read(buffer),
                MemberDecoder::Bzip2(member) => member.read(buffer),
                MemberDecoder::Xz(member) => member.read(buffer),
                MemberDecoder::Zstd(member) => member.read(buffer),
            }?;
            if length > 0 || buffer.is_empty() {
                self.text += length as u64;
                return Ok(length);
            }
            self.state = self.state.take().map_or(Ok(None), |ended| self.step(ended))?;
        }
        Ok(0)
    }
}
