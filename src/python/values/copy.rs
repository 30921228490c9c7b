//! Values as they are now. A generator or a function may change what it gave before the batch is built.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDateTime, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::{members, part_name};
use crate::error::Error;
use crate::io::cell::Value;

#[inline]
pub fn is_scalar(value: &Bound<PyAny>) -> bool {
    value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_instance_of::<PyString>()
        || value.is_none()
        || value.is_instance_of::<PyBool>()
        || value.is_instance_of::<PyBytes>()
        || value.is_instance_of::<PyDateTime>()
}

pub fn copy<'py>(value: &Bound<'py, PyAny>, depth: usize) -> PyResult<Bound<'py, PyAny>> {
    let py = value.py();
    if is_scalar(value) {
        Ok(value.clone())
    } else if depth > Value::MAX_DEPTH {
        Err(Error::Data(format!("a value contains itself, or is nested more than {} deep", Value::MAX_DEPTH)).into())
    } else if let Ok(list) = value.cast::<PyList>() {
        Ok(PyList::new(py, list.iter().map(|item| copy(&item, depth + 1)).collect::<PyResult<Vec<_>>>()?)?.into_any())
    } else if let Some(record) = members(value)? {
        Ok(copy_dict(&record, depth + 1)?.into_any())
    } else if let Ok(tuple) = value.cast::<PyTuple>() {
        if is_mixed(tuple) { copy(&*struct_of(tuple)?, depth) } else { copy(&tuple.to_list(), depth) }
    } else if value.get_type().getattr(intern!(py, "__hash__"))?.is_none() {
        py.import(intern!(py, "copy"))?.call_method1(intern!(py, "copy"), (value,))
    } else {
        Ok(value.clone())
    }
}

pub fn copy_dict<'py>(record: &Bound<'py, PyDict>, depth: usize) -> PyResult<Bound<'py, PyDict>> {
    let own = record.copy()?;
    for (name, value) in record.iter().filter(|(_, value)| !is_scalar(value)) {
        own.set_item(name, copy(&value, depth)?)?;
    }
    Ok(own)
}

/// A row of a source. What can be hashed does not change, and stays as it is.
pub fn snapshot(row: Bound<PyAny>) -> PyResult<Bound<PyAny>> {
    let can_change = |value: &Bound<PyAny>| !is_scalar(value) && value.hash().is_err();
    if let Some(record) = members(&row)? {
        let own = record.copy()?;
        for (name, value) in record.iter().filter(|(_, value)| can_change(value)) {
            own.set_item(name, copy(&value, 0)?)?;
        }
        Ok(own.into_any())
    } else if row.is_instance_of::<PyList>() || row.is_instance_of::<PyTuple>() {
        let values =
            row.try_iter()?.map(|value| value.and_then(|it| if can_change(&it) { copy(&it, 0) } else { Ok(it) }));
        Ok(PyTuple::new(row.py(), values.collect::<PyResult<Vec<_>>>()?)?.into_any())
    } else {
        copy(&row, 0)
    }
}

/// Whether a list could not hold all of `parts`, as with text and a number.
fn is_mixed(parts: &Bound<PyTuple>) -> bool {
    let is_number = |part: &Bound<PyAny>| part.is_instance_of::<PyFloat>() || part.is_exact_instance_of::<PyInt>();
    let mut kinds =
        parts.iter().filter(|part| !part.is_none()).map(|part| (!is_number(&part)).then(|| part.get_type_ptr()));
    kinds.next().is_some_and(|first| kinds.any(|kind| kind != first))
}

/// The record that stands for `parts` in a column, and is read back as a tuple.
pub fn struct_of<'py>(parts: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyDict>> {
    let record = PyDict::new(parts.py());
    parts.iter().enumerate().try_for_each(|(place, part)| record.set_item(part_name(place), part))?;
    Ok(record)
}
