//! Kafka in and out, over real sockets to librdkafka's mock cluster.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::support::{Sandbox, wait_until};

struct Broker(MockCluster<'static, DefaultProducerContext>);

impl Broker {
    fn new() -> Broker {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("in", 2, 1).unwrap();
        cluster.create_topic("out", 2, 1).unwrap();
        Broker(cluster)
    }

    fn url(&self, topic: &str) -> String {
        format!("kafka://{}/{topic}", self.0.bootstrap_servers())
    }

    fn config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", self.0.bootstrap_servers()).clone()
    }

    /// Each reading is a partition, an id, a time and a value.
    fn produce(&self, readings: &[(i32, &str, i64, i64)]) {
        let producer: BaseProducer = self.config().create().unwrap();
        for &(partition, id, t, v) in readings {
            let payload = format!("{:#}", serde_json::json!({ "id": id, "t": t, "v": v }));
            producer
                .send(BaseRecord::<(), _>::to("in").partition(partition).payload(&payload))
                .unwrap();
        }
        producer.flush(Duration::from_secs(60)).unwrap();
    }
}

#[test]
fn a_job_outlasts_an_outage_and_writes_to_a_topic() {
    let (broker, sandbox) = (Broker::new(), Sandbox::new());
    let consumer: BaseConsumer = broker.config().set("group.id", "test").create().unwrap();
    let mut assignment = TopicPartitionList::new();
    assignment.add_partition_offset("out", 0, Offset::Beginning).unwrap();
    consumer.assign(&assignment).unwrap();
    let mut received = String::new();
    let mut receive =
        |text: &str| {
            wait_until(text, || {
                received.extend(consumer.poll(Duration::from_millis(50)).and_then(Result::ok).map(
                    |message| String::from_utf8_lossy(message.payload().unwrap()).into_owned(),
                ));
                received.contains(text)
            });
        };
    broker.produce(&[(0, "a", 1, 5)]);
    let job = sandbox.start(&format!(
        "skyline {} -q 'v min' -o {} --kafka reconnect.backoff.max.ms=200",
        broker.url("in"),
        broker.url("out")
    ));
    receive("\"op\":\"+\",\"id\":\"a\"");
    broker.0.broker_down(1).unwrap();
    wait_until("the warning", || job.stderr().contains("still trying"));
    broker.0.broker_up(1).unwrap();
    broker.produce(&[(1, "b", 2, 4)]);
    receive("\"why\":\"dominated\",\"by\":\"b\"");
    job.signal("TERM");
    job.wait().fails(143, &["2 rows read"]);
}

#[test]
fn partitions_have_their_own_watermarks_and_resume_at_another_process_count() {
    let (broker, sandbox) = (Broker::new(), Sandbox::new());
    let command = format!(
        "skyline {} -q 'v min' --time t --window 1h --partitioned --checkpoint saved -o out.jsonl",
        broker.url("in")
    );
    let mut summaries = Vec::new();
    let stages = [
        (2, [(0, "a", 10, 5), (0, "x", 30, 9), (1, "b", 11, 4), (1, "y", 12, 9)], "b"),
        (1, [(1, "c", 13, 3), (1, "d", 14, 2), (1, "z", 20, 9), (1, "w", 20, 9)], "d"),
    ];
    for (processes, readings, last) in stages {
        broker.produce(&readings);
        let processes = sandbox.start_cluster(&vec![&command; processes]);
        wait_until(last, || {
            sandbox.read("out.jsonl").contains(&format!("\"op\":\"+\",\"id\":\"{last}\""))
        });
        processes[0].signal("TERM");
        summaries
            .extend(processes.into_iter().map(|process| process.wait().fails(143, &[]).stderr));
    }
    assert_eq!(sandbox.read("out.jsonl").matches("arrived").count(), 4);
    assert!(!summaries.concat().contains("late"), "{summaries:?}");
}

#[test]
fn properties_reach_the_client_and_bad_messages_name_their_offset() {
    let (broker, sandbox) = (Broker::new(), Sandbox::new());
    sandbox
        .run(&format!("skyline {} -q 'v min' --kafka no.such.thing=1", broker.url("in")))
        .fails(2, &["--kafka no.such.thing"]);
    broker.produce(&[(1, "a", 1, 5), (1, "b", 1, 50)]);
    sandbox
        .run(&format!("skyline {} -q 'v min 0..9'", broker.url("in")))
        .fails(1, &["partition 1, offset 1"]);
}
