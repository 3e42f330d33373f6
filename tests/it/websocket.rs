//! Exchanges and Jetstream, against scripted servers.

use std::io;
use std::time::{Duration, Instant};

use serde_json::json;
use tungstenite::protocol::{CloseFrame, Role};
use tungstenite::{Message, WebSocket};

use crate::remote::{ALL, no_more};
use crate::servers::{Call, Server, Wire, commit, frame};
use crate::support::Sandbox;

fn accept(mut call: Call) -> io::Result<WebSocket<Box<dyn Wire>>> {
    call.upgrade()?;
    Ok(WebSocket::from_raw_socket(call.wire, Role::Server, None))
}

/// A server that sends these messages, and then has no more.
fn saying(messages: &'static [&str]) -> Server {
    Server::start(move |mut call| match call.number % 2 {
        0 => {
            call.upgrade().and_then(|()| messages.iter().try_for_each(|text| call.say(frame(text))))
        }
        _ => no_more(call),
    })
}

#[test]
fn each_connection_subscribes_and_a_quiet_server_is_pinged() {
    let server = Server::start(|call| {
        let number = call.number;
        if number == 2 {
            return no_more(call);
        }
        let mut socket = accept(call)?;
        let heard = [(); 3].map(|()| socket.read().unwrap());
        if heard
            == ["login hunter2".into(), "{\n\"op\":1}".into(), Message::Ping(Default::default())]
        {
            socket.send(format!("{{\"id\":\"r{number}\",\"v\":{number}}}").into()).unwrap();
        }
        socket
            .close(Some(CloseFrame { code: 1008.into(), reason: "slow\x1b down, hunter2".into() }))
            .map_err(io::Error::other)
    });
    let sandbox = Sandbox::with("hello.json", "{\n\"op\":1}\r\n");
    let job = format!(
        "{ALL} --emit final ws://{}/ --send 'login hunter2' --send @hello.json --idle-timeout 3s",
        server.address
    );
    let output = sandbox.run(&job).says(&["code 1008: slow", " down"]);
    assert!(!output.stderr.contains('\x1b') && !output.stderr.contains("hunter2"));
    assert_eq!(output.ids(), "r0 r1");
}

#[test]
fn an_array_gives_a_row_for_each_element() {
    let run = |server: &Server, flags: &str| {
        Sandbox::new().run(&format!("{ALL} --emit final ws://{}/ {flags}", server.address))
    };
    let plain = saying(&[
        "[]",
        "[{\"id\":\"a\",\n\"v\":1},\n {\"id\":\"b\",\"v\":2}]",
        r#"{"id":"c","v":3}"#,
    ]);
    assert_eq!(run(&plain, "").says(&["3 rows read", "1 notice"]).ids(), "a b c");
    let nested = saying(&[
        r#"{"type":"subscribed","data":{}}"#,
        "pong",
        r#"{"data":[{"id":"a","v":1},{"id":"b","v":2}],"seq":1}"#,
        r#"{"data":[{"id":"c","v":3},{"id":"#,
    ]);
    let skipping = run(&nested, "--records data --on-error skip");
    assert_eq!(skipping.says(&["2 notices", "1 skipped", "message 4"]).ids(), "a b");
    let misspelt = saying(&[r#"{"data":[{"v":1}]}"#; 10]);
    run(&misspelt, "--records dta").says(&["did you mean \"data\"", "10 notices"]);
}

#[test]
fn a_server_that_answers_and_hangs_up_is_asked_ever_more_slowly() {
    let start = Instant::now();
    let server = Server::start(|mut call| match call.number {
        4 => no_more(call),
        _ => call.upgrade().and_then(|()| call.say(frame("{\"v\":1}"))),
    });
    Sandbox::new().run(&format!("{ALL} ws://{}/", server.address)).ok().says(&["4 rows read"]);
    assert!(start.elapsed() >= Duration::from_millis(100 + 200 + 400 + 800));
}

/// A generated post in the second version, whose cursor is `seq`.
fn post(seq: u64, server: &str) -> Vec<u8> {
    let payload = json!({
        "$type": "network.bsky.jetstream.subscribeEvents#commit", "seq": seq, "did": format!("did:plc:{server}"), "time": "2026-01-01T00:00:00Z",
        "operation": "create", "collection": "app.bsky.feed.post", "rkey": format!("k{seq}"), "record": { "text": "hi" },
    });
    frame(&json!({ "$type": "message", "payload": payload }).to_string())
}

/// Has the posts from `first` to `last`, and treats a cursor as Jetstream does. Its live tip is at `last`.
fn jetstream(name: &'static str, first: u64, last: u64) -> Server {
    let has_ended = std::sync::atomic::AtomicBool::new(false);
    Server::start(move |mut call| {
        let from = call.cursor().filter(|&cursor| cursor <= last).unwrap_or(last);
        if from < first {
            let body = r#"{"error":"CursorTooOld","message":"below the floor"}"#;
            call.say(format!(
                "HTTP/1.1 400 Bad Request\r\nContent-Length: {}\r\n\r\n",
                body.len()
            ))?;
            std::thread::sleep(Duration::from_millis(50));
            return call.say(body);
        }
        if call.cursor() == Some(last) && has_ended.load(std::sync::atomic::Ordering::Relaxed) {
            return no_more(call);
        }
        has_ended.store(true, std::sync::atomic::Ordering::Relaxed);
        call.upgrade()?;
        (from..=last).try_for_each(|seq| call.say(post(seq, name)))
    })
}

#[test]
fn a_cursor_goes_on_only_where_it_means_something() {
    for (name, first, last, refusal) in [
        ("a", 400, 502, None),
        ("a", 600, 700, Some("CursorTooOld: below the floor")),
        ("b", 1, 7, Some("another server's")),
        ("b", 400, 900, Some("another server's")),
    ] {
        let sandbox = Sandbox::new();
        let run = |server: &Server, flag: &str| {
            sandbox.run(&format!(
                "skyline ws://{}/s -q 'length(text) max' --emit final --checkpoint saved {flag}",
                server.address
            ))
        };
        run(&jetstream("a", 400, 500), "").ok().says(&["1 row read"]);
        let moved = jetstream(name, first, last);
        match refusal {
            // The flag gives up only a cursor that is of no use.
            None => run(&moved, "--start newest").ok().says(&["3 rows read"]),
            Some(cause) => {
                run(&moved, "").fails(1, &[cause, "--start newest"]);
                run(&moved, "--start newest").ok().says(&[cause, "gap of", "2 rows read"])
            }
        };
    }
}

#[test]
fn a_gap_that_jetstream_announces_is_a_warning() {
    let server = Server::start(|mut call| {
        if call.number > 0 {
            return no_more(call);
        }
        call.upgrade()?;
        call.say(frame(r#"{"$type":"message","payload":{"$type":"network.bsky.jetstream.subscribeEvents#info","name":"OutdatedCursor","message":"from 5"}}"#))?;
        call.say(frame(&commit(1_767_225_600_000_000, "like", 1, Some(7))))?;
        call.say(frame(r#"{"$type":"error","error":"ConsumerTooSlow"}"#))
    });
    let job = format!("skyline ws://{}/ --per post -q 'count() max'", server.address);
    Sandbox::new().run(&job).ok().says(&[
        "announces a gap",
        "OutdatedCursor: from 5",
        "ConsumerTooSlow",
        "1 row read",
        "2 notices",
    ]);
}

#[test]
fn a_server_that_does_not_go_on_at_the_cursor_is_told_of() {
    let server = Server::start(|mut call| match call.number as u64 {
        2 => no_more(call),
        number => call.upgrade().and_then(|()| call.say(post(2 + 500 * number, "a"))),
    });
    let job = format!("skyline ws://{}/ -q 'length(text) max'", server.address);
    Sandbox::new().run(&job).ok().says(&["goes on at the event 502", "2 rows read"]);
}
