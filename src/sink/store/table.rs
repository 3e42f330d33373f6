//! A stored table: its columns, and a result's entries as its lines.

use crate::kernel::plan::{Goal, GroupForm};
use crate::model::{GroupScore, Row, Value, display, key_parts, split_number};
use crate::query::typed::Typed;
use crate::sink::describe::{Describer, float_text, key_json};
use crate::sink::entry::{Body, Entry};
use crate::sink::settings::{OutputSettings, Storage};

/// The type of a value or a column. That of a selected one is `Unknown` until it has a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Unknown,
    Boolean,
    Integer,
    Float,
    /// A number that no float holds.
    Exact,
    Time,
    Json,
    Text,
}

/// A value for each column, as text. A missing one is `Unknown`.
pub type Line = Vec<(Kind, String)>;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    From,
    At,
    Query,
    Key,
    Count,
    Size,
    Hypervolume,
    Group,
    Id,
    Number,
    Process,
    Layer,
    Score,
    Probability,
    Pick,
    Parents,
    Aggregate,
    Record,
}

pub struct Table {
    pub name: String,
    /// The columns of the job's own, and then the selected ones.
    pub columns: Vec<(String, Kind)>,
    roles: Vec<Role>,
}

pub fn quoted_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Table {
    pub fn new(storage: &Storage, settings: &OutputSettings) -> Table {
        let (schema, goal) = (&settings.schema, settings.goal);
        let is_count = matches!(goal, Goal::Groups { form: GroupForm::Count, .. });
        let (has_rows, has_groups) =
            (!is_count && !settings.is_measure, matches!(goal, Goal::Groups { .. }) && !is_count);
        let all = [
            (Role::From, "from", Kind::Time, storage.has_windows),
            (Role::At, "at", Kind::Time, storage.has_windows),
            (Role::Query, "query", Kind::Text, settings.has_queries),
            (Role::Key, "key", Kind::Text, schema.key.is_some()),
            (Role::Count, "count", Kind::Exact, is_count),
            (Role::Size, "size", Kind::Integer, settings.is_measure),
            (Role::Hypervolume, "hypervolume", Kind::Float, settings.is_measure),
            (Role::Group, "group", Kind::Integer, has_groups),
            (Role::Id, "id", Kind::Text, has_rows),
            (Role::Number, "n", Kind::Integer, has_rows),
            (Role::Process, "process", Kind::Integer, has_rows && settings.partitioned),
            (Role::Layer, "layer", Kind::Integer, matches!(goal, Goal::Layers { .. })),
            (Role::Score, "score", Kind::Integer, goal.ranks_groups() && !schema.is_uncertain()),
            (Role::Probability, "probability", Kind::Float, has_rows && schema.is_uncertain()),
            (Role::Pick, "pick", Kind::Integer, settings.shortlist.pick.is_some()),
            (
                Role::Parents,
                "parents",
                Kind::Json,
                matches!(goal, Goal::Layers { parents: true, .. }),
            ),
            (
                Role::Aggregate,
                "aggregate",
                Kind::Json,
                has_groups && schema.query.aggregate.is_some(),
            ),
            (Role::Record, "row", Kind::Json, has_rows && schema.selection.items.is_empty()),
        ];
        let own = all.into_iter().filter(|&(.., is_there)| is_there);
        let (roles, mut columns): (_, Vec<_>) =
            own.map(|(role, name, kind, _)| (role, (name.to_owned(), kind))).unzip();
        for item in &schema.selection.items {
            let mut name = item.name.clone();
            while columns.iter().any(|(other, _)| other.eq_ignore_ascii_case(&name)) {
                name.insert_str(0, "row.");
            }
            columns.push((name, Kind::Unknown));
        }
        Table { name: storage.table.clone(), columns, roles }
    }

    /// Gives `add` each line of an entry, with its row's number. If it is a group, it is the `group`th.
    pub fn lines(
        &self,
        entry: &Entry,
        group: u64,
        describer: &Describer,
        mut add: impl FnMut(u64, Line),
    ) {
        let (rows, score): (Vec<&Row>, _) = match entry.body {
            Body::Row(change) => (vec![&change.row], Some(GroupScore::Chance(change.chance))),
            Body::Group(members, rows, score) => {
                (members.iter().map(|&at| &rows[at as usize]).collect(), score)
            }
            Body::Count(_) | Body::Measure(..) => (Vec::new(), None),
            Body::Ids(..) | Body::Empty => return,
        };
        let change = if let Body::Row(change) = entry.body { Some(change) } else { None };
        let json = |write: &dyn Fn(&mut Vec<u8>)| {
            let mut json = Vec::new();
            write(&mut json);
            String::from_utf8_lossy(&json).into_owned()
        };
        for row in rows.iter().copied().map(Some).chain(rows.is_empty().then_some(None)) {
            let (process, number) = split_number(row.map_or(0, |row| describer.n(row)));
            let text = |role: Role| {
                Some(match role {
                    Role::From => entry.period?.from.clone()?,
                    Role::At => entry.period?.at.clone(),
                    Role::Query => describer.query_name()?.to_owned(),
                    Role::Key if key_parts(entry.key).is_some() => key_json(entry.key).to_string(),
                    Role::Key => {
                        Some(display(entry.key).into_owned()).filter(|key| !key.is_empty())?
                    }
                    Role::Count | Role::Size | Role::Hypervolume => match entry.body {
                        Body::Count(count) => count.to_owned(),
                        Body::Measure(size, _) if role == Role::Size => size.to_string(),
                        Body::Measure(_, volume) => float_text(volume),
                        _ => return None,
                    },
                    Role::Group => group.to_string(),
                    Role::Id => describer.id(row?).into_owned(),
                    Role::Number => number.to_string(),
                    Role::Process => process.to_string(),
                    Role::Layer => change?.layer.to_string(),
                    Role::Score => score?.dominated()?.to_string(),
                    Role::Probability => score?.chance()?.to_string(),
                    Role::Pick => change?.pick.to_string(),
                    Role::Parents => serde_json::Value::from_iter(
                        change?.parents.as_ref()?.iter().map(|parent| describer.id(parent)),
                    )
                    .to_string(),
                    Role::Aggregate => {
                        let values: Vec<String> = describer
                            .aggregate(&rows)
                            .map(|value| json(&|out| value.write_json(out)))
                            .collect();
                        format!("[{}]", values.join(","))
                    }
                    Role::Record => row.map(|row| json(&|out| describer.write_json(row, out)))?,
                })
            };
            let own = self.roles.iter().zip(&self.columns).map(|(&role, &(_, kind))| {
                text(role).map_or((Kind::Unknown, String::new()), |text| (kind, text))
            });
            let selected = row.into_iter().flat_map(|row| describer.selected(row));
            add(
                number,
                own.chain(
                    selected.map(|(_, value)| typed(&value, json(&|out| value.write_json(out)))),
                )
                .collect(),
            );
        }
    }
}

/// A selected value, given its `json`.
fn typed(value: &Typed, json: String) -> (Kind, String) {
    let kind = match (value, json.as_bytes().first()) {
        (_, None | Some(b'n')) => Kind::Unknown,
        (Typed::Value(Value::Time(_), _), _) => return (Kind::Time, value.cell()),
        (_, Some(b'"')) => return (Kind::Text, serde_json::from_str(&json).unwrap_or(json)),
        (_, Some(b'[' | b'{')) => Kind::Json,
        (_, Some(b't' | b'f')) => Kind::Boolean,
        _ if json.parse::<i128>().is_ok_and(|whole| whole.unsigned_abs() > 1 << 53) => Kind::Exact,
        _ => Kind::Float,
    };
    (kind, json)
}
