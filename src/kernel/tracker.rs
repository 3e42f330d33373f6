//! The live rows and the result of one key.

use std::collections::BTreeMap;

use super::change::{Change, Goal, Reason, Removals, RowChange, Spec, Ties, TooLarge};
use super::front::Verdict;
use super::lobby::Lobby;
use super::peel::peel;
use super::points::{Held, Points};
use super::ranker::Ranker;
use super::sieve::Sieve;
use super::vectors::{PointId, Vectors};
use super::view::{Journal, View, pick};
use super::{NEVER, Ranked, Tick, band::Band};

/// What tables and indexes hold for a key, a point and a row, as measured.
const KEY_BYTES: usize = 900;
const POINT_BYTES: usize = 200;
const ROW_BYTES: usize = 60;

/// The fewest rows worth a sweep for those that can never return.
const MIN_SWEEP: usize = 64;

/// Takes rows in and out, and reports the net change of the result.
///
/// Every call takes the job's [`Spec`], so that a million keys need not each hold one.
pub struct Tracker<R> {
    points: Points<R>,
    ranker: Ranker,
    view: Option<Box<View<R>>>,
    journal: Journal<R>,
    /// The points whose rows came or went since the last report, and how many they had before.
    changed: Vec<(PointId, usize)>,
    expiries: BTreeMap<(Tick, u64), PointId>,
    sweep_at: usize,
    /// Only for a window that has held enough rows for a sweep.
    lobby: Option<Box<Lobby<R>>>,
    /// Where all layers are wanted and no row leaves, rows wait here until a report needs more.
    pile: Option<Box<Pile<R>>>,
}

struct Pile<R> {
    rows: Vec<R>,
    bytes: usize,
}

impl<R: Ranked> Tracker<R> {
    /// No rows.
    pub fn new(spec: &Spec) -> Tracker<R> {
        let keeps_all = spec.removals != Removals::Never;
        let ranker = match (spec.goal, &spec.domain) {
            (_, Some(domain)) => Ranker::lattice(domain.clone()),
            (Goal::Band { k, .. } | Goal::Groups { k, .. }, _) => {
                Ranker::Band(Band::new(k, keeps_all))
            }
            (Goal::Layers { depth, top, .. }, _) => {
                let depth = depth.into_iter().chain(top).min().unwrap_or(u32::MAX);
                Ranker::layers(depth, top.map(|rows| rows as usize), keeps_all)
            }
        };
        let is_plain_peel =
            !keeps_all && spec.goal == Goal::Layers { depth: None, top: None, parents: false };
        let points = Points::new(spec.shape.clone());
        Tracker {
            points,
            ranker,
            view: None,
            journal: Journal::default(),
            changed: Vec::new(),
            expiries: BTreeMap::new(),
            sweep_at: MIN_SWEEP,
            lobby: None,
            pile: is_plain_peel.then(|| Box::new(Pile { rows: Vec::new(), bytes: 0 })),
        }
    }

    /// Whether no row is held.
    pub fn is_empty(&self) -> bool {
        self.points.row_count() == 0 && self.unindexed().next().is_none()
    }

    /// The rows held: those that are in the result or may yet enter it.
    pub fn rows(&self) -> impl Iterator<Item = &R> {
        self.points
            .ids()
            .flat_map(|id| self.points.rows(id))
            .map(|held| &held.row)
            .chain(self.unindexed())
    }

    /// An estimate of the memory held.
    pub fn bytes(&self) -> usize {
        let point = POINT_BYTES + 32 * self.points.vectors.shape().width();
        let tables =
            KEY_BYTES + point * self.points.point_count() + ROW_BYTES * self.points.row_count();
        let unindexed = self.pile.as_ref().map_or(0, |pile| pile.bytes)
            + self.lobby.as_ref().map_or(0, |lobby| lobby.bytes());
        tables
            + unindexed
            + self.points.row_bytes()
            + self.view.as_ref().map_or(0, |view| view.bytes())
    }

    /// When [`Self::expire`] next has work to do.
    pub fn next_expiry(&self) -> Option<Tick> {
        let first = self.expiries.first_key_value().map(|(&(tick, _), _)| tick);
        first.into_iter().chain(self.lobby.as_ref().and_then(|lobby| lobby.until())).min()
    }

    /// Adds a row.
    pub fn insert(&mut self, row: R) {
        if let Some(pile) = &mut self.pile {
            pile.bytes += ROW_BYTES + row.size();
            return pile.rows.push(row);
        }
        let admitted = match &mut self.lobby {
            Some(lobby) => lobby.admit(row),
            None => Some(row),
        };
        if let Some(row) = admitted {
            self.hold(Held { row, fresh: true });
        }
    }

    /// Removes a row, if it is held. Only for [`Removals::Any`].
    pub fn remove(&mut self, row: &R, reason: Reason) {
        if let Some(id) = self.points.find(row.scores()) {
            self.expiries.remove(&(row.expires(), row.n()));
            self.take(id, row.n(), reason);
        }
    }

    /// Removes the rows that are no longer live at `now`.
    pub fn expire(&mut self, now: Tick) {
        if let Some(released) = self.lobby.as_mut().and_then(|lobby| lobby.release(now)) {
            released.into_iter().for_each(|held| self.hold(held));
        }
        while let Some(entry) = self.expiries.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, n), id) = entry.remove_entry();
            self.take(id, n, Reason::Expired);
        }
    }

    /// Appends the net change since the last report, in no particular order.
    pub fn report(&mut self, spec: &Spec, changes: &mut Vec<Change<R>>) -> Result<(), TooLarge> {
        self.pile.take().into_iter().flat_map(|pile| pile.rows).for_each(|row| self.insert(row));
        self.lobby.iter_mut().for_each(|lobby| lobby.season());
        if self.changed.is_empty() && self.view.is_some() {
            return Ok(());
        }
        self.rank(spec);
        let view = self.view.get_or_insert_with(|| Box::new(View::new(spec, false)));
        let outcome = view.update(spec, &self.points, &self.ranker, &mut self.journal, changes);
        self.tidy(spec);
        outcome
    }

    /// Takes the present result as reported, as it was before a checkpoint.
    pub fn resume(&mut self, spec: &Spec) -> Result<(), TooLarge> {
        self.journal.unheard = true;
        let outcome = self.report(spec, &mut Vec::new());
        self.journal.unheard = false;
        outcome
    }

    /// The rows that are in the result, or that its groups are made of, each with its layer.
    pub fn ranked<'a>(&'a mut self, spec: &'a Spec) -> impl Iterator<Item = (&'a R, u32)> {
        self.catch_up(spec);
        let Tracker { points, ranker, .. } = &*self;
        let ranked = points.ids().filter_map(|id| Some((id, ranker.rank(points, id)?))).flat_map(
            move |(id, layer)| {
                let only = pick(spec, points, id);
                let all = points.rows(id).iter().map(|held| &held.row).take(if only.is_some() {
                    0
                } else {
                    usize::MAX
                });
                only.into_iter().chain(all).map(move |row| (row, layer))
            },
        );
        ranked.chain(self.peeled(spec))
    }

    /// Takes in the rows so far without a report, for a job that wants only [`Self::result`].
    pub fn settle(&mut self, spec: &Spec) {
        // Where no row can be dropped, ranking them all at once in the end is quickest.
        if spec.reach().is_some() || spec.removals != Removals::Never {
            self.catch_up(spec);
        }
    }

    /// Appends the whole result, in no particular order. After [`Self::report`], there must have
    /// been no further insert or removal.
    pub fn result(&mut self, spec: &Spec, changes: &mut Vec<Change<R>>) -> Result<(), TooLarge> {
        if self.pile.is_some() {
            let entry = |(row, layer): (&R, u32)| RowChange {
                enters: true,
                row: row.clone(),
                layer,
                parents: None,
                reason: Reason::Arrived,
                by: None,
            };
            changes.extend(self.peeled(spec).map(entry).map(Change::Row));
            return Ok(());
        }
        self.catch_up(spec);
        let mut everything = Journal { touched: self.points.ids().collect(), ..Journal::default() };
        View::new(spec, true).update(spec, &self.points, &self.ranker, &mut everything, changes)
    }

    fn unindexed(&self) -> impl Iterator<Item = &R> {
        self.piled().iter().chain(self.lobby.iter().flat_map(|lobby| lobby.rows()))
    }

    fn piled(&self) -> &[R] {
        self.pile.as_ref().map_or(&[], |pile| &pile.rows)
    }

    fn peeled(&self, spec: &Spec) -> impl Iterator<Item = (&R, u32)> + use<'_, R> {
        self.piled().iter().zip(peel(self.piled(), Vectors::new(spec.shape.clone())))
    }

    fn hold(&mut self, held: Held<R>) {
        let (n, expires, fresh) = (held.row.n(), held.row.expires(), held.fresh);
        let id = self.points.add(held);
        self.changed.push((id, self.points.weight(id) - 1));
        self.journal.joined.extend(fresh.then_some((id, n)));
        if expires != NEVER {
            self.expiries.insert((expires, n), id);
        }
    }

    fn take(&mut self, id: PointId, n: u64, reason: Reason) {
        if let Some(held) = self.points.take(id, n) {
            self.changed.push((id, self.points.weight(id) + 1));
            if !held.fresh {
                self.journal.left.push((id, held.row, reason));
            }
        }
    }

    fn catch_up(&mut self, spec: &Spec) {
        if !self.changed.is_empty() {
            self.rank(spec);
            self.tidy(spec);
        }
    }

    fn rank(&mut self, spec: &Spec) {
        if self.expiries.len() >= self.sweep_at {
            self.sweep(spec);
        }
        // A stable sort keeps each point's first entry, which has its weight at the last report.
        self.changed.sort_by_key(|&(id, _)| id);
        self.changed.dedup_by_key(|&mut (id, _)| id);
        let touched = &mut self.journal.touched;
        self.ranker.settle(&self.points, &self.changed, touched);
        touched.extend(self.changed.drain(..).map(|(id, _)| id));
        touched.sort_unstable();
        touched.dedup();
    }

    /// Drops the rows that are out of reach among those that expire no earlier. This runs each
    /// time the rows held have doubled, so it costs a constant for each arrival.
    fn sweep(&mut self, spec: &Spec) {
        let Some(reach) = spec.sifting() else {
            self.sweep_at = usize::MAX;
            return;
        };
        self.lobby.get_or_insert_with(|| Box::new(Lobby::new(&spec.shape, reach)));
        let mut sieve = Sieve::new(spec.shape.clone(), reach);
        let newest_first = self.expiries.iter().rev();
        let lost = newest_first
            .filter(|&(_, &id)| sieve.offer(self.points.vectors.get(id)) == Verdict::Lost);
        for (key, id) in lost.map(|(&key, &id)| (key, id)).collect::<Vec<_>>() {
            self.expiries.remove(&key);
            self.take(id, key.1, Reason::Dominated);
        }
        self.sweep_at = (2 * self.expiries.len()).max(MIN_SWEEP);
    }

    /// Closes the journal, and lets go of what can no longer matter.
    fn tidy(&mut self, spec: &Spec) {
        let Tracker { points, journal, ranker, .. } = self;
        journal.left.clear();
        journal.joined.drain(..).for_each(|(id, n)| points.season(id, n));
        let final_losses = spec.removals == Removals::Never && spec.reach().is_some();
        for id in journal.touched.drain(..) {
            if points.weight(id) == 0 || final_losses && !ranker.in_reach(points, id) {
                points.release(id);
            } else if let (true, Goal::Band { k, ties: ties @ (Ties::First | Ties::Last) }) =
                (final_losses, spec.goal)
            {
                while points.weight(id) > k as usize {
                    let surplus = if ties == Ties::First { points.weight(id) - 1 } else { 0 };
                    points.take(id, points.rows(id)[surplus].row.n());
                }
            }
        }
        if points.row_count() < 4 {
            // With many small keys, idle buffers would outweigh the rows.
            (self.journal, self.changed) = Default::default();
        }
    }
}
