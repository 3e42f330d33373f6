//! A connection to a broker, packet by packet.
//!
//! `rumqttc` reads and writes the packets. Its own client does not serve: it needs a runtime of its own, and offers no way
//! to take a burst from the socket faster than it is worked on, which [`Client::gather`] must.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use rumqttc::mqttbytes;
use rumqttc::mqttbytes::v4::{Connect, ConnectReturnCode as Code, Packet};

use crate::connectors::remote::protocol::Fault;
use crate::connectors::remote::server::Server;
use crate::net::socket::Socket;

/// Beside its payload, a packet holds a topic and an id.
const PACKET_BYTES: usize = (1 << 16) + 4;

/// A burst has ended once no retained message has come for this long.
const BURST_END: Duration = Duration::from_millis(100);

/// The most of a burst that is held in memory.
const BURST_BYTES: usize = 256 << 20;

pub struct Client {
    pub socket: Socket,
    room: Vec<u8>,
    unread: BytesMut,
    gathered: VecDeque<Packet>,
    /// Whether the broker has kept a session of this name.
    pub has_session: bool,
    pub max_record: usize,
}

impl Client {
    pub fn open(
        server: &Server,
        name: &str,
        clean_session: bool,
        max_record: usize,
    ) -> Result<Client, Fault> {
        let mut client = Client {
            socket: server.connect(&server.address)?,
            room: vec![0; 256 << 10],
            unread: BytesMut::new(),
            gathered: VecDeque::new(),
            has_session: false,
            max_record,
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
        client.has_session = answer.session_present;
        let refused = match answer.code {
            Code::Success => return Ok(client),
            Code::ServiceUnavailable => return Err(Fault::lost("the broker is unavailable")),
            Code::BadUserNamePassword | Code::NotAuthorized => {
                "the login; check the user and password, as in mqtt://USER:PASSWORD@HOST/TOPIC"
            }
            Code::BadClientId => "the session's name; give another with --client-id",
            _ => "a persistent session of MQTT 3.1.1",
        };
        Err(Fault::refused(format!("the broker refuses {refused}")))
    }

    pub fn send(&mut self, packets: impl IntoIterator<Item = Packet>) -> Result<(), Fault> {
        let mut bytes = BytesMut::new();
        for packet in packets {
            packet.write(&mut bytes, usize::MAX).map_err(Fault::lost)?;
        }
        self.socket.write_all(&bytes).and_then(|()| self.socket.flush()).map_err(Fault::lost)
    }

    /// Takes in the answer to a subscription and the retained messages, as fast as they come, because a broker
    /// drops what it cannot write at once. Returns how many retained messages have come. A fault is left for
    /// [`Client::receive`] to meet again.
    pub fn gather(&mut self, is_over: impl Fn() -> bool) -> usize {
        let (mut last, mut bytes, mut retained) = (Instant::now(), 0, 0);
        while last.elapsed() < BURST_END && bytes < BURST_BYTES && !is_over() {
            let Ok(packet) = self.read() else { break };
            match &packet {
                Some(Packet::Publish(message)) => {
                    bytes += message.size();
                    if message.retain {
                        (last, retained) = (Instant::now(), retained + 1);
                    }
                }
                Some(Packet::SubAck(_)) => last = Instant::now(),
                _ => {}
            }
            self.gathered.extend(packet);
        }
        retained
    }

    /// The next packet, unless none has come for now.
    pub fn receive(&mut self) -> Result<Option<Packet>, Fault> {
        self.gathered.pop_front().map_or_else(|| self.read(), |packet| Ok(Some(packet)))
    }

    pub fn has_gathered(&self) -> bool {
        !self.gathered.is_empty()
    }

    fn read(&mut self) -> Result<Option<Packet>, Fault> {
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
