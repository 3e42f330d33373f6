//! The expressions of a job's flags, and how they are fitted to its columns.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::expression::{aggregates, apply, condition, number, of_row, row_values};
use super::palette::Palette;
use super::query::{Column, MOST_COLUMNS};
use super::{Classes, Expr, Format, Reach, Rule, Scenario};
use crate::oracle::order::present;

/// What the flags say. The stages tell which of the first three are given.
#[derive(Clone, Debug)]
pub struct Formulas {
    pub condition: Expr,
    pub by: Vec<Expr>,
    pub latest_by: Vec<Expr>,
    pub per: Option<Expr>,
    pub having: Option<Expr>,
    pub probability: Option<Expr>,
}

/// The formulas, and what takes the place of each column in the query.
pub fn drafts(reach: Reach) -> BoxedStrategy<(Formulas, Vec<Expr>)> {
    use Expr::{Field, Number, Text, True};
    let passes = apply("=", [Field("passes"), True]);
    if reach == Reach::Fields {
        let (by, latest_by) = (vec![Field("key")], vec![Field("sensor")]);
        let formulas = Formulas {
            condition: passes,
            by,
            latest_by,
            per: None,
            having: None,
            probability: None,
        };
        return Just((formulas, Vec::new())).boxed();
    }
    let each = apply("each", [Field("tags")]);
    let each_lower = apply("each", [apply("lower", [Field("tags")])]);
    let untagged = apply("not", [apply("contains", [Field("tags"), Text("x")])]);
    let conditions =
        prop_oneof![1 => select(vec![passes, untagged]), 3 => condition(&row_values(), 2)];
    let by = select(vec![
        vec![Field("key")],
        vec![Field("key"), Field("passes")],
        vec![apply("fold", [Field("owner")])],
        vec![each.clone()],
        vec![each_lower.clone()],
        vec![Field("passes"), each.clone()],
        vec![apply("lower", [Field("key")]), apply(">", [Expr::Column(0), Number(0.0)])],
        vec![apply("floor", [apply("/", [Expr::Column(1), Number(20.0)])])],
    ]);
    let latest_by = select(vec![
        vec![Field("sensor")],
        vec![Field("sensor"), apply("coalesce", [Field("key"), Text("a")])],
    ]);
    let (per, having, operand) = if reach == Reach::Entities {
        let per = select(vec![Field("owner"), Field("owner"), Field("sensor"), each, each_lower]);
        let having = option::weighted(0.4, condition(&aggregates(), 1));
        let operand = prop_oneof![aggregates(), number(&aggregates(), 1)];
        (per.prop_map(Some).boxed(), having.boxed(), operand.boxed())
    } else {
        (Just(None).boxed(), Just(None).boxed(), of_row(2))
    };
    (conditions, by, latest_by, per, having, vec(operand, MOST_COLUMNS))
        .prop_map(|(condition, by, latest_by, per, having, operands)| {
            (Formulas { condition, by, latest_by, per, having, probability: None }, operands)
        })
        .boxed()
}

impl Scenario {
    /// Puts `operands` into the query, and leaves out what the definitions do not settle.
    pub(super) fn fit(&mut self, operands: Vec<Expr>, columns: &[Column]) {
        let has_tenths = columns.iter().any(|column| column.palette == Palette::Tenths);
        for (column, (term, operand)) in self.query.terms.iter_mut().zip(operands).enumerate() {
            // Steps and distances are decimal, and what a float is in decimal is left open.
            let is_exact = !has_tenths
                && operand.keeps_to("+ - * neg abs floor least greatest count sum min max last");
            let coarse = || Classes::Buckets(["0", "1", "2.5"].map(Into::into).into());
            term.operand = operand;
            match &mut term.rule {
                Rule::In(_) if self.formulas.per.is_some() => {
                    // Whether `NA` is a word here is for the start of the input to show.
                    let cells = self.rows.iter_mut().map(|row| &mut row.values[column]);
                    cells.filter(|cell| present(cell).is_none()).flatten().for_each(String::clear);
                    let name = ["last", "first"][column % 2];
                    term.operand = Expr::Aggregate(name, vec![Expr::Words(column)]);
                }
                Rule::In(_) => {
                    term.operand = apply("coalesce", [Expr::Words(column), Expr::Text("red")])
                }
                Rule::Min(classes @ Classes::Range(..))
                | Rule::Max(classes @ Classes::Range(..)) => *classes = coarse(),
                _ if is_exact => {}
                Rule::Min(classes @ Classes::Step(_)) | Rule::Max(classes @ Classes::Step(_)) => {
                    *classes = Classes::Each
                }
                Rule::Around(_) | Rule::Between(..) => term.rule = Rule::Max(Classes::Each),
                _ => {}
            }
        }
        self.bind(columns, true);

        // Whether a branch that is not taken can make a row bad is left open.
        let is_strict = |expr: &&Expr| {
            expr.keeps_to("+ - * / neg abs sum avg min max")
                || !expr.nodes().contains(&&Expr::Column(0))
        };
        // So is whether `--select` and `--sort` can.
        let is_listed = self.listed().flat_map(Expr::nodes).any(|node| *node == Expr::Column(0));
        if is_listed || !self.expressions().iter().all(is_strict) {
            let firsts = self.rows.iter_mut().map(|row| &mut row.values[0]);
            firsts
                .filter(|cell| cell.as_deref() == Some("junk"))
                .for_each(|cell| *cell = Some("1".into()));
        }
        if self.nodes().contains(&&Expr::Field("tags")) {
            self.format = Format::JsonLines;
        }
    }

    /// Points each column at one that holds numbers, and names each `--let`.
    pub(super) fn bind(&mut self, columns: &[Column], is_computed: bool) {
        let numeric: Vec<usize> = (0..columns.len())
            .filter(|&column| columns[column].palette != Palette::Words)
            .collect();
        let mut named: Vec<Expr> = Vec::new();
        let mut bind = |expr: &mut Expr| match expr {
            Expr::Column(_) if numeric.is_empty() => *expr = apply("length", [Expr::Field("id")]),
            Expr::Column(column) => *column = numeric[*column % numeric.len()],
            Expr::Let(name, inner) => {
                let known = named.iter().position(|known| known == &**inner);
                *name = format!("v{}", known.unwrap_or(named.len()));
                named.extend(known.is_none().then(|| (**inner).clone()));
            }
            _ => {}
        };
        let Formulas { condition, by, having, .. } = &mut self.formulas;
        // A column of words stands bare only in a query of fields.
        let operands =
            self.query.terms.iter_mut().filter(|_| is_computed).map(|term| &mut term.operand);
        operands
            .chain([condition])
            .chain(by)
            .chain(having)
            .chain(&mut self.acting.select)
            .chain(self.acting.sort.iter_mut().map(|(item, _)| item))
            .for_each(|expr| expr.rewrite(&mut bind));
    }

    /// Those of the query, and of the flags that are given.
    fn expressions(&self) -> Vec<&Expr> {
        let (formulas, stages) = (&self.formulas, &self.stages);
        let operands = self.query.terms.iter().map(|term| &term.operand);
        operands
            .chain(stages.filters.then_some(&formulas.condition))
            .chain(formulas.by.iter().filter(|_| stages.by))
            .chain(formulas.latest_by.iter().filter(|_| stages.latest_by))
            .chain(&formulas.per)
            .chain(&formulas.having)
            .chain(&formulas.probability)
            .chain(self.listed())
            .collect()
    }

    fn listed(&self) -> impl Iterator<Item = &Expr> {
        self.acting.select.iter().chain(self.acting.sort.iter().map(|(item, _)| item))
    }

    pub fn nodes(&self) -> Vec<&Expr> {
        self.expressions().into_iter().flat_map(Expr::nodes).collect()
    }

    /// Each `--let`, after those that it uses.
    pub fn lets(&self) -> Vec<(&str, &Expr)> {
        let mut lets = Vec::new();
        for node in self.nodes() {
            if let Expr::Let(name, inner) = node
                && !lets.contains(&(name.as_str(), &**inner))
            {
                lets.push((name.as_str(), &**inner));
            }
        }
        lets
    }

    /// Each aggregate, under its name in an entity's `row`.
    pub fn aggregates(&self) -> Vec<(String, &Expr)> {
        let lets = self.lets();
        let name = |aggregate: &Expr| match lets.iter().find(|(_, inner)| *inner == aggregate) {
            Some((name, _)) => name.to_string(),
            None => aggregate.to_string(),
        };
        let aggregates =
            self.nodes().into_iter().filter(|node| matches!(node, Expr::Aggregate(..)));
        aggregates.map(|aggregate| (name(aggregate), aggregate)).collect()
    }
}
