//! `--probability` and `--threshold`.

use super::key::Key;
use crate::model::{
    COMPUTED, Column, Decimal, Error, Measure, Number, Problem, Spelling, Type, Unit, Unreadable,
    Value, require,
};
use crate::query::expressions::evaluate::Evaluator;
use crate::query::expressions::expression::{Expr, Operand};
use crate::query::syntax::parser::Parser;
use crate::query::syntax::scanner::Scanner;

const FLAG: &str = "--probability";

/// Reads `0.3` or `30%`.
pub fn literal(text: &str) -> Option<f64> {
    let (value, affix) = Spelling::default().literal(text.trim())?;
    read(Value::Decimal(value), Some(&affix.unit).filter(|unit| !unit.is_bare())).ok()
}

/// Parses the text of `--probability`: a constant, a field or an expression.
pub fn parse(text: &str, parser: &mut Parser) -> Result<Operand, Error> {
    if let Some(constant) = literal(text) {
        return Ok(Operand::new(text, Expr::Number(constant.into())));
    }
    let mut scanner = Scanner::bounded(FLAG, text)?;
    let start = scanner.start();
    let operand = if parser.of_entities {
        let operand = parser.operand(&mut scanner)?;
        scanner.expect_end("expected an operator or the end").map(|()| operand)?
    } else {
        let key = Key::parse(FLAG, text, parser, false)?;
        require(key.is_single(), "--probability takes one field or expression, not a list")?;
        scanner.position = text.len();
        key.into_operand()
    };
    parser.require_number(&operand.expr, &scanner, start).map(|()| operand)
}

/// Each row's probability, and the rows without a valid one, each with the cause. Those rows get probability 0.
pub fn column(operand: &Operand, rows: Evaluator) -> (Vec<f64>, Vec<(usize, Unreadable)>) {
    let own = operand.expr.resolved(rows.has).origin();
    // In a field of probabilities, `50%` and `0.5` are the same value, so turn off the check for mixed units.
    let rows = Evaluator { units: rows.units.filter(|_| own == COMPUTED), ..rows };
    let (values, mut faults): (Column, _) = (rows.column(&operand.expr, Type::Number), Vec::new());
    let probability = |row: usize| {
        let value = values.get(row);
        let read = value.and_then(|value| read(value, values.unit(row)).map_err(|why| (own, why)));
        read.inspect_err(|&why| faults.push((row, why))).unwrap_or_default()
    };
    ((0..rows.rows).map(probability).collect(), faults)
}

#[inline]
fn read(value: Value, unit: Option<&Unit>) -> Result<f64, Problem> {
    let number = match value {
        Value::Missing => return Err(Problem::Missing(FLAG)),
        Value::Time(_) => None,
        _ => value.number(),
    };
    let probability = match unit {
        None => number.map(|number| number.nearest),
        Some(unit) if unit.measure == Measure::Number && unit.word == "%" => number.and_then(share),
        Some(_) => None,
    };
    let may_be_percent = unit.is_none() && probability.is_some_and(|own| own > 1.0 && own <= 100.0);
    // Adding zero turns -0 into 0.
    let probability = probability.filter(|own| (0.0..=1.0).contains(own)).map(|own| own + 0.0);
    probability.ok_or(Problem::NotProbability(may_be_percent))
}

/// Divides a percentage by 100 in decimal arithmetic, so that 33.3% is exactly the float nearest to 0.333.
fn share(percent: Number) -> Option<f64> {
    Some(Decimal::from_number(percent)?.hundredth().to_f64())
}
