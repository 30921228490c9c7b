//! Aggregates that take each value once.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Int64Array, LargeListArray};
use arrow_schema::{DataType, Field};
use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashSet};

use super::bound::Recipe;
use super::codec::{Codec, RowCodec, Value, plain};
use super::fold::Fold;
use super::list::Lists;
use super::number::convert;
use super::{Call, Input, Rows, Slot};
use crate::error::Result;

pub(super) fn count(call: &Call, arguments: &[Field]) -> Result<Recipe> {
    let [argument] = arguments else {
        let codec = RowCodec::new(call, arguments)?;
        let prepare = move |columns: &[ArrayRef]| {
            codec.encode_complete(&columns.iter().map(with_one_zero).collect::<Result<Vec<_>>>()?)
        };
        let factory = Arc::new(Count::<[u8]>(PhantomData));
        return Ok(Recipe { prepare: Box::new(prepare), factory, result: DataType::Int64 });
    };
    let codec = Codec::new(call, argument)?;
    Ok(match codec.has_words() {
        true => Recipe::new(encoder(codec), Count::<i64>(PhantomData), DataType::Int64),
        false => Recipe::new(encoder(codec), Count::<[u8]>(PhantomData), DataType::Int64),
    })
}

/// Any other function: keeps the set of values, and runs the function over it whenever a result is read.
pub(super) fn before(call: &Call, argument: &Field) -> Result<Recipe> {
    let codec = Codec::new(call, argument)?;
    let inner = Recipe::choose(&Call { distinct: false, ..call.clone() }, std::slice::from_ref(argument))?;
    let result = inner.result.clone();
    let summary = move |lists: LargeListArray| {
        let groups: Vec<Slot> = (0..).take(lists.len()).collect();
        let lengths = lists.offsets().lengths();
        let slots: Vec<_> =
            lengths.zip(&groups).flat_map(|(length, &slot)| std::iter::repeat_n(slot, length)).collect();
        let input = Input { arguments: vec![(inner.prepare)(std::slice::from_ref(lists.values()))?], first_arrival: 0 };
        let mut accumulators = inner.factory.clone().create();
        accumulators.grow(groups.len());
        accumulators.add(&input, Rows::Range(0..slots.len()), &slots)?;
        Ok(accumulators.read(&groups)?.swap_remove(0))
    };
    let lists = Lists { codec: codec.clone(), summary: Box::new(summary) };
    Ok(match codec.has_words() {
        true => Recipe::new(encoder(codec), Set::<i64>(lists, PhantomData), result),
        false => Recipe::new(encoder(codec), Set::<[u8]>(lists, PhantomData), result),
    })
}

fn encoder(codec: Codec) -> impl Fn(&ArrayRef) -> Result<ArrayRef> {
    move |values| codec.encode(&with_one_zero(values)?)
}

/// `values` with -0.0 as 0.0, since the two are equal.
fn with_one_zero(values: &ArrayRef) -> Result<ArrayRef> {
    if !plain(values.data_type()).is_floating() {
        return Ok(values.clone());
    }
    let floats = convert(values, &DataType::Float64)?;
    Ok(Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(|float| float + 0.0)))
}

struct Count<V: ?Sized>(PhantomData<V>);

impl<V: Value + ?Sized> Count<V> {
    fn insert(set: &mut HashSet<V::Kept, RandomState>, value: &V) {
        // A set that is not huge skips every other size, since to grow costs more than to fill.
        if set.len() == set.capacity() && (1..1 << 16).contains(&set.len()) {
            set.reserve(3 * set.len());
        }
        set.get_or_insert_with(value, V::keep);
    }
}

impl<V: Value + ?Sized> Fold for Count<V> {
    type State = HashSet<V::Kept, RandomState>;
    type Column<'a> = &'a V::Column;
    type Output = i64;

    const COMPACT: bool = false;

    fn column(input: &Input) -> &V::Column {
        V::column(input)
    }

    fn add(set: &mut Self::State, column: &V::Column, row: usize, _: u64) {
        Self::insert(set, V::at(column, row));
    }

    fn merge(into: &mut Self::State, from: &Self::State) {
        if into.is_empty() {
            return into.clone_from(from);
        }
        into.reserve(from.len().saturating_sub(into.len()));
        from.iter().for_each(|value| Self::insert(into, value.borrow()));
    }

    fn merge_owned(into: &mut Self::State, mut from: Self::State) {
        if from.len() > into.len() {
            mem::swap(into, &mut from);
        }
        into.extend(from);
    }

    fn output(&self, set: &Self::State) -> i64 {
        set.len() as i64
    }

    fn finish(&self, counts: impl ExactSizeIterator<Item = i64>) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(Int64Array::from_iter_values(counts))])
    }
}

/// Each value with its first arrival.
struct Set<V: ?Sized>(Lists, PhantomData<V>);

impl<V: Value + ?Sized> Set<V> {
    fn insert(set: &mut HashMap<V::Kept, u64, RandomState>, value: &V, arrival: u64) {
        match set.get_mut(value) {
            Some(first) => *first = arrival.min(*first),
            None => drop(set.insert(value.keep(), arrival)),
        }
    }
}

impl<V: Value + ?Sized> Fold for Set<V> {
    type State = HashMap<V::Kept, u64, RandomState>;
    type Column<'a> = &'a V::Column;
    type Output = Vec<(u64, V::Kept)>;

    const COMPACT: bool = false;

    fn column(input: &Input) -> &V::Column {
        V::column(input)
    }

    fn add(set: &mut Self::State, column: &V::Column, row: usize, arrival: u64) {
        Self::insert(set, V::at(column, row), arrival);
    }

    fn merge(into: &mut Self::State, from: &Self::State) {
        from.iter().for_each(|(value, &arrival)| Self::insert(into, value.borrow(), arrival));
    }

    fn merge_owned(into: &mut Self::State, mut from: Self::State) {
        if from.len() > into.len() {
            mem::swap(into, &mut from);
        }
        Self::merge(into, &from);
    }

    fn output(&self, set: &Self::State) -> Self::Output {
        set.iter().map(|(value, &arrival)| (arrival, value.clone())).collect()
    }

    fn finish(&self, sets: impl ExactSizeIterator<Item = Self::Output>) -> Result<Vec<ArrayRef>> {
        self.0.finish::<V>(sets)
    }
}
