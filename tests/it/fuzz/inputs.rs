//! Inputs give exactly their rows wherever they are cut, and damage never passes in silence.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::recording::Recording;
use super::{NUMBERS, fuzz, fuzz_both_ways, mutated, pick};
use crate::support::{Output, Sandbox};

const TOKENS: &str = "\"~\n~\r~,~;~ ~\"\"~{~}~[~]~\\~:~\u{feff}~\u{1e}~\nid,a,b\n~|";

/// What a job made of an input. `layers` shows every row that it could read.
struct Reading {
    output: Output,
    rejects: String,
}

fn read(name: &str, input: &[u8], flags: &str, block_size: usize) -> Reading {
    let sandbox = Sandbox::with(name, input);
    let output =
        sandbox.run(&format!("layers {name} {flags} --to jsonl -w 1 --block-size {block_size}"));
    let rejects = std::fs::read(sandbox.path("rejects")).unwrap_or_default();
    Reading { output, rejects: String::from_utf8_lossy(&rejects).into_owned() }
}

/// Reads a damaged input whole and in small blocks, and checks what holds for any input.
fn read_damaged(name: &str, input: &[u8], flags: &str, random: &mut ChaCha8Rng) -> Reading {
    let flags = format!("{flags} {}", pick(&["", "--on-error skip --rejects rejects"], random));
    let block_size = random.random_range(1..30);
    let [whole, cut] = [1 << 16, block_size].map(|size| read(name, input, &flags, size));
    let Output { status, stdout, stderr } = &whole.output;
    let case =
        format!("{:?} {flags} --block-size {block_size}\n{stderr}", String::from_utf8_lossy(input));
    assert!((0..=2).contains(status) && !stderr.contains("panicked"), "{case}");
    assert_eq!((status, stdout), (&cut.output.status, &cut.output.stdout), "{case}");
    if *status == 0 {
        assert_eq!((summary(&whole), &whole.rejects), (summary(&cut), &cut.rejects), "{case}");
        let left_out = counted(&whole, "skipped") + counted(&whole, "filtered out");
        assert_eq!(whole.output.lines().len() + left_out, counted(&whole, "read"), "{case}");
    } else {
        assert!(
            error(&whole).is_some() && error(&whole) == error(&cut),
            "{case}{}",
            cut.output.stderr
        );
    }
    whole
}

fn summary(reading: &Reading) -> &str {
    reading.output.stderr.lines().last().unwrap_or_default()
}

fn error(reading: &Reading) -> Option<&str> {
    reading.output.stderr.lines().find(|line| line.starts_with("error"))
}

/// The number in the part of the summary that says `what`.
fn counted(reading: &Reading, what: &str) -> usize {
    let part = summary(reading).split(", ").find(|part| part.contains(what));
    part.map_or(0, |part| part.split(' ').next().unwrap().parse().unwrap())
}

fn flags(recording: &Recording) -> String {
    format!(
        "-q 'a min' {}",
        recording.path.map(|path| format!("--records {path}")).unwrap_or_default()
    )
}

#[test]
fn an_input_gives_exactly_its_rows_at_any_block_size() {
    fuzz(120, |random| {
        let recording = Recording::random(random);
        let value = |row: &Value| row["a"].to_string().trim_matches('"').parse::<u32>().unwrap();
        let mut levels: Vec<u32> = recording.rows.iter().map(value).collect();
        levels.sort();
        levels.dedup();
        let line = |(row, n): (&Value, usize)| {
            let layer = 1 + levels.binary_search(&value(row)).unwrap();
            json!({ "id": row["id"], "n": n, "layer": layer, "row": row })
        };
        let mut expected: Vec<Value> = recording.rows.iter().zip(1..).map(line).collect();
        expected.sort_by_key(|line| line["layer"].as_u64());
        for size in [1, random.random_range(2..80), 1 << 16] {
            let reading = read(recording.name, recording.text.as_bytes(), &flags(&recording), size);
            let Output { status, stderr, .. } = &reading.output;
            let case =
                format!("{} {:?} --block-size {size}\n{stderr}", recording.name, recording.text);
            assert_eq!((*status, &reading.output.lines()), (0, &expected), "{case}");
            assert_eq!(counted(&reading, "read"), expected.len(), "{case}");
        }
    });
}

#[test]
fn damage_loses_no_other_row_in_silence() {
    fuzz_both_ways(200, |random| {
        let recording = Recording::random(random);
        // Damage to a header, or to the brackets around rows, can rightly make them no rows.
        let (start, end) = (recording.records[0].start, recording.records.last().unwrap().end);
        let text = recording.text.as_bytes();
        let middle = mutated(&recording.text[start..end], &format!("{TOKENS}{NUMBERS}"), random);
        let input = [&text[..start], &middle, &text[end..]].concat();
        let reading = read_damaged(recording.name, &input, &flags(&recording), random);
        let Output { status, stdout, stderr } = &reading.output;
        let input = String::from_utf8_lossy(&input);
        for (row, record) in recording.rows.iter().zip(&recording.records) {
            let id = row["id"].as_str().unwrap();
            let is_intact = input.contains(&recording.text[record.clone()]);
            let is_told = stdout.contains(id)
                || reading.rejects.contains(id)
                || ["cut off", "left out"].iter().any(|said| stderr.contains(said));
            // So can damage that joins a row to a comment.
            let is_comment = |line: &str| {
                ["#", ":", "event:"].iter().any(|mark| line.trim_start().starts_with(mark))
            };
            let is_told =
                is_told || input.lines().any(|line| line.contains(id) && is_comment(line));
            assert!(*status != 0 || !is_intact || is_told, "{id} is lost from {input:?}\n{stderr}");
        }
        *status == 0
    });
}

#[test]
fn damage_anywhere_reads_the_same_wherever_it_is_cut() {
    let inputs = [
        "id,a,b\r\n\"x\ny\",1,2\r\nTitle,,\r\nid,a,b\r\n\"q\"\"\",2,1\r\nz,3,3\r\n\r\nw,0,9\r\n",
        "a;b;id\n1,5;2;x\n2;1;y\n\nTitle\na;b;id\n3;0,5;z\n4;4;w\n",
        "a b\n1 2\n 2  1 \n3 3\n",
        "# by \"hand\n# a,b,id\nkg,m,\n1,2,x\n# 1,\"2\n#3,1,y\n2,1,\"z\n#\"\n",
        "\"a\" \"b\"\n\"x\" 1 2\n\"y\" 2 1\n",
        "Text\n\n| a | b |\n|---|---|\n| **1** | 2 |\n\nMore\n\na | b\n--|--\n2 | `1`\n",
        "```csv\na,b\n1,2\n2,1\n```\nText\n",
        "event: x\ndata: {\"a\":1,\ndata: \"b\":\"\\ud83d\"}\n\ndata: {\"a\":2,\"b\":1}\n\n",
        "{\"a\":1,\"b\":\"2\"}\n{\"a\":2,\"b\":[1],\"id\":\"\\n\"}\n\n{\"b\":3,\"a\":null}\n",
        "[{\"a\":1,\"b\":2,\"x\":\"}]\\\"\"},\n {\"a\":2,\n\"b\":1}, {\"a\":{}}]\n",
        "{\"data\":[{\"id\":\"1\",\"text\":\"\",\"a\":1,\"b\":2,\"author_id\":\"u\"}],\"includes\":{\"users\":[{\"id\":\"u\"}]}}\n{\"limit\":{}}\n",
    ];
    fuzz_both_ways(200, |random| {
        let input = mutated(pick(&inputs, random), &format!("{TOKENS}{NUMBERS}"), random);
        let mut flags = "-q 'a min, b around 1'".to_owned();
        if random.random_bool(0.2) {
            let condition =
                mutated("not (a < -1 or b in (7, 'x')) or a is missing", NUMBERS, random);
            let condition = String::from_utf8_lossy(&condition).replace('\0', "");
            flags += &format!(" --where={}", shlex::try_quote(&condition).unwrap());
        }
        read_damaged("input", &input, &flags, random).output.status == 0
    });
}
