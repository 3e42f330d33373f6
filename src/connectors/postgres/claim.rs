//! One job's claim to a table: an advisory lock, held by a transaction that is always open.
//!
//! A session-level lock would not work behind a pooler in transaction mode, which may run each transaction on a
//! different server connection. Instead, the message that ends one transaction also begins the next and takes the lock
//! again:
//!
//! ```text
//! commit; begin ...; select pg_advisory_xact_lock(KEY); savepoint work
//! ```
//!
//! So the pooler never takes the connection back, and closes it when the job dies.
//!
//! Between two writes, the transaction has no snapshot, no transaction id and no lock on a table. So it holds up
//! neither `VACUUM` nor `ALTER TABLE`.

use super::client::Client;
use crate::sink::store::database::Fault;

/// Begins a transaction. All settings are local to it, so none leaks to a pooler's other clients. The keepalives
/// release the claim of a machine that has vanished. The lock timeout keeps readers from queueing for long behind our
/// own waiting `ALTER TABLE`.
const BEGIN: &str = "begin isolation level read committed; \
    set local idle_in_transaction_session_timeout = 0; set local lock_timeout = '2s'; \
    set local tcp_keepalives_idle = 15; set local tcp_keepalives_interval = 10; set local tcp_keepalives_count = 3; \
    select set_config('transaction_timeout', '0', true) where current_setting('transaction_timeout', true) is not null";

/// The key of the lock.
pub struct Claim(i64);

impl Claim {
    /// Takes the claim, or fails with `Fault::Taken`. `table` is quoted and includes its schema. The table need not
    /// exist.
    pub fn new(client: &Client, table: &str) -> Result<Claim, Fault> {
        let key = (twox_hash::XxHash3_64::oneshot(format!("skystream {table}").as_bytes()) >> 1)
            .cast_signed();
        let attempt = format!("{BEGIN}; select pg_try_advisory_xact_lock({key})");
        // Take the lock twice. The first attempt may succeed by chance, between two transactions of the owner. The
        // owner is then queued for the lock, and gets it before the second attempt.
        for statements in [attempt.clone(), format!("commit; {attempt}")] {
            if client.script(&statements)?.as_deref() != Some("t") {
                return Err(Fault::Taken);
            }
        }
        client.script("savepoint work")?;
        Ok(Claim(key))
    }

    pub fn commit(&self, client: &Client) -> Result<(), Fault> {
        self.renew(client, "commit")
    }

    /// Rolls back to the savepoint, and starts a new transaction. An error aborts only the work after the savepoint, so
    /// the lock is still held.
    pub fn roll_back(&self, client: &Client) -> Result<(), Fault> {
        self.renew(client, "rollback to work; commit")
    }

    fn renew(&self, client: &Client, ending: &str) -> Result<(), Fault> {
        let lock = format!("select pg_advisory_xact_lock({})", self.0);
        client.script(&format!("{ending}; {BEGIN}; {lock}; savepoint work"))?;
        Ok(())
    }
}
