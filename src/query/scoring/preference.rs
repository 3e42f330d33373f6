//! One preference, and how it scores values.

use std::rc::Rc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::model::{
    COMPUTED, Class, Column, Decimal, Number, Problem, Score, ScoreColumn, Type, Value, Values,
    elements, parse_number,
};

/// An operand, and which of its values are better.
#[derive(Clone, Debug, PartialEq)]
pub struct Preference {
    /// The position of its field or expression among the query's.
    pub operand: usize,
    pub(in crate::query) order: Order,
    pub(in crate::query) highest: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::query) enum Order {
    Value,
    Range { low: i128, high: i128 },
    Buckets(Vec<Score>),
    Step(Decimal),
    Near { low: Decimal, high: Decimal },
    Listed(Ranking),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::query) struct Ranking {
    /// The class of each listed value, by its spelling after `fold`. Class 0 is best.
    pub values: HashMap<Vec<u8>, u64>,
    /// The class of each listed value that is a number, by its score, so that `1.0` finds a listed `1`.
    pub numbers: HashMap<Score, u64>,
    pub others: u64,
    pub classes: u64,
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

    /// Whether the preference is a bare `min` or `max`, without a range, buckets or a step.
    pub fn is_plain(&self) -> bool {
        self.order == Order::Value
    }

    /// Whether an extreme value ranks best, however extreme it is. False for a range, a target and a list.
    pub fn is_unbounded(&self) -> bool {
        matches!(self.order, Order::Value | Order::Buckets(_) | Order::Step(_))
    }

    /// Whether several values may rank the same.
    pub fn has_classes(&self) -> bool {
        matches!(self.order, Order::Buckets(_) | Order::Step(_) | Order::Listed(_))
    }

    /// Whether the preference is a list, `in (…)`. A row without a value then ranks as `others`, and not as missing.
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
            if class == ranking.others {
                words.push("others".into());
            }
            words.join("|")
        };
        Some((0..ranking.classes).map(name).collect())
    }

    /// Whether higher values are better.
    pub fn prefers_higher(&self) -> bool {
        self.highest
    }

    /// The factor that turns a value into a cost, where lower is better: -1 for `max`, and otherwise 1.
    pub fn sign(&self) -> f64 {
        if self.highest { -1.0 } else { 1.0 }
    }

    /// The ends of the interval that `around` or `between` aims at.
    pub fn target(&self) -> Option<(f64, f64)> {
        let Order::Near { low, high } = self.order else { return None };
        Some((low.to_f64(), high.to_f64()))
    }

    /// A `score` as a float, where lower is better: the value (negated for `max`), the distance from the target, or
    /// the class. `None` for a missing value.
    pub fn position(&self, score: Score) -> Option<f64> {
        match self.order {
            _ if score == Score::MISSING || score == self.missing() => None,
            Order::Near { .. } => Some(Decimal::from_distance(score)),
            _ => Some(score.coarse()),
        }
    }

    /// As `position`, but exact and in the field's own units. Only for a preference for which `has_classes` is
    /// false.
    pub fn cost(&self, score: Score) -> Option<Number> {
        let position = self.position(score)?;
        Some(match self.order {
            Order::Value => score.number(),
            Order::Range { low, high } => {
                Number::whole(position as i128 + if self.highest { -high } else { low })
            }
            _ => position.into(),
        })
    }

    /// The score of a missing value. Where there are classes, it is the class after the last.
    fn missing(&self) -> Score {
        self.classes().map_or(Score::MISSING, Score::lowest)
    }

    /// The type as which the preference reads its operand.
    pub fn wants(&self) -> Type {
        match self.order {
            Order::Value | Order::Buckets(_) => Type::Number,
            Order::Range { .. } | Order::Step(_) | Order::Near { .. } => Type::Decimal,
            Order::Listed(_) => Type::Verbatim,
        }
    }

    /// Scores a column of the type that the preference [`wants`](Self::wants). Returns the column too, with each
    /// value that cannot be scored marked as unreadable.
    pub fn score_column(&self, mut column: Column) -> (Rc<Column>, ScoreColumn) {
        let Order::Near { low, high } = self.order else {
            let scores = self.score_each(&mut column);
            return (Rc::new(column), scores);
        };
        for row in Vec::from_iter(column.times()) {
            column.set(row, Err((COMPUTED, Problem::TimeForNumber)));
        }
        let values = Rc::new(column);
        (values.clone(), ScoreColumn::Distances(values, [low, high]))
    }

    fn score_each(&self, column: &mut Column) -> ScoreColumn {
        if let (Order::Value, Some(floats)) = (&self.order, column.as_floats()) {
            let sign = self.sign();
            let mut floats: Vec<f64> = floats.iter().map(|float| sign * float).collect();
            column.gaps().for_each(|row| floats[row] = f64::NAN);
            return ScoreColumn::Floats(floats);
        }
        let missing_class = self.classes().and_then(|classes| Class::try_from(classes).ok());
        let rows = column.len();
        let (mut scores, others) = match (&self.order, &column.values, missing_class) {
            (&Order::Range { low, high }, Values::Integers(integers), Some(count))
                if low > i64::MIN.into() && high < i64::MAX.into() =>
            {
                let (best, sign) = if self.highest { (high as i64, -1) } else { (low as i64, 1) };
                // A value out of range gets the class of missing values here. The loop below then scores it again,
                // to report the error.
                let offset = |value: &i64| value.wrapping_sub(best).wrapping_mul(sign) as u64;
                let class = |value| offset(value).min(count.into()) as Class;
                let classes = Vec::from_iter(integers.iter().map(class));
                let suspects = if classes.contains(&count) { 0..rows } else { 0..0 };
                let outliers = suspects.filter(|&row| classes[row] == count);
                let others = Vec::from_iter(outliers.chain(column.gaps()));
                (ScoreColumn::Classes(classes), others)
            }
            (.., Some(_)) => (ScoreColumn::Classes(vec![0; rows]), (0..rows).collect()),
            _ => (ScoreColumn::Exact(vec![Score::MISSING; rows]), (0..rows).collect()),
        };
        for row in others {
            match (self.score(column.get(row).unwrap_or(Value::Missing)), &mut scores) {
                (Err(problem), _) => column.set(row, Err((COMPUTED, problem))),
                (Ok(score), ScoreColumn::Classes(all)) => all[row] = score.coarse() as Class,
                (Ok(score), ScoreColumn::Exact(all)) => all[row] = score,
                _ => {}
            }
        }
        scores
    }

    /// Scores one value. Where there are classes, the score is the class.
    pub fn score(&self, value: Value) -> Result<Score, Problem> {
        let number = || value.number().unwrap_or(f64::NAN.into());
        let exact = || value.decimal();
        Ok(match (&self.order, value) {
            (Order::Listed(ranking), _) => {
                let classes = elements(value.text()).map(|word| ranking.class(word));
                Score::lowest(classes.min().unwrap_or(ranking.others))
            }
            (_, Value::Missing) => self.missing(),
            (Order::Value, _) => self.directed(number()),
            (_, Value::Time(_)) => return Err(Problem::TimeForNumber),
            (&Order::Range { low, high }, _) => {
                let whole =
                    exact().and_then(Decimal::whole).filter(|whole| (low..=high).contains(whole));
                let whole = whole.ok_or(Problem::OutOfRange(low, high))?;
                Score::lowest(Number::whole(if self.highest { high - whole } else { whole - low }))
            }
            (Order::Buckets(bounds), _) => {
                let class = bounds.partition_point(|&bound| bound <= Score::lowest(number()));
                Score::lowest(if self.highest { bounds.len() - class } else { class })
            }
            (Order::Step(step), _) => {
                let huge = || (number().nearest / step.to_f64()).floor().into();
                let class = exact().and_then(|value| value.floor_div(*step));
                self.directed(class.map_or_else(huge, Number::whole))
            }
            (&Order::Near { low, high }, _) => value.distance(&[low, high]),
        })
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

/// A word in lower case, without surrounding spaces or a leading `#`.
pub(in crate::query) fn fold(word: &str) -> String {
    folded_characters(word.trim_ascii()).collect()
}

fn folded_characters(word: &str) -> impl Iterator<Item = char> {
    // Go through upper case, so that Greek's two lower-case sigmas compare equal.
    let characters = word.strip_prefix('#').unwrap_or(word).chars();
    characters.flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// What to do with a row that lacks a preference's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Missing {
    /// Rank the value below all others.
    #[default]
    Worst,
    /// Leave the row out.
    Skip,
    /// Treat the row as a bad one.
    Error,
}
