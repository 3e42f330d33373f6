//! The listeners of `/changes`. The job puts each event into their queues, and never waits for a listener.
//!
//! A listener that falls too far behind is dropped, and its queue is freed at once. All events that are queued or being
//! sent share one memory budget. While the budget is used up, the limit on each queue is much lower, and no new
//! listener can join. With the largest budget, 64 MiB, a queue may hold 8 MiB normally and 64 KiB under pressure.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use foldhash::HashMap;

use super::entry::Label;
use super::lines::write_array;

/// The budget is a quarter of `--max-state`, and at most this.
const MOST_BYTES: usize = 64 << 20;
/// A queue may hold `1 / QUEUE_SHARE` of the budget, or only `1 / TIGHT_SHARE` while the budget is used up.
const QUEUE_SHARE: usize = 8;
const TIGHT_SHARE: usize = 1024;

/// The limit on the memory of all events, and the memory that they use now, in bytes.
pub struct Budget {
    most: usize,
    used: AtomicUsize,
}

/// The bytes of an event. They count against the budget until the last queue or connection drops them.
struct Counted(Vec<u8>, Arc<Budget>);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.1.used.fetch_sub(self.0.len(), Ordering::Relaxed);
    }
}

impl Budget {
    pub fn new(max_state: usize) -> Arc<Budget> {
        Arc::new(Budget { most: MOST_BYTES.min(max_state / 4), used: AtomicUsize::new(0) })
    }

    pub fn is_used_up(&self) -> bool {
        self.used.load(Ordering::Relaxed) > self.most
    }

    /// Whether every event has been sent.
    pub fn is_unused(&self) -> bool {
        self.used.load(Ordering::Relaxed) == 0
    }

    /// Formats a server-sent event, and charges it to the budget. `lines` are JSON Lines.
    ///
    /// ```text
    /// event: KIND
    /// data: {"at":AT,"NAME":[LINE,LINE]}
    /// ```
    pub fn event(
        self: &Arc<Self>,
        [kind, name]: [&str; 2],
        at: Option<&Label>,
        lines: &[u8],
    ) -> Bytes {
        let at = at.map(Label::datum).unwrap_or_default().to_json();
        let mut text = Vec::with_capacity(lines.len() + 100);
        text.extend(format!("event: {kind}\ndata: {{\"at\":{at},\"{name}\":").bytes());
        write_array(lines, &mut text);
        text.extend(b"}\n\n");
        self.used.fetch_add(text.len(), Ordering::Relaxed);
        Bytes::from_owner(Counted(text, self.clone()))
    }
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Bytes>,
    bytes: usize,
    /// Whether either end has gone.
    is_closed: bool,
    waker: Option<Waker>,
}

/// One end of a listener's queue. Dropping either end closes it.
pub struct QueueEnd(Arc<Mutex<Queue>>);

impl QueueEnd {
    /// The job's end and the connection's end of a new queue.
    pub fn pair() -> (QueueEnd, QueueEnd) {
        let queue = Arc::<Mutex<Queue>>::default();
        (QueueEnd(queue.clone()), QueueEnd(queue))
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next event. After the last event of a closed queue, there is none.
    pub fn poll(&self, context: &Context) -> Poll<Option<Bytes>> {
        let mut queue = self.queue();
        let event = queue.events.pop_front();
        queue.bytes -= event.as_ref().map_or(0, Bytes::len);
        if event.is_some() || queue.is_closed {
            return Poll::Ready(event);
        }
        queue.waker = Some(context.waker().clone());
        Poll::Pending
    }

    /// Queues `event`. Returns false, and empties the queue, if the listener has gone or is too far behind. An empty
    /// queue accepts an event of any size.
    fn push(&self, event: &Bytes, budget: &Budget) -> bool {
        let mut queue = self.queue();
        let share = if budget.is_used_up() { TIGHT_SHARE } else { QUEUE_SHARE };
        if queue.is_closed || queue.bytes > budget.most / share {
            (queue.events, queue.bytes) = Default::default();
            return false;
        }
        queue.bytes += event.len();
        queue.events.push_back(event.clone());
        if let Some(waker) = queue.waker.take() {
            waker.wake();
        }
        true
    }
}

impl Drop for QueueEnd {
    fn drop(&mut self) {
        let mut queue = self.queue();
        queue.is_closed = true;
        if let Some(waker) = queue.waker.take() {
            waker.wake();
        }
    }
}

/// A listener that the writer has not admitted yet.
pub struct Newcomer {
    /// The name of the listener's query, or `None` for all queries.
    pub name: Option<Box<str>>,
    /// The job's end of the listener's queue.
    pub end: QueueEnd,
}

pub struct Audience {
    budget: Arc<Budget>,
    of_all: Vec<QueueEnd>,
    by_name: HashMap<Box<str>, Vec<QueueEnd>>,
    /// For the listeners of all queries: the report that is being written, and its lines so far.
    report: Option<(Label, Vec<u8>)>,
    /// How many more listeners may join before the closed queues are swept out.
    until_sweep: usize,
}

impl Audience {
    pub fn new(budget: Arc<Budget>) -> Audience {
        let (of_all, by_name, report, until_sweep) = Default::default();
        Audience { budget, of_all, by_name, report, until_sweep }
    }

    pub fn admit(&mut self, Newcomer { name, end }: Newcomer) {
        if self.until_sweep == 0 {
            self.retain(|_| true);
            self.until_sweep = 64 + self.of_all.len() + self.by_name.len();
        }
        self.until_sweep -= 1;
        name.map_or(&mut self.of_all, |name| self.by_name.entry(name).or_default()).push(end);
    }

    /// Drops the listeners that have disconnected, and the listeners of each query whose name fails `is_kept`.
    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.of_all.retain(|end| !end.queue().is_closed);
        self.by_name.retain(|name, ends| {
            ends.retain(|end| !end.queue().is_closed);
            !ends.is_empty() && is_kept(name)
        });
    }

    /// Whether anyone listens to the query with this `name`. The query of `-q` has none.
    pub fn hears(&self, name: Option<&str>) -> bool {
        !self.of_all.is_empty() || name.is_some_and(|name| self.by_name.contains_key(name))
    }

    /// Sends one query's `lines` of the report `at` to that query's listeners. For listeners of all queries, the lines
    /// are collected until `flush` or the next report, so that a report is one event.
    pub fn tell(&mut self, name: Option<&str>, at: &Label, lines: &[u8]) {
        if lines.is_empty() {
            return;
        }
        if let Some(ends) = name.and_then(|name| self.by_name.get_mut(name)) {
            send(ends, at, lines, &self.budget);
        }
        if self.report.as_ref().is_some_and(|(other, _)| other.value() != at.value()) {
            self.flush();
        }
        if !self.of_all.is_empty() {
            self.report.get_or_insert_with(|| (at.clone(), Vec::new())).1.extend_from_slice(lines);
        }
    }

    /// Sends the collected lines of the current report to the listeners of all queries.
    pub fn flush(&mut self) {
        if let Some((at, lines)) = self.report.take() {
            send(&mut self.of_all, &at, &lines, &self.budget);
        }
    }
}

fn send(ends: &mut Vec<QueueEnd>, at: &Label, lines: &[u8], budget: &Arc<Budget>) {
    let event = budget.event(["changes", "changes"], Some(at), lines);
    ends.retain(|end| end.push(&event, budget));
}
