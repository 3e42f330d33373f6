//! An index of many queries' conditions, so that a row need not be tested against all of them.
//!
//! Take the conditions `city = 'Rome' and price < 90` and `city = 'Oslo'`. The index reads `city` once, and one hash
//! lookup sends a row from Oslo to the second condition only.
//!
//! Each condition is indexed by the first part of its `and` that is an equality, an `in` or a `contains` with
//! constants. A condition without such a part must see every row. The index only finds candidates. It also returns
//! the rows that may be errors in a condition, so that the query still reports them.

use std::rc::Rc;

use aho_corasick::AhoCorasick;
use foldhash::HashMap;

use crate::model::{Score, Type, Value, Values, elements};
use crate::query::expressions::evaluate::{Evaluator, is_plain_text};
use crate::query::expressions::expression::{EQUAL, Expr, Kind};
use crate::query::expressions::function::Function;

/// Finds the rows that may pass each condition. A condition is identified by its position in the list given to
/// `new`.
#[derive(Default)]
pub struct ConditionIndex {
    terms: Vec<Term>,
    /// The conditions that cannot be indexed. They must be evaluated for every row.
    pub others: Vec<u32>,
    /// For each condition, the candidate rows found so far in the current block.
    found: Vec<Vec<u32>>,
    /// For each condition that is a single equality or `in` with texts: the position of its term. Its candidates may
    /// need no further test.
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
    /// The fields that the parts before the indexed one read. If any of them may cause an error, every row is a
    /// candidate.
    guards: Vec<usize>,
    all: Vec<u32>,
    by_value: HashMap<Vec<u8>, Vec<u32>>,
    /// For `contains`: an automaton that searches for all values at once, and the values by pattern number.
    search: Option<(AhoCorasick, Vec<Vec<u8>>)>,
}

fn number_key(value: Value) -> Option<[u8; 16]> {
    Some(bytemuck::cast(Score::lowest(value.number()?)))
}

/// If `part` can be indexed: the expression that it tests, the kind of test, and the values that pass.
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
    /// Builds the index. Each condition is given as the parts of its `and`, and the position of each of its fields
    /// among the job's.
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

    /// The candidates among `rows`, for each indexed condition that has any. `is_plain` says whether all values of a
    /// field are bare numbers.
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
        // Sort by first row, so that conditions with the same rows run one after another and find them in the CPU
        // cache.
        hit.sort_unstable_by_key(|&condition| (self.found[condition as usize][0], condition));
        let matches = |condition: u32| Matches {
            condition,
            rows: std::mem::take(&mut self.found[condition as usize]).into(),
            all_pass: self.sole_terms[condition as usize].is_some_and(|term| are_plain[term]),
        };
        hit.into_iter().map(matches).collect()
    }
}
