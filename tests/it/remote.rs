//! What the inputs from a server have in common, against scripted servers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::serve::request;
use crate::servers::{Call, EVENTS, Server, certify, certify_as, commit, frame};
use crate::support::{HOTELS, Running, Sandbox, free_address, repository, wait_until};

pub const ALL: &str = "layers -q 'v min' --to jsonl";

pub fn no_more(call: Call) -> std::io::Result<()> {
    call.reply("204 No Content", "", "")
}

#[test]
fn a_body_is_the_file_that_it_is() {
    let parquet = std::fs::read(repository("tests/fixtures/containers/pyarrow.parquet")).unwrap();
    let sandbox = Sandbox::with("a.parquet", &parquet);
    let server = Server::start(move |mut call| {
        match call.head.split(' ').nth(1).unwrap() {
        "/moved" => call.reply("302 Found", "Location: hotels\r\n", ""),
        "/hotels" => call.reply("200 OK", "", HOTELS),
        "/a.parquet" => call.reply("200 OK", "", &parquet),
        "/cut" => call.say("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nff\r\nid,price,distance\np1,1,1\n"),
        _ => call.reply("404 Not Found", "", ""),
    }
    });
    let run = |path: &str, query: &str| {
        sandbox.run(&format!("skyline http://{}/{path} -q '{query}' --to jsonl", server.address))
    };
    assert_eq!(run("moved", "price min, distance min").ids(), "p1 p6 p11");
    assert_eq!(
        run("a.parquet", "price min").ok().stdout,
        sandbox.run("skyline a.parquet -q 'price min' --to jsonl").ok().stdout
    );
    run("cut", "price min").fails(1, &["/cut"]);
    run("other?token=secret", "price min").fails(1, &["404", "check the address"]);
    sandbox.run(&format!("{ALL} http://{}/", free_address())).fails(1, &["cannot connect"]);
}

#[test]
fn events_go_on_from_their_last_id_until_there_is_no_content() {
    let asked = Arc::new(std::sync::Mutex::new(Instant::now()));
    let server = Server::start(move |mut call| {
        match (call.number, call.header("last-event-id")) {
        (0, None) => call.say(format!("{EVENTS}\u{feff}retry: 20\r: hello\r\nid: 1\ndata: {{\"id\":\"a\",\ndata: \"v\":1}}\n\nid: 2\ndata: {{\"id\":\"b\",\"v\":2}}\n\nid: 3\ndata: {{\"id\":")),
        (1, Some("2")) => { *asked.lock().unwrap() = Instant::now(); call.reply("503 Busy", "Retry-After: 1\r\n", "") }
        // This server repeats the event that it is asked to go on from.
        (2, Some("2")) if asked.lock().unwrap().elapsed() >= Duration::from_secs(1) => {
            call.say(format!("{EVENTS}id: 2\ndata: {{\"id\":\"b\",\"v\":2}}\n\ndata: ping\n\nid: 3\ndata: {{\"id\":\"c\",\"v\":3}}\n\n"))?;
            call.linger()
        }
        (3, Some("3")) => no_more(call),
        _ => call.reply("400 Bad Request", "", ""),
    }
    });
    let output =
        Sandbox::new().run(&format!("{ALL} http://{}/ --idle-timeout 500ms", server.address));
    assert!(!output.stderr.contains("gap"), "{}", output.stderr);
    assert_eq!(output.ids(), "a b c");
}

#[test]
fn a_gap_that_cannot_be_filled_is_told() {
    let server = Server::start(|mut call| match call.number {
        0 | 1 => {
            call.upgrade()?;
            call.say(frame("{\"v\":1}"))
        }
        _ => no_more(call),
    });
    Sandbox::new()
        .run(&format!("{ALL} ws://{}/", server.address))
        .ok()
        .says(&["gap of", "2 rows read"]);
}

#[test]
fn secrets_reach_their_own_server_and_nothing_else() {
    let other = Server::start(|mut call| match call.number {
        _ if call.header("authorization").or(call.header("x-key")).is_some() => {
            call.reply("418 Leak", "", "")
        }
        0 => call.say(format!("{EVENTS}id: 1\ndata: {{\"v\":1}}\n\n")),
        _ => call.reply("401 Unauthorized", "", ""),
    });
    let location = format!("Location: http://{}/\r\n", other.address);
    let server =
        Server::start(move |call| match (call.header("authorization"), call.header("x-key")) {
            (Some("Basic bWU6aHVudGVyMg=="), Some("hunter3")) => {
                call.reply("307 Moved", &location, "")
            }
            _ => call.reply("418 No", "", ""),
        });
    let sandbox = Sandbox::with("headers", "# the key\nX-Key: hunter3\n");
    let job = format!(
        "{ALL} 'http://me:hunter2@{}/s?token=hunter4' --header @headers --checkpoint saved --checkpoint-every 0 -v",
        server.address
    );
    let mut seen = sandbox.run(&job).fails(1, &["401", "1 row read"]).stderr.into_bytes();
    sandbox
        .path("saved")
        .read_dir()
        .unwrap()
        .for_each(|file| seen.extend(std::fs::read(file.unwrap().path()).unwrap()));
    assert!(!String::from_utf8_lossy(&seen).contains("hunter"));
}

#[test]
fn certificates_are_checked() {
    let sandbox = Sandbox::new();
    let sent = AtomicUsize::new(0);
    let server = Server::at(free_address(), Some(certify(&sandbox)), move |mut call| {
        match sent.fetch_add(1, Ordering::Relaxed) {
            0 => call.say(format!("{EVENTS}data: {{\"v\":1}}\n\n")),
            2 => {
                call.upgrade()?;
                call.say(frame("{\"v\":1}"))
            }
            _ => no_more(call),
        }
    });
    for scheme in ["https", "wss"] {
        let job = format!("{ALL} {scheme}://{}/", server.address);
        sandbox.run(&job).fails(1, &["certificate", "SSL_CERT_FILE"]);
        Running::new(sandbox.command(&job).env("SSL_CERT_FILE", "cert.pem"))
            .finish()
            .ok()
            .says(&["1 row read"]);
    }
}

#[test]
fn a_long_message_is_refused_before_it_has_come() {
    let server = Server::start(|mut call| {
        match call.header("upgrade") {
            Some(_) => {
                call.upgrade()?;
                call.say([0x81, 127, 0, 0, 0, 1, 0, 0, 0, 0])?
            }
            None => call.say(format!("{EVENTS}data: {}", "x".repeat(20_000)))?,
        }
        call.linger()
    });
    for scheme in ["http", "ws"] {
        Sandbox::new()
            .run(&format!("{ALL} {scheme}://{}/ --max-record 10KB", server.address))
            .fails(1, &["--max-record"]);
    }
}

#[test]
fn the_bluesky_job_counts_each_event_once_and_takes_deletes_back() {
    const START: u64 = 1_767_225_600_000_000;
    let events = [
        (0, commit(START, "like", 1, Some(7))),
        (0, commit(START, "like", 2, Some(7))),
        (
            1,
            format!(
                r#"{{"did":"did:plc:b","time_us":{},"kind":"identity","identity":{{}}}}"#,
                START + 1
            ),
        ),
        (2, commit(START + 2, "repost", 3, Some(8))),
        (2, commit(START + 2, "like", 4, Some(7))),
        (3, commit(START + 3, "like", 1, None)),
    ];
    let server = Server::start(move |mut call| {
        if call.number == 2 {
            return no_more(call);
        }
        let from = call.cursor().map_or(0, |cursor| cursor - START);
        call.upgrade()?;
        events[..[4, 6][call.number]]
            .iter()
            .filter(|(at, _)| *at >= from)
            .try_for_each(|(_, event)| call.say(frame(event)))
    });
    let sandbox =
        Sandbox::with("job.toml", std::fs::read(repository("jobs/bluesky.toml")).unwrap());
    let output = sandbox
        .run(&format!("run job.toml ws://{}/subscribe --emit final --to csv", server.address))
        .ok()
        .says(&["5 rows read", "1 notice", "1 repeated message"]);
    let rows: Vec<&str> =
        output.stdout.lines().skip(1).map(|line| line.rsplit_once("post/").unwrap().1).collect();
    assert_eq!(rows, ["8,3,0,1", "7,4,2,0"], "{}", output.stdout);
}

#[test]
fn events_offer_their_common_fields_in_both_versions() {
    let record = r#"{"text":"hi","langs":["de"],"facets":[{"features":[{"tag":"rust"}]}]}"#;
    for event in [
        format!(
            r#"{{"did":"did:plc:b","time_us":1767225600000000,"kind":"commit","commit":{{"operation":"create","collection":"app.bsky.feed.post","rkey":"k","record":{record}}}}}"#
        ),
        format!(
            r#"{{"$type":"message","payload":{{"$type":"network.bsky.jetstream.subscribeEvents#commit","seq":1,"did":"did:plc:b","time":"2026-01-01T00:00:00Z","operation":"create","collection":"app.bsky.feed.post","rkey":"k","record":{record}}}}}"#
        ),
    ] {
        let output = Sandbox::with("e.jsonl", event + "\n").run("skyline e.jsonl -q 'length(text) max' --select author,type,post,lang,hashtags --to csv").ok();
        assert!(
            output.stdout.ends_with("did:plc:b,post,at://did:plc:b/app.bsky.feed.post/k,de,rust\n"),
            "{}",
            output.stdout
        );
    }
}

#[test]
fn the_metrics_follow_a_server_that_is_restarted() {
    let answer = |mut call: Call| {
        call.say(format!("{EVENTS}data: {{\"v\":1}}\n\n"))?;
        call.linger()
    };
    let (server, page, sandbox) = (Server::start(answer), free_address(), Sandbox::new());
    let address = server.address.clone();
    let _job = sandbox
        .start(&format!("{ALL} http://{address}/ --window 1m --idle-timeout 300ms --serve {page}"));
    let shows = |line: &str| {
        wait_until(line, || request(&page, "GET /metrics", "localhost").contains(line))
    };
    shows("\nskystream_input_up 1\n");
    shows("\nskystream_watermark_lag_seconds ");
    drop(server);
    shows("\nskystream_input_up 0\n");
    let _server = Server::at(address, None, answer);
    shows("\nskystream_input_up 1\n");
    assert!(
        !request(&page, "GET /metrics", "localhost")
            .contains("\nskystream_input_reconnections_total 0\n")
    );
}

#[test]
fn a_certificate_that_is_its_own_authority_is_trusted_by_name() {
    let sandbox = Sandbox::new();
    for (names, is_good) in
        [(&["127.0.0.1"][..], true), (&[], true), (&["elsewhere.example"], false)]
    {
        let tls = certify_as(&sandbox, names, true);
        let server =
            Server::at(free_address(), Some(tls), |call| call.reply("200 OK", "", "id,v\na,1\n"));
        let job = format!("{ALL} https://{}/", server.address);
        sandbox.run(&job).fails(1, &["SSL_CERT_FILE"]);
        let trusting =
            Running::new(sandbox.command(&job).env("SSL_CERT_FILE", "cert.pem")).finish();
        match is_good {
            true => assert_eq!(trusting.ids(), "a"),
            false => _ = trusting.fails(1, &["use a name that the certificate has"]),
        }
    }
}

#[test]
fn no_flag_shows_a_password() {
    let sandbox = Sandbox::with("t.csv", "id,v\na,1\n");
    let flags = [
        "",
        "--queries",
        "--lookup",
        "-o",
        "--store",
        "--plot",
        "--rejects",
        "--late",
        "--checkpoint",
        "--hostfile",
        "--serve",
        "--cert",
        "--window",
        "-w",
        "--nothing",
    ];
    for address in [
        "ftp://me:hunter2@127.0.0.1:1/x",
        "jdbc:postgresql://127.0.0.1:1/d?password=hunter2",
        "ftp://127.0.0.1:1/x?key=hunter2",
    ] {
        for (flag, more) in flags.iter().map(|flag| (*flag, "")).chain([("--lookup", " on id")]) {
            let query = if flag == "--queries" { "" } else { "-q 'v min'" };
            let output = sandbox.run(&format!("skyline t.csv {query} {flag} '{address}{more}'"));
            assert!(
                output.status != 0 && !output.stderr.contains("hunter2"),
                "{flag}: {}",
                output.stderr
            );
        }
        sandbox.write(
            "job.toml",
            format!("command = 'skyline'\ninputs = ['t.csv']\nqueries = '{address}'\n"),
        );
        assert!(
            !sandbox
                .run("run job.toml")
                .fails(2, &["--queries takes a path"])
                .stderr
                .contains("hunter2")
        );
    }
}

#[test]
fn a_mistyped_secret_is_not_shown() {
    for line in [
        "me:hunter2@127.0.0.1:1/x",
        "http:/me:hunter2@127.0.0.1:1/x",
        "--store me:hunter2@127.0.0.1:1/x",
        "--store postgres:/me:hunter2@127.0.0.1:1/x",
        "ws://127.0.0.1:1/ --send '@{\"key\":\"hunter2\"}'",
        "wss://127.0.0.1:1/ --cert c '--key=-----BEGIN hunter2'",
    ] {
        let output = Sandbox::new().run(&format!("{ALL} {line}"));
        assert!(output.status != 0 && !output.stderr.contains("hunter2"), "{}", output.stderr);
    }
}

#[test]
fn a_flag_of_another_input_is_refused() {
    for (line, advice) in [
        ("--send x", "ws://"),
        ("--client-id x", "mqtt://"),
        ("--key k", "--cert"),
        ("http://127.0.0.1:1/ --poll 1s", "add --follow"),
        ("http://127.0.0.1:1/ --cert c", "https://"),
        ("ws://127.0.0.1:1/ --poll 1s", "http://"),
        ("mqtt://127.0.0.1:1/t --header 'A: b'", "http://"),
        ("mqtt://127.0.0.1:1/a/%23/b", "a topic or a filter"),
    ] {
        Sandbox::new().run(&format!("{ALL} {line}")).fails(2, &[advice]);
    }
}

#[test]
fn a_path_with_an_at_sign_is_another_input() {
    let server = Server::start(|mut call| match call.number % 2 {
        0 => call.upgrade().and_then(|()| call.say(frame("{\"v\":1}"))),
        _ => no_more(call),
    });
    let sandbox = Sandbox::new();
    let run = |path: &str| {
        sandbox.run(&format!("{ALL} ws://{}{path} --checkpoint saved", server.address))
    };
    run("/ws/btcusdt@trade").ok();
    for other in ["/ws/ethusdt@trade", ""] {
        run(other).fails(1, &["another job", "path"]);
    }
    run("/ws/btcusdt@trade?token=new").ok().says(&["2 rows read"]);
}
