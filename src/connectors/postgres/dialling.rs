//! Tries the servers of an address in turn, each with and without TLS as `sslmode` says.

use std::time::Instant;

use rand::seq::SliceRandom;
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::client::Client;
use super::files;
use super::parameters::{Parameters, Server, default_host};
use crate::net::tls::{Checks, Tls};
use crate::sink::store::database::Fault;

pub fn connect(parameters: &Parameters) -> Result<Client, Fault> {
    let (mut servers, mut causes, mut may_pass) =
        (Vec::from_iter(&parameters.servers), Vec::new(), false);
    if parameters.is_shuffled {
        servers.shuffle(&mut rand::rng());
    }
    for server in servers {
        let deadline = parameters.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let is_socket = server.host.starts_with('/') && server.ip.is_none();
        for &mode in if is_socket { &[SslMode::Disable] } else { parameters.modes } {
            let cause = match attempt(parameters, server, mode, deadline) {
                Ok(client) => return Ok(client),
                Err(Fault::Lost(cause) | Fault::Busy(cause)) => {
                    may_pass = true;
                    cause
                }
                Err(Fault::Failed(cause)) => cause,
                Err(other) => return Err(other),
            };
            if !causes.contains(&cause) {
                causes.push(cause);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
        }
    }
    let cause = with_advice(causes.join("; then: "));
    Err(if may_pass { Fault::Lost(cause) } else { Fault::Failed(cause) })
}

fn attempt(
    parameters: &Parameters,
    server: &Server,
    mode: SslMode,
    deadline: Option<Instant>,
) -> Result<Client, Fault> {
    let mut config = parameters.config.clone();
    config.host(&server.host).port(server.port).ssl_mode(mode);
    server.ip.map(|ip| config.hostaddr(ip));
    if let (None, Some(path)) = (config.get_password(), &parameters.password_file) {
        let host = if server.host == default_host() { "localhost" } else { &server.host };
        let (database, user) =
            (config.get_dbname().unwrap_or_default(), config.get_user().unwrap_or_default());
        let found = files::password(path, [host, &server.port.to_string(), database, user]);
        found.map(|password| config.password(password));
    }
    let unused = Tls { checks: Checks::Nothing, ..Tls::default() };
    let tls = if mode == SslMode::Disable { &unused } else { &parameters.tls };
    let mut tls = tls.config().map_err(|error| Fault::Failed(error.to_string()))?;
    if config.get_ssl_negotiation() == SslNegotiation::Direct {
        tls.alpn_protocols = vec![b"postgresql".to_vec()];
    }
    Client::connect(&config, MakeRustlsConnect::new(tls), deadline)
}

fn with_advice(cause: String) -> String {
    let advice = if cause.contains("not valid for name") {
        "use a host name that the certificate has, or sslmode=verify-ca with sslrootcert"
    } else if cause.contains("invalid peer certificate") {
        "if you trust the certificate's issuer, name a file with it in sslrootcert or SSL_CERT_FILE"
    } else if cause.contains("client certificate") {
        "give one with sslcert and sslkey"
    } else if cause.contains("alert") {
        "if the server wants a client certificate, give one that it trusts with sslcert and sslkey"
    } else if cause.contains("does not support TLS") {
        "turn TLS on in the server, or change sslmode or PGSSLMODE"
    } else if cause.contains("password") {
        "check the user, and the password in the address, PGPASSWORD or ~/.pgpass"
    } else if cause.contains("error connecting") {
        "check the host and the port, and that the server is running"
    } else {
        return cause;
    };
    format!("{cause}; {advice}")
}
