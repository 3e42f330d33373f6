//! `--store` in SQLite.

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
    let sandbox = Sandbox::with("hotels.csv", HOTELS);
    for (job, columns, first) in [
        ("skyline", "id,n,row", r#"p1|1|{"id":"p1","distance":"4","price":"400"}"#),
        (
            "skyline --select 'price, price / 800, id' --by 'distance > 0'",
            "key,id,n,price,price / 800,row.id",
            "true|p1|1|400|0.5|p1",
        ),
        ("layers --select price --top 4", "id,n,layer,price", "p1|1|1|400"),
        ("groups -k 2 --best 1 --select price", "group,id,n,score,price", "1|p6|6|8|260"),
        ("groups -k 2 --count", "count", "6"),
    ] {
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
    let mut job = sandbox.start("skyline -q 'v min' --store d.db");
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
    other.execute_batch("drop table front; commit").unwrap();
    shows("c");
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
