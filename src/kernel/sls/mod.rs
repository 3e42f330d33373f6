//! SLS, the stream lattice skyline of Rudenko and Endres.

pub mod btg;
pub mod domain;
pub mod keyed;
