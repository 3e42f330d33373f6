//! One JSON object for each entry.

use std::io::Write;

use crate::kernel::plan::Goal;
use crate::model::{GroupScore, Row, display, key_parts, split_number};
use crate::sink::describe::{Describer, float_text, key_json, write_string};
use crate::sink::entry::{Body, Entry};

/// Appends the members of one object, in order.
pub struct Object<'a> {
    out: &'a mut Vec<u8>,
    separator: u8,
}

impl<'a> Object<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Object<'a> {
        Object { out, separator: b'{' }
    }

    /// Starts a member, and gives the place for its value.
    pub fn member(&mut self, name: &str) -> &mut Vec<u8> {
        self.out.push(std::mem::replace(&mut self.separator, b','));
        write_string(name, self.out);
        self.out.push(b':');
        self.out
    }

    pub fn text(&mut self, name: &str, text: &str) {
        write_string(text, self.member(name));
    }

    /// A number, or anything else that is JSON as it is.
    pub fn literal(&mut self, name: &str, value: impl std::fmt::Display) {
        let _ = write!(self.member(name), "{value}");
    }

    pub fn list<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(T, &mut Vec<u8>),
    ) {
        let out = self.member(name);
        out.push(b'[');
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                out.push(b',');
            }
            write(item, out);
        }
        out.push(b']');
    }

    /// The key, where the job has keys. A missing one is null.
    pub fn key(&mut self, key: &[u8], describer: &Describer) {
        match describer.settings.schema.key {
            Some(_) if key.is_empty() => self.literal("key", "null"),
            Some(_) if key_parts(key).is_some() => self.literal("key", key_json(key)),
            Some(_) => self.text("key", &display(key)),
            None => {}
        }
    }

    /// A row's id and number.
    pub fn identity(&mut self, row: &Row, describer: &Describer) {
        let (process, number) = split_number(describer.n(row));
        self.text("id", &describer.id(row));
        self.literal("n", number);
        if describer.settings.partitioned {
            self.literal("process", process);
        }
    }

    pub fn close(self) {
        self.out.push(b'}');
    }
}

pub fn write(entry: &Entry, describer: &Describer, out: &mut Vec<u8>) {
    let settings = &describer.settings;
    let mut object = Object::new(out);
    entry
        .period
        .and_then(|period| period.from.as_ref())
        .iter()
        .for_each(|from| object.text("from", from));
    match entry.at() {
        Some(at) if settings.timed => object.text("at", at),
        Some(at) => object.literal("at", at),
        None => {}
    }
    entry.op().iter().for_each(|op| object.text("op", op));
    describer.query_name().iter().for_each(|name| object.text("query", name));
    if !matches!(entry.body, Body::Empty) {
        object.key(entry.key, describer);
    }
    match entry.body {
        Body::Count(count) => object.literal("count", count),
        Body::Measure(size, volume) => {
            object.literal("size", size);
            object.literal("hypervolume", float_text(volume))
        }
        Body::Empty => object.literal("empty", true),
        Body::Ids(ids, rows) if matches!(settings.goal, Goal::Groups { .. }) => {
            object.list("group", ids, |id, out| write_string(id, out));
            if !rows.is_empty() && !entry.is_exit() {
                object.list("rows", rows, |row, out| describer.write_json(row, out));
            }
        }
        Body::Ids(ids, rows) => {
            ids.iter().for_each(|id| object.text("id", id));
            rows.iter()
                .filter(|_| !entry.is_exit())
                .for_each(|row| describer.write_json(row, object.member("row")));
        }
        Body::Group(members, rows, score) => {
            let rows = || members.iter().map(|&member| &rows[member as usize]);
            object.list("group", rows(), |row, out| write_string(&describer.id(row), out));
            object.list("n", rows(), |row, out| {
                _ = write!(out, "{}", split_number(describer.n(row)).1)
            });
            if settings.partitioned {
                object.list("process", rows(), |row, out| {
                    _ = write!(out, "{}", split_number(describer.n(row)).0)
                });
            }
            match score {
                Some(GroupScore::Dominated(rows)) => object.literal("score", rows),
                Some(GroupScore::Chance(chance)) if !entry.is_exit() => {
                    object.literal("probability", chance)
                }
                _ => {}
            }
            if settings.schema.query.aggregate.is_some() && !entry.is_exit() {
                let members: Vec<_> = rows().collect();
                object.list("aggregate", describer.aggregate(&members), |value, out| {
                    value.write_json(out)
                });
            }
            if describer.selects() && !entry.is_exit() {
                object.list("rows", rows(), |row, out| describer.write_json(row, out));
            }
        }
        Body::Row(change) => {
            object.identity(&change.row, describer);
            if matches!(settings.goal, Goal::Layers { .. }) {
                object.literal("layer", change.layer);
            }
            if settings.schema.is_uncertain() && change.enters {
                object.literal("probability", change.chance);
            }
            if change.pick > 0 {
                object.literal("pick", change.pick);
            }
            if let Some(parents) = &change.parents {
                object.list("parents", parents.iter(), |parent, out| {
                    write_string(&describer.id(parent), out)
                });
            }
            if entry.change.is_some() {
                object.text("why", change.reason.name());
            }
            change.by.iter().for_each(|by| object.text("by", &describer.id(by)));
            if change.enters {
                describer.write_json(&change.row, object.member("row"));
            }
        }
    }
    object.close();
    out.push(b'\n');
}
