//! Finds rows of totals, by their labels and by adding up the rows above them.
//!
//! ```text
//! shop,   sales, visits
//! North,  10,    200
//! South,  30,    100
//! Total,  40,    300      <- labelled, and the sum in two columns: left out
//! ```
//!
//! A row is left out only on proof, which `Ledger::support` defines. With less evidence the row is a suspect: it
//! counts as a row, and stops the job if it would affect the answer. A label alone is no evidence, since Total is
//! also a brand of fuel.
//!
//! Only a row with a known label, or the input's last row, is tested. A subtotal without a label is not found.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::model::{
    Batch, Check, Column, Error, Spelling, Suspect, Type, Value, display, literal, quoted,
    shell_word, term,
};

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

/// Whether a cell has letters, and does not read as a number, a time, a boolean or a missing value.
fn is_text(cell: &str, spelling: &Spelling) -> bool {
    let is_value = spelling.read(cell.as_bytes(), Type::Number).is_ok();
    cell.contains(char::is_alphabetic) && !is_value
}

/// The entry of `SUMS` or `MEANS` that `text` spells, or `OF_A_PART` for a text such as `East Total`.
pub fn label_word(text: &str) -> Option<&'static str> {
    let text = text.trim_matches(|edge: char| !edge.is_alphanumeric());
    let end = text.len().checked_sub(6).and_then(|at| text.get(at..));
    if end.is_some_and(|end| end.eq_ignore_ascii_case(" total")) {
        return Some(if text.eq_ignore_ascii_case("grand total") { SUMS[2] } else { OF_A_PART });
    }
    let lower = if text.len() > 16 { String::new() } else { text.to_lowercase() };
    // `Total (2 items)` is a label. Other words after "Total" do not count: Total Recall is a film.
    let has_remark = text.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("total ("));
    let word = SUMS.iter().chain(&MEANS).copied().find(|word| *word == lower);
    word.or(has_remark.then_some(SUMS[0]))
}

/// The label of a row. The first text cell is a label if it is a word for sums or means. A later cell is a label
/// only if its word contains "total", because `all` and `mean` are ordinary values in later columns.
pub fn label(cells: &[Cow<str>], spelling: &Spelling) -> Option<Label> {
    let first = cells.iter().position(|cell| is_text(cell, spelling))?;
    (first..cells.len()).find_map(|column| {
        let is_label = |word: &&str| column == first || word.contains("total");
        Some(Label { column: Some(column), word: label_word(&cells[column]).filter(is_label)? })
    })
}

/// What marks a row as a possible total.
#[derive(Clone, Copy)]
pub struct Label {
    column: Option<usize>,
    word: &'static str,
}

impl Label {
    /// The label given to an input's last row when that row has none, so that it is still tested as a total.
    pub const NONE: Label = Label { column: None, word: "" };
}

/// Whether a row has no text, and its first or last cell, where a label would stand, is empty.
pub fn is_unlabelled(cells: &[Cow<str>], spelling: &Spelling) -> bool {
    [cells.first(), cells.last()].into_iter().flatten().any(|cell| cell.trim().is_empty())
        && !cells.iter().any(|cell| is_text(cell, spelling))
}

/// Whether the `last` row has two or more cells, all numbers, and each is at least the sum of its column in the rows
/// `above`, within 1%.
pub fn outweighs<'a>(last: &[Cow<str>], above: impl Iterator<Item = Vec<Cow<'a, str>>>) -> bool {
    let number = |cell: &Cow<str>| cell.trim().parse::<f64>().ok();
    let Some(mut left) = last.iter().map(number).collect::<Option<Vec<f64>>>() else {
        return false;
    };
    let margins = Vec::from_iter(left.iter().map(|value| 0.01 * value.abs()));
    for row in above {
        left.iter_mut().zip(&row).for_each(|(left, cell)| *left -= number(cell).unwrap_or(0.0));
    }
    left.len() > 1 && left.iter().zip(margins).all(|(left, margin)| *left >= -margin)
}

/// Running sums over some values of one column.
#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    squares: f64,
    count: u64,
    /// How many of the values are not 0.
    terms: u64,
}

impl Sum {
    fn add(&mut self, value: f64) {
        self.total += value;
        self.squares += value * value;
        self.count += 1;
        self.terms += u64::from(value != 0.0);
    }

    /// The sums of the values that were added after the snapshot `earlier` was taken.
    fn since(self, earlier: Sum) -> Sum {
        Sum {
            total: self.total - earlier.total,
            squares: self.squares - earlier.squares,
            count: self.count - earlier.count,
            terms: self.terms - earlier.terms,
        }
    }

    fn varies(self) -> bool {
        self.squares - self.total * self.total / self.count as f64 > 1e-9 * self.squares
    }
}

/// How well the rows above show that a row is their total.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Support {
    None,
    /// The sum or the mean holds in the column at this position, but that is not proof.
    Some(usize),
    Proof,
}

/// What a ledger has found in a block.
#[derive(Default)]
pub struct Found {
    /// The first and the last line of each total.
    pub totals: Vec<(u64, u64)>,
    pub suspects: Vec<Suspect>,
}

/// Three running sums for each column: over the rows without a label, over the rows that have no support as totals,
/// and over all rows.
type Sums = Vec<[Sum; 3]>;

/// A point from which a total may sum up: the start of the input, or the latest gap in the lines, labelled row,
/// supported total, or row with one particular label.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Start,
    Gap,
    AnyLabel,
    Total,
    Label(&'static str),
}

/// Keeps running sums over the rows of one input, to test each labelled row against the rows above it.
pub struct Ledger {
    /// The field and the name of each column.
    columns: Vec<(usize, String)>,
    /// For each column, whether it holds text, judged by its first value. `None` until the column has had a value.
    are_texts: Vec<Option<bool>>,
    sums: Sums,
    marks: BTreeMap<Mark, Sums>,
    /// For each label: the number of its rows that had support as totals, minus the number that had none.
    votes: BTreeMap<&'static str, i64>,
    /// The line after the last row.
    next_line: u64,
}

/// A number as it was written, which says how far it may have been rounded.
#[derive(Clone, Copy)]
struct Written {
    value: f64,
    /// The relative rounding error: half a unit of the last written digit, divided by the value.
    precision: f64,
    has_fraction: bool,
}

impl Written {
    fn new(value: f64, text: &[u8]) -> Written {
        let mantissa = text.iter().take_while(|byte| !b"eE".contains(byte));
        let digits = mantissa.filter(|byte| byte.is_ascii_digit());
        let whole = digits.fold(0.0, |whole, digit| 10.0 * whole + f64::from(digit - b'0'));
        Written { value, precision: 0.5 / whole.max(1.0), has_fraction: whole != value.abs() }
    }

    /// Whether the number is the sum of `run`, allowing for the rounding of each term. The tolerance is at most 10%,
    /// and about 1% for a whole number, because small whole numbers are counts that have not been rounded.
    fn is_sum(self, run: Sum) -> bool {
        let most = if self.has_fraction { 0.1 } else { 0.0101 };
        let tolerance = (self.precision * (run.count + 1) as f64).min(most);
        self.value != 0.0 && (self.value - run.total).abs() <= self.value.abs() * (tolerance + 1e-9)
    }

    fn is_mean(self, run: Sum) -> bool {
        let steps = if self.has_fraction { 2.0 } else { 1.0 };
        let scale = if self.value == 0.0 { 1.0 } else { self.value.abs() };
        (self.value - run.total / run.count as f64).abs() <= scale * (steps * self.precision + 1e-9)
    }
}

impl Ledger {
    pub fn new(columns: Vec<(usize, String)>) -> Ledger {
        let sums = vec![Default::default(); columns.len()];
        let (are_texts, marks) = (vec![None; columns.len()], [(Mark::Start, sums.clone())].into());
        Ledger { columns, are_texts, sums, marks, votes: BTreeMap::new(), next_line: 0 }
    }

    /// Adds the rows of `batch` that begin before the line `until`, and returns the totals and suspects among them.
    /// `labels` has the rows that may be totals.
    pub fn add(&mut self, batch: &Batch, labels: &BTreeMap<usize, Label>, until: u64) -> Found {
        let (cells, rows, mut found) = (&batch.cells, batch.counts.rows as usize, Found::default());
        let read = |((field, _), is_text): (&(usize, String), &mut Option<bool>)| {
            let mut texts = (0..rows).map(|row| cells.text(row, *field));
            let mut first = || texts.find(|text| !cells.spelling().is_missing(text));
            *is_text = is_text.or_else(|| {
                first().map(|text| self::is_text(&String::from_utf8_lossy(text), cells.spelling()))
            });
            (*is_text != Some(true)).then(|| cells.column(*field, Type::Number))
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
            self.next_line = line + cells.lines(row);
            let label = labels.get(&row).copied();
            let support = label.map_or(Support::None, |label| {
                let written = |(column, (field, _)): (usize, &(usize, String))| {
                    Some(Written::new(value(column, row)?, cells.text(row, *field)))
                };
                let written = Vec::from_iter(self.columns.iter().enumerate().map(written));
                self.judge(label.word, &written)
            });
            let among = [label.is_none(), support == Support::None, true];
            for (column, sums) in self.sums.iter_mut().enumerate() {
                let Some(value) = value(column, row) else { continue };
                for (sum, _) in sums.iter_mut().zip(among).filter(|(_, is_among)| *is_among) {
                    sum.add(value);
                }
            }
            let Some(label) = label else { continue };
            let marks = [Mark::AnyLabel, Mark::Label(label.word)]
                .into_iter()
                .chain((support != Support::None).then_some(Mark::Total));
            self.marks.extend(marks.map(|mark| (mark, self.sums.clone())));
            match support {
                Support::None => {}
                Support::Some(column) => {
                    found.suspects.push(self.suspect(batch, row, label, column))
                }
                Support::Proof => found.totals.push((line, self.next_line - 1)),
            }
        }
        found
    }

    /// The best support that any run of rows above gives to a `row` with this label.
    fn judge(&mut self, label: &'static str, row: &[Option<Written>]) -> Support {
        // A label whose rows have mostly not been totals is probably a name, such as a brand. A few of its rows will
        // match some run by chance, so a run that does not begin at the start of the input counts for less.
        let is_brand = self.votes.get(label).is_some_and(|&votes| votes < 0);
        let mut best = Support::None;
        for (mark, before) in &self.marks {
            if matches!(mark, Mark::Label(other) if *other != label) {
                continue;
            }
            for among in 0..3 {
                let runs = self.sums.iter().zip(before);
                let runs = Vec::from_iter(runs.map(|(now, then)| now[among].since(then[among])));
                best = best.max(match self.support(label, row, &runs) {
                    support if !is_brand || *mark == Mark::Start => support,
                    Support::Proof => {
                        Support::Some(row.iter().position(Option::is_some).unwrap_or(0))
                    }
                    _ => Support::None,
                });
            }
        }
        *self.votes.entry(label).or_default() += if best == Support::None { -1 } else { 1 };
        best
    }

    /// How well one run of rows shows that `row` is its total. `runs` has the run's sums for each column.
    fn support(&self, label: &str, row: &[Option<Written>], runs: &[Sum]) -> Support {
        let cells = row.iter().zip(runs).enumerate();
        let cells = cells.filter_map(|(column, (written, &run))| Some((column, (*written)?, run)));
        let cells = cells.filter(|(.., run)| run.count > 0);
        // A sum with one term holds for any two equal values.
        let sums = cells.clone().filter(|&(_, written, run)| run.terms >= 2 && written.is_sum(run));
        let mut means =
            cells.clone().filter(|&(_, written, run)| run.varies() && written.is_mean(run));
        let are_all_sums = cells.clone().all(|(_, written, run)| {
            written.is_sum(run) || written.value == 0.0 && run.total == 0.0
        });
        let is_proof = if MEANS.contains(&label) {
            means.clone().any(|(.., run)| run.count >= 3)
                && cells.clone().all(|(_, written, run)| written.is_mean(run))
        } else if label.is_empty() {
            let has_place_for_label = row[0].is_none() || self.are_texts.contains(&Some(true));
            let holds = are_all_sums
                && sums.clone().count() >= 2
                && sums.clone().any(|(.., run)| run.count >= 3);
            // In a table of numbers alone, an ordinary last row may be the sum of the others by chance, so this is
            // never proof.
            if !has_place_for_label {
                return if holds { Support::Some(0) } else { Support::None };
            }
            holds
        } else {
            sums.clone().count() >= 2 || sums.clone().any(|(.., run)| run.count >= 5)
        };
        let copied = cells.clone().find(|&(_, written, run)| are_all_sums && written.is_sum(run));
        let some = match label {
            "" => sums.clone().next(),
            _ => sums.clone().next().or_else(|| means.next()).or(copied),
        };
        match some {
            _ if is_proof => Support::Proof,
            Some((column, ..)) => Support::Some(column),
            None => Support::None,
        }
    }

    /// The doubt about a `row` whose value in the column `summed` fits the rows above.
    fn suspect(&self, batch: &Batch, row: usize, label: Label, summed: usize) -> Suspect {
        let text = |column: usize| display(batch.cells.text(row, self.columns[column].0));
        let name = |column: usize| &self.columns[column].1;
        let is_named = |&column: &usize| !name(column).trim().is_empty();
        let telling = label.column.filter(is_named).unwrap_or(summed);
        let field = term(name(telling));
        let mut condition = format!("{field} != {} or {field} is missing", literal(&text(telling)));
        let gap = (0..self.columns.len()).filter(is_named).find(|&column| text(column).is_empty());
        if label.column.is_none()
            && let Some(gap) = gap
        {
            condition += &format!(" or {} is not missing", term(name(gap)));
        }
        let subject = label.column.map_or("the last row".to_owned(), |column| {
            format!("the row {}", quoted(&*text(column)))
        });
        let message = format!(
            "{subject} would count in the result, and may be a total: its {} is the sum or the mean of rows above; if it is a total, leave it out with --where {}, and if it is a row, pass --as-is=totals",
            quoted(name(summed)),
            shell_word(&condition)
        );
        Suspect { check: Check::Totals, error: Error::data(message).at(batch.cells.place(row)) }
    }
}
