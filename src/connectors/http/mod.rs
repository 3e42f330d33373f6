//! HTTP as a source. A `text/event-stream` response is read as server-sent events, and any other response like a file.
//! With `--follow`, the address is polled for further rows.

mod client;
mod events;
mod pages;

use std::time::{Duration, Instant};

use self::client::{Answer, get};
use self::events::{EventStream, Place};
use super::connector::{Connector, Options};
use super::remote::protocol::Fault;
use super::remote::run::{HELD, Run};
use super::remote::server::Server;
use super::remote::source::{Protocol, source};
use crate::model::{ErrorKind, require};
use crate::source::delivery::Stop;
use crate::source::files::input::Input;
use crate::source::messaging::body::Body;
use crate::source::transport::Lifetime;

pub const CONNECTOR: Connector = Connector {
    schemes: &["http", "https"],
    flags: &["--header", "--cert", "--poll", "--records", "--speed"],
    source: Some(|address, options| {
        let Options { follows, poll, .. } = *options;
        let advice = "--poll says how often --follow asks again; add --follow";
        require(follows || poll.is_none(), advice)?;
        Ok(source(Server::new(address, options)?, Http { follows, poll }))
    }),
    ..Connector::NONE
};

/// `USUAL_POLL` is the time between requests if neither `--poll` nor the server's `max-age` gives one. A `max-age` is
/// raised to at least `LEAST_AGE`.
const USUAL_POLL: Duration = Duration::from_secs(10);
const LEAST_AGE: Duration = Duration::from_secs(1);

struct Http {
    /// `--follow`: whether to request the address again after a response has ended.
    follows: bool,
    poll: Option<Duration>,
}

impl Protocol for Http {
    type State = Place;

    fn visit(&self, run: &mut Run<Place>) -> Result<(), Fault> {
        let (server, mut max_age) = (run.server, None);
        loop {
            let has_events = run.session.own.has_events();
            let mut has_streamed = false;
            match get(server, &server.address, run.session.own.cursor.as_deref())? {
                None if has_events || !self.follows => return Ok(()),
                None => _ = run.connected(&Default::default()),
                Some(answer) if answer.is_events() => return Err(take_events(run, answer)?),
                // A proxy may show a page of its own while the server is away.
                Some(_) if has_events => {
                    return Err(Fault::lost("the answer is no stream of events"));
                }
                Some(answer) if !self.follows => return take_once(run, answer),
                Some(answer) => {
                    max_age = answer.max_age();
                    has_streamed = match take_further(run, answer) {
                        // The path of `--records` has worked before, so a response without that array gets only a
                        // warning.
                        Err(Fault::Stopped(Stop::Failed(error)))
                            if error.kind() == ErrorKind::Usage
                                && run.reading.settings.records.is_some()
                                && run.has_read() =>
                        {
                            run.warn(format!("has given an answer without rows: {error}"))
                                .map(|()| false)?
                        }
                        outcome => outcome?,
                    };
                }
            }
            let usual = max_age.map_or(USUAL_POLL, |age| age.max(LEAST_AGE));
            // Start the retry pauses at the polling interval, so that a failing server is not asked more often than a
            // working one.
            run.pauses.first = (!has_streamed).then_some(self.poll.unwrap_or(usual));
            run.rest(run.pauses.first.unwrap_or_default())?;
        }
    }

    fn lifetime(&self) -> Lifetime {
        if self.follows { Lifetime::Endless } else { Lifetime::Open }
    }
}

/// Reads an event stream until it ends. `Ok` holds the fault that ended it; `Err` is a failure to start reading.
fn take_events(run: &mut Run<Place>, answer: Answer) -> Result<Fault, Fault> {
    let gap = run.connected(&answer.pulse);
    run.warn_of_gap(gap.filter(|_| run.session.own.cursor.is_none()))?;
    let mut events = EventStream::new(answer, &run.reading.settings, &mut run.session)?;
    let fault = run.take_messages(&mut events);
    run.pauses.first = run.session.own.retry_milliseconds.map(Duration::from_millis);
    Ok(fault)
}

/// Reads a response once, like files. A resumed job can request it again and check it against the checkpoint.
fn take_once(run: &mut Run<Place>, answer: Answer) -> Result<(), Fault> {
    let pulse = answer.pulse.clone();
    // Download a response of known length, or with pages, first. It can then be read twice, or from its end.
    let bodies = match answer.has_length || answer.next_link().is_some() {
        true => pages::fetch(run.server, answer, run.sender)?,
        false => vec![Body::streamed(run.server.address.to_string(), answer.body)],
    };
    run.connected(&pulse);
    Ok(run.take_bodies(bodies, false)?)
}

/// Reads one polled response as further rows, like a pipe. Returns whether it streamed for longer than `HELD`, in which
/// case the next request need not wait.
fn take_further(run: &mut Run<Place>, answer: Answer) -> Result<bool, Fault> {
    let (name, start) = (run.server.address.to_string(), Instant::now());
    let gap = run.connected(&answer.pulse);
    run.warn_of_gap(gap)?;
    if answer.next_link().is_some() {
        for page in pages::fetch(run.server, answer, run.sender)? {
            let stream = Input::Body(page.clone()).open().map_err(Stop::Failed)?;
            let mut body = Body::streamed(name.clone(), stream);
            body.page = page.page;
            run.take_bodies(vec![body], true)?;
        }
        return Ok(false);
    }
    let body = Body::streamed(name, answer.body);
    match (run.take_bodies(vec![body.clone()], true), body.fault()) {
        (Err(Stop::Failed(_)), Some(cause)) => Err(Fault::lost(cause)),
        (outcome, _) => Ok(outcome.map(|()| start.elapsed() > HELD)?),
    }
}
