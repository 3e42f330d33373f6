//! The library's values as the Python objects that `json.loads` would make of their JSON.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt};
use skystream::{Datum, Values};

/// A dict for each line, and warnings.
pub type Objects = (Vec<Py<PyAny>>, Vec<String>);

pub fn objects(py: Python, values: Values) -> PyResult<Objects> {
    Ok((list(py, &values.lines)?, values.warnings))
}

fn list(py: Python, values: &[Datum]) -> PyResult<Vec<Py<PyAny>>> {
    values.iter().map(|value| object(py, value)).collect()
}

fn object(py: Python, value: &Datum) -> PyResult<Py<PyAny>> {
    match value {
        Datum::Missing => Ok(py.None()),
        Datum::Boolean(truth) => truth.into_py_any(py),
        Datum::Integer(_) if let Some(whole) = value.as_i64() => whole.into_py_any(py),
        Datum::Integer(whole) => whole.into_py_any(py),
        Datum::Decimal(digits) if !digits.contains(['.', 'e', 'E']) => {
            py.get_type::<PyInt>().call1((&**digits,)).map(Bound::unbind)
        }
        Datum::Float(_) | Datum::Decimal(_) => value.as_f64().into_py_any(py),
        Datum::Text(text) => text.into_py_any(py),
        Datum::Time(_) => value.to_json().trim_matches('"').into_py_any(py),
        Datum::List(items) => list(py, items)?.into_py_any(py),
        Datum::Object(members) => {
            let dict = PyDict::new(py);
            for (name, member) in members {
                dict.set_item(&**name, object(py, member)?)?;
            }
            dict.into_py_any(py)
        }
        // Python's strings can hold half a surrogate pair, which Rust's cannot.
        _ => py.import("json")?.call_method1("loads", (value.to_json(),)).map(Bound::unbind),
    }
}
