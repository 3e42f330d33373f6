//! The outputs of a job: text, Parquet, database tables, pictures and the live page.
//!
//! The writer talks to `output::Outputs`, which passes each `entry::OutputLine` to every `results::Sink`. `schema` says
//! which fields a line has, and `result_row` gives their values.

pub mod audience;
pub mod caller;
pub mod channel;
pub mod columns;
pub mod compared;
pub mod describe;
pub mod destination;
pub mod entry;
pub mod file;
mod keeper;
pub mod kept;
pub mod kinds;
pub mod lines;
pub mod live;
mod merits;
pub mod opening;
pub mod output;
mod parquet;
pub mod plot;
mod print;
pub mod rejects;
mod result_row;
pub mod results;
mod schema;
pub mod settings;
pub mod shortlist;
pub mod store;
pub mod summary;

mod undo;
mod values;
mod written;
