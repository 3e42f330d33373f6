//! JSON Lines, JSON documents and Twitter recordings.

pub mod bluesky;
pub mod document;
pub mod events;
mod format;
pub mod layout;
mod paths;
pub mod records;
mod rows;
pub mod survey;
mod template;
pub mod text;
mod tweets;
