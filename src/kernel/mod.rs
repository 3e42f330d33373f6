//! The algorithms, on plain memory: no I/O and no timely.
//!
//! Two families share [`index`]. *Filters* ([`lattice`], [`front`], [`sieve`]) see every row and
//! drop those that cannot matter. The [`tracker`] holds the survivors of one key and says what
//! changed in its result.

pub mod band;
pub mod change;
pub mod dsg;
pub mod front;
pub mod groups;
pub mod index;
pub mod lattice;
pub mod layers;
pub mod lobby;
pub mod peel;
pub mod points;
pub mod ranker;
pub mod score;
pub mod score_table;
pub mod shield;
pub mod sieve;
pub mod stratum;
pub mod tracker;
pub mod vectors;
pub mod view;
pub mod witness;

/// A moment on a job's clock: nanoseconds since 1970, or a row number where rows are the clock.
pub type Tick = i128;

/// The expiry of a row outside any window.
pub const NEVER: Tick = Tick::MAX;

/// What the kernels need to know of a row. Clones should be cheap.
pub trait Ranked: Clone {
    /// The row's place in the input. No two live rows share one.
    fn n(&self) -> u64;
    /// Its scores, laid out by the query's [`score::Shape`].
    fn scores(&self) -> &[score::Score];
    /// The first tick at which it is no longer live.
    fn expires(&self) -> Tick;
    /// The memory that it holds, in bytes.
    fn size(&self) -> usize;
}
