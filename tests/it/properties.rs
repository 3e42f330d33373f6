//! Every report of random jobs against the oracle, and the same bytes however they are run.
//!
//! `SKYSTREAM_SEEDS=5000 cargo test --release properties` runs many more.

use serde_json::Value;
use skystream::Job;

use crate::oracle::Oracle;
use crate::scenario::{KINDS, Kind, Scenario};
use crate::support::Sandbox;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SKYSTREAM_SEEDS").map_or(96, |seeds| seeds.parse().unwrap())
}

/// Runs a job over `rows.csv`, and returns its output.
fn run(sandbox: &Sandbox, job: &str, extra: &str) -> String {
    sandbox.write("job.toml", format!("{job}inputs = 'rows.csv'\noutput = 'out.jsonl'\n{extra}"));
    Job::from_file(sandbox.path("job.toml")).unwrap().run().unwrap();
    sandbox.read("out.jsonl")
}

fn without_rows(output: &str) -> Vec<Value> {
    let mut lines: Vec<Value> =
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    lines.iter_mut().for_each(|line| _ = line.as_object_mut().unwrap().remove("row"));
    lines
}

fn agrees_with_the_oracle(kind: Kind) {
    let sandbox = Sandbox::new();
    for seed in seeds() {
        let scenario = Scenario::random(kind, seed);
        let oracle = Oracle::new(&scenario);
        sandbox.write("rows.csv", scenario.csv(scenario.rows.len()));
        for (emit, expected) in [("changes", oracle.changes()), ("final", oracle.last_result())] {
            let job = scenario.job(emit);
            let output = run(&sandbox, &job, "workers = 1");
            let found = without_rows(&output);
            if let Some(line) = (0..found.len().max(expected.len()))
                .find(|&line| found.get(line) != expected.get(line))
            {
                panic!(
                    "seed {seed}, line {line}:\nfound    {:?}\nexpected {:?}\n{job}",
                    found.get(line),
                    expected.get(line)
                );
            }
            for (workers, block_size) in [(2, 4000), (3, 90), (8, 400)] {
                let other =
                    run(&sandbox, &job, &format!("workers = {workers}\nblock-size = {block_size}"));
                assert!(other == output, "seed {seed} differs on {workers} workers:\n{job}");
            }
        }
    }
}

#[test]
fn lattice_skylines() {
    agrees_with_the_oracle(Kind::Lattice);
}

#[test]
fn skylines_and_bands() {
    agrees_with_the_oracle(Kind::Skyline);
}

#[test]
fn layers_and_parents() {
    agrees_with_the_oracle(Kind::Layers);
}

#[test]
fn groups_counts_and_the_best() {
    agrees_with_the_oracle(Kind::Groups);
}

#[test]
fn two_processes_write_the_same_bytes() {
    let sandbox = Sandbox::new();
    for (kind, seed) in
        KINDS.into_iter().flat_map(|kind| seeds().step_by(15).map(move |seed| (kind, seed)))
    {
        let scenario = Scenario::random(kind, seed);
        sandbox.write("rows.csv", scenario.csv(scenario.rows.len()));
        let alone = run(&sandbox, &scenario.job("changes"), "workers = 1");
        let command = format!("run job.toml -o - --to jsonl --block-size 100 -w {}", 1 + seed % 2);
        assert!(sandbox.run_cluster(&[&command, &command]).stdout == alone, "seed {seed}");
    }
}

/// A checkpoint is taken where the input ends, so a growing input resumes from chosen places.
#[test]
fn resuming_at_another_worker_count_writes_the_same_bytes() {
    for (kind, seed) in
        KINDS.into_iter().flat_map(|kind| seeds().step_by(3).map(move |seed| (kind, seed)))
    {
        let scenario = Scenario::random(kind, seed);
        let (sandbox, rows) = (Sandbox::new(), scenario.rows.len());
        let job = scenario.job(if seed % 4 == 0 { "final" } else { "changes" });
        let mut resumed = String::new();
        for (workers, rows) in [(2, rows / 3), (1, rows / 2), (3, rows), (2, rows)] {
            sandbox.write("rows.csv", scenario.csv(rows));
            resumed = run(
                &sandbox,
                &job,
                &format!("checkpoint = 'saved'\nworkers = {workers}\nblock-size = 300"),
            );
        }
        assert!(resumed == run(&sandbox, &job, ""), "seed {seed}:\n{job}");
    }
}
