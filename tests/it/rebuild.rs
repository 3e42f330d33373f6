//! A job that is changed with `--rebuild` has the result of the new job run from the start.

use std::cell::Cell;
use std::time::Duration;

use proptest::prelude::*;
use skystream::{JobBuilder, Rows};

use crate::history::{has_history, held, moment, readings, resumable};
use crate::properties::cases;
use crate::scenario::{Feed, Scenario, Window};
use crate::store::ask;
use crate::subscribers::{alone, check_kinds, lines_of, many, prepare, subscribers, without};
use crate::support::{Output, Sandbox, wait_until};

/// Runs a `job` on so many `processes`. It reads its file, or else gets the `piped` text.
fn run(sandbox: &Sandbox, job: &str, piped: Option<&str>, processes: usize) -> Output {
    sandbox.write("job.toml", piped.map_or(job.to_owned(), |_| without(job, "inputs").1));
    let mut all = sandbox.start_cluster(&vec!["run job.toml"; processes]);
    all[0].send(piped.unwrap_or_default());
    all.remove(0).finish()
}

/// Starts a `job` that has no new rows, and kills it some microseconds after it has begun to rebuild.
fn kill_while_rebuilding(sandbox: &Sandbox, job: &str, is_piped: bool, microseconds: usize) {
    sandbox.write("job.toml", if is_piped { without(job, "inputs").1 } else { job.to_owned() });
    let mut job = sandbox.start("run job.toml");
    let has_begun = |log: String| log.contains("rebuilding") || log.contains("resuming");
    wait_until("the rebuild", || has_begun(job.stderr()) || job.has_ended());
    std::thread::sleep(Duration::from_micros(microseconds as u64));
}

/// The old job has another query and condition, and no keys. From a file, it also has another window.
/// Half of the rebuilds are killed once or twice before one is left to finish.
fn is_rebuilt(scenario: &Scenario) -> Result<bool, TestCaseError> {
    let mut scenario = resumable(scenario);
    // Quoted rows bring rows of totals, which a resumed pipe cannot prove to be totals.
    scenario.rows.iter_mut().for_each(|row| row.is_quoted = false);
    let (scenario, all, draw) =
        (&scenario, scenario.rows.len(), scenario.block_size + scenario.rows.len());
    let (everyone, emits) = (subscribers(scenario), scenario.emits());
    let (sandbox, emit) = (prepare(scenario, &everyone), emits[scenario.block_size % emits.len()]);
    let is_piped = has_history(scenario) && draw % 3 > 0;
    let mut earlier = scenario.clone();
    earlier.stages.by = false;
    if let (Window::Time { size, .. } | Window::Rows { size: Some(size), .. }, None) =
        (&mut earlier.stages.window, scenario.tumble())
    {
        *size = if is_piped { *size * 2 } else { (*size / 2).max(1) };
    }
    let (has_many, (start, whole)) =
        (draw % 5 == 0, (scenario.input(all / 2), scenario.input(all)));
    let old = if draw % 7 == 0 { many(&earlier) } else { alone(&earlier, &everyone[2]) };
    let new = if has_many { many(scenario) } else { alone(scenario, &everyone[3]) };
    let keys = |name: &str, workers| {
        format!("emit = '{emit}'\noutput = '{name}.jsonl'\nworkers = {workers}\nblock-size = 300\n")
    };
    let saved = |workers| keys("out", workers) + "checkpoint = 'saved'\nrebuild = true\n";
    let expected = run(&sandbox, &(new.clone() + &keys("alone", 1)), is_piped.then_some(&whole), 1);
    sandbox.write(scenario.input_name(), &start);
    if all < 4
        || expected.status != 0
        || run(&sandbox, &(old.clone() + &saved(2)), is_piped.then_some(&start), 1).status != 0
    {
        return Ok(false);
    }
    let closed = scenario.rows[..all / 2]
        .iter()
        .filter_map(|row| row.time)
        .max()
        .map(|time| i128::from(time) * 1_000_000_000);
    let kills = [0, 1, 0, 2][draw / 3 % 4];
    for kill in 0..kills {
        let delay = (draw + kill) * 997 % 6000;
        kill_while_rebuilding(&sandbox, &(new.clone() + &saved(1 + kill)), is_piped, delay);
    }
    sandbox.write(scenario.input_name(), &whole);
    let rebuilt = run(
        &sandbox,
        &(new.clone() + &saved(1 + draw % 3)),
        is_piped.then_some(&whole[start.len()..]),
        1 + usize::from(draw % 4 == 0),
    );
    let (found, expected) = (sandbox.read("out.jsonl"), sandbox.read("alone.jsonl"));
    let story = format!(
        "piped: {is_piped}, after {} rows\n{old}\n{new}{}{}\n{found}",
        all / 2,
        saved(0),
        rebuilt.stderr
    );
    prop_assert_eq!(rebuilt.status, 0, "{}", story);
    for name in
        if has_many { Vec::from_iter(everyone.iter().map(|own| Some(own.0))) } else { vec![None] }
    {
        let [found, expected] =
            [&found, &expected].map(|all| name.map_or(all.clone(), |name| lines_of(all, name)));
        match scenario.acting.feed {
            // The windows that had ended stay as they are.
            Feed::Tumble => {
                let is_new = |line: &&str| closed.is_none_or(|closed| moment(line) > closed);
                prop_assert!(
                    found.lines().filter(is_new).eq(expected.lines().filter(is_new)),
                    "{}",
                    story
                )
            }
            Feed::Members { hold: Some(_) } => _ = held(&found, emit),
            _ if emit == "snapshots" && (has_many || old.contains("queries = ")) => {}
            _ => prop_assert_eq!(held(&found, emit), held(&expected, emit), "{}", story),
        }
    }
    Ok(kills > 0 || rebuilt.stderr.contains("rebuilding"))
}

#[test]
fn a_rebuilt_job_has_the_result_of_the_new_job() {
    let judged = Cell::new(0);
    check_kinds(cases().div_ceil(10), |scenario| {
        judged.set(judged.get() + u32::from(is_rebuilt(scenario)?));
        Ok(())
    });
    assert!(judged.get() >= cases() / 2, "only {judged:?} jobs were judged");
}

fn piped(sandbox: &Sandbox, command: &str, rows: &str) -> Output {
    let mut job = sandbox.start(command);
    job.send(rows);
    job.finish()
}

#[test]
fn the_old_members_leave_and_the_new_ones_arrive() {
    let (sandbox, job) =
        (Sandbox::new(), "skyline --window-rows 9 --chunk 1 --checkpoint saved --store d.db");
    piped(&sandbox, &format!("{job} -q 'a min' --select a"), "id,a,b\nx,1,5\ny,2,4\n").ok();
    let changed = format!("{job} -q 'b min' --select b");
    sandbox.run(&changed).fails(1, &["its query was \"a min\"", "add --rebuild"]);
    let output = piped(&sandbox, &format!("{changed} --rebuild"), "z,3,4\n")
        .says(&["rebuilding the job, since its query"]);
    assert_eq!(
        output.brief(&["at", "op", "id", "why", "row"]),
        r#"2 - x removed, 2 + y arrived {"b":4}, 3 + z arrived {"b":4}"#
    );
    assert_eq!(ask(&sandbox, "select id || b from front order by id").unwrap(), "y4\nz4");
    let again = sandbox.run(&format!("{changed} --rebuild")).ok().says(&["resuming after 3 rows"]);
    assert_eq!(again.stdout, "");
}

#[test]
fn a_feed_in_csv_gets_a_new_header_for_new_columns() {
    let (sandbox, job) = (
        Sandbox::new(),
        "skyline --latest-by id --emit changes --chunk 1 --checkpoint saved --rebuild -o out.csv",
    );
    piped(&sandbox, &format!("{job} -q 'a min' --select a"), "id,a,b\nx,1,5\ny,2,4\n").ok();
    sandbox.run(&format!("{job} -q 'a max' --select a")).ok();
    sandbox.run(&format!("{job} -q 'a max' --select b")).ok();
    let ends = Vec::from_iter(
        sandbox.read("out.csv").lines().map(|line| line.rsplit(',').next().unwrap().to_owned()),
    );
    assert_eq!(ends, ["a", "1", "1", "2", "2", "b", "4"]);
}

#[test]
fn rows_that_are_gone_need_leave_to_go_on() {
    let refused = |old: &str, new: &str, cause: &str| {
        let (sandbox, job) = (
            Sandbox::new(),
            "skyline -q 'a min' --emit changes --block-size 4KB --checkpoint saved",
        );
        piped(&sandbox, &format!("{job} {old}"), &readings(0..3000)).ok();
        sandbox.run(&format!("{job} {new} --rebuild")).fails(1, &[cause, "use --rebuild=partial"]);
        let partial =
            piped(&sandbox, &format!("{job} {new} --rebuild=partial"), &readings(3000..3002));
        assert!(partial.ok().says(&["lacks rows", "3,002 rows"]).stdout.contains("removed"));
    };
    refused("--time t --window 10s --history 0", "--time t --window 1h", "it has no history");
    refused("--time t --window 10s", "--time t --window 1h", "only the rows after 2023-11-14T22:");
    refused("--window-rows 10", "", "only the rows after row ");
    refused("--latest-by s", "--latest-by b", "only the latest row of each value");
    refused(
        "--latest-by s --on-error skip --where 'sqrt(if(b > 9, b, id)) > 0'",
        "--latest-by s",
        "has skipped rows",
    );
    refused("", "--where 'b > 0'", "cannot be read again");
}

#[test]
fn a_job_remembers_that_it_lacks_rows() {
    let (sandbox, job) = (Sandbox::new(), "skyline --checkpoint saved");
    piped(&sandbox, &format!("{job} -q 'a min' --latest-by s"), &readings(0..99)).ok();
    sandbox.run(&format!("{job} -q 'a min' --latest-by id --rebuild=partial")).ok();
    sandbox
        .run(&format!("{job} -q 'b min' --latest-by id --rebuild"))
        .fails(1, &["an earlier rebuild was partial"]);
}

#[test]
fn the_inputs_cannot_change() {
    let sandbox = Sandbox::with("rows.jsonl", readings(0..9));
    sandbox.run("skyline rows.jsonl -q 'a min' --checkpoint saved").ok();
    let job = "skyline rows.jsonl -q 'b min' --checkpoint saved --rebuild";
    sandbox
        .run(&format!("{job} --format jsonl"))
        .fails(1, &["--rebuild cannot change", "its format"]);
    sandbox.write("rows.jsonl", readings(1..20));
    sandbox.run(job).fails(1, &["the input has changed"]);
    sandbox
        .run("skyline rows.jsonl -q 'b min' --rebuild")
        .fails(2, &["--rebuild goes with --checkpoint"]);
    sandbox.run(&format!("{job} --partitioned")).fails(2, &["one order of rows"]);
}

#[test]
fn tumbling_windows_that_are_written_stay() {
    let (sandbox, job) = (
        Sandbox::new(),
        "skyline --time t --tumble 10s --checkpoint saved --rebuild -o out.jsonl --store d.db",
    );
    piped(&sandbox, &format!("{job} -q 'a min'"), "id,t,a\nv,1,1\nw,2,2\nx,11,3\ny,12,4\n").ok();
    piped(&sandbox, &format!("{job} -q 'a max'"), "z,13,0\n").ok();
    assert_eq!(
        Output { status: 0, stdout: sandbox.read("out.jsonl"), stderr: String::new() }.ids(),
        "v y"
    );
    assert_eq!(ask(&sandbox, "select id from front order by id").unwrap(), "v\ny");
}

#[test]
fn a_stream_is_rebuilt_from_the_rows_that_were_pushed() {
    let directory = tempfile::tempdir().unwrap();
    let stream = |query| {
        let job = JobBuilder::skyline(query).option("window-rows", 5).option("rebuild", true);
        job.option("checkpoint", directory.path().display()).build().unwrap().stream().unwrap()
    };
    stream("a min").push([Rows::JsonLines("{\"a\":1,\"b\":2}\n{\"a\":2,\"b\":1}".into())]).unwrap();
    let mut changed = stream("b min");
    assert_eq!(
        changed.result().unwrap().text,
        "{\"id\":\"2\",\"n\":2,\"row\":{\"a\":2,\"b\":1}}\n"
    );
    assert_eq!(changed.close().unwrap().text.lines().count(), 2);
}

/// The job is killed ever later, so that kills fall before, within and after the rebuild.
#[test]
fn a_crash_during_a_rebuild_loses_nothing() {
    let sandbox = Sandbox::with("all.jsonl", readings(0..60_100));
    let flags = "--time t --window 15h --slide 100s --per s --latest-by id";
    let job = format!(
        "skyline {flags} --checkpoint saved --checkpoint-every 20ms -o out.jsonl --store d.db"
    );
    let mut old = sandbox.start(&format!("{job} -q 'avg(a) min'"));
    old.send(&readings(0..60_000));
    wait_until("all rows", || {
        ask(&sandbox, "select rows_read from skystream_tables").is_ok_and(|rows| rows == "60000")
    });
    drop(old);
    let query = "-q 'max(b) min, avg(b) max'";
    for kill in 0..10 {
        let _killed = sandbox.start(&format!("{job} {query} --rebuild -w {}", 1 + kill % 2));
        std::thread::sleep(Duration::from_millis(10 + 8 * kill * kill));
        assert_ne!(ask(&sandbox, "select count(*) from front").unwrap_or_default(), "0");
    }
    piped(&sandbox, &format!("{job} {query} --rebuild"), &readings(60_000..60_100))
        .ok()
        .says(&["60,100 rows"]);
    let expected = sandbox.run(&format!("skyline all.jsonl {flags} {query}")).ok().stdout;
    assert_eq!(held(&sandbox.read("out.jsonl"), "changes"), held(&expected, "changes"));
}
