//! Values as they are now. A generator or a function may change what it gave before the batch is built.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyDateTime, PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyTuple};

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

/// What becomes of a tuple whose parts are of several kinds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mixed {
    Struct,
    List,
}

/// A function's result.
pub fn copy<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    copy_value(value, Mixed::Struct, 0)
}

pub fn copy_dict<'py>(record: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
    copy_record(record, Mixed::Struct, 0)
}

/// A row of a source.
pub fn snapshot(row: Bound<PyAny>) -> PyResult<Bound<PyAny>> {
    match row.cast::<PyDict>() {
        Ok(record) => Ok(copy_record(record, Mixed::List, 0)?.into_any()),
        Err(_) => copy_value(&row, Mixed::List, 0),
    }
}

fn copy_value<'py>(value: &Bound<'py, PyAny>, mixed: Mixed, depth: usize) -> PyResult<Bound<'py, PyAny>> {
    let py = value.py();
    if is_scalar(value) {
        Ok(value.clone())
    } else if depth > Value::MAX_DEPTH {
        Err(Error::Data(format!("a value contains itself, or is nested more than {} deep", Value::MAX_DEPTH)).into())
    } else if let Ok(list) = value.cast::<PyList>() {
        let items = list.iter().map(|item| copy_value(&item, mixed, depth + 1));
        Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
    } else if let Some(record) = members(value)? {
        Ok(copy_record(&record, mixed, depth + 1)?.into_any())
    } else if let Ok(tuple) = value.cast::<PyTuple>() {
        let is_record = mixed == Mixed::Struct && is_mixed(tuple);
        copy_value(&if is_record { struct_of(tuple)?.into_any() } else { tuple.to_list().into_any() }, mixed, depth)
    } else if value.is_instance_of::<PySet>() || value.is_instance_of::<PyByteArray>() || is_array(value)? {
        py.import(intern!(py, "copy"))?.call_method1(intern!(py, "copy"), (value,))
    } else {
        Ok(value.clone())
    }
}

fn copy_record<'py>(record: &Bound<'py, PyDict>, mixed: Mixed, depth: usize) -> PyResult<Bound<'py, PyDict>> {
    let own = record.copy()?;
    for (name, value) in own.iter().filter(|(_, value)| !is_scalar(value)) {
        own.set_item(name, copy_value(&value, mixed, depth)?)?;
    }
    Ok(own)
}

/// NumPy's scalars have a `dtype` too, but no length.
fn is_array(value: &Bound<PyAny>) -> PyResult<bool> {
    Ok(value.hasattr(intern!(value.py(), "dtype"))? && value.hasattr(intern!(value.py(), "__len__"))?)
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
