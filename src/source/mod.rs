//! From bytes to batches of typed columns.
//!
//! One thread in a process opens the inputs and cuts them into [`block::Block`]s at record ends.
//! Any worker can then decode a block, by the [`format::Format`] of its input.

pub mod block;
pub mod body;
mod cells;
mod census;
pub mod columns;
mod conventions;
pub mod csv;
mod cutter;
pub mod delivery;
pub mod derived;
pub mod digests;
mod disorder;
pub mod entries;
pub mod events;
mod fence;
mod floats;
mod follow;
pub mod format;
pub mod generate;
pub mod guard;
pub mod history;
pub mod hive;
pub mod input;
pub mod join;
pub mod journal;
pub mod json;
pub mod latest_rows;
pub mod layout;
pub mod members;
mod messages;
mod opening;
mod pace;
pub mod partition;
mod pieces;
pub mod position;
pub mod reader;
pub mod refit;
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
