//! The query language: from text to expressions and preferences, and from columns to scores.

mod arithmetic;
mod calls;
mod compare;
pub mod demand;
pub mod entities;
mod evaluate;
pub mod expression;
pub mod field;
mod function;
mod grammar;
pub mod key;
mod lets;
pub mod lists;
pub mod lookup;
mod observe;
mod parser;
pub mod preference;
pub mod preferences;
pub mod probability;
mod replacing;
mod scanner;
pub mod schema;
pub mod scored;
pub mod selection;
pub mod times;
pub mod typed;
pub mod units;
