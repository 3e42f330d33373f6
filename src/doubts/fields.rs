//! Fields that do not fit their query: misspelt, constant, mostly missing, or of two kinds.

use crate::model::{Check, Counts, Error, Observed, counted, grouped, quoted};
use crate::query::expressions::expression::{Expr, Operand};
use crate::query::schema::Schema;
use crate::query::scoring::scored::ScoredBatch;

/// With fewer rows than this, a constant field may be chance.
const FEW_ROWS: u64 = 10;

/// Fails if the first record of a live input lacks a needed field, and has an unused name one letter away from it.
/// `paths` are the record's field names. A live input may never end, so a typo cannot wait to be reported at the
/// end.
pub fn check_first_record(
    paths: &[String],
    schema: &Schema,
    scored: &ScoredBatch,
) -> Result<(), Error> {
    let (cells, counts) = (&scored.batch.cells, &scored.batch.counts);
    let has_row = counts.rows > 0
        || scored.batch.failure.as_ref().is_some_and(|error| error.empty_field.is_some());
    for field in schema.needed(&counts.present) {
        if has_row && cells.text(0, field).is_empty() {
            check_spelling(paths, schema, field).map_err(|error| error.at(cells.place(0)))?;
        }
    }
    Ok(())
}

/// Fails if `field`, which has no value in the first record, looks like a typo for one of the record's `paths`.
pub fn check_spelling(paths: &[String], schema: &Schema, field: usize) -> Result<(), Error> {
    let is_within = |inner: &str, outer: &str| {
        let rest = inner.strip_prefix(outer);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let (overlap, name) =
        (|a: &str, b: &str| is_within(a, b) || is_within(b, a), &schema.fields[field].name);
    let mut unused =
        paths.iter().filter(|path| !schema.fields.iter().any(|field| overlap(&field.name, path)));
    // `temp1` and `temp2`, or `co` and `co2`, are two fields.
    let letters = |name: &str| name.replace(|next: char| next.is_ascii_digit(), "");
    let is_slip = |path: &&String| {
        strsim::damerau_levenshtein(name, path) == 1 && letters(name) != letters(path)
    };
    match unused.find(is_slip) {
        Some(near) if !paths.iter().any(|path| overlap(name, path)) => Err(Error::usage(format!(
            "the first record lacks the field {}; did you mean {}? If later records have it, pass --missing-columns",
            quoted(name),
            quoted(near)
        ))),
        _ => Ok(()),
    }
}

/// Each preference's operand, with the statistics of its values. Skips an operand that reads a field which no row
/// has had.
fn observed<'a>(
    schema: &'a Schema,
    counts: &'a Counts,
) -> impl Iterator<Item = (&'a Operand, &'a Observed)> {
    let query = &schema.query;
    let operands = query.preferences.iter().map(|preference| &query.operands[preference.operand]);
    operands.zip(&counts.preferences).filter(|(operand, _)| {
        let mut read = Vec::new();
        operand.expr.reads(&counts.present, &mut read);
        read.iter().all(|&field| counts.present.get(field) != Some(&false))
    })
}

/// Fails if a ranked field has held both numbers and times. This catches the mixtures that the start of a single
/// input did not reveal.
pub fn check_kinds(schema: &Schema, counts: &Counts) -> Result<(), Error> {
    let mixed = observed(schema, counts).find(|(operand, observed)| {
        matches!(operand.expr, Expr::Field(_))
            && (1..observed.rated - observed.missing).contains(&observed.times)
    });
    if let Some((operand, observed)) = mixed
        && schema.as_is.checks(Check::Units)
    {
        return Err(Error::data(format!(
            "{} mixes numbers with {}; write all as one or the other, or if the numbers are seconds since 1970, pass --as-is=units",
            quoted(&operand.name),
            counted(observed.times, "time")
        )));
    }
    Ok(())
}

/// Warns of each preference that is constant, or is missing in at least 90% of the rows.
pub fn warnings(schema: &Schema, counts: &Counts) -> Vec<String> {
    let warning = |(operand, observed): (&Operand, &Observed)| {
        let (name, rated, missing) = (quoted(&operand.name), observed.rated, observed.missing);
        if missing > 0 && missing * 10 >= rated * 9 {
            let (missing, rows) = (grouped(missing), counted(rated, "row"));
            return Some(format!("{name} is missing in {missing} of {rows}, so it decides little"));
        }
        let first = observed.first.as_ref()?;
        if observed.varied || rated - missing < FEW_ROWS {
            return None;
        }
        let hint = match operand.name.as_str() {
            "retweet_count" => {
                "; a stream records tweets before anyone retweets them, so use `retweets`"
            }
            "favorite_count" => {
                "; a stream records tweets before anyone likes them, so use `likes`"
            }
            _ => "",
        };
        Some(format!(
            "{name} is constant: every row ranks the same as {}, so it decides nothing{hint}",
            quoted(first)
        ))
    };
    observed(schema, counts).filter_map(warning).collect()
}
