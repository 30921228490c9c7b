//! The tasks of a distributed run, for the Python code that schedules them.

use std::sync::{Mutex, PoisonError};

use arrow_schema::Schema;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::{PyTraverseError, PyVisit};

use super::anchors::Anchors;
use super::burst::{Burst, Reporter, counts};
use super::plan::PyPlan;
use super::table::PyTable;
use crate::error::{Error, Result};
use crate::runtime::cluster::{Read, Split, Worker};

#[pyclass(name = "Worker", module = "ebbtide._core")]
struct PyWorker {
    /// The mutex is never locked: it lets the worker run without the GIL.
    worker: Mutex<Worker>,
    reporter: Reporter,
    anchors: Anchors,
}

#[derive(FromPyObject)]
struct PySplit {
    source: usize,
    number: u64,
    is_last: bool,
    sections: PyBackedBytes,
    types: Option<PyBackedBytes>,
}

impl PySplit {
    fn borrowed(&self) -> Split<'_> {
        let Self { source, number, is_last, .. } = *self;
        Split { source, number, is_last, sections: &self.sections, types: self.types.as_deref() }
    }
}

impl PyWorker {
    fn get(&mut self) -> &mut Worker {
        self.worker.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `None` if the types that were guessed from a source's first rows have proved wrong.
fn if_typed<T>(result: Result<T>) -> Result<Option<T>> {
    if matches!(result, Err(Error::Retyped)) { Ok(None) } else { result.map(Some) }
}

fn slices(parcels: &[PyBackedBytes]) -> Vec<&[u8]> {
    parcels.iter().map(AsRef::as_ref).collect()
}

type Parcels = Vec<Vec<u8>>;

#[pymethods]
impl PyWorker {
    #[new]
    fn new(plan: &PyPlan, skips_bad_rows: bool) -> Result<Self> {
        Ok(Self {
            worker: Worker::new(&plan.0, skips_bad_rows)?.into(),
            reporter: Reporter::new(&plan.0),
            anchors: plan.1.clone(),
        })
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.anchors.traverse(visit)
    }

    fn fronts(&mut self) -> Vec<(bool, bool)> {
        self.get().fronts()
    }

    fn is_separable(&mut self) -> bool {
        self.get().is_separable()
    }

    fn splits(&mut self, py: Python, source: usize, count: u64) -> Result<Parcels> {
        py.detach(|| self.get().splits(source, count))
    }

    fn survey(&mut self, py: Python, source: usize) -> Result<Vec<u8>> {
        py.detach(|| self.get().survey(source))
    }

    fn probe(&mut self, py: Python, split: PySplit) -> Result<Option<i64>> {
        if_typed(py.detach(|| self.get().probe(&split.borrowed())))
    }

    fn read(
        &mut self,
        py: Python,
        split: PySplit,
        watermark: i64,
        lanes: usize,
    ) -> Result<Option<(i64, Vec<u8>, Parcels)>> {
        let read = if_typed(py.detach(|| self.get().read(&split.borrowed(), watermark, lanes)))?;
        Ok(read.map(|Read { reach, columns, parcels }| (reach, columns, parcels)))
    }

    fn learn(&mut self, columns: Vec<PyBackedBytes>) -> Result<()> {
        self.get().learn(&slices(&columns))
    }

    fn fire(&mut self, py: Python, source: usize, parcel: &[u8]) -> Result<Vec<u8>> {
        py.detach(|| self.get().fire(source, parcel))
    }

    fn furthest_behind(&mut self, sources: Vec<usize>) -> Option<usize> {
        self.get().furthest_behind(sources)
    }

    fn carry_on(&mut self, py: Python, source: usize, lanes: Vec<PyBackedBytes>) -> Result<()> {
        py.detach(|| self.get().carry_on(source, &slices(&lanes)))
    }

    fn take_rows(&mut self) -> Result<PyTable> {
        PyTable::of(self.get().take_rows())
    }

    fn empty_table(&mut self) -> PyTable {
        PyTable::empty(self.get().schema().as_deref().unwrap_or(&Schema::empty()))
    }

    fn report(&mut self, late_wanted: bool, rejected_wanted: bool) -> Result<Vec<u8>> {
        self.get().report(late_wanted, rejected_wanted)
    }

    fn accept(&mut self, py: Python, report: &[u8]) -> Result<Burst> {
        let output = self.get().accept(report)?;
        self.reporter.burst(py, output, false)
    }

    fn counts(&mut self) -> (u64, u64, u64, u64) {
        counts(self.get().counts())
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyWorker>()
}
