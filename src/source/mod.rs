//! From bytes to batches of typed columns.
//!
//! One thread in a process opens the inputs and cuts them into [`block::Block`]s at record ends.
//! Any worker can then decode a block, by the [`format::Format`] of its input.

pub mod block;
pub mod csv;
pub mod cutting;
pub mod decoding;
pub mod delivery;
pub mod files;
pub mod format;
pub mod generate;
pub mod guard;
pub mod json;
pub mod layout;
pub mod lookup;
pub mod messaging;
pub mod position;
pub mod retention;
pub mod settings;
pub mod transport;
pub mod typed;
mod workbook;
