//! Several processes on loopback: starting, partitions, and failing clearly.

use std::io::Write;
use std::net::TcpStream;

use crate::support::{HOTELS, Running, Sandbox, free_address, wait_until};

const JOB: &str = "skyline h.csv -q 'distance min, price min' --to jsonl";

#[test]
fn strangers_are_ignored_and_only_process_0_needs_the_input() {
    let sandbox = Sandbox::with("h.csv", HOTELS);
    let hosts = sandbox.hosts(2);
    let start = |line: &str, secret: &str| {
        Running::new(
            sandbox.command(&format!("{line} -h hosts.txt")).env("SKYSTREAM_SECRET", secret),
        )
    };
    let first = start(JOB, "right");
    wait_until("the port", || TcpStream::connect(&hosts[0]).is_ok());
    let _silent = TcpStream::connect(&hosts[0]).unwrap();
    TcpStream::connect(&hosts[0]).unwrap().write_all(b"GET /health HTTP/1.1\r\n\r\n").unwrap();
    for (secret, phrase) in [("wrong", "another SKYSTREAM_SECRET"), ("", "this process has none")] {
        start(&format!("{JOB} -p 1"), secret).finish().fails(3, &[phrase]);
    }
    start(&format!("{} -p 1", JOB.replace("h.csv", "absent.csv")), "right").finish().ok();
    assert_eq!(first.finish().ids(), "p1 p6 p11");
}

#[test]
fn a_cluster_beyond_loopback_needs_a_secret() {
    let sandbox = Sandbox::with("h.csv", HOTELS);
    // Process 0 calls no one, so the name is never looked up.
    for (peer, secret, status) in
        [("peer.invalid", "", 2), ("peer.invalid", "s", 3), ("localhost", "", 3)]
    {
        sandbox.write("hosts.txt", format!("{}\n{peer}:1", free_address()));
        let mut command = sandbox.command(&format!("{JOB} -h hosts.txt --connect-timeout 1ms"));
        let output =
            Running::new(command.env("SKYSTREAM_SECRET", secret)).finish().fails(status, &[]);
        assert_eq!(
            output.stderr.contains("same SKYSTREAM_SECRET"),
            status == 2,
            "{}",
            output.stderr
        );
    }
}

#[test]
fn a_difference_is_named_on_both_sides() {
    let sandbox = Sandbox::with("h.csv", HOTELS);
    for (flags, phrase) in
        [("-w 2", "its -w"), ("--band 2", "job's band"), ("-q 'price min'", "job's query")]
    {
        sandbox
            .start_cluster(&[JOB, &format!("{JOB} {flags}")])
            .into_iter()
            .for_each(|process| _ = process.finish().fails(3, &[phrase]));
    }
    sandbox
        .run(&format!("{JOB} -h hosts.txt --connect-timeout 100ms"))
        .fails(3, &["process 1 (127.0.0.1:", "--connect-timeout"]);
}

#[test]
fn a_killed_or_frozen_peer_ends_the_others() {
    for signal in ["KILL", "STOP"] {
        let sandbox = Sandbox::new();
        let mut processes =
            sandbox.start_cluster(&["skyline -q 'v min' --emit changes --peer-timeout 3s"; 3]);
        processes[0].send("v\n1\n");
        processes[0].await_output("arrived");
        let lost = processes.remove(1);
        lost.signal(signal);
        for survivor in processes {
            assert_eq!(
                survivor.wait().fails(3, &["lost process 1 (127.0.0.1:"]).stderr.lines().count(),
                1
            );
        }
    }
}

#[test]
fn a_data_error_is_reported_as_itself_everywhere() {
    let sandbox = Sandbox::with("0.csv", "v\n1\n");
    sandbox.write("1.csv", "v\nx\n");
    for (second, phrase) in [("1.csv", "1.csv, line 2"), ("absent.csv", "cannot open absent.csv")] {
        let lines =
            ["0.csv", second].map(|input| format!("skyline {input} -q 'v min' --partitioned"));
        sandbox
            .start_cluster(&lines)
            .into_iter()
            .for_each(|process| _ = process.finish().fails(1, &[phrase]));
    }
}

#[test]
fn partitions_share_chunks_and_watermarks() {
    let sandbox = Sandbox::with("0.csv", "v,t\n5,1\n4,5\n");
    sandbox.write("1.csv", "t,v\n2,6\n3,3\n4,9\n9,2\n10,1\n");
    let run = |flags: &str| {
        sandbox.run_cluster(&[0, 1].map(|process| {
            format!("skyline {process}.csv --partitioned -w 2 --block-size 4 {flags}")
        }))
    };
    for query in ["v min", "v min 0..9"] {
        let feed =
            run(&format!("-q '{query}' --emit changes --chunk 2")).brief(&["at", "op", "id"]);
        assert_eq!(feed, "4 + 1:2, 6 - 1:2, 6 + 1:4, 7 - 1:4, 7 + 1:5");
    }
    let windowed =
        run("-q 'v min' --time t --window 3s").says(&["7 rows read\n"]).brief(&["op", "id", "why"]);
    assert_eq!(
        windowed,
        "+ 0:1 arrived, - 0:1 dominated, + 1:2 arrived, - 1:2 expired, + 0:2 promoted, - 0:2 expired, + 1:4 arrived, - 1:4 dominated, + 1:5 arrived"
    );
}

#[test]
fn an_idle_partition_does_not_stall_the_rest_and_a_signal_stops_all() {
    let sandbox = Sandbox::new();
    let mut processes = sandbox.start_cluster(
        &["skyline -q 'v min' --partitioned --time t --window 1m --idle-timeout 300ms"; 2],
    );
    processes[1].send("v,t\n1,1\n2,2\n");
    processes[0].await_output("\"id\":\"1:1\"");
    processes[1].signal("TERM");
    processes.into_iter().for_each(|process| assert_eq!(process.wait().status, 143));
}

#[test]
fn rows_of_other_processes_have_their_values_in_the_first_one_s_table() {
    let sandbox = Sandbox::with("h.csv", HOTELS);
    let job = "skyline h.csv -q 'price min, distance min' -w 1 --block-size 16";
    let table = format!("{job} --to markdown");
    assert_eq!(sandbox.run_cluster(&[&table, job]).ok().stdout, sandbox.run(&table).ok().stdout);
}
