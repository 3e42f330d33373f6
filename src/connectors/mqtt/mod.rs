//! MQTT 3.1.1 as a source, at QoS 1 in a persistent session. A message is acknowledged only once it is in the journal,
//! if the job has one.
//!
//! Getting all *retained* messages (the last message of each topic, which a broker sends on subscribing) takes care. A
//! broker queues only a limited number of messages at QoS 1, and drops the rest. Even at QoS 0, Mosquitto silently
//! drops the rest of a burst once the connection falls behind. So a new session works in three steps:
//!
//! 1. Subscribe at QoS 0, and read the burst of retained messages.
//! 2. If the burst is large, ask again until the largest size has occurred twice (at most `MOST_BURSTS` tries).
//! 3. Subscribe at QoS 1.
//!
//! Retained messages that a later subscription sends again are skipped (see `repeats.rs`).

mod client;
mod repeats;

use std::time::{Duration, Instant};

use rumqttc::mqttbytes::v4::{Packet, PubAck, Subscribe, SubscribeReasonCode};
use rumqttc::mqttbytes::{QoS, valid_filter};
use serde::{Deserialize, Serialize};

use self::client::Client;
use self::repeats::{IN_FLIGHT, Repeats};
use super::connector::Connector;
use super::remote::protocol::{Connection, Fault, Received, Session};
use super::remote::run::Run;
use super::remote::server::Server;
use super::remote::source::{Protocol, source};
use crate::model::Content;
use crate::model::{counted, require};
use crate::net::address::decoded;
use crate::source::delivery::DeliverySender;

pub const CONNECTOR: Connector = Connector {
    schemes: &["mqtt", "mqtts"],
    flags: &["--cert", "--client-id", "--records"],
    source: Some(|address, options| {
        let mut server = Server::new(address, options)?;
        let address = &mut server.address;
        let port = address.url.port().unwrap_or(if address.is_secure() { 8883 } else { 1883 });
        let _ = address.url.set_port(Some(port));
        let filter = decoded(address.rest.strip_prefix('/').unwrap_or_default());
        let advice = "an MQTT address ends in a topic or a filter, as in mqtt://HOST/sensors/#, where + stands for a level and # for all that follow";
        require(valid_filter(&filter), advice)?;
        let is_name = |name: &String| (1..=usize::from(u16::MAX)).contains(&name.len());
        require(
            options.client_id.as_ref().is_none_or(is_name),
            "--client-id needs a name of 1 to 65,535 bytes",
        )?;
        Ok(source(server, Mqtt { filter, client_id: options.client_id.clone() }))
    }),
    ..Connector::NONE
};

/// The packet ids of the subscriptions at QoS 0 and at QoS 1.
const FOR_RETAINED: u16 = 1;
const FOR_GOOD: u16 = 2;

/// This many short connections in a row suggest that two clients share an id, and keep disconnecting each other.
const SHORT_CONNECTIONS: u32 = 2;

/// A burst with fewer retained messages than this fits into a broker's usual queue, so it is not requested again.
const LARGE_BURST: usize = 1000;
const MOST_BURSTS: usize = 10;

struct Mqtt {
    filter: String,
    client_id: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct State {
    /// The name that the broker knows the session by.
    name: String,
    /// Whether the subscription at QoS 1 has been granted. Subscribing again would bring the retained messages again.
    is_subscribed: bool,
    /// How many of this session's messages may come again as retained ones. The job recognises a repeat by its hash,
    /// so it remembers the hashes of this many more messages.
    retained: usize,
}

impl Mqtt {
    fn subscription(&self, pkid: u16, qos: QoS) -> Packet {
        Packet::Subscribe(Subscribe { pkid, ..Subscribe::new(&self.filter, qos) })
    }
}

impl Protocol for Mqtt {
    type State = State;

    fn visit(&self, run: &mut Run<State>) -> Result<(), Fault> {
        // Save a new session name before connecting, so that a resumed job uses the same name whenever this run is
        // killed.
        let known = &run.session.own.name;
        let is_new = known.is_empty() || self.client_id.as_ref().is_some_and(|name| name != known);
        if is_new {
            let random = || format!("skystream{:014x}", rand::random::<u64>() >> 8);
            run.session.own =
                State { name: self.client_id.clone().unwrap_or_else(random), ..State::default() };
            run.session.digests.keep(0);
            run.save()?;
        }
        let (name, is_resumed) = (run.session.own.name.clone(), !run.has_connected);
        let client = Client::open(run.server, &name, false, run.reading.settings.max_record)?;
        match run.connected(&client.socket.pulse) {
            gap if is_new || !client.has_session => run.warn_of_gap(gap)?,
            Some(gap) if is_resumed => run.warn(format!(
                "has kept the session while the job was away for {gap}; a broker does not tell what it has dropped, such as messages past its queue's limit"
            ))?,
            _ => {}
        }
        if self.client_id.is_some() && run.pauses.count == SHORT_CONNECTIONS {
            run.warn("keeps closing the connection; if another client has the same --client-id, each gets only some of the messages, so give this job a name of its own".to_owned())?;
        }
        if !client.has_session {
            run.session.own = State { name: name.clone(), ..State::default() };
            run.session.digests.keep(0);
        }
        client.socket.pulse.poll();

        let mut subscriber = Subscriber {
            mqtt: self,
            client,
            repeats: Repeats::of(&run.session.digests),
            unacknowledged: Vec::new(),
            must_subscribe: false,
            bursts: Vec::new(),
            sender: run.sender,
            warning: None,
            ping: (Instant::now(), run.server.patience.min(Duration::from_secs(60)) / 3),
        };
        if !run.session.own.is_subscribed {
            subscriber.ask_for_retained()?;
        }
        let fault = run.take_messages(&mut subscriber);
        if !matches!(fault, Fault::Lost(..)) {
            let _ = subscriber.client.send([Packet::Disconnect]);
            // Without a journal or `--client-id`, nothing can resume this session. Delete it by connecting with a clean
            // session, or the broker would queue messages for it for ever.
            if run.reading.journal.is_none() && self.client_id.is_none() {
                let _ = Client::open(run.server, &name, true, 0)
                    .and_then(|mut client| client.send([Packet::Disconnect]));
            }
        }
        Err(fault)
    }
}

struct Subscriber<'a> {
    mqtt: &'a Mqtt,
    client: Client,
    repeats: Repeats,
    unacknowledged: Vec<u16>,
    /// Whether a subscription at QoS 0 has been granted, and the next subscription has yet to be sent.
    must_subscribe: bool,
    /// How many retained messages each subscription at QoS 0 has brought.
    bursts: Vec<usize>,
    sender: &'a DeliverySender,
    /// A warning that has not been passed on to the session yet.
    warning: Option<String>,
    /// The time of the last ping, and the interval between pings.
    ping: (Instant, Duration),
}

impl Subscriber<'_> {
    fn ask_for_retained(&mut self) -> Result<(), Fault> {
        self.client.send([self.mqtt.subscription(FOR_RETAINED, QoS::AtMostOnce)])?;
        self.bursts.push(self.client.gather(|| self.sender.check().is_err()));
        Ok(())
    }

    /// Asks for the retained messages again if some may have been dropped, and else subscribes at QoS 1.
    fn subscribe(&mut self) -> Result<(), Fault> {
        let most = self.bursts.iter().copied().max().unwrap_or(0);
        if most >= LARGE_BURST && self.bursts.iter().filter(|&&burst| burst == most).count() == 1 {
            if self.bursts.len() < MOST_BURSTS {
                return self.ask_for_retained();
            }
            // Burst sizes also differ while topics are being added or removed, so this is only a warning.
            self.warning = Some(format!(
                "has sent another number of retained messages each time, up to {}, so it may have dropped some; raise its max_queued_messages, or use a narrower filter",
                counted(most as u64, "message")
            ));
        }
        self.client.send([self.mqtt.subscription(FOR_GOOD, QoS::AtLeastOnce)])
    }

    /// Whether a topic belongs to another subscription, which a named session may have from an earlier job.
    fn is_foreign(&self, topic: &str) -> bool {
        let filter = &self.mqtt.filter;
        // `rumqttc::matches` panics on a topic that begins outside ASCII.
        let mut levels = topic.split('/');
        let mut named = filter.split('/').take_while(|&level| level != "#");
        let matches = named
            .all(|level| levels.next().is_some_and(|own| level == "+" || level == own))
            && (filter.ends_with('#') || levels.next().is_none());
        // The topics of a filter such as `$share/group/#` do not start with its prefix, so they cannot be checked.
        self.mqtt.client_id.is_some() && !filter.starts_with('$') && !matches
    }
}

impl Connection for Subscriber<'_> {
    type State = State;

    const MOST_AT_ONCE: usize = IN_FLIGHT / 8;

    fn next(&mut self, session: &mut Session<State>) -> Result<Option<Received>, Fault> {
        session.warnings.extend(self.warning.take());
        while let Some(packet) = self.client.receive()? {
            match packet {
                Packet::Publish(message) if message.payload.len() > self.client.max_record => {
                    return Err(Fault::too_long(self.client.max_record));
                }
                Packet::Publish(message) => {
                    if message.qos != QoS::AtMostOnce {
                        self.unacknowledged.push(message.pkid);
                    }
                    let Session { own, digests, .. } = session;
                    match self.repeats.holds(&message, digests) {
                        // Our own repeated subscription has brought this message again, so do not count it as a repeat.
                        true if message.retain => continue,
                        true => return Ok(Some(Received::PassedOver(Content::SentAgain))),
                        false => {}
                    }
                    let may_return = self.repeats.note(&message, own.is_subscribed, digests);
                    own.retained += usize::from(may_return);
                    digests.keep(IN_FLIGHT + own.retained);
                    return Ok(Some(match self.is_foreign(&message.topic) {
                        true => Received::PassedOver(Content::Notice),
                        false => Received::Message { topic: message.topic, value: message.payload },
                    }));
                }
                Packet::SubAck(answer)
                    if answer.return_codes.contains(&SubscribeReasonCode::Failure) =>
                {
                    return Err(Fault::refused(
                        "the broker refuses the subscription; check the user's right to read these topics",
                    ));
                }
                Packet::SubAck(answer) if answer.pkid == FOR_RETAINED => self.must_subscribe = true,
                Packet::SubAck(_) => session.own.is_subscribed = true,
                _ => {}
            }
        }
        Ok(None)
    }

    fn acknowledge(&mut self) -> Result<(), Fault> {
        let mut packets =
            Vec::from_iter(self.unacknowledged.drain(..).map(|id| Packet::PubAck(PubAck::new(id))));
        // Send the next subscription only after every gathered packet has been delivered and saved.
        if !self.client.has_gathered() && std::mem::take(&mut self.must_subscribe) {
            self.subscribe()?;
        }
        if self.ping.0.elapsed() >= self.ping.1 {
            self.ping.0 = Instant::now();
            packets.push(Packet::PingReq);
        }
        if packets.is_empty() { Ok(()) } else { self.client.send(packets) }
    }
}
