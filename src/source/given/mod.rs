//! Rows that a program gives from memory, as a [`Table`](table::Table) or as JSON Lines.

pub mod blocks;
pub mod cells;
pub mod table;
