//! The routes of `--serve`. The page itself is tested in a browser, by `.ci/browser.py`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;

use crate::support::{Running, Sandbox, free_address, wait_until};

pub fn request(address: &str, line: &str, host: &str) -> String {
    let mut response = String::new();
    if let Ok(mut socket) = TcpStream::connect(address) {
        write!(socket, "{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
    }
    response
}

#[test]
fn the_result_and_metrics_are_served_read_only_to_known_hosts() {
    let (sandbox, address) = (Sandbox::new(), free_address());
    let mut job = sandbox
        .start(&format!("skyline -q 'v min' --serve {}", address.rsplit_once(':').unwrap().1));
    job.send("id,v\na,2\nb,1\n");
    wait_until("the result", || {
        request(&address, "GET /result", "localhost")
            .contains("\"total\":1,\"rows\":[{\"id\":\"b\"")
    });
    assert!(
        request(&address, "GET /metrics", "node0:8080").contains("\nskystream_rows_read_total 2\n")
    );
    assert!(request(&address, "GET /result", "rebound.example").starts_with("HTTP/1.1 403"));
    assert!(request(&address, "POST /result", "localhost").starts_with("HTTP/1.1 405"));

    let mut stalled = TcpStream::connect(&address).unwrap();
    write!(stalled, "GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    job.send("c,0\n");
    assert_eq!(job.finish().ok().says(&[&format!("http://{address}/")]).stdout, "id,v\nc,0\n");
}

#[test]
fn a_crowd_of_connections_neither_ends_the_job_nor_keeps_others_out() {
    let (sandbox, address) = (Sandbox::with("t.csv", "id,v\na,2\n"), free_address());
    let line = format!(
        "ulimit -n 64; exec \"$0\" skyline t.csv -q 'v min' --follow -w 1 --emit changes -o out.jsonl --checkpoint saved --checkpoint-every 10ms --serve {address}"
    );
    let mut command = Command::new("sh");
    command.args(["-c", &line, env!("CARGO_BIN_EXE_skystream")]).current_dir(sandbox.path(""));
    let job = Running::new(&mut command);
    let has_read = |rows: usize| {
        let line = format!("\nskystream_rows_read_total {rows}\n");
        wait_until("the rows", || {
            assert!(!job.stderr().contains("error"), "{}", job.stderr());
            request(&address, "GET /metrics", "node0").contains(&line)
        })
    };
    let connect = |text: &str| {
        let mut socket = TcpStream::connect(&address).unwrap();
        socket.write_all(text.as_bytes()).unwrap();
        socket
    };
    has_read(1);
    let events = "GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let mut viewer = BufReader::new(connect(events)).lines().map(Result::unwrap);
    assert!(viewer.any(|line| line.starts_with("data: ")));

    let _silent = ["", "GET / HTTP/1.1\r\nHo"].map(|text| [text; 50].map(connect));
    sandbox.append("t.csv", "newcomer,1\n");
    has_read(2);
    assert!(viewer.any(|line| line.contains("newcomer")));

    let _stalled = [events; 100].map(connect);
    sandbox.append("t.csv", "c,0\n");
    has_read(3);
    job.signal("TERM");
    job.wait().fails(143, &["3 rows read"]);
}

/// The sentences of the first scene, oldest first, once a job has read all `rows`.
fn sentences(flags: &str, rows: &str) -> Vec<String> {
    let (sandbox, address) = (Sandbox::with("t.csv", rows), free_address());
    let job = sandbox.start(&format!("{flags} t.csv --chunk 1 --serve {address} --keep-serving"));
    wait_until("the end", || request(&address, "GET /result", "localhost").contains("\"ended\""));
    let mut socket = TcpStream::connect(&address).unwrap();
    write!(socket, "GET /events HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    let message = lines.find_map(|line| Some(line.strip_prefix("data: ")?.to_owned())).unwrap();
    job.signal("TERM");
    job.wait();
    let message: Value = serde_json::from_str(&message).unwrap();
    let changes = message["scene"]["changes"].as_array().unwrap().iter().rev();
    changes.map(|change| change["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn changes_are_told_in_sentences() {
    let (rows, flags) = ("node,v\n1,5\n2,4\n2,3\n3,1\n", "-q 'v min' --id node --latest-by node");
    assert_eq!(
        sentences(&format!("skyline {flags}"), rows)[..4],
        [
            "node 1 arrived and joined the front.",
            "node 1 left: beaten by node 2.",
            "node 2 arrived and joined the front.",
            "node 2 stays, with a new reading.",
        ]
    );
    assert_eq!(
        sentences(&format!("groups -k 2 --best 1 {flags}"), rows),
        [
            "node 1 and node 2 are now the best group, beating 0 rows.",
            "node 1 and node 2 stay the best group, beating 0 rows.",
            "node 3 replaces node 1: node 2 and node 3 are the best group, beating 1 row (was 0).",
        ]
    );
}
