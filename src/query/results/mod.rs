//! What is computed from a finished result: selected values, orders, measures and comparisons.

pub mod comparison;
pub mod costs;
pub mod gauges;
pub mod measures;
pub mod near;
pub mod profile;
pub mod selected;
pub mod selection;
