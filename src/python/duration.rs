//! Durations as Python gives them: a `timedelta`, text, or 0.

use chrono::TimeDelta;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDelta, PyString};

use super::errors::PlanError;
use crate::time::Span;

impl FromPyObject<'_, '_> for Span {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(text) = value.cast::<PyString>() {
            return Ok(Self::parse(text.to_str()?)?);
        }
        if value.is_instance_of::<PyDelta>()
            && let Ok(delta) = value.extract::<TimeDelta>()
        {
            // A pandas `Timedelta` keeps what is finer than a microsecond in an attribute of its own.
            let finer = value
                .getattr_opt(intern!(value.py(), "nanoseconds"))?
                .map_or(Ok(0), |nanos| nanos.extract::<i128>())?;
            let nanos = i128::from(delta.num_seconds()) * 1_000_000_000 + i128::from(delta.subsec_nanos());
            return Ok(Self::from_nanos(nanos + finer));
        }
        match value.extract::<f64>().ok().filter(|_| !value.is_instance_of::<PyBool>()) {
            Some(0.0) => Ok(Self::ZERO),
            Some(number) => Err(PlanError::new_err(format!(
                "{number} is not a duration: it needs a unit, such as \"{number}s\" or \"{number}ms\""
            ))),
            None => Err(PlanError::new_err(format!(
                "{} is not a duration: give a timedelta, or text such as \"10s\"",
                value.repr()?
            ))),
        }
    }
}

/// The shortest spelling of a duration.
#[pyfunction]
fn duration_text(duration: Span) -> String {
    duration.to_string()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(duration_text, module)?)
}
