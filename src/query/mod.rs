//! The query language: from text to preferences and conditions, and from columns to scores.

pub mod condition;
pub mod field;
mod grammar;
pub mod preference;
pub mod preferences;
mod scanner;
pub mod schema;
pub mod scored;
