//! Which processes make up the cluster, and which this is.

use std::collections::BTreeMap;
use std::time::Duration;

use super::file::read_small;
use super::job::Job;
use super::values::positive;
use crate::model::{Error, quoted, require};
use crate::runtime::cluster::membership::Membership;

const FIRST_PORT: usize = 2101;
const MAX_WORKERS: usize = 256;
const MAX_PROCESSES: usize = 1000;

/// A lone process is a cluster of one host. `settings` are what all must agree on.
pub fn membership(job: &Job, settings: BTreeMap<String, String>) -> Result<Membership, Error> {
    let listed = job
        .runtime
        .hostfile
        .as_ref()
        .map(|path| {
            read_small(path)
                .and_then(|text| parse(&text).map_err(|error| error.in_input(path.display())))
        })
        .transpose()?;
    let processes = job.runtime.processes.or(listed.as_ref().map(Vec::len)).unwrap_or(1);
    require(
        (1..=MAX_PROCESSES).contains(&processes),
        format!("a job has from 1 to {MAX_PROCESSES} processes; check -n and the host file"),
    )?;
    let mut hosts = listed.unwrap_or_else(|| {
        (0..processes).map(|process| format!("localhost:{}", FIRST_PORT + process)).collect()
    });
    require(
        hosts.len() >= processes,
        format!("-n is {processes}, but the host file lists only {}", hosts.len()),
    )?;
    hosts.truncate(processes);
    let process = job.runtime.process.unwrap_or(0);
    require(
        process < processes,
        format!(
            "-p counts from 0, so it must be below the number of processes, which is {processes}; see -n and -h"
        ),
    )?;
    let workers = job.runtime.workers.unwrap_or_else(|| {
        if processes > 1 {
            1
        } else {
            std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS)
        }
    });
    require((1..=MAX_WORKERS).contains(&workers), format!("-w must be from 1 to {MAX_WORKERS}"))?;
    let timeout = |period, flag, seconds| {
        Ok::<_, Error>(positive(period, flag)?.map_or(Duration::from_secs(seconds), |period| {
            period.duration().max(Duration::from_millis(1))
        }))
    };
    Ok(Membership {
        hosts,
        process,
        workers,
        connect_timeout: timeout(job.runtime.connect_timeout, "--connect-timeout", 60)?,
        peer_timeout: timeout(job.runtime.peer_timeout, "--peer-timeout", 10)?,
        secret: std::env::var_os("SKYSTREAM_SECRET")
            .filter(|secret| !secret.is_empty())
            .map(|secret| secret.to_string_lossy().into_owned()),
        job: settings,
    })
}

fn parse(text: &str) -> Result<Vec<String>, Error> {
    let mut hosts: Vec<String> = Vec::new();
    for (line, number) in text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default().trim())
        .zip(1..)
        .filter(|(line, _)| !line.is_empty())
    {
        let is_address = line.rsplit_once(':').is_some_and(|(host, port)| {
            !host.is_empty()
                && !host
                    .contains(|character: char| character.is_whitespace() || character.is_control())
                && port.parse::<u16>().is_ok_and(|port| port > 0)
        });
        require(
            is_address,
            format!("line {number}: {} is not host:port, such as node1:2101", quoted(line)),
        )?;
        require(
            !hosts.iter().any(|host| host == line),
            format!(
                "line {number}: {} is listed twice; processes on one host need different ports",
                quoted(line)
            ),
        )?;
        hosts.push(line.to_owned());
    }
    Ok(hosts)
}
