//! `--let`: names for expressions, which are parsed where they are used.

use super::parser::{Parsed, Parser};
use super::scanner::Scanner;
use crate::model::Error;
use crate::query::expressions::expression::Expr;

impl Parser {
    /// Records a `--let`. Its expression is parsed later, wherever the name is used.
    pub fn define(&mut self, text: &str) -> Result<(), Error> {
        let mut scanner = Scanner::bounded("--let", text)?;
        let (start, name) = (scanner.start(), scanner.word());
        if !name.starts_with(|first: char| first.is_alphabetic() || first == '_') {
            return Err(scanner.unexpected("expected a name, as in cost = 3 * input + output"));
        }
        scanner.take_word();
        if self.find_let(name).is_some() {
            return Err(scanner.since(start, "another --let has this name"));
        }
        scanner.expect("=")?;
        self.lets.push((name.to_owned(), text.into(), scanner.position));
        Ok(())
    }

    /// The position of the `--let` that has this name.
    pub fn find_let(&self, name: &str) -> Option<usize> {
        self.lets.iter().position(|(known, ..)| known == name)
    }

    /// Parses every `--let`, so that errors in unused ones are reported too. Each must be valid either as an
    /// expression of rows or as one of entities.
    pub fn check_unused_lets(mut self) -> Result<(), Error> {
        self.of_result = true;
        for index in 0..self.lets.len() {
            self.patterns = 0;
            let mut check = |of_entities| {
                (self.of_entities, self.values) = (of_entities && self.has_entities, 0);
                self.spell_out(index, &Scanner::new("", ""), 0)
            };
            check(false).or_else(|_| check(true))?;
        }
        Ok(())
    }

    /// Parses a `--let` in the place where it is used.
    pub(in crate::query) fn spell_out(
        &mut self,
        index: usize,
        scanner: &Scanner,
        start: usize,
    ) -> Parsed {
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
        inner.expect_end("expected an operator or the end")?;
        if let (&Expr::Field(aggregate), true) = (&expr, self.of_entities) {
            self.aggregates[aggregate].argument.name = name;
            self.aggregates[aggregate].argument.is_named = true;
        }
        Ok(expr)
    }
}
