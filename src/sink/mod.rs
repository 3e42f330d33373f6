//! From results to what people and programs read.

pub mod caller;
pub mod describe;
pub mod destination;
pub mod entry;
pub mod file;
#[cfg(feature = "kafka")]
mod kafka;
pub mod live;
pub mod output;
mod plot;
mod print;
pub mod rejects;
pub mod settings;
pub mod shortlist;
pub mod summary;

mod undo;
mod written;
