//! Jobs that a program builds, and the errors that it gets.

use skystream::{ErrorKind, Job, JobBuilder};

use crate::support::{HOTELS, Sandbox};

#[test]
fn a_built_job_writes_what_the_command_does() {
    let sandbox = Sandbox::with("h.csv", HOTELS);
    let query = "price min, distance min";
    for (builder, command) in [
        (
            JobBuilder::skyline(query).option("null", 60).option("null", -4),
            "skyline --null 60 --null -4",
        ),
        (
            JobBuilder::layers(query).option("parents", true).option("window-rows", 5),
            "layers --parents --window-rows 5",
        ),
        (
            JobBuilder::groups(query, 2).option("count", false).option("best", 2),
            "groups -k 2 --best 2",
        ),
        (JobBuilder::why(query, "p5"), "why p5"),
    ] {
        let job =
            builder.input(sandbox.path("h.csv")).output(sandbox.path("out.jsonl")).build().unwrap();
        assert_eq!(job.run().unwrap().rows(), 11);
        assert_eq!(
            sandbox.read("out.jsonl"),
            sandbox.run(&format!("{command} h.csv -q '{query}' --to jsonl")).ok().stdout
        );
    }
}

#[test]
fn errors_have_a_kind_and_a_place() {
    let sandbox = Sandbox::with("t.csv", "a\n1\nx\n");
    let job =
        |query| JobBuilder::skyline(query).input(sandbox.path("t.csv")).output(sandbox.path("out"));
    let failure = |builder: JobBuilder| builder.build().and_then(|job| job.run()).unwrap_err();
    let bad_row = failure(job("a min"));
    let place = bad_row.place().unwrap();
    assert_eq!((bad_row.kind(), place.line), (ErrorKind::Data, Some(3)));
    assert!(place.input.ends_with("t.csv"));

    let skipping = || job("a min").option("on-error", "skip");
    for (builder, kind, phrase) in [
        (job("a least"), ErrorKind::Query, "expected min"),
        (job("a min").option("windwo", "1s"), ErrorKind::Usage, "--window"),
        (job("a min").option("window", 5), ErrorKind::Usage, "a unit"),
        (job("a min").option("depth", 5), ErrorKind::Usage, "goes with `layers`"),
        (skipping().input(sandbox.path("absent")), ErrorKind::Io, "cannot open"),
        (skipping().option("max-state", "1B"), ErrorKind::Limit, "--max-state"),
    ] {
        let error = failure(builder);
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(phrase), "{error}");
    }
    assert_eq!(Job::from_toml("\nband = 'x'").unwrap_err().place().unwrap().line, Some(2));
}

#[test]
fn the_plan_is_logged_and_keys_keep_the_lattice() {
    let sandbox = Sandbox::with("t.csv", "k,a\nx,1\n");
    for (flags, plan) in [
        ("-q 'a min 0..3' --by k", "SLS on a lattice of 5 nodes, kernel LatticeUnion"),
        ("-q 'a min' --band 2", "filter Growing(Skyband(2)), kernel Batch"),
        ("-q 'a min' --band 2 --emit changes", "filter Growing(Skyband(2)), kernel Skyband(2)"),
        ("-q 'a min 0..3' --window-rows 2", "filter Window(Skyband(1))"),
        ("-q 'a min' --latest-by k", "filter None"),
    ] {
        sandbox.run(&format!("skyline t.csv -v {flags}")).ok().says(&[plan]);
    }
}
