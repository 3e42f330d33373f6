//! A list of preferences, and the scores that it gives a row.

use std::cell::OnceCell;
use std::rc::Rc;
use std::str::FromStr;
use std::sync::Arc;

use bumpalo::Bump;

use super::preference::{Missing, Preference};
use crate::kernel::sls::domain::Domain;
use crate::model::{
    Cells, Column, Error, GroupAggregate, Number, Problem, Score, ScoreColumn, Shape, Spelling,
    TextCells, Type, Value,
};
use crate::query::expressions::evaluate::{Evaluator, describe_gap};
use crate::query::expressions::expression::{Expr, Operand};
use crate::query::expressions::field::Fields;
use crate::query::syntax::grammar::{QueryParts, parse_preferences};
use crate::query::syntax::parser::Parser;

/// A list of preferences, such as `price / size min, rating max step 0.5`.
///
/// ```
/// use skystream::Query;
///
/// let query: Query = "price min, stars max then size around 30".parse()?;
/// assert_eq!(query.fields().collect::<Vec<_>>(), ["price", "stars", "size"]);
/// let cheap = query.score(&["80", "4", "31"])?;
/// assert!(cheap.dominates(&query.score_numbers(&[80, 4, 25])?));
/// # Ok::<(), skystream::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Query {
    /// The fields that the query reads.
    pub(crate) fields: Fields,
    /// The distinct fields and expressions that the preferences rank.
    pub(crate) operands: Vec<Operand>,
    pub(crate) preferences: Vec<Preference>,
    /// For each preference: its expression and the words after it, as they were typed.
    pub(crate) texts: Vec<[String; 2]>,
    /// For each position in a score vector, the preference that fills it.
    pub(crate) layout: Vec<usize>,
    pub(crate) shape: Arc<Shape>,
    pub(crate) probability: Option<Operand>,
    /// The `--aggregate` by which groups are compared. It restricts the values that a row may have: see `refusal`.
    pub(crate) aggregate: Option<GroupAggregate>,
    /// Whether the job computes a hypervolume. An infinitely good value is then an error.
    pub(crate) is_measured: bool,
}

/// A row's scores under every preference: from [`Query::score`] or [`Query::score_numbers`], or
/// from an array or `Vec` of equally important [`Score`]s.
#[derive(Clone, Debug)]
pub struct Scores {
    pub(crate) vector: Vec<Score>,
    /// `None` for one score in each dimension.
    shape: Option<Arc<Shape>>,
    pub(crate) key: Box<[u8]>,
}

impl FromStr for Query {
    type Err = Error;

    fn from_str(text: &str) -> Result<Query, Error> {
        Query::parse(text, &mut Parser::default())
    }
}

impl Query {
    pub(crate) fn parse(text: &str, parser: &mut Parser) -> Result<Query, Error> {
        let (QueryParts { operands, preferences, texts }, dimensions) =
            parse_preferences(text, parser)?;
        let shape = Arc::new(Shape::new(dimensions.iter().map(Vec::len)));
        Ok(Query {
            fields: parser.fields.clone(),
            operands,
            preferences,
            texts,
            layout: dimensions.concat(),
            shape,
            probability: None,
            aggregate: None,
            is_measured: false,
        })
    }

    /// The expression of each preference that ranks numbers, and not words.
    pub(crate) fn numbers(&self) -> impl Iterator<Item = &Expr> {
        let numeric = self.preferences.iter().filter(|preference| !preference.is_list());
        numeric.map(|preference| &self.operands[preference.operand].expr)
    }

    /// The operand, the values and the scores of each preference. Computed values have only 64 bits of precision.
    pub(crate) fn score_columns(
        &self,
        rows: Evaluator,
    ) -> impl Iterator<Item = (&Operand, Rc<Column>, ScoreColumn)> {
        self.preferences.iter().map(move |preference| {
            let operand = &self.operands[preference.operand];
            let (values, scores) =
                preference.score_column(rows.column(&operand.expr, preference.wants()));
            (operand, values, scores)
        })
    }

    /// The rows of a preference's `values` that must be checked with `refusal`: all of them, or none.
    pub(crate) fn suspects(&self, values: &Column) -> std::ops::Range<usize> {
        let are_finite = |floats: &[f64]| floats.iter().fold(true, |all, it| all & it.is_finite());
        let is_finite = || values.as_floats().is_some_and(are_finite);
        let is_suspect = self.aggregate.is_some() || self.is_measured && !is_finite();
        0..if is_suspect { values.len() } else { 0 }
    }

    /// The reason why a hypervolume or a group's aggregate cannot use this value, if there is one.
    #[inline]
    pub(crate) fn refusal(
        &self,
        preference: &Preference,
        value: Value,
        missing: Missing,
    ) -> Option<Problem> {
        if self.is_measured
            && preference.is_unbounded()
            && value.float() == Some(-preference.sign() * f64::INFINITY)
        {
            return Some(Problem::Boundless);
        }
        match (self.aggregate?, value) {
            (_, Value::Missing) => (missing != Missing::Skip).then_some(Problem::MissingMember),
            (GroupAggregate::Sum, Value::Time(_)) => Some(Problem::NotSummable),
            (GroupAggregate::Sum, _) => {
                value.float().is_some_and(f64::is_infinite).then_some(Problem::NotSummable)
            }
            _ => None,
        }
    }

    /// The fields that the preferences read, each once, in order of appearance.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.name.as_str())
    }

    /// Scores a row, given the text of each of [`Self::fields`]. An empty or absent text is a
    /// missing value, which is worst.
    ///
    /// # Errors
    ///
    /// If a value is not of the kind that its preference needs.
    pub fn score(&self, values: &[impl AsRef<str>]) -> Result<Scores, Error> {
        let text = |field: usize| values.get(field).map_or("", AsRef::as_ref).as_bytes();
        self.score_row(&TextCells::of_row((0..self.fields.len()).map(text), Spelling::default()))
    }

    /// Scores a row, given a number for each of [`Self::fields`]. The scores are those that
    /// [`Self::score`] gives for the texts of the numbers. NaN or an absent number is a missing value.
    ///
    /// ```
    /// use skystream::{Number, Query};
    ///
    /// let query: Query = "price min step 0.1, stars max".parse()?;
    /// let dear = query.score_numbers(&[0.7, 4.0])?;
    /// let cheap = query.score_numbers(&[Number::from(0.69), Number::from(4)])?;
    /// assert!(cheap.dominates(&dear));
    /// # Ok::<(), skystream::Error>(())
    /// ```
    ///
    /// Two kinds of float count as their exact value, although Rust prints them rounded. One is an
    /// `f32`: `0.7_f32` is 0.699999988…, and lies below a step at 0.7. The other is a float beyond 2⁵³.
    ///
    /// # Errors
    ///
    /// If a number does not suit its preference, as 7 does not suit `stars max 1..5`.
    pub fn score_numbers(&self, values: &[impl Into<Number> + Copy]) -> Result<Scores, Error> {
        let cell = |&value| (Into::into(value), OnceCell::new());
        let cells = values.iter().map(cell).collect();
        self.score_row(&NumberCells { cells, spelling: Spelling::default() })
    }

    fn score_row(&self, cells: &dyn Cells) -> Result<Scores, Error> {
        let row = Evaluator { cells, rows: 1, has: &[], units: None };
        let (name, mut scores) = (|field: usize| &*self.fields[field].name, Vec::new());
        for (operand, values, column) in self.score_columns(row) {
            values.get(0).map_err(|why| Error::data(describe_gap(row, 0, operand, why, name)))?;
            scores.push(column.get(0));
        }
        let vector = self.layout.iter().map(|&preference| scores[preference]).collect();
        Ok(Scores { vector, shape: Some(self.shape.clone()), key: Box::default() })
    }

    /// Gives the `value` of a computed `operand` the type of its expression.
    ///
    /// A computed number can arrive as a text in two ways: `a + b in (1, 2)` ranks the sum as a text, and a checkpoint
    /// stores every value as a text.
    #[inline]
    pub(crate) fn typed<'a>(&self, operand: usize, value: Value<'a>) -> Value<'a> {
        let Value::Text(text) = value else { return value.rounded() };
        let ranks_words = |own: &Preference| own.operand == operand && own.wants().is_text();
        let is_words = !self.operands[operand].expr.kind().is_numeric()
            && self.preferences.iter().any(ranks_words);
        if is_words { value } else { Spelling::default().read(text, Type::Number).unwrap_or(value) }
    }

    /// The score vector of a row whose operands have the given `values`. `None` if one of them cannot be scored.
    pub(crate) fn score_values(&self, values: &[Value], spelling: &Spelling) -> Option<Vec<Score>> {
        let arena = Bump::new();
        let score = |&preference: &usize| {
            let preference = &self.preferences[preference];
            let (operand, wanted) = (&self.operands[preference.operand], preference.wants());
            let value = match values.get(preference.operand).copied().unwrap_or(Value::Missing) {
                typed if !wanted.is_text() && !matches!(typed, Value::Text(_)) => typed,
                other => operand.spelling(spelling).read(other.text_in(&arena), wanted).ok()?,
            };
            preference.score(value).ok()
        };
        self.layout.iter().map(score).collect()
    }

    /// The lattice of classes, if the preferences are equally important and have few classes. With `ranks_missing`,
    /// each preference other than a list gets one more class, for missing values.
    pub(crate) fn domain(&self, ranks_missing: bool) -> Option<Domain> {
        let classes = |preference: &Preference| {
            preference.classes()?.checked_add(u64::from(ranks_missing && !preference.is_list()))
        };
        let sizes: Vec<u64> = self.preferences.iter().map(classes).collect::<Option<_>>()?;
        if self.shape.is_plain() { Domain::new(&sizes) } else { None }
    }
}

/// One row of numbers. A number is printed only for an error, or if the query reads it as a text or a time.
struct NumberCells {
    cells: Vec<(Number, OnceCell<String>)>,
    spelling: Spelling,
}

impl Cells for NumberCells {
    fn column(&self, field: usize, wanted: Type) -> Column {
        match (self.cells.get(field), wanted) {
            (Some(&(number, _)), Type::Number | Type::Decimal) if !number.nearest.is_nan() => {
                Column::from_fn(1, wanted, |_| Ok(Value::Number(number)))
            }
            _ => self.spelling.column(1, field, wanted, |row| self.text(row, field)),
        }
    }

    fn text(&self, _row: usize, field: usize) -> &[u8] {
        let Some((number, text)) = self.cells.get(field) else { return &[] };
        let print = || match number.as_whole() {
            Some(whole) if whole != 0 => whole.to_string(),
            _ => number.nearest.to_string(),
        };
        text.get_or_init(print).as_bytes()
    }

    fn spelling(&self) -> &Spelling {
        &self.spelling
    }
}

impl Scores {
    /// Puts the row under a key, as `--by` does. Each key has a result of its own, and the
    /// operators spread the keys over the workers.
    pub fn by(self, key: impl AsRef<[u8]>) -> Scores {
        Scores { key: key.as_ref().into(), ..self }
    }

    /// Whether this row is at least as good as `other` in every preference, and better in one.
    /// Scores of queries with different forms, or under different keys, never dominate each other.
    pub fn dominates(&self, other: &Scores) -> bool {
        let shape = self.shape();
        self.key == other.key
            && shape == other.shape()
            && shape.dominates(&self.vector, &other.vector)
    }

    pub(crate) fn shape(&self) -> Arc<Shape> {
        self.shape.clone().unwrap_or_else(|| Arc::new(Shape::plain(self.vector.len())))
    }
}

impl From<Vec<Score>> for Scores {
    fn from(mut vector: Vec<Score>) -> Scores {
        if vector.is_empty() {
            // Without preferences all rows are equal.
            vector.push(Score::MISSING);
        }
        Scores { vector, shape: None, key: Box::default() }
    }
}

impl<const N: usize> From<[Score; N]> for Scores {
    fn from(vector: [Score; N]) -> Scores {
        vector.to_vec().into()
    }
}
