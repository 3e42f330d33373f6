//! Converts the results of a `Stream` to Python objects.
//!
//! Each value becomes the object that `json.loads` would return for the value's JSON. For example, a time becomes a
//! `str`. Converting directly saves formatting and parsing the JSON.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt};
use skystream::{Datum, Values};

/// A dict for each line of output, and the job's warnings.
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
        // Raw JSON that no other variant can hold, such as a string with half a surrogate pair. A Python string can
        // hold such text, so let Python parse it.
        _ => py.import("json")?.call_method1("loads", (value.to_json(),)).map(Bound::unbind),
    }
}
