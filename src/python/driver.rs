//! A driver held by Python, and its inputs.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};
use pyo3_arrow::PySchema;

use super::anchors::Anchors;
use super::burst::{Burst, Reporter, Standing};
use super::plan::PyPlan;
use super::sources;
use super::table::PyTable;
use super::values::{Typing, declared, read_column};
use crate::bail;
use crate::error::Result;
use crate::io::Decoded;
use crate::plan::Plan;
use crate::runtime::checkpoint::{freeze, thaw};
use crate::runtime::{Driver, Feed, Output, describe_job};
use crate::time::Span;

/// A parameter of a job's function.
#[pyclass(module = "ebbtide._core")]
struct Input {
    source: Arc<Feed>,
    converter: sources::Feed,
    #[pyo3(get)]
    plan: Py<PyPlan>,
}

#[pymethods]
impl Input {
    /// An Arrow schema lists every column, so the job can be checked at once. A dict may list only some.
    #[new]
    fn new(py: Python, name: String, names: Option<Vec<String>>, schema: Option<&Bound<PyAny>>) -> Result<Self> {
        let mut converter =
            sources::Feed::new(&name, Typing { names, declared: declared(schema)?, ..Typing::default() });
        if let Some(whole) = schema.filter(|schema| !schema.is_exact_instance_of::<PyDict>())
            && let Ok(whole) = whole.extract::<PySchema>()
        {
            converter.batch(RecordBatch::new_empty(whole.into_inner()))?;
        }
        let source = Arc::new(Feed { name, schema: converter.schema() });
        Ok(Self { plan: Py::new(py, PyPlan::from(Plan::source(source.clone())?))?, source, converter })
    }
}

#[pyclass(name = "Driver", module = "ebbtide._core")]
struct PyDriver {
    /// Never locked: it lets Python hand the driver from thread to thread.
    driver: Mutex<Driver>,
    inputs: Vec<Py<Input>>,
    reporter: Reporter,
    anchors: Anchors,
}

impl PyDriver {
    fn driver(&mut self) -> &mut Driver {
        self.driver.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if the step has nothing to tell.
    fn step(&mut self, py: Python, step: impl FnOnce(&mut Driver) -> Result<Output> + Send) -> Result<Option<Burst>> {
        let output = py.detach(|| step(self.driver()))?;
        (!output.is_empty()).then(|| self.reporter.burst(py, output, false)).transpose()
    }
}

#[pymethods]
impl PyDriver {
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.anchors.traverse(visit)
    }

    /// A snapshot holds the driver's states, then one for each input.
    #[new]
    fn new(
        py: Python,
        plan: &PyPlan,
        inputs: Vec<Py<Input>>,
        skips_bad_rows: bool,
        snapshot: Option<&[u8]>,
    ) -> Result<Self> {
        let mut saved = snapshot.map(|bytes| thaw(&describe_job(&plan.0), bytes)).transpose()?;
        for input in inputs.iter().rev() {
            if let Some(state) = saved.as_mut().and_then(Vec::pop) {
                input.borrow_mut(py).converter.restore(&state)?;
            }
        }
        let feeds: Vec<_> = inputs.iter().map(|input| input.borrow(py).source.clone()).collect();
        let driver = Driver::new(&plan.0, &feeds, skips_bad_rows, saved)?;
        for (number, input) in inputs.iter().enumerate() {
            input.borrow_mut(py).converter.serve(driver.feed_needs(number).cloned());
        }
        Ok(Self { driver: Mutex::new(driver), inputs, reporter: Reporter::new(&plan.0), anchors: plan.1.clone() })
    }

    fn push(&mut self, py: Python, input: usize, rows: &Bound<PyAny>) -> Result<Option<Burst>> {
        let rows = joined(self.inputs[input].borrow_mut(py).converter.push(rows)?)?;
        self.step(py, |driver| rows.map_or_else(|| Ok(Output::default()), |rows| driver.push(input, rows)))
    }

    fn advance_watermark(&mut self, py: Python, time: Bound<PyAny>) -> Result<Option<Burst>> {
        let column = read_column("time", std::slice::from_ref(&time), &Default::default())?;
        let Some(column) = column.filter(|_| !time.is_none()) else {
            bail!(Plan, "the watermark is a datetime, or a number in the time column's unit, got {time:?}");
        };
        self.step(py, |driver| driver.advance_watermark(column))
    }

    fn advance_clock(&mut self, py: Python, duration: Span) -> Result<Option<Burst>> {
        self.step(py, |driver| driver.advance_clock(duration.duration()?))
    }

    fn finish(&mut self, py: Python) -> Result<Option<Burst>> {
        self.step(py, Driver::finish)
    }

    fn standing(&mut self, py: Python) -> Result<Standing> {
        let status = self.driver().status()?;
        self.reporter.standing(py, status)
    }

    fn open_windows(&mut self) -> Result<PyTable> {
        PyTable::of(Vec::from_iter(self.driver().open_windows()?))
    }

    fn snapshot(&mut self, py: Python) -> Result<Vec<u8>> {
        let mut states = self.driver().save()?;
        for input in &self.inputs {
            states.push(input.borrow(py).converter.save()?);
        }
        freeze(&describe_job(&self.reporter.plan), &states)
    }
}

/// The batches of a push as one, so that a bad row in any of them refuses them all.
fn joined(parts: Vec<Decoded>) -> Result<Option<Decoded>> {
    let batches: Vec<_> = parts.iter().map(|part| part.batch.clone()).collect();
    let Some(mut whole) = parts.into_iter().next() else { return Ok(None) };
    if batches.len() > 1 {
        whole.batch = concat_batches(batches[0].schema_ref(), &batches)?;
    }
    Ok(Some(whole).filter(|whole| whole.batch.num_rows() + whole.rejected.len() > 0))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Input>()?;
    module.add_class::<PyDriver>()
}
