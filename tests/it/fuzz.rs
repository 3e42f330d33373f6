//! Seeded fuzzing of the query parser and of the cutting of input into blocks.
//!
//! `SKYSTREAM_FUZZ_SECONDS=600 cargo test --release fuzz` keeps each going for that long.

use std::time::{Duration, Instant};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use skystream::{Job, Query};

use crate::support::Sandbox;

fn fuzz(cases: u64, mut case: impl FnMut(&mut ChaCha8Rng)) {
    let duration = Duration::from_secs(
        std::env::var("SKYSTREAM_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap()),
    );
    let started = Instant::now();
    let done = (0..)
        .take_while(|&seed| seed < cases || started.elapsed() < duration)
        .map(|seed| case(&mut ChaCha8Rng::seed_from_u64(seed)))
        .count();
    println!("{done} cases");
}

/// `text` with a few stretches deleted, repeated or replaced by `tokens`, which `~` separates.
fn mutated(text: &str, tokens: &str, random: &mut ChaCha8Rng) -> Vec<u8> {
    let (mut bytes, tokens): (Vec<u8>, Vec<&str>) = (text.into(), tokens.split('~').collect());
    for _ in 0..random.random_range(0..5) {
        let start = random.random_range(0..=bytes.len());
        let end = (start + random.random_range(0..6)).min(bytes.len());
        let replacement = match random.random_range(0..8) {
            0 => vec![random.random()],
            1 => bytes[start..end].repeat(random.random_range(0..40)),
            _ => tokens.choose(random).unwrap().as_bytes().to_vec(),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

const NUMBERS: &str = "~0~-~.~e~1e999~-1e-999~9223372036854775808~0.000000000000000000000000000000000000001~99999999999999999999999999999999999999999~inf~NaN~é~\u{202e}";

#[test]
fn queries_parse_or_point_at_their_fault() {
    let queries = [
        "a.b[2] min 0..2, \"c d\" max buckets(1, 2.5)",
        "(a max step 0.5, b around -3) then c between 1 and 2e3",
        "t[*] in (a, 'b'|c, others)",
    ];
    fuzz(5000, |random| {
        let text = mutated(
            queries.choose(random).unwrap(),
            &format!("(~)~,~ then ~ min~ step ~..~\"~'~|~[~]~\n~\t~“{NUMBERS}"),
            random,
        );
        match String::from_utf8_lossy(&text).parse::<Query>() {
            Err(error) => assert!(error.to_string().contains('^'), "{error}"),
            Ok(query) => {
                let values: Vec<_> = query
                    .fields()
                    .map(|_| String::from_utf8_lossy(&mutated("1.5", NUMBERS, random)).into_owned())
                    .collect();
                query.score(&values).iter().for_each(|scores| assert!(!scores.dominates(scores)));
            }
        }
    });
}

#[test]
fn no_input_reads_differently_for_being_cut_elsewhere() {
    let inputs = [
        "id,a,b\r\n\"x\ny\",1,2\r\nTitle,,\r\nid,a,b\r\n\"q\"\"\",2,1\r\nz,3,3\r\n\r\nw,0,9\r\n",
        "a;b;id\n1,5;2;x\n2;1;y\n\nTitle\na;b;id\n3;0,5;z\n4;4;w\n",
        "a b\n1 2\n 2  1 \n3 3\n",
        "{\"a\":1,\"b\":\"2\"}\n{\"a\":2,\"b\":[1],\"id\":\"\\n\"}\n\n{\"b\":3,\"a\":null}\n",
        "[{\"a\":1,\"b\":2,\"x\":\"}]\\\"\"},\n {\"a\":2,\n\"b\":1}, {\"a\":{}}]\n",
        "{\"data\":[{\"id\":\"1\",\"text\":\"\",\"a\":1,\"b\":2,\"author_id\":\"u\"}],\"includes\":{\"users\":[{\"id\":\"u\"}]}}\n{\"limit\":{}}\n",
    ];
    let sandbox = Sandbox::new();
    fuzz(400, |random| {
        let input = mutated(
            inputs.choose(random).unwrap(),
            &format!("\"~\n~\r~,~;~ ~\"\"~{{~}}~[~]~\\~:~\u{feff}~\u{1e}~\nid,a,b\n{NUMBERS}"),
            random,
        );
        let condition = String::from_utf8_lossy(&mutated(
            "not (a < -1 or b in (7, 'x')) or a is missing",
            NUMBERS,
            random,
        ))
        .into_owned();
        let condition = if random.random_bool(0.2) {
            format!("where = {}", serde_json::Value::from(condition))
        } else {
            String::new()
        };
        let on_error = ["skip'\nrejects = 'rejects", "fail"].choose(random).unwrap();
        sandbox.write("input", &input);
        let read = |block_size: usize| {
            let job = "command = 'layers'\ninputs = 'input'\nquery = 'a min, b around 1'\noutput = 'out.jsonl'\nworkers = 1";
            sandbox.write(
                "job.toml",
                format!("{job}\nblock-size = {block_size}\non-error = '{on_error}'\n{condition}"),
            );
            let outcome = Job::from_file(sandbox.path("job.toml")).and_then(|job| job.run());
            outcome
                .map(|summary| {
                    (summary.to_string(), sandbox.read("out.jsonl"), sandbox.read("rejects"))
                })
                .map_err(|error| error.to_string())
        };
        let (whole, shown) = (read(1 << 16), String::from_utf8_lossy(&input));
        assert!(!whole.as_ref().is_err_and(|error| error.contains("panicked")), "{shown:?}");
        assert_eq!(read(random.random_range(1..30)), whole, "{shown:?}");
    });
}
