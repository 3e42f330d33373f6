//! What the connectors share to turn the messages of a server into blocks.

pub mod body;
pub mod digests;
pub(super) mod messages;
pub mod partition;
