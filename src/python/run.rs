//! A run held by Python, which asks for one burst at a time.

use std::sync::{Mutex, PoisonError};

use arrow_schema::{Schema, SchemaRef};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::anchors::Anchors;
use super::burst::{Burst, Reporter, Standing, counts};
use super::checkpoint::PyCheckpointer;
use super::plan::PyPlan;
use super::table::PyTable;
use crate::bail;
use crate::error::{Error, Result};
use crate::runtime::{Counts, Options, Output, Run};

#[pyclass(name = "Run", module = "ebbtide._core")]
pub struct PyRun {
    /// `None` once closed. The mutex is never locked: it lets Python hand the run from thread to thread.
    run: Mutex<Option<Run>>,
    reporter: Reporter,
    anchors: Anchors,
    options: Options,
    counts: Counts,
    schema: Option<SchemaRef>,
    #[pyo3(get)]
    live: bool,
}

impl PyRun {
    fn slot(&mut self) -> &mut Option<Run> {
        self.run.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn running(&mut self) -> Result<&mut Run> {
        let Some(run) = self.slot() else { bail!(Plan, "this run is over; run the stream again") };
        Ok(run)
    }

    /// The next burst, and whether the run had to start again for it.
    fn next(&mut self) -> Result<Option<(Output, bool)>> {
        let next = match self.running()?.advance() {
            Err(Error::Retyped) => {
                *self.slot() = None;
                *self.slot() = Some(Run::new(&self.reporter.plan, self.options.clone())?);
                Some((Output::default(), true))
            }
            output => output?.map(|output| (output, false)),
        };
        (self.counts, self.schema) = self.running().map(|run| (run.counts(), run.schema()))?;
        Ok(next)
    }
}

#[pymethods]
impl PyRun {
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.anchors.traverse(visit)
    }

    #[new]
    #[pyo3(signature = (plan, threads, skips_bad_rows, collecting, gathers, checkpointer))]
    fn new(
        py: Python,
        plan: &PyPlan,
        threads: Option<usize>,
        skips_bad_rows: bool,
        collecting: bool,
        gathers: bool,
        checkpointer: Option<&mut PyCheckpointer>,
    ) -> Result<Self> {
        let options = Options { threads, skips_bad_rows, collecting, gathers, ..Options::default() };
        let run = py.detach(|| match checkpointer {
            Some(checkpointer) => checkpointer.open()?.start(&plan.0, options.clone()),
            None => Run::new(&plan.0, options.clone()),
        })?;
        let (counts, schema, live) = (run.counts(), run.schema(), run.is_live());
        let (reporter, anchors) = (Reporter::new(&plan.0), plan.1.clone());
        Ok(Self { run: Mutex::new(Some(run)), reporter, anchors, options, counts, schema, live })
    }

    /// `None` once the input has ended.
    fn advance(&mut self, py: Python) -> Result<Option<Burst>> {
        let next = py.detach(|| self.next())?;
        next.map(|(output, restarted)| self.reporter.burst(py, output, restarted)).transpose()
    }

    fn counts(&self) -> (u64, u64, u64, u64) {
        counts(self.counts)
    }

    fn standing(&mut self, py: Python) -> Result<Standing> {
        let status = py.detach(|| self.running()?.status())?;
        self.reporter.standing(py, status)
    }

    fn is_finished(&mut self) -> Result<bool> {
        Ok(self.running()?.is_finished())
    }

    fn progress(&mut self) -> Result<Option<f64>> {
        Ok(self.running()?.progress())
    }

    fn empty_table(&self) -> PyTable {
        PyTable::empty(self.schema.as_deref().unwrap_or(&Schema::empty()))
    }

    /// Closes the sources and frees the state, without waiting for Python to collect this object.
    fn close(&mut self) {
        *self.slot() = None;
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyRun>()
}
