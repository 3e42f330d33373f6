//! Reads a Kafka topic. Each message is one record: JSON, or a line under `--columns`.
//!
//! Offsets live in the checkpoint, not in a consumer group, so that they and the state agree.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::block::{Block, Origin};
use super::cutter::Cutter;
use super::delivery::{Delivery, DeliverySender, Sources, Stop};
use super::input::Topic;
use super::position::Position;
use super::settings::InputFormat;
use crate::model::{Error, Numbering};

/// How long the brokers may take to answer at the start. Later outages are waited out.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// The client settings for a topic: `defaults`, then the user's.
pub fn client(topic: &Topic, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &topic.brokers);
    let given = topic.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    for (name, value) in defaults.iter().copied().chain(given) {
        config.set(name, value);
    }
    config
}

/// An error of the client, which never repeats a property's value, since that may be a password.
pub fn failure(topic: &Topic, error: KafkaError) -> Error {
    let place = format!("kafka://{}/{}", topic.brokers, topic.name);
    match error {
        KafkaError::ClientConfig(_, reason, name, _) => {
            Error::usage(format!("--kafka {name}: {reason}"))
        }
        KafkaError::ClientCreation(reason) => Error::usage(format!("{place}: {reason}")),
        other => Error::io(format!(
            "{place}: {other}; check the address, the topic and the --kafka properties"
        )),
    }
}

/// Messages of one partition with consecutive offsets, a line each.
struct Run {
    partition: i32,
    first_offset: i64,
    next_offset: i64,
    lines: Vec<u8>,
}

/// Delivers the messages of this process's partitions after `position`, without end.
pub fn read(
    topic: &Topic,
    sources: &Sources,
    mut position: Position,
    sender: &DeliverySender,
) -> Result<(), Stop> {
    let defaults = [
        ("group.id", "skystream"),
        ("enable.auto.commit", "false"),
        ("auto.offset.reset", "error"),
        ("fetch.wait.max.ms", "50"),
        ("queued.max.messages.kbytes", "16384"),
        ("fetch.queue.backoff.ms", "10"),
    ];
    let fail = |error| failure(topic, error);
    let consumer: BaseConsumer = client(topic, &defaults).create().map_err(fail)?;
    let metadata = consumer.fetch_metadata(Some(&topic.name), CONNECT_TIMEOUT).map_err(fail)?;
    let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
    let mut own: Vec<i32> = partitions.map(|partition| partition.id()).collect();
    if own.is_empty() {
        let unknown = KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopicOrPartition);
        return Err(fail(unknown).into());
    }
    own.retain(|&partition| partition as usize % sources.share.1 == sources.share.0);
    if own.is_empty() {
        return Ok(());
    }
    let mut assignment = TopicPartitionList::new();
    for &partition in &own {
        let offset =
            position.offsets.get(&partition).copied().map_or(Offset::Beginning, Offset::Offset);
        assignment.add_partition_offset(&topic.name, partition, offset).map_err(fail)?;
    }
    consumer.assign(&assignment).map_err(fail)?;
    sender.send(Delivery::Splits(own.iter().map(|&partition| partition as u32).collect()))?;

    let mut origins: BTreeMap<i32, Arc<Origin>> = BTreeMap::new();
    let mut warned: Option<Instant> = None;
    loop {
        sender.check()?;
        let (mut runs, mut bytes): (Vec<Run>, _) = (Vec::new(), 0);
        while bytes < sources.settings.block_size {
            let patience =
                if runs.is_empty() { Duration::from_millis(100) } else { Duration::ZERO };
            let message = match consumer.poll(patience) {
                None => break,
                Some(Ok(message)) => message,
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    return Err(Error::data(format!("kafka topic {}: messages that the job has not read are gone from the topic; delete the checkpoint to start again", topic.name)).into());
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    return Err(fail(error).into());
                }
                Some(Err(error)) => {
                    if warned.is_none_or(|warned| warned.elapsed() > WARNING_INTERVAL) {
                        warned = Some(Instant::now());
                        let warning = format!("kafka://{}: {error}; still trying", topic.brokers);
                        sender.send(Delivery::Warning(warning))?;
                    }
                    break;
                }
            };
            let (partition, offset, payload) =
                (message.partition(), message.offset(), message.payload().unwrap_or_default());
            let continues = |run: &Run| run.partition == partition && run.next_offset == offset;
            let open = runs.iter().rposition(continues).unwrap_or_else(|| {
                let lines = Vec::new();
                runs.push(Run { partition, first_offset: offset, next_offset: offset, lines });
                runs.len() - 1
            });
            let run = &mut runs[open];
            let unbroken = |&byte: &u8| if byte == b'\n' { b' ' } else { byte };
            run.lines.extend(payload.trim_ascii_end().iter().map(unbroken).chain([b'\n']));
            run.next_offset += 1;
            bytes += payload.len() + 1;
        }
        sender.bytes_read.fetch_add(bytes as u64, Ordering::Relaxed);
        for Run { partition, first_offset, next_offset, lines } in runs {
            position.offsets.insert(partition, next_offset);
            let opens = !origins.contains_key(&partition);
            if opens && let Some(origin) = origin(topic, partition, &lines, sources)? {
                origins
                    .insert(partition, origin.settled(&mut position.conventions, partition as u32));
            }
            if let Some(origin) = origins.get(&partition).cloned() {
                let block = Block {
                    origin,
                    bytes: lines,
                    first_line: first_offset as u64,
                    unterminated: false,
                    opens,
                    split: partition as u32,
                    arrival: None,
                };
                sender.send(Delivery::Records(block, position.clone()))?;
            }
        }
    }
}

/// Settles the layout of a partition from its first messages, unless they are all empty.
fn origin(
    topic: &Topic,
    partition: i32,
    lines: &[u8],
    sources: &Sources,
) -> Result<Option<Arc<Origin>>, Error> {
    if lines.trim_ascii().is_empty() {
        return Ok(None);
    }
    let name = format!("kafka topic {}, partition {partition}", topic.name);
    let mut settings = (*sources.settings).clone();
    if settings.columns.is_none() {
        settings.format.get_or_insert(InputFormat::Jsonl);
    }
    let stream = Box::new(std::io::Cursor::new(lines.to_vec()));
    let mut cutter = Cutter::new(stream, &name, "jsonl", true, Arc::new(settings), None)?;
    let mut origin = cutter.next_block()?.map(|block| (*block.origin).clone());
    origin.iter_mut().for_each(|origin| origin.place.numbering = Numbering::Offset);
    Ok(origin.map(Arc::new))
}
