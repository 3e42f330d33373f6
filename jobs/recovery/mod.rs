//! Goes on from what a job has stored: resuming a checkpoint, rebuilding a changed job, and replaying history.

pub(super) mod fingerprint;
pub(super) mod old_job;
pub(super) mod rebuild;
pub(super) mod replay;
pub(super) mod resume;
