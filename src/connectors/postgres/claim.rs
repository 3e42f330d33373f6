//! One job's claim to a table: an advisory lock of a transaction that is always open.
//!
//! A pooler in transaction mode gives each transaction to any of its connections, so a lock of the session
//! would not do. Instead, the message that ends one transaction also begins the next and takes the lock
//! again. The pooler thus never takes the connection back, and closes it when the job dies.
//!
//! Between two writes the transaction has no snapshot, no transaction id and no lock on a table. So it
//! holds up neither `VACUUM` nor `ALTER TABLE`.

use super::client::Client;
use crate::sink::store::database::Fault;

/// Every setting ends with the transaction. The keepalives free the claim of a machine that has vanished.
/// The lock timeout keeps readers from queueing for long behind an `ALTER TABLE` that waits.
const BEGIN: &str = "begin isolation level read committed; \
    set local idle_in_transaction_session_timeout = 0; set local lock_timeout = '2s'; \
    set local tcp_keepalives_idle = 15; set local tcp_keepalives_interval = 10; set local tcp_keepalives_count = 3; \
    select set_config('transaction_timeout', '0', true) where current_setting('transaction_timeout', true) is not null";

/// The key of the lock.
pub struct Claim(i64);

impl Claim {
    /// `table` is quoted, and has its schema. It need not exist.
    pub fn new(client: &Client, table: &str) -> Result<Claim, Fault> {
        let key = (twox_hash::XxHash3_64::oneshot(format!("skystream {table}").as_bytes()) >> 1)
            .cast_signed();
        let attempt = format!("{BEGIN}; select pg_try_advisory_xact_lock({key})");
        // The first attempt may fall between two transactions of the owner. The owner is then waiting
        // for the lock, and has it before the second attempt.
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

    /// An error has aborted only what came after the savepoint, so the lock is still held.
    pub fn roll_back(&self, client: &Client) -> Result<(), Fault> {
        self.renew(client, "rollback to work; commit")
    }

    fn renew(&self, client: &Client, ending: &str) -> Result<(), Fault> {
        let lock = format!("select pg_advisory_xact_lock({})", self.0);
        client.script(&format!("{ending}; {BEGIN}; {lock}; savepoint work"))?;
        Ok(())
    }
}
