//! A URL. It is shown without its user, password and query, any of which may be a secret.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::model::{Error, inert};

#[derive(Clone)]
pub struct Address {
    /// The URL without its user and password, which are in `login`.
    pub url: Url,
    pub login: Option<(String, String)>,
    /// All that follows the host and the port, as it was written.
    pub rest: String,
}

/// The scheme of `text`, if it is a URL. The scheme may contain a colon, as in `jdbc:postgresql`.
pub fn scheme_of(text: &str) -> Option<&str> {
    let is_part = |next: char| next.is_ascii_alphanumeric() || "+-:".contains(next);
    text.split_once("://")
        .map(|(scheme, _)| scheme)
        .filter(|scheme| scheme.len() > 1 && scheme.chars().all(is_part))
}

pub fn decoded(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().into_owned()
}

impl Address {
    pub fn parse(text: &str) -> Result<Address, Error> {
        let (scheme, after) = text.split_once("://").unwrap_or_default();
        let url = Url::parse(text).ok().filter(|_| !text.contains(char::is_control));
        let address = url.and_then(Address::of).ok_or_else(|| {
            Error::usage(format!(
                "an address is {scheme}://[USER:PASSWORD@]HOST[:PORT]/…; in a password, write / as %2F, ? as %3F and # as %23"
            ))
        })?;
        let rest = after.find(['/', '?', '#']).map_or("", |start| &after[start..]);
        Ok(Address { rest: rest.to_owned(), ..address })
    }

    fn of(mut url: Url) -> Option<Address> {
        let login = (!url.username().is_empty() || url.password().is_some())
            .then(|| (decoded(url.username()), decoded(url.password().unwrap_or_default())));
        url.set_username("").and_then(|()| url.set_password(None)).ok()?;
        url.set_fragment(None);
        Some(Address { rest: url[Position::BeforePath..].to_owned(), url, login })
    }

    /// Whether the scheme uses TLS. Such schemes end in an extra `s`, as `https`, `wss` and `mqtts` do.
    pub fn is_secure(&self) -> bool {
        self.url.scheme().ends_with('s') && self.url.scheme() != "ws"
    }

    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.url.port_or_known_default().unwrap_or_default()
    }

    /// The scheme, the host and the port.
    pub fn origin(&self) -> &str {
        &self.url[..Position::BeforePath]
    }

    pub fn path(&self) -> &str {
        self.rest.split('?').next().unwrap_or_default()
    }

    /// Whether the path may hold the end of a password that has a slash in it.
    pub fn has_private_path(&self) -> bool {
        self.rest.contains('@')
    }

    /// Where a redirect or a link to `location` leads.
    pub fn join(&self, location: &str) -> Option<Address> {
        Address::of(self.url.join(location).ok()?)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let path = if self.has_private_path() { "" } else { self.path() };
        out.write_str(&inert(&[self.origin(), path].concat()))
    }
}
