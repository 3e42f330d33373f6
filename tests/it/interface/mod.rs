//! The HTTP interface: `/queries/NAME`, `/changes` and `/health`. This file has the client.

mod access;
mod kills;
mod limits;
mod openapi;
mod queries;
mod random;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Running, Sandbox, free_address, wait_until};

const TOKEN: &str = "a-made-up-token";
const BEARER: (&str, &str) = ("authorization", "Bearer a-made-up-token");

/// A job with a server on loopback, and a token.
pub struct Served {
    pub job: Running,
    pub client: Client,
}

#[derive(Clone)]
pub struct Client {
    pub address: String,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Value,
}

/// The kind of an event, and its data.
type Event = (String, Value);

/// The events of `/changes` so far, and whether the stream has ended in good order.
#[derive(Clone, Default)]
pub struct Listener(Arc<Mutex<(Vec<Event>, bool)>>);

impl Served {
    /// Starts a job, and does not wait for it.
    pub fn spawn(sandbox: &Sandbox, line: &str, address: &str) -> Served {
        let mut command = sandbox.command(&format!("{line} --serve {address}"));
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let client = Client { address: address.to_owned(), agent: config.build().into() };
        Served { job: Running::new(command.env("SKYSTREAM_TOKEN", TOKEN)), client }
    }

    /// Waits until the job is healthy, or has ended.
    pub fn ready(mut self) -> Served {
        wait_until("the server", || {
            let health = self.client.try_ask("GET", "/health", &[], "");
            health.is_some_and(|own| own.status == 200 || own.error().contains("ended"))
                || self.job.has_ended()
        });
        self
    }

    #[track_caller]
    pub fn start(sandbox: &Sandbox, line: &str) -> Served {
        let mut served = Served::spawn(sandbox, line, &free_address()).ready();
        assert!(!served.job.has_ended(), "{}", served.job.stderr());
        served
    }
}

impl Client {
    fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Option<http::Response<ureq::Body>> {
        let mut request =
            http::Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let response = match body {
            "" => self.agent.run(request.body(()).unwrap()),
            _ => self.agent.run(request.body(body).unwrap()),
        };
        response.inspect_err(|error| eprintln!("{method} {path:.40}: {error}")).ok()
    }

    /// None if the server is not there, or goes away. A body that is no JSON becomes a string.
    pub fn try_ask(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Option<Answer> {
        let mut response = self.send(method, path, headers, body)?;
        let text = response.body_mut().with_config().read_to_string().ok()?;
        let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
        Some(Answer { status: response.status().as_u16(), body })
    }

    #[track_caller]
    pub fn ask(&self, method: &str, path: &str, body: &str) -> Answer {
        self.try_ask(method, path, &[BEARER], body).unwrap()
    }

    #[track_caller]
    pub fn put(&self, name: &str, query: &str) -> Answer {
        self.ask("PUT", &format!("/queries/{name}"), &json!({ "query": query }).to_string())
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> Answer {
        self.ask("GET", &format!("/queries/{name}"), "")
    }

    #[track_caller]
    pub fn delete(&self, name: &str) -> u16 {
        self.ask("DELETE", &format!("/queries/{name}"), "").status
    }

    /// Waits until the query has the rows with these `ids`.
    #[track_caller]
    pub fn shows(&self, name: &str, ids: &str) {
        wait_until(ids, || self.get(name).ids() == ids);
    }

    /// Opens a stream of changes, and waits for its first event.
    #[track_caller]
    pub fn listen(&self, path: &str) -> Listener {
        let response = self.send("GET", path, &[BEARER], "").unwrap();
        assert_eq!(response.status(), 200, "{:?}", response.into_body().read_to_string());
        let (listener, mut kind) = (Listener::default(), String::new());
        let heard = listener.0.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(response.into_body().into_reader()).lines() {
                let Ok(line) = line else { return };
                if let Some(own) = line.strip_prefix("event: ") {
                    kind = own.to_owned();
                } else if let Some(data) = line.strip_prefix("data: ") {
                    heard
                        .lock()
                        .unwrap()
                        .0
                        .push((kind.clone(), serde_json::from_str(data).unwrap()));
                }
            }
            heard.lock().unwrap().1 = true;
        });
        wait_until("the first event", || !listener.events().is_empty());
        listener
    }
}

impl Answer {
    pub fn error(&self) -> &str {
        self.body["error"].as_str().unwrap_or_default()
    }

    pub fn ids(&self) -> String {
        let rows = self.body["rows"].as_array().into_iter().flatten();
        Vec::from_iter(rows.map(|line| line["id"].as_str().unwrap())).join(" ")
    }

    #[track_caller]
    pub fn fails(self, status: u16, phrase: &str) {
        assert!(self.status == status && self.error().contains(phrase), "{self:?}");
    }
}

impl Listener {
    pub fn events(&self) -> Vec<(String, Value)> {
        self.0.lock().unwrap().0.clone()
    }

    pub fn await_end(&self) {
        wait_until("the end of the stream", || self.0.lock().unwrap().1);
    }

    /// The changes so far, as in `-a +b`.
    pub fn brief(&self) -> String {
        let events = self.events();
        let lines = events[1..].iter().flat_map(|(_, data)| data["changes"].as_array().unwrap());
        let brief = |line: &Value| ["op", "id"].map(|name| line[name].as_str().unwrap()).concat();
        Vec::from_iter(lines.map(brief)).join(" ")
    }

    /// The lines that a client holds after all events, without a count or a measure of nothing.
    pub fn replayed(&self) -> BTreeSet<String> {
        let (events, mut held) = (self.events(), std::collections::BTreeMap::new());
        assert!(events[0].0 == "result" && events[1..].iter().all(|(kind, _)| kind == "changes"));
        let all = events
            .iter()
            .map(|(kind, data)| &data[if kind == "result" { "rows" } else { "changes" }]);
        for line in all.flat_map(|lines| lines.as_array().unwrap()) {
            let mut line = line.as_object().unwrap().clone();
            let [op, ..] = ["op", "at", "why", "by"].map(|name| line.shift_remove(name));
            let name = ["query", "key", "id", "group", "n"]
                .map(|name| line.get(name).map(Value::to_string));
            match op.as_ref().and_then(Value::as_str) {
                Some("-") => {
                    assert!(held.remove(&name).is_some(), "{name:?} leaves without having entered")
                }
                Some(_) => {
                    assert!(held.insert(name.clone(), line).is_none(), "{name:?} enters twice")
                }
                None => _ = held.insert(name, line),
            }
        }
        filled(held.into_values().map(Value::Object)).into_iter().collect()
    }
}

/// The texts of those `lines` that are no count or measure of nothing.
fn filled(lines: impl IntoIterator<Item = Value>) -> Vec<String> {
    let is_filled = |line: &Value| line["count"] != 0 && line["size"] != 0;
    lines.into_iter().filter(is_filled).map(|line| line.to_string()).collect()
}
