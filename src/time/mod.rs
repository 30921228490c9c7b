//! Instants, durations and zones.
//!
//! An instant is an `i64` count of ticks since the epoch. A stream's [`TimeBase`] says how long a tick is.

mod format;
mod parse;
mod reader;
mod reading;
mod span;
#[cfg(test)]
mod tests;
mod zone;

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::types::{
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType, TimestampSecondType,
};
use arrow_array::{ArrayRef, Int64Array};
use arrow_buffer::ScalarBuffer;
use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, FixedOffset};

pub use format::TimeFormat;
pub use parse::{ParsedTime, parse_time};
pub use reader::{TimeReader, Times};
pub use reading::{Ambiguous, TimeReading, parse_unit, unit_name};
pub use span::{Span, humane};
pub use zone::{Showing, Zone};

use crate::error::Result;

/// The watermark before any row.
pub const DAWN: i64 = i64::MIN;
/// The watermark at the end of input.
pub const END: i64 = i64::MAX;

/// The real time, in nanoseconds since the epoch.
pub fn wall_clock() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

pub const fn nanos_per(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The least and the greatest of `times`, or [`END`] and [`DAWN`] if there are none.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
pub fn extremes(times: &[i64]) -> (i64, i64) {
    times.iter().fold((END, DAWN), |(least, most), &time| (least.min(time), most.max(time)))
}

/// The unit and zone of a stream's event time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeBase {
    pub unit: TimeUnit,
    pub zone: Option<Arc<str>>,
}

impl TimeBase {
    pub const MILLISECONDS: Self = Self { unit: TimeUnit::Millisecond, zone: None };

    pub fn nanos_per_tick(&self) -> i64 {
        nanos_per(self.unit)
    }

    pub fn ticks_per_second(&self) -> i64 {
        self.ticks_per(TimeUnit::Second)
    }

    /// How many ticks make one `unit`, which is no finer than a tick.
    fn ticks_per(&self, unit: TimeUnit) -> i64 {
        nanos_per(unit) / self.nanos_per_tick()
    }

    /// The rules of the local clock. Times without a zone are counted as UTC.
    pub fn clock(&self) -> Result<Zone> {
        self.zone.as_deref().map_or(Ok(Zone::UTC), Zone::parse)
    }

    /// The event times allowed: those that Python's `datetime` can show in any zone, short of the limits of `i64`.
    pub fn range(&self) -> RangeInclusive<i64> {
        const YEAR_1: i64 = -62_135_596_800;
        const YEAR_10000: i64 = 253_402_300_800;
        let (second, margin) = (self.ticks_per_second(), 2 * 86_400 * self.ticks_per_second());
        YEAR_1.saturating_mul(second) + margin..=YEAR_10000.saturating_mul(second) - margin
    }

    /// An instant for a message, such as `2024-03-31 03:00:00+02:00`.
    pub fn show(&self, ticks: i64) -> String {
        let second = self.ticks_per_second();
        let (seconds, nanos) = (ticks.div_euclid(second), ticks.rem_euclid(second) * self.nanos_per_tick());
        let offset = self.clock().ok().and_then(|zone| FixedOffset::east_opt(zone.offset_at(seconds)));
        match (ticks, DateTime::from_timestamp(seconds, nanos as u32).zip(offset)) {
            (DAWN, _) => "the start of time".to_owned(),
            (END, _) => "the end of time".to_owned(),
            (_, Some((time, _))) if self.zone.is_none() => time.naive_utc().to_string(),
            (_, Some((time, offset))) => time.with_timezone(&offset).format("%F %T%.f%:z").to_string(),
            (_, None) => format!("{ticks} {} from 1970", unit_name(self.unit)),
        }
    }

    pub fn data_type(&self) -> DataType {
        DataType::Timestamp(self.unit, self.zone.clone())
    }

    /// A timestamp column over `ticks`, without a copy.
    pub fn array(&self, ticks: impl Into<ScalarBuffer<i64>>) -> ArrayRef {
        let (ticks, zone) = (Int64Array::new(ticks.into(), None), self.zone.clone());
        match self.unit {
            TimeUnit::Second => Arc::new(ticks.reinterpret_cast::<TimestampSecondType>().with_timezone_opt(zone)),
            TimeUnit::Millisecond => {
                Arc::new(ticks.reinterpret_cast::<TimestampMillisecondType>().with_timezone_opt(zone))
            }
            TimeUnit::Microsecond => {
                Arc::new(ticks.reinterpret_cast::<TimestampMicrosecondType>().with_timezone_opt(zone))
            }
            TimeUnit::Nanosecond => {
                Arc::new(ticks.reinterpret_cast::<TimestampNanosecondType>().with_timezone_opt(zone))
            }
        }
    }
}
