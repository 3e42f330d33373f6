//! Turns a `Protocol` into a `Source`. If the first connection fails, the job fails. A connection that is lost later is
//! retried for as long as the job runs, and resumes where it was if the protocol can.

use std::sync::Arc;

use super::protocol::Fault;
use super::run::{Run, State};
use super::server::Server;
use crate::model::{Error, inert};
use crate::net::address::decoded;
use crate::net::tls::with_advice;
use crate::source::delivery::{DeliverySender, Reading, Stop};
use crate::source::position::Position;
use crate::source::transport::{Identity, Lifetime, Source};

pub trait Protocol: Send + Sync + 'static {
    type State: State;

    /// Makes one connection, calls `run.connected`, and passes what arrives to `run`. Returns `Ok` only if the input
    /// has ended for good.
    fn visit(&self, run: &mut Run<Self::State>) -> Result<(), Fault>;

    fn lifetime(&self) -> Lifetime {
        Lifetime::Endless
    }
}

struct Remote<P> {
    server: Server,
    protocol: P,
}

pub fn source(server: Server, protocol: impl Protocol) -> Arc<dyn Source> {
    Arc::new(Remote { server, protocol })
}

impl<P: Protocol> Source for Remote<P> {
    fn read(
        &self,
        reading: &Reading,
        position: Position,
        sender: &DeliverySender,
    ) -> Result<(), Stop> {
        let (address, mut has_warned) = (&self.server.address, false);
        reading.health.set("input", false);
        let mut run = Run::new(&self.server, reading, sender, position)?;
        loop {
            sender.check()?;
            let outcome = self.protocol.visit(&mut run);
            let was_up = run.disconnected();
            let (cause, asked) = match outcome {
                Ok(()) => return Ok(()),
                Err(Fault::Stopped(stop)) => return Err(stop),
                Err(Fault::Refused(error)) => return Err(error.in_input(address).into()),
                Err(Fault::Lost(cause, asked)) => (with_advice(inert(&cause)), asked),
            };
            if !run.has_connected {
                return Err(Error::io(format!("cannot connect to {address}: {cause}")).into());
            }
            reading.health.set("input", false);
            tracing::debug!("{address}: {cause}");
            // Many servers hang up now and then. Warn only when a reconnection fails, and only once per outage.
            if !std::mem::replace(&mut has_warned, !was_up) && !was_up {
                run.warn(format!("is lost: {cause}; trying again for as long as the job runs"))?;
            }
            run.pauses.wait(asked, || sender.check().is_err());
        }
    }

    fn lifetime(&self) -> Lifetime {
        self.protocol.lifetime()
    }

    fn needs_journal(&self) -> bool {
        true
    }

    /// Identifies the input by its path alone, since a service may move to another host, and a token in the query may
    /// be renewed.
    fn identity(&self) -> Option<Identity> {
        let address = &self.server.address;
        let value = match &*decoded(address.path()) {
            "" => "/".to_owned(),
            path if path.contains('@') => {
                format!("one with @ and the checksum {:08x}", crc32fast::hash(path.as_bytes()))
            }
            path => inert(path),
        };
        let earlier =
            if address.has_private_path() { String::new() } else { inert(address.path()) };
        let earlier = Some(earlier).filter(|earlier| *earlier != value);
        Some(Identity { name: "input's path", value, earlier })
    }
}
