//! What can be decided about a block's rows only once those before it are known.

use std::collections::btree_map::Entry;

use super::context::Context;
use super::lead::Leading;
use super::messages::BlockSummary;
use crate::model::{Error, ErrorKind, Newest, Passes, Tick, format_time};
use crate::query::units::FirstUse;

const GOOD_ROWS_PER_EXCEPTION: u64 = 20;

const SKIP_ADVICE: &str = "to pass over such rows, use --on-error skip";

/// Cuts a block short at a value in a conflicting unit, and offers to skip a bad row only if it is
/// an exception among good ones.
pub fn check_values(block: &mut BlockSummary, rows_before: u64, units: &mut Vec<FirstUse>) {
    for (row, newest, first) in block.first_uses.drain(..) {
        if let Err(error) = first.admit(units) {
            (block.rows, block.newest, block.failure) = (row, newest, Some(error));
            return block.local_times.retain(|&(at, ..)| (at as u64) < row);
        }
    }
    if let Some((bad, rows)) = block.skippable {
        let good = rows_before + rows - bad;
        if bad == 1 && good >= 2 || good >= GOOD_ROWS_PER_EXCEPTION * bad {
            block.failure =
                block.failure.take().map(|error| error.because(ErrorKind::Data, SKIP_ADVICE));
        }
    }
}

/// Returns the rows of a block that are in the second pass of a repeated hour.
pub fn follow_local_times(
    block: &mut BlockSummary,
    passes: Entry<u32, Passes>,
    warnings: &mut Vec<String>,
) -> Vec<(usize, Tick)> {
    if block.local_times.is_empty() {
        return Vec::new();
    }
    let (passes, mut second_pass, mut unclear) = (passes.or_default(), Vec::new(), None);
    for (row, local, place) in block.local_times.drain(..) {
        let time = passes.next(local, &mut unclear);
        second_pass.extend((time != local.0).then_some((row, time)));
        let before = block.newest.as_ref().map(|newest| newest.time);
        if before < Some(time) {
            block.newest = Some(Newest { time, place, before });
        }
    }
    warnings.extend(unclear.map(unclear_pass));
    second_pass
}

/// Returns the rows to skip for `--max-lead`, or cuts the block short at the first.
pub fn check_lead(
    block: &mut BlockSummary,
    second_pass: &[(usize, Tick)],
    newest: Option<Tick>,
    context: &Context,
) -> Vec<Leading> {
    let Some((mut times, limit)) = block.times.take().zip(context.max_lead) else {
        return Vec::new();
    };
    times.amend(block.rows, second_pass);
    let mut leading;
    (leading, block.newest) = times.judge(newest, limit, context.skips_bad_rows);
    if let Some(first) = leading.pop_if(|_| !context.skips_bad_rows) {
        let error = Error::data(first.message()).because(ErrorKind::Data, SKIP_ADVICE);
        (block.rows, block.failure) = (first.row as u64, Some(error.at(first.place)));
    }
    leading
}

pub fn unclear_pass(time: Tick) -> String {
    format!(
        "the local hour around {} came twice, as the clocks went back, and the order of the rows does not show which pass they are in; to be sure, write times with their offsets",
        format_time(time)
    )
}
