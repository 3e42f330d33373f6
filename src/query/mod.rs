//! The query language: from text to expressions and preferences, and from columns to scores.

pub mod demand;
pub mod expressions;
pub mod lookup;
pub mod many;
pub mod results;
pub mod schema;
pub mod scoring;
pub mod syntax;
