//! Workbooks, compression and folders, and outputs that hold several kinds of input.

use std::io::{Cursor, Write};

use crate::parquet::fixture;
use crate::support::{Sandbox, refused, skyline};

/// `book.xlsx`, with these rows in its first sheet.
fn workbook(rows: &str) -> Vec<u8> {
    let mut original = zip::ZipArchive::new(Cursor::new(fixture("book.xlsx"))).unwrap();
    let mut book = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for part in 0..original.len() {
        let part = original.by_index(part).unwrap();
        if part.name_raw() != b"xl/worksheets/sheet1.xml" {
            book.raw_copy_file(part).unwrap();
        }
    }
    book.start_file("xl/worksheets/sheet1.xml", zip::write::SimpleFileOptions::default()).unwrap();
    let header = r#"<row r="1"><c r="A1" t="str"><v>v</v></c></row>"#;
    write!(book, r#"<worksheet><dimension ref="A1:XFD1048576"/><sheetData>{header}{rows}</sheetData></worksheet>"#).unwrap();
    book.finish().unwrap().into_inner()
}

#[test]
fn the_first_sheet_with_the_fields_is_read() {
    for name in ["book.xlsx", "book.xls", "book.ods"] {
        let flags = "-q '\"price (net)\" min, since max'";
        assert_eq!(skyline("t", fixture(name), flags), "1 2", "{name}");
    }
    let sandbox = Sandbox::with("t.xlsx", fixture("book.xlsx"));
    let rows = r#"{"name":"a \"1\"","price (net)":2.5,"since":"2024-03-15","took":"26:00:01.500","sold":true,"code":"10"}
{"name":"b\nc","price (net)":3,"since":"2024-03-15T12:00:00","took":"00:01:00","sold":false,"code":"9"}
"#;
    assert_eq!(sandbox.run("skyline t.xlsx -q 'sold max, since max'").ok().stdout, rows);
    sandbox
        .run("skyline t.xlsx -q 'since max' --sheet later")
        .fails(1, &["t.xlsx, sheet \"Later\", row 2"]);
    sandbox.run("skyline t.xlsx -q 'since max' --sheet x").fails(2, &["\"Sheet\", \"Prices\""]);
    sandbox.run("skyline t.xlsx -q 'x max'").fails(2, &["--sheet"]);
}

#[test]
fn odd_workbooks_are_read_or_refused() {
    let formula = r#"<row r="2"><c r="A2"><f>1+1</f><v>2</v></c></row><row r="1048576"><c r="A1048576"><v>1</v></c><c r="XFD1048576"><v>0</v></c></row>"#;
    assert_eq!(skyline("t", workbook(formula), "-q 'v max'"), "1");
    let far = |row| format!(r#"<row r="{row}"><c r="XFD{row}"><v>0</v></c></row>"#);
    refused(
        "t",
        workbook(&(2..70_000).map(far).collect::<String>()),
        "-q 'v max'",
        1,
        &["limit of 1 GB"],
    );
    refused("t", &fixture("book.xlsx")[..3000], "-q 'v max'", 1, &["damaged"]);
    refused("t", &fixture("book.xls")[..3000], "-q 'v max'", 1, &["damaged"]);
    let mut repeated = zip::ZipWriter::new(Cursor::new(Vec::new()));
    repeated.start_file("content.xml", zip::write::SimpleFileOptions::default()).unwrap();
    let row = r#"<table:table-row table:number-rows-repeated="999999">"#;
    let cell =
        r#"<table:table-cell table:number-columns-repeated="99" office:value-type="float"/>"#;
    write!(repeated, "{row}{cell}</table:table-row>").unwrap();
    refused("t", repeated.finish().unwrap().into_inner(), "-q 'v max'", 1, &["limit of 1 GB"]);
    refused("t", fixture("archive.zip"), "-q 'v max'", 1, &["unpack it"]);
}

#[test]
fn packed_files_are_read_to_their_end() {
    let parts = ["v\n2\n", "1\n"].map(str::as_bytes);
    let xz = parts.map(|part| liblzma::encode_all(part, 0).unwrap()).concat();
    let gzip = parts.map(|part| {
        let mut member = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        member.write_all(part).unwrap();
        [member.finish().unwrap(), vec![0; 70_000]].concat()
    });
    // A frame with a window of 2 GiB, and one raw block.
    let long = b"\x28\xb5\x2f\xfd\x00\xa8\x31\x00\x00v\n2\n1\n".to_vec();
    for packed in [xz.clone(), gzip.concat(), long] {
        assert_eq!(skyline("t", packed, "-q 'v min'"), "2");
    }
    refused("t.csv.xz", &xz[..xz.len() - 9], "-q 'v min'", 1, &["cut off"]);
}

#[test]
fn a_folder_or_a_pattern_is_its_files_in_order() {
    let sandbox = Sandbox::with("d[1]/b.csv", "id,v\nb,1\n");
    sandbox.write("d[1]/a/x.csv", "id,v\na,1\n");
    for hidden in ["_SUCCESS", ".b.crc", "~$b.xlsx"] {
        sandbox.write(&format!("d[1]/{hidden}"), "junk");
    }
    for _ in 0..2 {
        sandbox.run("skyline d[1] -q 'v min' -o d[1]/out.csv").ok();
        assert_eq!(sandbox.read("d[1]/out.csv"), "id,n,v\na,1,1\nb,2,1\n");
    }
    sandbox.write(
        "d[1]/job.toml",
        "command = 'skyline'\nquery = 'v min'\ninputs = ['b*.csv', '*/*.csv']",
    );
    assert_eq!(sandbox.run("run d[1]/job.toml --to jsonl").ids(), "b a");
    sandbox.write("empty/_SUCCESS", "");
    sandbox.run("skyline empty -q 'v min'").fails(1, &["no file"]);
    sandbox.run("skyline '*.tsv' -q 'v min'").fails(1, &["*.tsv"]);
    sandbox.run("skyline d[1] -q 'v min' --follow").fails(2, &["folder"]);
}

#[test]
fn a_later_input_fills_the_columns_that_a_feed_has() {
    let sandbox = Sandbox::with("a.csv", "v,w\n3,x\n2,y\n");
    sandbox.write("b.jsonl", "{\"w\":\"z\",\"v\":1,\"more\":0}\n");
    sandbox
        .run("skyline a.csv b.jsonl -q 'v min' --emit changes --chunk 1 -o x.csv")
        .ok()
        .says(&["\"more\""]);
    assert!(sandbox.read("x.csv").ends_with("3,+,3,3,arrived,,1,z\n"), "{}", sandbox.read("x.csv"));
}

#[test]
fn names_that_differ_only_in_case_are_both_shown() {
    let sandbox = Sandbox::with("t.csv", "id,mm,MM\na,1,7\nb,2,8\n");
    assert!(sandbox.run("skyline t.csv -q 'mm max' --to table").ok().stdout.contains("MM"));
}
