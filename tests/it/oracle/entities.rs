//! `--per`: each state that an entity is seen in has a life, as a row has.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::lives::{Fate, Life, ranked};
use super::values::{Datum, evaluate, holds, keys};
use crate::scenario::{Expr, Row, Scenario};

/// The key, and the value of `--per`.
type Entity = (Vec<String>, String);

/// The entities of `rows`, as they are at each of `moments`.
pub fn lives(scenario: &Scenario, per: &Expr, rows: &[Life], moments: &[i64]) -> Vec<Life> {
    let aggregates = scenario.aggregates();
    let (mut ended, mut before) = (Vec::new(), BTreeMap::<Entity, Life>::new());
    for &at in moments {
        let mut now = BTreeMap::new();
        for (entity, mut members) in members(scenario, per, rows, at) {
            members.sort_by_key(|life| (life.time, life.n));
            let n = members.iter().map(|life| life.n).max().unwrap();
            let rows: Vec<&Row> = members.iter().map(|life| &scenario.rows[life.n - 1]).collect();
            let member = |(name, aggregate): &(String, &Expr)| {
                (name.clone(), typed(evaluate(aggregate, &rows).unwrap()))
            };
            let aggregates: Value = aggregates.iter().map(member).collect();
            let life = match before.remove(&entity) {
                Some(old) if (old.n, &old.aggregates) == (n, &aggregates) => old,
                old => {
                    ended.extend(old.map(|old| Life { replaced: Some(at), ..old }));
                    let (key, id) = entity.clone();
                    let (fate, expires) = (fate(scenario, &rows), i64::MAX);
                    Life {
                        n,
                        id,
                        fate,
                        key,
                        time: None,
                        joins: at,
                        expires,
                        replaced: None,
                        aggregates,
                        sources: members.iter().map(|life| life.n).collect(),
                    }
                }
            };
            now.insert(entity, life);
        }
        let gone = std::mem::replace(&mut before, now);
        ended.extend(gone.into_values().map(|old| Life { expires: at, ..old }));
    }
    ended.extend(before.into_values());
    sorted(ended)
}

/// The entities at `now`, and for each that has gone, the last of its rows to leave.
pub fn past_and_present(scenario: &Scenario, per: &Expr, rows: &[Life], now: i64) -> Vec<Life> {
    let mut past: Vec<&Life> =
        rows.iter().filter(|life| life.competes(life.joins) && life.end() <= now).collect();
    past.sort_by_key(|life| (life.end(), life.n));
    let mut all = BTreeMap::new();
    for life in past {
        for id in owners(per, &scenario.rows[life.n - 1]).unwrap() {
            let gone = Life {
                id: id.clone(),
                fate: Fate::Gone,
                expires: life.end(),
                replaced: None,
                ..life.clone()
            };
            all.insert((life.key.clone(), id), gone);
        }
    }
    let present = lives(scenario, per, rows, &[now]).into_iter();
    all.extend(present.map(|life| ((life.key.clone(), life.id.clone()), life)));
    sorted(all.into_values().collect())
}

fn sorted(mut lives: Vec<Life>) -> Vec<Life> {
    lives.sort_by(|a, b| (a.n, &a.id, &a.key).cmp(&(b.n, &b.id, &b.key)));
    lives
}

/// The entities that a row belongs to. `None` if a value makes it bad.
pub fn owners(per: &Expr, row: &Row) -> Option<Vec<String>> {
    let values = keys(std::slice::from_ref(per), row)?.into_iter().flatten();
    Some(values.filter(|value| !value.is_empty()).collect())
}

fn members<'a>(
    scenario: &Scenario,
    per: &Expr,
    rows: &'a [Life],
    at: i64,
) -> BTreeMap<Entity, Vec<&'a Life>> {
    let mut members: BTreeMap<Entity, Vec<&Life>> = BTreeMap::new();
    for life in rows.iter().filter(|life| life.competes(at)) {
        for id in owners(per, &scenario.rows[life.n - 1]).unwrap() {
            members.entry((life.key.clone(), id)).or_default().push(life);
        }
    }
    members
}

fn fate(scenario: &Scenario, rows: &[&Row]) -> Fate {
    match &scenario.formulas.having {
        Some(having) if !holds(having, rows).unwrap() => Fate::Filtered,
        _ => ranked(scenario, rows).unwrap(),
    }
}

/// Every number is a float, however it is written.
fn typed(value: Datum) -> Value {
    value.text().map_or(Value::Null, |text| text.parse::<f64>().map_or(json!(text), Value::from))
}
