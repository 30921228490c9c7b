//! Exact arithmetic, with Flink's precisions and scales.

use arrow_array::types::Decimal128Type;
use arrow_buffer::i256;
use arrow_schema::DataType::{self, *};

use super::arithmetic::{Operator, division_by_zero};
use super::value::{pairwise, shared};
use super::{Typed, type_name};
use crate::error::{Error, Result};

const MAX_DIGITS: i32 = 38;

/// The precision and scale that hold every value of an exact type.
pub(super) fn digits(kind: &DataType) -> (i32, i32) {
    match kind {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            (i32::from(*p) - i32::from(*s).min(0), i32::from(*s).max(0))
        }
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        UInt64 => (20, 0),
        _ => (19, 0),
    }
}

/// A type with `whole` digits before the point. Past 38 digits in all, the scale gives way, down to 6.
pub(super) fn fitted(whole: i32, scale: i32) -> DataType {
    let scale = scale.min((MAX_DIGITS - whole).max(6));
    Decimal128((whole + scale).clamp(1, MAX_DIGITS) as u8, scale as i8)
}

pub(super) fn common(a: &DataType, b: &DataType) -> DataType {
    let ((p1, s1), (p2, s2)) = (digits(a), digits(b));
    fitted((p1 - s1).max(p2 - s2), s1.max(s2))
}

pub(super) fn arithmetic(operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    let (left_type, right_type) = (common(left.kind(), left.kind()), common(right.kind(), right.kind()));
    let ((p1, s1), (p2, s2)) = (digits(&left_type), digits(&right_type));
    let result = match operator {
        Operator::Add | Operator::Subtract => fitted((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        Operator::Multiply => fitted(p1 - s1 + p2 - s2 + 1, s1 + s2),
        Operator::Divide => fitted(p1 - s1 + s2, (s1 + p2 + 1).max(6)),
        Operator::Remainder => fitted((p1 - s1).min(p2 - s2), s1.max(s2)),
    };
    let (precision, scale) = digits(&result);
    // The operands are raised by powers of ten; the exact result is then lowered to the result's scale.
    let (raise_left, raise_right, lower) = match operator {
        Operator::Multiply => (0, 0, s1 + s2 - scale),
        Operator::Divide => ((scale + s2 - s1).max(0), (s1 - s2 - scale).max(0), 0),
        _ => (s1.max(s2) - s1, s1.max(s2) - s2, s1.max(s2) - scale),
    };
    let [raise_left, raise_right, lower, limit] = [raise_left, raise_right, lower, precision].map(power_of_ten);
    Ok(Typed::apply(result.clone(), vec![left.to(&left_type)?, right.to(&right_type)?], move |values| {
        let overflow = || Error::Data(format!("the result does not fit {}; CAST to DOUBLE", type_name(&result)));
        let results = pairwise::<Decimal128Type, Decimal128Type, Decimal128Type>(values, |a, b| {
            let a = i256::from_i128(a).checked_mul(raise_left).ok_or_else(overflow)?;
            let b = i256::from_i128(b).checked_mul(raise_right).ok_or_else(overflow)?;
            let exact = match operator {
                Operator::Divide | Operator::Remainder if b == i256::ZERO => return Err(division_by_zero()),
                Operator::Add => a.checked_add(b),
                Operator::Subtract => a.checked_sub(b),
                Operator::Multiply => a.checked_mul(b),
                Operator::Divide => Some(divide_rounding(a, b)),
                Operator::Remainder => a.checked_rem(b),
            };
            let rounded = exact.map(|exact| divide_rounding(exact, lower));
            rounded.filter(|value| value.wrapping_abs() < limit).and_then(i256::to_i128).ok_or_else(overflow)
        })?;
        shared(results.with_data_type(result.clone()))
    }))
}

fn power_of_ten(exponent: i32) -> i256 {
    i256::from_i128(10).checked_pow(exponent.unsigned_abs()).unwrap_or(i256::MAX)
}

/// Halves go away from zero.
fn divide_rounding(a: i256, b: i256) -> i256 {
    if b == i256::ONE {
        return a;
    }
    let (quotient, rest) = (a.wrapping_div(b), a.wrapping_rem(b).wrapping_abs());
    let step = if a.is_negative() == b.is_negative() { i256::ONE } else { i256::MINUS_ONE };
    if rest >= b.wrapping_abs().wrapping_sub(rest) { quotient.wrapping_add(step) } else { quotient }
}
