//! What the connectors share that read from one server: connecting again, and keeping their place.

pub mod overlap;
pub mod protocol;
pub mod request;
pub mod run;
pub mod server;
pub mod source;
