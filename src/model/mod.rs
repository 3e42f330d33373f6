//! The data that all stages share.

mod batch;
mod change;
mod clock;
mod counts;
mod decimal;
mod error;
mod row;
mod score;
mod score_table;
mod spelling;
mod text;
mod time_spelling;

pub use batch::*;
pub use change::*;
pub use clock::*;
pub use counts::*;
pub use decimal::*;
pub use error::*;
pub use row::*;
pub use score::*;
pub use score_table::*;
pub use spelling::*;
pub use text::*;
pub use time_spelling::*;
