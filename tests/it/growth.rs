//! Resuming on inputs that were cut off, have grown, or need not be unpacked again.

use std::io::Write;

use crate::support::Sandbox;

pub const CODECS: [&str; 4] = ["gz", "bz2", "xz", "zst"];

/// One member.
pub fn pack(codec: &str, text: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder: Box<dyn Write> = match codec {
        "gz" => Box::new(flate2::write::GzEncoder::new(&mut packed, flate2::Compression::fast())),
        "bz2" => Box::new(bzip2::write::BzEncoder::new(&mut packed, bzip2::Compression::fast())),
        "xz" => Box::new(liblzma::write::XzEncoder::new(&mut packed, 0)),
        "zst" => Box::new(zstd::Encoder::new(&mut packed, 1).unwrap().auto_finish()),
        _ => Box::new(&mut packed),
    };
    encoder.write_all(text).unwrap();
    drop(encoder);
    packed
}

fn members(codec: &str, text: &str, size: usize) -> Vec<u8> {
    text.as_bytes().chunks(size).flat_map(|part| pack(codec, part)).collect()
}

#[test]
fn a_file_may_be_cut_at_any_byte_and_grow() {
    for (name, text) in [
        ("t.csv", "v,é,w\r\n9,\"a\nb\",91\r\n8,€,12\r\n"),
        ("t.jsonl", "{\"v\":9}\n{\"v\":81e-1,\"é\":1}\n"),
        ("t.json", "[{\"v\":9},\n{\"v\":8}]\n[{\"v\":7}]"),
        ("t.txt", "data: {\"v\":9}\n\ndata: {\ndata: \"v\":8}\n\n"),
    ] {
        let sandbox = Sandbox::with(name, text);
        let job = format!("skyline {name} -q 'v min' --emit changes --chunk 1 -w 1");
        let expected = sandbox.run(&job).ok().stdout;
        let resumed = format!("{job} -o out --checkpoint saved");
        for length in 1..=text.len() {
            sandbox.write(name, &text.as_bytes()[..length]);
            // Some cuts leave no header, or a bad row.
            let stderr = sandbox.run(&resumed).stderr;
            assert!(!stderr.contains("has changed"), "{name} at {length}: {stderr}");
        }
        sandbox.run(&resumed).ok().says(&["resuming after"]);
        assert_eq!(sandbox.read("out"), expected, "{name}");
    }
}

#[test]
fn half_a_number_proves_no_decimal_mark_for_good() {
    let sandbox = Sandbox::with("t.csv", "id;v\na;5\nb;1,2");
    let job = "skyline t.csv -q 'v min' --checkpoint saved --to jsonl";
    assert_eq!(sandbox.run(job).ids(), "b");
    sandbox.append("t.csv", "34.5\nc;1,111\n");
    assert_eq!(sandbox.run(job).ids(), "a");
}

#[test]
fn a_partition_reads_a_dropped_record_again() {
    let sandbox = Sandbox::with("0.csv", "id,v\na,5\n");
    sandbox.write("1.csv", "id,v\nb,4\nc1");
    let jobs = [0, 1].map(|process| {
        format!("skyline {process}.csv -q 'v min' --partitioned --checkpoint saved --to jsonl")
    });
    assert_eq!(sandbox.run_cluster(&jobs).says(&["cut off"]).ids(), "b");
    sandbox.append("1.csv", "2,3\n");
    assert_eq!(sandbox.run_cluster(&jobs).ids(), "c12");
}

#[test]
fn finished_files_and_members_are_checked_and_not_unpacked() {
    let rows = |numbers: std::ops::Range<u32>| -> String {
        numbers.map(|number| format!("\"r\n{number}\",{}\n", 1000 - number)).collect()
    };
    let (first, second) = (format!("id,v\n{}", rows(0..50)), format!("id,v\n{}", rows(50..100)));
    for codec in CODECS {
        let (a, b) = (format!("a.csv.{codec}"), format!("b.csv.{codec}"));
        let sandbox = Sandbox::with(&a, members(codec, &first, 100));
        let job = format!("skyline {a} {b} -q 'v min' --emit changes --chunk 10 --block-size 1KB");
        let run = || sandbox.run(&format!("{job} -o out --checkpoint saved -v"));
        let mut stored = members(codec, &format!("{second}\"r\n100\",9"), 100);
        sandbox.write(&b, &stored);
        run().ok();
        stored.extend(members(codec, &format!("00\n{}", rows(101..150)), 100));
        sandbox.write(&b, &stored);
        let stderr = run().ok().says(&["after 100 rows", "files=1", "150 rows read"]).stderr;
        assert!(!stderr.contains("bytes_of_next=0"), "{stderr}");
        assert_eq!(sandbox.read("out"), sandbox.run(&job).ok().stdout);
        run().ok().says(&[&format!("bytes_of_next={}", stored.len())]);

        sandbox.write(&b, [&stored[..], &pack(codec, b"x,y\n")].concat());
        run().fails(1, &["files=1", "line 202"]);
        let changed = format!("{}{}", second.replace(",930", ",931"), rows(100..150));
        sandbox.write(&b, members(codec, &changed, 100));
        run().fails(1, &["input has changed"]);
        sandbox.write(&b, &stored);
        sandbox.write(&a, members(codec, &first.replace(",990", ",991"), 100));
        run().fails(1, &["input has changed"]);

        // The same text, packed otherwise, is the same input.
        sandbox.write(&a, members(codec, &first, 70));
        assert!(!run().ok().says(&["after 150 rows"]).stderr.contains("files="));
        assert_eq!(sandbox.read("out"), sandbox.run(&job).ok().stdout);
    }
}
