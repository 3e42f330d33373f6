//! Finds the layout of a text from its start, and cuts the text into blocks of whole records.

pub(super) mod census;
pub(super) mod conventions;
pub(super) mod cutter;
pub mod events;
pub(super) mod fence;
pub(super) mod opening;
pub(super) mod text;
pub mod totals;
