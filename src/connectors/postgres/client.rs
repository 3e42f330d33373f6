//! A blocking PostgreSQL connection. It uses no named prepared statements, which a pooler would have to keep track of.

use std::error::Error as _;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::sink::store::database::Fault;

/// How long a job that ends waits for the server to release its claim.
const PARTING: Duration = Duration::from_millis(500);

pub type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// A failed statement.
pub struct Failure {
    /// The SQLSTATE code, if the error came from the server.
    pub code: Option<SqlState>,
    pub cause: String,
}

impl Failure {
    /// Whether the SQLSTATE code starts with any of `classes`.
    pub fn is_of(&self, classes: &[&str]) -> bool {
        let is_among = |code: &SqlState| classes.iter().any(|class| code.code().starts_with(class));
        self.code.as_ref().is_some_and(is_among)
    }

    /// Whether the server is lost, full, restarting or a standby.
    fn is_lost(&self) -> bool {
        self.code.is_none() || self.is_of(&["08", "533", "57", "25006", "25P03", "25P04"])
    }

    /// Whether the transaction was rolled back, as after a deadlock, or a wait for a lock timed out.
    fn is_busy(&self) -> bool {
        self.is_of(&["40", "55P03"])
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Failure {
        let cause = match (error.as_db_error(), error.source()) {
            (Some(answer), _) => answer.message().to_owned(),
            (None, Some(source)) => format!("{error}: {source}"),
            (None, None) => error.to_string(),
        };
        Failure { code: error.code().cloned(), cause }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Fault {
        let advice = match failure.code {
            _ if failure.is_busy() => return Fault::Busy(failure.cause),
            _ if failure.is_lost() => return Fault::Lost(failure.cause),
            Some(SqlState::INSUFFICIENT_PRIVILEGE) => {
                "; run this job once as a role that may create and alter the tables, and grant this role select, insert, update and delete on the table and on skystream_tables"
            }
            _ => "",
        };
        Fault::Failed(failure.cause + advice)
    }
}

pub struct Client {
    inner: tokio_postgres::Client,
    runtime: Background,
    /// The time by which the server must answer. It is cleared once the table has been claimed.
    pub deadline: Option<Instant>,
}

/// A runtime that is dropped without waiting for its tasks, so that a hanging DNS look-up cannot block the job.
struct Background(Option<Runtime>);

impl Background {
    fn wait<T>(
        &self,
        deadline: Option<Instant>,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Failure> {
        let bounded = async {
            match deadline {
                Some(deadline) => tokio::time::timeout_at(deadline.into(), work).await.ok(),
                None => Some(work.await),
            }
        };
        let cause = "the server has not answered in time; check the host and the port, or raise connect_timeout";
        let outcome = self.0.as_ref().and_then(|runtime| runtime.block_on(bounded));
        Ok(outcome.ok_or_else(|| Failure { code: None, cause: cause.to_owned() })??)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Client {
    pub fn connect(
        config: &Config,
        tls: MakeRustlsConnect,
        deadline: Option<Instant>,
    ) -> Result<Client, Fault> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = Background(Some(runtime.map_err(|error| Fault::Failed(error.to_string()))?));
        let inner = runtime.wait(deadline, async {
            let (client, connection) = config.connect(tls).await?;
            tokio::spawn(connection);
            Ok(client)
        });
        let inner = inner.map_err(|failure| match failure.is_lost() {
            true => Fault::Lost(failure.cause),
            false => Fault::Failed(failure.cause),
        })?;
        Ok(Client { inner, runtime, deadline })
    }

    /// Sends statements in one message. Returns the first value of the last row that any of them gives.
    pub fn script(&self, statements: &str) -> Result<Option<String>, Failure> {
        let messages = self.runtime.wait(self.deadline, self.inner.simple_query(statements))?;
        Ok(messages.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok().flatten().map(str::to_owned),
            _ => None,
        }))
    }

    /// Runs a statement whose parameters and results are all texts.
    pub fn rows(
        &self,
        statement: &str,
        values: &[Option<&str>],
    ) -> Result<Vec<Vec<String>>, Failure> {
        let values =
            Vec::from_iter(values.iter().map(|value| -> Parameter { (value, Type::TEXT) }));
        let rows = self.runtime.wait(self.deadline, self.inner.query_typed(statement, &values))?;
        let texts = rows.iter().map(|row| (0..row.len()).map(|at| row.try_get(at)).collect());
        Ok(texts.collect::<Result<_, tokio_postgres::Error>>()?)
    }

    /// Runs a statement inside a savepoint, so that a refusal does not abort the transaction. Returns the refusal, if
    /// any. A lost connection or a lock conflict is still an error.
    pub fn attempt(
        &self,
        statement: &str,
        values: &[Parameter],
    ) -> Result<Option<Failure>, Failure> {
        self.script("savepoint attempt")?;
        match self.runtime.wait(self.deadline, self.inner.query_typed(statement, values)) {
            Ok(_) => self.script("release attempt").map(|_| None),
            Err(failure) if failure.is_lost() || failure.is_busy() => Err(failure),
            Err(failure) => {
                self.script("rollback to attempt; release attempt").map(|_| Some(failure))
            }
        }
    }
}

impl Drop for Client {
    /// Ends the open transaction, because a pooler would otherwise have to close its connection to the server.
    fn drop(&mut self) {
        self.deadline = Some(Instant::now() + PARTING);
        let _ = self.script("rollback");
    }
}
