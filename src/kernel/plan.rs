//! Chooses the filter and the kernel for a job, once, from what the job asks for.
//!
//! The *filter* runs on every worker and drops rows that can never be in the result. The *kernel* runs on the
//! worker of each key and ranks the survivors exactly. What a filter may drop depends on two things: how deep the
//! result reaches (`Reach`), and how rows leave (`Removals`).

use std::fmt;
use std::sync::Arc;

use super::filter::margin::Margin;
use super::limits::Limits;
use super::sls::domain::Domain;
use super::uncertain::threshold::Threshold;
use crate::model::{GroupAggregate, Interrupt, Shape, Ties};

/// Past this depth, filtering by layers costs more than it saves.
const MAX_FILTER_DEPTH: u32 = 64;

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
    /// Rows never leave.
    Never,
    /// Each row leaves at its expiry, which is known when the row arrives.
    Expiry,
    /// Any row may be removed at any moment.
    Any,
}

/// How deep a result reaches. A row beyond this depth is *out of reach*: it is not in the result and does not
/// affect it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// Rows with fewer than this many dominators.
    Skyband(u32),
    /// Uncertain rows whose dominators weigh less than this many units.
    Likely(u32, Threshold),
    /// Rows in this many layers.
    Layers(u32),
}

/// How each worker drops rows that can never be in the result.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    /// A BTG of this domain for each key.
    Sls(Domain),
    /// The rows so far that are within reach, for each key.
    Growing(Reach),
    /// Two passes over each batch. They drop a row that earlier rows beat at first, and later rows beat from then
    /// until it expires.
    Window(Reach),
    /// Any live row may matter.
    None,
}

/// How the survivors of one key are ranked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// The union of the workers' BTGs says which rows are in the skyline.
    LatticeUnion,
    /// A skyline whose rows leave only by being dominated. It is kept up to date, one batch at a time.
    GrowingSkyline,
    /// Rows with fewer than this many dominators are kept up to date.
    Skyband(u32),
    /// This many layers are kept up to date.
    Layers(u32),
    /// The rows wait in a list, and are sorted and ranked when the result is due.
    Batch,
}

/// All that the keys of one job have in common.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The layout of score vectors.
    pub shape: Arc<Shape>,
    /// The result to keep.
    pub goal: Goal,
    /// How rows leave.
    pub removals: Removals,
    /// Whether a row replaces another of the same value.
    pub has_latest_by: bool,
    /// Whether the job ranks entities (`--per`) rather than rows. After a restore, entities are computed again from
    /// the checkpoint.
    pub has_entities: bool,
    /// How deep the result reaches, or `None` if the result depends on every live row.
    pub reach: Option<Reach>,
    /// What each worker does.
    pub filter: Filter,
    /// What the worker of a key does.
    pub kernel: Kernel,
    /// Whether the kernel gives all rows that pass the filter, and leaves the choice to whoever reads the result.
    pub keeps_losers: bool,
    /// By how much a row may lose in each dimension, and still pass the filter.
    pub margins: Option<Arc<[Margin]>>,
    /// The threads that may share the ranking of one key's large batch.
    pub threads: usize,
    /// Whether a filter that lets most rows through is to stop searching, since the merge then does
    /// the same work once and on all cores.
    pub filter_steps_aside: bool,
    /// Whether this is one of many queries, which cannot each afford a backlog of unranked rows.
    pub is_frugal: bool,
    /// `Some` if ties among the best groups go by ids. The value says whether the label of a row without an id
    /// includes its partition.
    pub ties_by_id: Option<bool>,
    /// The least chance of a result, if rows are uncertain.
    pub threshold: Option<Threshold>,
    /// Whether a row or group that stays is reported again when its chance changes.
    pub tells_chances: bool,
    /// `--aggregate`: keep only the groups whose sums, or worst values, no other group's dominate.
    pub aggregate: Option<GroupAggregate>,
    /// Once this is raised, a result is not wanted, and may be left unfinished.
    pub interrupt: Interrupt,
    /// The limits on memory and on the number of groups.
    pub limits: Limits,
}

impl Reach {
    /// A deeper reach, which still covers this one after up to `rows` rows within it have left.
    pub fn deeper(self, rows: u32) -> Reach {
        match self {
            Reach::Skyband(k) => Reach::Skyband(k.saturating_add(rows)),
            Reach::Likely(k, threshold) => Reach::Likely(k + rows, threshold),
            Reach::Layers(depth) => Reach::Layers(depth + rows),
        }
    }
}

impl Goal {
    /// The rows that nothing dominates.
    pub const SKYLINE: Goal = Goal::Skyband { k: 1, ties: Ties::All };
    /// Every row with its layer.
    pub const ALL_LAYERS: Goal = Goal::Layers { depth: None, top: None, parents: false };

    /// Whether groups come best first.
    pub fn ranks_groups(self) -> bool {
        matches!(self, Goal::Groups { form: GroupForm::Best(_), .. })
    }
}

impl Plan {
    /// The plan without limits. `domain` is the lattice of the scores, if they are few classes.
    pub fn new(shape: Arc<Shape>, goal: Goal, removals: Removals, domain: Option<Domain>) -> Plan {
        let only_grows = removals == Removals::Never;
        let (kernel, reach) = match goal {
            Goal::Groups { k, form: GroupForm::Best(_) } => (Kernel::Skyband(k), None),
            Goal::Skyband { k, .. } | Goal::Groups { k, .. } => {
                (Kernel::Skyband(k), Some(Reach::Skyband(k)))
            }

            Goal::Layers { depth, top, .. } => {
                let depth = depth.into_iter().chain(top).min();
                (Kernel::Layers(depth.unwrap_or(u32::MAX)), depth.map(Reach::Layers))
            }
        };
        let is_skyline = matches!(goal, Goal::Skyband { k: 1, .. });
        let (filter, kernel) = match (domain, reach, removals) {
            (Some(domain), ..) if is_skyline && only_grows => {
                (Filter::Sls(domain), Kernel::LatticeUnion)
            }
            (_, Some(Reach::Layers(depth)), _) if depth > MAX_FILTER_DEPTH => {
                (Filter::None, kernel)
            }
            (_, Some(reach), Removals::Never) if is_skyline => {
                (Filter::Growing(reach), Kernel::GrowingSkyline)
            }
            (_, Some(reach), Removals::Never) => (Filter::Growing(reach), kernel),
            (_, Some(reach), Removals::Expiry) => (Filter::Window(reach), kernel),
            // A row that can be replaced proves nothing about the future of those it dominates.
            _ => (Filter::None, kernel),
        };
        Plan {
            shape,
            goal,
            removals,
            reach,
            filter,
            kernel,
            has_latest_by: false,
            has_entities: false,
            keeps_losers: false,
            margins: None,
            threads: 1,
            filter_steps_aside: false,
            is_frugal: false,
            ties_by_id: None,
            threshold: None,
            tells_chances: false,
            aggregate: None,
            interrupt: Interrupt::default(),
            limits: Limits::NONE,
        }
    }

    /// Adapts the plan to a skyline or groups of uncertain rows.
    pub fn with_threshold(self, threshold: Threshold) -> Plan {
        let k = if let Goal::Groups { k, .. } = self.goal { k } else { 1 };
        let reach = Reach::Likely(k, threshold);
        let filter = match self.removals {
            Removals::Never => Filter::Growing(reach),
            Removals::Expiry => Filter::Window(reach),
            Removals::Any => Filter::None,
        };
        let limits = Limits { has_threshold: true, ..self.limits };
        let (reach, threshold) = (Some(reach), Some(threshold));
        Plan { reach, filter, kernel: Kernel::Skyband(k), threshold, limits, ..self }
    }

    /// Turns the filter off, so that every live row is held.
    pub fn unfiltered(self) -> Plan {
        Plan { reach: None, filter: Filter::None, ..self }
    }

    /// Adapts the plan of a skyline to a result that needs losing rows too: those that lose by less than `margins`,
    /// or without margins all.
    pub fn with_losers(self, margins: Option<Arc<[Margin]>>) -> Plan {
        let filters = margins.is_some() && self.removals == Removals::Never;
        let filter = if filters { Filter::Growing(Reach::Skyband(1)) } else { Filter::None };
        Plan {
            reach: None,
            filter,
            kernel: Kernel::Skyband(1),
            keeps_losers: true,
            margins,
            ..self
        }
    }

    /// Switches to the batch kernel where the goal allows it. Only for a job that wants just its last result, and
    /// in which no row expires.
    pub fn for_last_result(self) -> Plan {
        let is_batch = matches!(self.goal, Goal::Skyband { .. } | Goal::ALL_LAYERS)
            && self.threshold.is_none()
            && self.kernel != Kernel::LatticeUnion;
        if is_batch { Plan { kernel: Kernel::Batch, ..self } } else { self }
    }

    /// Gives the merge `threads` threads. In a cluster the filters never step aside, because workers in other
    /// processes can help only by filtering.
    pub fn with_threads(self, threads: usize, is_cluster: bool) -> Plan {
        let merges_in_parallel = matches!(self.kernel, Kernel::Batch | Kernel::GrowingSkyline);
        Plan { threads, filter_steps_aside: merges_in_parallel && !is_cluster, ..self }
    }

    /// The reach for a filter that screens all live rows at once, or `None` if such a filter would not pay.
    pub fn screens(&self) -> Option<Reach> {
        self.reach
            .filter(|reach| !matches!(reach, Reach::Layers(depth) if *depth > MAX_FILTER_DEPTH))
    }

    /// Whether the rows go to pools, which give each query the rows or the entities that may matter to it.
    /// The table of `--latest-by` then holds only keys, and tells the pools which rows it has replaced.
    pub fn has_pools(&self) -> bool {
        self.has_entities || self.has_latest_by && self.is_frugal
    }

    /// Whether the survivors of a block share chunks. Rows that go straight into an index do not, since they leave it one by one.
    pub fn shares_chunks(&self) -> bool {
        self.has_entities || matches!(self.kernel, Kernel::Batch | Kernel::GrowingSkyline)
    }

    /// Whether the filter must pass on a row that equals `k` earlier rows (`Admission::Duplicate`). Only
    /// `--ties first` can do without such rows.
    pub fn keeps_duplicates(&self) -> bool {
        !matches!(self.goal, Goal::Skyband { ties: Ties::First, .. })
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.filter {
            Filter::Sls(domain) => write!(out, "SLS on a lattice of {} nodes", domain.nodes()),
            filter => write!(out, "filter {filter:?}"),
        }?;
        let dimensions = self.shape.dimensions().len();
        write!(out, ", kernel {:?}, for {:?} in {dimensions} dimensions", self.kernel, self.goal)
    }
}
