//! Each kind of preference, conditions and missing values.

use crate::support::{Sandbox, refused, skyline};

/// The layer of each value of one column, in input order.
fn ranks(values: &[&str], preference: &str) -> Vec<u64> {
    let rows: String = values.iter().map(|value| format!("{value},0\n")).collect();
    let mut lines = Sandbox::with("t.csv", format!("v,w\n{rows}"))
        .run(&format!("layers t.csv -q \"v {preference}\""))
        .ok()
        .lines();
    lines.sort_by_key(|line| line["n"].as_u64());
    lines.iter().map(|line| line["layer"].as_u64().unwrap()).collect()
}

#[test]
fn classes_are_exact_in_decimal() {
    assert_eq!(
        ranks(&["0.3", "0.39", "0.29", "-0.01", "0", "3e-1"], "MAX step 0.1"),
        [1, 1, 2, 4, 3, 1]
    );
    assert_eq!(
        ranks(&["0.2", "0.4", "0.3", "inf", "", "0.40000000000000000001"], "around 0.3"),
        [2, 2, 1, 4, 5, 3]
    );
    assert_eq!(ranks(&["40", "60", "39.5", "60.5", "-1"], "between 40 and 60"), [1, 1, 2, 2, 3]);
    assert_eq!(
        ranks(&["99", "100", "999.9", "1000", "NA"], "max buckets(100, 1000)"),
        [3, 2, 2, 1, 4]
    );
    assert_eq!(ranks(&["-2", "2.0", "", "0"], "max -2..2"), [3, 1, 4, 2]);
    assert_eq!(ranks(&["9007199254740993", "9007199254740992"], "around 9007199254740993"), [1, 2]);
}

#[test]
fn lists_dates_and_booleans() {
    assert_eq!(
        ranks(&["#A", "b", "C", "x", "", "d", "É"], "in (a, b|'c', others, d, é)"),
        [1, 2, 2, 3, 3, 4, 5]
    );
    assert_eq!(
        ranks(
            &["2024-01-02", "2024-01-01T23:00:00-02:00", "Mon Jan 01 00:00:00 +0000 2024"],
            "max"
        ),
        [2, 1, 3]
    );
    assert_eq!(ranks(&["2", "1.0", "3"], "in (1, 2.0)"), [2, 1, 3]);
    assert_eq!(skyline("t.csv", "d\n15032024\n01042024\n", "-q 'd max' --time-format %d%m%Y"), "2");
    assert_eq!(ranks(&["TRUE", "false"], "max"), [1, 2]);
    assert_eq!(
        skyline(
            "t.jsonl",
            "{\"t\":[\"x\",\"b\"]}\n{\"t\":[]}\n{\"t\":\"c\"}\n",
            "-q 't in (a, b, c)'"
        ),
        "1"
    );
}

#[test]
fn then_binds_tighter_than_the_comma() {
    let table = "a,b,c\n1,1,9\n1,2,1\n2,0,9\n";
    assert_eq!(skyline("t.csv", table, "-q 'a min then b min, c min'"), "1 2");
    assert_eq!(skyline("t.csv", table, "-q 'c min then (a min, b min)'"), "2");
}

#[test]
fn conditions_treat_missing_as_unknown() {
    let table = "v,n,s,d\n1,5,it's,2024-01-01\n1,,b,2024-06-01\n1,10,,2025-01-01\n";
    let cases = [
        ("n < 7", "1"),
        ("not n < 7", "3"),
        ("n != 5 or s = 'b'", "2 3"),
        ("n is missing", "2"),
        ("s is not missing and not (n in (5, 6))", ""),
        ("s in ('it''s', 'c')", "1"),
        ("d >= '2024-06-01T00:00:00Z'", "2 3"),
        ("n > v", "1 3"),
        ("n < '10'", "1"),
    ];
    cases.into_iter().for_each(|(condition, rows)| {
        assert_eq!(
            skyline("t.csv", table, &format!("-q 'v min' --where \"{condition}\"")),
            rows,
            "{condition}"
        )
    });
    refused("t.csv", table, "-q 'v min' --where 's = b'", 2, &["single quotes: 'b'"]);
    refused("t.csv", table, "-q 'v min' --where \"d > '02/03/2024'\"", 2, &["--time-format"]);
    refused("t.csv", table, "-q 'v min' --where 's > 1'", 1, &["line 2", "\"s\"", "not a number"]);
}

#[test]
fn missing_values() {
    let table = "a,b\n-200.0,0\n5,5\n?,1\n";
    assert_eq!(skyline("t.csv", table, "-q 'a min, b min' --null -200 --null '?'"), "1 2");
    assert_eq!(
        skyline("t.csv", table, "-q 'a min, b min' --null -200 --null '?' --missing skip"),
        "2"
    );
    refused(
        "t.csv",
        table,
        "-q 'a min' --null -200 --missing error",
        1,
        &["line 2", "--missing error"],
    );
    refused(
        "t.csv",
        table,
        "-q 'a min'",
        1,
        &["t.csv, line 4", "\"a\"", "\"?\"", "--null", "--null='?'"],
    );
    refused("t.csv", table, "-q 'b min 0..4'", 1, &["line 3", "\"5\"", "0..4"]);
}

#[test]
fn a_bad_query_gets_a_caret() {
    refused(
        "t.csv",
        "a\n",
        "-q 'a min, b mx'",
        2,
        &["1 | a min, b mx\n  |          ^^ expected min"],
    );
    let deep = "(".repeat(40);
    let wide = vec!["a min"; 65].join(",");
    let cases = [
        ("a min 3..1", "lower end"),
        ("a min step 0", "above zero"),
        ("a in (x, X)", "already"),
        ("a min buckets(2, 1)", "greater"),
        ("“a” min", "curly"),
        (&deep, "deep"),
        (&wide, "at most 64"),
    ];
    cases.into_iter().for_each(|(query, phrase)| {
        refused("t.csv", "a\n", &format!("-q '{query}'"), 2, &[phrase, "^"])
    });
}

#[test]
fn useless_preferences_are_warned_of() {
    let sandbox = Sandbox::with("t.csv", "a,b\n".to_owned() + &"0,\n".repeat(20));
    sandbox.run("skyline t.csv -q 'a max, b max'").ok().says(&[
        "\"a\" is constant",
        "\"b\" is missing in 20 of 20 rows",
        "20 rows read, 20 missing a value",
    ]);
}

#[test]
fn around_tells_apart_distances_that_floats_cannot() {
    let far = "x,0.9\n".repeat(200);
    let rows = format!(
        "id,v\n{far}a,0.30000000000000000002\nb,0.29999999999999999999\nc,0.30000000000000000001\n{far}"
    );
    let sandbox = Sandbox::with("in.csv", rows);
    assert_eq!(sandbox.run("skyline in.csv -q 'v around 0.3' --to jsonl").ids(), "b c");
}
