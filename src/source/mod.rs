//! From bytes to scored rows.
//!
//! One thread in a process opens the inputs and cuts them into [`block::Block`]s at record ends.
//! Any worker can then turn a block into a [`batch::Batch`] of scores.

pub mod batch;
pub mod block;
mod csv;
mod cutter;
mod follow;
pub mod generate;
pub mod input;
pub mod json;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod layout;
mod pace;
pub mod reader;

pub mod schema;
mod table;
