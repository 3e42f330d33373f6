//! Inputs whose rows are known, written in the many ways that programs write them.

use std::ops::Range;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::pick;

/// Text that a careless reader would take for the end of a cell, a record or a document.
const SCRAPS: [&str; 16] = [
    "x",
    "é",
    "x y",
    "\"",
    "\"\"",
    ",",
    ";",
    "|",
    "x\nx",
    "x\n\nx",
    "x\nid,a,note\nx",
    "\\",
    "}",
    "]",
    "{",
    "[",
];

pub struct Recording {
    pub name: &'static str,
    pub text: String,
    /// Objects of `id`, which no other text contains, the number `a` and the text `note`.
    pub rows: Vec<Value>,
    /// Where each row's record is in the text.
    pub records: Vec<Range<usize>>,
    /// The path of the rows within a document.
    pub path: Option<&'static str>,
}

impl Recording {
    pub fn random(random: &mut ChaCha8Rng) -> Recording {
        let mut recording = Recording {
            name: "input",
            text: pick(&["", "", "\u{feff}"], random).to_owned(),
            rows: Vec::new(),
            records: Vec::new(),
            path: None,
        };
        let count = random.random_range(1..12);
        let row = |n: usize| {
            let note: String =
                (0..random.random_range(0..4)).map(|_| pick(&SCRAPS, random)).collect();
            json!({ "id": format!("row{n}w"), "a": random.random_range(0..20), "note": note })
        };
        let rows: Vec<Value> = (1..=count).map(row).collect();
        let newline = pick(&["\n", "\r\n"], random);
        match random.random_range(0..6) {
            4 => recording.write_markdown(rows, newline, random),
            5 => recording.write_events(rows, newline, random),
            0 | 1 => recording.write_csv(rows, newline, random),
            2 => recording.write_lines(rows, newline, random),
            _ => recording.write_document(rows, newline, random),
        }
        if random.random_bool(0.3) {
            recording.text.truncate(recording.text.trim_end_matches(['\r', '\n']).len());
        }
        recording
    }

    fn push(&mut self, row: Value, record: &str) {
        self.records.push(self.text.len()..self.text.len() + record.len());
        self.text += record;
        self.rows.push(row);
    }

    fn write_csv(&mut self, rows: Vec<Value>, newline: &str, random: &mut ChaCha8Rng) {
        self.name = pick(&["input", "input.csv"], random);
        let delimiter = pick(&[",", ",", ";", "\t", "|"], random);
        let names = pick(&[["id", "a", "note"], ["note", "id", "a"], ["a", "note", "id"]], random);
        let header = names.join(delimiter) + newline;
        self.text += &format!("{}{header}", pick(&["", "", "Readings\n", "# by,\"hand\n"], random));
        if random.random_bool(0.2) {
            self.text += &(["kg"; 3].join(delimiter) + newline);
        }
        for mut row in rows {
            // Cells stay text.
            row["a"] = row["a"].to_string().into();
            let cells = names.map(|name| match row[name].as_str().unwrap() {
                text if text.contains(['"', '\n'])
                    || text.contains(delimiter)
                    || random.random_bool(0.2) =>
                {
                    format!("\"{}\"", text.replace('"', "\"\""))
                }
                text => text.to_owned(),
            });
            self.push(row, &cells.join(delimiter));
            self.text += newline;
            self.text += &match random.random_range(0..12) {
                0 => newline.to_owned(),
                1 => delimiter.repeat(2) + newline,
                2 => header.clone(),
                4 => format!("# of 2{delimiter}x{delimiter}y{newline}"),
                5 => format!("# day 2{delimiter}x{delimiter}y{delimiter}\"z\"{newline}"),
                3 => format!("{newline}Second station{newline}{header}"),
                _ => String::new(),
            };
        }
    }

    fn write_markdown(&mut self, rows: Vec<Value>, newline: &str, random: &mut ChaCha8Rng) {
        let head = format!("| id | a | note |{newline}|---|--:|---|{newline}");
        self.text += &format!("# Readings{newline}{newline}{head}");
        for mut row in rows {
            let note = row["note"].as_str().unwrap().replace(['\n', '\\'], "");
            let (id, a) = (row["id"].as_str().unwrap(), row["a"].to_string());
            let mark = pick(&["", "**", "`"], random);
            let record = format!("| {id} | {mark}{a}{mark} | {} |", note.replace('|', "\\|"));
            (row["a"], row["note"]) = (a.into(), note.into());
            self.push(row, &record);
            self.text += newline;
            if random.random_bool(0.2) {
                self.text += &format!("{newline}More, \"then{newline}{head}");
            }
        }
    }

    fn write_events(&mut self, rows: Vec<Value>, newline: &str, random: &mut ChaCha8Rng) {
        let within = format!("{newline}data: ");
        for row in rows {
            self.text += pick(&["", "event: row\n", ": ping\n\n"], random);
            let record = object(&row, &["", " ", &within], random);
            self.text += "data: ";
            self.push(row, &record);
            self.text += &newline.repeat(2);
        }
    }

    fn write_lines(&mut self, rows: Vec<Value>, newline: &str, random: &mut ChaCha8Rng) {
        self.name = pick(&["input", "input.jsonl"], random);
        for row in rows {
            let record = object(&row, &["", "", " "], random);
            self.push(row, &record);
            self.text += &newline.repeat(pick(&[1, 1, 1, 2], random));
        }
    }

    fn write_document(&mut self, rows: Vec<Value>, newline: &str, random: &mut ChaCha8Rng) {
        self.name = pick(&["input", "input.json"], random);
        self.path = random.random_bool(0.3).then_some("data.items");
        let (opening, closing) = match self.path {
            Some(_) => {
                (r#"{"items":[{"a":0}],"data":{"x":"]","items":["#, r#"],"more":[{"a":0}]}}"#)
            }
            None => ("[", "]"),
        };
        let spaces = ["", "", " ", newline];
        self.text += opening;
        for row in rows {
            self.text += if self.rows.is_empty() { "" } else { "," };
            self.text += pick(&spaces, random);
            let record = object(&row, &spaces, random);
            self.push(row, &record);
        }
        self.text += &format!("{}{closing}{newline}", pick(&spaces, random));
    }
}

fn object(row: &Value, spaces: &[&str], random: &mut ChaCha8Rng) -> String {
    let mut names = ["id", "a", "note"];
    names.rotate_left(pick(&[0, 0, 0, 1, 2], random));
    let space = pick(spaces, random);
    format!(
        "{{{}{space}}}",
        names.map(|name| format!("{space}\"{name}\":{space}{}", row[name])).join(",")
    )
}
