//! Evaluates expressions, a column at a time.
//!
//! A value that cannot be read travels as a gap in its column, and counts only if the result
//! depends on it. So `kind = 'a' and x > 3` does not mind what other kinds have in `x`.

use std::rc::Rc;

use super::arithmetic::calculate;
use super::compare::{Side, compare, settle, truth, truths};
use super::expression::{Accepts, Expr, Kind, Operand};
use super::function::Function;
use crate::model::{
    COMPUTED, Cells, Column, LIST_MARK, Number, Span, Type, Unreadable, Value, Values, elements,
};

/// The rows that expressions are about.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub cells: &'a dyn Cells,
    pub rows: usize,
    /// For each field, whether the input has it.
    pub has: &'a [bool],
}

impl Evaluator<'_> {
    /// The values of `expr`, as the type `wanted`.
    pub fn column(self, expr: &Expr, wanted: Type) -> Column {
        let (expr, rows) = (&*expr.resolved(self.has), self.rows);
        let all = |parts: &[Expr], wanted| -> Vec<Column> {
            parts.iter().map(|part| self.column(part, wanted)).collect()
        };
        match expr {
            Expr::Field(field) => self.cells.column(*field, wanted),
            _ if wanted.is_text() && matches!(expr.kind(), Kind::Number | Kind::Boolean) => {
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
            Expr::Text(text, _) => Column::new(Values::Texts(
                Rc::new(text.clone().into()),
                vec![Span::new(0, text.len()); rows],
            )),
            Expr::Call(Function::If, parts) => {
                let (condition, branches) =
                    (self.column(&parts[0], Type::Number), all(&parts[1..], narrowed(wanted)));
                Column::from_fn(rows, wanted, |row| {
                    branches[usize::from(truth(&condition, row)? != Some(true))].get(row)
                })
            }
            Expr::Call(Function::Coalesce, parts) => {
                let parts = all(parts, narrowed(wanted));
                let first = |row| {
                    parts
                        .iter()
                        .map(|part| part.get(row))
                        .find(|value| !matches!(value, Ok(Value::Missing)))
                };
                Column::from_fn(rows, wanted, |row| first(row).unwrap_or(Ok(Value::Missing)))
            }
            Expr::Call(
                function @ (Function::Length | Function::Lower | Function::Contains),
                parts,
            ) => self.of_texts(*function, &parts[0], &all(parts, Type::Text)),
            Expr::Call(function, parts) => calculate(*function, &all(parts, Type::Number)),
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

    fn comparisons(self, accepts: Accepts, parts: &[Expr]) -> Column {
        let left = &*parts[0].resolved(self.has);
        // The left side is read once for each type, however long the list after `in` is.
        let read = [Type::Number, Type::Time, Type::Text]
            .map(|wanted| std::cell::LazyCell::new(move || self.column(left, wanted)));
        let comparison = |right: &Expr| {
            let right = &*right.resolved(self.has);
            let kinds = [left.kind(), right.kind()];
            let spells_time =
                [left, right].iter().any(|side| matches!(side, Expr::Text(_, Some(_))));
            let (wanted, values) = match kinds {
                _ if kinds.iter().any(|kind| matches!(kind, Kind::Number | Kind::Boolean)) => {
                    (Type::Number, &read[0])
                }
                [Kind::Any, Kind::Any] => (Type::Number, &read[0]),
                _ if spells_time && kinds.contains(&Kind::Any) => (Type::Time, &read[1]),
                _ => (Type::Text, &read[2]),
            };
            let or_as_text = kinds == [Kind::Any; 2];
            let needs_texts = or_as_text
                || wanted == Type::Text
                || kinds[0] == Kind::Any && values.gaps().next().is_some();
            let (others, other_texts) =
                (self.column(right, wanted), or_as_text.then(|| self.column(right, Type::Text)));
            let sides = [
                Side { values, texts: needs_texts.then(|| &*read[2]) },
                Side { values: &others, texts: other_texts.as_ref() },
            ];
            compare(accepts, sides, wanted, or_as_text, self.cells.spelling())
        };
        join(true, parts[1..].iter().map(comparison))
    }

    /// `length`, `lower` or `contains`, of which `subject` is the first argument.
    fn of_texts(self, function: Function, subject: &Expr, texts: &[Column]) -> Column {
        let (is_list, characters) =
            (|text: &[u8]| text.first() == Some(&LIST_MARK), String::from_utf8_lossy);
        match function {
            Function::Lower => Column::from_texts(self.rows, |row, out| {
                for (index, piece) in
                    texts[0].get(row)?.text().split(|&byte| byte == LIST_MARK).enumerate()
                {
                    out.extend((index > 0).then_some(LIST_MARK));
                    out.extend_from_slice(characters(piece).to_lowercase().as_bytes());
                }
                Ok(())
            }),
            Function::Length => Column::from_fn(self.rows, Type::Number, |row| {
                let length = match texts[0].get(row)? {
                    Value::Text(list) if is_list(list) => Some(elements(list).count()),
                    Value::Text(text) => Some(characters(text).chars().count()),
                    _ => self.is_empty_list(subject, row).then_some(0),
                };
                Ok(length.map_or(Value::Missing, |length| Value::Number(length.into())))
            }),
            _ => truths(self.rows, |row| {
                Ok(match (texts[0].get(row)?, texts[1].get(row)?) {
                    (Value::Text(list), Value::Text(part)) if is_list(list) => {
                        Some(elements(list).any(|element| element.trim_ascii() == part))
                    }
                    (Value::Text(text), Value::Text(part)) => {
                        Some(memchr::memmem::find(text, part).is_some())
                    }
                    (_, Value::Text(_)) => self.is_empty_list(subject, row).then_some(false),
                    _ => None,
                })
            }),
        }
    }

    /// An empty list is missing, but has a length, and contains nothing.
    fn is_empty_list(self, expr: &Expr, row: usize) -> bool {
        match expr {
            Expr::Field(field) => self.cells.is_empty_list(row, *field),
            Expr::Call(Function::Lower, parts) => self.is_empty_list(&parts[0], row),
            _ => false,
        }
    }
}

/// The type as which to read an expression, only to see whether it is missing.
pub fn presence(expr: &Expr) -> Type {
    if matches!(expr.kind(), Kind::Number | Kind::Boolean) { Type::Number } else { Type::Text }
}

/// Within an expression, `NA` is missing and a number has 64 bits.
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
