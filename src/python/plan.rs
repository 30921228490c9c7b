//! A plan held by Python.

use pyo3::prelude::*;

use crate::plan::Plan;

#[pyclass(name = "Plan", module = "ebbtide._core", frozen)]
pub struct PyPlan(pub Plan);

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyPlan>()
}
