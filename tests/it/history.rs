//! A query that is added to a standing job has, from then on, the result of that query alone from the start.

use std::cell::Cell;
use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;
use serde_json::Value;

use crate::properties::{cases, same_bytes};
use crate::scenario::{Feed, Lateness, Scenario, Window};
use crate::subscribers::{alone, check_kinds, lines_of, many, prepare, run, subscribers, table};
use crate::support::{Running, Sandbox, wait_until};

/// When a line was reported, in rows or in nanoseconds.
pub fn moment(line: &str) -> i128 {
    match &serde_json::from_str::<Value>(line).unwrap()["at"] {
        Value::String(time) => time.parse::<jiff::Timestamp>().unwrap().as_nanosecond(),
        rows => rows.as_i64().unwrap_or_default().into(),
    }
}

/// What the reader of an output holds at its end.
pub fn held(output: &str, emit: &str) -> BTreeMap<String, String> {
    let (mut held, mut last) = (BTreeMap::new(), Value::Null);
    for line in output.lines() {
        let mut line: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
        let [at, op, row, rows, ..] = ["at", "op", "row", "rows", "why", "by"]
            .map(|name| line.shift_remove(name).unwrap_or_default());
        if emit == "snapshots" && std::mem::replace(&mut last, at.clone()) != at {
            held.clear();
        }
        // An exit lacks these, and a feed gives the chance that a row had when it entered.
        let more = ["probability", "aggregate", "parents"]
            .map(|name| line.shift_remove(name).filter(|_| name != "probability"));
        let values = format!("{row} {rows} {more:?}");
        let total = ["count", "size", "hypervolume"]
            .map(|name| line.shift_remove(name).unwrap_or_default().to_string());
        let (name, is_zero) = (
            Value::from(line).to_string(),
            total[..2].iter().any(|number| number.trim_matches('"') == "0"),
        );
        match op.as_str() {
            Some("-") => {
                assert!(held.remove(&name).is_some(), "{name} leaves without having entered")
            }
            Some(_) => assert!(held.insert(name.clone(), values).is_none(), "{name} enters twice"),
            None if is_zero || name.contains("\"empty\"") => _ = held.remove(&name),
            None => _ = held.insert(name, total.concat() + &values),
        }
    }
    held
}

/// The scenario with a watermark that a resumed job has, too.
pub fn resumable(scenario: &Scenario) -> Scenario {
    let mut scenario = scenario.clone();
    if let Window::Time { lateness: lateness @ None, .. } = &mut scenario.stages.window {
        *lateness = Some(Lateness::Seconds(0));
    }
    scenario
}

/// Whether its history is all that a new query needs. The latest rows lack those that a skipped row has replaced.
pub fn has_history(scenario: &Scenario) -> bool {
    let has_window = !matches!(scenario.stages.window, Window::Rows { size: None, .. });
    has_window || scenario.stages.latest_by && !scenario.stages.skips_bad
}

/// Queries join after a third and after half of the rows. Returns whether the scenario could be judged.
fn joins_late(scenario: &Scenario) -> Result<bool, TestCaseError> {
    let (scenario, all) = (&resumable(scenario), scenario.rows.len());
    let (everyone, emits) = (subscribers(scenario), scenario.emits());
    let (sandbox, emit) = (prepare(scenario, &everyone), emits[scenario.block_size % emits.len()]);
    let mut output = String::new();
    for (workers, rows, listed) in
        [(2, all / 3, &[0][..]), (1, all / 2, &[0, 1, 3]), (3, all, &[4, 0, 1, 2, 3])]
    {
        sandbox.write(scenario.input_name(), scenario.input(rows));
        sandbox.write(
            "subscribers.jsonl",
            table(&Vec::from_iter(listed.iter().map(|&at| everyone[at].clone()))),
        );
        let size = scenario.block_size.max(40);
        let keys = format!(
            "emit = '{emit}'\ncheckpoint = 'saved'\nworkers = {workers}\nblock-size = {size}"
        );
        let failure;
        (output, failure) = run(&sandbox, &many(scenario), &keys);
        if let Some(failure) = failure {
            // A few rows may all lack a field.
            prop_assert!(
                ["stopped early", "no row has", "every row"]
                    .iter()
                    .any(|cause| failure.contains(cause)),
                "{}",
                failure
            );
            return Ok(false);
        }
    }
    for subscriber in &everyone {
        let keys = format!(
            "emit = '{emit}'\n# of {}, among\n{}",
            subscriber.0,
            table(&everyone).replace('{', "# {")
        );
        let (found, (expected, failure)) =
            (lines_of(&output, subscriber.0), run(&sandbox, &alone(scenario, subscriber), &keys));
        if failure.is_none() {
            goes_on_alike(scenario, emit, [&found, &expected], &keys)?;
        }
    }
    Ok(true)
}

/// After its first report, a feed that has begun late has the lines that are `expected`, and it ends with that result.
fn goes_on_alike(
    scenario: &Scenario,
    emit: &str,
    [found, expected]: [&str; 2],
    keys: &str,
) -> TestCaseResult {
    if emit == "final" {
        return same_bytes(found, expected, keys);
    } else if scenario.tumble().is_some() {
        prop_assert!(
            expected.ends_with(found),
            "{}\nis not the end of\n{}{}",
            found,
            expected,
            keys
        );
        return Ok(());
    } else if matches!(scenario.acting.feed, Feed::Members { hold: Some(_) }) {
        return Ok(());
    }
    // The latest rows are those of the moment, and so the next report has less to say.
    let slack = if let Window::Rows { size: None, chunk } = scenario.stages.window {
        chunk.unwrap_or(1000)
    } else {
        0
    };
    let first = found.lines().next().map_or(i128::MAX, |line| moment(line) + i128::from(slack));
    let later = |feed: &str| {
        String::from_iter(feed.split_inclusive('\n').filter(|line| moment(line) > first))
    };
    same_bytes(&later(found), &later(expected), keys)?;
    prop_assert_eq!(held(found, emit), held(expected, emit), "{}\n{}", found, keys);
    Ok(())
}

#[test]
fn a_query_that_joins_late_has_the_result_of_its_job_alone() {
    let judged = Cell::new(0);
    check_kinds(cases().div_ceil(12), |scenario| {
        judged.set(judged.get() + u32::from(has_history(scenario) && joins_late(scenario)?));
        Ok(())
    });
    assert!(judged.get() >= cases() / 2, "only {judged:?} jobs were judged");
}

/// Readings of 40 sensors, one a second.
pub fn readings(numbers: std::ops::Range<u64>) -> String {
    let line = |n: u64| {
        let [s, a, b] = [40, 997, 991]
            .map(|range| twox_hash::XxHash3_64::oneshot_with_seed(range, &n.to_le_bytes()) % range);
        format!(
            "{{\"id\":\"r{n}\",\"t\":{},\"s\":\"s{s}\",\"a\":{a},\"b\":{b}}}\n",
            1_700_000_000 + n
        )
    };
    numbers.map(line).collect()
}

fn list(sandbox: &Sandbox, lines: &str) {
    sandbox.write("next.csv", format!("name,query,having\n{lines}"));
    std::fs::rename(sandbox.path("next.csv"), sandbox.path("q.csv")).unwrap();
}

/// Sends rows until the query `later` has been reported, so that the replay must catch up with them.
fn send_until_joined(job: &mut Running, sent: &mut u64) {
    wait_until("the new query", || {
        job.send(&readings(*sent..*sent + 3));
        *sent += 3;
        job.stdout().contains("\"later\"") || job.has_ended()
    });
}

#[test]
fn a_query_joins_while_rows_keep_coming() {
    let window = "--time t --window 2000s";
    let jobs = [
        (window.to_owned(), "a min", "a max, b max"),
        ("--latest-by s".to_owned(), "a min", "a max, b max"),
        (format!("{window} --latest-by s --history 0"), "a min", "a max, b max"),
        (format!("{window} --per s"), "avg(a) min", "max(b) min, count() max"),
        (
            format!("{window} --per s --latest-by a --slide 7s"),
            "avg(a) min",
            "sum(b) min, count() max",
        ),
        (
            "--window-rows 900 --per s".to_owned(),
            "avg(a) min, count() max",
            "avg(a) around 500, count() min",
        ),
    ];
    std::thread::scope(|scope| {
        for (number, (flags, first, later)) in jobs.iter().enumerate() {
            scope.spawn(move || {
                let (sandbox, mut sent) = (Sandbox::new(), 3000);
                list(&sandbox, &format!("first,\"{first}\",\n"));
                let command = format!(
                    "skyline --queries q.csv {flags} --emit changes --block-size 4KB -w {}",
                    1 + number % 2
                );
                let mut processes =
                    sandbox.start_cluster(&vec![&command; 1 + usize::from(number % 3 == 1)]);
                let mut job = processes.remove(0);
                job.send(&readings(0..sent));
                job.await_output("first");
                list(&sandbox, &format!("first,\"{first}\",\nlater,\"{later}\",\n"));
                send_until_joined(&mut job, &mut sent);
                let output = job.finish().ok();
                assert!(!output.stderr.contains("warning"), "{}", output.stderr);
                sandbox.write("all.jsonl", readings(0..sent));
                for (name, query) in [("first", first), ("later", later)] {
                    let expected = sandbox
                        .run(&format!("skyline all.jsonl -q '{query}' {flags} --emit changes"))
                        .ok();
                    assert_eq!(
                        held(&lines_of(&output.stdout, name), "changes"),
                        held(&expected.stdout, "changes"),
                        "{flags}"
                    );
                }
            });
        }
    });
}

#[test]
fn a_history_that_is_too_short_says_from_when_the_result_is_complete() {
    for (size, warning) in
        [("20KB", "complete only from 2023-11-15T0"), ("0", "the job keeps no history")]
    {
        let (sandbox, mut sent) = (Sandbox::new(), 20_000);
        list(&sandbox, "first,a min,\n");
        let mut job = sandbox.start(&format!("skyline --queries q.csv --time t --window 5h --history {size} --block-size 4KB --checkpoint saved"));
        job.send(&readings(0..sent));
        list(&sandbox, "first,a min,\nlater,b min,\n");
        send_until_joined(&mut job, &mut sent);
        job.finish().ok().says(&[warning]);
        let files = sandbox.path("saved").read_dir().unwrap().map(Result::unwrap);
        let history =
            files.filter(|file| file.file_name().to_string_lossy().starts_with("history"));
        assert!(history.map(|file| file.metadata().unwrap().len()).sum::<u64>() <= 21_000);
    }
}

#[test]
fn history_is_dropped_as_its_rows_expire() {
    let sandbox = Sandbox::new();
    let size = |rows| {
        let mut job = sandbox.start("skyline -q 'a min' --time t --window 100s --checkpoint saved --history 400KB --block-size 4KB");
        job.send(&readings(rows));
        job.finish().ok();
        sandbox
            .path("saved")
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum::<u64>()
    };
    assert!(size(0..30_000).max(size(30_000..60_000)) < 150_000);
}

#[test]
fn a_line_may_have_its_own_having() {
    let sandbox = Sandbox::with("all.jsonl", readings(0..900));
    list(
        &sandbox,
        "many,avg(a) min,count() > 25\none,avg(a) min,first(s) = 's7'\nall,avg(a) min,\n",
    );
    let output = sandbox
        .run("skyline all.jsonl --queries q.csv --per s --having 'count() < 30'")
        .ok()
        .stdout;
    for (name, own) in [("many", "count() > 25"), ("one", "first(s) = 's7'"), ("all", "true")] {
        let alone = sandbox
            .run(&format!(
                "skyline all.jsonl -q 'avg(a) min' --per s --having \"count() < 30 and {own}\""
            ))
            .ok();
        assert!(!alone.stdout.is_empty());
        assert_eq!(lines_of(&output, name), alone.stdout);
    }
    list(&sandbox, "one,a min,a > 1\n");
    sandbox.run("skyline all.jsonl --queries q.csv").fails(2, &["q.csv, line 2", "use `where`"]);
}

#[test]
fn deleted_keys_are_forgotten() {
    let events = |id| {
        format!(
            "{{\"op\":\"c\",\"before\":null,\"after\":{{\"id\":{id},\"a\":1}}}}\n{{\"op\":\"d\",\"before\":{{\"id\":{id}}},\"after\":null}}\n"
        )
    };
    let sandbox = Sandbox::with("events.jsonl", String::from_iter((0..40_000).map(events)));
    list(&sandbox, "one,a min,\n");
    for asked in ["-q 'a min'", "--queries q.csv --checkpoint saved"] {
        sandbox
            .run(&format!(
                "skyline events.jsonl {asked} --latest-by id --emit changes --max-state 2MB"
            ))
            .ok();
    }
}

#[test]
fn queries_and_tables_count_towards_the_limit_together() {
    let sandbox = Sandbox::with(
        "t.csv",
        String::from_iter(
            ["k,v\n".to_owned()].into_iter().chain((0..30_000).map(|k| format!("key {k},{k}\n"))),
        ),
    );
    let names = &["a", "b", "c", "d", "e", "f"];
    let job = |names: &[&str]| {
        let tables =
            String::from_iter(names.iter().map(|name| format!(" --lookup 't.csv as {name} on k'")));
        let query = Vec::from_iter(names.iter().map(|name| format!("{name}.v min"))).join(", ");
        sandbox.run(&format!("skyline t.csv -q '{query}' {tables} --max-state 4MB"))
    };
    job(&names[..1]).ok();
    job(names).fails(1, &["the tables take more than --max-state"]);
    let long = (0..100)
        .map(|name| format!("{name},v min,\"contains(k, '{name}{}')\"\n", "x".repeat(2000)));
    sandbox.write("q.csv", format!("name,query,where\n{}", String::from_iter(long)));
    sandbox
        .run("skyline t.csv --queries q.csv --max-state 4MB")
        .fails(1, &["the queries alone take more than --max-state"]);
}
