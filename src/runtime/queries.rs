//! A job's queries, each parsed once in a process. The query of `-q` is a list of one.

use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use foldhash::HashMap;

use super::context::Context;

use crate::model::{Error, ErrorKind, QueryId, quoted};
use crate::query::condition_index::ConditionIndex;
use crate::query::demand::Demand;
use crate::query::field::Field;
use crate::query::roster::{Named, Roster};
use crate::query::schema::{Schema, Timing};
use crate::query::variant::Variant;
use crate::sink::settings::OutputSettings;

/// What a job makes of the texts of a query.
pub trait Compiler: Send + Sync {
    fn schema(&self, named: &Named) -> Result<Schema, Error>;

    fn context(&self, schema: &Schema) -> Result<Context, Error>;
}

pub struct Queries {
    pub compiler: Box<dyn Compiler>,
    /// The job's own fields, which come first.
    own_fields: Vec<Field>,
    /// So many parts of each condition are the job's own.
    own_conjuncts: usize,

    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    fields: Vec<Field>,
    forms: HashMap<Box<str>, Weak<Form>>,
    /// By the version of their roster. Workers may be a few versions apart.
    standings: Vec<Weak<Standings>>,
}

/// What the queries of one [form](crate::query::variant) share.
pub struct Form {
    /// That of the first of them. The rows' times are read for all queries.
    pub schema: Arc<Schema>,
    /// The position of each field of its demand among the job's.
    pub places: Arc<[usize]>,
    /// Whether blocks are parsed by this very schema, as they are for the one query of `-q`.
    pub owns_blocks: bool,
    pub context: Arc<Context>,
    pub output: OnceLock<Arc<OutputSettings>>,
}

/// One query, ready to run.
pub struct Standing {
    pub named: Arc<Named>,
    pub form: Arc<Form>,
    pub variant: Variant,
    /// What this process's operators hold for it.
    pub bytes: AtomicIsize,
}

/// All those of a roster.
#[derive(Default)]
pub struct Standings {
    pub roster: Arc<Roster>,
    /// In the file's order.
    pub all: Vec<Arc<Standing>>,
    /// The queries of each form, in the same order.
    pub by_form: Vec<Vec<Arc<Standing>>>,
    positions: HashMap<QueryId, u32>,
}

impl Queries {
    /// For a job with this `schema`, which stands for all its queries.
    pub fn new(compiler: Box<dyn Compiler>, schema: &Schema) -> Queries {
        Queries {
            compiler,
            own_fields: Demand::of(schema).fields.to_vec(),
            own_conjuncts: schema.conjuncts().len(),
            known: Mutex::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// All that queries have read so far, beyond the job's own.
    pub fn fields(&self) -> Vec<Field> {
        self.known().fields.clone()
    }

    /// The form of a query, and how it varies that.
    pub fn parse(&self, named: &Named) -> Result<(Arc<Form>, Variant), Error> {
        self.parse_with(&mut self.known(), named)
    }

    fn parse_with(&self, known: &mut Known, named: &Named) -> Result<(Arc<Form>, Variant), Error> {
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
        let form = Arc::new(Form {
            schema: Arc::new(Schema { timing: Timing::None, ..schema }),
            places,
            owns_blocks: false,
            context,
            output: OnceLock::new(),
        });
        known.forms.insert(text.into(), Arc::downgrade(&form));
        Ok((form, Variant::default()))
    }

    /// Makes known that these are `all` the queries of a `roster`.
    pub fn publish(&self, roster: Roster, all: Vec<Arc<Standing>>) -> Arc<Standings> {
        self.known().add(Arc::new(roster), all)
    }

    pub fn standings(&self, roster: &Arc<Roster>) -> Result<Arc<Standings>, Error> {
        let mut known = self.known();
        let earlier = Vec::from_iter(known.standings.iter().filter_map(Weak::upgrade));
        if let Some(same) = earlier.iter().find(|earlier| earlier.roster.version == roster.version)
        {
            return Ok(same.clone());
        }
        if roster.fields.len() > known.fields.len() {
            known.fields.clone_from(&roster.fields);
        }
        let standing =
            |named: &Arc<Named>| match earlier.iter().find_map(|earlier| earlier.get(named.id)) {
                Some(same) => Ok(same.clone()),
                None => Ok(Standing::new(named.clone(), self.parse_with(&mut known, named)?)),
            };
        let all = roster.queries.iter().map(standing).collect::<Result<_, Error>>()?;
        Ok(known.add(roster.clone(), all))
    }

    /// An index of the conditions of these `forms`, by their positions.
    pub fn index<'a>(&self, forms: impl Iterator<Item = &'a Form>) -> ConditionIndex {
        // A row that fails a condition still replaces its predecessor.
        ConditionIndex::new(forms.map(|form| {
            (
                if form.schema.latest_by.is_some() {
                    &[]
                } else {
                    &form.schema.conjuncts()[self.own_conjuncts..]
                },
                &*form.places,
            )
        }))
    }
}

impl Known {
    fn add(&mut self, roster: Arc<Roster>, all: Vec<Arc<Standing>>) -> Arc<Standings> {
        let standings = Standings::new(roster, all);
        self.forms.retain(|_, form| form.strong_count() > 0);
        self.standings.retain(|earlier| earlier.strong_count() > 0);
        self.standings.push(Arc::downgrade(&standings));
        standings
    }
}

impl Form {
    /// The fields that it needs, and that are not among the job's that are `present`.
    pub fn lacking(&self, present: &[bool]) -> Vec<usize> {
        let has =
            Vec::from_iter(self.places.iter().map(|&field| present.get(field) == Some(&true)));
        self.schema.needed(&has).into_iter().filter(|&field| !has[field]).collect()
    }
}

impl Standing {
    pub fn schema(&self) -> Schema {
        self.form.schema.varied(&self.variant)
    }

    pub fn new(named: Arc<Named>, (form, variant): (Arc<Form>, Variant)) -> Arc<Standing> {
        Arc::new(Standing { named, form, variant, bytes: AtomicIsize::new(0) })
    }
}

impl Standings {
    fn new(roster: Arc<Roster>, all: Vec<Arc<Standing>>) -> Arc<Standings> {
        let (mut by_form, mut forms) = (Vec::new(), HashMap::default());
        for standing in &all {
            let position = *forms.entry(Arc::as_ptr(&standing.form)).or_insert(by_form.len());
            by_form.resize_with(forms.len(), Vec::new);
            by_form[position].push(standing.clone());
        }
        let positions = all.iter().map(|standing| standing.named.id).zip(0..).collect();
        Arc::new(Standings { roster, all, by_form, positions })
    }

    /// The one query of `-q` or of a program. Its id is 0, and it has no name.
    pub fn of_one(schema: Arc<Schema>, context: Arc<Context>) -> Arc<Standings> {
        let form = Form {
            schema,
            places: Arc::default(),
            owns_blocks: true,
            context,
            output: OnceLock::new(),
        };
        Standings::new(
            Arc::default(),
            vec![Standing::new(Arc::default(), (Arc::new(form), Variant::default()))],
        )
    }

    /// A query's place in the file.
    pub fn position(&self, query: QueryId) -> Option<u32> {
        self.positions.get(&query).copied()
    }

    pub fn get(&self, query: QueryId) -> Option<&Arc<Standing>> {
        Some(&self.all[self.position(query)? as usize])
    }

    /// Names the cause of an `error` at a limit: the query that has `met` it, or if all of them together
    /// have, the one that holds most. The first may hold some bytes that have yet to be counted.
    pub fn blame(&self, error: Error, met: Option<(usize, QueryId)>, context: &Context) -> Error {
        let is_shared = context.control.account(&mut 0, 0) > context.plan.limits.max_bytes;
        let held = |standing: &&Arc<Standing>| {
            standing.bytes.load(Ordering::Relaxed)
                + met
                    .filter(|&(_, query)| query == standing.named.id)
                    .map_or(0, |(bytes, _)| bytes as isize)
        };
        let (costly, role) = match met.filter(|_| !is_shared) {
            Some((_, query)) => (self.get(query), "has met this limit"),
            None => (self.all.iter().max_by_key(held), "holds the most"),
        };
        match costly.filter(|_| error.kind() == ErrorKind::Limit && context.has_queries) {
            Some(costly) => error.because(
                ErrorKind::Limit,
                &format!(
                    "the query {} {role}; the others go on once it is changed or removed",
                    quoted(&*costly.named.name)
                ),
            ),
            None => error,
        }
    }
}
