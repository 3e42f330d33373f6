//! The files beside the input, such as the tables of `--lookup`, which process 0 reads and watches.

pub(super) mod lookups;
pub(super) mod side_tables;
pub(super) mod table_archive;
