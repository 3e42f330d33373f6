//! Gives each line to the calling program as a value.

use super::caller::Caller;
use super::describe::Describer;
use super::destination::Halt;
use super::entry::Entry;
use super::result_row::ResultRow;
use super::results::Sink;
use super::schema::{ResultSchema, Role};
use crate::model::Datum;

pub struct ValueSink(pub Caller);

impl Sink for ValueSink {
    fn write(&mut self, entry: &Entry, describer: &Describer) -> Result<(), Halt> {
        let (line, schema) =
            (ResultRow { entry, describer }, ResultSchema::of(entry, &describer.settings));
        let field = |&role: &Role| Some((role.name().into(), line.get(role)?.into_owned()));
        self.0.give(Datum::Object(schema.roles.iter().filter_map(field).collect()));
        Ok(())
    }
}
