//! Views of a job while it runs: the terminal's panel and the page.

pub mod panel;
pub mod server;
pub mod state;
pub mod views;
