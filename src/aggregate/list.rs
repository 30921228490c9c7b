//! All of a group's values in order of arrival, as a list or joined into text.

use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, LargeListArray, LargeStringArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};

use super::bound::Recipe;
use super::codec::{Codec, Value};
use super::fold::Fold;
use super::number::convert;
use super::{Call, Input};
use crate::bail;
use crate::error::Result;

/// Makes a result of each group's list.
pub type Summary = Box<dyn Fn(LargeListArray) -> Result<ArrayRef> + Send + Sync>;

pub(super) fn collect(call: &Call, argument: &Field) -> Result<Recipe> {
    let codec = Codec::new(call, argument)?;
    let kind = DataType::new_list(codec.kind.clone(), true);
    let result = kind.clone();
    Ok(recipe(codec, Box::new(move |lists| convert(&(Arc::new(lists) as ArrayRef), &kind)), result))
}

/// Lists the first field of structs. A group with none gives null.
pub(super) fn unwrap(call: &Call, argument: &Field) -> Result<Recipe> {
    let codec = Codec::new(call, argument)?;
    let DataType::Struct(fields) = &codec.kind else { return collect(call, argument) };
    let item = Arc::new(Field::new_list_field(fields[0].data_type().clone(), true));
    let result = DataType::List(item.clone());
    let summary = move |lists: LargeListArray| {
        let values = lists.values().as_struct().column(0).clone();
        let filled = lists.offsets().lengths().map(|length| length > 0).collect();
        let lists = LargeListArray::try_new(item.clone(), lists.offsets().clone(), values, Some(filled))?;
        convert(&(Arc::new(lists) as ArrayRef), &DataType::List(item.clone()))
    };
    Ok(recipe(codec, Box::new(summary), result))
}

pub(super) fn join(call: &Call, argument: &Field, separator: &str) -> Result<Recipe> {
    let (codec, separator) = (Codec::new(call, argument)?, separator.to_owned());
    if !codec.kind.is_string() && !codec.kind.is_null() {
        bail!(Plan, "{} joins text, not {}; write CAST(... AS STRING) around its argument", call.text(), codec.kind);
    }
    let summary = move |lists: LargeListArray| {
        let texts = convert(lists.values(), &DataType::LargeUtf8)?;
        let texts = texts.as_string::<i64>();
        let joined = lists.offsets().array_windows().map(|&[start, end]| {
            let parts: Vec<_> = (start..end).map(|index| texts.value(index as usize)).collect();
            (!parts.is_empty()).then(|| parts.join(&separator))
        });
        convert(&(Arc::new(joined.collect::<LargeStringArray>()) as ArrayRef), &DataType::Utf8)
    };
    Ok(recipe(codec, Box::new(summary), DataType::Utf8))
}

fn recipe(codec: Codec, summary: Summary, result: DataType) -> Recipe {
    let (encode, has_words, lists) = (codec.encoder(), codec.has_words(), Lists { codec, summary });
    match has_words {
        true => Recipe::new(encode, Collect::<i64>(lists, PhantomData), result),
        false => Recipe::new(encode, Collect::<[u8]>(lists, PhantomData), result),
    }
}

/// The way from each group's values, with their arrival numbers, to a column of results.
pub struct Lists {
    pub codec: Codec,
    pub summary: Summary,
}

impl Lists {
    pub fn finish<V: Value + ?Sized>(
        &self,
        groups: impl Iterator<Item = Vec<(u64, V::Kept)>>,
    ) -> Result<Vec<ArrayRef>> {
        let (mut values, mut lengths) = (Vec::new(), Vec::new());
        for mut group in groups {
            // Groups are made of a few sorted runs, which a stable sort only has to merge.
            group.sort_by_key(|(arrival, _)| *arrival);
            lengths.push(group.len());
            values.extend(group.into_iter().map(|(_, value)| value));
        }
        let values = self.codec.decode::<V>(values.into_iter().map(Some))?;
        let item = Arc::new(Field::new_list_field(self.codec.kind.clone(), true));
        Ok(vec![(self.summary)(LargeListArray::try_new(item, OffsetBuffer::from_lengths(lengths), values, None)?)?])
    }
}

struct Collect<V: ?Sized>(Lists, PhantomData<V>);

impl<V: Value + ?Sized> Fold for Collect<V> {
    type State = Vec<(u64, V::Kept)>;
    type Column<'a> = &'a V::Column;
    type Output = Self::State;

    const COMPACT: bool = false;

    fn column(input: &Input) -> &V::Column {
        V::column(input)
    }

    fn add(list: &mut Self::State, column: &V::Column, row: usize, arrival: u64) {
        list.push((arrival, V::at(column, row).keep()));
    }

    fn merge(into: &mut Self::State, from: &Self::State) {
        into.extend_from_slice(from);
    }

    fn merge_owned(into: &mut Self::State, mut from: Self::State) {
        if from.len() > into.len() {
            mem::swap(into, &mut from);
        }
        into.append(&mut from);
    }

    fn output(&self, list: &Self::State) -> Self::Output {
        list.clone()
    }

    fn finish(&self, lists: impl ExactSizeIterator<Item = Self::Output>) -> Result<Vec<ArrayRef>> {
        self.0.finish::<V>(lists)
    }
}
