//! Shared code for connectors that read from one server: reconnecting, and saving the position to resume from.

pub mod overlap;
pub mod protocol;
pub mod request;
pub mod run;
pub mod server;
pub mod source;
