//! Holds `docs/openapi.json` to the server: each route and each status that it lists occurs, with its schema.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Answer, BEARER, Served};
use crate::support::{Sandbox, repository, wait_until};

/// The routes that only the page uses.
const OF_THE_PAGE: [&str; 5] = ["/", "/page.css", "/page.js", "/events", "/alive"];

struct Description {
    root: Value,
    /// Each path, method and status that has yet to occur.
    unseen: BTreeSet<[String; 3]>,
}

impl Description {
    fn read() -> Description {
        let root: Value = serde_json::from_str(include_str!("../../../docs/openapi.json")).unwrap();
        let mut unseen = BTreeSet::new();
        for (path, methods) in root["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let statuses = operation["responses"].as_object().into_iter().flatten();
                let statuses = statuses.filter(|(status, _)| *status != "default");
                unseen
                    .extend(statuses.map(|(status, _)| [path, method, status].map(String::clone)));
            }
        }
        Description { root, unseen }
    }

    fn resolved<'a>(&'a self, part: &'a Value) -> &'a Value {
        part["$ref"].as_str().map_or(part, |target| self.root.pointer(&target[1..]).unwrap())
    }

    /// Checks a `value` against the part of JSON Schema that the file uses. An object has only the listed members.
    fn check(&self, schema: &Value, value: &Value) {
        let schema = self.resolved(schema);
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) => {
                if number.is_f64() {
                    "number"
                } else {
                    "integer"
                }
            }
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        let kinds = schema["type"].as_array().cloned().unwrap_or(vec![schema["type"].clone()]);
        assert!(kinds.contains(&json!(kind)), "{value} is no {schema}");
        for name in schema["required"].as_array().into_iter().flatten() {
            assert!(value.get(name.as_str().unwrap()).is_some(), "{value} lacks {name}");
        }
        for (name, member) in
            value.as_object().filter(|_| schema["properties"].is_object()).into_iter().flatten()
        {
            self.check(
                schema["properties"].get(name).unwrap_or_else(|| panic!("{name} is not described")),
                member,
            );
        }
        let items = value.as_array().filter(|_| schema["items"].is_object());
        items.into_iter().flatten().for_each(|item| self.check(&schema["items"], item));
    }

    #[track_caller]
    fn meet(&mut self, method: &str, path: &str, answer: Answer) {
        let (method, status) = (method.to_lowercase(), answer.status.to_string());
        let response = self.root["paths"][path][&method]["responses"].get(&status);
        let response =
            self.resolved(response.unwrap_or_else(|| panic!("{method} {path}: {answer:?}")));
        if let Some(content) = response["content"].get("application/json") {
            self.check(&content["schema"], &answer.body);
        }
        self.unseen.remove(&[path.to_owned(), method, status]);
    }
}

#[test]
fn the_description_and_the_server_agree() {
    let (mut description, sandbox) =
        (Description::read(), Sandbox::with("q.csv", "name,query\nlisted,b min\n"));
    let sources = ["mod", "page"]
        .map(|name| std::fs::read_to_string(repository(&format!("src/server/{name}.rs"))).unwrap());
    let routes = sources.iter().flat_map(|source| source.split(".route(\"").skip(1));
    let described = description.root["paths"].as_object().unwrap().keys().cloned();
    assert_eq!(
        BTreeSet::from_iter(routes.map(|rest| rest.split('"').next().unwrap().to_owned())),
        BTreeSet::from_iter(described.chain(OF_THE_PAGE.map(String::from)))
    );

    let job =
        "layers --accept-queries --queries q.csv --window-rows 9 --by k --parents --keep-serving";
    let Served { mut job, client } = Served::start(&sandbox, job);
    let tumbling = Served::start(&sandbox, "skyline --accept-queries --time t --tumble 1m");
    job.send("id,k,a,b\nx,u,1,oops\ny,u,2,2\n");
    let (good, large) = (r#"{"query": "a min", "where": "a > 0"}"#, "x".repeat(300_000));
    let request = &description.root["paths"]["/queries/{name}"]["put"]["requestBody"];
    description.check(
        &request["content"]["application/json"]["schema"],
        &serde_json::from_str(good).unwrap(),
    );
    client.ask("PUT", "/queries/early", good);
    client.shows("early", "x y");
    let listener = client.listen("/changes");
    job.send("z,u,0.5,1\n");
    wait_until("a change", || listener.events().len() > 1);
    for (kind, data) in listener.events() {
        description
            .check(&description.root["components"]["schemas"][format!("{kind}Event")], &data);
    }
    description.meet("GET", "/changes", Answer { status: 200, body: Value::Null });
    wait_until("a snapshot", || client.ask("GET", "/result?query=early", "").ids().contains('z'));

    let (name, long) = ("/queries/{name}", format!("/queries/{}", "n".repeat(2000)));
    let mut ask = |client: &super::Client, route: &str, method: &str, path: &str, body: &str| {
        description.meet(method, route, client.ask(method, path, body));
        let origin = [BEARER, ("origin", "null")];
        for headers in [&[][..], &origin].into_iter().take(if method == "GET" { 1 } else { 2 }) {
            description.meet(method, route, client.try_ask(method, path, headers, body).unwrap());
        }
    };
    for (method, body) in [
        ("PUT", good),
        ("PUT", good),
        ("PUT", "{}"),
        ("PUT", &large),
        ("GET", ""),
        ("DELETE", ""),
        ("DELETE", ""),
        ("GET", ""),
    ] {
        ask(&client, name, method, "/queries/ann", body);
    }
    for (method, body) in [("PUT", good), ("GET", ""), ("DELETE", "")] {
        ask(&client, name, method, "/queries/listed", body);
        ask(&client, name, method, &long, body);
    }
    for path in [
        "/changes?query=none",
        "/changes?x=1",
        "/result",
        "/result?query=early",
        "/result?query=none",
        "/queries",
        "/metrics",
        "/health",
    ] {
        ask(&client, path.split('?').next().unwrap(), "GET", path, "");
    }
    ask(&tumbling.client, name, "PUT", "/queries/ann", good);
    ask(&tumbling.client, name, "GET", "/queries/ann", "");
    ask(&tumbling.client, "/changes", "GET", "/changes", "");
    // A job with a stopped query ends with an error, and then serves no longer.
    sandbox.write("q.csv", "name,query\n");
    wait_until("the removal", || client.get("listed").status == 404);
    job.close_input();
    listener.await_end();
    ask(&client, name, "PUT", "/queries/ann", good);
    ask(&client, name, "DELETE", "/queries/early", "");
    ask(&client, "/health", "GET", "/health", "");
    assert_eq!(description.unseen, BTreeSet::new());

    for (path, methods) in description.root["paths"].as_object().unwrap() {
        for method in ["get", "put", "post", "delete", "patch"]
            .into_iter()
            .filter(|method| methods.get(method).is_none())
        {
            client
                .ask(&method.to_uppercase(), &path.replace("{name}", "ann"), "")
                .fails(405, "method");
        }
    }
}
