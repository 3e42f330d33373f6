//! Numbers and times as people write them.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Sandbox, refused, skyline};

/// A table of one column `x`, beside ids that count from 1.
fn column(cells: &[&str]) -> String {
    let row = |(cell, id): (&&str, usize)| format!("{id},\"{}\"\n", cell.replace('"', "\"\""));
    format!("id,x\n{}", cells.iter().zip(1..).map(row).collect::<String>())
}

/// What each cell reads as, the same at any block size.
fn values(cells: &[&str], flags: &str) -> String {
    let sandbox = Sandbox::with("t.csv", column(cells));
    let [whole, cut] = ["-w 1", "-w 3 --block-size 8"].map(|runtime| {
        let line = format!("skyline t.csv -q 'least(x) min' --by id --to csv {runtime} {flags}");
        let output = sandbox.run(&line).ok().stdout;
        output
            .lines()
            .skip(1)
            .map(|line| line.rsplit(',').next().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    });
    assert_eq!(whole, cut);
    whole
}

#[test]
fn numbers_read_as_written() {
    for (cells, expected) in [
        (
            &["1,014.45", "3,44,990", "1 234", "1'234", "(12.50)", "−3", "1,234"][..],
            "1014.45 344990 1234 1234 -12.5 -3 1234",
        ),
        (&["1.014,45", "1.234", "0,5", "1\u{202f}234,5"], "1014.45 1234 0.5 1234.5"),
        (&["1,234", "1,234,567", "9,007,199,254,740,993"], "1234 1234567 9007199254740993"),
        (
            &["$0.15", "-$5", "$-6", "($1,200.50)", "7", "12 USD", "$1.2m", "$ 3k"],
            "0.15 -5 -6 -1200.5 7 12 1200000 3000",
        ),
        (&["₹1,04,990", "Rs.500", "Rs. 20"], "104990 500 20"),
        (&["85.2%", "9 %", "+1%", "(2%)"], "85.2 9 1 -2"),
        (&["1.37kg", "2 Kg", "3"], "1.37 2 3"),
        (&["42 tok/s", "1.2k tok/s"], "42 1200"),
        (&["3 m/s", "4m/s"], "3 4"),
        (&["113.6 ± 0.6", "5+/-1", "2 ± 3%"], "113.6 5 2"),
        (&["1.2k", "350M", "7B", "2.5m", "900"], "1200 350000000 7000000000 2500000 900"),
        (
            &["640B", "512 MB", "8GB", "1 GiB", "4K", "0"],
            "640 512000000 8000000000 1073741824 4000 0",
        ),
        (&["128GB SSD", "1TB SSD", "0"], "128000000000 1000000000000 0"),
        (&["20.5-", "3"], "-20.5 3"),
        (&["1.299,50 €", "999,- €"], "1299.5 999"),
        (&["1.5 GB/s", "800 MB/s"], "1500000000 800000000"),
        (
            &["5m", "12.5 ms", "3 µs", "1m30s", "0.35 ns", "2 ± 1 ms"],
            "300 0.0125 0.000003 90 3.5e-10 0.002",
        ),
        (
            &["1:26.572", "58.3", "1:02:03", "0 days 00:00:01.5", "-1 day, 23:59:59"],
            "86.572 58.3 3723 1.5 -1",
        ),
        (&["1.8m", "2 m", "3"], "1.8 2 3"),
        (&["#DIV/0!", "1", "#N/A", "Err:502"], " 1  "),
    ] {
        assert_eq!(values(cells, "--as-is"), expected, "{cells:?}");
    }
    assert_eq!(values(&["1,234", "7"], "--thousands"), "1234 7");
    assert_eq!(values(&["1,234", "7"], "--decimal-comma"), "1.234 7");
    assert_eq!(values(&["$-200", "$3", "-"], "--null -200 --null=-"), " 3 ");
}

#[test]
fn spelled_columns_rank_as_their_plain_values() {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let (mut plain, mut spelled) = ("a,b,c\n".to_owned(), "a,b,c\n".to_owned());
    for _ in 0..2000 {
        let [cents, kilobytes, milliseconds] =
            [500_000, 3000, 90_000].map(|most| random.random_range(1u32..most));
        let (dollars, seconds) = (cents / 100, milliseconds / 1000);
        plain += &format!("{cents},{kilobytes},{milliseconds}\n");
        let dollars = if dollars < 1000 {
            dollars.to_string()
        } else {
            format!("{},{:03}", dollars / 1000, dollars % 1000)
        };
        let sizes = [format!("{kilobytes} KB"), format!("{}MB", f64::from(kilobytes) / 1e3)];
        let times = [
            format!("{milliseconds}ms"),
            format!("{}:{:02}.{:03}", seconds / 60, seconds % 60, milliseconds % 1000),
        ];
        spelled += &format!(
            "\"${dollars}.{:02}\",{},{}\n",
            cents % 100,
            sizes.choose(&mut random).unwrap(),
            times.choose(&mut random).unwrap()
        );
    }
    let expected =
        skyline("t.csv", plain, "-q 'a min step 1000, b max, c around 5000' --where 'b <= 2900'");
    let query = r#"-q "a min step '$10', b max, c around '5s'" --where "b <= '2.9MB'""#;
    for runtime in ["-w 1", "-w 3 --block-size 500"] {
        assert_eq!(skyline("t.csv", &spelled, &format!("{query} {runtime}")), expected);
    }
}

#[test]
fn unclear_cells_name_the_way_out_and_do_not_offer_to_skip() {
    for (cell, phrases) in [
        ("1,234", &["--thousands", "--decimal-comma"][..]),
        ("-", &["--null='-'", "zero"]),
        ("MM", &["--null='MM'"]),
        ("03/04/2024", &["--time-format '%d/%m/%Y'"]),
    ] {
        let output =
            Sandbox::with("t.csv", column(&["1", "2", "3", cell])).run("skyline t.csv -q 'x min'");
        assert!(!output.fails(1, phrases).stderr.contains("skip"), "{cell}");
    }
    for cell in ["1920x1080", "0x1F", "4.5/5", "1:75", "12,34,5", "--5", "128GB SSD + 1TB"] {
        let output =
            Sandbox::with("t.csv", column(&["1", "2", cell])).run("skyline t.csv -q 'x min'");
        assert!(
            !output.fails(1, &["line 4", "--on-error skip"]).stderr.contains("--time-format"),
            "{cell}"
        );
    }
    let sandbox = Sandbox::with("t.csv", column(&["", "low", "high"]));
    let output = sandbox.run("skyline t.csv -q 'x min'").fails(1, &["1 row read, 1 missing"]);
    assert!(!output.stderr.contains("skip"));
    refused("t.csv", column(&["low", "high"]), "-q 'x min' --on-error skip", 1, &["every row"]);
    refused(
        "t.jsonl",
        "{\"x\":\"1.014,45\"}\n{\"x\":\"1.234\"}\n",
        "-q 'x min'",
        1,
        &["1.234", "point"],
    );
}

#[test]
fn units_that_do_not_convert_end_the_job_at_the_same_row() {
    let mut cells = vec!["9 kg"; 9000];
    cells.extend(["5kg", "4kg", "3 lb", "1"]);
    let sandbox = Sandbox::with("t.csv", column(&cells));
    let line = "skyline t.csv -q 'x min' --ties first --emit changes --chunk 1 --on-error skip";
    let outputs = ["-w 1", "-w 3 --block-size 3000", "-w 2 --block-size 9001"].map(|runtime| {
        sandbox
            .run(&format!("{line} {runtime}"))
            .fails(1, &["line 9004", "\"3 lb\"", "\"9 kg\"", "9,002 rows read"])
            .stdout
    });
    assert!(outputs.iter().all(|output| *output == outputs[0] && output.lines().count() == 5));

    let mixed = column(&["5kg", "30 lb", "7kg"]);
    refused("t.csv", &mixed, "-q 'id min' --where 'x < 10'", 1, &["kg", "lb"]);
    assert_eq!(
        skyline("t.csv", &mixed, r#"-q 'x max' --where "contains(x, 'kg') and x < 10""#),
        "3"
    );
    assert_eq!(skyline("t.csv", &mixed, r#"-q "if(contains(x, 'lb'), x * 0.45, x) max""#), "2");
    refused("t.csv", column(&["3 km", "5 m"]), "-q 'x max'", 1, &["contains(x, 'km')"]);
    refused("t.csv", column(&["8GB", "512"]), "-q 'x max'", 1, &["8GB", "512"]);
    refused("t.csv", column(&["$8", "€5"]), "-q 'sum(x) max' --per id", 1, &["$8", "€5"]);
}

#[test]
fn a_resumed_job_remembers_its_units() {
    let sandbox = Sandbox::with("t.csv", column(&["$5"]));
    sandbox.run("skyline t.csv -q 'x min' --checkpoint c").ok();
    sandbox.append("t.csv", "2,$4\n");
    assert_eq!(sandbox.run("skyline t.csv -q 'x min' --checkpoint c --to jsonl").ids(), "2");
    sandbox.append("t.csv", "3,€3\n");
    sandbox.run("skyline t.csv -q 'x min' --checkpoint c").fails(1, &["€3", "$5"]);
}

#[test]
fn a_letter_is_settled_by_the_start_or_by_the_query() {
    let mut cells = vec!["640B"; 5000];
    cells.push("2KB");
    refused("t.csv", column(&cells), "-q 'x max'", 1, &["--where \"x >= '0GB' or x is missing\""]);
    assert_eq!(
        skyline("t.csv", column(&cells), r#"-q 'x max' --where "x >= '0GB' or x is missing""#),
        "5001"
    );
}

#[test]
fn conditions_write_values_as_cells_do() {
    let passing = |cells: &[&str], condition: &str| {
        skyline("t.csv", column(cells), &format!("-q 'id min' --by id --where \"{condition}\""))
    };
    assert_eq!(passing(&["9%", "80%", "100%"], "x >= '80%'"), "2 3");
    assert_eq!(passing(&["512 MB", "8 GB", "1TB"], "x >= '8GB'"), "2 3");
    assert_eq!(passing(&["512 MB", "8 GB", "many"], "x in ('8GB', 'many')"), "2 3");
    assert_eq!(passing(&["12A", "12B", "12"], "x = '12A'"), "1");
    assert_eq!(passing(&["1.8m", "1.6m"], "x > '1.7m' and x * x < 4"), "1");
    assert_eq!(passing(&["5m", "1m"], "x > '90s'"), "1");
    assert_eq!(passing(&["1GB", "3GB"], "x / '1GB' > 2 and x > 0"), "2");
    assert_eq!(passing(&["09:15:00", "10:00:00"], "x >= '09:30'"), "2");
    assert_eq!(passing(&["2024-03-14", "15 Mar 2024"], "x >= '15.03.2024'"), "2");
    let sizes = column(&["8GB", "16GB"]);
    refused("t.csv", &sizes, "-q 'id min' --where 'x <= 8'", 2, &["'8GB'"]);
    refused("t.csv", &sizes, "-q 'x max step 4'", 2, &["'4GB'"]);
    refused("t.csv", &sizes, "-q 'count() max' --per id --having 'avg(x) > 8'", 2, &["'8GB'"]);
    refused("t.csv", column(&["$8"]), "-q 'id min' --where \"x < '€9'\"", 2, &["$8", "€9"]);
}

#[test]
fn dates_read_in_their_usual_spellings() {
    let midnight = [
        "2024/03/15",
        "15.03.2024",
        "15/03/2024",
        "15 Mar 2024",
        "Mar 15, 2024",
        "15-Mar-24",
        "Friday, March 15, 2024",
        "2024-3-15",
    ];
    assert_eq!(values(&midnight, ""), ["2024-03-15T00:00:00Z"; 8].join(" "));
    let afternoon = [
        "2024/03/15 14:05",
        "3/15/2024 2:05 PM",
        "Mar 15, 2024, 2:05:00\u{202f}PM",
        "Fri, 15 Mar 2024 15:05:00 +0100",
        "Fri, 15 Mar 2024 09:05:00 EST",
        "15/Mar/2024:14:05:00 +0000",
        "2024-03-15 16:05:00 UTC+2",
        "2024-03-15T23:05:00[Asia/Tokyo]",
        "Fri Mar 15 14:05:00 2024",
    ];
    assert_eq!(values(&afternoon, ""), ["2024-03-15T14:05:00Z"; 9].join(" "));
    assert_eq!(
        values(&["03/04/2024", "13/04/2024"], ""),
        "2024-04-03T00:00:00Z 2024-04-13T00:00:00Z"
    );
    assert_eq!(
        values(&["03/04/2024", "03/14/2024"], ""),
        "2024-03-04T00:00:00Z 2024-03-14T00:00:00Z"
    );
    assert_eq!(values(&["03/04/2024 10:00"], "--time-format %d/%m/%Y"), "2024-04-03T10:00:00Z");
    assert_eq!(values(&["2024-03-15 12:00"], "--time-zone UTC+2"), "2024-03-15T10:00:00Z");
    assert_eq!(values(&["2024-03-15 12:00"], "--time-zone GMT-5:30"), "2024-03-15T17:30:00Z");
    assert_eq!(
        values(&["15 03 2024 12 Asia/Tokyo"], "--time-format '%d %m %Y %H %Q'"),
        "2024-03-15T03:00:00Z"
    );
    refused(
        "t.csv",
        column(&["11:34", "2018/10/15", "2018/10/12"]),
        "-q 'x min'",
        1,
        &["has no date", "--time Date,Time"],
    );
    refused(
        "t.csv",
        column(&["13/04/2024", "04/13/2024"]),
        "-q 'x min'",
        1,
        &["line 3", "day first"],
    );
    refused("t.csv", column(&["0:01:02"]), "-q 'id min' --time x --window 1m", 1, &["duration"]);
}

#[test]
fn the_order_of_rows_tells_the_passes_of_a_repeated_hour_apart() {
    let feed = |clocks: &[&str], runtime: &str| {
        let times: Vec<String> = clocks.iter().map(|clock| format!("2025-10-26 {clock}")).collect();
        let table = column(&times.iter().map(String::as_str).collect::<Vec<_>>());
        let line = format!(
            "skyline t.csv -q 'id max' --time x --time-zone Europe/Rome --window 1s {runtime}"
        );
        let output = Sandbox::with("t.csv", table).run(&line).ok();
        let entries = output.lines().into_iter().filter(|line| line["op"] == "+");
        let clocks: Vec<String> =
            entries.map(|line| line["at"].as_str().unwrap()[11..16].to_owned()).collect();
        (clocks.join(" "), output.stderr.contains("came twice"))
    };
    for runtime in ["-w 1", "-w 3 --block-size 8", "-w 2 --block-size 60"] {
        let halves = feed(&["01:50", "02:00", "02:30", "02:00", "02:30", "03:00"], runtime);
        assert_eq!(halves, ("23:50 00:00 00:30 01:00 01:30 02:00".to_owned(), false));
        let hours = feed(&["00:00", "01:00", "02:00", "02:00", "03:00"], runtime);
        assert_eq!(hours, ("22:00 23:00 00:00 01:00 02:00".to_owned(), false));
        assert_eq!(
            feed(&["01:10", "02:20", "04:00"], runtime),
            ("23:10 00:20 03:00".to_owned(), true)
        );
    }
}

#[test]
fn only_a_winning_sentinel_ends_the_job() {
    let sandbox = Sandbox::with("t.csv", column(&["12", "-9999", "30", "-9999", "18"]));
    sandbox.run("skyline t.csv -q 'x min' --block-size 8").fails(1, &["--null=-9999"]);
    for flags in ["-q 'x max'", "-q 'x min' --null=-9999", "-q 'x min' --where 'x > 0'"] {
        assert!(!sandbox.run(&format!("skyline t.csv {flags}")).ok().stderr.contains("--null"));
    }
}

#[test]
fn any_cell_is_read_or_refused_with_its_text() {
    let pieces: Vec<&str> = "0|1|12|999|2024|18446744073709551616|,|.|'| |\u{a0}|-|−|+|(|)|$|Rs|€|%|e|E9|k|m|B|GiB|µs|h|days|:|/|±|Mar|Fri|PM|UTC|T|Z|[|é|#".split('|').collect();
    let query: skystream::Query = "x min, x max step 0.5".parse().unwrap();
    let (mut random, mut read) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), 0);
    for _ in 0..40_000 {
        let cell: String =
            (0..random.random_range(1..8)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        match query.score(&[&cell]) {
            Ok(_) => read += 1,
            Err(error) => assert!(
                error.to_string().contains(cell.trim_ascii()) || cell.chars().count() > 60,
                "{cell}: {error}"
            ),
        }
    }
    assert!(read > 1000, "{read}");
}

#[test]
fn a_resumed_job_reads_its_input_as_it_did() {
    let (sandbox, line) =
        (Sandbox::with("t.csv", "id;x\n1;1.25\n"), "skyline t.csv -q 'x max' --checkpoint c");
    sandbox.run(line).ok();
    sandbox.append("t.csv", "2;1.500\n3;2,5\n");
    sandbox.run(line).fails(1, &["line 4", "decimal comma"]);
}
