//! Exact quantiles, from all of a group's values.

use std::mem;

use arrow_array::ArrayRef;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_schema::{DataType, Field};

use super::bound::Recipe;
use super::codec::{float_of_word, plain, word_of_float};
use super::fold::Fold;
use super::number::{Number, Target, column_of, values};
use super::{Call, Input};
use crate::bail;
use crate::error::Result;

pub(super) fn quantile(call: &Call, argument: &Field, share: f64) -> Result<Recipe> {
    if !(0.0..=1.0).contains(&share) {
        bail!(Plan, "a quantile must be between 0 and 1, got {share}; the 95th percentile is 0.95");
    }
    let number = Number::of(call, argument)?;
    let result = if let Number::Duration = number { plain(argument.data_type()) } else { DataType::Float64 };
    let (read, as_float) = (number.reader(), Number::Float.reader());
    let fold = Quantile { target: Target::new(call, &result), share };
    Ok(Recipe::new(move |values| as_float(&read(values)?), fold, result))
}

struct Quantile {
    target: Target,
    share: f64,
}

impl Fold for Quantile {
    /// The values as words, which compare faster than floats and give NaN a place.
    type State = Vec<i64>;
    type Column<'a> = &'a [f64];
    type Output = Option<f64>;

    const COMPACT: bool = false;

    fn column(input: &Input) -> &[f64] {
        values::<Float64Type>(input)
    }

    fn add(words: &mut Vec<i64>, column: &[f64], row: usize, _: u64) {
        words.push(word_of_float(column[row]));
    }

    fn merge(into: &mut Vec<i64>, from: &Vec<i64>) {
        into.extend_from_slice(from);
    }

    fn merge_owned(into: &mut Vec<i64>, mut from: Vec<i64>) {
        if from.len() > into.len() {
            mem::swap(into, &mut from);
        }
        into.append(&mut from);
    }

    fn output(&self, words: &Vec<i64>) -> Option<f64> {
        let rank = words.len().checked_sub(1)? as f64 * self.share;
        let mut words = words.clone();
        let (_, below, rest) = words.select_nth_unstable(rank as usize);
        let (below, weight) = (float_of_word(*below), rank.fract());
        Some(match rest.iter().min().map(|&above| float_of_word(above)) {
            Some(above) if weight > 0.0 && (above - below).is_finite() => below + (above - below) * weight,
            Some(above) if weight > 0.0 => below * (1.0 - weight) + above * weight,
            _ => below,
        })
    }

    fn finish(&self, results: impl ExactSizeIterator<Item = Option<f64>>) -> Result<Vec<ArrayRef>> {
        match self.target.kind {
            DataType::Float64 => self.target.write(column_of::<Float64Type>(results)),
            _ => self.target.write(column_of::<Int64Type>(results.map(|units| Some(units?.round() as i64)))),
        }
    }
}
