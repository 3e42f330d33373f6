//! Random jobs: what the server gives of a query, and what its listeners replay, is the result of that query alone.

use std::cell::Cell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Served, filled};
use crate::history::{has_history, resumable};
use crate::properties::cases;
use crate::scenario::Scenario;
use crate::subscribers::{Subscriber, alone, check_kinds, many, prepare, subscribers, without};
use crate::support::{free_address, wait_until};

/// One query is there from the start, and two are set after half of the rows. A third of the jobs have `-q` instead.
/// Returns whether the scenario could be judged.
fn is_served(scenario: &Scenario) -> Result<bool, TestCaseError> {
    let (scenario, all) = (&resumable(scenario), scenario.rows.len());
    let (everyone, draw, emits) =
        (subscribers(scenario), scenario.block_size + all, scenario.emits());
    let (sandbox, piped) = (prepare(scenario, &everyone), |job: &str| without(job, "inputs").1);
    let is_lone = draw % 3 == 0 || scenario.job().contains("reference = ");
    let asked = if is_lone { &everyone[..1] } else { &everyone[..3] };
    let job = if is_lone {
        alone(scenario, &asked[0])
    } else {
        without(&many(scenario), "queries").1 + "accept-queries = true\n"
    };
    let emit = emits[draw / 3 % emits.len()];
    if scenario.tumble().is_some() || is_lone && emit == "final" && job.contains("\nk = ") {
        return Ok(false);
    }
    let (start, whole) = (scenario.input(all / 2), scenario.input(all));
    let mut expected = Vec::new();
    for subscriber in asked {
        let last = without(&piped(&alone(scenario, subscriber)), "hold").1;
        sandbox.write("alone.toml", last + "emit = 'final'\nto = 'jsonl'\n");
        let mut run = sandbox.start("run alone.toml -w 1");
        run.send(&whole);
        let output = run.finish();
        if output.status != 0 {
            return Ok(false);
        }
        expected.push(filled(output.lines()));
    }

    let job = format!(
        "{}emit = '{emit}'\nkeep-serving = true\nworkers = {}\n",
        piped(&job),
        1 + draw % 2
    );
    sandbox.write("job.toml", &job);
    let Served { job: mut running, client } =
        Served::spawn(&sandbox, "run job.toml", &free_address()).ready();
    let path = |(name, ..): &Subscriber| name.replace(' ', "%20");
    let put = |own: &Subscriber| {
        client.ask(
            "PUT",
            &format!("/queries/{}", path(own)),
            &json!({ "query": own.1, "where": own.2 }).to_string(),
        )
    };
    let named = if is_lone { &[] } else { asked };
    let (early, late) = named.split_at(named.len().min(if has_history(scenario) { 1 } else { 3 }));
    early.iter().for_each(|own| assert_eq!(put(own).status, 201));
    let mut listeners = vec![client.listen("/changes")];
    running.send(&start);
    late.iter().for_each(|own| assert_eq!(put(own).status, 201));
    listeners.push(client.listen("/changes"));
    let own = Vec::from_iter(
        named.iter().map(|own| client.listen(&format!("/changes?query={}", path(own)))),
    );
    running.send(&whole[start.len()..]);
    running.close_input();
    wait_until("the end", || {
        client.try_ask("GET", "/health", &[], "").is_none_or(|health| health.status == 503)
    });
    let story = format!("{job}{}", running.stderr());
    // A few rows may all lack a field, or be doubted on a pipe.
    if story.contains("stopping") || story.contains("error:") {
        return Ok(false);
    }
    listeners.iter().chain(&own).for_each(|listener| listener.await_end());

    let last = client.listen("/changes");
    for listener in &listeners {
        prop_assert_eq!(listener.replayed(), last.replayed(), "{}", story);
    }
    let rows = |data: &Value| data["rows"].as_array().unwrap().clone();
    if is_lone {
        prop_assert_eq!(&filled(rows(&last.events()[0].1)), &expected[0], "{}", story);
    }
    for ((subscriber, listener), expected) in named.iter().zip(own).zip(expected) {
        let mut lines = rows(&client.get(&path(subscriber)).body);
        prop_assert_eq!(
            listener.replayed(),
            BTreeSet::from_iter(filled(lines.clone())),
            "{}",
            story
        );
        lines.iter_mut().for_each(|line| _ = line.as_object_mut().unwrap().shift_remove("query"));
        prop_assert_eq!(filled(lines), expected, "{}: {}", subscriber.0, story);
    }
    Ok(true)
}

#[test]
fn the_server_gives_the_result_of_each_query_alone() {
    let judged = Cell::new(0);
    check_kinds(cases().div_ceil(32), |scenario| {
        judged.set(judged.get() + u32::from(is_served(scenario)?));
        Ok(())
    });
    assert!(judged.get() >= cases() / 8, "only {judged:?} jobs were judged");
}
