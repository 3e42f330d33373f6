//! Pipes, followed files, replay and signals. Tests wait for events, never for a time.

use std::fs;

use crate::support::{Sandbox, wait_until};

#[test]
fn silence_adds_a_report_without_moving_the_chunks() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("skyline -q 'v min' --emit changes --chunk 4");
    job.send("v\n9\n");
    job.await_output("\"at\":1,");
    job.send("8\n7\n6\n5\n");
    job.await_output("\"at\":5,");
    assert_eq!(job.finish().brief(&["at", "op", "n"]), "1 + 1, 4 - 1, 4 + 4, 5 - 4, 5 + 5");
}

#[test]
fn on_the_arrival_clock_rows_expire_in_silence() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("skyline -q 'v min' --window 200ms");
    job.send("{\"v\":1}\n");
    job.await_output("expired");
    let times: Vec<jiff::Timestamp> = job
        .finish()
        .lines()
        .iter()
        .map(|line| line["at"].as_str().unwrap().parse().unwrap())
        .collect();
    assert_eq!(times[1].duration_since(times[0]).as_millis(), 200);
}

#[test]
fn following_survives_half_lines_rotation_and_truncation() {
    let sandbox = Sandbox::with("log.csv", "id,v\na,90\nb,8");
    let command = "skyline log.csv -q 'v min' --follow --chunk 1 --checkpoint saved -o out.jsonl";
    let arrives = |id: &str| {
        wait_until(id, || {
            sandbox.read("out.jsonl").contains(&format!("\"op\":\"+\",\"id\":\"{id}\""))
        })
    };
    let job = sandbox.start(command);
    arrives("a");
    sandbox.append("log.csv", "0\n");
    arrives("b");
    fs::rename(sandbox.path("log.csv"), sandbox.path("log.1")).unwrap();
    sandbox.append("log.1", "c,70\n");
    sandbox.write("log.csv", "v,id\n60,d\n");
    arrives("d");
    sandbox.append("log.csv", "55,x\n1,half");
    arrives("x");
    sandbox.write("log.csv", "50,e\n45,longer-than-before\n");
    arrives("longer-than-before");
    job.signal("TERM");
    job.wait().fails(143, &["unfinished line \"1,half\"", "7 rows read"]);

    // A rotation while the job is down loses nothing either.
    sandbox.append("log.csv", "40,f\n");
    fs::rename(sandbox.path("log.csv"), sandbox.path("log.2")).unwrap();
    sandbox.write("log.csv", "30,g\n");
    let job = sandbox.start(command);
    arrives("g");
    job.signal("INT");
    job.wait().fails(130, &["9 rows read"]);
    assert_eq!(sandbox.read("out.jsonl").matches("arrived").count(), 9);
}

#[test]
fn an_interrupt_prints_the_result_so_far() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("skyline -q 'v min' --on-error skip");
    job.send("v\n3\n2\nx\n");
    wait_until("the rows to be read", || job.stderr().contains("skipping"));
    job.signal("INT");
    assert_eq!(job.wait().fails(130, &["3 rows read"]).stdout, "v\n2\n");
}

#[test]
fn a_replay_holds_back_rows_that_are_not_due() {
    let sandbox = Sandbox::with("t.csv", "v,t\n3,0\n2,1\n1,1000000\n");
    let job = sandbox.start("skyline t.csv -q 'v min' --time t --speed 100 --emit changes");
    job.await_output("\"n\":2");
    job.signal("TERM");
    job.wait().fails(143, &["2 rows read"]);
}

#[test]
fn a_file_that_was_emptied_or_rotated_resumes_without_a_new_row() {
    for is_rotated in [false, true] {
        let sandbox = Sandbox::with("log.csv", "id,v\na,90\nhalf");
        let command = "skyline log.csv -q 'v min' --follow --chunk 1 --checkpoint saved --checkpoint-every 0 -o out.jsonl";
        let saves = |text: &[u8]| {
            let has_text = |bytes: Vec<u8>| bytes.windows(text.len()).any(|found| found == text);
            wait_until("a checkpoint", || {
                fs::read(sandbox.path("saved/checkpoint")).is_ok_and(has_text)
            });
        };
        let job = sandbox.start(command);
        saves(b"a,90");
        if is_rotated {
            fs::rename(sandbox.path("log.csv"), sandbox.path("log.1")).unwrap();
        }
        sandbox.write("log.csv", if is_rotated { "id,v\n" } else { "" });
        // The inherited layout follows its name; without one, a null does.
        saves(b"inherited\xa1");
        job.signal("TERM");
        job.wait().fails(143, &["1 row read"]);

        let _ = fs::remove_file(sandbox.path("log.1"));
        sandbox.append("log.csv", "b,80\n");
        let job = sandbox.start(command);
        saves(b"b,80");
        job.signal("TERM");
        job.wait().fails(143, &["resuming after 1 row", "2 rows read"]);
    }
}
