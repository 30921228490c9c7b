//! The least and greatest value, and the first and last to arrive.

use std::borrow::Borrow;
use std::marker::PhantomData;

use arrow_array::ArrayRef;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_schema::Field;
use serde::{Deserialize, Serialize};

use super::bound::Recipe;
use super::codec::{Bytes, Codec, Value, float_of_word, word_of_float};
use super::fold::Fold;
use super::number::{Number, Target, column_of, values};
use super::{Call, Function, Input};
use crate::error::Result;

pub(super) fn by_value(call: &Call, argument: &Field) -> Result<Recipe> {
    fn recipe<const MAX: bool>(call: &Call, codec: Codec) -> Recipe {
        let kind = codec.kind.clone();
        if kind.is_floating() {
            Recipe::new(Number::Float.reader(), FloatExtreme::<MAX>(Target::new(call, &kind)), kind)
        } else if codec.has_words() {
            Recipe::new(codec.encoder(), WordExtreme::<MAX>(codec), kind)
        } else {
            Recipe::new(codec.encoder(), BytesExtreme::<MAX>(codec), kind)
        }
    }
    let codec = Codec::new(call, argument)?;
    Ok(if call.function == Function::Max { recipe::<true>(call, codec) } else { recipe::<false>(call, codec) })
}

pub(super) fn by_arrival(call: &Call, argument: &Field) -> Result<Recipe> {
    fn recipe<const LAST: bool>(codec: Codec) -> Recipe {
        let (encode, kind) = (codec.encoder(), codec.kind.clone());
        match codec.has_words() {
            true => Recipe::new(encode, End::<i64, LAST>(codec, PhantomData), kind),
            false => Recipe::new(encode, End::<[u8], LAST>(codec, PhantomData), kind),
        }
    }
    let codec = Codec::new(call, argument)?;
    Ok(if call.function == Function::Last { recipe::<true>(codec) } else { recipe::<false>(codec) })
}

/// Whether `value` is strictly greater than `best`, or strictly less.
pub fn beats<const MAX: bool, T: Ord + ?Sized>(value: &T, best: &T) -> bool {
    if MAX { value > best } else { value < best }
}

/// The greatest word so far, or the least. It starts as the one that every other beats.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Best<const MAX: bool>(i64);

impl<const MAX: bool> Default for Best<MAX> {
    fn default() -> Self {
        Self(if MAX { i64::MIN } else { i64::MAX })
    }
}

impl<const MAX: bool> Best<MAX> {
    fn offer(&mut self, word: i64) {
        self.0 = if MAX { self.0.max(word) } else { self.0.min(word) };
    }
}

/// No float has the word that a [`Best`] starts as, so that one means no rows.
struct FloatExtreme<const MAX: bool>(Target);

impl<const MAX: bool> Fold for FloatExtreme<MAX> {
    type State = Best<MAX>;
    type Column<'a> = &'a [f64];
    type Output = Option<f64>;

    fn column(input: &Input) -> &[f64] {
        values::<Float64Type>(input)
    }

    fn add(best: &mut Best<MAX>, column: &[f64], row: usize, _: u64) {
        best.offer(word_of_float(column[row]));
    }

    fn merge(into: &mut Best<MAX>, from: &Best<MAX>) {
        into.offer(from.0);
    }

    fn output(&self, best: &Best<MAX>) -> Option<f64> {
        (*best != Best::default()).then(|| float_of_word(best.0))
    }

    fn finish(&self, results: impl ExactSizeIterator<Item = Option<f64>>) -> Result<Vec<ArrayRef>> {
        self.0.write(column_of::<Float64Type>(results))
    }
}

struct WordExtreme<const MAX: bool>(Codec);

impl<const MAX: bool> Fold for WordExtreme<MAX> {
    /// With whether it holds a row.
    type State = (Best<MAX>, bool);
    type Column<'a> = &'a [i64];
    type Output = Option<i64>;

    fn column(input: &Input) -> &[i64] {
        values::<Int64Type>(input)
    }

    fn add(state: &mut Self::State, column: &[i64], row: usize, _: u64) {
        Self::merge(state, &(Best(column[row]), true));
    }

    fn merge((best, seen): &mut Self::State, from: &Self::State) {
        best.offer(from.0.0);
        *seen |= from.1;
    }

    fn output(&self, (best, seen): &Self::State) -> Option<i64> {
        seen.then_some(best.0)
    }

    fn finish(&self, results: impl ExactSizeIterator<Item = Option<i64>>) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.0.decode::<i64>(results)?])
    }
}

struct BytesExtreme<const MAX: bool>(Codec);

impl<const MAX: bool> BytesExtreme<MAX> {
    fn offer(best: &mut Option<Bytes>, value: &[u8]) {
        if best.as_deref().is_none_or(|best| beats::<MAX, _>(value, best)) {
            *best = Some(value.keep());
        }
    }
}

impl<const MAX: bool> Fold for BytesExtreme<MAX> {
    type State = Option<Bytes>;
    type Column<'a> = &'a <[u8] as Value>::Column;
    type Output = Option<Bytes>;

    fn column(input: &Input) -> Self::Column<'_> {
        <[u8]>::column(input)
    }

    fn add(best: &mut Self::State, column: Self::Column<'_>, row: usize, _: u64) {
        Self::offer(best, column.value(row));
    }

    fn merge(into: &mut Self::State, from: &Self::State) {
        from.iter().for_each(|value| Self::offer(into, value));
    }

    fn output(&self, best: &Self::State) -> Self::Output {
        best.clone()
    }

    fn finish(&self, results: impl ExactSizeIterator<Item = Self::Output>) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.0.decode::<[u8]>(results)?])
    }
}

/// The last value to arrive, or the first.
struct End<V: ?Sized, const LAST: bool>(Codec, PhantomData<V>);

impl<V: Value + ?Sized, const LAST: bool> End<V, LAST> {
    fn offer(state: &mut Option<(u64, V::Kept)>, arrival: u64, value: &V) {
        match state {
            None => *state = Some((arrival, value.keep())),
            Some((held, kept)) if beats::<LAST, _>(&arrival, held) => {
                *held = arrival;
                *kept = value.keep();
            }
            Some(_) => {}
        }
    }
}

impl<V: Value + ?Sized, const LAST: bool> Fold for End<V, LAST> {
    type State = Option<(u64, V::Kept)>;
    type Column<'a> = &'a V::Column;
    type Output = Option<V::Kept>;

    fn column(input: &Input) -> &V::Column {
        V::column(input)
    }

    fn add(state: &mut Self::State, column: &V::Column, row: usize, arrival: u64) {
        Self::offer(state, arrival, V::at(column, row));
    }

    fn merge(into: &mut Self::State, from: &Self::State) {
        from.iter().for_each(|(arrival, value)| Self::offer(into, *arrival, value.borrow()));
    }

    fn output(&self, state: &Self::State) -> Self::Output {
        state.as_ref().map(|(_, value)| value.clone())
    }

    fn finish(&self, results: impl ExactSizeIterator<Item = Self::Output>) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.0.decode::<V>(results)?])
    }
}
