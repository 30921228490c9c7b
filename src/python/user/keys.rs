//! Keys as a user's function sees them.

use std::cell::OnceCell;

use arrow_array::ArrayRef;
use arrow_row::{RowConverter, Rows, SortField};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::error::Result;
use crate::python::values::to_values;

/// The key of each firing in a log.
pub struct FiredKeys<'py> {
    pub py: Python<'py>,
    columns: Vec<ArrayRef>,
    values: Vec<Vec<Bound<'py, PyAny>>>,
    codes: OnceCell<Rows>,
}

impl<'py> FiredKeys<'py> {
    pub fn new(py: Python<'py>, columns: Vec<ArrayRef>) -> Result<Self> {
        let values = columns.iter().map(|column| to_values(py, column)).collect::<Result<_>>()?;
        Ok(Self { py, values, columns, codes: OnceCell::new() })
    }

    pub fn part(&self, firing: usize, column: usize) -> &Bound<'py, PyAny> {
        &self.values[column][firing]
    }

    /// The value of a single column, a tuple of several, or `None` if there are none.
    pub fn value(&self, firing: usize) -> PyResult<Bound<'py, PyAny>> {
        Ok(match &self.values[..] {
            [] => self.py.None().into_bound(self.py),
            [only] => only[firing].clone(),
            several => PyTuple::new(self.py, several.iter().map(|column| &column[firing]))?.into_any(),
        })
    }

    /// Bytes that stand for the key. Unlike its value, they can always be hashed and are equal to themselves.
    pub fn code(&self, firing: usize) -> Result<&[u8]> {
        if self.codes.get().is_none() && !self.columns.is_empty() {
            let fields = self.columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
            _ = self.codes.set(RowConverter::new(fields)?.convert_columns(&self.columns)?);
        }
        Ok(self.codes.get().map_or(&[], |codes| codes.row(firing).data()))
    }
}
