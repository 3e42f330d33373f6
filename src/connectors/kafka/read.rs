//! Reads this process's partitions of a topic.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::Topic;
use super::client::{CONNECT_TIMEOUT, Troubles, address, config, drain, failure, is_given};
use crate::model::Error;
use crate::model::{Numbering, Place, inert};
use crate::source::delivery::{Delivery, DeliverySender, Reading, Stop};
use crate::source::partition::{self, Partition};
use crate::source::position::Position;

const DEFAULTS: [(&str, &str); 7] = [
    ("statistics.interval.ms", "500"),
    ("group.id", "skystream"),
    ("enable.auto.commit", "false"),
    ("auto.offset.reset", "error"),
    ("fetch.wait.max.ms", "50"),
    ("queued.max.messages.kbytes", "16384"),
    ("fetch.queue.backoff.ms", "10"),
];

/// Delivers the messages after `position`, without end.
pub fn read(
    (topic, starts_at_newest): (&Topic, bool),
    reading: &Reading,
    mut position: Position,
    sender: &DeliverySender,
) -> Result<(), Stop> {
    // Until the partitions are known, a split that has no rows holds back the watermark.
    sender.send(Delivery::Splits(vec![u32::MAX]))?;
    let fail = |error| failure(topic, error);
    let mut troubles = Troubles::new(topic);
    troubles.is_current = sender.is_current.clone();
    let consumer: BaseConsumer<Troubles> =
        config(topic, &DEFAULTS).create_with_context(troubles).map_err(fail)?;
    let own = assign(&consumer, (topic, starts_at_newest), reading, &mut position.offsets)?;
    if own.is_empty() {
        return Ok(());
    }
    sender.keep(Delivery::Moved(position.clone()))?;
    sender.send(Delivery::Splits(own.iter().map(|&partition| partition as u32).collect()))?;
    tracing::debug!("reading partitions {own:?} of {}", address(topic));

    let mut partitions = BTreeMap::new();
    loop {
        sender.check()?;

        let (mut bytes, mut stop) = (0, None);
        while bytes < reading.settings.block_size.get() && stop.is_none() {
            let patience = if bytes == 0 { Duration::from_millis(100) } else { Duration::ZERO };
            match consumer.poll(patience) {
                Some(Ok(message)) => {
                    let number = message.partition();
                    let partition = partitions.entry(number).or_insert_with(|| {
                        let input =
                            format!("kafka topic {}, partition {number}", inert(&topic.name));
                        Partition::new(
                            Place { input, line: None, numbering: Numbering::Offset },
                            number,
                            &reading.settings,
                        )
                    });
                    stop = partition
                        .push(partition::Message {
                            offset: message.offset() as u64,
                            key: message.key().unwrap_or_default(),
                            topic: &topic.name,
                            value: message.payload(),
                            milliseconds: message.timestamp().to_millis(),
                        })
                        .err();
                    bytes += message.payload_len() + message.key_len() + 1;
                    if partition.must_cut() {
                        break;
                    }
                }
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    stop = Some(gone(topic, "the job's next offset is not in the topic"))
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    stop = Some(fail(error))
                }
                None | Some(Err(_)) => break,
            }
        }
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
        if bytes == 0 && pass_markers(&consumer, &mut position.offsets) {
            sender.keep(Delivery::Moved(position.clone()))?;
        }
        if let Some(warning) = consumer.context().warning() {
            sender.send(Delivery::Warning(warning))?;
        }
    }
}

/// Moves the `offsets` past the markers that end transactions, which are never delivered. Returns
/// whether any has moved.
fn pass_markers(consumer: &BaseConsumer<Troubles>, offsets: &mut BTreeMap<i32, i64>) -> bool {
    let (before, reached) = (offsets.clone(), consumer.position().unwrap_or_default());
    for partition in reached.elements() {
        if let Offset::Offset(next) = partition.offset() {
            offsets
                .entry(partition.partition())
                .and_modify(|known| *known = next.max(*known))
                .or_insert(next);
        }
    }
    *offsets != before
}

/// Starts on this process's partitions, at their `offsets` or where `--start` says, and returns them.
fn assign(
    consumer: &BaseConsumer<Troubles>,
    (topic, starts_at_newest): (&Topic, bool),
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
        if starts_at_newest {
            let ends = consumer.fetch_watermarks(&topic.name, partition, CONNECT_TIMEOUT);
            offsets.insert(partition, ends.map_err(fail)?.1);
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
