//! What a job must not destroy, lose or give away, and the limits that it must keep.

use crate::support::{HOTELS, Sandbox, wait_until};

const JOB: &str = "skyline hotels.csv -q 'price min, distance min'";

#[test]
fn flags_that_are_given_twice_are_joined() {
    let sandbox =
        Sandbox::with("in.csv", "id,a,b,k,l\nx,1,9,p,q\ny,9,1,p,q\nz,5,5,p,r\nw,9,9,p,r\n");
    let run = |flags: &str| sandbox.run(&format!("skyline in.csv --to jsonl {flags}")).ok();
    for (twice, once) in [
        ("-q 'a min' -q 'b min'", "-q 'a min, b min'"),
        ("-q 'a min' --where 'a = 1 or a = 5' --where 'b < 9'", "-q 'a min' --where 'a = 5'"),
        ("-q 'a min' --by k --by l --select a --select b", "-q 'a min' --by k,l --select a,b"),
        ("-q 'k in (p)' --sort 'a max' --sort 'b max'", "-q 'k in (p)' --sort 'a max, b max'"),
        (
            "--per id -q 'sum(a) min' --having 'sum(a) > 1' --having 'sum(b) != 5'",
            "--per id -q 'sum(a) min' --having 'sum(a) = 9 and sum(b) > 0'",
        ),
    ] {
        let output = run(twice);
        assert!(!output.stderr.contains("warning"), "{}", output.stderr);
        assert_eq!(output.stdout, run(once).stdout);
    }
}

#[test]
fn a_picture_holds_only_what_is_selected() {
    let sandbox = Sandbox::with(
        "in.csv",
        "name,salary,a,b,team\nSecretName,765432,1,2,red\nOtherName,654321,3,3,blue\n",
    );
    for plot in ["out.html", "out.svg"] {
        sandbox.run(&format!("skyline in.csv -q 'a min, b min' --select team --plot {plot}")).ok();
        let text = sandbox.read(plot);
        assert!(text.contains("red #1"), "{text}");
        assert!(
            !["salary", "765432", "654321", "SecretName", "OtherName"]
                .iter()
                .any(|secret| text.contains(secret))
        );
    }
}

#[test]
fn no_file_of_another_kind_is_overwritten() {
    let sandbox = Sandbox::with("hotels.csv", HOTELS);
    for (name, flags) in [
        ("dash.db", "-o"),
        ("book.xlsx", "--to csv -o"),
        ("dash", "-o"),
        ("dash.db", "--on-error skip --rejects"),
    ] {
        sandbox.write(name, "SQLite\0");
        sandbox.run(&format!("{JOB} {flags} {name}")).fails(2, &[]);
        assert_eq!(sandbox.read(name), "SQLite\0");
    }
    sandbox.write("job", "command = 'skyline'\nquery = 'price min'\ninputs = 'hotels.csv'\n");
    sandbox.run("run job -o ./job").fails(2, &["choose another name"]);
    sandbox.run(&format!("{JOB} -o best.log")).ok();

    sandbox.write("in/a.csv", "id,v\na,1\n");
    sandbox.write("in/b.csv", "id,v\nb,2\n");
    sandbox.write("in/c.jsonl", "{\"id\":\"c\",\"v\":3}\n");
    for flags in [
        "-o in/b.csv",
        "-o in/c.jsonl",
        "-o in/b.csv --emit changes --checkpoint saved",
        "-o in/c.jsonl --to rows --where 'v < 0'",
    ] {
        sandbox.run(&format!("skyline in -q 'v min' {flags}")).fails(2, &["may be an input"]);
    }
    assert_eq!(
        sandbox.read("in/b.csv") + &sandbox.read("in/c.jsonl"),
        "id,v\nb,2\n{\"id\":\"c\",\"v\":3}\n"
    );
    for name in ["in/best.csv", "in/best.json", "in/best.parquet"] {
        for query in ["v min", "v max"] {
            sandbox
                .run(&format!("skyline in -q '{query}' --select v -o {name}"))
                .ok()
                .says(&["3 rows read"]);
        }
        std::fs::remove_file(sandbox.path(name)).unwrap();
    }
}

#[test]
fn a_final_result_is_one_json_array() {
    let sandbox = Sandbox::with("hotels.csv", HOTELS);
    let array = |flags: &str| -> Vec<serde_json::Value> {
        sandbox.run(&format!("{JOB} -o best.json {flags}")).ok();
        serde_json::from_str(&sandbox.read("best.json")).unwrap()
    };
    assert_eq!(array(""), sandbox.run(&format!("{JOB} --to jsonl")).lines());
    assert!(array("--where 'price < 0'").is_empty());
    sandbox.run(&format!("{JOB} -o best.json --to jsonl")).ok();
    assert!(sandbox.read("best.json").starts_with('{'));
}

#[test]
fn the_old_result_stays_until_the_new_is_whole() {
    let rows: String = (0..20_000).map(|row| format!("x{row},{row}\n")).collect();
    let sandbox = Sandbox::with("in.csv", format!("id,v\n{rows}"));
    sandbox.write("out/best.csv", "old");
    sandbox.write("out/plot.svg", "old");
    let job = "skyline in.csv -q 'v min, v max' -o out/best.csv --plot out/plot.svg --checkpoint saved --checkpoint-every 1ms --block-size 9999";
    sandbox.append("in.csv", "y,bad\n");
    sandbox.run(job).fails(1, &["bad"]);
    assert_eq!(sandbox.read("out/best.csv") + &sandbox.read("out/plot.svg"), "oldold");
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = |name| sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777;
        std::fs::set_permissions(sandbox.path("out/best.csv"), PermissionsExt::from_mode(0o640))
            .unwrap();
        std::os::unix::fs::symlink("out/best.csv", sandbox.path("link.csv")).unwrap();
        let reader = std::fs::File::open(sandbox.path("out/best.csv")).unwrap();
        sandbox.run(&format!("{} --on-error skip", job.replace("out/best", "link"))).ok();
        assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
        assert_eq!(sandbox.read("out/best.csv").lines().count(), 20_001);
        assert_eq!(["out/best.csv", "saved", "saved/checkpoint"].map(mode), [0o640, 0o700, 0o600]);
        sandbox
            .run("skyline in.csv -q 'v min' --on-error skip --emit changes --checkpoint feed")
            .ok();
        assert_eq!(mode("feed/undo"), 0o600);
    }
    assert_eq!(sandbox.path("out").read_dir().unwrap().count(), 2);
}

#[test]
fn a_cluster_beyond_loopback_needs_a_secret_which_a_file_may_hold() {
    let sandbox = Sandbox::with("hotels.csv", HOTELS);
    sandbox.write("far.txt", "127.0.0.1:1\nnode1.invalid:2101\n");
    sandbox
        .run(&format!("{JOB} -h far.txt"))
        .fails(2, &["beyond loopback", "SKYSTREAM_SECRET_FILE"]);
    sandbox.hosts(2);
    sandbox.write("secret", "one and the same\n");
    let start = |process: usize, (name, value)| {
        crate::support::Running::new(
            sandbox
                .command(&format!("{JOB} -h hosts.txt -p {process} --to jsonl"))
                .env(name, value),
        )
    };
    let other = start(1, ("SKYSTREAM_SECRET", "one and the same"));
    assert_eq!(start(0, ("SKYSTREAM_SECRET_FILE", "secret")).finish().ids(), "p1 p6 p11");
    other.finish().ok();
    start(0, ("SKYSTREAM_SECRET_FILE", "absent"))
        .finish()
        .fails(2, &["SKYSTREAM_SECRET_FILE", "absent"]);
}

#[test]
fn no_rotated_file_is_missed() {
    // The first was seen under the followed name; the others are told by their names.
    for (names, is_seen) in [(["first", "second"], true), (["log.csv.2", "log.csv.1"], false)] {
        let sandbox = Sandbox::with("log.csv.3", "id,v\nolder,0\n");
        std::thread::sleep(std::time::Duration::from_millis(20));
        sandbox.write("log.csv", "id,v\na,3\n");
        let command =
            "skyline log.csv --follow -q 'v min' --checkpoint saved --checkpoint-every 10ms";
        let rotate = |name: &str| {
            std::fs::rename(sandbox.path("log.csv"), sandbox.path(name)).unwrap();
            sandbox.write("log.csv", "");
        };
        let job = sandbox.start(command);
        job.await_output("arrived");
        if is_seen {
            rotate(names[0]);
            let saved = || {
                String::from_utf8_lossy(
                    &std::fs::read(sandbox.path("saved/checkpoint")).unwrap_or_default(),
                )
                .into_owned()
            };
            wait_until("the new file to be noted", || saved().contains("created"));
        }
        job.signal("TERM");
        job.wait();
        if !is_seen {
            rotate(names[0]);
        }
        sandbox.append("log.csv", "b,2\n");
        rotate(names[1]);
        sandbox.append("log.csv", "c,1\n");
        let job = sandbox.start(command);
        job.await_output(r#""id":"c","n":3"#);
    }
}

#[test]
fn entities_in_groups_and_snapshots_change_when_they_should() {
    let sandbox = Sandbox::with("in.csv", "s,a,x\nB,4,0\nB,5,0\nA,4,0\nA,5,0\n,,0\n");
    let window = "in.csv --per s --window-rows 4 --chunk 4";
    let feed = sandbox.run(&format!("groups {window} -k 2 -q 'avg(a) max'"));
    assert_eq!(feed.brief(&["at", "op", "group"]), "4 + B+A, 5 - B+A, 5 + B+A");
    let snapshots = sandbox.run(&format!(
        "skyline {window} -q 'max(a) max' --having 'count() > 0' --select s --emit snapshots"
    ));
    assert_eq!(snapshots.brief(&["at", "id"]), "4 B, 4 A");
}

#[test]
fn averages_and_counts_reach_beyond_what_their_parts_could_hold() {
    let sandbox = Sandbox::with("in.csv", "s,a\nx,1.5e308\nx,1.7e308\n");
    assert_eq!(
        sandbox.run("skyline in.csv --per s -q 'avg(a) max'").lines()[0]["row"]["avg(a)"],
        1.6e308
    );
    sandbox.write("in.csv", format!("a,b\n{}", "1,2\n".repeat(5000)));
    for (aggregate, k, count) in
        [("sum", 2, 12_497_500u64), ("worst", 2, 12_497_500), ("sum", 3, 20_820_835_000)]
    {
        let output = sandbox.run(&format!(
            "groups in.csv -q 'a min, b min' -k {k} --aggregate {aggregate} --count"
        ));
        assert_eq!(output.brief(&["count"]), count.to_string());
    }
}

#[test]
fn long_lists_and_passing_entities_keep_to_the_limit() {
    let list = |length: u32| {
        serde_json::Value::from_iter((0..length).map(|element| format!("e{element}")))
    };
    let sandbox = Sandbox::with(
        "in.jsonl",
        format!("{{\"a\":1,\"x\":{},\"y\":{}}}\n", list(16_000), list(2000)),
    );
    let run = |flags: &str| sandbox.run(&format!("skyline {flags} --max-state 50MB"));
    assert_eq!(run("in.jsonl -q 'a min' --by 'each(x)' --select a").ok().lines().len(), 16_000);
    for flags in [
        "-q 'a min'",
        "--per 'each(y)' -q 'count() max'",
        "--per 'each(y)' -q 'count() max' --window-rows 5",
    ] {
        run(&format!("in.jsonl --by 'each(x)' {flags}")).fails(1, &["--max-state"]);
    }
    let rows: String = (0..100_000).map(|row| format!("{row},1\n")).collect();
    sandbox.write("in.csv", format!("s,a\n{rows}"));
    run("in.csv --per s -q 'sum(a) max'").fails(1, &["--max-state"]);
    let passing = "in.csv --per s -q 'sum(a) max' --window-rows 3 --block-size 9KB --max-state 5MB";
    assert_eq!(sandbox.run(&format!("skyline {passing} --emit final")).ids(), "99997 99998 99999");
    assert_eq!(sandbox.run(&format!("why 7 {passing}")).brief(&["why"]), "expired");
}
