//! Names of columns, and paths into JSON.

use serde::{Deserialize, Serialize};
use std::ops::Deref;

use super::units::Literal;
use crate::model::{Error, inert};
use crate::query::syntax::scanner::{MAX_DEPTH, Scanner, Site};

/// The advice that ends many syntax errors.
pub const ODD_NAME: &str = "an odd name goes in double quotes";

/// One step into a JSON value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// A member of an object.
    Key(String),
    /// An element of an array.
    Index(usize),
    /// Every element of an array, which makes the field a list.
    Each,
}

/// A column, or a place in a JSON record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// As typed, without quotes. This is the name of the column.
    pub name: String,
    /// The steps that lead to the field in a JSON record.
    pub path: Vec<Step>,
}

impl Field {
    /// Reads a name or a path.
    pub(in crate::query) fn parse(scanner: &mut Scanner) -> Result<Field, Error> {
        let start = scanner.start();
        let mut field = Field { name: String::new(), path: Vec::new() };
        loop {
            let key = match scanner.quoted('"')? {
                Some(key) => key,
                None if !scanner.word().is_empty() => scanner.take_word().to_owned(),
                None => return Err(scanner.unexpected(&format!("expected a field; {ODD_NAME}"))),
            };
            field.name += &key;
            field.path.push(Step::Key(key));
            while scanner.adjoining("[") {
                let inside = scanner.take_word();
                let step = inside.parse().ok().map(Step::Index);
                let step = step.or((inside == "*").then_some(Step::Each));
                if let Some(step) = step
                    && scanner.adjoining("]")
                {
                    field.name += &format!("[{inside}]");
                    field.path.push(step);
                } else {
                    let label = format!("expected an index such as [2] or [*]; {ODD_NAME}");
                    return Err(scanner.since(start, &label));
                }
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

    /// Splits a field such as `a.b[2]` or `a.b[*]` into the list `a.b` and the steps into that list. `None` if the
    /// field does not end in an index, or if the list is itself under a `[*]`.
    pub fn split_list(&self) -> Option<(Field, &[Step])> {
        let length = self.path.iter().rposition(|step| matches!(step, Step::Key(_)))? + 1;
        let (path, steps) = self.path.split_at(length);
        let name = self.name.rsplitn(steps.len() + 1, '[').last()?.to_owned();
        (!steps.is_empty() && !path.contains(&Step::Each))
            .then(|| (Field { name, path: path.to_vec() }, steps))
    }

    /// The field that a flag's whole text names. A text that does not parse as a path is taken as one name, so an
    /// odd name needs no quotes here.
    pub fn named(text: &str) -> Field {
        let mut scanner = Scanner::new("", text);
        if let Ok(field) = Field::parse(&mut scanner)
            && scanner.at_end()
        {
            return field;
        }
        let name = text.trim();
        Field { name: name.into(), path: vec![Step::Key(name.into())] }
    }
}

/// How a field came to be read, for the message if an input lacks it.
#[derive(Clone, Debug, Default)]
pub struct Mention {
    /// Whether the field's name also parses as an expression, which is used if the input has no such field.
    pub is_ambiguous: bool,
    /// Advice on what else the name may have meant.
    pub advice: Option<String>,
    pub site: Option<Site>,
}

impl Mention {
    /// The mention of a name that is also an expression.
    pub const AMBIGUOUS: Mention = Mention { is_ambiguous: true, advice: None, site: None };
}

/// The distinct fields that a job reads. A field is known by its position here.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    fields: Vec<Field>,
    pub mentions: Vec<Mention>,
    /// The numbers in the query that are compared with these fields, for the check of units.
    pub literals: Vec<Literal>,
}

impl Fields {
    /// The position of `field`, which is added if it is new.
    pub fn intern(&mut self, field: Field, mention: Mention) -> usize {
        let Some(position) = self.fields.iter().position(|known| *known == field) else {
            self.fields.push(field);
            self.mentions.push(mention);
            return self.fields.len() - 1;
        };
        self.mentions[position].is_ambiguous &= mention.is_ambiguous;
        position
    }

    pub fn truncate(&mut self, length: usize) {
        self.fields.truncate(length);
        self.mentions.truncate(length);
        self.literals.retain(|literal| literal.field < length);
    }

    /// The advice for a field that an input lacks. `suggestion` is the default, based on the names that the input
    /// has.
    pub fn advice(&self, field: usize, suggestion: String) -> String {
        let (Mention { advice, site, .. }, name) =
            (&self.mentions[field], &self.fields[field].name);
        let is_operator = |&(at, character): &(usize, char)| {
            at > 0 && at + 1 < name.len() && "+-*/".contains(character)
        };
        let spaced = name.char_indices().find(is_operator).map(|(at, operator)| {
            let (left, right) = (inert(&name[..at]), inert(&name[at + 1..]));
            format!("for arithmetic, add spaces: {left} {operator} {right}; else {suggestion}")
        });
        let advice = advice.clone().or(spaced).unwrap_or(suggestion);
        match site {
            Some(site) => format!("{advice}\n{}", site.point_at("no such field")),
            None => advice,
        }
    }
}

impl Deref for Fields {
    type Target = [Field];

    fn deref(&self) -> &[Field] {
        &self.fields
    }
}

/// Splits at commas outside double quotes.
pub fn split_names(names: &str) -> impl Iterator<Item = &str> {
    let mut in_quotes = false;
    names.split(move |character| {
        in_quotes ^= character == '"';
        character == ',' && !in_quotes
    })
}
