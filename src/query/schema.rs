//! The `Schema`: what a job asks of each row, parsed from the texts of its flags.
//!
//! All flags share one list of fields, and refer to a field by its position there. For `-q 'price min' --by city`,
//! `price` is field 0 and `city` is field 1. Parsing reads no input, so it cannot tell whether a field exists.

use super::expressions::expression::{Aggregate, Expr, Operand};
use super::expressions::field::{Field, Fields, Mention, split_names};
use super::lookup::{Lookup, note_deciding};
use super::results::measures::{MeasureTexts, Measures};
use super::results::selection::{Selection, SelectionTexts};
use super::scoring::entities::Entities;
use super::scoring::key::Key;
use super::scoring::preference::Missing;
use super::scoring::preferences::Query;
use super::scoring::probability;
use super::syntax::parser::Parser;
use crate::model::{AsIs, Error, TimeSpelling};
use std::sync::Arc;

/// The field that every row offers: the path of its input.
pub const FILE_FIELD: &str = "_file";

/// Where a row's time comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Timing {
    /// Rows need no time.
    None,
    /// These fields, joined by spaces.
    Fields(Vec<usize>),
    /// Posts take their time from this field. Other rows have no time of their own.
    OfPosts(usize),
}

impl Timing {
    /// The fields that hold the time of a row of the given kind.
    pub fn fields(&self, is_post: bool) -> &[usize] {
        match self {
            Timing::Fields(fields) => fields,
            Timing::OfPosts(field) if is_post => std::slice::from_ref(field),
            _ => &[],
        }
    }
}

/// The texts of the flags that refer to fields.
#[derive(Default)]
pub struct SchemaTexts<'a> {
    pub query: &'a str,
    pub lets: &'a [String],
    pub condition: Option<&'a str>,
    /// The `where` and the `having` of one of many queries.
    pub own_condition: Option<&'a str>,
    pub own_having: Option<&'a str>,
    /// For a pool: further queries, each with its `having`, whose aggregates the pool must compute too.
    pub founders: &'a [(Box<str>, Option<Box<str>>)],
    pub by: Option<&'a str>,
    pub per: Option<&'a str>,
    pub having: Option<&'a str>,
    pub probability: Option<&'a str>,
    pub id: Option<&'a str>,
    pub latest_by: Option<&'a str>,
    pub time: Option<&'a str>,
    pub selection: SelectionTexts<'a>,
    /// For each `--lookup`: the table's name, and the expression that gives a row's key.
    pub lookups: Vec<(&'a str, &'a str)>,
    pub measures: Option<MeasureTexts<'a>>,
}

/// The fields of a job, and the role of each. The members refer to a field by its position in `fields`.
#[derive(Clone, Debug)]
pub struct Schema {
    /// The query's fields come first.
    pub fields: Fields,
    /// With `--per`, an `Expr::Field` in the query is the position of an aggregate, and not of a field.
    pub query: Query,
    pub condition: Option<Expr>,
    pub key: Option<Key>,
    pub entities: Option<Entities>,
    pub id: Key,
    /// Whether `--id` was given, so that every input must have it.
    pub needs_id: bool,
    pub latest_by: Option<Key>,
    pub timing: Timing,
    pub selection: Selection,
    pub lookups: Vec<Lookup>,
    pub indicators: Option<Arc<Measures>>,
    /// How many regular expressions it has compiled.
    pub patterns: usize,
    pub missing: Missing,
    pub skip_bad_rows: bool,
    pub as_is: AsIs,
    /// The names that the folders above every input give values to.
    pub folder_fields: Vec<String>,
}

impl Schema {
    /// Parses the flags. Without `--time`, posts use their own `time` field if the job `wants_time`, or has a
    /// `first` or `last` aggregate.
    pub fn parse(
        texts: &SchemaTexts,
        times: &TimeSpelling,
        wants_time: bool,
    ) -> Result<Schema, Error> {
        let mut parser = Parser::new(times, texts.per.is_some());
        texts.lets.iter().try_for_each(|text| parser.define(text))?;
        parser.of_entities = parser.has_entities;
        let mut query = Query::parse(texts.query, &mut parser)?;
        query.probability =
            texts.probability.map(|text| probability::parse(text, &mut parser)).transpose()?;
        let measures = texts.measures.map(|texts| Measures::parse(texts, &query, &mut parser));
        let indicators = measures.transpose()?.map(Arc::new);
        query.is_measured = texts.measures.is_some_and(|texts| texts.has_volume);
        let all = parser.condition("--having condition", texts.having)?;
        let having = both(all, parser.condition("`having`", texts.own_having)?);
        if texts.per.is_some() {
            for (query, having) in texts.founders.iter() {
                Query::parse(query, &mut parser)?;
                parser.condition("`having`", having.as_deref())?;
            }
        }
        parser.of_entities = false;
        let all = parser.condition("--where condition", texts.condition)?;
        let condition = both(all, parser.condition("`where`", texts.own_condition)?);
        let mut key = |flag, text: Option<&str>, takes_each| {
            text.map(|text| Key::parse(flag, text, &mut parser, takes_each)).transpose()
        };
        let (by, per) = (key("--by", texts.by, true)?, key("--per", texts.per, true)?);
        let latest_by = key("--latest-by", texts.latest_by, false)?;
        let id = Key::parse("--id", texts.id.unwrap_or("\"id\""), &mut parser, false)?;

        let mut selection = Selection::parse(texts.selection, per.as_ref(), &mut parser)?;

        let mut lookups = Vec::new();
        for &(name, key) in &texts.lookups {
            lookups.push((name, Key::parse("--lookup", key, &mut parser, false)?));
        }
        let (mut fields, aggregates) = (parser.fields.clone(), parser.aggregates.clone());
        let patterns = parser.patterns;
        parser.check_unused_lets()?;
        let by_time = aggregates.iter().any(|aggregate| aggregate.reduction.is_by_time());
        let mut intern = |name: &str| fields.intern(Field::named(name), Mention::default());
        let timing = match texts.time {
            Some(names) => Timing::Fields(split_names(names).map(intern).collect()),
            None if wants_time || by_time => Timing::OfPosts(intern("time")),
            None => Timing::None,
        };
        if let (Timing::Fields(fields), None) = (&timing, &per)
            && fields.len() == 1
        {
            selection.times.clone_from(fields);
        }
        selection.words = (0..aggregates.len()).filter(|&at| !aggregates[at].is_numeric).collect();
        let lookups =
            lookups.into_iter().map(|(name, key)| Lookup::new(name, key, &fields)).collect();
        let mut schema = Schema {
            fields,
            lookups,
            indicators,
            patterns,
            query,
            condition,
            key: by,
            entities: per.map(|per| Entities { per, aggregates, having }),
            id,
            needs_id: texts.id.is_some(),
            latest_by,
            timing,
            selection,
            missing: Missing::Worst,
            skip_bad_rows: false,
            as_is: AsIs::default(),
            folder_fields: Vec::new(),
        };
        let deciding = schema.deciding_fields();
        note_deciding(&mut schema.lookups, &deciding);
        Ok(schema)
    }

    /// The key of `--per`.
    pub fn per(&self) -> Option<&Key> {
        self.entities.as_ref().map(|entities| &entities.per)
    }

    /// Empty without `--per`.
    pub fn aggregates(&self) -> &[Aggregate] {
        self.entities.as_ref().map_or(&[], |entities| &entities.aggregates)
    }

    /// The keys of `--by`, `--per` and `--latest-by`, for each of these flags that is given.
    fn keys(&self) -> impl Iterator<Item = &Key> {
        self.key.iter().chain(self.per()).chain(&self.latest_by)
    }

    /// The fields that its preferences and keys read.
    pub fn deciding_fields(&self) -> Vec<usize> {
        let mut fields = Vec::new();
        match self.entities {
            Some(_) => self.measures().iter().for_each(|expr| expr.reads(&[], &mut fields)),
            None => self.query.operands.iter().for_each(|own| own.expr.reads(&[], &mut fields)),
        }
        self.keys().for_each(|key| key.reads(&[], &mut fields));
        fields
    }

    /// The expressions that are read from a row as numbers: the query's operands, or with `--per` the arguments of
    /// its numeric aggregates.
    pub fn measures(&self) -> Vec<&Expr> {
        let Some(entities) = &self.entities else { return self.query.numbers().collect() };
        let numeric = entities.aggregates.iter().filter(|aggregate| aggregate.is_numeric);
        numeric.map(|aggregate| &aggregate.argument.expr).collect()
    }

    /// The input's field that the query's `operand` names. `None` if the operand is computed, or is an aggregate.
    pub fn input_field(&self, operand: usize) -> Option<usize> {
        self.query.operands[operand].expr.field().filter(|_| self.entities.is_none())
    }

    /// The fields that an input must have. `has` says for each field whether the input has it, which decides whether
    /// a name such as `-x` is a field or an expression.
    pub fn needed(&self, has: &[bool]) -> Vec<usize> {
        let operands: Vec<&Operand> = match self.entities {
            Some(_) => self.aggregates().iter().map(|aggregate| &aggregate.argument).collect(),
            None => self.query.operands.iter().chain(&self.query.probability).collect(),
        };
        let exprs = operands.into_iter().map(|operand| &operand.expr).chain(&self.condition);
        let mut fields = Vec::new();
        exprs.chain(self.selection.exprs()).for_each(|expr| expr.reads(has, &mut fields));
        let keys = self.keys().chain(self.needs_id.then_some(&self.id));
        let of_lookups = self.lookups.iter().map(|lookup| &lookup.key);
        keys.chain(of_lookups).for_each(|key| key.reads(has, &mut fields));
        fields.extend(self.timing.fields(false));
        let is_of_path = |name: &str| {
            name == FILE_FIELD
                || self.folder_fields.iter().any(|own| own.eq_ignore_ascii_case(name))
        };
        fields.retain(|&field| !is_of_path(&self.fields[field].name) && !self.is_looked_up(field));
        fields.sort_unstable();
        fields.dedup();
        fields
    }

    /// The parts of the condition's top-level `and`. Empty without a condition.
    pub fn conjuncts(&self) -> &[Expr] {
        self.condition.as_ref().map_or(&[], Expr::conjuncts)
    }

    /// The part of the schema that all queries of `--queries` share: the rows' times, `--where` and the lookups.
    pub fn shared(&self) -> Schema {
        let (operands, preferences, layout) = (Vec::new(), Vec::new(), Vec::new());
        Schema {
            query: Query { operands, preferences, layout, probability: None, ..self.query.clone() },
            key: None,
            entities: None,
            latest_by: None,
            id: Key::none(),
            needs_id: false,
            ..self.clone()
        }
    }

    /// The schema for the table of `--latest-by`. It has no preferences and runs no checks, because each query deals
    /// with the rows that it cannot use.
    pub fn of_latest_table(&self) -> Schema {
        let latest_by = self.latest_by.clone();
        let (timing, selection) = (Timing::None, Selection::default());
        Schema {
            latest_by,
            timing,
            selection,
            skip_bad_rows: true,
            as_is: AsIs::ALL,
            ..self.shared()
        }
    }

    pub fn is_looked_up(&self, field: usize) -> bool {
        self.lookups.iter().flat_map(|lookup| &lookup.fields).any(|&(own, _)| own == field)
    }

    /// Whether an operand's values are absent from the input's records, because they are computed or looked up.
    pub fn is_derived(&self, operand: &Operand) -> bool {
        !matches!(operand.expr, Expr::Field(field) if self.entities.is_some() || !self.is_looked_up(field))
    }

    /// A schema that reads no field, for a program that scores its own items.
    pub fn blank() -> Schema {
        let texts = SchemaTexts { query: "0 + 0 min", ..SchemaTexts::default() };
        Schema::parse(&texts, &TimeSpelling::default(), false).expect("the query is well formed")
    }

    /// The schema for reading a side table, such as that of `--lookup` or `--queries`: its `key`, and these `fields`
    /// as they are written. Each field comes with whether the table must have it. Also returns the positions of the
    /// fields.
    pub fn of_table(
        key: &str,
        fields: impl Iterator<Item = (Field, bool)>,
    ) -> Result<(Schema, Vec<usize>), Error> {
        let texts = SchemaTexts { query: "0 + 0 min", by: Some(key), ..SchemaTexts::default() };
        let mut schema = Schema::parse(&texts, &TimeSpelling::default(), false)?;
        for (field, is_required) in fields {
            let name = field.name.clone();
            let field = schema.fields.intern(field, Mention::default());
            if is_required {
                schema.selection.items.push(Operand::new(name, Expr::Field(field)));
            }
            schema.selection.fields.push(field);
        }
        let positions = schema.selection.fields.clone();
        Ok((schema, positions))
    }

    /// Whether `--by` has an `each(…)`, and whether `--per` has one.
    pub fn has_each(&self) -> (bool, bool) {
        (self.key.as_ref().is_some_and(Key::has_each), self.per().is_some_and(Key::has_each))
    }

    /// Whether rows have probabilities, and results chances.
    pub fn is_uncertain(&self) -> bool {
        self.query.probability.is_some()
    }

    /// The name of the field or expression that gives the ids in the result.
    pub fn id_name(&self) -> &str {
        &self.per().unwrap_or(&self.id).operand.name
    }

    pub fn key_name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| &*key.operand.name)
    }

    /// Whether this schema asks the same as `other`. Compares field positions only, so the caller must check that
    /// both have the same fields.
    pub fn asks_like(&self, other: &Schema) -> bool {
        let (a, b) = (&self.query, &other.query);
        (&a.operands, &a.preferences, &a.layout, &a.shape)
            == (&b.operands, &b.preferences, &b.layout, &b.shape)
            && a.probability == b.probability
            && (&self.condition, &self.key, &self.entities)
                == (&other.condition, &other.key, &other.entities)
            && (&self.id, &self.latest_by, &self.timing)
                == (&other.id, &other.latest_by, &other.timing)
    }
}

/// Joins the condition of all queries and a query's own with `and`, in that order.
fn both(all: Option<Expr>, own: Option<Expr>) -> Option<Expr> {
    match (all, own) {
        (Some(all), Some(own)) => {
            Some(Expr::Join(false, [all.conjuncts(), own.conjuncts()].concat()))
        }
        (all, own) => all.or(own),
    }
}
