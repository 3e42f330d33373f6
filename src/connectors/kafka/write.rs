//! Writes each line of output as a Kafka message.
//!
//! All messages go to partition 0, because Kafka keeps order only within a partition, and changes must be read in
//! order.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientContext, Message, Statistics};

use super::client::{Topic, Troubles, config, failure};
use crate::model::{Datum, Error};
use crate::net::health::Health;
use crate::sink::channel::Channel;

const DEFAULTS: [(&str, &str); 4] = [
    ("statistics.interval.ms", "500"),
    ("enable.idempotence", "true"),
    ("queue.buffering.max.kbytes", "16384"),
    // Never time a message out, however long the brokers are unreachable.
    ("message.timeout.ms", "0"),
];

pub struct Producer {
    client: ThreadedProducer<Receipts>,
    topic: String,
    /// The message key of each line that has been announced and not yet sent.
    keys: VecDeque<String>,
}

struct Receipts {
    troubles: Troubles,
    /// Set once the first connection has succeeded. Before that, `connect` reports a problem as an error, so no warning
    /// is logged.
    is_connected: AtomicBool,
    /// The cause of the first failed delivery.
    failure: OnceLock<String>,
}

impl ClientContext for Receipts {
    fn stats(&self, statistics: Statistics) {
        self.troubles.stats(statistics);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.troubles.error(error, reason);
        if self.is_connected.load(Ordering::Relaxed)
            && let Some(warning) = self.troubles.warning()
        {
            tracing::warn!("{warning}");
        }
    }
}

impl ProducerContext for Receipts {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = result {
            let length = message.payload().map_or(0, <[u8]>::len);
            self.failure.get_or_init(|| refusal(error, length));
        }
    }
}

/// Explains why a message of `length` bytes was refused.
fn refusal(error: &KafkaError, length: usize) -> String {
    use RDKafkaErrorCode::{MessageBatchTooLarge, MessageSizeTooLarge};
    match error.rdkafka_error_code() {
        Some(MessageSizeTooLarge | MessageBatchTooLarge) => format!(
            "a message of {length} bytes, or its batch, is above Kafka's limit; raise both the topic's max.message.bytes and --kafka message.max.bytes, or write less in each with --select or --emit changes"
        ),
        _ => error.to_string(),
    }
}

/// The message key of a line: a JSON object of the fields that identify the line's row or group. A compacted topic
/// needs keys, and keeps the last message of each. For a change, the key omits `at`, so compaction keeps the latest
/// change of each row or group.
fn subject(line: &Datum) -> String {
    let fields = if let Datum::Object(fields) = line { &fields[..] } else { &[] };
    let is_change = line["op"] != Datum::Missing;
    let is_part = |name: &str| {
        ["query", "key", "id", "group", "n", "process"].contains(&name)
            || name == "at" && !is_change
    };
    Datum::Object(fields.iter().filter(|(name, _)| is_part(name)).cloned().collect()).to_json()
}

impl Producer {
    pub fn connect(topic: &Topic) -> Result<Producer, Error> {
        let receipts = Receipts {
            troubles: Troubles::new(topic),
            is_connected: AtomicBool::new(false),
            failure: OnceLock::new(),
        };
        let client: ThreadedProducer<Receipts> = config(topic, &DEFAULTS)
            .create_with_context(receipts)
            .map_err(|error| failure(topic, error))?;
        client.context().troubles.connect(client.client(), || ())?;
        client.context().is_connected.store(true, Ordering::Relaxed);
        Ok(Producer { client, topic: topic.name.clone(), keys: VecDeque::new() })
    }

    /// Queues one message, and waits while the queue is full.
    fn enqueue(&self, key: &str, line: &[u8]) -> io::Result<()> {
        let record = || BaseRecord::to(&self.topic).partition(0).key(key).payload(line);
        let length = line.len();
        // If the queue was empty and still had no room, the line is too long, and waiting would not help.
        while let (was_empty, Err((error, _))) = (self.is_empty(), self.client.send(record())) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return Err(io::Error::other(refusal(&error, length)));
            } else if was_empty {
                let advice = "is longer than the queue; raise --kafka queue.buffering.max.kbytes";
                return Err(io::Error::other(format!("a message of {length} bytes {advice}")));
            }
            self.wait()?;
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.client.in_flight_count() == 0
    }

    fn wait(&self) -> io::Result<()> {
        std::thread::sleep(Duration::from_millis(2));
        self.check()
    }

    /// Fails if a message has been refused.
    fn check(&self) -> io::Result<()> {
        let failure = self.client.context().failure.get();
        failure.map_or(Ok(()), |failure| Err(io::Error::other(failure.clone())))
    }
}

impl Channel for Producer {
    fn report_to(&self, health: &Arc<Health>) {
        health.set("output", true);
        let _ = self.client.context().troubles.health.set((health.clone(), "output"));
    }

    fn name(&self) -> String {
        self.topic.clone()
    }

    fn announce(&mut self, line: &Datum) {
        self.keys.push_back(subject(line));
    }

    fn send(&mut self, lines: &[u8], durably: bool) -> io::Result<()> {
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            let key = self.keys.pop_front().unwrap_or_default();
            self.enqueue(&key, line)?;
        }
        while durably && !self.is_empty() {
            self.wait()?;
        }
        self.check()
    }
}
