//! Each error that gives advice about an input, and the answer that following it leads to.

use crate::support::Sandbox;

/// Asserts that the job stops, that its error holds the `advice` word for word, and that following it gives `answer`.
/// Advice that is no flag takes the place of the field in `-q`, and `FACTOR` in it is 1000.
#[track_caller]
fn follow(
    name: &str,
    content: impl AsRef<[u8]>,
    (query, flags): (&str, &str),
    advice: &str,
    answer: &str,
) -> String {
    let sandbox = Sandbox::with(name, content);
    let run = |query: &str, more: &str| {
        sandbox.run(&format!(
            "skyline {name} --to jsonl -q {} {flags} {more}",
            shlex::try_quote(query).unwrap()
        ))
    };
    let stopped = run(query, "").says(&[advice]);
    assert!(matches!(stopped.status, 1 | 2));
    let followed = match query.split_once(' ').filter(|_| !advice.starts_with("--")) {
        Some((_, direction)) => {
            run(&format!("{} {direction}", advice.replace("FACTOR", "1000")), "")
        }
        None => run(query, advice),
    };
    assert_eq!(followed.ids(), answer, "{advice}");
    stopped.stderr
}

/// A table with these values of `v`, in the rows a, b, c and so on.
fn values(values: &[&str]) -> String {
    values
        .iter()
        .zip('a'..)
        .fold("id,v\n".to_owned(), |csv, (value, id)| format!("{csv}{id},{value}\n"))
}

#[test]
fn advice_on_a_value() {
    for (cells, advice, answer, misleading) in [
        (
            &["6GB", "8GB / 12GB", "4GB"][..],
            r#"--where "not contains(v, '/') or v is missing""#,
            "a",
            "--null",
        ),
        (
            &["8GB / 12GB", "6GB"],
            r#"--where "not contains(v, '/') or v is missing""#,
            "b",
            "--null",
        ),
        (
            &["963 hp", "2488 cc", "800 hp"],
            r#"--where "not contains(v, 'cc') or v is missing""#,
            "a",
            "--null",
        ),
        (
            &["2488 cc", "963 hp", "800 hp"],
            r#"--where "not contains(v, 'cc') or v is missing""#,
            "b",
            "--null",
        ),
        (
            &["2 kg", "3 kg", "900 g"],
            r#"--where "contains(v, 'kg') or v is missing""#,
            "b",
            "--null",
        ),
        (&["2 kg", "1 kg", "3 t"], "if(contains(v, 't'), v * FACTOR, v)", "c", "--null"),
        (&["$5", "$6", "€7"], r#"--where "not contains(v, '€') or v is missing""#, "b", "--null"),
        (&["900", "2 km"], "if(contains(v, 'km'), v * FACTOR, v)", "b", "--where"),
        (&["900", "2 km"], "--as-is=units", "a", "--where"),
        (&["\"19.2,24.6\"", "20"], "split_part(v, ',', 1)", "b", "--time-format"),
        (&["$2", "Free"], "if(v = 'Free', 0, v)", "a", "--null"),
        (&["$2", "Free"], r#"--where "v != 'Free' or v is missing""#, "a", "--null"),
        (&["2", "unknown"], "--null='unknown'", "a", "if("),
        (&["2", "-"], "--null='-'", "a", "if("),
        (&["2", "-9999", "1", "9999"], "--null=9999", "a", "--where"),
        (&["2", "3", "tall"], "--on-error skip", "b", "--null"),
        (&["\"1,234\"", "900"], "--thousands", "a", "--null"),
        (&["\"1,234\"", "900"], "--decimal-comma", "b", "--null"),
        (&["\"1,5\"", "\"2,5\""], "--decimal-comma", "b", "--null"),
        (
            &["\"3,5\"", "2.5"],
            "if(contains(v, ','), concat(split_part(v, ',', 1), '.', split_part(v, ',', 2)), v) + 0",
            "a",
            "--decimal-comma",
        ),
        (&["03/04/2024", "04/03/2024"], "--time-format '%d/%m/%Y'", "a", "--null"),
        (&["03/04/2024", "04/03/2024"], "--time-format '%m/%d/%Y'", "b", "--null"),
        (&["\"[2, 1]\"", "\"[1, 9]\""], "v[0]", "a", "--null"),
    ] {
        let message = follow("in.csv", values(cells), ("v max", ""), advice, answer);
        assert!(!message.contains(misleading), "{message}");
    }
    follow(
        "in.jsonl",
        "{\"v\":{\"$numberLong\":\"7\"}}\n",
        ("v max", ""),
        "v.\"$numberLong\"",
        "1",
    );
    follow("in.csv", values(&["2", "1", ""]), ("v max", "--missing error"), "--on-error skip", "a");
}

#[test]
fn advice_on_a_row_or_a_column() {
    let stocks = "id,pe,\"yield %\"\nAIG,11,2\n,12,1.5\nALL,10,3.5\n";
    follow("in.csv", stocks, ("pe min", ""), r#"--where "id != 'ALL' or id is missing""#, "AIG");
    follow(
        "in.csv",
        stocks,
        ("pe max", "--band 3"),
        r#"--where "id != 'ALL' or id is missing""#,
        "AIG 2",
    );
    follow("in.csv", stocks, ("pe min", ""), "--as-is=totals", "ALL");
    let unlabelled = "id,\"n n\"\na,1\nb,2\n,3\n";
    let condition = r#"--where "\"n n\" != '3' or \"n n\" is missing or id is not missing""#;
    follow("in.csv", unlabelled, ("\"n n\" max", ""), condition, "b");
    follow("in.csv", "id,v\na,2\n# b,1\n", ("v min", ""), "--comment '#'", "a");
    follow("in.csv", "id,v\na,2\n# b,1\n", ("v min", ""), "--as-is=comments", "# b");
    follow("in.csv", "id,v,unit\na,950,us\nb,1.4,ms\n", ("v min", ""), "with_unit(v, unit)", "a");
    follow(
        "in.csv",
        "id,price,unit\na,3,h\nb,24,day\n",
        ("price min", ""),
        "price / with_unit(1, unit)",
        "b",
    );
    follow(
        "in.csv",
        "id,price,unit\na,3,$/h\nb,24,$/day\n",
        ("price min", ""),
        "with_unit(price, unit)",
        "b",
    );
    follow(
        "in.csv",
        values(&["2", "90"]),
        ("v max", "--probability v --threshold 0.1"),
        "--probability 'v / 100'",
        "b",
    );
    let days = "id,d,v\na,45000,1\nb,46000,2\n";
    follow(
        "in.csv",
        days,
        ("v min", "--where \"d >= '2024-01-01'\""),
        "--time-unit spreadsheet",
        "b",
    );
    follow(
        "in.csv",
        days,
        ("v min", "--time d --window 7d --emit final"),
        "--time-unit spreadsheet",
        "b",
    );
    follow(
        "in.csv",
        "id,d,v\na,2023,1\nb,2024,2\n",
        ("v min", "--where \"d >= '2024-01-01'\""),
        "--time-format '%Y'",
        "b",
    );
}

#[test]
fn advice_on_a_layout() {
    let query = ("v max", "");
    follow("in.csv", b"id,v\ncaf\xe9,1\n", query, "--encoding windows-1252", "café");
    follow("in.csv", b"i\0d\0,\0v\0\n\0a\0,\x001\0\n\0", query, "--encoding utf-16le", "a");
    follow("in.csv", "%v,id\n1,a\n", query, "--comment '%'", "a");
    follow("in.csv", "v\n1,5\n2,5\n", query, "--decimal-comma", "2");
    follow("in.jsonl", "{\"v\":1}\n// none\n", query, "--comment //", "1");
    follow("in.jsonl", "{\"v\":\n1}\n", query, "--format json", "1");
    follow("in.json", r#"{"old":[{"v":1}],"new":[{"v":2}]}"#, query, "--records 'old'", "1");
    follow("in.json", r#"{"a":{"v":1},"b":{"v":2}}"#, query, "--records '*'", "b");
    follow("in.json", r#"{"m":{"a":{"v":1}}}"#, ("v max", "--records m"), "--records 'm.*'", "a");
    let page = "# A\n|id|v|\n|-|-|\n|a|1|\n\n# B\n|id|v|\n|-|-|\n|b|2|\n";
    follow("in.md", page, query, "--sheet 1", "a");
    follow("in.md", page, query, "--sheet '*'", "b");
    let event = r#"{"op":"c","before":null,"after":{"v":1},"source":{"connector":"mysql"}}"#;
    follow("in.jsonl", event, ("after.v max", ""), "--format jsonl", "1");
}

#[test]
fn a_file_beside_the_input_gets_no_advice_that_would_not_reach_it() {
    let sandbox = Sandbox::with("in.csv", "id,v\na,1\n");
    for (flags, name, content) in [
        ("-q 't.w min' --lookup 't.csv on id'", "t.csv", &b"id,w\ncaf\xe9,1\n"[..]),
        ("-q 't.w min' --lookup 't.csv on id'", "t.csv", b"%id,w\na,1\n"),
        ("-q 't.w min' --lookup 't.jsonl on id'", "t.jsonl", b"// ours\n{\"id\":\"a\",\"w\":1}\n"),
        ("--queries q.csv", "q.csv", b"name,query\nzo\xe9,v min\n"),
    ] {
        sandbox.write(name, content);
        let stderr = sandbox
            .run(&format!("skyline in.csv {flags}"))
            .says(&[name, "save this file as plain CSV"])
            .stderr;
        assert!(!stderr.contains("--"), "{stderr}");
    }
}

#[test]
fn advice_on_a_bare_number_keeps_every_unit() {
    for (cells, letters) in
        [(["90ms", "2", "5s", "1ms"], "smhdw:"), (["90MB", "2", "5GB", "1kB"], "bkmgt")]
    {
        let tests =
            Vec::from_iter(letters.chars().map(|letter| format!("contains(lower(v), '{letter}')")));
        let test = tests.join(" or ");
        follow(
            "t.csv",
            values(&cells),
            ("v max", ""),
            &format!("--where \"{test} or v is missing\""),
            "c",
        );
        let scaled = if letters.starts_with('s') { "b" } else { "c" };
        follow(
            "t.csv",
            values(&cells),
            ("v max", ""),
            &format!("if({test}, v, v * FACTOR)"),
            scaled,
        );
    }
}

#[test]
fn a_label_may_stand_in_a_later_column_and_numbers_alone_prove_nothing() {
    let sums = "g,id,a,b\nA,x,11,25\nA,y,32,41\nA,Subtotal,43,66\nB,z,27,20\nB,w,5,7\nB,Subtotal,32,27\n,Grand Total,75,93\n";
    assert_eq!(Sandbox::with("t.csv", sums).run("skyline t.csv -q 'a max' --to jsonl").ids(), "y");
    let named = "id,a,b\nx,11,25\ny,32,41\nTotal (2 items),43,66\n";
    assert_eq!(Sandbox::with("t.csv", named).run("skyline t.csv -q 'a max' --to jsonl").ids(), "y");
    follow("t.csv", "a,b\n10,21\n33,95\n47,12\n90,128\n", ("a max", ""), "--as-is=totals", "4");
    let sandbox = Sandbox::with("old.csv", "v,w\nNA,1\n");
    sandbox.write("new.csv", "v,w\n6,1\n");
    sandbox.run("compare old.csv new.csv -q 'v min'").fails(1, &["no row with a value"]);
}

#[test]
fn advice_to_change_a_job_says_what_to_do_with_its_checkpoint() {
    let sandbox = Sandbox::with("t.csv", values(&["963 hp", "800 hp"]));
    let job = "skyline t.csv -q 'v max' --to jsonl --checkpoint saved";
    assert_eq!(sandbox.run(job).ids(), "a");
    sandbox.append("t.csv", "c,2488 cc\nd,990 hp\n");
    let condition = r#"--where "not contains(v, 'cc') or v is missing""#;
    sandbox
        .run(job)
        .fails(1, &[condition, "add --rebuild, or start from the beginning by deleting saved"]);
    std::fs::remove_dir_all(sandbox.path("saved")).unwrap();
    assert_eq!(sandbox.run(&format!("{job} {condition}")).ids(), "d");
}
