//! Known answers: the hotel example, and small inputs that other tools get wrong.

use crate::support::{HOTELS, Sandbox, skyline};

const BOTH_MIN: &str = "-q 'a min, b min'";

fn hotels(table: &str, command: &str, members: &[&str]) -> String {
    Sandbox::with("h.csv", table)
        .run(&format!("{command} h.csv -q 'distance min, price min'"))
        .brief(members)
}

#[test]
fn hotel_layers() {
    let layers = |table: &str| {
        let rows = hotels(table, "layers", &["layer", "id"]);
        let rows: Vec<_> = rows.split(", ").map(|row| row.split_once(' ').unwrap()).collect();
        rows.chunk_by(|a, b| a.0 == b.0)
            .map(|layer| layer.iter().map(|row| row.1).collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
            .join(" | ")
    };
    assert_eq!(layers(HOTELS), "p1 p6 p11 | p3 p8 p10 | p2 p5 p9 | p4 p7");
    assert_eq!(
        layers(&format!("{HOTELS}p,18,130\n")),
        "p1 p6 p11 | p3 p10 p | p8 p9 | p2 p5 p7 | p4"
    );
    assert!(hotels(HOTELS, "layers --parents", &["id", "parents"]).contains("p5 p6+p8,"));
    assert_eq!(hotels(HOTELS, "layers --top 4", &["id"]), "p1, p6, p11, p3, p8, p10");
}

#[test]
fn hotel_layers_after_an_expiry() {
    let moves = |first: &str| {
        let line = HOTELS.lines().find(|line| line.starts_with(&format!("{first},"))).unwrap();
        let others: Vec<&str> = HOTELS.lines().skip(1).filter(|other| *other != line).collect();
        let table = format!("id,distance,price\n{line}\n{}\nlast,99,999\n", others.join("\n"));
        let feed =
            hotels(&table, "layers --window-rows 11 --chunk 11", &["at", "op", "id", "layer"]);
        feed.split(", ")
            .filter_map(|change| change.strip_prefix("12 + "))
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert_eq!(moves("p10"), "p7 3, p9 2, last 5");
    assert_eq!(moves("p8"), "p5 2, last 5");
}

#[test]
fn a_tail_point_stays_down_when_another_dominator_remains() {
    let feed = Sandbox::with("t.csv", "a,b\n2,5\n1,6\n5,8\n9,9\n")
        .run(&format!("layers t.csv {BOTH_MIN} --window-rows 3 --emit final"));
    assert_eq!(feed.brief(&["id", "layer"]), "2 1, 3 2, 4 3");
}

#[test]
fn hotel_groups() {
    let counts =
        [1, 2, 3, 4, 11, 12].map(|k| hotels(HOTELS, &format!("groups -k {k} --count"), &["count"]));
    assert_eq!(counts, ["3", "6", "9", "11", "1", "0"]);
    assert_eq!(
        hotels(HOTELS, "groups -k 2", &["group"]),
        "p1+p6, p1+p11, p3+p6, p6+p11, p8+p11, p10+p11"
    );
    assert_eq!(hotels(HOTELS, "groups -k 2 --best 2", &["group", "score"]), "p6+p11 8, p1+p11 7");
}

#[test]
fn counts_outgrow_64_bits_and_lists_are_refused() {
    let sandbox = Sandbox::with("t.csv", "a,b\n".to_owned() + &"1,1\n".repeat(1000));
    let counted = sandbox.run(&format!("groups t.csv {BOTH_MIN} -k 10 --count")).ok();
    assert_eq!(counted.stdout, "{\"count\":263409560461970212832400}\n");
    sandbox
        .run(&format!("groups t.csv {BOTH_MIN} -k 10"))
        .fails(1, &["263,409,560,461,970,212,832,400 groups", "--count"]);
    sandbox
        .run(&format!("groups t.csv {BOTH_MIN} -k 3 --emit changes --max-groups 500"))
        .fails(1, &["--max-groups"]);
    sandbox
        .run(&format!("layers t.csv {BOTH_MIN} --max-state 10KB"))
        .fails(1, &["--max-state", "coarser"]);
}

#[test]
fn the_rows_that_why_asks_about_count_towards_the_limit() {
    let rows = "id,v\nwinner,0\n".to_owned() + &"loser,1\n".repeat(400_000);
    Sandbox::with("t.csv", rows)
        .run("why loser t.csv -q 'v min' --max-state 5MB")
        .fails(1, &["--max-state"]);
}

#[test]
fn numbers_compare_exactly() {
    let cases = [
        ("NaN,NaN\n1,1\n2,2", "2"),
        ("2,2\nNaN,NaN\n1,1", "3"),
        ("1,1\n2,2\nNaN,NaN", "1"),
        ("1,1\n1,1", "1 2"),
        ("9007199254740993,1\n9007199254740992,1", "2"),
        ("18446744073709551615,1\n18446744073709551614,1", "2"),
        ("-0.0,2\n0.0,1", "2"),
        ("inf,1\n,1", "1"),
        ("10,1\n9,1", "2"),
    ];
    for (rows, winners) in cases {
        assert_eq!(skyline("t.csv", format!("a,b\n{rows}\n"), BOTH_MIN), winners, "{rows}");
    }
    assert_eq!(skyline("t.csv", "a,b\n10,100\n5,100\n", "-q 'a max, b max'"), "1");
    assert_eq!(
        skyline("t.csv", "a,b,c\n-inf,1,1\n0,0,0\n1,-inf,1\n", "-q 'a min, b min, c min'"),
        "1 2 3"
    );
    assert_eq!(skyline("t.csv", "a\n-9223372036854775808\n5\n", "-q 'a max'"), "2");
}

#[test]
fn equal_rows_share_a_layer() {
    let layers = Sandbox::with("t.csv", "a\n.1\n.1\n.2\n.3\n.5\n").run("layers t.csv -q 'a min'");
    assert_eq!(layers.brief(&["layer"]), "1, 1, 2, 3, 4");
}

#[test]
fn every_tied_row_is_kept_by_both_engines() {
    let sandbox = Sandbox::with("t.csv", "a,b\n".to_owned() + &"1,2\n0,0\n2,1\n".repeat(3001));
    for (query, engine) in [("a max, b max", "filter Growing"), ("a max 0..2, b max 0..2", "SLS")] {
        assert_eq!(
            sandbox
                .run(&format!("skyline t.csv -v --to jsonl -q '{query}'"))
                .says(&[engine])
                .lines()
                .len(),
            6002
        );
    }
}

#[test]
fn no_rows_give_no_output() {
    for (name, content) in
        [("t.csv", "a,b\n"), ("t.csv", "a,b"), ("t.csv", ""), ("t.jsonl", ""), ("t.json", "[]")]
    {
        assert_eq!(
            Sandbox::with(name, content)
                .run(&format!("skyline {name} {BOTH_MIN}"))
                .ok()
                .says(&["0 rows read"])
                .stdout,
            ""
        );
    }
}

#[test]
fn a_front_on_which_every_row_wins() {
    let rows: String = (0..20_000).map(|i| format!("{i},{}\n", 20_000 - i)).collect();
    assert_eq!(
        Sandbox::with("t.csv", format!("a,b\n{rows}"))
            .run(&format!("skyline t.csv {BOTH_MIN}"))
            .ok()
            .stdout,
        format!("a,b\n{rows}")
    );
}

#[test]
fn why_names_the_rows_that_win_and_in_what() {
    let sandbox = Sandbox::with("h.csv", HOTELS);
    let why =
        |rest: &str| sandbox.run(&format!("why {rest} h.csv -q 'distance min, price min'")).ok();
    let beaten = &why("p5").lines()[0];
    assert_eq!(
        (&beaten["by"][0]["id"], &beaten["by"][1]["values"]["price"]),
        (&"p6".into(), &"60".into())
    );
    assert!(why("p5 --to table").stdout.contains("p11  16 (better)  60 (better)"));
    let cases = [
        ("p6", "true"),
        ("p5 --at 5", "true"),
        ("p5 --at 4", "false not yet arrived 5"),
        ("p1 --window-rows 3", "false expired 4"),
        ("p6 --where 'price < 200'", "false filtered out"),
        ("p5 --by id", "true"),
        ("nobody", "false not found"),
    ];
    cases.into_iter().for_each(|(rest, answer)| {
        assert_eq!(why(rest).brief(&["skyline", "why", "at"]), answer, "{rest}")
    });

    let sensors = Sandbox::with("s.csv", "id,t,v\na,10,1\nb,11,2\na,12,3\n");
    let why = |rest: &str| {
        sensors
            .run(&format!("why a s.csv -q 'v min' --time t --window 1m --latest-by id {rest}"))
            .brief(&["n", "why", "at"])
    };
    assert_eq!(why(""), "1 replaced 1970-01-01T00:00:12Z, 3 dominated");
    assert_eq!(why("--at 1970-01-01T00:00:11Z"), "1, 3 not yet arrived 1970-01-01T00:00:12Z");
}

/// Large enough for the filters to step aside and for the merge to use its threads.
#[test]
fn a_large_front_is_the_same_as_a_result_and_as_a_feed_on_any_workers() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", sandbox.run("generate --dist anti --dims 7 --rows 14000").ok().stdout);
    let query: Vec<String> = (1..=7).map(|column| format!("a{column} min")).collect();
    let run = |command: &str| {
        sandbox
            .run(&format!("{command} t.csv -q '{}' --to jsonl --block-size 200KB", query.join(",")))
            .ok()
    };
    let feed = run("skyline --emit changes --chunk 500 -w 2");
    assert!(feed.stdout == run("skyline --emit changes --chunk 500 -w 1").stdout);
    let mut replayed = std::collections::BTreeSet::new();
    for line in feed.lines() {
        let n = line["n"].as_u64().unwrap();
        assert!(if line["op"] == "+" { replayed.insert(n) } else { replayed.remove(&n) });
    }
    assert!(replayed.len() > 5000);
    for command in ["skyline -w 1", "skyline -w 3", "layers --depth 1 -w 2"] {
        assert!(
            run(command)
                .lines()
                .iter()
                .map(|line| line["n"].as_u64().unwrap())
                .eq(replayed.iter().copied()),
            "{command}"
        );
    }
}

#[test]
fn why_selects_nothing_of_an_expired_entity() {
    let sandbox = Sandbox::with("t.csv", "u,a\nx,1\ny,2\n");
    let line = "why x t.csv --per u -q 'sum(a) max' --window-rows 1 --select 'u, sum(a)'";
    let answer = sandbox.run(line).ok().stdout;
    assert!(answer.ends_with("\"row\":{\"u\":\"x\",\"sum(a)\":null}}\n"), "{answer}");
}
