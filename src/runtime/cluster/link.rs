//! The socket that timely is given. Timely panics when a socket fails, so this one never does.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use timely::communication::allocator::zero_copy::stream::Stream;

use crate::model::Error;
use crate::runtime::control::Control;

/// How long the peer's own account of its leaving may take to arrive.
const GRACE: Duration = Duration::from_secs(1);

/// The most bytes in one piece.
const PIECE: usize = 1 << 16;

/// Sends timely's bytes in pieces, each after its length, and an empty piece at the end. That tells
/// a peer that has finished from one that has died.
pub struct DataLink {
    socket: TcpStream,
    peer: String,
    control: Arc<Control>,
    sent: Arc<AtomicU64>,
    /// The bytes left of the piece being read.
    unread: usize,
}

impl DataLink {
    pub fn new(
        socket: TcpStream,
        peer: String,
        control: Arc<Control>,
        sent: Arc<AtomicU64>,
    ) -> Self {
        DataLink { socket, peer, control, sent, unread: 0 }
    }

    /// Ends the job, and keeps timely's thread from learning why.
    fn lose(&self) -> ! {
        self.control.wait(GRACE);
        self.control.end(Err(Error::cluster(format!("lost {}: its connection closed", self.peer))));
        loop {
            std::thread::park();
        }
    }
}

impl Read for DataLink {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread == 0 {
            let mut length = [0; 4];
            self.socket.read_exact(&mut length).unwrap_or_else(|_| self.lose());
            self.unread = u32::from_le_bytes(length) as usize;
        }
        let length = self.unread.min(buffer.len());
        self.socket.read_exact(&mut buffer[..length]).unwrap_or_else(|_| self.lose());
        self.unread -= length;
        Ok(length)
    }
}

impl Write for DataLink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE)];
        if !piece.is_empty() {
            let framed = [&(piece.len() as u32).to_le_bytes(), piece].concat();
            self.socket.write_all(&framed).unwrap_or_else(|_| self.lose());
            self.sent.fetch_add(framed.len() as u64, Ordering::Relaxed);
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for DataLink {
    fn try_clone(&self) -> io::Result<DataLink> {
        let socket = self.socket.try_clone()?;
        Ok(DataLink::new(socket, self.peer.clone(), self.control.clone(), self.sent.clone()))
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        // A peer that has gone needs no telling.
        let _ = (&self.socket).write_all(&[0; 4]).and_then(|()| self.socket.shutdown(how));
        Ok(())
    }
}
