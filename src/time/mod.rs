//! Instants, durations and zones.
//!
//! An instant is an `i64` count of ticks since the epoch. A stream's [`TimeBase`] says how long a tick is.

use std::sync::Arc;

use arrow_array::types::{
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType, TimestampSecondType,
};
use arrow_array::{ArrayRef, Int64Array};
use arrow_buffer::ScalarBuffer;
use arrow_schema::{DataType, TimeUnit};

/// The watermark before any row.
pub const DAWN: i64 = i64::MIN;
/// The watermark at the end of input.
pub const END: i64 = i64::MAX;

/// The unit and zone of a stream's event time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeBase {
    pub unit: TimeUnit,
    pub zone: Option<Arc<str>>,
}

impl TimeBase {
    pub const MILLISECONDS: Self = Self { unit: TimeUnit::Millisecond, zone: None };

    pub fn nanos_per_tick(&self) -> i64 {
        match self.unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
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
