//! The differences between two results.

use std::sync::Arc;

use num_bigint::BigUint;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::chance::Chance;
use super::datum::Datum;

/// Why a row entered or left a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// The row joined since the last report.
    Arrived,
    /// The row was live already, and what hid it has gone.
    Promoted,
    /// The row's window ended.
    Expired,
    /// A later row took its place.
    Replaced,
    /// An equal row is shown instead.
    Tied,
    /// The row's layer, parents or chance changed.
    Moved,
    /// Better rows pushed it out.
    Dominated,
    /// The row's chance fell below the threshold.
    Unlikely,
    /// A resumed feed takes back what it said after its checkpoint.
    Resumed,
    /// The row's query was removed, changed or stopped.
    Removed,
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
            Reason::Unlikely => "unlikely",
            Reason::Resumed => "resumed",
            Reason::Removed => "removed",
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
    /// Why the row enters or leaves.
    pub reason: Reason,
    /// For a dominated row, the earliest row of the new result that dominates it.
    pub by: Option<R>,
    /// Its place among the picks of its key, from 1; 0 without `--pick`.
    pub pick: u32,
    /// Its chance of being true and undominated.
    pub chance: Chance,
}

impl<R: Clone> RowChange<R> {
    /// A row of a whole result.
    pub fn shown(row: &R, layer: u32) -> RowChange<R> {
        RowChange {
            enters: true,
            row: row.clone(),
            layer,
            parents: None,
            reason: Reason::Arrived,
            by: None,
            pick: 0,
            chance: Chance::CERTAIN,
        }
    }
}

/// Groups that enter or leave together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupChange<R> {
    /// Whether they enter.
    pub enters: bool,
    /// The rows that `members` points into.
    pub rows: Vec<R>,
    /// The number of rows in a group.
    pub k: usize,
    /// The members of all groups, `k` for each, as positions in `rows`.
    pub members: Vec<u32>,
    /// The score of each group; empty unless the best were asked for, or rows are uncertain.
    pub scores: Vec<GroupScore>,
    /// Whether the groups stay in the result, and only their chances change.
    pub is_rescored: bool,
}

/// What ranks a group. More is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum GroupScore {
    /// The number of other rows that its members dominate.
    Dominated(u64),
    /// Its chance of being a group.
    Chance(Chance),
}

impl GroupScore {
    /// The number of dominated rows, if the score is such a count.
    pub fn dominated(self) -> Option<u64> {
        if let GroupScore::Dominated(rows) = self { Some(rows) } else { None }
    }

    /// The chance, if the score is a chance.
    pub fn chance(self) -> Option<Chance> {
        if let GroupScore::Chance(chance) = self { Some(chance) } else { None }
    }
}

/// What groups are compared by, in each preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum GroupAggregate {
    /// The exact sum of the members' values.
    Sum,
    /// The worst of the members' values.
    Worst,
}

impl<R> GroupChange<R> {
    /// The members of each group, and its score.
    pub fn groups(&self) -> impl Iterator<Item = (&[u32], Option<GroupScore>)> {
        let groups = self.members.chunks(self.k).enumerate();
        groups.map(|(index, members)| (members, self.scores.get(index).copied()))
    }
}

/// One difference between two results of a key. A whole result is expressed as its difference from an empty one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change<R> {
    /// A row.
    Row(RowChange<R>),
    /// Some groups.
    Groups(Box<GroupChange<R>>),
    /// Every group, left for the reader to list one at a time.
    AllGroups(Box<GroupSet<R>>),
    /// The new number of groups.
    Count(BigUint),
    /// The new size of a skyline, and its hypervolume.
    Measure(Measured),
}

/// What `measure` says of one skyline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    /// The number of rows.
    pub size: u64,
    /// The hypervolume.
    pub volume: f64,
    /// The reference, if the job has chosen it.
    pub reference: Option<Arc<[Datum<'static>]>>,
}

/// The measure of an empty skyline.
pub static NOTHING_MEASURED: Measured = Measured { size: 0, volume: 0.0, reference: None };

impl<R> Change<R> {
    /// The change of a row, if it is one.
    pub fn row(&self) -> Option<&RowChange<R>> {
        if let Change::Row(change) = self { Some(change) } else { None }
    }
}

/// A compact form of a G-Skyline: the rows of the k-skyband in input order, each with all its dominators.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupSet<R> {
    /// The rows. A group is a list of positions here.
    pub rows: Vec<R>,
    /// For each row, the positions of its dominators.
    pub above: Vec<Dominators>,
}

/// Positions in a [`GroupSet`], ascending.
pub type Dominators = SmallVec<[u32; 4]>;

impl<R> Default for GroupSet<R> {
    fn default() -> Self {
        GroupSet { rows: Vec::new(), above: Vec::new() }
    }
}

/// Which of several equal rows a skyline shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Ties {
    /// Every one.
    All,
    /// The earliest live one.
    First,
    /// The latest live one.
    Last,
}
