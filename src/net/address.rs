//! A URL. It is shown without its user, password and query, any of which may be a secret.

use std::fmt;

use percent_encoding::percent_decode_str;

use crate::model::{Error, inert};

#[derive(Clone)]
pub struct Address {
    /// In lower case.
    pub scheme: String,
    pub login: Option<(String, String)>,
    pub host: String,
    port: Option<u16>,
    /// All that follows the host and the port, as it was written.
    pub rest: String,
}

/// The scheme of `text`, if it is a URL.
pub fn scheme_of(text: &str) -> Option<&str> {
    let is_part = |next: char| next.is_ascii_alphanumeric() || "+-".contains(next);
    text.split_once("://")
        .map(|(scheme, _)| scheme)
        .filter(|scheme| scheme.len() > 1 && scheme.chars().all(is_part))
}

impl Address {
    pub fn parse(text: &str) -> Result<Address, Error> {
        let scheme = scheme_of(text).unwrap_or_default();
        let malformed = || {
            Error::usage(format!(
                "an address is {scheme}://[USER:PASSWORD@]HOST[:PORT]/…; in a password, write / as %2F, ? as %3F and # as %23"
            ))
        };
        let after = text.get(scheme.len() + 3..).ok_or_else(malformed)?;
        let (authority, rest) = after.split_at(after.find(['/', '?', '#']).unwrap_or(after.len()));
        let (login, place) = authority
            .rsplit_once('@')
            .map_or((None, authority), |(login, place)| (Some(login), place));
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| malformed())?)),
            None => (place, None),
        };
        if host.is_empty() || text.contains(char::is_control) || host.contains(' ') {
            return Err(malformed());
        }
        Ok(Address {
            scheme: scheme.to_lowercase(),
            login: login.map(|(user, password)| (decoded(user), decoded(password))),
            host: host.to_lowercase(),
            port,
            rest: rest.to_owned(),
        })
    }

    pub fn is_secure(&self) -> bool {
        ["https", "wss", "mqtts"].contains(&&*self.scheme)
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(match &*self.scheme {
            "mqtt" => 1883,
            "mqtts" => 8883,
            _ if self.is_secure() => 443,
            _ => 80,
        })
    }

    /// The scheme, the host and the port.
    pub fn origin(&self) -> String {
        format!(
            "{}://{}{}",
            self.scheme,
            self.host,
            self.port.map_or(String::new(), |port| format!(":{port}"))
        )
    }

    pub fn path(&self) -> &str {
        self.rest.split('?').next().unwrap_or_default()
    }

    /// What a request names.
    pub fn url(&self) -> String {
        const UNSAFE: &percent_encoding::AsciiSet =
            &percent_encoding::CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
        let rest = self.rest.split('#').next().unwrap_or_default();
        let slash = if rest.starts_with('/') { "" } else { "/" };
        format!("{}{slash}{}", self.origin(), percent_encoding::utf8_percent_encode(rest, UNSAFE))
    }

    /// Where a redirect to `location` leads.
    pub fn join(&self, location: &str) -> Option<Address> {
        let folder = self.path().rsplit_once('/').unwrap_or_default().0;
        let whole = match location {
            _ if scheme_of(location).is_some() => location.to_owned(),
            _ if location.starts_with("//") => format!("{}:{location}", self.scheme),
            _ if location.starts_with('/') => self.origin() + location,
            _ if location.starts_with('?') => self.origin() + self.path() + location,
            _ => format!("{}{folder}/{location}", self.origin()),
        };
        Address::parse(&whole).ok()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        // What precedes an @ may be the end of a password with a slash in it.
        out.write_str(&inert(
            &(self.origin() + if self.rest.contains('@') { "" } else { self.path() }),
        ))
    }
}
