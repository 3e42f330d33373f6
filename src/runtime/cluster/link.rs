//! The socket that timely uses for a peer.
//!
//! Timely panics when a socket fails, so reads and writes here never return an error. On a failure they end the job
//! with a "lost process" error, and park timely's thread for good.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use timely::communication::allocator::zero_copy::stream::Stream;

use super::frames::{Connection, FrameReader, FrameWriter, cause_of};
use crate::model::Error;
use crate::runtime::control::Control;

/// How long to wait, after the data connection fails, for the peer's `Leaving` message with the real cause.
const GRACE: Duration = Duration::from_secs(1);

/// Counters of one data connection. The heartbeats use them to detect a frame that never arrives.
#[derive(Default)]
pub struct Traffic {
    pub bytes_sent: AtomicU64,
    pub frames_sent: AtomicU64,
    /// The number of the frame that the reader is waiting for, counted from 1. It is 0 between reads.
    pub awaited: AtomicU64,
}

/// Sends timely's bytes in frames, and an empty frame at the end. The empty frame lets the receiver distinguish a peer
/// that has finished from one that has died.
#[derive(Clone)]
pub struct DataLink {
    reader: Arc<Mutex<FrameReader>>,
    writer: Arc<Mutex<FrameWriter>>,
    peer: String,
    control: Arc<Control>,
    traffic: Arc<Traffic>,
}

impl DataLink {
    pub(super) fn new(
        Connection { reader, writer }: Connection,
        peer: String,
        control: Arc<Control>,
        traffic: Arc<Traffic>,
    ) -> Self {
        let (reader, writer) = (Arc::new(reader.into()), Arc::new(writer.into()));
        DataLink { reader, writer, peer, control, traffic }
    }

    /// Ends the job and parks the calling thread for good, so that timely never sees the error.
    fn lose(&self, error: &io::Error) -> ! {
        if error.kind() != ErrorKind::InvalidData {
            self.control.wait(GRACE);
        }
        self.control.end(Err(Error::cluster(format!("lost {}: {}", self.peer, cause_of(error)))));
        loop {
            std::thread::park();
        }
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Read for DataLink {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut reader = locked(&self.reader);
        self.traffic.awaited.store(reader.frames + 1, Relaxed);
        let length = reader.read(buffer).unwrap_or_else(|error| self.lose(&error));
        self.traffic.awaited.store(0, Relaxed);
        Ok(length)
    }
}

impl Write for DataLink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() {
            return Ok(0);
        }
        let mut writer = locked(&self.writer);
        let length = writer.frame(bytes).unwrap_or_else(|error| self.lose(&error));
        self.traffic.frames_sent.store(writer.frames, Relaxed);
        self.traffic.bytes_sent.store(writer.bytes, Relaxed);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for DataLink {
    fn try_clone(&self) -> io::Result<DataLink> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        locked(&self.writer).socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        let mut writer = locked(&self.writer);
        // Errors are ignored: a peer that has already gone does not need the end marker.
        let _ = writer.frame(&[]).and_then(|_| writer.socket.shutdown(how));
        self.traffic.frames_sent.store(writer.frames, Relaxed);
        Ok(())
    }
}
