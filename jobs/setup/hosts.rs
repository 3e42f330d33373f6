//! Which processes make up the cluster, and which of them this process is.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use super::secrets::{SECRET, secret};
use crate::jobs::description::job::Job;
use crate::jobs::description::values::{Period, positive, read_small};
use crate::model::{Error, cores, quoted, require};
use crate::runtime::cluster::membership::Membership;

const FIRST_PORT: usize = 2101;
const MAX_WORKERS: usize = 256;
const MAX_PROCESSES: usize = 1000;

/// A lone process counts as a cluster of one host. `settings` is the fingerprint on which all processes must agree.
pub fn membership(job: &Job, settings: BTreeMap<String, String>) -> Result<Membership, Error> {
    let read =
        |path: &Path| parse(&read_small(path)?).map_err(|error| error.in_input(path.display()));
    let listed = job.runtime.hostfile.as_deref().map(read).transpose()?;
    let processes = job.runtime.processes.or(listed.as_ref().map(Vec::len)).unwrap_or(1);
    require(
        (1..=MAX_PROCESSES).contains(&processes),
        format!("a job has from 1 to {MAX_PROCESSES} processes; check -n and the host file"),
    )?;
    let mut hosts = listed.unwrap_or_else(|| {
        (0..processes).map(|process| format!("localhost:{}", FIRST_PORT + process)).collect()
    });
    let too_few = format!("-n is {processes}, but the host file lists only {}", hosts.len());
    require(hosts.len() >= processes, too_few)?;
    hosts.truncate(processes);
    let process = job.runtime.process.unwrap_or(0);
    require(
        process < processes,
        format!(
            "-p counts from 0, so it must be below the number of processes, which is {processes}; see -n and -h"
        ),
    )?;
    let usual = if processes > 1 { 1 } else { cores().min(MAX_WORKERS) };
    let workers = job.runtime.workers.unwrap_or(usual);
    require((1..=MAX_WORKERS).contains(&workers), format!("-w must be from 1 to {MAX_WORKERS}"))?;
    let timeout = |period, flag, seconds| {
        let period = positive(period, flag)?.map_or(Duration::from_secs(seconds), Period::duration);
        Ok::<_, Error>(period.max(Duration::from_millis(1)))
    };
    let secret = if processes > 1 { secret(SECRET)? } else { None };
    require(
        secret.is_some() || processes == 1 || hosts.iter().all(|host| is_loopback(host)),
        "this cluster reaches beyond loopback, where anyone could read its rows or join it; give every host the same SKYSTREAM_SECRET, or a file with it as SKYSTREAM_SECRET_FILE; `openssl rand -hex 32` makes one",
    )?;
    Ok(Membership {
        hosts,
        process,
        workers,
        connect_timeout: timeout(job.runtime.connect_timeout, "--connect-timeout", 60)?,
        peer_timeout: timeout(job.runtime.peer_timeout, "--peer-timeout", 10)?,
        secret,
        job: settings,
    })
}

fn is_loopback(host: &str) -> bool {
    host.starts_with("localhost:")
        || host.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
}

fn parse(text: &str) -> Result<Vec<String>, Error> {
    let mut hosts: Vec<String> = Vec::new();
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    let is_odd = |character: char| character.is_whitespace() || character.is_control();
    for (line, number) in lines.zip(1..).filter(|(line, _)| !line.is_empty()) {
        let (host, port) = line.rsplit_once(':').unwrap_or_default();
        let is_host = !host.is_empty() && !host.contains(is_odd);
        let is_port = port.parse::<u16>().is_ok_and(|port| port > 0);
        let entry = format!("line {number}: {}", quoted(line));
        require(is_host && is_port, format!("{entry} is not host:port, such as node1:2101"))?;
        let twice = format!("{entry} is listed twice; processes on one host need different ports");
        require(!hosts.iter().any(|host| host == line), twice)?;
        hosts.push(line.to_owned());
    }
    Ok(hosts)
}
