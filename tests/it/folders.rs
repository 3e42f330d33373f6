//! Folders of files, as Hive and its kin write them.

use crate::parquet::fixture;
use crate::support::Sandbox;

#[test]
fn each_name_and_value_in_a_path_is_a_field() {
    for (file, content) in [
        ("t.csv", b"id,v\n007,1\n".to_vec()),
        ("t.jsonl", br#"{"id":"007","v":1}"#.to_vec()),
        ("t.parquet", fixture("typed.parquet")),
    ] {
        let sandbox = Sandbox::new();
        for folder in
            ["2023/city=S%C3%A3o Paulo", "2024/city=a%2Fb", "2024/city=__HIVE_DEFAULT_PARTITION__"]
        {
            sandbox.write(&format!("in/year={folder}/{file}"), &content);
        }
        let keys = |flags: &str| {
            let lines = sandbox
                .run(&format!("skyline in -q 'v min' --by city --to jsonl {flags}"))
                .ok()
                .lines();
            lines.iter().map(|line| line["key"].to_string()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(keys(""), r#""São Paulo" null "a/b""#, "{file}");
        assert_eq!(keys("--where 'year > 2023 and not city is missing'"), r#""a/b""#, "{file}");
        sandbox.write(&format!("in/{file}"), &content);
        let other = sandbox.run("skyline in -q 'v min' --by city --missing-columns --to jsonl");
        assert_eq!(other.ids(), "007 007 007 007");
    }
}

#[test]
fn a_table_with_a_log_is_refused() {
    for (log, kind) in [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")] {
        let sandbox = Sandbox::with("t/data/a.parquet", fixture("typed.parquet"));
        sandbox.write(&format!("t/{log}"), "{}");
        for input in [".", "t", "t/data", "'t/*/*.parquet'"] {
            sandbox.run(&format!("skyline {input} -q 'v min'")).fails(2, &[kind, "deleted rows"]);
        }
        sandbox.run("skyline t/data/a.parquet -q 'v min'").ok();
    }
}

#[test]
fn files_that_a_folder_gains_are_read_after_the_others() {
    for (extension, content) in
        [("csv", b"v\n1\n2\n3\n".to_vec()), ("parquet", fixture("typed.parquet"))]
    {
        let sandbox = Sandbox::new();
        for (name, rows) in [("m", 3), ("a", 6), ("c", 9)] {
            sandbox.write(&format!("in/{name}.{extension}"), &content);
            let job = "skyline in -q 'v min' --id _file --to jsonl --checkpoint saved -o out";
            sandbox.run(job).ok().says(&[&format!("{rows} rows read")]);
        }
        let named = format!("in/m.{extension} in/a.{extension} in/c.{extension}");
        let expected = sandbox.run(&format!("skyline {named} -q 'v min' --id _file --to jsonl"));
        assert_eq!(sandbox.read("out"), expected.ok().stdout);
    }
}

#[test]
fn every_partition_is_read_whatever_its_name_and_a_hudi_table_is_refused() {
    let sandbox = Sandbox::with("t/_lr=1/paper=wall-street-journal/part.csv", "id,v\na,1\n");
    sandbox.write("t/_lr=2/paper=times/trade-journal", "id,v\nb,1\n");
    sandbox.write("t/_temporary/part.csv", "id,v\nc,1\n");
    let job = "skyline t -q 'v min' --by _lr --to jsonl";
    assert_eq!(sandbox.run(job).brief(&["key", "id"]), "1 a, 2 b");
    sandbox.write("t/.hoodie/hoodie.properties", "");
    sandbox.run(job).fails(2, &["a Hudi table"]);
}
