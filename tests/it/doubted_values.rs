//! Totals and sentinels: what is left out, what stops a job, and what is a row like any other.

use serde_json::json;

use crate::doubts::{doubted, front};
use crate::support::{Output, Sandbox, skyline, wait_until};

const ROWS: &str = "id,n,price\na,10,1.5\nb,20,2.5\nc,30,2.0\n";

#[test]
fn a_total_is_left_out_on_proof() {
    for total in ["GRAND TOTAL:,60,6.0", "Sum,60,6", ",60,6.0"] {
        assert_eq!(front(&format!("{ROWS}{total}\n\n"), "-q 'n max'"), "c", "{total}");
        assert_eq!(front(&format!("{ROWS}{total}"), "-q 'n max' --id n --as-is=totals"), "60");
    }
    assert_eq!(front(&format!("{ROWS}Average,20,2.0\n"), "-q 'n around 20'"), "b");
    // One sum over five rows is proof, whatever the query compares.
    assert_eq!(front(&format!("{ROWS}d,1,1\ne,1,1\nTOTAL,62,9.9\n"), "-q 'price max'"), "b");
    assert_eq!(front("id,x,y\na,33%,1\nb,33%,2\nc,33%,3\nTotal,100%,6\n", "-q 'x max'"), "a b c");
    let parts =
        "id,n,m\na,1,1\nb,2,1\nSubtotal,3,2\nc,9,1\nd,4,2\nSubtotal,13,3\nTotal,16,5\nf,9,1\n";
    let (sandbox, job) = (Sandbox::with("in.csv", parts), "skyline -q 'n max' --to jsonl");
    let output = sandbox.run(&format!("{job} in.csv")).says(&["5 rows read, 3 totals passed over"]);
    assert_eq!(output.brief(&["id", "n"]), "c 3, f 5");
    let mut piped = sandbox.start(job);
    piped.send(parts);
    assert_eq!(piped.finish().ids(), "c f");
    assert_eq!(
        skyline(
            "in.md",
            "|id|n|m|\n|-|-|-|\n|a|1|1|\n|b|2|1|\n|**Total**|**3**|2|\n",
            "-q 'n max'"
        ),
        "b"
    );
}

#[test]
fn a_possible_total_stops_only_a_job_whose_answer_it_affects() {
    let stocks = "id,pe,yield\nAIG,11,2\nAFL,12,1.5\nALL,10,3.5\n";
    for flags in
        ["-q 'pe min, yield max'", "-q 'yield max' --emit changes", "--per pe -q 'sum(yield) min'"]
    {
        doubted(stocks, flags, 1, &["line 4", "--where", "--as-is=totals"]);
    }
    assert_eq!(front(stocks, "-q 'pe min, yield max' --as-is=totals"), "ALL");
    assert_eq!(front(stocks, "-q 'pe max, yield min'"), "AFL");
    let sandbox = Sandbox::with("in.csv", stocks);
    for command in [
        "groups -k 2",
        "groups -k 2 --count",
        "why AIG",
        "measure --reference 20",
        "skyline --limit 1",
    ] {
        sandbox.run(&format!("{command} in.csv -q 'pe min'")).fails(1, &["may be a total"]);
    }
    sandbox.write("q.csv", "name,query,where\nana,pe max,\nbo,pe min,id != 'ALL'\n");
    assert_eq!(sandbox.run("skyline in.csv --queries q.csv").ids(), "AFL AIG");
    // It is remembered until it comes to the front.
    let job = "skyline in.csv -q 'pe max' --latest-by id --checkpoint saved --to jsonl";
    assert_eq!(sandbox.run(job).ids(), "AFL");
    sandbox.append("in.csv", "AFL,1,1\nAIG,1,1\n");
    sandbox.run(job).fails(1, &["line 4", "may be a total"]);
    assert_eq!(sandbox.run(&format!("{job} --as-is=totals")).ids(), "ALL");

    // Flags that each have one term, the mean of two rows, and the copy of one, prove nothing.
    for csv in [
        "id,x,y\nt,1,0\ni,0,1\nall,1,1\n",
        "id,x,y\na,1,3\nb,3,1\nMean,2,2\n",
        "id,x,y\na,5,1\nTotal,5,1\n",
    ] {
        doubted(csv, "-q 'x max, y max'", 1, &["may be a total"]);
    }
    for row in ["Total,61,6.9", "Total Recall,60,6.0", "Mean,70,9.0", ",61,7.0"] {
        let output =
            Sandbox::with("in.csv", format!("{ROWS}{row}\n")).run("skyline in.csv -q 'n max'");
        assert_eq!(
            (output.stdout, &*output.stderr),
            (format!("id,n,price\n{row}\n"), "4 rows read\n")
        );
    }
    assert_eq!(front("id,year,n\na,2024,1\nb,2024,2\nTotal,2024,9\n", "-q 'n max'"), "Total");
}

#[test]
fn a_benchmarks_own_summaries_are_left_out() {
    let row = |name: &str, summary: &str, time: f64| match summary {
        "" => json!({ "name": name, "run_name": name, "run_type": "iteration", "time": time }),
        _ => {
            json!({ "name": format!("{name}_{summary}"), "run_name": name, "run_type": "aggregate", "aggregate_name": summary, "time": time })
        }
    };
    let rows = [
        ("a", "", 9.0),
        ("a", "mean", 8.0),
        ("a", "cv", 0.1),
        ("b", "mean", 7.0),
        ("b", "median", 6.0),
        ("b", "stddev", 1.0),
    ];
    let document =
        json!({ "benchmarks": rows.map(|(name, summary, time)| row(name, summary, time)) })
            .to_string();
    let names = |flags: &str| {
        skyline("in.json", &document, &format!("-q 'time min' --id name --band 9 {flags}"))
    };
    for flags in ["", "-w 3 --block-size 1"] {
        assert_eq!(names(flags), "a b_mean b_median");
    }
    assert_eq!(names("--where \"aggregate_name = 'mean'\""), "a_mean b_mean");
    assert_eq!(names("--as-is=totals").split(' ').count(), 6);
}

fn column(values: &str) -> String {
    let many = Vec::from_iter((0..20).map(|more| (100 + more).to_string())).join(" ");
    let values = values.replace("many", &many);
    values.split(' ').fold("id,v\n".to_owned(), |csv, value| format!("{csv}{value},{value}\n"))
}

#[test]
fn a_sentinel_ends_the_job_and_a_real_extreme_does_not() {
    for (values, query, sentinel, best) in [
        ("3 -9999 5", "v min", "-9999", "3"),
        ("-999 3 5", "v min step 10", "-999", "3 5"),
        ("3 999.9 5", "v max buckets(4, 100)", "999.9", "5"),
        ("-200 many -200 -200", "v min", "-200", "100"),
        ("-1 many", "v min", "-1", "100"),
        ("many -99.9 9999", "v min", "-99.9", "100"),
        ("many 65535", "v max", "65535", "119"),
        ("1e20 many", "v max", "1e20", "119"),
        ("30 31 -9999", "v * 1.8 + 32 min", "-9999", "30"),
        ("30 31 -9999", "abs(v - 21) max", "-9999", "31"),
    ] {
        let (csv, null) = (column(values), format!("--null={sentinel}"));
        doubted(&csv, &format!("-q '{query}'"), 1, &["in.csv, line", &null, "--as-is=sentinels"]);
        assert_eq!(front(&csv, &format!("-q '{query}' {null}")), best);
        assert!(front(&csv, &format!("-q '{query}' --as-is=sentinels")).starts_with(sentinel));
    }
    for query in ["avg(v) min", "avg(v) max", "sum(v * 2) max"] {
        doubted(
            &column("3 -9999 5"),
            &format!("--per 'length(id) > 0' -q '{query}'"),
            1,
            &["--null=-9999"],
        );
    }
    for (values, query, best) in [
        ("-120 many", "v min", "-120"),
        ("3 -200 4 -200 5 -200", "v min", "-200"),
        ("65535 1 2 3", "v max", "65535"),
        ("-1 many 0 500", "v min", "-1"),
        ("999 many", "v max", "999"),
        ("9999 14500", "v min", "9999"),
        ("9999 3000 2500", "v max", "9999"),
        ("3 -9999 5", "v max", "5"),
        ("3 -9999 5", "v + 1 max", "5"),
        ("3 -9999 5", "if(v < 0, 0, v) min", "-9999"),
    ] {
        assert!(front(&column(values), &format!("-q '{query}'")).starts_with(best), "{values}");
    }
    let labels = column(&format!("-1{}", " 1".repeat(30)));
    assert_eq!(front(&labels, "-q 'v min'"), "-1");
}

#[test]
fn a_feed_goes_on_from_its_checkpoint_with_either_advice() {
    for (advice, winner) in [("--as-is=sentinels", "x"), ("--null=-9999", "3")] {
        let sandbox = Sandbox::with("in.csv", column("5 4 3"));
        let job =
            "skyline in.csv -q 'v min' --emit changes --chunk 2 --checkpoint saved -o out.jsonl";
        sandbox.run(job).ok();
        sandbox.append("in.csv", "x,-9999\ny,7\n");
        sandbox.run(job).fails(1, &["--null=-9999"]);
        assert!(!sandbox.read("out.jsonl").contains("9999"));
        sandbox.run(&format!("{job} {advice}")).ok().says(&["resuming"]);
        assert!(
            sandbox
                .read("out.jsonl")
                .lines()
                .last()
                .unwrap()
                .contains(&format!("\"+\",\"id\":\"{winner}\""))
        );
    }
}

#[test]
fn a_live_job_gets_past_any_row_that_has_stopped_it() {
    let good = "{\"id\":\"a\",\"v\":20,\"d\":\"5 kg\"}\n{\"id\":\"b\",\"v\":21,\"d\":\"5 kg\"}\n";
    let sentinel = "{\"id\":\"odd\",\"v\":-9999,\"d\":\"5 kg\"}\n";
    for asking in ["-q 'v min, d min'", "--queries q.csv"] {
        for (odd, advice) in [
            (sentinel, "--null=-9999"),
            (sentinel, "--on-error skip"),
            (
                "{\"id\":\"odd\",\"v\":1,\"d\":\"1 lb\"}\n{\"id\":\"odd\",\"v\":2,\"d\":\"2 lb\"}\n",
                "--on-error skip",
            ),
            ("offline\n", "--on-error skip"),
        ] {
            let sandbox = Sandbox::with("q.csv", "name,query\nana,\"v min, d min\"\n");
            let job = format!(
                "skyline {asking} --emit changes --checkpoint saved --checkpoint-every 1ms"
            );
            let mut first = sandbox.start(&job);
            first.send(good);
            first.await_output("\"a\"");
            first.send(odd);
            wait_until("the stop", || first.stderr().contains(advice));
            first.finish().fails(1, &[]);
            let mut second = sandbox.start(&format!("{job} {advice}"));
            second.send(&format!("{{\"id\":\"c\",\"v\":19,\"d\":\"5 kg\"}}\n{odd}{{\"id\":\"d\",\"v\":18,\"d\":\"5 kg\"}}\n"));
            let Output { stdout, .. } = second.finish().ok();
            assert!(
                stdout.contains("\"+\"") && !stdout.contains("odd"),
                "{asking} {advice}: {stdout}"
            );
            assert!(stdout.lines().last().unwrap().contains("\"id\":\"d\""), "{stdout}");
        }
    }
}

#[test]
fn checks_are_turned_off_one_by_one() {
    let csv = "id,v,w\na,3,5%\n# b,-9999,0.5\n";
    let mut flags = "-q 'v min, w max'".to_owned();
    for check in ["units", "sentinels", "comments"] {
        doubted(csv, &flags, 1, &[&format!("--as-is={check}")]);
        flags += &format!(" --as-is={check}");
    }
    for flags in
        [&flags, "-q 'v min, w max' --as-is=comments,units,sentinels", "--as-is -q 'v min, w max'"]
    {
        assert_eq!(front(csv, flags), "a # b");
    }
    doubted(csv, "-q 'v min' --as-is=total", 2, &["the checks are totals, sentinels"]);
    let sandbox = Sandbox::with("in.csv", csv);
    for value in ["true", "'sentinels,comments'", "['sentinels', 'comments']"] {
        sandbox.write(
            "job.toml",
            format!("command = 'skyline'\ninputs = 'in.csv'\nquery = 'v min'\nas-is = {value}"),
        );
        assert_eq!(sandbox.run("run job.toml --to jsonl").ids(), "# b");
    }
}

#[test]
fn a_row_that_is_skipped_for_its_time_hides_no_sentinel() {
    let plain =
        String::from_iter((0..30).map(|row| format!("2020-01-01T00:00:01Z,{}\n", 20 + row % 7)));
    let sandbox = Sandbox::with(
        "in.csv",
        format!("t,v\n{plain}2999-01-01T00:00:00Z,9999\n2020-01-01T00:00:02Z,9999\n"),
    );
    sandbox.write("q.csv", "name,query\nhigh,v max\n");
    for query in ["-q 'v max'", "--queries q.csv"] {
        let flags = "--time t --window 10s --max-lead 1h --on-error skip --emit final";
        sandbox.run(&format!("skyline in.csv {query} {flags}")).fails(1, &["--null=9999"]);
    }
}
