//! A set of row numbers that takes little more than 8 bytes for each, where a `BTreeSet` takes 19.

use smallvec::SmallVec;

/// The most numbers in a leaf, and so the most that one change moves.
const LEAF: usize = 256;

/// The numbers lie in order in leaves, none of which is empty. They mostly come in order, and then fill each leaf.
#[derive(Default)]
pub struct SortedNumbers(SmallVec<[Vec<u64>; 1]>);

impl SortedNumbers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The position of the leaf in which `n` belongs.
    fn leaf_of(&self, n: u64) -> usize {
        self.0.partition_point(|leaf| leaf[0] <= n).saturating_sub(1)
    }

    pub fn insert(&mut self, n: u64) {
        let is_last = self.0.last().is_none_or(|leaf| leaf.len() == LEAF && leaf[LEAF - 1] < n);
        if is_last {
            return self.0.push(vec![n]);
        }
        let at = self.leaf_of(n);
        let leaf = &mut self.0[at];
        let found = if leaf.last() < Some(&n) { Err(leaf.len()) } else { leaf.binary_search(&n) };
        let Err(place) = found else { return };
        if leaf.len() == leaf.capacity() {
            leaf.reserve_exact(4 + leaf.len() / 4);
        }
        leaf.insert(place, n);
        if leaf.len() > LEAF {
            let upper = leaf.split_off(LEAF / 2);
            leaf.shrink_to_fit();
            self.0.insert(at + 1, upper);
        }
    }

    /// Returns whether `n` was there.
    pub fn remove(&mut self, n: u64) -> bool {
        let at = self.leaf_of(n);
        let Some(Ok(place)) = self.0.get(at).map(|leaf| leaf.binary_search(&n)) else {
            return false;
        };
        let leaf = &mut self.0[at];
        leaf.remove(place);
        if leaf.is_empty() {
            self.0.remove(at);
        } else if 3 * leaf.len() < leaf.capacity() {
            *leaf = leaf.to_vec();
        }
        true
    }

    pub fn pop_last(&mut self) -> Option<u64> {
        let last = *self.0.last()?.last()?;
        self.remove(last).then_some(last)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_holds_what_a_b_tree_would() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for spread in [1, 30, 3000] {
            let (mut numbers, mut expected) = (SortedNumbers::default(), BTreeSet::new());
            for step in 0..20_000 {
                let n = step / 4 + random.random_range(0..spread);
                numbers.insert(n);
                expected.insert(n);
                let old = random.random_range(0..2 * n + 1);
                assert_eq!(numbers.remove(old), expected.remove(&old));
            }
            assert!(std::iter::from_fn(|| numbers.pop_last()).eq(expected.into_iter().rev()));
            assert!(numbers.is_empty());
        }
    }
}
