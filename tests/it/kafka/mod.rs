//! Kafka in and out: against a real broker, and against librdkafka's mock for faults.

mod faults;
mod login;
mod real;

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::support::{Sandbox, wait_until};

const PATIENCE: Duration = Duration::from_secs(60);

/// A partition, a timestamp in milliseconds, a key and a value.
type Sent<'a> = (i32, i64, &'a [u8], Option<&'a str>);

/// A broker with the topics `in` and `out`.
trait Broker {
    fn address(&self) -> String;

    fn url(&self, topic: &str) -> String {
        format!("kafka://{}/{topic}", self.address())
    }

    fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address());
        config
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        self.config().set("group.id", group).set("enable.auto.commit", "false").create().unwrap()
    }

    fn send(&self, messages: &[Sent]) {
        let producer: BaseProducer = self.config().create().unwrap();
        for &(partition, time, key, value) in messages {
            let record = BaseRecord::to("in").partition(partition).timestamp(time).key(key);
            producer.send(BaseRecord { payload: value, ..record }).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// Each reading is a partition, an id, a time and a value.
    fn produce(&self, readings: &[(i32, &str, i64, i64)]) {
        let json =
            |&(_, id, t, v): &_| format!("{:#}", serde_json::json!({ "id": id, "t": t, "v": v }));
        let values: Vec<String> = readings.iter().map(json).collect();
        let messages = readings.iter().zip(&values);
        let messages = messages.map(|(reading, value)| (reading.0, 1, &b""[..], Some(&**value)));
        self.send(&messages.collect::<Vec<_>>());
    }

    /// The keys and values of the messages of `out`, up to the first that has `text`.
    fn receive(&self, text: &str) -> Vec<[String; 2]> {
        let (consumer, mut assignment) = (self.consumer("test"), TopicPartitionList::new());
        assignment.add_partition_offset("out", 0, Offset::Beginning).unwrap();
        consumer.assign(&assignment).unwrap();
        let mut received: Vec<[String; 2]> = Vec::new();
        wait_until(text, || {
            let message = consumer.poll(Duration::from_millis(50)).and_then(Result::ok);
            let read = |part: Option<&[u8]>| String::from_utf8(part.unwrap().to_vec()).unwrap();
            received.extend(message.map(|message| [message.key(), message.payload()].map(read)));
            received.last().is_some_and(|[_, last]| last.contains(text))
        });
        received
    }

    /// Waits until `group` has committed `offset` of a `partition` of `in`.
    fn await_commit(&self, group: &str, partition: i32, offset: i64) {
        let (consumer, mut list) = (self.consumer(group), TopicPartitionList::new());
        list.add_partition("in", partition);
        wait_until("the commit", || {
            let committed = consumer.committed_offsets(list.clone(), PATIENCE).unwrap();
            committed.elements()[0].offset() == Offset::Offset(offset)
        });
    }
}

/// Partitions have their own watermarks, through a run and a resumed one of so many `processes`.
fn resume_partitioned(broker: &impl Broker, processes: [usize; 2]) {
    let sandbox = Sandbox::new();
    let command = format!(
        "skyline {} -q 'v min' --time t --window 1h --partitioned --checkpoint saved -o out.jsonl",
        broker.url("in")
    );
    let mut summaries = Vec::new();
    let stages = [
        (processes[0], [(0, "a", 10, 5), (0, "x", 30, 9), (1, "b", 11, 4), (1, "y", 12, 9)], "b"),
        (processes[1], [(1, "c", 13, 3), (1, "d", 14, 2), (1, "z", 20, 9), (1, "w", 20, 9)], "d"),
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

/// A changed job reads the topic again up to its offsets, and goes on from those.
fn rebuild(broker: &impl Broker) {
    let sandbox = Sandbox::new();
    let stages = [
        ("v min", [(0, "b", 10, 9), (0, "a", 11, 5)], "a"),
        ("v max", [(0, "c", 12, 1), (1, "d", 13, 10)], "d"),
    ];
    let run = |(query, readings, last): (&str, [_; 2], &str)| {
        broker.produce(&readings);
        let job = sandbox.start(&format!(
            "skyline {} -q '{query}' --checkpoint saved --rebuild",
            broker.url("in")
        ));
        job.await_output(&format!("\"op\":\"+\",\"id\":\"{last}\""));
        job.signal("TERM");
        job.wait().fails(143, &[])
    };
    let [_, mut rebuilt] = stages.map(run);
    rebuilt.status = 0;
    let changes = rebuilt.says(&["rebuilding"]).brief(&["op", "id", "why"]);
    assert_eq!(changes, "- a removed, + b arrived, - b dominated, + d arrived");
}
