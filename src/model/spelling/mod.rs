//! How people write numbers, units and dates.

pub mod cell;
mod columns;
pub mod conventions;
pub mod dates;
pub mod digits;
pub mod quantity;
pub mod repeated_hour;
pub mod time_spelling;
pub mod unit;
