//! Finds a job's fields among the named columns of an input.

use crate::model::{Error, inert, nearest, quoted};
use crate::query::demand::Demand;
use crate::query::expressions::field::Field;
use crate::source::settings::InputSettings;

/// The most names that a message lists.
const LISTED: usize = 20;

/// The indexes of the columns named `wanted`. If none matches exactly, ignores surrounding spaces, and then case too.
pub fn columns_named(names: &[impl AsRef<str>], wanted: &str) -> Vec<usize> {
    let ways: [&dyn Fn(&str) -> bool; 3] =
        [&|name| name == wanted, &|name| name.trim() == wanted.trim(), &|name| {
            name.trim().to_lowercase() == wanted.trim().to_lowercase()
        }];
    let found = ways
        .into_iter()
        .map(|same| Vec::from_iter((0..names.len()).filter(|&at| same(names[at].as_ref()))));
    found.into_iter().find(|columns| !columns.is_empty()).unwrap_or_default()
}

/// For each of the job's fields, whether `names` has it. For a field such as `x[0]`, the column `x` is enough.
fn has_fields(demand: &Demand, names: &[String]) -> Vec<bool> {
    let has = |field: &Field| !columns_named(names, &field.name).is_empty();
    let has_list = |field: &Field| field.split_list().is_some_and(|(list, _)| has(&list));
    demand.fields.iter().map(|field| has(field) || has_list(field)).collect()
}

/// How many of the fields that the job needs are not among `names`. A job that is exploring needs none, and gets 1 for
/// what looks like a title or a row: a single name, or a number that is no year, as in `12` or `Items: 12`.
pub fn lacking(demand: &Demand, names: &[String]) -> usize {
    if demand.is_exploring {
        let is_year = |name: &str| matches!(name.parse(), Ok(1900..2100));
        let mut parts = names.iter().flat_map(|name| name.split(": "));
        let has_value = parts.any(|part| is_quantity(part) && !is_year(part));
        return usize::from(names.len() < 2 || has_value);
    }
    let has = has_fields(demand, names);
    demand.needed(&has).into_iter().filter(|&field| !has[field]).count()
}

/// Fails if a field that the job needs matches several columns, or matches none without `--missing-columns`.
pub fn check_columns(names: &[String], settings: &InputSettings) -> Result<(), Error> {
    let (fields, has) = (&settings.demand.fields, has_fields(&settings.demand, names));
    for field in settings.demand.required(&has) {
        let name = &fields[field].name;
        if !has[field] && !settings.missing_columns {
            let mut advice = suggestion(name, names, fields);
            if settings.several_inputs {
                advice += " (if only other inputs have it, pass --missing-columns)";
            }
            let advice = fields.advice(field, advice);
            return Err(Error::usage(format!("there is no column {}; {advice}", quoted(name))));
        }
        check_distinct(names, name)?;
    }
    Ok(())
}

/// Fails if several columns have this `name`.
pub fn check_distinct(names: &[String], name: &str) -> Result<(), Error> {
    let [first, second, ..] = columns_named(names, name)[..] else { return Ok(()) };
    let both = format!("columns {} and {} are both", first + 1, second + 1);
    Err(Error::data(format!("{both} named {}; rename one", quoted(name))))
}

/// Advice for the error that `wanted` is not among `names`. A column that is already `used` is never offered as the
/// fix.
pub fn suggestion(wanted: &str, names: &[String], used: &[Field]) -> String {
    let taken: Vec<usize> =
        used.iter().flat_map(|field| columns_named(names, &field.name)).collect();
    let free = || {
        let free = names.iter().enumerate().filter(|(column, _)| !taken.contains(column));
        free.map(|(_, name)| name.as_str())
    };
    let has_numbers = names.iter().any(|name| is_quantity(name));
    // If the names include numbers, they are probably a row of data. Then suggest only a near-exact match.
    let is_slip = |name: &&str| wanted.len() > 3 && strsim::damerau_levenshtein(wanted, name) < 2;
    let decorated = free().find(|name| has_word(name, wanted));
    let meant = decorated.or_else(|| nearest(wanted, free()));
    let is_unsplit = names.len() == 1 && decorated.is_some();
    match meant.filter(|name| !is_unsplit && (!has_numbers || is_slip(name))) {
        Some(name) => format!("did you mean {}?", quoted(name)),
        None if names.len() == 1 && !has_numbers => format!(
            "the only column is {}; see --delimiter, --columns and --format",
            quoted(&names[0])
        ),
        None => {
            let listed: String =
                inert(&names[..names.len().min(LISTED)].join(", ")).chars().take(400).collect();
            let more = if names.len() > LISTED { ", …" } else { "" };
            let advice = "; if the input has no header, name its columns with --columns";
            format!("the columns are {listed}{more}{}", if has_numbers { advice } else { "" })
        }
    }
}

/// Whether `text` holds `word` with no letter or digit next to it, in any case.
pub fn has_word(text: &str, word: &str) -> bool {
    let (text, word) = (text.to_lowercase(), word.to_lowercase());
    text.match_indices(&word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}

/// Whether a cell starts as a number does in any spelling: `-3`, `$0.15`, `8GB`, `1:26.5`.
/// The units `1/s` and `[1]` do not.
pub fn is_quantity(cell: &str) -> bool {
    let rest = cell.trim_start_matches(|sign: char| !sign.is_alphanumeric() && sign != '[');
    rest.starts_with(|first: char| first.is_ascii_digit())
        && !rest.strip_prefix("1/").is_some_and(|unit| unit.starts_with(char::is_alphabetic))
}
