//! Means. Those of integers and decimals come from exact sums.

use arrow_array::ArrayRef;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_buffer::i256;
use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, Field};
use serde::{Deserialize, Serialize};

use super::bound::Recipe;
use super::codec::plain;
use super::fold::Fold;
use super::number::{Number, Target, column_of, float_type, truncates, values};
use super::sum::{WideTotal, write_wide};
use super::{Call, Input};
use crate::error::Result;

/// The fewest decimal places that Flink gives a mean or variance of decimals.
const SQL_SCALE: i8 = 6;

/// The type of a mean or variance that keeps its fraction.
pub(super) fn fraction_type(call: &Call, argument: &Field) -> DataType {
    match Number::of(call, argument) {
        Ok(Number::Wide { scale }) if call.sql_types && !plain(argument.data_type()).is_integer() => {
            DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale.max(SQL_SCALE))
        }
        _ => float_type(call, argument),
    }
}

pub(super) fn mean(call: &Call, argument: &Field) -> Result<Recipe> {
    let kind = plain(argument.data_type());
    let number = if let DataType::Timestamp(..) = kind { Number::Duration } else { Number::of(call, argument)? };
    let result = match number {
        Number::Duration => kind,
        _ if truncates(call, argument) => kind,
        _ => fraction_type(call, argument),
    };
    let target = Target::new(call, &result);
    Ok(match number {
        Number::Float => Recipe::new(number.reader(), FloatMean(target), result),
        Number::Integer | Number::Duration => Recipe::new(number.reader(), IntegerMean(target), result),
        Number::Wide { scale } => Recipe::new(number.reader(), WideMean { target, scale }, result),
    })
}

struct FloatMean(Target);

impl Fold for FloatMean {
    /// The sum and the count. As two floats, one vector instruction updates both.
    type State = [f64; 2];
    type Column<'a> = &'a [f64];
    type Output = Option<f64>;

    fn column(input: &Input) -> &[f64] {
        values::<Float64Type>(input)
    }

    fn add(state: &mut [f64; 2], column: &[f64], row: usize, _: u64) {
        Self::merge(state, &[column[row], 1.0]);
    }

    fn merge(into: &mut [f64; 2], from: &[f64; 2]) {
        *into = [into[0] + from[0], into[1] + from[1]];
    }

    fn output(&self, &[sum, count]: &[f64; 2]) -> Option<f64> {
        (count > 0.0).then(|| sum / count)
    }

    fn finish(&self, means: impl ExactSizeIterator<Item = Option<f64>>) -> Result<Vec<ArrayRef>> {
        self.0.write(column_of::<Float64Type>(means))
    }
}

struct IntegerMean(Target);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[repr(C, packed(8))]
struct IntegerTotal {
    sum: i128,
    count: i64,
}

impl IntegerTotal {
    fn mean(self) -> f64 {
        // Converting 128 bits is a slow library call, and few sums need it.
        #[cold]
        fn wide(sum: i128) -> f64 {
            sum as f64
        }
        i64::try_from(self.sum).map_or_else(|_| wide(self.sum), |sum| sum as f64) / self.count as f64
    }
}

impl Fold for IntegerMean {
    type State = IntegerTotal;
    type Column<'a> = &'a [i64];
    type Output = Option<IntegerTotal>;

    fn column(input: &Input) -> &[i64] {
        values::<Int64Type>(input)
    }

    fn add(total: &mut IntegerTotal, column: &[i64], row: usize, _: u64) {
        Self::merge(total, &IntegerTotal { sum: column[row].into(), count: 1 });
    }

    fn merge(into: &mut IntegerTotal, from: &IntegerTotal) {
        *into = IntegerTotal { sum: into.sum + from.sum, count: into.count + from.count };
    }

    fn output(&self, total: &IntegerTotal) -> Option<IntegerTotal> {
        (total.count > 0).then_some(*total)
    }

    fn finish(&self, totals: impl ExactSizeIterator<Item = Option<IntegerTotal>>) -> Result<Vec<ArrayRef>> {
        match self.0.kind {
            DataType::Float64 => self.0.write(column_of::<Float64Type>(totals.map(|total| Some(total?.mean())))),
            _ => self.0.narrow::<Int64Type>(totals.map(|total| total.map(|total| total.sum / i128::from(total.count)))),
        }
    }
}

struct WideMean {
    target: Target,
    scale: i8,
}

impl WideMean {
    fn as_float(&self, sum: i256, count: u64) -> f64 {
        let (low, high) = sum.to_parts();
        let sum = sum.to_i128().map_or_else(|| high as f64 * 2f64.powi(128) + low as f64, |sum| sum as f64);
        sum / (count as f64 * 10f64.powi(self.scale.into()))
    }

    /// Truncated for an integer result, and otherwise rounded half away from zero.
    fn exactly(&self, sum: i256, count: u64) -> i256 {
        let count = i256::from_i128(count.into());
        let DataType::Decimal128(_, scale) = self.target.kind else { return sum / count };
        let (two, places) = (i256::from_i128(2), scale.abs_diff(self.scale).into());
        let doubled = i256::from_i128(10).checked_pow(places).and_then(|shift| (sum * two).checked_mul(shift));
        doubled.map_or(i256::MAX, |doubled| (doubled / count + sum.signum()) / two)
    }
}

impl Fold for WideMean {
    type State = WideTotal;
    type Column<'a> = &'a [i128];
    type Output = WideTotal;

    fn column(input: &Input) -> &[i128] {
        values::<Decimal128Type>(input)
    }

    fn add(total: &mut WideTotal, column: &[i128], row: usize, _: u64) {
        total.add(&WideTotal::of(column[row]));
    }

    fn merge(into: &mut WideTotal, from: &WideTotal) {
        into.add(from);
    }

    fn output(&self, total: &WideTotal) -> WideTotal {
        *total
    }

    fn finish(&self, totals: impl ExactSizeIterator<Item = WideTotal>) -> Result<Vec<ArrayRef>> {
        if self.target.kind == DataType::Float64 {
            let means = totals.map(|total| Some(self.as_float(total.sum()?, total.count)));
            return self.target.write(column_of::<Float64Type>(means));
        }
        write_wide(&self.target, totals.map(|total| Some(self.exactly(total.sum()?, total.count))))
    }
}
