//! The queries of a job that has many: where they come from, and how they change while the job runs.

pub(super) mod pools;
pub(super) mod query_file;
pub(super) mod query_lines;
pub(super) mod query_list;
pub(super) mod query_sources;
