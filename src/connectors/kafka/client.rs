//! What readers and writers of a topic share: settings, the first contact, and errors.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::types::RDKafkaConfRes;
use rdkafka::{ClientConfig, ClientContext, Statistics};

use crate::model::{Error, inert};
use crate::net::health::Health;
use crate::net::secrets::blank_out;

#[derive(Clone)]
pub struct Topic {
    pub brokers: String,
    pub name: String,
    /// The properties of `--kafka`, which are passed on to librdkafka.
    pub properties: Vec<(String, String)>,
}

/// How long the brokers may take to answer at the start. Later outages are waited out.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// A property with one of these in its name may hold a secret.
const SECRET_WORDS: [&str; 7] = ["pass", "secret", "pem", "token", "config", "user", "assertion"];

/// The properties that librdkafka knows by two names.
const ALIASES: [(&str, &str); 11] = [
    ("metadata.broker.list", "bootstrap.servers"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("sasl.mechanism", "sasl.mechanisms"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
    ("max.partition.fetch.bytes", "fetch.message.max.bytes"),
    ("linger.ms", "queue.buffering.max.ms"),
    ("retries", "message.send.max.retries"),
    ("compression.type", "compression.codec"),
    ("acks", "request.required.acks"),
    ("delivery.timeout.ms", "message.timeout.ms"),
];
/// A broker that has been silent for this long no longer counts as answering. A healthy one answers fetches far more
/// often.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

/// The canonical name of a property, without an alias or an optional `topic.` prefix. The client applies its settings
/// in no fixed order, so a user's setting overrides a default only if both use the same name.
fn usual_name(name: &str) -> &str {
    let is_own = |rest: &&str| !rest.starts_with("metadata.") && *rest != "blacklist";
    let name = name.strip_prefix("topic.").filter(is_own).unwrap_or(name);
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, usual)| usual)
}

/// The client settings for a topic: `defaults`, then the user's.
pub fn config(topic: &Topic, defaults: &[(&str, &str)]) -> ClientConfig {
    // Initialise OpenSSL here. Otherwise it frees its state at exit, while the clients' threads are still running.
    openssl_sys::init();
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &topic.brokers);
    // A handshake that hangs must time out before `CONNECT_TIMEOUT`, so that the error can name it as the cause.
    config.set("socket.connection.setup.timeout.ms", "10000");
    let given = topic.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    for (name, value) in defaults.iter().copied().chain(given) {
        config.set(usual_name(name), value);
    }
    config
}

/// Whether `--kafka` sets this property.
pub fn is_given(topic: &Topic, property: &str) -> bool {
    topic.properties.iter().any(|(name, _)| usual_name(name) == property)
}

pub fn address(topic: &Topic) -> String {
    inert(&format!("kafka://{}/{}", topic.brokers, topic.name))
}

/// A message from librdkafka or a broker, with the values of secret properties replaced by `…`.
fn redacted(topic: &Topic, said: &str) -> String {
    let secrets = topic.properties.iter().filter(|(name, value)| {
        !value.is_empty() && SECRET_WORDS.iter().any(|word| name.contains(word))
    });
    inert(&blank_out(said, secrets.map(|(_, value)| value)))
}

/// Converts a client's error into one for the user. An error about a property does not repeat its value, which may be
/// secret.
pub fn failure(topic: &Topic, error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, _, name, _) => {
            Error::usage(format!("--kafka {name}: librdkafka has no such property"))
        }
        KafkaError::ClientConfig(_, reason, name, value) => {
            let repeats = value.split(',').any(|part| reason.contains(part.trim()));
            let reason = if repeats { "librdkafka does not take this value" } else { &reason };
            Error::usage(format!("--kafka {name}: {reason}"))
        }
        KafkaError::ClientCreation(reason) => {
            Error::usage(format!("{}: {}", address(topic), redacted(topic, &reason)))
        }
        other => unreachable_because(topic, &other.to_string()),
    }
}

fn unreachable_because(topic: &Topic, cause: &str) -> Error {
    let advice = "check the address, the topic, and --kafka properties such as security.protocol";
    Error::io(format!("{}: {cause}; {advice}", address(topic)))
}

/// Serves the queued callbacks (errors, logs, statistics) of a consumer that reads no partition.
pub fn drain<C: ConsumerContext>(consumer: &BaseConsumer<C>) {
    // With a timeout of zero, a poll would stop at the first log line.
    while consumer.poll(Duration::from_millis(10)).is_some() {}
}

/// Keeps the cause of a connection's failure, which librdkafka tells only to a callback.
pub struct Troubles {
    topic: Topic,
    /// The last cause, and whether it is a failed TLS or SASL handshake.
    last: Mutex<Option<(String, bool)>>,
    warned: Mutex<Option<Instant>>,
    /// Whether each partition being read is connected, and has been fetched to its end.
    pub is_current: Arc<AtomicBool>,
    /// Where to record whether any broker is connected, and the role to record it under: `input` or `output`.
    pub health: OnceLock<(Arc<Health>, &'static str)>,
}

impl ClientContext for Troubles {
    fn stats(&self, statistics: Statistics) {
        if let Some((health, role)) = self.health.get() {
            health.set(
                role,
                statistics
                    .brokers
                    .values()
                    .any(|own| own.state == "UP" && own.source != "internal"),
            );
        }
        let answers = |id: i32| {
            let silences = 0..LONGEST_SILENCE.as_micros() as i64;
            statistics.brokers.values().any(|broker| {
                broker.nodeid == id && broker.state == "UP" && silences.contains(&broker.rxidle)
            })
        };
        let partitions = statistics.topics.values().flat_map(|topic| topic.partitions.values());
        let mut read = partitions.filter(|partition| partition.desired).peekable();
        let is_current = read.peek().is_some()
            && read.all(|own| {
                own.fetch_state == "active"
                    && answers(own.broker)
                    && own.next_offset >= own.ls_offset
            });
        self.is_current.store(is_current, Ordering::Relaxed);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, Authentication, SSL};
        let code = error.rdkafka_error_code();
        // OpenSSL's own errors sometimes come under the code of any lost connection.
        let is_handshake =
            matches!(code, Some(Authentication | SSL)) || reason.contains("SSL routines");
        let Ok(mut last) = self.last.lock() else { return };
        // Keep the root cause. "All brokers down", or another error after a failed handshake, is only a consequence.
        let is_echo = code == Some(AllBrokersDown)
            || !is_handshake && last.as_ref().is_some_and(|&(_, was_handshake)| was_handshake);
        if last.is_none() || !is_echo {
            *last = Some((redacted(&self.topic, reason), is_handshake));
        }
    }
}

impl ConsumerContext for Troubles {}

impl Troubles {
    pub fn new(topic: &Topic) -> Troubles {
        Troubles {
            topic: topic.clone(),
            last: Mutex::default(),
            warned: Mutex::default(),
            is_current: Arc::default(),
            health: OnceLock::new(),
        }
    }

    fn take(&self) -> Option<(String, bool)> {
        self.last.lock().ok()?.take()
    }

    /// Takes the last connection error, and returns a warning about it at most once per `WARNING_INTERVAL`.
    pub fn warning(&self) -> Option<String> {
        let ((cause, _), mut warned) = (self.take()?, self.warned.lock().ok()?);
        warned.is_none_or(|warned| warned.elapsed() > WARNING_INTERVAL).then(|| {
            *warned = Some(Instant::now());
            format!("{}: {cause}; still trying", address(&self.topic))
        })
    }

    /// Fetches the topic's metadata, retrying for about `CONNECT_TIMEOUT`. `poll` must serve the client's callbacks,
    /// through which the cause of a failure arrives.
    pub fn connect<C: ClientContext>(
        &self,
        client: &Client<C>,
        poll: impl Fn(),
    ) -> Result<Metadata, Error> {
        let mut patience = Duration::from_secs(1);
        loop {
            let answer = client.fetch_metadata(Some(&self.topic.name), patience);
            poll();
            let error = match answer {
                Ok(metadata) => {
                    self.take();
                    return Ok(metadata);
                }
                Err(error) => error,
            };
            patience *= 2;
            let cause = self.last.lock().ok().and_then(|last| last.clone());
            // Do not retry a failed handshake: waiting does not fix a certificate or a password.
            if patience > CONNECT_TIMEOUT || matches!(cause, Some((_, true))) {
                let cause = cause.map_or(error.to_string(), |(cause, _)| cause);
                return Err(unreachable_because(&self.topic, &cause));
            }
        }
    }
}
