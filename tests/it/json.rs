//! JSON Lines, documents, and tweets in every recorded shape. The tweets are made up.

use serde_json::{Value, json};

use crate::support::{Sandbox, refused, skyline};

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
        &["warning: no row so far"],
    );
    refused(
        "t.json",
        json!({"features": records()}).to_string(),
        QUERY,
        2,
        &["\"features\"", "--records"],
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
    for shape in shapes {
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
