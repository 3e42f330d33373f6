//! A job's queries, parsed once in each process and shared by its workers. A job with `-q` has a list of one query.
//!
//! A `Roster` lists the queries as text. `Queries::standings` turns a roster into `StandingQueries`, the parsed queries
//! that the operators run. Queries that differ only in their targets share one `QueryForm`, and each keeps its own
//! targets in a `Variant`.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::atomic::AtomicIsize;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use foldhash::HashMap;

use super::context::Context;

use crate::model::{Error, QueryId, quoted};
use crate::query::demand::Demand;
use crate::query::expressions::field::Field;
use crate::query::many::condition_index::ConditionIndex;
use crate::query::many::roster::{Named, REPLAY_TABLE, Roster, SHARED_TABLE};
use crate::query::many::variant::Variant;
use crate::query::schema::{Schema, Timing};
use crate::sink::settings::OutputSettings;

/// Parses and plans a query with the job's options.
pub trait Compiler: Send + Sync {
    fn schema(&self, named: &Named) -> Result<Schema, Error>;

    fn context(&self, schema: &Schema) -> Result<Context, Error>;
}

pub struct Queries {
    pub compiler: Box<dyn Compiler>,
    /// The fields that the job reads whatever its queries are. They take the first positions, before those of queries.
    own_fields: Vec<Field>,
    /// How many leading conjuncts of each query's condition come from the job's own `--where`.
    own_conjuncts: usize,

    /// Under `--latest-by`: the form of the tables that pools share.
    table: Option<Arc<QueryForm>>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    fields: Vec<Field>,
    forms: HashMap<Box<str>, Weak<QueryForm>>,
    /// The parsed queries of each roster version still in use. Workers may be a few versions apart.
    standings: Vec<Weak<StandingQueries>>,
}

/// What the queries of one [form](crate::query::many::variant) share.
pub struct QueryForm {
    /// The schema of the first query that had this form. With many queries it has no timing, because the rows' times
    /// are read once for the whole job.
    pub schema: Arc<Schema>,
    /// For each field that the form reads, the position of that field among the job's fields.
    pub places: Arc<[usize]>,
    /// Whether blocks are parsed by this very schema, as they are for the one query of `-q`.
    pub owns_blocks: bool,
    pub context: Arc<Context>,
    pub output: OnceLock<Arc<OutputSettings>>,
}

/// Whether a `QueryId` names a query, a pool or a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Query,
    /// The entities or the latest rows of some queries.
    Pool,
    /// The keys of `--latest-by`, for the pools.
    Table,
}

/// A query, a pool or a table, ready to run.
pub struct StandingQuery {
    pub named: Arc<Named>,
    pub role: Role,
    pub form: Arc<QueryForm>,
    pub variant: Variant,
    /// The bytes of state that this process's operators hold for this query, pool or table.
    pub bytes: AtomicIsize,
    /// The error of the limit that was exceeded in this process. Each operator that sees it drops its state for this
    /// id, and tells the writer.
    pub overload: OnceLock<Error>,
}

/// The key by which `Readers` are grouped.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind {
    form_address: usize,
    has_table: bool,
    is_table: bool,
}

/// Queries, pools or tables of one `Kind`. A block is scored once for the whole group.
pub type Readers = Vec<Arc<StandingQuery>>;

/// The parsed queries, pools and tables of one roster.
#[derive(Default)]
pub struct StandingQueries {
    pub roster: Arc<Roster>,
    /// The queries, in the file's order.
    pub all: Vec<Arc<StandingQuery>>,
    /// The queries of each form, in the same order.
    pub by_form: Vec<Vec<Arc<StandingQuery>>>,
    /// The pools and the tables.
    pub shared: BTreeMap<QueryId, Arc<StandingQuery>>,
    /// The groups that get new blocks (index 0), and the groups that get replayed blocks (index 1).
    readers: [Vec<Readers>; 2],
    /// The queries of each pool.
    subscribers: HashMap<QueryId, Vec<Arc<StandingQuery>>>,
    positions: HashMap<QueryId, u32>,
}

impl Queries {
    /// `schema` is the job's own schema, with what all of its queries have in common.
    pub fn new(compiler: Box<dyn Compiler>, schema: &Schema, context: &Context) -> Queries {
        let own_fields = Demand::of(schema).fields.to_vec();
        let table = schema.latest_by.is_some().then(|| QueryForm {
            schema: Arc::new(schema.of_latest_table()),
            places: (0..own_fields.len()).collect(),
            owns_blocks: false,
            context: Arc::new(context.clone()),
            output: OnceLock::new(),
        });
        let (own_conjuncts, table) = (schema.conjuncts().len(), table.map(Arc::new));
        Queries { compiler, own_fields, own_conjuncts, table, known: Mutex::default() }
    }

    /// Makes the job read `fields`, although no query needs them yet.
    pub fn reserve(&self, fields: impl IntoIterator<Item = Field>) {
        let known = &mut self.known().fields;
        for field in fields {
            if !self.own_fields.contains(&field) && !known.contains(&field) {
                known.push(field);
            }
        }
    }

    /// Takes over the `fields` of an earlier job in their order, after this job's own fields.
    pub fn inherit(&self, fields: &[Field]) {
        let others = fields.iter().filter(|field| !self.own_fields.contains(field));
        self.known().fields = others.cloned().collect();
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The fields that queries have read so far, other than the job's own.
    pub fn fields(&self) -> Vec<Field> {
        self.known().fields.clone()
    }

    /// Parses a query into its form and its variant of that form.
    ///
    /// `check` gets the form, and [`fields`](Self::fields) extended by the query's new fields. If `check` fails, the
    /// new fields are removed again, so that the job does not start to read them.
    pub fn parse(
        &self,
        named: &Named,
        check: impl FnOnce(&Arc<QueryForm>, &[Field]) -> Result<(), Error>,
    ) -> Result<(Arc<QueryForm>, Variant), Error> {
        let mut known = self.known();
        let before = known.fields.len();
        let parsed = self.parse_with(&mut known, named)?;
        let checked = check(&parsed.0, &known.fields);
        // Truncating is safe: only a new form can refer to the new fields, and that form is dropped here too.
        checked.map(|()| parsed).inspect_err(|_| known.fields.truncate(before))
    }

    fn parse_with(
        &self,
        known: &mut Known,
        named: &Named,
    ) -> Result<(Arc<QueryForm>, Variant), Error> {
        let schema = self.compiler.schema(named)?;
        let text = schema.form();
        if let Some(form) = known.forms.get(&*text).and_then(Weak::upgrade) {
            let variant = schema.variant_of(&form.schema);
            return Ok((form, variant));
        }
        let context = Arc::new(self.compiler.context(&schema)?);
        tracing::debug!("plan of {} and its like: {}", quoted(&*named.name), context.plan);
        let place = |field: &Field| {
            let found =
                self.own_fields.iter().chain(&known.fields).position(|other| other == field);
            found.unwrap_or_else(|| {
                known.fields.push(field.clone());
                self.own_fields.len() + known.fields.len() - 1
            })
        };
        let places = Demand::of(&schema).fields.iter().map(place).collect();
        let form = Arc::new(QueryForm {
            schema: Arc::new(Schema { timing: Timing::None, ..schema }),
            places,
            owns_blocks: false,
            context,
            output: OnceLock::new(),
        });
        known.forms.insert(text.into(), Arc::downgrade(&form));
        Ok((form, Variant::default()))
    }

    /// Like `standings`, but reuses the queries that the caller has just `parsed`.
    pub fn publish(
        &self,
        roster: Roster,
        parsed: &[Arc<StandingQuery>],
    ) -> Result<Arc<StandingQueries>, Error> {
        self.standings_with(&Arc::new(roster), parsed)
    }

    pub fn standings(&self, roster: &Arc<Roster>) -> Result<Arc<StandingQueries>, Error> {
        self.standings_with(roster, &[])
    }

    fn standings_with(
        &self,
        roster: &Arc<Roster>,
        parsed: &[Arc<StandingQuery>],
    ) -> Result<Arc<StandingQueries>, Error> {
        let mut known = self.known();
        let earlier = Vec::from_iter(known.standings.iter().filter_map(Weak::upgrade));
        if let Some(same) = earlier.iter().find(|earlier| earlier.roster.version == roster.version)
        {
            return Ok(same.clone());
        }
        if roster.fields.len() > known.fields.len() {
            known.fields.clone_from(&roster.fields);
        }
        let parsed = HashMap::from_iter(parsed.iter().map(|own| (own.named.id, own)));
        let find = |id| {
            parsed.get(&id).copied().or_else(|| earlier.iter().find_map(|own| own.get(id))).cloned()
        };
        let mut stand = |all: &[Arc<Named>], role| {
            let standing = |named: &Arc<Named>| match find(named.id) {
                Some(same) => Ok(same),
                None => {
                    let (form, variant) = self.parse_with(&mut known, named)?;
                    Ok(StandingQuery::new(named.clone(), role, form, variant))
                }
            };
            all.iter().map(standing).collect::<Result<Vec<_>, Error>>()
        };
        let (all, mut shared) =
            (stand(&roster.queries, Role::Query)?, stand(&roster.pools, Role::Pool)?);
        let has_replay_table = !roster.replaying.is_empty() && !roster.is_rebuilding();
        for id in [SHARED_TABLE].into_iter().chain(has_replay_table.then_some(REPLAY_TABLE)) {
            let named = Arc::new(Named { id, cohort: id, ..Named::default() });
            let table = |form| StandingQuery::new(named, Role::Table, form, Variant::default());
            shared.extend(find(id).or_else(|| self.table.clone().map(table)));
        }
        let standings = StandingQueries::new(roster.clone(), all, shared);
        known.forms.retain(|_, form| form.strong_count() > 0);
        known.standings.retain(|earlier| earlier.strong_count() > 0);
        known.standings.push(Arc::downgrade(&standings));
        Ok(standings)
    }

    /// Indexes the condition of each group of `readers`. The index names a group by its position in the slice.
    pub fn index(&self, readers: &[Readers]) -> ConditionIndex {
        ConditionIndex::new(readers.iter().map(|readers| {
            let (form, has_table) = (&readers[0].form, readers[0].has_table());
            // A row that fails a condition still replaces its predecessor.
            let own = if has_table { &[] } else { &form.schema.conjuncts()[self.own_conjuncts..] };
            (own, &*form.places)
        }))
    }
}

impl QueryForm {
    /// The fields that the form needs and the input lacks, by their positions in the form's schema. `present` is
    /// indexed by the job's positions.
    pub fn lacking(&self, present: &[bool]) -> Vec<usize> {
        let has =
            Vec::from_iter(self.places.iter().map(|&field| present.get(field) == Some(&true)));
        self.schema.needed(&has).into_iter().filter(|&field| !has[field]).collect()
    }
}

impl StandingQuery {
    pub fn schema(&self) -> Schema {
        self.form.schema.varied(&self.variant)
    }

    pub fn new(
        named: Arc<Named>,
        role: Role,
        form: Arc<QueryForm>,
        variant: Variant,
    ) -> Arc<StandingQuery> {
        Arc::new(StandingQuery {
            named,
            role,
            form,
            variant,
            bytes: AtomicIsize::new(0),
            overload: OnceLock::new(),
        })
    }

    /// Whether this query, pool or table keeps the keys of `--latest-by` under its own id.
    pub fn has_table(&self) -> bool {
        let is_lone = self.form.owns_blocks && self.form.schema.latest_by.is_some();
        is_lone || self.role == Role::Table || self.named.has_table
    }

    pub fn kind(&self) -> Kind {
        Kind {
            form_address: Arc::as_ptr(&self.form).addr(),
            has_table: self.has_table(),
            is_table: self.role == Role::Table,
        }
    }
}

/// Groups `standings` by `key`. Groups are in order of first appearance, and members keep their order.
pub fn grouped<'a, K: Hash + Eq>(
    standings: impl Iterator<Item = &'a Arc<StandingQuery>>,
    key: impl Fn(&StandingQuery) -> K,
) -> Vec<Vec<Arc<StandingQuery>>> {
    let (mut groups, mut positions) = (Vec::new(), HashMap::default());
    for standing in standings {
        let position = *positions.entry(key(standing)).or_insert(groups.len());
        groups.resize_with(positions.len(), Vec::new);
        groups[position].push(standing.clone());
    }
    groups
}

impl StandingQueries {
    fn new(
        roster: Arc<Roster>,
        all: Vec<Arc<StandingQuery>>,
        shared: Vec<Arc<StandingQuery>>,
    ) -> Arc<StandingQueries> {
        let readers = [false, true].map(|is_replayed| {
            let reads = |standing: &&Arc<StandingQuery>| match standing.named.id {
                _ if standing.form.owns_blocks => true,
                id if is_replayed => roster.replaying.contains(&id) || id == REPLAY_TABLE,
                id => !roster.is_behind(id),
            };
            let unpooled = all.iter().filter(|standing| standing.named.pool.is_none());
            grouped(unpooled.chain(&shared).filter(reads), StandingQuery::kind)
        });
        let pooled = all.iter().filter(|own| own.named.pool.is_some() || own.form.owns_blocks);
        let pool = |standing: &StandingQuery| standing.named.pool.unwrap_or_default();
        Arc::new(StandingQueries {
            subscribers: grouped(pooled, pool)
                .into_iter()
                .map(|all| (pool(&all[0]), all))
                .collect(),
            by_form: grouped(all.iter(), |standing| Arc::as_ptr(&standing.form)),
            positions: all.iter().map(|standing| standing.named.id).zip(0..).collect(),
            shared: shared.into_iter().map(|standing| (standing.named.id, standing)).collect(),
            roster,
            all,
            readers,
        })
    }

    /// The same query of `-q` under another `roster`, which may list the query as lacking its history.
    pub fn of_roster(&self, roster: Arc<Roster>) -> Arc<StandingQueries> {
        StandingQueries::new(roster, self.all.clone(), Vec::new())
    }

    /// The groups that get replayed blocks if `is_replayed`, and otherwise the groups that get new blocks.
    pub fn readers(&self, is_replayed: bool) -> &[Readers] {
        &self.readers[usize::from(is_replayed)]
    }

    /// The queries of a `pool`. The query of `-q` is its own pool.
    pub fn subscribers(&self, pool: QueryId) -> &[Arc<StandingQuery>] {
        self.subscribers.get(&pool).map_or(&[], Vec::as_slice)
    }

    /// The pools that must be told when `table` replaces a row. `starts` is the sorted ids whose replay has just ended.
    pub fn followers(&self, table: QueryId, starts: &[QueryId]) -> Vec<QueryId> {
        if self.roster.pools.is_empty() || ![SHARED_TABLE, REPLAY_TABLE].contains(&table) {
            return vec![table];
        }
        let follows = |&pool: &QueryId| match table {
            SHARED_TABLE => !self.roster.is_behind(pool) || self.roster.is_rebuilding(),
            _ => self.roster.replaying.contains(&pool) || starts.binary_search(&pool).is_ok(),
        };
        let sharing = self.roster.pools.iter().filter(|pool| !pool.has_table);
        sharing.map(|pool| pool.id).filter(follows).collect()
    }

    /// The one query of `-q` or of a program. Its id is 0, and it has no name.
    pub fn of_one(schema: Arc<Schema>, context: Arc<Context>) -> Arc<StandingQueries> {
        let form = QueryForm {
            places: (0..schema.fields.len()).collect(),
            schema,
            owns_blocks: true,
            context,
            output: OnceLock::new(),
        };
        let standing =
            StandingQuery::new(Arc::default(), Role::Query, Arc::new(form), Variant::default());
        StandingQueries::new(Arc::default(), vec![standing], Vec::new())
    }

    /// The index of `query` in `all`.
    pub fn position(&self, query: QueryId) -> Option<u32> {
        self.positions.get(&query).copied()
    }

    pub fn get(&self, query: QueryId) -> Option<&Arc<StandingQuery>> {
        self.position(query).map(|at| &self.all[at as usize]).or_else(|| self.shared.get(&query))
    }
}
