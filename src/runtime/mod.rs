//! Running a dataflow: workers, the cluster's sockets and the wire format.

pub mod cluster;
pub mod control;
pub mod launch;
pub mod wire;
