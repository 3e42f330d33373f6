//! Kafka as an input. Each message is one record: JSON, or a line under `--columns`.
//!
//! Offsets live in the checkpoint, so that they and the state agree. A consumer group only hears of them.

pub mod client;
mod group;
mod read;
mod run;

pub use group::ConsumerGroup;
pub use read::read;
