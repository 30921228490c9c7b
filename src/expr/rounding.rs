//! `ROUND`, `TRUNCATE`, `FLOOR` and `CEIL` of numbers.

use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Int64Array, cast::AsArray};
use arrow_schema::DataType::{Decimal128, Float64};

use super::value::{pairwise, shared};
use super::{Typed, decimal};
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    Nearest,
    TowardZero,
    Down,
    Up,
}

impl Rounding {
    /// The arguments are a number and, if given, how many places to keep.
    pub fn bind(self, mut arguments: Vec<Typed>) -> Result<Typed> {
        let value = arguments.remove(0).number()?;
        let places = match arguments.pop() {
            Some(places) => places.whole_number()?,
            None => Typed::constant(shared(Int64Array::from(vec![0]))?),
        };
        let kind = value.kind().clone();
        if kind.is_floating() {
            let rounded = Typed::apply(Float64, vec![value.to(&Float64)?, places], move |values| {
                shared(pairwise::<Float64Type, Int64Type, Float64Type>(values, |x, places| Ok(self.float(x, places)))?)
            });
            return rounded.to(&kind);
        }
        let (precision, scale) = decimal::digits(&kind);
        let kept = places.as_constant().map(|places| places.as_primitive::<Int64Type>().value(0));
        let result = match kept.filter(|&kept| kept < scale.into() && kind.is_decimal()) {
            Some(_) if matches!(self, Self::Down | Self::Up) => decimal::fitted(precision, 0),
            Some(kept) => decimal::fitted(precision - scale + 1, kept.max(0) as i32),
            None => kind,
        };
        let exact = Decimal128(38, scale as i8);
        let inferred = value.is_inferred();
        let rounded = Typed::apply(exact.clone(), vec![value.to(&exact)?, places], move |values| {
            let round = |number, places| self.exact(number, i64::from(scale).saturating_sub(places));
            shared(pairwise::<Decimal128Type, Int64Type, Decimal128Type>(values, round)?.with_data_type(exact.clone()))
        });
        Ok(rounded.to(&result)?.inferred_if(inferred))
    }

    fn float(self, value: f64, places: i64) -> f64 {
        match self {
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
            Self::Nearest => round_half_away(value, places),
            Self::TowardZero => round_from(1.0, value, places),
        }
    }

    /// Turns the last `dropped` digits of `value` to zeros.
    fn exact(self, value: i128, dropped: i64) -> Result<i128> {
        let Some(unit) = 10_i128.checked_pow(dropped.clamp(0, 39) as u32) else { return Ok(0) };
        let rest = value % unit;
        let steps = match self {
            Self::Nearest if rest.abs() >= unit - rest.abs() => rest.signum(),
            Self::Down => rest.signum().min(0),
            Self::Up => rest.signum().max(0),
            _ => 0,
        };
        (value - rest).checked_add(steps * unit).ok_or_else(|| Error::Data("the rounded number is too large".into()))
    }
}

/// Rounds the decimal number that `value` prints as, so 2.675 gives 2.68 although the float is a little less.
pub(super) fn round_half_away(value: f64, places: i64) -> f64 {
    round_from(0.5, value, places)
}

/// Goes away from zero once `value` is `threshold` of the way to the next multiple.
fn round_from(threshold: f64, value: f64, places: i64) -> f64 {
    let unit = 10_f64.powi(places.unsigned_abs().min(308) as i32);
    let lower = |steps: f64| if places < 0 { steps * unit } else { steps / unit };
    let steps = if places < 0 { value.abs() / unit } else { value.abs() * unit }.floor();
    if !(0.0..(1_u64 << 52) as f64).contains(&steps) {
        return value;
    }
    // Scaling may itself have rounded, in either direction.
    let reached = [steps + 1.0, steps].into_iter().find(|&next| value.abs() >= lower(next - 1.0 + threshold));
    lower(reached.unwrap_or(steps - 1.0)).copysign(value) + 0.0
}
