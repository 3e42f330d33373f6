//! Spellings of time, and rows out of order.

use crate::support::{Sandbox, refused};

#[test]
fn every_spelling_names_the_same_instant() {
    let spellings = [
        ("2026-01-02T03:04:05Z", ""),
        ("2026-01-02 03:04:05", ""),
        ("2026-01-02T04:04:05+01:00", ""),
        ("2026-01-02 04:04:05", "--time-zone Europe/Rome"),
        ("2026-01-02 01:04:05", "--time-zone -02:00"),
        ("Fri Jan 02 03:04:05 +0000 2026", ""),
        ("1767323045", ""),
        ("1767323045000", ""),
        ("1767323045000000", ""),
        ("1767323045000000000", ""),
        ("1767323045000.0", "--time-unit ms"),
        ("02/01/2026 03.04.05", "--time-format '%d/%m/%Y %H.%M.%S'"),
    ];
    for (time, flags) in spellings {
        let output = Sandbox::with("t.csv", format!("v,t\n1,{time}\n"))
            .run(&format!("skyline t.csv -q 'v min' --time t --window 1s {flags}"));
        assert_eq!(output.brief(&["at"]), "2026-01-02T03:04:05Z", "{time}");
    }
    let joined = Sandbox::with("t.csv", "v,Date,Time\n1,2026-01-02,03:04:05.5\n")
        .run("skyline t.csv -q 'v min' --time Date,Time --window 1s");
    assert_eq!(joined.brief(&["at"]), "2026-01-02T03:04:05.5Z");
}

#[test]
fn fractions_within_one_second() {
    let times = [
        "2026-01-02T03:04:05.25Z",
        "2026-01-02T03:04:05.250000001Z",
        "2026-01-02T03:04:05.9Z",
        "2026-01-02T03:04:06.25Z",
    ];
    let rows: String = times.iter().map(|time| format!("1,{time}\n")).collect();
    let output = Sandbox::with("t.csv", format!("v,t\n{rows}"))
        .run("skyline t.csv -q 'v min' --time t --window 1h");
    assert_eq!(output.brief(&["at"]), times.join(", "));
}

#[test]
fn a_window_needs_usable_times() {
    refused("t.csv", "v\n1\n", "-q 'v min' --window 1s", 2, &["--time"]);
    refused("t.csv", "v,t\n1,\n", "-q 'v min' --window 1s --time t", 1, &["line 2", "\"t\""]);
    refused(
        "t.csv",
        "v,t\n1,03/04/2004\n",
        "-q 'v min' --window 1s --time t --on-error skip",
        1,
        &["every row was skipped", "--time-format"],
    );
    refused("t.csv", "v,t\n1,1\n", "-q 'v min' --window 10 --time t", 2, &["unit"]);
}

#[test]
fn a_wild_timestamp_is_named() {
    let sandbox =
        Sandbox::with("t.csv", "v,t\n1,2026-01-01\n1,2999-01-01\n1,2026-01-02\n1,2026-01-03\n");
    let job = "skyline t.csv -q 'v min' --time t --window 1d --block-size 20";
    sandbox.run(job).fails(1, &["t.csv, line 3", "--max-lead 355381d"]);
    let output = sandbox.run(&format!("{job} --max-lead 355381d --lateness 0")).ok();
    output.says(&[
        "2999-01-01T00:00:00Z at t.csv, line 3",
        "--lateness 355380d",
        "2 late (2 of them dropped)",
    ]);
}

#[test]
fn the_lateness_that_the_warning_names_covers_every_row() {
    let sandbox = Sandbox::with("t.csv", "v,t\n1,100\n2,97.5\n");
    sandbox
        .run("skyline t.csv -q 'v min' --time t --window 1m --lateness 0")
        .ok()
        .says(&["--lateness 2500ms"]);
    assert_eq!(
        sandbox.run("skyline t.csv -q 'v min' --time t --window 1m --lateness 2500ms").ok().stderr,
        "2 rows read\n"
    );
}

/// Row 2 has left the window when row 5 comes, and row 3 when row 6 does, so their later times no
/// longer count.
#[test]
fn a_row_that_has_left_the_window_replaces_nothing() {
    let sandbox = Sandbox::with("t.csv", "sensor,t,v\nb,8,4\na,7,9\nd,2,5\nc,4,7\na,4,9\nd,1,1\n");
    let job = "skyline t.csv -q 'v min' --latest-by sensor --time t --window-rows 2 --emit final";
    for (blocks, workers) in
        ["--block-size 8", ""].map(|size| [1, 2, 3].map(|w| (size, w))).concat()
    {
        let output = sandbox.run(&format!("{job} {blocks} -w {workers}")).ok();
        assert_eq!(output.stdout, "sensor,t,v\nd,1,1\n", "{blocks} -w {workers}");
    }
}
