//! Variance and standard deviation.

use arrow_array::ArrayRef;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_buffer::i256;
use arrow_schema::Field;
use serde::{Deserialize, Serialize};

use super::bound::Recipe;
use super::codec::plain;
use super::fold::Fold;
use super::mean::fraction_type;
use super::number::{Number, Target, column_of, not_a_number, truncates, values};
use super::{Call, Function, Input};
use crate::error::Result;

pub(super) fn variance(call: &Call, argument: &Field, sample: bool) -> Result<Recipe> {
    let whole = match Number::of(call, argument)? {
        Number::Duration => return Err(not_a_number(call, argument)),
        Number::Integer => truncates(call, argument),
        Number::Float | Number::Wide { .. } => false,
    };
    let result = if whole { plain(argument.data_type()) } else { fraction_type(call, argument) };
    let root = matches!(call.function, Function::Std { .. });
    let spread = Spread { target: Target::new(call, &result), unfree: sample.into(), root };
    Ok(match whole {
        true => Recipe::new(Number::Integer.reader(), Truncated(spread), result),
        false => Recipe::new(Number::Float.reader(), spread, result),
    })
}

/// Welford's method, merged by Chan's formula. Both work on distances from the mean, so constant input gives exactly 0.
struct Spread {
    target: Target,
    /// Taken off the count before dividing by it.
    unfree: u8,
    root: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Moments {
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
}

impl Fold for Spread {
    type State = Moments;
    type Column<'a> = &'a [f64];
    type Output = Option<f64>;

    fn column(input: &Input) -> &[f64] {
        values::<Float64Type>(input)
    }

    fn add(state: &mut Moments, column: &[f64], row: usize, _: u64) {
        let distance = column[row] - state.mean;
        state.count += 1.0;
        state.mean += distance / state.count;
        state.squares += distance * (column[row] - state.mean);
    }

    fn merge(into: &mut Moments, from: &Moments) {
        if into.count == 0.0 {
            *into = *from;
        } else if from.count > 0.0 {
            let (count, distance) = (into.count + from.count, from.mean - into.mean);
            let step = distance * (from.count / count);
            let squares = into.squares + from.squares + distance * step * into.count;
            *into = Moments { count, mean: into.mean + step, squares };
        }
    }

    fn output(&self, state: &Moments) -> Option<f64> {
        let free = state.count - f64::from(self.unfree);
        let variance = (free > 0.0).then(|| state.squares / free)?;
        Some(if self.root { variance.sqrt() } else { variance })
    }

    fn finish(&self, results: impl ExactSizeIterator<Item = Option<f64>>) -> Result<Vec<ArrayRef>> {
        self.target.write(column_of::<Float64Type>(results))
    }
}

/// The exact result for integers, with its fraction cut off as in Flink's SQL.
struct Truncated(Spread);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Powers {
    sum: i128,
    /// The low bits of the sum of squares, whose high bits are `carried`.
    squares: u128,
    carried: u64,
    count: u64,
}

impl Fold for Truncated {
    type State = Powers;
    type Column<'a> = &'a [i64];
    type Output = Option<i128>;

    fn column(input: &Input) -> &[i64] {
        values::<Int64Type>(input)
    }

    fn add(state: &mut Powers, column: &[i64], row: usize, _: u64) {
        let sum = i128::from(column[row]);
        Self::merge(state, &Powers { sum, squares: sum.unsigned_abs().pow(2), carried: 0, count: 1 });
    }

    fn merge(into: &mut Powers, from: &Powers) {
        let (squares, carry) = into.squares.overflowing_add(from.squares);
        let carried = into.carried + from.carried + u64::from(carry);
        *into = Powers { sum: into.sum + from.sum, squares, carried, count: into.count + from.count };
    }

    fn output(&self, state: &Powers) -> Option<i128> {
        let free = state.count.checked_sub(self.0.unfree.into()).filter(|&free| free > 0)?;
        let [sum, count, free] = [state.sum, state.count.into(), free.into()].map(i256::from_i128);
        let variance = (i256::from_parts(state.squares, state.carried.into()) * count - sum * sum) / (count * free);
        let variance = variance.to_i128().unwrap_or(i128::MAX);
        Some(if self.0.root { variance.isqrt() } else { variance })
    }

    fn finish(&self, results: impl ExactSizeIterator<Item = Option<i128>>) -> Result<Vec<ArrayRef>> {
        self.0.target.narrow::<Int64Type>(results)
    }
}
