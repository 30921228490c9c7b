//! Reading `datetime` objects.

use std::borrow::Cow;

use arrow_schema::TimeUnit;
use chrono::{DateTime, NaiveDate, NaiveDateTime, TimeDelta};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDateAccess, PyDateTime, PyTimeAccess};

use crate::io::cell::Value;

/// Reads instances of exactly `datetime` straight from memory, where this interpreter lays them out as expected.
#[derive(Clone, Copy)]
pub struct Peek {
    datetime: *mut pyo3::ffi::PyTypeObject,
}

/// Where CPython keeps a `datetime`'s fields: after the object's header and its cached hash.
const FIELDS_AT: usize = size_of::<pyo3::ffi::PyObject>() + size_of::<isize>();
/// A flag for a zone, two bytes of year, five of month to second, and three of microsecond.
type Fields = [u8; 11];

impl Peek {
    pub fn new(py: Python) -> PyResult<Option<Self>> {
        static AGREES: PyOnceLock<bool> = PyOnceLock::new();
        let datetime = py.get_type::<PyDateTime>();
        let peek = Self { datetime: datetime.as_type_ptr() };
        let agrees = AGREES.get_or_try_init(py, || {
            let size: usize = datetime.getattr("__basicsize__")?.extract()?;
            // A naive instance is allocated without the last word, its zone.
            if size < FIELDS_AT + size_of::<Fields>() + size_of::<usize>() {
                return Ok(false);
            }
            let naive = PyDateTime::new(py, 2031, 11, 23, 17, 41, 59, 654_321, None)?;
            let aware = naive.call_method1("astimezone", (pyo3::types::PyTzInfo::utc(py)?,))?;
            PyResult::Ok(peek.read(&naive)? == Some(instant(&naive)?) && peek.fields(&aware).is_some_and(|it| it.0))
        })?;
        Ok(agrees.then_some(peek))
    }

    /// The value of `object`, if it is exactly a `datetime`.
    #[inline]
    pub fn read(self, object: &Bound<PyAny>) -> PyResult<Option<Value<'static>>> {
        let unit = TimeUnit::Microsecond;
        match self.fields(object) {
            Some((false, seconds, nanos)) => Ok(Some(Value::Instant { seconds, nanos, unit, zone: None })),
            Some((true, seconds, nanos)) => located(object, seconds, nanos, unit).map(Some),
            None => Ok(None),
        }
    }

    /// Whether it has a zone, and its local seconds and nanoseconds. The stable ABI offers only seven attribute look-ups.
    #[inline(always)]
    pub fn fields(self, object: &Bound<PyAny>) -> Option<(bool, i64, u32)> {
        if object.get_type_ptr() != self.datetime {
            return None;
        }
        #[expect(unsafe_code, reason = "it halves the time to read a list of dicts")]
        // SAFETY: `object` is a live, immutable `datetime`, and `new` checked that those reach past `Fields`.
        let fields = unsafe { object.as_ptr().cast::<u8>().add(FIELDS_AT).cast::<Fields>().read() };
        let [zoned, high, low, month, day, hour, minute, second, a, b, c] = fields;
        let date = NaiveDate::from_ymd_opt(u16::from_be_bytes([high, low]).into(), month.into(), day.into())?;
        let clock = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
        let nanos = u32::from_be_bytes([0, a, b, c]).checked_mul(1000)?;
        let seconds = i64::from(date.to_epoch_days()) * 86_400 + clock;
        Some((zoned != 0, seconds, nanos))
    }
}

/// The value of any `datetime`, pandas' `Timestamp` and `NaT` included.
pub fn instant(object: &Bound<PyDateTime>) -> PyResult<Value<'static>> {
    let py = object.py();
    let (mut extra, mut unit) = (0, TimeUnit::Microsecond);
    if !object.is_exact_instance_of::<PyDateTime>() {
        if object.ne(object)? {
            return Ok(Value::Null);
        }
        extra = object.getattr_opt(intern!(py, "nanosecond"))?.map_or(Ok(0), |nanos| nanos.extract::<u32>())?;
        unit = if extra > 0 { TimeUnit::Nanosecond } else { unit };
    }
    let date = NaiveDate::from_ymd_opt(object.get_year(), object.get_month().into(), object.get_day().into());
    let (hour, minute, second) = (object.get_hour().into(), object.get_minute().into(), object.get_second().into());
    let local: Option<NaiveDateTime> =
        date.and_then(|date| date.and_hms_nano_opt(hour, minute, second, object.get_microsecond() * 1000 + extra));
    let Some(local) = local else { return Ok(Value::Foreign(object.repr()?.to_string())) };
    located(object, local.and_utc().timestamp(), local.and_utc().timestamp_subsec_nanos(), unit)
}

/// The instant of a `datetime` whose own clock shows `seconds` and `nanos`.
fn located(object: &Bound<PyAny>, seconds: i64, nanos: u32, unit: TimeUnit) -> PyResult<Value<'static>> {
    let py = object.py();
    let zone = object.getattr(intern!(py, "tzinfo"))?;
    if zone.is(pyo3::types::PyTzInfo::utc(py)?) {
        return Ok(Value::Instant { seconds, nanos, unit, zone: Some("UTC".into()) });
    }
    let offset: Option<TimeDelta> = object.call_method0(intern!(py, "utcoffset"))?.extract()?;
    let zone = offset.map(|_| zone_name(&zone)).transpose()?;
    let utc = DateTime::from_timestamp(seconds, nanos).unwrap_or_default() - offset.unwrap_or_default();
    Ok(Value::Instant { seconds: utc.timestamp(), nanos: utc.timestamp_subsec_nanos(), unit, zone })
}

/// The name that zoneinfo or pytz has for a zone. An offset alone says nothing of other instants, so it gives UTC.
fn zone_name(zone: &Bound<PyAny>) -> PyResult<Cow<'static, str>> {
    for attribute in [intern!(zone.py(), "key"), intern!(zone.py(), "zone")] {
        if let Some(Ok(name)) = zone.getattr_opt(attribute)?.map(|name| name.extract::<String>()) {
            return Ok(name.into());
        }
    }
    Ok("UTC".into())
}
