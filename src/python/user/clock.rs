//! Times and windows as a user's function sees them.

use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDateTime};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDateTime, PyType, PyTzInfo};

use crate::bail;
use crate::error::Result;
use crate::io::cell::Value;
use crate::python::values::{datetime, instant, tzinfo};
use crate::time::TimeBase;
use crate::window::Window;

/// Converts between ticks and `datetime`s, in the zone of the stream's event time.
pub struct Clock {
    base: TimeBase,
    range: RangeInclusive<i64>,
    zone: Option<Py<PyTzInfo>>,
}

impl Clock {
    pub fn new(py: Python, base: TimeBase) -> PyResult<Self> {
        let zone = base.zone.as_deref().map(|zone| tzinfo(py, zone)).transpose()?;
        Ok(Self { range: base.range(), base, zone: zone.map(Bound::unbind) })
    }

    /// `ticks`, rounded down to a microsecond. The start and end of time are `datetime.min` and `datetime.max`.
    pub fn moment<'py>(&self, py: Python<'py>, ticks: i64) -> PyResult<Bound<'py, PyAny>> {
        let (second, zone) = (self.base.ticks_per_second(), self.zone.as_ref().map(|zone| zone.bind(py)));
        let nanos = ticks.rem_euclid(second) * self.base.nanos_per_tick();
        match DateTime::from_timestamp(ticks.div_euclid(second), nanos as u32) {
            Some(time) if self.range.contains(&ticks) => datetime(py, time, zone),
            _ => {
                let end = py.get_type::<PyDateTime>().getattr(if ticks < 0 { "min" } else { "max" })?;
                datetime(py, end.extract::<NaiveDateTime>()?.and_utc(), zone.and(Some(&*PyTzInfo::utc(py)?)))
            }
        }
    }

    /// The first tick at or after `time`.
    pub fn ticks(&self, time: &Bound<PyAny>) -> Result<i64> {
        let read = time.cast::<PyDateTime>().ok().map(instant).transpose()?;
        let Some(Value::Instant { seconds, nanos, zone, .. }) = read else {
            bail!(Plan, "a timer takes a datetime, such as window.max_timestamp, got {time:?}");
        };
        if zone.is_none() && self.zone.is_some() {
            bail!(Plan, "the timer {time} has no time zone, but the stream's times do; give it a tzinfo");
        }
        let part = u64::from(nanos).div_ceil(self.base.nanos_per_tick().unsigned_abs());
        Ok(seconds.saturating_mul(self.base.ticks_per_second()).saturating_add_unsigned(part))
    }

    /// An `ebbtide.Window`.
    pub fn window<'py>(&self, py: Python<'py>, window: Window) -> PyResult<Bound<'py, PyAny>> {
        static WINDOW: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let bound = |ticks| (window != Window::GLOBAL).then(|| self.moment(py, ticks)).transpose();
        let fields = (bound(window.start)?, bound(window.end)?, self.moment(py, window.last_tick())?);
        WINDOW.import(py, "ebbtide._functions", "Window")?.call1(fields)
    }
}

/// The object last made for a value, which is mostly asked for again.
pub struct Latest<T>(Option<(T, Py<PyAny>)>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Copy + PartialEq> Latest<T> {
    pub fn get<'py>(
        &mut self,
        py: Python<'py>,
        value: T,
        make: impl FnOnce(Python<'py>, T) -> PyResult<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match &self.0 {
            Some((known, object)) if *known == value => Ok(object.bind(py).clone()),
            _ => Ok(self.0.insert((value, make(py, value)?.unbind())).1.bind(py).clone()),
        }
    }
}
