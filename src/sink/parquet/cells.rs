//! An entry as typed cells, under the columns that CSV gives it.

use std::sync::{Arc, LazyLock};

use arrow_schema::{DataType, Field, FieldRef, Fields};
use foldhash::HashMap;

use super::guess;
use crate::kernel::plan::{Goal, GroupForm};
use crate::model::{LayoutId, Row, Spelling, display};
use crate::query::expression::Expr;
use crate::query::field::Step;
use crate::query::key::Key;
use crate::sink::describe::Describer;
use crate::sink::entry::{Body, Entry};
use crate::sink::print::frame::leading_cells;
use crate::sink::print::sheet::{Sheet, id_column};
use crate::source::layout::Layout;
use crate::source::members::{member_text, members};
use crate::source::typed::cell::Cell;
use crate::source::typed::paths::find;
use crate::source::typed::record;

static WHOLE: LazyLock<FieldRef> =
    LazyLock::new(|| Arc::new(Field::new("", DataType::Int64, true)));
static FLOAT: LazyLock<FieldRef> =
    LazyLock::new(|| Arc::new(Field::new("", DataType::Float64, true)));

pub struct Named<'a> {
    pub name: &'a str,
    pub cell: Cell<'a>,
    /// The type that it came with, or else the text that it was guessed from.
    pub kind: Option<&'a FieldRef>,
    pub text: Option<&'a str>,
}

/// The columns of an input that declares their types.
struct Declared {
    columns: Fields,
    /// For each of the job's fields: its column, the path within that, and its type.
    fields: Vec<Option<(usize, Vec<Step>, FieldRef)>>,
}

/// What is declared of each layout so far.
#[derive(Default)]
pub struct Types {
    layouts: HashMap<LayoutId, Option<Declared>>,
    first: LayoutId,
}

/// A row whose input declares types, with its cells.
type Original<'a> = (&'a Declared, Vec<Cell<'a>>);

impl Types {
    pub fn update(&mut self, describer: &Describer) {
        let fields = &describer.settings.schema.fields;
        for layout in &describer.layouts[self.layouts.len()..] {
            let columns = if let Layout::Typed(layout) = layout { layout.types() } else { None };
            let declared = columns.map(|columns| {
                let found = fields.iter().map(|field| find(&columns, field));
                let found = found
                    .map(|found| found.and_then(|it| Some((it.column, it.path, it.kind?.clone()))));
                Declared { fields: found.collect(), columns }
            });
            self.first = if self.layouts.is_empty() { layout.id() } else { self.first };
            self.layouts.insert(layout.id(), declared);
        }
    }

    fn original<'a>(&'a self, row: &'a Row) -> Option<Original<'a>> {
        Some((self.layouts.get(&row.layout())?.as_ref()?, record::cells(row.record())?))
    }

    /// Gives `put` each cell of `entry`. An empty result has one of each column, all missing.
    pub fn each_cell(&self, entry: &Entry, describer: &Describer, put: &mut dyn FnMut(Named)) {
        let (schema, leading) = (&describer.settings.schema, leading_cells(entry, describer));
        let (rows, plain): (Vec<&Row>, _) = (
            match entry.body {
                Body::Row(change) => vec![&change.row],
                Body::Group(members, rows, _) => {
                    members.iter().map(|&at| &rows[at as usize]).collect()
                }
                _ => Vec::new(),
            },
            Spelling::default(),
        );
        let is_empty = matches!(entry.body, Body::Empty);
        let first = self.layouts.get(&self.first).and_then(Option::as_ref).filter(|_| is_empty);
        let originals: Vec<Option<Original>> = rows.iter().map(|row| self.original(row)).collect();
        // The value of a plain field in a member, as its input had it.
        let original = |member: usize, expr: &Expr| {
            let (&Expr::Field(field) | &Expr::Either(field, _)) = expr else { return None };
            let (declared, cells) = match originals.get(member) {
                _ if schema.entities.is_some() => return None,
                Some(original) => {
                    original.as_ref().map(|(declared, cells)| (*declared, &cells[..]))?
                }
                None => (first?, &[][..]),
            };
            let (column, path, kind) = declared.fields[field].as_ref()?;
            let cell = path.iter().fold(cells.get(*column).cloned(), |cell, step| cell?.part(step));
            Some((cell.unwrap_or(Cell::Missing), kind))
        };
        let of_key = |member: usize, key: &Key| original(member, &Expr::Field(key.field()?));
        let (items, members_each) = (
            &schema.selection.items,
            match describer.settings.goal {
                Goal::Groups { form: GroupForm::Count, .. } => 0,
                Goal::Groups { k, .. } => k as usize,
                _ => 1,
            },
        );
        let selected_from = leading.len() - items.len() * members_each;
        let mut json = Vec::new();
        if let Body::Row(change) = entry.body
            && (describer.selects() || originals[0].is_none())
        {
            describer.write_json(&change.row, &mut json);
        }
        let members = members(&json);
        for (position, (name, text)) in leading.iter().enumerate() {
            let selected = position.checked_sub(selected_from);
            let member =
                name.strip_prefix("member").and_then(|number| number.parse::<usize>().ok());
            let found = match (selected, &**name, member) {
                (Some(at), ..) => original(at / items.len(), &items[at % items.len()].expr),
                (_, "key", _) => schema.key.as_ref().and_then(|key| of_key(0, key)),
                (_, "id", _) => of_key(0, &schema.id),
                (.., Some(number)) => of_key(number - 1, &schema.id),
                _ => None,
            };
            let is_count = ["n", "layer", "pick", "score", "count"]
                .contains(&name.trim_end_matches(char::is_numeric));
            let cell = match (found, selected.and_then(|at| members.get(at))) {
                (Some((cell, kind)), _) => {
                    put(Named { name, cell, kind: Some(kind), text: None });
                    continue;
                }
                _ if is_empty => {
                    let own = if is_count {
                        Some(&*WHOLE)
                    } else {
                        (name == "probability").then_some(&*FLOAT)
                    };
                    put(Named {
                        name,
                        cell: Cell::Missing,
                        kind: own.filter(|_| selected.is_none()),
                        text: None,
                    });
                    continue;
                }
                (_, Some((_, json))) => {
                    put_json(name, json, None, put);
                    continue;
                }
                _ if name == "parents" && !text.is_empty() => Cell::Text(text),
                _ if name == "probability" => text.parse().map_or(Cell::Missing, Cell::Float),
                _ if name.contains('.') => guess::value(text, &plain),
                _ => guess::label(text, &plain),
            };
            // A JSON row's own id follows, with its type.
            let is_replaced = name == "id"
                && !describer.selects()
                && own_id(&members, describer, &rows).is_some();
            if !is_replaced {
                put(Named { name, cell, kind: None, text: Some(text) });
            } else if let Some(json) = own_id(&members, describer, &rows) {
                put_json(name, json, None, put);
            }
        }
        if describer.selects() || matches!(describer.settings.goal, Goal::Groups { .. }) {
            return;
        }
        let own =
            |name: &str| match leading.iter().any(|(other, _)| other.eq_ignore_ascii_case(name)) {
                true => format!("row.{name}"),
                false => name.to_owned(),
            };
        let Some(row) = rows.first() else {
            for name in Sheet::new(describer).columns {
                let kind = first.and_then(|first| first.columns.find(&name)).map(|(_, kind)| kind);
                put(Named { name: &own(&name), cell: Cell::Missing, kind, text: None });
            }
            return;
        };
        let (spelling, original) =
            (describer.spelling(row), originals.into_iter().next().flatten());
        let names: Vec<&str> = match &original {
            Some(_) => describer.column_names(row.layout()).iter().map(String::as_str).collect(),
            None => members.iter().map(|(name, _)| &**name).collect(),
        };
        let (id, has_types) = (
            id_column(&names, schema),
            describer.format(row.layout()).json(row.record()).is_some(),
        );
        let mut typed = original
            .into_iter()
            .flat_map(|(declared, cells)| cells.into_iter().zip(&declared.columns));
        for (position, &name) in names.iter().enumerate() {
            match typed.next() {
                _ if Some(name) == id => {}
                Some((cell, kind)) => {
                    put(Named { name: &own(name), cell, kind: Some(kind), text: None })
                }
                None => put_json(
                    &own(name),
                    members[position].1,
                    (!has_types).then_some(&spelling),
                    put,
                ),
            }
        }
        for (operand, value) in schema.query.operands.iter().zip(row.values()) {
            if names.iter().all(|name| !name.eq_ignore_ascii_case(&operand.name)) {
                let (text, spelling) =
                    (display(value), if operand.is_computed() { &plain } else { &spelling });
                put(Named {
                    name: &own(&operand.name),
                    cell: guess::value(&text, spelling),
                    kind: None,
                    text: Some(&text),
                });
            }
        }
    }
}

/// The id among the `members` of a row of JSON.
fn own_id<'a>(
    members: &[(String, &'a [u8])],
    describer: &Describer,
    rows: &[&Row],
) -> Option<&'a [u8]> {
    let names: Vec<&str> = members.iter().map(|(name, _)| &**name).collect();
    let id = id_column(&names, &describer.settings.schema)?;
    describer.format(rows.first()?.layout()).json(rows[0].record())?;
    members
        .iter()
        .find(|(name, json)| name == id && !member_text(json).is_empty())
        .map(|&(_, json)| json)
}

/// A string is known to be no number, unless it is a cell of text in some `spelling`.
fn put_json(name: &str, json: &[u8], spelling: Option<&Spelling>, put: &mut dyn FnMut(Named)) {
    let text = member_text(json);
    let cell = match spelling {
        Some(spelling) => guess::value(&text, spelling),
        None if json[0] == b'"' => guess::time(&text).unwrap_or(Cell::Text(&text)),
        None => guess::value(&text, &Spelling::default()),
    };
    put(Named { name, cell, kind: None, text: Some(&text) });
}
