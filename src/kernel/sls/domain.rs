//! The lattice of a query whose preferences each have only a few classes, and the numbering of its nodes.
//!
//! A node is one combination of classes, and its number is a mixed-radix number with the longest axis as the lowest
//! digit. With 3 by 5 classes, the classes (2, 1) are node 2 * 5 + 1 = 11.

use crate::model::{Class, Score};

/// The most nodes that a lattice may have: 4 MB on each worker.
pub const MAX_NODES: u64 = 1 << 22;

/// The position of a node in the array.
pub type Node = u32;

/// The extent of a lattice, and the numbering of its nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain {
    pub(super) sizes: Vec<u32>,
    pub(super) strides: Vec<u32>,
    /// The size of the longest axis. That axis has stride 1, so that marking fills long runs of adjacent nodes.
    pub(super) run: u32,
    nodes: u32,
}

impl Domain {
    /// A domain with the given number of classes on each axis, unless it is too large.
    pub fn new(sizes: &[u64]) -> Option<Domain> {
        let nodes = sizes.iter().try_fold(1u64, |nodes, &size| nodes.checked_mul(size)).filter(
            |&nodes| nodes <= MAX_NODES && sizes.iter().all(|&size| size <= Class::MAX.into()),
        )?;
        let sizes: Vec<u32> = sizes.iter().map(|&size| size as u32).collect();
        let mut axes: Vec<usize> = (0..sizes.len()).collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(sizes[axis]));
        let mut strides = vec![0; sizes.len()];
        let mut stride = 1;
        for &axis in &axes {
            strides[axis] = stride;
            stride *= sizes[axis];
        }
        Some(Domain { run: sizes[*axes.first()?], sizes, strides, nodes: nodes as u32 })
    }

    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.nodes as usize
    }

    /// The node of one row's classes.
    pub fn node(&self, classes: impl Iterator<Item = u32>) -> Node {
        classes.zip(&self.strides).map(|(class, stride)| class * stride).sum()
    }

    /// The node of a row whose scores are its classes.
    pub fn node_of(&self, scores: &[Score]) -> Node {
        self.node(scores.iter().map(|score| score.coarse() as u32))
    }

    /// The classes that meet in `node`.
    pub fn classes(&self, node: Node) -> impl Iterator<Item = u32> {
        self.strides.iter().zip(&self.sizes).map(move |(stride, size)| node / stride % size)
    }

    /// Fills `nodes` with the nodes of the rows from `first` on. `columns` has the classes of all rows for each
    /// axis.
    #[inline(always)]
    pub fn locate(&self, columns: &[&[Class]], first: usize, nodes: &mut [Node]) {
        nodes.fill(0);
        for (classes, stride) in columns.iter().zip(&self.strides) {
            nodes
                .iter_mut()
                .zip(&classes[first..])
                .for_each(|(node, &class)| *node += Node::from(class) * stride);
        }
    }
}
