//! With `--checkpoint`, an edit that has been answered survives a kill at any moment.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{BEARER, Client, Served};
use crate::history::{held, readings};
use crate::subscribers::lines_of;
use crate::support::{Sandbox, free_address, repository, setting, wait_until};

/// What each name may be: as its last answered edit has left it, or as an edit without an answer would.
type Possible = BTreeMap<String, Vec<Option<String>>>;

/// Sets and removes queries until the server goes away.
fn edit(client: &Client, names: [&str; 3], seed: u64) -> Possible {
    let (mut random, mut possible) = (ChaCha8Rng::seed_from_u64(seed), Possible::new());
    loop {
        let name = names[random.random_range(0..3)];
        let target = random.random_range(0..999);
        let query = random
            .random_bool(0.7)
            .then(|| format!("a around {target}, b {}", ["min", "max"][target % 2]));
        let body =
            query.as_ref().map_or(String::new(), |query| format!(r#"{{"query": "{query}"}}"#));
        let method = if query.is_some() { "PUT" } else { "DELETE" };
        let Some(answer) = client.try_ask(method, &format!("/queries/{name}"), &[BEARER], &body)
        else {
            // A list that begins with an empty text goes on from what the name had before this run.
            possible.entry(name.to_owned()).or_insert(vec![Some(String::new())]).push(query);
            return possible;
        };
        assert!([200, 201, 204, 404].contains(&answer.status), "{answer:?}");
        possible.insert(name.to_owned(), vec![query]);
    }
}

#[test]
fn an_answered_edit_survives_a_kill() {
    let (sandbox, address, mut random) =
        (Sandbox::new(), free_address(), ChaCha8Rng::seed_from_u64(1));
    let (flags, names) = ("--window-rows 300 --chunk 10", [["a", "b", "c"], ["d", "e", "f"]]);
    let (mut known, mut possible) = (BTreeMap::<&str, Option<String>>::new(), Possible::new());
    let kills = setting("SKYSTREAM_KILLS").unwrap_or(12);
    sandbox.write("rows.jsonl", readings(0..1));
    for kill in 0..=kills {
        let (every, workers) = (["1h", "20ms"][kill as usize % 3 / 2], 1 + kill % 2);
        let line = format!(
            "skyline rows.jsonl --follow --accept-queries {flags} --checkpoint saved --checkpoint-every {every} -w {workers} -o out.jsonl"
        );
        let Served { job, client } = Served::spawn(&sandbox, &line, &address).ready();
        for name in names.as_flattened() {
            let found = client.get(name).body["query"].as_str().map(str::to_owned);
            let before = known.insert(name, found.clone()).flatten();
            let allowed = possible.remove(*name).unwrap_or(vec![before.clone()]);
            let is_as_before = allowed[0].as_deref() == Some("") && found == before;
            assert!(
                allowed.contains(&found) || is_as_before,
                "{name} is {found:?} and not {allowed:?}\n{}",
                job.stderr()
            );
        }
        if kill == kills {
            for (name, query) in
                known.iter().filter_map(|(name, query)| Some((name, query.as_ref()?)))
            {
                let alone =
                    sandbox.run(&format!("skyline rows.jsonl -q '{query}' {flags}")).ok().stdout;
                let feed = || {
                    lines_of(
                        sandbox.read("out.jsonl").rsplit_once('\n').unwrap_or_default().0,
                        name,
                    )
                };
                wait_until(name, || held(&feed(), "changes") == held(&alone, "changes"));
            }
            return;
        }
        std::thread::scope(|scope| {
            let editors = names.map(|names| {
                let (client, seed) = (client.clone(), random.random());
                scope.spawn(move || edit(&client, names, seed))
            });
            sandbox.append("rows.jsonl", &readings(1 + 200 * kill..1 + 200 * (kill + 1)));
            std::thread::sleep(Duration::from_micros(random.random_range(0..120_000)));
            drop(job);
            possible.extend(editors.into_iter().flat_map(|editor| editor.join().unwrap()));
        });
    }
}

#[test]
fn a_stopped_query_that_is_set_again_runs_after_a_kill() {
    let sandbox = Sandbox::with("rows.csv", "id,a\n");
    let line = "skyline rows.csv --follow --accept-queries --checkpoint saved --checkpoint-every 1h -o out.jsonl";
    let Served { job, client } = Served::start(&sandbox, line);
    client.put("ann", "a min");
    sandbox.append("rows.csv", "x,oops\n");
    wait_until("the stop", || client.get("ann").body["stopped"] == true);
    job.signal("TERM");
    job.finish();

    let Served { job, client } = Served::start(&sandbox, line);
    assert_eq!(client.put("ann", "a min").body["stopped"], false);
    drop(job);
    let Served { job, client } = Served::start(&sandbox, line);
    sandbox.append("rows.csv", "y,2\n");
    client.shows("ann", "y");
    drop(job);

    sandbox.write("rows.csv", "id,a\nz,1\n");
    let other = Served::spawn(&sandbox, line, &free_address());
    other
        .job
        .finish()
        .fails(1, &["delete the checkpoint directory", "queries, which holds the queries"]);
}

#[test]
fn a_stored_log_opens_and_only_its_last_entry_may_be_cut() {
    let stored = std::fs::read(repository("tests/fixtures/format-4/accepted.queries")).unwrap();
    let names = |bytes: &[u8]| {
        let sandbox = Sandbox::with("saved/queries", bytes);
        sandbox.write("q.csv", "name,query\n");
        sandbox.write("t.csv", "id,a\nx,1\ny,2\n");
        // A job that no longer accepts queries keeps those that it has.
        sandbox.run("skyline t.csv --queries q.csv --per id --checkpoint saved")
    };
    assert_eq!(names(&stored).brief(&["query", "id"]), "ann y, cy x");
    assert_eq!(names(&stored[..stored.len() - 3]).brief(&["query", "id"]), "ann y, bo y, cy x");
    let mut damaged = stored.clone();
    damaged[12] ^= 1;
    names(&damaged).fails(1, &["queries is damaged"]);
}

#[test]
fn a_query_that_a_rebuilt_job_cannot_use_stops_and_can_be_removed() {
    let (sandbox, job) =
        (Sandbox::new(), "skyline --accept-queries --window-rows 9 --checkpoint saved --rebuild");
    let Served { job: mut old, client } = Served::start(&sandbox, &format!("{job} --per id"));
    client.put("ann", "sum(a) max");
    old.send("id,a\nx,1\ny,2\n");
    old.finish().ok();
    let Served { job: new, client } = Served::start(&sandbox, job);
    assert_eq!(client.get("ann").body["stopped"], true);
    assert_eq!((client.put("bo", "a min").ids(), client.delete("ann")), ("x".to_owned(), 204));
    new.finish().ok().says(&["stopping the query \"ann\""]);
}
