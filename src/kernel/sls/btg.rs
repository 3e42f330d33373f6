//! The better-than graph (BTG) of SLS, as a flat array with one status for each combination of classes.
//!
//! A row falls into the node of its classes, so one look-up tells whether it is dominated. Lower classes are
//! better. Here a row has occupied the node (1, 1) of a 3 by 4 lattice:
//!
//! ```text
//! . . . .      . empty
//! . O x x      O occupied
//! . x x x      x dominated
//! ```
//!
//! A dominated node never changes again, so rows cannot be removed. Each node is marked only once, and all marking
//! together costs O(dV) for the whole stream, for d dimensions and V nodes, however small the chunks are.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::domain::{Domain, Node};
use crate::model::Class;

/// The rows that are tested against the pivot, or looked up, at once.
const STRETCH: usize = 512;

/// The state of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// No row has fallen into this node or into a node that dominates it.
    Empty,
    /// Holds skyline rows.
    Occupied,
    /// Some row is better than anything here.
    Dominated,
}

/// The status of every node of a domain.
pub struct Btg {
    domain: Domain,
    status: Vec<Status>,
    /// The occupied node that dominates the most nodes: its classes, and the number of nodes at or below it.
    pivot: Option<(Vec<Class>, u32)>,
    /// After the pivot has failed to stop a stretch of rows: how many stretches remain until it is tried again.
    pivot_pause: u32,
}

impl Btg {
    /// A lattice of empty nodes.
    pub fn new(domain: Domain) -> Btg {
        Btg { status: vec![Status::Empty; domain.nodes()], domain, pivot: None, pivot_pause: 0 }
    }

    /// The number of nodes in the skyline.
    #[cfg(feature = "internals")]
    pub fn occupied(&self) -> usize {
        self.status.iter().filter(|&&status| status == Status::Occupied).count()
    }

    /// Puts a row into `node` and returns the status it met there. `displaced` is told of each
    /// occupied node that the row dominates.
    #[inline]
    pub fn offer(&mut self, node: Node, displaced: impl FnMut(Node)) -> Status {
        let status = self.status[node as usize];
        if status == Status::Empty {
            self.occupy(node, displaced);
        }
        status
    }

    /// Offers the rows of `columns`, which have the classes of each axis, and visits the positions of
    /// those that are not dominated. Without `ties`, only the first row of a node is visited.
    pub fn filter(&mut self, columns: &[&[Class]], ties: bool, mut keep: impl FnMut(usize)) {
        let (rows, mut nodes) = (columns[0].len(), [0; STRETCH]);
        dispatch!(Level::new(), _ => for start in (0..rows).step_by(STRETCH) {
            let stretch = start..rows.min(start + STRETCH);
            if !self.pivot_stops(columns, stretch.clone(), ties) {
                let nodes = &mut nodes[..stretch.len()];
                self.domain.locate(columns, start, nodes);
                self.look_up(nodes, ties, |row| keep(start + row));
            }
        })
    }

    /// Whether the pivot stops every one of `rows`, which can be told without any look-up. With `ties`, a row in
    /// the pivot's own node is not stopped.
    #[inline(always)]
    fn pivot_stops(&mut self, columns: &[&[Class]], rows: Range<usize>, ties: bool) -> bool {
        self.pivot_pause = self.pivot_pause.saturating_sub(1);
        if self.pivot_pause != 0 {
            return false;
        }
        let Some((pivot, _)) = &self.pivot else { return false };
        let (mut above, mut differences) = (0, [0; STRETCH]);
        for (column, &pivot) in columns.iter().zip(pivot) {
            let classes = &column[rows.clone()];
            above |= classes.iter().fold(0, |above, &class| above | pivot.saturating_sub(class));
            if ties {
                differences.iter_mut().zip(classes).for_each(|(all, class)| *all |= class ^ pivot);
            }
        }
        let stops = above == 0 && !(ties && differences[..rows.len()].contains(&0));
        self.pivot_pause = if stops { 0 } else { 16 };
        stops
    }

    #[inline(always)]
    fn look_up(&mut self, nodes: &[Node], ties: bool, mut keep: impl FnMut(usize)) {
        let worst_kept = if ties { Status::Occupied } else { Status::Empty } as u8;
        let mut next = 0;
        // Nearly every row loses, so look up eight rows at a time and branch once for all of them.
        for group in nodes.chunks(8) {
            let best = group.as_array::<8>().map_or(0, |group| {
                group.iter().fold(u8::MAX, |best, &node| best.min(self.status[node as usize] as u8))
            });
            for (position, &node) in
                (next..).zip(group).take(if best <= worst_kept { 8 } else { 0 })
            {
                if self.offer(node, |_| ()) as u8 <= worst_kept {
                    keep(position);
                }
            }
            next += 8;
        }
    }

    #[cold]
    fn occupy(&mut self, node: Node, mut displaced: impl FnMut(Node)) {
        let Domain { sizes, strides, run, .. } = &self.domain;
        // Each entry is where a run starts, and the first axis along which to step from it.
        // Stepping along axes in order reaches every run below `node` by exactly one path.
        let mut starts = vec![(node, 0)];
        while let Some((start, first_axis)) = starts.pop() {
            for below in start..start - start % run + run {
                match std::mem::replace(&mut self.status[below as usize], Status::Dominated) {
                    Status::Dominated => break,
                    Status::Occupied => displaced(below),
                    Status::Empty => {}
                }
            }
            for axis in first_axis..sizes.len() {
                let (stride, next) = (strides[axis], start + strides[axis]);
                // A dominated successor ends only its own branch; its siblings still need marking.
                let status = self.status.get(next as usize);
                let open = stride > 1 && status.is_some_and(|&status| status != Status::Dominated);
                if open && start / stride % sizes[axis] + 1 < sizes[axis] {
                    starts.push((next, axis));
                }
            }
        }
        self.status[node as usize] = Status::Occupied;
        let below =
            self.domain.classes(node).zip(sizes).map(|(class, size)| size - class).product();
        if self.pivot.as_ref().is_none_or(|&(_, most)| below > most) {
            self.pivot =
                Some((self.domain.classes(node).map(|class| class as Class).collect(), below));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dominated_successor_does_not_hide_its_siblings() {
        let domain = Domain::new(&[3, 5]).unwrap();
        let node = |a, b| domain.node([a, b].into_iter());
        let mut lattice = Btg::new(domain.clone());
        let mut displaced = Vec::new();
        for (a, b) in [(2, 1), (1, 4), (1, 2)] {
            assert_eq!(lattice.offer(node(a, b), |node| displaced.push(node)), Status::Empty);
        }
        assert_eq!(displaced, [node(1, 4)]);
        assert_eq!(lattice.offer(node(1, 3), |_| ()), Status::Dominated);
        assert_eq!(lattice.offer(node(2, 1), |_| ()), Status::Occupied);
    }
}
