//! PostgreSQL. A selected column takes the type of its values, and is widened when another comes.

use std::error::Error as _;
use std::time::Duration;

use ::postgres::config::{Host, SslMode};
use ::postgres::types::ToSql;
use ::postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::database::{Database, Dialect, Fault};
use super::table::{Kind, Line, Table, quoted_name};
use crate::model::Error;
use crate::net::socket::CONNECT_TIMEOUT;
use crate::net::tls::Tls;

static DIALECT: Dialect = Dialect {
    begin: "begin",
    columns: "select attname::text from pg_attribute where attrelid = to_regclass(quote_ident($1)) and attnum > 0 and not attisdropped order by attnum",
    has_number: "n in (select json_array_elements_text($1::text::json)::bigint)",
    times: ["\"at\"", "$1::text::timestamptz"],
    now: "clock_timestamp()",
    rows_read: "$3::text::bigint",
    type_of,
};

const KINDS: [Kind; 7] =
    [Kind::Text, Kind::Boolean, Kind::Integer, Kind::Float, Kind::Exact, Kind::Time, Kind::Json];
/// The longest name.
pub const NAME_BYTES: usize = 63;

fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Unknown | Kind::Text => "text",
        Kind::Boolean => "boolean",
        Kind::Integer => "bigint",
        Kind::Float => "double precision",
        Kind::Exact => "numeric",
        Kind::Time => "timestamp with time zone",
        Kind::Json => "jsonb",
    }
}

/// The kind that holds the values of both.
fn widened(a: Kind, b: Kind) -> Kind {
    match (a, b) {
        (Kind::Unknown, other) | (other, Kind::Unknown) => other,
        _ if a == b => a,
        (Kind::Float, Kind::Exact) | (Kind::Exact, Kind::Float) => Kind::Exact,
        _ => Kind::Text,
    }
}

impl From<::postgres::Error> for Fault {
    fn from(error: ::postgres::Error) -> Fault {
        let Some(answer) = error.as_db_error() else {
            let cause =
                error.source().map_or(error.to_string(), |source| format!("{error}: {source}"));
            return Fault { cause, is_passing: true };
        };
        // Lost connections, rollbacks, a server that is full or restarting, locks, a standby, and two jobs that make a table at once.
        let passing = ["08", "40", "533", "57", "55P03", "25006", "25P03", "23505"];
        Fault {
            cause: answer.message().to_owned(),
            is_passing: passing.iter().any(|start| answer.code().code().starts_with(start)),
        }
    }
}

/// Errors repeat nothing of the `address`.
pub fn config(address: &str) -> Result<Config, Error> {
    // Certificates are always checked, so these are `require`.
    let plain = address
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    let malformed = |_| {
        Error::usage(
            "--store takes postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=require, with any odd character of the password percent-encoded",
        )
    };
    let mut config: Config = plain.parse().map_err(malformed)?;
    let is_near = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    if !address.contains("sslmode=") && config.get_hosts().iter().all(is_near) {
        config.ssl_mode(SslMode::Disable);
    }
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    // A server that has vanished is noticed within a minute.
    config
        .connect_timeout(CONNECT_TIMEOUT)
        .keepalives_idle(Duration::from_secs(15))
        .tcp_user_timeout(Duration::from_secs(45));
    Ok(config)
}

pub fn connect(config: &Config) -> Result<Box<dyn Database>, Fault> {
    let tls = Tls::default()
        .config()
        .map_err(|error| Fault { cause: error.to_string(), is_passing: false })?;
    Ok(Box::new(config.connect(MakeRustlsConnect::new(tls))?))
}

/// PostgreSQL has no NUL in a text, and no 1e999.
fn storable((kind, text): &(Kind, String)) -> Option<String> {
    match kind {
        Kind::Unknown => None,
        Kind::Float => Some(text.replace("1e999", "Infinity")),
        Kind::Json if text.contains("\\u0000") => Some(
            text.split("\\\\")
                .map(|part| part.replace("\\u0000", "\\ufffd"))
                .collect::<Vec<_>>()
                .join("\\\\"),
        ),
        _ => Some(text.replace('\0', "\u{fffd}")),
    }
}

impl Database for Client {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn run(&mut self, statement: &str, values: &[Option<&str>]) -> Result<Vec<String>, Fault> {
        let values: Vec<&(dyn ToSql + Sync)> = values.iter().map(|value| value as _).collect();
        Ok(self
            .query(statement, &values)?
            .iter()
            .map(|row| row.try_get(0))
            .collect::<Result<_, _>>()?)
    }

    fn insert(&mut self, table: &Table, lines: &[&Line]) -> Result<(), Fault> {
        let name = quoted_name(&table.name);
        let types = self.run(
            &DIALECT.columns.replacen("attname::text", "format_type(atttypid, null)", 1),
            &[Some(&table.name)],
        )?;
        let mut casts = Vec::new();
        for (at, ((column, declared), found)) in table.columns.iter().zip(&types).enumerate() {
            let (column, mut kind) = (
                quoted_name(column),
                KINDS.into_iter().find(|&kind| type_of(kind) == found).unwrap_or(Kind::Text),
            );
            let wanted = lines.iter().fold(Kind::Unknown, |all, line| widened(all, line[at].0));
            if *declared == Kind::Unknown && ![Kind::Unknown, kind].contains(&wanted) {
                let is_empty = self
                    .run(&format!("select '' from {name} where {column} is not null limit 1"), &[])?
                    .is_empty();
                let new =
                    if is_empty && kind != Kind::Exact { wanted } else { widened(kind, wanted) };
                if std::mem::replace(&mut kind, new) != new {
                    self.batch_execute(&format!(
                        "alter table {name} alter {column} type {0} using {column}::text::{0}",
                        type_of(new)
                    ))?;
                }
            }
            casts.push(format!("unnest(${}::text[])::{}", at + 1, type_of(kind)));
        }
        let statement = self.prepare(&format!("insert into {name} select {}", casts.join(", ")))?;
        for lines in lines.chunks(10_000) {
            let columns: Vec<Vec<Option<String>>> = (0..casts.len())
                .map(|at| lines.iter().map(|line| storable(&line[at])).collect())
                .collect();
            self.execute(
                &statement,
                &columns.iter().map(|column| column as _).collect::<Vec<_>>(),
            )?;
        }
        Ok(())
    }
}
