//! `et.sql`.

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType;
use pyo3::prelude::*;
use pyo3::types::PyDelta;

use super::anchors::Anchors;
use super::plan::PyPlan;
use super::values::{declared, read_column};
use crate::error::Result;
use crate::sql;

/// The values of one placeholder, typed as a column of them would be.
fn param(name: &str, values: &[Bound<PyAny>]) -> Result<ArrayRef> {
    if let [value] = values
        && value.is_instance_of::<PyDelta>()
    {
        return sql::span_value(value.extract()?);
    }
    let column = read_column(name, values, &declared(None)?)?;
    Ok(column.unwrap_or_else(|| new_null_array(&DataType::Null, values.len())))
}

#[pyfunction(name = "sql")]
fn query(text: &str, params: Vec<(String, Vec<Bound<PyAny>>)>, tables: Vec<(String, PyRef<PyPlan>)>) -> Result<PyPlan> {
    let params = params.iter().map(|(name, values)| Ok((name.clone(), param(name, values)?))).collect::<Result<_>>()?;
    let anchors = Anchors::of(tables.iter().map(|(_, table)| &table.1));
    Ok(PyPlan(
        sql::query(text, params, tables.into_iter().map(|(name, table)| (name, table.0.clone())).collect())?,
        anchors,
    ))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(query, module)?)
}
