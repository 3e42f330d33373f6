//! Commits each checkpoint's offsets to a consumer group, so that monitoring tools can show the job's lag. The job
//! never reads them back.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Topic, address, config, drain, failure, is_given};
use crate::model::Error;

/// How long the end of a job waits for its last commit.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The next offset of each partition.
type Offsets = BTreeMap<i32, i64>;

/// Commits on a thread of its own, so that no broker can hold up or end the job.
pub struct ConsumerGroup {
    offsets: Option<Sender<Offsets>>,
    /// Disconnects when the thread has processed all offsets and ended.
    done: Receiver<()>,
}

impl ConsumerGroup {
    /// The group that `--kafka group.id` names, if any.
    pub fn new(topic: &Topic) -> Result<Option<ConsumerGroup>, Error> {
        if !is_given(topic, "group.id") {
            return Ok(None);
        }
        let consumer = config(topic, &[("enable.auto.commit", "false")]).create();
        let consumer: BaseConsumer = consumer.map_err(|error| failure(topic, error))?;
        let ((offsets, queue), (working, done), topic) = (channel(), channel(), topic.clone());
        std::thread::spawn(move || {
            let mut was_failing = false;
            for offsets in &queue {
                let newest = queue.try_iter().last().unwrap_or(offsets);
                let outcome = commit(&consumer, &topic.name, newest);
                if let (Err(error), false) = (&outcome, was_failing) {
                    let effect = "the job goes on, and its group's lag is out of date";
                    tracing::warn!("{}: {error}; {effect}", address(&topic));
                }
                was_failing = outcome.is_err();
                // Discard this client's error reports, which would pile up. The reader already warns of outages.
                drain(&consumer);
            }
            drop(working);
        });
        Ok(Some(ConsumerGroup { offsets: Some(offsets), done }))
    }

    /// Commits the offsets of a checkpoint that has been written.
    pub fn commit(&self, offsets: Offsets) {
        if !offsets.is_empty()
            && let Some(queue) = &self.offsets
        {
            let _ = queue.send(offsets);
        }
    }
}

impl Drop for ConsumerGroup {
    fn drop(&mut self) {
        self.offsets = None;
        let _ = self.done.recv_timeout(PATIENCE);
    }
}

fn commit(consumer: &BaseConsumer, topic: &str, offsets: Offsets) -> KafkaResult<()> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition_offset(topic, partition, Offset::Offset(offset))?;
    }
    consumer.commit(&list, CommitMode::Sync)
}
