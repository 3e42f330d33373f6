//! Runs a job on rows that a program supplies, and returns the results to the program.
//!
//! `Job::run_rows` does so in one call. A `Stream` keeps the job running on a thread of its own. For example, `push`
//! sends the blocks and then `Request::Changes`, and collects the job's replies until `Reply::Answered`.
//!
//! Such a job has one process, and cannot name inputs or an output: the flags in `OF_FILES` are refused.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::Instant;

use super::compare::compare;
use super::feeder::NEXT_PUSH;
use crate::jobs::description::given::given;
use crate::jobs::description::job::Job;
use crate::jobs::description::options::Command;
use crate::jobs::setup::settings::Settings;
use crate::model::{Datum, Error, ErrorKind, Interrupt, Numbering, Place, quoted, require};
use crate::runtime::control::Control;
use crate::runtime::edits::{Edit, Editor, QueryTexts, Refusal};
use crate::sink::caller::{Caller, Reply, Wanted};
use crate::sink::lines::{line_value, write_line};
use crate::source::cutting::totals::mark_given;
use crate::source::decoding::members::take_apart;
use crate::source::delivery::{Delivery, Request};
use crate::source::position::Position;
use crate::source::transport::Given;
use crate::source::typed::blocks::Blocks;
use crate::source::typed::table::Rows;
use crate::writer::board::Board;

/// The flags that say where rows come from, how their text is laid out, or where results go.
const OF_FILES: &str = "inputs generated follow poll header send client-id cert key speed kafka start delimiter columns comment sheet \
    encoding records output to keep-serving processes process hostfile partitioned";

/// What a job has written.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Lines {
    /// JSON Lines, as the command writes them.
    pub text: String,
    /// The warnings that came with them.
    pub warnings: Vec<String>,
}

/// What a job has written, as typed values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Values<T = Datum<'static>> {
    /// An object for each line, with the members that the line has in JSON.
    pub lines: Vec<T>,
    /// The warnings that came with them.
    pub warnings: Vec<String>,
}

/// Output lines not yet returned to the program. A job fills either `text` or `values`, never both.
#[derive(Clone, Default)]
struct Heard {
    text: Vec<u8>,
    values: Vec<Datum<'static>>,
}

/// Makes what a call returns, from its lines and its warnings.
type Answer<T> = fn(Heard, Vec<String>) -> T;

const AS_TEXT: Answer<Lines> = |heard, warnings| Lines { text: text(heard.text), warnings };
const AS_VALUES: Answer<Values> = |heard, warnings| Values { lines: heard.values, warnings };

/// A running job that rows are pushed into. The job has a thread of its own, which ends when the stream is dropped.
///
/// An error in the job ends the job, and each later call returns that error again. With the `checkpoint` option, a new
/// stream resumes from where the previous stream was last saved, closed or dropped.
///
/// ```
/// use skystream::{JobBuilder, Rows};
///
/// let mut stream = JobBuilder::skyline("price min").build()?.stream()?;
/// let changes = stream.push([Rows::JsonLines(r#"{"price": 60}"#.into())])?;
/// assert!(changes.text.starts_with(r#"{"at":1,"op":"+","id":"1""#));
/// assert_eq!(stream.result()?.text, "{\"id\":\"1\",\"n\":1,\"row\":{\"price\":60}}\n");
/// # Ok::<(), skystream::Error>(())
/// ```
///
/// Its calls return JSON [`Lines`]. For typed [`Values`], start it with [`Job::stream_values`].
pub struct Stream<T = Lines> {
    link: Link,
    answer: Answer<T>,
    thread: Option<JoinHandle<()>>,
    saves: bool,
}

/// The program's side of the channels to and from a job.
struct Link {
    blocks: Blocks,
    deliveries: Sender<Delivery>,
    replies: Receiver<Reply>,
    control: Arc<Control>,
    /// For a stream of many queries: where their results are read, and where their edits go.
    queries: Option<(Arc<Board>, Editor)>,
    wants_values: bool,
    /// The changes received from the job and not yet returned to the program.
    changes: Heard,
    warnings: Vec<String>,
    /// The last whole result.
    result: Heard,
    rows: u64,
    ending: Option<Result<(), Error>>,
}

impl Job {
    /// Runs the job on `rows`, one part after another, and returns its output. With one worker, all
    /// is done on the calling thread.
    ///
    /// # Errors
    ///
    /// As [`Job::run`], if the job names inputs, an output, a checkpoint or a cluster, and after an
    /// `interrupt`.
    pub fn run_rows(&self, rows: Vec<Rows>, interrupt: Interrupt) -> Result<Lines, Error> {
        Ok(self.run_once(rows, interrupt, Wanted::Text)?.take_changes(AS_TEXT))
    }

    /// As [`Job::run_rows`], with typed values in place of text. Each line is given to `keep` as soon as it is
    /// made, so a large result need not be held whole. Pass `|line| line` to keep everything.
    ///
    /// ```
    /// use skystream::{Interrupt, JobBuilder, Rows};
    ///
    /// let rows = Rows::JsonLines("{\"price\": 80}\n{\"price\": 60}".into());
    /// let job = JobBuilder::skyline("price min").build()?;
    /// let numbers = job.run_values(vec![rows], Interrupt::default(), |line| line["n"].as_i64())?;
    /// assert_eq!(numbers.lines, [Some(2)]);
    /// # Ok::<(), skystream::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`Job::run_rows`], and for a job of `why`, whose answers are only text.
    pub fn run_values<T: Send + 'static>(
        &self,
        rows: Vec<Rows>,
        interrupt: Interrupt,
        keep: impl Fn(Datum<'static>) -> T + Send + Sync + 'static,
    ) -> Result<Values<T>, Error> {
        require(self.command != Some(Command::Why), "`why` answers in text; use `run_rows`")?;
        let (sender, kept) = channel();
        let take = Arc::new(move |line| _ = sender.send(keep(line)));
        let link = self.run_once(rows, interrupt, Wanted::Taken(take))?;
        Ok(Values { lines: kept.try_iter().collect(), warnings: link.warnings })
    }

    /// Runs the job to its end.
    fn run_once(
        &self,
        rows: Vec<Rows>,
        interrupt: Interrupt,
        wanted: Wanted,
    ) -> Result<Link, Error> {
        require(
            self.long_run.checkpoint.is_none(),
            "--checkpoint goes with a stream, not with one call",
        )?;
        let (mut link, run) = self.link(false, interrupt, wanted)?;
        let blocks: Result<Vec<_>, _> =
            rows.into_iter().map(|rows| link.blocks.cut(rows)).collect();
        let mut blocks = Vec::from_iter(blocks?.into_iter().flatten());
        mark_given(&mut blocks, &link.blocks.settings);
        for block in blocks {
            link.send(Delivery::Records(block, Position::default()));
        }
        link.send(Delivery::End);
        run();
        link.await_end().map(|()| link)
    }

    /// Runs a job of `compare` on the rows of its two inputs, the old one first, and returns its output.
    ///
    /// # Errors
    ///
    /// As [`Job::run_rows`], and if it is another kind of job.
    pub fn compare_rows(
        &self,
        mut sides: [Vec<Rows>; 2],
        interrupt: Interrupt,
    ) -> Result<Lines, Error> {
        require(self.command == Some(Command::Compare), "only a job of `compare` has two sides")?;
        let mut warnings = Vec::new();
        let found = compare(self, |side, job| {
            let rows = std::mem::take(&mut sides[side]);
            warnings.extend(job.run_rows(rows, interrupt.clone())?.warnings);
            Ok(true)
        })?;
        let (compared, mut findings) = found.ok_or_else(Error::interrupted)?;
        warnings.append(&mut findings.warnings);
        compared.write(Default::default(), &["OLD", "NEW"].map(String::from))?;
        Ok(Lines { text: text(findings.text), warnings })
    }

    /// Starts the job, which then gets its rows from [`Stream::push`]. By default it writes changes and has one worker.
    ///
    /// # Errors
    ///
    /// If the job names inputs, an output or a cluster, is a `why`, or does not fit its checkpoint.
    pub fn stream(&self) -> Result<Stream, Error> {
        self.start(AS_TEXT, Wanted::Text)
    }

    /// As [`Job::stream`], with typed values in place of text.
    ///
    /// ```
    /// use skystream::{Datum, JobBuilder, Rows};
    ///
    /// let mut stream = JobBuilder::skyline("price min").build()?.stream_values()?;
    /// stream.push([Rows::JsonLines(r#"{"id": "a", "price": 80}"#.into())])?;
    /// let changes = stream.push([Rows::JsonLines(r#"{"id": "b", "price": 59.5}"#.into())])?;
    ///
    /// let [exit, entry] = &changes.lines[..] else { panic!("b pushes a out") };
    /// assert_eq!((exit["op"].as_str(), exit["by"].as_str()), (Some("-"), Some("b")));
    /// assert_eq!(entry["row"]["price"].as_f64(), Some(59.5));
    /// assert_eq!(stream.result()?.lines[0]["n"], Datum::Integer(2));
    /// # Ok::<(), skystream::Error>(())
    /// ```
    ///
    /// `at`, `from` and a selected time are a [`Datum::Time`]. A time inside a whole `row` is text, as in JSON. All
    /// times are text in a line that retracts a change after a crash, because such lines are stored as JSON.
    ///
    /// # Errors
    ///
    /// As [`Job::stream`].
    pub fn stream_values(&self) -> Result<Stream<Values>, Error> {
        self.start(AS_VALUES, Wanted::Values)
    }

    fn start<T>(&self, answer: Answer<T>, wanted: Wanted) -> Result<Stream<T>, Error> {
        require(
            self.command != Some(Command::Why),
            "`why` asks about one moment, so it is no stream",
        )?;
        let mut job = self.clone();
        job.runtime.workers.get_or_insert(1);
        let (link, run) = job.link(true, Interrupt::default(), wanted)?;
        let thread = std::thread::Builder::new().name("skystream".to_owned()).spawn(run);
        let thread =
            thread.map_err(|error| Error::io(format!("cannot start a thread: {error}")))?;
        let mut stream =
            Stream { link, answer, thread: Some(thread), saves: job.long_run.checkpoint.is_some() };
        stream.link.ask(Request::Changes)?;
        stream.link.blocks.rows = stream.link.rows;
        Ok(stream)
    }

    /// Prepares the job. Returns the program's side of the channels, and a closure that runs the job to its end.
    fn link(
        &self,
        is_streaming: bool,
        interrupt: Interrupt,
        wanted: Wanted,
    ) -> Result<(Link, impl FnOnce() + Send + use<>), Error> {
        require(
            self.command != Some(Command::Compare) || self.keeper.is_some(),
            "`compare` takes two inputs, and is no stream",
        )?;
        let options = given(self);
        if let Some(flag) = OF_FILES.split_whitespace().find(|&flag| options.contains_key(flag)) {
            return Err(Error::usage(format!(
                "--{flag} is for a job with inputs and an output of its own, not for rows that a program gives"
            )));
        }
        let ((sender, replies), (deliveries, given)) = (channel(), channel());
        let caller = Caller { replies: sender, wanted, is_streaming };
        let job = Job { caller: Some(caller.clone()), ..self.clone() };
        let source = Arc::new(Given(Some(given).into()));
        let control = Arc::new(Control::new(Arc::default(), interrupt));
        let mut settings = Settings { source, ..Settings::new(&job, &control)? };
        settings.read_queries(&job)?;
        let place = Place { numbering: Numbering::Row, ..Place::default() };
        let blocks = Blocks::new(settings.input.clone(), place, is_streaming);
        let link = Link {
            blocks,
            deliveries,
            replies,
            control: control.clone(),
            queries: settings.board.clone().zip(settings.editor.clone()),
            wants_values: caller.wants_values(),
            changes: Heard::default(),
            warnings: Vec::new(),
            result: Heard::default(),
            rows: 0,
            ending: None,
        };
        let run = move || {
            let execute = || job.execute(settings, false, &control, &mut None);
            let ending = catch_unwind(AssertUnwindSafe(execute)).unwrap_or_else(|_| Err(bug()));
            caller.say(Reply::Ended(ending));
        };
        Ok((link, run))
    }
}

/// Waits for the job's next reply. It polls for `NEXT_PUSH` before it blocks, because a small push is answered sooner
/// than a parked thread wakes.
fn next_reply(replies: &Receiver<Reply>) -> Reply {
    let started = Instant::now();
    while started.elapsed() < NEXT_PUSH {
        match replies.try_recv() {
            Ok(reply) => return reply,
            Err(_) => std::thread::yield_now(),
        }
    }
    replies.recv().unwrap_or_else(|_| Reply::Ended(Err(bug())))
}

fn bug() -> Error {
    Error::new(ErrorKind::Bug, "the job panicked; this is a bug in skystream")
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}

impl Link {
    /// A failed send is ignored: it means that the job has ended, and the job's replies say why.
    fn send(&self, delivery: Delivery) {
        let _ = self.deliveries.send(delivery);
    }

    fn send_rows(&mut self, rows: Rows) -> Result<(), Error> {
        for block in self.blocks.cut(rows)? {
            self.send(Delivery::Records(block, Position::default()));
        }
        Ok(())
    }

    fn check_open(&self) -> Result<(), Error> {
        let Some(ending) = self.ending.clone() else { return Ok(()) };
        ending.and(Err(Error::usage("the stream is closed")))
    }

    fn ask(&mut self, request: Request) -> Result<(), Error> {
        self.check_open()?;
        self.send(Delivery::Request(request));
        self.listen();
        self.check_open()
    }

    fn queries(&self) -> Result<&(Arc<Board>, Editor), Error> {
        let advice = "this stream has one query; to have named ones, start it with `queries` or `accept-queries`";
        self.queries.as_ref().ok_or_else(|| Error::usage(advice))
    }

    /// Sets or removes a query, and waits until that is in effect.
    fn edit(&mut self, name: &str, texts: Option<QueryTexts>) -> Result<(), Error> {
        self.check_open()?;
        let (sender, answered) = channel();
        let answer = Box::new(move |answer| _ = sender.send(answer));
        self.queries()?.1.send(Edit { name: name.into(), texts, answer });
        // If the job has ended, the request below says why.
        if let Ok(Err(refusal)) = answered.recv() {
            return Err(refusal.into_error(name));
        }
        self.ask(Request::Changes)
    }

    /// Collects the job's replies until it has answered a request or has ended.
    fn listen(&mut self) {
        if let Some(feeder) = self.control.feeder.get() {
            feeder.unpark();
        }
        let mut is_result = false;
        while self.ending.is_none() {
            let heard = if is_result { &mut self.result } else { &mut self.changes };
            match next_reply(&self.replies) {
                Reply::Lines(mut lines) => heard.text.append(&mut lines),
                Reply::Value(line) => heard.values.push(line),
                Reply::Warning(warning) => self.warnings.push(warning),
                Reply::ResultFollows => (is_result, self.result) = (true, Heard::default()),
                Reply::Answered(rows) => return self.rows = rows,
                Reply::Ended(ending) => self.ending = Some(ending),
            }
        }
    }

    fn await_end(&mut self) -> Result<(), Error> {
        loop {
            match &self.ending {
                Some(ending) => return ending.clone(),
                None => self.listen(),
            }
        }
    }

    fn take_changes<T>(&mut self, answer: Answer<T>) -> T {
        answer(std::mem::take(&mut self.changes), std::mem::take(&mut self.warnings))
    }
}

impl<T> Stream<T> {
    /// Takes in `rows`, and returns the changes since the last call. Each push ends with a report. With a time window,
    /// it returns only the changes up to the watermark.
    ///
    /// # Errors
    ///
    /// On a bad row or at a limit. A table that lacks a column is refused, and the job goes on.
    pub fn push(&mut self, rows: impl IntoIterator<Item = Rows>) -> Result<T, Error> {
        self.link.check_open()?;
        rows.into_iter().try_for_each(|rows| self.link.send_rows(rows))?;
        self.link.ask(Request::Changes).map(|()| self.link.take_changes(self.answer))
    }

    /// The whole result as of the last report, also after [`close`](Self::close).
    ///
    /// # Errors
    ///
    /// If the job has failed, or the result has too many groups.
    pub fn result(&mut self) -> Result<T, Error> {
        self.link.ending.clone().unwrap_or_else(|| self.link.ask(Request::Result))?;
        Ok((self.answer)(self.link.result.clone(), Vec::new()))
    }

    /// Adds a query under a `name`, or changes the query that has it. The query starts with the rows that are live, and
    /// its first lines come with the next [`push`](Self::push). With `checkpoint`, a new stream still has it,
    /// unless that stream is given a query of the same name.
    ///
    /// ```
    /// use skystream::{JobBuilder, Rows};
    ///
    /// let job = JobBuilder::skyline("").option("accept-queries", true).option("window-rows", 10);
    /// let mut stream = job.build()?.stream_values()?;
    /// stream.push([Rows::JsonLines("{\"price\": 60}\n{\"price\": 80}".into())])?;
    /// stream.add_query("ann", "price min", Some("price > 70"), None)?;
    /// assert_eq!(stream.result_of("ann")?.lines[0]["row"]["price"].as_i64(), Some(80));
    /// stream.remove_query("ann")?;
    /// # Ok::<(), skystream::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the query is bad, the name is in a file of `queries`, or the stream has one query. The stream goes on.
    pub fn add_query(
        &mut self,
        name: &str,
        query: &str,
        condition: Option<&str>,
        having: Option<&str>,
    ) -> Result<(), Error> {
        let (condition, having) = (condition.map(Box::from), having.map(Box::from));
        self.link.edit(name, Some(QueryTexts { query: query.into(), condition, having }))
    }

    /// Removes the query with this `name`. Its rows leave with the next [`push`](Self::push).
    ///
    /// # Errors
    ///
    /// If there is no such query, or it is in a file of `queries`. The stream goes on.
    pub fn remove_query(&mut self, name: &str) -> Result<(), Error> {
        self.link.edit(name, None)
    }

    /// As [`result`](Self::result), for the one query with this `name`.
    ///
    /// # Errors
    ///
    /// If there is no such query, if it has stopped, if the job has failed, and with `tumble`.
    pub fn result_of(&mut self, name: &str) -> Result<T, Error> {
        self.link.ending.clone().unwrap_or_else(|| self.link.ask(Request::Changes))?;
        let (board, mut heard) = (&self.link.queries()?.0, Heard::default());
        let directory = board.now();
        let posting = directory.get(name).ok_or_else(|| Refusal::Unknown.into_error(name))?;
        board.lacks_result.map_or(Ok(()), |cause| Err(Error::usage(cause)))?;
        if let Some(cause) = posting.named.as_ref().and_then(|named| named.cause.get()) {
            return Err(Error::data(format!("the query {} has stopped: {cause}", quoted(name))));
        }
        board.read(std::slice::from_ref(posting)).each_line(|entry, describer| {
            match self.link.wants_values {
                true => heard.values.push(line_value(entry, describer)),
                false => write_line(entry, describer, &mut heard.text),
            }
        })?;
        heard.values.iter_mut().for_each(take_apart);
        Ok((self.answer)(heard, Vec::new()))
    }

    /// Writes a checkpoint now.
    ///
    /// # Errors
    ///
    /// If the job has no `checkpoint` directory, or that cannot be written.
    pub fn save(&mut self) -> Result<(), Error> {
        require(self.saves, "to be saved, a stream needs a directory as its `checkpoint`")?;
        self.link.ask(Request::Checkpoint)
    }

    /// Ends the input, and returns the last changes. A second call returns none.
    ///
    /// # Errors
    ///
    /// If the job has failed, or no row had a field that it needs.
    pub fn close(&mut self) -> Result<T, Error> {
        self.link.send(Delivery::End);
        let ending = self.link.await_end();
        self.thread.take().map(JoinHandle::join);
        ending.map(|()| self.link.take_changes(self.answer))
    }

    /// The rows taken in so far, those of a checkpoint included.
    pub fn rows(&self) -> u64 {
        self.link.rows
    }

    /// A handle that ends the job from another thread, even in the middle of a call.
    pub fn interrupt(&self) -> Interrupt {
        self.link.control.interrupt.clone()
    }
}

impl<T> Drop for Stream<T> {
    fn drop(&mut self) {
        // Simulate a signal, which makes the job take a last checkpoint before it stops.
        match self.saves {
            true => self.link.control.signal.store(1, Ordering::Relaxed),
            false => self.link.control.interrupt.raise(),
        }
        let _ = self.link.await_end();
        self.thread.take().map(JoinHandle::join);
    }
}
