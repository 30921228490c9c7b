//! Constants and type names.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, IntervalYearMonthType};
use arrow_array::*;
use arrow_schema::{DataType, IntervalUnit, Schema, TimeUnit};
use sqlparser::ast::{self, DateTimeField, ExactNumberInfo, TimezoneInfo};

use crate::bail;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::flow::batch_of;
use crate::time::{Span, TimeBase};

pub(super) fn literal(value: impl Array + 'static) -> Expr {
    Expr::Literal(Arc::new(value))
}

pub(super) fn text_literal(text: &str) -> Expr {
    literal(StringArray::from(vec![text]))
}

pub(super) fn truth(value: bool) -> Expr {
    literal(BooleanArray::from(vec![value]))
}

pub(super) fn big_integer(value: i64) -> Expr {
    literal(Int64Array::from(vec![value]))
}

/// A number with a point is a decimal if `exact`, as in Flink, and otherwise a float.
pub(super) fn number(digits: &str, exact: bool) -> Result<Expr> {
    if let Ok(whole) = digits.parse::<i64>() {
        return Ok(i32::try_from(whole).map_or(big_integer(whole), |small| literal(Int32Array::from(vec![small]))));
    }
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let precision = (whole.trim_start_matches(['-', '0']).len().max(1) + fraction.len()).min(39) as u8;
    match (format!("{whole}{fraction}").parse::<i128>(), digits.parse::<f64>()) {
        (Ok(unscaled), _) if (exact || fraction.is_empty()) && precision <= 38 => Ok(literal(
            Decimal128Array::from(vec![unscaled]).with_precision_and_scale(precision, fraction.len() as i8)?,
        )),
        (_, Ok(float)) => Ok(literal(Float64Array::from(vec![float]))),
        _ => bail!(Plan, "{digits} is not a number"),
    }
}

/// A unit's name in the singular, such as `SECOND`.
pub(super) fn unit_name(unit: &impl ToString) -> String {
    unit.to_string().to_uppercase().trim_end_matches('S').to_owned()
}

/// `INTERVAL 'value' first TO last`. As in Flink, a week is any seven days.
pub(super) fn interval(value: &str, first: Option<&DateTimeField>, last: Option<&DateTimeField>) -> Result<Expr> {
    const UNITS: [&str; 6] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
    let Some(first) = first.map(unit_name) else { return span_literal(Span::parse(value)?) };
    let index = |unit: &str| UNITS.iter().position(|known| *known == unit);
    let units = match (index(&first), last.map(|last| index(&unit_name(last)))) {
        (_, None) => &[first.as_str()][..],
        (Some(from), Some(Some(to))) if from < to => &UNITS[from..=to],
        _ => bail!(Plan, "an interval goes from a longer unit to a shorter one, as in MINUTE TO SECOND"),
    };
    let value = value.trim();
    let (sign, digits) = value.split_at(usize::from(value.starts_with(['-', '+'])));
    let counts: Vec<_> = digits.split([' ', ':', '-']).collect();
    if counts.len() != units.len() || counts.iter().any(|count| count.parse::<f64>().is_err()) {
        bail!(Plan, "'{value}' is not an interval of {}: it needs a number for each unit", units.join(", "));
    }
    let terms: String = counts.iter().zip(units).map(|(count, unit)| format!("{count} {unit} ")).collect();
    span_literal(Span::parse(&format!("{sign}{terms}"))?)
}

pub(super) fn span_literal(span: Span) -> Result<Expr> {
    span_value(span).map(Expr::Literal)
}

/// An interval as an array of one value.
pub fn span_value(span: Span) -> Result<ArrayRef> {
    let too_long = |_| Error::Plan(format!("an interval of {span} is too long"));
    Ok(match span.as_nanos() {
        Some(nanos) if nanos % 1_000_000 == 0 => {
            Arc::new(DurationMillisecondArray::from(vec![i64::try_from(nanos / 1_000_000).map_err(too_long)?]))
        }
        Some(nanos) => Arc::new(DurationNanosecondArray::from(vec![i64::try_from(nanos).map_err(too_long)?])),
        None => {
            let months = i32::try_from(span.as_months().unwrap_or_default()).map_err(too_long)?;
            Arc::new(IntervalYearMonthArray::from(vec![months]))
        }
    })
}

/// The value of an expression that reads no column and is not null.
pub(super) fn constant(expr: &Expr) -> Result<Option<ArrayRef>> {
    if expr.reads(|_| true) {
        return Ok(None);
    }
    let value = expr.bind(&Schema::empty())?.eval(&batch_of(Schema::empty().into(), Vec::new(), 1)?);
    let value = value.map_err(|error| Error::Plan(error.to_string()))?;
    Ok((value.logical_null_count() == 0).then_some(value))
}

fn as_i64(value: &ArrayRef) -> Option<i64> {
    arrow_cast::cast(value, &DataType::Int64).ok()?.as_primitive::<Int64Type>().iter().next()?
}

pub(super) fn constant_integer(expr: &Expr) -> Result<Option<i64>> {
    Ok(constant(expr)?.filter(|value| value.data_type().is_integer()).as_ref().and_then(as_i64))
}

pub(super) fn constant_text(expr: &Expr) -> Result<Option<String>> {
    let text = constant(expr)?.filter(|value| value.data_type().is_string());
    Ok(text.map(|text| arrow_cast::display::array_value_to_string(&text, 0)).transpose()?)
}

pub(super) fn constant_span(expr: &Expr) -> Result<Span> {
    match constant(expr)?.as_ref().map(|value| (value, value.data_type())) {
        Some((value, &DataType::Duration(unit))) => {
            let tick = i128::from(TimeBase { unit, zone: None }.nanos_per_tick());
            Ok(Span::from_nanos(i128::from(as_i64(value).unwrap_or_default()) * tick))
        }
        Some((value, DataType::Interval(IntervalUnit::YearMonth))) => {
            Ok(Span::months(value.as_primitive::<IntervalYearMonthType>().value(0).into()))
        }
        _ => bail!(Plan, "{expr} is not a constant interval; write one as INTERVAL '10' SECOND"),
    }
}

/// The unit that holds so many digits of a second.
pub(super) fn time_unit(digits: u64) -> TimeUnit {
    match digits {
        0 => TimeUnit::Second,
        1..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    }
}

pub(super) fn data_type(written: &ast::DataType) -> Result<DataType> {
    use ast::DataType::*;
    Ok(match written {
        Boolean => DataType::Boolean,
        TinyInt(None) => DataType::Int8,
        SmallInt(None) => DataType::Int16,
        Int(None) | Integer(None) => DataType::Int32,
        BigInt(None) => DataType::Int64,
        Float(ExactNumberInfo::None) | Real => DataType::Float32,
        Double(ExactNumberInfo::None) | DoublePrecision => DataType::Float64,
        Decimal(digits) | Dec(digits) | Numeric(digits) => match *digits {
            ExactNumberInfo::None => DataType::Decimal128(10, 0),
            ExactNumberInfo::Precision(precision @ 1..=38) => DataType::Decimal128(precision as u8, 0),
            ExactNumberInfo::PrecisionAndScale(precision @ 1..=38, scale)
                if (0..=precision as i64).contains(&scale) =>
            {
                DataType::Decimal128(precision as u8, scale as i8)
            }
            _ => bail!(Plan, "a decimal has 1 to 38 digits, and no more than that after the point"),
        },
        String(None) | Varchar(_) | Char(_) => DataType::Utf8,
        Date => DataType::Date32,
        Time(digits, TimezoneInfo::None) => match time_unit(digits.unwrap_or(0)) {
            unit @ (TimeUnit::Second | TimeUnit::Millisecond) => DataType::Time32(unit),
            unit => DataType::Time64(unit),
        },
        Timestamp(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            DataType::Timestamp(time_unit(digits.unwrap_or(6)), None)
        }
        Custom(name, digits)
            if name.to_string().eq_ignore_ascii_case("TIMESTAMP_LTZ")
                && digits.len() <= 1
                && let Ok(digits) = digits.first().map_or(Ok(6), |digits| digits.to_string().parse()) =>
        {
            DataType::Timestamp(time_unit(digits), None)
        }
        _ => bail!(
            Plan,
            "there is no type {written}; use BOOLEAN, INT, BIGINT, DOUBLE, DECIMAL(p, s), STRING, DATE or TIMESTAMP(3)"
        ),
    })
}
