//! `--where`: conditions with SQL's three truth values.

use super::field::{Field, Fields};
use super::scanner::Scanner;
use crate::model::{
    Cells, Column, Error, LIST_MARK, Score, Tick, TimeSpelling, Type, Unreadable, Value, Values,
    elements, parse_number,
};

/// A test of a row.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition(Test);

#[derive(Clone, Debug, PartialEq)]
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
        accepts: Accepts,
        operand: Operand,
    },
}

#[derive(Clone, Debug, PartialEq)]
enum Operand {
    Number(Score),
    /// Text, and the time that it spells, if any.
    Text(String, Option<Tick>),
    Field(usize),
}

/// Whether a comparison holds of a lesser, an equal and a greater value.
type Accepts = [bool; 3];

const EQUAL: Accepts = [false, true, false];
const UNEQUAL: Accepts = [true, false, true];

const OPERATORS: [(&str, Accepts); 8] = [
    ("<=", [true, true, false]),
    (">=", [false, true, true]),
    ("!=", UNEQUAL),
    ("<>", UNEQUAL),
    ("==", EQUAL),
    ("=", EQUAL),
    ("<", [true, false, false]),
    (">", [false, false, true]),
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

    /// For each of a batch's `rows`, whether it passes. Unknown is missing.
    pub fn evaluate(&self, cells: &dyn Cells, rows: usize) -> Column {
        self.0.evaluate(cells, rows)
    }
}

impl Test {
    fn evaluate(&self, cells: &dyn Cells, rows: usize) -> Column {
        match self {
            Test::Join { settled_by, parts } => {
                let parts: Vec<Column> =
                    parts.iter().map(|part| part.evaluate(cells, rows)).collect();
                truths(rows, |row| settle(*settled_by, parts.iter().map(|part| truth(part, row))))
            }
            Test::Not(inner) => {
                let inner = inner.evaluate(cells, rows);
                truths(rows, |row| Ok(truth(&inner, row)?.map(|truth| !truth)))
            }
            Test::IsMissing(field) => {
                let texts = cells.column(*field, Type::Text);
                truths(rows, |row| Ok(Some(matches!(texts.get(row), Ok(Value::Missing)))))
            }
            Test::Compare { field, accepts, operand } => operand.compare(cells, *field, *accepts),
        }
    }

    fn compares_with(&self, field: usize) -> bool {
        match self {
            Test::Join { parts, .. } => parts.iter().any(|part| part.compares_with(field)),
            Test::Not(inner) => inner.compares_with(field),
            test => {
                matches!(test, Test::Compare { operand: Operand::Field(other), .. } if *other == field)
            }
        }
    }
}

impl Operand {
    /// Compares each value of `field` with the operand.
    fn compare(&self, cells: &dyn Cells, field: usize, accepts: Accepts) -> Column {
        let (wanted, others) = match self {
            Operand::Number(_) => (Type::Number, None),
            Operand::Text(_, time) => (if time.is_some() { Type::Time } else { Type::Text }, None),
            Operand::Field(other) => (Type::Number, Some(cells.column(*other, Type::Number))),
        };
        let score = |value: Value| value.number().map(Score::lowest);
        let compare = |row, text: &[u8], value: Result<Value, Unreadable>| {
            let order = match (self, value, others.as_ref().map(|others| others.get(row))) {
                (_, Ok(Value::Missing), _) | (.., Some(Ok(Value::Missing))) => return Ok(None),
                (_, Ok(value), Some(Ok(other))) => score(value).cmp(&score(other)),
                (Operand::Field(other), ..) => {
                    text.trim_ascii().cmp(cells.text(row, *other).trim_ascii())
                }
                (Operand::Number(number), ..) => score(value?).cmp(&Some(*number)),
                (Operand::Text(_, Some(time)), Ok(Value::Time(tick)), _) => tick.cmp(time),
                (Operand::Text(word, _), ..) => value?.text().cmp(word.as_bytes()),
            };
            Ok(Some(accepts[(order as i8 + 1) as usize]))
        };
        let column = cells.column(field, wanted);
        truths(column.len(), |row| match cells.text(row, field) {
            // A list passes `!=` when all its elements do, and any other test when one does.
            list @ [LIST_MARK, ..] => {
                let read = |text| cells.spelling().read(text, wanted).map_err(|why| (field, why));
                settle(
                    accepts != UNEQUAL,
                    elements(list).map(|text| compare(row, text, read(text))),
                )
            }
            text => compare(row, text, column.get(row)),
        })
    }
}

/// `None` is unknown.
type Truth = Result<Option<bool>, Unreadable>;

fn truth(column: &Column, row: usize) -> Truth {
    column.get(row).map(|value| if let Value::Boolean(truth) = value { Some(truth) } else { None })
}

fn truths(rows: usize, truth: impl Fn(usize) -> Truth) -> Column {
    let mut column = Column::new(Values::Booleans(vec![false; rows]));
    for row in 0..rows {
        column.set(row, truth(row).map(|truth| truth.map_or(Value::Missing, Value::Boolean)));
    }
    column
}

fn settle(settled_by: bool, truths: impl Iterator<Item = Truth>) -> Truth {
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
                Ok(Test::Compare { field, accepts: EQUAL, operand: self.operand(scanner)? })
            })?;
            scanner.expect(")")?;
            return Ok(negated_if(negated, Test::Join { settled_by: true, parts }));
        }
        match OPERATORS.iter().find(|(symbol, _)| !negated && scanner.symbol(symbol)) {
            Some(&(_, accepts)) => {
                let (start, mut operand) = (scanner.start(), self.operand(scanner)?);
                // As text, 99 would come after '100', and April before '20.03.2024'.
                if let (Operand::Text(text, None), true) = (&operand, accepts[0] != accepts[2]) {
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
