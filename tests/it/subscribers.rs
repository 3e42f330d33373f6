//! Random jobs with `--queries`: each name has the lines of its job alone, which the oracle checks elsewhere.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;
use serde_json::{Value, json};
use skystream::Job;

use crate::properties::{cases, check, check_acting, check_varied, same_bytes};
use crate::scenario::{Classes, Kind, Lateness, Reach, Rule, Scenario, Variant, Window};
use crate::support::Sandbox;

/// A name, its query and its condition.
pub type Subscriber = (&'static str, String, Option<&'static str>);

const CONDITIONS: [&str; 6] = [
    "key = 'a'",
    "key in ('a', 'b')",
    "contains(key, 'a')",
    "passes = 1",
    "passes >= 0 and lower(key) = 'b'",
    "key != 'b' or passes = 0",
];

/// Not in the order of their names. Some share a form, and some a lattice.
pub fn subscribers(scenario: &Scenario) -> Vec<Subscriber> {
    let with = |change: &dyn Fn(usize, &Rule) -> Rule| {
        let mut other = scenario.clone();
        other
            .query
            .terms
            .iter_mut()
            .enumerate()
            .for_each(|(at, term)| term.rule = change(at, &term.rule));
        without(&other.job(), "query").0.unwrap()
    };
    let own = with(&|_, rule| rule.clone());
    let aimed = |target: &'static str| {
        with(&|at, rule| match rule {
            Rule::Around(_) | Rule::Between(..) => Rule::Around(target.into()),
            Rule::Min(Classes::Each) if at == 0 && scenario.aggregate.is_none() => {
                Rule::Between("-1".into(), target.into())
            }
            other => other.clone(),
        })
    };
    let turned = with(&|_, rule| match rule.clone() {
        Rule::Min(Classes::Range(..) | Classes::Each) => Rule::Max(Classes::Each),
        Rule::Max(classes) => Rule::Min(classes),
        other => other,
    });
    let [one, other] = [0, 1 + scenario.rows.len() % 5]
        .map(|step| Some(CONDITIONS[(scenario.block_size + step) % 6]));
    vec![
        ("own", own.clone(), None),
        ("near 2", aimed("2"), one),
        ("far", aimed("7.5"), one),
        ("turned", turned, None),
        ("few", own, other),
    ]
}

/// The value of a key of a job file, and the rest of that.
pub fn without(job: &str, key: &str) -> (Option<String>, String) {
    let value = |line: &str| {
        Some(line.strip_prefix(key)?.strip_prefix(" = ")?.trim_matches('"').to_owned())
    };
    (
        job.lines().find_map(value),
        job.lines().filter(|line| value(line).is_none()).map(|line| format!("{line}\n")).collect(),
    )
}

pub fn table(subscribers: &[Subscriber]) -> String {
    subscribers
        .iter()
        .map(|(name, own, condition)| {
            format!("{}\n", json!({ "name": name, "query": own, "where": condition }))
        })
        .collect()
}

pub fn many(scenario: &Scenario) -> String {
    without(&scenario.job(), "query").1 + "queries = 'subscribers.jsonl'\n"
}

pub fn alone(scenario: &Scenario, (_, query, condition): &Subscriber) -> String {
    let (all, rest) =
        without(&format!("{}query = \"{query}\"\n", without(&scenario.job(), "query").1), "where");
    let parts = Vec::from_iter(
        all.as_deref().into_iter().chain(*condition).map(|part| format!("({part})")),
    );
    if parts.is_empty() { rest } else { format!("{rest}where = \"{}\"\n", parts.join(" and ")) }
}

/// The output, and the error if there is one.
pub fn run(sandbox: &Sandbox, job: &str, keys: &str) -> (String, Option<String>) {
    if !keys.contains("checkpoint") {
        let _ = std::fs::remove_file(sandbox.path("out.jsonl"));
    }
    sandbox.write("job.toml", format!("{job}output = 'out.jsonl'\n{keys}"));
    let failure = Job::from_file(sandbox.path("job.toml")).and_then(|job| job.run()).err();
    (sandbox.read("out.jsonl"), failure.map(|error| error.to_string()))
}

pub fn lines_of(output: &str, name: &str) -> String {
    let member = format!("\"query\":\"{name}\",");
    output
        .lines()
        .filter(|line| line.contains(&member))
        .map(|line| line.replacen(&member, "", 1) + "\n")
        .collect()
}

pub fn prepare(scenario: &Scenario, subscribers: &[Subscriber]) -> Sandbox {
    let sandbox = Sandbox::with(scenario.input_name(), scenario.input(scenario.rows.len()));
    sandbox.write("tab.jsonl", scenario.table());
    sandbox.write("subscribers.jsonl", table(subscribers));
    sandbox
}

/// What a feed of rows has said enters and has not said leaves.
fn members(feed: &str) -> i64 {
    feed.matches("\"op\":\"+\"").count() as i64 - feed.matches("\"op\":\"-\"").count() as i64
}

fn each_name_is_its_job_alone(scenario: &Scenario) -> TestCaseResult {
    let mut scenario = scenario.clone();
    // Some get a value that stops the queries which meet it.
    if let Some(row) = scenario
        .rows
        .iter_mut()
        .skip(4)
        .rev()
        .nth(scenario.block_size % 7)
        .filter(|_| scenario.block_size % 4 == 3)
    {
        row.values[0] = Some(["oops", "99999", "-99999"][scenario.block_size % 3].into());
    }
    let subscribers = subscribers(&scenario);
    let sandbox = prepare(&scenario, &subscribers);
    for &emit in scenario.emits() {
        let keys =
            format!("emit = '{emit}'\nworkers = 1\n{}", table(&subscribers).replace('{', "# {"));
        let (output, failure) = run(&sandbox, &many(&scenario), &keys);
        let is_whole = failure.as_ref().is_none_or(|failure| failure.contains("stopped early"));
        for subscriber in &subscribers {
            let ((expected, cause), found) = (
                run(&sandbox, &alone(&scenario, subscriber), &keys),
                lines_of(&output, subscriber.0),
            );
            let is_stopped = failure.as_ref().is_some_and(|failure| {
                !is_whole || failure.contains(&format!("\"{}\"", subscriber.0))
            });
            // One query may skip every row, where others have a use for them.
            if cause.as_ref().is_some_and(|cause| cause.contains("every row was skipped")) {
                continue;
            }
            prop_assert_eq!(
                is_stopped,
                cause.is_some(),
                "{}: {:?} and alone {:?}\n{}",
                subscriber.0,
                failure,
                cause,
                keys
            );
            let keys = format!("{keys}of {}: {cause:?}", subscriber.0);
            match cause {
                None => same_bytes(&found, &expected, &keys)?,
                Some(cause) if is_whole && emit == "changes" && found.contains("\"why\"") => {
                    let before: String = found
                        .split_inclusive('\n')
                        .filter(|line| !line.contains("\"removed\""))
                        .collect();
                    // What is wrong only in the end comes after the last report of a job alone.
                    same_bytes(
                        &before,
                        if cause.contains("no row has") || cause.contains("mixes") {
                            &expected[..before.len()]
                        } else {
                            &expected
                        },
                        &keys,
                    )?;
                    prop_assert_eq!(members(&found), 0, "{}", keys);
                }
                Some(_) => {}
            }
        }
        let place = |line: &str| {
            let line: Value = serde_json::from_str(line).unwrap();
            (
                line["at"].to_string(),
                subscribers.iter().position(|(name, ..)| line["query"] == *name).unwrap(),
            )
        };
        let places = Vec::from_iter(output.lines().map(place));
        prop_assert!(
            failure.is_some() || places.chunk_by(|a, b| a.0 == b.0).all(<[_]>::is_sorted),
            "{}",
            output
        );
        let keys = format!(
            "emit = '{emit}'\nworkers = {}\nblock-size = {}",
            2 + scenario.rows.len() % 2,
            scenario.block_size
        );
        let (other, other_failure) = run(&sandbox, &many(&scenario), &keys);
        prop_assert_eq!(other_failure.is_some(), failure.is_some(), "{}", keys);
        same_bytes(&other, &output, &keys)?;
    }
    Ok(())
}

fn is_the_same_on_two_processes(scenario: &Scenario) -> TestCaseResult {
    let sandbox = prepare(scenario, &subscribers(scenario));
    let (alone, failure) =
        run(&sandbox, &many(scenario), &format!("emit = '{}'\nworkers = 1", scenario.emits()[0]));
    let command = format!(
        "run job.toml -o - --to jsonl --block-size {} -w {}",
        scenario.block_size,
        1 + scenario.block_size % 2
    );
    let outputs = Vec::from_iter(
        sandbox.start_cluster(&[&command, &command]).into_iter().map(|process| process.finish()),
    );
    prop_assert_eq!(outputs[0].status != 0, failure.is_some(), "{}", outputs[0].stderr);
    same_bytes(&outputs[0].stdout, &alone, &command)
}

/// Between two runs, one query is removed, one is added and the others change places.
fn the_others_are_untouched_by_a_change_and_a_resume(scenario: &Scenario) -> TestCaseResult {
    let (all, mut scenario) = (scenario.rows.len(), scenario.clone());
    if let Window::Time { lateness: lateness @ None, .. } = &mut scenario.stages.window {
        *lateness = Some(Lateness::Seconds(0));
    }
    let (everyone, emits) = (subscribers(&scenario), scenario.emits());
    let (sandbox, emit) = (prepare(&scenario, &everyone), emits[scenario.block_size % emits.len()]);
    let mut resumed = String::new();
    for (workers, rows, listed) in
        [(2, all / 3, [0, 1, 2, 3]), (1, all / 2, [3, 4, 2, 0]), (3, all, [3, 4, 2, 0])]
    {
        sandbox.write(scenario.input_name(), scenario.input(rows));
        sandbox.write("subscribers.jsonl", table(&listed.map(|at| everyone[at].clone())));
        let failure;
        (resumed, failure) = run(
            &sandbox,
            &many(&scenario),
            &format!(
                "emit = '{emit}'\ncheckpoint = 'saved'\nworkers = {workers}\nblock-size = 300"
            ),
        );
        if let Some(failure) = failure {
            // A few rows may all lack a field.
            prop_assert!(
                ["stopped early", "no row has", "every row"]
                    .iter()
                    .any(|cause| failure.contains(cause)),
                "{}",
                failure
            );
            return Ok(());
        }
    }
    for subscriber in [0, 2, 3].map(|at| &everyone[at]) {
        let keys = format!("emit = '{emit}'\n# resumed, of {}", subscriber.0);
        same_bytes(
            &lines_of(&resumed, subscriber.0),
            &run(&sandbox, &alone(&scenario, subscriber), &keys).0,
            &keys,
        )?;
    }
    prop_assert_eq!(members(&lines_of(&resumed, everyone[1].0)), 0, "{}", resumed);
    Ok(())
}

/// Tries `property` on every kind of job but `why`.
pub fn check_kinds(cases: u32, property: impl Fn(&Scenario) -> TestCaseResult) {
    for kind in [Kind::Lattice, Kind::Skyline, Kind::Layers, Kind::Groups] {
        check(
            kind,
            Reach::Fields,
            if kind == Kind::Skyline { 4 * cases } else { cases },
            &property,
        );
        check(kind, Reach::Expressions, cases.div_ceil(4), &property);
        check(kind, Reach::Entities, cases.div_ceil(2), &property);
        check_acting(kind, cases.div_ceil(4), &property);
    }
    use Variant::{Aggregated, Changes, LookedUp, Measured, Uncertain};
    for (kind, variant) in [
        (Kind::Skyline, Uncertain),
        (Kind::Groups, Uncertain),
        (Kind::Groups, Aggregated),
        (Kind::Skyline, Measured),
        (Kind::Skyline, LookedUp),
        (Kind::Skyline, Changes),
    ] {
        check_varied(kind, variant, cases.div_ceil(4), &property);
    }
}

#[test]
fn each_name_has_the_lines_of_its_job_alone() {
    let flags = "window window-rows tumble by latest-by per k pick hold select where on-error probability aggregate reference lookup";
    let unseen = RefCell::new(BTreeSet::from_iter(flags.split(' ')));
    check_kinds(cases().div_ceil(8), |scenario| {
        unseen
            .borrow_mut()
            .retain(|flag| scenario.rows.len() < 5 || without(&scenario.job(), flag).0.is_none());
        each_name_is_its_job_alone(scenario)
    });
    assert_eq!(unseen.into_inner(), BTreeSet::new());
}

#[test]
fn two_processes_write_the_same_bytes() {
    check_kinds(cases().div_ceil(128), is_the_same_on_two_processes);
}

#[test]
fn a_resumed_job_takes_up_a_changed_file() {
    check_kinds(cases().div_ceil(12), the_others_are_untouched_by_a_change_and_a_resume);
}

/// A crowd of one form first takes out the members that lose for every target.
#[test]
fn a_query_has_the_same_lines_in_a_crowd() {
    let judged = std::cell::Cell::new(0);
    check_kinds(cases().div_ceil(24), |scenario| {
        let (job, few) = (many(scenario), subscribers(scenario)[1..3].to_vec());
        if !job.contains("\nper = ") && !job.contains("\nlatest-by = ") {
            return Ok(());
        }
        let (sandbox, emits) = (prepare(scenario, &few), scenario.emits());
        let keys = format!("emit = '{}'\nworkers = 1", emits[scenario.block_size % emits.len()]);
        let (expected, _) = run(&sandbox, &job, &keys);
        let copy = |n: usize| table(&few[n % 2..][..1]).replacen(few[n % 2].0, &n.to_string(), 1);
        sandbox.append("subscribers.jsonl", &String::from_iter((0..126).map(copy)));
        let (found, _) = run(&sandbox, &job, &keys);
        judged.set(judged.get() + 1);
        few.iter().try_for_each(|(name, ..)| {
            same_bytes(&lines_of(&found, name), &lines_of(&expected, name), &job)
        })
    });
    assert!(judged.get() >= cases() / 8, "only {judged:?} jobs were judged");
}
