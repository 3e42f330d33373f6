//! Gives each line to the calling program as a value.

use super::caller::Caller;
use super::describe::Describer;
use super::destination::Halt;
use super::entry::OutputLine;
use super::lines::line_value;
use super::results::Sink;

pub struct ValueSink(pub Caller);

impl Sink for ValueSink {
    fn write(&mut self, entry: &OutputLine, describer: &Describer) -> Result<(), Halt> {
        self.0.give(line_value(entry, describer));
        Ok(())
    }
}
