//! `skystream._native`, the compiled part of the Python package: a thin layer over skystream's public Rust API.
//!
//! Users call the Python code in `python/skystream/`, which checks their arguments and then calls this module. If you
//! change a signature here, change it in `_native.pyi` too.

mod arrays;
mod calls;
mod jobs;
mod tables;
mod values;

/// The same allocator as the `skystream` command uses. The system's allocator returns the memory of each block of
/// rows to the kernel, so the next block pays for page faults again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::arrays::{array_rows, hypervolume, layers, mask};
    #[pymodule_export]
    use super::jobs::{Stream, compare, run, run_ranks};
    #[pymodule_export]
    use super::tables::{Parts, has_total_label, json_rows, table_rows};

    /// Runs the `skystream` command line with `arguments`, and returns its exit status.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| skystream::main_with(arguments))
    }
}
