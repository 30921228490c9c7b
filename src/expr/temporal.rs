//! Functions of times and intervals. A unit, such as the `HOUR` of `EXTRACT`, comes as constant text.

use arrow_arith::temporal::{DatePart, date_part};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, IntervalYearMonthType};
use arrow_array::{ArrayRef, Int64Array, StringArray};
use arrow_cast::cast;
use arrow_schema::DataType::{self, *};
use arrow_schema::{IntervalUnit, TimeUnit};
use chrono::{DateTime, Datelike, Months, NaiveDateTime};

use super::arithmetic::Operator;
use super::date_format::date_format;
use super::types::unify;
use super::value::{pairwise, shared};
use super::{Typed, type_name};
use crate::bail;
use crate::error::{Error, Result};
use crate::time::{Span, TimeBase, Zone};
use crate::window::Alignment;

pub(super) fn is_interval(kind: &DataType) -> bool {
    matches!(kind, Duration(_) | Interval(IntervalUnit::YearMonth))
}

pub(super) fn constant_text(value: Typed) -> Result<String> {
    let text = value.text()?;
    match text.as_constant() {
        Some(constant) => Ok(constant.as_string_view().value(0).to_owned()),
        None => bail!(Plan, "{} must be constant text", text.field().name()),
    }
}

/// A time as its ticks, which are milliseconds or finer.
pub(super) fn ticks(time: Typed) -> Result<(Typed, TimeBase)> {
    let time = time.timestamp()?;
    let Timestamp(unit, zone) = time.kind().clone() else { return Err(time.misfit("be used as a time")) };
    let base = TimeBase { unit: unit.max(TimeUnit::Millisecond), zone };
    Ok((time.to(&base.data_type())?.to(&Int64)?, base))
}

/// What the clocks of `base` show at a tick.
pub(super) fn clock(base: &TimeBase) -> Result<impl Fn(i64) -> Result<NaiveDateTime> + use<>> {
    let (per_second, zone) = (base.ticks_per_second(), base.zone.as_deref().map_or(Ok(Zone::UTC), Zone::parse)?);
    Ok(move |tick: i64| {
        let (seconds, nanos) =
            (tick.div_euclid(per_second), tick.rem_euclid(per_second) * (1_000_000_000 / per_second));
        let shown = DateTime::from_timestamp(seconds.saturating_add(zone.offset_at(seconds).into()), nanos as u32);
        shown.map(|time| time.naive_utc()).ok_or_else(|| Error::Data("a time is too far from 1970".into()))
    })
}

fn map_ticks(ticks: Typed, change: impl Fn(i64) -> i64 + Send + Sync + 'static) -> Typed {
    Typed::apply(Int64, vec![ticks], move |values| {
        let ticks = values[0].array.as_primitive::<Int64Type>();
        shared(ticks.try_unary::<_, Int64Type, Error>(|tick| Ok(change(tick)))?)
    })
}

pub(super) fn arithmetic(operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    use Operator::{Add, Divide, Multiply, Subtract};
    let run =
        move |result, operands| Typed::apply(result, operands, move |values| operator.run(&values[0], &values[1]));
    let is_time = |kind: &DataType| matches!(kind, Timestamp(..) | Date32 | Date64);
    match (operator, left.kind().clone(), right.kind().clone()) {
        (Add, a, b) if is_interval(&a) && is_time(&b) => arithmetic(operator, right, left),
        (Multiply, a, b) if a.is_integer() && is_interval(&b) => arithmetic(operator, right, left),
        (Add | Subtract, time, Interval(IntervalUnit::YearMonth)) if is_time(&time) => {
            Ok(run(time.clone(), vec![left.to(&time)?, right]))
        }
        (Add | Subtract, time, Duration(unit)) if is_time(&time) => {
            let (unit, zone) = if let Timestamp(own, zone) = time { (unit.max(own), zone) } else { (unit, None) };
            let time = Timestamp(unit, zone);
            Ok(run(time.clone(), vec![left.to(&time)?, right.to(&Duration(unit))?]))
        }
        (Add | Subtract, a, b) if is_interval(&a) && is_interval(&b) => {
            let (common, operands) = unify(vec![left, right])?;
            Ok(run(common, operands))
        }
        (Subtract, a, b) if is_time(&a) && is_time(&b) => {
            let (base, operands) = common_ticks(vec![left, right])?;
            run(Int64, operands).to(&Duration(base.unit))
        }
        (Multiply | Divide, interval, number) if is_interval(&interval) && number.is_integer() => {
            let count = if matches!(interval, Duration(_)) { Int64 } else { Int32 };
            let reinterpret = |array: &ArrayRef| match array.as_primitive_opt::<IntervalYearMonthType>() {
                Some(months) => shared(months.reinterpret_cast::<Int32Type>()),
                None => Ok(cast(array, &Int64)?),
            };
            let length = Typed::apply(count.clone(), vec![left], move |values| reinterpret(&values[0].array));
            run(count.clone(), vec![length, right.to(&count)?]).to(&interval)
        }
        (_, a, b) => {
            let (a, b) = (type_name(&a), type_name(&b));
            bail!(Plan, "this operator does not take {a} and {b}; to move a time, add INTERVAL '1' HOUR or the like")
        }
    }
}

fn common_ticks(times: Vec<Typed>) -> Result<(TimeBase, Vec<Typed>)> {
    let (_, times) = unify(times.into_iter().map(Typed::timestamp).collect::<Result<_>>()?)?;
    let (times, mut bases): (Vec<_>, Vec<_>) = times.into_iter().map(ticks).collect::<Result<_>>()?;
    Ok((bases.remove(0), times))
}

pub(super) fn extract(unit: &str, time: Typed) -> Result<Typed> {
    let year = |change: fn(i64) -> i64| Ok(map_ticks(extract("YEAR", time.clone())?, change));
    let part = match unit {
        "EPOCH" => {
            let (ticks, base) = ticks(time)?;
            let per_second = base.ticks_per_second();
            return Ok(map_ticks(ticks, move |tick| tick.div_euclid(per_second)));
        }
        "MILLENNIUM" => return year(|year| (year + 999).div_euclid(1000)),
        "CENTURY" => return year(|year| (year + 99).div_euclid(100)),
        "DECADE" => return year(|year| year.div_euclid(10)),
        "YEAR" => DatePart::Year,
        "ISOYEAR" => DatePart::YearISO,
        "QUARTER" => DatePart::Quarter,
        "MONTH" => DatePart::Month,
        "WEEK" => DatePart::WeekISO,
        "DAY" => DatePart::Day,
        "DOW" | "DAYOFWEEK" => DatePart::DayOfWeekSunday1,
        "ISODOW" => DatePart::DayOfWeekMonday1,
        "DOY" | "DAYOFYEAR" => DatePart::DayOfYear,
        "HOUR" => DatePart::Hour,
        "MINUTE" => DatePart::Minute,
        "SECOND" => DatePart::Second,
        "MILLISECOND" => DatePart::Millisecond,
        "MICROSECOND" => DatePart::Microsecond,
        "NANOSECOND" => DatePart::Nanosecond,
        _ => bail!(Plan, "{unit} cannot be extracted; use YEAR, MONTH, DAY, DOW, HOUR, EPOCH or the like"),
    };
    let time = if matches!(time.kind(), Time32(_) | Time64(_)) { time } else { time.timestamp()? };
    Typed::apply(Int32, vec![time], move |values| Ok(date_part(&values[0].array, part)?)).to(&Int64)
}

/// `FLOOR(time TO unit)`, or `CEIL` if `up`. These are the bounds of a tumbling window, with weeks from Sunday.
pub(super) fn round(up: bool, mut arguments: Vec<Typed>) -> Result<Typed> {
    let (ticks, base) = ticks(arguments.remove(0))?;
    let size = Span::parse(&format!("1 {}", constant_text(arguments.remove(0))?))?;
    let offset = if size.is_weeks() { Span::parse("-1d")? } else { Span::ZERO };
    let grid = Alignment::Tumbling { size, offset }.bind(&base)?;
    let rounded = map_ticks(ticks, move |tick| {
        let window = grid.first_window(tick);
        if up && window.start < tick { window.end } else { window.start }
    });
    rounded.to(&base.data_type())
}

/// `TIMESTAMPDIFF(unit, from, to)`: how many whole units have passed.
pub(super) fn difference(mut arguments: Vec<Typed>) -> Result<Typed> {
    let unit = Span::parse(&format!("1 {}", constant_text(arguments.remove(0))?))?;
    let (base, times) = common_ticks(arguments)?;
    let (clock, tick) = (clock(&base)?, i128::from(base.nanos_per_tick()));
    let count = move |from: i64, to: i64| match (unit.as_nanos(), unit.as_months()) {
        (Some(nanos), _) => Ok(i64::try_from((i128::from(to) - i128::from(from)) * tick / nanos).unwrap_or(i64::MAX)),
        (_, months) if from <= to => Ok(months_between(clock(from)?, clock(to)?) / months.unwrap_or(1)),
        (_, months) => Ok(-months_between(clock(to)?, clock(from)?) / months.unwrap_or(1)),
    };
    let counts =
        Typed::apply(Int64, times, move |values| shared(pairwise::<Int64Type, Int64Type, Int64Type>(values, &count)?));
    if unit.as_nanos().is_some_and(|nanos| nanos < 1_000_000) { Ok(counts) } else { counts.to(&Int32) }
}

fn months_between(from: NaiveDateTime, to: NaiveDateTime) -> i64 {
    let months = ((to.year() - from.year()) * 12 + to.month() as i32 - from.month() as i32).max(0);
    i64::from(months) - i64::from(from.checked_add_months(Months::new(months as u32)).is_none_or(|then| then > to))
}

/// `TO_TIMESTAMP_LTZ(count, digits)`: the time that is `count` seconds (0 digits) or milliseconds (3) after the epoch.
pub(super) fn from_epoch(mut arguments: Vec<Typed>) -> Result<Typed> {
    let count = arguments.remove(0).number()?;
    let digits = arguments.pop().map(Typed::whole_number).transpose()?;
    let digits = digits.map_or(Some(3), |digits| Some(digits.as_constant()?.as_primitive::<Int64Type>().value(0)));
    let (factor, unit) = match digits {
        Some(0) => (1000, TimeUnit::Millisecond),
        Some(3) => (1, TimeUnit::Millisecond),
        Some(6) => (1, TimeUnit::Microsecond),
        Some(9) => (1, TimeUnit::Nanosecond),
        _ => bail!(Plan, "the precision of TO_TIMESTAMP_LTZ is 0, 3, 6 or 9"),
    };
    let factor = Typed::constant(shared(Int64Array::from(vec![factor]))?);
    Operator::Multiply.bind(vec![count, factor])?.to(&Int64)?.to(&Timestamp(unit, None))
}

/// `FROM_UNIXTIME(seconds, pattern)`: the time as text.
pub(super) fn from_unix_time(mut arguments: Vec<Typed>) -> Result<Typed> {
    let time = arguments.remove(0).number()?.to(&Int64)?;
    let time = from_epoch(vec![time, Typed::constant(shared(Int64Array::from(vec![0]))?)])?;
    let usual = Typed::constant(shared(StringArray::from(vec!["yyyy-MM-dd HH:mm:ss"]))?);
    date_format(vec![time, arguments.pop().unwrap_or(usual)])
}
