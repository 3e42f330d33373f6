//! `compare`: a job for each of two inputs, and then the comparison of their last skylines.

use std::sync::Arc;
use std::sync::mpsc::channel;

use crate::jobs::description::given::given;
use crate::jobs::description::job::Job;
use crate::jobs::setup::connecting;
use crate::model::{Error, Ranked, Score, require};
use crate::sink::compared::{Compared, Findings};
use crate::sink::describe::Describer;

/// The flags that `compare` refuses. They are for jobs that keep running, use several processes, or list rows.
const OF_OTHER_JOBS: &str = "checkpoint store serve emit tumble follow speed generated processes hostfile partitioned rejects late sort limit";

pub fn check(job: &Job) -> Result<(), Error> {
    let options = given(job);
    let flag = OF_OTHER_JOBS.split_whitespace().find(|&flag| options.contains_key(flag));
    flag.map_or(Ok(()), |flag| Err(Error::usage(format!("`compare` looks once at the whole last skylines of two inputs, so --{flag} does not go with it"))))
}

/// Calls `run` with the job for the old input (side 0) and for the new input (side 1), and compares their skylines. If
/// `run` returns false, this stops and returns `None`.
pub fn compare(
    job: &Job,
    mut run: impl FnMut(usize, Job) -> Result<bool, Error>,
) -> Result<Option<(Compared, Findings)>, Error> {
    let ((keeper, kept), mut sides) = (channel(), Vec::new());
    let other_side = Some(Arc::default());
    for side in 0..2 {
        let inputs = Vec::from_iter(job.inputs.get(side).cloned());
        let (keeper, other_side) = (Some(keeper.clone()), other_side.clone());
        if !run(side, Job { inputs, keeper, other_side, ..job.clone() })? {
            return Ok(None);
        }
        sides.extend(kept.try_recv());
    }
    let Ok([(_, before, old), (settings, after, new)]) = <[_; 2]>::try_from(sides) else {
        return Err(Error::interrupted());
    };
    if old.iter().all(|row| row.scores().iter().all(|&score| score == Score::MISSING)) {
        let cause = "the old input has no row with a value to compare with, so nothing could be lost; check its name, and any --where";
        return Err(match job.inputs.first() {
            Some(path) => Error::data(cause).in_input(connecting::name(path)),
            None => Error::data(cause),
        });
    }
    let measures = settings.schema.indicators.clone();
    let describer = Describer::new(settings, [before, after].concat());
    let compared = Compared { describer, rows: [old, new] };
    let findings = measures.map(|measures| compared.findings(&measures)).transpose()?;
    Ok(findings.map(|findings| (compared, findings)))
}

/// Fails unless the job names an old input and a new.
pub fn check_inputs(job: &Job) -> Result<(), Error> {
    require(
        job.inputs.len() == 2,
        "`compare` takes two inputs, OLD and NEW; each may be a folder, or a pattern in quotes",
    )?;
    require(
        job.inputs.iter().any(|path| path != "-"),
        "only one of OLD and NEW can be standard input",
    )
}
