//! Parses a query.
//!
//! ```text
//! list       = chain ("," chain)*
//! chain      = term ("then" term)*
//! term       = "(" list ")" | expression preference
//! ```

use super::parser::Parser;
use super::scanner::Scanner;
use crate::model::{Error, Score, parse_number};
use crate::query::expressions::expression::Operand;
use crate::query::expressions::field::ODD_NAME;
use crate::query::scoring::preference::{Order, Preference, Ranking, fold};

/// The most dimensions, once `then` is spelled out.
const MAX_DIMENSIONS: usize = 64;

/// The most scores in a vector.
const MAX_WIDTH: usize = 1024;

/// Each dimension is a list of preferences, compared lexicographically.
type Dimensions = Vec<Vec<usize>>;

/// The parts of a parsed query.
#[derive(Default)]
pub struct QueryParts {
    pub operands: Vec<Operand>,
    pub preferences: Vec<Preference>,
    /// For each preference: its expression and the words after it, as they were typed.
    pub texts: Vec<[String; 2]>,
}

struct QueryDraft<'a> {
    parser: &'a mut Parser,
    parts: QueryParts,
}

/// The words with which a preference begins.
const PREFERENCES: [&str; 5] = ["min", "max", "around", "between", "in"];

pub fn parse_preferences(
    text: &str,
    parser: &mut Parser,
) -> Result<(QueryParts, Dimensions), Error> {
    let mut scanner = Scanner::bounded("query", text)?;
    let mut draft = QueryDraft { parser, parts: QueryParts::default() };
    let dimensions = draft.list(&mut scanner)?;
    scanner.expect_end("expected a comma, `then` or the end")?;
    Ok((draft.parts, dimensions))
}

impl QueryDraft<'_> {
    fn list(&mut self, scanner: &mut Scanner) -> Result<Dimensions, Error> {
        let start = scanner.start();
        let mut dimensions = self.chain(scanner)?;
        while scanner.symbol(",") {
            dimensions.extend(self.chain(scanner)?);
            check_size(scanner, start, &dimensions)?;
        }
        Ok(dimensions)
    }

    /// `A then B` is dominance over each pair of a dimension of A and one of B, with all of A
    /// between them: `(a, b) then c` becomes (a, b, c) and (b, a, c).
    fn chain(&mut self, scanner: &mut Scanner) -> Result<Dimensions, Error> {
        let start = scanner.start();
        let first_preference = self.parts.preferences.len();
        let mut dimensions = self.term(scanner)?;
        while scanner.keyword("then") {
            let deciding = first_preference..self.parts.preferences.len();
            let later = self.term(scanner)?;
            let join = |first: &Vec<usize>, second: &Vec<usize>| {
                let others = deciding.clone().filter(|preference| !first.contains(preference));
                first.iter().copied().chain(others).chain(second.iter().copied()).collect()
            };
            // B matters only where all of A ties, and then any one dimension of A can carry it. So it is enough to
            // pair the dimensions off, instead of forming every combination.
            let pairs = dimensions.len().max(later.len());
            dimensions = (0..pairs)
                .map(|pair| join(&dimensions[pair % dimensions.len()], &later[pair % later.len()]))
                .collect();
            check_size(scanner, start, &dimensions)?;
        }
        Ok(dimensions)
    }

    fn term(&mut self, scanner: &mut Scanner) -> Result<Dimensions, Error> {
        let start = scanner.start();
        if !scanner.symbol("(") {
            return self.single(scanner);
        }
        // The parenthesis opens a list of preferences, or else an expression.
        let (fields, aggregates) = (self.parser.fields.len(), self.parser.aggregates.len());
        let (operands, preferences) = (self.parts.operands.len(), self.parts.preferences.len());
        let list = scanner.nested(|scanner| self.list(scanner));
        let list = list.and_then(|list| scanner.expect(")").map(|()| list));
        let ends_term = |scanner: &mut Scanner| {
            scanner.at_end()
                || scanner.at_keyword(&["then"])
                || scanner.rest().starts_with([',', ')'])
        };
        if list.is_ok() && ends_term(scanner) {
            return list;
        }
        let reached = std::mem::replace(&mut scanner.position, start);
        self.parser.fields.truncate(fields);
        self.parser.aggregates.truncate(aggregates);
        self.parts.operands.truncate(operands);
        self.parts.preferences.truncate(preferences);
        self.parts.texts.truncate(preferences);
        match self.single(scanner) {
            // The reading that got further is likelier to be the one that was meant.
            Err(_) if scanner.position <= reached => {
                scanner.position = reached;
                list.and_then(|_| Err(scanner.unexpected("expected a comma, `then` or the end")))
            }
            single => single,
        }
    }

    fn single(&mut self, scanner: &mut Scanner) -> Result<Dimensions, Error> {
        let start = scanner.start();
        // Whatever stands alone before a preference is a field, be it named 2024 or `not`.
        let alone = self.parser.lone_field(scanner, |scanner| scanner.at_keyword(&PREFERENCES));
        let operand = match alone {
            Some(field) => {
                // Only what looks like arithmetic needs its place pointed out.
                let site = field.name.contains(['+', '-', '*', '/']).then(|| scanner.site(start));
                Operand::new(field.name.clone(), self.parser.field_at(field, site))
            }
            None => {
                self.parser.preference_depth = Some(scanner.depth);
                let operand = self.parser.operand(scanner);
                self.parser.preference_depth = None;
                operand?
            }
        };
        if !scanner.at_keyword(&["in"]) && scanner.at_keyword(&PREFERENCES) {
            self.parser.require_number(&operand.expr, scanner, start)?;
        }
        let (subject, middle) = (scanner.read_since(start), scanner.start());
        let (order, highest) = preference(scanner)?;
        self.parts.texts.push([subject, scanner.read_since(middle)].map(str::to_owned));
        for text in std::mem::take(&mut scanner.numbers) {
            self.parser.hold_against(&operand.expr, &text, true);
        }
        let known = self.parts.operands.iter().position(|known| *known == operand);
        let position = known.unwrap_or(self.parts.operands.len());
        if known.is_none() {
            self.parts.operands.push(operand);
        }
        self.parts.preferences.push(Preference { operand: position, order, highest });
        Ok(vec![vec![self.parts.preferences.len() - 1]])
    }
}

fn check_size(scanner: &Scanner, start: usize, dimensions: &Dimensions) -> Result<(), Error> {
    let label = if dimensions.len() > MAX_DIMENSIONS {
        format!("a query has at most {MAX_DIMENSIONS} equally important preferences")
    } else if dimensions.iter().map(Vec::len).sum::<usize>() > MAX_WIDTH {
        format!("with `then` spelled out, this takes more than {MAX_WIDTH} comparisons")
    } else {
        return Ok(());
    };
    Err(scanner.since(start, &label))
}

fn preference(scanner: &mut Scanner) -> Result<(Order, bool), Error> {
    let highest = scanner.keyword("max");
    if highest || scanner.keyword("min") {
        return Ok((classes(scanner)?, highest));
    }
    let order = if scanner.keyword("around") {
        let target = scanner.number()?;
        Order::Near { low: target, high: target }
    } else if scanner.keyword("between") {
        let start = scanner.start();
        let low = scanner.number()?;
        if !scanner.keyword("and") {
            return Err(scanner.unexpected("expected `and`"));
        }
        let high = scanner.number()?;
        if high.minus(low).is_negative() {
            return Err(scanner.since(start, "put the lower end first"));
        }
        Order::Near { low, high }
    } else if scanner.keyword("in") {
        Order::Listed(ranking(scanner)?)
    } else {
        let label = format!("expected min, max, around, between or in; {ODD_NAME}");
        return Err(scanner.unexpected(&label));
    };
    Ok((order, false))
}

/// What may follow `min` or `max`.
fn classes(scanner: &mut Scanner) -> Result<Order, Error> {
    let start = scanner.start();
    if scanner.keyword("step") {
        let step = scanner.number()?;
        if !step.is_step() {
            return Err(scanner.since(start, "a step is above zero and has at most 18 digits"));
        }
        return Ok(Order::Step(step));
    }
    if scanner.keyword("buckets") {
        scanner.expect("(")?;
        let mut last = None;
        let bounds = scanner.list(",", |scanner| {
            let start = scanner.start();
            let bound = Score::lowest(scanner.number()?.to_number());
            if last.replace(bound).is_some_and(|last| last >= bound) {
                return Err(scanner.since(start, "each bound must be greater than the one before"));
            }
            Ok(bound)
        })?;
        scanner.expect(")")?;
        return Ok(Order::Buckets(bounds));
    }
    let Some(low) = scanner.try_quantity() else { return Ok(Order::Value) };
    scanner.expect("..")?;
    let label = match (low.whole(), scanner.number()?.whole()) {
        (Some(low), Some(high)) if low <= high => return Ok(Order::Range { low, high }),
        (Some(_), Some(_)) => "put the lower end first",
        _ => "the ends of a range are whole numbers of 64 bits; for fractions use `step`",
    };
    Err(scanner.since(start, label))
}

fn ranking(scanner: &mut Scanner) -> Result<Ranking, Error> {
    scanner.expect("(")?;
    let (mut ranking, mut others) = (Ranking::default(), None);
    scanner.list(",", |scanner| {
        scanner.list("|", |scanner| {
            let start = scanner.start();
            let repeated = match item(scanner)? {
                None => others.replace(ranking.classes).is_some(),
                Some(value) => {
                    ranking.values.insert(fold(&value).into_bytes(), ranking.classes).is_some()
                }
            };
            if repeated { Err(scanner.since(start, "this is in the list already")) } else { Ok(()) }
        })?;
        ranking.classes += 1;
        Ok(())
    })?;
    scanner.expect(")")?;
    for (word, &class) in &ranking.values {
        if let Some(number) = parse_number(word) {
            let best = ranking.numbers.entry(Score::lowest(number)).or_insert(class);
            *best = class.min(*best);
        }
    }
    ranking.others = others.unwrap_or(ranking.classes);
    ranking.classes = ranking.classes.max(ranking.others + 1);
    Ok(ranking)
}

/// A listed value, or `None` for `others`.
fn item(scanner: &mut Scanner) -> Result<Option<String>, Error> {
    for quote in ['\'', '"'] {
        if let Some(value) = scanner.quoted(quote)? {
            return Ok(Some(value));
        }
    }
    let bare = if scanner.at_curly_quote() { "" } else { scanner.until(&[',', '|', '(', ')']) };
    if bare.is_empty() {
        return Err(scanner.unexpected("expected a value or `others`"));
    }
    Ok((!bare.eq_ignore_ascii_case("others")).then(|| bare.to_owned()))
}
