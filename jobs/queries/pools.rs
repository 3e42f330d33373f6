//! Assigns each new query of a job with `--per` or `--latest-by` to an existing or a new pool.
//!
//! A pool holds the entities or the latest rows that several queries share. An existing pool takes a query only if it
//! already computes all of the query's aggregates. For example, a running pool with `avg(temp)` and `count()` can take
//! `count() max`, but `sum(temp) max` needs a new pool.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::QueryId;
use crate::query::many::pooling::{aggregate_name, pool_name};
use crate::query::many::roster::Named;
use crate::runtime::queries::{QueryForm, Role, StandingQueries, StandingQuery};

pub struct Pools<'a> {
    before: &'a StandingQueries,
    /// The existing pools that can take more queries, each with its aggregates. The key is the name from `describe`.
    open: HashMap<String, Vec<(QueryId, BTreeSet<String>)>>,
    /// The pools being created for this roster, under the same keys. These can still gain aggregates.
    new: HashMap<String, (Named, BTreeSet<String>)>,
    by_form: HashMap<*const QueryForm, QueryId>,
}

/// A name that is equal for all forms that can share a pool, and the names of this form's aggregates.
fn describe(form: &QueryForm) -> (String, BTreeSet<String>) {
    let QueryForm { schema, places, .. } = form;
    let name = if schema.entities.is_some() { pool_name(schema, places) } else { schema.form() };
    (name, schema.aggregates().iter().map(|own| aggregate_name(own, places)).collect())
}

fn needs_table(form: &QueryForm) -> bool {
    form.schema.latest_by.is_some() && form.schema.skip_bad_rows
}

impl Pools<'_> {
    /// `joins` says whether new queries start with the rows that are already live. Only then may they join the pools of
    /// `before`, which hold such rows.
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

    /// The id of the pool for a new query of this `form`. A new pool increments `last` and takes that id.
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

    /// The pools that `queries` use, sorted by id.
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
