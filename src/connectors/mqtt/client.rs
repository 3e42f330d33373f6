//! A blocking connection to an MQTT broker, which sends and receives single packets.
//!
//! Only the packet codec of `rumqttc` is used. Its client needs an async runtime, and cannot read a burst from the
//! socket faster than the messages are processed, which [`Client::gather`] must do.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use rumqttc::mqttbytes;
use rumqttc::mqttbytes::v4::{Connect, ConnectReturnCode as Code, Packet};

use crate::connectors::remote::protocol::Fault;
use crate::connectors::remote::server::Server;
use crate::net::socket::Socket;

/// The most bytes of a packet apart from its payload: the topic and the packet id.
const PACKET_BYTES: usize = (1 << 16) + 4;

/// A burst has ended once no retained message has come for this long.
const BURST_END: Duration = Duration::from_millis(100);

/// The most bytes of a burst that are held in memory.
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
        // Ask for a generous keep-alive, in seconds, because a slow output delays our pings.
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

    /// Buffers the reply to a subscription and its burst of retained messages as fast as they come, because a broker
    /// drops what it cannot write at once. Returns the number of retained messages. A read error only ends the burst
    /// here; [`Client::receive`] will meet it again.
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

    /// The next packet, or `None` if none is available for now.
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
