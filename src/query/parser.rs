//! Parses an expression.
//!
//! ```text
//! or      = and ("or" and)*            test    = sum (operator sum | ["not"] "in" list | "is" ["not"] "missing")?
//! and     = not ("and" not)*           sum     = product ((" + " | " - ") product)*
//! not     = "not" not | test           product = value ((" * " | " / ") value)*
//! value   = number | text | name | function list | "-" value | "(" or ")"
//! ```

use std::sync::Arc;

use super::expression::{Accepts, Aggregate, EQUAL, Expr, Kind, Operand, UNEQUAL};
use super::field::{Field, Fields, Mention};
use super::function::{FUNCTIONS, Function, REDUCTIONS};
use super::scanner::Scanner;
use crate::kernel::accumulator::Reduction;
use crate::model::{Error, TimeSpelling, counted, inert, nearest, parse_number};

/// The most operations one upon another, and the most values in all, with each `--let` spelled out.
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
/// The loosest first.
const OPERATORS: [[(&str, Function); 2]; 2] = [
    [("+", Function::Add), ("-", Function::Subtract)],
    [("*", Function::Multiply), ("/", Function::Divide)],
];

/// What the expressions of one job share.
#[derive(Default)]
pub struct Parser {
    pub fields: Fields,
    pub aggregates: Vec<Aggregate>,
    pub times: TimeSpelling,
    /// Each `--let`: its name, its whole text, and where its expression starts.
    pub lets: Vec<(String, Arc<str>, usize)>,
    /// Whether the job has `--per`, and whether what is being read speaks of its entities.
    pub has_entities: bool,
    pub of_entities: bool,
    /// Whether an input will tell if a name such as `-x` is a field. If not, it is one.
    pub has_input: bool,
    /// The depth of nesting at which `in` begins a preference.
    pub preference_depth: Option<usize>,
    /// The `--let`s that are being spelled out.
    open_lets: Vec<usize>,
    values: usize,
}

type Parsed = Result<Expr, Error>;

impl Parser {
    pub fn new(times: &TimeSpelling, has_entities: bool) -> Parser {
        Parser { times: times.clone(), has_entities, has_input: true, ..Parser::default() }
    }

    /// Takes in a `--let`, which is parsed where it is used.
    pub fn define(&mut self, text: &str) -> Result<(), Error> {
        let mut scanner = Scanner::bounded("--let", text)?;
        let (start, name) = (scanner.start(), scanner.word());
        if !name.starts_with(|first: char| first.is_alphabetic() || first == '_') {
            return Err(scanner.unexpected("expected a name, as in cost = 3 * input + output"));
        }
        scanner.take(name.len());
        if self.lets.iter().any(|(known, ..)| known == name) {
            return Err(scanner.since(start, "another --let has this name"));
        }
        scanner.expect("=")?;
        self.lets.push((name.to_owned(), text.into(), scanner.position));
        Ok(())
    }

    /// Reads all of a flag's text as a condition.
    pub fn condition(&mut self, subject: &str, text: &str) -> Parsed {
        let mut scanner = Scanner::bounded(subject, text)?;
        let (start, expr) = (scanner.start(), self.expression(&mut scanner)?);
        if !scanner.at_end() {
            return Err(scanner.unexpected("expected an operator, `and`, `or` or the end"));
        }
        self.require_truth(&expr, &scanner, start).map(|()| expr)
    }

    /// Reads an expression, with its name.
    pub fn operand(&mut self, scanner: &mut Scanner) -> Result<Operand, Error> {
        let (start, expr) = (scanner.start(), self.expression(scanner)?);
        let name = scanner.read_since(start).split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Operand { is_named: self.lets.iter().any(|(known, ..)| *known == name), name, expr })
    }

    /// Whether a name that has been read from `start` on stands for a field and nothing else.
    pub fn is_plain(&self, scanner: &Scanner, start: usize) -> bool {
        let text = scanner.read_since(start);
        let may_negate = self.has_input && text.starts_with('-') && text.len() > 1;
        !self.of_entities && !may_negate && self.lets.iter().all(|(name, ..)| name != text)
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
            && !scanner.at_keyword(if takes_in { &["is", "not", "in"] } else { &["is"] })
        {
            return Ok(left);
        }
        // A column may be named 2024, or true.
        let written = scanner.read_since(start);
        let literal = matches!(left, Expr::Number(_) | Expr::Boolean(_))
            && !self.of_entities
            && self.lets.iter().all(|(name, ..)| name != written);
        let as_field = |parser: &mut Parser, left: Expr, is_ambiguous| match literal {
            true => {
                let field = parser
                    .fields
                    .intern(Field::named(written), Mention { is_ambiguous, ..Mention::default() });
                if is_ambiguous { Expr::Either(field, Box::new(left)) } else { Expr::Field(field) }
            }
            false => left,
        };

        if let Some(&(symbol, accepts)) = comparison {
            scanner.symbol(symbol);
            let right = self.comparand(scanner, accepts)?;
            left = as_field(
                self,
                left,
                !matches!(right, Expr::Number(_) | Expr::Boolean(_) | Expr::Text(..)),
            );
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
        if !scanner.keyword("in") {
            return Err(scanner.unexpected("expected `in`"));
        }
        scanner.expect("(")?;
        let others = scanner.list(",", |scanner| self.comparand(scanner, EQUAL))?;
        scanner.expect(")")?;
        Ok(negated_if(
            negated,
            self.comparison(EQUAL, [vec![left], others].concat(), scanner, start)?,
        ))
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
                    return Err(scanner.since(
                        start,
                        "write this date as 'YYYY-MM-DD', or describe it with --time-format",
                    ));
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
            if [&parts[0], other]
                .iter()
                .any(|part| matches!(part.kind(), Kind::Number | Kind::Boolean))
            {
                [&parts[0], other]
                    .into_iter()
                    .try_for_each(|part| self.require_number(part, scanner, start))?;
            }
        }
        Ok(Expr::Compare(accepts, parts))
    }

    /// Reads values joined by the operators from `level` on.
    fn arithmetic(&mut self, scanner: &mut Scanner, level: usize) -> Parsed {
        let Some(operators) = OPERATORS.get(level) else { return self.value(scanner) };
        let (start, mut left) = (scanner.start(), self.arithmetic(scanner, level + 1)?);
        loop {
            let at = scanner.start();
            let Some(&(symbol, function)) =
                operators.iter().find(|(symbol, _)| scanner.rest().starts_with(symbol))
            else {
                return Ok(left);
            };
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
                return Err(scanner.since(
                    at,
                    &format!("more than {MAX_HEIGHT} operations stand one upon another"),
                ));
            }
        }
    }

    fn value(&mut self, scanner: &mut Scanner) -> Parsed {
        let (start, word) = (scanner.start(), scanner.word());
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(scanner.unexpected(&format!(
                "with each --let spelled out, there are more than {MAX_VALUES} values"
            )));
        }
        if scanner.symbol("(") {
            let inner = scanner.nested(|scanner| self.expression(scanner))?;
            return scanner.expect(")").map(|()| inner);
        }
        if let Some(text) = scanner.quoted('\'')? {
            // Digits in quotes are text, though they might pass for a compact date.
            let time = self
                .times
                .written(text.as_bytes())
                .filter(|_| parse_number(text.as_bytes()).is_none());
            return Ok(Expr::Text(text, time));
        }
        if let Some(number) =
            scanner.try_number().and_then(|(_, text)| parse_number(text.as_bytes()))
        {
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
        if let Some(index) =
            self.lets.iter().position(|(name, ..)| name == scanner.read_since(start))
        {
            return self.spell_out(index, scanner, start);
        }
        if self.of_entities {
            let name = scanner.read_since(start);
            return Err(scanner.since(start, &format!("with --per, a field goes in an aggregate, such as avg({name}), max({name}) or last({name})")));
        }
        Ok(Expr::Field(
            self.fields
                .intern(field, Mention { site: Some(scanner.site(start)), ..Mention::default() }),
        ))
    }

    /// Reads a value after a minus, which `may_be_name` of a field as a whole.
    fn negative(&mut self, scanner: &mut Scanner, may_be_name: bool) -> Parsed {
        let start = scanner.start();
        scanner.symbol("-");
        let inner = scanner.nested(|scanner| self.value(scanner))?;
        self.require_number(&inner, scanner, start + 1)?;
        let negated = Expr::Call(Function::Subtract, vec![Expr::Number(0.into()), inner]);
        if !may_be_name || !self.has_input || self.of_entities {
            return Ok(negated);
        }
        let mention = Mention { is_ambiguous: true, ..Mention::default() };
        Ok(Expr::Either(
            self.fields.intern(Field::named(scanner.read_since(start)), mention),
            Box::new(negated),
        ))
    }

    /// Finds the faults of each `--let` that nothing has used, as of rows or else as of entities.
    pub fn check_unused_lets(mut self) -> Result<(), Error> {
        for index in 0..self.lets.len() {
            let mut check = |of_entities| {
                (self.of_entities, self.values) = (of_entities && self.has_entities, 0);
                self.spell_out(index, &Scanner::new("", ""), 0)
            };
            check(false).or_else(|_| check(true))?;
        }
        Ok(())
    }

    /// Parses a `--let` in the place where it is used.
    fn spell_out(&mut self, index: usize, scanner: &Scanner, start: usize) -> Parsed {
        let (name, text, position) = self.lets[index].clone();
        if let Some(first) = self.open_lets.iter().position(|&open| open == index) {
            let cycle: Vec<&str> =
                self.open_lets[first..].iter().map(|&open| &*self.lets[open].0).collect();
            let label = format!(
                "a cycle of --let: {} -> {name}; for a field of that name, write \"{name}\"",
                cycle.join(" -> ")
            );
            return Err(scanner.since(start, &label));
        }
        let mut inner = Scanner::new("--let", &text);
        (inner.position, inner.depth) = (position, scanner.depth);
        self.open_lets.push(index);
        let expr = inner.nested(|inner| self.expression(inner));
        self.open_lets.pop();
        let expr = expr?;
        if !inner.at_end() {
            return Err(inner.unexpected("expected an operator or the end"));
        }
        if let (&Expr::Field(aggregate), true) = (&expr, self.of_entities) {
            self.aggregates[aggregate].argument.name = name;
            self.aggregates[aggregate].argument.is_named = true;
        }
        Ok(expr)
    }

    fn call(&mut self, scanner: &mut Scanner) -> Parsed {
        let (start, name) = (scanner.start(), scanner.take(scanner.word().len()).to_lowercase());
        let named = |usage: &'static str| usage.split('(').next().unwrap_or_default();
        if let Some(&(_, reduction)) = REDUCTIONS.iter().find(|(known, _)| *known == name) {
            return self.aggregate(reduction, scanner, start);
        }
        let Some(&(usage, function, least, most)) =
            FUNCTIONS.iter().find(|(usage, ..)| named(usage) == name)
        else {
            let names = FUNCTIONS
                .iter()
                .map(|(usage, ..)| named(usage))
                .chain(REDUCTIONS.map(|(name, _)| name));
            let label = match (&*name, nearest(&name, names)) {
                ("each", _) => "each(…) stands only as a whole part of --by or --per".to_owned(),
                ("mean" | "average", _) => "unknown function; did you mean avg?".to_owned(),
                (_, _) if name.contains(['+', '-', '*', '/']) => {
                    "an operator needs a space on each side".to_owned()
                }
                (_, Some(name)) => format!(
                    "unknown function; did you mean {name}? An odd name of a field goes in double quotes"
                ),
                (_, None) => {
                    "unknown function; an odd name of a field goes in double quotes".to_owned()
                }
            };
            return Err(scanner.since(start, &label));
        };
        let mut position = 0;
        let arguments = self.arguments(scanner, |parser, argument, scanner, from| {
            position += 1;
            match function {
                Function::If if position == 1 => parser.require_truth(argument, scanner, from),
                Function::If
                | Function::Coalesce
                | Function::Length
                | Function::Lower
                | Function::Contains => Ok(()),
                _ => parser.require_number(argument, scanner, from),
            }
        })?;
        if !(least..=most).contains(&arguments.len()) {
            let given = counted(arguments.len() as u64, "argument");
            return Err(scanner.since(start, &format!("this has {given}; write {usage}")));
        }
        let call = Expr::Call(function, arguments);
        if call
            .branches()
            .iter()
            .any(|branch| matches!(branch.kind(), Kind::Number | Kind::Boolean))
        {
            self.require_number(&call, scanner, start)?;
        }
        Ok(call)
    }

    /// Reads a list in parentheses, and has `check` look at each item and where it started.
    fn arguments(
        &mut self,
        scanner: &mut Scanner,
        mut check: impl FnMut(&mut Self, &Expr, &Scanner, usize) -> Result<(), Error>,
    ) -> Result<Vec<Expr>, Error> {
        scanner.expect("(")?;
        if scanner.symbol(")") {
            return Ok(Vec::new());
        }
        let arguments = scanner.nested(|scanner| {
            scanner.list(",", |scanner| {
                let (start, argument) = (scanner.start(), self.expression(scanner)?);
                check(self, &argument, scanner, start).map(|()| argument)
            })
        })?;
        scanner.expect(")").map(|()| arguments)
    }

    fn aggregate(&mut self, reduction: Reduction, scanner: &mut Scanner, start: usize) -> Parsed {
        if !self.of_entities {
            let label = match (self.has_entities, reduction) {
                (true, _) => {
                    "an aggregate stands only in the query or in --having, and not within another"
                }
                (_, Reduction::Min | Reduction::Max) => {
                    "an aggregate needs --per; for values of one row, use least(a, b) or greatest(a, b)"
                }
                _ => "an aggregate needs --per, as in --per author",
            };
            return Err(scanner.since(start, label));
        }
        let is_numeric =
            !matches!(reduction, Reduction::Count | Reduction::First | Reduction::Last);
        self.of_entities = false;
        let arguments = match reduction == Reduction::Count && scanner.adjoining("(*)") {
            true => Ok(Vec::new()),
            false => self.arguments(scanner, |parser, argument, scanner, from| {
                if is_numeric { parser.require_number(argument, scanner, from) } else { Ok(()) }
            }),
        };
        self.of_entities = true;
        let expr = match &arguments?[..] {
            [] if reduction == Reduction::Count => Expr::Number(1.into()),
            [argument] => argument.clone(),
            _ => return Err(scanner.since(start, "an aggregate takes one argument; for values of one row, use least(a, b) or greatest(a, b)")),
        };
        let argument =
            Operand { name: scanner.read_since(start).to_owned(), expr, is_named: false };
        let known = self
            .aggregates
            .iter()
            .position(|known| (known.reduction, &known.argument) == (reduction, &argument));
        self.aggregates.extend(known.is_none().then_some(Aggregate {
            reduction,
            argument,
            is_numeric,
        }));
        Ok(Expr::Field(known.unwrap_or(self.aggregates.len() - 1)))
    }

    /// Fails if what was read from `start` on is a text.
    pub fn require_number(
        &mut self,
        expr: &Expr,
        scanner: &Scanner,
        start: usize,
    ) -> Result<(), Error> {
        match expr {
            &Expr::Field(index) if self.of_entities && self.aggregates[index].reduction != Reduction::Count => {
                self.aggregates[index].is_numeric = true;
                let argument = self.aggregates[index].argument.expr.clone();
                Parser::default().require_number(&argument, scanner, start)
            }
            Expr::Text(_, None) | Expr::Call(Function::Lower, _) => {
                Err(scanner.since(start, "this has text where a number is wanted; a field's odd name goes in double quotes, and text is ranked with `in (…)`"))
            }
            _ => expr.branches().iter().try_for_each(|branch| self.require_number(branch, scanner, start)),
        }
    }

    /// Fails if what was read from `start` on is plainly neither true nor false.
    fn require_truth(&mut self, expr: &Expr, scanner: &Scanner, start: usize) -> Result<(), Error> {
        if matches!(expr.kind(), Kind::Number | Kind::Text) {
            return Err(scanner.since(
                start,
                "this is no condition; compare it, with = != < <= > >=, `in` or `is missing`",
            ));
        }
        self.require_number(expr, scanner, start)
    }
}
