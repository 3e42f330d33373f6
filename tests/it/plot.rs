//! The files of `--plot`. What the page does with its data is tested by `.ci/browser.py`.

use serde_json::Value;

use crate::support::Sandbox;

fn plot(rows: &str, flags: &str, name: &str) -> String {
    let sandbox = Sandbox::with("t.csv", rows);
    sandbox.run(&format!("skyline t.csv {flags} --plot {name}")).ok();
    sandbox.read(name)
}

/// The data of a saved page.
fn scene(page: &str) -> Value {
    let (_, rest) = page.split_once("id=\"saved\">").unwrap();
    serde_json::from_str::<Value>(rest.split_once("</script>").unwrap().0).unwrap()["scene"].take()
}

#[test]
fn axes_are_in_their_own_spelling() {
    let cases: [(&str, [&str; 3], &[&str]); 9] = [
        ("v", ["512MB", "2GB", "4GB"], &["1 GB", "4 GB"]),
        ("v", ["512MiB", "2GiB", "4GiB"], &["1 GiB", "4 GiB"]),
        ("v", ["30s", "1m30s", "3m"], &["30 s", "1m 30s", "3m"]),
        ("v", ["200ms", "700ms", "1.2s"], &["400 ms", "1.2 s"]),
        ("v", ["$1000", "$3000", "$7000"], &["$2k"]),
        ("v", ["0.1kg", "0.3kg", "0.7kg"], &["0.3 kg"]),
        ("v", ["0", "300", "2000000"], &["0", "1k", "1M", "v  (better ←, log)"]),
        ("v", ["2019-03-01", "2021-01-01", "2023-06-01"], &["2020", "2023"]),
        (
            "timestamp_ms",
            ["1562140800000", "1562142000000", "1562143800000"],
            &["2019-07-03 08:00", "08:30"],
        ),
    ];
    for (name, [a, b, c], labels) in cases {
        let rows = format!("{name},w\n{a},3\n{b},2\n{c},1\n");
        let picture = plot(&rows, &format!("-q '{name} min, w min'"), "p.svg");
        for label in labels {
            assert!(picture.contains(&format!(">{label}</text>")), "no {label} in {picture}");
        }
    }
}

#[test]
fn odd_values_are_drawn_at_real_places() {
    for values in [
        "1,1",
        ",\n,",
        "inf,-inf\n-inf,inf",
        "1e299,0\n-1e299,1e-320",
        "1e17,1\n100000000000000016,0",
    ] {
        let picture = plot(
            &format!("id,a,b\nx,{}\n", values.replace('\n', "\ny,")),
            "-q 'a min, b min'",
            "p.svg",
        );
        assert!(picture.contains("<title>x</title>") || picture.contains("<title>y</title>"));
        assert!(!picture.contains("NaN") && !picture.contains("inf"), "{picture}");
    }
}

#[test]
fn rows_are_named_and_the_largest_keys_get_panels() {
    let row = |key: u32, row: u32| format!("k{key},Brand,{row},{}\n", 30 - row);
    let rows: String = (1..=20).flat_map(|key| (0..key).map(move |n| row(key, n))).collect();
    let picture = plot(&format!("key,make,a,b\n{rows}"), "-q 'a min, b min' --by key", "p.svg");
    for text in ["key k20", "20 rows", "key k15", "the 6 largest of 20 keys", "Brand #191"] {
        assert!(picture.contains(&format!(">{text}</text>")), "no {text}");
    }
    assert!(!picture.contains("k14"));
}

#[test]
fn a_thinned_front_keeps_its_sparse_tail_whatever_the_workers() {
    // A dense front, with a tail that a uniform sample would lose some of, and some small keys.
    let a = |n: u32| if n < 25_000 { n } else { (n - 24_990) * 10_000 };
    let front = (0..25_100).map(|n| format!("big,{},-{}\n", a(n), a(n)));
    let rows: String = front.chain((0..9).map(|key| format!("k{key},1,1\n"))).collect();
    let [page, other] = [1, 3].map(|workers| {
        let flags = format!("-q 'a min, b min' --by key -w {workers} --block-size 20kB");
        plot(&format!("key,a,b\n{rows}"), &flags, "p.html")
    });
    assert!(page == other);
    let scene = scene(&page);
    assert_eq!((&scene["total"], &scene["totalKeys"]), (&25_109.into(), &10.into()));
    assert_eq!(
        (&scene["keys"][0]["rows"], &scene["keys"][9]["name"]),
        (&25_100.into(), &"k8".into())
    );
    let drawn = scene["rows"].as_array().unwrap().iter().filter(|row| row["layer"] == 1);
    let drawn: Vec<f64> = drawn.map(|row| row["at"][0].as_f64().unwrap()).collect();
    assert_eq!((drawn.len(), drawn.iter().filter(|&&a| a > 25_000.0).count()), (20_000, 100));
}

#[test]
fn no_text_ends_the_script_of_a_saved_page() {
    let text = "</ScRiPt><!--<script>";
    let page = plot(&format!("id,a,{text}\n{text},1,{text}\n"), "-q 'a min'", "p.html");
    assert_eq!(page.to_lowercase().matches("</script").count(), 2);
    assert!(
        !page.contains("<!--") && !page.contains(" src=") && page.contains("default-src 'none'")
    );
    assert_eq!(scene(&page)["rows"][0]["id"], text);
}
