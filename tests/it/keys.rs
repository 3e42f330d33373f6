//! Keys that are written in several ways.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Sandbox, skyline};

#[test]
fn a_whole_number_is_one_key_in_its_first_spelling() {
    for seed in 0..4 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (mut mixed, mut alike, mut first) = (String::new(), String::new(), [None; 6]);
        for _ in 0..60 {
            let (key, value) = (random.random_range(0..6), random.random_range(0..9));
            let suffix = ["", ".0", ".00"][random.random_range(0..3)];
            mixed += &format!("{key}{suffix},{value}\n");
            alike += &format!("{key}{},{value}\n", first[key].get_or_insert(suffix));
        }
        let sandbox = Sandbox::with("q.csv", "name,query,where\nana,v min,\nbo,v max,v < 7\n");
        for job in [
            "skyline -q 'v min' --by k --select v",
            "skyline -q 'v min' --latest-by k --select v --emit changes --chunk 7",
            "skyline --queries q.csv --by 'v > 3,k' --select v",
            "skyline --per k -q 'avg(v) max, count() max' --window-rows 20 --chunk 5",
            "groups -k 2 --count -q 'v min' --by 'each(k)'",
        ] {
            let run = |rows: &str, flags: &str| {
                sandbox.write("in.csv", format!("k,v\n{rows}"));
                sandbox.run(&format!("{job} in.csv --to jsonl {flags}")).ok().stdout
            };
            assert_eq!(run(&mixed, "-w 3 --block-size 40"), run(&alike, "-w 1"), "{job}");
        }
    }
    let sandbox = Sandbox::with("in.csv", "k,v\n7.0,2\n007,1\n1.10,1\n1.1,1\n");
    let job = "skyline in.csv -q 'v min' --by k --to jsonl --checkpoint saved";
    sandbox.run(job).ok();
    sandbox.append("in.csv", "7,1\n");
    assert_eq!(sandbox.run(job).brief(&["key", "n"]), "007 2, 1.10 3, 1.1 4, 7.0 5");
}

#[test]
fn a_key_that_nearly_matches_stops_a_lookup_or_warns_once() {
    let sandbox = Sandbox::with("t.csv", "k,w\n7,3\n02134,2\nNew York,1\ncaf\u{e9},0\n");
    let job = "skyline -q 't.w min' --to jsonl --lookup";
    sandbox.write("in.csv", "id,key\na,7.0\nb,Paris\n");
    assert_eq!(sandbox.run(&format!("{job} 't.csv on k = key' in.csv")).ids(), "a");
    for (key, near) in [
        ("2134", "02134"),
        ("new york", "New York"),
        ("New  York", "New York"),
        ("cafe\u{301}", "caf\u{e9}"),
    ] {
        let rows = format!("id,key\na,7\nb,{key}\nc,{key}\n");
        sandbox.write("in.csv", &rows);
        let advice = "on fold(k) = fold(key)";
        sandbox
            .run(&format!("{job} 't.csv on k = key' in.csv"))
            .fails(1, &["line 3", key, near, advice, "--as-is=keys"]);
        assert_eq!(sandbox.run(&format!("{job} 't.csv {advice}' in.csv")).ids(), "b c");
        assert_eq!(
            sandbox.run(&format!("{job} 't.csv on k = key' in.csv --as-is=keys")).ids(),
            "a"
        );
        assert_eq!(
            sandbox.run(&format!("{job} 't.csv on k = key' in.csv --where \"id = 'a'\"")).ids(),
            "a"
        );
        let mut piped = sandbox.start(&format!("{job} 't.csv on k = key' --block-size 1"));
        piped.send(&rows);
        assert_eq!(piped.finish().ok().stderr.matches(advice).count(), 1);
    }
    sandbox.write("in.csv", "id,key,v\na,Paris,1\n");
    sandbox
        .run(&format!("{job} 't.csv on k = key' in.csv"))
        .fails(1, &["no row's \"key\"", "--as-is=keys"]);
    assert_eq!(sandbox.run(&format!("{job} 't.csv on k = key' in.csv --as-is=keys")).ids(), "a");
    sandbox.run("skyline in.csv -q 'v min' --select t.w --lookup 't.csv on k = key'").ok();
    assert_eq!(skyline("in.csv", "id,v\n\" 0A b\",1\n", "-q 'v min' --id 'fold(id)'"), "ab");
}

#[test]
fn a_table_is_doubted_as_an_input_is() {
    let sandbox = Sandbox::with("in.csv", "id,k\na,x\nb,y\n");
    let run = |table: &str, query: &str| {
        sandbox.write("t.csv", table);
        sandbox.run(&format!("skyline in.csv --lookup 't.csv on k' --to jsonl -q {query}"))
    };
    let times = "k,time,time_unit\nx,900,ms\ny,2,s\n";
    run(times, "'t.time min'").fails(1, &["with_unit(t.time, t.time_unit)"]);
    assert_eq!(run(times, "'with_unit(t.time, t.time_unit) min'").ids(), "a");
    assert_eq!(run(times, "'t.time min' --by k").ids(), "a b");
    run("k,w\nx,3\ny,-9999\n", "'t.w min'").fails(1, &["--null=-9999"]);
    assert_eq!(run("k,w\nx,3\ny,-9999\n", "'t.w min' --null=-9999").ids(), "a");
}

#[test]
fn the_latest_rows_stay_whole_while_their_chunks_are_compacted() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let (mut text, mut latest) = ("id,k,v,pad\n".to_owned(), std::collections::BTreeMap::new());
    for id in 0..20_000 {
        // A few keys come seldom, so that their rows outlive the rest of their chunks.
        let key = if random.random_bool(0.02) {
            random.random_range(0..300)
        } else {
            random.random_range(300..900)
        };
        let value = random.random_range(0..10);
        let line = format!("{id},{key},{value},{}\n", "x".repeat(id % 200));
        text += &line;
        latest.insert(key, (id, value, line));
    }
    let mut winners = Vec::from_iter(latest.into_values().filter(|(_, value, _)| *value == 1));
    winners.sort();
    let expected =
        format!("id,k,v,pad\n{}", String::from_iter(winners.into_iter().map(|(.., line)| line)));
    let sandbox = Sandbox::with("in.csv", text);
    for workers in [1, 3] {
        let flags =
            format!("--latest-by k --where 'v > 0' --max-state 1MB --block-size 8KB -w {workers}");
        assert_eq!(
            sandbox.run(&format!("skyline in.csv -q 'v min' {flags}")).ok().stdout,
            expected
        );
    }
}
