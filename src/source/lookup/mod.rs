//! `--lookup`: a table in memory, and its join with the rows of a block.

pub mod join;
pub mod side_table;
