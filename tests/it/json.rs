//! JSON Lines, documents, and tweets in every recorded shape. The tweets are made up.

use serde_json::{Value, json};

use crate::support::{Sandbox, refused, skyline};
use crate::tables::reads;

const QUERY: &str = "-q 'a.b max, c[1] min'";

fn records() -> [Value; 3] {
    [
        json!({"id": 1, "a": {"b": "10"}, "c": [0, 5], "x": "]},\"\\"}),
        json!({"id": "two", "a": {"b": 9}, "c": [0, 5]}),
        json!({"a.b": 1, "c": [9, 1]}),
    ]
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\r\n\n")).collect()
}

#[test]
fn lines_and_documents_give_the_same_rows() {
    let nested = json!({"items": 1, "other": {"data": {"items": [{}]}}, "data": {"items": records(), "more": [{}]}});
    let forms = [
        (lines(&records()), ""),
        (json!(records()).to_string(), ""),
        (format!("{:#}", json!(records())), ""),
        (records().map(|record| format!("{record:#}\n")).concat(), ""),
        (format!("{nested:#}"), "--records data.items"),
        (format!("```json\n{:#}\n```\nThat is all.", json!(records())), ""),
        (format!("// made by [hand]\n{}", json!(records())), "--comment //"),
        (format!("Here:\n```\n{}```", lines(&records())), "--format json"),
    ];
    for ((form, flags), block_size) in
        forms.iter().flat_map(|form| [1, 9999].map(|size| (form, size)))
    {
        let output = Sandbox::with("t", form)
            .run(&format!("skyline t {QUERY} {flags} --block-size {block_size}"))
            .ok();
        assert_eq!(output.lines(), [records()[0].clone(), records()[2].clone()], "{form}");
    }
}

#[test]
fn faults_name_their_line() {
    refused("t.jsonl", "{\"c\":[1,1]}\n{\"c\":[1,\n{}\n", QUERY, 1, &["line 2", "ends before"]);
    refused(
        "t.json",
        "[\n{\"a\":{\"b\":1}},\n{\n\"a\":{\"b\":\"x\"}}]",
        QUERY,
        1,
        &["line 3", "\"a.b\"", "\"x\""],
    );
    refused(
        "t.jsonl",
        format!("{{\"x\":{}}}\n", "[".repeat(300) + &"]".repeat(300)),
        QUERY,
        1,
        &["nested"],
    );
    refused(
        "t.jsonl",
        lines(&records()),
        "-q 'a.bb max'",
        2,
        &["no row has the field", "did you mean \"a.b\""],
    );
    refused(
        "t.jsonl",
        "{\"speed\":1}\n".repeat(1000),
        "-q 'sped max'",
        2,
        &["no row has the field \"sped\""],
    );
    refused(
        "t.json",
        json!({"features": records(), "others": records()}).to_string(),
        QUERY,
        2,
        &["features, others", "--records"],
    );
    refused(
        "t.json",
        json!({"features": records()}).to_string(),
        &format!("{QUERY} --records feature"),
        2,
        &["did you mean \"features\""],
    );
    refused(
        "t.json",
        "[{\"c\":\"5\" inch\"},\n{},\n{}]",
        &format!("{QUERY} --on-error skip"),
        1,
        &["line 1", "cannot be read past"],
    );
    let pages = Sandbox::with("t.jsonl", lines(&[json!({"r": records()}), json!({"error": 429})]))
        .run(&format!("skyline t.jsonl {QUERY} --records r"));
    pages.ok().says(&["1 of its 2 documents"]);
    let cut = Sandbox::with("t.jsonl", lines(&records()) + "{\"a\":{\"b\":99")
        .run(&format!("skyline t.jsonl {QUERY} --to jsonl"));
    assert_eq!(cut.says(&["cut off", "3 rows read"]).ids(), "1 3");
}

#[test]
fn pythons_nan_is_missing_and_is_written_as_json() {
    let output = Sandbox::with("t.jsonl", "{\"a\": NaN, \"b\": 1}\n{\"a\": 1, \"b\": 2}\n")
        .run("skyline t.jsonl -q 'a min, b min' --to jsonl");
    assert_eq!(output.brief(&["row"]), "{\"a\":null,\"b\":1}, {\"a\":1,\"b\":2}");
}

#[test]
fn every_shape_of_tweet_offers_the_same_fields() {
    let version_1 = json!({
        "id": 9007199254740993u64, "id_str": "9007199254740993", "created_at": "Thu Jan 01 00:00:01 +0000 2026", "text": "short", "lang": "en",
        "extended_tweet": {"full_text": "long", "entities": {"hashtags": [{"text": "own"}]}}, "favorite_count": 0, "retweet_count": 0,
        "user": {"screen_name": "someone", "verified": true, "followers_count": 7, "statuses_count": 8},
        "retweeted_status": {"favorite_count": 5, "retweet_count": 6, "entities": {"hashtags": [{"text": "Theirs"}]}},
    });
    let user = json!({"id": "u", "username": "someone", "verified": true, "public_metrics": {"followers_count": 7, "tweet_count": 8}});
    let original = json!({"id": "o", "type": "retweeted", "public_metrics": {"like_count": 5, "retweet_count": 6}, "entities": {"hashtags": [{"tag": "Theirs"}]}});
    let version_2 = json!({
        "id": "9007199254740993", "created_at": "2026-01-01T00:00:01.000Z", "text": "long", "lang": "en", "author_id": "u", "entities": {"hashtags": [{"tag": "own"}]},
        "public_metrics": {"like_count": 0, "retweet_count": 6}, "referenced_tweets": [{"type": "quoted", "id": "q"}, {"type": "retweeted", "id": "o"}],
    });
    let mut flattened = version_2.clone();
    (flattened["author"], flattened["referenced_tweets"][1]) = (user.clone(), original.clone());
    let includes = json!({"users": [{"id": "other"}, user], "tweets": [original]});
    let shapes = [
        lines(&[
            json!({"delete": {"status": {"id": 1}}}),
            version_1.clone(),
            json!({"limit": {"track": 3}}),
        ]),
        format!("{:#}", json!({"statuses": [version_1], "search_metadata": {}})),
        format!("window.YTD.tweets.part0 = {:#}", json!([{"tweet": version_1}])),
        lines(&[
            json!({"data": [version_2], "includes": includes}),
            json!({"meta": {"result_count": 0}}),
        ]),
        lines(&[json!({"includes": includes, "data": version_2})]),
        lines(&[flattened]),
    ];
    let condition = "time = '2026-01-01T00:00:01Z' and text = 'long' and lang = 'en' and author = 'someone' and verified = true and followers = 7 \
                     and statuses = 8 and likes = 5 and retweets = 6 and hashtags = 'own' and hashtags = 'Theirs'";
    let renamed = |shape: &String| {
        let names = [
            ("retweet_count", "repost_count"),
            ("tweet_count", "post_count"),
            ("tweets\"", "posts\""),
            ("retweeted", "reposted"),
        ];
        names.iter().fold(shape.clone(), |shape, (old, new)| shape.replace(old, new))
    };
    for shape in shapes.iter().cloned().chain(shapes[3..].iter().map(renamed)) {
        assert_eq!(
            skyline("t", &shape, &format!("-q 'likes max' --window 1m --where \"{condition}\"")),
            "9007199254740993",
            "{shape}"
        );
    }
    let orphan = Sandbox::with("t", lines(&[json!({"data": [version_2], "includes": {}})]))
        .run("skyline t -q 'followers max' --to jsonl");
    assert_eq!(orphan.says(&["1 row read, 1 missing a value"]).ids(), "9007199254740993");
}

#[test]
fn a_retweet_has_the_fields_of_its_original_and_another_tweet_its_own() {
    let version_1 = |id: &str, name: &str, count: u64| {
        json!({
            "id_str": id, "created_at": format!("Thu Jan 01 00:00:0{count} +0000 2026"), "text": name, "retweeted_status": null,
            "user": {"screen_name": name, "verified": count == 1, "followers_count": count, "statuses_count": count + 1},
        })
    };
    let (first, mut second) = (version_1("o", "small", 1), version_1("r", "big", 9));
    (second["retweeted_status"], second["timestamp_ms"]) = (first.clone(), json!("1767225609000"));
    let user = |name: &str, count: u64| json!({"id": name, "username": name, "verified": count == 1, "public_metrics": {"followers_count": count, "tweet_count": count + 1}});
    let version_2 = |id: &str, name: &str, count: u64, kind: &str| {
        json!({
            "id": id, "created_at": format!("2026-01-01T00:00:0{count}Z"), "text": name, "author_id": name, "public_metrics": {},
            "referenced_tweets": [{"type": kind, "id": "o"}],
        })
    };
    let (original, retweet) =
        (version_2("o", "small", 1, "quoted"), version_2("r", "big", 9, "retweeted"));
    let page = |users: Value, tweets: Value| {
        lines(&[
            json!({"data": [original, retweet], "includes": {"users": users, "tweets": tweets}}),
        ])
    };
    let mut flattened = [original.clone(), retweet.clone()];
    (flattened[0]["author"], flattened[1]["author"]) = (user("small", 1), user("big", 9));
    flattened[1]["referenced_tweets"][0] = flattened[0].clone();
    flattened[1]["referenced_tweets"][0]["type"] = json!("retweeted");
    let users = json!([user("big", 9), user("small", 1)]);
    let passing = |shape: &str, condition: &str| {
        skyline("t", shape, &format!("-q 'likes max' --where \"{condition}\""))
    };

    let same = "original.id = 'o' and original.author = 'small' and original.verified = true and original.followers = 1 \
                and original.statuses = 2 and original.text = 'small' and original.time = '2026-01-01T00:00:01Z'";
    for shape in
        [lines(&[first, second]), page(users.clone(), json!([original])), lines(&flattened)]
    {
        assert_eq!(passing(&shape, same), "o r", "{shape}");
        assert_eq!(passing(&shape, "is_retweet = true"), "r", "{shape}");
        assert_eq!(passing(&shape, "is_retweet = false"), "o", "{shape}");
    }
    // What a page leaves out is missing, and never the retweeter's.
    let unknown = "original.id = 'o' and original.followers is missing";
    assert_eq!(
        passing(
            &page(json!([user("big", 9)]), json!([original])),
            &format!("is_retweet and {unknown}")
        ),
        "r"
    );
    assert_eq!(
        passing(&page(users, json!([])), &format!("{unknown} and original.text is missing")),
        "r"
    );
    refused(
        "t",
        lines(&flattened),
        "-q 'original.folowers min'",
        2,
        &["did you mean \"original.followers\""],
    );
}

#[test]
fn an_empty_list_is_missing_but_has_a_length() {
    let records = "{\"t\":[ ]}\n{\"t\":[{\"n\":\"a\"}]}\n{\"t\":null}\n{}\n{\"t\":\"\"}\n"
        .replace("{\"t", "{\"x\":1,\"t")
        .replace("{}", "{\"x\":1}");
    for list in ["t", "t[*].n"] {
        let passing = |condition: String| {
            skyline("t.jsonl", &records, &format!("-q 'x max' --where '{condition}'"))
        };
        assert_eq!(passing(format!("length({list}) = 0")), "1");
        assert_eq!(passing(format!("length({list}) = 1")), "2");
        assert_eq!(passing(format!("{list} is missing")), "1 3 4 5");
    }
    let tweets = lines(&[
        json!({"id_str": "a", "text": "", "entities": {"hashtags": [{"text": "x"}]}}),
        json!({"id_str": "b", "text": ""}),
    ]);
    assert_eq!(skyline("t", tweets, "-q 'length(hashtags) min'"), "b");
}

#[test]
fn the_first_record_says_whether_a_flags_text_is_a_field() {
    let (with, without) =
        (json!({"a,b": "whole", "a": 1, "b": 2, "x": 1}), json!({"a": 1, "b": 2, "x": 1}));
    for flags in ["--block-size 1 -w 3", "-w 1"] {
        let keys = |first: &Value, second: &Value| -> Vec<Value> {
            let output = Sandbox::with("t.jsonl", format!("{first}\n{second}\n"))
                .run(&format!("skyline t.jsonl -q 'x max' --by a,b --to jsonl {flags}"));
            output.ok().lines().iter().map(|line| line["key"].clone()).collect()
        };
        assert_eq!(keys(&with, &without), [json!("whole"), Value::Null]);
        assert_eq!(keys(&without, &with), [json!(["1", "2"]), json!(["1", "2"])]);
    }
}

#[test]
fn a_streams_milliseconds_are_times_in_arithmetic() {
    let tweet = |id: &str, milliseconds: &str| json!({"id_str": id, "text": "", "lang": "en", "timestamp_ms": milliseconds});
    let mut tweets = [tweet("o", "1767225601000"), tweet("r", "1767225609500")];
    tweets[1]["retweeted_status"] =
        json!({"id_str": "p", "created_at": "Thu Jan 01 00:00:02 +0000 2026"});
    let result = |flags: &str| skyline("t", lines(&tweets), flags);
    assert_eq!(result("-q 'original.time max'"), "r");
    assert_eq!(result("-q 'time max' --where 'time - original.time = 7.5'"), "r");
    assert_eq!(
        result("-q 'count() max' --per lang --having 'last(time) - first(time) = 8.5'"),
        "en"
    );
    assert_eq!(result("-q 'time max' --where 'time = 1767225601000'"), "o");
}

#[test]
fn an_objects_values_are_rows_under_their_keys() {
    let keyed = r#"{"a.1": {"temp": 2, "rh": 2},
        "b\"": {"rh": 1, "id": 7, "temp": 1}, "c": {}}"#;
    let nested = format!(r#"{{"version": 1, "models": {keyed}, "more": {{"d": {{"temp": 9}}}}}}"#);
    for (text, path) in [(keyed, "*"), (&nested, "models.*")] {
        let flag = format!("--records '{path}'");
        reads(text, &flag, "a.1 1, b\" 2", "3 rows read, 1 missing a value");
        refused("t", text, "-q 'temp max'", 2, &[&flag]);
    }
    refused("t", &nested, "-q 'temp max' --records models", 2, &["--records 'models.*'"]);
    assert_eq!(skyline("t", keyed, "-q '_id max' --records '*'"), "b\"");
}

#[test]
fn server_sent_events_are_read_like_lines() {
    let events = ": hello\nretry: 5\n\nevent: a\nid: 1\ndata: {\"temp\":2,\"rh\":2}\n\n\
        data:{\"temp\":1, \"x\": \"}\",\n: ping\ndata: \"rh\":1}\ndata: {\"temp\":0,\"rh\":9}\n\ndata: [DONE]\n\n";
    for text in [events.to_owned(), events.replace('\n', "\r\n")] {
        reads(&text, "", "1 1, 2 2", "3 rows read");
    }
    refused(
        "t",
        format!("{events}data: {{\"temp\":\n\ndata: {{}}\n"),
        "-q 'temp max'",
        1,
        &["line 15"],
    );
    reads("id: 5\ndata: by hand\ntemp,rh\n1,1\n", "", "1 1", "1 row read");
    let sandbox = Sandbox::new();
    let mut live = sandbox.start("skyline -q 'temp max' --emit changes");
    live.send("event: a\ndata: {\"id\":\"first\",\"temp\":2}\n");
    live.await_output("first");
}

#[test]
fn a_malformed_array_is_refused() {
    for (text, fault) in [
        ("[{\"a\":1}\n{\"a\":2}]", "comma is missing"),
        ("[{\"a\":1},\n,{\"a\":2}]", "no record before it"),
        ("[\n,{\"a\":1}]", "no record before it"),
        ("[{\"a\":1},\n]", "follows the last record"),
    ] {
        refused("t.json", text, "-q 'a min' --on-error skip", 1, &["line 2", fault]);
    }
}

#[test]
fn half_a_surrogate_pair_is_read_wherever_it_stands() {
    let record =
        r#"{"k\udc00":[{"x":"\ud83d"}],"id":"\u00e9\ud83d","t":["\ud83d\ud83d\ude00"],"a":1}"#;
    for text in [format!("{record}\n"), format!("[{record}]")] {
        let sandbox = Sandbox::with("t", text);
        let run = |flags: &str| sandbox.run(&format!("skyline t -q 'a min' {flags}")).ok().stdout;
        assert_eq!(run("--to rows"), format!("{record}\n"));
        let line = run("--to jsonl --by 'each(t)'");
        assert!(line.starts_with("{\"key\":\"\u{fffd}😀\",\"id\":\"é\u{fffd}\""), "{line}");
    }
}
