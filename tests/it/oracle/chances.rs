//! Uncertain rows: the possible worlds of a few, and the products that stand for those of more.

use std::cmp::Reverse;

use num_bigint::BigUint;
use serde_json::{Value, json};

use super::Oracle;
use super::results::{Item, subsets};
use super::values::evaluate;
use crate::scenario::{Goal, Row, Scenario};

/// Up to this many live rows, every world is tried.
const FEW: usize = 7;

/// `thousandths` over a thousand to the `power`.
#[derive(Clone)]
pub struct Fraction {
    thousandths: BigUint,
    power: u32,
}

impl Fraction {
    fn of(factors: impl Iterator<Item = u32>) -> Fraction {
        let one = Fraction { thousandths: 1u8.into(), power: 0 };
        factors.fold(one, |all, factor| Fraction {
            thousandths: all.thousandths * factor,
            power: all.power + 1,
        })
    }

    /// Its numerator over a denominator that is common to all of at most this `power`.
    fn over(&self, power: usize) -> BigUint {
        &self.thousandths * BigUint::from(1000u32).pow(power as u32 - self.power)
    }

    fn json(&self) -> Value {
        let nearest: f64 = format!("{}e-{}", self.thousandths, 3 * self.power).parse().unwrap();
        json!(nearest)
    }
}

fn thousandths(text: &str) -> Option<u32> {
    let (number, scale) = text.strip_suffix('%').map_or((text, 1000.0), |percent| (percent, 10.0));
    let scaled = (number.parse::<f64>().ok()? * scale).round();
    (0.0..=1000.0).contains(&scaled).then_some(scaled as u32)
}

/// That of a row or an entity, in thousandths. `None` makes a row bad.
pub fn probability(scenario: &Scenario, rows: &[&Row]) -> Option<u32> {
    match (&scenario.formulas.probability, &scenario.formulas.per) {
        (None, _) => Some(1000),
        (Some(_), None) => thousandths(rows[0].probability.as_deref()?),
        (Some(aggregate), Some(_)) => thousandths(&evaluate(aggregate, rows)?.text()?),
    }
}

impl Oracle<'_> {
    fn probability(&self, row: usize) -> u32 {
        probability(self.scenario, &self.sources(row)).unwrap()
    }

    /// The chance that these `members` are a group among the `live` rows.
    fn chance(&self, members: &[usize], live: &[usize]) -> Fraction {
        let others: Vec<usize> =
            live.iter().copied().filter(|row| !members.contains(row)).collect();
        let own: Vec<u32> = members.iter().map(|&row| self.probability(row)).collect();
        if live.len() > FEW {
            let beats =
                |&&other: &&usize| members.iter().any(|&row| self.order.dominates(other, row));
            let absent = others.iter().filter(beats).map(|&other| 1000 - self.probability(other));
            return Fraction::of(own.into_iter().chain(absent));
        }
        let odds: Vec<u32> = others.iter().map(|&row| self.probability(row)).collect();
        let mut sum = Fraction { thousandths: 0u8.into(), power: live.len() as u32 };
        for world in 0..1u32 << others.len() {
            let is_true = |place: &usize| world >> place & 1 == 1;
            let present = (0..others.len()).filter(is_true).map(|place| others[place]);
            let present: Vec<usize> = present.chain(members.iter().copied()).collect();
            if self.order.is_group(members, &subsets(&present, members.len())) {
                let factor = |place| if is_true(&place) { odds[place] } else { 1000 - odds[place] };
                let factors = own.iter().copied().chain((0..others.len()).map(factor));
                sum.thousandths += Fraction::of(factors).thousandths;
            }
        }
        sum
    }

    fn reaches(&self, chance: &Fraction) -> bool {
        let threshold = Fraction::of(self.scenario.threshold.and_then(thousandths).into_iter());
        chance.over(chance.power as usize) >= threshold.over(chance.power as usize)
    }

    /// The rows or groups that reach the threshold.
    pub(super) fn likely(&self, live: &[usize], ids_decide: bool) -> Vec<Item> {
        let k = if let Goal::Groups { k, .. } = self.scenario.goal { k } else { 1 };
        let sets = subsets(live, k).into_iter().map(|set| (self.chance(&set, live), set));
        let sets = sets.filter(|(chance, _)| self.reaches(chance));
        let Goal::Groups { count, best, .. } = self.scenario.goal else {
            return sets.map(|(_, set)| Item::Row(set[0], 1, Vec::new())).collect();
        };
        let mut groups: Vec<_> =
            sets.map(|(chance, set)| (chance, Item::Group(set, None))).collect();
        if best.is_some() {
            groups.sort_by_cached_key(|(chance, group)| {
                (Reverse(chance.over(live.len())), ids_decide.then(|| self.sorted_ids(group)))
            });
        }
        if count {
            return vec![Item::Count(groups.len())];
        }
        groups.into_iter().take(best.unwrap_or(usize::MAX)).map(|(_, group)| group).collect()
    }

    /// The live rows that compete with `row`, and itself.
    fn rivals(&self, row: usize, at: i64) -> Vec<usize> {
        let competes = |&other: &usize| {
            self.lives[other].key == self.lives[row].key && self.lives[other].competes(at)
        };
        (0..self.lives.len()).filter(competes).collect()
    }

    /// Gives the line of a row or a group its chance `at` some report.
    pub(super) fn add_chance(&self, item: &Item, at: i64, line: &mut Value) {
        let members = match item {
            _ if self.scenario.threshold.is_none() => return,
            Item::Row(row, ..) => std::slice::from_ref(row),
            Item::Group(members, _) => members,
            Item::Count(_) => return,
        };
        line["probability"] = self.chance(members, &self.rivals(members[0], at)).json();
    }

    /// Gives the line of `why` what it says of a live row.
    pub(super) fn weigh(&self, row: usize, at: i64, line: &mut Value) {
        let mut rivals = self.rivals(row, at);
        let chance = self.chance(&[row], &rivals);
        rivals.retain(|&other| self.order.dominates(other, row) && self.probability(other) > 0);
        rivals.sort_by_key(|&other| Reverse(self.probability(other)));
        let named = |&other: &usize| {
            let probability = Fraction::of([self.probability(other)].into_iter()).json();
            json!({ "id": self.id(other), "n": self.lives[other].n, "probability": probability })
        };
        (line["probability"], line["dominators"]) = (chance.json(), json!(rivals.len()));
        line["skyline"] = json!(self.reaches(&chance));
        if !self.reaches(&chance) {
            line["why"] = json!("unlikely");
        }
        if !rivals.is_empty() {
            line["by"] = rivals.iter().take(10).map(named).collect();
        }
    }
}
