//! Parses an expression.
//!
//! ```text
//! or      = and ("or" and)*            sum     = product ((" + " | " - ") product)*
//! and     = not ("and" not)*           product = value ((" * " | " / ") value)*
//! not     = "not" not | test
//! test    = sum (operator sum | ["not"] "in" list | ["not"] "between" sum "and" sum | "is" ["not"] "missing")?
//! value   = number | text | name | function list | "-" value | "(" or ")"
//! ```

use std::sync::Arc;

use super::scanner::{Scanner, Site};
use crate::model::{Error, Spelling, TimeSpelling, inert, parse_number};
use crate::query::expressions::compare::is_time_of_day;
use crate::query::expressions::expression::{
    Accepts, Aggregate, EQUAL, Expr, Kind, Operand, UNEQUAL,
};
use crate::query::expressions::field::{Field, Fields, Mention};
use crate::query::expressions::function::Function;
use crate::query::expressions::units::Literal;

/// Limits that apply with each `--let` expanded: the height of an expression's tree, and the number of values in
/// all.
const MAX_HEIGHT: usize = 200;
const MAX_VALUES: usize = 100_000;

const COMPARISONS: [(&str, Accepts); 8] = [
    ("<=", [true, true, false]),
    (">=", [false, true, true]),
    ("!=", UNEQUAL),
    ("<>", UNEQUAL),
    ("==", EQUAL),
    ("=", EQUAL),
    ("<", [true, false, false]),
    (">", [false, false, true]),
];
/// The arithmetic operators by precedence, the loosest first.
const OPERATORS: [[(&str, Function); 2]; 2] = [
    [("+", Function::Add), ("-", Function::Subtract)],
    [("*", Function::Multiply), ("/", Function::Divide)],
];

/// The state that all expressions of one job share while they are parsed.
#[derive(Default)]
pub struct Parser {
    pub fields: Fields,
    pub aggregates: Vec<Aggregate>,
    pub times: TimeSpelling,
    /// Each `--let`: its name, its whole text, and where its expression starts.
    pub lets: Vec<(String, Arc<str>, usize)>,
    /// Whether the job has `--per`. `of_entities` says whether the current expression is about entities, and not
    /// rows.
    pub has_entities: bool,
    pub of_entities: bool,
    /// Whether the current expression is evaluated on a finished result, as those of `--select` and `--sort` are.
    pub of_result: bool,
    /// How many regular expressions have been compiled.
    pub patterns: usize,
    /// Whether an input will show if a name such as `-x` is a field or an expression. Without an input, such a name
    /// is a field when it stands alone.
    pub has_input: bool,
    /// The depth of nesting at which `in` and `between` begin a preference, and not a test.
    pub preference_depth: Option<usize>,
    /// The `--let`s that are being expanded, to detect cycles.
    pub(in crate::query) open_lets: Vec<usize>,
    pub(in crate::query) values: usize,
}

pub(in crate::query) type Parsed = Result<Expr, Error>;
pub(in crate::query) type Checked = Result<(), Error>;

impl Parser {
    pub fn new(times: &TimeSpelling, has_entities: bool) -> Parser {
        Parser { times: times.clone(), has_entities, has_input: true, ..Parser::default() }
    }

    /// Reads all of a flag's text as a condition, if the flag is given.
    pub fn condition(&mut self, subject: &str, text: Option<&str>) -> Result<Option<Expr>, Error> {
        let Some(text) = text else { return Ok(None) };
        let mut scanner = Scanner::bounded(subject, text)?;
        let (start, expr) = (scanner.start(), self.expression(&mut scanner)?);
        scanner.expect_end("expected an operator, `and`, `or` or the end")?;
        self.require_truth(&expr, &scanner, start).map(|()| Some(expr))
    }

    /// Reads an expression, with its name.
    pub fn operand(&mut self, scanner: &mut Scanner) -> Result<Operand, Error> {
        let (start, expr) = (scanner.start(), self.expression(scanner)?);
        let name = scanner.read_since(start).split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Operand { is_named: self.find_let(&name).is_some(), name, expr })
    }

    /// Reads a name that can only mean a field, if `is_end` holds after it. Otherwise leaves the scanner where it
    /// was.
    pub fn lone_field<'a>(
        &self,
        scanner: &mut Scanner<'a>,
        is_end: impl Fn(&mut Scanner<'a>) -> bool,
    ) -> Option<Field> {
        let start = scanner.start();
        if let Ok(field) = Field::parse(scanner)
            && is_end(scanner)
        {
            let text = scanner.read_since(start);
            let may_negate = self.has_input && text.starts_with('-') && text.len() > 1;
            if !self.of_entities && !may_negate && self.find_let(text).is_none() {
                return Some(field);
            }
        }
        scanner.position = start;
        None
    }

    /// The expression of a `field`. If an input lacks the field, the error points at `site`.
    pub fn field_at(&mut self, field: Field, site: Option<Site>) -> Expr {
        Expr::Field(self.fields.intern(field, Mention { site, ..Mention::default() }))
    }

    pub fn expression(&mut self, scanner: &mut Scanner) -> Parsed {
        self.join(scanner, true)
    }

    /// Parts joined by `or`, or by `and`, which binds tighter.
    fn join(&mut self, scanner: &mut Scanner, or: bool) -> Parsed {
        let (mut parts, keyword) = (Vec::new(), if or { "or" } else { "and" });
        loop {
            let start = scanner.start();
            let part = if or { self.join(scanner, false)? } else { self.negation(scanner)? };
            if parts.is_empty() && !scanner.at_keyword(&[keyword]) {
                return Ok(part);
            }
            self.require_truth(&part, scanner, start)?;
            parts.push(part);
            if !scanner.keyword(keyword) {
                return Ok(Expr::Join(or, parts));
            }
        }
    }

    fn negation(&mut self, scanner: &mut Scanner) -> Parsed {
        if !scanner.keyword("not") {
            return self.test(scanner);
        }
        let (start, inner) = (scanner.start(), scanner.nested(|scanner| self.negation(scanner))?);
        self.require_truth(&inner, scanner, start).map(|()| Expr::Not(Box::new(inner)))
    }

    fn test(&mut self, scanner: &mut Scanner) -> Parsed {
        let negated_if = |negated, test| if negated { Expr::Not(Box::new(test)) } else { test };
        let (start, mut left) = (scanner.start(), self.arithmetic(scanner, 0)?);
        let takes_in = self.preference_depth != Some(scanner.depth);
        scanner.start();
        let comparison = COMPARISONS.iter().find(|(symbol, _)| scanner.rest().starts_with(symbol));
        if comparison.is_none()
            && !scanner.at_keyword(if takes_in { &["is", "not", "in", "between"] } else { &["is"] })
        {
            return Ok(left);
        }
        // A column may be named 2024, or true.
        let written = scanner.read_since(start);
        let is_literal = matches!(left, Expr::Number(_) | Expr::Boolean(_));
        let may_be_field = is_literal && !self.of_entities && self.find_let(written).is_none();
        let as_field = |parser: &mut Parser, left: Expr, is_ambiguous| match may_be_field {
            true if is_ambiguous => parser.field_or(written, left),
            true => parser.field_at(Field::named(written), None),
            false => left,
        };

        if let Some(&(symbol, accepts)) = comparison {
            scanner.symbol(symbol);
            let right = self.comparand(scanner, accepts)?;
            let is_constant = matches!(right, Expr::Number(_) | Expr::Boolean(_) | Expr::Text(..));
            left = as_field(self, left, !is_constant);
            return self.comparison(accepts, vec![left, right], scanner, start);
        }
        left = as_field(self, left, false);
        if scanner.keyword("is") {
            let negated = scanner.keyword("not");
            if !scanner.keyword("missing") && !scanner.keyword("null") {
                return Err(scanner.unexpected("expected `missing`"));
            }
            return Ok(negated_if(negated, Expr::IsMissing(Box::new(left))));
        }
        let negated = scanner.keyword("not");
        if scanner.keyword("between") {
            return Ok(negated_if(negated, self.between(left, scanner, start)?));
        }
        if !scanner.keyword("in") {
            return Err(scanner.unexpected("expected `in` or `between`"));
        }
        scanner.expect("(")?;
        let others = scanner.list(",", |scanner| self.comparand(scanner, EQUAL))?;
        scanner.expect(")")?;
        let test = self.comparison(EQUAL, [vec![left], others].concat(), scanner, start)?;
        Ok(negated_if(negated, test))
    }

    /// Reads the two ends of `subject between low and high`, which are both included.
    fn between(&mut self, subject: Expr, scanner: &mut Scanner, start: usize) -> Parsed {
        let (at_least, at_most) = ([false, true, true], [true, true, false]);
        let (from, low) = (scanner.start(), self.comparand(scanner, at_least)?);
        if !scanner.keyword("and") {
            return Err(scanner.unexpected("expected `and`, as in x between 1 and 5"));
        }
        let high = self.comparand(scanner, at_most)?;
        if let (Expr::Number(low), Expr::Number(high)) = (&low, &high)
            && high.minus(*low) < 0.0
        {
            return Err(scanner.since(from, "put the lower end first"));
        }
        // The subject is copied, so a `between` within another could otherwise double the size again and again.
        self.count_values(subject.size(), scanner)?;
        let above = self.comparison(at_least, vec![subject.clone(), low], scanner, start)?;
        let below = self.comparison(at_most, vec![subject, high], scanner, start)?;
        Ok(Expr::Join(false, vec![above, below]))
    }

    fn count_values(&mut self, values: usize, scanner: &mut Scanner) -> Checked {
        self.values += values;
        if self.values > MAX_VALUES {
            return Err(scanner.unexpected(&format!(
                "with each --let spelled out, there are more than {MAX_VALUES} values"
            )));
        }
        Ok(())
    }

    /// Reads what stands to the right of a comparison.
    fn comparand(&mut self, scanner: &mut Scanner, accepts: Accepts) -> Parsed {
        let (start, known) = (scanner.start(), self.fields.len());
        if scanner.keyword("null") {
            return Err(scanner.since(start, "nothing compares with null; write `is missing`"));
        }
        let comparand = self.arithmetic(scanner, 0)?;
        match &comparand {
            &Expr::Field(field) if field >= known && !self.of_entities => {
                let text = inert(&self.fields[field].name);
                self.fields.mentions[field].advice =
                    Some(format!("in --where, text goes in single quotes: '{text}'"));
            }
            // As text, 99 would come after '100', and April before '20.03.2024'.
            Expr::Text(text, None) if accepts[0] != accepts[2] => {
                let digits: Vec<usize> =
                    text.split(['.', '/', '-', ' ']).map(str::len).take(3).collect();
                if matches!(digits[..], [1..=2, 1..=2, 4])
                    && text.starts_with(|first: char| first.is_ascii_digit())
                {
                    let label =
                        "write this date as 'YYYY-MM-DD', or describe it with --time-format";
                    return Err(scanner.since(start, label));
                }
                return Ok(parse_number(text.as_bytes()).map_or(comparand, Expr::Number));
            }
            _ => {}
        }
        Ok(comparand)
    }

    fn comparison(
        &mut self,
        accepts: Accepts,
        parts: Vec<Expr>,
        scanner: &Scanner,
        start: usize,
    ) -> Parsed {
        for other in &parts[1..] {
            for [subject, literal] in [[&parts[0], other], [other, &parts[0]]] {
                match literal {
                    Expr::Number(number) => {
                        self.hold_against(subject, &number.nearest.to_string(), false)
                    }
                    Expr::Text(text, None)
                        if accepts[0] != accepts[2]
                            && !is_time_of_day(text)
                            && subject.kind() != Kind::Text
                            && Spelling::default().literal(text).is_some() =>
                    {
                        self.require_number(subject, scanner, start)?;
                        self.hold_against(subject, text, false);
                    }
                    _ => {}
                }
            }
            if parts[0].kind().is_numeric() || other.kind().is_numeric() {
                self.require_number(&parts[0], scanner, start)?;
                self.require_number(other, scanner, start)?;
            }
        }
        Ok(Expr::Compare(accepts, parts))
    }

    /// Records that the number `text` is compared with `subject`, so that its unit can be checked against the
    /// field's. Looks through aggregates and the first argument of `abs`, `coalesce`, `least` and `greatest`.
    /// Records nothing for other expressions.
    pub(in crate::query) fn hold_against(&mut self, subject: &Expr, text: &str, is_fixed: bool) {
        let (mut subject, mut of_entities, mut is_fixed) = (subject, self.of_entities, is_fixed);
        let field = loop {
            subject = match subject {
                &Expr::Field(field) if !of_entities => break field,
                &Expr::Field(index) if !self.aggregates[index].reduction.counts() => {
                    of_entities = false;
                    &self.aggregates[index].argument.expr
                }
                Expr::Call(
                    Function::Abs | Function::Coalesce | Function::Least | Function::Greatest,
                    parts,
                ) => &parts[0],
                _ => return,
            };
            is_fixed = true;
        };
        // Record only one bare number for each field, however long an `in` list is.
        let is_bare =
            |text: &str| parse_number(text.as_bytes()).is_some_and(|number| number.nearest != 0.0);
        let literals = &mut self.fields.literals;
        if !is_bare(text)
            || !literals.iter().any(|known| known.field == field && is_bare(&known.text))
        {
            literals.push(Literal { field, text: text.to_owned(), is_fixed });
        }
    }

    /// Reads values joined by the operators of precedence `level` or tighter.
    fn arithmetic(&mut self, scanner: &mut Scanner, level: usize) -> Parsed {
        let Some(operators) = OPERATORS.get(level) else { return self.value(scanner) };
        let (start, mut left) = (scanner.start(), self.arithmetic(scanner, level + 1)?);
        loop {
            let at = scanner.start();
            let operator = operators.iter().find(|(symbol, _)| scanner.rest().starts_with(symbol));
            let Some(&(symbol, function)) = operator else { return Ok(left) };
            self.require_number(&left, scanner, start)?;
            let is_spaced = start + scanner.read_since(start).len() < at
                && scanner.rest()[1..].chars().next().is_none_or(char::is_whitespace);
            scanner.symbol(symbol);
            if !is_spaced {
                return Err(scanner.since(at, "an operator needs a space on each side"));
            }
            let (from, right) = (scanner.start(), self.arithmetic(scanner, level + 1)?);
            self.require_number(&right, scanner, from)?;
            left = Expr::Call(function, vec![left, right]);
            if left.height() > MAX_HEIGHT {
                let label = format!("more than {MAX_HEIGHT} operations stand one upon another");
                return Err(scanner.since(at, &label));
            }
        }
    }

    fn value(&mut self, scanner: &mut Scanner) -> Parsed {
        let (start, word) = (scanner.start(), scanner.word());
        self.count_values(1, scanner)?;
        if scanner.symbol("(") {
            let inner = scanner.nested(|scanner| self.expression(scanner))?;
            return scanner.expect(")").map(|()| inner);
        }
        if let Some(text) = scanner.quoted('\'')? {
            // Digits in quotes are text, though they might pass for a compact date.
            let is_number = parse_number(text.as_bytes()).is_some();
            let time = self.times.written(text.as_bytes()).filter(|_| !is_number);
            return Ok(Expr::Text(text, time));
        }
        let number = scanner.try_number().and_then(|(_, text)| parse_number(text.as_bytes()));
        if let Some(number) = number {
            return Ok(Expr::Number(number));
        }
        if let Some(truth) = ["false", "true"].iter().position(|word| scanner.keyword(word)) {
            return Ok(Expr::Boolean(truth == 1));
        }
        let after = &scanner.rest()[word.len()..];
        if word.starts_with('-')
            && (word.len() > 1 || !after.trim_start().starts_with(['<', '>', '=', '!']))
        {
            return self.negative(scanner, word.len() > 1 && !after.starts_with('('));
        }
        if !word.is_empty() && after.starts_with('(') {
            return self.call(scanner);
        }
        if word.is_empty() && !after.starts_with('"') {
            return Err(scanner.unexpected("expected a field, a number or text in single quotes; an odd name goes in double quotes"));
        }
        let field = Field::parse(scanner)?;
        if let Some(index) = self.find_let(scanner.read_since(start)) {
            return self.spell_out(index, scanner, start);
        }
        if self.of_entities {
            let name = scanner.read_since(start);
            return Err(scanner.since(start, &format!("with --per, a field goes in an aggregate, such as avg({name}), max({name}) or last({name})")));
        }
        Ok(self.field_at(field, Some(scanner.site(start))))
    }

    /// Reads a minus and the value after it. With `may_be_name`, the whole text, such as `-x`, may also name a
    /// field.
    fn negative(&mut self, scanner: &mut Scanner, may_be_name: bool) -> Parsed {
        let start = scanner.start();
        scanner.symbol("-");
        let inner = scanner.nested(|scanner| self.value(scanner))?;
        self.require_number(&inner, scanner, start + 1)?;
        let negated = Expr::Call(Function::Subtract, vec![Expr::Number(0.into()), inner]);
        if !may_be_name || !self.has_input || self.of_entities {
            return Ok(negated);
        }
        Ok(self.field_or(scanner.read_since(start), negated))
    }

    /// The field `name` if the input has it, and `otherwise` if not.
    fn field_or(&mut self, name: &str, otherwise: Expr) -> Expr {
        Expr::Either(self.fields.intern(Field::named(name), Mention::AMBIGUOUS), otherwise.into())
    }

    /// Fails if `expr`, which was read from `start` on, is known to be a text. An aggregate is marked as numeric.
    pub fn require_number(&mut self, expr: &Expr, scanner: &Scanner, start: usize) -> Checked {
        match expr {
            &Expr::Field(index) if self.of_entities && !self.aggregates[index].reduction.counts() => {
                self.aggregates[index].is_numeric = true;
                let argument = self.aggregates[index].argument.expr.clone();
                Parser::default().require_number(&argument, scanner, start)
            }
            Expr::Text(text, None) if Spelling::default().literal(text).is_some() => Ok(()),
Expr::Text(_, None) | Expr::Call(Function::Lower | Function::Fold, _) => {
                Err(scanner.since(start, "this has text where a number is wanted; a field's odd name goes in double quotes, and text is ranked with `in (…)`"))
            }
            _ => expr.branches().iter().try_for_each(|branch| self.require_number(branch, scanner, start)),
        }
    }

    /// Fails if what was read from `start` on is plainly neither true nor false.
    pub fn require_truth(&mut self, expr: &Expr, scanner: &Scanner, start: usize) -> Checked {
        if matches!(expr.kind(), Kind::Number | Kind::Text) {
            return Err(scanner.since(
                start,
                "this is no condition; compare it, with = != < <= > >=, `in` or `is missing`",
            ));
        }
        self.require_number(expr, scanner, start)
    }
}
