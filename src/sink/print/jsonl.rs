//! One JSON object for each entry.

use crate::model::{Datum, JsonObject, Row, write_plain_string};
use crate::sink::describe::{Describer, float_text, key_datum};
use crate::sink::entry::Body;
use crate::sink::result_row::{ResultRow, row_field};
use crate::sink::schema::{ResultSchema, Role};

pub fn write(line: ResultRow, schema: &ResultSchema, out: &mut Vec<u8>) {
    let (mut object, entry) = (JsonObject::new(out), line.entry);
    for &role in &schema.roles {
        let name = role.name();
        match (role, entry.body) {
            // The next two arms are only fast paths: they write the same text as the general arm.
            (Role::At, _) if let Some(at) = entry.at().filter(|at| at.is_time) => {
                object.text(name, &at.text)
            }
            (Role::Record, Body::Row(change)) if !entry.is_exit() => {
                line.describer.write_json(&change.row, object.member_with(name, write_plain_string))
            }
            (Role::Hypervolume, Body::Measure(measured)) => {
                object.literal(name, float_text(measured.volume))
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

/// The members of an object that `why` or `compare` writes.
pub type Fields<'a> = Vec<(&'a str, Datum<'a>)>;

pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Datum<'a>)>) -> Datum<'a> {
    Datum::Object(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

pub fn write_object(object: &Datum, out: &mut Vec<u8>) {
    object.write_json(out);
    out.push(b'\n');
}

/// The key, where the job has keys.
pub fn key_field<'a>(key: &'a [u8], describer: &Describer) -> Fields<'a> {
    Vec::from_iter(describer.schema().key.as_ref().map(|_| (Role::Key.name(), key_datum(key))))
}

/// A row's id and number.
pub fn identity<'a>(row: &'a Row, describer: &'a Describer) -> Fields<'a> {
    let roles = [Role::Id, Role::Number, Role::Process].into_iter();
    let roles = roles.filter(|&role| role != Role::Process || describer.settings.partitioned);
    roles.map(|role| (role.name(), row_field(role, row, describer))).collect()
}
