//! Turns a column into event times.

use std::borrow::Cow;
use std::cell::Cell;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, Int64Array};
use arrow_buffer::ScalarBuffer;
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};

use super::format::TimeFormat;
use super::{Ambiguous, ParsedTime, Showing, TimeBase, Zone, nanos_per, parse_time};
use crate::bail;
use crate::error::Result;

/// The time of each row, and the rows that have none, ascending, with the reason. Their times mean nothing.
pub type Times = (ScalarBuffer<i64>, Vec<(u32, String)>);

type Reason = Cow<'static, str>;

const MISSING: &str = "the event time is missing; fill it in, or filter such rows out before with_event_time";
const OUT_OF_RANGE: &str = "the time is too far from 1970 for a timestamp; check unit=";
const TOO_FINE: &str = "the time is finer than a microsecond; pass unit=\"ns\" to keep every digit";
const BELOW_NANOS: &str = "the time is finer than a nanosecond; round it first";
const NEEDS_UNIT: &str = "a number needs unit=\"s\", \"ms\", \"us\" or \"ns\", or else format= if it spells a date";
const NEEDS_INPUT_TZ: &str = "the time has no offset, so tz= needs input_tz= to say where it was recorded";
const REPEATED: &str = "the clocks went back, so this local time came twice; pass ambiguous=\"earlier\" or \"later\"";
const SKIPPED: &str = "the clocks went forward past this local time; pass ambiguous=\"earlier\" or \"later\"";

/// A [`TimeReading`](super::TimeReading) bound to a column.
#[derive(Clone, Debug)]
pub struct TimeReader {
    pub(super) base: TimeBase,
    /// What numbers count.
    pub(super) unit: Option<TimeUnit>,
    pub(super) format: Option<TimeFormat>,
    pub(super) input_zone: Option<Zone>,
    pub(super) ambiguous: Ambiguous,
}

impl TimeReader {
    pub fn base(&self) -> &TimeBase {
        &self.base
    }

    /// A column that already counts ticks, and has no nulls, is handed back without being looked at.
    pub fn read(&self, column: &ArrayRef) -> Result<Times> {
        let clock = LocalClock::new(self);
        Ok(match column.data_type() {
            DataType::Dictionary(_, values) => self.read(&cast(column, values)?)?,
            DataType::Null => each(column.len(), |_| Err(MISSING.into())),
            DataType::Timestamp(unit, None) if self.input_zone.is_some_and(|zone| zone != Zone::UTC) => {
                let scale = self.base.ticks_per(*unit);
                each_value(column, &counts(column)?, |count| clock.instant(scaled(count, scale)?, false))
            }
            DataType::Timestamp(unit, _) => self.read_counts(column, *unit)?,
            DataType::Date32 | DataType::Date64 => {
                let unit = if column.data_type() == &DataType::Date32 { 86_400_000 } else { 1 };
                let scale = unit * self.base.ticks_per(TimeUnit::Millisecond);
                each_value(column, &counts(column)?, |count| clock.instant(scaled(count, scale)?, true))
            }
            DataType::Utf8 => each_value(column, column.as_string::<i32>(), |text| self.read_text(text, &clock)),
            DataType::LargeUtf8 => each_value(column, column.as_string::<i64>(), |text| self.read_text(text, &clock)),
            DataType::Utf8View => each_value(column, column.as_string_view(), |text| self.read_text(text, &clock)),
            whole if whole.is_integer() && self.format.is_some() => self.read(&cast(column, &DataType::Utf8)?)?,
            _ => self.read_numbers(column)?,
        })
    }

    fn read_numbers(&self, column: &ArrayRef) -> Result<Times> {
        use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
        Ok(match (column.data_type(), self.unit) {
            (whole, Some(unit)) if whole.is_integer() => self.read_counts(column, unit)?,
            (float, Some(unit)) if float.is_floating() => {
                let (floats, scale) = (cast(column, &DataType::Float64)?, self.base.ticks_per(unit));
                each_value(column, floats.as_primitive::<Float64Type>(), |count| rounded(count, scale))
            }
            (
                Decimal32(_, places) | Decimal64(_, places) | Decimal128(_, places) | Decimal256(_, places),
                Some(unit),
            ) => {
                let decimals = cast(column, &Decimal128(38, *places))?;
                each_value(column, decimals.as_primitive::<Decimal128Type>(), |digits| {
                    self.read_decimal(digits, (*places).into(), unit)
                })
            }
            (other, _) => bail!(Data, "cannot read {other} as an event time; numbers need unit="),
        })
    }

    fn read_counts(&self, column: &ArrayRef, unit: TimeUnit) -> Result<Times> {
        let (counts, scale) = (counts(column)?, self.base.ticks_per(unit));
        if scale == 1 && counts.null_count() == 0 {
            return Ok((counts.values().clone(), Vec::new()));
        }
        Ok(each_value(column, &counts, |count| scaled(count, scale)))
    }

    /// `digits` with `places` of them after the point, as a count of `unit`.
    fn read_decimal(&self, digits: i128, places: i32, unit: TimeUnit) -> Result<i64, Reason> {
        let shift = self.base.ticks_per(unit).ilog10() as i32 - places;
        let power = 10i128.checked_pow(shift.unsigned_abs()).ok_or(OUT_OF_RANGE)?;
        if shift < 0 && digits % power != 0 {
            return Err(if self.base.unit == TimeUnit::Nanosecond { BELOW_NANOS } else { TOO_FINE }.into());
        }
        let ticks = if shift < 0 { Some(digits / power) } else { digits.checked_mul(power) };
        Ok(ticks.and_then(|ticks| ticks.try_into().ok()).ok_or(OUT_OF_RANGE)?)
    }

    fn read_text(&self, text: &str, clock: &LocalClock) -> Result<i64, Reason> {
        let parsed = match &self.format {
            Some(format) => format.parse(text).map_err(Reason::from),
            None => parse_time(text.as_bytes()).map_err(Reason::from),
        };
        match parsed {
            Ok(time) => self.place(time, clock),
            Err(_) if text.trim().is_empty() => Err(MISSING.into()),
            Err(why) if self.format.is_some() => Err(why),
            Err(why) => self.read_spelt_number(text.trim()).unwrap_or(Err(why)),
        }
    }

    /// `None` if `text` is not a number.
    fn read_spelt_number(&self, text: &str) -> Option<Result<i64, Reason>> {
        let (whole, float) = (text.parse::<i128>(), text.parse::<f64>().ok()?);
        Some(match (self.unit, whole) {
            (None, _) => Err(NEEDS_UNIT.into()),
            (Some(unit), Ok(whole)) => self.read_decimal(whole, 0, unit),
            (Some(unit), Err(_)) => rounded(float, self.base.ticks_per(unit)),
        })
    }

    fn place(&self, time: ParsedTime, clock: &LocalClock) -> Result<i64, Reason> {
        let Some(ticks) = time.ticks(self.base.unit) else {
            let exact = i64::from(time.nanos) % nanos_per(self.base.unit) == 0;
            return Err(if exact { OUT_OF_RANGE } else { TOO_FINE }.into());
        };
        match (time.offset, self.input_zone, &self.base.zone) {
            (Some(_), ..) => Ok(ticks),
            (None, None, Some(_)) => Err(NEEDS_INPUT_TZ.into()),
            (None, ..) => clock.instant(ticks, time.date_only),
        }
    }
}

/// Finds the instants of local times.
struct LocalClock {
    zone: Zone,
    ambiguous: Ambiguous,
    ticks_per_second: i64,
    /// The start and end of the last local day seen, and its offset unless the clocks changed about then. All in ticks.
    day: Cell<(i64, i64, Option<i64>)>,
}

impl LocalClock {
    fn new(reader: &TimeReader) -> Self {
        let (zone, ticks_per_second) = (reader.input_zone.unwrap_or(Zone::UTC), reader.base.ticks_per_second());
        let day = match zone {
            Zone::Fixed(offset) => (i64::MIN, i64::MAX, Some(i64::from(offset) * ticks_per_second)),
            Zone::Named(_) => (0, 0, None),
        };
        Self { zone, ambiguous: reader.ambiguous, ticks_per_second, day: Cell::new(day) }
    }

    /// A date stands for the start of its day, which exists even where midnight does not.
    #[inline]
    fn instant(&self, local: i64, is_date: bool) -> Result<i64, Reason> {
        let offset = match self.day.get() {
            (start, end, Some(offset)) if (start..end).contains(&local) => offset,
            _ => self.look_up(local.div_euclid(self.ticks_per_second), is_date)? * self.ticks_per_second,
        };
        Ok(local.checked_sub(offset).ok_or(OUT_OF_RANGE)?)
    }

    fn look_up(&self, local: i64, is_date: bool) -> Result<i64, &'static str> {
        let (midnight, ticks) =
            (local - local.rem_euclid(86_400), |time: i64| time.saturating_mul(self.ticks_per_second));
        let steady = self.zone.steady_offset(midnight, midnight + 86_400).map(i64::from);
        self.day.set((ticks(midnight), ticks(midnight + 86_400), steady.map(ticks)));
        if let Some(offset) = steady {
            return Ok(offset);
        }
        if is_date {
            return Ok(local - self.zone.first_reaching(local));
        }
        match (self.zone.showing(local), self.ambiguous) {
            (Showing::Once(offset), _) => Ok(offset.into()),
            (Showing::Twice { .. }, Ambiguous::Raise) => Err(REPEATED),
            (Showing::Never { .. }, Ambiguous::Raise) => Err(SKIPPED),
            // The larger offset gives the earlier instant.
            (Showing::Twice { before, after } | Showing::Never { before, after }, choice) => {
                Ok(if choice == Ambiguous::Earlier { before.max(after) } else { before.min(after) }.into())
            }
        }
    }
}

/// The column's integers, without a copy if they are 64 bits wide. One that does not fit becomes null.
fn counts(column: &ArrayRef) -> Result<Int64Array> {
    // A timestamp's ticks are at hand, and to cast them costs more than the rest of a small chunk's reading.
    Ok(match column.data_type() {
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            column.as_primitive::<TimestampMillisecondType>().reinterpret_cast()
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            column.as_primitive::<TimestampMicrosecondType>().reinterpret_cast()
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            column.as_primitive::<TimestampNanosecondType>().reinterpret_cast()
        }
        _ => cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().clone(),
    })
}

#[inline]
fn scaled(count: i64, scale: i64) -> Result<i64, Reason> {
    Ok(count.checked_mul(scale).ok_or(OUT_OF_RANGE)?)
}

/// The nearest tick. The whole part is scaled as an integer, which keeps every digit that the float has.
#[inline]
fn rounded(count: f64, scale: i64) -> Result<i64, Reason> {
    if count.is_nan() {
        return Err(MISSING.into());
    }
    let whole = count as i64;
    let ticks = scaled(whole, scale)?.checked_add(((count - whole as f64) * scale as f64).round() as i64);
    Ok(ticks.filter(|_| count.abs() < i64::MAX as f64).ok_or(OUT_OF_RANGE)?)
}

/// Converts `values`, which were cast from `column`: one that only the cast made null was too large.
fn each_value<A: arrow_array::ArrayAccessor>(
    column: &ArrayRef,
    values: A,
    convert: impl Fn(A::Item) -> Result<i64, Reason>,
) -> Times {
    let nulls = values.nulls();
    each(values.len(), |row| match nulls {
        Some(nulls) if nulls.is_null(row) => Err(if column.is_null(row) { MISSING } else { OUT_OF_RANGE }.into()),
        _ => convert(values.value(row)),
    })
}

fn each(rows: usize, time_of: impl Fn(usize) -> Result<i64, Reason>) -> Times {
    let mut bad = Vec::new();
    let times = (0..rows).map(|row| {
        time_of(row).unwrap_or_else(|reason| {
            bad.push((row as u32, reason.into_owned()));
            0
        })
    });
    (times.collect::<Vec<_>>().into(), bad)
}
