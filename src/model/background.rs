//! Slow work on a value, such as writing a checkpoint or running SQL, which its owner need not wait for.

use std::thread::JoinHandle;

use super::error::{Error, ErrorKind};

/// A value that is either available, or held by a thread that works on it. If the work fails, the value is lost.
pub struct Background<T> {
    /// The name of the thread.
    name: &'static str,
    value: Option<T>,
    thread: Option<JoinHandle<Result<T, Error>>>,
}

impl<T: Send + 'static> Background<T> {
    pub fn new(name: &'static str, value: T) -> Background<T> {
        Background { name, value: Some(value), thread: None }
    }

    /// The value, or `None` if the thread is still working and the caller does not wait. Returns the error of failed
    /// work once, and `None` from then on.
    pub fn idle(&mut self, waits: bool) -> Result<Option<&mut T>, Error> {
        if let Some(thread) = self.thread.take_if(|thread| waits || thread.is_finished()) {
            let cause = || format!("the {} thread panicked; this is a bug in skystream", self.name);
            self.value = Some(thread.join().map_err(|_| Error::new(ErrorKind::Bug, cause()))??);
        }
        Ok(self.value.as_mut())
    }

    /// Begins some `work`, after waiting for the work before it.
    pub fn start(
        &mut self,
        work: impl FnOnce(&mut T) -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Error> {
        self.idle(true)?;
        let Some(mut value) = self.value.take() else { return Ok(()) };
        let builder = std::thread::Builder::new().name(self.name.to_owned());
        let thread = builder.spawn(move || work(&mut value).map(|()| value));
        self.thread =
            Some(thread.map_err(|error| Error::io(format!("cannot start a thread: {error}")))?);
        Ok(())
    }
}

/// Waits for the thread. The work must not outlast the owner, who holds the lock or the claim that allows it.
impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.thread.take().map(JoinHandle::join);
    }
}
