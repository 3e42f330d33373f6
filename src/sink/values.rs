//! Gives each line to the calling program as a value.

use super::caller::Caller;
use super::describe::Describer;
use super::destination::Halt;
use super::entry::Entry;
use super::result_row::ResultRow;
use super::results::Sink;
use super::schema::ResultSchema;

pub struct ValueSink(pub Caller);

impl Sink for ValueSink {
    fn write(&mut self, entry: &Entry, describer: &Describer) -> Result<(), Halt> {
        let schema = ResultSchema::of(entry, &describer.settings);
        self.0.give(ResultRow { entry, describer }.object(&schema).into_owned());
        Ok(())
    }
}
