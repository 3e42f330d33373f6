//! MQTT 3.1.1, at QoS 1 in a persistent session. A message is acknowledged only once it is safe.

use std::io::{ErrorKind, Read, Write};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use rumqttc::mqttbytes::v4::{
    Connect, ConnectReturnCode, Packet, PubAck, Subscribe, SubscribeReasonCode,
};
use rumqttc::mqttbytes::{self, QoS};

use super::protocol::{Connection, Fault, Opened, Server, digest, remember};
use crate::model::Error;
use crate::net::socket::Socket;
use crate::source::delivery::Reading;
use crate::source::position::Session;

/// Beside its payload, a packet holds a topic and an id.
const PACKET_BYTES: usize = (1 << 16) + 4;

struct Client {
    socket: Socket,
    room: Vec<u8>,
    unread: BytesMut,
    unacknowledged: Vec<u16>,
    has_session: bool,
    keep_alive: Duration,
    last_ping: Instant,
    max_record: usize,
    /// Without a checkpoint nothing can resume the session: the server, and the session's name.
    temporary: Option<(Server, String)>,
}

pub fn is_filter(text: &str) -> bool {
    mqttbytes::valid_filter(text)
}

/// The topics that an address stands for.
pub fn filter(server: &Server) -> &str {
    server.address.rest.strip_prefix('/').unwrap_or_default()
}

pub fn connect(server: &Server, reading: &Reading, session: &mut Session) -> Result<Opened, Fault> {
    let mut client = Client::open(server, &session.name, false, reading.settings.max_record)?;
    client.temporary = reading.journal.is_none().then(|| (server.clone(), session.name.clone()));
    if !client.has_session {
        session.seen.clear();
    }
    // Subscribing again would bring the retained messages again.
    session.is_subscribed &= client.has_session;
    if !session.is_subscribed {
        client.send([Packet::Subscribe(Subscribe {
            pkid: 1,
            ..Subscribe::new(filter(server), QoS::AtLeastOnce)
        })])?;
    }
    client.socket.is_polled.store(true, Ordering::Relaxed);
    Ok(Opened::Messages(Box::new(client)))
}

impl Client {
    fn open(
        server: &Server,
        name: &str,
        clean_session: bool,
        max_record: usize,
    ) -> Result<Client, Fault> {
        let mut client = Client {
            socket: Socket::connect(&server.address, server.patience).map_err(Fault::lost)?,
            room: vec![0; 64 << 10],
            unread: BytesMut::new(),
            unacknowledged: Vec::new(),
            has_session: false,
            keep_alive: server.patience.min(Duration::from_secs(60)),
            last_ping: Instant::now(),
            max_record,
            temporary: None,
        };
        // The broker is given longer, since a slow output holds the pings up.
        let mut hello = Connect { keep_alive: 60, clean_session, ..Connect::new(name) };
        if let Some((user, password)) = &server.address.login {
            hello.set_login(user, password);
        }
        client.send([Packet::Connect(hello)])?;
        let Some(Packet::ConnAck(answer)) = client.receive()? else {
            return Err(Fault::lost("the server does not speak MQTT"));
        };
        let refused =
            |cause: &str| Err(Fault::Refused(Error::io(format!("the broker refuses {cause}"))));
        match answer.code {
            ConnectReturnCode::Success => {
                Ok(Client { has_session: answer.session_present, ..client })
            }
            ConnectReturnCode::ServiceUnavailable => Err(Fault::lost("the broker is unavailable")),
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => refused(
                "the login; check the user and password, as in mqtt://USER:PASSWORD@HOST/TOPIC",
            ),
            _ => refused("a persistent session of MQTT 3.1.1"),
        }
    }

    fn send(&mut self, packets: impl IntoIterator<Item = Packet>) -> Result<(), Fault> {
        let mut bytes = BytesMut::new();
        packets
            .into_iter()
            .try_for_each(|packet| packet.write(&mut bytes, usize::MAX).map(drop))
            .map_err(Fault::lost)?;
        self.socket.write_all(&bytes).and_then(|()| self.socket.flush()).map_err(Fault::lost)
    }

    fn receive(&mut self) -> Result<Option<Packet>, Fault> {
        loop {
            match Packet::read(&mut self.unread, self.max_record + PACKET_BYTES) {
                Ok(packet) => return Ok(Some(packet)),
                Err(mqttbytes::Error::InsufficientBytes(_)) => {}
                Err(mqttbytes::Error::PayloadSizeLimitExceeded(_)) => {
                    return Err(Fault::too_long(self.max_record));
                }
                Err(error) => return Err(Fault::lost(format!("this is not MQTT: {error}"))),
            }
            match self.socket.read(&mut self.room) {
                Ok(0) => return Err(Fault::lost("the broker has closed the connection")),
                Ok(length) => self.unread.extend_from_slice(&self.room[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(Fault::lost(error)),
            }
        }
    }
}

impl Connection for Client {
    fn goes_on(&self) -> bool {
        self.has_session
    }

    fn next(&mut self, session: &mut Session) -> Result<Option<(String, Bytes)>, Fault> {
        while let Some(packet) = self.receive()? {
            match packet {
                Packet::Publish(message) if message.payload.len() > self.max_record => {
                    return Err(Fault::too_long(self.max_record));
                }
                Packet::Publish(message) => {
                    if message.qos != QoS::AtMostOnce {
                        self.unacknowledged.push(message.pkid);
                    }
                    // A retained message comes under a new packet id with each subscription.
                    let id = if message.retain { 0 } else { message.pkid };
                    let own = digest(
                        &[&id.to_le_bytes(), message.topic.as_bytes()].concat(),
                        &message.payload,
                    );
                    if (message.dup || message.retain) && session.seen.contains(&own) {
                        continue;
                    }
                    remember(session, own);
                    return Ok(Some((message.topic, message.payload)));
                }
                Packet::SubAck(answer)
                    if answer.return_codes.contains(&SubscribeReasonCode::Failure) =>
                {
                    return Err(Fault::Refused(Error::io(
                        "the broker refuses the subscription; check the user's right to read these topics",
                    )));
                }
                Packet::SubAck(_) => session.is_subscribed = true,
                _ => {}
            }
        }
        Ok(None)
    }

    /// Well below what a session remembers.
    fn most_at_once(&self) -> usize {
        128
    }

    fn acknowledge(&mut self) -> Result<(), Fault> {
        let mut packets: Vec<Packet> =
            self.unacknowledged.drain(..).map(|id| Packet::PubAck(PubAck::new(id))).collect();
        if self.last_ping.elapsed() >= self.keep_alive / 3 {
            self.last_ping = Instant::now();
            packets.push(Packet::PingReq);
        }
        if packets.is_empty() { Ok(()) } else { self.send(packets) }
    }

    fn leave(&mut self) {
        let _ = self.send([Packet::Disconnect]);
        // Otherwise the broker would queue messages for it for ever.
        if let Some((server, name)) = self.temporary.take() {
            let _ = Client::open(&server, &name, true, 0)
                .and_then(|mut client| client.send([Packet::Disconnect]));
        }
    }
}
