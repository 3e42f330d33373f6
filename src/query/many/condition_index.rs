//! Finds the conditions that a row may pass, by an equality, an `in` or a `contains` among the parts of each.

use std::rc::Rc;

use aho_corasick::AhoCorasick;
use foldhash::HashMap;

use crate::model::{Score, Type, Value, Values, elements};
use crate::query::expressions::evaluate::{Evaluator, is_plain_text};
use crate::query::expressions::expression::{EQUAL, Expr, Kind};
use crate::query::expressions::function::Function;

/// Conditions are known by their positions.
#[derive(Default)]
pub struct ConditionIndex {
    terms: Vec<Term>,
    /// Those that every row must meet.
    pub others: Vec<u32>,
    /// For each condition, the rows found in the block at hand.
    found: Vec<Vec<u32>>,
    /// For each condition that is only one equality with a text: its term.
    sole_terms: Vec<Option<usize>>,
}

/// The rows of a block that may pass a condition, or be an error in it.
pub struct Matches {
    pub condition: u32,
    pub rows: Rc<[u32]>,
    /// Whether all of the rows are known to pass, so that the condition need not be evaluated.
    pub all_pass: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Test {
    Text,
    Number,
    Contains,
}

/// The conditions that test one expression in one way.
struct Term {
    subject: Expr,
    test: Test,
    /// The fields that earlier parts read. If one of them may be an error, no row can be passed over.
    guards: Vec<usize>,
    all: Vec<u32>,
    by_value: HashMap<Vec<u8>, Vec<u32>>,
    /// For `contains`: a search for all values, and those.
    search: Option<(AhoCorasick, Vec<Vec<u8>>)>,
}

fn number_key(value: Value) -> Option<[u8; 16]> {
    Some(bytemuck::cast(Score::lowest(value.number()?)))
}

/// What a part of a condition tests, how, and the values that may pass.
fn indexed(part: &Expr) -> Option<(&Expr, Test, Vec<Vec<u8>>)> {
    let (subject, others, test) = match part {
        Expr::Call(Function::Contains, parts) => (&parts[0], &parts[1..], Test::Contains),
        Expr::Compare(EQUAL, parts) => (
            &parts[0],
            &parts[1..],
            if matches!(parts[1], Expr::Number(_)) { Test::Number } else { Test::Text },
        ),
        _ => return None,
    };
    let value = |other: &Expr| match (other, test, subject.kind()) {
        (Expr::Text(text, _), Test::Contains, _)
        | (Expr::Text(text, _), Test::Text, Kind::Text) => Some(text.clone().into()),
        (Expr::Text(text, None), Test::Text, Kind::Any) if is_plain_text(text) => {
            Some(text.clone().into())
        }
        (&Expr::Number(number), Test::Number, _) => {
            number_key(Value::Number(number)).map(Vec::from)
        }
        _ => None,
    };
    Some((subject, test, others.iter().map(value).collect::<Option<_>>()?))
}

impl ConditionIndex {
    /// Each condition is the parts of an `and`, and the places of their fields among the job's.
    pub fn new<'a>(conditions: impl Iterator<Item = (&'a [Expr], &'a [usize])>) -> ConditionIndex {
        let (mut index, mut known) = (ConditionIndex::default(), HashMap::default());
        for ((parts, places), condition) in conditions.zip(0..) {
            index.found.push(Vec::new());
            index.sole_terms.push(None);
            let Some((at, (subject, test, values))) =
                parts.iter().enumerate().find_map(|(at, part)| Some((at, indexed(part)?)))
            else {
                index.others.push(condition);
                continue;
            };
            let (subject, mut guards) = (subject.with_fields(places), Vec::new());
            parts[..at].iter().for_each(|part| part.with_fields(places).reads(&[], &mut guards));
            let term = *known
                .entry(format!("{subject:?} {test:?} {guards:?}"))
                .or_insert(index.terms.len());
            if term == index.terms.len() {
                index.terms.push(Term {
                    subject,
                    test,
                    guards,
                    all: Vec::new(),
                    by_value: HashMap::default(),
                    search: None,
                });
            }
            if parts.len() == 1 && test == Test::Text {
                index.sole_terms[condition as usize] = Some(term);
            }
            let term = &mut index.terms[term];
            term.all.push(condition);
            values
                .into_iter()
                .for_each(|value| term.by_value.entry(value).or_default().push(condition));
        }
        for term in index.terms.iter_mut().filter(|term| term.test == Test::Contains) {
            let values = Vec::from_iter(term.by_value.keys().cloned());
            term.search = AhoCorasick::new(&values).ok().map(|search| (search, values));
        }
        index
    }

    /// The matches among `rows` of each indexed condition that has any. A field `is_plain` if all its values are bare numbers.
    pub fn find(
        &mut self,
        evaluator: Evaluator,
        is_plain: impl Fn(usize) -> bool,
        rows: &[u32],
    ) -> Vec<Matches> {
        let mut hit = Vec::new();
        let mut are_plain = Vec::new();
        for term in &self.terms {
            let values = evaluator.column(
                &term.subject,
                if term.test == Test::Number { Type::Number } else { Type::Text },
            );
            let is_guarded = term.guards.iter().all(|&field| is_plain(field));
            are_plain.push(values.is_plain() && matches!(values.values, Values::Texts(..)));
            for &row in rows {
                let mut meet = |conditions: Option<&Vec<u32>>| {
                    for &condition in conditions.into_iter().flatten() {
                        let found = &mut self.found[condition as usize];
                        match found.last() {
                            Some(&last) if last == row => continue,
                            None => hit.push(condition),
                            Some(_) => {}
                        }
                        found.push(row);
                    }
                };
                match (values.get(row as usize), term.test, &term.search) {
                    _ if !is_guarded => meet(Some(&term.all)),
                    (Ok(Value::Missing), ..) => {}
                    (Ok(Value::Text(text)), Test::Text, _) => elements(text).for_each(|element| {
                        meet(
                            term.by_value
                                .get(element.trim_ascii())
                                .or_else(|| term.by_value.get(element)),
                        )
                    }),
                    (Ok(Value::Text(text)), _, Some((search, values))) => search
                        .find_overlapping_iter(text)
                        .for_each(|found| meet(term.by_value.get(&values[found.pattern()]))),
                    (Ok(value @ (Value::Number(_) | Value::Boolean(_))), Test::Number, _)
                        if values.unit(row as usize).is_none() =>
                    {
                        meet(number_key(value).and_then(|key| term.by_value.get(&key[..])))
                    }
                    _ => meet(Some(&term.all)),
                }
            }
        }
        // Conditions that meet the same rows follow each other, and so find those rows in the cache.
        hit.sort_unstable_by_key(|&condition| (self.found[condition as usize][0], condition));
        let matches = |condition: u32| Matches {
            condition,
            rows: std::mem::take(&mut self.found[condition as usize]).into(),
            all_pass: self.sole_terms[condition as usize].is_some_and(|term| are_plain[term]),
        };
        hit.into_iter().map(matches).collect()
    }
}
