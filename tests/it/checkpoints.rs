//! Interim results, refusals, and checkpoints from earlier releases.

use std::fs;

use crate::history::held;
use crate::support::{Sandbox, repository, wait_until};

/// One job of each kind. Each has a checkpoint in `tests/fixtures`, taken after 150 of the rows there.
const JOBS: [(&str, &str); 7] = [
    ("lattice", "skyline -q 'a1 min 0..99, a2 min 0..99' --emit changes --chunk 7"),
    ("final", "skyline -q 'a1 min, a2 min' --band 2 --by a3 --to csv"),
    (
        "window",
        "skyline -q 'a1 min, a2 min' --time time --window 40ms --slide 7ms --lateness 5ms --to csv",
    ),
    ("layers", "layers -q 'a1 min, a2 min' --window-rows 30 --chunk 20 --depth 2 --parents"),
    ("groups", "groups -q 'a1 min, a2 min' -k 2 --window-rows 30 --chunk 20 --to table"),
    (
        "latest",
        "groups -q 'a1 min, a2 min' -k 2 --best 2 --time time --window 60ms --slide 20ms --lateness 3ms --latest-by a3",
    ),
    ("why", "why 9 -q 'a1 min, a2 min'"),
];

/// Jobs with a checkpoint of format 2 only, taken likewise, and their inputs.
const LATER_JOBS: [(&str, &str); 4] = [
    (
        "hold",
        "skyline rows.csv -q 'a1 min, a2 min' --time time --window 40ms --emit members --hold 15ms",
    ),
    ("select", "skyline rows.csv -q 'a1 min, a2 min' --select 'id, a1 + a2' --sort 'a2 max'"),
    ("tumble", "skyline rows.csv --per a3 -q 'count() max, avg(a1) min' --time time --tumble 40ms"),
    ("packed", "skyline rows.csv.bz2 -q 'a1 min, a2 min' --emit changes --chunk 7"),
];

fn generated(rows: u64) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rows.csv",
        sandbox.run(&format!("generate --dist anti --domain 99,99,9 --rows {rows}")).ok().stdout,
    );
    sandbox
}

#[test]
fn checkpoints_of_every_format_resume() {
    let of_format = |format| JOBS.map(|(name, job)| (format, name, format!("{job} rows.csv")));
    let later = LATER_JOBS.map(|(name, job)| (2, name, job.to_owned()));
    for (format, name, job) in [1, 2].into_iter().flat_map(of_format).chain(later) {
        let sandbox = Sandbox::with("rows.csv", fixture("format-1/rows.csv"));
        sandbox.write("rows.csv.bz2", fixture("format-2/rows.csv.bz2"));
        sandbox.run(&format!("{job} -o expected")).ok();
        let expected = sandbox.read("expected");
        sandbox.write("saved/checkpoint", fixture(&format!("format-{format}/{name}.checkpoint")));
        sandbox.write("out", format!("{expected}and what a killed run wrote after its checkpoint"));
        sandbox
            .run(&format!("{job} -o out --checkpoint saved -w 2"))
            .ok()
            .says(&["resuming after 150 rows", "300 rows read"]);
        assert_eq!(sandbox.read("out"), expected, "{name}");
    }
}

/// In format 3, each query had its own rows and entities. A query that is added gets what history there is.
#[test]
fn checkpoints_of_pools_and_of_what_came_before_them_resume() {
    let window = "--time time --window 60ms --slide 20ms --lateness 3ms";
    let rows =
        "low,\"a1 min, a2 around 40\",\nnear,\"a1 min, a2 around 70\",\nfew,a2 max,a1 > 30\n";
    let entities = "low,\"avg(a1) min, count() max\",\nfew,max(a2) min,a1 > 30\n";
    let jobs = [
        ("shared-rows", "--queries q.csv --latest-by a3", rows, "a1 max"),
        ("shared-entities", "--queries q.csv --latest-by a2 --per a3", entities, "sum(a1) max"),
        ("entities", "-q 'avg(a1) min, count() max' --latest-by a2 --per a3", "", ""),
    ];
    for (format, (name, flags, queries, added)) in
        [3, 4].into_iter().flat_map(|format| jobs.map(|job| (format, job)))
    {
        let sandbox = Sandbox::with("rows.csv", fixture("format-1/rows.csv"));
        let job = format!("skyline rows.csv {window} {flags}");
        sandbox.write("q.csv", format!("name,query,where\n{queries}"));
        sandbox.run(&format!("{job} -o out")).ok();
        sandbox.append("q.csv", &format!("added,{added},\n"));
        let expected = sandbox.run(&job).ok().stdout;
        sandbox.write("saved/checkpoint", fixture(&format!("format-{format}/{name}.checkpoint")));
        if format == 4 && !queries.is_empty() {
            sandbox.write("saved/history-0", fixture(&format!("format-4/{name}.history")));
        }
        let resumed = sandbox
            .run(&format!("{job} -o out --checkpoint saved -w 2"))
            .ok()
            .says(&["resuming after 150 rows"]);
        assert_eq!(
            resumed.stderr.contains("complete only from"),
            format == 3 && !queries.is_empty(),
            "{}",
            resumed.stderr
        );
        let [found, expected] = [sandbox.read("out"), expected];
        let others = |feed: &str| {
            String::from_iter(feed.split_inclusive('\n').filter(|line| !line.contains("added")))
        };
        assert_eq!(others(&found), others(&expected), "{name}");
        assert_eq!(held(&found, "changes"), held(&expected, "changes"), "{name}");
    }
}

/// The fixture has 40 long rows in a file of their own. Two have since been replaced.
#[test]
fn a_checkpoint_with_a_file_of_rows_resumes() {
    let sandbox = Sandbox::with("saved/checkpoint", fixture("format-4/segments.checkpoint"));
    let job = "layers -q 'a min' --latest-by id --select id,a --checkpoint saved";
    sandbox.run(job).fails(1, &["its rows are missing"]);
    sandbox.write("saved/rows-1", fixture("format-4/segments.rows"));
    let kept = (1..40).filter(|&n| n != 9).map(|n| format!("r{n} "));
    assert_eq!(sandbox.run(job).ids(), format!("r9 {}r0", String::from_iter(kept)));
}

#[test]
fn rows_that_stay_are_written_once() {
    let sandbox = Sandbox::new();
    let job =
        "layers -q 'a min' --latest-by id --select id,a --checkpoint saved --checkpoint-every 0";
    let rows = |ids: std::ops::Range<u32>, a: u32| {
        String::from_iter(ids.map(|id| format!("r{id},{},{}\n", a + id, "x".repeat(999))))
    };
    let files = || {
        let names = sandbox
            .path("saved")
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap());
        std::collections::BTreeSet::from_iter(names.filter(|name| name.starts_with("rows-")))
    };
    let run = |text: &str| {
        let mut running = sandbox.start(job);
        running.send(text);
        running
    };
    run(&format!("id,a,note\n{}", rows(0..3000, 0))).finish().ok();
    let (before, mut running) = (files(), run(""));
    wait_until("the first checkpoint", || files().len() == 1 && files() != before);
    let written = files();
    running.send(&rows(0..100, 5000));
    let output = running.finish().ok();
    assert_eq!(files(), written);
    assert_eq!(sandbox.run(job).ok().stdout, output.stdout);
    // Once most rows of a file have gone, the others are written again.
    run(&rows(100..2900, 9000)).finish().ok();
    assert!(files().is_disjoint(&written));
}

#[test]
fn an_old_checkpoint_after_an_unterminated_record_resumes() {
    let sandbox = Sandbox::with("t.csv", "v\n3\n2");
    sandbox.write("saved/checkpoint", fixture("format-2/unterminated.checkpoint"));
    let output = sandbox.run("skyline t.csv -q 'v min' --checkpoint saved").ok();
    assert_eq!(output.says(&["resuming after 2 rows", "2 rows read"]).stdout, "v\n2\n");
}

#[test]
fn checkpoints_of_typed_rows_resume() {
    for format in [2, 3] {
        let sandbox = Sandbox::with("b.csv", "id,price,day\nx,5,2020-01-01\n");
        sandbox.write("a.parquet", fixture("containers/pyarrow.parquet"));
        sandbox.write("c.parquet", fixture("containers/duckdb.parquet"));
        let job = "layers b.csv a.parquet c.parquet -q 'price max, day min' --to jsonl";
        let expected = sandbox.run(job).ok().stdout;
        sandbox.write("saved/checkpoint", fixture(&format!("format-{format}/typed.checkpoint")));
        for rows in [4, 7] {
            let resumed = sandbox.run(&format!("{job} -o out --checkpoint saved --block-size 1"));
            resumed.ok().says(&[&format!("resuming after {rows} rows"), "7 rows read"]);
            assert_eq!(sandbox.read("out"), expected);
        }
    }
}

fn fixture(file: &str) -> Vec<u8> {
    fs::read(repository(&format!("tests/fixtures/{file}"))).unwrap()
}

#[test]
fn an_interim_result_is_overwritten() {
    let sandbox = Sandbox::with("t.csv", "v,t\n3,0\n3,0\n1,1000000\n");
    let command =
        "skyline t.csv -q 'v min' --time t -o out --checkpoint saved --checkpoint-every 0";
    let job = sandbox.start(&format!("{command} --speed 1"));
    wait_until("a checkpoint", || {
        fs::read(sandbox.path("saved/checkpoint"))
            .is_ok_and(|bytes| bytes.windows(3).any(|text| text == b"3,0"))
    });
    sandbox.run(command).fails(1, &["another process is using"]);
    job.signal("INT");
    job.wait().fails(130, &["2 rows read"]);
    assert_eq!(sandbox.read("out"), "v,t\n3,0\n3,0\n");
    sandbox.run(command).ok();
    assert_eq!(sandbox.read("out"), "v,t\n1,1000000\n");
}

#[test]
fn what_does_not_fit_is_refused_and_the_checkpoint_survives() {
    let sandbox = generated(50);
    let command = "skyline rows.csv -q 'a1 min' --emit changes --chunk 5 -o out --checkpoint saved";
    sandbox.run(command).ok();
    let (rows, output, checkpoint) = (
        sandbox.read("rows.csv"),
        sandbox.read("out"),
        fs::read(sandbox.path("saved/checkpoint")).unwrap(),
    );
    sandbox
        .run(&command.replace("a1 min", "a2 min"))
        .fails(1, &["another job", "a1 min", "a2 min"]);
    for changed in [
        rows.replacen("\n7,", "\n8,", 1),
        rows[..rows.len() / 2].to_owned(),
        rows.replace("a1,a2", "a2,a1"),
    ] {
        sandbox.write("rows.csv", changed);
        sandbox.run(command).fails(1, &["input has changed"]);
    }
    sandbox.write("rows.csv", &rows);
    for other in [String::new(), "something else\n".repeat(1000)] {
        sandbox.write("out", &other);
        sandbox.run(command).fails(1, &["does not hold the output"]);
        assert_eq!(sandbox.read("out"), other);
    }
    sandbox.write("out", &output);
    #[cfg(target_os = "linux")]
    {
        std::os::unix::fs::symlink("/dev/full", sandbox.path("saved/checkpoint.new")).unwrap();
        sandbox.run(command).fails(1, &["No space left", "last one is intact"]);
    }
    assert_eq!(fs::read(sandbox.path("saved/checkpoint")).unwrap(), checkpoint);
    for position in [0, 21, checkpoint.len() - 1] {
        let mut damaged = checkpoint.clone();
        damaged[position] ^= 2;
        sandbox.write("saved/checkpoint", damaged);
        sandbox.run(command).fails(1, &["damaged"]);
    }
}

#[test]
fn a_job_resumes_however_it_is_spelled_and_no_other_does() {
    let sandbox = Sandbox::with("t.csv", "id,mm,MM,tag,t\na,1,9,x,5\nb,2,1,y,6\n");
    let run = |flags: &str| sandbox.run(&format!("skyline t.csv --checkpoint saved {flags}"));
    let first = "-q 'mm min step 0.5, tag in (x, y)' --where 't>1' --by tag --time t --window 1m";
    run(first).ok();
    for same in [
        "-q ' mm  MIN Step 0.50,TAG in(X,#y)' --where 'T > 1.0' --by Tag --time T --window 60s",
        &format!("{first} --band 1 --ties all --missing worst --lateness 0 --id id --emit changes"),
    ] {
        run(same).ok().says(&["resuming after 2 rows"]);
    }
    for (from, to, named) in [
        ("mm", "MM", "query"),
        ("0.5", "0.6", "query"),
        ("x, y", "y, x", "query"),
        ("t>1", "t>=1", "where"),
        ("--by tag", "", "by"),
        ("1m", "2m", "window"),
        ("1m", "1m --band 2", "band"),
    ] {
        run(&first.replace(from, to)).fails(1, &["another job", &format!("its {named} was")]);
    }

    // In JSON, another case is another field.
    sandbox.write("t.jsonl", "{\"a\":1,\"A\":2}\n");
    sandbox.run("skyline t.jsonl -q 'a min' --checkpoint json").ok();
    sandbox.run("skyline t.jsonl -q 'A min' --checkpoint json").fails(1, &["its query was"]);
}
