//! The directed skyline graph, for Graphviz.

use super::table::write_lines;
use crate::model::{Ranked, Row, RowChange, Value, display, inert};
use crate::sink::describe::Describer;

const OPENING: &str = "digraph skyline {\n  node [shape=box, style=rounded];";

/// Writes the graph's rows, which must arrive sorted by layer. Nodes are named by row number, since ids may repeat.
#[derive(Default)]
pub struct Dot {
    layer: u32,
    /// The nodes of the current layer, which are drawn level.
    level: Vec<String>,
}

impl Dot {
    pub fn add(&mut self, change: &RowChange<Row>, describer: &Describer, out: &mut Vec<u8>) {
        if change.layer != self.layer {
            self.close_layer(out);
            self.layer = change.layer;
        }
        let (row, schema) = (&change.row, describer.schema());
        let key = schema.key_name().map(|_| format!("{}: ", display(row.key())));
        let name = escaped(&format!("{}{}", key.unwrap_or_default(), describer.id(row)));
        let values = escaped(&row.values().map(Value::shown).collect::<Vec<_>>().join(", "));
        // A row that counts under several keys is a node in each.
        let key = if schema.has_each().0 { row.key() } else { &[] };
        let suffix: String = key.iter().map(|byte| format!("_{byte:x}")).collect();
        let node = format!("n{}{suffix}", row.n());
        write_lines([format!("  {node} [label=\"{name}\\n{values}\"];")], out);
        let parents = change.parents.iter().flat_map(|parents| parents.iter());
        write_lines(parents.map(|parent| format!("  n{}{suffix} -> {node};", parent.n())), out);
        self.level.push(node + ";");
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.close_layer(out);
        write_lines(["}"], out);
    }

    fn close_layer(&mut self, out: &mut Vec<u8>) {
        let line = match self.layer {
            0 => OPENING.to_owned(),
            _ => format!("  {{ rank=same; {} }}", self.level.join(" ")),
        };
        self.level.clear();
        write_lines([line], out);
    }
}

/// Graphviz reads backslash escapes and HTML entities even in a quoted label.
fn escaped(text: &str) -> String {
    inert(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
