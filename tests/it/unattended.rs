//! The way forward after a stop, wrong clocks, and limits.

use std::collections::BTreeSet;
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Sandbox, wait_until};

#[test]
fn the_advice_at_a_bad_row_resumes_the_job() {
    for (cell, flag) in
        [("oops", "--on-error skip"), ("unknown", "--null=unknown"), ("\"1,500\"", "--thousands")]
    {
        let sandbox = Sandbox::with("rows.csv", "id,a\nx,3\ny,2\n");
        let job = "skyline rows.csv -q 'a min' --to jsonl --checkpoint saved";
        sandbox.run(job).ok();
        sandbox.append("rows.csv", &format!("z,{cell}\nw,1\n"));
        sandbox.run(job).fails(1, &[flag.split('=').next().unwrap()]);
        sandbox
            .run(&format!("{job} --null=2"))
            .fails(1, &["has been ranked", "delete the checkpoint"]);
        let resumed = sandbox.run(&format!("{job} {flag}")).says(&["resuming after 2 rows"]);
        assert_eq!(resumed.ids(), "w");
    }
}

/// What a reader holds after `lines`, each of which must change something.
fn replay(lines: Vec<Value>) -> BTreeSet<String> {
    let mut held = BTreeSet::new();
    for mut line in lines {
        let members = line.as_object_mut().unwrap();
        let [op, ..] = ["op", "at", "why", "by", "row"].map(|name| members.remove(name));
        let text = line.to_string();
        assert!(if op.unwrap() == "+" { held.insert(text) } else { held.remove(&text) }, "{line}");
    }
    held
}

#[test]
fn a_resumed_feed_brings_its_reader_to_the_right_set() {
    let rows = Sandbox::new().run("generate --dist anti --domain 30,30,3 --rows 90").ok().stdout;
    for job in [
        "skyline",
        "skyline --by a3 -w 2",
        "layers",
        "groups -k 2",
        "groups -k 2 --best 2",
        "skyline --emit members",
    ] {
        let job = format!("{job} rows.csv -q 'a1 min, a2 min' --window-rows 20 --chunk 25");
        let (sandbox, mut lines) = (Sandbox::new(), Vec::new());
        for length in [12, 35, 35, 60, 91] {
            sandbox.write("rows.csv", rows.split_inclusive('\n').take(length).collect::<String>());
            lines.extend(sandbox.run(&format!("{job} --checkpoint saved")).ok().lines());
            assert_eq!(replay(lines.clone()), replay(sandbox.run(&job).ok().lines()), "{job}");
        }
    }
}

#[test]
fn a_resumed_feed_restates_its_count_and_its_snapshot() {
    for (job, member, last) in [
        ("groups -k 1 --count --emit changes", "count", serde_json::json!(2)),
        ("skyline --emit snapshots", "id", serde_json::json!("y")),
    ] {
        let sandbox = Sandbox::with("rows.csv", "id,a,b\nx,1,5\ny,5,1\nz,0,0\n");
        let job = format!(
            "{job} rows.csv -q 'a min, b min' --chunk 2 --window-rows 3 --checkpoint saved"
        );
        sandbox.run(&job).ok();
        let lines = sandbox.run(&job).ok().lines();
        let restated =
            lines.iter().rfind(|line| line["at"] == 2 || line["at"] == 3 && line[member] == last);
        assert_eq!(restated.unwrap()[member], last, "{job}");
    }
}

#[test]
fn a_clock_far_ahead_is_named_and_can_be_passed_over() {
    let rows = "id,t,a\nx,2024-01-01T00:00:00Z,3\ny,2024-01-01T00:00:01Z,2\nbad,2231-01-01T00:00:00Z,9\nz,2024-01-01T00:00:02Z,1\n";
    let sandbox = Sandbox::with("rows.csv", rows);
    for running in ["-w 1", "-w 3 --block-size 30B"] {
        let job = format!(
            "skyline rows.csv -q 'a min' --time t --window 1m --emit final --to jsonl {running}"
        );
        let fooled =
            sandbox.run(&format!("{job} --late late.csv --lateness 0 --max-lead 80000d")).ok();
        assert_eq!(fooled.ids(), "bad");
        assert_eq!(sandbox.read("late.csv"), "id,t,a\nz,2024-01-01T00:00:02Z,1\n");
        sandbox.run(&format!("{job} --max-lead 1d")).fails(1, &["rows.csv, line 4", "--max-lead"]);
        let guarded =
            sandbox.run(&format!("{job} --max-lead 1d --on-error skip --rejects bad.csv"));
        assert_eq!(guarded.ok().says(&["1 too far ahead"]).ids(), "z");
        assert_eq!(sandbox.read("bad.csv"), "id,t,a\nbad,2231-01-01T00:00:00Z,9\n");
    }
    sandbox.run("skyline rows.csv -q 'a min' --max-lead 1d").fails(2, &["--time"]);
    sandbox.run("skyline rows.csv -q 'a min' --late late.csv").fails(2, &["--window"]);
}

#[test]
fn the_changes_of_all_keys_count_toward_the_limit() {
    let rows: String =
        (0..6000).map(|n| format!("{},{},-{}\n", n % 100, n / 100, n / 100)).collect();
    let job = "groups rows.csv -q 'a min, b min' -k 3 --by k --emit changes --chunk 6000 --max-state 10MB";
    Sandbox::with("rows.csv", format!("k,a,b\n{rows}")).run(job).fails(1, &["--max-state"]);
}

#[test]
fn a_signal_ends_a_job_whose_reader_has_stalled() {
    let sandbox = Sandbox::new();
    sandbox
        .write("rows.csv", sandbox.run("generate --dist anti --dims 2 --rows 20000").ok().stdout);
    let mut command =
        sandbox.command("layers rows.csv -q 'a1 min, a2 min' --window-rows 50 --chunk 10");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    assert!(
        std::process::Command::new("kill").arg(child.id().to_string()).status().unwrap().success()
    );
    wait_until("the job to end", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(143));
}

#[test]
fn a_kafka_password_is_not_repeated() {
    let job = "skyline kafka://127.0.0.1:1/t -q 'a min' --kafka client.id=x sasl.password=hunter2";
    let refused = Sandbox::new().run(job).fails(2, &["--kafka before each"]);
    let builder = skystream::JobBuilder::skyline("a min").option("kafka", "sasl.password=hunter2");
    let parsed = skystream::Job::from_toml("kafka = 'sasl.password=hunter2'");
    assert!(!format!("{refused:?} {builder:?} {parsed:?}").contains("hunter2"));
}
