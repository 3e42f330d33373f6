//! JSON Lines and JSON documents, of plain records or of a known shape.

pub mod bluesky;
pub mod debezium;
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
