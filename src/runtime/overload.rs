//! Which of many queries stops when they meet a limit, so that the job and the other queries can go on.
//!
//! A query that meets a limit by itself stops. When all together pass `--max-state`, the one that holds the most
//! stops. A pool's memory is divided among its queries, and they stop with it. The job fails only if no query is to
//! blame: if the memory is in what all queries share, or is spread over so many that stopping one would not help.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::context::Context;
use super::queries::{Role, StandingQueries, StandingQuery};
use crate::model::{Error, ErrorKind};

/// A query is not stopped for holding less than one part in this many of `--max-state`.
const SMALLEST_SHARE: usize = 1000;

/// Whether an operator should drop its state of this query or pool.
pub fn is_leaving(standing: &StandingQuery) -> bool {
    standing.overload.get().is_some() || standing.named.is_dropped()
}

/// The number of queries that would stop with this one. `None` if the job could not go on without it.
fn dependents(standing: &StandingQuery, standings: &StandingQueries) -> Option<usize> {
    match (standing.role, standings.subscribers(standing.named.id).len()) {
        (Role::Query, _) | (Role::Pool, 1) => Some(1),
        (Role::Pool, count) if count < standings.all.len() => Some(count.max(1)),
        _ => None,
    }
}

/// Stops a query or a pool that has met an `error` in its own work. Gives the error back if it is the job's.
pub fn stop(
    standing: &StandingQuery,
    error: Error,
    standings: &StandingQueries,
) -> Result<(), Error> {
    let context = &standing.form.context;
    let is_own = context.has_queries && error.kind() == ErrorKind::Limit;
    if !is_own || dependents(standing, standings).is_none() {
        return Err(error);
    }
    mark(standing, error);
    Ok(())
}

/// Has the operators of this process drop their state of a query or a pool, and tell the writer of this `error`.
pub fn mark(standing: &StandingQuery, error: Error) {
    let _ = standing.overload.set(error);
    standing.form.context.control.stops.fetch_add(1, Ordering::Relaxed);
}

/// For a process that holds more than `--max-state`: stops the costliest query, unless those that have stopped will
/// free enough. Returns that query, and the memory that is about to be freed.
pub fn relieve(
    standings: &StandingQueries,
    context: &Context,
) -> Result<(Option<Arc<StandingQuery>>, usize), Error> {
    let (limits, total) = (context.plan.limits, context.control.state_bytes());
    let (mut freed, mut freeable, mut costliest) =
        (0, 0, None::<(usize, usize, &Arc<StandingQuery>)>);
    for standing in standings.all.iter().chain(standings.shared.values()) {
        let bytes = standing.bytes.load(Ordering::Relaxed).max(0) as usize;
        if is_leaving(standing) || standing.named.has_ended() {
            freed += bytes;
        } else if let Some(count) = dependents(standing, standings) {
            freeable += bytes;
            if costliest.is_none_or(|(most, ..)| bytes / count > most) {
                costliest = Some((bytes / count, bytes, standing));
            }
        }
    }
    let Err(error) = limits.check_bytes(total.saturating_sub(freed)) else {
        return Ok((None, freed));
    };
    let can_help = limits.check_bytes(total.saturating_sub(freed + freeable)).is_ok();
    match costliest.filter(|&(share, ..)| can_help && share > limits.max_bytes / SMALLEST_SHARE) {
        Some((_, bytes, standing)) => {
            stop(standing, error, standings).map(|()| (Some(standing.clone()), freed + bytes))
        }
        None => Err(error),
    }
}
