//! What a source must read from an input. A `Demand` is all that sources know of a job's query.
//!
//! For `-q 'price / size min' --where 'stars > 3'`, the demand has the fields `price`, `size` and `stars`, and says
//! that `price` and `size` are ranked. With `--queries`, `Asked` adds the fields of all queries.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::sync::Arc;

use super::expressions::compare::truth;
use super::expressions::evaluate::Evaluator;
use super::expressions::expression::Expr;
use super::expressions::field::{Field, Fields, Mention};
use super::expressions::units::Literal;
use super::schema::{Schema, Timing};
use super::scoring::scored::ScoredBatch;
use crate::model::{AsIs, Batch, RowStatus, Spelling, TextCells, Type};

pub use super::schema::FILE_FIELD;

/// The fields that a message offers: its timestamp, its key and its topic.
pub const MESSAGE_FIELDS: [&str; 3] = ["_time", KEY_FIELD, TOPIC_FIELD];
pub const TOPIC_FIELD: &str = "_topic";
pub const KEY_FIELD: &str = "_key";

/// The fields to decode, and what a reader must know of each. Each number here is a position in `fields`.
#[derive(Clone, Debug)]
pub struct Demand {
    pub fields: Fields,
    /// The fields that the query itself reads.
    pub ranked: Vec<usize>,
    /// For each number that is compared, the fields that it comes from.
    pub measures: Vec<Vec<usize>>,
    /// The fields that `--select` or `--sort` reads, except those that a preference ranks directly as numbers.
    pub shown: Vec<usize>,
    /// The fields that are passed to a function or an arithmetic operator, aggregated or selected.
    pub computed: Vec<usize>,
    pub id: Option<usize>,

    pub latest_by: Option<usize>,
    /// The fields that `--latest-by` reads, including the keys of lookups that it depends on.
    pub replacing: Vec<usize>,
    /// Pairs a field such as `x[0]` with its list `x`. The list is read too, because a CSV cell can hold a JSON
    /// list.
    pub indexed: Vec<(usize, usize)>,
    pub timing: Timing,
    pub as_is: AsIs,
    /// Set by the command `columns`. It names no field, so readers must find the header or the records by their looks.
    pub is_exploring: bool,
    asker: Arc<Schema>,
    asked: Arc<Asked>,
}

/// What the queries of `--queries` add to their job's [`Demand`]. Each number is a field's position in that demand.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Asked {
    /// The fields that only the queries read. They come after the job's own.
    pub fields: Vec<Field>,

    pub queries: usize,
    read: BTreeSet<usize>,
    /// The fields in `read` whose names cannot also be read as expressions.
    named: BTreeSet<usize>,
    needed: BTreeSet<usize>,
    /// The fields that preferences and keys read.
    pub deciding: BTreeSet<usize>,
    ranked: BTreeSet<usize>,
    /// The fields that are compared as numbers directly, without arithmetic.
    numbers: BTreeSet<usize>,
    measures: BTreeSet<Vec<usize>>,
    computed: BTreeSet<usize>,
    indexed: BTreeSet<(usize, usize)>,
    literals: Vec<Literal>,
}

impl Asked {
    /// Adds what one query reads. `places` has the position of each field of the query's own demand among the job's.
    pub fn add(&mut self, schema: &Schema, places: &[usize]) {
        let own = Demand::of(schema);
        let all = |fields: &[usize]| Vec::from_iter(fields.iter().map(|&field| places[field]));
        self.read.extend(&places[..schema.fields.len()]);
        let mentions = places.iter().zip(&own.fields.mentions);
        self.named.extend(mentions.filter(|(_, it)| !it.is_ambiguous).map(|(place, _)| place));
        self.needed.extend(all(&own.needed(&[])));
        self.ranked.extend(all(&own.ranked));
        self.deciding.extend(all(&schema.deciding_fields()));
        self.numbers.extend(schema.measures().iter().filter_map(|it| Some(places[it.field()?])));
        self.measures.extend(own.measures.iter().map(|fields| all(fields)));
        self.computed.extend(all(&own.computed));
        self.indexed.extend(own.indexed.iter().map(|&(field, list)| (places[field], places[list])));
        for literal in &own.fields.literals {
            let literal = Literal { field: places[literal.field], ..literal.clone() };
            let is_alike = |known: &Literal| {
                known.field == literal.field && known.evidence() == literal.evidence()
            };
            if !self.literals.iter().any(is_alike) {
                self.literals.push(literal);
            }
        }
    }
}

impl Demand {
    pub fn of(schema: &Schema) -> Demand {
        let query = &schema.query;
        let is_ranked = |&field: &usize| query.numbers().any(|expr| expr.field() == Some(field));
        let (mut fields, mut replacing) = (schema.fields.clone(), Vec::new());
        let mut indexed = Vec::new();
        for (position, field) in schema.fields.iter().enumerate() {
            if let Some((list, _)) = field.split_list() {
                indexed.push((position, fields.intern(list, Mention::default())));
            }
        }
        if let Some(key) = &schema.latest_by {
            key.reads(&[], &mut replacing);
        }
        // If `--latest-by` reads a field from a lookup table, it also depends on the fields of the lookup's key.
        for lookup in schema.lookups.iter().rev() {
            if lookup.fields.iter().any(|(field, _)| replacing.contains(field)) {
                lookup.key.reads(&[], &mut replacing);
            }
        }
        Demand {
            fields,
            replacing,
            indexed,
            ranked: (0..query.fields.len()).collect(),
            asked: Arc::default(),
            measures: schema.measures().into_iter().map(|expr| expr.fields(&[])).collect(),
            shown: schema.selection.fields.iter().copied().filter(|it| !is_ranked(it)).collect(),
            computed: computed(schema),
            id: schema.id.field(),
            latest_by: schema.latest_by.as_ref().and_then(|key| key.field()),
            timing: schema.timing.clone(),
            as_is: schema.as_is,
            is_exploring: false,
            asker: Arc::new(Schema { skip_bad_rows: true, ..schema.clone() }),
        }
    }

    /// This demand, extended by what the queries of `--queries` have `asked` for.
    pub fn with(&self, asked: Arc<Asked>) -> Demand {
        fn add<'a, T: Clone + PartialEq + 'a>(
            own: &mut Vec<T>,
            more: impl IntoIterator<Item = &'a T>,
        ) {
            let new = Vec::from_iter(more.into_iter().filter(|item| !own.contains(item)).cloned());
            own.extend(new);
        }
        let mut demand = self.clone();
        for field in &asked.fields {
            demand.fields.intern(field.clone(), Mention::AMBIGUOUS);
        }
        asked.named.iter().for_each(|&field| demand.fields.mentions[field].is_ambiguous = false);
        add(&mut demand.fields.literals, &asked.literals);
        add(&mut demand.ranked, &asked.ranked);
        add(&mut demand.measures, &asked.measures);
        add(&mut demand.computed, &asked.computed);
        add(&mut demand.indexed, &asked.indexed);
        demand.shown.retain(|field| !asked.numbers.contains(field));
        Demand { asked, ..demand }
    }

    /// This demand, extended by the fields with these `names`. Also returns the positions of those fields.
    pub fn reading_also(&self, names: &[String]) -> (Demand, Vec<usize>) {
        let mut demand = self.clone();
        let add = |name: &String| {
            let new = || demand.fields.intern(Field::named(name), Mention::default());
            self.field_named(name).unwrap_or_else(new)
        };
        let positions = names.iter().map(add).collect();
        (demand, positions)
    }

    /// Whether a field is read only because it may hold the list that a field such as `x[0]` indexes.
    pub fn is_for_index(&self, field: usize) -> bool {
        field >= self.asker.fields.len()
            && !self.asked.read.contains(&field)
            && self.indexed.iter().any(|&(_, list)| list == field)
    }

    /// Whether the job itself reads a field, and not only some of its queries.
    pub fn is_own(&self, field: usize) -> bool {
        field < self.asker.fields.len()
    }

    /// Whether the job's condition, keys or preferences read the field with this name.
    pub fn tells_rows_apart_by(&self, name: &str) -> bool {
        let mut fields = self.asker.deciding_fields();
        if let Some(condition) = &self.asker.condition {
            condition.reads(&[], &mut fields);
        }
        self.field_named(name).is_some_and(|field| fields.contains(&field))
    }

    /// Whether `--where` leaves out every row that has this `text` in a `field`, whatever else it has.
    pub fn rules_out(&self, field: usize, text: &[u8], spelling: &Spelling) -> bool {
        let has = vec![true; self.fields.len()];
        let cells = TextCells::of_row(repeat_n(text, has.len()), spelling.clone());
        let evaluator = Evaluator { cells: &cells, rows: 1, has: &has, units: None };
        self.asker.conjuncts().iter().any(|part| {
            let fields = part.fields(&[]);
            !fields.is_empty()
                && fields.iter().all(|&read| read == field)
                && truth(&evaluator.column(part, Type::Number), 0)
                    .is_ok_and(|holds| holds != Some(true))
        })
    }

    /// `_key` or `_topic`, if `--latest-by` is that field. A message without a value then retracts the row with the
    /// same key or topic.
    pub fn retracting_field(&self) -> Option<&'static str> {
        [KEY_FIELD, TOPIC_FIELD]
            .into_iter()
            .find(|name| self.latest_by.is_some() && self.latest_by == self.field_named(name))
    }

    pub fn field_named(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    /// The fields that the job or any of its queries needs. `has` says for each field whether the input has it.
    pub fn needed(&self, has: &[bool]) -> Vec<usize> {
        BTreeSet::from_iter(self.required(has)).union(&self.asked.needed).copied().collect()
    }

    /// Whether any query of `--queries` has added to this demand.
    pub fn has_queries(&self) -> bool {
        self.asked.queries > 0
    }

    /// The fields without which the whole job fails. A field that only some of its queries need is not among them.
    pub fn required(&self, has: &[bool]) -> Vec<usize> {
        self.asker.needed(has)
    }

    /// The rows of `batch` that the job could not use, or that none of its many queries could.
    pub fn bad_rows(&self, batch: Batch) -> Vec<usize> {
        let numbers = Vec::from_iter(
            self.asked.numbers.iter().map(|&field| batch.cells.column(field, Type::Number)),
        );
        let statuses = ScoredBatch::new(&self.asker, batch).statuses;
        let is_bad = |&row: &usize| {
            let mut values = numbers.iter().map(|values| values.get(row));
            statuses[row] == RowStatus::Bad
                || values.clone().any(|value| value.is_err())
                    && !values.any(|value| value.is_ok_and(|value| value.float().is_some()))
        };
        (0..statuses.len()).filter(is_bad).collect()
    }
}

fn computed(schema: &Schema) -> Vec<usize> {
    fn add(expr: &Expr, in_call: bool, fields: &mut Vec<usize>) {
        if in_call && let Some(field) = expr.field() {
            fields.push(field);
        }
        let in_call = in_call || matches!(expr, Expr::Call(..));
        expr.parts().iter().for_each(|part| add(part, in_call, fields));
    }
    let mut fields = schema.selection.fields.clone();
    let keys = [schema.key.as_ref(), schema.per(), Some(&schema.id), schema.latest_by.as_ref()];
    let keys = keys.into_iter().flatten().map(|key| &key.operand.expr);
    let operands = if schema.entities.is_none() { &schema.query.operands[..] } else { &[] };
    for expr in keys.chain(&schema.condition).chain(operands.iter().map(|operand| &operand.expr)) {
        add(expr, false, &mut fields);
    }
    for aggregate in schema.aggregates() {
        add(&aggregate.argument.expr, true, &mut fields);
    }
    fields
}
