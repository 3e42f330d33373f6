//! What is computed from a finished result: selected values, orders, measures and comparisons.

pub mod comparison;
pub mod measures;
pub mod selected;
pub mod selection;
