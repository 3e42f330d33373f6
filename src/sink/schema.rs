//! The result schema: which fields the lines of a result have. Every sink takes its columns from here.
//!
//! A line has one field for each [`Role`] in its schema. The outputs arrange a group of two rows like this:
//!
//! | output | arrangement | example |
//! | --- | --- | --- |
//! | JSON, programs | [`ResultSchema::roles`]: a list in each field | `group`, `n` |
//! | CSV, Parquet, tables for people | [`ResultSchema::columns`]: a column for each member | `member1`, `member2`, `n1`, `n2` |
//! | stored tables | [`ResultSchema::stored_roles`]: a line for each member | `group`, `id`, `n`, `row` |

use std::borrow::Cow;

use smallvec::SmallVec;

use super::entry::{Body, OutputLine};
use super::kinds::Kind;
use super::settings::OutputSettings;
use crate::kernel::plan::{Goal, GroupForm};
use crate::model::GroupAggregate;

/// What a field of a line says. JSON and stored tables have their fields in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The start of a tumbling window.
    From,
    /// The time of the report, or the number of rows that it covers.
    At,
    /// `+` for what enters, and `-` for what leaves.
    Op,
    Query,
    Key,
    /// The number of groups.
    Count,
    /// The number of rows in a skyline that is measured.
    Size,
    Hypervolume,
    /// The reference that `measure` has chosen.
    Reference,
    /// Marks a snapshot without lines.
    Empty,
    /// The ids of a group's members.
    Group,
    Id,
    /// A row's place in its input, from 1.
    Number,
    /// The process that has read a row.
    Process,
    Layer,
    /// With `--within`: whether the row is on the front itself.
    Skyline,
    /// The number of rows that a group dominates.
    Score,
    Probability,
    Pick,
    Parents,
    Aggregate,
    Why,
    /// The id of the row that has pushed a row out.
    By,
    /// The row as it was read, or what `--select` says of it.
    Record,
    /// What `--select` says of each member of a group.
    Records,
}

impl Role {
    /// The kind of the field's values, in a table with a line for each member of a group.
    pub fn kind(self, goal: Goal) -> Kind {
        use Role::*;
        match self {
            From | At => Kind::Time,
            Op | Query | Key | Id | Why | By => Kind::Text,
            // Only the number of pairs is sure to fit in 64 bits.
            Count if !matches!(goal, Goal::Groups { k: ..=2, .. }) => Kind::Count,
            Count | Size | Group | Number | Process | Layer | Score | Pick => Kind::Integer,
            Hypervolume | Probability => Kind::Float,
            Empty | Skyline => Kind::Boolean,
            Reference | Parents | Aggregate | Record | Records => Kind::Json,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Role::From => "from",
            Role::At => "at",
            Role::Op => "op",
            Role::Query => "query",
            Role::Key => "key",
            Role::Count => "count",
            Role::Size => "size",
            Role::Hypervolume => "hypervolume",
            Role::Reference => "reference",
            Role::Skyline => "skyline",
            Role::Empty => "empty",
            Role::Group => "group",
            Role::Id => "id",
            Role::Number => "n",
            Role::Process => "process",
            Role::Layer => "layer",
            Role::Score => "score",
            Role::Probability => "probability",
            Role::Pick => "pick",
            Role::Parents => "parents",
            Role::Aggregate => "aggregate",
            Role::Why => "why",
            Role::By => "by",
            Role::Record => "row",
            Role::Records => "rows",
        }
    }
}

/// Which moment a line is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Last,
    Snapshot,
    Window,
    Change,
}

/// What a line stands for.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Row {
        has_parents: bool,
    },
    /// A group with this many members.
    Group(usize),
    /// With `--emit members`: `Id` is the id of a row, and `Ids` the ids of a group with this many members.
    Id,
    Ids(usize),
    Count,
    Measure,
}

impl Subject {
    /// The subject of the lines of a job's whole result.
    fn of_job(settings: &OutputSettings) -> Subject {
        match settings.goal {
            _ if settings.is_measure => Subject::Measure,
            Goal::Groups { form: GroupForm::Count, .. } => Subject::Count,
            Goal::Groups { k, .. } => Subject::Group(k as usize),
            goal => {
                Subject::Row { has_parents: matches!(goal, Goal::Layers { parents: true, .. }) }
            }
        }
    }
}

/// A column of an output that has no lists.
pub struct Column<'a> {
    pub name: Cow<'a, str>,
    pub role: Role,
    /// The position of the member that the column is about. A row is its own member 0.
    pub member: usize,
    /// The position of the column's item in `--select`, or of an aggregate's preference in the query.
    pub item: usize,
}

pub struct ResultSchema<'a> {
    settings: &'a OutputSettings,
    subject: Subject,
    /// The fields of a line. JSON leaves out a field that has no value, such as the `row` of an exit.
    pub roles: SmallVec<[Role; 16]>,
}

impl<'a> ResultSchema<'a> {
    /// The schema of a job's whole result.
    pub fn of_job(settings: &'a OutputSettings, timing: Timing) -> ResultSchema<'a> {
        ResultSchema::new(settings, timing, Subject::of_job(settings))
    }

    /// The schema of `entry` and of the other lines of its feed or result.
    pub fn of(entry: &OutputLine, settings: &'a OutputSettings) -> ResultSchema<'a> {
        let timing = match entry.period {
            _ if entry.change.is_some() => Timing::Change,
            Some(period) if period.from.is_some() => Timing::Window,
            Some(_) => Timing::Snapshot,
            None => Timing::Last,
        };
        let subject = match (entry.body, settings.goal) {
            (Body::Row(change), _) => Subject::Row { has_parents: change.parents.is_some() },
            (Body::Group(members, ..), _) => Subject::Group(members.len()),
            (Body::Ids(ids, _), Goal::Groups { .. }) => Subject::Ids(ids.len()),
            (Body::Ids(..), _) => Subject::Id,
            (Body::Count(_), _) => Subject::Count,
            (Body::Measure(..), _) => Subject::Measure,
            (Body::Empty, _) => Subject::of_job(settings),
        };
        ResultSchema::new(settings, timing, subject)
    }

    fn new(settings: &'a OutputSettings, timing: Timing, subject: Subject) -> ResultSchema<'a> {
        let (asked, goal) = (&settings.schema, settings.goal);
        let is_row = matches!(subject, Subject::Row { .. });
        let is_group = matches!(subject, Subject::Group(_));
        let has_members = is_group || matches!(subject, Subject::Ids(_));
        let is_total = matches!(subject, Subject::Count | Subject::Measure);
        let all = [
            (Role::From, timing == Timing::Window),
            (Role::At, timing != Timing::Last),
            (Role::Op, timing == Timing::Change && !is_total),
            (Role::Query, settings.has_queries),
            (Role::Key, asked.key.is_some()),
            (Role::Count, subject == Subject::Count),
            (Role::Size, subject == Subject::Measure),
            (Role::Hypervolume, subject == Subject::Measure),
            (Role::Reference, subject == Subject::Measure && settings.chooses_reference),
            (Role::Empty, timing == Timing::Snapshot),
            (Role::Group, has_members),
            (Role::Id, is_row || subject == Subject::Id),
            (Role::Number, is_row || is_group),
            (Role::Process, (is_row || is_group) && settings.partitioned),
            (Role::Layer, is_row && matches!(goal, Goal::Layers { .. })),
            (Role::Skyline, is_row && settings.has_near_rows),
            (Role::Score, is_group && goal.ranks_groups() && !asked.is_uncertain()),
            (Role::Probability, (is_row || is_group) && asked.is_uncertain()),
            (Role::Pick, is_row && settings.shortlist.pick.is_some()),
            (Role::Parents, subject == Subject::Row { has_parents: true }),
            (Role::Aggregate, is_group && asked.query.aggregate.is_some()),
            (Role::Why, is_row && timing == Timing::Change),
            (Role::By, is_row && timing == Timing::Change),
            (Role::Record, is_row || subject == Subject::Id),
            (Role::Records, has_members && !asked.selection.items.is_empty()),
        ];
        let roles = all.into_iter().filter_map(|(role, is_there)| is_there.then_some(role));
        ResultSchema { settings, subject, roles: roles.collect() }
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// Whether a line's [`columns`](Self::columns) are followed by the columns of its row as it was read.
    pub fn has_input_columns(&self) -> bool {
        matches!(self.subject, Subject::Row { .. }) && !self.selects()
    }

    fn selects(&self) -> bool {
        !self.settings.schema.selection.items.is_empty()
    }

    /// The fields of a stored table. `group` numbers the groups, and each selected item has a column of its own.
    pub fn stored_roles(&self) -> Vec<Role> {
        let mut roles = self.roles.to_vec();
        roles.retain(|role| !matches!(role, Role::Record | Role::Records));
        if self.has(Role::Group) {
            roles.push(Role::Id);
        }
        if self.has(Role::Number) && !self.selects() {
            roles.push(Role::Record);
        }
        roles.sort();
        roles
    }

    /// The columns of CSV, of Parquet and of tables for people.
    pub fn columns(&self) -> Vec<Column<'a>> {
        use Role::*;
        let (query, items) = (&self.settings.schema.query, &self.settings.schema.selection.items);
        let (members, order) = match self.subject {
            Subject::Group(k) | Subject::Ids(k) => {
                (k, &[Group, Score, Probability, Aggregate, Number, Records][..])
            }
            _ => {
                (1, &[Pick, Id, Number, Layer, Skyline, Probability, Parents, Why, By, Record][..])
            }
        };
        let order =
            [From, At, Op, Query, Key, Count, Size, Hypervolume, Reference].iter().chain(order);
        let mut columns = Vec::with_capacity(self.roles.len() + items.len());
        for &role in order.filter(|&&role| self.has(role)) {
            let column =
                |name: String, member, item| Column { name: name.into(), role, member, item };
            let numbered = |word| {
                (0..members).map(move |member| column(format!("{word}{}", member + 1), member, 0))
            };
            match role {
                // `--select` names the columns. The id stays where changes or parents refer to it.
                Number if self.selects() => {}
                Id if self.selects() && !self.has(Op) && !self.has(Parents) => {}
                Group => columns.extend(numbered("member")),
                Number if self.has(Group) => columns.extend(numbered("n")),
                Aggregate => {
                    let is_sum = query.aggregate == Some(GroupAggregate::Sum);
                    let word = if is_sum { "sum" } else { "worst" };
                    for (item, preference) in query.preferences.iter().enumerate() {
                        let name = &query.operands[preference.operand].name;
                        columns.push(column(format!("{word}.{name}"), 0, item));
                    }
                }
                Record | Records => {
                    for member in 0..members {
                        for (item, name) in items.iter().map(|item| &item.name).enumerate() {
                            let name = match columns.iter().any(|other| other.name == **name) {
                                _ if role == Records => format!("member{}.{name}", member + 1),
                                true => format!("row.{name}"),
                                false => name.clone(),
                            };
                            columns.push(column(name, member, item));
                        }
                    }
                }
                _ => columns.push(Column { name: role.name().into(), role, member: 0, item: 0 }),
            }
        }
        columns
    }
}

/// The name for a column of the input that follows `columns`. A name that is taken gets `row.` before it.
pub fn name_after<'a>(columns: &[Column], name: &'a str) -> Cow<'a, str> {
    let is_taken = columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    if is_taken { format!("row.{name}").into() } else { name.into() }
}
