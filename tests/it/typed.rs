//! Typed values mean what they are, and are written as they came. `containers/typed.py` has the files.

use std::fs::File;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchReader, StructArray};
use arrow_schema::DataType;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::parquet::fixture;
use crate::support::{Sandbox, refused, skyline};

/// A small Parquet file, whole.
fn read(sandbox: &Sandbox, name: &str) -> RecordBatch {
    let file = File::open(sandbox.path(name)).unwrap();
    let mut reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap();
    reader.next().map_or_else(|| RecordBatch::new_empty(reader.schema()), Result::unwrap)
}

#[test]
fn a_column_keeps_its_type_and_values() {
    let files = [
        ("pyarrow", "price"),
        ("polars", "price"),
        ("duckdb", "price"),
        ("typed", "v"),
        ("pandas", "M"),
    ];
    for (name, field) in files {
        let sandbox = Sandbox::with("in", fixture(&format!("{name}.parquet")));
        let given = read(&sandbox, "in");
        let names =
            given.schema_ref().fields().iter().map(|column| format!("\"{}\"", column.name()));
        let select = format!("--select '{}'", names.collect::<Vec<_>>().join(","));
        for flags in [
            "",
            "-w 3 --block-size 1",
            &select,
            "--where false",
            &format!("{select} --where false"),
        ] {
            sandbox
                .run(&format!("skyline in -q '{field} max' --band 9 -o out.parquet {flags}"))
                .ok();
            let written = read(&sandbox, "out.parquet");
            for (column, values) in given.schema().fields().iter().zip(given.columns()) {
                let values =
                    values.slice(0, if flags.contains("false") { 0 } else { values.len() });
                assert_eq!(
                    written.column_by_name(column.name()),
                    Some(&values),
                    "{name} {flags} {column}"
                );
            }
        }
    }
}

#[test]
fn ids_keys_members_and_paths_keep_their_types() {
    let sandbox = Sandbox::with("in", fixture("typed.parquet"));
    let kinds = |job: &str| {
        sandbox.run(&format!("{job} in -q 'v min' -o out.parquet")).ok();
        let schema = read(&sandbox, "out.parquet").schema();
        let named = schema
            .fields()
            .iter()
            .map(|column| format!("{} {}", column.name(), column.data_type()));
        named.take(4).collect::<Vec<_>>().join("; ")
    };
    assert_eq!(kinds("skyline --by digits --id v"), "key Utf8; id Int8; n Int64; row.id Utf8");
    assert_eq!(kinds("skyline --select 'pair[0], v + 1'"), "pair[0] Int16; v + 1 Int64");
    assert_eq!(
        kinds("groups -k 2 --select v"),
        "member1 Utf8; member2 Utf8; member1.v Int8; member2.v Int8"
    );
}

#[test]
fn a_column_of_text_loses_no_digit() {
    let rows = "v,whole,long,printed,longest\n1,9007199254740993,12345678901234567.89,1.000000000000000056e-01,1e300\n1,2.5,1,2,9007199254740993\n";
    let sandbox = Sandbox::with("in.csv", rows);
    sandbox.run("skyline in.csv -q 'v min' -o out.parquet").ok();
    let kinds = read(&sandbox, "out.parquet").schema();
    let kinds: Vec<_> =
        kinds.fields().iter().skip(3).map(|column| column.data_type().clone()).collect();
    use DataType::{Decimal128, Float64, Utf8};
    assert_eq!(kinds, [Decimal128(38, 1), Decimal128(38, 2), Float64, Utf8]);
    sandbox.run("skyline out.parquet -q 'n min'").ok().stdout.find(
        r#""whole":9007199254740993.0,"long":12345678901234567.89,"printed":0.1,"longest":"1e300""#,
    ).unwrap();
}

#[test]
fn a_long_result_is_written_in_parts() {
    let rows: String = (0..30_000).map(|row| format!("{row},{},{row:0200}x\n", -row)).collect();
    let sandbox = Sandbox::with("in.csv", format!("a,b,note\n{rows}30000.5,-30001,\n"));
    sandbox.run("skyline in.csv -q 'a min, b min' -o out.parquet").ok();
    let last = sandbox.run("skyline out.parquet -q 'a max' --select n,a").ok();
    assert!(last.says(&["30,001 rows read"]).stdout.contains(r#"{"n":30001,"a":30000.5}"#));
}

#[test]
fn feather_is_read_like_parquet() {
    let job =
        |name| Sandbox::with("in", fixture(name)).run("layers in -q 'v min, long max'").ok().stdout;
    assert_eq!(job("typed.feather"), job("typed.parquet"));
    let whole = fixture("typed.feather");
    refused("in", &whole[..whole.len() / 2], "-q 'v min'", 1, &["cut off"]);
    refused("in", &whole, "-q 'v min' --follow", 1, &["Arrow", "plain file"]);
    assert_eq!(skyline("in", "ARROW1,id\n1,a\n", "-q 'ARROW1 min'"), "a");
}

#[test]
fn typed_values_mean_what_they_are() {
    let typed = fixture("typed.parquet");
    for (flags, ids) in [
        ("-q 'day max'", "007"),
        ("-q 'day min'", "12"),
        ("-q 'until max' --time-zone Asia/Tokyo --where \"day = '9999-12-31'\"", "007"),
        ("-q 'laps[0] min' --where \"laps[0] > '1m'\"", "007"),
        ("-q 'longer max'", "007"),
    ] {
        assert_eq!(skyline("in", &typed, flags), ids, "{flags}");
    }
    let last = Sandbox::with("in", typed).run("skyline in -q 'day max' --select until").ok();
    assert!(last.stdout.contains("9999-12-31T23:59:59Z"), "{last:?}");
    assert_eq!(skyline("in.csv", "id,end\na,9999-12-31\nb,2024-01-01\n", "-q 'end max'"), "a");

    for period in "Y Y-JUN Q Q-MAR M W W-TUE D h".split(' ') {
        let flags = format!("-q 'M max' --band 2 --where '\"{period}\" - \"{period} start\" = 0'");
        assert_eq!(skyline("in", fixture("pandas.parquet"), &flags), "100 110", "{period}");
    }
    refused("in", fixture("twice.parquet"), "-q 'v min'", 1, &["two columns are named \"w\""]);
    refused("in", fixture("intervals.parquet"), "-q 'col0 min'", 1, &["row 2", "P1M+1s"]);
}

#[test]
fn a_null_number_in_a_nested_field_is_written_as_missing() {
    let values: ArrayRef = Arc::new(Int64Array::from(vec![3, -200]));
    let nested: ArrayRef = Arc::new(StructArray::try_from(vec![("x", values)]).unwrap());
    let rows = RecordBatch::try_from_iter([("reading", nested)]).unwrap();
    let mut file = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    file.write(&rows).unwrap();
    let sandbox = Sandbox::with("in", file.into_inner().unwrap());
    sandbox.run("layers in -q 'reading.x min' --null=-200 -o out.parquet").ok();
    let expected: ArrayRef = Arc::new(Int64Array::from(vec![Some(3), None]));
    assert_eq!(read(&sandbox, "out.parquet").column_by_name("reading.x"), Some(&expected));
}
