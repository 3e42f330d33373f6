//! The live rows and the result of one key, kept up to date as rows join and leave.
//!
//! `insert`, `remove` and `expire` only change the stored rows and log what happened. The ranking catches up in one
//! batch, when a report or a result is wanted. So a row that joins and leaves between two reports is never
//! reported. Rows that can never enter the result again may be dropped.

use std::collections::BTreeMap;

use super::algorithm::Algorithm;
use super::change_log::ChangeLog;
use super::filter::deferred_arrivals::DeferredArrivals;
use super::filter::growing_skyband::Admission;
use super::filter::local_filter::LocalFilter;
use super::plan::{Filter, Goal, Kernel, Plan, Removals};
use super::points::{Points, StoredRow};
use super::reported::{Reported, pick};
use super::uncertain::threshold::Weight;
use super::vectors::PointId;
use crate::model::{Change, Error, NEVER, Ranked, Reason, Score, Tick, Ties};

/// Measured bytes that the tables and indexes take for each key, each point and each row.
const KEY_BYTES: usize = 900;
const POINT_BYTES: usize = 200;
const ROW_BYTES: usize = 60;

/// The fewest rows worth a sweep for those that can never return.
const MIN_SWEEP: usize = 64;

/// Takes rows in and out, and reports the net change of the result.
///
/// Every call takes the job's [`Plan`], so that a million keys need not each hold one.
pub struct Incremental<R> {
    points: Points<R>,
    algorithm: Algorithm,
    reported: Option<Box<Reported<R>>>,
    log: ChangeLog<R>,
    /// The points whose rows came or went since the last report, and their weights before.
    changed: Vec<(PointId, Weight)>,
    expiries: BTreeMap<(Tick, u64), PointId>,
    sweep_at: usize,
    /// For [`Kernel::GrowingSkyline`]: the arrivals that have yet to be screened.
    arrivals: Option<Vec<R>>,
    /// Holds back the arrivals that are out of reach. Created by the first `sweep` of a sliding window.
    deferred: Option<Box<DeferredArrivals<R>>>,
}

impl<R: Ranked> Incremental<R> {
    /// No rows.
    pub fn new(plan: &Plan) -> Incremental<R> {
        Incremental {
            points: Points::new(plan.shape.clone(), plan.threshold),
            algorithm: Algorithm::new(plan),
            reported: None,
            log: ChangeLog::default(),
            changed: Vec::new(),
            expiries: BTreeMap::new(),
            sweep_at: MIN_SWEEP,
            arrivals: (plan.kernel == Kernel::GrowingSkyline).then(Vec::new),
            deferred: None,
        }
    }

    /// Whether no row is held.
    pub fn is_empty(&self) -> bool {
        self.points.row_count() == 0 && self.unindexed().next().is_none()
    }

    /// The rows held: those that are in the result or may yet enter it.
    pub fn rows(&self) -> impl Iterator<Item = &R> {
        let indexed = self.points.ids().flat_map(|id| self.points.rows(id));
        indexed.map(|held| &held.row).chain(self.unindexed())
    }

    /// An estimate of the memory held.
    pub fn bytes(&self) -> usize {
        let point = POINT_BYTES + 32 * self.points.vectors.shape().width();
        let tables =
            KEY_BYTES + point * self.points.point_count() + ROW_BYTES * self.points.row_count();
        let unindexed = self.deferred.as_ref().map_or(0, |deferred| deferred.bytes());
        let reported = self.reported.as_ref().map_or(0, |reported| reported.bytes());
        tables + unindexed + self.algorithm.bytes() + self.points.row_bytes() + reported
    }

    /// When [`Self::expire`] next has work to do.
    pub fn next_expiry(&self) -> Option<Tick> {
        let first = self.expiries.first_key_value().map(|(&(tick, _), _)| tick);
        first.into_iter().chain(self.deferred.as_ref().and_then(|deferred| deferred.until())).min()
    }

    /// Adds a row.
    pub fn insert(&mut self, row: R) {
        // A row that cannot be true is in no result, and lowers no chance.
        if row.probability() == 0.0 {
            return;
        }
        if let Some(arrivals) = &mut self.arrivals {
            return arrivals.push(row);
        }
        let admitted = match &mut self.deferred {
            Some(deferred) => deferred.admit(row),
            None => Some(row),
        };
        if let Some(row) = admitted {
            self.hold(StoredRow { row, fresh: true });
        }
    }

    /// Adds a row that was live at the last report, though out of reach. Only for [`Removals::Any`].
    pub fn surface(&mut self, row: R) {
        if row.probability() > 0.0 {
            self.hold(StoredRow { row, fresh: false });
        }
    }

    /// Removes a row, if it is held. Only for [`Removals::Any`].
    pub fn remove(&mut self, row: &R, reason: Reason) {
        if let Some(id) = self.points.find(&row.scores()) {
            self.expiries.remove(&(row.expires(), row.n()));
            self.take(id, row.n(), reason);
        }
    }

    /// Removes the rows that have these scores, which another row dominates.
    pub fn remove_point(&mut self, scores: &[Score]) {
        let Some(id) = self.points.find(scores) else { return };
        while let Some(n) = self.points.rows(id).back().map(|stored| stored.row.n()) {
            self.take(id, n, Reason::Dominated);
        }
    }

    /// Removes the rows that are no longer live at `now`.
    pub fn expire(&mut self, now: Tick) {
        if let Some(released) = self.deferred.as_mut().and_then(|deferred| deferred.release(now)) {
            released.into_iter().for_each(|held| self.hold(held));
        }
        while let Some(entry) = self.expiries.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, n), id) = entry.remove_entry();
            self.take(id, n, Reason::Expired);
        }
    }

    /// Appends the net change since the last report, in no particular order.
    pub fn report(&mut self, plan: &Plan, changes: &mut Vec<Change<R>>) -> Result<(), Error> {
        if let Some(deferred) = &mut self.deferred {
            deferred.mark_reported();
        }
        self.screen(plan);
        if self.changed.is_empty() && self.reported.is_some() {
            return Ok(());
        }
        self.rank(plan);
        plan.limits.check_bytes(self.algorithm.bytes())?;
        let reported = self.reported.get_or_insert_with(|| Box::new(Reported::new(plan, false)));
        let outcome = reported.update(plan, &self.points, &self.algorithm, &mut self.log, changes);
        self.tidy(plan);
        outcome
    }

    /// Treats the current result as already reported. Used after restoring a checkpoint, whose result was reported
    /// before the restart.
    pub fn resume(&mut self, plan: &Plan) -> Result<(), Error> {
        self.log.discarded = true;
        let outcome = self.report(plan, &mut Vec::new());
        self.log.discarded = false;
        outcome
    }

    /// The rows that are in the result, or that its groups are made of, each with its layer.
    pub fn ranked<'a>(&'a mut self, plan: &'a Plan) -> impl Iterator<Item = (&'a R, u32)> {
        self.catch_up(plan);
        let Incremental { points, algorithm, .. } = &*self;
        let ranked = points.ids().filter_map(|id| Some((id, algorithm.rank(points, id)?)));
        ranked.flat_map(move |(id, layer)| {
            let only = pick(plan, points, id);
            let unpicked = if only.is_some() { 0 } else { usize::MAX };
            let all = points.rows(id).iter().map(|held| &held.row).take(unpicked);
            only.into_iter().chain(all).map(move |row| (row, layer))
        })
    }

    /// Takes in the rows so far without a report, for a job that wants only [`Self::result`].
    pub fn settle(&mut self, plan: &Plan) {
        // Where no row can be dropped, ranking them all at once in the end is quickest.
        if plan.reach.is_some() || plan.removals != Removals::Never {
            self.catch_up(plan);
        }
    }

    /// Appends the whole result, in no particular order. After [`Self::report`], there must have
    /// been no further insert or removal.
    pub fn result(&mut self, plan: &Plan, changes: &mut Vec<Change<R>>) -> Result<(), Error> {
        self.catch_up(plan);
        plan.limits.check_bytes(self.algorithm.bytes())?;
        let mut everything =
            ChangeLog { touched: self.points.ids().collect(), ..ChangeLog::default() };
        let mut blank = Reported::new(plan, true);
        blank.update(plan, &self.points, &self.algorithm, &mut everything, changes)
    }

    fn unindexed(&self) -> impl Iterator<Item = &R> {
        let deferred = self.deferred.iter().flat_map(|deferred| deferred.rows());
        deferred.chain(self.arrivals.iter().flatten())
    }

    fn hold(&mut self, held: StoredRow<R>) {
        let (n, expires, fresh) = (held.row.n(), held.row.expires(), held.fresh);
        let (id, weight) = self.points.add(held);
        self.changed.push((id, weight));
        if fresh {
            self.log.joined.push((id, n));
        }
        if expires != NEVER {
            self.expiries.insert((expires, n), id);
        }
    }

    fn take(&mut self, id: PointId, n: u64, reason: Reason) {
        let weight = self.points.weight(id);
        if let Some(held) = self.points.take(id, n) {
            self.changed.push((id, weight));
            if !held.fresh {
                self.log.left.push((id, held.row, reason));
            }
        }
    }

    fn screen(&mut self, plan: &Plan) {
        if let (Some(arrivals), Algorithm::Skyband(skyline)) = (&mut self.arrivals, &self.algorithm)
        {
            skyline.screen(&self.points.vectors, arrivals, plan.threads);
            for row in std::mem::take(arrivals) {
                self.hold(StoredRow { row, fresh: true });
            }
        }
    }

    fn catch_up(&mut self, plan: &Plan) {
        self.screen(plan);
        if !self.changed.is_empty() {
            self.rank(plan);
            self.tidy(plan);
        }
    }

    fn rank(&mut self, plan: &Plan) {
        if self.expiries.len() >= self.sweep_at {
            self.sweep(plan);
        }
        // A stable sort keeps each point's first entry, which has its weight at the last report.
        self.changed.sort_by_key(|&(id, _)| id);
        self.changed.dedup_by_key(|&mut (id, _)| id);
        let touched = &mut self.log.touched;
        match &mut self.algorithm {
            Algorithm::Skyband(skyline) if plan.kernel == Kernel::GrowingSkyline => {
                skyline.grow(&self.points, &self.changed, touched, plan.threads)
            }
            algorithm => algorithm.settle(&self.points, &self.changed, touched),
        }
        touched.extend(self.changed.drain(..).map(|(id, _)| id));
        touched.sort_unstable();
        touched.dedup();
    }

    /// Drops the rows that can never return, because rows that expire no earlier put them out of reach. This runs
    /// each time the number of rows has doubled, so its cost is spread over the arrivals in between.
    fn sweep(&mut self, plan: &Plan) {
        let Filter::Window(reach) = plan.filter else {
            self.sweep_at = usize::MAX;
            return;
        };
        self.deferred.get_or_insert_with(|| Box::new(DeferredArrivals::new(&plan.shape, reach)));
        let mut filter = LocalFilter::new(plan.shape.clone(), reach);
        let newest_first = self.expiries.iter().rev();
        let lost = newest_first.filter(|&(&(_, n), &id)| {
            let row = plan.threshold.and_then(|_| self.points.row(id, n));
            let probability = row.map_or(1.0, |held| held.row.probability());
            filter.offer(self.points.vectors.get(id), probability) == Admission::Lost
        });
        for (key, id) in lost.map(|(&key, &id)| (key, id)).collect::<Vec<_>>() {
            self.expiries.remove(&key);
            self.take(id, key.1, Reason::Dominated);
        }
        self.sweep_at = (2 * self.expiries.len()).max(MIN_SWEEP);
    }

    /// Empties the change log, and releases the points and rows that can no longer matter.
    fn tidy(&mut self, plan: &Plan) {
        let Incremental { points, log, algorithm, .. } = self;
        log.left.clear();
        log.joined.drain(..).for_each(|(id, n)| points.mark_reported(id, n));
        let final_losses = plan.removals == Removals::Never && plan.reach.is_some();
        for id in log.touched.drain(..) {
            if points.weight(id) == 0 || final_losses && !algorithm.in_reach(points, id) {
                points.release(id);
            } else if let (true, Goal::Skyband { k, ties: ties @ (Ties::First | Ties::Last) }) =
                (final_losses, plan.goal)
            {
                while points.rows(id).len() > k as usize {
                    let surplus = if ties == Ties::First { points.rows(id).len() - 1 } else { 0 };
                    points.take(id, points.rows(id)[surplus].row.n());
                }
            }
        }
        if points.row_count() < 4 {
            // With many small keys, idle buffers would outweigh the rows.
            (self.log, self.changed) = Default::default();
        }
    }
}
