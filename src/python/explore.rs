//! Lateness, timelines and latest results, for Python.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::anchors::Anchors;
use super::grouping::PyGrouping;
use super::plan::PyPlan;
use super::table::PyTable;
use crate::error::Result;
use crate::explore::{self, Lags, Trace};
use crate::time::Span;

#[pyclass(name = "Lags", module = "ebbtide._core", frozen)]
struct PyLags(Lags);

#[pymethods]
impl PyLags {
    #[staticmethod]
    fn plan(plan: &PyPlan) -> Result<PyPlan> {
        Ok(PyPlan(Lags::plan(&plan.0)?, plan.1.clone()))
    }

    #[new]
    fn new(py: Python, results: &PyTable) -> Self {
        Self(py.detach(|| Lags::new(&results.batches)))
    }

    #[getter]
    fn rows(&self) -> usize {
        self.0.rows()
    }

    #[getter]
    fn disordered(&self) -> usize {
        self.0.disordered()
    }

    fn delay_for(&self, share: f64) -> Result<Duration> {
        self.0.delay_for(share)
    }

    fn share_within(&self, delay: Span) -> Result<f64> {
        Ok(self.0.share_within(delay.duration()?))
    }
}

#[pyclass(name = "Trace", module = "ebbtide._core", frozen)]
struct PyTrace(Trace, Anchors);

#[pymethods]
impl PyTrace {
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.1.traverse(visit)
    }

    #[classattr]
    const ARRIVAL: &str = Trace::ARRIVAL;
    #[classattr]
    const TIME: &str = Trace::TIME;
    #[classattr]
    const WATERMARK: &str = Trace::WATERMARK;

    #[new]
    fn new(grouping: &PyGrouping) -> Result<Self> {
        Ok(Self(Trace::new(&grouping.input, &grouping.step)?, grouping.anchors.clone()))
    }

    #[getter]
    fn plan(&self) -> PyPlan {
        PyPlan(self.0.plan.clone(), self.1.clone())
    }

    #[getter]
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn sample(&self) -> Result<PyTable> {
        PyTable::of(vec![self.0.sample()?])
    }
}

#[pyfunction]
fn latest(py: Python, results: &PyTable, plan: &PyPlan) -> Result<PyTable> {
    Ok(PyTable { schema: results.schema.clone(), batches: py.detach(|| explore::latest(&plan.0, &results.batches))? })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyLags>()?;
    module.add_class::<PyTrace>()?;
    module.add_function(wrap_pyfunction!(latest, module)?)
}
