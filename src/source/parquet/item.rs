//! Puts the nested values of one row together, and writes them as JSON or as a cell.

use std::borrow::Cow;

use super::kind::Kind;
use super::leaf::{Cursor, Leaf};
use super::tree::{Node, Shape};
use crate::model::LIST_MARK;
use crate::query::field::Step;

pub enum Item<'a> {
    Null,
    Value(&'a Leaf, usize),
    List(Vec<Item<'a>>),
    Object(Vec<(Cow<'a, str>, Item<'a>)>),
}

impl<'a> Item<'a> {
    /// Reads a `node` at the `cursors`, and moves these past it.
    pub fn read(node: &'a Node, leaves: &'a [Leaf], cursors: &mut [Cursor]) -> Item<'a> {
        let Some(first) = first_leaf(node) else { return Item::Null };
        let (leaf, at) = (&leaves[first], cursors[first]);
        let level = leaf.definition(at);
        match &node.shape {
            _ if level < node.level => pass(node, cursors, Item::Null),
            Shape::Leaf(_) => {
                cursors[first] = Cursor { level: at.level + 1, value: at.value + 1 };
                Item::Value(leaf, at.value as usize)
            }
            Shape::Struct(names, members) => {
                let member = |(name, node): (&'a String, _)| {
                    (name.into(), Item::read(node, leaves, cursors))
                };
                Item::Object(names.iter().zip(members).map(member).collect())
            }
            &Shape::List { repetition, ref element, is_map } => {
                let mut items = Vec::new();
                let mut has_more = level > node.level || pass(node, cursors, false);
                while has_more {
                    items.push(Item::read(element, leaves, cursors));
                    has_more = leaf.repetition(cursors[first]) == repetition;
                }
                if is_map {
                    Item::Object(items.into_iter().filter_map(Item::entry).collect())
                } else {
                    Item::List(items)
                }
            }
        }
    }

    /// The key and the value, if this is an element of a map.
    fn entry(self) -> Option<(Cow<'a, str>, Item<'a>)> {
        let Item::Object(mut parts) = self else { return None };
        let (value, mut key) = (parts.pop()?.1, Vec::new());
        parts.pop()?.1.write_text(&mut key);
        Some((String::from_utf8_lossy(&key).into_owned().into(), value))
    }

    /// Appends the cell at `path`, as the JSON reader would give it. Returns whether it is a list.
    pub fn write_cell(&self, path: &[Step], is_element: bool, out: &mut Vec<u8>) -> bool {
        let found = match (self, path.first()) {
            (Item::List(items), None | Some(Step::Each)) => {
                items.iter().for_each(|item| {
                    _ = item.write_cell(path.get(1..).unwrap_or_default(), true, out)
                });
                return true;
            }
            (Item::Null, _) => None,
            (_, None) => {
                out.extend(is_element.then_some(LIST_MARK));
                self.write_text(out);
                None
            }
            (Item::List(items), Some(&Step::Index(index))) => items.get(index),
            (Item::Object(members), Some(Step::Key(key))) => {
                members.iter().find(|(name, _)| name == key).map(|(_, item)| item)
            }
            _ => None,
        };
        found.is_some_and(|item| item.write_cell(&path[1..], is_element, out))
    }

    fn write_text(&self, out: &mut Vec<u8>) {
        match *self {
            Item::Value(leaf, index) => leaf.values.write(index, leaf.chunk.kind, out),
            _ => self.write_json(out),
        }
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        let start = out.len();
        match self {
            Item::Null => out.extend(b"null"),
            Item::Value(leaf, _) => {
                self.write_text(out);
                let kind = leaf.chunk.kind;
                match (kind, &out[start..]) {
                    (Kind::Float, b"") => out.extend(b"null"),
                    (Kind::Float, b"inf" | b"-inf") => quote_from(start, out),
                    (Kind::Float, text) if !text.contains(&b'.') && !text.contains(&b'e') => {
                        out.extend(b".0")
                    }
                    _ if kind.is_number() || kind == Kind::Boolean => {}
                    _ => quote_from(start, out),
                }
            }
            Item::List(items) => {
                out.push(b'[');
                for item in items {
                    out.extend((out.len() > start + 1).then_some(b','));
                    item.write_json(out);
                }
                out.push(b']');
            }
            Item::Object(members) => {
                out.push(b'{');
                for (name, item) in members {
                    out.extend((out.len() > start + 1).then_some(b','));
                    write_string(name, out);
                    out.push(b':');
                    item.write_json(out);
                }
                out.push(b'}');
            }
        }
    }
}

fn quote_from(start: usize, out: &mut Vec<u8>) {
    write_string(&String::from_utf8_lossy(&out.split_off(start)), out);
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}

fn first_leaf(node: &Node) -> Option<usize> {
    match &node.shape {
        Shape::Leaf(leaf) => Some(*leaf),
        Shape::Struct(_, members) => members.iter().find_map(first_leaf),
        Shape::List { element, .. } => first_leaf(element),
    }
}

/// Moves past a null or an empty list, which is one level in each column below it.
fn pass<T>(node: &Node, cursors: &mut [Cursor], outcome: T) -> T {
    match &node.shape {
        Shape::Leaf(leaf) => cursors[*leaf].level += 1,
        Shape::Struct(_, members) => members.iter().for_each(|member| pass(member, cursors, ())),
        Shape::List { element, .. } => pass(element, cursors, ()),
    }
    outcome
}
