//! Expressions by example: mistakes, exact arithmetic, odd names and computed columns.

use crate::support::{Sandbox, refused, skyline};

const POSTS: &str = "id,author,likes,followers\na,ann,10,100\nb,bob,6,8\nc,ann,1,4\n";

/// Asserts a usage error whose caret starts under `place`, and that says each of `phrases`.
#[track_caller]
fn points_at(flags: &str, place: &str, phrases: &[&str]) {
    let output = Sandbox::with("t.csv", POSTS).run(&format!("skyline t.csv {flags}"));
    let message = output.fails(2, phrases).stderr;
    let lines: Vec<&str> = message.lines().collect();
    let marked = lines.windows(2).find_map(|pair| pair[0].get(pair[1].find('^')?..));
    assert!(marked.is_some_and(|marked| marked.starts_with(place)), "not at {place}:\n{message}");
}

/// The value of `expression` for one row of `a` and `b`.
#[track_caller]
fn computed(expression: &str, row: &str) -> String {
    let sandbox = Sandbox::with("t.csv", format!("a,b\n{row}\n"));
    let csv = sandbox
        .run(&format!("skyline t.csv --let 'v = {expression}' -q 'v min' --to csv"))
        .ok()
        .stdout;
    let [names, values] = [0, 1].map(|line| csv.lines().nth(line).unwrap().split(','));
    names.zip(values).find(|&(name, _)| name == "v").expect(&csv).1.to_owned()
}

#[test]
fn unknown_names_get_the_nearest() {
    points_at("-q 'likes max, sqr(followers) min'", "sqr(", &["unknown function", "sqrt"]);
    points_at("-q 'likes / folowers max'", "folowers", &["followers"]);
    points_at("-q 'likes max' --where '2 * likse > 1'", "likse", &["likes"]);
    points_at("-q 'v max' --let 'v = 1 + likse'", "likse", &["likes"]);
    points_at("-q 'sum(likse) max' --per author", "likse", &["likes"]);
}

#[test]
fn arguments_are_counted_and_typed() {
    points_at("-q '1 + pow(likes) max'", "pow(", &["1 argument", "pow(base, exponent)"]);
    points_at("-q 'abs(likes, 2) max'", "abs(", &["2 arguments"]);
    points_at("-q \"likes + 'many' max\"", "'many'", &["text where a number is wanted"]);
    points_at("-q 'sqrt(lower(author)) max'", "lower(", &["text where a number is wanted"]);
    refused("t.csv", POSTS, "-q 'likes + author max'", 1, &["author", "ann", "line 2"]);
}

#[test]
fn parts_of_a_text_are_found_by_a_pattern_or_from_the_end() {
    assert_eq!(computed(r"extract(a, '\''([\d.]+)GHz'\'')", "Core i5 2.3GHz,0"), "2.3");
    assert_eq!(computed(r"extract(a, '\''\d+'\'') + b", "1920x1080,1"), "1921");
    assert_eq!(computed(r"coalesce(extract(a, '\''x(\d)|y'\''), b)", "y,7"), "7");
    assert_eq!(computed(r"split_part(a, '\''x'\'', -1)", "1920x1080,0"), "1080");
    assert_eq!(computed(r"coalesce(split_part(a, '\''x'\'', -3), b)", "1920x1080,7"), "7");
    points_at(
        r#"-q "extract(author, '(a') max""#,
        "'(a'",
        &["regular expression", "unclosed group"],
    );
}

#[test]
fn between_includes_its_ends_and_as_names_a_selected_value() {
    let ids = |condition: &str| {
        skyline("t.csv", POSTS, &format!("-q 'likes max, followers min' --where '{condition}'"))
    };
    assert_eq!(ids("likes between 1 and 6"), "b c");
    assert_eq!(ids("likes between 2 and 10 and followers < 50"), "b");
    assert_eq!(ids("likes not between 2 and 9"), "a c");
    let job = "skyline t.csv -q 'likes max, followers min' --to csv --select 'id as post, likes / followers as \"per head\"'";
    let output =
        Sandbox::with("t.csv", POSTS).run(&format!("{job} --sort '\"per head\" max'")).ok();
    assert_eq!(output.stdout, "post,per head\nb,0.75\nc,0.25\na,0.1\n");
}

#[test]
fn a_cycle_of_lets_is_spelled_out() {
    points_at("-q 'x max' --let 'x = y + 1' --let 'y = 2 * x'", "x", &["cycle", "x -> y -> x"]);
    points_at("-q 'likes max' --let 'x = x + 1'", "x + 1", &["cycle"]);
}

#[test]
fn aggregates_and_per_go_together() {
    points_at("-q 'likes max, avg(followers) min'", "avg(", &["needs --per"]);
    points_at("-q 'count() max, likes max' --per author", "likes", &["avg(likes)"]);
    points_at("-q 'count() max' --per author --having 'likes > 1'", "likes", &["avg(likes)"]);
    points_at("-q 'sum(max(likes)) max' --per author", "max(likes", &["within another"]);
    refused("t.csv", POSTS, "-q 'likes max' --having 'likes > 1'", 2, &["--per"]);
    refused("t.csv", POSTS, "-q 'count() max' --per author --id id", 2, &["--id", "--per"]);
    refused("t.csv", POSTS, "-q 'count() max' --per author --missing error", 2, &["--per"]);
}

#[test]
fn an_operator_needs_its_spaces() {
    points_at("-q 'likes/followers max'", "likes/followers", &["space", "likes / followers"]);
    points_at("-q 'likes /followers max'", "/followers", &["space"]);
    assert_eq!(skyline("t.csv", POSTS, "-q 'likes / followers max'"), "b");
}

#[test]
fn distances_are_by_haversine() {
    let km = |from: &str, to: &str| -> f64 {
        computed(&format!("distance_km(a, b, {to})"), from).parse().unwrap()
    };
    let half_way_round = std::f64::consts::PI * 6371.0088;
    for (from, to, share) in [
        ("48.14,11.58", "48.14, 11.58", 0.0),
        ("0,0", "90, 77", 0.5),
        ("0,179.5", "0, -179.5", 1.0 / 180.0),
        ("45,0", "45, 90", 1.0 / 3.0),
        ("0,-30", "0, 150", 1.0),
    ] {
        assert!((km(from, to) - share * half_way_round).abs() < 1e-6, "{from} to {to}");
    }
    assert_eq!(computed("distance_km(a, b, 0, 0)", "1,"), "");
}

#[test]
fn whole_numbers_are_exact_while_they_fit() {
    assert_eq!(computed("a + b", "9007199254740992,1"), "9007199254740993");
    assert_eq!(computed("a - b", "9223372036854775807,9223372036854775806"), "1");
    assert_eq!(computed("a * b", "3037000499,-3037000499"), "-9223372030926249001");
    assert_eq!(computed("a * b", "9223372036854775807,4").parse(), Ok(2f64.powi(65)));
    assert_eq!(computed("a / b", "7,2"), "3.5");
    assert_eq!(computed("a / b", "7,0"), "");
    let rows = "id,a,b\nx,9007199254740992,0\ny,9007199254740992,1\n";
    assert_eq!(skyline("t.csv", rows, "-q 'a + b max'"), "y");
}

#[test]
fn a_time_minus_a_time_is_seconds() {
    assert_eq!(computed("b - a", "2026-01-01T00:00:00Z,2026-01-01T00:01:30.5Z"), "90.5");
}

#[test]
fn a_text_that_is_a_name_is_that_field() {
    let csv = "id,a,b,\"a,b\",a + b,lower(id),tokens/s\nx,1,1,p,p,p,1\ny,2,2,p,p,p,2\n";
    let json = r#"{"id":"x","a":1,"b":1,"a,b":"p","a + b":"p","lower(id)":"p","tokens/s":1}
{"id":"y","a":2,"b":2,"a,b":"p","a + b":"p","lower(id)":"p","tokens/s":2}"#;
    for (file, rows) in [("t.csv", csv), ("t.jsonl", json)] {
        for name in ["a,b", "a + b", "lower(id)"] {
            assert_eq!(skyline(file, rows, &format!("-q 'tokens/s max' --by '{name}'")), "y");
            assert_eq!(skyline(file, rows, &format!("-q 'a min' --latest-by '{name}'")), "y");
            assert_eq!(skyline(file, rows, &format!("-q 'a min' --id '{name}'")), "p");
            assert_eq!(skyline(file, rows, &format!("-q 'count() max' --per '{name}'")), "p");
        }
        assert_eq!(skyline(file, rows, "-q 'tokens/s max' --by 'b + a'"), "x y");
    }
}

#[test]
fn computed_values_are_columns() {
    let sandbox = Sandbox::with("t.csv", POSTS);
    let run = |flags: &str| sandbox.run(&format!("skyline t.csv {flags}")).ok().stdout;
    let rows = "--let 'rate = likes / followers' -q 'rate max, likes + 1 max'";
    assert_eq!(
        run(&format!("{rows} --to csv")),
        "id,n,author,likes,followers,rate,likes + 1\na,1,ann,10,100,0.1,11\nb,2,bob,6,8,0.75,7\n"
    );
    let table = run(&format!("{rows} --to table"));
    assert!(["rate", "likes + 1", "0.75", "11"].iter().all(|text| table.contains(text)), "{table}");

    let entities = "--per author --let 'posts = count()' -q 'posts max, avg(likes) max'";
    assert_eq!(
        run(&format!("{entities} --to csv")),
        "id,n,posts,avg(likes)\nbob,2,1,6\nann,3,2,5.5\n"
    );
    let table = run(&format!("{entities} --to table"));
    assert!(
        ["posts", "avg(likes)", "ann", "5.5"].iter().all(|text| table.contains(text)),
        "{table}"
    );
}

#[test]
fn a_repeated_flag_joins_its_values() {
    let run = |flags: &str| {
        Sandbox::with("t.csv", POSTS).run(&format!("skyline t.csv --to jsonl {flags}"))
    };
    let conditions = "-q 'likes max' --where 'likes < 2' --where 'likes < 7'";
    assert_eq!(run(conditions).ids(), "c");
    let lets = run("--let 'x = likes' --let 'y = 2 * x' -q 'y max'");
    assert!(!lets.stderr.contains("warning"), "{}", lets.stderr);
}

#[test]
fn an_entity_keeps_infinite_and_listed_aggregates_in_csv() {
    let sandbox = Sandbox::with("t.jsonl", r#"{"s":"a","v":"inf","tags":["x"]}"#);
    let flags = "--per s -q 'sum(v) max, length(last(tags)) max' --to csv";
    let output = sandbox.run(&format!("skyline t.jsonl {flags}")).ok().stdout;
    assert_eq!(output.lines().nth(1), Some(r#"a,1,1e999,"[""x""]",1"#));
}
