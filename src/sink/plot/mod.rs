//! Pictures of a result.

pub mod axis;
mod canvas;
pub mod chart;
pub mod curve;
mod panel;
pub mod scale;
pub mod svg;
mod ticks;
