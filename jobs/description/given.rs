//! The options that a user has set, by name. Checkpoints store them, and messages name them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

/// Options by their flags' names, as text.
pub type Given = BTreeMap<String, String>;

/// All options of `group`, by their flags' names.
pub fn options(group: impl Serialize) -> Map<String, Value> {
    if let Ok(Value::Object(options)) = serde_json::to_value(group) { options } else { Map::new() }
}

/// The options of `group` that are set. Options that are `None`, false or an empty list are left out.
pub fn given(group: impl Serialize) -> Given {
    let text = |(name, value)| match value {
        Value::Null | Value::Bool(false) => None,
        Value::Array(values) if values.is_empty() => None,
        Value::String(text) => Some((name, text.trim().to_owned())),
        other => Some((name, other.to_string())),
    };
    options(group).into_iter().filter_map(text).collect()
}
