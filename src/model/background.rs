//! Slow work on a value, such as writing a checkpoint or running SQL, which its owner need not wait for.

use std::thread::JoinHandle;

use super::error::{Error, ErrorKind};

/// A value that is either at hand, or with a thread that works on it. A failed piece of work loses the value.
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

    /// The value, unless work on it is under way and the caller does not wait. It fails if that work has failed.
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

/// The work must not outlast its owner, who holds the lock or the claim that allows it.
impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.thread.take().map(JoinHandle::join);
    }
}
