//! Runs jobs on rows that come from Python.
//!
//! `run`, `run_ranks` and `compare` take all rows at once. A `Stream` keeps its job running, and takes rows over
//! many calls. An `is_long` argument says whether Ctrl-C can interrupt the call; see `calls::call`.

use std::sync::{Mutex, PoisonError};

use numpy::PyArray1;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use skystream::{Datum, Error, Interrupt, Job, JobBuilder, Lines, Values};

use crate::calls::{call, exception, guarded};
use crate::tables::Parts;
use crate::values::{Objects, objects};

/// A job as Python describes it, such as `("skyline", "price min", [("workers", "1")], [])`. The parts are:
///
/// 1. The command.
/// 2. One query, or a table of queries.
/// 3. The flags, each as its long name and its value.
/// 4. The lookup tables, each as its name, its rows and the column to join on.
#[derive(FromPyObject)]
pub struct Description(String, Asked, Vec<(String, String)>, Vec<(String, Py<Parts>, String)>);

#[derive(FromPyObject)]
enum Asked {
    One(String),
    Many(Py<Parts>),
}

/// The result as JSON Lines, and the job's warnings.
type Output = (String, Vec<String>);

/// For the rows of a result, their positions in the input (from 0) and their layers (from 1). Then the job's warnings.
type Ranks<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<i64>>, Vec<String>);

impl Description {
    fn job(&self) -> Result<Job, Error> {
        let Description(command, asked, flags, tables) = self;
        let query = if let Asked::One(query) = asked { query } else { "" };
        let is_target = |(name, _): &&(String, String)| name == "target";
        let mut builder = match &**command {
            "layers" => JobBuilder::layers(query),
            "compare" => JobBuilder::compare(query),
            "measure" => JobBuilder::measure(query, ""),
            // This 0 and the empty reference above are placeholders. `flags` sets the real values below.
            "groups" => JobBuilder::groups(query, 0),
            "why" => JobBuilder::why(query, flags.iter().find(is_target).map_or("", |(_, id)| id)),
            _ => JobBuilder::skyline(query),
        };
        if let Asked::Many(table) = asked {
            builder = builder.queries(table.get().0.clone());
        }
        for (name, table, on) in tables {
            builder = builder.lookup(name, table.get().0.clone(), on);
        }
        for (name, value) in flags.iter().filter(|flag| !is_target(flag)) {
            builder = builder.option(name, value);
        }
        builder.build()
    }
}

fn output(lines: Lines) -> Output {
    (lines.text, lines.warnings)
}

#[pyfunction]
pub fn run(py: Python, job: Description, parts: &Parts, is_long: bool) -> PyResult<Output> {
    let interrupt = Interrupt::default();
    call(py, is_long, &interrupt, || job.job()?.run_rows(parts.0.clone(), interrupt.clone()))
        .map(output)
}

#[pyfunction]
pub fn compare(
    py: Python,
    job: Description,
    old: &Parts,
    new: &Parts,
    is_long: bool,
) -> PyResult<Output> {
    let interrupt = Interrupt::default();
    call(py, is_long, &interrupt, || {
        job.job()?.compare_rows([old.0.clone(), new.0.clone()], interrupt.clone())
    })
    .map(output)
}

/// Like `run`, but returns only the position and layer of each row, so that Python needs no object per row. Fails
/// if a line of the result is not an input row.
#[pyfunction]
pub fn run_ranks<'py>(
    py: Python<'py>,
    job: Description,
    parts: &Parts,
    is_long: bool,
) -> PyResult<Ranks<'py>> {
    let interrupt = Interrupt::default();
    let rank = |line: Datum| Some((line["n"].as_i64()? - 1, line["layer"].as_i64().unwrap_or(1)));
    let Values { lines, warnings, .. } = call(py, is_long, &interrupt, || {
        job.job()?.run_values(parts.0.clone(), interrupt.clone(), rank)
    })?;
    let ranks: Option<(Vec<i64>, Vec<i64>)> = lines.into_iter().collect();
    let (positions, layers) =
        ranks.ok_or_else(|| PyRuntimeError::new_err("a line of the result is no row"))?;
    Ok((PyArray1::from_vec(py, positions), PyArray1::from_vec(py, layers), warnings))
}

/// A running job that Python pushes rows into. Calls from several threads run one at a time.
#[pyclass(frozen)]
pub struct Stream {
    /// `None` only during `drop`.
    stream: Mutex<Option<skystream::Stream<Values>>>,
    interrupt: Interrupt,
}

impl Stream {
    fn call<T: Send>(
        &self,
        py: Python,
        is_long: bool,
        work: impl FnOnce(&mut skystream::Stream<Values>) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        call(py, is_long, &self.interrupt, || {
            let mut stream = self.stream.lock().unwrap_or_else(PoisonError::into_inner);
            work(stream.as_mut().expect("a stream is not used while it is dropped"))
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // Dropping the stream waits for the job's thread, which may need the GIL to free a table that Python owns.
        // Release the GIL first, or the two threads could deadlock.
        let stream = self.stream.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        Python::try_attach(|py| py.detach(|| drop(stream)));
    }
}

#[pymethods]
impl Stream {
    #[new]
    fn new(py: Python, job: Description) -> PyResult<Stream> {
        let stream = py.detach(|| {
            guarded(|| job.job().and_then(|job| job.stream_values()).map_err(exception))
        })?;
        Ok(Stream { interrupt: stream.interrupt(), stream: Some(stream).into() })
    }

    fn push(&self, py: Python, parts: &Parts, is_long: bool) -> PyResult<Objects> {
        objects(py, self.call(py, is_long, |stream| stream.push(parts.0.clone()))?)
    }

    fn result(&self, py: Python, name: Option<&str>) -> PyResult<Objects> {
        let result = self.call(py, true, |stream| match name {
            Some(name) => stream.result_of(name),
            None => stream.result(),
        });
        objects(py, result?)
    }

    fn add_query(
        &self,
        py: Python,
        name: &str,
        query: &str,
        condition: Option<&str>,
        having: Option<&str>,
    ) -> PyResult<()> {
        self.call(py, true, |stream| stream.add_query(name, query, condition, having))
    }

    fn remove_query(&self, py: Python, name: &str) -> PyResult<()> {
        self.call(py, true, |stream| stream.remove_query(name))
    }

    fn save(&self, py: Python) -> PyResult<()> {
        self.call(py, false, skystream::Stream::save)
    }

    fn close(&self, py: Python) -> PyResult<Objects> {
        objects(py, self.call(py, true, skystream::Stream::close)?)
    }

    fn rows(&self, py: Python) -> PyResult<u64> {
        self.call(py, false, |stream| Ok(stream.rows()))
    }
}
