//! Live rows and the machine's clock: fast clocks, times of arrival, and reports that must not wait.

use std::time::Duration;

use crate::doubts::{doubted, from_now, front};
use crate::support::{Sandbox, wait_until};

fn row(id: &str, lead: i64, value: u32) -> String {
    format!("{{\"id\":\"{id}\",\"t\":\"{}\",\"v\":{value}}}\n", from_now(lead))
}

#[test]
fn a_fast_clock_makes_no_current_row_late() {
    let sandbox = Sandbox::new();
    for flags in [
        "--window 1m -q 'v max'",
        "--tumble 2s --idle-timeout 1s -q 'v max'",
        "--window 1m --per id -q 'sum(v) max'",
    ] {
        for is_first in [false, true] {
            let mut job = sandbox.start(&format!("skyline --time t {flags}"));
            if !is_first {
                job.send(&row("first", 0, 1));
            }
            job.send(&(row("fast", 200, 0) + &row("fast", 240, 0)));
            std::thread::sleep(Duration::from_millis(150));
            job.send(&row("good", 0, 9));
            job.await_output("\"good\"");
            // The end of the input ends the wait.
            let output = job.finish().ok();
            assert!(
                output.stdout.lines().last().unwrap().contains("\"fast\""),
                "{}",
                output.stdout
            );
            assert!(!output.stderr.contains("dropped"), "{}", output.stderr);
            assert!(is_first || !output.stderr.contains("goes back"));
        }
    }
}

#[test]
fn the_watermark_goes_back_with_a_warning_and_a_forecast_does_not_wait() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("skyline --time t --window 1m -q 'v max'");
    job.send(&(row("soon", 3600, 1) + &row("later", 3610, 0)));
    job.await_output("\"soon\"");
    job.send(&row("now", 0, 9));
    job.await_output("\"now\"");
    job.send(&row("wild", 86_400, 9));
    job.wait().fails(1, &["line 2", "goes back to the clock", "line 4", "--max-lead"]);
}

#[test]
fn a_row_that_is_a_little_ahead_joins_at_its_time() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("skyline --time t --window 1m -q 'v max'");
    let due = from_now(1);
    job.send(&format!("{{\"id\":\"a\",\"t\":\"{due}\",\"v\":1}}\n"));
    job.await_output("\"a\"");
    assert!(from_now(0) >= due);
}

#[test]
fn a_file_takes_future_dates_in_tumbling_windows_and_no_day_number_for_a_date() {
    let csv = "id,t,v\na,2020-01-01,1\nb,2090-03-01,2\nc,2090-06-01,3\n";
    assert_eq!(front(csv, "-q 'v max' --time t --tumble 7d"), "a b c");
    let days = "id,d,e,v\na,20500,2024-01-01,1\n";
    for condition in ["d >= '2024-01-01'", "d >= e", "e < d"] {
        doubted(
            days,
            &format!("-q 'v max' --where \"{condition}\""),
            1,
            &["line 2", "\"20500\" is a small number"],
        );
    }
    assert_eq!(front(days, "-q 'v max' --where \"d * 86400 >= '2024-01-01'\""), "a");
}

#[test]
fn a_row_keeps_its_arrival_and_its_looked_up_values_after_a_crash() {
    for input in ["", "in.jsonl --follow"] {
        let sandbox = Sandbox::with("t.csv", "k,w\nx,1\n");
        sandbox.write("in.jsonl", "");
        let line = format!(
            "skyline {input} --lookup 't.csv on k' -q 't.w max' --band 9 --window 1h --select t.w --checkpoint saved --checkpoint-every 1h"
        );
        let send = |job: &mut crate::support::Running, id: &str| {
            let row = format!("{{\"id\":\"{id}\",\"k\":\"x\"}}\n");
            if input.is_empty() {
                job.send(&row)
            } else {
                sandbox.append("in.jsonl", &row)
            }
            job.await_output(&format!("\"{id}\""));
        };
        let mut first = sandbox.start(&line);
        send(&mut first, "a");
        let copies = || {
            sandbox
                .path("saved")
                .read_dir()
                .unwrap()
                .filter(|file| {
                    file.as_ref().unwrap().file_name().to_string_lossy().starts_with("tables-")
                })
                .count()
        };
        sandbox.write("t.csv", "k,w\nx,22\n");
        wait_until("the second table", || copies() == 2);
        send(&mut first, "b");
        let before = first.stdout();
        drop(first);
        sandbox.write("t.csv", "k,w\nx,333\n");
        let mut second = sandbox.start(&line);
        send(&mut second, "c");
        let after = second.stdout();
        assert!(before.contains("\"t.w\":22") && after.contains(&before), "{before}\n{after}");
        assert!(after.ends_with("{\"t.w\":333}}\n"), "{after}");
        second.signal("TERM");
        second.wait();
        assert_eq!(copies(), 1);
    }
}

#[test]
fn a_steady_trickle_is_reported() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("skyline -q 'v max' --emit changes --chunk 1000000");
    wait_until("a report", || {
        job.send("{\"v\":1}\n");
        !job.stdout().is_empty()
    });
}
