//! Running a dataflow: workers, the cluster's sockets, the wire format and checkpoints.

pub mod checkpoint;
pub mod cluster;
pub mod control;
pub mod launch;
pub mod wire;
