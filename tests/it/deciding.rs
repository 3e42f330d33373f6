//! Help with a decision: rows near the front, measures along a field, and the list of an input's columns.
//! `properties.rs` tries `--within` and the functions such as `crowding()` on random jobs.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{HOTELS, Sandbox};

#[test]
fn a_row_is_near_by_a_share_or_an_amount_in_its_unit() {
    let rows = "id,t,cost\nbest,100 ms,$1\nedge,0.125 s,$2\nfar,125.001 ms,$2\ntie,100 ms,$1\n";
    let sandbox = Sandbox::with("t.csv", rows);
    let near = |flags: &str| {
        let job = format!("skyline t.csv -q 't min, cost min' {flags}");
        sandbox.run(&job).brief(&["id", "skyline"])
    };
    // At the very edge, the improved row ties in `t` and still loses in `cost`.
    assert_eq!(near("--within 20%"), "best true, tie true");
    assert_eq!(near("--within 20.0001%"), "best true, edge false, tie true");
    assert_eq!(near("--within 25ms,1"), "best true, edge false, tie true");
    assert_eq!(near("--within 26ms,0 --ties first"), "best true, edge false, far false");
    assert_eq!(near("--within 0"), "best true, tie true");
}

#[test]
fn what_has_no_meaning_is_a_usage_error() {
    let sandbox = Sandbox::with("h.csv", HOTELS);
    for (job, phrase) in [
        ("skyline --within 5% --emit changes", "final results"),
        ("skyline --within 5% --window-rows 3", "--emit final"),
        ("skyline --within 5% --band 2", "choose one"),
        ("skyline --within 5% --pick 2", "compromise()"),
        ("skyline --within 1,2,3", "2 "),
        ("layers --within 5%", "`skyline`"),
        ("skyline --select 'contribution()'", "--reference"),
        ("skyline --reference 500,30", "contribution()"),
        ("skyline --select 'crowding()' --emit changes", "--emit snapshots"),
        ("skyline --where 'crowding() > 1'", "--select"),
        ("groups -k 2 --select 'crowding()'", "`skyline`"),
        ("measure --along price --latest-by id", "drops rows"),
        ("measure --follow", "--reference"),
        ("measure --along price --store d.db", "--store"),
    ] {
        sandbox.run(&format!("{job} h.csv -q 'price min, distance min'")).fails(2, &[phrase]);
    }
    let job = "skyline h.csv --per id -q 'sum(price) min' --select 'sum(crowding())'";
    sandbox.run(job).fails(2, &["not in an aggregate"]);
}

#[test]
fn sorting_by_the_compromise_starts_with_the_first_pick() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", sandbox.run("generate --dist anti --dims 3 --rows 400").ok().stdout);
    for weights in ["1,1,1", "5,1,0.2", "0,1,1"] {
        let job = format!(
            "skyline t.csv -q 'a1 min, a2 max, a3 around 0.3' --weights {weights} --to jsonl"
        );
        let first = sandbox.run(&format!("{job} --sort 'compromise()' --limit 1")).ids();
        assert_eq!(first, sandbox.run(&format!("{job} --pick 1")).ids());
    }
}

/// The number of whole cells below `reference` that some point dominates.
fn cells(points: &[Vec<u32>], reference: u32) -> f64 {
    let width = points[0].len() as u32;
    let covers = |point: &[u32], cell: u32| {
        point.iter().zip(0..).all(|(&value, axis)| value <= cell / reference.pow(axis) % reference)
    };
    let is_covered = |&cell: &u32| points.iter().any(|point| covers(point, cell));
    (0..reference.pow(width)).filter(is_covered).count() as f64
}

/// Points near a plane, so that few dominate each other.
fn points(random: &mut ChaCha8Rng, count: usize, width: usize, limit: u32) -> Vec<Vec<u32>> {
    let draws = std::iter::repeat_with(|| {
        Vec::from_iter((0..width).map(|_| random.random_range(0..limit)))
    });
    let middle = width as u32 * (limit - 1) / 2;
    draws.filter(|point| point.iter().sum::<u32>().abs_diff(middle) <= 1).take(count).collect()
}

fn line(point: &[u32]) -> String {
    Vec::from_iter(point.iter().map(u32::to_string)).join(",")
}

/// The header and the query for points of this width.
fn names(width: usize) -> (String, String) {
    let names = &["a", "b", "c", "d", "e"][..width];
    (names.join(","), names.join(" min, ") + " min")
}

/// Fronts this large are updated one row at a time, and are not measured afresh.
#[test]
fn a_feed_of_volumes_and_each_contribution_agree_with_counted_cells() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for (width, limit) in [(2, 60), (3, 12), (4, 7), (5, 4)] {
        let (all, (header, query)) = (points(&mut random, 450, width, limit), names(width));
        let rows = String::from_iter(all.iter().map(|point| line(point) + "\n"));
        let sandbox = Sandbox::with("t.csv", format!("{header}\n{rows}"));
        let flags = format!("t.csv -q '{query}' --reference {}", line(&vec![limit; width]));
        let feed =
            sandbox.run(&format!("measure {flags} --window-rows 300 --chunk 1")).ok().lines();
        assert!(feed.iter().filter(|line| line["size"].as_u64() > Some(80)).count() > 30);
        for at in 1..=all.len() {
            let last = feed.iter().rfind(|line| line["at"].as_u64().unwrap() <= at as u64).unwrap();
            assert_eq!(
                last["hypervolume"],
                cells(&all[at.saturating_sub(300)..at], limit),
                "{width} at {at}"
            );
        }
        let front = sandbox
            .run(&format!("skyline {flags} --select 'contribution() as c' --to jsonl"))
            .ok()
            .lines();
        let points = Vec::from_iter(
            front.iter().map(|line| all[line["n"].as_u64().unwrap() as usize - 1].clone()),
        );
        for (place, line) in front.iter().enumerate() {
            let others = [&points[..place], &points[place + 1..]].concat();
            assert_eq!(
                line["row"]["c"].as_f64(),
                Some(cells(&points, limit) - cells(&others, limit))
            );
        }
    }
}

#[test]
fn the_feed_of_a_small_front_ends_on_the_float_of_the_final_result() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", sandbox.run("generate --dist ind --dims 2 --rows 400").ok().stdout);
    for rows in 20..40 {
        let job =
            format!("measure t.csv -q 'a1 min, a2 min' --reference 1.1,1.1 --window-rows {rows}");
        let last = |flags: &str| sandbox.run(&format!("{job} {flags}")).ok().lines().pop().unwrap();
        assert_eq!(last("--chunk 1")["hypervolume"], last("--emit final")["hypervolume"]);
    }
}

#[test]
fn each_key_is_measured_along_a_field_whatever_the_order_of_its_rows() {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for (width, limit, workers) in [(2, 20, 1), (3, 8, 3), (4, 5, 2)] {
        let (all, (header, query)) = (points(&mut random, 200, width, limit), names(width));
        let rows = Vec::from_iter(
            all.iter().map(|point| (random.random_range(0..3), random.random_range(1..13), point)),
        );
        let text = String::from_iter(
            rows.iter().map(|(seed, step, point)| format!("s{seed},{step},{}\n", line(point))),
        );
        let sandbox = Sandbox::with("t.csv", format!("seed,step,{header}\n{text}"));
        let mut expected = Vec::new();
        for (step, seed) in (1..13).flat_map(|step| (0..3).map(move |seed| (step, seed))) {
            let so_far = rows.iter().filter(|row| row.0 == seed && row.1 <= step);
            if so_far.clone().any(|row| row.1 == step) {
                let volume = cells(&Vec::from_iter(so_far.map(|row| row.2.clone())), limit);
                expected.push(format!("{step} s{seed} {volume:?}"));
            }
        }
        let reference = line(&vec![limit; width]);
        let job = format!(
            "measure t.csv -q '{query}' --by seed --along step --reference {reference} --block-size 200"
        );
        let found =
            sandbox.run(&format!("{job} -w {workers}")).brief(&["at", "key", "hypervolume"]);
        assert_eq!(found, expected.join(", "));
    }
    let sandbox = Sandbox::with("t.csv", "id,step,a\nx,1,5\ny,,4\n");
    sandbox.run("measure t.csv -q 'a min' --along step").fails(1, &["\"y\"", "--where"]);
}

#[test]
fn all_keys_share_a_chosen_reference_and_a_scale() {
    // Over both fronts, a goes from 0 to 10 and b from 100 to 300. The last row is on no front.
    let sandbox = Sandbox::with("t.csv", "k,a,b\nx,0,100\nx,5,200\ny,10,300\ny,900,1\n");
    let job = "measure t.csv -q 'a min, b max' --by k";
    let volumes = |flags: &str| {
        let lines = sandbox.run(&format!("{job} {flags}")).ok().lines();
        assert!(lines.iter().all(|line| line["reference"] == lines[0]["reference"]));
        let rounded =
            lines.iter().map(|line| (line["hypervolume"].as_f64().unwrap() * 1e6).round() / 1e6);
        (Vec::from_iter(rounded), lines[0]["reference"].clone())
    };
    assert_eq!(volumes(""), (vec![820.0, 220.0], json!([11, 80])));
    assert_eq!(volumes("--reference 11,80"), (vec![820.0, 220.0], json!(null)));
    assert_eq!(volumes("--normalize"), (vec![0.41, 0.11], json!([11, 80])));
    assert_eq!(volumes("--normalize --reference 10,100").0, [0.25, 0.0]);
}

#[test]
fn a_chosen_reference_can_be_given_back() {
    let rows = "t,ram,kg,cost,rate,share,day,big\n1.5 s,8GB,2kg,$5,3MB/s,10%,2024-01-01,1767225600000000123\n\
                90 ms,512MB,1kg,$1.50,1MB/s,30%,2024-02-01,1767225600000000123\n";
    let sandbox = Sandbox::with("t.csv", rows);
    let job = "measure t.csv -q 't min, ram max, kg min, cost max, rate max, share max, day max, big min'";
    let chosen = sandbox.run(job).ok().lines().remove(0);
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let reference =
        Vec::from_iter(chosen["reference"].as_array().unwrap().iter().map(text)).join(",");
    let given = sandbox.run(&format!("{job} --reference '{reference}'")).ok().lines().remove(0);
    let [chosen, given] = [chosen, given].map(|line| line["hypervolume"].as_f64().unwrap());
    assert!(
        chosen > 0.0 && (given / chosen - 1.0).abs() < 1e-9,
        "{chosen} and {given} at {reference}"
    );
}

#[test]
fn columns_finds_the_header_and_the_records_without_a_query() {
    for (name, content) in [
        ("title.csv", "Hotels in July\n\na,b\n1,2\n3,4\n"),
        ("commented.csv", "# a,b\n-0.5,2\n3,4\n"),
        ("aligned.txt", "a          b\nNew York   2\nOslo       4\n"),
        ("document.json", r#"{"tags":[{"x":1}],"results":[{"a":1,"b":2},{"a":3,"b":4}]}"#),
        ("lines.json", "{\"a\":[{\"x\":1}],\"b\":2}\n{\"a\":[],\"b\":4}\n"),
    ] {
        let output = Sandbox::with(name, content).run(&format!("columns {name} --to jsonl"));
        assert_eq!(output.says(&["2 rows read"]).brief(&["name"]), "a, b", "{name}");
    }
    for content in ["1.5 2\n3 4\n", "# Items: 250, Objectives: 2\n# Run 1\n1.5 2\n3 4\n"] {
        Sandbox::with("t.txt", content).run("columns t.txt").fails(2, &["--columns"]);
    }
    let keyed = Sandbox::with("t.json", r#"{"x":{"a":1},"y":{"a":2}}"#);
    keyed.run("columns t.json").fails(2, &["--records '*'"]);
    assert_eq!(keyed.run("columns t.json --records '*' --to jsonl").brief(&["name"]), "id, a");
}

#[test]
fn the_seeds_of_an_algorithm_are_drawn_as_one_band() {
    let row = |n: u32| {
        format!("{},{},{},{}\n", ["nsga2", "random"][n as usize % 2], n % 5, n / 10, 100 - n)
    };
    let sandbox = Sandbox::with(
        "t.csv",
        format!("algorithm,seed,step,f\n{}", String::from_iter((0..60).map(row))),
    );
    sandbox.run("measure t.csv -q 'f min' --by algorithm,seed --along step --plot curve.svg").ok();
    let picture = sandbox.read("curve.svg");
    assert_eq!(picture.matches("class=\"band\"").count(), 2);
    assert!(picture.contains("nsga2 (5 runs)") && picture.contains(">step<"), "{picture}");
}

#[test]
fn columns_are_listed_as_a_query_would_read_them() {
    let rows = "name,max ram,released,price,note\na,8GB,2024-03-01,$5,\nb,512MB,2023-01-15,call us,\nc,,2025-12-31,$7.50,\nd,1TB,2024-01-01,$6,\n";
    let sandbox = Sandbox::with("t.csv", rows);
    let members = ["name", "type", "unit", "min", "max", "missing", "other", "example"];
    let lines = sandbox.run("columns t.csv --to jsonl").brief(&members);
    let expected = [
        "name text null null null 0.0 0 a",
        "\"max ram\" number bytes 512MB 1TB 0.25 0 8GB",
        "released time null 2023-01-15 2025-12-31 0.0 0 2024-03-01",
        "price number $ $5 $7.50 0.0 1 $5",
        "note null null null null 1.0 0 null",
    ];
    assert_eq!(lines, expected.join(", "));
    assert!(sandbox.run("columns t.csv").ok().stdout.contains("but 1 like \"call us\""));
    sandbox.write(
        "t.jsonl",
        "{\"user\":{\"followers\":40}}\n{\"user\":{\"followers\":9},\"late\":true}\n",
    );
    let paths = sandbox.run("columns t.jsonl --to jsonl").brief(&["name", "missing"]);
    assert_eq!(paths, "user.followers 0.0, late 0.5");
}

#[test]
fn a_report_starts_with_its_verdict_and_the_worst_change() {
    let sandbox = Sandbox::with(
        "old.csv",
        "name,t\nsame,1 s\nslow,17.287 ns\nslower,1 ms\ngone,2 s\nfast,3 s\n",
    );
    sandbox.write("new.csv", "name,t\nsame,1.01 s\nslow,20 ns\nslower,2.5 ms\nfast,1 s\n");
    let output =
        sandbox.run("compare old.csv new.csv --by name -q 't min' --tolerance 5% --to markdown");
    let expected = "**Partly worse:** of 5 compared by name, 2 are worse, 1 is missing, 1 is better and 1 is unchanged.

| name | verdict | old t | new t | change |
| --- | --- | ---: | ---: | ---: |
| slower | worse | 1 ms | 2.5 ms | +150.0% |
| slow | worse | 17.29 ns | 20 ns | +15.7% |
| gone | missing | 2 s |  |  |
| fast | better | 3 s | 1 s | -66.7% |";
    assert_eq!(output.fails(4, &[]).stdout.trim_end(), expected);
}
