//! One JSON object for each entry.

use crate::model::{JsonObject, Row, split_number, write_plain_string};
use crate::sink::describe::{Describer, float_text, key_datum};
use crate::sink::entry::Body;
use crate::sink::result_row::ResultRow;
use crate::sink::schema::{ResultSchema, Role};

pub fn write(line: ResultRow, schema: &ResultSchema, out: &mut Vec<u8>) {
    let (mut object, entry) = (JsonObject::new(out), line.entry);
    for &role in &schema.roles {
        let name = role.name();
        match (role, entry.body) {
            // These two are faster ways to the same text.
            (Role::At, _) if let Some(at) = entry.at().filter(|at| at.is_time) => {
                object.text(name, &at.text)
            }
            (Role::Record, Body::Row(change)) if !entry.is_exit() => {
                line.describer.write_json(&change.row, object.member_with(name, write_plain_string))
            }
            (Role::Hypervolume, Body::Measure(_, volume)) => {
                object.literal(name, float_text(volume))
            }
            _ if let Some(value) = line.get(role) => {
                value.write_json(object.member_with(name, write_plain_string))
            }
            _ => {}
        }
    }
    object.close();
    out.push(b'\n');
}

/// For `why` and `compare`: the key, where the job has keys.
pub fn write_key(key: &[u8], describer: &Describer, object: &mut JsonObject) {
    if describer.settings.schema.key.is_some() {
        object.value(Role::Key.name(), &key_datum(key));
    }
}

/// For `why` and `compare`: a row's id and number.
pub fn write_identity(row: &Row, describer: &Describer, object: &mut JsonObject) {
    let (process, number) = split_number(describer.n(row));
    object.text(Role::Id.name(), &describer.id(row));
    object.literal(Role::Number.name(), number);
    if describer.settings.partitioned {
        object.literal(Role::Process.name(), process);
    }
}
