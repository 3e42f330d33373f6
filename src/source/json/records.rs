//! Finds the array of a document that holds a job's rows.

use super::paths::{Found, Paths, each_element};
use super::text::{mend_surrogates, parsed};
use super::tweets::is_recording;
use crate::model::{Error, Span, inert};
use crate::query::demand::Demand;
use crate::query::expressions::field::Step;
use crate::source::decoding::members::members;

/// Arrays are searched for down to this depth of nested objects.
const DEPTH: usize = 8;

/// The keys that lead to the array in `object` whose elements have the job's fields.
///
/// Returns `None` if there is no such array, or if the object is itself a row or a page of tweets. Fails if several
/// arrays qualify.
pub fn find(object: &[u8], demand: &Demand) -> Result<Option<Vec<String>>, Error> {
    let (object, needed) = (&mend_surrogates(object), demand.needed(&[]));
    let paths = paths_of(&needed, demand);
    let compared = demand.measures.concat();
    let is_row = fields_of(object, &paths)
        .iter()
        .any(|field| compared.is_empty() || compared.contains(field));
    if is_row || needed.is_empty() {
        return Ok(None);
    }
    let mut found = Vec::new();
    arrays(object, &mut Vec::new(), &mut |keys, array| {
        let has = fields_of(array, &paths);
        if needed.iter().all(|field| has.contains(field)) {
            found.push(keys.to_vec());
        }
    });
    if found.is_empty() || parsed(object).as_ref().is_some_and(is_recording) {
        return Ok(None);
    }
    let names: Vec<String> = found.iter().take(5).map(|keys| inert(&keys.join("."))).collect();
    match &found[..] {
        [_] => Ok(found.pop()),
        _ => Err(Error::usage(format!(
            "several arrays have the job's fields ({}); name one, as in --records '{}'",
            names.join(", "),
            names[0]
        ))),
    }
}

/// The keys of an array that holds the rows if `object` is the whole input, although [`find`] has found none.
pub fn guess(object: &[u8], demand: &Demand) -> Option<Vec<String>> {
    if demand.is_exploring { find_longest(object) } else { find_empty(object, demand) }
}

/// The keys that lead to the longest array of objects in `object`, unless `object` is a page of tweets.
fn find_longest(object: &[u8]) -> Option<Vec<String>> {
    let (object, mut found, mut most) = (&mend_surrogates(object), None, 0);
    arrays(object, &mut Vec::new(), &mut |keys, array| {
        if array.len() > most && array[1..].trim_ascii_start().starts_with(b"{") {
            (found, most) = (Some(keys.to_vec()), array.len());
        }
    });
    if found.is_some() && parsed(object).as_ref().is_some_and(is_recording) { None } else { found }
}

/// The keys that lead to an empty array in `object`, if the object has none of the job's fields and no array of
/// objects. A response such as `{"data":[]}` then has no rows, instead of being a row itself.
fn find_empty(object: &[u8], demand: &Demand) -> Option<Vec<String>> {
    let (object, paths) = (&mend_surrogates(object), paths_of(&demand.needed(&[]), demand));
    let (mut found, mut has_others) = (None, !fields_of(object, &paths).is_empty());
    arrays(object, &mut Vec::new(), &mut |keys, array| match array[1..].trim_ascii() {
        b"]" => _ = found.get_or_insert(keys.to_vec()),
        elements => has_others |= elements.starts_with(b"{"),
    });
    found.filter(|_| !has_others && !demand.needed(&[]).is_empty())
}

fn paths_of(fields: &[usize], demand: &Demand) -> Paths {
    let mut paths = Paths::default();
    for &field in fields {
        paths.add(&demand.fields[field].path, field);
        paths.add(&[Step::Key(demand.fields[field].name.clone())], field);
    }
    paths
}

/// The captures found in `json`, which is an object or an array of objects. Sorted, without duplicates.
fn fields_of(json: &[u8], paths: &Paths) -> Vec<usize> {
    let (mut fields, mut found) = (Vec::new(), Found::new());
    each_element(json, Span::new(0, json.len()), |element| {
        if json[element.start as usize] == b'{' && paths.find(json, element, &mut found).is_ok() {
            fields.extend(found.drain(..).map(|(field, _)| field));
            fields.sort_unstable();
            fields.dedup();
        }
    });
    fields
}

fn arrays(object: &[u8], keys: &mut Vec<String>, visit: &mut impl FnMut(&[String], &[u8])) {
    for (key, json) in members(object) {
        keys.push(key);
        match json.first() {
            Some(b'[') => visit(keys, json),
            Some(b'{') if keys.len() < DEPTH => arrays(json, keys, visit),
            _ => {}
        }
        keys.pop();
    }
}
