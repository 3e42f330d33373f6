//! Who may read and change what.

use std::io::Write;
use std::net::TcpStream;

use super::{BEARER, Served, TOKEN};
use crate::support::{Running, Sandbox, free_address, wait_until};

const JOB: &str = "skyline --accept-queries --window-rows 9";

#[test]
fn a_job_that_accepts_queries_needs_a_server_a_token_and_a_live_input() {
    let sandbox = Sandbox::with("t.csv", "a\n1\n");
    let job = format!("{JOB} --serve {}", free_address());
    let run = |line: &str, variables: &[(&str, &str)]| {
        Running::new(sandbox.command(line).envs(variables.iter().copied())).finish()
    };
    run(JOB, &[]).fails(2, &["goes with --serve"]);
    run(&job, &[]).fails(2, &["needs a token", "SKYSTREAM_TOKEN_FILE"]);
    run(&job.replace("--accept-queries", "-q 'a min'"), &[("SKYSTREAM_TOKEN", "")])
        .fails(2, &["set but empty"]);
    run(&job, &[("SKYSTREAM_TOKEN_FILE", "none")]).fails(2, &["SKYSTREAM_TOKEN_FILE"]);
    let token = [("SKYSTREAM_TOKEN", TOKEN)];
    run(&format!("{job} t.csv"), &token).fails(2, &["add --follow"]);
    run(&format!("{job} -q 'a min'"), &token).fails(2, &["--accept-queries takes the place of -q"]);
    assert!(!run(&format!("{job} -v"), &token).ok().stderr.contains(TOKEN));
    sandbox.write("token", format!("\u{feff}{TOKEN}\r\n"));
    run(&job, &[("SKYSTREAM_TOKEN_FILE", "token")]).ok();
}

#[test]
fn only_the_health_and_the_metrics_are_open_and_no_page_changes_a_query() {
    let sandbox = Sandbox::new();
    let Served { job, client } = Served::start(&sandbox, &format!("{JOB} -v"));
    let (body, basic) =
        (r#"{"query": "a min"}"#, ("authorization", "Basic YW5uOmEtbWFkZS11cC10b2tlbg=="));
    let status = |method, path, headers: &[(&str, &str)]| {
        client
            .try_ask(method, path, headers, if method == "PUT" { body } else { "" })
            .unwrap()
            .status
    };
    assert_eq!(client.put("ann", "a max").status, 201);
    let wrong = ["Bearer a-made-up-toke", "Bearer ", "Basic YW5uOg==", TOKEN]
        .map(|text| vec![("authorization", text)]);
    for headers in wrong.iter().chain([&Vec::new()]) {
        for path in [
            "/",
            "/page.js",
            "/events",
            "/alive",
            "/result",
            "/queries",
            "/queries/ann",
            "/changes",
            "/none",
        ] {
            assert_eq!(status("GET", path, headers), 401, "{path}");
        }
        assert_eq!(
            ["PUT", "DELETE"].map(|method| status(method, "/queries/ann", headers)),
            [401; 2]
        );
        assert_eq!(["/health", "/metrics"].map(|path| status("GET", path, headers)), [200; 2]);
    }
    assert_eq!(status("GET", "/", &[basic]), 200);
    for method in ["PUT", "DELETE", "OPTIONS"] {
        let refusal = if method == "OPTIONS" { 405 } else { 403 };
        assert_eq!(
            status(method, "/queries/ann", &[basic, ("origin", "http://other.example")]),
            refusal
        );
    }
    let by_name = ("host", "feeds.example");
    assert_eq!(
        [basic, BEARER].map(|own| status("GET", "/queries/ann", &[own, by_name])),
        [403, 200]
    );
    assert_eq!(client.get("ann").body["query"], "a max");
    assert!(!job.finish().ok().stderr.contains(TOKEN));
}

#[test]
fn strangers_never_take_a_listener_s_place() {
    let sandbox = Sandbox::new();
    let Served { mut job, client } = Served::start(&sandbox, JOB);
    client.put("ann", "a min");
    let listeners = Vec::from_iter((0..150).map(|_| client.listen("/changes?query=ann")));
    let connect = |text: &str| {
        let mut socket = TcpStream::connect(&client.address).unwrap();
        socket.write_all(text.as_bytes()).unwrap();
        socket
    };
    let _crowd = ["", "GET /changes HTTP/1.1\r\nHost: localhost\r\n\r\n"]
        .map(|text| [text; 140].map(connect));
    job.send("id,a\nx,1\n");
    client.shows("ann", "x");
    listeners.iter().for_each(|listener| wait_until("the change", || listener.brief() == "+x"));
}

#[test]
fn health_follows_the_job_and_its_connections() {
    let sandbox = Sandbox::new();
    let Served { mut job, client } =
        Served::start(&sandbox, &format!("{JOB} --store d.db --keep-serving"));
    let says = |text: &str| {
        wait_until(text, || {
            client.try_ask("GET", "/health", &[], "").unwrap().body.to_string().contains(text)
        })
    };
    client.put("ann", "a min");
    let other = rusqlite::Connection::open(sandbox.path("d.db")).unwrap();
    other.execute_batch("begin immediate").unwrap();
    job.send("id,a\nx,1\n");
    says("the job's store is down");
    other.execute_batch("commit").unwrap();
    says("running");
    job.close_input();
    says("has ended");
    client.put("bo", "a max").fails(503, "has ended");
    assert_eq!(client.get("ann").ids(), "x");
    client.listen("/changes").await_end();
}
