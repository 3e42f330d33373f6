//! What a server has sent, as an input.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use tempfile::{NamedTempFile, TempPath};

use crate::source::files::unpack::Stream;

/// A server's response. It acts as a file if it was downloaded whole, and otherwise as a pipe.
#[derive(Clone)]
pub struct Body {
    pub address: String,
    /// The page number, if the response has several pages.
    pub page: Option<usize>,
    file: Option<Arc<TempPath>>,
    stream: Arc<Mutex<Stream>>,
    fault: Arc<OnceLock<String>>,
}

impl Body {
    pub fn streamed(address: String, stream: Stream) -> Body {
        let stream = Arc::new(Mutex::new(stream));
        Body { address, page: None, file: None, stream, fault: Arc::default() }
    }

    pub fn fetched(address: String, mut stream: Stream) -> io::Result<Body> {
        let mut file = NamedTempFile::new()?;
        io::copy(&mut stream, &mut file)?;
        let file = Some(Arc::new(file.into_temp_path()));
        Ok(Body { file, ..Body::streamed(address, Box::new(io::empty())) })
    }

    pub fn name(&self) -> String {
        self.address.clone() + &self.page.map_or(String::new(), |page| format!(", page {page}"))
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_deref().map(|path| &**path)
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
        out.write_str(&self.name())
    }
}
