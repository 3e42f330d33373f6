//! Evaluates expressions, a column at a time.
//!
//! A value that cannot be read does not fail the evaluation. It becomes a gap in its column, and is an error only if
//! the row's result depends on it. So `kind = 'a' and x > 3` accepts any text in `x` in the rows of other kinds.

use std::cell::LazyCell;
use std::rc::Rc;

use super::arithmetic::calculate;
use super::compare::{LEAST_EPOCH, Side, compare, is_time_of_day, settle, truth, truths};
use super::expression::{Accepts, Expr, Kind, Operand};
use super::function::Function;
use super::lists::reduce;
use super::units::UnitLog;
use crate::model::{
    Batch, COMPUTED, Cells, Column, Holds, LIST_MARK, Number, Problem, Scale, Span, Spelling, Type,
    Unreadable, Value, Values, display, elements, fold, parse_number,
};

/// Evaluates expressions over the first `rows` rows of `cells`.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub cells: &'a dyn Cells,
    pub rows: usize,
    /// For each field, whether the input has it.
    pub has: &'a [bool],
    /// If set, records the units of each field that is read as numbers.
    pub units: Option<&'a UnitLog>,
}

impl<'a> Evaluator<'a> {
    pub fn of(batch: &'a Batch) -> Evaluator<'a> {
        let (rows, has) = (batch.counts.rows as usize, &batch.counts.present);
        Evaluator { cells: &*batch.cells, rows, has, units: None }
    }

    /// The values of `expr`, as the type `wanted`.
    pub fn column(self, expr: &Expr, wanted: Type) -> Column {
        let (expr, rows) = (&*expr.resolved(self.has), self.rows);
        match expr {
            Expr::Field(field) => {
                let column = self.cells.column(*field, wanted);
                if let (Some(units), Type::Number | Type::Decimal) = (self.units, wanted) {
                    units.note(*field, &column);
                }
                column
            }
            _ if wanted.is_text() && expr.kind().is_numeric() => {
                let numbers = self.column(expr, Type::Number);
                Column::from_fn(rows, wanted, |row| numbers.get(row))
            }
            Expr::Number(Number { nearest, remainder: 0 }) => {
                Column::new(Values::Floats(vec![*nearest; rows]))
            }
            Expr::Number(number) => Column::new(Values::Mixed(vec![Value::Number(*number); rows])),
            Expr::Boolean(truth) => Column::new(Values::Booleans(vec![*truth; rows])),
            Expr::Text(_, Some(tick)) if !wanted.is_text() => {
                Column::new(Values::Times(vec![*tick; rows]))
            }
            Expr::Text(text, _) => {
                let quantity = (!wanted.is_text()).then(|| self.literal(text, None)).flatten();
                quantity.unwrap_or_else(|| {
                    let spans = vec![Span::new(0, text.len()); rows];
                    Column::new(Values::Texts(Rc::new(text.clone().into()), spans))
                })
            }
            Expr::Pattern(_) => Column::from_fn(rows, wanted, |_| Ok(Value::Missing)),
            Expr::Call(Function::Concat | Function::SplitPart | Function::Extract, _)
                if !wanted.is_text() =>
            {
                let (texts, spelling) = (self.column(expr, Type::Text), self.cells.spelling());
                let mut values = spelling.column(rows, COMPUTED, wanted, |row| texts.text(row));
                texts.gaps().for_each(|row| values.set(row, texts.get(row)));
                values
            }
            Expr::Call(function, parts) => self.call(*function, parts, wanted),
            Expr::Compare(accepts, parts) => self.comparisons(*accepts, parts),
            Expr::Join(settled_by, parts) => {
                join(*settled_by, parts.iter().map(|part| self.column(part, Type::Number)))
            }
            Expr::Not(inner) => {
                let inner = self.column(inner, Type::Number);
                truths(rows, |row| Ok(truth(&inner, row)?.map(|truth| !truth)))
            }
            Expr::IsMissing(inner) | Expr::Either(_, inner) => {
                let inner = self.column(inner, presence(inner));
                truths(rows, |row| Ok(Some(matches!(inner.get(row)?, Value::Missing))))
            }
        }
    }

    fn call(self, function: Function, parts: &[Expr], wanted: Type) -> Column {
        let all = |wanted| Vec::from_iter(parts.iter().map(|part| self.column(part, wanted)));
        let number = |at: usize| self.column(&parts[at], Type::Number);
        let text = |at: usize| self.column(&parts[at], Type::Text);
        match function {
            Function::If => {
                // Do not record the units that the branches read: an `if` may be there to convert between mixed
                // units.
                let branch = |at: usize| self.unlogged().column(&parts[at], narrowed(wanted));
                let (condition, branches) = (number(0), [1, 2].map(branch));
                Column::from_fn(self.rows, wanted, |row| {
                    branches[usize::from(truth(&condition, row)? != Some(true))].get(row)
                })
            }
            Function::Coalesce => {
                let parts = all(if wanted.is_text() { Type::Presence } else { narrowed(wanted) });
                Column::from_fn(self.rows, wanted, |row| {
                    let mut values = parts.iter().map(|part| part.get(row));
                    let first = values.find(|value| !matches!(value, Ok(Value::Missing)));
                    first.unwrap_or(Ok(Value::Missing))
                })
            }
            Function::Lower => map_pieces(self.rows, &text(0), |piece, out| {
                out.extend_from_slice(String::from_utf8_lossy(piece).to_lowercase().as_bytes())
            }),
            Function::Fold => map_pieces(self.rows, &text(0), fold),
            Function::Length => self.length(&parts[0], &text(0)),
            Function::Contains => self.contains(&parts[0], &text(0), &text(1)),
            Function::WithUnit => {
                let (numbers, units) = (number(0), self.column(&parts[1], Type::Presence));
                Column::from_fn(self.rows, Type::Number, |row| {
                    let pair = (numbers.get(row)?.number(), units.get(row)?);
                    let (Some(number), Value::Text(unit)) = pair else { return Ok(Value::Missing) };
                    let scale = Scale::of(unit).ok_or((parts[1].origin(), Problem::NotUnit))?;
                    Ok(Value::Number(scale.apply(number)))
                })
            }
            Function::OfList(reduction) => {
                let field = parts[0].resolved(self.has).origin();
                reduce(reduction, &text(0), field, &self.cells.spelling().of_field(field))
            }
            Function::Concat => concat(self.rows, &all(Type::Text)),
            Function::SplitPart => split_part(self.rows, &text(0), &text(1), &number(2)),
            Function::Extract => extract(self.rows, &text(0), &parts[1]),
            Function::Merit(merit) => self.cells.column(merit.field(), Type::Number),
            Function::IfTrue => {
                let condition = number(0);
                truths(self.rows, |row| Ok(truth(&condition, row)?.filter(|&truth| truth)))
            }
            _ => calculate(function, &all(Type::Number)),
        }
    }

    /// Evaluates a `--where`. Once a row fails one part of an `and`, its units in the later parts are not recorded.
    pub fn condition(self, condition: &Expr) -> Column {
        let (Expr::Join(false, parts), Some(units)) = (condition, self.units) else {
            return self.column(condition, Type::Number);
        };
        let part = |part| {
            let passes = self.column(part, Type::Number);
            units.exclude(self.rows, |row| truth(&passes, row) == Ok(Some(false)));
            passes
        };
        join(false, parts.iter().map(part))
    }

    fn unlogged(self) -> Self {
        Evaluator { units: None, ..self }
    }

    /// If `text` spells a quantity, such as `10ms`: a column with that value in each row. `field` is the field that
    /// it is compared with, which decides what a letter such as `m` means.
    fn literal(self, text: &str, field: Option<usize>) -> Option<Column> {
        let spelling = field.map(|field| self.cells.spelling().of_field(field));
        let (value, affix) = spelling.unwrap_or_default().literal(text)?;
        let mut column =
            Column::from_fn(self.rows, Type::Number, |_| Ok(Value::Number(value.to_number())));
        column.set_unit(0..self.rows, &affix.unit);
        Some(column)
    }

    fn comparisons(self, accepts: Accepts, parts: &[Expr]) -> Column {
        let left = &*parts[0].resolved(self.has);
        // The left side is evaluated at most once for each type, however long the list after `in` is.
        let read = |rows: Self, wanted| LazyCell::new(move || rows.compared(left, wanted));
        let (numbers, unlogged) = (read(self, Type::Number), read(self.unlogged(), Type::Number));
        let (times, texts) = (read(self, Type::Time), read(self, Type::Text));
        let comparison = |right: &Expr| {
            let right = &*right.resolved(self.has);
            let (wanted, or_as_text) = self.compared_as(accepts, [left, right]);
            let rows = if or_as_text { self.unlogged() } else { self };
            let literal = |side: &Expr, other: &Expr| match side {
                Expr::Text(text, None) if wanted == Type::Number => {
                    self.literal(text, other.field())
                }
                _ => None,
            };
            let own = literal(left, right);
            let values = own.as_ref().unwrap_or_else(|| match wanted {
                Type::Number if or_as_text => &unlogged,
                Type::Number => &numbers,
                Type::Time => &times,
                _ => &texts,
            });
            let needs_texts = or_as_text
                || wanted == Type::Text
                || left.kind() == Kind::Any && values.gaps().next().is_some();
            let others = literal(right, left).unwrap_or_else(|| rows.compared(right, wanted));
            let other_texts = or_as_text.then(|| self.column(right, Type::Text));
            let sides = [
                self.side(left, values, needs_texts.then(|| &*texts)),
                self.side(right, &others, other_texts.as_ref()),
            ];
            compare(accepts, sides, wanted, or_as_text, self.cells.spelling())
        };
        join(true, parts[1..].iter().map(comparison))
    }

    /// Evaluates one side of a comparison. When comparing times, a small number such as the day number 20500 is an
    /// error instead of seconds since 1970.
    fn compared(self, expr: &Expr, wanted: Type) -> Column {
        let mut column = self.column(expr, wanted);
        if let (&Expr::Field(field), Type::Time) = (expr, wanted)
            && self.cells.spelling().time.guesses_numbers()
        {
            for row in 0..self.rows {
                let is_early =
                    |time: Value| time.float().is_some_and(|seconds| seconds.abs() < LEAST_EPOCH);
                let number = || parse_number(self.cells.text(row, field).trim_ascii());
                if column.get(row).is_ok_and(is_early)
                    && number().is_some()
                    && self.holds(expr) != Holds::DigitDates
                {
                    column.set(row, Err((field, Problem::NumberAgainstTime)));
                }
            }
        }
        column
    }

    fn side<'c>(self, expr: &Expr, values: &'c Column, texts: Option<&'c Column>) -> Side<'c> {
        Side { values, texts, field: expr.origin(), holds: self.holds(expr) }
    }

    /// What the start of the input has shown `expr` to hold, if it is a field.
    pub fn holds(self, expr: &Expr) -> Holds {
        expr.field().map_or(Holds::Unknown, |field| self.cells.spelling().of_field(field).holds)
    }

    /// The type as which to read both sides, and whether they fall back to comparing as texts.
    fn compared_as(self, accepts: Accepts, sides: [&Expr; 2]) -> (Type, bool) {
        let (kinds, is_equality) = (sides.map(Expr::kind), accepts[0] == accepts[2]);
        let text = sides.into_iter().find_map(|side| {
            if let Expr::Text(text, time) = side { Some((text, time)) } else { None }
        });
        match text {
            _ if kinds.iter().any(|kind| kind.is_numeric()) => (Type::Number, false),
            _ if kinds == [Kind::Any; 2] => (Type::Number, true),
            _ if !kinds.contains(&Kind::Any) => (Type::Text, false),
            Some((text, Some(_))) => (
                Type::Time,
                is_equality && self.cells.spelling().time.standard(text.as_bytes()).is_none(),
            ),
            Some((text, None)) if !is_plain_text(text) => {
                (Type::Number, is_equality || is_time_of_day(text))
            }
            _ => (Type::Text, false),
        }
    }

    /// The number of elements or characters in each of the `texts` of `subject`.
    fn length(self, subject: &Expr, texts: &Column) -> Column {
        Column::from_fn(self.rows, Type::Number, |row| {
            let length = match texts.get(row)? {
                Value::Text(list @ [LIST_MARK, ..]) => Some(elements(list).count()),
                Value::Text(text) => Some(String::from_utf8_lossy(text).chars().count()),
                _ => self.is_empty_list(subject, row).then_some(0),
            };
            Ok(length.map_or(Value::Missing, |length| Value::Number(length.into())))
        })
    }

    fn contains(self, subject: &Expr, texts: &Column, parts: &Column) -> Column {
        truths(self.rows, |row| {
            let (text, Value::Text(part)) = (texts.get(row)?, parts.get(row)?) else {
                return Ok(None);
            };
            Ok(match text {
                Value::Text(list @ [LIST_MARK, ..]) => {
                    Some(elements(list).any(|element| element.trim_ascii() == part))
                }
                Value::Text(text) => Some(memchr::memmem::find(text, part).is_some()),
                _ => self.is_empty_list(subject, row).then_some(false),
            })
        })
    }

    /// An empty list is missing, but has a length, and contains nothing.
    fn is_empty_list(self, expr: &Expr, row: usize) -> bool {
        match expr {
            Expr::Field(field) => self.cells.is_empty_list(row, *field),
            Expr::Call(Function::Lower | Function::Fold, parts) => {
                self.is_empty_list(&parts[0], row)
            }
            _ => false,
        }
    }
}

/// Applies `write` to each text, or to each element of a list.
fn map_pieces(rows: usize, texts: &Column, write: impl Fn(&[u8], &mut Vec<u8>)) -> Column {
    Column::from_texts(rows, |row, out| {
        for (index, piece) in texts.get(row)?.text().split(|&byte| byte == LIST_MARK).enumerate() {
            if index > 0 {
                out.push(LIST_MARK);
            }
            write(piece, out);
        }
        Ok(())
    })
}

fn concat(rows: usize, parts: &[Column]) -> Column {
    Column::from_texts(rows, |row, out| {
        for part in parts {
            match part.get(row)?.text() {
                list @ [LIST_MARK, ..] => out.extend(display(list).bytes()),
                text => out.extend_from_slice(text),
            }
        }
        Ok(())
    })
}

fn split_part(rows: usize, texts: &Column, separators: &Column, places: &Column) -> Column {
    Column::from_texts(rows, |row, out| {
        let text = display(texts.get(row)?.text());
        let separator = String::from_utf8_lossy(separators.get(row)?.text());
        let place = places.get(row)?.float().unwrap_or_default();
        if place.fract() != 0.0 || place == 0.0 || separator.is_empty() {
            return Ok(());
        }
        let (mut parts, count) = (text.split(&*separator), place.abs() as usize);
        let skipped =
            if place > 0.0 { Some(count - 1) } else { parts.clone().count().checked_sub(count) };
        out.extend(skipped.and_then(|skipped| parts.nth(skipped)).unwrap_or_default().bytes());
        Ok(())
    })
}

fn extract(rows: usize, texts: &Column, pattern: &Expr) -> Column {
    Column::from_texts(rows, |row, out| {
        if let (Value::Text(text), Expr::Pattern(pattern)) = (texts.get(row)?, pattern) {
            out.extend_from_slice(pattern.extract(display(text).as_bytes()).unwrap_or_default());
        }
        Ok(())
    })
}

/// Whether a quoted text is only a text, and not a quantity such as `'10ms'`. Digits alone, as in `'007'`, are text.
pub fn is_plain_text(text: &str) -> bool {
    parse_number(text.as_bytes()).is_some() || Spelling::default().literal(text).is_none()
}

/// The type as which to read an expression, only to see whether it is missing.
pub fn presence(expr: &Expr) -> Type {
    if expr.kind().is_numeric() { Type::Number } else { Type::Presence }
}

/// The type as which to read the branches of `if` and `coalesce`. Within an expression, a `--null` word is missing,
/// and a number has only 64 bits.
fn narrowed(wanted: Type) -> Type {
    match wanted {
        Type::Verbatim => Type::Text,
        Type::Decimal => Type::Number,
        other => other,
    }
}

/// Joins conditions one at a time, so that a long list of them takes no more memory than two.
fn join(settled_by: bool, parts: impl Iterator<Item = Column>) -> Column {
    let both = |a: Column, b: Column| {
        truths(a.len(), |row| settle(settled_by, [&a, &b].into_iter().map(|part| truth(part, row))))
    };
    parts.reduce(both).unwrap_or_else(|| truths(0, |_| Ok(None)))
}

/// Says why `operand` has no value in a row. `name` gives the name of a field.
pub fn describe_gap<'a>(
    rows: Evaluator,
    row: usize,
    operand: &Operand,
    (field, problem): Unreadable,
    name: impl Fn(usize) -> &'a str,
) -> String {
    match (field, &operand.expr) {
        (COMPUTED, &Expr::Field(field)) | (field @ ..COMPUTED, _) => {
            problem.describe(name(field), rows.cells.text(row, field))
        }
        _ => problem.describe_computed(&operand.name),
    }
}
