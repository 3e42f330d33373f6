//! From bytes to batches of typed columns.
//!
//! One thread in a process opens the inputs and cuts them into [`block::Block`]s at record ends.
//! Any worker can then decode a block, by the [`format::Format`] of its input.

pub mod block;
mod body;
mod cells;
pub mod columns;
mod conventions;
pub mod csv;
mod cutter;
pub mod delivery;
pub mod derived;
mod disorder;
mod envelope;
mod fence;
mod floats;
mod follow;
pub mod format;
pub mod generate;
pub mod guard;
pub mod hive;
pub mod input;
pub mod join;
pub mod journal;
pub mod json;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod layout;
pub mod members;
mod messages;
mod opening;
mod pace;
mod partition;
mod pieces;
pub mod position;
pub mod reader;
pub mod remote;
pub mod settings;
pub mod side_table;
mod stored;
pub mod transport;
pub mod typed;

mod table;
mod text;
pub mod totals;
mod unpack;
mod workbook;
