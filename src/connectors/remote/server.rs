//! A server's address, headers and TLS settings, as the user has given them.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::protocol::Fault;
use crate::connectors::connector::Options;
use crate::model::{Error, inert, require};
use crate::net::address::Address;
use crate::net::secrets::{blank_out, tokens};
use crate::net::socket::Socket;
use crate::net::tls::Tls;

#[derive(Clone)]
pub struct Server {
    pub address: Address,
    pub headers: HeaderMap,
    tls: Tls,
    /// The texts to hide in messages: the password, and anything in the query, a header or `--send` that may be a
    /// token.
    secrets: Vec<String>,
    /// After this much silence, the connection counts as lost.
    pub patience: Duration,
}

impl Server {
    pub fn new(address: &str, options: &Options) -> Result<Server, Error> {
        let (address, mut headers) = (Address::parse(address)?, HeaderMap::new());
        for line in &options.headers {
            let header = |(name, value): (&str, &str)| -> Option<(HeaderName, HeaderValue)> {
                name.trim().parse().ok().zip(value.trim().parse().ok())
            };
            let malformed =
                || Error::usage("--header takes 'Name: value', or @FILE with such lines");
            let (name, value) = line.split_once(':').and_then(header).ok_or_else(malformed)?;
            headers.append(name, value);
        }
        let tls = Tls { identity: options.identity.clone(), ..Tls::default() };
        if tls.identity.is_some() {
            let advice = format!("--cert needs TLS; use {}s://", address.url.scheme());
            require(address.is_secure(), advice)?;
            tls.config().map_err(|error| Error::io(error.to_string()))?;
        }
        let pairs = address.url.query_pairs().filter(|(name, _)| name != "cursor");
        let values = Vec::from_iter(pairs.map(|(_, value)| value.into_owned()));
        let given = values.iter().chain(&options.headers).chain(&options.send);
        let password = address.login.clone().map(|(_, password)| password);
        let password = password.filter(|password| password.len() > 3);
        let secrets = given.flat_map(|text| tokens(text)).chain(password).collect();
        Ok(Server { address, headers, tls, secrets, patience: options.patience })
    }

    /// Makes a text from the server safe to show: hides any secret that it repeats, and neutralises control characters.
    pub fn quote(&self, said: &str) -> String {
        inert(&blank_out(said, self.secrets.iter()))
    }

    /// Whether `other` may be given the server's credentials: it has the same origin, or only upgrades port 80 to TLS
    /// on port 443.
    pub fn is_at(&self, other: &Address) -> bool {
        let own = &self.address;
        let is_upgraded = (own.port(), other.port()) == (80, 443) && other.is_secure();
        other.host() == own.host()
            && (is_upgraded || (other.port(), other.is_secure()) == (own.port(), own.is_secure()))
    }

    /// Connects to `address`, which may come from a redirect or a link. Only the server's own origin gets the client
    /// certificate.
    pub fn connect(&self, address: &Address) -> Result<Socket, Fault> {
        let tls = if self.is_at(address) { &self.tls } else { &Tls::default() };
        Socket::connect(address, tls, self.patience).map_err(Fault::lost)
    }
}
