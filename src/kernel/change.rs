//! What a job asks of the kernels, and what they answer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::groups::Roster;
use super::lattice::Domain;
use super::score::Shape;
use super::sieve::Reach;

/// Which of several equal rows a skyline shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ties {
    /// Every one.
    All,
    /// The earliest live one.
    First,
    /// The latest live one.
    Last,
}

/// The result to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Rows with fewer than `k` dominators.
    Band {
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
    pub fn reach(&self) -> Option<Reach> {
        match self.goal {
            Goal::Groups { form: GroupForm::Best(_), .. } => None,
            Goal::Band { k, .. } | Goal::Groups { k, .. } => Some(Reach::Band(k)),
            Goal::Layers { depth, top, .. } => {
                depth.into_iter().chain(top).min().map(Reach::Layers)
            }
        }
    }

    /// The reach within which rows may be dropped for good. A row that can be replaced at any
    /// moment proves nothing about the future of those it dominates.
    pub fn sifting(&self) -> Option<Reach> {
        self.reach().filter(|reach| reach.can_sift() && self.removals != Removals::Any)
    }
}

/// Why a row entered or left a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// It joined since the last report.
    Arrived,
    /// It was live already, and what hid it has gone.
    Promoted,
    /// Its window ended.
    Expired,
    /// A later row took its place.
    Replaced,
    /// An equal row is shown instead.
    Tied,
    /// Its layer or parents changed.
    Moved,
    /// Better rows pushed it out.
    Dominated,
}

impl Reason {
    /// The word for it in the output.
    pub fn name(self) -> &'static str {
        match self {
            Reason::Arrived => "arrived",
            Reason::Promoted => "promoted",
            Reason::Expired => "expired",
            Reason::Replaced => "replaced",
            Reason::Tied => "tied",
            Reason::Moved => "moved",
            Reason::Dominated => "dominated",
        }
    }
}

/// A row that enters or leaves a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowChange<R> {
    /// Whether it enters.
    pub enters: bool,
    /// The row.
    pub row: R,
    /// Its layer, from 1.
    pub layer: u32,
    /// Its direct dominators in input order, if asked for.
    pub parents: Option<Arc<Vec<R>>>,
    /// Why.
    pub reason: Reason,
    /// For a dominated row, the earliest row of the new result that dominates it.
    pub by: Option<R>,
}

/// Groups that enter or leave together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupChange<R> {
    /// Whether they enter.
    pub enters: bool,
    /// The rows that `members` points into.
    pub rows: Vec<R>,
    /// The members of each group in turn.
    pub members: Vec<u32>,
    /// The score of each group; empty unless the best were asked for.
    pub scores: Vec<u64>,
}

/// One difference between two results of a key. A whole result is its difference from nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change<R> {
    /// A row.
    Row(RowChange<R>),
    /// Some groups.
    Groups(Box<GroupChange<R>>),
    /// Every group of a roster, left for the reader to list one at a time.
    AllGroups(Box<Roster<R>>),
    /// The new number of groups, in decimal.
    Count(String),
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
