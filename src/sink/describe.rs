//! Says what a row is: its id, its values, and its columns as they were read.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashSet};

use super::kinds::Declared;
use super::settings::OutputSettings;
use crate::kernel::gskyline::aggregate;
use crate::kernel::plan::Goal;
use crate::model::{
    Column, Datum, GroupAggregate, JsonObject, LayoutId, QueryId, Ranked, Row, Spelling, Type,
    Value, display, key_parts, last_row, needs_no_escape, row_label, write_plain_string,
    write_string,
};
use crate::query::expressions::expression::Operand;
use crate::query::many::roster::Named;
use crate::query::results::selected::{Selected, Style};
use crate::query::schema::Schema;
use crate::query::scoring::preference::Preference;
use crate::source::decoding::members::typed_members;
use crate::source::format::Format;
use crate::source::json::layout::JsonLayout;
use crate::source::layout::Layout;

static PLAIN_JSON: LazyLock<JsonLayout> = LazyLock::new(JsonLayout::default);

/// The queries of `--queries`.
pub struct Listing {
    pub queries: Vec<Arc<Named>>,
    /// One schema for each form (a set of queries that differ only in their targets).
    pub schemas: Vec<Arc<Schema>>,
    pub settings: Box<dyn Fn(QueryId) -> Option<OutputSettings> + Send + Sync>,
}

/// Decodes rows for the outputs. A row holds only its raw record and a layout's id, so this keeps the layout of every
/// input so far.
pub struct Describer {
    pub settings: Arc<OutputSettings>,
    /// With many queries, `query` is the one being written, and `settings` are then that query's own. `listing` has all
    /// the queries.
    pub query: Option<Arc<Named>>,
    pub listing: Option<Arc<Listing>>,
    /// The layouts of the inputs, in order of appearance. `layout_ids` has the same order.
    pub layouts: Vec<Layout>,
    pub layout_ids: Vec<LayoutId>,
    known: HashMap<LayoutId, KnownLayout>,
}

struct KnownLayout {
    /// Its place in [`Describer::layouts`].
    position: usize,
    /// A distinct name for each column.
    names: Vec<String>,
    /// Whether it is CSV, with names that JSON need not escape.
    is_plain_csv: bool,
    declared: Option<Declared>,
}

impl Describer {
    pub fn new(settings: Arc<OutputSettings>, inputs: Vec<Layout>) -> Describer {
        let (query, listing, layouts, layout_ids, known) = Default::default();
        let mut describer = Describer { settings, query, listing, layouts, layout_ids, known };
        inputs.into_iter().for_each(|layout| describer.add(layout));
        describer
    }

    pub fn schema(&self) -> &Schema {
        &self.settings.schema
    }

    pub fn add(&mut self, layout: Layout) {
        let id = layout.id();
        if self.known.contains_key(&id) {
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
        let is_plain_csv = matches!(layout, Layout::Csv(_))
            && names.iter().all(|name| needs_no_escape(name.as_bytes()));
        let (position, declared) = (self.layouts.len(), Declared::new(&layout, self.schema()));
        self.known.insert(id, KnownLayout { position, names, is_plain_csv, declared });
        self.layouts.push(layout);
        self.layout_ids.push(id);
    }

    pub fn query_name(&self) -> Option<&str> {
        self.query.as_ref().map(|named| &*named.name)
    }

    pub fn format(&self, id: LayoutId) -> &dyn Format {
        self.layout(id).map_or(&*PLAIN_JSON, Layout::format)
    }

    fn layout(&self, id: LayoutId) -> Option<&Layout> {
        self.known.get(&id).map(|known| &self.layouts[known.position])
    }

    /// The names of a layout's columns; none for JSON.
    pub fn column_names(&self, id: LayoutId) -> &[String] {
        self.known.get(&id).map_or(&[], |known| &known.names)
    }

    /// The types that a layout declares, if it is that of a Parquet or Arrow file.
    pub fn declared(&self, id: LayoutId) -> Option<&Declared> {
        self.known.get(&id)?.declared.as_ref()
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
        if self.schema().entities.is_some() { last_row(row.n()) } else { row.n() }
    }

    /// The names of the query's fields and expressions.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.schema().query.operands.iter().map(|operand| &*operand.name)
    }

    /// The conventions by which the row's input spells its values, such as numbers and times.
    pub fn spelling(&self, row: &Row) -> Spelling {
        self.format(row.layout()).spelling(&self.settings.spelling)
    }

    /// The values of one of the operands of `--select` or `--sort`.
    pub fn values(&self, operand: &Operand, rows: &[&Row]) -> Vec<Selected> {
        let selection = &self.schema().selection;
        let values = |rows: &[&Row]| selection.kept(rows, self.spelling(rows[0])).values(operand);
        rows.chunk_by(|a, b| a.layout() == b.layout()).flat_map(values).collect()
    }

    /// Whether the result is of rows, each with a chance.
    pub fn rows_have_chances(&self) -> bool {
        self.schema().is_uncertain() && !matches!(self.settings.goal, Goal::Groups { .. })
    }

    /// The aggregate of a group's `members` in each preference: their sum or their worst value. Empty without
    /// `--aggregate`.
    pub fn aggregate(&self, members: &[&Row], style: Style) -> Vec<Datum<'static>> {
        let query = &self.schema().query;
        if query.aggregate.is_none() {
            return Vec::new();
        }
        let of_preference = |(at, preference): (usize, &Preference)| {
            if query.aggregate == Some(GroupAggregate::Sum) {
                let scores = members.iter().filter_map(|row| row.scores().get(at).copied());
                return Some(Value::Number(aggregate::sum(scores, preference.prefers_higher())));
            }
            let worst = members.iter().max_by_key(|row| row.scores().get(at).copied())?;
            self.column(&[worst], preference.operand, Type::Number)
                .get(0)
                .ok()
                .map(Value::without_text)
        };
        let values = query.preferences.iter().enumerate().map(of_preference);
        values.map(|value| style.datum(value.unwrap_or(Value::Missing))).collect()
    }

    /// The values of the query's `operand` in `rows` of one input, as the type `wanted`.
    pub fn column(&self, rows: &[&Row], operand: usize, wanted: Type) -> Column {
        let field = self.schema().input_field(operand);
        let spelling = field.map_or_else(Spelling::default, |_| self.spelling(rows[0]));
        spelling.column_of(rows.len(), field.unwrap_or(0), wanted, |row| rows[row].value(operand))
    }

    /// Whether the job has `--select`.
    pub fn selects(&self) -> bool {
        !self.schema().selection.items.is_empty()
    }

    /// The value of each item of `--select`.
    pub fn selected<'a>(
        &'a self,
        row: &'a Row,
        style: Style,
    ) -> impl Iterator<Item = Datum<'static>> {
        let selection = &self.schema().selection;
        let kept = selection.kept(&[row], self.spelling(row));
        selection.items.iter().filter_map(move |item| Some(kept.values(item).pop()?.datum(style)))
    }

    fn selected_names(&self) -> impl Iterator<Item = &String> {
        self.schema().selection.items.iter().map(|item| &item.name)
    }

    /// Whether the values in the row's [`record`](Self::record) have types. The cells of CSV are all texts.
    pub fn has_types(&self, row: &Row) -> bool {
        self.selects() || !matches!(self.layout(row.layout()), Some(Layout::Csv(_)))
    }

    /// The row as an object: the items of `--select`, or without that flag all of the row's fields.
    pub fn record<'a>(&'a self, row: &'a Row) -> Datum<'a> {
        let (schema, format) = (&self.settings.schema, self.format(row.layout()));
        Datum::Object(if self.selects() {
            self.selected_names().map(Cow::from).zip(self.selected(row, Style::Nested)).collect()
        } else if let Some(entities) = &schema.entities {
            let names = entities.names(&schema.query).map(Cow::from);
            names.zip(entities.values(&schema.query, row)).collect()
        } else if let Some(object) = format.object(row.record()) {
            return object;
        } else {
            let cells = format.cells(row.record()).into_iter().map(Datum::Text);
            self.column_names(row.layout()).iter().map(Cow::from).zip(cells).collect()
        })
    }

    /// The members of the row's [`record`](Self::record).
    pub fn fields<'a>(&'a self, row: &'a Row) -> Vec<(Cow<'a, str>, Datum<'a>)> {
        match self.record(row) {
            Datum::Object(fields) => fields,
            Datum::Json(object) => typed_members(&object),
            _ => Vec::new(),
        }
    }

    /// Appends the row's [`record`](Self::record) as JSON. A CSV row that needs no escapes is written directly, without
    /// building the object.
    pub fn write_json(&self, row: &Row, out: &mut Vec<u8>) {
        let known = match self.known.get(&row.layout()) {
            Some(known)
                if known.is_plain_csv && !self.selects() && needs_no_escape(row.record()) =>
            {
                known
            }
            _ => return self.record(row).write_json(out),
        };
        let cells = self.layouts[known.position].format().cells(row.record());
        let mut object = JsonObject::new(out);
        for (name, cell) in known.names.iter().zip(cells) {
            match (cell, object.member_with(name, write_plain_string)) {
                (Cow::Borrowed(part), out) => write_plain_string(part, out),
                (Cow::Owned(text), out) => write_string(&text, out),
            }
        }
        object.close();
    }

    /// The names and texts of the row's fields, for display to people. With `--select`, only the selected items.
    pub fn details(&self, row: &Row) -> Vec<(String, String)> {
        let text = |(name, value): (Cow<str>, Datum)| (name.into(), value.text().into());
        self.typed_details(row).into_iter().map(text).collect()
    }

    /// The [`details`](Self::details) as values. Those of CSV and JSON are texts, as the input spells them.
    pub fn typed_details<'a>(&'a self, row: &'a Row) -> Vec<(Cow<'a, str>, Datum<'a>)> {
        if self.selects() {
            let values = self.selected(row, Style::Shown);
            return self.selected_names().map(Cow::from).zip(values).collect();
        }
        if self.schema().entities.is_some() {
            let fields = self.fields(row).into_iter();
            return fields.filter(|(_, value)| !matches!(value, Datum::List(_))).collect();
        }
        let format = self.format(row.layout());
        let names = self.column_names(row.layout()).iter().map(Cow::from);
        if let Some(Layout::Typed(_)) = self.layout(row.layout())
            && let Some(Datum::Object(cells)) = format.object(row.record())
        {
            return names.zip(cells.into_iter().map(|(_, value)| value)).collect();
        }
        let members = format.members(row.record()).into_iter();
        let members = members.map(|(name, text)| (name.into(), Datum::Text(text.into())));
        names.zip(format.cells(row.record()).into_iter().map(Datum::Text)).chain(members).collect()
    }
}

/// A key: a text, a missing value, or a list of such parts.
pub fn key_datum(key: &[u8]) -> Datum<'_> {
    match key_parts(key) {
        Some(parts) => {
            Datum::List(parts.map(|part| Datum::filled(display(&part)).into_owned()).collect())
        }
        None if key.is_empty() => Datum::Missing,
        None => Datum::Text(display(key)),
    }
}

/// Formats a measure as a JSON float, so `2` becomes `2.0`. JSON has no infinity, so that becomes `1e999`.
pub fn float_text(float: f64) -> String {
    if float.is_infinite() {
        format!("{}e999", float.signum())
    } else {
        serde_json::Value::from(float).to_string()
    }
}
