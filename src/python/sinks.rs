//! Results as files and as lines of text.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::table::PyTable;
use crate::error::Result;
use crate::io::parallel::groups;
use crate::io::sink::{self, FileFormat, Output, Style};

/// Ctrl-C is heard after each of these many values for each thread.
const CELLS: usize = 1 << 20;

#[pyclass(name = "FileFormat", module = "ebbtide._core", frozen)]
pub struct PyFileFormat(pub FileFormat);

#[pymethods]
impl PyFileFormat {
    #[staticmethod]
    fn csv(escape_formulas: bool) -> Self {
        Self(FileFormat::Csv { escape_formulas })
    }

    #[staticmethod]
    fn jsonl() -> Self {
        Self(FileFormat::Jsonl)
    }

    #[staticmethod]
    fn parquet() -> Self {
        Self(FileFormat::Parquet)
    }

    #[getter]
    fn extension(&self) -> &str {
        self.0.extension()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>)> {
        let escapes = if let FileFormat::Csv { escape_formulas } = self.0 { Some(escape_formulas) } else { None };
        Ok((py.get_type::<Self>().getattr(self.extension())?, PyTuple::new(py, Vec::from_iter(escapes))?))
    }
}

#[pyclass(name = "Output", module = "ebbtide._core", frozen)]
struct PyOutput {
    /// `None` once it has ended.
    output: Mutex<Option<Output>>,
    threads: usize,
}

impl PyOutput {
    fn lock(&self) -> MutexGuard<'_, Option<Output>> {
        self.output.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl PyOutput {
    #[new]
    fn new(py: Python, path: PathBuf, format: &PyFileFormat, live: bool, threads: Option<usize>) -> Result<Self> {
        let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let output = py.detach(|| Output::create(&path, format.0, live, threads))?;
        Ok(Self { output: Some(output).into(), threads })
    }

    fn write(&self, py: Python, table: &PyTable) -> Result<()> {
        let mut groups = groups(&table.batches, (CELLS / table.schema.fields().len().max(1)).max(1) * self.threads);
        groups.resize(groups.len().max(1), Vec::new());
        groups.iter().try_for_each(|group| {
            py.detach(|| self.lock().as_mut().map_or(Ok(()), |output| output.write(group)))?;
            Ok(py.check_signals()?)
        })
    }

    fn finish(&self, py: Python, empty: &PyTable) -> Result<()> {
        py.detach(|| self.lock().take().map_or(Ok(()), |output| output.finish(&empty.schema)))
    }

    fn abandon(&self, py: Python) -> Result<()> {
        py.detach(|| self.lock().take().map_or(Ok(()), Output::abandon))
    }
}

/// The rows as Flink prints them.
#[pyfunction]
fn printed(py: Python, table: &PyTable) -> Result<String> {
    py.detach(|| {
        let mut text = Vec::new();
        table.batches.iter().try_for_each(|batch| sink::lines(batch, Style::Flink, &mut text))?;
        Ok(String::from_utf8_lossy_owned(text))
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyFileFormat>()?;
    module.add_class::<PyOutput>()?;
    module.add_function(wrap_pyfunction!(printed, module)?)
}
