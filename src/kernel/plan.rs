//! What a job asks of the kernels, and what they answer.

use std::sync::Arc;

use super::filter::local_filter::Depth;
use super::sls::btg::Domain;
use crate::model::{Shape, Ties};

/// The result to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Rows with fewer than `k` dominators.
    Skyband {
        /// 1 for the skyline.
        k: u32,
        /// Which of equal rows to show.
        ties: Ties,
    },
    /// Rows by layer.
    Layers {
        /// The deepest layer to show.
        depth: Option<u32>,
        /// Stop at the layer that brings the result to this many rows.
        top: Option<u32>,
        /// Whether to give each row's direct dominators.
        parents: bool,
    },
    /// The G-Skyline.
    Groups {
        /// The rows in a group.
        k: u32,
        /// What to say of the groups.
        form: GroupForm,
    },
}

/// What to say of a G-Skyline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupForm {
    /// Every group.
    List,
    /// Their number.
    Count,
    /// This many, by score.
    Best(usize),
}

/// How rows stop being live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removals {
    /// They do not.
    Never,
    /// Each at the tick it names.
    Expiry,
    /// At any moment.
    Any,
}

/// All that the keys of one job have in common.
#[derive(Clone, Debug)]
pub struct Spec {
    /// The layout of score vectors.
    pub shape: Arc<Shape>,
    /// The result to keep.
    pub goal: Goal,
    /// How rows leave.
    pub removals: Removals,
    /// The lattice, where SLS applies.
    pub domain: Option<Domain>,
    /// The most groups that one report may list.
    pub max_groups: u64,
    /// The most memory that any one table may take.
    pub max_bytes: usize,
}

impl Spec {
    /// How deep the result reaches, unless it depends on every live row.
    pub fn reach(&self) -> Option<Depth> {
        match self.goal {
            Goal::Groups { form: GroupForm::Best(_), .. } => None,
            Goal::Skyband { k, .. } | Goal::Groups { k, .. } => Some(Depth::Skyband(k)),
            Goal::Layers { depth, top, .. } => {
                depth.into_iter().chain(top).min().map(Depth::Layers)
            }
        }
    }

    /// The reach within which rows may be dropped for good. A row that can be replaced at any
    /// moment proves nothing about the future of those it dominates.
    pub fn sifting(&self) -> Option<Depth> {
        self.reach().filter(|reach| reach.can_sift() && self.removals != Removals::Any)
    }
}

/// A result beyond a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TooLarge {
    /// More groups than may be listed or ranked; their number, where it is known.
    Groups(Option<String>),
    /// Too much work to count or find the groups.
    Search,
    /// More memory than allowed.
    State,
}
