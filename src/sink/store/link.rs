//! A job's connection to its database, with reconnection and retries.
//!
//! ```text
//! fault      before the first success       afterwards
//! Busy       retry                          retry
//! Lost       fail                           reconnect and retry
//! Taken      retry for CLAIM_PATIENCE       retry
//! Failed     fail                           retry once
//! Refused    fail                           fail
//! ```
//!
//! A transaction may thus run more than once, even after a commit that got through.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::database::{Fault, Session};
use crate::model::{Error, inert, quoted};
use crate::net::pauses::Pauses;
use crate::sink::settings::{OutputSettings, Storage};

/// How often a quiet connection is checked.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// How long a new job waits for a claim. The claim of a job that was just killed takes a moment to end.
const CLAIM_PATIENCE: Duration = Duration::from_millis(700);

pub struct Link {
    storage: Storage,
    settings: Arc<OutputSettings>,
    session: Option<Box<dyn Session>>,
    /// Whether the table is known to be as the last write left it.
    is_known: bool,
    /// When the database last answered, if it ever has.
    answered: Option<Instant>,
    /// Set once the job is ending with an error, so that an outage is no longer waited out.
    pub is_given_up: Arc<AtomicBool>,
}

impl Link {
    pub fn new(storage: Storage, settings: Arc<OutputSettings>) -> Link {
        let is_given_up = Arc::default();
        Link { storage, settings, session: None, is_known: false, answered: None, is_given_up }
    }

    pub fn read<T>(
        &mut self,
        work: impl Fn(&mut dyn Session) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        self.insist(|session, _| work(session))
    }

    /// Does `work` in one transaction. `work` is told whether the table is as the last write left it.
    pub fn write(
        &mut self,
        mut work: impl FnMut(&mut dyn Session, bool) -> Result<(), Fault>,
    ) -> Result<(), Error> {
        self.insist(|session, is_known| session.begin().and_then(|()| work(session, is_known)))?;
        self.is_known = true;
        Ok(())
    }

    pub fn is_check_due(&self) -> bool {
        self.answered.is_some_and(|answered| answered.elapsed() >= CHECK_EVERY)
    }

    /// Checks an idle connection. Returns true, and drops the session, if the connection or its claim is lost or the
    /// table has been dropped.
    pub fn is_broken(&mut self) -> bool {
        let Some(session) = &mut self.session else { return false };
        let entry = session.names().entry.clone();
        let is_dropped = self.is_known && matches!(session.find(&entry), Ok(None));
        let is_intact = !is_dropped && session.is_intact();
        self.answered = Some(Instant::now());
        if !is_intact {
            (self.session, self.is_known) = (None, false);
            self.settings.health.set("store", false);
        }
        !is_intact
    }

    /// Gives up the claim.
    pub fn close(&mut self) {
        (self.session, self.answered) = (None, None);
    }

    /// Runs `work` and commits. Retries with pauses for as long as the fault may be temporary.
    fn insist<T>(
        &mut self,
        mut work: impl FnMut(&mut dyn Session, bool) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let (name, table) = (self.storage.database.name(), quoted(&self.storage.table));
        let started = Instant::now();
        let (mut pauses, has_begun) = (Pauses::default(), self.answered.is_some());
        // Retry `Fault::Failed` once: someone may have dropped or changed the table, or another job may be creating the
        // list just now.
        let mut may_retry = has_begun;
        loop {
            let fault = match self.attempt(&mut work) {
                Ok(value) => break Ok(value),
                Err(fault) => fault,
            };
            // Whether a commit got through is not known.
            self.is_known = false;
            self.session
                .take_if(|session| matches!(fault, Fault::Lost(_)) || session.roll_back().is_err());
            let taken = format!("another running job keeps the table {table}");
            let cause = match fault {
                Fault::Busy(cause) => cause,
                // A server that is unreachable at the start more likely means a wrong address than an outage.
                Fault::Lost(cause) if has_begun => cause,
                Fault::Failed(cause) if std::mem::take(&mut may_retry) => cause,
                // After an outage, this job's own lost connection may still hold the claim.
                Fault::Taken if has_begun || started.elapsed() < CLAIM_PATIENCE => taken,
                Fault::Taken => {
                    let advice = "stop that job, or choose another table with --table";
                    break Err(Error::usage(format!("{taken}; {advice}")).in_input(&name));
                }
                Fault::Refused(cause) => break Err(Error::usage(cause).in_input(&name)),
                Fault::Lost(cause) | Fault::Failed(cause) => {
                    let cause = inert(&cause);
                    break Err(Error::io(format!("cannot store the result in {name}: {cause}")));
                }
            };
            self.settings.health.set("store", false);
            if pauses.count == if has_begun { 2 } else { 4 } {
                tracing::warn!("waiting for {name}: {}", inert(&cause));
            }
            // Check for signals only at the start. Once the job runs, its watchdog ends a wait that outlasts a signal.
            let OutputSettings { signal, interrupt, .. } = &*self.settings;
            let is_signalled = || !has_begun && signal.load(Ordering::Relaxed) != 0;
            let is_given_up = || interrupt.is_raised() || self.is_given_up.load(Ordering::Relaxed);
            if !pauses.wait(None, || is_given_up() || is_signalled()) {
                break Err(Error::interrupted());
            }
        }
    }

    fn attempt<T>(
        &mut self,
        work: &mut impl FnMut(&mut dyn Session, bool) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let Storage { database, table, .. } = &self.storage;
        let session = self.session.take().map_or_else(|| database.connect(table), Ok)?;
        let session = self.session.insert(session);
        let value = work(&mut **session, self.is_known)?;
        session.commit()?;
        self.answered = Some(Instant::now());
        self.settings.health.set("store", true);
        Ok(value)
    }
}
