//! One line of a result for an application, in the form that the command's JSON Lines have.

use super::describe::Describer;
use super::entry::OutputLine;
use super::print::jsonl;
use super::result_row::ResultRow;
use super::schema::ResultSchema;
use crate::model::Datum;

pub fn line_value(entry: &OutputLine, describer: &Describer) -> Datum<'static> {
    let schema = ResultSchema::of(entry, &describer.settings);
    ResultRow { entry, describer }.object(&schema).into_owned()
}

/// Appends the line, with its line break.
pub fn write_line(entry: &OutputLine, describer: &Describer, out: &mut Vec<u8>) {
    jsonl::write(
        ResultRow { entry, describer },
        &ResultSchema::of(entry, &describer.settings),
        out,
    );
}

/// Appends JSON Lines as one JSON array without any line break. Carriage returns become spaces: a record may have one
/// between two members, and it would end the line of a server-sent event.
pub fn write_array(lines: &[u8], out: &mut Vec<u8>) {
    out.push(b'[');
    out.extend(lines.strip_suffix(b"\n").unwrap_or(lines).iter().map(|&byte| match byte {
        b'\n' => b',',
        b'\r' => b' ',
        other => other,
    }));
    out.push(b']');
}
