//! Parsed expressions, and their evaluation a column at a time.

pub(super) mod arithmetic;
pub(super) mod compare;
pub mod evaluate;
pub mod expression;
pub mod field;
pub mod function;
pub mod lists;
pub mod pattern;
pub mod units;
