//! Reads this process's partitions of a topic.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{CONNECT_TIMEOUT, Topic, Troubles, address, config, drain, failure, is_given};
use super::group::ConsumerGroup;
use crate::model::{Error, Numbering, Place, inert};
use crate::source::delivery::{Delivery, DeliverySender, Reading, Stop};
use crate::source::messaging::partition::{self, Partition};
use crate::source::position::Position;
use crate::source::transport::{Identity, Lifetime, Listener, Source};

const DEFAULTS: [(&str, &str); 7] = [
    ("statistics.interval.ms", "500"),
    ("group.id", "skystream"),
    ("enable.auto.commit", "false"),
    ("auto.offset.reset", "error"),
    ("fetch.wait.max.ms", "50"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.queue.backoff.ms", "10"),
];

pub struct Messages {
    pub topic: Topic,
    /// `--start newest`: whether a job without a checkpoint skips the messages that are already in the topic.
    pub starts_at_newest: bool,
}

impl Source for Messages {
    /// Delivers the messages after `position`. This goes on for ever, except in a rebuild, which stops at
    /// `reading.until`, and in a process that has no partition.
    fn read(
        &self,
        reading: &Reading,
        mut position: Position,
        sender: &DeliverySender,
    ) -> Result<(), Stop> {
        let topic = &self.topic;
        // Until the partitions are known, announce a placeholder split, which has no rows and so holds back the
        // watermark.
        sender.send(Delivery::Splits(vec![u32::MAX]))?;
        let mut troubles = Troubles::new(topic);
        troubles.is_current = sender.is_current.clone();
        troubles.health = (reading.health.clone(), "input").into();
        reading.health.set("input", false);
        let consumer = config(topic, &DEFAULTS).create_with_context(troubles);
        let consumer: BaseConsumer<Troubles> = consumer.map_err(|error| failure(topic, error))?;
        let own = assign(&consumer, self, reading, &mut position.offsets)?;
        reading.health.set("input", true);
        if own.is_empty() {
            return Ok(());
        }
        sender.keep(Delivery::Moved(position.clone()))?;
        sender.send(Delivery::Splits(own.iter().map(|&partition| partition as u32).collect()))?;
        tracing::debug!("reading partitions {own:?} of {}", address(topic));

        let mut partitions = BTreeMap::new();
        loop {
            sender.check()?;

            let (bytes, stop) = poll(&consumer, topic, reading, &mut partitions);
            sender.bytes_read.fetch_add(bytes as u64, Ordering::Relaxed);
            for partition in partitions.values_mut() {
                if let Some(delivery) = partition.cut(&mut position)? {
                    sender.keep(delivery)?;
                }
                if let Some(warning) = partition.warning.take() {
                    sender.send(Delivery::Warning(warning))?;
                }
            }
            stop.map_or(Ok(()), Err)?;
            if (bytes == 0 || reading.until.is_some())
                && pass_markers(&consumer, &mut position.offsets)
            {
                sender.keep(Delivery::Moved(position.clone()))?;
            }
            let has_reached = |(partition, end): (&i32, &i64)| {
                position.offsets.get(partition).is_none_or(|next| next >= end)
            };
            if reading.until.as_ref().is_some_and(|until| until.offsets.iter().all(has_reached)) {
                return Ok(());
            }
            if let Some(warning) = consumer.context().warning() {
                sender.send(Delivery::Warning(warning))?;
            }
        }
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Endless
    }

    /// With `--start newest`, reading the topic again would include messages that the job has skipped.
    fn can_read_again(&self, _: Option<&Position>) -> bool {
        !self.starts_at_newest
    }

    fn has_splits(&self) -> bool {
        true
    }

    fn identity(&self) -> Option<Identity> {
        Some(Identity { name: "topic", value: self.topic.name.clone(), earlier: None })
    }

    fn listener(&self) -> Result<Option<Listener>, Error> {
        let Some(group) = ConsumerGroup::new(&self.topic)? else { return Ok(None) };
        Ok(Some(Box::new(move |positions| {
            group.commit(positions.iter().flat_map(|own| own.offsets.clone()).collect())
        })))
    }
}

/// Polls up to one block of messages into `partitions`. Returns their size in bytes, and any error that ends the job.
fn poll(
    consumer: &BaseConsumer<Troubles>,
    topic: &Topic,
    Reading { settings, until, .. }: &Reading,
    partitions: &mut BTreeMap<i32, Partition>,
) -> (usize, Option<Error>) {
    let mut bytes = 0;
    while bytes < settings.block_size.get() {
        let patience = if bytes == 0 { Duration::from_millis(100) } else { Duration::ZERO };
        let message = match consumer.poll(patience) {
            Some(Ok(message)) => message,
            Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                return (bytes, Some(gone(topic, "the job's next offset is not in the topic")));
            }
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                return (bytes, Some(failure(topic, error)));
            }
            None | Some(Err(_)) => break,
        };
        let number = message.partition();
        if until.as_ref().is_some_and(|until| {
            until.offsets.get(&number).is_none_or(|&end| message.offset() >= end)
        }) {
            bytes += message.payload_len() + 1;
            continue;
        }
        let partition = partitions.entry(number).or_insert_with(|| {
            let input = format!("kafka topic {}, partition {number}", inert(&topic.name));
            let place = Place { input, line: None, numbering: Numbering::Offset };
            Partition::new(place, number, settings)
        });
        let outcome = partition.push(partition::Message {
            offset: message.offset() as u64,
            key: message.key().unwrap_or_default(),
            topic: &topic.name,
            value: message.payload(),
            milliseconds: message.timestamp().to_millis(),
        });
        bytes += message.payload_len() + message.key_len() + 1;
        if outcome.is_err() || partition.must_cut() {
            return (bytes, outcome.err());
        }
    }
    (bytes, None)
}

/// Moves the `offsets` past the markers that end transactions, which are never delivered. Returns
/// whether any has moved.
fn pass_markers(consumer: &BaseConsumer<Troubles>, offsets: &mut BTreeMap<i32, i64>) -> bool {
    let (before, reached) = (offsets.clone(), consumer.position().unwrap_or_default());
    for partition in reached.elements() {
        if let Offset::Offset(next) = partition.offset() {
            let known = offsets.entry(partition.partition()).or_insert(next);
            *known = next.max(*known);
        }
    }
    *offsets != before
}

/// Assigns this process's partitions to the consumer, and returns their numbers. Each starts at its entry in `offsets`,
/// or else where `--start` says. In a rebuild, each starts at its oldest message.
fn assign(
    consumer: &BaseConsumer<Troubles>,
    Messages { topic, starts_at_newest }: &Messages,
    reading: &Reading,
    offsets: &mut BTreeMap<i32, i64>,
) -> Result<Vec<i32>, Error> {
    let fail = |error| failure(topic, error);

    let metadata = consumer.context().connect(consumer.client(), || drain(consumer))?;
    let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
    let mut own: Vec<i32> = partitions.map(|partition| partition.id()).collect();
    if own.is_empty() {
        let code = metadata.topics().iter().find_map(|topic| topic.error());
        let code = code.map_or(RDKafkaErrorCode::UnknownTopicOrPartition, Into::into);
        return Err(fail(KafkaError::MetadataFetch(code)));
    }
    own.retain(|&partition| partition as usize % reading.share.1 == reading.share.0);
    own.sort_unstable();

    let may_reset = is_given(topic, "auto.offset.reset");
    if let Some(lost) = offsets.keys().find(|partition| !may_reset && !own.contains(partition)) {
        return Err(gone(topic, &format!("the job has read partition {lost}, which is gone")));
    }
    offsets.retain(|partition, _| own.contains(partition));

    let mut assignment = TopicPartitionList::new();
    for &partition in &own {
        // `--start newest` applies only while the job has no offsets. A partition that was added since the checkpoint
        // is read from its start.
        if *starts_at_newest && !reading.has_offsets {
            let ends = consumer.fetch_watermarks(&topic.name, partition, CONNECT_TIMEOUT);
            offsets.insert(partition, ends.map_err(fail)?.1);
        }
        if let Some(until) = &reading.until {
            let (first, end) =
                consumer.fetch_watermarks(&topic.name, partition, CONNECT_TIMEOUT).map_err(fail)?;
            if until.offsets.get(&partition).is_some_and(|&next| next > end) {
                return Err(gone(topic, "the job's next offset is not in the topic"));
            }
            offsets.insert(partition, first);
        }
        let offset = offsets.get(&partition).copied().map_or(Offset::Beginning, Offset::Offset);
        assignment.add_partition_offset(&topic.name, partition, offset).map_err(fail)?;
    }
    consumer.assign(&assignment).map_err(fail)?;
    Ok(own)
}

fn gone(topic: &Topic, fault: &str) -> Error {
    Error::data(format!(
        "{}: {fault}, so messages have expired unread or the topic was made anew; to keep the job's state and go on from the oldest message, pass --kafka auto.offset.reset=earliest",
        address(topic)
    ))
}
