//! Every report of random jobs against the oracle, and the same bytes however they are run.
//!
//! A failure is shrunk, and printed as a job file and its input.
//! `SKYSTREAM_SEEDS=5000 cargo test --release properties` runs many more cases.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};
use serde_json::Value;
use skystream::{Job, Summary};

use crate::oracle::Oracle;
use crate::oracle::decisions::rough;
use crate::scenario::{
    Classes, Decision, Feed, Format, KINDS, Kind, Lateness, Length, Reach, Rule, Scenario, Shape,
    Style, Variant, Window, scenarios, varied,
};
use crate::support::Sandbox;

/// For each kind of job.
const DEFAULT_CASES: u32 = 128;

pub fn cases() -> u32 {
    std::env::var("SKYSTREAM_SEEDS").map_or(DEFAULT_CASES, |cases| cases.parse().unwrap())
}

pub fn check(kind: Kind, reach: Reach, cases: u32, property: impl Fn(&Scenario) -> TestCaseResult) {
    check_shape(kind, reach, Shape::Plain, cases, property);
}

/// Tries `property` on `cases` scenarios of `kind` with flags to act on, and half as many of each other reach.
pub fn check_acting(kind: Kind, cases: u32, property: impl Fn(&Scenario) -> TestCaseResult) {
    check_shape(kind, Reach::Fields, Shape::Acting, cases, &property);
    check_shape(kind, Reach::Expressions, Shape::Acting, cases.div_ceil(2), &property);
    check_shape(kind, Reach::Entities, Shape::Acting, cases.div_ceil(2), &property);
}

/// Tries `property` on `cases` scenarios, of which an eighth are long.
fn check_shape(
    kind: Kind,
    reach: Reach,
    shape: Shape,
    cases: u32,
    property: impl Fn(&Scenario) -> TestCaseResult,
) {
    check_variant(kind, reach, shape, None, cases, property);
}

fn check_variant(
    kind: Kind,
    reach: Reach,
    shape: Shape,
    variant: Option<Variant>,
    cases: u32,
    property: impl Fn(&Scenario) -> TestCaseResult,
) {
    let seed = 100 * shape as u64 + 10 * reach as u64 + 2 * kind as u64;
    for (length, cases) in [(Length::Short, cases - cases / 8), (Length::Long, cases / 8)] {
        let config = Config {
            cases,
            rng_seed: RngSeed::Fixed(seed + length as u64),
            failure_persistence: None,
            max_shrink_iters: 100_000,
            max_shrink_time: std::env::var("PROPTEST_MAX_SHRINK_TIME")
                .map_or(30_000, |millis| millis.parse().unwrap()),
            ..Config::default()
        };
        let (mut runner, plain) = (TestRunner::new(config), scenarios(kind, reach, shape, length));
        let outcome = match variant {
            Some(variant) => runner.run(&varied(plain, variant), |case| property(&case)),
            None => runner.run(&plain, |case| property(&case)),
        };
        outcome.unwrap_or_else(|failure| panic!("{failure}"));
    }
}

/// Tries `property` on `cases` scenarios of a `variant`, and on fewer with entities or flags to act on.
pub fn check_varied(
    kind: Kind,
    variant: Variant,
    cases: u32,
    property: impl Fn(&Scenario) -> TestCaseResult,
) {
    let shapes =
        if kind == Kind::Why { &[Shape::Plain][..] } else { &[Shape::Plain, Shape::Acting] };
    for &shape in shapes {
        let cases = if shape == Shape::Plain { cases } else { cases.div_ceil(2) };
        check_variant(kind, Reach::Fields, shape, Some(variant), cases, &property);
        check_variant(kind, Reach::Entities, shape, Some(variant), cases.div_ceil(4), &property);
    }
}

/// A sandbox with the scenario's input.
fn prepare(scenario: &Scenario) -> Sandbox {
    Sandbox::with(scenario.input_name(), scenario.input(scenario.rows.len()))
}

/// Runs the scenario's job with `extra` keys, and returns its output.
fn run(
    sandbox: &Sandbox,
    scenario: &Scenario,
    extra: &str,
) -> Result<(String, Summary), TestCaseError> {
    sandbox.write("job.toml", format!("{}output = 'out.jsonl'\n{extra}", scenario.job()));
    if scenario.looks_up {
        sandbox.write("tab.jsonl", scenario.table());
    }
    let summary = Job::from_file(sandbox.path("job.toml"))
        .and_then(|job| job.run())
        .map_err(|error| TestCaseError::fail(format!("{error}\nwith\n{extra}\n")))?;
    Ok((sandbox.read("out.jsonl"), summary))
}

/// A line without what it copies from the input, but with an entity's aggregates and what is
/// selected. Their numbers become floats.
fn bare(line: &str, scenario: &Scenario) -> Value {
    fn strip(value: &mut Value) {
        let Value::Object(members) = value else { return };
        members.retain(|name, _| !["row", "values", "better"].contains(&name.as_str()));
        members.values_mut().filter_map(Value::as_array_mut).flatten().for_each(strip);
    }
    let float = |value: &Value| value.as_f64().map_or(value.clone(), Value::from);
    // serde_json refuses the number that stands for infinity.
    let line = line.replace("tab.c", "c").replace("\"room\":1e999", "\"room\":\"inf\"");
    let mut line: Value = serde_json::from_str(&line).unwrap();
    fn make_floats(value: &mut Value, is_within: bool) {
        match value {
            Value::Object(members) => members.iter_mut().for_each(|(name, member)| {
                make_floats(member, ["probability", "aggregate"].contains(&name.as_str()))
            }),
            Value::Array(values) => values.iter_mut().for_each(|one| make_floats(one, is_within)),
            Value::Number(number) if is_within => *value = number.as_f64().into(),
            _ => {}
        }
    }
    make_floats(&mut line, false);
    if scenario.decision == Some(Decision::Merits) {
        for merit in line["row"].as_object_mut().unwrap().values_mut() {
            *merit = merit.as_f64().map_or(merit.clone(), rough);
        }
        return line;
    }
    if !scenario.acting.select.is_empty() {
        for (name, value) in line.as_object_mut().unwrap() {
            let rows = match (name.as_str(), value) {
                ("rows", Value::Array(rows)) => rows,
                ("row", row) => std::slice::from_mut(row),
                _ => continue,
            };
            let cells = rows.iter_mut().flat_map(|row| row.as_object_mut().unwrap().values_mut());
            cells.for_each(|cell| *cell = float(cell));
        }
        return line;
    }
    if let Some(row) = line.get("row")
        && scenario.formulas.per.is_some()
        && line["why"] != "expired"
    {
        let member = |(name, _): (String, _)| {
            let value = row.get(&name)?;
            Some((name, float(value)))
        };
        line["aggregates"] = scenario.aggregates().into_iter().filter_map(member).collect();
    }
    strip(&mut line);
    line
}

/// Fails at the first line that differs.
fn same<T: PartialEq + ToString>(found: &[T], expected: &[T], keys: &str) -> TestCaseResult {
    let differs = |&line: &usize| found.get(line) != expected.get(line);
    let Some(line) = (0..found.len().max(expected.len())).find(differs) else { return Ok(()) };
    let [found, expected] =
        [found, expected].map(|lines| lines.get(line).map_or("nothing".into(), T::to_string));
    Err(TestCaseError::fail(format!(
        "line {}\nfound    {found}\nexpected {expected}\nwith\n{keys}\n",
        line + 1
    )))
}

pub fn same_bytes(found: &str, expected: &str, keys: &str) -> TestCaseResult {
    let [found, expected] = [found, expected].map(|text| text.split('\n').collect::<Vec<_>>());
    same(&found, &expected, keys)
}

fn agrees_with_the_oracle(scenario: &Scenario) -> TestCaseResult {
    agrees_in(&prepare(scenario), scenario)
}

#[test]
fn typed_inputs() {
    let property = |scenario: &Scenario| {
        let mut scenario = Scenario { style: Style::Plain, ..scenario.clone() };
        // A table has no broken record, and none of its strings is missing for its spelling.
        for row in &mut scenario.rows {
            row.is_broken = false;
            for cell in row.values.iter_mut().chain([
                &mut row.key,
                &mut row.owner,
                &mut row.sensor,
                &mut row.passes,
            ]) {
                cell.take_if(|text| ["NA", "N/A", "NaN", "null"].contains(&text.as_str()));
            }
        }
        agrees_in(&Sandbox::with(scenario.input_name(), scenario.parquet()), &scenario)
    };
    let of_json = |scenario: &Scenario| {
        if scenario.format == Format::Csv { Ok(()) } else { property(scenario) }
    };
    check_all(cases().div_ceil(8), of_json);
    check_acting(Kind::Skyline, cases().div_ceil(8), of_json);
}

fn agrees_in(sandbox: &Sandbox, scenario: &Scenario) -> TestCaseResult {
    let oracle = Oracle::new(scenario);
    for &emit in scenario.emits() {
        let keys = format!("emit = '{emit}'\nworkers = 1");
        let (output, summary) = run(sandbox, scenario, &keys)?;
        let expected = match emit {
            _ if let Some(decision) = scenario.decision => oracle.decisions(decision),
            _ if scenario.grid.is_some() => oracle.measures(emit),
            "final" => oracle.last_result(),
            "snapshots" => oracle.snapshots(),
            "members" => oracle.members(),
            _ => oracle.changes(),
        };
        // serde_json may read a float one step off, so both sides pass through it.
        let reread = |line: &Value| line.to_string().parse().unwrap();
        let expected: Vec<Value> = expected.iter().map(reread).collect();
        same(
            &output.lines().map(|line| bare(line, scenario)).collect::<Vec<_>>(),
            &expected,
            &keys,
        )?;
        prop_assert_eq!(summary.rows(), scenario.rows.len() as u64, "rows read");
        prop_assert_eq!(summary.skipped(), oracle.skipped() as u64, "rows skipped");
        let ways = [(2, 4000), (3, scenario.block_size), (8, 400)];
        // Many workers and tiny blocks are slow, so they get only the most telling output.
        let ways = match (emit == scenario.emits()[0], scenario.acting.feed) {
            (true, Feed::Changes) => &ways[..],
            (true, _) => &ways[scenario.block_size % 3..][..1],
            (false, _) => &ways[..1],
        };
        for (workers, block_size) in ways {
            let keys = format!("emit = '{emit}'\nworkers = {workers}\nblock-size = {block_size}");
            let (other, other_summary) = run(sandbox, scenario, &keys)?;
            same_bytes(&other, &output, &keys)?;
            same_bytes(&other_summary.to_string(), &summary.to_string(), &keys)?;
        }
    }
    Ok(())
}

#[test]
fn lattice_skylines() {
    check(Kind::Lattice, Reach::Fields, cases(), agrees_with_the_oracle);
}

#[test]
fn skylines_and_bands() {
    check(Kind::Skyline, Reach::Fields, cases(), agrees_with_the_oracle);
}

#[test]
fn layers_and_parents() {
    check(Kind::Layers, Reach::Fields, cases(), agrees_with_the_oracle);
}

#[test]
fn groups_counts_and_the_best() {
    check(Kind::Groups, Reach::Fields, cases(), agrees_with_the_oracle);
}

#[test]
fn why_rows_are_in_or_out() {
    check(Kind::Why, Reach::Fields, cases(), agrees_with_the_oracle);
}

#[test]
fn skylines_of_expressions() {
    check(Kind::Lattice, Reach::Expressions, cases().div_ceil(8), agrees_with_the_oracle);
    check(Kind::Skyline, Reach::Expressions, cases().div_ceil(4), agrees_with_the_oracle);
}

#[test]
fn layers_of_expressions() {
    check(Kind::Layers, Reach::Expressions, cases().div_ceil(4), agrees_with_the_oracle);
}

#[test]
fn groups_of_expressions() {
    check(Kind::Groups, Reach::Expressions, cases().div_ceil(4), agrees_with_the_oracle);
}

#[test]
fn verdicts_of_expressions() {
    check(Kind::Why, Reach::Expressions, cases().div_ceil(4), agrees_with_the_oracle);
}

#[test]
fn skylines_of_entities() {
    check(Kind::Lattice, Reach::Entities, cases().div_ceil(8), agrees_with_the_oracle);
    check(Kind::Skyline, Reach::Entities, cases().div_ceil(4), agrees_with_the_oracle);
}

#[test]
fn layers_of_entities() {
    check(Kind::Layers, Reach::Entities, cases().div_ceil(4), agrees_with_the_oracle);
}

#[test]
fn groups_of_entities() {
    check(Kind::Groups, Reach::Entities, cases().div_ceil(4), agrees_with_the_oracle);
}

/// Among groups of up to six in a few rows, an entity seldom has two live rows and a group too.
#[test]
fn groups_of_entities_that_change_under_one_number() {
    let met = RefCell::new(0);
    for shape in [Shape::Plain, Shape::Acting] {
        let variant = Some(Variant::Renewed);
        check_variant(Kind::Groups, Reach::Entities, shape, variant, cases() / 2, |scenario| {
            *met.borrow_mut() += u32::from(Oracle::new(scenario).renews_a_member());
            agrees_with_the_oracle(scenario)
        });
        check_variant(
            Kind::Groups,
            Reach::Entities,
            shape,
            variant,
            cases() / 8,
            is_the_same_when_resumed,
        );
    }
    assert!(*met.borrow() >= cases() / 8, "only {met:?} jobs renewed a member");
}

#[test]
fn the_default_cases_hold_every_function() {
    let all = "abs sqrt ln log10 exp pow round floor least greatest if coalesce concat split_part list_min list_max list_sum list_avg list_median";
    for reach in [Reach::Expressions, Reach::Entities] {
        let aggregates = ["count_if", "count(distinct floor", "median", "quantile", "stddev"]
            .into_iter()
            .filter(|_| reach == Reach::Entities);
        let unseen = RefCell::new(BTreeSet::from_iter(all.split(' ').chain(aggregates)));
        for kind in KINDS {
            check(kind, reach, DEFAULT_CASES / 4, |scenario| {
                let job = scenario.job();
                unseen.borrow_mut().retain(|name| !job.contains(&format!("{name}(")));
                Ok(())
            });
        }
        assert_eq!(unseen.into_inner(), BTreeSet::new(), "{reach:?}");
    }
}

/// Plants a sentinel as the best value of the first preference.
fn refuses_a_sentinel_alike(scenario: &Scenario) -> TestCaseResult {
    let (mut scenario, planted) =
        (scenario.clone(), scenario.block_size % scenario.rows.len().max(1));
    let (sentinel, column) = match &scenario.query.terms[0].rule {
        _ if scenario.as_is || scenario.rows.is_empty() => return Ok(()),
        Rule::Min(Classes::Each | Classes::Step(_) | Classes::Buckets(_)) => ("-99999", 0),
        Rule::Max(Classes::Each | Classes::Step(_) | Classes::Buckets(_)) => ("99999", 0),
        _ => return Ok(()),
    };
    scenario.rows[planted].values[column] = Some(sentinel.into());
    // Quoted rows bring rows of totals, which `--as-is` would rank.
    scenario.rows.iter_mut().for_each(|row| row.is_quoted = false);
    let (sandbox, oracle) = (prepare(&scenario), Oracle::new(&scenario));
    for &emit in scenario.emits() {
        let outcome = |keys: &str| {
            let failure = run(&sandbox, &scenario, &format!("emit = '{emit}'\n{keys}")).err();
            let output = sandbox.read("out.jsonl");
            let _ = std::fs::remove_file(sandbox.path("out.jsonl"));
            (failure.map(|error| error.to_string().contains(&format!("--null={sentinel}"))), output)
        };
        let (refusal, output) = outcome("workers = 1");
        prop_assert_eq!(
            refusal,
            oracle
                .ranks_a_sentinel(planted)
                .then_some(true)
                .or(refusal.filter(|_| emit != "final"))
        );
        prop_assert!(outcome("as-is = true").1.starts_with(&output));
        prop_assert_eq!(
            outcome(&format!("workers = 3\nblock-size = {}", scenario.block_size)),
            (refusal, output)
        );
    }
    Ok(())
}

#[test]
fn a_sentinel_ends_a_job_at_the_same_report_however_it_is_run() {
    for kind in [Kind::Lattice, Kind::Skyline, Kind::Layers, Kind::Groups] {
        check(kind, Reach::Fields, cases() / 2, refuses_a_sentinel_alike);
        check_shape(kind, Reach::Fields, Shape::Acting, cases() / 4, refuses_a_sentinel_alike);
    }
}

#[test]
fn verdicts_of_entities() {
    check(Kind::Why, Reach::Entities, cases().div_ceil(4), agrees_with_the_oracle);
}

#[test]
fn skylines_to_act_on() {
    check_acting(Kind::Lattice, cases().div_ceil(12), agrees_with_the_oracle);
    check_acting(Kind::Skyline, cases().div_ceil(4), agrees_with_the_oracle);
}

#[test]
fn layers_to_act_on() {
    check_acting(Kind::Layers, cases().div_ceil(8), agrees_with_the_oracle);
}

#[test]
fn groups_to_act_on() {
    check_acting(Kind::Groups, cases().div_ceil(4), agrees_with_the_oracle);
}

#[test]
fn uncertain_skylines() {
    check_varied(Kind::Skyline, Variant::Uncertain, cases().div_ceil(2), agrees_with_the_oracle);
}

#[test]
fn uncertain_groups() {
    check_varied(Kind::Groups, Variant::Uncertain, cases().div_ceil(2), agrees_with_the_oracle);
}

#[test]
fn uncertain_verdicts() {
    check_varied(Kind::Why, Variant::Uncertain, cases().div_ceil(4), agrees_with_the_oracle);
}

#[test]
fn aggregate_groups() {
    check_varied(Kind::Groups, Variant::Aggregated, cases().div_ceil(2), agrees_with_the_oracle);
}

fn check_every_way(variant: Variant) {
    for kind in KINDS {
        check_varied(kind, variant, cases().div_ceil(10), agrees_with_the_oracle);
        check_variant(
            kind,
            Reach::Expressions,
            Shape::Plain,
            Some(variant),
            cases().div_ceil(32),
            agrees_with_the_oracle,
        );
        check_varied(kind, variant, cases().div_ceil(32), is_the_same_when_resumed);
        check_varied(kind, variant, cases().div_ceil(128), is_the_same_on_two_processes);
    }
}

#[test]
fn hypervolumes() {
    check_varied(Kind::Skyline, Variant::Measured, cases().div_ceil(4), agrees_with_the_oracle);
    check_varied(Kind::Skyline, Variant::Measured, cases().div_ceil(12), is_the_same_when_resumed);
    check_varied(
        Kind::Skyline,
        Variant::Measured,
        cases().div_ceil(64),
        is_the_same_on_two_processes,
    );
}

#[test]
fn rows_near_the_front_and_their_merits() {
    check_varied(Kind::Skyline, Variant::Deciding, cases().div_ceil(4), agrees_with_the_oracle);
    check_varied(Kind::Skyline, Variant::Deciding, cases().div_ceil(12), is_the_same_when_resumed);
    check_varied(
        Kind::Skyline,
        Variant::Deciding,
        cases().div_ceil(64),
        is_the_same_on_two_processes,
    );
}

#[test]
fn columns_from_a_table() {
    check_every_way(Variant::LookedUp);
}

#[test]
fn the_changes_of_a_database() {
    check_every_way(Variant::Changes);
}

/// Tries `property` on `cases` scenarios of each kind, and a quarter as many of each other reach.
fn check_all(cases: u32, property: impl Fn(&Scenario) -> TestCaseResult) {
    for kind in KINDS {
        check(kind, Reach::Fields, cases, &property);
        check(kind, Reach::Expressions, cases.div_ceil(4), &property);
        check(kind, Reach::Entities, cases.div_ceil(4), &property);
    }
}

fn is_the_same_on_two_processes(scenario: &Scenario) -> TestCaseResult {
    let (sandbox, emit) = (prepare(scenario), scenario.emits()[0]);
    let (alone, _) = run(&sandbox, scenario, &format!("emit = '{emit}'\nworkers = 1"))?;
    let (block_size, workers) = (scenario.block_size, 1 + scenario.block_size % 2);
    let command = format!("run job.toml -o - --to jsonl --block-size {block_size} -w {workers}");
    same_bytes(&sandbox.run_cluster(&[&command, &command]).stdout, &alone, &command)
}

#[test]
fn two_processes_write_the_same_bytes() {
    check_all(cases().div_ceil(16), is_the_same_on_two_processes);
}

#[test]
fn two_processes_act_alike() {
    for kind in [Kind::Skyline, Kind::Layers, Kind::Groups] {
        check_acting(kind, cases().div_ceil(32), is_the_same_on_two_processes);
    }
}

/// A checkpoint is taken where the input ends, so a growing input resumes from chosen places.
fn is_the_same_when_resumed(scenario: &Scenario) -> TestCaseResult {
    let (all, mut scenario) = (scenario.rows.len(), scenario.clone());
    // A resumed job keeps the lateness that its first rows needed.
    let is_covered = all >= 3 && scenario.disorder(all / 3) == scenario.disorder(all);
    if let Window::Time { lateness: lateness @ None, .. } = &mut scenario.stages.window {
        *lateness = (!is_covered).then_some(Lateness::Seconds(0));
    }
    let scenario = &scenario;
    let emits = scenario.emits();
    let emit = emits[if scenario.block_size % 4 == 2 { emits.len() - 1 } else { 0 }];
    let (sandbox, emit) = (Sandbox::new(), format!("emit = '{emit}'"));
    let mut resumed = String::new();
    for (workers, rows) in [(2, all / 3), (1, all / 2), (3, all), (2, all)] {
        sandbox.write(scenario.input_name(), scenario.input(rows));
        let keys = format!("{emit}\ncheckpoint = 'saved'\nworkers = {workers}\nblock-size = 300");
        (resumed, _) = run(&sandbox, scenario, &keys)?;
    }
    let keys = format!("{emit}\nresumed after {} and {} rows", all / 3, all / 2);
    same_bytes(&resumed, &run(&sandbox, scenario, &emit)?.0, &keys)
}

#[test]
fn resuming_at_another_worker_count_writes_the_same_bytes() {
    check_all(cases().div_ceil(4), is_the_same_when_resumed);
}

#[test]
fn resumed_jobs_act_alike() {
    for kind in [Kind::Skyline, Kind::Layers, Kind::Groups] {
        check_acting(kind, cases().div_ceil(16), is_the_same_when_resumed);
    }
}

#[test]
fn uncertain_rows_and_aggregates_are_alike_when_resumed_and_on_two_processes() {
    use Variant::{Aggregated, Uncertain};
    for (kind, variant) in [
        (Kind::Skyline, Uncertain),
        (Kind::Groups, Uncertain),
        (Kind::Why, Uncertain),
        (Kind::Groups, Aggregated),
    ] {
        check_varied(kind, variant, cases().div_ceil(12), is_the_same_when_resumed);
        check_varied(kind, variant, cases().div_ceil(64), is_the_same_on_two_processes);
    }
}

#[test]
fn the_default_cases_hold_every_pair_of_flags() {
    const STAGES: &str =
        "time window slide lateness window-rows chunk latest-by where missing on-error by as-is";
    let clash = |a: &str, b: &str| {
        ["window", "slide", "lateness"].contains(&a) && ["window-rows", "chunk"].contains(&b)
            || (a, b) == ("count", "best")
    };
    for kind in KINDS {
        let own = match kind {
            Kind::Lattice => "ties",
            Kind::Skyline => "band ties",
            Kind::Layers => "depth top parents",
            Kind::Groups => "k count best",
            Kind::Why => "target at",
        };
        let flags = || STAGES.split(' ').chain(own.split(' '));
        let pairs = flags().flat_map(|a| flags().map(move |b| (a, b)));
        let unseen: RefCell<BTreeSet<_>> =
            RefCell::new(pairs.filter(|&(a, b)| a < b && !clash(a, b) && !clash(b, a)).collect());
        check(kind, Reach::Fields, DEFAULT_CASES, |scenario| {
            let given = scenario.flags();
            // Over very few rows, a flag has nothing to do.
            let has = |flag| scenario.rows.len() > 4 && given.iter().any(|&(key, _)| key == flag);
            unseen.borrow_mut().retain(|&(a, b)| !(has(a) && has(b)));
            Ok(())
        });
        assert_eq!(unseen.into_inner(), BTreeSet::new(), "{kind:?}");
    }
}
