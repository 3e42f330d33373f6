//! Views of a job while it runs: the terminal's panel and the page.

mod panel;
mod scene;
mod server;

pub use panel::Panel;
pub use scene::Scene;
pub use server::Server;
