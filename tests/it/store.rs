//! `--store` in SQLite.

use std::io::Write;
use std::process::Stdio;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use crate::support::{HOTELS, Sandbox, repository, wait_until};

const JOB: &str = "hotels.csv -q 'price min, distance min' --store d.db";

/// What a statement gives in `d.db`, as the `sqlite3` shell would print it.
pub fn ask(sandbox: &Sandbox, statement: &str) -> rusqlite::Result<String> {
    let connection = Connection::open_with_flags(
        sandbox.path("d.db"),
        rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE,
    )?;
    let mut statement = connection.prepare(statement)?;
    let width = statement.column_count();
    let cell = |value: ValueRef| match value {
        ValueRef::Integer(whole) => whole.to_string(),
        ValueRef::Real(float) => format!("{float:?}"),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned(),
        _ => "null".to_owned(),
    };
    let lines = statement.query_map([], |row| {
        Ok((0..width).map(|at| cell(row.get_ref_unwrap(at))).collect::<Vec<_>>().join("|"))
    })?;
    Ok(lines.collect::<Result<Vec<_>, _>>()?.join("\n"))
}

#[test]
fn each_kind_of_result_has_its_columns() {
    for (job, columns, first) in [
        ("skyline", "id,n,row", r#"p1|1|{"id":"p1","distance":"4","price":"400"}"#),
        (
            "skyline --select 'price, price / 800, id' --by 'distance > 0'",
            "key,id,n,price,price / 800,row.id",
            "true|p1|1|400|0.5|p1",
        ),
        (
            "skyline --select price --by 'distance > 0, price > 0, id'",
            "key,id,n,price,distance > 0,price > 0,row.id",
            r#"["true","true","p1"]|p1|1|400|true|true|p1"#,
        ),
        ("layers --select price --top 4", "id,n,layer,price", "p1|1|1|400"),
        ("groups -k 2 --best 1 --select price", "group,id,n,score,price", "1|p6|6|8|260"),
        ("groups -k 2 --count", "count", "6"),
    ] {
        let sandbox = Sandbox::with("hotels.csv", HOTELS);
        sandbox.run(&format!("{job} {JOB}")).ok();
        assert_eq!(
            ask(&sandbox, "select group_concat(name) from pragma_table_info('front')").unwrap(),
            columns
        );
        assert_eq!(ask(&sandbox, "select * from front limit 1").unwrap(), first);
        assert_eq!(
            ask(&sandbox, "select name, \"at\", rows_read from skystream_tables").unwrap(),
            "front|11|11"
        );
    }
}

#[test]
fn another_table_is_never_touched_and_names_stay_text() {
    let sandbox = Sandbox::with("t.csv", "id,\"v\"\"; --\"\n'); drop table front; --,1\n");
    Connection::open(sandbox.path("d.db"))
        .unwrap()
        .execute_batch("create table Front (mine); insert into front values (7)")
        .unwrap();
    let job = r#"skyline t.csv -q '"v""; --" min' --select '"v""; --"' --store d.db"#;
    sandbox.run(job).fails(2, &["left alone", "--table"]);
    sandbox.run(&format!("{job} --table 'x\"; drop table front'")).ok();
    assert_eq!(ask(&sandbox, "select * from front").unwrap(), "7");
    assert_eq!(
        ask(&sandbox, "select * from \"x\"\"; drop table front\"").unwrap(),
        "'); drop table front; --|1|1"
    );
    sandbox.run(&job.replace("d.db", "t.csv")).fails(2, &["choose another name"]);
}

#[test]
fn a_live_table_follows_the_job_past_a_reader_and_a_lock() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("skyline -q 'v min' --emit changes --to jsonl --store d.db");
    let shows = |ids: &str| {
        wait_until(ids, || ask(&sandbox, "select id from front").is_ok_and(|found| found == ids))
    };
    job.send("id,v\na,3\n");
    shows("a");
    let other = Connection::open(sandbox.path("d.db")).unwrap();
    other.execute_batch("begin; create temp table seen as select * from front").unwrap();
    job.send("b,2\n");
    shows("b");
    other.execute_batch("commit; begin immediate").unwrap();
    job.send("c,1\n");
    wait_until("the warning", || job.stderr().contains("waiting for d.db"));
    // The feed goes on meanwhile, and the table then gets the last result.
    job.send("d,0\n");
    job.await_output("\"d\"");
    other.execute_batch("drop table front; commit").unwrap();
    shows("d");
    job.finish().ok();
}

#[test]
fn a_table_gains_each_window_once() {
    let rows = |last: u64| {
        (0..last).fold("id,t,v\n".to_owned(), |text, n| {
            text + &format!("r{n},{},{}\n", 1_767_225_600 + 20 * n, n % 4)
        })
    };
    let (sandbox, job) = (
        Sandbox::new(),
        "skyline t.csv -q 'v min' --time t --tumble 1m --lateness 0 --store d.db --checkpoint saved",
    );
    for last in [2, 4, 9] {
        sandbox.write("t.csv", rows(last));
        sandbox.run(job).ok();
    }
    let expected = "2026-01-01T00:01:00Z|r0\n2026-01-01T00:02:00Z|r4\n2026-01-01T00:03:00Z|r8";
    assert_eq!(ask(&sandbox, "select \"at\", id from front order by 1").unwrap(), expected);
}

#[test]
fn a_stored_table_opens() {
    let sandbox = Sandbox::with(
        "d.db",
        std::fs::read(repository("tests/fixtures/format-3/windows.db")).unwrap(),
    );
    sandbox.write("t.csv", "id,t,v\nb,2026-01-02,1\n");
    sandbox.run("skyline t.csv -q 'v min' --time t --tumble 1d --select v --store d.db").ok();
    assert_eq!(ask(&sandbox, "select id from front order by \"at\"").unwrap(), "a\nb");
}

#[track_caller]
fn shows(sandbox: &Sandbox, statement: &str, expected: &str) {
    wait_until(expected, || ask(sandbox, statement).is_ok_and(|found| found == expected));
}

const IDS: &str = "select id from front order by id";

#[test]
fn an_earlier_release_s_tables_gain_a_key_and_an_owner() {
    let old = std::fs::read(repository("tests/fixtures/format-3/tables.db")).unwrap();
    let sandbox = Sandbox::with("d.db", old);
    sandbox.write("t.csv", "id,t,g,v\nc,2026-01-03,x,3\n");
    let job = "skyline t.csv -q 'v min' --store d.db";
    sandbox.run(&format!("{job} --table days")).fails(2, &["tumbling windows"]);
    let days = format!("{job} --table days --time t --tumble 1d");
    sandbox.run(&format!("{days} --by g")).fails(2, &["tumbling windows"]);
    sandbox.run(&format!("{days} --select v,g")).ok();
    assert_eq!(
        ask(&sandbox, "select id, v, g from days order by \"at\"").unwrap(),
        "a|1|null\nb|2|null\nc|3|x"
    );
    sandbox.run(job).ok();
    let keys = "select t.name, group_concat(c.name), owner ->> 'query' from skystream_tables t, \
        pragma_index_list(t.name) i, pragma_index_info(i.name) c where \"unique\" group by 1 order by 1";
    assert_eq!(ask(&sandbox, keys).unwrap(), "days|at,n|v min\nfront|n|v min");
}

#[test]
fn a_running_job_keeps_its_table_until_it_is_killed() {
    let sandbox = Sandbox::with("t.csv", "id,v\nz,9\n");
    let mut first = sandbox.start("skyline -q 'v min' --store d.db");
    first.send("id,v\na,3\n");
    shows(&sandbox, IDS, "a");
    let second = "skyline t.csv -q 'v min' --store ./d.db";
    sandbox.run(second).fails(2, &["another running job", "--table"]);
    sandbox.run(&format!("{second} --table other")).ok();
    first.send("b,2\n");
    shows(&sandbox, IDS, "b");
    drop(first);
    sandbox.run(second).ok();
    assert_eq!(
        ask(&sandbox, "select id from front union all select id from other").unwrap(),
        "z\nz"
    );
    // Bytes 18 and 19 of the header are 2 in WAL mode, in which a reader must be able to write the folder.
    assert_eq!(std::fs::read(sandbox.path("d.db")).unwrap()[18..20], [1, 1]);
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 2, "a lock or a log is left");
}

#[test]
fn someone_else_s_file_keeps_its_journal_mode() {
    let sandbox = Sandbox::with("hotels.csv", HOTELS);
    let setup = "pragma journal_mode = wal; create table mine (x)";
    Connection::open(sandbox.path("d.db")).unwrap().execute_batch(setup).unwrap();
    sandbox.run(&format!("skyline {JOB}")).ok();
    assert_eq!(ask(&sandbox, "pragma journal_mode").unwrap(), "wal");
}

#[test]
fn only_the_same_job_may_replace_windows() {
    let sandbox =
        Sandbox::with("t.csv", "id,t,v,w\na,2026-01-01,1,5\nb,2026-01-01,2,4\nc,2026-01-02,3,3\n");
    let job = |flags: &str| sandbox.run(&format!("skyline t.csv --store d.db {flags}"));
    job("-q 'v max'").ok();
    job("-q 'v min' --time t --tumble 1d").ok();
    for other in
        ["-q 'v min'", "-q 'w min' --time t --tumble 1d", "-q 'v min' --time t --tumble 2d"]
    {
        job(other).fails(2, &["tumbling windows of another job", "--table"]);
    }
    job("-q 'v  MIN' --time t --tumble 24h --lateness 1h --let 'x = 2 * w' --select x").ok();
    assert_eq!(ask(&sandbox, "select id, x from front order by id").unwrap(), "a|10\nc|6");
}

#[test]
fn more_windows_than_wait_in_memory_are_all_stored() {
    let rows = (0..45_000).map(|n| format!("{},{n}\n", 1_767_225_600 + n));
    let sandbox = Sandbox::with("t.csv", "t,v\n".to_owned() + &rows.collect::<String>());
    sandbox
        .run("skyline t.csv -q 'v min' --time t --tumble 1s --select v --store d.db -o out.csv")
        .ok();
    assert_eq!(
        ask(&sandbox, "select count(distinct \"at\"), sum(v) from front").unwrap(),
        "45000|1012477500"
    );
}

#[test]
fn a_job_without_a_result_leaves_the_table() {
    let sandbox = Sandbox::with("empty.csv", "");
    let job = "skyline -q 'v min' --store d.db";
    let piped = |flags: &str, input: &str| {
        let mut run = sandbox.start(&format!("{job} {flags}"));
        run.send(input);
        run
    };
    piped("", "id,v\na,1\n").finish().ok();
    piped("", "id,w\nb,1\n").finish().fails(2, &["\"v\""]);
    for flags in ["--missing-columns", "--missing-columns --emit changes"] {
        let misspelt = piped(flags, "{\"id\":\"b\",\"w\":1}\n");
        wait_until("the warning", || misspelt.stderr().contains("keeps its earlier rows"));
        misspelt.finish().fails(2, &["no row has"]);
    }
    piped("", "").finish().ok().says(&["the input is empty"]);
    sandbox.run(&format!("{job} empty.csv")).ok();
    assert_eq!(ask(&sandbox, IDS).unwrap(), "a");
    piped("", "id,v\n").finish().ok();
    assert_eq!(ask(&sandbox, IDS).unwrap(), "");
}

#[test]
fn a_signal_leaves_the_outputs_of_finished_files_and_writes_those_of_a_pipe() {
    // The warning about the first bad row shows that the job has begun.
    let rows = (0..100_000).map(|n| format!("r{n},{n}\nbad,{}\n", "x".repeat(40)));
    let sandbox = Sandbox::with("t.csv", "id,v\n".to_owned() + &rows.collect::<String>());
    sandbox.write("old.csv", "id,v\nold,1\n");
    let job = "skyline -q 'v max' --on-error skip --store d.db -o out.jsonl";
    sandbox.run(&format!("{job} old.csv")).ok();
    let before = sandbox.read("out.jsonl");
    for emit in ["final", "changes"] {
        // The same file many times over, so that the job cannot end before the signal.
        let run = sandbox.start(&format!("{job} --emit {emit} -w 1 {}", "t.csv ".repeat(500)));
        wait_until("the first rows", || run.stderr().contains("skipping"));
        run.signal("TERM");
        run.wait().fails(143, &[]);
        assert_eq!(
            (ask(&sandbox, IDS).unwrap(), sandbox.read("out.jsonl")),
            ("old".to_owned(), before.clone())
        );
    }
    let mut run = sandbox.start(job);
    run.send("id,v\nnew,1\nbad,x\n");
    wait_until("the rows", || run.stderr().contains("skipping"));
    run.signal("TERM");
    run.wait().fails(143, &[]);
    assert_eq!(ask(&sandbox, IDS).unwrap(), "new");
    assert!(sandbox.read("out.jsonl").contains("new"));
}

#[test]
fn a_closed_standard_output_does_not_stop_the_table() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = sandbox.command("skyline -q 'v min' --emit changes --store d.db");
    let mut job =
        command.stdin(Stdio::piped()).stdout(writer).stderr(Stdio::null()).spawn().unwrap();
    let mut input = job.stdin.take().unwrap();
    for (row, id) in [("id,v\na,3\n", "a"), ("b,2\n", "b")] {
        input.write_all(row.as_bytes()).unwrap();
        shows(&sandbox, IDS, id);
    }
    drop(input);
    assert!(job.wait().unwrap().success());
}

#[test]
fn a_table_is_altered_under_its_views_and_indexes() {
    let sandbox = Sandbox::with("hotels.csv", HOTELS);
    sandbox.run(&format!("skyline {JOB} --select price")).ok();
    ask(&sandbox, "create view board as select min(price) from front").unwrap();
    ask(&sandbox, "create index mine on front (price)").unwrap();
    let cheapest = ask(&sandbox, "select * from board").unwrap();
    for job in
        ["skyline --select price,distance", "groups -k 2 --select Price", "skyline --select price"]
    {
        sandbox.run(&format!("{job} {JOB}")).ok();
        assert_eq!(ask(&sandbox, "select * from board").unwrap(), cheapest);
    }
    let left = "select count(distance), count(\"group\"), count(*) from front indexed by mine";
    assert_eq!(ask(&sandbox, left).unwrap(), "0|0|3");
}

#[test]
fn a_deleted_file_is_written_again_unless_it_held_windows() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("skyline -q 'v min' --store d.db");
    job.send("id,v\na,3\n");
    shows(&sandbox, IDS, "a");
    std::fs::remove_file(sandbox.path("d.db")).unwrap();
    shows(&sandbox, IDS, "a");
    job.send("b,3\n");
    job.finish().ok();
    assert_eq!(ask(&sandbox, IDS).unwrap(), "a\nb");

    let mut job =
        sandbox.start("skyline -q 'v min' --time t --tumble 1d --lateness 0 --store d.db");
    job.send("id,t,v\nc,2026-01-01,1\nd,2026-01-02,1\n");
    shows(&sandbox, IDS, "c");
    std::fs::remove_file(sandbox.path("d.db")).unwrap();
    job.finish().fails(1, &["has been deleted"]);
}

#[test]
fn other_databases_are_refused_without_their_passwords() {
    let sandbox = Sandbox::with("hotels.csv", HOTELS);
    for (store, phrase) in [
        ("x.duckdb", "DuckDB"),
        ("jdbc:postgresql://127.0.0.1:1/d?password=hunter2", "--store takes"),
        ("mysql://me:hunter2@127.0.0.1:1/d", "--store takes"),
        ("postgres://me@127.0.0.1:hunter2/d", "port"),
        ("postgres://me:hunter2@127.0.0.1:1/d?sslmod=require", "did you mean sslmode"),
        ("host=127.0.0.1 port=1 password=a hunter2=b", "unknown keyword"),
        ("host=127.0.0.1 port=1 password=hunter2 sslmode=hunter2", "verify-full"),
        ("host=127.0.0.1 port=1 sslpassword=hunter2", "does not support"),
    ] {
        let job = format!("skyline hotels.csv -q 'price min' --store '{store}'");
        assert!(!sandbox.run(&job).fails(2, &[phrase]).stderr.contains("hunter2"));
    }
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn a_resumed_job_leaves_the_windows_of_other_runs() {
    let day =
        |day: u8| format!("id,t,v\na,2026-01-0{day}T00:00:00Z,1\nb,2026-01-0{day}T00:01:00Z,1\n");
    let sandbox = Sandbox::with("1.csv", day(1));
    sandbox.write("2.csv", day(2));
    let job = "skyline -q 'v min' --time t --tumble 1m --store d.db";
    for rest in ["1.csv --checkpoint saved", "2.csv", "1.csv --checkpoint saved"] {
        sandbox.run(&format!("{job} {rest}")).ok();
    }
    assert_eq!(ask(&sandbox, "select count(*) from front").unwrap(), "4");
    sandbox
        .run(&format!("{job} 1.csv --checkpoint saved --table other"))
        .ok()
        .says(&["will lack the windows"]);
}

#[test]
fn a_table_is_ours_by_its_columns_too_and_in_any_case() {
    let sandbox = Sandbox::with("hotels.csv", HOTELS);
    for table in ["Front", "front"] {
        sandbox.run(&format!("skyline {JOB} --table {table}")).ok();
    }
    let replace = "drop table front; create table front (id); insert into front values ('mine')";
    Connection::open(sandbox.path("d.db")).unwrap().execute_batch(replace).unwrap();
    sandbox.run(&format!("skyline {JOB}")).fails(2, &["left alone"]);
    assert_eq!(ask(&sandbox, "select * from front").unwrap(), "mine");
}

#[test]
fn blank_lines_leave_the_table_and_an_empty_array_empties_it() {
    let sandbox = Sandbox::new();
    for (input, stored) in [
        ("v\n100000000000000000001\n", "100000000000000000001"),
        ("\n", "100000000000000000001"),
        ("[]", ""),
    ] {
        sandbox.write("rows", input);
        sandbox.run("skyline rows -q 'v min' --select v --store d.db").ok();
        assert_eq!(ask(&sandbox, "select v from front").unwrap(), stored, "{input:?}");
    }
}

#[test]
#[cfg(unix)]
fn a_quiet_job_gets_its_table_back_and_a_signal_ends_the_wait_for_a_lock() {
    let sandbox = Sandbox::new();
    let job = "skyline -q 'v min' --emit changes --store d.db";
    let mut run = sandbox.start(job);
    run.send("id,v\na,1\n");
    shows(&sandbox, "select id from front", "a");
    let connection = Connection::open(sandbox.path("d.db")).unwrap();
    connection.execute_batch("drop table front").unwrap();
    shows(&sandbox, "select id from front", "a");
    run.finish().ok();
    connection.execute_batch("pragma journal_mode = delete; begin exclusive").unwrap();
    let mut waiting = sandbox.start(job);
    wait_until("the warning", || waiting.stderr().contains("waiting for"));
    waiting.signal("TERM");
    wait_until("the end", || waiting.has_ended());
}
