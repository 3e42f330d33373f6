//! `/queries/NAME`: reads, sets and removes one query.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::oneshot;

use super::shared::{Failure, Shared, aside, check_name, json, unavailable, unknown};
use crate::model::{Datum, Error, JsonObject};
use crate::runtime::edits::{Edit, Edited, MAX_TEXTS, QueryTexts, Refusal};
use crate::sink::entry::Label;
use crate::sink::lines::write_array;
use crate::writer::board::{Board, Directory, Posting};

/// How long a client has to send the body of its request.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn read(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
) -> Result<Response, Failure> {
    let directory = shared.readable(Some(&name)).await?;
    describe(shared, directory, name).await
}

pub async fn put(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Failure> {
    let texts = read_texts(&headers, body).await?;
    let (Edited { has_replaced, .. }, directory) = edit(&shared, &name, Some(texts)).await?;
    let status = if has_replaced { StatusCode::OK } else { StatusCode::CREATED };
    Ok((status, describe(shared, directory, name).await?).into_response())
}

pub async fn delete(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
) -> Result<StatusCode, Failure> {
    edit(&shared, &name, None).await.map(|_| StatusCode::NO_CONTENT)
}

async fn read_texts(headers: &HeaderMap, body: Body) -> Result<QueryTexts, Failure> {
    let too_large = || {
        (StatusCode::PAYLOAD_TOO_LARGE, "a body has at most 256 KB; use a shorter query".to_owned())
    };
    let length =
        headers.get(header::CONTENT_LENGTH).and_then(|text| text.to_str().ok()?.parse().ok());
    if length.is_some_and(|length: u64| length > MAX_TEXTS as u64) {
        return Err(too_large());
    }
    let too_slow =
        |_| (StatusCode::REQUEST_TIMEOUT, "the body has not come within 10 seconds".to_owned());
    let bytes =
        tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, MAX_TEXTS)).await.map_err(too_slow)?;
    let bytes = bytes.map_err(|_| too_large())?;
    // PowerShell and Notepad begin a file with a byte order mark.
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    // Parse as a map first, because serde would also accept a JSON array for a struct.
    let object = serde_json::from_slice::<serde_json::Map<_, _>>(text);
    object.and_then(|_| serde_json::from_slice(text)).map_err(|error| {
        let example = r#"{"query": "price min", "where": "stars >= 4"}"#;
        (
            StatusCode::BAD_REQUEST,
            format!("the body is not a query: {error}; send JSON such as {example}"),
        )
    })
}

/// Asks the job to set a query, or to remove it if `texts` is `None`, and waits until the edit is in effect.
async fn edit(
    shared: &Shared,
    name: &str,
    texts: Option<QueryTexts>,
) -> Result<(Edited, Arc<Directory>), Failure> {
    check_name(name)?;
    let (sender, answered) = oneshot::channel();
    let answer = Box::new(move |answer| _ = sender.send(answer));
    if let Some(editor) = &shared.editor
        && !shared.board.now().has_ended
    {
        editor.send(Edit { name: name.into(), texts, answer });
    } else {
        drop(answer);
    }
    let edited =
        answered.await.map_err(|_| unavailable("the job has ended"))?.map_err(|refusal| {
            match refusal {
                Refusal::Unknown => unknown(),
                Refusal::Listed => (StatusCode::CONFLICT, refusal.into_error(name).to_string()),
                Refusal::Bad(error) => (StatusCode::BAD_REQUEST, error.to_string()),
            }
        })?;
    Ok((edited, shared.in_effect(edited.version, Some(name)).await?))
}

async fn describe(
    shared: Arc<Shared>,
    directory: Arc<Directory>,
    name: String,
) -> Result<Response, Failure> {
    let body = aside(move || body(&shared.board, &name, directory.get(&name))).await?;
    body.map(json).map_err(|error| (StatusCode::CONFLICT, error.to_string()))
}

/// The JSON that describes a query and its result. `posting` is `None` if another client removed the query just after
/// this client set it.
fn body(board: &Board, name: &str, posting: Option<&Posting>) -> Result<Vec<u8>, Error> {
    let (mut body, named) = (Vec::new(), posting.and_then(|posting| posting.named.as_ref()));
    let mut object = JsonObject::new(&mut body);
    let text = |text: Option<&str>| Datum::filled(text.unwrap_or_default().to_owned().into());
    object.text("name", name);
    object.value("query", &text(named.map(|named| &*named.query)));
    object.value("where", &text(named.and_then(|named| named.condition.as_deref())));
    object.value("having", &text(named.and_then(|named| named.having.as_deref())));
    let is_stopped = posting.is_none_or(|posting| posting.result.is_none());
    object.literal("stopped", is_stopped);
    if is_stopped && let Some(cause) = named.and_then(|named| named.cause.get()) {
        object.text("cause", cause);
    }
    if board.lacks_result.is_none() {
        let reading = board.read(posting.map_or(&[], std::slice::from_ref));
        object.value("at", &reading.at.as_ref().map(Label::datum).unwrap_or_default());
        write_array(&reading.into_json_lines()?, object.member("rows"));
    }
    object.close();
    Ok(body)
}
