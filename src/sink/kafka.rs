//! Writes each line of output as a Kafka message.
//!
//! All go to partition 0, because a change feed means nothing out of order.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};
use rdkafka::util::Timeout;

use crate::model::Error;
use crate::source::input::Topic;
use crate::source::kafka::{CONNECT_TIMEOUT, client, failure};

pub struct Producer {
    client: ThreadedProducer<Receipts>,
    topic: String,
}

/// Remembers the first message that could not be delivered.
#[derive(Default)]
struct Receipts(OnceLock<KafkaError>);

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}

impl Producer {
    pub fn connect(topic: &Topic) -> Result<Producer, Error> {
        let defaults = [("enable.idempotence", "true"), ("queue.buffering.max.kbytes", "16384")];
        let client: ThreadedProducer<Receipts> = client(topic, &defaults)
            .create_with_context(Receipts::default())
            .map_err(|error| failure(topic, error))?;
        let metadata = client.client().fetch_metadata(Some(&topic.name), CONNECT_TIMEOUT);
        metadata.map_err(|error| failure(topic, error))?;
        Ok(Producer { client, topic: topic.name.clone() })
    }

    /// Sends whole `lines`; if `durably`, waits until the brokers have all sent so far.
    pub fn send(&mut self, lines: &[u8], durably: bool) -> io::Result<()> {
        for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            let record = || BaseRecord::<(), _>::to(&self.topic).partition(0).payload(line);
            while let Err((error, _)) = self.client.send(record()) {
                if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                    return Err(io::Error::other(error));
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        if durably {
            // Each message gives up by itself after `message.timeout.ms`.
            self.client.flush(Timeout::Never).map_err(io::Error::other)?;
        }
        let failed = self.client.context().0.get().cloned();
        failed.map_or(Ok(()), |error| Err(io::Error::other(error)))
    }
}
