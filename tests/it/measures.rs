//! `measure`, `compare`, and Markdown.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::store::ask;
use crate::support::{HOTELS, Output, Sandbox};

fn compare(old: &str, new: &str, flags: &str) -> Output {
    let sandbox = Sandbox::with("old.csv", old);
    sandbox.write("new.csv", new);
    sandbox.run(&format!("compare old.csv new.csv {flags}"))
}

#[test]
fn a_volume_is_stored_drawn_and_refused_where_it_has_no_meaning() {
    let sandbox = Sandbox::with("h.csv", HOTELS);
    let job = "measure h.csv -q 'price min, distance min'";
    let output = sandbox
        .run(&format!("{job} --reference 500,30 --chunk 2 --store d.db --plot curve.svg"))
        .ok();
    assert_eq!(output.stdout, "{\"size\":3,\"hypervolume\":8480.0}\n");
    assert_eq!(ask(&sandbox, "select * from front").unwrap(), "3|8480.0");
    assert!(sandbox.read("curve.svg").contains("rows read"));
    for (flags, phrase) in [
        ("--reference 1", "2 values"),
        ("--reference 1,x", "\"x\""),
        ("--reference 1,1 --band 2", "--band"),
        ("--reference 1,1 -q 'id in (a)'", "classes"),
        ("--reference 1,1 --probability 1 --threshold 1", "--probability"),
        ("--reference 1,1 --select id", "no rows"),
    ] {
        sandbox.run(&format!("{job} {flags}")).fails(2, &[phrase]);
    }
    sandbox.write("t.csv", "a,b\n1.5 s,inf\n250 ms,1\n");
    assert_eq!(
        sandbox.run("measure t.csv -q 'a min, b min' --reference 500ms,3").brief(&["hypervolume"]),
        "0.5"
    );
    sandbox
        .run("measure t.csv -q 'a min, b max' --reference 500ms,0")
        .fails(1, &["line 2", "infinitely good"]);
    assert_ne!(sandbox.run("measure t.csv -q 'a min, b min' --reference 500,3").status, 0);
}

#[test]
fn comparisons_agree_with_their_definitions() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for case in 0..30 {
        let (width, tolerance) = (1 + case % 4, case as i64 % 3);
        let sides: [Vec<Vec<i64>>; 2] = [(); 2].map(|()| {
            let rows = random.random_range(1..if case % 2 == 0 { 8 } else { 300 });
            let mut point = |_| {
                let mut point = Vec::from_iter((0..width).map(|_| random.random_range(0..30)));
                point[0] = 90 - point[1..].iter().sum::<i64>() + point[0] / 8;
                point
            };
            (0..rows).map(&mut point).collect()
        });
        let covers =
            |a: &[i64], b: &[i64], slack: i64| a.iter().zip(b).all(|(a, b)| *a <= b + slack);
        let fronts =
            sides.each_ref().map(|all| {
                Vec::from_iter(all.iter().zip(1..).filter(|(own, _)| {
                    !all.iter().any(|other| other != *own && covers(other, own, 0))
                }))
            });
        let uncovered = |side: usize| {
            Vec::from_iter(
                fronts[side]
                    .iter()
                    .filter(|(own, _)| {
                        !fronts[1 - side].iter().any(|(other, _)| covers(other, own, tolerance))
                    })
                    .map(|&(_, n)| n),
            )
        };
        // In tenths, which floats do not add exactly. The first column is negated, and wanted high.
        let names = &["a", "b", "c", "d"][..width];
        let [old, new] = sides.each_ref().map(|all| {
            let line = |point: &Vec<i64>| {
                format!(
                    "-{}\n",
                    Vec::from_iter(point.iter().map(|value| (*value as f64 / 10.0).to_string()))
                        .join(",")
                )
            };
            names.join(",") + "\n" + &all.iter().map(line).collect::<String>()
        });
        let flags = format!("-q '{} min' --tolerance 0.{tolerance}", names.join(" min, "))
            .replace("a min", "a max")
            .replace("'a min'", "'a max'");
        let [output, swapped] = [compare(&old, &new, &flags), compare(&new, &old, &flags)];
        let (line, numbers) = (&output.lines()[0], |rows: &Value| {
            Vec::from_iter(rows.as_array().unwrap().iter().map(|row| row["n"].as_i64().unwrap()))
        });
        assert_eq!(
            [numbers(&line["lost"]), numbers(&line["gained"])],
            [uncovered(0), uncovered(1)],
            "{case}"
        );
        assert_eq!(
            (&swapped.lines()[0]["lost"], output.status),
            (&line["gained"], if uncovered(0).is_empty() { 0 } else { 4 })
        );
        let least = |cost: fn(Vec<f64>) -> f64| {
            Vec::from_iter(fronts[0].iter().map(|(own, _)| {
                fronts[1]
                    .iter()
                    .map(|(other, _)| {
                        cost(other.iter().zip(*own).map(|(a, b)| (a - b) as f64 / 10.0).collect())
                    })
                    .fold(f64::MAX, f64::min)
            }))
        };
        let epsilon = least(|gaps| gaps.into_iter().fold(f64::MIN, f64::max))
            .into_iter()
            .fold(f64::MIN, f64::max);
        let igd_plus =
            least(|gaps| gaps.iter().map(|gap| gap.max(0.0).powi(2)).sum::<f64>().sqrt())
                .iter()
                .sum::<f64>()
                / fronts[0].len() as f64;
        assert!(
            (line["epsilon"].as_f64().unwrap() - epsilon).abs()
                + (line["igd_plus"].as_f64().unwrap() - igd_plus).abs()
                < 1e-9
        );
        assert_eq!(compare(&old, &old, &flags).brief(&["verdict", "epsilon"]), "same 0.0");
    }
}

#[test]
fn tolerances_have_units_and_an_empty_side_is_no_pass() {
    let (old, new) = ("id,k,t,acc\na,x,100 ms,80%\n", "id,k,t,acc\nb,x,0.102 s,76%\n");
    let job = "-q 't min, acc max'";
    for (tolerance, status) in [("5%", 0), ("4.99%", 4), ("2ms,5%", 0), ("1.9ms,5%", 4)] {
        assert_eq!(
            compare(old, new, &format!("{job} --tolerance {tolerance}")).status,
            status,
            "{tolerance}"
        );
    }
    assert!(
        compare(old, new, &format!("{job} --to table"))
            .stdout
            .contains("a → b  worse    100 ms  102 ms   +2.0%      80%      76%   -5.0%")
    );
    compare(old, "id,t,acc\nb,90,90%\n", job).fails(1, &["\"90\" here", "\"100 ms\" at"]);
    let line = compare(old, "id,k,t,acc\n", job).fails(4, &[]).lines().remove(0);
    assert_eq!(
        [&line["verdict"], &line["epsilon"], &line["hypervolume"]],
        [&json!("worse"), &Value::Null, &json!({ "old": 1.0, "new": 0.0 })]
    );
    let keys = compare(old, &old.replace('x', "y"), &format!("{job} --by k")).lines();
    assert_eq!(Vec::from_iter(keys.iter().map(|line| &line["verdict"])), ["worse", "better"]);
    assert_eq!(compare("v\n9007199254740992\n", "v\n9007199254740993\n", "-q 'v min'").status, 4);
    compare(old, new, &format!("{job} --checkpoint saved")).fails(2, &["--checkpoint"]);
}

#[test]
fn text_stays_text_in_markdown() {
    for id in [
        "a|b",
        "*x* _y_ `z`",
        "<img src=x>",
        "[a](b)",
        "@team #12",
        "\\|",
        "http://a.example :+1:",
        "&amp; $x$ ~~y~~",
        "1. a",
        "`@a",
    ] {
        let sandbox = Sandbox::with("old.csv", format!("id,v\n{id},1\n"));
        sandbox.write("new.csv", format!("id,v\n{id},2\n"));
        for job in [
            "skyline old.csv",
            "skyline old.csv --emit changes",
            "compare old.csv new.csv",
            &format!("why '{id}' old.csv"),
        ] {
            sandbox.run(&format!("{job} -q 'v min' -o out.md"));
            let markdown = sandbox.read("out.md").replace("**Worse:**", "");
            let mut cells = String::new();
            for event in Parser::new_ext(
                &markdown,
                Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH,
            ) {
                match event {
                    Event::Text(text) | Event::Code(text) => cells += &text,
                    Event::Start(Tag::TableCell) | Event::End(TagEnd::TableCell) => {
                        cells.push('\n')
                    }
                    Event::Start(
                        Tag::Table(_) | Tag::TableHead | Tag::TableRow | Tag::Paragraph,
                    )
                    | Event::End(_) => {}
                    other => panic!("{other:?} in\n{markdown}"),
                }
            }
            assert!(cells.lines().any(|cell| cell == id), "{markdown}");
        }
    }
}
