//! The engine's errors as Python exceptions, and back.

use std::io;

use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::import_exception;
use pyo3::prelude::*;

use crate::error::{Error, FileError};

import_exception!(ebbtide._errors, PlanError);
import_exception!(ebbtide._errors, SqlError);
import_exception!(ebbtide._errors, DataError);
import_exception!(ebbtide._errors, CheckpointError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Plan(message) => PlanError::new_err(message),
            Error::Sql(message) => SqlError::new_err(message),
            Error::Data(message) => DataError::new_err(message),
            Error::Checkpoint(message) => CheckpointError::new_err(message),
            Error::Io(cause) => os_error(cause),
            Error::User(cause) => match cause.downcast() {
                Ok(raised) => *raised,
                Err(other) => PyRuntimeError::new_err(other.to_string()),
            },
            Error::Retyped | Error::Abandoned => PyRuntimeError::new_err(error.to_string()),
        }
    }
}

/// The exception crosses the engine untouched, traceback and all.
impl From<PyErr> for Error {
    fn from(raised: PyErr) -> Self {
        Self::User(Box::new(raised))
    }
}

/// An `OSError` as Python's own `open` would raise it, with `errno` and `filename`.
fn os_error(error: io::Error) -> PyErr {
    let file = error.get_ref().and_then(|inner| inner.downcast_ref::<FileError>());
    let cause = file.map_or(&error, |file| &file.cause);
    // Windows' codes are not `errno` values, so there the kind alone picks the class.
    let Some(errno) = cause.raw_os_error().filter(|_| cfg!(unix)) else { return error.into() };
    let text = cause.to_string().replace(&format!(" (os error {errno})"), "");
    match file {
        Some(file) => PyOSError::new_err((errno, text, file.path.clone().into_os_string())),
        None => PyOSError::new_err((errno, text)),
    }
}
