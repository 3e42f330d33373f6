//! Short lists, typed rows, tumbling windows and quiet feeds, by example.

use crate::support::{HOTELS, Output, Sandbox};

/// The best of each ten seconds is b, then c, then nothing, then d.
const READINGS: &str = "id,v,t\na,2,0\nb,1,9\nc,5,10\nd,7,35\n";

fn hotels(command: &str, flags: &str) -> Output {
    Sandbox::with("h.csv", HOTELS)
        .run(&format!("{command} h.csv -q 'distance min, price min' {flags}"))
}

fn lowest(rows: &str, flags: &str) -> Output {
    Sandbox::with("t.csv", rows).run(&format!("skyline t.csv -q 'v min' {flags}"))
}

#[test]
fn the_first_pick_is_the_knee_and_weights_move_it() {
    let picks = |flags| hotels("skyline", &format!("--to jsonl {flags}")).brief(&["pick", "id"]);
    assert_eq!(picks("--pick 1"), "1 p6");
    assert_eq!(picks("--pick 9"), "1 p6, 2 p11, 3 p1");
    assert_eq!(picks("--pick 1 --weights 3,1"), "1 p1");
    assert_eq!(picks("--pick 1 --weights 0,1"), "1 p11");
    assert_eq!(picks("--pick 2 --sort price --limit 1"), "2 p11");
}

#[test]
fn selected_cells_are_typed() {
    let rows = "v;price;big;code;ok;when;size;note\n\
        1;21,21;9007199254740993;007;true;2024-03-15 13:00:00;8GB;NA\n";
    let flags =
        "--let 'cost = 2 * v' --select 'when, price, big, code, ok, size, note, cost, v > 1'";
    assert_eq!(
        lowest(rows, &format!("{flags} --time-zone Europe/Rome")).ok().stdout,
        r#"{"id":"1","n":1,"row":{"when":"2024-03-15T12:00:00Z","price":21.21,"big":9007199254740993,"code":"007","ok":true,"size":8000000000,"note":null,"cost":2,"v > 1":false}}"#.to_owned() + "\n"
    );
}

#[test]
fn groups_have_a_row_for_each_member() {
    assert_eq!(
        hotels("groups", "-k 2 --best 1 --select price").ok().lines()[0]["rows"].to_string(),
        r#"[{"price":260},{"price":60}]"#
    );
}

#[test]
fn a_short_list_in_every_format() {
    let list = |flags| hotels("skyline", &format!("--sort price --limit 2 {flags}")).ok().stdout;
    assert_eq!(list(""), "id,distance,price\np11,16,60\np6,8,260\n");
    assert_eq!(list("--select price,id --to csv"), "price,id\n60,p11\n260,p6\n");
    assert_eq!(list("--select price,id --to table"), "price  id\n   60  p11\n  260  p6\n");

    let sandbox = Sandbox::with("h.csv", HOTELS);
    let job = "command = 'skyline'\ninputs = 'h.csv'\nquery = 'distance min, price min'\n";
    sandbox.write("job.toml", format!("{job}pick = 1\nweights = '1,3'\nselect = 'id,price'"));
    sandbox.run("run job.toml -o out.parquet").ok();
    assert_eq!(
        sandbox.run("skyline out.parquet -q 'price min'").brief(&["pick", "id", "price"]),
        "1 p11 60"
    );
}

#[test]
fn each_window_is_written_with_its_bounds() {
    assert_eq!(
        lowest(READINGS, "--time t --tumble 10s --select id,v --to csv").ok().stdout,
        "from,at,id,v\n\
         1970-01-01T00:00:00Z,1970-01-01T00:00:10Z,b,1\n\
         1970-01-01T00:00:10Z,1970-01-01T00:00:20Z,c,5\n\
         1970-01-01T00:00:30Z,1970-01-01T00:00:40Z,d,7\n"
    );
    assert_eq!(
        lowest("v,t\n1,1969-12-31T23:59:59Z\n", "--time t --tumble 1h").brief(&["from", "at"]),
        "1969-12-31T23:00:00Z 1970-01-01T00:00:00Z"
    );
}

#[test]
fn days_start_at_local_midnight_when_the_clocks_change() {
    let days = |zone: &str, times: &[&str]| {
        let rows: String = times.iter().map(|time| format!("1,{time}\n")).collect();
        lowest(&format!("v,t\n{rows}"), &format!("--time t --tumble 1d --time-zone {zone}"))
            .brief(&["from", "at"])
    };
    assert_eq!(
        days("Europe/Rome", &["2024-03-31 23:59:59", "2024-10-27 23:30:00", "2024-10-28"]),
        "2024-03-30T23:00:00Z 2024-03-31T22:00:00Z, \
         2024-10-26T22:00:00Z 2024-10-27T23:00:00Z, \
         2024-10-27T23:00:00Z 2024-10-28T23:00:00Z"
    );
    // This day had no midnight.
    assert_eq!(
        days("America/Sao_Paulo", &["2018-11-04 01:00:00"]),
        "2018-11-04T03:00:00Z 2018-11-05T02:00:00Z"
    );
}

#[test]
fn a_row_is_late_only_once_its_window_is_written() {
    let rows = "id,v,t\na,5,8\nb,4,2\nc,9,10\nd,1,9\n";
    assert_eq!(lowest(rows, "--time t --tumble 10s").ids(), "d c");
    let output = lowest(rows, "--time t --tumble 10s --lateness 0").says(&["1 late"]);
    let mut words = output.stderr.split_whitespace().skip_while(|&word| word != "--lateness");
    let advice = words.nth(1).unwrap().to_owned();
    assert_eq!(output.ids(), "b c");

    let output = lowest(rows, &format!("--time t --tumble 10s --lateness {advice}"));
    assert_eq!(output.stderr, "4 rows read\n");
    assert_eq!(output.ids(), "d c");
}

#[test]
fn a_live_window_is_written_when_the_watermark_reaches_its_end() {
    let sandbox = Sandbox::new();
    let mut job = sandbox.start("skyline -q 'v min' --time t --tumble 10s");
    job.send("id,v,t\na,2,0\nb,1,9\nc,5,10\n");
    job.await_output("\"id\":\"b\"");
    job.signal("INT");
    assert_eq!(job.wait().fails(130, &["3 rows read"]).lines().len(), 1);
}

#[test]
fn on_the_arrival_clock_windows_close_and_holds_end_in_silence() {
    for flags in ["--tumble 50ms", "--window 1h --emit members --hold 50ms"] {
        let sandbox = Sandbox::new();
        let mut job = sandbox.start(&format!("skyline -q 'v min' {flags}"));
        job.send("{\"id\":\"a\",\"v\":1}\n");
        job.await_output("\"id\":\"a\"");
        assert_eq!(job.finish().ids(), "a");
    }
}

#[test]
fn a_snapshot_says_when_it_is_empty() {
    let output = lowest(READINGS, "--time t --window 10s --limit 1 --select v").ok();
    let expected = r#"{"at":"1970-01-01T00:00:00Z","id":"a","n":1,"row":{"v":2}}
{"at":"1970-01-01T00:00:09Z","id":"b","n":2,"row":{"v":1}}
{"at":"1970-01-01T00:00:19Z","id":"c","n":3,"row":{"v":5}}
{"at":"1970-01-01T00:00:20Z","empty":true}
{"at":"1970-01-01T00:00:35Z","id":"d","n":4,"row":{"v":7}}
"#;
    assert_eq!(output.stdout, expected);
}

#[test]
fn a_hold_passes_over_new_readings_and_short_spells() {
    let rows = "id,v,t\na,5,0\na,4,3\nb,1,10\nb,9,12\nb,1,20\nb,2,40\n";
    let feed = |flags| {
        lowest(rows, &format!("--time t --window 1m --latest-by id --emit members {flags}"))
            .brief(&["at", "op", "id"])
            .replace("1970-01-01T00:00:", "")
    };
    assert_eq!(feed(""), "00Z + a, 10Z - a, 10Z + b, 12Z - b, 12Z + a, 20Z - a, 20Z + b");
    assert_eq!(feed("--hold 5s"), "05Z + a, 25Z - a, 25Z + b");
    assert_eq!(feed("--hold 5s --slide 4s"), "08Z + a, 28Z - a, 28Z + b");
}

#[test]
fn combinations_without_a_meaning_are_refused() {
    for (command, flags, phrase) in [
        ("skyline", "--tumble 1m --window 1m", "--window"),
        ("skyline", "--tumble 1m --window-rows 5", "--window-rows"),
        ("skyline", "--tumble 1m --slide 1s", "--slide"),
        ("skyline", "--tumble 1m --chunk 5", "--chunk"),
        ("skyline", "--tumble 1m --emit changes", "--tumble"),
        ("skyline", "--tumble 0", "--tumble"),
        ("why p1", "--tumble 1m", "--tumble"),
        ("skyline", "--limit 1 --emit changes", "snapshots"),
        ("skyline", "--sort price --emit members", "--sort"),
        ("skyline", "--select prize", "price"),
        ("skyline", "--sort prize", "price"),
        ("skyline", "--pick 1 --band 2", "--band"),
        ("skyline", "--pick 1 --weights 1", "--weights"),
        ("skyline", "--pick 1 --weights=-1,1", "--weights"),
        ("skyline", "--weights 1,1", "--pick"),
        ("layers", "--pick 1", "--pick"),
        ("groups", "-k 2 --sort price", "--sort"),
        ("groups", "-k 2 --count --emit members", "--count"),
        ("skyline", "--window 1m --hold 1s", "--emit members"),
        ("skyline", "--emit members --hold 1s", "--window"),
    ] {
        hotels(command, &format!("--time distance {flags}")).fails(2, &[phrase]);
    }
    Sandbox::with("h.csv", HOTELS)
        .run("skyline h.csv -q 'distance min then price min' --pick 1")
        .fails(2, &["then"]);
}
