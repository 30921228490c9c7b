//! Rows on their way to a user's function.
//!
//! A function may change the dict that it is given, and one row may be in several windows or fire again. So rows are
//! kept as bare values, and every call gets a dict of its own.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::error::Result;
use crate::python::values::to_values;

/// Rows are converted this many at a time, so that their objects are still in the cache when they are used.
const BLOCK: usize = 512;

/// A row's values, in the order of its columns.
pub type Record = Arc<[Py<PyAny>]>;

pub fn values_of<'py>(py: Python<'py>, record: &Record) -> Vec<Bound<'py, PyAny>> {
    record.iter().map(|value| value.bind(py).clone()).collect()
}

/// Makes dicts with the columns of a schema.
pub struct Layout {
    names: Vec<Py<PyString>>,
    /// Copying a dict that has the keys is faster than growing a new one.
    blank: Py<PyDict>,
}

impl Layout {
    pub fn new(py: Python, schema: &Schema) -> PyResult<Self> {
        let names: Vec<_> = schema.fields().iter().map(|field| PyString::intern(py, field.name()).unbind()).collect();
        let blank = PyDict::new(py);
        names.iter().try_for_each(|name| blank.set_item(name, py.None()))?;
        Ok(Self { names, blank: blank.unbind() })
    }

    #[inline]
    pub fn dict<'a, 'py>(
        &self,
        py: Python<'py>,
        values: impl IntoIterator<Item = &'a Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let row = self.blank.bind(py).copy()?;
        self.names.iter().zip(values).try_for_each(|(name, value)| row.set_item(name, value))?;
        Ok(row)
    }
}

/// The values of a batch's rows, for a caller that asks for them mostly in order.
pub struct Cursor {
    batch: RecordBatch,
    block: Range<usize>,
    columns: Vec<Vec<Py<PyAny>>>,
}

impl Cursor {
    pub fn new(batch: &RecordBatch) -> Self {
        Self { batch: batch.clone(), block: 0..0, columns: Vec::new() }
    }

    pub fn is_over(&self, batch: &RecordBatch) -> bool {
        let same = self.batch.columns().iter().zip(batch.columns()).all(|(own, other)| Arc::ptr_eq(own, other));
        same && self.batch.num_rows() == batch.num_rows()
    }

    #[inline]
    pub fn values(&mut self, py: Python, row: usize) -> Result<impl Iterator<Item = &Py<PyAny>> + use<'_>> {
        if !self.block.contains(&row) {
            let block = row..self.batch.num_rows().min(row + BLOCK);
            let convert = |column: &arrow_array::ArrayRef| {
                Ok(to_values(py, &column.slice(row, block.len()))?.into_iter().map(Bound::unbind).collect())
            };
            self.columns = self.batch.columns().iter().map(convert).collect::<Result<_>>()?;
            self.block = block;
        }
        let place = row - self.block.start;
        Ok(self.columns.iter().map(move |column| &column[place]))
    }

    pub fn record(&mut self, py: Python, row: usize) -> Result<Record> {
        Ok(self.values(py, row)?.map(|value| value.clone_ref(py)).collect())
    }
}

/// Calls `visit` with the number and the dict of each row of `batch`.
pub fn each_row<'py>(
    py: Python<'py>,
    batch: &RecordBatch,
    mut visit: impl FnMut(usize, Bound<'py, PyDict>) -> Result<()>,
) -> Result<()> {
    let (layout, mut cursor) = (Layout::new(py, batch.schema_ref())?, Cursor::new(batch));
    (0..batch.num_rows()).try_for_each(|row| visit(row, layout.dict(py, cursor.values(py, row)?)?))
}
