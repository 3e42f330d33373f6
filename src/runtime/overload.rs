//! Decides which of many queries to stop at a limit, so that the job and the other queries can go on.
//!
//! A query that exceeds a limit by itself is stopped. When all queries together exceed `--max-state`, the one that
//! holds the most memory is stopped. A pool's memory is divided among its queries: a pool of 90 MB with three queries
//! counts as 30 MB. Stopping a pool stops its queries too.
//!
//! The whole job fails only if no query is to blame. That is the case when the memory is in state that all queries
//! share, or when no query holds more than a thousandth of the limit.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::context::Context;
use super::queries::{Role, StandingQueries, StandingQuery};
use crate::model::{Error, ErrorKind};

/// A query is stopped for memory only if it holds more than `--max-state` divided by this number.
const SMALLEST_SHARE: usize = 1000;

/// Whether an operator should drop its state of this query or pool.
pub fn is_leaving(standing: &StandingQuery) -> bool {
    standing.overload.get().is_some() || standing.named.is_dropped()
}

/// How many queries stop if `standing` stops. `None` for a table, and for a pool shared by all of several queries.
fn dependents(standing: &StandingQuery, standings: &StandingQueries) -> Option<usize> {
    match (standing.role, standings.subscribers(standing.named.id).len()) {
        (Role::Query, _) | (Role::Pool, 1) => Some(1),
        (Role::Pool, count) if count < standings.all.len() => Some(count.max(1)),
        _ => None,
    }
}

/// Stops a query or a pool that has exceeded a limit. Returns `error` instead if the whole job must fail: the job has
/// one query, the error is not about a limit, or the job cannot go on without `standing`.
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

/// Marks a query or a pool as stopped. The operators of this process then drop its state and send the writer `error`.
pub fn mark(standing: &StandingQuery, error: Error) {
    let _ = standing.overload.set(error);
    standing.form.context.control.stops.fetch_add(1, Ordering::Relaxed);
}

/// Stops the query or pool with the most memory per query, if the process is over `--max-state` even without the
/// queries that are already stopping. Returns the one that it stopped, if any, and the bytes about to be freed.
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
