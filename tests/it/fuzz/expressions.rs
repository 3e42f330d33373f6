//! Expressions in every flag that takes one: mutated, and nested without end.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use skystream::Job;

use super::{NUMBERS, fuzz_both_ways, mutated, pick};
use crate::scenario::{Kind, Length, Reach, Scenario, Shape, scenarios};
use crate::support::Sandbox;

const TOKENS: &str = "(~)~,~ + ~ - ~ * ~ / ~-~'~\"~ = ~ not ~ or ~ in (1)~ is missing~v0~c0~tags~each(~count()~sum(~if(~\n";

/// What may stand for a number, and is hard on the evaluator.
const ODD_VALUES: [&str; 16] = [
    "(9223372036854775807 + c0)",
    "(-9223372036854775808 * c0)",
    "abs(-9223372036854775808 + c0)",
    "(18446744073709551615 * 18446744073709551615 * c0)",
    "pow(c0, 1e308)",
    "exp(c0 * 1000)",
    "ln(c0)",
    "log10(c0 - c0)",
    "round(c0, 400)",
    "round(1e308, c0 * -99)",
    "floor(c0 / 5e-324)",
    "distance_km(c0, 1e308, -90, c0)",
    "(t - '2026-01-01')",
    "length(lower(key))",
    "contains(key, c0)",
    "coalesce(key, c0)",
];

fn scenario(random: &mut ChaCha8Rng) -> Scenario {
    let config = Config { rng_seed: RngSeed::Fixed(random.random()), ..Config::default() };
    let reach = pick(&[Reach::Expressions, Reach::Entities], random);
    let kind = pick(&[Kind::Skyline, Kind::Layers, Kind::Why], random);
    let shape =
        if kind == Kind::Why { Shape::Plain } else { pick(&[Shape::Plain, Shape::Acting], random) };
    scenarios(kind, reach, shape, Length::Short)
        .new_tree(&mut TestRunner::new(config))
        .unwrap()
        .current()
}

/// The scenario's job file, with `change` made to one of its expressions.
fn changed(
    scenario: &Scenario,
    random: &mut ChaCha8Rng,
    change: impl Fn(&str, &mut ChaCha8Rng) -> String,
) -> String {
    let job = scenario.job();
    let speaks = |line: &&str| {
        let key = line.split(' ').next().unwrap();
        ["query", "where", "let", "by", "latest-by", "per", "having", "select", "sort", "weights"]
            .contains(&key)
    };
    let line = pick(&job.lines().filter(speaks).collect::<Vec<_>>(), random);
    let text = pick(&line.split('"').skip(1).step_by(2).collect::<Vec<_>>(), random);
    // TOML takes JSON's strings, but for this one character.
    let new = Value::from(change(text, random)).to_string().replace('\x7f', "\\u007f");
    job.replace(line, &line.replace(&format!("\"{text}\""), &new))
}

/// Whether the job runs. It ends the same way for every worker count.
fn runs(scenario: &Scenario, job: &str) -> bool {
    let input = scenario.input(scenario.rows.len().min(12));
    let sandbox = Sandbox::with(scenario.input_name(), &input);
    let [one, two] = [1, 2].map(|workers| {
        sandbox.write("job.toml", format!("{job}output = 'out.jsonl'\nworkers = {workers}"));
        let run = || Job::from_file(sandbox.path("job.toml")).and_then(|job| job.run());
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
        match outcome.unwrap_or_else(|_| panic!("{job}{input}")) {
            Ok(_) => Ok(sandbox.read("out.jsonl")),
            Err(error) => {
                let is_orderly = (1..=2).contains(&error.exit_status());
                assert!(
                    is_orderly && !error.to_string().contains("panic"),
                    "{error}\n{job}{input}"
                );
                Err(error.exit_status())
            }
        }
    });
    assert_eq!(one, two, "{job}{input}");
    one.is_ok()
}

#[test]
fn a_mutated_expression_is_refused_or_runs() {
    let tokens = format!("{TOKENS}{NUMBERS}");
    fuzz_both_ways(400, |random| {
        let scenario = scenario(random);
        let job = changed(&scenario, random, |text, random| match random.random_range(0..4) {
            0 => text.replace("c0", pick(&ODD_VALUES, random)),
            _ => String::from_utf8_lossy(&mutated(text, &tokens, random)).into_owned(),
        });
        runs(&scenario, &job)
    });
}

#[test]
fn deep_nesting_is_refused_in_every_flag() {
    let sandbox = Sandbox::with("t.csv", "id,a\nx,1\n");
    let flags = [
        "-q '@ min'",
        "-q 'a min' --where '@ > 0'",
        "-q 'v min' --let 'v = @'",
        "-q 'a min' --by '@'",
        "-q 'a min' --latest-by '@'",
        "-q 'count() min' --per '@'",
        "-q 'sum(@) min' --per id",
        "-q 'count() min' --per id --having 'sum(@) > 0'",
    ];
    for (open, close) in [("(", ")"), ("abs(", ")"), ("-(", ")"), ("if(a > 0, 1, ", ")")] {
        for flags in flags {
            let run = |depth: usize| {
                let nested = format!("{}a{}", open.repeat(depth), close.repeat(depth));
                sandbox.run(&format!("skyline t.csv {}", flags.replace('@', &nested)))
            };
            run(12).ok();
            run(33).fails(2, &["32"]);
            run(5000).fails(2, &[]);
        }
    }
}

#[test]
fn what_grows_without_parentheses_is_refused_too() {
    let sandbox = Sandbox::with("t.csv", "id,a\nx,1\n");
    let lets = |count: usize, body: &str| {
        let each = |level| {
            format!("--let 'v{} = {}' ", level + 1, body.replace('@', &format!("v{level}")))
        };
        format!("--let 'v0 = a' {} -q 'v{count} min'", (0..count).map(each).collect::<String>())
    };
    for flags in [
        lets(2000, "@ + 1"),
        // Spelled out, this has 4 to the 25th values.
        lets(25, "@ + @ + @ + @"),
        format!("-q 'a{} min'", " + a".repeat(10_000)),
        format!("-q 'a + {}a min'", "- ".repeat(10_000)),
        format!("-q 'a min' --where '{}a > 0'", "not ".repeat(10_000)),
    ] {
        sandbox.run(&format!("skyline t.csv {flags}")).fails(2, &[]);
    }
}
