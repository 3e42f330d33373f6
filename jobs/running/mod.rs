//! Runs a job: opens its inputs and outputs, builds the dataflow, and feeds it.

pub mod columns;
pub(super) mod compare;
pub(super) mod dataflow;
pub(super) mod feeder;
pub(super) mod leader;
pub mod run;
pub mod stream;
pub(super) mod timekeeper;
pub(super) mod watchdog;
