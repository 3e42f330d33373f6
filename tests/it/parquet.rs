//! Parquet in and out. `tests/fixtures/containers/make.py` writes the fixtures.

use std::fs;
use std::sync::Arc;

use parquet::data_type::Int64Type;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::support::{Sandbox, refused, repository, skyline, wait_until};

pub fn fixture(name: &str) -> Vec<u8> {
    fs::read(repository("tests/fixtures/containers").join(name)).unwrap()
}

/// The same rows as `t.parquet`, in one row group whose columns' pages end at different rows, and as
/// `t.jsonl`.
fn twins(rows: i64) -> Sandbox {
    let cell = |row: i64, column: usize| match column {
        0 => row,
        1 => row * row % 10_007,
        2 => row * 7919 % 1009 * 1_000_003,
        _ => row % 3,
    };
    let schema =
        "message m { required int64 t; required int64 a; required int64 b; required int64 k; }";
    let properties = WriterProperties::builder()
        .set_data_page_size_limit(9000)
        .set_dictionary_page_size_limit(9000);
    let (schema, mut bytes) = (Arc::new(parse_message_type(schema).unwrap()), Vec::new());
    let mut file =
        SerializedFileWriter::new(&mut bytes, schema, Arc::new(properties.build())).unwrap();
    let mut group = file.next_row_group().unwrap();
    for column in 0..4 {
        let values: Vec<i64> = (0..rows).map(|row| cell(row, column)).collect();
        let mut writer = group.next_column().unwrap().unwrap();
        writer.typed::<Int64Type>().write_batch(&values, None, None).unwrap();
        writer.close().unwrap();
    }
    group.close().unwrap();
    file.close().unwrap();
    let line = |row| {
        let [t, a, b, k] = [0, 1, 2, 3].map(|column| cell(row, column));
        format!("{{\"t\":{t},\"a\":{a},\"b\":{b},\"k\":{k}}}\n")
    };
    let sandbox = Sandbox::with("t.parquet", bytes);
    sandbox.write("t.jsonl", (0..rows).map(line).collect::<String>());
    sandbox
}

#[test]
fn every_type_is_read_from_every_writer() {
    for name in ["pyarrow.parquet", "polars.parquet", "duckdb.parquet"] {
        let sandbox = Sandbox::with("t", fixture(name));
        for (flags, ids) in [
            ("-q 'signed max'", "a"),
            ("-q 'unsigned max'", "b"),
            ("-q 'single max' --where 'single <= 0.1'", "a"),
            ("-q 'double max, flag max'", "b c"),
            ("-q 'price around 12.3'", "b"),
            ("-q 'price min' --null=-0.05", "b"),
            ("-q 'day min, zoned max'", "a b"),
            ("-q 'day max' --null 2024-03-15", "a"),
            ("-q 'local max' --time-zone Asia/Tokyo --where 'local < zoned'", "b"),
            ("-q 'user.score max, laps[1].t min'", "a b"),
            ("-q 'spelt min' --by 'each(tags)' --where 'signed > 0'", "a a b"),
        ] {
            assert_eq!(
                sandbox.run(&format!("skyline t --to jsonl {flags}")).ids(),
                ids,
                "{name} {flags}"
            );
        }
        let first = r#"{"id":"a","signed":9007199254740993,"unsigned":18446744073709551614,"single":0.1,"double":null,"price":-0.05,"flag":false,"day":"1969-12-31","zoned":"2024-03-15T12:00:00Z","local":"2024-03-15T12:00:00","user":{"name":"x","score":2},"tags":["p","q"],"laps":[{"t":3},{"t":1}],"spelt":"10"}"#;
        assert_eq!(sandbox.run("skyline t -q 'signed max'").ok().stdout.trim(), first);
    }
    let rows = r#"{"stamp":"2024-03-15T12:00:00Z","took":"1.5s","clock":"09:05:01.5","map":{"k":1,"l":2},"bytes":"0xff00"}
{"stamp":"2024-03-15T12:00:00.5Z","took":"-0.25s","clock":"23:00:00","map":{"k":0},"bytes":"ok"}
"#;
    let sandbox = Sandbox::with("t", fixture("others.parquet"));
    assert_eq!(sandbox.run("skyline t -q 'stamp max, map.k max'").ok().stdout, rows);
    assert_eq!(
        sandbox.run("skyline t -q 'took min, clock min' --where \"took < '2s'\" --to jsonl").ids(),
        "1 2"
    );
}

#[test]
fn a_long_row_group_gives_what_its_text_gives() {
    let sandbox = twins(130_000);
    let job = "-q 'a max, b max' --by k";
    let expected = sandbox.run(&format!("skyline t.jsonl {job}")).ok().stdout;
    assert_eq!(sandbox.run(&format!("skyline t.parquet {job} -w 2")).ok().stdout, expected);
    let lines = ["t.parquet", "absent"].map(|input| format!("skyline {input} {job} -w 1"));
    assert_eq!(sandbox.run_cluster(&lines).stdout, expected);
}

#[test]
fn a_killed_job_goes_on_unless_the_file_has_changed() {
    let sandbox = twins(3000);
    let job = |input: &str| {
        format!(
            "skyline {} -q 'a min, b min' --window-rows 500 --chunk 100",
            format!("{input} ").repeat(12)
        )
    };
    let expected = sandbox.run(&job("t.jsonl")).ok().stdout;
    let saved =
        format!("{} -o out.jsonl --checkpoint saved --checkpoint-every 1ms", job("t.parquet"));
    let mut running = sandbox.start(&saved);
    wait_until("some output", || {
        let has_output = sandbox.read("out.jsonl").len() > expected.len() / 3;
        has_output && sandbox.path("saved/checkpoint").exists() || running.has_ended()
    });
    drop(running);
    sandbox.run(&saved).ok().says(&["resuming"]);
    assert_eq!(sandbox.read("out.jsonl"), expected);
    sandbox.write("t.parquet", fs::read(twins(2999).path("t.parquet")).unwrap());
    sandbox.run(&saved).fails(1, &["has changed"]);
}

#[test]
fn misuse_is_refused() {
    let bytes = fixture("pyarrow.parquet");
    refused("t", &bytes, "-q 'user.scor max'", 2, &["did you mean \"user.score\""]);
    refused("t", &bytes, "-q 'id max'", 1, &["t, row 1: field \"id\""]);
    refused("t", &bytes, "-q 'price max' --follow", 2, &["Parquet", "plain file"]);
    refused("t", &bytes, "-q 'price max' --time zoned --speed 2", 2, &["--speed"]);
    refused("t", &bytes[..bytes.len() / 2], "-q 'price max'", 1, &["cut off"]);
    assert_eq!(skyline("t", &bytes, "-q 'price max' --id user.score"), "7");
    let sandbox = Sandbox::with("t", &bytes);
    sandbox.write("u", fixture("book.xlsx"));
    let both = "skyline t u -q 'price max, since max' --id _file";
    sandbox.run(both).fails(2, &["--missing-columns"]);
    assert_eq!(sandbox.run(&format!("{both} --missing-columns --to jsonl")).ids(), "t u");
    sandbox.run("skyline t -q 'price max' --missing skip --rejects r").ok();
    assert!(sandbox.read("r").starts_with(r#"{"id":"c","signed":null,"#));
}

#[test]
fn damage_is_an_error_and_no_panic() {
    let (whole, sandbox, mut failures) = (fixture("duckdb.parquet"), Sandbox::new(), 0);
    for position in (4..whole.len()).step_by(37) {
        let mut bytes = whole.clone();
        bytes[position] ^= 0x55;
        sandbox.write("t", bytes);
        let output = sandbox.run("skyline t -q 'price min, laps[0].t min, day max' -w 1");
        assert!(
            output.status <= 2 && output.status >= 0 && !output.stderr.contains("panic"),
            "{position}: {output:?}"
        );
        failures += usize::from(output.stderr.contains("is damaged"));
    }
    assert!(failures > 10);
}

#[test]
fn damage_in_a_later_part_is_the_same_error_whoever_decodes_it() {
    let column = Arc::new(arrow_array::Int64Array::from_iter_values((0..400).rev()));
    let rows = arrow_array::RecordBatch::try_from_iter([("a", column as _)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(100)).build();
    let mut bytes = Vec::new();
    let mut file =
        parquet::arrow::ArrowWriter::try_new(&mut bytes, rows.schema(), Some(properties)).unwrap();
    file.write(&rows).unwrap();
    let page = file.close().unwrap().row_group(2).column(0).data_page_offset() as usize;
    bytes[page..page + 8].fill(0xff);
    let (sandbox, job) =
        (Sandbox::with("t", bytes), "skyline t -q 'a min' --emit changes --chunk 50");
    // With small blocks, the reader decodes each part.
    let expected = sandbox.run(&format!("{job} --block-size 1KiB"));
    assert!(expected.stdout.contains(r#""a":200"#) && !expected.stdout.contains(r#""a":150"#));
    assert!(expected.stderr.contains("t, row 201: the file is damaged"), "{expected:?}");
    for workers in [1, 3] {
        let output = sandbox.run(&format!("{job} -w {workers}"));
        assert_eq!(
            (output.status, &output.stdout, &output.stderr),
            (1, &expected.stdout, &expected.stderr)
        );
    }
}

#[test]
fn the_result_is_written_with_types() {
    let rows = "id,a,b,code,day,at,ok\nx,1,2.5,007,2024-03-15,2024-03-15T12:00:00Z,true\ny,2,NA,12,,2024-03-15T13:00:00+01:00,false\n";
    let sandbox = Sandbox::with("t.csv", rows);
    sandbox.run("layers t.csv -q 'a * 2 min' -o out.parquet").ok();
    let expected = r#"{"id":"x","n":1,"layer":1,"a":1,"b":2.5,"code":"007","day":"2024-03-15","at":"2024-03-15T12:00:00Z","ok":true,"a * 2":2}
{"id":"y","n":2,"layer":2,"a":2,"b":null,"code":"12","day":null,"at":"2024-03-15T12:00:00Z","ok":false,"a * 2":4}
"#;
    assert_eq!(sandbox.run("skyline out.parquet -q 'a min, n max'").ok().stdout, expected);
    let file =
        SerializedFileReader::new(fs::File::open(sandbox.path("out.parquet")).unwrap()).unwrap();
    let columns = file.metadata().file_metadata().schema_descr().columns();
    assert_eq!(
        [6, 7].map(|column| columns[column].converted_type().to_string()),
        ["DATE", "TIMESTAMP_MICROS"]
    );

    sandbox.run("skyline t.csv -q 'a min' --where 'a > 5' -o none.parquet").ok();
    assert_eq!(sandbox.run("skyline none.parquet -q 'a min'").ok().stdout, "");
    sandbox
        .run("skyline t.csv -q 'a min' --window-rows 1 -o x.parquet")
        .fails(2, &["--emit final"]);
}

#[test]
fn a_measure_is_written_as_numbers() {
    let sandbox = Sandbox::with("t.csv", "a,b\n1,2.5\n");
    sandbox.run("measure t.csv -q 'a min, b min' --reference 2,3 -o out.parquet").ok();
    let read = sandbox.run("skyline out.parquet -q 'size max' --to jsonl").ok().lines();
    assert_eq!(read[0]["row"].to_string(), r#"{"size":1,"hypervolume":0.5}"#);
}
