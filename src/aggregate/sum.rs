//! Counts and sums.
//!
//! Integers are added in more bits than any input can fill, so whether a sum overflows depends only on its total.

use std::sync::Arc;

use arrow_array::types::{Decimal128Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, Int64Array};
use arrow_buffer::i256;
use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, Field};
use serde::{Deserialize, Serialize};

use super::bound::{Recipe, any_null, presence};
use super::codec::plain;
use super::fold::Fold;
use super::number::{Number, Target, column_of, float_type, truncates, values};
use super::{Call, Input};
use crate::error::Result;

pub(super) fn count() -> Recipe {
    let prepare = Box::new(|arguments: &[ArrayRef]| Ok(presence(arguments[0].len(), any_null(arguments))));
    Recipe { prepare, factory: Arc::new(Count), result: DataType::Int64 }
}

pub(super) fn sum(call: &Call, argument: &Field) -> Result<Recipe> {
    let (number, kind) = (Number::of(call, argument)?, plain(argument.data_type()));
    let result = match number {
        Number::Float => float_type(call, argument),
        Number::Integer if truncates(call, argument) && kind.is_signed_integer() && kind != DataType::Int64 => {
            DataType::Int32
        }
        Number::Integer => DataType::Int64,
        Number::Wide { scale } if kind != DataType::UInt64 => DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale),
        Number::Wide { .. } | Number::Duration => kind,
    };
    let target = Target::new(call, &result);
    Ok(match number {
        Number::Float => Recipe::new(number.reader(), FloatSum(target), result),
        Number::Integer | Number::Duration => Recipe::new(number.reader(), IntegerSum(target), result),
        Number::Wide { .. } => Recipe::new(number.reader(), WideSum(target), result),
    })
}

struct Count;

impl Fold for Count {
    type State = i64;
    type Column<'a> = ();
    type Output = i64;

    const HAS_ROWS: Option<fn(&i64) -> bool> = Some(|count| *count > 0);

    fn column(_: &Input) {}

    fn add(count: &mut i64, (): (), _: usize, _: u64) {
        *count += 1;
    }

    fn merge(into: &mut i64, from: &i64) {
        *into += from;
    }

    fn output(&self, count: &i64) -> i64 {
        *count
    }

    fn finish(&self, counts: impl ExactSizeIterator<Item = i64>) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(Int64Array::from(counts.collect::<Vec<_>>()))])
    }
}

struct FloatSum(Target);

/// -0.0 while it holds no rows. That changes no sum that it is added to, and only other -0.0s add up to it.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct FloatTotal(f64);

impl Default for FloatTotal {
    fn default() -> Self {
        Self(-0.0)
    }
}

impl FloatTotal {
    #[inline]
    fn has_rows(&self) -> bool {
        self.0.to_bits() != Self::default().0.to_bits()
    }
}

impl Fold for FloatSum {
    type State = FloatTotal;
    type Column<'a> = &'a [f64];
    type Output = Option<f64>;

    const HAS_ROWS: Option<fn(&FloatTotal) -> bool> = Some(FloatTotal::has_rows);

    fn column(input: &Input) -> &[f64] {
        values::<Float64Type>(input)
    }

    fn add(total: &mut FloatTotal, column: &[f64], row: usize, _: u64) {
        // Adding 0.0 turns a row's own -0.0 into 0.0.
        total.0 += column[row] + 0.0;
    }

    fn merge(into: &mut FloatTotal, from: &FloatTotal) {
        into.0 += from.0;
    }

    fn output(&self, total: &FloatTotal) -> Option<f64> {
        total.has_rows().then_some(total.0)
    }

    fn finish(&self, sums: impl ExactSizeIterator<Item = Option<f64>>) -> Result<Vec<ArrayRef>> {
        self.0.write(column_of::<Float64Type>(sums))
    }
}

/// The state is twice the sum, plus one once it holds a row.
struct IntegerSum(Target);

impl Fold for IntegerSum {
    type State = i128;
    type Column<'a> = &'a [i64];
    type Output = Option<i128>;

    const HAS_ROWS: Option<fn(&i128) -> bool> = Some(|total| total & 1 == 1);

    fn column(input: &Input) -> &[i64] {
        values::<Int64Type>(input)
    }

    fn add(total: &mut i128, column: &[i64], row: usize, _: u64) {
        *total = (*total | 1) + 2 * i128::from(column[row]);
    }

    fn merge(into: &mut i128, from: &i128) {
        *into = (*into | (from & 1)).wrapping_add(from & !1);
    }

    fn output(&self, total: &i128) -> Option<i128> {
        (total & 1 == 1).then_some(total >> 1)
    }

    fn finish(&self, sums: impl ExactSizeIterator<Item = Option<i128>>) -> Result<Vec<ArrayRef>> {
        self.0.narrow::<Int64Type>(sums)
    }
}

/// The sum and count of `i128`s.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct WideTotal {
    low: u128,
    high: i64,
    pub count: u64,
}

impl WideTotal {
    pub fn of(value: i128) -> Self {
        Self { low: value.cast_unsigned(), high: -i64::from(value < 0), count: 1 }
    }

    pub fn add(&mut self, other: &Self) {
        let (low, carry) = self.low.overflowing_add(other.low);
        *self = Self { low, high: self.high + other.high + i64::from(carry), count: self.count + other.count };
    }

    pub fn sum(&self) -> Option<i256> {
        (self.count > 0).then(|| i256::from_parts(self.low, self.high.into()))
    }
}

/// Writes `results`, which are already in the scale of `target`.
pub fn write_wide(target: &Target, results: impl ExactSizeIterator<Item = Option<i256>>) -> Result<Vec<ArrayRef>> {
    let results = results.map(|result| result.map(|result| result.to_i128().unwrap_or(i128::MAX)));
    if target.kind == DataType::UInt64 {
        return target.narrow::<UInt64Type>(results);
    }
    let decimals = column_of::<Decimal128Type>(results).with_data_type(target.kind.clone());
    decimals.validate_decimal_precision(DECIMAL128_MAX_PRECISION).map_err(|_| target.overflow())?;
    target.write(decimals)
}

struct WideSum(Target);

impl Fold for WideSum {
    type State = WideTotal;
    type Column<'a> = &'a [i128];
    type Output = Option<i256>;

    fn column(input: &Input) -> &[i128] {
        values::<Decimal128Type>(input)
    }

    fn add(total: &mut WideTotal, column: &[i128], row: usize, _: u64) {
        total.add(&WideTotal::of(column[row]));
    }

    fn merge(into: &mut WideTotal, from: &WideTotal) {
        into.add(from);
    }

    fn output(&self, total: &WideTotal) -> Option<i256> {
        total.sum()
    }

    fn finish(&self, sums: impl ExactSizeIterator<Item = Option<i256>>) -> Result<Vec<ArrayRef>> {
        write_wide(&self.0, sums)
    }
}
