//! Rows of totals, which are told by their labels and by adding up the rows above them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::model::{Batch, Column, Spelling, Type, Value};

/// The labels of sums and of means, in lower case.
pub const SUMS: [&str; 29] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "subtotals",
    "sub-total",
    "sub total",
    "sum",
    "sums",
    "aggregated",
    "aggregate",
    "overall",
    "all",
    "gesamt",
    "insgesamt",
    "summe",
    "gesamtsumme",
    "zwischensumme",
    "totale",
    "totaal",
    "total général",
    "total general",
    "somme",
    "suma",
    "итого",
    "всего",
    "合计",
    "合計",
    "总计",
];
pub const MEANS: [&str; 5] = ["average", "averages", "avg", "mean", "mittelwert"];
/// Stands for all labels such as `East Total`, which spreadsheets give their subtotals.
const OF_A_PART: &str = "… total";

/// Whether a cell is neither empty nor a number or a time.
fn is_text(cell: &str, spelling: &Spelling) -> bool {
    let is_value = spelling.read(cell.as_bytes(), Type::Number).is_ok();
    cell.contains(char::is_alphabetic) && !is_value
}

/// The word for sums or means that is the first text among `cells`.
pub fn label(cells: &[Cow<str>], spelling: &Spelling) -> Option<&'static str> {
    let text = cells.iter().find(|cell| is_text(cell, spelling))?.to_lowercase();
    let text = text.trim_matches(|edge: char| !edge.is_alphanumeric());
    let known = SUMS.iter().chain(&MEANS).copied().find(|word| *word == text);
    known.or(text.ends_with(" total").then_some(OF_A_PART))
}

/// Whether `cells` have no text, and a gap where a label may stand.
pub fn is_unlabelled(cells: &[Cow<str>], spelling: &Spelling) -> bool {
    [cells.first(), cells.last()].into_iter().flatten().any(|cell| cell.trim().is_empty())
        && !cells.iter().any(|cell| is_text(cell, spelling))
}

/// The sum of some values, and their number.
#[derive(Clone, Copy, Default)]
struct Sum(f64, f64);

/// For each column: of the rows without a label, of those that are no totals, and of all.
type Sums = Vec<[Sum; 3]>;

/// Where a run of rows may begin: after the last of something.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Start,
    Gap,
    AnyLabel,
    Total,
    Label(&'static str),
}

/// Follows the rows of one input.
pub struct Ledger {
    /// The field of each column, and whether the query compares it.
    columns: Vec<(usize, bool)>,
    /// For each column, whether it is one of texts. That is known from its first value.
    are_texts: Vec<Option<bool>>,
    sums: Sums,
    marks: BTreeMap<Mark, Sums>,
    /// For each label, how many more of its rows have been totals than have not.
    votes: BTreeMap<&'static str, i64>,
    /// The line after the last row.
    pub next_line: u64,
}

/// A number as it was written, which says how far it may have been rounded.
#[derive(Clone, Copy)]
struct Written {
    value: f64,
    /// Half a step of its last digit, over the value.
    precision: f64,
    has_fraction: bool,
}

impl Written {
    fn new(value: f64, text: &[u8]) -> Written {
        let digits = text
            .iter()
            .take_while(|byte| !b"eE".contains(byte))
            .filter(|byte| byte.is_ascii_digit());
        let whole = digits.fold(0.0, |whole, digit| 10.0 * whole + f64::from(digit - b'0'));
        Written { value, precision: 0.5 / whole.max(1.0), has_fraction: whole != value.abs() }
    }

    /// Small whole numbers are counts, and have not been rounded.
    fn is_sum(self, Sum(sum, count): Sum) -> bool {
        let tolerance =
            (self.precision * (count + 1.0)).min(if self.has_fraction { 0.1 } else { 0.0101 });
        self.value != 0.0 && (self.value - sum).abs() <= self.value.abs() * (tolerance + 1e-9)
    }

    fn is_mean(self, Sum(sum, count): Sum) -> bool {
        let steps = if self.has_fraction { 2.0 } else { 1.0 };
        let scale = if self.value == 0.0 { 1.0 } else { self.value.abs() };
        (self.value - sum / count).abs() <= scale * (steps * self.precision + 1e-9)
    }
}

impl Ledger {
    pub fn new(columns: Vec<(usize, bool)>) -> Ledger {
        let sums = vec![Default::default(); columns.len()];
        let (are_texts, marks) = (vec![None; columns.len()], [(Mark::Start, sums.clone())].into());
        Ledger { columns, are_texts, sums, marks, votes: BTreeMap::new(), next_line: 0 }
    }

    /// Takes in the rows of `batch` that begin before the line `until`, and returns the first and the
    /// last line of each total. `labels` has the rows with one; an empty one is that of the last row.
    pub fn add(
        &mut self,
        batch: &Batch,
        labels: &BTreeMap<usize, &'static str>,
        until: u64,
    ) -> Vec<(u64, u64)> {
        let (cells, rows, mut totals) = (&batch.cells, batch.counts.rows as usize, Vec::new());
        let read = |(&(field, is_compared), is_text): (&(usize, bool), &mut Option<bool>)| {
            let texts = (0..rows).map(|row| cells.text(row, field));
            let first = || texts.clone().find(|text| !cells.spelling().is_missing(text));
            *is_text = is_text.or_else(|| {
                first().map(|text| self::is_text(&String::from_utf8_lossy(text), cells.spelling()))
            });
            (is_compared || *is_text != Some(true)).then(|| cells.column(field, Type::Number))
        };
        let columns: Vec<Option<Column>> =
            self.columns.iter().zip(&mut self.are_texts).map(read).collect();
        let value = |column: usize, row| match columns[column].as_ref()?.get(row) {
            Ok(Value::Number(number)) => Some(number.nearest).filter(|value| value.is_finite()),
            _ => None,
        };
        for row in 0..rows {
            let line = cells.place(row).line.unwrap_or_default();
            if line >= until {
                break;
            }
            if line > self.next_line {
                self.marks.insert(Mark::Gap, self.sums.clone());
            }
            self.next_line =
                line + 1 + memchr::memchr_iter(b'\n', cells.record(row)).count() as u64;
            let label = labels.get(&row).copied();
            let is_total = label.is_some_and(|label| {
                let written = |(column, &(field, _)): (usize, &(usize, bool))| {
                    Some(Written::new(value(column, row)?, cells.text(row, field)))
                };
                self.is_total(
                    label,
                    &self.columns.iter().enumerate().map(written).collect::<Vec<_>>(),
                )
            });
            let among = [label.is_none(), !is_total, true];
            for (column, sums) in self.sums.iter_mut().enumerate() {
                let Some(value) = value(column, row) else { continue };
                for (sum, _) in sums.iter_mut().zip(among).filter(|(_, is_among)| *is_among) {
                    *sum = Sum(sum.0 + value, sum.1 + 1.0);
                }
            }
            if let Some(label) = label {
                let marks = [Mark::AnyLabel, Mark::Label(label)]
                    .into_iter()
                    .chain(is_total.then_some(Mark::Total));
                self.marks.extend(marks.map(|mark| (mark, self.sums.clone())));
            }
            if is_total {
                totals.push((line, self.next_line - 1));
            }
        }
        totals
    }

    fn is_total(&mut self, label: &'static str, row: &[Option<Written>]) -> bool {
        // The most rows of any run that it sums up, and whether that is the run of all rows.
        let mut best = None;
        for (mark, before) in &self.marks {
            let is_other = matches!(mark, Mark::Label(other) if *other != label);
            for among in (0..3).filter(|_| !is_other) {
                let run = |(now, before): (&[Sum; 3], &[Sum; 3])| {
                    Sum(now[among].0 - before[among].0, now[among].1 - before[among].1)
                };
                let runs: Vec<Sum> = self.sums.iter().zip(before).map(run).collect();
                best = best.max(
                    self.rows_summed(label, row, &runs).map(|rows| (rows, *mark == Mark::Start)),
                );
            }
        }
        // Among many rows of one brand, a few are sums by chance.
        let votes = self.votes.entry(label).or_default();
        let is_total = match best {
            None => false,
            Some((5.., true)) => true,
            Some((1, _)) if *votes <= 0 => return label.starts_with("sub") || label == OF_A_PART,
            Some(_) => *votes >= 0,
        };
        *votes += if best.is_some() { 1 } else { -1 };
        is_total
    }

    /// The number of rows in the `runs`, one for each column, if `row` sums them up as its label says.
    fn rows_summed(&self, label: &str, row: &[Option<Written>], runs: &[Sum]) -> Option<u64> {
        let cells = row.iter().zip(runs).zip(&self.columns);
        let cells = cells.filter_map(|((written, &run), &(_, is_compared))| {
            Some(((*written)?, run, is_compared))
        });
        let sums = cells.clone().filter(|&(written, run, _)| written.is_sum(run));
        let rows = |(_, run, _): (Written, Sum, bool)| run.1 as u64;
        if MEANS.contains(&label) {
            let mut compared = cells.filter(|&(.., is_compared)| is_compared);
            let rows = compared.clone().map(rows).max().filter(|&rows| rows >= 2);
            rows.filter(|_| compared.all(|(written, run, _)| written.is_mean(run)))
        } else if label.is_empty() {
            let has_label = row.first()?.is_none() || self.are_texts.contains(&Some(true));
            let are_all = cells.clone().all(|(written, run, _)| {
                written.is_sum(run) || written.value == 0.0 && run.0 == 0.0
            });
            sums.clone()
                .map(rows)
                .max()
                .filter(|&rows| rows >= 3 && has_label && are_all && sums.count() >= 2)
        } else {
            // A load test's total has the sum of its requests, whatever a query compares.
            let is_proof =
                sums.clone().any(|(.., is_compared)| is_compared) || sums.clone().count() >= 2;
            // One row is summed up only by all its values.
            let is_copy = || {
                cells.clone().all(|(written, run, _)| written.value == run.0 || written.is_sum(run))
            };
            sums.map(rows).max().filter(|&rows| is_proof && (rows > 1 || is_copy()))
        }
    }
}
