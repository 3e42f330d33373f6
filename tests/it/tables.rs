//! Tables among comments, under odd headers, in pages of text and across several inputs.

use crate::support::{Sandbox, refused, skyline};

const QUERY: &str = "-q 'temp max, rh min'";

/// Asserts the ids and numbers of the skyline, from a file and a pipe and however it is cut, and
/// that its rows read back.
#[track_caller]
pub fn reads(text: &str, flags: &str, expected: &str, summary: &str) {
    let sandbox = Sandbox::with("t", text);
    let job = |rest: &str| format!("skyline {QUERY} {flags} {rest}");
    let mut piped = sandbox.start(&job("--to jsonl --block-size 7 -w 2"));
    piped.send(text);
    let files = ["-w 3 --block-size 1", "-w 1"]
        .map(|flags| sandbox.run(&job(&format!("t --to jsonl {flags}"))));
    for output in files.into_iter().chain([piped.finish()]) {
        assert_eq!(output.stderr.lines().last(), Some(summary), "{text}\n{}", output.stderr);
        assert_eq!(output.brief(&["id", "n"]), expected, "{text}");
    }
    let rows = sandbox.run(&job("t --to rows")).ok().stdout;
    let flags = if flags.starts_with("--records") { "" } else { flags };
    let again = Sandbox::with("t", &rows).run(&format!("skyline t {QUERY} {flags} --to rows"));
    assert_eq!(again.ok().stdout, rows);
}

#[test]
fn a_hash_line_is_a_comment_unless_it_is_a_good_row() {
    let rows = "# by hand, \"twice\nid,temp,rh\n# it said,\"no\na,2,2\n# x,warm,dry\n  #\n#b,1,1\n\"c\n# d\",0,3\n# end";
    reads(rows, "", "a 1, #b 2", "3 rows read, 5 comments passed over");
    reads(rows, "--comment '#'", "a 1", "2 rows read, 6 comments passed over");
    let slashes = "// temp,rh\n2,2\n// 9,\"0\n# note\n1,1\n";
    reads(slashes, "--comment //", "1 1, 2 2", "2 rows read, 2 comments passed over");
    let runs = "# Items: 250, Objectives: 2\n# Run 1\n2 2 \n#\n# Run 2\n1 1 \n";
    reads(runs, "--columns temp,rh", "1 1, 2 2", "2 rows read, 4 comments passed over");
    reads("#,temp,rh,x\n#1,2,2,\"a\nb\"\n#2,1,1,\n", "--id '\"#\"'", "#1 1, #2 2", "2 rows read");
    let lines = "// made by hand\n{\"temp\":2,\"rh\":2}\n# {\"temp\":9,\"rh\":0}\n";
    reads(lines, "--comment //", "1 1", "1 row read, 2 comments passed over");
    refused("t", rows, &format!("{QUERY} --comment ''"), 2, &["--comment takes"]);
}

#[test]
fn a_header_may_be_commented() {
    for text in [
        "# temp,rh\n2,2\n1,1\n",
        "#temp  rh\n2 2\n1 1\n",
        "# temp rh\n2\t2\n1\t1\n",
        "# temp, rh\n2 2\n1 1\n",
        "## Columns: temp rh\n2,2\n1,1\n",
    ] {
        reads(text, "", "1 1, 2 2", "2 rows read");
    }
    let summary = "2 rows read, 2 comments passed over";
    reads(
        "# temp and rh by hour\n# temp rh\n# taken on day 3\n2 2\n1 1\n",
        "",
        "1 1, 2 2",
        summary,
    );
    reads("# rh,temp\n#\ntemp,rh\n3,2\n1,1\n", "", "1 1, 2 2", summary);
    reads("#id,temp,rh\na,2,2\n", "--id '\"#id\"'", "a 1", "1 row read");
}

#[test]
fn units_under_the_header_are_no_rows() {
    let logger = "id,temp,rh\n,°C,%\n,Avg,1/s\na,2,2\nid,temp,rh\n,°C,%\nb,1,1\n";
    reads(logger, "", "a 1, b 2", "2 rows read, 3 lines of units passed over");
    let summary = "1 row read, 1 line of units passed over";
    reads("#temp  rh\n#degC  %\n2 2\n", "", "1 1", summary);
    reads("id temp rh\n   degC %\na 2 2\n", "", "a 1", summary);
    reads("id,temp,rh\nx,,\na,2,2\n", "", "a 2", "2 rows read, 1 missing a value");
    refused("t", "temp,rh\na,a\nb,b\nc,c\nd,d\n1,1\n", QUERY, 1, &["line 2"]);
    refused("t", "id,temp,rh\nx,-,?\ny,1,1\n", QUERY, 1, &["line 2", "--null"]);
    refused("t", "temp,rh\nwarm,dry\n", QUERY, 1, &["line 2"]);
    refused("t", "temp,rh\nx;1;1\n1,1\n", QUERY, 1, &["line 2"]);
}

#[test]
fn a_header_a_name_short_leaves_the_first_column_for_the_id() {
    for text in [
        "\"temp\" \"rh\"\n\"a\" 2 2\n\"b\" 1 1\n",
        "temp\trh\na\t2\t2\nb\t1\t1\n",
        "  temp rh\na    2  2\nb    1  1\n",
        "temp,rh\na,2.5,2\nb,1,1\n",
    ] {
        reads(text, "", "a 1, b 2", "2 rows read");
    }
    for split_numbers in ["id,temp,rh\na,2,5,2\nb,1,5,1\n", "id,temp,rh\na,2,500.5,2\nb,1,000,1\n"]
    {
        refused("t", split_numbers, QUERY, 1, &["line 2", "4 cells"]);
    }
}

#[test]
fn tables_are_found_in_a_page_of_text() {
    let page = "# Temp\n\nOn \"temp, rh\n\n| id | temp |\n|---|---|\n| x | 9 |\n\n\
        | id | **temp** | `rh` |\n|:-|-:|-|\n| [a_b\\|c](http://x) | **3**<sup>1</sup> | _3_ |\n| z | 0 |\n\
        Text after it\n\n| id | temp | wind |\n|---|---|---|\n| y | 9 | 0 |\n\n\
        id | temp | rh\n--- | --- | ---\n`Vec<u8>` | ~~9~~ 1 | 1";
    for text in [page.to_owned(), page.replace('\n', "\r\n"), format!("```\n{page}\n```\n")] {
        reads(&text, "", "a_b|c 1, Vec<u8> 3", "3 rows read, 1 missing a value");
    }
    Sandbox::with("t", page).run(&format!("skyline t {QUERY}")).says(&["left out 2 later lines"]);
    let boxed = "+------+----+\n| temp | rh |\n+------+----+\n| 2 | 2 |\n+------+----+\n| 1 | 1 |\n+------+----+\n2 rows\n";
    reads(boxed, "", "1 1, 2 2", "2 rows read");
    let fenced = "Here:\n```csv\nid,temp,rh\na,2,2\n```\nc,9,0\n```\nid,temp,rh\nb,1,1\n```\nDone, 2 rows.\n";
    reads(fenced, "", "a 1, b 2", "2 rows read");
    reads("```\n2,2\n```\nbye\n", "--columns temp,rh", "1 1", "1 row read");
    refused("t", page, "-q 'temp max, rhh min'", 2, &["line 5", "\"rhh\""]);
    refused("t", "|temp|rh|\n|-|-|\n|1|1|\n|1|1|1|\n", QUERY, 1, &["line 4", "\\|"]);
    let sandbox = Sandbox::with("t", "Text\n\n|temp|rh|\n|-|-|\n|1|1|\n|2|x|\n");
    sandbox.run(&format!("skyline t {QUERY} --on-error skip --rejects bad")).ok();
    assert_eq!(sandbox.read("bad"), "|temp|rh|\n|-|-|\n|2|x|\n");
}

#[test]
fn advice_on_a_header_leads_to_the_answer() {
    let matlab = "% x_m y_m\n1 2\n";
    refused("t", matlab, "-q 'x_m max, y_m max'", 2, &["--comment '%'"]);
    assert_eq!(skyline("t", matlab, "-q 'x_m max, y_m max' --comment %"), "1");
    refused("t", "y_m,z\n1,2\n", "-q 'x_m max, y_m max'", 2, &["the columns are y_m, z"]);
    refused("t", "y_m,x_m [m]\n1,2\n", "-q 'x_m max'", 2, &["did you mean \"x_m [m]\""]);
    refused("t", "# tmep,rh\n1,2\n", QUERY, 2, &["did you mean \"tmep\""]);
    refused("t", "tempo x,$1,85%\n", QUERY, 2, &["--columns"]);
    refused("t", "# first run\n1 2\n", QUERY, 2, &["--columns"]);
    assert_eq!(skyline("t", "# temp rh\n", QUERY), "");
    refused("t", "temp:rh\n1:2\n", QUERY, 2, &["--delimiter"]);
}

#[test]
fn inputs_name_themselves_and_may_lack_columns() {
    let sandbox = Sandbox::with("a.csv", "temp,rh\n1,1\n");
    sandbox.write("b.csv", "temp\n2\n");
    sandbox.write("c.jsonl", "{\"temp\":0}\n{\"temp\":0,\"_file\":\"own\"}\n");
    sandbox.write("d.csv", "_file,temp\n,5\n");
    sandbox.write("bare.csv", "3,3\n4,4\n");
    let run = |flags: &str| sandbox.run(&format!("skyline --to jsonl {flags}"));
    let by_file = run("a.csv b.csv c.jsonl d.csv -q 'temp max' --by _file");
    assert_eq!(by_file.brief(&["key"]), "a.csv, b.csv, c.jsonl, own, null");
    run(&format!("a.csv b.csv {QUERY}")).fails(2, &["b.csv", "--missing-columns"]);
    let flags = format!("{QUERY} --missing-columns");
    assert_eq!(run(&format!("b.csv a.csv {flags}")).says(&["1 missing a value"]).ids(), "1 2");
    run(&format!("b.csv d.csv {flags}")).fails(2, &["no row has the field \"rh\""]);
    run(&format!("a.csv bare.csv {flags}")).fails(2, &["bare.csv", "--columns"]);
}
