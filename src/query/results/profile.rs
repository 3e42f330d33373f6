//! What the values of one field are like, for the command `columns`.

use foldhash::HashSet;

use crate::model::{Cells, LIST_MARK, Measure, Score, Type, Unit, Value, display};

/// Distinct texts are counted up to this many.
pub const MOST_TEXTS: usize = 1000;
const MOST_UNITS: usize = 4;

/// The kind of one value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Number,
    Time,
    Boolean,
    List,
    Text,
}

impl Sort {
    const ALL: [Sort; 5] = [Sort::Number, Sort::Time, Sort::Boolean, Sort::List, Sort::Text];

    pub fn name(self) -> &'static str {
        ["number", "time", "boolean", "list", "text"][self as usize]
    }
}

/// The values of one sort.
#[derive(Default)]
pub struct Tally {
    pub count: u64,
    /// The first value, as it was written.
    pub example: String,
    /// The least and the greatest value, each as it was written.
    pub ends: Option<[(Score, String); 2]>,
}

#[derive(Default)]
pub struct Profile {
    tallies: [Tally; 5],
    units: Vec<Unit>,
    texts: HashSet<Box<[u8]>>,
}

impl Profile {
    /// Takes in the values of a `field` in the given `rows` of `cells`.
    pub fn add(&mut self, cells: &dyn Cells, field: usize, rows: &[usize]) {
        let (numbers, has_words) =
            (cells.column(field, Type::Number), cells.spelling().of_field(field).has_words());
        let presence = cells.column(field, Type::Presence);
        for &row in rows {
            let sort = match (numbers.get(row), presence.get(row)) {
                (_, Ok(Value::Text([LIST_MARK | b'[', ..]))) => Sort::List,
                _ if cells.is_empty_list(row, field) => Sort::List,
                (Ok(Value::Missing), _) | (_, Ok(Value::Missing)) => continue,
                _ if has_words => Sort::Text,
                (Ok(Value::Time(_)), _) => Sort::Time,
                (Ok(Value::Boolean(_)), _) => Sort::Boolean,
                (Ok(_), _) => Sort::Number,
                (Err(_), _) => Sort::Text,
            };
            let (tally, written) =
                (&mut self.tallies[sort as usize], || display(cells.text(row, field)).into_owned());
            tally.count += 1;
            if tally.example.is_empty() {
                tally.example = written();
            }
            if sort == Sort::Text {
                if self.texts.len() <= MOST_TEXTS && !self.texts.contains(cells.text(row, field)) {
                    self.texts.insert(cells.text(row, field).into());
                }
            } else if sort != Sort::List
                && let Some(number) = numbers.get(row).ok().and_then(Value::number)
            {
                let score = Score::lowest(number);
                let [least, greatest] =
                    tally.ends.get_or_insert_with(|| [(score, written()), (score, written())]);
                if score < least.0 {
                    *least = (score, written());
                } else if score > greatest.0 {
                    *greatest = (score, written());
                }
                if let Some(unit) = numbers.unit(row)
                    && !unit.is_bare()
                    && self.units.len() < MOST_UNITS
                    && !self.units.iter().any(|known| known.converts(unit))
                {
                    self.units.push(unit.clone());
                }
            }
        }
    }

    /// The sorts that have values, the commonest first.
    pub fn sorts(&self) -> Vec<(Sort, &Tally)> {
        let mut sorts = Vec::from_iter(
            Sort::ALL.into_iter().zip(&self.tallies).filter(|(_, tally)| tally.count > 0),
        );
        sorts.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.count));
        sorts
    }

    /// The number of distinct texts. It is above `MOST_TEXTS` if there are too many to count.
    pub fn distinct_texts(&self) -> usize {
        self.texts.len()
    }

    /// The units in which the numbers are compared. A preference needs them all to have the same.
    pub fn units(&self) -> Vec<String> {
        let name = |unit: &Unit| {
            let base = match unit.measure {
                Measure::Number => "",
                Measure::Bytes => "bytes",
                Measure::Seconds => "seconds",
            };
            let space = if base.is_empty() || !unit.word.starts_with(char::is_alphabetic) {
                ""
            } else {
                " "
            };
            format!("{base}{space}{}", unit.word)
        };
        self.units.iter().map(name).collect()
    }
}
