//! Jobs that a program builds, and the errors that it gets.

use skystream::{ErrorKind, Job, JobBuilder, Number, Query};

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

#[test]
fn numbers_score_as_their_texts_do() {
    fn check<N: Into<Number> + Copy + ToString>(query: &Query, rows: &[N]) {
        // The shortest rows lack values.
        for row in rows.windows(2).chain([&rows[..1], &[]]) {
            let texts = Vec::from_iter(row.iter().map(N::to_string));
            let [of_numbers, of_texts] = [query.score_numbers(row), query.score(&texts)]
                .map(|scores| format!("{:?}", scores.map_err(|error| error.to_string())));
            assert_eq!(of_numbers, of_texts, "{texts:?}");
        }
    }
    for query in [
        "a min, b max",
        "a max step 0.1 then b min",
        "a around 0.3, b between -1 and 2.5",
        "a max 0..5, b min buckets(0.3, 4)",
        "a / b min, coalesce(a, b) max step 0.5",
        "length(a) min, if(b is missing, 1, b) max",
    ] {
        let query: Query = query.parse().unwrap();
        let infinity = f64::INFINITY;
        check(&query, &[0.3, 0.7, -0.0, 4.0, 0.1 + 0.2, 1e-9, -2.5, 1e300, infinity, -infinity]);
        check(&query, &[3, 0, -1, 7, i64::MAX, i64::MIN, (1 << 53) + 1]);
        check(&query, &[u64::MAX, u64::MAX - 1, 5]);
        check(&query, &[2.0, f64::NAN, 1.0]);
    }
}
