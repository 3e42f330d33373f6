//! SLS, the stream lattice skyline of Rudenko and Endres.
//!
//! It applies when every preference has only a few classes and no row ever leaves. All combinations of classes then
//! fit into an array, and a row is tested with one look-up, however large the skyline is.

pub mod btg;
pub mod domain;
pub mod keyed;
