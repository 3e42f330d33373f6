//! Tables as programs print them.

use crate::support::{Sandbox, refused, repository, skyline};

/// The cells of every row, as `name=text`.
#[track_caller]
fn cells(table: &str, query: &str) -> Vec<String> {
    let sandbox = Sandbox::with("in.txt", table);
    let output = sandbox.run(&format!("skyline in.txt -q '{query}' --band 99 --to jsonl")).ok();
    let tiny = sandbox
        .run(&format!("skyline in.txt -q '{query}' --band 99 --to jsonl --block-size 1 -w 2"));
    assert_eq!(tiny.stdout, output.stdout);
    let cell =
        |(name, text): (&String, &serde_json::Value)| format!("{name}={}", text.as_str().unwrap());
    let row = |line: &serde_json::Value| {
        line["row"].as_object().unwrap().iter().map(cell).collect::<Vec<_>>().join("|")
    };
    output.lines().iter().map(row).collect()
}

#[test]
fn a_unit_is_no_cell_of_its_own() {
    let both = ["model=a|acc=76|latency=9 ms", "model=b|acc=81|latency=4 ms"];
    assert_eq!(cells("model  acc  latency\na  76  9 ms\nb  81  4 ms\n", "acc max"), both);
    assert_eq!(
        cells("model  acc  latency\na       76     9 ms\nb       81     4 ms\n", "acc max"),
        both
    );
    assert_eq!(cells("model  acc  latency\na      76   9 ms\nb      81   4 ms\n", "acc max"), both);
    refused("in.txt", "model acc latency\na 76 9 ms\nb 81 4 ms\n", "-q 'acc max'", 1, &["4 cells"]);
    assert_eq!(skyline("in.txt", "acc latency\na 76 9\nb 81 4\n", "-q 'acc max'"), "b");
}

#[test]
fn aligned_text_is_read_by_the_places_of_its_columns() {
    let stats = "\
CONTAINER ID   NAME    CPU %    MEM USAGE / LIMIT   PIDS
0123456789ab   web 1   0.01%    82MiB / 7.7GiB      7
ba9876543210   db      19.66%   1GiB / 7.7GiB       12
";
    assert_eq!(
        cells(stats, "\"CPU %\" max")[0],
        "CONTAINER ID=0123456789ab|NAME=web 1|CPU %=0.01%|MEM USAGE / LIMIT=82MiB / 7.7GiB|PIDS=7"
    );
    refused("in.txt", stats, "-q 'CPU max'", 2, &["did you mean \"CPU %\""]);
    let pods = "NAME   READY   RESTARTS     NODE     AGE\na      1/1     3 (5d ago)            9d\nb      0/1     0            node-1   2h\n";
    assert_eq!(
        cells(pods, "AGE max"),
        [
            "NAME=a|READY=1/1|RESTARTS=3 (5d ago)|NODE=|AGE=9d",
            "NAME=b|READY=0/1|RESTARTS=0|NODE=node-1|AGE=2h"
        ]
    );
    let jmh = "\
# Run complete. Total time: 00:01:21

Benchmark   Mode  Cnt     Score    Error  Units
Maps.hash  thrpt    5  1262.596 ± 50.032  ops/s
Maps.tree  thrpt    5   203.205 ±  3.481  ops/s
Maps.list  thrpt         17.500           ops/s
";
    assert_eq!(
        cells(jmh, "Score max, Error min")[1..],
        [
            "Benchmark=Maps.tree|Mode=thrpt|Cnt=5|Score=203.205|Error=3.481|Units=ops/s",
            "Benchmark=Maps.list|Mode=thrpt|Cnt=|Score=17.500|Error=|Units=ops/s"
        ]
    );
    let disks = "Filesystem  Size  Used Avail Use% Mounted on\n/dev/a      252G   12G   80G  13% /\n/dev/b       10G    1G    9G  10% /my data\n";
    assert_eq!(
        cells(disks, "\"Use%\" min")[1],
        "Filesystem=/dev/b|Size=10G|Used=1G|Avail=9G|Use%=10%|Mounted on=/my data"
    );
    let ruled =
        "item      unit price\n------  ------------\nred pen          1.5\nink              7\n";
    assert_eq!(
        cells(ruled, "\"unit price\" min"),
        ["item=red pen|unit price=1.5", "item=ink|unit price=7"]
    );
}

#[test]
fn what_pandas_prints_is_read() {
    let plain = "       city  mean time   v\n0  New York        1.5 NaN\n1      Rome       20.0  -2\n\n[2 rows x 3 columns]\n";
    assert_eq!(
        cells(plain, "\"mean time\" min"),
        ["id=0|city=New York|mean time=1.5|v=NaN", "id=1|city=Rome|mean time=20.0|v=-2"]
    );
    let indexed =
        "          acc  lat\nmodel             \nbig cat    76    9\nsmall dog  81    4\n";
    assert_eq!(
        cells(indexed, "acc max"),
        ["model=big cat|acc=76|lat=9", "model=small dog|acc=81|lat=4"]
    );
    let elided = "      a    b\n0     1    2\n..  ...  ...\n99    3    4\n";
    refused("in.txt", elided, "-q 'a min'", 1, &["line 3", "print the whole table"]);
}

#[test]
fn a_box_is_read_like_a_table_of_bars() {
    let rich = "┏━━━━━┳━━━┓\n┃ id  ┃ v ┃\n┡━━━━━╇━━━┩\n│ a|b │ 1 │\n├─────┼───┤\n│ *c* │ 2 │\n└─────┴───┘\n";
    let duckdb = "┌─────────┬───────┐\n│   id    │   v   │\n│ varchar │ int32 │\n├─────────┼───────┤\n│ a|b     │     1 │\n│ *c*     │     2 │\n├─────────┴───────┤\n│ 2 rows          │\n└─────────────────┘\n";
    let polars = "shape: (2, 2)\n┌─────┬─────┐\n│ id  ┆ v   │\n│ --- ┆ --- │\n│ str ┆ i64 │\n╞═════╪═════╡\n│ a|b ┆ 1   │\n│ *c* ┆ 2   │\n└─────┴─────┘\n";
    for table in [rich, duckdb, polars] {
        assert_eq!(cells(table, "v min"), ["id=a|b|v=1", "id=*c*|v=2"], "{table}");
    }
}

#[test]
fn a_markdown_header_keeps_its_tags_and_a_parted_table_its_rows() {
    let table = "|id|mAP<sup>val<br>50|mAP<sup>val</sup>|\n|-|-|-|\n|a|1<sup>2</sup>|5|\n\n|b|3|4|\n\n|x|2023|2024|\n|-|-|-|\n|c|9|9|\n";
    assert_eq!(
        cells(table, "\"mAP val 50\" max"),
        ["id=a|mAP val 50=1|mAP val=5", "id=b|mAP val 50=3|mAP val=4"]
    );
}

#[test]
fn the_one_array_with_the_fields_holds_the_rows() {
    let rows = r#"[{"id":"a","v":2},{"id":"b","v":1}]"#;
    for space in ["", "\n"] {
        let document =
            format!(r#"{{{space}"id":"run","tags":[{{"id":1}}],"data":{{"results":{rows}}}}}"#);
        assert_eq!(skyline("in.json", document, "-q 'v min' --id id"), "b");
    }
    let two = format!(r#"{{"old":{rows},"new":{rows}}}"#);
    refused("in.json", &two, "-q 'v min'", 2, &["old, new", "--records 'old'"]);
    assert_eq!(skyline("in.json", &two, "-q 'v min' --records old"), "b");
    assert_eq!(
        skyline("in.json", format!(r#"{{"id":"own","v":7,"parts":{rows}}}"#), "-q 'v min'"),
        "own"
    );
}

#[test]
fn a_format_that_is_not_read_is_named() {
    for (name, content, format) in [
        ("a", &b"<!DOCTYPE html>\n<table><tr><th>v</th></tr>\n"[..], "HTML"),
        ("a", b"- id: a\n  v: 1\n- id: b\n", "YAML"),
        ("a.yml", b"v\n", "YAML"),
        ("a", b"\\begin{tabular}{ll}\nid&v\\\\\n", "LaTeX"),
        ("a.arff", b"@relation r\n@attribute v numeric\n@data\n1\n", "ARFF"),
        ("a.csv", b"SQLite format 3\0\x10\x00", "SQLite"),
        ("a", b"\x93NUMPY\x01\x00", ".npy"),
    ] {
        refused(name, content, "-q 'v min'", 1, &[format, "does not read"]);
    }
}

#[test]
fn a_workbook_has_merged_cells_formulas_long_times_and_totals() {
    let run = |name: &str, flags: &str| {
        let path = repository(&format!("tests/fixtures/containers/{name}"));
        Sandbox::new().run(&format!("skyline '{}' --to jsonl {flags}", path.display()))
    };
    for name in ["laid-out.xlsx", "merged.ods"] {
        assert_eq!(
            run(name, "-q 'v max' --by team").brief(&["key", "id"]),
            "red b, blue c",
            "{name}"
        );
    }
    assert_eq!(run("laid-out.xlsx", "-q 'took max' --where \"took > '25h'\"").ids(), "b");
    assert_eq!(run("laid-out.xlsx", "-q 'took min'").ids(), "a");
    assert_eq!(run("laid-out.xlsx", "-q 'v max' --sheet table").says(&["1 total"]).ids(), "b");
    for name in ["laid-out.xlsx", "zeros.xlsx"] {
        run(name, "-q 'twice max'").fails(1, &["\"twice\"", "never calculated"]);
    }
    assert_eq!(run("zeros.xlsx", "-q 'v max'").ids(), "b");
    assert_eq!(run("calculated.xlsx", "-q 'twice min'").ids(), "a");
}

#[test]
fn events_pass_over_other_fields_and_pings() {
    let events = "x-trace: 1\ndata: ping\n\nevent\ndata: {\"id\":\"a\",\nfoo: bar\ndata: \"v\":1}\n\ndata: ping\n\n";
    assert_eq!(skyline("in", events, "-q 'v min'"), "a");
}

#[test]
fn posts_are_read_from_the_activity_stream_and_unescaped() {
    let event = |kind: &str, payload: &str| {
        format!(
            r#"{{"data":{{"event_uuid":"9","event_type":"{kind}","payload":{payload},"includes":{{"users":[{{"id":"7","public_metrics":{{"followers_count":5}}}}]}}}}}}"#
        ) + "\n"
    };
    let post = r#"{"id":"1","author_id":"7","username":"ana","text":"R&amp;D &lt;3 &amp;lt;"}"#;
    let sandbox = Sandbox::with(
        "in.jsonl",
        event("post.delete", r#"{"id":"0"}"#) + &event("post.create", post),
    );
    let output = sandbox
        .run("skyline in.jsonl -q 'followers max' --select author,followers,text")
        .says(&["1 row read, 1 notice"]);
    assert_eq!(
        output.lines()[0]["row"],
        serde_json::json!({"author": "ana", "followers": 5, "text": "R&D <3 &lt;"})
    );
}

#[test]
fn tables_under_different_headings_are_chosen_or_joined() {
    let table = |id: &str, value: u32| format!("| id | v |\n|---|---|\n| {id} | {value} |\n\n");
    let page = format!(
        "Results\n=======\n\n## Linux\n### Speed\n{}Again:\n\n{}```\n# no heading\n```\n{}### Delay\n{}## Mac\n### Speed\n{}## Sizes\n| id | v | unit |\n|-|-|-|\n| f | 1 | MB |\n",
        table("a", 1),
        table("b", 1),
        table("c", 1),
        table("d", 1),
        table("e", 1)
    );
    let run = |flags: &str| {
        Sandbox::with("in.md", &page).run(&format!("skyline in.md -q 'v min' --to jsonl {flags}"))
    };
    run("").fails(2, &["1: \"Results / Linux / Speed\", 2: \"Results / Linux / Delay\", 3: \"Results / Mac / Speed\""]);
    for (sheet, ids) in [
        ("1", "a b c"),
        ("delay", "d"),
        ("'Mac / Speed'", "e"),
        ("3", "e"),
        ("Sizes", "f"),
        ("'*'", "a b c d e"),
    ] {
        assert_eq!(run(&format!("--sheet {sheet}")).ids(), ids);
    }
    run("--sheet Speed").fails(2, &["several tables", "3: \"Results / Mac / Speed\""]);
    run("--sheet Windows").fails(2, &["no table", "4: \"Results / Sizes\""]);
}

#[test]
fn go_benchmarks_are_a_table() {
    let output = "goos: linux\npkg: sort\nBenchmarkA-8   \t 500\t 2400 ns/op\nBenchmarkB\n    b_test.go:9: warm\n\
        BenchmarkB/n=1,big-8 \t 300\t 4100 ns/op\t 12.5 MB/s\nPASS\nok  \tsort\t3.1s\n";
    let sandbox = Sandbox::with("bench.txt", output);
    assert_eq!(
        sandbox.run("skyline bench.txt -q 'ns/op min, MB/s max'").ok().stdout,
        "name\titerations\tns/op\tMB/s\nBenchmarkA-8\t500\t2400\t\nBenchmarkB/n=1,big-8\t300\t4100\t12.5\n"
    );
    sandbox.run("skyline bench.txt -q 'B/op min'").fails(2, &["there is no column"]);
    let mut piped = sandbox.start("skyline -q 'MB/s max' --id name --to jsonl");
    for line in output.split_inclusive('\n') {
        piped.send(line);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert_eq!(piped.finish().ids(), "BenchmarkB/n=1,big-8");
}

#[test]
fn odd_line_ends_blanks_tuples_and_nested_objects_are_read() {
    for text in [
        "id,v,w\ra,1,\"x\ny\"\rb,2,z\r",
        "id v\tw\na\t1 x\nb  2\tz\n",
        "id\tv\tw\na 1\tx\nb\t2  z\n",
        "id\t\tv\tw\na\t\t1\tx\nb\t2\tz\n",
        "id v w\na\t1\tx\nb\t2\tz\n",
    ] {
        assert_eq!(skyline("in.txt", text, "-q 'v max' --where \"w = 'z'\""), "b", "{text:?}");
    }
    assert_eq!(
        skyline("in.tsv", "id\tv\tw\na b\t\t1\nc\t2\t1\n", "-q 'v max, w max' --band 2"),
        "a b c"
    );
    let tuples = "id,c\na,\"(1.0, -2.0)\"\nb,\"(-1.0,)\"\nc,(12.50)\n";
    assert_eq!(skyline("in.csv", tuples, "-q 'list_min(c) max' --where 'list_max(c) <= 0'"), "b");
    assert_eq!(skyline("in.csv", tuples, "-q 'c[1] max' --on-error skip"), "a");
    let nested = r#"{"x":{"runs":{"a":{"v":1},"b":{"v":3}},"n":1},"y":{"runs":{"c":{"v":2}}}}"#;
    assert_eq!(skyline("in.json", nested, "-q 'v max' --records '*.runs.*' --by _parent"), "b c");
    let paged = r#"{"pages":[{"items":[{"v":1}]},{"other":[{"v":9}],"items":[{"v":2}]}]}"#;
    assert_eq!(skyline("in.json", paged, "-q 'v max' --records 'pages.*.items'"), "2");
    assert_eq!(
        skyline(
            "in.json",
            r#"{"x":{"a":{"v":1}},"y":{"b":{"v":2}}}"#,
            "-q 'v max' --records '*.*'"
        ),
        "b"
    );
}
