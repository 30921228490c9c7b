//! One Python object as a cell.

use arrow_schema::TimeUnit;
use chrono::{NaiveDate, NaiveTime, TimeDelta};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PySet,
    PyString, PyTime, PyTuple, PyType,
};
use pyo3::{PyTypeInfo, intern};

use super::moments::{Peek, instant};
use super::rows::members;
use crate::io::cell::Value;

pub fn cell<'a>(object: &'a Bound<PyAny>, peek: Option<Peek>) -> PyResult<Value<'a>> {
    match with_plain(object, peek, |value| value) {
        Some(value) => Ok(value),
        None => peek.map_or(Ok(None), |peek| peek.read(object))?.map_or_else(|| owned(object, 0), Ok),
    }
}

/// Hands the cell to `take` if it is of a usual type, and runs no Python code. Inlined for each of those types, that is
/// far faster than moving the cell in a result.
#[inline(always)]
pub fn with_plain<'a, R>(object: &'a Bound<PyAny>, peek: Option<Peek>, take: impl FnOnce(Value<'a>) -> R) -> Option<R> {
    let (py, kind) = (object.py(), object.get_type_ptr());
    Some(if kind == PyString::type_object_raw(py) {
        take(Value::Text(object.cast_exact::<PyString>().ok()?.to_str().ok()?.into()))
    } else if kind == PyFloat::type_object_raw(py) {
        take(Value::Float(object.cast_exact::<PyFloat>().ok()?.value()))
    } else if kind == PyInt::type_object_raw(py) {
        take(Value::Int(object.extract().ok()?))
    } else {
        let (false, seconds, nanos) = peek?.fields(object)? else { return None };
        take(Value::Instant { seconds, nanos, unit: TimeUnit::Microsecond, zone: None })
    })
}

fn owned(object: &Bound<PyAny>, depth: usize) -> PyResult<Value<'static>> {
    static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static ENUM: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static UUID: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    let foreign = || Ok(Value::Foreign(object.repr()?.to_string()));
    let inner = |object: &Bound<PyAny>| owned(object, depth + 1);
    let micros = |span: Option<TimeDelta>| span.and_then(|span| span.num_microseconds());
    Ok(if object.is_none() {
        Value::Null
    } else if let Ok(truth) = object.cast::<PyBool>() {
        Value::Bool(truth.is_true())
    } else if object.is_instance_of::<PyInt>() {
        match object.extract::<i128>() {
            Ok(whole) => i64::try_from(whole).map_or(Value::Decimal(whole, 0), Value::Int),
            Err(_) => Value::Foreign("a whole number of more than 38 digits".into()),
        }
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Value::Float(float.value())
    } else if let Ok(text) = object.cast::<PyString>() {
        return text.to_str().map_or_else(|_| foreign(), |text| Ok(Value::Text(text.to_owned().into())));
    } else if let Ok(moment) = object.cast::<PyDateTime>() {
        instant(moment)?
    } else if object.is_instance_of::<PyDate>() {
        Value::Date(object.extract::<NaiveDate>()?.to_epoch_days())
    } else if object.is_instance_of::<PyDelta>() {
        return micros(object.extract().ok()).map_or_else(foreign, |span| Ok(Value::Span(span)));
    } else if object.is_instance_of::<PyTime>() {
        let since_midnight = object.extract::<NaiveTime>().ok().map(|time| time - NaiveTime::MIN);
        return micros(since_midnight).map_or_else(foreign, |time| Ok(Value::Clock(time)));
    } else if object.is_instance_of::<PyBytes>() || object.is_instance_of::<PyByteArray>() {
        Value::Bytes(object.extract::<Vec<u8>>()?.into())
    } else if object.is_instance(DECIMAL.import(py, "decimal", "Decimal")?)? {
        let text = object.call_method1(intern!(py, "__format__"), ("f",))?;
        return Value::decimal(text.extract()?).map_or_else(foreign, Ok);
    } else if depth >= Value::MAX_DEPTH {
        return Err(crate::error::Error::Data(format!("a value is nested more than {depth} deep")).into());
    } else if let Some(members) = members(object)?.filter(|members| members.iter().all(|(name, _)| is_text(&name))) {
        let member = |(name, value): (Bound<PyAny>, Bound<PyAny>)| Ok((name.to_string(), inner(&value)?));
        Value::Struct(members.copy()?.iter().map(member).collect::<PyResult<_>>()?)
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        Value::List(object.try_iter()?.map(|item| inner(&item?)).collect::<PyResult<_>>()?)
    } else if object.is_instance_of::<PySet>() || object.is_instance_of::<PyFrozenSet>() {
        // Sorted, because a set's own order differs from run to run.
        let items = PyList::new(py, object.try_iter()?.collect::<PyResult<Vec<_>>>()?)?;
        return items.sort().map_or_else(|_| foreign(), |()| inner(&items));
    } else if object.is_instance(ENUM.import(py, "enum", "Enum")?)? {
        inner(&object.getattr(intern!(py, "value"))?)?
    } else if object.is_instance(UUID.import(py, "uuid", "UUID")?)? {
        Value::Text(object.to_string().into())
    } else if object.get_type().name()? == "NAType" {
        Value::Null
    } else if let Some(dtype) = object.getattr_opt(intern!(py, "dtype"))? {
        // NumPy's times would otherwise become bare numbers.
        let plain = match dtype.getattr_opt("kind")?.map(|kind| kind.to_string()).as_deref() {
            Some("M") => object.call_method1("astype", ("datetime64[us]",))?,
            Some("m") => object.call_method1("astype", ("timedelta64[us]",))?,
            Some(_) => object.clone(),
            None => return foreign(),
        };
        inner(&plain.call_method0(intern!(py, "tolist"))?)?
    } else if object.is_instance_of::<PyDict>() {
        Value::Foreign(format!("{} (its keys are not all text)", object.repr()?))
    } else {
        return foreign();
    })
}

fn is_text(object: &Bound<PyAny>) -> bool {
    object.is_instance_of::<PyString>()
}
