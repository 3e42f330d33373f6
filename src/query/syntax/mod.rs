//! Parses the text of queries and expressions.

pub(super) mod calls;
pub(super) mod grammar;
pub(super) mod lets;
pub(super) mod parser;
pub(super) mod scanner;
