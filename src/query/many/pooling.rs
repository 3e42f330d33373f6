//! Decides which `--per` queries can share one pool of entities. They can if the same rows pass, and the same rows
//! are errors, in all of them.
//!
//! - `likes max, reposts around 20` and `reposts max` can share, where both names stand for counts. No row is an
//!   error in a count, so the pool simply has both counts.
//! - `avg(temp) max` and `max(temp) min` can share too.
//! - `avg(temp) max` and `avg(load) max` cannot, because a row with a bad `load` stops only the second query.

use std::collections::BTreeSet;

use crate::query::expressions::evaluate::is_plain_text;
use crate::query::expressions::expression::{Aggregate, EQUAL, Expr, UNEQUAL};
use crate::query::expressions::function::Function;
use crate::query::schema::Schema;

/// Whether evaluating `expr` can never give an error, whatever a row's fields hold.
fn cannot_fail(expr: &Expr) -> bool {
    let is_field = |expr: &Expr| matches!(expr, Expr::Field(_));
    let is_word = |expr: &Expr| matches!(expr, Expr::Text(text, None) if is_plain_text(text));
    match expr {
        Expr::Boolean(_) | Expr::Number(_) => true,
        Expr::IsMissing(part) => is_field(part),
        Expr::Compare(EQUAL | UNEQUAL, parts) | Expr::Call(Function::Contains, parts) => {
            is_field(&parts[0]) && parts[1..].iter().all(is_word)
        }
        Expr::Join(..) | Expr::Not(_) | Expr::Call(Function::IfTrue, _) => {
            expr.parts().iter().all(cannot_fail)
        }
        _ => false,
    }
}

/// A text that identifies an aggregate among all queries of a job. `places` has the position of each of the query's
/// fields among the job's.
pub fn aggregate_name(aggregate: &Aggregate, places: &[usize]) -> String {
    let Aggregate { reduction, argument, is_numeric } = aggregate;
    format!("{reduction:?} {is_numeric} {:?}", argument.expr.with_fields(places))
}

/// A text that is equal for two `--per` queries if they can share a pool. Both queries must then accept the same rows,
/// and find the same rows bad.
pub fn pool_name(schema: &Schema, places: &[usize]) -> String {
    let may_fail = |aggregate: &&Aggregate| {
        let expr = &aggregate.argument.expr;
        let is_text = !aggregate.is_numeric && matches!(expr, Expr::Field(_));
        // A change event may lack the value of any field, and a skipped row must be skipped for all of a pool.
        schema.skip_bad_rows && !expr.fields(&[]).is_empty() || !is_text && !cannot_fail(expr)
    };
    let (mut arguments, mut fields) = (BTreeSet::new(), Vec::new());
    for Aggregate { reduction, argument, is_numeric } in schema.aggregates().iter().filter(may_fail)
    {
        let expr = argument.expr.with_fields(places);
        arguments.insert(format!("{} {is_numeric} {expr:?}", reduction.counts()));
        argument.expr.reads(&[], &mut fields);
    }
    let literals = schema.fields.literals.iter().filter(|literal| fields.contains(&literal.field));
    let units = BTreeSet::from_iter(
        literals.map(|own| format!("{} {:?}", places[own.field], own.evidence())),
    );
    let condition = schema.condition.as_ref().map(|condition| condition.with_fields(places));
    format!("{condition:?} {arguments:?} {units:?}")
}
