//! Views of a job while it runs: the terminal's panel and the page.

mod changes;
pub mod document;
mod page_data;
pub mod panel;
pub mod snapshot;
pub mod state;
pub mod views;
mod what_if;
