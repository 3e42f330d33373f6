//! From a job's options to its server.

use super::secrets::{TOKEN, secret};
use super::settings::Settings;
use crate::jobs::description::job::Job;
use crate::model::{Error, require};
use crate::runtime::context::Supply;
use crate::server::{Server, Shared, Token};

/// The token that clients must show, if there is one. It fails if `--accept-queries` lacks anything that it needs.
pub fn checked_token(job: &Job, settings: &Settings) -> Result<Option<Token>, Error> {
    let (accepts, supply) = (job.accepts_queries(), settings.context.supply);
    if job.output.serve.is_none() {
        let advice =
            "--accept-queries takes queries over HTTP, so it goes with --serve, as in --serve 8080";
        return require(!accepts || supply == Supply::Pushed, advice).map(|()| None);
    }
    let token = secret(TOKEN)?;
    let example = "as in export SKYSTREAM_TOKEN=$(openssl rand -hex 32)";
    // An empty variable is likelier a slip in a script than a wish for an open server.
    let is_set = ["SKYSTREAM_TOKEN", "SKYSTREAM_TOKEN_FILE"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    require(
        token.is_some() || !is_set,
        format!(
            "SKYSTREAM_TOKEN or SKYSTREAM_TOKEN_FILE is set but empty; give a token, {example}, or unset it"
        ),
    )?;
    require(
        token.is_some() || !accepts,
        format!(
            "--accept-queries needs a token, so that strangers cannot change queries; set SKYSTREAM_TOKEN, {example}, or name a file that holds it in SKYSTREAM_TOKEN_FILE"
        ),
    )?;
    require(
        !accepts || supply != Supply::Finished,
        "--accept-queries is for a job that goes on, and this one would end with its files; add --follow, or give the queries with --queries",
    )?;
    let token = token.as_deref().map(|token| token.trim().trim_start_matches('\u{feff}'));
    require(
        token.is_none_or(|token| {
            !token.is_empty() && token.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        }),
        "the token of SKYSTREAM_TOKEN must fit into a header; use one line of ASCII letters, digits and signs",
    )?;
    Ok(token.map(Token::new))
}

/// Starts the server of `--serve`, if the job has one.
pub fn start(
    job: &Job,
    settings: &Settings,
    token: Option<Token>,
) -> Result<Option<Server>, Error> {
    let Some((address, board)) = job.output.serve.as_deref().zip(settings.board.clone()) else {
        return Ok(None);
    };
    let editor = settings.editor.clone().filter(|_| job.accepts_queries());
    let shared = Shared::new(board, editor, settings.output.health.clone());
    Server::start(&with_host(address), token, shared).map(Some)
}

/// A port alone means loopback.
fn with_host(address: &str) -> String {
    let port = address.trim_start_matches(':').parse::<u16>();
    port.map_or(address.to_owned(), |port| format!("127.0.0.1:{port}"))
}
