//! The fields that a row has from the path of its input: `_file`, and each `name=value` of a folder.

use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::query::demand::{Demand, FILE_FIELD};

/// What Hive writes for a missing value.
const MISSING: &str = "__HIVE_DEFAULT_PARTITION__";

/// The `name=value` pairs among the folders in the path `input`. If a name repeats, the innermost folder wins.
pub fn fields(input: &str) -> Vec<(String, String)> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (mut fields, folders) = (Vec::new(), Path::new(input).parent().into_iter().flatten());
    for folder in folders.filter_map(|folder| folder.to_str()) {
        if let Some((name, value)) = folder.split_once('=').filter(|(name, _)| !name.is_empty()) {
            fields.retain(|(known, _)| *known != decoded(name));
            fields.push((decoded(name), decoded(if value == MISSING { "" } else { value })));
        }
    }
    fields
}

/// The index and value of each of the job's fields that the path `input` supplies.
pub fn values(demand: &Demand, input: &str) -> Vec<(usize, String)> {
    let (mut folders, mut values) = (fields(input), Vec::new());
    folders.retain(|(name, _)| name != FILE_FIELD);
    for (position, field) in demand.fields.iter().enumerate() {
        match folders.iter().find(|(name, _)| name.eq_ignore_ascii_case(&field.name)) {
            Some((_, value)) => values.push((position, value.clone())),
            None if field.name == FILE_FIELD && !input.is_empty() => {
                values.push((position, input.to_owned()))
            }
            None => {}
        }
    }
    values
}
