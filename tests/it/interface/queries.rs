//! What an application does: it sets, reads and removes queries, and listens.

use std::process::Command;

use serde_json::json;
use skystream::{JobBuilder, Rows};

use super::{Served, TOKEN};
use crate::history::readings;
use crate::store::ask;
use crate::support::{Running, Sandbox, free_address, repository, wait_until};

const JOB: &str = "skyline --accept-queries --window-rows 100 --select a,b";
const ROWS: &str = "id,a,b\nx,1,5\ny,2,2\nz,9,9\n";

#[test]
fn a_query_is_answered_from_the_window_and_then_followed() {
    let sandbox = Sandbox::new();
    let Served { mut job, client } = Served::start(&sandbox, JOB);
    assert_eq!(client.put("first", "a max").status, 201);
    job.send(ROWS);
    client.shows("first", "z");
    let put = client.ask(
        "PUT",
        "/queries/ann%2F1",
        r#"{"query": "a min, b min", "where": "a < 5", "having": null}"#,
    );
    let line =
        |id, n, a, b| json!({ "query": "ann/1", "id": id, "n": n, "row": { "a": a, "b": b } });
    let expected = json!({ "name": "ann/1", "query": "a min, b min", "where": "a < 5", "having": null,
        "stopped": false, "at": 3, "rows": [line("x", 1, 1, 5), line("y", 2, 2, 2)] });
    assert_eq!((put.status, &put.body, &client.get("ann%2F1").body), (201, &expected, &expected));

    let (own, all) = (client.listen("/changes?query=ann%2F1"), client.listen("/changes"));
    assert_eq!(own.events()[0].1, json!({ "at": 3, "rows": expected["rows"] }));
    job.send("w,0,0\n");
    client.shows("ann%2F1", "w");
    let changed = client.put("ann%2F1", "b max");
    assert_eq!((changed.status, changed.ids()), (200, "z".to_owned()));
    assert_eq!([client.delete("ann%2F1"), client.delete("ann%2F1")], [204, 404]);
    own.await_end();
    assert_eq!(own.brief(), "-x -y +w -w +z -z");
    client.get("ann%2F1").fails(404, "no query has this name");
    job.finish().ok();
    all.await_end();
    assert_eq!((all.brief(), all.replayed().len()), (own.brief(), 1));
}

#[test]
fn a_bad_request_gets_its_cause_and_changes_nothing() {
    let sandbox = Sandbox::with("q.csv", "name,query\nlisted,a min\n");
    let Served { job, client } = Served::start(&sandbox, &format!("{JOB} --queries q.csv"));
    assert_eq!(client.put("ann", "a min").status, 201);
    let put = |body: &str| client.ask("PUT", "/queries/ann", body);
    put(r#"{"query": "a most"}"#).fails(400, "most");
    put(r#"{"query": " "}"#).fails(400, "the query is empty");
    put(r#"{"query": "a min", "wher": "a > 1"}"#).fails(400, "unknown field `wher`");
    put(r#"{"query": "a min", "having": "a > 1"}"#).fails(400, "--per");
    put(r#"["a min", null, null]"#).fails(400, "send JSON such as");
    put(&json!({ "query": format!("{}a{} min", "(".repeat(9999), ")".repeat(9999)) }).to_string())
        .fails(400, "deep");
    put(&json!({ "query": "a".repeat(8_000_000) }).to_string()).fails(413, "256 KB");
    client.put(&"n".repeat(1025), "a min").fails(400, "1,024 bytes");
    client.put("%FF", "a min").fails(400, "UTF-8");
    client.put("a/b", "a min").fails(404, "%2F");
    client.put("listed", "a max").fails(409, "in the file of --queries");
    assert_eq!(client.delete("listed"), 409);
    client.ask("GET", "/changes?name=ann", "").fails(400, "as in /changes?query=NAME");
    client.ask("GET", "/changes?query=bo", "").fails(404, "no query");
    assert_eq!(client.get("ann").body["query"], "a min");

    sandbox.write("next.csv", "name,query\nann,b max\n");
    std::fs::rename(sandbox.path("next.csv"), sandbox.path("q.csv")).unwrap();
    wait_until("the file", || client.get("ann").body["query"] == "b max");
    assert_eq!((client.put("listed", "a max").status, client.delete("ann")), (201, 409));
    job.finish().ok().says(&["the file now has the query \"ann\""]);
}

#[test]
fn a_stopped_query_says_why_and_starts_again_when_it_is_set() {
    let sandbox = Sandbox::new();
    let Served { mut job, client } =
        Served::start(&sandbox, "skyline --accept-queries --latest-by id");
    client.put("of_a", "a min");
    client.put("of_b", "b min");
    job.send("id,a,b\nx,1,5\ny,2,oops\n");
    wait_until("the stop", || client.get("of_b").body["stopped"] == true);
    let stopped = client.get("of_b");
    assert!(stopped.body["cause"].as_str().unwrap().contains("oops") && stopped.ids().is_empty());
    job.send("y,0,2\n");
    client.shows("of_a", "y");
    let again = client.put("of_b", "b min");
    assert_eq!((again.status, again.ids()), (200, "y".to_owned()));
    client.delete("of_b");
    job.finish().ok();
}

#[test]
fn names_stay_text_and_a_late_query_reads_any_column_of_a_table() {
    let sandbox = Sandbox::with("t.csv", "id,far away,time,time_unit\nx,7,1,s\ny,3,900,ms\n");
    let line = format!("{JOB} --lookup 't.csv as t on id' --store d.db");
    let Served { mut job, client } = Served::start(&sandbox, &line);
    job.send(ROWS);
    let name = "%1B%5B31m'%3B%20drop%20table%20front%3B%0A--";
    client.put(name, "\"t.far away\" min");
    client.shows(name, "y");
    client.put(&format!("{name}2"), "t.time min");
    wait_until("the stop", || job.stderr().contains("time_unit"));
    client.put("typo", "t.tmie min").fails(400, "no table of --lookup had the field \"t.tmie\"");
    let log = job.finish().stderr;
    assert!(!log.contains('\x1b') && !log.contains("\n--"), "{log}");
    assert_eq!(
        ask(&sandbox, "select query from front").unwrap(),
        "\x1b[31m'; drop table front;\n--"
    );
}

#[test]
fn a_column_that_no_query_reads_may_be_misspelt_or_go() {
    let sandbox = Sandbox::with("t.csv", "id,far,time\nx,7,1\ny,3,9\n");
    let line = format!("{JOB} --lookup 't.csv as t on id' --checkpoint saved");
    let Served { mut job, client } = Served::start(&sandbox, &line);
    job.send(ROWS);
    client.put("typo", "t.tmie min").fails(400, "t.tmie");
    client.put("ann", "t.far min");
    client.shows("ann", "y");
    sandbox.write("t.csv", "id,time\nx,1\ny,9\n");
    wait_until("the refusal", || job.stderr().contains("no row has the field \"far\""));
    job.finish().ok();

    sandbox.write("t.csv", "id,far\nx,7\ny,3\n");
    let Served { job, client } = Served::start(&sandbox, &line);
    client.shows("ann", "y");
    job.finish().ok();
}

#[test]
fn a_later_query_names_the_column_that_a_csv_feed_lacks() {
    let sandbox = Sandbox::new();
    let line = "skyline --accept-queries --window-rows 9 --per u --to csv";
    let Served { mut job, client } = Served::start(&sandbox, line);
    client.put("ann", "sum(a) max");
    job.send("u,a\nx,1\n");
    client.shows("ann", "x");
    client.put("bo", "min(a) min");
    let log = job.finish().stderr;
    assert!(log.contains("a later query or input has the column \"min(a)\""), "{log}");
}

#[test]
fn one_query_has_changes_too_and_a_limit_shapes_them() {
    let sandbox = Sandbox::new();
    let Served { mut job, client } = Served::start(&sandbox, "layers -q 'a min' --limit 2");
    let listener = client.listen("/changes");
    for (row, changes) in [("id,a\nx,2\ny,4\nz,5\n", "+x +y"), ("w,3\n", "+x +y -y +w")] {
        job.send(row);
        wait_until(changes, || listener.brief() == changes);
    }
    client.put("ann", "a min").fails(405, "--accept-queries");
    client.get("ann").fails(404, "no query");
}

#[test]
fn every_process_of_a_cluster_takes_a_query_at_the_same_row() {
    let (sandbox, address) = (Sandbox::new(), free_address());
    let (flags, mut sent) = ("--time t --window 500s --per s --block-size 4KB", 0);
    sandbox.hosts(2);
    let line = |process| format!("skyline --accept-queries {flags} -h hosts.txt -p {process} -w 2");
    let other = sandbox.start(&format!("{} --serve {address}", line(1)));
    let Served { mut job, client } =
        Served::spawn(&sandbox, &format!("{} --keep-serving", line(0)), &address).ready();
    let queries =
        ["avg(a) min, count() max", "avg(a) around 400, count() max", "max(b) min, sum(a) max"];
    for (name, query) in queries.iter().enumerate() {
        job.send(&readings(sent..sent + 700));
        sent += 700;
        assert_eq!(client.put(&name.to_string(), query).status, 201);
    }
    job.close_input();
    other.wait().ok();
    sandbox.write("all.jsonl", readings(0..sent));
    for (name, query) in queries.iter().enumerate() {
        let alone = sandbox.run(&format!("skyline all.jsonl -q '{query}' {flags} --emit final"));
        client.shows(&name.to_string(), &alone.ids());
    }
}

#[test]
fn the_example_application_prints_a_user_s_feed() {
    let sandbox = Sandbox::new();
    let Served { mut job, client } = Served::start(&sandbox, JOB);
    let mut command = Command::new("python3");
    command.arg(repository("examples/feed.py")).args(["ann", "a min", "--where", "b > 1", "--url"]);
    command
        .arg(format!("http://{}", client.address))
        .env("SKYSTREAM_TOKEN", TOKEN)
        .env("no_proxy", "*");
    // Rust is all that the tests may ask of a machine.
    if Command::new("python3").arg("--version").output().is_err() {
        return;
    }
    let application = Running::new(&mut command);
    job.send(ROWS);
    wait_until("the first row", || application.stdout().contains("+ x"));
    job.send("w,0,2\n");
    wait_until("the change", || application.stdout().contains("- x"));
    assert!(application.stdout().contains("+ w  a=0 b=2"), "{}", application.stdout());
}

#[test]
fn a_stream_keeps_the_queries_that_a_program_has_added() {
    let directory = tempfile::tempdir().unwrap();
    let stream = || {
        let listed = vec![Rows::JsonLines(r#"{"name": "ann", "query": "a min"}"#.into())];
        let job = JobBuilder::skyline("").queries(listed).option("window-rows", 9);
        job.option("checkpoint", directory.path().display()).build().unwrap().stream().unwrap()
    };
    let mut first = stream();
    first.push([Rows::JsonLines("{\"a\":1}\n{\"a\":2}".into())]).unwrap();
    assert!(first.add_query("bo", "a most", None, None).unwrap_err().to_string().contains("most"));
    first.add_query("bo", "a max", None, None).unwrap();
    first.remove_query("ann").unwrap();
    assert!(first.result_of("ann").is_err() && first.remove_query("ann").is_err());
    let changes = first.push([]).unwrap().text;
    assert!(
        changes.contains(r#""op":"+","query":"bo""#)
            && changes.contains(r#""op":"-","query":"ann""#)
    );
    drop(first);
    let mut second = stream();
    second.close().unwrap();
    assert_eq!(
        second.result_of("bo").unwrap().text,
        "{\"query\":\"bo\",\"id\":\"2\",\"n\":2,\"row\":{\"a\":2}}\n"
    );
    assert!(second.result_of("ann").unwrap().text.contains("\"n\":1"));
}
