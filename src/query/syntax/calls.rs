//! Parses the calls of functions and aggregates.

use super::parser::{Checked, Parsed, Parser};
use super::scanner::Scanner;
use crate::kernel::accumulator::Reduction;
use crate::model::{Error, counted, nearest};
use crate::query::expressions::expression::{Aggregate, Expr, Operand};
use crate::query::expressions::function::{FUNCTIONS, Function, REDUCTIONS};
use crate::query::expressions::pattern::Pattern;

/// The most calls of `extract` in one query and its job's flags.
const MAX_PATTERNS: usize = 64;

impl Parser {
    pub(in crate::query) fn call(&mut self, scanner: &mut Scanner) -> Parsed {
        let (start, name) = (scanner.start(), scanner.take_word().to_lowercase());
        if let Some(&(_, reduction)) = REDUCTIONS.iter().find(|(known, _)| *known == name) {
            return self.aggregate(&name, reduction, scanner, start);
        }
        let known = FUNCTIONS.iter().find(|(usage, ..)| name_in(usage) == name);
        let Some(&(usage, function, least, most)) = known else {
            return Err(scanner.since(start, &unknown_function(&name)));
        };
        if matches!(function, Function::Merit(_)) && !self.of_result {
            let label = "this describes a row's place on the finished front, so it stands only in --select and --sort, and not in an aggregate";
            return Err(scanner.since(start, label));
        }
        scanner.expect("(")?;
        let (mut position, mut pattern) = (0, None);
        let mut arguments = self.arguments(scanner, |parser, argument, scanner, from| {
            position += 1;
            match function {
                Function::Extract if position == 2 => {
                    let compiled = match argument {
                        Expr::Text(text, _) => Pattern::new(text),
                        _ => Err("write the regular expression in single quotes".to_owned()),
                    };
                    pattern = Some(compiled.map_err(|label| scanner.since(from, &label))?);
                    Ok(())
                }
                Function::Extract => Ok(()),
                Function::If if position == 1 => parser.require_truth(argument, scanner, from),
                Function::WithUnit if position == 2 => Ok(()),
                Function::SplitPart if position < 3 => Ok(()),
                Function::Concat
                | Function::OfList(_)
                | Function::If
                | Function::Coalesce
                | Function::Length
                | Function::Lower
                | Function::Fold
                | Function::Contains => Ok(()),
                _ => parser.require_number(argument, scanner, from),
            }
        })?;
        if !(least..=most).contains(&arguments.len()) {
            let given = counted(arguments.len() as u64, "argument");
            return Err(scanner.since(start, &format!("this has {given}; write {usage}")));
        }
        if let Some(pattern) = pattern {
            arguments[1] = Expr::Pattern(pattern);
            self.patterns += 1;
            if self.patterns > MAX_PATTERNS {
                let label = format!(
                    "with each --let spelled out, there are more than {MAX_PATTERNS} regular expressions"
                );
                return Err(scanner.since(start, &label));
            }
        }
        let call = Expr::Call(function, arguments);
        if call.branches().iter().any(|branch| branch.kind().is_numeric()) {
            self.require_number(&call, scanner, start)?;
        }
        Ok(call)
    }

    /// Reads arguments up to the closing parenthesis. Calls `check` with each argument and the position where it
    /// starts.
    fn arguments(
        &mut self,
        scanner: &mut Scanner,
        mut check: impl FnMut(&mut Self, &Expr, &Scanner, usize) -> Checked,
    ) -> Result<Vec<Expr>, Error> {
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

    fn aggregate(
        &mut self,
        name: &str,
        mut reduction: Reduction,
        scanner: &mut Scanner,
        start: usize,
    ) -> Parsed {
        if !self.of_entities {
            let of_row = match name {
"min" => "; for the elements of a list use list_min(x), and for several fields least(a, b)".to_owned(),
"max" => "; for the elements of a list use list_max(x), and for several fields greatest(a, b)".to_owned(),
"sum" | "avg" | "median" => format!("; for the elements of a list use list_{name}(x)"),
_ => String::new(),
};
            let label = match self.has_entities {
                true => {
                    "an aggregate stands only in the query or in --having, and not within another"
                }
                false => "an aggregate needs --per, as in --per author",
            };
            return Err(scanner.since(start, &format!("{label}{of_row}")));
        }
        let is_numeric = !reduction.counts() && !reduction.is_by_time();
        scanner.expect("(")?;
        let open = scanner.position;
        match name == "count" && scanner.keyword("distinct") && !scanner.symbol(")") {
            true => reduction = Reduction::Distinct,
            false => scanner.position = open,
        }
        self.of_entities = false;
        let of_result = std::mem::take(&mut self.of_result);
        let arguments = match name == "count" && scanner.adjoining("*)") {
            true => Ok(Vec::new()),
            false => self.arguments(scanner, |parser, argument, scanner, from| match name {
                "count_if" => parser.require_truth(argument, scanner, from),
                _ if is_numeric => parser.require_number(argument, scanner, from),
                _ => Ok(()),
            }),
        };
        (self.of_entities, self.of_result) = (true, of_result);
        let expr = match (name, &arguments?[..]) {
(_, []) if name == "count" && reduction == Reduction::Count => Expr::Number(1.into()),
("count_if", [condition]) => Expr::Call(Function::IfTrue, vec![condition.clone()]),
("quantile", [argument, Expr::Number(share)]) if (0.0..=1.0).contains(&share.nearest) => {
reduction = Reduction::Quantile(share.nearest);
argument.clone()
}
("quantile", _) => return Err(scanner.since(start, "write quantile(x, 0.95), with a number from 0 to 1")),
(_, [argument]) => argument.clone(),
_ => return Err(scanner.since(start, "an aggregate takes one argument; for values of one row, use least(a, b), greatest(a, b) or concat(a, b)")),
};
        let argument = Operand::new(scanner.read_since(start), expr);
        let is_same =
            |known: &Aggregate| known.reduction == reduction && known.argument == argument;
        let known = self.aggregates.iter().position(is_same);
        if known.is_none() {
            self.aggregates.push(Aggregate { reduction, argument, is_numeric });
        }
        Ok(Expr::Field(known.unwrap_or(self.aggregates.len() - 1)))
    }
}

/// The name of a function: `round` of the usage `round(x)`.
fn name_in(usage: &str) -> &str {
    usage.split('(').next().unwrap_or_default()
}

/// What to say of a call of `name`, which is no function.
fn unknown_function(name: &str) -> String {
    let functions = FUNCTIONS.iter().map(|(usage, ..)| name_in(usage));
    match (name, nearest(name, functions.chain(REDUCTIONS.map(|(name, _)| name)))) {
        ("each", _) => "each(…) stands only as a whole part of --by or --per".to_owned(),
        ("mean" | "average", _) => "unknown function; did you mean avg?".to_owned(),
        ("percentile", _) => "unknown function; did you mean quantile(x, 0.95)?".to_owned(),
        ("now" | "today" | "current_date" | "current_timestamp", _) => "a result depends on the rows alone, so there is no such function; for recent rows use --window, for newer ones `time max`, or write a date, as in '2026-01-01'".to_owned(),
        _ if name.contains(['+', '-', '*', '/']) => {
            "an operator needs a space on each side".to_owned()
        }
        (_, Some(name)) => format!(
            "unknown function; did you mean {name}? An odd name of a field goes in double quotes"
        ),
        (_, None) => "unknown function; an odd name of a field goes in double quotes".to_owned(),
    }
}
