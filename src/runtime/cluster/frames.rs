//! Sends a stream of bytes as frames, which are encrypted if the cluster has a secret.
//!
//! ```text
//! without a secret:  length (u16, big-endian) | body
//! with a secret:     length + 16-byte tag     | body + 16-byte tag
//! ```
//!
//! With a secret, the length and the body are separate Noise messages, whose nonces count up from 0. The length is
//! authenticated too, because a tampered length would leave the reader waiting for bytes that never come. A body holds
//! at most 65,519 bytes.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::StatelessTransportState as Keys;

/// The size in bytes of the authentication tag that encryption adds to a message.
const TAG: usize = 16;

/// The longest body, by Noise's limit on a message.
const MAX_BODY: usize = u16::MAX as usize - TAG;

/// Both directions of a socket.
pub struct Connection {
    pub reader: FrameReader,
    pub writer: FrameWriter,
}

impl Connection {
    pub fn new(socket: TcpStream) -> Connection {
        let socket = Arc::new(socket);
        let reader = FrameReader {
            socket: BufReader::new(Shared(socket.clone())),
            seal: Seal::default(),
            sealed: Vec::new(),
            body: Vec::new(),
            taken: 0,
            frames: 0,
        };
        let writer =
            FrameWriter { socket, seal: Seal::default(), frame: Vec::new(), frames: 0, bytes: 0 };
        Connection { reader, writer }
    }

    /// Encrypts and authenticates every frame from here on.
    pub fn seal(&mut self, keys: Keys) {
        let keys = Some(Arc::new(keys));
        (self.reader.seal.keys, self.writer.seal.keys) = (keys.clone(), keys);
    }
}

/// One direction's cipher. Without keys, it passes bytes as they are.
#[derive(Default)]
struct Seal {
    keys: Option<Arc<Keys>>,
    nonce: u64,
}

impl Seal {
    fn overhead(&self) -> usize {
        if self.keys.is_some() { TAG } else { 0 }
    }

    fn next_nonce(&mut self) -> u64 {
        self.nonce += 1;
        self.nonce - 1
    }

    fn close(&mut self, plain: &[u8], sealed: &mut [u8]) -> io::Result<()> {
        match self.keys.clone() {
            Some(keys) => {
                keys.write_message(self.next_nonce(), plain, sealed).map_err(io::Error::other)?;
            }
            None => sealed.copy_from_slice(plain),
        }
        Ok(())
    }
}

/// Lets the reader share the writer's socket, without a second file descriptor.
struct Shared(Arc<TcpStream>);

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

pub struct FrameReader {
    socket: BufReader<Shared>,
    seal: Seal,
    sealed: Vec<u8>,
    body: Vec<u8>,
    /// How many bytes of `body` have been handed to the caller.
    taken: usize,
    /// The number of frames received so far.
    pub frames: u64,
}

impl FrameReader {
    pub fn set_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.socket.get_ref().0.set_read_timeout(timeout)
    }

    /// Reads the next frame and returns its body. Fails with `InvalidData` if authentication fails, and with
    /// `UnexpectedEof` if the connection closes in the middle of the frame.
    pub fn frame(&mut self) -> io::Result<&[u8]> {
        while let Err(error) = self.socket.fill_buf() {
            if error.kind() != ErrorKind::Interrupted {
                return Err(error);
            }
        }
        if self.socket.buffer().is_empty() {
            return Err(ErrorKind::ConnectionAborted.into());
        }
        self.part(2)?;
        self.part(u16::from_be_bytes([self.body[0], self.body[1]]).into())?;
        self.frames += 1;
        self.taken = self.body.len();
        Ok(&self.body)
    }

    fn part(&mut self, length: usize) -> io::Result<()> {
        // With room for the tag, the cipher needs no buffer of its own.
        self.body.resize(length + self.seal.overhead(), 0);
        let Some(keys) = self.seal.keys.clone() else {
            return self.socket.read_exact(&mut self.body);
        };
        self.sealed.resize(self.body.len(), 0);
        self.socket.read_exact(&mut self.sealed)?;
        let opened = keys.read_message(self.seal.next_nonce(), &self.sealed, &mut self.body);
        self.body.truncate(opened.map_err(|_| ErrorKind::InvalidData)?);
        Ok(())
    }

    /// Reads a value that [`FrameWriter::send`] wrote. Fails if its JSON is longer than `limit` bytes.
    pub fn receive<T: DeserializeOwned>(&mut self, limit: usize) -> io::Result<T> {
        let mut length = [0; 4];
        self.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > limit {
            return Err(ErrorKind::InvalidInput.into());
        }
        let mut json = vec![0; length];
        self.read_exact(&mut json)?;
        serde_json::from_slice(&json).map_err(|_| ErrorKind::InvalidInput.into())
    }
}

/// An empty frame ends the stream.
impl Read for FrameReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken == self.body.len() {
            self.frame()?;
            self.taken = 0;
        }
        let length = (&self.body[self.taken..]).read(buffer)?;
        self.taken += length;
        Ok(length)
    }
}

pub struct FrameWriter {
    pub socket: Arc<TcpStream>,
    seal: Seal,
    frame: Vec<u8>,
    /// The number of frames sent so far.
    pub frames: u64,
    pub bytes: u64,
}

impl FrameWriter {
    /// Sends as much of `bytes` as fits in one frame, and returns the number of bytes taken.
    pub fn frame(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (body, overhead) = (&bytes[..bytes.len().min(MAX_BODY)], self.seal.overhead());
        self.frame.resize(2 + body.len() + 2 * overhead, 0);
        let (first, second) = self.frame.split_at_mut(2 + overhead);
        self.seal.close(&(body.len() as u16).to_be_bytes(), first)?;
        self.seal.close(body, second)?;
        (&*self.socket).write_all(&self.frame)?;
        self.frames += 1;
        self.bytes += self.frame.len() as u64;
        Ok(body.len())
    }

    /// Writes a value as JSON after its length.
    pub fn send(&mut self, value: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_vec(value)?;
        let message = [&(json.len() as u32).to_be_bytes(), &json[..]].concat();
        message.chunks(MAX_BODY).try_for_each(|body| self.frame(body).map(drop))
    }
}

/// Describes a connection's error for a message of the form "lost PEER: CAUSE".
pub fn cause_of(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::InvalidData => {
            "a frame from it failed authentication, so it was changed, replayed, reordered or cut on its way; check the network, and restart every process"
        }
        ErrorKind::UnexpectedEof => "its connection closed, which cut a frame short",
        _ => "its connection closed",
    }
}
