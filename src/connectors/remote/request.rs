//! What a request over HTTP and a WebSocket's handshake share: credentials, redirects and refusals.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, LOCATION, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::protocol::Fault;
use super::server::Server;
use crate::net::address::Address;

const MAX_REDIRECTS: usize = 10;
const AGENT: &str = concat!("skystream/", env!("CARGO_PKG_VERSION"));

/// The status and headers of a response that is not a success, such as a redirect or an error.
pub type Other = (StatusCode, HeaderMap);

/// Calls `ask` on `address`, and follows redirects. Returns `None` for a 204. The user's headers and login are sent
/// only to the server's own origin, and a redirect from TLS to plain text is refused.
pub fn follow<T>(
    server: &Server,
    mut address: Address,
    ask: impl Fn(&Address, HeaderMap) -> Result<Result<T, Other>, Fault>,
) -> Result<Option<T>, Fault> {
    let own = &server.address;
    for _ in 0..=MAX_REDIRECTS {
        let is_own = server.is_at(&address);
        let mut headers = if is_own { server.headers.clone() } else { HeaderMap::new() };
        let login = address.login.as_ref().or(own.login.as_ref().filter(|_| is_own));
        let login =
            login.map(|(user, password)| BASE64_STANDARD.encode(format!("{user}:{password}")));
        if let Some(Ok(value)) = login.map(|login| format!("Basic {login}").try_into()) {
            headers.entry(AUTHORIZATION).or_insert(value);
        }
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        let (status, answer) = match ask(&address, headers)? {
            Ok(opened) => return Ok(Some(opened)),
            Err(other) => other,
        };
        let text = |name| answer.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        let advice = match status.as_u16() {
            204 => return Ok(None),
            301 | 302 | 303 | 307 | 308
                if let Some(mut next) = text(LOCATION).and_then(|to| address.join(to)) =>
            {
                let plain = if own.url.scheme().starts_with("ws") { "ws" } else { "http" };
                let scheme = format!("{plain}{}", if next.is_secure() { "s" } else { "" });
                if !["http", "https", "ws", "wss"].contains(&next.url.scheme())
                    || address.is_secure() && !next.is_secure()
                    || next.url.set_scheme(&scheme).is_err()
                {
                    return Err(Fault::refused(format!(
                        "the server redirects to {next}, which is less safe; if you trust that, name it yourself"
                    )));
                }
                address = next;
                continue;
            }
            408 | 425 | 429 | 500.. => {
                let asked = text(RETRY_AFTER).and_then(delay);
                return Err(Fault::Lost(format!("the server answers {status}"), asked));
            }
            401 | 403 => "check the user and password in the address, or the --header",
            200 => "it is no WebSocket, so use http:// or https://",
            _ => "check the address",
        };
        return Err(Fault::refused(format!("the server answers {status}; {advice}")));
    }
    Err(Fault::refused(format!(
        "the server redirects more than {MAX_REDIRECTS} times; check the address"
    )))
}

/// `Retry-After` is seconds, or a date.
fn delay(text: &str) -> Option<Duration> {
    let until = || {
        let then = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        then.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    text.trim().parse().ok().map(Duration::from_secs).or_else(until)
}
