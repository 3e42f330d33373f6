//! Bands, layers and groups, given only which rows are live and how they compare.

use std::cmp::Ordering;

/// A row with its layer and parents, a group with its score, or a count. Rows are positions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    Row(usize, usize, Vec<usize>),
    Group(Vec<usize>, Option<usize>),
    Count(usize),
}

impl Item {
    pub fn row(&self) -> usize {
        if let &Item::Row(row, ..) = self { row } else { unreachable!("{self:?} is no row") }
    }

    pub fn score(&self) -> Option<usize> {
        if let &Item::Group(_, score) = self { score } else { None }
    }
}

/// How each row compares with each other. `Less` is better.
pub struct Order(pub Vec<Vec<Option<Ordering>>>);

impl Order {
    pub fn dominates(&self, a: usize, b: usize) -> bool {
        self.0[a][b] == Some(Ordering::Less)
    }

    pub fn are_equal(&self, a: usize, b: usize) -> bool {
        self.0[a][b] == Some(Ordering::Equal)
    }

    pub fn band(&self, live: &[usize], band: usize, ties: &str) -> Vec<Item> {
        let is_preferred = |other: usize, row: usize| {
            self.are_equal(other, row)
                && (ties == "first" && other < row || ties == "last" && other > row)
        };
        let is_shown = |&&row: &&usize| {
            live.iter().filter(|&&other| self.dominates(other, row)).nth(band - 1).is_none()
                && !live.iter().any(|&other| is_preferred(other, row))
        };
        live.iter().filter(is_shown).map(|&row| Item::Row(row, 1, Vec::new())).collect()
    }

    pub fn layers(
        &self,
        live: &[usize],
        depth: Option<usize>,
        top: Option<usize>,
        parents: bool,
    ) -> Vec<Item> {
        let parents_of = |row: usize| {
            let above: Vec<usize> = live
                .iter()
                .copied()
                .filter(|&other| parents && self.dominates(other, row))
                .collect();
            above
                .iter()
                .copied()
                .filter(|&parent| !above.iter().any(|&between| self.dominates(parent, between)))
                .collect()
        };
        let (mut items, mut rest, mut layer) = (Vec::new(), live.to_vec(), 1);
        while !rest.is_empty()
            && depth.is_none_or(|depth| layer <= depth)
            && top.is_none_or(|top| items.len() < top)
        {
            let (deeper, skyline): (Vec<usize>, _) =
                rest.iter().partition(|&&row| rest.iter().any(|&other| self.dominates(other, row)));
            items.extend(skyline.into_iter().map(|row| Item::Row(row, layer, parents_of(row))));
            (rest, layer) = (deeper, layer + 1);
        }
        items
    }

    /// Whether some permutation of `a` is as good as `b` place by place, and better in one.
    fn g_dominates(&self, a: &[usize], used: u32, b: &[usize], is_better: bool) -> bool {
        let Some((&next, rest)) = b.split_first() else { return is_better };
        let pairs_with = |place: usize| {
            self.0[a[place]][next].is_some_and(|order| {
                order.is_le()
                    && self.g_dominates(a, used | 1 << place, rest, is_better || order.is_lt())
            })
        };
        (0..a.len()).filter(|place| used & 1 << place == 0).any(pairs_with)
    }

    /// Whether none of these `sets` g-dominates `set`.
    pub fn is_group(&self, set: &[usize], sets: &[Vec<usize>]) -> bool {
        !sets.iter().any(|other| self.g_dominates(other, 0, set, false))
    }

    /// Of the groups, only those count that `is_kept`.
    pub fn groups(
        &self,
        live: &[usize],
        (k, count, best): (usize, bool, Option<usize>),
        is_kept: impl Fn(&[usize]) -> bool,
    ) -> Vec<Item> {
        let sets = subsets(live, k);
        let groups = sets.iter().filter(|set| self.is_group(set, &sets) && is_kept(set));
        if count {
            return vec![Item::Count(groups.count())];
        }
        let score = |group: &[usize]| {
            live.iter()
                .filter(|row| {
                    !group.contains(row)
                        && group.iter().any(|&member| self.dominates(member, **row))
                })
                .count()
        };
        let mut scored: Vec<_> =
            groups.map(|group| (best.map(|_| score(group)), group.clone())).collect();
        scored.sort_by_key(|&(score, _)| std::cmp::Reverse(score));
        scored
            .into_iter()
            .take(best.unwrap_or(usize::MAX))
            .map(|(score, group)| Item::Group(group, score))
            .collect()
    }
}

/// Every set of `k` of the `rows`, in order.
pub fn subsets(rows: &[usize], k: usize) -> Vec<Vec<usize>> {
    let grown = |set: &Vec<usize>| -> Vec<Vec<usize>> {
        let later = rows.iter().filter(|&row| Some(row) > set.last());
        later.map(|&row| [&set[..], &[row]].concat()).collect()
    };
    (0..k).fold(vec![Vec::new()], |sets, _| sets.iter().flat_map(grown).collect())
}
