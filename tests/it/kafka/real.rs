//! Against tansu, a real broker, which `.ci/kafka` installs. It is found at `$TANSU`, or on the path.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use super::{Broker, rebuild, resume_partitioned};
use crate::support::{Output, Running, Sandbox, free_address, wait_until};

/// 2024-01-01T00:00:00Z, in milliseconds.
const NEW_YEAR: i64 = 1_704_067_200_000;

pub struct Tansu {
    address: String,
    _process: Running,
}

impl Broker for Tansu {
    fn address(&self) -> String {
        self.address.clone()
    }
}

fn tansu(line: &str) -> Running {
    let mut command = Command::new(std::env::var_os("TANSU").unwrap_or("tansu".into()));
    Running::new(command.args(line.split_whitespace()))
}

impl Tansu {
    /// Its clients are sent to the `front`, if it has one.
    fn start(flags: &str, front: Option<&str>) -> Tansu {
        let address = free_address();
        let front = front.unwrap_or(&address);
        let urls =
            format!("--listener-url tcp://{address} --advertised-listener-url tcp://{front}");
        let process = tansu(&format!("broker {urls} {flags}"));
        wait_until("the broker", || TcpStream::connect(&address).is_ok());
        Tansu { address, _process: process }
    }

    /// A consumer of several of its partitions can stall while one of them has nothing new.
    fn new(partitions: usize) -> Tansu {
        Tansu::behind(None, partitions)
    }

    pub fn behind(front: Option<&str>, partitions: usize) -> Tansu {
        let broker = Tansu::start("", front);
        for topic in ["in", "out"] {
            let address = &broker.address;
            tansu(&format!(
                "topic create {topic} --partitions {partitions} --broker tcp://{address}"
            ))
            .finish()
            .ok();
        }
        broker
    }

    /// Runs a job on `in` until it has written `last`.
    #[track_caller]
    fn run(&self, sandbox: &Sandbox, flags: &str, last: &str) -> Output {
        let job = sandbox.start(&format!("skyline {} -q 'v min' {flags}", self.url("in")));
        job.await_output(last);
        job.signal("TERM");
        Output { status: 0, ..job.wait().fails(143, &[]) }
    }
}

#[test]
fn a_job_reads_a_topic_and_writes_to_one() {
    let (broker, sandbox) = (Tansu::new(1), Sandbox::new());
    broker.produce(&[(0, "a", 1, 5), (0, "b", 2, 4)]);
    let (input, output) = (broker.url("in"), broker.url("out"));
    let _job =
        sandbox.start(&format!("skyline {input} -q 'v min' --format json --chunk 1 -o {output}"));
    let keys = broker.receive(r#""op":"+","id":"b""#).into_iter().map(|[key, _]| key);
    let (a, b) = (r#"{"id":"a","n":1}"#, r#"{"id":"b","n":2}"#);
    assert_eq!(keys.collect::<Vec<_>>(), [a, a, b]);
}

#[test]
fn each_process_resumes_its_own_partition() {
    resume_partitioned(&Tansu::new(2), [2, 2]);
}

#[test]
fn messages_offer_their_time_and_key_unless_they_have_such_fields() {
    let (broker, sandbox) = (Tansu::new(1), Sandbox::new());
    broker.send(&[
        (0, NEW_YEAR, b"007", Some(r#"{"v":3}"#)),
        (0, NEW_YEAR + 1500, b"\0\xff", Some(r#"{"v":2}"#)),
        (0, NEW_YEAR + 2000, b"outer", Some(r#"{"v":1,"_key":"own"}"#)),
    ]);
    let output = broker.run(&sandbox, "--id _key --chunk 1", "own");
    assert!(output.stdout.contains(r#""row":{"v":3}"#), "{}", output.stdout);
    assert_eq!(output.brief(&["op", "id"]), "+ 007, - 007, + 0x00ff, - 0x00ff, + own");
    let output = broker.run(&sandbox, "--select _key,_time --chunk 1", "own");
    let selected = r#"{"_key":"0x00ff","_time":"2024-01-01T00:00:01.5Z"}"#;
    assert!(output.stdout.contains(selected), "{}", output.stdout);
    assert!(output.stdout.contains(r#""_key":"007""#), "{}", output.stdout);
}

#[test]
fn a_tombstone_retracts_its_key_or_is_passed_over() {
    let values = |values: [&'static str; 4]| values.map(Some);
    let json = values([
        r#"{"v":1,"t":10}"#,
        r#"{"v":2,"t":20}"#,
        r#"{"v":0,"t":40}"#,
        r#"{"v":9,"t":90}"#,
    ]);
    let lines = values(["1,10", "2,20", "0,40", "9,90"]);
    for (format, [a, b, c, d]) in [("", json), ("--columns v,t", lines)] {
        let (broker, sandbox) = (Tansu::new(1), Sandbox::new());
        let sent = [("z", None), ("a", a), ("b", b), ("a", None), ("", None), ("c", c), ("d", d)];
        let times = (0..).map(|second| NEW_YEAR + 1000 * second);
        let sent =
            sent.iter().zip(times).map(|(&(key, value), time)| (0, time, key.as_bytes(), value));
        broker.send(&sent.collect::<Vec<_>>());
        let timed = "--window 1h --slide 1s --idle-timeout 1s";
        let cases = [
            ("--chunk 1".to_owned(), "+ a, - a, + b, - b, + c"),
            ("--chunk 1 --block-size 1".to_owned(), "+ a, - a, + b, - b, + c"),
            (format!("--time _time {timed}"), "+ a, - a, + b, - b, + c"),
            (format!("--time t {timed}"), "+ a, - a, + b, - b, + c"),
        ];
        for (flags, changes) in cases {
            let flags = format!("{format} --id _key --latest-by _key {flags}");
            let output = broker.run(&sandbox, &flags, r#""op":"+","id":"c""#);
            let output = output.says(&["2 retractions", "1 tombstone passed over"]);
            assert_eq!(output.brief(&["op", "id"]), changes, "{flags}");
        }
        let output = broker.run(&sandbox, &format!("{format} --id _key --chunk 1"), r#""id":"c""#);
        let output = output.says(&["3 tombstones passed over"]);
        assert_eq!(output.brief(&["op", "id"]), "+ a, - a, + c");
    }
}

#[test]
fn a_job_that_starts_at_the_newest_resumes_from_there_and_tells_its_group() {
    let (broker, sandbox) = (Tansu::new(1), Sandbox::new());
    // One at a time, as tansu takes the start of the last batch for the end of a partition.
    broker.produce(&[(0, "older", 1, 0)]);
    broker.produce(&[(0, "old", 1, 1)]);
    let await_commit = |offset| broker.await_commit("watched", 0, offset);
    let flags = "--start newest --checkpoint saved --kafka group.id=watched";
    let job = sandbox
        .start(&format!("skyline {} -q 'v min' {flags} --checkpoint-every 50ms", broker.url("in")));
    await_commit(2);
    job.signal("KILL");
    job.wait();
    broker.produce(&[(0, "new", 1, 5)]);
    let output = broker.run(&sandbox, &format!("{flags} --checkpoint-every 1h"), "new");
    assert_eq!(output.ids(), "new");
    await_commit(3);
}

#[test]
fn bad_messages_name_their_offset_and_spoil_no_other() {
    let (broker, sandbox) = (Tansu::new(1), Sandbox::new());
    let values = ["a,5", "\0\0\0\0\x07framed", "\"open,1", "b,4", "shut\",2", "c,1"];
    broker.send(&values.map(|value| (0, NEW_YEAR, &b""[..], Some(value))));
    let command = format!("skyline {} -q 'v min' --columns id,v", broker.url("in"));
    sandbox.run(&command).fails(1, &["partition 0, offset 1", "schema registry"]);
    sandbox.run(&format!("{command} --by _kye")).fails(2, &["no column", "_key"]);
    let output = broker.run(&sandbox, "--columns id,v --on-error skip --chunk 1", r#""id":"c""#);
    assert!(output.says(&["6 rows read, 2 skipped"]).stdout.contains(r#""id":"b""#));
}

#[test]
fn a_failed_handshake_keeps_its_cause_and_hides_the_password() {
    let (broker, sandbox) =
        (Tansu::start("--authentication", None), Sandbox::with("in.csv", "v\n1\n"));
    // tansu has no TLS, so this stands for a port that speaks something else.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let plain = format!("kafka://{}/in", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let answer = |mut stream: TcpStream| stream.write_all(b"no TLS here").map(|()| stream);
        listener.incoming().flatten().map(answer).collect::<Vec<_>>()
    });
    let login = "--kafka sasl.username=somebody --kafka sasl.password=hunter2 --kafka sasl.mechanism=SCRAM-SHA-256";
    let cases = [
        (broker.url("in"), "sasl_plaintext", "unknown-user"),
        (plain, "sasl_ssl", "wrong version number"),
    ];
    for (url, protocol, cause) in cases {
        for ends in [url.clone(), format!("in.csv -o {url}")] {
            let flags = format!("{login} --kafka security.protocol={protocol}");
            let output = sandbox.run(&format!("skyline {ends} -q 'v min' -v {flags}"));
            assert!(!output.fails(1, &[cause]).stderr.contains("hunter2"));
        }
    }
}

#[test]
fn a_changed_job_reads_its_topic_again() {
    rebuild(&Tansu::new(2));
}
