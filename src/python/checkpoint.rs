//! A run's checkpoints, held by Python.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;

use super::burst::counts;
use super::plan::PyPlan;
use super::run::PyRun;
use super::sinks::PyFileFormat;
use super::table::PyTable;
use crate::bail;
use crate::error::Result;
use crate::runtime::checkpoint::{Checkpointer, Destination};
use crate::time::Span;

/// `None` once closed. The mutex is never locked: it lets Python hand the object from thread to thread.
#[pyclass(name = "Checkpointer", module = "ebbtide._core")]
pub struct PyCheckpointer(Mutex<Option<Checkpointer>>);

#[derive(FromPyObject)]
enum To<'py> {
    Call(String),
    Parts(PathBuf, PyRef<'py, PyFileFormat>),
}

impl PyCheckpointer {
    pub fn open(&mut self) -> Result<&mut Checkpointer> {
        let Some(open) = self.0.get_mut().unwrap_or_else(PoisonError::into_inner) else {
            bail!(Plan, "this run is over; run the stream again")
        };
        Ok(open)
    }
}

#[pymethods]
impl PyCheckpointer {
    #[new]
    fn new(py: Python, folder: PathBuf, every: Span, plan: &PyPlan, to: To) -> Result<Self> {
        let to = match to {
            To::Call(call) => Destination::Elsewhere(call),
            To::Parts(folder, format) => Destination::Parts { folder, format: format.0 },
        };
        let checkpointer = py.detach(|| Checkpointer::open(&folder, every.duration()?, &plan.0, to))?;
        Ok(Self(Mutex::new(Some(checkpointer))))
    }

    fn finished(&mut self) -> Result<Option<(u64, u64, u64, u64)>> {
        Ok(self.open()?.finished().map(counts))
    }

    fn write(&mut self, py: Python, table: &PyTable) -> Result<()> {
        py.detach(|| self.open()?.write(&table.batches))
    }

    fn is_due(&mut self, run: &mut PyRun, stopping: bool) -> Result<bool> {
        self.open()?.is_due(run.running()?, stopping)
    }

    fn commit(&mut self, py: Python, run: &mut PyRun) -> Result<()> {
        py.detach(|| self.open()?.commit(run.running()?))
    }

    fn wait(&mut self, py: Python) -> Result<()> {
        py.detach(|| self.open()?.wait())
    }

    /// Lets go of the folders, without waiting for Python to collect this object.
    fn close(&mut self, py: Python) {
        py.detach(|| self.0 = Mutex::new(None));
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyCheckpointer>()
}
