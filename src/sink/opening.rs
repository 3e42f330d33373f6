//! Opens the sinks that a job's settings ask for.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::destination::Written;
use super::keeper::KeptRows;
use super::parquet::ParquetSink;
use super::print::{Printed, Printer};
use super::results::{Sink, SinkState};
use super::settings::OutputSettings;
use super::store::Store;
use super::values::ValueSink;
use crate::model::Error;

/// Each sink's checkpoint state, by the sink's role, such as `output` or `store`. Checkpoints store these names, so
/// they must not change.
pub type SinkStates = BTreeMap<String, SinkState>;

/// Each sink with its role.
pub type Sinks = Vec<(&'static str, Box<dyn Sink>)>;

/// The role of the sink that writes to `-o` or standard output.
pub const OUTPUT: &str = "output";
const STORE: &str = "store";
const VALUES: &str = "values";

/// The output comes first in the list, so that its reader never waits for a database.
pub fn open_sinks(settings: &Arc<OutputSettings>, mut states: SinkStates) -> Result<Sinks, Error> {
    let mut sinks = Sinks::new();
    // Open the store first: if the job is refused its table, it must not have created an output file.
    if let Some(storage) = &settings.storage {
        let state = states.remove(STORE).unwrap_or_default();
        sinks.push((STORE, Box::new(Store::open(storage, settings, &state)?)));
    }
    if let Some(caller) = settings.target.caller().filter(|caller| caller.wants_values()) {
        sinks.insert(0, (VALUES, Box::new(ValueSink(caller.clone()))));
        // The program wants no text. A printer is still needed if there is an undo log, because the printer keeps that
        // log.
        if settings.undo_log.is_none() {
            return Ok(sinks);
        }
    }
    let state = states.remove(OUTPUT).unwrap_or_default();
    let output: Box<dyn Sink> = match &settings.target {
        _ if let Some(keeper) = &settings.keeper => Box::new(KeptRows(keeper.clone(), Vec::new())),
        target if target.has_extension("parquet") => Box::new(ParquetSink::open(target)?),
        _ => Box::new(Printer::new(settings.clone(), state.read()?)?),
    };
    sinks.insert(0, (OUTPUT, output));
    Ok(sinks)
}

/// Builds the output's state from the separate fields in which older checkpoint formats store it.
pub fn earlier_output(written: Written, columns: Option<Vec<String>>) -> (String, SinkState) {
    (OUTPUT.to_owned(), SinkState::new(&Printed { written, columns }))
}
