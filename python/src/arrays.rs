//! Ranks two-dimensional numpy arrays, in which each row is a point.
//!
//! `mask`, `layers` and `hypervolume` read the array in place and run no job. They share two arguments:
//!
//! - `maximize` has one entry for each column, which is true if higher values are better.
//! - `threads` is the most threads to use. 0 marks a short call, which runs on the caller's thread and cannot be
//!   interrupted by Ctrl-C.
//!
//! A call with options needs a job, so `array_rows` copies the array into a table.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, Float32Array, Float64Array, Int32Array, Int64Array, RecordBatch, UInt64Array,
};
use numpy::ndarray::ArrayView2;
use numpy::{Element, PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use skystream::{Error, Interrupt, Matrix, Number, Score};

use crate::calls::call;
use crate::tables::{Parts, rows};

/// An array that can be read in place, with any strides. The Python code converts arrays of other element types.
#[derive(FromPyObject)]
pub enum Points<'py> {
    Doubles(PyReadonlyArray2<'py, f64>),
    Singles(PyReadonlyArray2<'py, f32>),
    Signed(PyReadonlyArray2<'py, i64>),
    Short(PyReadonlyArray2<'py, i32>),
    Unsigned(PyReadonlyArray2<'py, u64>),
}

/// Evaluates `$body` for whichever element type `$points` has. In `$body`, `$view` is a view of the array, and
/// `$arrow` names the Arrow array type for its elements, such as `Float64Array`.
macro_rules! with_view {
    ($points:expr, |$view:ident, $arrow:ident| $body:expr) => {
        with_view!($points, $view, $arrow, $body, Doubles Float64Array, Singles Float32Array,
            Signed Int64Array, Short Int32Array, Unsigned UInt64Array)
    };
    ($points:expr, $view:ident, $arrow:ident, $body:expr, $($variant:ident $array:ty),*) => {
        match &$points {$(
            Points::$variant(array) => {
                #[allow(dead_code)]
                type $arrow = $array;
                let $view = array.as_array();
                $body
            }
        )*}
    };
}

fn matrix<'a, T: Element + Copy + Into<Number>>(
    points: ArrayView2<'a, T>,
    maximize: &'a [bool],
    threads: usize,
    interrupt: &Interrupt,
) -> Matrix<impl Fn(usize, usize) -> Score + Sync + 'a> {
    let score = move |row, column: usize| match maximize[column] {
        true => Score::highest(points[(row, column)]),
        false => Score::lowest(points[(row, column)]),
    };
    Matrix::new(points.nrows(), points.ncols(), score).with_threads(threads, interrupt.clone())
}

/// For each point, whether it is in the skyline.
#[pyfunction]
pub fn mask<'py>(
    py: Python<'py>,
    points: Points<'py>,
    maximize: Vec<bool>,
    threads: usize,
) -> PyResult<Bound<'py, PyArray1<bool>>> {
    let interrupt = &Interrupt::default();
    let mask = with_view!(points, |view, Arrow| {
        call(py, threads > 0, interrupt, || matrix(view, &maximize, threads, interrupt).skyline())
    });
    Ok(PyArray1::from_vec(py, mask?))
}

#[pyfunction]
pub fn layers<'py>(
    py: Python<'py>,
    points: Points<'py>,
    maximize: Vec<bool>,
    threads: usize,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let interrupt = &Interrupt::default();
    let widened =
        |layers: Result<Vec<u32>, Error>| Ok(layers?.into_iter().map(i64::from).collect());
    let layers = with_view!(points, |view, Arrow| {
        call(py, threads > 0, interrupt, || {
            widened(matrix(view, &maximize, threads, interrupt).layers())
        })
    });
    Ok(PyArray1::from_vec(py, layers?))
}

#[pyfunction]
pub fn hypervolume(
    py: Python,
    points: Points,
    maximize: Vec<bool>,
    reference: Vec<f64>,
    threads: usize,
) -> PyResult<f64> {
    let interrupt = &Interrupt::default();
    let score = |(column, &end): (usize, &f64)| {
        if maximize.get(column) == Some(&true) { Score::highest(end) } else { Score::lowest(end) }
    };
    let reference = Vec::from_iter(reference.iter().enumerate().map(score));
    with_view!(points, |view, Arrow| {
        call(py, threads > 0, interrupt, || {
            matrix(view, &maximize, threads, interrupt).hypervolume(&reference)
        })
    })
}

/// Copies the points into a table that a job can read. `names` are the names of the columns.
#[pyfunction]
pub fn array_rows(points: Points, names: Vec<String>) -> PyResult<Parts> {
    let columns: Vec<ArrayRef> = with_view!(points, |view, Arrow| {
        let column =
            |column| Arc::new(Arrow::from_iter_values(view.column(column).iter().copied()));
        (0..view.ncols()).map(|index| column(index) as ArrayRef).collect()
    });
    let batch = RecordBatch::try_from_iter(names.iter().zip(columns));
    let batch = batch.map_err(|error| PyTypeError::new_err(error.to_string()))?;
    Ok(Parts(vec![rows(batch, &names, &Vec::from_iter(0..names.len()), false)?]))
}
