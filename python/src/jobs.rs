//! Jobs on given rows: one call, or a stream.

use std::sync::{Mutex, PoisonError};

use numpy::PyArray1;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use skystream::{Datum, Error, Interrupt, Job, JobBuilder, Lines, Values};

use crate::calls::{call, exception, guarded};
use crate::tables::Parts;
use crate::values::{Objects, objects};

/// The command, its query or a table of many, flags by their long names, and each table to look up in, with its name and column.
#[derive(FromPyObject)]
pub struct Description(String, Asked, Vec<(String, String)>, Vec<(String, Py<Parts>, String)>);

#[derive(FromPyObject)]
enum Asked {
    One(String),
    Many(Py<Parts>),
}

/// JSON Lines, and warnings.
type Output = (String, Vec<String>);

/// The position and the layer of each row of a result, and warnings.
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
            // The flags have the true k, as they have the reference.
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

/// As `run`, for a result of rows, without making a Python object of each.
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

/// Calls from several threads take turns.
#[pyclass(frozen)]
pub struct Stream {
    /// None only while it is dropped.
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
        // The job's thread may need the GIL to let go of a table.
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
