//! Running a dataflow: workers, the cluster's sockets and the wire format.

pub mod cluster;
pub mod context;
pub mod control;
pub mod edits;
pub mod history;
pub mod launch;
mod live_clock;
pub mod messages;
pub mod overload;
pub mod queries;
pub mod sequencer;
pub mod stops;

pub mod wire;
