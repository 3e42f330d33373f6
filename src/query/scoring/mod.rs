//! Gives each row of a batch its time, keys and scores.

pub mod copying;
pub mod entities;
pub mod key;
pub(super) mod observe;
pub mod preference;
pub mod preferences;
pub mod probability;
pub mod replacing;
pub mod scored;
pub mod spellings;
pub mod times;
