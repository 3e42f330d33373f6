//! `--select` and `--sort`. A row keeps the texts of the fields that they read, and is evaluated
//! only when it is written.

use super::evaluate::Evaluator;
use super::expression::{Expr, Kind, Operand};
use super::key::Key;
use super::parser::Parser;
use super::scanner::Scanner;
use super::typed::Typed;
use crate::model::{
    Batch, Cells, Column, Error, Measure, Row, Spelling, Type, Value, display, require,
};

/// In place of an aggregate: the entity's own value.
const ENTITY: usize = usize::MAX;
/// In place of a field's text. Neither is ever part of UTF-8.
const ABSENT: &[u8] = &[0xfd];
const EMPTY_LIST: &[u8] = &[0xfb];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub items: Vec<Operand>,
    /// Each with whether the highest come first.
    pub order: Vec<(Operand, bool)>,
    /// The fields whose texts a row keeps. An entity keeps all its aggregates instead.
    pub fields: Vec<usize>,
    /// The field that is the rows' time, which may be an epoch number.
    pub times: Vec<usize>,
    /// The aggregates that may be any text, as `last(name)` is.
    pub words: Vec<usize>,
    of_entities: bool,
}

/// Splits at the commas outside quotes and parentheses.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut depth) = (None, 0);
    let is_between = move |next: char| {
        match (next, quote) {
            ('"' | '\'', None) => quote = Some(next),
            (_, Some(open)) => quote = Some(open).filter(|&open| open != next),
            ('(', _) => depth += 1,
            (')', _) => depth -= 1,
            _ => {}
        }
        next == ',' && quote.is_none() && depth <= 0
    };
    text.split(is_between).map(str::trim)
}

impl Selection {
    /// With `per`, the items speak of entities.
    pub fn parse(
        [select, sort]: [Option<&str>; 2],
        per: Option<&Key>,
        parser: &mut Parser,
    ) -> Result<Selection, Error> {
        let mut selection = Selection { of_entities: per.is_some(), ..Selection::default() };
        let mut item = |flag: &str, text: &str| {
            require(
                !text.is_empty(),
                format!("{flag} has an empty item; list fields or expressions, between commas"),
            )?;
            let Some(per) = per else {
                return Ok(Key::parse(flag, text, parser, false)?.into_operand());
            };
            if text.trim_matches('"') == per.operand.name {
                return Ok(Operand { expr: Expr::Field(ENTITY), ..per.operand.clone() });
            }
            let mut scanner = Scanner::bounded(flag, text)?;
            parser.of_entities = true;
            let operand = parser.operand(&mut scanner)?;
            parser.of_entities = false;
            if scanner.at_end() {
                Ok(operand)
            } else {
                Err(scanner.unexpected("expected an operator, a comma or the end"))
            }
        };
        for text in select.into_iter().flat_map(items) {
            let operand = item("--select", text)?;
            let is_new = selection.items.iter().all(|known| known.name != operand.name);
            selection.items.extend(is_new.then_some(operand));
        }
        for text in sort.into_iter().flat_map(items) {
            let (start, word) = text.rsplit_once(char::is_whitespace).unwrap_or_default();
            let direction = ["min", "max", "asc", "desc"]
                .iter()
                .position(|known| word.eq_ignore_ascii_case(known));
            let operand =
                item("--sort", if direction.is_some() { start.trim_end() } else { text })?;
            selection.order.push((operand, direction.is_some_and(|direction| direction % 2 == 1)));
        }
        fn reads(expr: &Expr, fields: &mut Vec<usize>) {
            if let &Expr::Field(field) | &Expr::Either(field, _) = expr
                && !fields.contains(&field)
            {
                fields.push(field);
            }
            expr.parts().iter().for_each(|part| reads(part, fields));
        }
        let mut fields = Vec::new();
        selection.exprs().for_each(|expr| reads(expr, &mut fields));
        Ok(Selection { fields, ..selection })
    }

    pub fn is_used(&self) -> bool {
        !self.items.is_empty() || !self.order.is_empty()
    }

    /// What it asks of an input's rows.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let operands = self.items.iter().chain(self.order.iter().map(|(operand, _)| operand));
        operands.filter(|_| !self.of_entities).map(|operand| &operand.expr)
    }

    /// The texts for a row of `batch` to keep. A field `is_ambiguous` if its name is also an expression.
    pub fn texts<'a>(
        &'a self,
        batch: &'a Batch,
        row: usize,
        is_ambiguous: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = &'a [u8]> {
        self.fields.iter().map(move |&field| match batch.cells.text(row, field) {
            _ if is_ambiguous(field) && !batch.counts.present[field] => ABSENT,
            _ if batch.cells.is_empty_list(row, field) => EMPTY_LIST,
            text => text,
        })
    }

    /// The value of `operand` in each of `rows`, which are of one input with this `spelling`.
    pub fn values(&self, operand: &Operand, rows: &[&Row], spelling: &Spelling) -> Vec<Typed> {
        let plain = Spelling::default();
        let kept = Kept {
            selection: self,
            rows,
            spelling: if self.of_entities { &plain } else { spelling },
        };
        let mut has = vec![true; self.fields.iter().max().map_or(0, |last| last + 1)];
        self.fields.iter().for_each(|&field| has[field] = kept.marked(0, field) != ABSENT);
        let (expr, evaluator) = (
            operand.expr.resolved(&has),
            Evaluator { cells: &kept, rows: rows.len(), has: &has, units: None },
        );
        let field = if let Expr::Field(field) = *expr { Some(field) } else { None };
        let is_words = |field| field == ENTITY || kept.spelling.of_field(field).has_words();
        let wanted = match field {
            Some(field) if self.times.contains(&field) => Some(Type::Time),
            _ if expr.kind() == Kind::Text || field.is_some_and(is_words) => None,
            _ => Some(Type::Number),
        };
        let (numbers, texts) = (
            wanted.map(|wanted| evaluator.column(&expr, wanted)),
            std::cell::LazyCell::new(|| evaluator.column(&expr, Type::Text)),
        );
        let may_be_words = field.is_some_and(|field| self.words.contains(&field));
        let value = |row| {
            let written = || display(texts.text(row)).into_owned();
            match numbers.as_ref().map(|numbers| (numbers.get(row), numbers.unit(row))) {
                Some((Ok(Value::Missing), _)) => Typed::Missing,
                Some((Ok(value), _))
                    if may_be_words
                        && Typed::Value(value.without_text(), None).cell() != written() =>
                {
                    Typed::Text(texts.text(row).to_vec())
                }
                Some((Ok(value), Some(unit)))
                    if unit.measure != Measure::Number
                        && unit.word.starts_with(char::is_alphabetic) =>
                {
                    Typed::Labelled(value.without_text(), written())
                }
                Some((Ok(value), unit)) => {
                    Typed::Value(value.without_text(), unit.map(|_| written()))
                }
                _ if texts.text(row).is_empty() => Typed::Missing,
                _ => Typed::Text(texts.text(row).to_vec()),
            }
        };
        (0..rows.len()).map(value).collect()
    }
}

/// The texts that some rows have kept.
struct Kept<'a> {
    selection: &'a Selection,
    rows: &'a [&'a Row],
    spelling: &'a Spelling,
}

impl Kept<'_> {
    fn marked(&self, row: usize, field: usize) -> &[u8] {
        let position = match field {
            ENTITY => return self.rows[row].id(),
            _ if self.selection.of_entities => Some(field),
            _ => self.selection.fields.iter().position(|&kept| kept == field),
        };
        position.and_then(|position| self.rows[row].selected().nth(position)).unwrap_or_default()
    }
}

impl Cells for Kept<'_> {
    fn column(&self, field: usize, wanted: Type) -> Column {
        self.spelling.column(self.rows.len(), (field, wanted), |row| self.text(row, field))
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        Some(self.marked(row, field))
            .filter(|&text| text != ABSENT && text != EMPTY_LIST)
            .unwrap_or_default()
    }

    fn is_empty_list(&self, row: usize, field: usize) -> bool {
        self.marked(row, field) == EMPTY_LIST
    }

    fn spelling(&self) -> &Spelling {
        self.spelling
    }
}
