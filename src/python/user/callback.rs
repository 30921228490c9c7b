//! A user's function, and the pickling of what such functions keep.

use pyo3::call::PyCallArgs;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bail;
use crate::error::{Error, Result};
use crate::python::anchors::{Anchors, Lent};

pub struct Callback {
    function: Lent,
    /// The same in every run, so that a checkpoint recognises it.
    pub name: String,
}

impl Callback {
    /// `taker` is the call that was given `function`, for messages.
    pub fn new(function: &Bound<PyAny>, taker: &str, anchors: &mut Anchors) -> Result<Self> {
        if !function.is_callable() {
            bail!(Plan, "{taker} takes a function, got {function:?}");
        }
        Ok(Self { function: anchors.lend(function)?, name: name_of(function)? })
    }

    #[inline]
    pub fn call<'py>(&self, py: Python<'py>, arguments: impl PyCallArgs<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.function.get(py)?.call1(arguments)
    }
}

/// The name of a function, or else of the object's class.
pub fn name_of(object: &Bound<PyAny>) -> PyResult<String> {
    Ok(match object.getattr_opt("__name__")? {
        Some(name) => name.to_string(),
        None => object.get_type().name()?.to_string(),
    })
}

/// `owner` is the call whose state `object` is, for messages.
pub fn pickle<'py>(py: Python<'py>, object: impl IntoPyObject<'py>, owner: &str) -> Result<Vec<u8>> {
    match py.import(intern!(py, "pickle"))?.call_method1(intern!(py, "dumps"), (object,)) {
        Ok(bytes) => Ok(bytes.extract()?),
        Err(cause) => Err(Error::Checkpoint(format!(
            "the state of {owner} cannot be pickled ({cause}); keep only plain values in it, or instances of classes \
             defined at the top of a module"
        ))),
    }
}

pub fn unpickle<'py, T: FromPyObjectOwned<'py>>(py: Python<'py>, bytes: &[u8], owner: &str) -> Result<T> {
    let object = py.import(intern!(py, "pickle"))?.call_method1(intern!(py, "loads"), (PyBytes::new(py, bytes),));
    object.and_then(|object| object.extract().map_err(Into::into)).map_err(|cause: PyErr| {
        Error::Checkpoint(format!(
            "the saved state of {owner} cannot be unpickled ({cause}); are its classes imported?"
        ))
    })
}
