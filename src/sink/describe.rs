//! Says what a row is: its id, its values, and its columns as they were read.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashSet};

use super::settings::OutputSettings;
use crate::kernel::gskyline::aggregate;
use crate::kernel::plan::Goal;
use crate::model::QueryId;
use crate::model::{
    GroupAggregate, LayoutId, Ranked, Row, Spelling, Type, Value, display, key_parts, last_row,
    row_label,
};
use crate::query::expression::Operand;
use crate::query::preference::Preference;
use crate::query::roster::Named;
use crate::query::schema::Schema;
use crate::query::typed::Typed;
use crate::source::format::Format;
use crate::source::json::layout::JsonLayout;
use crate::source::layout::Layout;

static PLAIN_JSON: LazyLock<JsonLayout> = LazyLock::new(JsonLayout::default);

/// The queries of `--queries`.
pub struct Listing {
    pub queries: Vec<Arc<Named>>,
    /// One for each of their forms.
    pub schemas: Vec<Arc<Schema>>,
    pub settings: Box<dyn Fn(QueryId) -> Option<OutputSettings> + Send + Sync>,
}

/// Knows the layout of every input so far.
pub struct Describer {
    pub settings: Arc<OutputSettings>,
    /// Of many queries: the one that it speaks of for now, with its own settings above, and all.
    pub query: Option<Arc<Named>>,
    pub listing: Option<Arc<Listing>>,
    /// In order of appearance.
    pub layouts: Vec<Layout>,
    pub layout_ids: Vec<LayoutId>,
    /// For each layout, its position and a distinct name for each of its columns.
    names: HashMap<LayoutId, (usize, Vec<String>)>,
}

impl Describer {
    pub fn new(settings: Arc<OutputSettings>, layouts: Vec<Layout>) -> Describer {
        let mut describer = Describer {
            settings,
            layouts: Vec::new(),
            query: None,
            listing: None,
            layout_ids: Vec::new(),
            names: Default::default(),
        };
        layouts.into_iter().for_each(|layout| describer.add(layout));
        describer
    }

    pub fn add(&mut self, layout: Layout) {
        let id = layout.id();
        if self.names.contains_key(&id) {
            return;
        }
        let mut names: Vec<String> = Vec::new();
        let mut taken = HashSet::default();
        for (name, column) in layout.format().columns().into_iter().flatten().zip(1..) {
            let mut name = if name.is_empty() { format!("column{column}") } else { name.clone() };
            while !taken.insert(name.clone()) {
                name = format!("{name}_{column}");
            }
            names.push(name);
        }
        self.names.insert(id, (self.layouts.len(), names));
        self.layouts.push(layout);
        self.layout_ids.push(id);
    }

    pub fn query_name(&self) -> Option<&str> {
        self.query.as_ref().map(|named| &*named.name)
    }

    pub fn format(&self, id: LayoutId) -> &dyn Format {
        self.names.get(&id).map_or(&*PLAIN_JSON, |&(position, _)| self.layouts[position].format())
    }

    /// The names of a layout's columns; none for JSON.
    pub fn column_names(&self, id: LayoutId) -> &[String] {
        self.names.get(&id).map_or(&[], |(_, names)| names)
    }

    pub fn id<'a>(&self, row: &'a Row) -> Cow<'a, str> {
        if row.id().is_empty() {
            row_label(row.n(), self.settings.partitioned).into()
        } else {
            display(row.id())
        }
    }

    /// The number of a row, or of an entity's last row.
    pub fn n(&self, row: &Row) -> u64 {
        if self.settings.schema.entities.is_some() { last_row(row.n()) } else { row.n() }
    }

    /// The names of the query's fields and expressions.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.settings.schema.query.operands.iter().map(|operand| &*operand.name)
    }

    /// How the row's values are written.
    pub fn spelling(&self, row: &Row) -> Spelling {
        self.format(row.layout()).spelling(&self.settings.spelling)
    }

    /// The values of one of the operands of `--select` or `--sort`.
    pub fn values(&self, operand: &Operand, rows: &[&Row]) -> Vec<Typed> {
        let of_inputs = rows.chunk_by(|a, b| a.layout() == b.layout());
        of_inputs
            .flat_map(|rows| {
                self.settings.schema.selection.kept(rows, self.spelling(rows[0])).values(operand)
            })
            .collect()
    }

    /// Whether the result is of rows, each with a chance.
    pub fn rows_have_chances(&self) -> bool {
        self.settings.schema.is_uncertain() && !matches!(self.settings.goal, Goal::Groups { .. })
    }

    /// With `--aggregate`, that of these `members` in each preference.
    pub fn aggregate<'a>(&'a self, members: &'a [&Row]) -> impl Iterator<Item = Typed> {
        let query = &self.settings.schema.query;
        let of_preference = move |(at, preference): (usize, &Preference)| {
            if query.aggregate == Some(GroupAggregate::Sum) {
                let scores = members.iter().filter_map(|row| row.scores().get(at).copied());
                return Some(Value::Number(aggregate::sum(scores, preference.prefers_higher())));
            }
            let worst = members.iter().max_by_key(|row| row.scores().get(at).copied())?;
            let spelling = query.operands[preference.operand].spelling(&self.spelling(worst));
            let value = spelling.read(worst.values().nth(preference.operand)?, Type::Number);
            value.ok().map(Value::without_text)
        };
        let preferences =
            query.preferences.iter().enumerate().filter(|_| query.aggregate.is_some());
        preferences
            .map(of_preference)
            .map(|value| value.map_or(Typed::Missing, |value| Typed::Value(value, None)))
    }

    /// Whether `--select` says what is written of a row.
    pub fn selects(&self) -> bool {
        !self.settings.schema.selection.items.is_empty()
    }

    /// The name and the value of each item of `--select`.
    pub fn selected<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = (&'a str, Typed)> {
        let selection = &self.settings.schema.selection;
        let kept = self.selects().then(|| selection.kept(&[row], self.spelling(row)));
        selection
            .items
            .iter()
            .filter_map(move |item| Some((&*item.name, kept.as_ref()?.values(item).pop()?)))
    }

    /// Appends what is selected of the row as a JSON object, or else all of it, with the cells of a CSV
    /// row as strings.
    pub fn write_json(&self, row: &Row, out: &mut Vec<u8>) {
        if self.selects() {
            for (position, (name, value)) in self.selected(row).enumerate() {
                out.push(if position == 0 { b'{' } else { b',' });
                write_string(name, out);
                out.push(b':');
                value.write_json(out);
            }
            return out.push(b'}');
        }
        let format = self.format(row.layout());
        if let Some(mut json) = format.json(row.record()) {
            return out.append(&mut json);
        }
        let mut separator = b'{';
        for (name, cell) in self.column_names(row.layout()).iter().zip(format.cells(row.record())) {
            out.push(std::mem::replace(&mut separator, b','));
            write_string(name, out);
            out.push(b':');
            write_string(&cell, out);
        }
        out.push(b'}');
    }

    /// What else a person would want to see of the row, by name. With `--select`, that is all.
    pub fn details(&self, row: &Row) -> Vec<(String, String)> {
        if self.selects() {
            return self
                .selected(row)
                .map(|(name, value)| (name.to_owned(), value.shown()))
                .collect();
        }
        let format = self.format(row.layout());
        let cells = format.cells(row.record()).into_iter().map(Cow::into_owned);
        self.column_names(row.layout())
            .iter()
            .cloned()
            .zip(cells)
            .chain(format.members(row.record()))
            .collect()
    }
}

/// Appends `text` as a JSON string.
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    if text
        .bytes()
        .fold(true, |is_plain, byte| is_plain & (byte >= b' ') & (byte != b'"') & (byte != b'\\'))
    {
        return [b"\"", text.as_bytes(), b"\""]
            .into_iter()
            .for_each(|part| out.extend_from_slice(part));
    }
    // Writing a string to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// A key as JSON: a string, null if it is missing, or an array of such parts.
pub fn key_json(key: &[u8]) -> serde_json::Value {
    let part =
        |part: &[u8]| Some(display(part).into_owned()).filter(|part| !part.is_empty()).into();
    key_parts(key).map_or_else(|| part(key), |parts| parts.map(|text| part(&text)).collect())
}

/// A measure as JSON: a float, also where it is whole.
pub fn float_text(float: f64) -> String {
    if float.is_infinite() {
        format!("{}e999", float.signum())
    } else {
        serde_json::Value::from(float).to_string()
    }
}
