//! `--lookup`: which of a job's fields come from a table, and by which key.

use super::expressions::field::{Field, Fields, Step};
use super::scoring::key::Key;

#[derive(Clone, Debug)]
pub struct Lookup {
    pub name: String,
    /// The key that is computed from each input row, and looked up in the table.
    pub key: Key,
    /// Whether a preference or a key reads the table.
    pub decides: bool,
    /// Each of the job's fields that comes from the table: its position in the job, and its name and path in the
    /// table.
    pub fields: Vec<(usize, Field)>,
}

impl Lookup {
    /// A lookup that supplies each of the `fields` whose name starts with the table's `name` and a dot.
    pub fn new(name: &str, key: Key, fields: &Fields) -> Lookup {
        let own = |(position, field): (usize, &Field)| {
            let rest = field.name.strip_prefix(name)?.strip_prefix('.')?;
            let path = match &field.path[..] {
                [Step::Key(first), path @ ..] if first == name => path.to_vec(),
                _ => vec![Step::Key(rest.to_owned())],
            };
            Some((position, Field { name: rest.to_owned(), path }))
        };
        let fields = fields.iter().enumerate().filter_map(own).collect();
        Lookup { name: name.to_owned(), key, decides: false, fields }
    }
}

/// Sets `decides` on each of the `lookups` that supplies one of the `deciding` fields.
pub fn note_deciding(lookups: &mut [Lookup], deciding: &[usize]) {
    for lookup in lookups {
        lookup.decides = lookup.fields.iter().any(|(field, _)| deciding.contains(field));
    }
}
