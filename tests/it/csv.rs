//! Delimited text as spreadsheets and loggers write it, plain and compressed.

use std::io::Write;

use crate::support::{Sandbox, refused, skyline};

const QUERY: &str = "-q 'temp max, rh min'";
const CLEAN: &str = "id,temp,rh\na,21.5,40\nb,20.25,30\nc,19.5,35\n";

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 14] = [
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.trim_end().into(),
        utf16,
        CLEAN.replace(',', "\t").into(),
        CLEAN.replace(',', "   ").into(),
        CLEAN.replace(',', " | ").into(),
        CLEAN.replace(',', ";").replace('.', ",").replace('\n', ";;,,\n").into(),
        format!("sep=,\nReadings of temp, by hour\n\n{CLEAN},,\n\n").into(),
        CLEAN.replace("id,temp,rh", " ID , Temp,RH ").into(),
        CLEAN.replace("b,", "\nSecond station,,\nid,temp,rh\nb,").into(),
        CLEAN.replace("b,", "\u{feff}id,temp,rh\nb,").into(),
        CLEAN
            .lines()
            .map(|line| format!("\"{}\",\"x \"\"y\"\"\n,z\"\n", line.replace(',', "\",\"")))
            .collect::<String>()
            .into(),
    ];
    for (form, block_size) in forms.iter().flat_map(|form| [1, 16, 9999].map(|size| (form, size))) {
        let output = Sandbox::with("t.txt", form)
            .run(&format!("skyline t.txt {QUERY} -w 3 --block-size {block_size} --to jsonl"));
        assert_eq!(
            output.says(&["3 rows read"]).brief(&["id", "n"]),
            "a 1, b 2",
            "{}",
            String::from_utf8_lossy(form)
        );
    }
    assert_eq!(
        skyline(
            "t.txt",
            "a 21,5 40\nb 20,25 30\nc 19,5 35\n",
            &format!("{QUERY} --columns id,temp,rh")
        ),
        "a b"
    );
}

#[test]
fn ambiguous_and_damaged_rows_name_their_cause() {
    refused("t.csv", "temp;rh\n1,234;1\n", QUERY, 1, &["line 2", "1,234", "--decimal-comma"]);
    assert_eq!(
        skyline("t.csv", "temp;rh\n1,234;1\n2;1\n", &format!("{QUERY} --decimal-comma")),
        "2"
    );
    refused("t.csv", "temp;rh\n1,5;1\n1.5;1\n", QUERY, 1, &["line 3", "decimal commas"]);
    refused(
        "t.csv",
        format!("temp;rh\n{}1,5;1\n", "1;1\n".repeat(9000)),
        QUERY,
        1,
        &["line 9002", "--decimal-comma"],
    );
    refused("t.csv", "temp,rh\n03/04/2004,1\n", QUERY, 1, &["--time-format"]);
    refused("t.csv", "temp,rh,x\n1,2\n1,2,3\n", QUERY, 1, &["line 2", "2 of the 3 cells"]);
    refused("t.csv", "temp,rh\n1,234,5\n", QUERY, 1, &["line 2", "3 cells"]);
    refused("t.csv", "x,temp,rh\n\"a,1,2\nb,9,0\n\"c\",1,2\n", QUERY, 1, &["line 2", "quote"]);
    refused("t.csv", "tmep,rh\n1,2\n", QUERY, 2, &["no column \"temp\"", "did you mean \"tmep\""]);
    refused("t.csv", "temp,rh,temp\n1,2,3\n", QUERY, 1, &["both named"]);
    refused("t.csv", b"id,temp,rh\n\xe9,1,2\n", QUERY, 1, &["line 2", "--encoding"]);
    assert_eq!(
        skyline("t.csv", b"id,temp,rh\n\xe9,1,2\n", &format!("{QUERY} --encoding windows-1252")),
        "é"
    );
}

#[test]
fn skipped_rows_are_counted_and_kept() {
    let sandbox = Sandbox::with("t.csv", "temp,rh\nx,1\n1,1\n2\n3,3\n4");
    let output =
        sandbox.run(&format!("skyline t.csv {QUERY} --on-error skip --rejects bad.csv --to jsonl"));
    assert_eq!(
        output
            .says(&[
                "line 6: the last record is cut off",
                "4 rows read, 2 skipped (1 not a number, 1 too few cells)"
            ])
            .ids(),
        "2 4"
    );
    assert_eq!(sandbox.read("bad.csv"), "temp,rh\nx,1\n2\n");
}

#[test]
fn endless_records_are_refused() {
    for endless in [
        format!("temp,rh\n1,2\n\"{}", "3,4\n".repeat(100_000)),
        format!("temp,rh\n1,2\n{}", "3".repeat(400_000)),
    ] {
        refused(
            "t.csv",
            endless,
            &format!("{QUERY} --max-record 100KB --block-size 10KB --on-error skip"),
            1,
            &["line 3", "--max-record"],
        );
    }
}

#[test]
fn archives_of_many_members_are_read_whole_and_cut_ones_are_reported() {
    type Pack = fn(&[u8]) -> Vec<u8>;
    let gzip: Pack = |bytes| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    let bzip2: Pack = |bytes| {
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    for (name, pack) in
        [("t.csv.gz", gzip), ("t.bz2", bzip2), ("t", |bytes| zstd::encode_all(bytes, 1).unwrap())]
    {
        let archive: Vec<u8> = CLEAN.as_bytes().chunks(15).flat_map(pack).collect();
        assert_eq!(skyline(name, &archive, &format!("{name} {QUERY} -w 2")), "a b a b");
        refused(
            name,
            &archive[..archive.len() - 12],
            QUERY,
            1,
            &["damaged or cut off after", "lines"],
        );
    }
}
