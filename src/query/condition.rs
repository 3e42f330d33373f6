//! `--where`: conditions with SQL's three truth values.

use std::cmp::Ordering;

use super::field::{Field, Fields};
use super::scanner::Scanner;
use crate::model::{
    Error, Problem, Score, Spelling, Tick, TimeSpelling, Value, elements, parse_number,
};

/// A test of a row.
#[derive(Clone, Debug)]
pub struct Condition(Test);

#[derive(Clone, Debug)]
enum Test {
    /// `and` is settled by a false part, `or` by a true one.
    Join {
        settled_by: bool,
        parts: Vec<Test>,
    },
    Not(Box<Test>),
    IsMissing(usize),
    Compare {
        field: usize,
        accepts: fn(Ordering) -> bool,
        operand: Operand,
    },
}

#[derive(Clone, Debug)]
enum Operand {
    Number(Score),
    /// Text, and the time that it spells, if any.
    Text(String, Option<Tick>),
    Field(usize),
}

/// The field that could not be read, and why.
type Unreadable = (usize, Problem);

type Operator = (&'static str, fn(Ordering) -> bool);

const OPERATORS: [Operator; 8] = [
    ("<=", Ordering::is_le),
    (">=", Ordering::is_ge),
    ("!=", Ordering::is_ne),
    ("<>", Ordering::is_ne),
    ("==", Ordering::is_eq),
    ("=", Ordering::is_eq),
    ("<", Ordering::is_lt),
    (">", Ordering::is_gt),
];

impl Condition {
    /// Parses a condition, adding the fields that it reads to `fields`.
    pub fn parse(
        text: &str,
        fields: &mut Fields,
        times: &TimeSpelling,
    ) -> Result<Condition, Error> {
        let mut scanner = Scanner::bounded("--where condition", text)?;
        let test = Parser { fields, times }.join(&mut scanner, true)?;
        if scanner.at_end() {
            Ok(Condition(test))
        } else {
            Err(scanner.unexpected("expected `and`, `or` or the end"))
        }
    }

    /// Whether `field` stands to the right of an operator, where it may have been meant as text.
    pub fn compares_with(&self, field: usize) -> bool {
        self.0.compares_with(field)
    }

    /// Whether the row whose cells `cell` gives passes.
    pub fn passes<'a>(
        &self,
        cell: &impl Fn(usize) -> &'a [u8],
        spelling: &Spelling,
    ) -> Result<bool, Unreadable> {
        Ok(self.0.truth(cell, spelling)? == Some(true))
    }
}

impl Test {
    fn compares_with(&self, field: usize) -> bool {
        match self {
            Test::Join { parts, .. } => parts.iter().any(|part| part.compares_with(field)),
            Test::Not(inner) => inner.compares_with(field),
            test => {
                matches!(test, Test::Compare { operand: Operand::Field(other), .. } if *other == field)
            }
        }
    }

    /// `None` is unknown.
    fn truth<'a>(
        &self,
        cell: &impl Fn(usize) -> &'a [u8],
        spelling: &Spelling,
    ) -> Result<Option<bool>, Unreadable> {
        match self {
            Test::Join { settled_by, parts } => {
                settle(*settled_by, parts.iter().map(|part| part.truth(cell, spelling)))
            }
            Test::Not(inner) => Ok(inner.truth(cell, spelling)?.map(|truth| !truth)),
            Test::IsMissing(field) => Ok(Some(spelling.is_missing(cell(*field)))),
            Test::Compare { field, accepts, operand } => {
                let compare = |text| {
                    operand.compare(text, cell, spelling).map_err(|problem| (*field, problem))
                };
                // A list passes `!=` when all its elements do, and any other test when one does.
                let is_unequal = accepts(Ordering::Less) && accepts(Ordering::Greater);
                settle(
                    !is_unequal,
                    elements(cell(*field)).map(|text| Ok(compare(text)?.map(accepts))),
                )
            }
        }
    }
}

fn settle(
    settled_by: bool,
    truths: impl Iterator<Item = Result<Option<bool>, Unreadable>>,
) -> Result<Option<bool>, Unreadable> {
    let mut outcome = Some(!settled_by);
    for truth in truths {
        match truth? {
            Some(truth) if truth == settled_by => return Ok(Some(truth)),
            Some(_) => {}
            None => outcome = None,
        }
    }
    Ok(outcome)
}

impl Operand {
    /// How `text` compares with the operand, unless either is missing.
    fn compare<'a>(
        &self,
        text: &[u8],
        cell: &impl Fn(usize) -> &'a [u8],
        spelling: &Spelling,
    ) -> Result<Option<Ordering>, Problem> {
        if spelling.is_missing(text) {
            return Ok(None);
        }
        let score = |text| {
            spelling.value(text).map(|value| match value {
                Value::Number(number) | Value::Time(number) => Some(Score::lowest(number)),
                Value::Missing => None,
            })
        };
        Ok(match self {
            Operand::Number(number) => score(text)?.map(|value| value.cmp(number)),
            Operand::Text(_, Some(time)) => {
                Some(spelling.time.parse(text).ok_or(Problem::NotTime)?.cmp(time))
            }
            Operand::Text(word, None) => Some(text.trim_ascii().cmp(word.as_bytes())),
            Operand::Field(other) => match (score(text), score(cell(*other))) {
                (_, Ok(None)) | (Ok(None), _) => None,
                (Ok(Some(value)), Ok(Some(other))) => Some(value.cmp(&other)),
                _ => Some(text.trim_ascii().cmp(cell(*other).trim_ascii())),
            },
        })
    }
}

struct Parser<'a> {
    fields: &'a mut Fields,
    times: &'a TimeSpelling,
}

impl Parser<'_> {
    /// Parts joined by `or`, or by `and`, which binds tighter.
    fn join(&mut self, scanner: &mut Scanner, or: bool) -> Result<Test, Error> {
        let mut parts = Vec::new();
        while parts.is_empty() || scanner.keyword(if or { "or" } else { "and" }) {
            parts.push(if or { self.join(scanner, false)? } else { self.test(scanner)? });
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Test::Join { settled_by: or, parts } })
    }

    fn test(&mut self, scanner: &mut Scanner) -> Result<Test, Error> {
        let negated_if = |negated, test| if negated { Test::Not(Box::new(test)) } else { test };
        if scanner.keyword("not") {
            return Ok(negated_if(true, scanner.nested(|scanner| self.test(scanner))?));
        }
        if scanner.symbol("(") {
            let test = scanner.nested(|scanner| self.join(scanner, true))?;
            return scanner.expect(")").map(|()| test);
        }
        let field = self.fields.intern(Field::parse(scanner)?);
        if scanner.keyword("is") {
            let negated = scanner.keyword("not");
            if !scanner.keyword("missing") && !scanner.keyword("null") {
                return Err(scanner.unexpected("expected `missing`"));
            }
            return Ok(negated_if(negated, Test::IsMissing(field)));
        }
        let negated = scanner.keyword("not");
        if scanner.keyword("in") {
            scanner.expect("(")?;
            let parts = scanner.list(",", |scanner| {
                Ok(Test::Compare {
                    field,
                    accepts: Ordering::is_eq,
                    operand: self.operand(scanner)?,
                })
            })?;
            scanner.expect(")")?;
            return Ok(negated_if(negated, Test::Join { settled_by: true, parts }));
        }
        match OPERATORS.iter().find(|(symbol, _)| !negated && scanner.symbol(symbol)) {
            Some(&(_, accepts)) => {
                let (start, mut operand) = (scanner.start(), self.operand(scanner)?);
                // As text, 99 would come after '100', and April before '20.03.2024'.
                if let (Operand::Text(text, None), true) =
                    (&operand, accepts(Ordering::Less) != accepts(Ordering::Greater))
                {
                    let digits: Vec<usize> =
                        text.split(['.', '/', '-', ' ']).map(str::len).take(3).collect();
                    if matches!(digits[..], [1..=2, 1..=2, 4])
                        && text.starts_with(|first: char| first.is_ascii_digit())
                    {
                        return Err(scanner.since(
                            start,
                            "write this date as 'YYYY-MM-DD', or describe it with --time-format",
                        ));
                    }
                    operand = parse_number(text.as_bytes())
                        .map_or(operand, |number| Operand::Number(Score::lowest(number)));
                }
                Ok(Test::Compare { field, accepts, operand })
            }
            None if negated => Err(scanner.unexpected("expected `in`")),
            None => Err(scanner.unexpected("expected = != < <= > >=, `in` or `is missing`")),
        }
    }

    fn operand(&mut self, scanner: &mut Scanner) -> Result<Operand, Error> {
        let start = scanner.start();
        if let Some(text) = scanner.quoted('\'')? {
            // Digits in quotes are text, though they might pass for a compact date.
            let time = self
                .times
                .written(text.as_bytes())
                .filter(|_| parse_number(text.as_bytes()).is_none());
            return Ok(Operand::Text(text, time));
        }
        if let Some(number) =
            scanner.try_number().and_then(|(_, text)| parse_number(text.as_bytes()))
        {
            return Ok(Operand::Number(Score::lowest(number)));
        }
        if let Some(truth) = ["false", "true"].iter().position(|word| scanner.keyword(word)) {
            return Ok(Operand::Number(Score::lowest(truth)));
        }
        if scanner.keyword("null") {
            return Err(scanner.since(start, "nothing compares with null; write `is missing`"));
        }
        let field = Field::parse(scanner).map_err(|_| {
            scanner.unexpected("expected a number, text in single quotes or a field")
        })?;
        Ok(Operand::Field(self.fields.intern(field)))
    }
}
