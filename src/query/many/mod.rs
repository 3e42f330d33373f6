//! What lets many queries share the work on one block.

pub mod condition_index;
pub mod pooling;
pub mod roster;
pub mod variant;
pub mod view;
