//! What a server has sent, as an input.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use tempfile::NamedTempFile;

use super::unpack::Stream;

/// It is a file if it has been fetched whole, and else like a pipe.
#[derive(Clone)]
pub struct Body {
    pub name: String,
    file: Option<Arc<NamedTempFile>>,
    stream: Arc<Mutex<Stream>>,
    fault: Arc<OnceLock<String>>,
}

impl Body {
    pub fn streamed(name: String, stream: Stream) -> Body {
        Body { name, file: None, stream: Arc::new(Mutex::new(stream)), fault: Arc::default() }
    }

    pub fn fetched(name: String, mut stream: Stream) -> io::Result<Body> {
        let mut file = NamedTempFile::new()?;
        io::copy(&mut stream, &mut file)?;
        Ok(Body { file: Some(Arc::new(file)), ..Body::streamed(name, Box::new(io::empty())) })
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_deref().map(NamedTempFile::path)
    }

    /// Why its connection broke off, if it did.
    pub fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream
            .lock()
            .map_or(Ok(0), |mut stream| stream.read(buffer))
            .inspect_err(|error| _ = self.fault.set(error.to_string()))
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Body) -> bool {
        Arc::ptr_eq(&self.stream, &other.stream)
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)
    }
}
