//! `--lookup`, and lists that a cell spells.

use crate::support::{Sandbox, refused, repository, skyline, wait_until};

const READINGS: &str = "id,sensor,temp\na,s1,20\nb,s2,30\nc,s3,25\n";

#[test]
fn a_table_keeps_its_own_spelling_and_codes() {
    let sandbox = Sandbox::with("r.csv", READINGS);
    sandbox.write("my sensors.v2.csv", "\u{feff}Name;zip;height;since\r\ns1;01234;1,5;13.02.2020\r\ns2;99999;2,25;01.03.2020\r\n;0;0,5;\r\n");
    let job = "layers r.csv --lookup 'my sensors.v2.csv as s on name = lower(sensor)' -q 's.height min' --select s.zip,s.height,s.since --to csv";
    let expected = "layer,s.zip,s.height,s.since\n1,01234,1.5,2020-02-13T00:00:00Z\n2,99999,2.25,2020-03-01T00:00:00Z\n3,,,\n";
    assert_eq!(sandbox.run(job).ok().says(&["1 without a match"]).stdout, expected);
    assert_eq!(sandbox.run_cluster(&[job, &job.replace("my sensors", "absent")]).stdout, expected);
}

#[test]
fn tables_chain_and_may_be_of_any_format() {
    let sandbox = Sandbox::with("r.csv", READINGS);
    sandbox.write(
        "sensors.json",
        r#"[{"sensor":"s1","room":{"no":1}},{"sensor":"s2","room":{"no":2}}]"#,
    );
    sandbox.write("rooms.md", "| no | size |\n| --- | --- |\n| 1 | 20 |\n| 2 | 10 |\n");
    let job = "skyline r.csv --lookup 'sensors.json on sensor' --lookup 'rooms.md on no = sensors.room.no' -q 'rooms.size max' --to csv";
    assert_eq!(sandbox.run(job).ok().stdout, "id,n,sensor,temp,rooms.size\na,1,s1,20,20\n");
    sandbox.write(
        "p.parquet",
        std::fs::read(repository("tests/fixtures/containers/pyarrow.parquet")).unwrap(),
    );
    let own = sandbox.run("skyline p.parquet -q 'price min' --to jsonl").ids();
    assert_eq!(
        sandbox
            .run("skyline p.parquet --lookup 'p.parquet on id' -q 'p.price min' --to jsonl")
            .ids(),
        own
    );
}

#[test]
fn a_table_that_will_not_do_is_refused() {
    for (table, flags, status, phrase) in [
        ("sensor,x\ns1,1\ns1,2\n", "", 1, "t.csv, line 3: \"s1\" stands in an earlier row"),
        ("sensor,y\ns1,1\n", "", 2, "no column \"x\""),
        ("{\"sensor\":\"s1\",\"y\":1}\n", "", 2, "no row has the field \"x\""),
        ("sensor,x\ns1,1\n", "-o t.csv", 2, "choose another name"),
        ("sensor,x\ns1,1\n", "--lookup 't.csv on sensor'", 2, "one name"),
        ("sensor,x\ns1,1\n", "--lookup t.csv", 2, "on COLUMN"),
        ("", "", 1, "empty"),
        (
            &(0..9000).fold("sensor,x\n".to_owned(), |text, n| text + &format!("s{n},1\n")),
            "--max-state 100KB",
            1,
            "--max-state",
        ),
    ] {
        let sandbox = Sandbox::with("r.csv", READINGS);
        sandbox.write("t.csv", table);
        sandbox
            .run(&format!("skyline r.csv --lookup 't.csv on sensor' -q 't.x min' {flags}"))
            .fails(status, &[phrase]);
    }
}

#[test]
fn a_row_keeps_what_the_table_said_when_it_was_read() {
    let sandbox = Sandbox::with("t.csv", "k,x\n1,5\n");
    let job =
        "layers --lookup 't.csv on k' -q 't.x min' --select t.x --emit changes --checkpoint saved";
    let mut run = sandbox.start(job);
    run.send("k\n1\n");
    run.await_output("\"t.x\":5");
    sandbox.write("t.csv", "k,x\n1,4\n1,4\n");
    wait_until("the warning", || run.stderr().contains("keeping the table as it was"));
    run.send("1\n");
    run.await_output(r#""n":2,"layer":1,"why":"arrived","row":{"t.x":5}"#);
    sandbox.write("t.csv", "k,x\n1,6\n");
    wait_until("the new table", || {
        run.send("1\n");
        std::thread::sleep(std::time::Duration::from_millis(150));
        run.stdout().contains("\"t.x\":6")
    });
    run.finish().ok();
    sandbox.write("t.csv", "k,x\n1,5.5\n");
    let mut run = sandbox.start(job);
    run.send("1\n");
    assert!(run.finish().ok().stdout.contains(r#""layer":2,"why":"arrived","row":{"t.x":5.5}"#));
}

#[test]
fn a_cell_that_spells_a_list_is_one_where_one_is_wanted() {
    let csv = "id,g\na,\"[2.5, -4]\"\nb,\"[1, null, 0.5]\"\nc,[]\n";
    let json = "{\"id\":\"a\",\"g\":\"[2.5, -4]\"}\n{\"id\":\"b\",\"g\":[1,null,0.5]}\n";
    let commas = "id;g;h\na;[2.5, -4];1,5\nb;[1, null, 0.5];2,5\n";
    for (name, rows) in [("t.csv", csv), ("t.jsonl", json), ("t.csv", commas)] {
        for (query, ids) in [
            ("g[0] max", "a"),
            ("g[2] max", "b"),
            ("list_min(g) max", "b"),
            ("list_avg(g) min", "a"),
            ("list_median(g) around 0.75", "b"),
        ] {
            assert_eq!(skyline(name, rows, &format!("-q '{query}'")), ids, "{query} of {rows}");
        }
    }
    assert_eq!(
        skyline(
            "t.csv",
            "id,tags\na,\"[\"\"x\"\",\"\"y\"\"]\"\nb,[deleted]\n",
            "--per 'each(tags)' -q 'count() max'"
        ),
        "x y [deleted]"
    );
    refused("t.csv", "id,g\na,5\n", "-q 'g[0] max'", 1, &["line 2", "no list"]);
    refused(
        "t.csv",
        "id,g\na,\"[1,\"\"x\"\"]\"\n",
        "-q 'list_max(g) max'",
        1,
        &["an element that is no number"],
    );
    refused("t.csv", csv, "-q 'max(g) max'", 2, &["list_max"]);
    refused("t.csv", csv, "-q 'now() max'", 2, &["--window"]);
}

#[test]
fn distinct_values_and_deviations_lose_nothing() {
    let rows =
        "k,v,w\na,1,1000000000.5\na,1.0,1000000001.5\na,10,1000000002.5\na,007,\na,7,\na,,\n";
    let output = Sandbox::with("t.csv", rows).run("skyline t.csv --per k -q 'count(distinct v) max, stddev(w) max, quantile(w, 0.25) max' --to csv").ok();
    assert!(output.stdout.ends_with("a,6,4,1,1000000001\n"), "{}", output.stdout);
    let many = (0..40_000).fold("k,v\n".to_owned(), |text, n| text + &format!("a,{n}\n"));
    for aggregate in ["median(v)", "count(distinct v)"] {
        refused(
            "t.csv",
            &many,
            &format!("--per k -q '{aggregate} max' --max-state 500KB"),
            1,
            &["--max-state"],
        );
    }
}

#[test]
fn a_possible_total_in_a_table_is_doubted_in_the_rows_that_find_it() {
    let sandbox = Sandbox::with("r.csv", "id,shop\na,north\nb,Total\nc,south\n");
    sandbox.write("shops.csv", "shop,sales,staff\nnorth,10,4\nsouth,20,5\nTotal,30,7\n");
    let run = |flags: &str| {
        sandbox.run(&format!("skyline r.csv --lookup 'shops.csv on shop' --to jsonl {flags}"))
    };
    let stopped = run("-q 'shops.sales max'")
        .fails(1, &["shops.csv, line 4", "delete it from the table", "--as-is=totals"]);
    assert!(!stopped.stderr.contains("--where"));
    assert_eq!(run("-q 'shops.sales max' --as-is=totals").ids(), "b");
    assert_eq!(run("-q 'shops.sales min'").ids(), "a");
    sandbox.write("shops.csv", "shop,sales,staff\nnorth,10,4\nsouth,20,5\n");
    assert_eq!(run("-q 'shops.sales max'").ids(), "c");
}
