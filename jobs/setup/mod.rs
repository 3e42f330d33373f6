//! Turns a job's options into the settings of its parts, and refuses options that do not fit together.
//!
//! [`settings`] calls the other files, each of which settles one topic.

pub(super) mod checks;
pub(super) mod connecting;
pub(super) mod context;
pub(super) mod deciding;
pub(super) mod emitting;
pub(super) mod folders;
pub(super) mod history;
pub(super) mod hosts;
pub(super) mod inputs;
pub(super) mod outputs;
pub(super) mod plan;
pub(super) mod reading;
pub(super) mod rerun;
pub(super) mod secrets;
pub(super) mod serving;
pub(super) mod settings;
pub(super) mod storing;
pub(super) mod timing;
pub(super) mod used_files;
pub(super) mod writing;
