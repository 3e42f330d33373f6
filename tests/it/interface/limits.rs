//! A costly query and a stalled listener cost only themselves.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use super::{Served, TOKEN};
use crate::support::{Sandbox, wait_until};

/// Rows that all win on `a min, b min`.
fn line(rows: std::ops::Range<u32>) -> String {
    rows.map(|n| format!("{{\"id\":\"r{n}\",\"a\":{n},\"b\":-{n}.5,\"k\":{}}}\n", n % 3)).collect()
}

#[test]
fn a_query_that_takes_too_much_memory_stops_alone() {
    let jobs = [
        ("--window-rows 1000000", "a max", "a min, b min", "r30000"),
        ("--window-rows 1000000 --per k", "count() max", "count(distinct id) max, min(b) max", "0"),
    ];
    for (flags, small, large, best) in jobs {
        let sandbox = Sandbox::new();
        let job = format!("skyline --accept-queries {flags} --checkpoint saved -w 2 -o out.jsonl");
        let Served { job: mut first, client } =
            Served::start(&sandbox, &format!("{job} --max-state 6MB"));
        client.put("small", small);
        client.put("large", large);
        first.send(&line(0..30_001));
        wait_until("the stop", || client.get("large").body["stopped"] == true);
        assert!(client.get("large").body["cause"].as_str().unwrap().contains("--max-state"));
        client.shows("small", best);
        first.finish().fails(1, &["stopping the query \"large\"", "stopped early"]);

        // The advice is to raise the limit, and the query then gets its history.
        let again = Served::start(&sandbox, &job);
        let large = again.client.get("large");
        assert!(large.body["stopped"] == false && !large.ids().is_empty(), "{flags}");
        again.job.finish().ok();
    }
}

#[test]
fn a_subscriber_that_takes_too_much_memory_leaves_its_pool_running() {
    let sandbox = Sandbox::new();
    let job = "skyline --accept-queries --latest-by id -w 2 -o out.jsonl --max-state 20MB";
    let Served { mut job, client } = Served::start(&sandbox, job);
    client.put("small", "a max");
    job.send(&line(0..30_001));
    client.shows("small", "r30000");
    client.put("large", "a min, b min");
    wait_until("the stop", || client.get("large").body["stopped"] == true);
    job.send(&line(30_001..30_002));
    client.shows("small", "r30001");
    job.finish().fails(1, &["the query \"large\" stopped early"]);
}

#[test]
fn the_listener_of_a_stopped_query_is_left_with_no_rows() {
    let sandbox = Sandbox::new();
    let Served { mut job, client } = Served::start(&sandbox, "skyline --accept-queries --chunk 1");
    client.put("sound", "a max");
    client.put("failing", "b max");
    job.send(&line(0..1));
    client.shows("failing", "r0");
    let listener = client.listen("/changes?query=failing");
    job.send("{\"id\":\"r1\",\"a\":1,\"b\":\"high\"}\n");
    wait_until("the removal", || listener.events().len() > 1);
    assert_eq!((listener.brief(), listener.replayed().len()), ("-r0".to_owned(), 0));
    client.shows("sound", "r1");
}

#[test]
fn queries_that_would_fill_the_memory_are_refused() {
    let sandbox = Sandbox::new();
    let Served { job, client } =
        Served::start(&sandbox, "skyline --accept-queries --max-state 4MB");
    let put = |n: u32| {
        let body = serde_json::json!({ "query": "a min", "where": format!("k = '{n}{}'", "x".repeat(10_000)) });
        client.ask("PUT", &format!("/queries/{n}"), &body.to_string())
    };
    (0..9).map(put).find(|answer| answer.status != 201).unwrap().fails(400, "half of --max-state");
    assert_eq!((client.delete("0"), put(9).status), (204, 201));
    job.finish().ok();
}

#[test]
fn a_stalled_listener_is_dropped_and_the_job_goes_on() {
    let sandbox = Sandbox::new();
    let job = "skyline -q 'a max' --emit changes --chunk 1 -o out.jsonl --max-state 8MB";
    let Served { mut job, client } = Served::start(&sandbox, job);
    let mut stalled = TcpStream::connect(&client.address).unwrap();
    write!(stalled, "GET /changes HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: Bearer {TOKEN}\r\n\r\n").unwrap();
    job.send("{\"id\":\"first\",\"a\":-1}\n");
    let mut lines = BufReader::new(&stalled).lines();
    assert!(lines.any(|line| line.unwrap().contains("\"first\"")));
    // Far more than the sockets' buffers hold.
    let text = "x".repeat(20_000);
    (0..1500)
        .for_each(|n| job.send(&format!("{{\"id\":\"r{n}\",\"a\":{n},\"text\":\"{text}\"}}\n")));
    wait_until("the last row", || client.ask("GET", "/result", "").ids() == "r1499");
    assert!(lines.all(|line| !line.unwrap().contains("\"r1499\"")));
    assert_eq!(client.listen("/changes").events()[0].1["rows"][0]["id"], "r1499");
}

#[test]
fn a_job_without_a_current_result_says_so() {
    let sandbox = Sandbox::new();
    let tumbling = Served::start(&sandbox, "skyline --accept-queries --time t --tumble 1m");
    assert_eq!(tumbling.client.put("ann", "a min").status, 201);
    tumbling.client.get("ann").fails(409, "each window is a result of its own");
    Served::start(&sandbox, "groups -k 2 -q 'a min'")
        .client
        .ask("GET", "/changes", "")
        .fails(409, "--emit changes");
}
