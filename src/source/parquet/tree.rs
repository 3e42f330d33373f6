//! How the columns of a file nest, and the way to a field among them.

use parquet::basic::{ConvertedType, Repetition};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::Type;
use serde::{Deserialize, Serialize};

use crate::query::field::{Field, Step};
use crate::source::columns::columns_named;

const DEEPEST: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub struct Node {
    /// The definition level from which it is not null.
    pub level: i16,
    pub shape: Shape,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Shape {
    /// The column of values with this position.
    Leaf(usize),
    Struct(Vec<String>, Vec<Node>),
    /// The elements of a map are structs of a key and a value.
    List {
        repetition: i16,
        element: Box<Node>,
        is_map: bool,
    },
}

/// The definition and repetition levels of a parent, and its depth.
#[derive(Clone, Copy, Default)]
struct Levels(i16, i16, usize);

impl Node {
    pub fn root(schema: &Type) -> Result<Node> {
        Node::value(schema, Levels::default(), &mut 0)
    }

    /// A member of a group, which may be optional or repeated.
    fn member(of: &Type, parent: Levels, leaves: &mut usize) -> Result<Node> {
        let Levels(level, repetition, depth) = parent;
        match of.get_basic_info().repetition() {
            Repetition::REQUIRED => Node::value(of, Levels(level, repetition, depth + 1), leaves),
            Repetition::OPTIONAL => {
                Node::value(of, Levels(level + 1, repetition, depth + 1), leaves)
            }
            Repetition::REPEATED => {
                let element =
                    Node::value(of, Levels(level + 1, repetition + 1, depth + 1), leaves)?;
                let (repetition, element) = (repetition + 1, Box::new(element));
                Ok(Node { level, shape: Shape::List { repetition, element, is_map: false } })
            }
        }
    }

    fn value(of: &Type, levels: Levels, leaves: &mut usize) -> Result<Node> {
        let Levels(level, _, depth) = levels;
        if depth > DEEPEST {
            return Err(ParquetError::General(format!("columns nest more than {DEEPEST} deep")));
        }
        if of.is_primitive() {
            *leaves += 1;
            return Ok(Node { level, shape: Shape::Leaf(*leaves - 1) });
        }
        let members = of.get_fields().iter().map(|member| Node::member(member, levels, leaves));
        let mut members: Vec<Node> = members.collect::<Result<_>>()?;
        let annotation = of.get_basic_info().converted_type();
        let is_list = annotation == ConvertedType::LIST;
        if let [Node { shape: Shape::List { element, is_map, .. }, .. }] = &mut members[..]
            && (is_list || matches!(annotation, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE))
        {
            // Old writers repeat the element itself, under one of these names.
            let name = of.get_fields()[0].name();
            let is_wrapped = name != "array" && !name.ends_with("_tuple");
            match &mut element.shape {
                Shape::Struct(_, parts) if parts.len() == 1 && is_wrapped => {
                    **element = parts.remove(0)
                }
                Shape::Struct(_, parts) => *is_map = !is_list && parts.len() == 2,
                _ => {}
            }
            return Ok(members.remove(0));
        }
        let names = of.get_fields().iter().map(|member| member.name().to_owned());
        Ok(Node { level, shape: Shape::Struct(names.collect(), members) })
    }

    pub fn names(&self) -> &[String] {
        if let Shape::Struct(names, _) = &self.shape { names } else { &[] }
    }

    /// Its columns of values, in order.
    pub fn leaves(&self) -> Vec<usize> {
        match &self.shape {
            Shape::Leaf(leaf) => vec![*leaf],
            Shape::Struct(_, members) => members.iter().flat_map(Node::leaves).collect(),
            Shape::List { element, .. } => element.leaves(),
        }
    }

    /// The names by which a query reaches each of its values.
    pub fn paths(&self, prefix: &str) -> Vec<String> {
        match &self.shape {
            Shape::Struct(names, members) => {
                let dot = if prefix.is_empty() { "" } else { "." };
                let paths =
                    |(name, member): (_, &Node)| member.paths(&format!("{prefix}{dot}{name}"));
                names.iter().zip(members).flat_map(paths).collect()
            }
            Shape::List { element, is_map: false, .. }
                if !matches!(element.shape, Shape::Leaf(_)) =>
            {
                element.paths(&format!("{prefix}[*]"))
            }
            _ => vec![prefix.to_owned()],
        }
    }

    /// As much of the tree as `field` needs, and the steps through the lists and maps of that.
    pub fn find(&self, field: &Field) -> Option<(Node, Vec<Step>)> {
        self.along(&[Step::Key(field.name.clone())]).or_else(|| self.along(&field.path))
    }

    fn along(&self, path: &[Step]) -> Option<(Node, Vec<Step>)> {
        let Some((step, rest)) = path.split_first() else {
            return Some((self.clone(), Vec::new()));
        };
        match (&self.shape, step) {
            (Shape::Struct(names, members), Step::Key(key)) => {
                members[*columns_named(names, key).first()?].along(rest)
            }
            (Shape::List { is_map: true, .. }, Step::Key(_)) => Some((self.clone(), path.to_vec())),
            (
                &Shape::List { repetition, ref element, is_map: false },
                Step::Index(_) | Step::Each,
            ) => {
                let (element, mut steps) = element.along(rest)?;
                steps.insert(0, step.clone());
                let shape = Shape::List { repetition, element: Box::new(element), is_map: false };
                Some((Node { level: self.level, shape }, steps))
            }
            _ => None,
        }
    }
}
