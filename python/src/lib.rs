//! The compiled part of the Python package: a thin layer over skystream's public library.

mod arrays;
mod calls;
mod jobs;
mod tables;
mod values;

/// As in the command: the system's allocator would fault each block's memory in again.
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

    /// Runs the command, and returns its exit status.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| skystream::main_with(arguments))
    }
}
