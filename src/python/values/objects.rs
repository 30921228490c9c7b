//! Arrow values as Python objects.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Fields, TimeUnit};
use chrono::{DateTime, Datelike, NaiveTime, TimeDelta, Timelike};
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDateTime, PyDict, PyList, PyString, PyTuple, PyTzInfo};
use pyo3::{IntoPyObjectExt, intern};

use crate::bail;
use crate::error::{Error, Result};
use crate::time::Zone;

type Objects<'py> = Vec<Bound<'py, PyAny>>;

/// Each row of `batch` as a dict.
pub fn to_rows<'py>(py: Python<'py>, batch: &RecordBatch) -> Result<Vec<Bound<'py, PyDict>>> {
    dicts(py, batch.schema_ref().fields(), batch.columns(), batch.num_rows())
}

fn dicts<'py>(py: Python<'py>, fields: &Fields, arrays: &[ArrayRef], rows: usize) -> Result<Vec<Bound<'py, PyDict>>> {
    let names: Vec<_> = fields.iter().map(|field| PyString::intern(py, field.name())).collect();
    let mut columns = arrays.iter().map(|array| Ok(to_values(py, array)?.into_iter())).collect::<Result<Vec<_>>>()?;
    // Copying a dict that has the keys is faster than growing a new one.
    let blank = PyDict::new(py);
    names.iter().try_for_each(|name| blank.set_item(name, py.None()))?;
    let row = |_| {
        let row = blank.copy()?;
        names.iter().zip(&mut columns).try_for_each(|(name, values)| row.set_item(name, values.next()))?;
        Ok(row)
    };
    (0..rows).map(row).collect()
}

/// Each value of `array`. Python's times stop at microseconds, so nanoseconds are rounded down.
pub fn to_values<'py>(py: Python<'py>, array: &dyn Array) -> Result<Objects<'py>> {
    use DataType::*;
    let through = |data_type: &DataType| to_values(py, &cast(array, data_type)?);
    match array.data_type() {
        Null => Ok(vec![py.None().into_bound(py); array.len()]),
        Boolean => all(py, array.as_boolean()),
        Int64 => all(py, array.as_primitive::<Int64Type>()),
        UInt64 => all(py, array.as_primitive::<UInt64Type>()),
        Float64 => all(py, array.as_primitive::<Float64Type>()),
        Utf8 => all(py, array.as_string::<i32>()),
        LargeUtf8 => all(py, array.as_string::<i64>()),
        Utf8View => all(py, array.as_string_view()),
        LargeBinary => all(py, array.as_binary::<i64>().iter().map(|bytes| bytes.map(|it| PyBytes::new(py, it)))),
        Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 => through(&Int64),
        Float16 | Float32 => through(&Float64),
        Binary | BinaryView | FixedSizeBinary(_) => through(&LargeBinary),
        Dictionary(_, values) => through(values),
        RunEndEncoded(_, values) => through(values.data_type()),
        List(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => through(&LargeList(item.clone())),
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
            let decimal = py.import(intern!(py, "decimal"))?.getattr(intern!(py, "Decimal"))?;
            let texts = ArrayFormatter::try_new(array, &FormatOptions::default())?;
            each(py, array, |row| Ok(decimal.call1((texts.value(row).to_string(),))?))
        }
        Timestamp(unit, zone) => {
            let zone = zone.as_deref().map(|zone| tzinfo(py, zone)).transpose()?;
            moments(py, array, *unit, |since| {
                datetime(py, calendar(since)?, zone.as_ref()).map_err(|error| {
                    if error.is_instance_of::<PyOverflowError>(py) { out_of_range() } else { error.into() }
                })
            })
        }
        Date32 => through(&Date64),
        Date64 => moments(py, array, TimeUnit::Millisecond, |since| {
            Ok(calendar(since)?.date_naive().into_bound_py_any(py)?)
        }),
        Time32(_) => through(&Time64(TimeUnit::Microsecond)),
        Time64(unit) => moments(py, array, *unit, |since| Ok((NaiveTime::MIN + since).into_bound_py_any(py)?)),
        Duration(unit) => moments(py, array, *unit, |span| span.into_bound_py_any(py).map_err(|_| too_long())),
        LargeList(_) => {
            let lists = array.as_list::<i64>();
            let (offsets, first) = (lists.value_offsets(), lists.value_offsets()[0]);
            let items = to_values(py, &lists.values().slice(first as usize, (offsets[array.len()] - first) as usize))?;
            let place = |row: usize| (offsets[row] - first) as usize;
            each(py, array, |row| Ok(PyList::new(py, &items[place(row)..place(row + 1)])?.into_any()))
        }
        Struct(fields)
            if !fields.is_empty() && fields.iter().zip(0..).all(|(it, place)| *it.name() == part_name(place)) =>
        {
            let parts =
                array.as_struct().columns().iter().map(|part| to_values(py, part)).collect::<Result<Vec<_>>>()?;
            each(py, array, |row| Ok(PyTuple::new(py, parts.iter().map(|part| &part[row]))?.into_any()))
        }
        Struct(fields) => {
            let rows = dicts(py, fields, array.as_struct().columns(), array.len())?;
            each(py, array, |row| Ok(rows[row].clone().into_any()))
        }
        Map(..) => each(py, array, |row| {
            let (entries, map) = (array.as_map().value(row), PyDict::new(py));
            let mut pairs = to_values(py, entries.column(0))?.into_iter().zip(to_values(py, entries.column(1))?);
            pairs.try_for_each(|(key, value)| map.set_item(key, value))?;
            Ok(map.into_any())
        }),
        other => bail!(Data, "Python has no value for the type {other}; use to_arrow() or batches()"),
    }
}

/// Arrow has no tuples, so a struct whose fields have these names stands for one.
pub fn part_name(place: usize) -> String {
    format!("_{place}")
}

fn all<'py>(py: Python<'py>, values: impl IntoIterator<Item: IntoPyObject<'py>>) -> Result<Objects<'py>> {
    values.into_iter().map(|value| Ok(value.into_bound_py_any(py)?)).collect()
}

/// Calls `make` for the rows that are not null.
fn each<'py>(
    py: Python<'py>,
    array: &dyn Array,
    mut make: impl FnMut(usize) -> Result<Bound<'py, PyAny>>,
) -> Result<Objects<'py>> {
    (0..array.len()).map(|row| if array.is_null(row) { Ok(py.None().into_bound(py)) } else { make(row) }).collect()
}

/// Makes an object for each count of `unit`. Window bounds repeat, so equal neighbours share one.
fn moments<'py>(
    py: Python<'py>,
    array: &dyn Array,
    unit: TimeUnit,
    make: impl Fn(TimeDelta) -> Result<Bound<'py, PyAny>>,
) -> Result<Objects<'py>> {
    let ticks = cast(array, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>().values();
    let mut last: Option<(i64, Bound<PyAny>)> = None;
    each(py, array, |row| match &last {
        Some((known, object)) if *known == ticks[row] => Ok(object.clone()),
        _ => {
            let span = match unit {
                TimeUnit::Second => TimeDelta::try_seconds(ticks[row]),
                TimeUnit::Millisecond => TimeDelta::try_milliseconds(ticks[row]),
                TimeUnit::Microsecond => Some(TimeDelta::microseconds(ticks[row])),
                TimeUnit::Nanosecond => Some(TimeDelta::microseconds(ticks[row].div_euclid(1000))),
            };
            Ok(last.insert((ticks[row], make(span.ok_or_else(out_of_range)?)?)).1.clone())
        }
    })
}

fn calendar(since_epoch: TimeDelta) -> Result<DateTime<chrono::Utc>> {
    let time = DateTime::UNIX_EPOCH.checked_add_signed(since_epoch);
    time.filter(|time| (1..=9999).contains(&time.year())).ok_or_else(out_of_range)
}

fn out_of_range() -> Error {
    let message = "a time is outside the years 1 to 9999 that Python's datetime holds; check unit=, or use to_arrow()";
    Error::Data(message.into())
}

fn too_long() -> Error {
    Error::Data("a duration is over the 999,999,999 days that Python's timedelta holds; use to_arrow()".into())
}

/// The `datetime` of `time` in `zone`, or naive. Its year must be from 1 to 9999.
pub fn datetime<'py>(
    py: Python<'py>,
    time: DateTime<chrono::Utc>,
    zone: Option<&Bound<'py, PyTzInfo>>,
) -> PyResult<Bound<'py, PyAny>> {
    // The constructor also takes the form in which a `datetime` is pickled, and reads that faster than seven numbers.
    let time = time.naive_utc();
    let ([high, low], [_, a, b, c]) = ((time.year() as u16).to_be_bytes(), (time.nanosecond() / 1000).to_be_bytes());
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u8);
    let state = PyBytes::new(py, &[high, low, month, day, hour, minute, second, a, b, c]);
    let made = py.get_type::<PyDateTime>().call1((state, zone))?;
    match zone {
        Some(zone) if !zone.is(PyTzInfo::utc(py)?) => zone.call_method1(intern!(py, "fromutc"), (made,)),
        _ => Ok(made),
    }
}

pub fn tzinfo<'py>(py: Python<'py>, zone: &str) -> PyResult<Bound<'py, PyTzInfo>> {
    match Zone::parse(zone) {
        _ if zone == "UTC" => Ok(PyTzInfo::utc(py)?.to_owned()),
        Ok(Zone::Fixed(seconds)) if zone.starts_with(['+', '-']) => {
            PyTzInfo::fixed_offset(py, TimeDelta::seconds(seconds.into()))
        }
        _ => PyTzInfo::timezone(py, zone),
    }
}
