//! Gives each new query of a job with `--per` or `--latest-by` its pool: one that is there, or a new one.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::QueryId;
use crate::query::many::pooling::{aggregate_name, pool_name};
use crate::query::many::roster::Named;
use crate::runtime::queries::{QueryForm, Role, StandingQueries, StandingQuery};

pub struct Pools<'a> {
    before: &'a StandingQueries,
    /// The pools that were there and take further queries, with their aggregates, by what their queries share.
    open: HashMap<String, Vec<(QueryId, BTreeSet<String>)>>,
    /// The new pools in the same way. These can still be given further aggregates.
    new: HashMap<String, (Named, BTreeSet<String>)>,
    by_form: HashMap<*const QueryForm, QueryId>,
}

/// What the queries of one pool share, and the aggregates of this `form`.
fn describe(form: &QueryForm) -> (String, BTreeSet<String>) {
    let QueryForm { schema, places, .. } = form;
    let name = if schema.entities.is_some() { pool_name(schema, places) } else { schema.form() };
    (name, schema.aggregates().iter().map(|own| aggregate_name(own, places)).collect())
}

fn needs_table(form: &QueryForm) -> bool {
    form.schema.latest_by.is_some() && form.schema.skip_bad_rows
}

impl Pools<'_> {
    /// Only where a new query is to start with the live rows can it `join` a pool that was there `before`.
    pub fn new(before: &StandingQueries, joins: bool) -> Pools<'_> {
        let mut open: HashMap<_, Vec<_>> = HashMap::default();
        for StandingQuery { named, form, .. } in
            before.shared.values().map(|own| &**own).filter(|own| own.role == Role::Pool)
        {
            if joins
                && !named.founders.is_empty()
                && !named.has_ended()
                && (named.has_table || !needs_table(form))
            {
                let (name, aggregates) = describe(form);
                open.entry(name).or_default().push((named.id, aggregates));
            }
        }
        Pools { before, open, new: HashMap::default(), by_form: HashMap::default() }
    }

    /// Whether a query can stay in its pool. It cannot if the job has begun to skip bad rows, and the pool has no table.
    pub fn suits(&self, query: &StandingQuery) -> bool {
        let pool = query.named.pool.and_then(|pool| self.before.get(pool));
        pool.is_none_or(|pool| pool.has_table() || !needs_table(&query.form))
    }

    /// The pool for a new query of this `form`. A new pool gets the id after the `last`.
    pub fn assign(&mut self, named: &Named, form: &Arc<QueryForm>, last: &mut QueryId) -> QueryId {
        let find = || {
            let (name, wanted) = describe(form);
            if let Some(&(id, _)) =
                self.open.get(&name).into_iter().flatten().find(|(_, all)| all.is_superset(&wanted))
            {
                return id;
            }
            let (pool, all) = self.new.entry(name).or_insert_with(|| {
                *last += 1;
                (
                    Named { cohort: *last, has_table: needs_table(form), ..named.copy(*last) },
                    BTreeSet::new(),
                )
            });
            if pool.founders.is_empty() || !all.is_superset(&wanted) {
                pool.founders.push((named.query.clone(), named.having.clone()));
                all.extend(wanted);
            }
            pool.id
        };
        *self.by_form.entry(Arc::as_ptr(form)).or_insert_with(find)
    }

    /// The pools of these `queries`, by their ids.
    pub fn used_by(self, queries: &[Arc<Named>]) -> Vec<Arc<Named>> {
        let used = BTreeSet::from_iter(queries.iter().filter_map(|named| named.pool));
        let new = self.new.into_values().map(|(pool, _)| Arc::new(pool));
        let mut all = Vec::from_iter(
            self.before
                .roster
                .pools
                .iter()
                .cloned()
                .chain(new)
                .filter(|pool| used.contains(&pool.id)),
        );
        all.sort_by_key(|pool| pool.id);
        all
    }
}
