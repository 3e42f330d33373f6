//! Keeps input so that it can be read again: the journal for crashes, and the history for new queries.

pub mod entries;
pub mod history;
pub mod journal;
pub mod latest_rows;
pub mod refit;
