//! JSON Lines, JSON documents and Twitter recordings.

pub mod document;
mod format;
pub mod layout;
mod paths;
mod rows;
pub mod survey;
mod template;
mod tweets;
