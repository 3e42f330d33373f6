//! Queries that differ only in the targets of `around` and `between` have the same *form*. `price around 100` and
//! `price around 250` are an example.
//!
//! Queries of one form filter, refuse and doubt the same rows, so one of them judges a block for all.

use crate::model::Target;
use crate::query::schema::Schema;
use crate::query::scoring::preference::{Order, Preference};

/// The targets in which a query differs from the first of its form, by the position of their preference.
pub type Variant = Box<[(usize, Target)]>;

impl Schema {
    /// A text that is equal for two queries of one job if they have the same form.
    pub fn form(&self) -> String {
        // Measures are computed from the query's own schema, so there the targets are part of the form.
        let is_fixed = self.indicators.is_some();
        let preference = |preference: &Preference| match &preference.order {
            Order::Near { .. } if !is_fixed => format!("{} near", preference.operand),
            Order::Listed(_) => format!("{} {:?}", preference.operand, preference.class_names()),
            _ => format!("{preference:?}"),
        };
        let unit = |text: &str| {
            let name = text.replace(|next: char| next.is_ascii_digit() || ".-".contains(next), "");
            (name, text.contains(|next| ('1'..='9').contains(&next)))
        };
        let query = &self.query;
        let paths = Vec::from_iter(self.fields.iter().map(|field| &field.path));
        let literals = self.fields.literals.iter();
        let units = literals.map(|literal| (literal.field, literal.is_fixed, unit(&literal.text)));
        let preferences = Vec::from_iter(query.preferences.iter().map(preference));
        let rest = (&query.operands, &query.layout, &query.shape, &self.condition, &self.entities);
        format!("{:?}", (paths, Vec::from_iter(units), preferences, rest))
    }

    /// The targets in which this query differs from the `first` query of its form.
    pub fn variant_of(&self, first: &Schema) -> Variant {
        let pairs = self.query.preferences.iter().zip(&first.query.preferences).enumerate();
        let target = |(position, (own, first)): (usize, (&Preference, &Preference))| match own.order
        {
            Order::Near { low, high } if own != first => Some((position, [low, high])),
            _ => None,
        };
        pairs.filter_map(target).collect()
    }

    /// The schema of a `variant` of this query. Only the targets change: texts that messages quote stay this
    /// query's.
    pub fn varied(&self, variant: &Variant) -> Schema {
        let mut schema = self.clone();
        for &(position, [low, high]) in variant {
            schema.query.preferences[position].order = Order::Near { low, high };
        }
        schema
    }
}
