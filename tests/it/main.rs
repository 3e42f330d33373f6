//! The integration tests, in one binary so that they link once.

mod acting;
mod advice;
mod bundled;
mod checkpoints;
mod clocks;
mod cluster;
mod containers;
mod csv;
mod debezium;
mod doubted_values;
mod doubts;
mod expressions;
mod folders;
mod fuzz;
mod growth;
mod imports;
mod json;
#[cfg(feature = "kafka")]
mod kafka;
mod kernels;
mod keys;
mod library;
mod live;
mod lookups;
mod measures;
mod operators;
mod oracle;
mod output;
mod parquet;
mod peers;
mod plot;
mod printed;
mod properties;
mod queries;
mod query;
mod remote;
mod results;
mod safety;
mod scenario;
mod serve;
mod servers;
#[cfg(target_os = "linux")]
mod services;
mod spellings;
mod standing;
mod store;
mod subscribers;
mod support;
mod tables;
mod time;
#[cfg(target_os = "linux")]
mod torture;
mod typed;
mod unattended;
mod uncertain;
mod usage;
