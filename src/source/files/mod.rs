//! Files and pipes as a source: opening, unpacking, following and resuming them.

pub(super) mod disorder;
pub(super) mod follow;
pub mod hive;
pub mod input;
pub(super) mod pace;
pub(super) mod pieces;
pub mod reader;
pub(super) mod stored;
pub(super) mod unpack;
