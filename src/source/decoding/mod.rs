//! What the text formats share when a worker turns a block into the columns that the job reads.

pub(super) mod cells;
pub mod columns;
pub mod derived;
pub(super) mod floats;
pub mod members;
pub(super) mod table;
