//! `--select` and `--sort`. A row keeps the texts of the fields that these flags read. The expressions are evaluated
//! only for the rows that are written.

use std::iter::repeat;

use super::selected::{Selected, Style};
use crate::model::{
    Batch, Cells, Column, Error, Measure, Ranked, Row, Spelling, Type, Unit, Value, display,
    require,
};
use crate::query::expressions::evaluate::Evaluator;
use crate::query::expressions::expression::{Expr, Kind, Operand};
use crate::query::scoring::key::Key;
use crate::query::syntax::parser::Parser;
use crate::query::syntax::scanner::Scanner;

/// A special field position that stands for the entity's own `--per` value instead of an aggregate.
const ENTITY: usize = usize::MAX;
/// Stored in place of a field's text: `ABSENT` if the input has no such field, and `EMPTY_LIST` for `[]`. Neither
/// byte occurs in UTF-8.
const ABSENT: &[u8] = &[0xfd];
const EMPTY_LIST: &[u8] = &[0xfb];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub items: Vec<Operand>,
    /// The items of `--sort`, each with whether its order is descending.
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
    /// Parses both flags. With `per`, the items are expressions of an entity's aggregates.
    pub fn parse(
        [select, sort]: [Option<&str>; 2],
        per: Option<&Key>,
        parser: &mut Parser,
    ) -> Result<Selection, Error> {
        let mut selection = Selection { of_entities: per.is_some(), ..Selection::default() };
        let mut item = |flag: &str, text: &str| {
            let advice = "list fields or expressions, between commas";
            require(!text.is_empty(), format!("{flag} has an empty item; {advice}"))?;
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
            scanner.expect_end("expected an operator, a comma or the end").map(|()| operand)
        };
        for text in select.into_iter().flat_map(items) {
            let operand = item("--select", text)?;
            let is_new = selection.items.iter().all(|known| known.name != operand.name);
            if is_new {
                selection.items.push(operand);
            }
        }
        for text in sort.into_iter().flat_map(items) {
            let (start, word) = text.rsplit_once(char::is_whitespace).unwrap_or_default();
            let is_one_of = |words: [&str; 2]| words.iter().any(|it| word.eq_ignore_ascii_case(it));
            let highest = is_one_of(["max", "desc"]);
            let text = if highest || is_one_of(["min", "asc"]) { start.trim_end() } else { text };
            selection.order.push((item("--sort", text)?, highest));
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

    /// The expressions that are evaluated on an input's rows. There are none with `--per`.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let items = if self.of_entities { &[][..] } else { &self.items[..] };
        let order = if self.of_entities { &[][..] } else { &self.order[..] };
        let operands = items.iter().chain(order.iter().map(|(operand, _)| operand));
        operands.map(|operand| &operand.expr)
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

    /// Collects the texts that `rows` have kept. All rows must come from one input, which has this `spelling`.
    pub fn kept<'a>(&'a self, rows: &[&'a Row], spelling: Spelling) -> SelectedTexts<'a> {
        let width = rows.first().map_or(0, |row| row.selected().count());
        let fields = if self.of_entities { &Vec::from_iter(0..width) } else { &self.fields };
        let mut places = vec![0; fields.iter().max().map_or(0, |last| last + 1)];
        fields.iter().zip(1..).for_each(|(&field, place)| places[field] = place);
        let texts = |row: &&'a Row| {
            [row.id()].into_iter().chain(row.selected().chain(repeat(&[][..])).take(fields.len()))
        };
        let mut kept = SelectedTexts {
            selection: self,
            rows: rows.len(),
            texts: rows.iter().flat_map(texts).collect(),
            width: 1 + fields.len(),
            has: Vec::new(),
            places,
            spelling: if self.of_entities { Spelling::default() } else { spelling },
        };
        kept.has = (0..kept.places.len()).map(|field| kept.marked(0, field) != ABSENT).collect();
        kept
    }
}

/// The texts that some rows have kept.
pub struct SelectedTexts<'a> {
    selection: &'a Selection,
    rows: usize,
    /// `width` texts for each row in turn: its id, and then its kept fields.
    texts: Vec<&'a [u8]>,
    width: usize,
    /// For each field, its position among a row's texts. `has` says for each field whether the input has it.
    places: Vec<usize>,
    has: Vec<bool>,
    spelling: Spelling,
}

impl SelectedTexts<'_> {
    /// The value of `operand` in each row.
    pub fn values(&self, operand: &Operand) -> Vec<Selected> {
        let expr = operand.expr.resolved(&self.has);
        let evaluator = Evaluator { cells: self, rows: self.rows, has: &self.has, units: None };
        let field = expr.field();
        let is_words = |field| field == ENTITY || self.spelling.of_field(field).has_words();
        let wanted = match field {
            Some(field) if self.selection.times.contains(&field) => Some(Type::Time),
            _ if expr.kind() == Kind::Text || field.is_some_and(is_words) => None,
            _ => Some(Type::Number),
        };
        let numbers = wanted.map(|wanted| evaluator.column(&expr, wanted));
        let texts = std::cell::LazyCell::new(|| evaluator.column(&expr, Type::Text));
        let may_be_words = field.is_some_and(|field| self.selection.words.contains(&field));
        let value = |row| {
            let written = || display(texts.text(row)).into_owned();
            let as_text = || Selected::Text(texts.text(row).to_vec());
            let Some((numbers, Ok(value))) = numbers.as_ref().map(|it| (it, it.get(row))) else {
                return if texts.text(row).is_empty() { Selected::MISSING } else { as_text() };
            };
            let has_label = |unit: &Unit| {
                unit.measure != Measure::Number && unit.word.starts_with(char::is_alphabetic)
            };
            match (value.without_text(), numbers.unit(row)) {
                _ if may_be_words && Style::Flat.datum(value).text() != written() => as_text(),
                _ if matches!(value, Value::Missing) => Selected::MISSING,
                (value, Some(unit)) if has_label(unit) => Selected::Labelled(value, written()),
                (value, unit) => Selected::Value(value, unit.map(|_| written())),
            }
        };
        (0..self.rows).map(value).collect()
    }

    fn marked(&self, row: usize, field: usize) -> &[u8] {
        let place = if field == ENTITY { Some(&0) } else { self.places.get(field) };
        // An entity that has expired has no aggregates.
        place.map_or(&[], |place| self.texts[row * self.width + place])
    }
}

impl Cells for SelectedTexts<'_> {
    fn column(&self, field: usize, wanted: Type) -> Column {
        self.spelling.column(self.rows, field, wanted, |row| self.text(row, field))
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        let text = self.marked(row, field);
        if text == ABSENT || text == EMPTY_LIST { &[] } else { text }
    }

    fn is_empty_list(&self, row: usize, field: usize) -> bool {
        self.marked(row, field) == EMPTY_LIST
    }

    fn spelling(&self) -> &Spelling {
        &self.spelling
    }
}
