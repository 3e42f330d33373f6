//! A stream of bytes as frames, each its length and then its body.
//!
//! With keys, both parts are Noise messages, whose nonces count up from 0. The length is sealed
//! too, or a changed one would leave the reader waiting for bytes that never come.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::StatelessTransportState as Keys;

/// What sealing adds to a message.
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

/// Reads a socket that the writer has too, without a second descriptor.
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
    /// How much of the body has been read.
    taken: usize,
    /// How many frames have come.
    pub frames: u64,
}

impl FrameReader {
    pub fn set_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.socket.get_ref().0.set_read_timeout(timeout)
    }

    /// The next frame's body. One that fails authentication is `InvalidData`, and one that ends
    /// early is `UnexpectedEof`.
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

    /// Reads what [`FrameWriter::send`] wrote, unless that is longer than `limit`.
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
    /// How much has been sent.
    pub frames: u64,
    pub bytes: u64,
}

impl FrameWriter {
    /// Sends as much of `bytes` as one frame holds, and returns how much that is.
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

/// What an error of a connection says of the peer at its other end.
pub fn cause_of(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::InvalidData => {
            "a frame from it failed authentication, so it was changed, replayed, reordered or cut on its way; check the network, and restart every process"
        }
        ErrorKind::UnexpectedEof => "its connection closed, which cut a frame short",
        _ => "its connection closed",
    }
}
