//! Access control for every request, and the headers and error format that every response shares.
//!
//! `/health` and `/metrics` are open to all. Any other request passes three checks:
//!
//! 1. The `Host` header names this server, unless the request uses a bearer token (403).
//! 2. The request has the token, if the job has one (401).
//! 3. A request that changes something has no `Origin` header, so no web page has sent it (403).

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::body::{HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::connections::Seat;
use super::shared::Failure;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

/// The paths that skip all checks. They reveal no row and no query's name, and a monitor may use any host name.
const OPEN_PATHS: [&str; 2] = ["/health", "/metrics"];

/// The SHA-256 hash of the access token. Comparing hashes in constant time does not even reveal the token's length.
pub struct Token([u8; 32]);

impl Token {
    pub fn new(text: &str) -> Token {
        Token(Sha256::digest(text).into())
    }

    fn matches(&self, shown: &[u8]) -> bool {
        Sha256::digest(shown)[..].ct_eq(&self.0).into()
    }
}

pub struct Access {
    pub token: Option<Token>,
    /// The host that `--serve` names.
    pub own_name: Box<str>,
}

/// The token in the `Authorization` header, and whether its scheme is `Bearer`. With `Basic`, the password is the token
/// and the user name is ignored.
fn credentials(headers: &HeaderMap) -> Option<(Vec<u8>, bool)> {
    let (scheme, text) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some((text.trim().into(), true));
    }
    if !scheme.eq_ignore_ascii_case("basic") {
        return None;
    }
    let login = BASE64_STANDARD.decode(text.trim()).ok()?;
    let colon = login.iter().position(|&byte| byte == b':')?;
    Some((login[colon + 1..].to_vec(), false))
}

impl Access {
    /// Fails if the request must be refused. Otherwise returns whether the request has the correct token.
    fn check(&self, request: &Request) -> Result<bool, Failure> {
        let (headers, forbid) =
            (request.headers(), |cause: &str| Err((StatusCode::FORBIDDEN, cause.to_owned())));
        let (shown, is_bearer) = credentials(headers).unzip();
        let has_token =
            self.token.as_ref().zip(shown).is_some_and(|(token, shown)| token.matches(&shown));
        if OPEN_PATHS.contains(&request.uri().path()) {
            return Ok(has_token);
        }
        // Checking the host stops DNS rebinding, in which a foreign page points its own name at this address. Such a
        // page cannot know the token, so a request that bears one may use any name.
        let is_program = self.token.is_some() && is_bearer == Some(true);
        if !is_program && !self.is_own_host(headers) {
            return forbid(
                "unknown host: use localhost, an IP address, or the name given to --serve; or send the token as a bearer",
            );
        }
        if self.token.is_some() && !has_token {
            let advice = "this needs the job's token; send it as `Authorization: Bearer TOKEN`, or in a browser as the password";
            return Err((StatusCode::UNAUTHORIZED, advice.to_owned()));
        }
        // A browser adds the saved password to a request from any web page. The `Origin` header gives such a request
        // away.
        if !request.method().is_safe() && headers.contains_key(header::ORIGIN) {
            return forbid(
                "a web page must not change queries; send the request from a program, without an Origin header",
            );
        }
        Ok(has_token)
    }

    fn is_own_host(&self, headers: &HeaderMap) -> bool {
        let authority = headers
            .get(header::HOST)
            .and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
        authority.as_ref().map(Authority::host).is_some_and(|host| {
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || ["localhost", &self.own_name].iter().any(|name| host.eq_ignore_ascii_case(name))
        })
    }
}

pub async fn guard(
    State(access): State<Arc<Access>>,
    Extension(seat): Extension<Arc<Seat>>,
    request: Request,
    next: Next,
) -> Response {
    let checked = access.check(&request);
    let mut stays_open = matches!(checked, Ok(true)) && seat.reserve();
    let has_body = !request.body().is_end_stream();
    let mut response = match checked {
        Ok(_) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    if !response.status().is_success() {
        // The rest of a refused body may be unread, so no other request can follow it.
        stays_open &= !has_body;
        response = as_json(response).await;
    }
    let (status, text) = (response.status(), HeaderValue::from_static);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, text(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, text("nosniff"));
    headers.insert(header::CACHE_CONTROL, text("no-store"));
    if !stays_open {
        headers.insert(header::CONNECTION, text("close"));
    }
    if status == StatusCode::UNAUTHORIZED {
        // This header makes a browser prompt for the password.
        headers.insert(header::WWW_AUTHENTICATE, text("Basic realm=\"skystream\""));
    }
    response
}

/// Rewrites an error response as `{"error": message}`. The router's own errors have no body, so they get a message
/// here.
async fn as_json(error: Response) -> Response {
    let (mut head, body) = error.into_parts();
    let text = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let message = match head.status {
        _ if !text.is_empty() => String::from_utf8_lossy(&text),
        StatusCode::METHOD_NOT_ALLOWED => {
            "this route does not take this method; PUT and DELETE go to /queries/NAME, in a job with --accept-queries".into()
        }
        _ => "there is no such route; in a query's name, write / as %2F".into(),
    };
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Response::from_parts(head, serde_json::json!({ "error": message }).to_string().into())
}
