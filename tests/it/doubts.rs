//! Each check that doubts an input, beside the look-alike that it lets through.

use jiff::{SignedDuration, Timestamp};

use crate::support::{Sandbox, refused, skyline, wait_until};

/// The same at every block size.
#[track_caller]
pub fn front(csv: &str, flags: &str) -> String {
    let ids = skyline("in.csv", csv, flags);
    assert_eq!(skyline("in.csv", csv, &format!("{flags} -w 3 --block-size 1")), ids);
    ids
}

#[track_caller]
pub fn doubted(csv: &str, flags: &str, status: i32, phrases: &[&str]) {
    refused("in.csv", csv, flags, status, phrases);
    refused("in.csv", csv, &format!("{flags} -w 3 --block-size 1"), status, phrases);
}

pub fn from_now(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

const UNSORTED: &str =
    "id,t,v\na,2026-01-01T10:00Z,5\nb,2026-01-03T10:00Z,4\nc,2026-01-01T11:00Z,1\n";

#[test]
fn a_finished_file_is_complete_in_any_order() {
    let (sandbox, job) = (Sandbox::with("in.csv", UNSORTED), "skyline -q 'v min' --time t");
    for window in
        ["--tumble 1d", "--window 1h", "--window 1h --speed 1e9", "--window 3d --emit final"]
    {
        let output = sandbox.run(&format!("{job} in.csv {window}")).ok();
        assert_eq!(output.stderr, "3 rows read\n");
        assert_eq!(
            output.stdout,
            sandbox.run(&format!("{job} in.csv {window} --lateness all")).stdout
        );
    }
    assert_eq!(sandbox.run(&format!("{job} in.csv --tumble 1d --lateness 0")).ids(), "a b");
    let file = std::fs::File::open(sandbox.path("in.csv")).unwrap();
    let redirected = sandbox.command(&format!("{job} --tumble 1d")).stdin(file).output().unwrap();
    assert!(String::from_utf8_lossy(&redirected.stdout).contains(r#""id":"c""#));
}

#[test]
fn a_live_row_behind_its_written_window_is_a_bad_row() {
    let sandbox = Sandbox::new();
    let piped = |flags: &str| {
        let mut job = sandbox.start(&format!("skyline -q 'v min' --time t {flags}"));
        job.send(UNSORTED);
        job.finish()
    };
    piped("--tumble 1d").fails(1, &["line 4", "has been written", "--lateness 47h", "--late FILE"]);
    assert_eq!(piped("--tumble 1d --lateness 47h").ids(), "c b");
    assert_eq!(piped("--tumble 1d --late late.csv").ids(), "a b");
    assert_eq!(piped("--tumble 1d --where 'v > 1'").ids(), "a b");
    assert_eq!(piped("--tumble 1d --on-error skip").says(&["1 too late"]).ids(), "a b");
    piped("--window 1h").ok().says(&["1 late"]);

    // A resumed job keeps its lateness.
    let job = "skyline in.csv -q 'v min' --time t --tumble 1d --checkpoint saved -o out.jsonl";
    sandbox.write("in.csv", UNSORTED);
    sandbox.run(job).ok();
    sandbox.append("in.csv", "d,2026-01-02T10:00Z,2\ne,2025-12-31T10:00Z,0\n");
    sandbox.run(job).fails(1, &["line 6", "has been written"]);
    sandbox.run(&format!("{job} --late late.csv")).ok().says(&["5 rows read"]);
}

#[test]
fn a_time_far_ahead_of_the_clock_is_a_bad_row_but_not_a_gap_or_a_forecast() {
    let (rows, flags) = (
        |a, b| format!("id,t,v\na,{a},1\nb,{b},2\n"),
        "-q 'v min' --time t --window 10m --emit final",
    );
    let wild = rows(from_now(0), from_now(86_400 * 400));
    doubted(&wild, flags, 1, &["line 3", "machine's clock", "--max-lead 401d"]);
    assert_eq!(front(&wild, &format!("{flags} --max-lead 401d")), "b");
    assert_eq!(front(&wild, &format!("{flags} --on-error skip")), "a");
    assert_eq!(front(&rows(from_now(-86_400 * 3650), from_now(0)), flags), "b");
    assert_eq!(front(&rows(from_now(3600), from_now(86_400)), flags), "b");
    assert_eq!(
        front(&rows(from_now(0), from_now(290)), "-q 'v min' --time t --window 1s --emit final"),
        "b"
    );
}

#[test]
fn in_silence_the_watermark_follows_the_clock_if_the_rows_did() {
    let sandbox = Sandbox::new();
    let start = |flags: &str, time: Timestamp| {
        let mut job = sandbox.start(&format!("skyline -q 'v min' --time t {flags}"));
        job.send(&format!("id,t,v\na,{time},1\n"));
        job
    };
    let (old, patient) = (start("--window 1s", from_now(-3600)), start("--tumble 1s", from_now(0)));
    start("--window 1s", from_now(-20)).await_output(r#""why":"expired""#);
    start("--tumble 1s --idle-timeout 200ms", from_now(0)).await_output(r#""id":"a""#);
    assert_eq!((old.stdout(), patient.stdout()), Default::default());

    // So it does after a resume.
    sandbox.write("in.csv", format!("id,t,v\na,{},1\n", from_now(0)));
    let job =
        "skyline in.csv --follow -q 'v min' --time t --window 3s --checkpoint saved -o out.jsonl";
    let first = sandbox.start(job);
    wait_until("the entry", || sandbox.read("out.jsonl").contains("arrived"));
    first.signal("TERM");
    first.wait();
    let _second = sandbox.start(job);
    wait_until("the exit", || sandbox.read("out.jsonl").contains("expired"));
}

#[test]
fn tumbling_windows_follow_the_clock_of_the_zone() {
    let bounds = |times: &[&str], flags: &str| {
        let rows: String = times.iter().map(|time| format!("{time},1\n")).collect();
        let output = Sandbox::with("in.csv", format!("t,v\n{rows}"))
            .run(&format!("skyline in.csv -q 'v min' --time t {flags}"));
        output.brief(&["from", "at"]).replace("2026-", "").replace(":00Z", "")
    };
    assert_eq!(
        bounds(&["2026-01-02 09:10"], "--tumble 1h --time-zone Asia/Kolkata"),
        "01-02T03:30 01-02T04:30"
    );
    assert_eq!(bounds(&["2026-01-02"], "--tumble 1w"), "2025-12-29T00:00 01-05T00:00");
    assert_eq!(bounds(&["2026-01-02"], "--tumble 7d"), "01-01T00:00 01-08T00:00");
    let (autumn, rome) =
        (["2026-10-25T00:30Z", "2026-10-25T01:30Z"], "--time-zone Europe/Rome --tumble");
    assert_eq!(
        bounds(&autumn, &format!("{rome} 1h")),
        "10-25T00:00 10-25T01:00, 10-25T01:00 10-25T02:00"
    );
    assert_eq!(
        bounds(&autumn, &format!("{rome} 6h")),
        "10-24T22:00 10-25T05:00, 10-24T22:00 10-25T05:00"
    );
    assert_eq!(bounds(&["2026-03-29T01:30Z"], &format!("{rome} 6h")), "03-28T23:00 03-29T04:00");
}

#[test]
fn digits_are_dates_or_an_error_where_they_are_no_seconds() {
    let from = |times: [&str; 2], flags: &str| {
        let sandbox = Sandbox::with("in.csv", format!("t,v\n{},1\n{},2\n", times[0], times[1]));
        sandbox.run(&format!("skyline in.csv -q 'v min' --time t --tumble 1d {flags}"))
    };
    let days = |times, flags| from(times, flags).brief(&["from"]).replace("T00:00:00Z", "");
    assert_eq!(days(["20260102", "20260103"], ""), "2026-01-02, 2026-01-03");
    assert_eq!(days(["20260102030405", "20260103030405"], ""), "2026-01-02, 2026-01-03");
    assert_eq!(days(["20259999", "20260103"], ""), "1970-08-23");
    assert_eq!(days(["20260102", "20260103"], "--time-unit s"), "1970-08-23");
    assert_eq!(days(["0", "2024"], ""), "1970-01-01");
    for times in [["2023", "2024"], ["45000", "45001.5"]] {
        from(times, "").fails(2, &["--time-format '%Y'", "--time-unit spreadsheet"]);
    }
    assert_eq!(days(["2023", "2024"], "--time-format %Y"), "2023-01-01, 2024-01-01");
    assert_eq!(days(["202301", "202302"], "--time-format %Y%m"), "2023-01-01, 2023-02-01");
    assert_eq!(days(["45000", "45001.5"], "--time-unit spreadsheet"), "2023-03-15, 2023-03-16");
}

#[test]
fn a_time_is_not_compared_with_a_small_number() {
    let csv = "id,d,v\na,2023-05-01,1\nb,2024-05-01,2\n";
    for flags in
        ["--where 'd >= 2024'", "--where 'd >= 2024' --on-error skip", "--where '20240101 < d'"]
    {
        doubted(csv, &format!("-q 'v min' {flags}"), 2, &["d >= '2024-01-01'"]);
    }
    doubted(csv, "--per id -q 'sum(v) min' --having 'max(d) >= 2024'", 2, &["is a time"]);
    assert_eq!(front(csv, "-q 'v min' --where \"d >= '2024-01-01'\""), "b");
    assert_eq!(front(csv, "-q 'v min' --where 'd >= 1704067200'"), "b");
}

#[test]
fn a_tweet_that_is_delivered_again_takes_no_part() {
    let tweet = |id: u32, likes: u32| {
        format!("{{\"id_str\":\"{id}\",\"text\":\"\",\"favorite_count\":{likes}}}\n")
    };
    let (first, others) =
        (tweet(1, 99999), |count: u32| (2..count + 2).map(|id| tweet(id, 1)).collect::<String>());
    let numbers = |text: String, flags: &str| {
        let job = format!("skyline in.jsonl -q 'likes max' --to jsonl --block-size 999 {flags}");
        Sandbox::with("in.jsonl", text).run(&job)
    };
    let output = numbers(format!("{first}{}{first}{}", others(999), tweet(0, 99999)), "");
    assert_eq!(output.says(&["1,002 rows read, 1 repeated"]).brief(&["n"]), "1, 1002");
    assert_eq!(numbers(format!("{first}{}{first}", others(1000)), "").brief(&["n"]), "1, 1002");
    assert_eq!(numbers(first.repeat(2), "--as-is").brief(&["n"]), "1, 2");
    let updated = format!("{first}{}{first}", tweet(1, 5));
    assert_eq!(numbers(updated, "--latest-by id --time favorite_count --as-is").brief(&["n"]), "3");
    assert_eq!(skyline("in.jsonl", "{\"v\":1}\n{\"v\":1}\n", "-q 'v min'"), "1 2");

    let (sandbox, job) =
        (Sandbox::with("in.jsonl", &first), "skyline in.jsonl -q 'likes max' --checkpoint saved");
    sandbox.run(job).ok();
    sandbox.append("in.jsonl", &first);
    assert_eq!(sandbox.run(job).ok().stdout, first);
}

#[test]
fn bare_numbers_beside_a_unit_are_two_units_but_for_money() {
    let csv = |a: &str, b: &str| format!("id,v\na,{a}\nb,{b}\n");
    for (a, b) in [("900m", "2"), ("85%", "0.9"), ("7", "9O"), ("640 B", "2")] {
        doubted(&csv(a, b), "-q 'v max'", 1, &["line 3", "bare number", "--as-is"]);
        front(&csv(a, b), "-q 'v max' --as-is");
    }
    assert_eq!(front(&csv("900m", "2"), "-q \"if(contains(v, 'm'), v * 0.001, v) max\""), "b");
    for (a, b) in [("$5", "7"), ("5 EUR", "7"), ("0", "7%"), ("900", "1.2k"), ("59.3", "1:02.1")] {
        assert_eq!(front(&csv(a, b), "-q 'v max'"), "b");
    }
}

#[test]
fn a_column_of_units_that_differ_is_converted_or_an_error() {
    let csv = "id,suite,iterations,real_time,time_unit\na,x,5,900,ns\nb,y,9,2,us\nc,x,1,0.9,us\n";
    doubted(csv, "-q 'real_time min'", 1, &["time_unit", "with_unit(real_time, time_unit)"]);
    assert_eq!(front(csv, "-q 'with_unit(real_time, time_unit) min'"), "a c");
    assert_eq!(front(csv, "-q 'real_time min' --as-is"), "c");
    assert_eq!(front(csv, "-q 'iterations max'"), "b");
    assert_eq!(front(csv, "-q 'real_time min' --by time_unit"), "a c");
    assert_eq!(front(csv, "-q 'real_time min' --by suite --where \"id != 'c'\""), "a b");
    let rates = "id,Score,Unit\na,5,ops/ms\nb,900,ops/s\n";
    doubted(rates, "-q 'Score max'", 1, &["with_unit(Score, Unit)"]);
    assert_eq!(front(rates, "-q 'with_unit(Score, Unit) max'"), "a");
    let jmh = r#"[{"m":{"score":1,"scoreUnit":"GB"}},{"m":{"score":9,"scoreUnit":"MB"}}]"#;
    refused("in.json", jmh, "-q 'm.score max'", 1, &["with_unit(m.score, m.scoreUnit)"]);
    // A column speaks for the field that it names, and a bare one for the number next to it.
    let spaced = "id,v,business_unit,score,error,unit,rating\na,1,ms,1,0,ms,1\nb,2,s,2,0,s,2\n";
    assert_eq!(front(spaced, "-q 'v max, rating max'"), "b");
    doubted(spaced, "-q 'score max'", 1, &["with_unit(score, unit)"]);
    doubted("id,unit,v\na,ms,900\nb,s,2\n", "-q 'v max'", 1, &["with_unit(v, unit)"]);
    for units in [["ms", "ms"], ["s", "sec"], ["kg", "piece"], ["ms", "MB"]] {
        assert_eq!(
            front(&format!("id,v,Unit\na,1,{}\nb,2,{}\n", units[0], units[1]), "-q 'v max'"),
            "b"
        );
    }
}

#[test]
fn na_is_text_where_text_is_wanted() {
    let sandbox =
        Sandbox::with("in.csv", "id,country,home,v\na,NA,NA,NA\nb,DE,NA,2\nc,,FR,3\nd,NA,DE,4\n");
    let run = |flags: &str| sandbox.run(&format!("skyline in.csv --to jsonl {flags}"));
    assert_eq!(run("-q 'v min' --by country").brief(&["key", "id"]), "DE b, null c, NA d");
    assert_eq!(run("--per country -q 'count() max, count(v) max'").ids(), "NA");
    assert_eq!(run("-q 'v max' --latest-by home --by id").ids(), "b c d");
    for (condition, ids) in [
        ("country = 'NA'", "a d"),
        ("country != 'DE'", "a d"),
        ("country = home", "a"),
        ("country is missing", "a c d"),
        ("coalesce(country, 'x') = 'x'", "a c d"),
        ("v != 2", "c d"),
    ] {
        assert_eq!(
            run(&format!("-q 'v min' --by id --where \"{condition}\"")).ids(),
            ids,
            "{condition}"
        );
    }
    let selected = run("-q 'id in (a)' --select country,v").stdout;
    assert!(selected.contains(r#"{"country":"NA","v":null}"#), "{selected}");
    assert!(
        run("--per id -q 'sum(v) max' --select 'last(country)'")
            .stdout
            .contains(r#""last(country)":"NA""#)
    );
    assert_eq!(run("-q 'v min' --by country --null NA").brief(&["key", "id"]), "DE b, null c");
    let lists = "{\"id\":\"a\",\"v\":1,\"in\":[\"NA\",null]}\n";
    let output = Sandbox::with("in.jsonl", lists)
        .run("skyline in.jsonl -q 'v min' --by 'each(\"in\")' --to jsonl");
    assert_eq!(output.brief(&["key"]), "NA");
}

#[test]
fn a_point_among_semicolons_may_group_thousands() {
    let csv = "id;v\na;1.234\nb;900\n";
    doubted(csv, "-q 'v max'", 1, &["--decimal-comma for 1234", "--thousands for 1.234"]);
    assert_eq!(front(csv, "-q 'v max' --decimal-comma"), "a");
    assert_eq!(front(csv, "-q 'v max' --thousands"), "b");
    assert_eq!(front(&format!("{csv}c;2.5\n"), "-q 'v max'"), "b");
    assert_eq!(front(&csv.replace(';', ","), "-q 'v max'"), "b");
    doubted(
        "id;v\na;1,234\n",
        "-q 'v max'",
        1,
        &["--decimal-comma for 1.234", "--thousands for 1234"],
    );
}

#[test]
fn text_or_a_date_among_numbers_is_a_bad_row() {
    doubted(
        "id,v\na,1.1\nb,2024-01-02\nc,1.3\n",
        "-q 'v max'",
        1,
        &["line 3", "a date among numbers"],
    );
    doubted(
        "id,v\na,2024-01-02\nb,45000\nc,2024-01-03\n",
        "-q 'v max'",
        1,
        &["line 3", "among times"],
    );
    let sizes = "id,size,cap\na,5,3\nb,big,3\nc,1,3\n";
    doubted(sizes, "-q 'cap min' --where 'size > cap'", 1, &["line 3", "\"big\""]);
    assert_eq!(
        front("id,x,y,v\na,pear,apple,1\nb,fig,kiwi,0\n", "-q 'v min' --where 'x > y'"),
        "a"
    );
    doubted("id,price\nx,Free\ny,5\n", "-q 'price min'", 1, &["line 2", "Free"]);
    for units in [",EUR,", ",[each],", "name,money,weight", "# ,a piece,"] {
        assert_eq!(front(&format!("id,price,w\n{units}\ny,5,1\n"), "-q 'price min'"), "y");
    }
    let sandbox = Sandbox::with("a.csv", "v\n1\n");
    sandbox.write("b.csv", "v\n2024-01-02\n");
    sandbox.run("skyline a.csv b.csv -q 'v max'").fails(1, &["mixes numbers with 1 time"]);
}

#[test]
fn a_misspelt_field_ends_a_live_job_at_once() {
    let (sandbox, line) = (Sandbox::new(), "{\"id\":\"a\",\"temp\":1,\"v\":2}\n");
    let mut job = sandbox.start("skyline -q 'tmep max' --emit changes");
    job.send(line);
    assert_eq!(
        job.wait().fails(2, &["\"tmep\"", "did you mean \"temp\"", "--missing-columns"]).stdout,
        ""
    );
    for flags in ["-q 'tmep max' --missing-columns", "-q 'tmep max, temp max'", "-q 'humidity max'"]
    {
        let mut job = sandbox.start(&format!("skyline {flags} --emit changes"));
        job.send(line);
        job.await_output("arrived");
    }
    // Names that differ only in digits are two fields.
    let mut job = sandbox.start("skyline -q 'co2 max' --to jsonl");
    job.send("{\"co\":1}\n{\"co2\":400}\n");
    assert_eq!(job.finish().ids(), "2");
}

#[test]
fn a_cut_document_and_a_row_in_another_encoding_are_bad_data() {
    for cut in [r#"[{"v":2},{"v":1"#, r#"[{"v":2},"#, r#"{"rows":[{"v":2}]"#] {
        let records = if cut.starts_with('{') { "--records rows" } else { "" };
        refused("in.json", cut, &format!("-q 'v min' --on-error skip {records}"), 1, &["cut off"]);
    }
    for row in [&b"v,id\n1,caf\xe9\n"[..], b"v,id\n1,caf\xe9"] {
        refused("in.csv", row, "-q 'v min'", 1, &["line 2", "--encoding windows-1252"]);
        assert_eq!(skyline("in.csv", row, "-q 'v min' --encoding windows-1252"), "café");
        refused("in.csv", row, "-q 'v min' --encoding shift_jis", 1, &["not in the encoding"]);
    }
}

#[test]
fn advice_fits_the_value() {
    let said = |name: &str, content: &[u8], flags: &str, advice: &str, misleading: &str| {
        let output = Sandbox::with(name, content)
            .run(&format!("skyline {name} {flags}"))
            .fails(1, &[advice]);
        assert!(!output.stderr.contains(misleading), "{}", output.stderr);
    };
    let mongo = br#"{"v":{"$numberLong":"7"},"t":[5]}"#;
    said("in.jsonl", mongo, "-q 'v max'", r#"v."$numberLong""#, "--null");
    said("in.jsonl", mongo, "-q 't[0] max' --time t --window 1s", "t[0]", "--time-format");
    assert_eq!(
        skyline("in.jsonl", mongo, "-q 'v.\"$numberLong\" max' --time t[0] --window 1s"),
        "1"
    );
    said(
        "in.txt",
        "a 1 ± 2\n".as_bytes(),
        "-q 'e min' --columns id,v,e,x",
        "between a value and its error",
        "--null",
    );
    said(
        "in.bin",
        b"\x00\x01\x02\xff\xfe\x03\n\x00\x00\x07\n",
        "-q 'v min'",
        "binary data",
        "--encoding",
    );
}

#[test]
fn content_without_a_row_is_an_error_and_no_content_is_none() {
    for (name, content, flags) in [
        ("in.csv", "id,v\n#1,tall\n#2,short\n", ""),
        ("in.jsonl", "{\"id\":\"a\",\"v\":", ""),
        ("in.jsonl", "{\"delete\":{\"status\":{\"id\":1}}}\n", "--format tweets"),
    ] {
        refused(name, content, &format!("-q 'v min' {flags}"), 1, &["no row could be read"]);
    }
    for (content, flags) in [("", ""), ("id,v\n", ""), ("id,v\n# none\n", "--comment '#'")] {
        assert_eq!(skyline("in.csv", content, &format!("-q 'v min' {flags}")), "");
    }
}

#[test]
fn compare_judges_both_inputs_together_and_passes_on_nothing_less() {
    let gate = |old: &str, new: &str, flags: &str| {
        let sandbox = Sandbox::with("old", old);
        sandbox.write("new", new);
        sandbox.run(&format!("compare old new {flags}"))
    };
    let (old, new) = ("value,unit\n950,us\n", "value,unit\n1.4,ms\n");
    gate(old, new, "-q 'value min' -w 3").fails(1, &["with_unit(value, unit)"]);
    gate(old, new, "-q 'with_unit(value, unit) min'").fails(4, &[]);
    gate("v\n0.9\n", "v\n45%\n", "-q 'v max'").fails(1, &["bare number"]);
    gate("v\n3\n", "v\n-9999\n", "-q 'v min'").fails(1, &["new, line 2", "--null=-9999"]);
    gate("v\n9999\n100\n", "v\n9999\n9000\n", "-q 'v max'").ok();
    gate("k,v\n7,1\n", "k,v\n7.0,1\n", "-q 'v min' --by k").ok();
    for new in ["v\n1\n", "v\n"] {
        gate("v\n", new, "-q 'v min'").fails(1, &["old input has no row"]);
    }
}

#[test]
fn booleans_cannot_be_bettered_and_large_numbers_keep_their_spread() {
    let sandbox = Sandbox::with("in.csv", "id,p,ssd\na,1,True\nb,2,True\n");
    let why = sandbox.run("why b in.csv -q 'p min, ssd max' --to table").ok().stdout;
    assert!(why.ends_with("front:\n  p at most 1 (now 2)\n"), "{why}");
    sandbox.write("in.csv", "s,v\na,1700000000000000001\na,1700000000000000101\n");
    for flags in ["", "--window-rows 5 --emit final", "--latest-by v"] {
        let output =
            sandbox.run(&format!("skyline in.csv --per s -q 'stddev(v) max' {flags}")).ok();
        assert!(output.stdout.contains("70.71067811865"), "{}", output.stdout);
    }
}
