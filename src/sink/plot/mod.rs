//! Pictures of a result.

mod axis;
mod canvas;
pub mod chart;
mod panel;
mod scale;
pub mod svg;
mod ticks;
