//! Pages, polling and server-sent events, against scripted servers.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::remote::{ALL, no_more};
use crate::servers::{EVENTS, Server};
use crate::support::{Sandbox, wait_until};

#[test]
fn every_page_is_read() {
    let server = Server::start(|call| {
        let link = |to: &str| {
            format!("Link: </first>; rel=\"first\", <{to}>; title=\"a, b\"; rel=\"next last\"\r\n")
        };
        match (call.path(), call.header("x-key")) {
            (_, None) => call.reply("401 No", "", ""),
            ("/rows", _) => {
                call.reply("200 OK", &link("?page=2"), r#"{"items":[{"id":"a","v":1}]}"#)
            }
            ("/rows?page=2", _) if call.number == 1 => call.reply("429 Later", "", ""),
            ("/rows?page=2", _) => call.reply("200 OK", &link("rows?page=3"), r#"{"items":[]}"#),
            ("/rows?page=3", _) => {
                call.reply("200 OK", &link("/rows"), r#"{"items":[{"id":"b","v":2}]}"#)
            }
            ("/table", _) => call.reply("200 OK", &link("/rest"), "id,v\na,1\n"),
            ("/rest", _) => call.reply("200 OK", "", "v,id\n2,b\n"),
            ("/bad", _) => call.reply("200 OK", &link("/worse"), "id,v\na,1\n"),
            ("/worse", _) => call.reply("200 OK", "", "id,v\nb,2\nc,high\n"),
            ("/away", _) => call.reply("200 OK", &link("http://localhost:1/"), "id,v\na,1\n"),
            _ => {
                let next = link(&format!("/endless?after={}", call.number));
                let body = format!("{{\"items\":[],\"next\":{}}}", call.number);
                call.reply("200 OK", &next, body)
            }
        }
    });
    let sandbox = Sandbox::new();
    let job = |rest: &str| format!("{ALL} --header 'X-Key: k' http://{}/{rest}", server.address);
    assert_eq!(sandbox.run(&job("rows --records items")).ids(), "a b");
    assert_eq!(sandbox.run(&job("rows")).ids(), "a b");
    for _ in 0..2 {
        assert_eq!(
            sandbox.run(&job("table --checkpoint saved")).says(&["2 rows read"]).ids(),
            "a b"
        );
    }
    sandbox.start(&job("rows --records items --follow")).await_output("\"b\"");
    sandbox.run(&job("bad")).fails(1, &["page 2, line 3"]);
    sandbox.run(&job("away")).fails(1, &["another server"]);
    sandbox.run(&job("endless")).fails(1, &["100 pages in a row"]);
}

#[test]
fn a_followed_address_is_not_asked_before_its_time() {
    for (flag, header, least) in
        [("--poll 300ms", "max-age=3600", 300), ("", "public, max-age=0", 1000)]
    {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let noted = asked.clone();
        let server = Server::start(move |call| {
            noted.lock().unwrap().push(Instant::now());
            let (header, row) = (
                format!("Cache-Control: {header}\r\n"),
                format!("[{{\"id\":\"r{0}\",\"v\":{0}}}]", call.number),
            );
            match call.number {
                1 => no_more(call),
                2 => call.reply("503 Busy", "", ""),
                _ => call.reply("200 OK", &header, row),
            }
        });
        let sandbox = Sandbox::new();
        let run = sandbox.start(&format!("{ALL} http://{}/ --follow {flag}", server.address));
        run.await_output("r3");
        assert!(!run.stderr().contains("gap"), "{}", run.stderr());
        let asked = asked.lock().unwrap();
        assert!(asked.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(least)));
    }
}

#[test]
fn an_empty_answer_has_no_rows() {
    for (flag, second) in [("", r#"{"data":[]}"#), ("--records data", r#"{"busy":true}"#)] {
        let server = Server::start(move |call| match call.number {
            0 => call.reply("200 OK", "", r#"{"data":[{"id":"a","v":1}]}"#),
            1 => call.reply("200 OK", "", second),
            2 => call.reply("200 OK", "", "{\n  \"data\": []\n}\n"),
            3 => call.reply("200 OK", "", r#"{"data":[{"id":"b","v":2}]}"#),
            _ => no_more(call),
        });
        let job =
            format!("{ALL} --follow --poll 10ms --latest-by id http://{}/ {flag}", server.address);
        Sandbox::new().start(&job).await_output(r#""id":"b","n":2"#);
    }
}

fn events(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|number| format!("id: {number}\ndata: {{\"g\":\"all\",\"v\":1}}\n\n")).collect()
}

#[test]
fn a_long_replay_is_counted_once_also_after_a_crash() {
    let server = Server::start(|mut call| match call.number {
        0 => call.say(format!("{EVENTS}{}", events(0..3000))).and_then(|()| call.linger()),
        1 => call.say(format!("{EVENTS}data: ping\n\n{}", events(0..3500))),
        2 => call.reply("200 OK", "Content-Type: text/html\r\n", "<html>Back soon</html>"),
        3 => call.say(format!(
            "{EVENTS}event: hello\ndata: {{\"g\":\"all\",\"v\":0}}\n\n{}",
            events(10..3501)
        )),
        _ => no_more(call),
    });
    let sandbox = Sandbox::new();
    let job = format!(
        "skyline http://{}/ --per g -q 'sum(v) max' --emit changes --checkpoint saved --checkpoint-every 1h",
        server.address
    );
    sandbox.start(&job).await_output(":3000}");
    let output =
        sandbox.run(&job).ok().says(&["3,502 rows read", "1 notice", "6,490 repeated messages"]);
    assert_eq!(output.lines().last().unwrap()["row"]["sum(v)"], 3501);
}

#[test]
fn a_replay_past_what_is_remembered_is_refused() {
    let server = Server::start(|mut call| call.say(format!("{EVENTS}{}", events(0..100_001))));
    let job = format!("skyline http://{}/ --per g -q 'sum(v) max'", server.address);
    Sandbox::new().run(&job).fails(1, &["ignores Last-Event-ID", "100,001 rows read"]);
}

#[test]
fn compressed_events_come_without_waiting_for_more() {
    let server = Server::start(|mut call| {
        call.say("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\nContent-Encoding: gzip\r\n\r\n")?;
        let mut gzip = flate2::write::GzEncoder::new(&mut call.wire, flate2::Compression::best());
        write!(gzip, "{}data: {{\"id\":\"last\",\"v\":0}}\n\n", ": padding\n".repeat(50_000))?;
        gzip.flush()?;
        std::io::copy(gzip.get_mut(), &mut std::io::sink()).map(drop)
    });
    let sandbox = Sandbox::new();
    let run = sandbox.start(&format!("{ALL} --emit changes http://{}/", server.address));
    wait_until("the event", || run.stdout().contains("last"));
}
