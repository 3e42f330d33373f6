//! From a job's options to the connector of an address.

use std::path::Path;
use std::sync::Arc;

use crate::connectors::ALL;
use crate::connectors::connector::{Connector, Open, Options};
use crate::jobs::description::job::Job;
use crate::jobs::description::options::Start;
use crate::jobs::description::values::{Period, Secret, positive, read_small};
use crate::model::{Error, MINUTE, require};
use crate::net::address::{Address, scheme_of};
use crate::sink::channel::Connect;
use crate::source::transport::Source;

/// `path` as text, if it is the URL of a service rather than a file.
pub fn address(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| scheme_of(text).is_some())
}

/// An input's name for messages, without any password or query string.
pub fn name(path: &Path) -> String {
    address(path).map_or(path.display().to_string(), |text| {
        Address::parse(text).map_or(String::new(), |address| address.to_string())
    })
}

pub fn source(job: &Job, address: &str) -> Result<Arc<dyn Source>, Error> {
    let (connector, open) = find(address, "read from", |connector| connector.source)?;
    check_flags(job, connector.flags)?;
    open(address, &options(job)?)
}

pub fn output(job: &Job, address: &str) -> Result<Connect, Error> {
    find(address, "write to", |connector| connector.output)?.1(address, &options(job)?)
}

/// Fails if the job has a source-specific flag, such as `--header`, that is not in `takes`.
pub fn check_flags(job: &Job, takes: &[&str]) -> Result<(), Error> {
    let input = &job.input;
    let given = [
        ("--header", !input.header.is_empty()),
        ("--send", !input.send.is_empty()),
        ("--poll", input.poll.is_some()),
        ("--cert", input.cert.is_some()),
        ("--client-id", input.client_id.is_some()),
        ("--start", input.start.is_some()),
        ("--records", input.records.is_some()),
        ("--speed", input.speed.is_some()),
    ];
    require(
        input.cert.is_some() || input.key.is_none(),
        "--key is the key of a client certificate, and goes with --cert; for a result for each key, use --by",
    )?;
    let Some((flag, _)) = given.iter().find(|(flag, is_given)| *is_given && !takes.contains(flag))
    else {
        return Ok(());
    };
    let (files, others) = (OF_FILES.contains(flag), schemes(|own| own.flags.contains(flag)));
    let files = if files { "a file or " } else { "" };
    Err(Error::usage(format!("{flag} goes with {files}an input at {others}; leave it out")))
}

/// The flags that files and pipes take.
pub const OF_FILES: [&str; 2] = ["--records", "--speed"];

/// Fails if a flag that names a file has been given an address.
pub fn check_files(job: &Job) -> Result<(), Error> {
    let files = [
        ("--queries", &job.query.queries),
        ("--rejects", &job.input.rejects),
        ("--late", &job.input.late),
        ("--cert", &job.input.cert),
        ("--key", &job.input.key),
        ("--plot", &job.output.plot),
        ("--checkpoint", &job.long_run.checkpoint),
        ("--hostfile", &job.runtime.hostfile),
    ];
    let tables = job.input.lookup.iter().map(|lookup| ("--lookup", &lookup.file));
    let files = files.into_iter().filter_map(|(flag, path)| Some((flag, path.as_ref()?)));
    for (flag, path) in files.chain(tables) {
        let is_content = path.to_string_lossy().contains("-----BEGIN");
        require(!is_content, format!("{flag} takes the name of a file, and not its content"))?;
        let is_local = address(path).is_none();
        require(is_local, format!("{flag} takes a path on this machine, and no address"))?;
    }
    Ok(())
}

fn schemes(is_wanted: impl Fn(&Connector) -> bool) -> String {
    let all = ALL.iter().filter(|connector| is_wanted(connector));
    Vec::from_iter(all.flat_map(|own| own.schemes).map(|scheme| format!("{scheme}://"))).join(", ")
}

/// Finds the connector for the scheme of `address`, and the opener that `part` selects. `verb` is for the error
/// message.
fn find<T>(
    address: &str,
    verb: &str,
    part: fn(&Connector) -> Option<Open<T>>,
) -> Result<(&'static Connector, Open<T>), Error> {
    let scheme = scheme_of(address).unwrap_or_default().to_lowercase();
    let found = ALL.iter().find(|connector| connector.schemes.contains(&&*scheme));
    found.and_then(|connector| Some((connector, part(connector)?))).ok_or_else(|| {
        let known = schemes(|connector| part(connector).is_some());
        Error::usage(format!("skystream cannot {verb} {scheme}://; it takes a file, or {known}"))
    })
}

fn options(job: &Job) -> Result<Options, Error> {
    let input = &job.input;
    let text = |Secret(given): &Secret| match given.strip_prefix('@') {
        Some(path) if path.contains(['"', '\n']) => Err(Error::usage(
            "after @ comes the name of a file; to give the text itself, leave the @ out",
        )),
        Some(path) => read_small(Path::new(path)).map(|text| {
            text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()
        }),
        None => Ok(given.clone()),
    };
    let headers = input.header.iter().map(text).collect::<Result<Vec<_>, _>>()?;
    let lines = headers.iter().flat_map(|text| text.lines()).map(str::trim);
    let headers = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    Ok(Options {
        headers: headers.map(str::to_owned).collect(),
        send: input.send.iter().map(text).collect::<Result<_, _>>()?,
        properties: input.kafka.iter().map(|Secret(property)| property.clone()).collect(),
        client_id: input.client_id.clone(),
        identity: input.cert.clone().map(|cert| (cert.clone(), input.key.clone().unwrap_or(cert))),
        follows: input.follow == Some(true),
        poll: positive(input.poll, "--poll")?.map(Period::duration),
        starts_at_newest: input.start == Some(Start::Newest),
        patience: job.runtime.idle_timeout.unwrap_or(Period(MINUTE)).duration(),
    })
}
