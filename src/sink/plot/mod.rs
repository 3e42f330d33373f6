//! Pictures of a result.

pub mod chart;
mod scale;
pub mod svg;
