//! A scenario's rows as a file.

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use serde_json::Value;
use std::sync::Arc;

use super::{Cell, Format, Retraction, Row, Rule, Scenario, Style, Term};

impl Scenario {
    pub fn input_name(&self) -> &'static str {
        match self.format {
            Format::Csv => "rows.csv",
            Format::JsonLines => "rows.jsonl",
        }
    }

    /// The first `rows` rows.
    pub fn input(&self, rows: usize) -> String {
        let mut names =
            ["id", "t", "key", "sensor", "passes", "owner", "p"].map(String::from).to_vec();
        names.extend((0..self.query.terms.len()).map(|column| format!("c{column}")));
        let mut rows: Vec<Row> = self.rows[..rows].iter().map(|row| self.styled(row)).collect();
        for (number, row) in rows.iter_mut().enumerate().filter(|_| self.looks_up) {
            *row.values.last_mut().unwrap() = Some(format!("row {number}"));
        }
        let rows = rows.iter();
        // Two further columns prove each row of totals to be one.
        let mut whole_rows = 0;
        let line = |row: &Row| {
            if row.is_broken {
                return "broken,0\n".to_owned();
            }
            whole_rows += 1;
            let aside = match self.style {
                _ if !row.is_quoted => String::new(),
                Style::Money => "# checked, twice\n".to_owned(),
                _ if self.as_is || whole_rows < 2 => String::new(),
                _ => format!("Total{}{whole_rows},{}\n", ",".repeat(names.len()), 2 * whole_rows),
            };
            format!("{},1,2\n{aside}", csv_line(row))
        };
        let title = if self.style == Style::Money { "# in dollars\n" } else { "" };
        match self.format {
            Format::Csv => format!(
                "{title}{},one,two\n{}",
                names.join(","),
                rows.map(line).collect::<String>()
            ),
            Format::JsonLines if self.has_envelopes => rows.map(|row| event(row, &names)).collect(),
            Format::JsonLines => rows.map(|row| json_line(row, &names)).collect(),
        }
    }

    /// The last column, but for the rows that lack it.
    pub fn table(&self) -> String {
        let last = self.query.terms.len() - 1;
        let line = |(number, row): (usize, &Row)| {
            Some(format!(
                "{{\"name\":\"row {number}\",\"c{last}\":{}}}\n",
                Value::from(row.values[last].clone()?)
            ))
        };
        format!("{{\"name\":\"unused\",\"c{last}\":null}}\n")
            + &self.rows.iter().enumerate().filter_map(line).collect::<String>()
    }

    /// The rows of a JSON scenario as Parquet, in small row groups. A column of plain numbers is typed.
    pub fn parquet(&self) -> Vec<u8> {
        let names =
            ["id", "t", "key", "sensor", "passes", "owner", "p"].map(String::from).into_iter();
        let names = names.chain((0..self.query.terms.len()).map(|column| format!("c{column}")));
        let rows: Vec<Vec<Cell>> = self.rows.iter().map(cells).collect();
        fn typed<T: std::str::FromStr + ToString>(texts: &[Cell]) -> Option<Vec<Option<T>>> {
            let exact = |text: &String| {
                text.parse()
                    .ok()
                    .filter(|number: &T| number.to_string() == *text && text.len() < 17)
            };
            texts
                .iter()
                .map(|text| text.as_ref().map_or(Some(None), |text| exact(text).map(Some)))
                .collect()
        }
        let column = |at: usize| -> ArrayRef {
            let texts: Vec<Cell> = rows.iter().map(|row| row[at].clone()).collect();
            let is_plain = |floats: &Vec<Option<f64>>| {
                floats.iter().flatten().all(|float| float.is_finite() && float.to_string() != "-0")
            };
            match (typed::<i64>(&texts), typed::<f64>(&texts).filter(is_plain)) {
                (Some(wholes), _) => Arc::new(Int64Array::from(wholes)),
                (_, Some(floats)) => Arc::new(Float64Array::from(floats)),
                _ => Arc::new(StringArray::from(texts)),
            }
        };
        let mut tags = ListBuilder::new(StringBuilder::new());
        self.rows.iter().for_each(|row| {
            tags.append_option(row.tags.as_ref().map(|tags| tags.iter().map(Some)))
        });
        let columns = names.enumerate().map(|(at, name)| (name, column(at)));
        let batch = RecordBatch::try_from_iter(
            columns.chain([("tags".into(), Arc::new(tags.finish()) as ArrayRef)]),
        )
        .unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        for start in (0..rows.len()).step_by(17) {
            writer
                .write(&batch.slice(start, 17.min(rows.len() - start)))
                .and_then(|()| writer.flush())
                .unwrap();
        }
        writer.into_inner().unwrap()
    }

    fn styled(&self, row: &Row) -> Row {
        let styled = |(cell, term): (&Cell, &Term)| {
            let text = cell.as_deref()?;
            let digits = text.trim_start_matches('-');
            let is_number = digits.starts_with(|first: char| first.is_ascii_digit());
            Some(match self.style {
                _ if matches!(term.rule, Rule::In(_)) => text.to_owned(),
                Style::Unit if text == "NaN" => "#DIV/0!".to_owned(),
                Style::Unit if is_number => format!("{text} kg"),
                Style::Money if is_number && !text.contains(['e', 'E']) => {
                    let (whole, fraction) =
                        digits.split_at(digits.find('.').unwrap_or(digits.len()));
                    let groups: Vec<_> =
                        whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
                    let amount = format!("${}{fraction}", groups.join(","));
                    if digits == text { amount } else { format!("({amount})") }
                }
                _ => text.to_owned(),
            })
        };
        Row {
            values: row.values.iter().zip(&self.query.terms).map(styled).collect(),
            ..row.clone()
        }
    }
}

fn cells(row: &Row) -> Vec<Cell> {
    let time = match (row.time, row.is_quoted) {
        (Some(time), false) => Some(time.to_string()),
        (Some(time), true) => Some(jiff::Timestamp::from_second(time).unwrap().to_string()),
        (None, false) => None,
        (None, true) => Some("soon".to_owned()),
    };
    let labels = [
        Some(row.id.clone()),
        time,
        row.key.clone(),
        row.sensor.clone(),
        row.passes.clone(),
        row.owner.clone(),
        row.probability.clone(),
    ];
    [&labels[..], &row.values].concat()
}

fn csv_line(row: &Row) -> String {
    let spell = |cell: Cell| match cell.unwrap_or_default() {
        text if row.is_quoted || text.contains([',', '"', '\n']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        text => text,
    };
    cells(row).into_iter().map(spell).collect::<Vec<_>>().join(",")
}

fn event(row: &Row, names: &[String]) -> String {
    let (line, time) = (json_line(row, names), row.time.unwrap_or_default());
    let own = line.trim_end();
    let event = match row.retracts {
        _ if row.is_broken => return line,
        None => format!(r#"{{"before":null,"after":{own},"op":"u"}}"#),
        Some(Retraction::One) => format!(r#"{{"before":{own},"after":null,"op":"d","t":{time}}}"#),
        Some(Retraction::All) => {
            format!(r#"{{"source":{{"connector":"postgresql"}},"op":"t","t":{time}}}"#)
        }
    };
    if row.is_quoted {
        format!("{{\"schema\":null,\"payload\":{event}}}\nnull\n")
    } else {
        event + "\n"
    }
}

fn json_line(row: &Row, names: &[String]) -> String {
    if row.is_broken {
        return "{\"broken\":0,}\n".to_owned();
    }
    let member = |(name, cell): (&String, Cell)| {
        let text = cell?;
        let is_bare = !row.is_quoted && serde_json::from_str::<Value>(&text).is_ok();
        Some(format!("\"{name}\":{}", if is_bare { text } else { Value::from(text).to_string() }))
    };
    let mut members: Vec<String> = names.iter().zip(cells(row)).filter_map(member).collect();
    members.extend(row.tags.clone().map(|tags| format!("\"tags\":{}", Value::from(tags))));
    format!("{{{}}}\n", members.join(","))
}
