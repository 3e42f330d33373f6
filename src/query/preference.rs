//! One preference, and how it rates a value.

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::model::{
    Decimal, Number, Problem, Score, Spelling, Value, elements, parse_number, small_whole,
};

/// A field, and which of its values are better.
#[derive(Clone, Debug)]
pub struct Preference {
    /// The field's position among the query's.
    pub field: usize,
    pub(super) order: Order,
    pub(super) highest: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Order {
    Value,
    Range { low: i128, high: i128 },
    Buckets(Vec<Score>),
    Step(Decimal),
    Near { low: Decimal, high: Decimal },
    Listed(Ranking),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ranking {
    /// The class of each folded value.
    pub values: HashMap<Vec<u8>, u64>,
    /// The same for values that are numbers, however they are written.
    pub numbers: HashMap<Score, u64>,
    pub others: u64,
    pub classes: u64,
}

/// What a preference makes of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rating {
    /// There is no value.
    Missing,
    /// One of finitely many classes; 0 is best.
    Class(u64),
    /// A number's score.
    Score(Score),
    /// A time's score.
    Time(Score),
}

impl Rating {
    /// The rating as a score.
    #[inline]
    pub fn score(self) -> Score {
        match self {
            Rating::Missing => Score::MISSING,
            Rating::Class(class) => Score::lowest(class),
            Rating::Score(score) | Rating::Time(score) => score,
        }
    }
}

impl Preference {
    /// The number of classes that values fall into, if it is finite.
    pub fn classes(&self) -> Option<u64> {
        match &self.order {
            Order::Range { low, high } => u64::try_from(high - low + 1).ok(),
            Order::Buckets(bounds) => Some(bounds.len() as u64 + 1),
            Order::Listed(ranking) => Some(ranking.classes),
            Order::Value | Order::Step(_) | Order::Near { .. } => None,
        }
    }

    /// Whether the values are words. An absent word is not missing: it stands at `others`.
    pub fn is_list(&self) -> bool {
        matches!(self.order, Order::Listed(_))
    }

    /// For a list, the words of each class from best to worst.
    pub fn class_names(&self) -> Option<Vec<String>> {
        let Order::Listed(ranking) = &self.order else { return None };
        let name = |class| {
            let listed = ranking.values.iter().filter(|&(_, &other)| other == class);
            let mut words: Vec<_> = listed.map(|(word, _)| String::from_utf8_lossy(word)).collect();
            words.sort();
            words.extend((class == ranking.others).then_some("others".into()));
            words.join("|")
        };
        Some((0..ranking.classes).map(name).collect())
    }

    /// Whether higher values are better.
    pub fn prefers_higher(&self) -> bool {
        self.highest
    }

    /// The ends of the interval that `around` or `between` aims at.
    pub fn target(&self) -> Option<(f64, f64)> {
        if let Order::Near { low, high } = &self.order {
            Some((low.to_f64(), high.to_f64()))
        } else {
            None
        }
    }

    /// Rates the plain numbers of a column, which is nearly all of most columns, and returns the
    /// positions of the cells that are left for [`Self::rate`].
    #[inline(always)]
    pub fn rate_plain<'a>(
        &self,
        cells: impl Iterator<Item = &'a [u8]>,
        spelling: &Spelling,
        mut store: impl FnMut(usize, Rating),
    ) -> Vec<usize> {
        let mut left = Vec::new();
        let mut take = |row, rating: Option<Rating>| match rating {
            Some(rating) => store(row, rating),
            None => left.push(row),
        };
        let range = if let Order::Range { low, high } = self.order {
            i32::try_from(low).ok().zip(i32::try_from(high).ok())
        } else {
            None
        };
        match (&self.order, range) {
            (_, Some((low, high))) if spelling.is_plain() => {
                let class = |value: i32| {
                    Rating::Class(value.abs_diff(if self.highest { high } else { low }).into())
                };
                cells.enumerate().for_each(|(row, text)| {
                    take(
                        row,
                        small_whole(text).filter(|value| (low..=high).contains(value)).map(class),
                    )
                });
            }
            (Order::Value, _) if spelling.is_plain() => {
                let score = |value: f64| {
                    Rating::Score(Score::lowest(if self.highest { -value } else { value }))
                };
                cells
                    .enumerate()
                    .for_each(|(row, text)| take(row, spelling.plain_number(text).map(score)));
            }
            _ => cells.enumerate().for_each(|(row, _)| take(row, None)),
        }
        left
    }

    /// Rates the text of a cell.
    pub fn rate(&self, text: &[u8], spelling: &Spelling) -> Result<Rating, Problem> {
        if let Order::Listed(ranking) = &self.order {
            return Ok(Rating::Class(
                elements(text).map(|word| ranking.class(word)).min().unwrap_or(ranking.others),
            ));
        }
        let number = match (spelling.value(text)?, &self.order) {
            (Value::Missing, _) => return Ok(Rating::Missing),
            (Value::Time(seconds), Order::Value) => {
                return Ok(Rating::Time(self.directed(seconds)));
            }
            (Value::Time(_), _) => return Err(Problem::TimeForNumber),
            (Value::Number(number), _) => number,
        };
        let exact = || spelling.decimal(text, number);
        Ok(match &self.order {
            &Order::Range { low, high } => self.in_range(
                exact().and_then(Decimal::whole).ok_or(Problem::OutOfRange(low, high))?,
                low,
                high,
            )?,
            Order::Buckets(bounds) => {
                let class = bounds.partition_point(|&bound| bound <= Score::lowest(number));
                Rating::Class(if self.highest { bounds.len() - class } else { class } as u64)
            }
            Order::Step(step) => {
                let huge = || (number.nearest / step.to_f64()).floor().into();
                Rating::Score(
                    self.directed(
                        exact()
                            .and_then(|value| value.floor_div(*step))
                            .map_or_else(huge, Number::whole),
                    ),
                )
            }
            Order::Near { low, high } => Rating::Score(
                exact().map_or(Score::lowest(f64::INFINITY), |value| value.distance(*low, *high)),
            ),
            Order::Value | Order::Listed(_) => Rating::Score(self.directed(number)),
        })
    }

    #[inline(always)]
    fn in_range(&self, value: i128, low: i128, high: i128) -> Result<Rating, Problem> {
        if value < low || value > high {
            return Err(Problem::OutOfRange(low, high));
        }
        let class = if self.highest { high - value } else { value - low };
        Ok(u64::try_from(class)
            .map_or_else(|_| Rating::Score(Score::lowest(Number::whole(class))), Rating::Class))
    }

    #[inline(always)]
    fn directed(&self, number: Number) -> Score {
        if self.highest { Score::highest(number) } else { Score::lowest(number) }
    }
}

impl Ranking {
    fn class(&self, word: &[u8]) -> u64 {
        let word = word.trim_ascii();
        // Folded on the stack, since most rows lose and should not allocate.
        let mut folded: SmallVec<[u8; 128]> = SmallVec::new();
        if word.is_ascii() {
            folded
                .extend(word.strip_prefix(b"#").unwrap_or(word).iter().map(u8::to_ascii_lowercase));
        } else {
            for character in folded_characters(&String::from_utf8_lossy(word)) {
                folded.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        let by_number = || self.numbers.get(&Score::lowest(parse_number(word)?));
        self.values.get(&folded[..]).or_else(by_number).copied().unwrap_or(self.others)
    }
}

/// A word without its case or a leading `#`.
pub(super) fn fold(word: &str) -> String {
    folded_characters(word.trim_ascii()).collect()
}

fn folded_characters(word: &str) -> impl Iterator<Item = char> {
    // Through upper case, so that both of Greek's small sigmas meet.
    word.strip_prefix('#')
        .unwrap_or(word)
        .chars()
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
}
