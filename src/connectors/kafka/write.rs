//! Writes each line of output as a Kafka message.
//!
//! All go to partition 0, because a change feed means nothing out of order.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientContext, Message};

use super::client::Topic;
use super::client::{Troubles, config, failure};
use crate::model::Error;
use crate::sink::channel::Channel;
use crate::source::members::members;

const DEFAULTS: [(&str, &str); 3] = [
    ("enable.idempotence", "true"),
    ("queue.buffering.max.kbytes", "16384"),
    // No message gives up, however long the brokers are away.
    ("message.timeout.ms", "0"),
];

pub struct Producer {
    client: ThreadedProducer<Receipts>,
    topic: String,
}

struct Receipts {
    troubles: Troubles,
    /// Until then, a trouble is an error and no warning.
    is_connected: AtomicBool,
    /// What kept the first message from being delivered.
    failure: OnceLock<String>,
}

impl ClientContext for Receipts {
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

/// Why a message of this `length` was not taken.
fn refusal(error: &KafkaError, length: usize) -> String {
    use RDKafkaErrorCode::{MessageBatchTooLarge, MessageSizeTooLarge};
    match error.rdkafka_error_code() {
        Some(MessageSizeTooLarge | MessageBatchTooLarge) => format!(
            "a message of {length} bytes, or its batch, is above Kafka's limit; raise both the topic's max.message.bytes and --kafka message.max.bytes, or write less in each with --select or --emit changes"
        ),
        _ => error.to_string(),
    }
}

/// What a line is about, as the key of its message. A compacted topic needs one, and keeps the last
/// line with each: of a feed, what last became of each row or group.
fn subject(line: &[u8]) -> Vec<u8> {
    let members = members(line);
    let is_change = members.iter().any(|(name, _)| name == "op");
    let is_part = |name: &str| {
        ["query", "key", "id", "group", "n", "process"].contains(&name)
            || name == "at" && !is_change
    };
    let parts = members.iter().filter(|(name, _)| is_part(name));
    let parts: Vec<Vec<u8>> =
        parts.map(|(name, json)| [format!("\"{name}\":").as_bytes(), json].concat()).collect();
    [b"{", &*parts.join(&b','), b"}"].concat()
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
        Ok(Producer { client, topic: topic.name.clone() })
    }
}

impl Channel for Producer {
    fn name(&self) -> String {
        self.topic.clone()
    }

    fn send(&mut self, lines: &[u8], durably: bool) -> io::Result<()> {
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            let key = subject(line);
            let record = || BaseRecord::to(&self.topic).partition(0).key(&key).payload(line);
            // A line that waits alone for room in the queue will never have it.
            while let (was_empty, Err((error, _))) = (self.is_empty(), self.client.send(record())) {
                if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                    return Err(io::Error::other(refusal(&error, line.len())));
                } else if was_empty {
                    let advice =
                        "is longer than the queue; raise --kafka queue.buffering.max.kbytes";
                    return Err(io::Error::other(format!(
                        "a message of {} bytes {advice}",
                        line.len()
                    )));
                }
                self.wait()?;
            }
        }
        while durably && !self.is_empty() {
            self.wait()?;
        }
        self.check()
    }
}

impl Producer {
    fn is_empty(&self) -> bool {
        self.client.in_flight_count() == 0
    }

    fn wait(&self) -> io::Result<()> {
        std::thread::sleep(Duration::from_millis(2));
        self.check()
    }

    /// Fails if a message has been refused.
    fn check(&self) -> io::Result<()> {
        self.client
            .context()
            .failure
            .get()
            .map_or(Ok(()), |failure| Err(io::Error::other(failure.clone())))
    }
}
