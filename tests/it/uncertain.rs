//! Uncertain rows and aggregate groups: known answers, errors and limits.

use skystream::{Front, GroupAggregate, Score};

use crate::support::{HOTELS, Sandbox};

const QUERY: &str = "rows.csv -q 'price min, distance min'";

fn hotels() -> Sandbox {
    let cells = "p .6 .9 .8 .5 .7 .5 .9 .9 .8 .9 .4".split(' ');
    let lines = HOTELS.lines().zip(cells).map(|(line, cell)| format!("{line},{cell}\n"));
    Sandbox::with("rows.csv", lines.collect::<String>())
}

#[test]
fn the_chances_of_the_hotels() {
    let run = |job: &str| {
        let output = hotels().run(&format!("{job} {QUERY} --probability p --threshold 30%"));
        output.brief(&["id", "group", "count", "probability", "why"])
    };
    assert_eq!(run("skyline"), "p1 0.6, p3 0.4, p6 0.5, p8 0.54, p10 0.54, p11 0.4");
    assert_eq!(run("groups -k 2 --count"), "8");
    assert_eq!(run("groups -k 2 --best 3"), "p8+p10 0.486, p9+p10 0.432, p3+p6 0.4");
    assert_eq!(run("groups -k 3"), "p8+p9+p10 0.3888, p8+p10+p11 0.324");
    assert_eq!(run("why p5 --to jsonl"), "p5 0.021 unlikely");
}

#[test]
fn the_aggregates_of_the_hotels() {
    let run = |flags: &str| {
        hotels().run(&format!("groups {QUERY} --aggregate {flags}")).brief(&["group", "count"])
    };
    assert_eq!(run("sum -k 2"), "p1+p6, p1+p11, p6+p11, p8+p11, p10+p11");
    assert_eq!(run("worst -k 2"), "p1+p6, p3+p6, p6+p11, p8+p11, p10+p11");
    assert_eq!([run("sum -k 3 --count"), run("worst -k 3 --count")], ["8", "5"]);
}

#[test]
fn sums_are_exact_in_decimal() {
    let rows = "id,a,b\nw,0.1,4\nx,0.2,1\ny,0.3,0\nz,0,5\n";
    let job = "groups rows.csv -q 'a min, b min' -k 2 --aggregate sum";
    assert_eq!(
        Sandbox::with("rows.csv", rows).run(job).brief(&["group", "aggregate"]),
        "w+x 0.3+5, w+y 0.4+4, w+z 0.1+9, x+y 0.5+1, x+z 0.2+6, y+z 0.3+5"
    );
}

#[test]
fn a_product_is_compared_with_the_threshold_in_decimal() {
    for (above, own, threshold, ids) in [
        ("0.9", "0.7", "0.07", "x y"),
        ("0.9", "0.7", "0.07000000000000002", "x"),
        ("0.9999999999", "1", "1e-10", "x y"),
        ("1e-30", "0.5", "0.5", ""),
        ("0", "33.3%", "0.333", "y"),
    ] {
        let sandbox = Sandbox::with("rows.csv", format!("id,a,p\nx,1,{above}\ny,2,{own}\n"));
        let job = format!("skyline rows.csv -q 'a min' --probability p --threshold {threshold}");
        assert_eq!(sandbox.run(&job).ids(), ids, "{above} {own} {threshold}");
    }
}

#[test]
fn the_advice_at_a_bad_probability_or_a_missing_value_leads_on() {
    let sandbox = Sandbox::with("rows.csv", "id,a,sure %,b\nx,1,80,\ny,2,50,3\n");
    let job = "skyline rows.csv -q 'a min' --threshold 0.1 --probability";
    let advice = "'\"sure %\" / 100'";
    sandbox.run(&format!("{job} 'sure %'")).fails(1, &["line 2", advice]);
    assert_eq!(sandbox.run(&format!("{job} {advice}")).brief(&["probability"]), "0.8, 0.1");
    sandbox.run(&format!("{job} b")).fails(1, &["missing value"]);

    let job = "groups rows.csv -q 'a min, b min' -k 1 --aggregate sum --checkpoint saved";
    sandbox.run(job).fails(1, &["line 2", "--missing skip"]);
    assert_eq!(sandbox.run(&format!("{job} --missing skip")).brief(&["group"]), "y");
}

#[test]
fn flags_without_a_meaning_together_are_refused() {
    for (job, phrase) in [
        ("layers --probability p --threshold 0.3", "no one layer"),
        ("skyline --probability p", "--threshold"),
        ("skyline --threshold 0.3", "--probability"),
        ("skyline --probability p --threshold 0", "above 0"),
        ("skyline --probability p --threshold 30", "30%"),
        ("skyline --probability p,price --threshold 0.3", "one field"),
        ("skyline --probability p --threshold 0.3 --band 2", "--band"),
        ("skyline --probability p --threshold 0.3 --ties first", "--ties"),
        ("skyline --probability p --threshold 0.3 --pick 2", "--best"),
        ("groups -k 2 --probability p --threshold 0.3 --aggregate sum", "--best"),
        ("groups -k 2 --aggregate sum --missing worst", "--missing skip"),
        ("skyline --aggregate sum", "`groups`"),
    ] {
        hotels().run(&format!("{job} {QUERY}")).fails(2, &[phrase]);
    }
    hotels().run("groups rows.csv -q 'price min step 5' -k 2 --aggregate sum").fails(2, &["plain"]);
}

#[test]
fn a_tiny_threshold_ends_at_a_limit_with_the_way_out() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", sandbox.run("generate --dist ind --dims 2 --rows 4000").ok().stdout);
    let rest = "rows.csv -q 'a1 min, a2 min' --probability 0.00001 --threshold 1e-12";
    for (job, limit) in [
        ("skyline --max-state 5MB", "--max-state"),
        ("skyline --max-state 5MB --emit changes --chunk 4000", "--max-state"),
        ("groups -k 2 --max-groups 1000 --where 'id < 200'", "--max-groups"),
    ] {
        let output = sandbox.run(&format!("{job} {rest}")).fails(1, &[limit, "higher --threshold"]);
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn pictures_show_a_rows_chance() {
    let (sandbox, job) = (hotels(), format!("skyline {QUERY} --probability p --threshold 0.3"));
    for kind in ["svg", "html"] {
        sandbox.run(&format!("{job} --plot front.{kind}")).ok();
    }
    assert!(sandbox.read("front.svg").contains("p8 (0.54)"));
    assert!(sandbox.read("front.html").contains(r#""probability":0.9,"chance":0.54"#));
}

#[test]
fn a_front_follows_uncertain_items_as_they_come_and_go() {
    let mut front = Front::new();
    let scores = |a: f64, b: f64| [Score::lowest(a), Score::highest(b)];
    let first = front.push_uncertain('a', scores(1.0, 9.0), 0.9).unwrap();
    front.push_uncertain('b', scores(2.0, 8.0), 0.5).unwrap();
    front.push_uncertain('c', scores(0.0, 1.0), 0.0).unwrap();
    assert_eq!(front.skyline(), [&'a', &'c']);
    assert_eq!(front.likely_skyline(0.3).unwrap(), [(&'a', 0.9)]);
    assert_eq!(front.likely_groups(2, 0.3).unwrap(), [(vec![&'a', &'b'], 0.45)]);
    let summed = front.aggregate_groups(2, GroupAggregate::Sum).unwrap();
    assert_eq!(summed, [[&'a', &'b'], [&'a', &'c']]);
    front.remove(first);
    assert_eq!(front.likely_skyline(0.3).unwrap(), [(&'b', 0.5)]);
    assert!(front.push_uncertain('d', scores(0.0, 0.0), f64::NAN).is_err());
    assert!(front.likely_skyline(0.0).is_err());
}
