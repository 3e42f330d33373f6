//! `--select`, `--sort` and `--along`. A row keeps the values of the fields that these flags read. The expressions are
//! evaluated only for the rows that are written.

use std::iter::repeat;

use bumpalo::Bump;

use super::selected::{Selected, Style};
use crate::model::{
    Batch, Cells, Column, Error, Measure, Ranked, Row, Spelling, Type, Unit, Value, display,
    quoted, require,
};
use crate::query::expressions::evaluate::Evaluator;
use crate::query::expressions::expression::{Expr, Kind, Operand};
use crate::query::expressions::function::{Function, Merit};
use crate::query::scoring::key::Key;
use crate::query::syntax::parser::Parser;
use crate::query::syntax::scanner::Scanner;

/// A special field position that stands for the entity's own `--per` value instead of an aggregate.
const ENTITY: usize = usize::MAX;
/// Stored in place of a field's text: `ABSENT` if the input has no such field, and `EMPTY_LIST` for `[]`. Neither
/// byte occurs in UTF-8.
const ABSENT: &[u8] = &[0xfd];
const EMPTY_LIST: &[u8] = &[0xfb];
/// Starts the last text of a row that has its merits. A float for each of `Merit::ALL` follows.
const MERITS_MARK: u8 = 0xf8;

/// A copy of `row` that holds its value for each of `Merit::ALL`. NaN stands for a missing value.
pub fn with_merits(row: &Row, merits: [f64; 3]) -> Row {
    row.with_last_text(&[&[MERITS_MARK], merits.map(f64::to_le_bytes).as_flattened()].concat())
}

fn merit_of(row: &Row, merit: Merit) -> Option<f64> {
    let floats = row.selected().last()?.text().strip_prefix(&[MERITS_MARK])?.as_chunks().0;
    Some(f64::from_le_bytes(*floats.get(merit as usize)?)).filter(|value| !value.is_nan())
}

/// The texts of the three flags.
#[derive(Clone, Copy, Default)]
pub struct SelectionTexts<'a> {
    pub select: Option<&'a str>,
    pub sort: Option<&'a str>,
    pub along: Option<&'a str>,
}

/// Splits `price / size as rate` into the expression and the name. The name is a word, or stands in double quotes.
fn split_alias(item: &str) -> Option<(&str, String)> {
    let ends_item = |(at, _): (usize, &str)| {
        let (expression, mut rest) = (&item[..at], Scanner::new("", &item[at..]));
        if !rest.keyword("as") || rest.at_end() {
            return None;
        }
        let name = rest.quoted('"').ok()?.unwrap_or_else(|| rest.take_word().to_owned());
        (rest.at_end() && !name.is_empty()).then(|| (expression.trim_end(), name))
    };
    // Only the last few spaces can stand before `as`, unless the name is in quotes.
    let quoted = item.strip_suffix('"').and_then(|start| start.rfind(" \"")).unwrap_or(item.len());
    item[..quoted].rmatch_indices(char::is_whitespace).take(8).find_map(ends_item)
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub items: Vec<Operand>,
    /// The expression of each item as it was typed, without any `as NAME`.
    pub sources: Vec<String>,
    /// The items of `--sort`, each with whether its order is descending.
    pub order: Vec<(Operand, bool)>,
    pub along: Option<Operand>,
    /// The functions such as `crowding()` that any item calls. The rows must then go through [`with_merits`].
    pub merits: Vec<Merit>,
    /// The fields whose values a row keeps. An entity keeps all its aggregates instead.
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
    /// Parses the flags. With `per`, the items are expressions of an entity's aggregates.
    pub fn parse(
        SelectionTexts { select, sort, along }: SelectionTexts,
        per: Option<&Key>,
        parser: &mut Parser,
    ) -> Result<Selection, Error> {
        let mut selection = Selection { of_entities: per.is_some(), ..Selection::default() };
        let mut item = |flag: &str, text: &str| {
            parser.of_result = flag != "--along";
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
            let (source, alias) =
                split_alias(text).map_or((text, None), |(own, name)| (own, Some(name)));
            let mut operand = item("--select", source)?;
            let is_renamed = alias.is_some();
            operand.name = alias.unwrap_or(operand.name);
            match selection.items.iter().position(|known| known.name == operand.name) {
                Some(at)
                    if selection.items[at] != operand
                        && (is_renamed || selection.items[at].is_named) =>
                {
                    let name = quoted(&operand.name);
                    let cause = format!(
                        "two items of --select are named {name}; give one another name with `as`"
                    );
                    return Err(Error::usage(cause));
                }
                Some(_) => {}
                None => {
                    selection
                        .items
                        .push(Operand { is_named: operand.is_named || is_renamed, ..operand });
                    selection.sources.push(source.to_owned());
                }
            }
        }
        for text in sort.into_iter().flat_map(items) {
            let (start, word) = text.rsplit_once(char::is_whitespace).unwrap_or_default();
            let is_one_of = |words: [&str; 2]| words.iter().any(|it| word.eq_ignore_ascii_case(it));
            let highest = is_one_of(["max", "desc"]);
            let text = if highest || is_one_of(["min", "asc"]) { start.trim_end() } else { text };
            let is_meant = |own: &&Operand| own.is_named && own.name == text.trim_matches('"');
            let operand = match selection.items.iter().find(is_meant) {
                Some(selected) => selected.clone(),
                None => item("--sort", text)?,
            };
            selection.order.push((operand, highest));
        }
        if let Some(text) = along {
            require(items(text).count() == 1, "--along takes one field or expression")?;
            selection.along = Some(item("--along", text.trim())?);
        }
        parser.of_result = false;
        let is_called = |merit: &Merit| {
            let is_call =
                |expr: &Expr| matches!(expr, Expr::Call(Function::Merit(own), _) if own == merit);
            selection.operands().any(|operand| operand.expr.has(&is_call))
        };
        selection.merits = Merit::ALL.into_iter().filter(is_called).collect();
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

    fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.items.iter().chain(self.order.iter().map(|(operand, _)| operand)).chain(&self.along)
    }

    /// The expressions that are evaluated on an input's rows. There are none with `--per`.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let count = if self.of_entities { 0 } else { usize::MAX };
        self.operands().take(count).map(|operand| &operand.expr)
    }

    /// The values for a row of `batch` to keep. A field `is_ambiguous` if its name is also an expression.
    pub fn fields_of<'a>(
        &'a self,
        batch: &'a Batch,
        row: usize,
        is_ambiguous: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = Value<'a>> {
        self.fields.iter().map(move |&field| match batch.cells.value(row, field) {
            _ if is_ambiguous(field) && !batch.counts.present[field] => Value::Text(ABSENT),
            _ if batch.cells.is_empty_list(row, field) => Value::Text(EMPTY_LIST),
            value => value,
        })
    }

    /// Collects the values that `rows` have kept. All rows must come from one input, which has this `spelling`.
    pub fn kept<'a>(&'a self, rows: &[&'a Row], spelling: Spelling) -> SelectedCells<'a> {
        let width = rows.first().map_or(0, |row| row.selected().count());
        let fields = if self.of_entities { &Vec::from_iter(0..width) } else { &self.fields };
        let mut places = vec![0; fields.iter().max().map_or(0, |last| last + 1)];
        fields.iter().zip(1..).for_each(|(&field, place)| places[field] = place);
        let values = |row: &&'a Row| {
            let own = row.selected().chain(repeat(Value::Missing)).take(fields.len());
            [Value::Text(row.id())].into_iter().chain(own)
        };
        let mut kept = SelectedCells {
            selection: self,
            rows: rows.len(),
            kept: rows.iter().flat_map(values).collect(),
            arena: Bump::new(),
            width: 1 + fields.len(),
            has: Vec::new(),
            rated: if self.merits.is_empty() { Vec::new() } else { rows.to_vec() },
            places,
            spelling: if self.of_entities { Spelling::default() } else { spelling },
        };
        kept.has =
            (0..kept.places.len()).map(|field| kept.marked(0, field).text() != ABSENT).collect();
        kept
    }
}

/// The values that some rows have kept.
pub struct SelectedCells<'a> {
    selection: &'a Selection,
    rows: usize,
    /// `width` values for each row in turn: its id, and then its kept fields.
    kept: Vec<Value<'a>>,
    width: usize,
    /// Holds the numbers that have been wanted as texts.
    arena: Bump,
    /// For each field, its position among a row's values. `has` says for each field whether the input has it.
    places: Vec<usize>,
    has: Vec<bool>,
    /// The rows themselves, if their merits are needed.
    rated: Vec<&'a Row>,
    spelling: Spelling,
}

impl SelectedCells<'_> {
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

    fn marked(&self, row: usize, field: usize) -> Value<'_> {
        let place = if field == ENTITY { Some(&0) } else { self.places.get(field) };
        // An entity that has expired has no aggregates.
        place.map_or(Value::Missing, |place| self.kept[row * self.width + place])
    }
}

impl Cells for SelectedCells<'_> {
    fn column(&self, field: usize, wanted: Type) -> Column {
        if let Some(merit) = Merit::ALL.into_iter().find(|merit| merit.field() == field) {
            let value =
                |row: usize| merit_of(self.rated[row], merit).map(|it| Value::Number(it.into()));
            return Column::from_fn(self.rows, wanted, |row| {
                Ok(value(row).unwrap_or(Value::Missing))
            });
        }
        self.spelling.column_of(self.rows, field, wanted, |row| self.value(row, field))
    }

    fn text(&self, row: usize, field: usize) -> &[u8] {
        self.value(row, field).text_in(&self.arena)
    }

    fn value(&self, row: usize, field: usize) -> Value<'_> {
        match self.marked(row, field) {
            Value::Text(ABSENT | EMPTY_LIST) => Value::Text(&[]),
            value => value,
        }
    }

    fn is_empty_list(&self, row: usize, field: usize) -> bool {
        self.marked(row, field).text() == EMPTY_LIST
    }

    fn spelling(&self) -> &Spelling {
        &self.spelling
    }
}
