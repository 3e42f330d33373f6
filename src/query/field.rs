//! Names of columns, and paths into JSON.

use std::ops::Deref;

use super::scanner::{MAX_DEPTH, Scanner};
use crate::model::Error;

/// One step into a JSON value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// A member of an object.
    Key(String),
    /// An element of an array.
    Index(usize),
    /// Every element of an array, which makes the field a list.
    Each,
}

/// A column, or a place in a JSON record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// As typed, without quotes. This is the name of the column.
    pub name: String,
    /// The way to it in JSON.
    pub path: Vec<Step>,
}

impl Field {
    /// Reads a name or a path.
    pub(super) fn parse(scanner: &mut Scanner) -> Result<Field, Error> {
        let start = scanner.start();
        let mut field = Field { name: String::new(), path: Vec::new() };
        loop {
            let key = match scanner.quoted('"')? {
                Some(key) => key,
                None if scanner.word().is_empty() => {
                    return Err(
                        scanner.unexpected("expected a field; an odd name goes in double quotes")
                    );
                }
                None => scanner.take(scanner.word().len()).to_owned(),
            };
            field.name += &key;
            field.path.push(Step::Key(key));
            while scanner.adjoining("[") {
                let inside = scanner.take(scanner.word().len());
                let step = if inside == "*" {
                    Some(Step::Each)
                } else {
                    inside.parse().ok().map(Step::Index)
                };
                let Some(step) = step.filter(|_| scanner.adjoining("]")) else {
                    return Err(scanner.since(
                        start,
                        "expected an index such as [2] or [*]; an odd name goes in double quotes",
                    ));
                };
                field.name += &format!("[{inside}]");
                field.path.push(step);
            }
            if field.path.len() > MAX_DEPTH {
                return Err(scanner.since(start, &format!("a path has at most {MAX_DEPTH} steps")));
            }
            if !scanner.adjoining(".") {
                return Ok(field);
            }
            field.name.push('.');
        }
    }

    /// The field that a flag names. There, an odd name needs no quotes.
    pub fn named(text: &str) -> Field {
        let mut scanner = Scanner::new("", text);
        let parsed = Field::parse(&mut scanner).ok().filter(|_| scanner.at_end());
        parsed.unwrap_or_else(|| Field {
            name: text.trim().to_owned(),
            path: vec![Step::Key(text.trim().to_owned())],
        })
    }
}

/// The distinct fields that a job reads. A field is known by its position here.
#[derive(Clone, Debug, Default)]
pub struct Fields(Vec<Field>);

impl Fields {
    /// The position of `field`, which is added if it is new.
    pub fn intern(&mut self, field: Field) -> usize {
        self.0.iter().position(|known| *known == field).unwrap_or_else(|| {
            self.0.push(field);
            self.0.len() - 1
        })
    }
}

impl Deref for Fields {
    type Target = [Field];

    fn deref(&self) -> &[Field] {
        &self.0
    }
}
