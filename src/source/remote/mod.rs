//! A server as a source. A connection that is lost is made again, and goes on where it was if its protocol can.

mod events;
pub mod http;
pub mod mqtt;
pub mod protocol;
mod request;
pub mod websocket;

use std::sync::atomic::Ordering;
use std::time::Duration;

use self::protocol::{Connection, Fault, Opened, Server};
use super::delivery::{Delivery, DeliverySender, Reading, Stop};
use super::input::Input;
use super::partition::{Message, Partition};
use super::position::{Position, Session};
use super::reader::Files;
use super::transport::{Lifetime, Source};
use crate::model::{Error, Numbering, Place, covering, inert, wall_clock};
use crate::net::pauses::Pauses;
use crate::net::socket::with_advice;

/// Makes one connection, to go on from the session.
pub type Connect = fn(&Server, &Reading, &mut Session) -> Result<Opened, Fault>;

pub struct Remote {
    pub server: Server,
    pub connect: Connect,
    pub lifetime: Lifetime,
}

impl Source for Remote {
    fn read(
        &self,
        reading: &Reading,
        position: Position,
        sender: &DeliverySender,
    ) -> Result<(), Stop> {
        let place = Place {
            input: self.server.address.to_string(),
            line: None,
            numbering: Numbering::Message,
        };
        let session = position.session.as_deref().cloned().unwrap_or_default();
        let partition = Partition::new(place, 0, &reading.settings);
        Run {
            remote: self,
            reading,
            sender,
            position,
            session,
            partition,
            pauses: Pauses::default(),
        }
        .read()
    }

    fn lifetime(&self) -> Lifetime {
        self.lifetime
    }

    fn needs_journal(&self) -> bool {
        true
    }

    fn identity(&self) -> Option<(String, String)> {
        // A service may move to another host, and a token in the query may be renewed.
        let address = &self.server.address;
        let path =
            address.to_string().split_off(address.origin().len().min(address.to_string().len()));
        Some(("input's path".to_owned(), path))
    }
}

struct Run<'a> {
    remote: &'a Remote,
    reading: &'a Reading,
    sender: &'a DeliverySender,
    position: Position,
    session: Session,
    partition: Partition,
    pauses: Pauses,
}

impl Run<'_> {
    fn read(&mut self) -> Result<(), Stop> {
        let (server, health) = (&self.remote.server, &self.reading.health);
        let (address, mut has_connected, mut has_warned) = (&server.address, false, false);
        // A broker must know a resumed job by the same name, whenever this one is killed.
        if self.session.name.is_empty() && address.scheme.starts_with("mqtt") {
            self.session.name = format!("skystream{:014x}", rand::random::<u64>() >> 8);
            self.save()?;
        }
        loop {
            self.sender.check()?;
            let (fault, was_up) =
                match (self.remote.connect)(server, self.reading, &mut self.session) {
                    Err(fault) => (fault, false),
                    Ok(opened) => {
                        (has_connected, has_warned) = (true, false);
                        health.set("input", true);
                        (self.take(opened)?, true)
                    }
                };
            self.sender.is_current.store(false, Ordering::Relaxed);
            let (cause, asked) = match fault {
                Fault::Ended => return Ok(()),
                Fault::Refused(error) => return Err(error.in_input(address).into()),
                Fault::Lost(cause, asked) => (with_advice(inert(&cause)), asked),
            };
            if !has_connected {
                return Err(Error::io(format!("cannot connect to {address}: {cause}")).into());
            }
            health.set("input", false);
            tracing::debug!("{address}: {cause}");
            // Many servers hang up now and then, so only one that stays away is worth a word.
            if !was_up && !std::mem::replace(&mut has_warned, true) {
                self.sender.send(Delivery::Warning(format!(
                    "{address} is lost: {cause}; trying again for as long as the job runs"
                )))?;
            }
            self.pauses.first = self.session.retry_milliseconds.map(Duration::from_millis);
            self.pauses.wait(asked, || self.sender.check().is_err());
        }
    }

    /// Reads what a connection gives, and returns what has ended it.
    fn take(&mut self, opened: Opened) -> Result<Fault, Stop> {
        let has_gap = match &opened {
            Opened::Messages(connection) => !connection.goes_on(),
            Opened::Body(_) => self.remote.server.follows,
        };
        if let Some(heard) = self.session.heard.filter(|_| has_gap) {
            let (address, gap) =
                (&self.remote.server.address, covering((wall_clock() - heard).max(1)));
            self.sender.send(Delivery::Warning(format!(
                "{address} cannot go on where it was, so what it sent in a gap of {gap} is missing"
            )))?;
        }
        let body = match opened {
            Opened::Messages(mut connection) => {
                let outcome = self.take_messages(&mut *connection);
                if outcome.is_err() {
                    connection.leave();
                }
                return outcome;
            }
            Opened::Body(body) => body,
        };
        let files = Files { inputs: vec![Input::Body(body.clone())], follow: false };
        if !self.remote.server.follows {
            // A file can be asked for again, and checked against the checkpoint.
            return files
                .read_on(self.reading, &mut self.position, false, self.sender)
                .map(|()| Fault::Ended);
        }
        let before = self.position.bytes;
        let outcome = files.read_on(self.reading, &mut self.position, true, self.sender);
        if self.position.bytes > before {
            self.pauses.count = 0;
        }
        self.session.heard = body.fault().map(|_| wall_clock());
        match (outcome, body.fault()) {
            (Err(Stop::Failed(_)), Some(cause)) => Ok(Fault::lost(cause)),
            (outcome, _) => outcome.map(|()| Fault::lost("the body has ended")),
        }
    }

    fn take_messages(&mut self, connection: &mut dyn Connection) -> Result<Fault, Stop> {
        let settings = &self.reading.settings;
        if settings.records.is_some() {
            return Ok(Fault::Refused(Error::usage(
                "each message is one record, so --records does not go with it; name a nested field by its path, as in data.price",
            )));
        }
        let mut number = self.position.offsets.get(&0).map_or(1, |&next| next as u64);
        loop {
            self.sender.check()?;
            let (mut bytes, mut count, mut fault, now) = (0, 0, None, wall_clock());
            let was_subscribed = self.session.is_subscribed;
            let milliseconds = Some((now / 1_000_000) as i64);
            while bytes < settings.block_size.get()
                && count < connection.most_at_once()
                && !self.partition.must_cut()
            {
                match connection.next(&mut self.session) {
                    Ok(Some((topic, value))) => {
                        let value = Some(&value[..]).filter(|value| !value.is_empty());
                        fault = self
                            .partition
                            .push(Message {
                                offset: number,
                                key: &[],
                                topic: &topic,
                                value,
                                milliseconds,
                            })
                            .err()
                            .map(Fault::Refused);
                        (number, count, bytes) =
                            (number + 1, count + 1, bytes + value.map_or(1, <[u8]>::len));
                    }
                    Ok(None) => break,
                    Err(other) => fault = Some(other),
                }
                if fault.is_some() {
                    break;
                }
            }
            self.sender.bytes_read.fetch_add(bytes as u64, Ordering::Relaxed);
            self.session.heard = Some(wall_clock());
            if count > 0 {
                self.pauses.count = 0;
                self.position.session = Some(self.session.clone().into());
                self.partition
                    .cut(&mut self.position)?
                    .map_or(Ok(()), |delivery| self.sender.keep(delivery))?;
            } else if self.session.is_subscribed != was_subscribed {
                self.save()?;
            }
            if let Some(fault) = fault.or_else(|| connection.acknowledge().err()) {
                return Ok(fault);
            }
            // While it catches up, silence does not mean that nothing has happened.
            self.sender.is_current.store(count == 0, Ordering::Relaxed);
        }
    }

    fn save(&mut self) -> Result<(), Stop> {
        self.position.session = Some(self.session.clone().into());
        self.sender.keep(Delivery::Moved(self.position.clone()))
    }
}
