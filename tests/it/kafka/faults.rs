//! Faults, injected into librdkafka's mock cluster, and commands that never reach a broker.

use std::process::Command;

use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::{Broker, PATIENCE, rebuild, resume_partitioned};
use crate::support::{Running, Sandbox, wait_until};

type Mock = MockCluster<'static, DefaultProducerContext>;

impl Broker for Mock {
    fn address(&self) -> String {
        self.bootstrap_servers()
    }
}

fn mock() -> Mock {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("in", 2, 1).unwrap();
    cluster.create_topic("out", 2, 1).unwrap();
    cluster
}

/// Runs the calling test again in a process of its own, unless this is that process. Returns whether it has done so.
///
/// To take a broker down, the mock closes its port and binds it again, and aborts the process if it cannot.
/// A child that another test is starting at that moment still holds the port.
fn has_run_alone() -> bool {
    const IS_ALONE: &str = "SKYSTREAM_TEST_IS_ALONE";
    if std::env::var_os(IS_ALONE).is_some() {
        return false;
    }
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", std::thread::current().name().unwrap()]).env(IS_ALONE, "1");
    let output = Running::new(&mut test).finish();
    assert!(output.stdout.contains("ok. 1 passed"), "{}{}", output.stdout, output.stderr);
    true
}

#[test]
fn a_job_outlasts_outages_of_its_input_and_its_output() {
    if has_run_alone() {
        return;
    }
    let (input, output, sandbox) = (mock(), mock(), Sandbox::new());
    input.produce(&[(0, "a", 1, 5)]);
    let job = sandbox.start(&format!(
        "skyline {} -q 'v min' -o {} --kafka reconnect.backoff.max.ms=200",
        input.url("in"),
        output.url("out")
    ));
    output.receive(r#""op":"+","id":"a""#);
    for (broker, topic) in [(&input, "in"), (&output, "out")] {
        broker.broker_down(1).unwrap();
        let warning = format!("warning: {}: ", broker.url(topic));
        wait_until(&warning, || job.stderr().contains(&warning));
    }
    input.broker_up(1).unwrap();
    input.produce(&[(1, "b", 2, 4)]);
    output.broker_up(1).unwrap();
    assert_eq!(output.receive(r#""op":"+","id":"b""#).len(), 3);
    job.signal("TERM");
    job.wait().fails(143, &["still trying", "2 rows read"]);
}

#[test]
fn a_message_may_hold_its_rows_in_an_array() {
    let (broker, sandbox) = (mock(), Sandbox::new());
    let producer: BaseProducer =
        rdkafka::ClientConfig::new().set("bootstrap.servers", broker.address()).create().unwrap();
    for value in [r#"{"hello":1}"#, r#"{"data":[{"id":"a","v":2},{"id":"b","v":1}]}"#] {
        producer.send(BaseRecord::<(), _>::to("in").partition(0).payload(value)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    let job = sandbox.start(&format!("skyline {} -q 'v min' --records data", broker.url("in")));
    job.await_output(r#""id":"b""#);
    job.signal("TERM");
    job.wait().fails(143, &["2 rows read", "1 notice"]);
}

#[test]
fn a_result_above_the_message_limit_is_explained() {
    let (broker, sandbox) =
        (mock(), Sandbox::with("in.csv", format!("v,w\n1,{}\n", "x".repeat(5000))));
    let command = format!("skyline in.csv -q 'v min' -o {}", broker.url("out"));
    let advice = ["above Kafka's limit", "max.message.bytes"];
    sandbox.run(&format!("{command} --kafka message.max.bytes=1000")).fails(1, &advice);
    sandbox
        .run(&format!("{command} --kafka queue.buffering.max.kbytes=1"))
        .fails(1, &["longer than the queue"]);
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
    broker.request_errors(RDKafkaApiKey::Produce, &[refusal]);
    sandbox.run(&command).fails(1, &advice);
    sandbox.run(&command).ok();
}

#[test]
fn a_topic_made_anew_stops_the_job_until_it_is_told_to_go_on() {
    let (old, new, sandbox) = (mock(), mock(), Sandbox::new());
    let command =
        |broker: &Mock| format!("skyline {} -q 'v min' --checkpoint saved", broker.url("in"));
    old.produce(&[(0, "a", 1, 6), (0, "b", 1, 5)]);
    let job = sandbox.start(&command(&old));
    job.await_output(r#""id":"b""#);
    job.signal("TERM");
    job.wait().fails(143, &[]);

    new.produce(&[(0, "c", 1, 4)]);
    let advice = "--kafka auto.offset.reset=earliest";
    sandbox.run(&command(&new)).fails(1, &["made anew", advice]);
    sandbox.start(&format!("{} {advice}", command(&new))).await_output(r#""op":"-","id":"b""#);
}

#[test]
fn partitions_resume_at_another_process_count() {
    resume_partitioned(&mock(), [2, 1]);
}

#[test]
fn a_partition_that_is_new_on_resuming_is_read_whole() {
    let (old, new, sandbox) = (MockCluster::new(1).unwrap(), mock(), Sandbox::new());
    old.create_topic("in", 1, 1).unwrap();
    let start = |broker: &Mock| {
        let flags = "--start newest --partitioned --checkpoint saved --checkpoint-every 50ms";
        let url = broker.url("in");
        let command = format!("skyline {url} -q 'v min' {flags} --kafka group.id=g -o out.jsonl");
        sandbox.start_cluster(&[&command, &command])
    };
    old.produce(&[(0, "old", 1, 0)]);
    let processes = start(&old);
    old.await_commit("g", 0, 1);
    processes[0].signal("TERM");
    processes.into_iter().for_each(|process| drop(process.wait().fails(143, &[])));

    new.produce(&[(0, "old", 1, 0), (1, "new", 1, 5)]);
    let _processes = start(&new);
    wait_until("the new row", || sandbox.read("out.jsonl").contains(r#""id":"new""#));
    assert!(!sandbox.read("out.jsonl").contains("old"));
}

#[test]
fn the_clock_reports_the_last_reading_but_not_while_the_broker_is_down() {
    if has_run_alone() {
        return;
    }
    let (broker, sandbox) = (mock(), Sandbox::new());
    let now = || jiff::Timestamp::now().as_millisecond();
    broker.produce(&[(0, "a", now(), 5), (1, "b", now(), 6)]);
    let flags = "--time t --window 8s --kafka reconnect.backoff.max.ms=200";
    let job = sandbox.start(&format!("skyline {} -q 'v min' {flags}", broker.url("in")));
    job.await_output(r#""op":"+","id":"a""#);
    broker.broker_down(1).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(10));
    assert!(!job.stdout().contains("expired"), "{}", job.stdout());
    broker.broker_up(1).unwrap();
    job.await_output("expired");
}

#[test]
fn offsets_count_the_markers_of_transactions() {
    let broker = mock();
    let producer: BaseProducer = broker.config().set("transactional.id", "t").create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for value in [r#"{"v":1}"#, r#"{"v":2}"#, "oops"] {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<(), _>::to("in").partition(1).payload(value)).unwrap();
        producer.commit_transaction(PATIENCE).unwrap();
    }
    // Each transaction's marker takes an offset.
    let command = format!("skyline {} -q 'v min'", broker.url("in"));
    let sandbox = Sandbox::new();
    sandbox.run(&command).fails(1, &["partition 1, offset 4:", "oops"]);
    let flags = "--on-error skip --checkpoint saved --checkpoint-every 50ms --kafka group.id=g";
    let _job = sandbox.start(&format!("{command} {flags}"));
    broker.await_commit("g", 1, 6);
}

#[test]
fn wrong_commands_are_refused_without_their_secrets() {
    let (broker, sandbox) = (mock(), Sandbox::with("in.csv", "v\n1\n"));
    let url = broker.url("in");
    let cases = [
        (format!("{url} --send hello"), "ws://"),
        ("in.csv --start newest".to_owned(), "--start"),
        (url.replace("//", "//me:hunter2@"), "sasl.password"),
        (format!("in.csv -o {}", url.replace("//", "//me:hunter2/x@")), "sasl.password"),
        (format!("{url} --kafka no.such.thing=hunter2"), "--kafka no.such.thing"),
        (format!("{url} --kafka security.protocol=hunter2"), "--kafka security.protocol"),
        (format!("{url} --kafka sasl.password:hunter2=="), "NAME=VALUE"),
    ];
    for (arguments, advice) in cases {
        let output = sandbox.run(&format!("skyline {arguments} -q 'v min'")).fails(2, &[advice]);
        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
    }
}

#[test]
fn a_changed_job_reads_its_topic_again() {
    rebuild(&mock());
}
