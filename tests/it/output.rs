//! The formats, and users' text staying text in each.

use std::io::Read;
use std::process::Stdio;

use crate::support::{HOTELS, Sandbox};

const HOSTILE: &str = "id,a,b,note\n\"=1+1\",-1,2,@x\n\"<b>\"\"\\&\u{1b}[2J\",2,1,-2+3\n";

#[test]
fn json_lines_have_their_members_in_order() {
    let output = Sandbox::with("t.csv", "id,k,v\ny,,2\nx,,1\n")
        .run("skyline t.csv -q 'v min' --by k --chunk 1 --emit changes")
        .ok();
    let expected = r#"{"at":1,"op":"+","key":null,"id":"y","n":1,"why":"arrived","row":{"id":"y","k":"","v":"2"}}
{"at":2,"op":"-","key":null,"id":"y","n":1,"why":"dominated","by":"x"}
{"at":2,"op":"+","key":null,"id":"x","n":2,"why":"arrived","row":{"id":"x","k":"","v":"1"}}
"#;
    assert_eq!(output.stdout, expected);
}

#[test]
fn rows_keep_their_header_unless_headers_differ() {
    let sandbox = Sandbox::with("a.csv", "v; w\n1;\"x\"\n");
    sandbox.write("b.csv", "w,v\ny,1\n");
    assert_eq!(
        sandbox.run("skyline a.csv a.csv -q 'v min'").ok().stdout,
        "v; w\n1;\"x\"\n1;\"x\"\n"
    );
    assert_eq!(sandbox.run("skyline a.csv b.csv -q 'v min'").ids(), "1 2");
    sandbox.run("skyline a.csv b.csv -q 'v min' --to rows").fails(2, &["different headers"]);
    assert_eq!(
        sandbox.run("skyline a.csv b.csv -q 'v min' --to csv").ok().stdout,
        "id,n,v,w\n1,1,1,x\n2,2,1,y\n"
    );
}

#[test]
fn text_stays_text() {
    let sandbox = Sandbox::with("t.csv", HOSTILE);
    let run =
        |flags: &str| sandbox.run(&format!("layers t.csv -q 'a min, b min' {flags}")).ok().stdout;
    run("-o out.csv --plot out.svg");
    assert_eq!(
        sandbox.read("out.csv"),
        "id,n,layer,a,b,note\n'=1+1,1,1,-1,2,'@x\n\"<b>\"\"\\&\u{1b}[2J\",2,1,2,1,'-2+3\n"
    );
    assert!(sandbox.read("out.svg").contains("<title>&lt;b&gt;\"\\&amp;\u{fffd}[2J</title>"));
    assert!(run("--to dot").contains("label=\"<b>\\\"\\\\&amp;\u{fffd}[2J\\n2, 1\""));
    assert!(!run("--to table").contains('\u{1b}'));
}

#[test]
fn tables_lead_with_the_query_and_align_wide_characters() {
    let output = Sandbox::with("t.csv", "note,b,id,a\nx,10,東京,1\ny,9,Rome,2\n")
        .run("skyline t.csv -q 'a min, b min' --to table")
        .ok();
    assert_eq!(output.stdout, "id    a   b  note\n東京  1  10  x\nRome  2   9  y\n");
}

#[test]
fn pictures_show_the_front_and_the_better_direction() {
    let sandbox = Sandbox::with("h.csv", HOTELS);
    sandbox.run("skyline h.csv -q 'distance min, price min' --plot two.svg").ok();
    let picture = sandbox.read("two.svg");
    assert_eq!(
        (
            picture.matches("class=\"loser\"").count(),
            picture.matches("<title>").count(),
            picture.matches("<path").count()
        ),
        (8, 3, 1)
    );
    assert!(picture.contains("distance  (better ←)") && picture.contains("price  (better ↓)"));
    sandbox
        .run("skyline h.csv -q 'distance min, price min, price around 200' --plot three.svg")
        .ok();
    assert_eq!(sandbox.read("three.svg").matches("<path").count(), 11);
    assert!(
        sandbox
            .run("layers h.csv -q 'distance min, price min' --to dot")
            .ok()
            .stdout
            .contains("  n6 -> n5;\n  n8 -> n5;\n")
    );
}

#[test]
fn a_replaced_row_is_not_drawn_among_the_losers() {
    let sandbox = Sandbox::with("t.csv", "id,a,b\nx,1,1\ny,2,2\nx,3,3\n");
    sandbox.run("skyline t.csv -q 'a min, b min' --latest-by id --plot out.svg").ok();
    assert_eq!(sandbox.read("out.svg").matches("class=\"loser\"").count(), 1);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = Sandbox::with("t.csv", "v\n".to_owned() + &"1\n".repeat(100_000));
    for command in
        ["skyline t.csv -q 'v min' --emit changes", "generate --dist ind --dims 2 --rows 100000000"]
    {
        let mut child =
            sandbox.command(command).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn a_failed_job_leaves_the_old_output_and_never_overwrites_its_input() {
    let sandbox = Sandbox::with("t.csv", "v\n1\n");
    sandbox.write("out.csv", "precious");
    sandbox.run("skyline t.csv -q 'w min' -o out.csv").fails(2, &["no column"]);
    sandbox.run("skyline t.csv -q 'v min' -o ./t.csv").fails(2, &["another name"]);
    assert_eq!([sandbox.read("out.csv"), sandbox.read("t.csv")], ["precious", "v\n1\n"]);
}

#[test]
fn csv_from_json_has_the_values_of_the_query() {
    let sandbox = Sandbox::with("d.jsonl", "{\"a\":1,\"b\":2}\n");
    let written = sandbox.run("layers d.jsonl -q 'a min, b max' --to csv").ok().stdout;
    assert!(written.starts_with("id,n,layer,a,b,row\n1,1,1,1,2,"), "{written}");
}
