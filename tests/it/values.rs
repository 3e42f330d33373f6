//! A program gets the same result as typed values and as JSON Lines.

use std::fs;

use skystream::{Datum, ErrorKind, Interrupt, JobBuilder, Rows, Values};

use crate::support::Sandbox;

const QUERY: &str = "a min, b max";

const READINGS: [&str; 4] = [
    r#"{"id":"p","k":"x","t":"2024-05-01T10:00:00Z","a":5,"b":1.50,"p":0.9,"tags":["u",2]}"#,
    r#"{"id":"q","k":"x","t":"2024-05-01T10:01:00Z","a":6,"b":7,"p":0.8,"more":{"deep":[null,true]}}"#,
    r#"{"id":"r","k":"y","t":"2024-05-01T10:02:00Z","a":1,"b":1e1,"p":1,"tags":[]}"#,
    r#"{"id":"p","k":"x","t":"2024-05-01T10:09:00Z","a":-2,"b":8,"p":0.7,"note":"\"é\"\n"}"#,
];

fn rows(text: &str) -> [Rows; 1] {
    [Rows::JsonLines(text.to_owned())]
}

fn json(values: Values) -> String {
    values.lines.iter().map(|line| line.to_json() + "\n").collect()
}

#[test]
fn values_say_what_the_text_says() {
    let skyline = || JobBuilder::skyline(QUERY);
    for builder in [
        skyline(),
        skyline().option("by", "k, id").option("select", "t, tags, more, a / 3"),
        skyline().option("time", "t").option("window", "5m"),
        skyline().option("time", "t").option("tumble", "5m"),
        skyline().option("emit", "members").option("select", "b"),
        skyline().option("emit", "snapshots").option("pick", 1),
        skyline().option("probability", "p").option("threshold", 0.1),
        JobBuilder::skyline("count() max, avg(b) max").option("per", "k"),
        JobBuilder::layers(QUERY).option("parents", true),
        JobBuilder::groups(QUERY, 2).option("aggregate", "sum").option("select", "a"),
        JobBuilder::groups(QUERY, 2).option("count", true),
        JobBuilder::measure(QUERY, "10, 0"),
    ] {
        let job = builder.build().unwrap();
        let (mut text, mut values) = (job.stream().unwrap(), job.stream_values().unwrap());
        let mut feed = String::new();
        for reading in READINGS {
            let changes = text.push(rows(reading)).unwrap().text;
            assert_eq!(json(values.push(rows(reading)).unwrap()), changes);
            assert_eq!(json(values.result().unwrap()), text.result().unwrap().text);
            feed += &changes;
        }
        assert_eq!(json(values.close().unwrap()), text.close().unwrap().text);
        assert!(!feed.is_empty());
    }
}

#[test]
fn each_value_has_its_type() {
    let builder = JobBuilder::skyline(QUERY).option("time", "t").option("window", "1h");
    let job = builder.option("select", "t, a, b, tags, more").build().unwrap();
    let mut stream = job.stream_values().unwrap();
    let mut lines = stream.push(rows(&READINGS[..2].join("\n"))).unwrap().lines;
    lines.extend(stream.close().unwrap().lines);
    let (line, time) = (&lines[0], Datum::Time(1_714_557_600_000_000_000));
    assert_eq!((&line["at"], &line["row"]["t"]), (&time, &time));
    assert_eq!((line["op"].as_str(), line["n"].as_i64()), (Some("+"), Some(1)));
    assert_eq!((&line["row"]["a"], &line["row"]["b"]), (&Datum::Integer(5), &Datum::Float(1.5)));
    assert_eq!(line["row"]["tags"], Datum::List(vec![Datum::Text("u".into()), Datum::Integer(2)]));
    assert_eq!(line["row"]["more"], Datum::Missing);
}

#[test]
fn an_aggregate_has_its_type() {
    let builder = JobBuilder::skyline("max(t) max, mean max, last(b) max, count() min");
    let job = builder.option("per", "id").option("let", "mean = avg(p) / 2").build().unwrap();
    let keep = |line: Datum<'static>| line["row"].clone();
    let row = job.run_values(rows(READINGS[0]).into(), Interrupt::default(), keep).unwrap();
    let values = ["max(t)", "mean", "last(b)", "count()"].map(|name| row.lines[0][name].clone());
    let time = Datum::Time(1_714_557_600_000_000_000);
    assert_eq!(values, [time, Datum::Float(0.45), Datum::Float(1.5), Datum::Integer(1)]);
}

#[test]
fn a_computed_value_is_not_read_as_if_it_were_input() {
    let sandbox = Sandbox::with("t.csv", "e,v\na,1\na,1\n");
    let job = "groups -k 1 t.csv --per e -q 'count() max, sum(v) max' --aggregate worst --null 2";
    let lines = sandbox.run(&format!("{job} --to jsonl")).ok().lines();
    assert_eq!(lines[0]["aggregate"].to_string(), "[2,2]");
}

#[test]
fn a_record_is_taken_apart_and_keeps_its_digits() {
    let job = JobBuilder::skyline("a min").build().unwrap();
    let row_of = |record: &str| {
        let keep = |line: Datum<'static>| line["row"].clone();
        job.run_values(rows(record).into(), Interrupt::default(), keep).unwrap().lines.remove(0)
    };
    let row = row_of(r#"{"a": 1.50, "b": [{"c": 340282366920938463463374607431768211456}, -0]}"#);
    assert_eq!(row["a"], Datum::Decimal("1.50".into()));
    assert_eq!(row["b"][0]["c"].as_f64(), Some(2f64.powi(128)));
    assert_eq!(row["b"][1], Datum::Decimal("-0".into()));

    let cut = r#"{"a":1,"text":"\ud83d"}"#;
    assert_eq!(row_of(cut), Datum::Json(cut.as_bytes().into()));

    let why = JobBuilder::why("a min", "1").build().unwrap();
    let refusal = why.run_values(Vec::new(), Interrupt::default(), |line| line).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Usage);
}

#[test]
fn after_a_crash_values_take_back_what_followed_the_checkpoint() {
    let sandbox = Sandbox::new();
    let start = |folder: &str| {
        let builder = JobBuilder::skyline(QUERY).option("checkpoint-every", "1h");
        let builder = builder.option("checkpoint", sandbox.path(folder).display());
        builder.build().unwrap()
    };
    let mut stream = start("live").stream_values().unwrap();
    stream.push(rows(READINGS[0])).unwrap();
    stream.save().unwrap();
    stream.push(rows(READINGS[2])).unwrap();
    // A copy of the folder is what a crash at this moment would leave.
    for file in fs::read_dir(sandbox.path("live")).unwrap().map(Result::unwrap) {
        for copy in ["values", "text"] {
            let name = format!("{copy}/{}", file.file_name().display());
            sandbox.write(&name, fs::read(file.path()).unwrap());
        }
    }
    let resumed = start("values").stream_values().unwrap().push([]).unwrap();
    let first = &resumed.lines[0];
    assert_eq!([&first["op"], &first["id"]].map(Datum::as_str), [Some("-"), Some("r")]);
    assert_eq!(resumed.lines.last().unwrap()["row"]["a"], Datum::Integer(5));
    assert_eq!(json(resumed), start("text").stream().unwrap().push([]).unwrap().text);
}
