//! `--queries`: its file, changes of that, queries that stop, and the outputs.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::serve::request;
use crate::store::ask;
use crate::support::{Running, Sandbox, free_address, repository, wait_until};

const ROWS: &str = "id,a,b,topic\np,1,9,x\nq,5,5,y\nr,9,1,x\n";
const JOB: &str = "skyline t.csv --queries q.csv";
const CHANGE: [&str; 5] = ["at", "op", "query", "id", "why"];

fn with(queries: &str) -> Sandbox {
    let sandbox = Sandbox::with("t.csv", ROWS);
    sandbox.write("q.csv", format!("name,query,where\n{queries}"));
    sandbox
}

fn await_warning(job: &Running, text: &str) {
    wait_until(text, || job.stderr().contains(text));
}

#[test]
fn names_come_in_the_files_order_in_every_format() {
    let sandbox = with("zoe,\"a min, b min\",topic = 'x'\n=al,a * b max,NA\n");
    assert_eq!(sandbox.run(JOB).brief(&["query", "id"]), "zoe p, zoe r, =al q");
    assert_eq!(
        sandbox.run(&format!("{JOB} --to csv")).ok().stdout,
        "query,id,n,a,b,topic,a * b\nzoe,p,1,1,9,x,\nzoe,r,3,9,1,x,\n'=al,q,2,5,5,y,25\n"
    );
    assert_eq!(
        sandbox.run(&format!("{JOB} --to table")).ok().stdout,
        "query  id  values\nzoe    p   a 1, b 9\nzoe    r   a 9, b 1\n=al    q   a * b 25\n"
    );
    assert_eq!(
        sandbox.run("groups t.csv --queries q.csv -k 3 --count").brief(&["query", "count"]),
        "zoe 0, =al 1"
    );
    sandbox.run(&format!("{JOB} --select a --store d.db")).ok();
    assert_eq!(
        ask(&sandbox, "select * from front order by n").unwrap(),
        "zoe|p|1|1\n=al|q|2|5\nzoe|r|3|9"
    );
}

#[test]
fn a_bad_file_is_a_usage_error_with_its_line() {
    for (file, phrases) in [
        ("name,query\nana,a min\nbo,a mix\n", &["q.csv, line 3", "expected min"][..]),
        ("name,query,where\nana,a min,topic =\n", &["q.csv, line 2", "`where`"]),
        (
            "name,query\nana,a min\nana,b min\n",
            &["q.csv, line 3", "\"ana\" stands in an earlier row"],
        ),
        ("name,query\nana,\n", &["q.csv, line 2", "no query"]),
        ("name,query\nana,a min\n,b min\n", &["q.csv, line 3", "no \"name\""]),
        ("name,preferences\nana,a min\n", &["there is no column \"query\""]),
        ("{\"who\":\"ana\",\"what\":\"a min\"}\n", &["no column \"who\""]),
        ("name,query,wehre\nana,a min,b = 1\n", &["\"wehre\"", "name, query, where and having"]),
        ("name,query,where\nana,a min, b min\n", &["q.csv, line 2", "double quotes"]),
        ("name,query\nana,a min, b min\nbo,b max, a max\n", &["q.csv, line 2", "double quotes"]),
    ] {
        let sandbox = with("");
        sandbox.write("q.csv", file);
        sandbox.run(JOB).fails(2, phrases);
    }
    let sandbox = with("ana,a min then b min,\n");
    for (flags, phrase) in [
        ("-q 'a min'", "takes the place of -q"),
        ("--to rows", "no place for a query's name"),
        ("-o x.parquet", "one query"),
        ("--plot x.svg", "--serve"),
        ("--pick 1", "q.csv, line 2"),
        ("-o q.csv", "choose another name"),
    ] {
        sandbox.run(&format!("{JOB} {flags}")).fails(2, &[phrase]);
    }
    sandbox.run("why p t.csv --queries q.csv").fails(2, &["one query"]);
    sandbox.write(
        "q.csv",
        (0..=1_000_000).fold("name,query\n".to_owned(), |text, name| text + &format!("{name},?\n")),
    );
    sandbox.run(JOB).fails(2, &["at most 1,000,000 queries"]);
}

#[test]
fn a_value_stops_only_the_queries_that_meet_it() {
    let sandbox = with("ana,a min,\nbo,b min,\ncy,a min,topic = 'x'\ndee,aa min,\n");
    sandbox.append("t.csv", "s,soon,0,y\nt,0,7,x\n");
    let mut output =
        sandbox.run(&format!("{JOB} --emit changes --chunk 3 --checkpoint saved")).fails(
            1,
            &[
                "stopping the query \"ana\": t.csv, line 5",
                "stopping the query \"dee\"",
                "there is no column \"aa\"",
                "the queries \"dee\", \"ana\" stopped early",
            ],
        );
    output.status = 0;
    assert_eq!(
        output.brief(&CHANGE),
        "3 + ana p arrived, 3 + bo r arrived, 3 + cy p arrived, 4 - ana p removed, 5 - bo r dominated, 5 + bo s arrived, 5 - cy p dominated, 5 + cy t arrived"
    );
    // They stay stopped until they are changed.
    sandbox
        .run(&format!("{JOB} --emit changes --chunk 3 --checkpoint saved"))
        .fails(1, &["stopping the query \"ana\": t.csv, line 5"]);
    sandbox.write("q.csv", "name,query\nana,a min\nbo,b min\n");
    let output = sandbox
        .run(&format!("{JOB} --on-error skip --rejects bad.csv"))
        .says(&["for the query \"ana\"", "1 skipped by some queries"]);
    assert_eq!(
        (output.brief(&["query", "id"]), sandbox.read("bad.csv")),
        ("ana t, bo s".into(), "id,a,b,topic\ns,soon,0,y\n".into())
    );
    sandbox.append("t.csv", "broken\n");
    assert_eq!(sandbox.run(JOB).fails(1, &["error: t.csv, line 7"]).stdout, "");
}

#[test]
fn each_query_doubts_its_own_rows() {
    let sandbox = with("all,v min,\nfast,v min,topic = 'x'\nw,w min,\n");
    for (rows, phrase) in [
        ("id,v,w,topic\np,3,1,x\nq,4,2,x\nr,-9999,3,y\n", "--null=-9999"),
        ("id,v,w,topic\np,3ms,1,x\nq,4ms,2,x\nr,1GB,3,y\n", "do not convert"),
        ("id,v,v_unit,w,topic\np,3,ms,1,x\nq,4,ms,2,x\nr,1,s,3,y\n", "with_unit(v, v_unit)"),
    ] {
        sandbox.write("t.csv", rows);
        let mut output = sandbox.run(JOB).fails(1, &["stopping the query \"all\"", phrase]);
        output.status = 0;
        assert_eq!(output.brief(&["query", "id"]), "fast p, w p");
    }
    sandbox.write("t.jsonl", "{\"v\":1,\"topic\":\"x\"}\n");
    sandbox
        .run("skyline t.jsonl --queries q.csv")
        .fails(1, &["stopping the query \"w\"", "the field \"w\""]);
}

#[test]
fn a_live_job_follows_its_file_in_silence() {
    let sandbox = with("ana,a min,\nbo,a max,\n");
    let mut job = sandbox.start("skyline --queries q.csv --emit changes --store d.db -w 2");
    job.send(ROWS);
    job.await_output("\"bo\"");
    for half_written in ["", "name,query\nana,a min\nbo"] {
        let warnings = job.stderr().matches("keeping the queries as they were").count();
        sandbox.write("q.csv", half_written);
        wait_until("the warning", || {
            job.stderr().matches("keeping the queries").count() > warnings
        });
    }
    // Its field has not been read so far.
    sandbox.write("q.csv", "name,query\ncy,topic in (y)\nbo,b max\nana,a min\n");
    job.await_output("removed");
    wait_until("the table", || {
        ask(&sandbox, "select query, id from front").is_ok_and(|found| found == "ana|p")
    });
    job.send("s,0,2,y\n");
    assert_eq!(
        job.finish().brief(&CHANGE),
        "3 + ana p arrived, 3 + bo r arrived, 3 - bo r removed, 4 + cy s arrived, 4 + bo s arrived, 4 - ana p dominated, 4 + ana s arrived"
    );
}

#[test]
fn live_json_with_a_table_and_a_window() {
    let sandbox = with("ana,t.floor max,\ntypo,tmep max,\n");
    sandbox.write("t.csv", "sensor,floor,age\ns1,1,5\ns2,2,3\n");
    let mut job =
        sandbox.start("skyline --queries q.csv --lookup 't.csv on sensor' --id sensor --window 1h");
    job.send("{\"sensor\":\"s1\",\"temp\":3}\n");
    job.await_output("\"ana\"");
    sandbox.write("q.csv", "name,query\nana,t.age max\n");
    await_warning(&job, "no query read \"t.age\" when the job began");
    sandbox.write("q.csv", "name,query\nana,\"t.floor min, wind.speed max\"\n");
    job.await_output("removed");
    // Nothing shows when a new query is in effect, but the warning about a line after it.
    sandbox.append("q.csv", "last,?\n");
    await_warning(&job, "stopping the query \"last\"");
    job.send("{\"sensor\":\"s1\"}\n{\"sensor\":\"s2\",\"wind\":{\"speed\":1}}\n");
    let mut output =
        job.finish().fails(1, &["stopping the query \"typo\"", "did you mean \"temp\"?"]);
    output.status = 0;
    assert_eq!(
        output.brief(&CHANGE[1..]),
        "+ ana s1 arrived, - ana s1 removed, + ana s1 arrived, + ana s1 arrived, + ana s2 arrived"
    );
}

#[test]
fn a_change_holds_from_one_row_in_every_process_and_after_a_kill() {
    let sandbox = with("ana,a min,\nbo,a max,\n");
    sandbox.write("u.csv", "id,a,b,topic\nu,4,4,y\n");
    let lines = ["t.csv -o out.jsonl", "u.csv"].map(|own| format!("skyline {own} --queries q.csv --partitioned --follow --chunk 1 --checkpoint saved --checkpoint-every 1h"));
    let has = |text: &str| wait_until(text, || sandbox.read("out.jsonl").contains(text));
    let cluster = sandbox.start_cluster(&lines);
    has("\"query\":\"bo\",\"id\":\"r\"");
    sandbox.write("q.csv", "name,query\nana,a min\nbo,b min\n");
    wait_until("the checkpoint", || sandbox.path("saved/checkpoint").exists());
    let before = sandbox.read("out.jsonl");
    assert!(
        before
            .lines()
            .last()
            .unwrap()
            .contains("\"query\":\"bo\",\"id\":\"r\",\"n\":3,\"process\":0,\"why\":\"removed\""),
        "{before}"
    );
    sandbox.append("u.csv", "v,7,7,y\n");
    has("\"query\":\"bo\",\"id\":\"v\"");
    drop(cluster);
    sandbox.append("u.csv", "w,7,7,y\n");
    let _cluster = sandbox.start_cluster(&lines);
    has("\"id\":\"w\"");
    let after = sandbox.read("out.jsonl");
    assert_eq!(
        Vec::from_iter(
            after.strip_prefix(&before).unwrap().lines().map(|line| line
                .split_once("\"op\"")
                .unwrap()
                .1[..26]
                .to_owned())
        ),
        [r#":"+","query":"bo","id":"v""#, r#":"+","query":"bo","id":"w""#]
    );
}

#[test]
fn a_removal_is_told_in_every_kind_of_feed() {
    for (flags, members, last) in [
        ("skyline --emit snapshots", &["query", "empty"][..], "ana true"),
        (
            "skyline --emit members --time a --window 1h --hold 2s",
            &["op", "query", "id"],
            "- ana p",
        ),
        ("groups -k 2 --emit changes", &["op", "query", "group"], "- ana p+q"),
        ("groups -k 2 --count --emit changes", &["query", "count"], "ana 0"),
        ("measure --reference 10 --emit changes", &["query", "size"], "ana 0"),
    ] {
        let (sandbox, chunk) =
            (with("ana,a min,\n"), if flags.contains("--time") { "" } else { "--chunk 1" });
        let line = format!("{flags} {chunk} t.csv --queries q.csv --checkpoint saved -o out.jsonl");
        sandbox.run(&line).ok();
        sandbox.write("q.csv", "name,query\n");
        let mut output = sandbox.run(&line);
        output.stdout = sandbox.read("out.jsonl");
        assert_eq!(output.brief(members).rsplit(", ").next(), Some(last), "{flags}");
    }
}

#[test]
fn a_costly_query_stops_and_the_others_are_whole() {
    let sandbox = with("small,a min,\nlarge,\"a min, b min\",\ntiny,b min,\n");
    sandbox.write(
        "t.csv",
        (0..20_000)
            .fold("a,b\n".to_owned(), |text, row| text + &format!("{row},{}\n", 20_000 - row)),
    );
    let output = sandbox.run(&format!("{JOB} --max-state 1MB"));
    let output = output.fails(1, &["--max-state", "the query \"large\" stopped early"]);
    assert_eq!(
        Vec::from_iter(output.lines().iter().map(|line| line["query"].clone())),
        ["small", "tiny"]
    );
    // Without their column, all rows would tie.
    sandbox.write(
        "typos.csv",
        (0..100).fold("name,query\n".to_owned(), |text, name| {
            text + &format!("{name},z around {name}\n")
        }),
    );
    sandbox
        .run("skyline t.csv --queries typos.csv --max-state 5MB")
        .fails(1, &["there is no column \"z\"", "and 95 more stopped early"]);
    sandbox
        .run("groups t.csv --queries q.csv -k 2 --where 'a < 50' --max-groups 100 --emit changes")
        .fails(1, &["--max-groups", "the query \"large\" stopped early"]);
}

/// Close values and distant targets are where `f32` cannot tell.
#[test]
fn rounding_loses_no_row() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let targets = ["1000.0000105", "1000", "0", "-1e35", "1e39", "1000.00002"];
    let sandbox = with(&String::from_iter(
        targets.map(|target| format!("{target},\"a around {target}, b min, c max\",\n")),
    ));
    let mut row = |text: String, _| {
        let a = [
            format!("1000.0000{:03}", random.random_range(0..400)),
            format!("{}e38", random.random_range(-9..9)),
            String::new(),
        ];
        text + &format!(
            "{},{},1.0000000{}\n",
            a[random.random_range(0..40_usize).saturating_sub(37)],
            random.random_range(0..3000),
            random.random_range(0..999)
        )
    };
    sandbox.write("t.csv", (0..5000).fold("a,b,c\n".to_owned(), &mut row));
    for flags in [
        "--as-is",
        "--as-is --emit changes --chunk 100 --block-size 5000",
        "--as-is --window-rows 333 --chunk 7 --block-size 20000",
    ] {
        let all = sandbox.run(&format!("{JOB} {flags}")).ok().stdout;
        for target in targets {
            let member = format!("\"query\":\"{target}\",");
            let own: String = all
                .split_inclusive('\n')
                .filter(|line| line.contains(&member))
                .map(|line| line.replace(&member, ""))
                .collect();
            assert_eq!(
                own,
                sandbox
                    .run(&format!(
                        "skyline t.csv -q 'a around {target}, b min, c max' --to jsonl {flags}"
                    ))
                    .ok()
                    .stdout,
                "{target}"
            );
        }
    }
}

#[test]
fn each_name_is_served_and_metrics_are_totals() {
    let (sandbox, address) = (with("\"<b>a&\"\"\",a min,\nbo,b min,topic = 'y'\n"), free_address());
    let _job = sandbox.start(&format!("{JOB} --serve {address} --keep-serving"));
    let get = |path: &str| request(&address, &format!("GET {path}"), "localhost");
    wait_until("the end", || get("/result?query=bo").contains("\"ended\""));
    assert!(
        get("/result?query=bo").contains("\"fields\":[\"b\"],\"total\":1,\"rows\":[{\"id\":\"q\"")
    );
    assert!(get("/result?query=%3Cb%3Ea%26%22").contains("\"query\":\"<b>a&\\\"\""));
    assert!(
        get("/result").starts_with("HTTP/1.1 400")
            && get("/result?query=cy").starts_with("HTTP/1.1 404")
    );
    assert!(get("/queries?search=O").ends_with(r#"{"total":2,"found":1,"queries":[{"name":"bo","query":"b min","where":"topic = 'y'","having":null,"stopped":false}]}"#));
    let metrics = get("/metrics");
    assert!(
        metrics.contains("\nskystream_queries 2\n")
            && metrics.contains("\nskystream_result_rows 2\n")
            && !metrics.contains('{')
    );
}

#[test]
fn a_stored_checkpoint_of_many_queries_opens() {
    let sandbox =
        with("ana,\"a around 4, b min\",\ncy,topic in (y),b > 0\nstopped,topic min,\nnew,a max,\n");
    sandbox.write(
        "saved/checkpoint",
        std::fs::read(repository("tests/fixtures/format-3/queries.checkpoint")).unwrap(),
    );
    sandbox.append("t.csv", "s,3.5,3,x\n");
    let mut output = sandbox
        .run(&format!("{JOB} --checkpoint saved"))
        .fails(1, &["resuming after 3 rows", "stopping the query \"stopped\""]);
    output.status = 0;
    assert_eq!(output.brief(&["query", "id"]), "ana r, ana s, cy q, new s");
}

#[test]
fn a_file_of_queries_is_read_as_people_write_it() {
    let sandbox = with("");
    for (name, file) in [
        ("q.csv", "# Subscribers\nName,QUERY,_note\n# ana,b min,away\n#rust,a min,new\n"),
        ("q.jsonl", "{\"Name\":\"#rust\",\"Query\":\"a min\",\"WHERE\":null,\"_id\":1}\n"),
    ] {
        sandbox.write(name, file);
        assert_eq!(
            sandbox.run(&format!("skyline t.csv --queries {name}")).brief(&["query", "id"]),
            "#rust p"
        );
    }
    sandbox.write("q.jsonl", "{\"name\":\"a\",\"query\":\"a min\"}\n{\"name\":\"b\",\"query\":\"a min\",\"filter\":\"b > 1\"}\n");
    sandbox.run("skyline t.csv --queries q.jsonl").fails(2, &["line 2", "\"filter\""]);
    sandbox.write("q.json", "[]");
    assert_eq!(sandbox.run("skyline t.csv --queries q.json").ids(), "");
}

#[test]
fn a_bad_line_stops_only_its_query_after_the_first_start() {
    let sandbox = with("ana,a min,\nbo,a max,\ncy,b min,\n");
    let mut job = sandbox.start("skyline --queries q.csv --emit changes");
    job.send(ROWS);
    job.await_output("\"cy\"");
    sandbox.write("q.csv", "name,query\nana,a min\nbo,a mix\ncy,b min,b max\ndee,a max\n");
    job.await_output("removed");
    job.send("s,0,2,y\n");
    let mut output = job
        .finish()
        .fails(1, &["stopping the query \"bo\": q.csv, line 3", "\"bo\", \"cy\" stopped"]);
    output.status = 0;
    assert!(output.brief(&CHANGE[1..]).ends_with(
        "- bo r removed, - cy r removed, - ana p dominated, + ana s arrived, + dee s arrived"
    ));
}

#[test]
fn one_querys_fault_takes_no_row_from_another() {
    let sandbox = with("ana,a min,\nbo,a min,topic[0] = 1\n");
    let mut output = sandbox.run(JOB).fails(1, &["stopping the query \"bo\"", "is no list"]);
    output.status = 0;
    assert_eq!(output.brief(&["query", "id"]), "ana p");
    assert_eq!(sandbox.run(&format!("{JOB} --on-error skip")).brief(&["query", "id"]), "ana p");
    // Neither does a column that is there twice, or a row that looks like a comment to one query.
    sandbox.write("t.csv", "id,a,x,x,topic\n#1,1,2,3,red\np,2,2,3,red\n");
    sandbox.write("q.csv", "name,query\nana,a min\nbo,x min\ncy,topic min\n");
    let mut output =
        sandbox.run(JOB).fails(1, &["\"bo\": t.csv: columns 3 and 4", "stopping the query \"cy\""]);
    output.status = 0;
    assert_eq!(output.brief(&["query", "id"]), "ana #1");
}

#[test]
fn a_resumed_pipe_keeps_its_first_row() {
    let sandbox = with("ana,a min,\n");
    let piped = |text: &str| {
        let mut job = sandbox.start("skyline --queries q.csv --checkpoint saved");
        job.send(text);
        job.finish().ids()
    };
    assert_eq!([piped("id,a\nx,5\n"), piped("y,4\n"), piped("a,id\n3,z\n")], ["x", "y", "z"]);
}

/// `Total` holds the sum of `a` and not of `b`, so it is a possible total.
const SUMMED: &str = "id,a,b\np,1,9\nq,2,5\nTotal,3,7\nr,0,1\n";

#[test]
fn a_possible_total_stops_only_the_queries_whose_result_it_enters() {
    let sandbox = with("high,a max,\nlow,b min,\nfar,a around 3,\nnear,a around 2,\n");
    sandbox.write("t.csv", SUMMED);
    let said = ["stopping the query \"high\"", "stopping the query \"far\"", "--as-is=totals"];
    let pairs = |output: crate::support::Output, fields: &[&str]| {
        crate::support::Output { status: 0, ..output.fails(1, &said) }.brief(fields)
    };
    for workers in [1, 3] {
        let run = |flags: &str| sandbox.run(&format!("{JOB} -w {workers} {flags}"));
        assert_eq!(pairs(run(""), &["query", "id"]), "low r, near q");
        let feed = pairs(run("--emit changes --chunk 1"), &CHANGE);
        let of_high = Vec::from_iter(feed.split(", ").filter(|line| line.contains("high")));
        assert_eq!(
            of_high.join(", "),
            "1 + high p arrived, 2 - high p dominated, 2 + high q arrived, 3 - high q removed"
        );
        assert!(feed.ends_with("4 - low q dominated, 4 + low r arrived"), "{feed}");
        let members = pairs(run("--emit members --chunk 1"), &["at", "op", "query", "id"]);
        assert!(members.contains("3 - high q") && !members.contains("Total"), "{members}");
    }
    assert_eq!(
        sandbox.run(&format!("{JOB} --as-is=totals")).brief(&["query", "id"]),
        "high Total, low r, far Total, near q"
    );
}

#[test]
fn a_query_that_a_possible_total_has_stopped_stays_stopped_on_resuming() {
    let sandbox = with("high,a max,\nlow,b min,\n");
    sandbox.write("t.csv", SUMMED);
    let job = format!("{JOB} --emit changes --chunk 1 --checkpoint saved -o out.jsonl");
    sandbox.run(&job).fails(1, &["stopping the query \"high\""]);
    sandbox.append("t.csv", "s,9,0\n");
    sandbox.run(&job).fails(1, &["stopping the query \"high\"", "\"high\" stopped early"]);
    let feed = sandbox.read("out.jsonl");
    let of_s = Vec::from_iter(feed.lines().filter(|line| line.contains(r#""id":"s""#)));
    assert!(matches!(of_s[..], [line] if line.contains("low")), "{feed}");
    sandbox.run(&format!("{job} --as-is=totals")).fails(1, &["delete the checkpoint directory"]);
}

#[test]
fn a_benchmark_s_summary_stops_no_query() {
    let rows = "name,run_name,run_type,aggregate_name,a\nx,x,iteration,,5\nx,x,iteration,,6\nx_mean,x,aggregate,mean,5.5\n";
    let sandbox = Sandbox::with("runs.csv", rows);
    sandbox.write("q.csv", "name,query\nlow,a min 1..10\n");
    assert_eq!(
        sandbox.run("skyline runs.csv --queries q.csv").ok().brief(&["query", "n"]),
        "low 1"
    );
}
