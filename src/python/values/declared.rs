//! The `schema=` argument.

use arrow_schema::{DataType, TimeUnit};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDate, PyDateTime, PyDelta, PyFloat, PyInt, PyMapping, PyString, PyTime};
use pyo3_arrow::{PyDataType, PySchema};

use crate::bail;
use crate::error::Result;
use crate::io::cell::Declared;

/// Reads an Arrow schema, or a dict of Python or Arrow types.
pub fn declared(schema: Option<&Bound<PyAny>>) -> Result<Declared> {
    let Some(schema) = schema.filter(|schema| !schema.is_none()) else { return Ok(Declared::default()) };
    if schema.hasattr("__arrow_c_schema__")? {
        let schema = schema.extract::<PySchema>()?.into_inner();
        let fields = schema.fields().iter().map(|field| (field.name().clone(), field.data_type().clone()));
        return Ok(Declared(fields.collect()));
    }
    let Ok(types) = schema.cast::<PyMapping>() else {
        bail!(Plan, "schema= takes an Arrow schema or a dict such as {{'uid': str, 'money': float}}, got {schema:?}")
    };
    let column = |item: Bound<PyAny>| {
        let (name, kind): (String, Bound<PyAny>) = item.extract()?;
        data_type(&name, &kind).map(|data_type| (name, data_type))
    };
    types.items()?.iter().map(column).collect::<Result<_>>().map(Declared)
}

fn data_type(name: &str, kind: &Bound<PyAny>) -> Result<DataType> {
    let py = kind.py();
    let plain = [
        (py.get_type::<PyInt>(), DataType::Int64),
        (py.get_type::<PyFloat>(), DataType::Float64),
        (py.get_type::<PyString>(), DataType::Utf8),
        (py.get_type::<PyBool>(), DataType::Boolean),
        (py.get_type::<PyBytes>(), DataType::Binary),
        (py.get_type::<PyDateTime>(), DataType::Timestamp(TimeUnit::Microsecond, None)),
        (py.get_type::<PyDate>(), DataType::Date32),
        (py.get_type::<PyTime>(), DataType::Time64(TimeUnit::Microsecond)),
        (py.get_type::<PyDelta>(), DataType::Duration(TimeUnit::Microsecond)),
    ];
    match plain.into_iter().find(|(python, _)| python.is(kind)) {
        Some((_, data_type)) => Ok(data_type),
        None if kind.hasattr("__arrow_c_schema__")? => Ok(kind.extract::<PyDataType>()?.into_inner()),
        None => bail!(
            Plan,
            "schema= gives {kind:?} for '{name}'; use int, float, str, bool, bytes, datetime, date, time, timedelta \
             (without quotes) or an Arrow type"
        ),
    }
}
