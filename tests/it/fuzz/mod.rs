//! Seeded fuzzing of the parsers of queries and expressions, and of the readers of input.
//!
//! `SKYSTREAM_FUZZ_SECONDS=600 cargo test --release fuzz` keeps each going for that long.

mod expressions;
mod inputs;
mod queries;
mod recording;

use std::time::{Duration, Instant};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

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
    for _ in 0..random.random_range(1..4) {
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

/// Like [`fuzz`], for cases that say whether they were accepted. If nearly all went one way, the
/// assertions about the other would be idle.
fn fuzz_both_ways(cases: u64, mut case: impl FnMut(&mut ChaCha8Rng) -> bool) {
    let (mut accepted, mut all) = (0, 0);
    fuzz(cases, |random| (accepted, all) = (accepted + u64::from(case(random)), all + 1));
    println!("{accepted} accepted");
    assert!((all / 10..=all * 9 / 10).contains(&accepted), "{accepted} of {all} were accepted");
}

fn pick<T: Copy>(choices: &[T], random: &mut ChaCha8Rng) -> T {
    *choices.choose(random).unwrap()
}
