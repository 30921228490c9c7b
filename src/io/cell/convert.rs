//! A value in another type, where nothing is lost.

use arrow_schema::DataType;

use super::{Fit, Value};

/// The largest whole number up to which a float holds every one.
pub(super) const FLOAT_EXACT: u64 = 1 << 53;

pub(super) fn float(value: &Value, fit: Fit) -> Option<f64> {
    match *value {
        Value::Int(whole) if fit > Fit::Exact || whole.unsigned_abs() <= FLOAT_EXACT => Some(whole as f64),
        Value::Decimal(..) if fit > Fit::Exact => value.to_string().parse().ok(),
        _ => None,
    }
}

/// The digits of `value` at `scale`, if none is lost.
pub(super) fn digits(value: &Value, scale: i8, fit: Fit) -> Option<i128> {
    let (digits, own) = match *value {
        Value::Int(whole) => (whole.into(), 0),
        Value::Decimal(digits, own) if own <= scale || fit == Fit::Declared => (digits, own),
        Value::Float(float) if fit == Fit::Declared => return digits(&Value::decimal(&float.to_string())?, scale, fit),
        _ => return None,
    };
    let factor = 10_i128.checked_pow(scale.abs_diff(own).into())?;
    if own <= scale { digits.checked_mul(factor) } else { (digits % factor == 0).then(|| digits / factor) }
}

/// `value` in ticks of `tick` nanoseconds, if a column of `data_type` holds it exactly.
#[inline]
pub(super) fn ticks(value: &Value, data_type: &DataType, tick: i64) -> Option<i64> {
    let micros = |micros: i64| (micros.div_euclid(1_000_000), micros.rem_euclid(1_000_000) as u32 * 1000);
    let (seconds, nanos) = match (value, data_type) {
        (Value::Instant { seconds, nanos, zone, .. }, DataType::Timestamp(_, own))
            if zone.is_some() == own.is_some() =>
        {
            (*seconds, *nanos)
        }
        (Value::Date(days), DataType::Date32 | DataType::Date64) => return Some((*days).into()),
        (Value::Date(days), DataType::Timestamp(_, None)) => (i64::from(*days) * 86_400, 0),
        (Value::Clock(time), DataType::Time64(_)) | (Value::Span(time), DataType::Duration(_)) => micros(*time),
        _ => return None,
    };
    // Each divisor is a constant, which is several times faster.
    let (per_second, part, lost) = match tick {
        1 => (1_000_000_000, nanos, 0),
        1_000 => (1_000_000, nanos / 1_000, nanos % 1_000),
        1_000_000 => (1_000, nanos / 1_000_000, nanos % 1_000_000),
        _ => (1, 0, nanos),
    };
    seconds.checked_mul(per_second)?.checked_add(part.into()).filter(|_| lost == 0)
}
