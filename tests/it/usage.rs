//! Help, flags that do not fit, job files and `generate`.

use crate::support::{HOTELS, Sandbox};

#[test]
fn help_opens_with_an_example() {
    for command in [
        "-h",
        "-h -w 2",
        "-h skyline",
        "skyline -h",
        "layers --help",
        "groups -h",
        "why -h",
        "run -h",
        "generate -h",
    ] {
        assert!(
            Sandbox::new().run(command).ok().stdout.starts_with("Example: skystream "),
            "{command}"
        );
    }
    let [short, long] =
        ["-h", "--help"].map(|flag| Sandbox::new().run(&format!("skyline {flag}")).stdout);
    assert!(short.lines().count() <= 33 && short.contains("--where"), "{short}");
    assert!(long.contains("--max-state") && !long.contains("--depth"));
    assert!(Sandbox::new().run("completions fish").ok().stdout.contains("window-rows"));
    assert!(Sandbox::new().run("man").ok().stdout.contains("latest\\-by"));
}

#[test]
fn flags_that_do_not_fit_are_refused() {
    let cases = [
        ("skyline --depth 2", "goes with `layers`"),
        ("groups", "-k"),
        ("groups -k 2 --count --best 1", "together"),
        ("skyline --slide 1s", "--window"),
        ("skyline --window 1s --window-rows 2", "--window-rows"),
        ("skyline --window-rows 2 --partitioned", "partitions"),
        ("skyline --window 1s --follow --lateness all", "has none"),
        ("skyline --emit changes --to rows", "--emit final"),
        ("skyline --speed 2", "--time"),
        ("skyline --chunk 0", "at least 1"),
        ("skyline -w 0", "-w"),
        ("skyline -n 2 -p 2", "-p"),
        ("skyline hotels.csv - --checkpoint saved", "pipe"),
        ("skyline ftp://host/file", "mqtt://"),
        ("skyline -o postgres://host/db", "--store"),
        ("skyline -o x.db", "--store"),
        ("skyline --table t", "--store"),
        ("skyline --header 'A: b'", "http://"),
        ("skyline mqtt://127.0.0.1:1", "topic"),
    ];
    let sandbox = Sandbox::with("h.csv", HOTELS);
    cases.into_iter().for_each(|(command, phrase)| {
        _ = sandbox.run(&format!("{command} h.csv -q 'price min'")).fails(2, &[phrase])
    });
    sandbox.run("skyline absent.csv -q 'price min'").fails(1, &["cannot open absent.csv"]);
}

#[test]
fn job_files_have_paths_of_their_own_and_yield_to_flags() {
    let sandbox = Sandbox::with("jobs/data/h.csv", HOTELS);
    sandbox.write("jobs/j.toml", "\u{feff}command = 'groups'\r\ninputs = ['data/h.csv']\r\nquery = 'price min, distance min'\r\nk = 2\r\ncount = true\r\nnull = -1\r\n");
    assert_eq!(sandbox.run("run jobs/j.toml").brief(&["count"]), "6");
    assert_eq!(sandbox.run("-w 2 run jobs/j.toml -k 3").brief(&["count"]), "9");
    assert_eq!(sandbox.run("run jobs/j.toml --best 1").brief(&["group"]), "p6+p11");
    sandbox.write("bad.toml", "command = 'skyline'\nwindow_rows = 2\n");
    sandbox.run("run bad.toml").fails(2, &["bad.toml, line 2", "did you mean `window-rows`"]);
    sandbox.write("bad.toml", "window = 10\n");
    sandbox.run("run bad.toml").fails(2, &["line 1", "unit"]);
}

#[test]
fn errors_repeat_no_password() {
    let cases = [
        ("kafka = ['sasl.password=hunter2'", "line 1: at column 33: unclosed array"),
        ("kafka = [\n  'a=b'\n  'sasl.password=hunter2',\n]", "line 3: at column 3"),
        ("kafka = sasl.password=hunter2", "line 1: at column"),
        ("kafka = “sasl.password=hunter2”", "curly"),
        ("kafka = \"sasl.password=\\hunter2\"", "single quotes"),
        ("kafka = [['sasl.password=hunter2']]", "`kafka`: expected a single value"),
        ("kafka = 'a=b'\nkafka = 'sasl.password=hunter2'", "line 2: at column 1: duplicate key"),
        ("[kafka]\n'sasl.password' = 'hunter2'", "`kafka`: expected a single value"),
        ("kafak = 'sasl.password=hunter2'", "did you mean `kafka`"),
        ("'sasl.password=hunter2' = 1", "line 1: unknown key ("),
        ("password = 22222222222222222222222222", "line 1: at column 12"),
        ("follow = 'hunter2'", "`follow`: expected a boolean"),
        ("format = 'hunter2'", "`format`: expected one of"),
        ("window = 1 # hunter2", "`window`: a duration"),
    ];
    let sandbox = Sandbox::with("h.csv", HOTELS);
    for (text, phrase) in cases {
        sandbox.write("job.toml", text);
        let said = sandbox.run("run job.toml").fails(2, &[phrase]).stderr;
        assert!(!said.contains("unter2") && !said.contains("2222"), "{said}");
    }
    for flags in ["--kafak=p=hunter2", "--kafak p=hunter2", "--kafka hunter2 --band x"] {
        let said = sandbox.run(&format!("skyline h.csv {flags}")).fails(2, &[]).stderr;
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[test]
fn generated_rows_are_seeded_and_have_their_distribution() {
    let sandbox = Sandbox::new();
    let generate = |flags: &str| sandbox.run(&format!("generate {flags}")).ok().stdout;
    let rows = generate("--dist ind --domain 2,3 --rows 2 --rate 4");
    assert!(
        rows.starts_with("id,time,a1,a2\n1,2026-01-01T00:00:00Z,")
            && rows.contains("\n2,2026-01-01T00:00:00.25Z,")
    );
    let floats = |seed| generate(&format!("--dist anti --dims 64 --rows 3 --seed {seed}"));
    assert!(floats(1) == floats(1) && floats(1) != floats(2));
    let front = |distribution: &str, form: &str| {
        sandbox.write(
            "rows",
            generate(&format!("--dist {distribution} --dims 4 --rows 3000 --to {form}")),
        );
        sandbox
            .run("skyline rows -q 'a1 min, a2 min, a3 min, a4 min' --to jsonl")
            .ok()
            .lines()
            .len()
    };
    assert!(
        front("corr", "csv") < front("ind", "jsonl") / 2
            && front("ind", "csv") < front("anti", "tweets") / 2
    );
}
