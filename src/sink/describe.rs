//! Says what a row is: its id, its values, and its columns as they were read.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::settings::Settings;
use crate::model::{DecimalMark, LayoutId, Row, Spelling, display, row_label};
use crate::source::block::Origin;
use crate::source::json::compact;
use crate::source::layout::{JsonLayout, Layout};

static PLAIN_JSON: Layout =
    Layout::Json(JsonLayout { document: false, tweets: false, paths: Vec::new(), array: None });

/// Knows the layout of every input so far.
pub struct Describer {
    pub settings: Arc<Settings>,
    layouts: Vec<(LayoutId, Layout)>,
    /// For each layout, a distinct name for each of its columns.
    names: foldhash::HashMap<LayoutId, (usize, Vec<String>)>,
}

impl Describer {
    pub fn new(settings: Arc<Settings>, layouts: Vec<(LayoutId, Layout)>) -> Describer {
        let mut describer = Describer { settings, layouts: Vec::new(), names: Default::default() };
        layouts.into_iter().for_each(|(id, layout)| describer.add(id, layout));
        describer
    }

    pub fn introduce(&mut self, origin: &Origin) {
        self.add(origin.layout_id, origin.layout.clone());
    }

    fn add(&mut self, id: LayoutId, layout: Layout) {
        if self.names.contains_key(&id) {
            return;
        }
        let mut names: Vec<String> = Vec::new();
        if let Layout::Csv(csv) = &layout {
            let mut taken = foldhash::HashSet::default();
            for (name, column) in csv.names.iter().zip(1..) {
                let mut name =
                    if name.is_empty() { format!("column{column}") } else { name.clone() };
                while !taken.insert(name.clone()) {
                    name = format!("{name}_{column}");
                }
                names.push(name);
            }
        }
        self.names.insert(id, (self.layouts.len(), names));
        self.layouts.push((id, layout));
    }

    pub fn layouts(&self) -> &[(LayoutId, Layout)] {
        &self.layouts
    }

    pub fn layout(&self, id: LayoutId) -> &Layout {
        self.names.get(&id).map_or(&PLAIN_JSON, |&(position, _)| &self.layouts[position].1)
    }

    /// The names of a layout's columns; none for JSON.
    pub fn column_names(&self, id: LayoutId) -> &[String] {
        self.names.get(&id).map_or(&[], |(_, names)| names)
    }

    pub fn id<'a>(&self, row: &'a Row) -> Cow<'a, str> {
        if row.id().is_empty() {
            row_label(row.n, self.settings.partitioned).into()
        } else {
            display(row.id())
        }
    }

    /// The names of the query's fields.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.settings.schema.query.fields()
    }

    /// How the row's values are written.
    pub fn spelling(&self, row: &Row) -> Spelling {
        let mut spelling = self.settings.schema.spelling.clone();
        spelling.decimal_mark = if let Layout::Csv(csv) = self.layout(row.layout) {
            csv.decimal_mark
        } else {
            DecimalMark::Either
        };
        spelling
    }

    /// Appends the row as a JSON object, in which the cells of a CSV row are strings.
    pub fn write_json(&self, row: &Row, out: &mut Vec<u8>) {
        let layout = self.layout(row.layout);
        if let Layout::Json(_) = layout {
            return out.append(&mut compact(row.record()));
        }
        let mut separator = b'{';
        for (name, cell) in self.column_names(row.layout).iter().zip(layout.cells(row.record())) {
            out.push(std::mem::replace(&mut separator, b','));
            write_string(name, out);
            out.push(b':');
            write_string(&cell, out);
        }
        out.push(b'}');
    }

    /// What else a person would want to see of the row, by name.
    pub fn details(&self, row: &Row) -> Vec<(String, String)> {
        let layout = self.layout(row.layout);
        if let Layout::Csv(_) = layout {
            return self
                .column_names(row.layout)
                .iter()
                .cloned()
                .zip(layout.cells(row.record()))
                .collect();
        }
        let record: Value = serde_json::from_slice(&compact(row.record())).unwrap_or_default();
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if !layout.is_tweets() {
            let scalars = record
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, value)| !value.is_object() && !value.is_array());
            return scalars
                .map(|(name, value)| {
                    (name.clone(), if value.is_null() { String::new() } else { text(value) })
                })
                .collect();
        }
        let first = |paths: &[&str]| paths.iter().find_map(|path| record.pointer(path)).map(text);
        let shown = [
            ("author", first(&["/user/screen_name", "/author/username"])),
            ("text", first(&["/extended_tweet/full_text", "/full_text", "/text"])),
        ];
        shown.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }
}

/// Appends `text` as a JSON string.
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    // Writing a string to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}
