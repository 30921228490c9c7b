//! The row with the least or greatest value.
//!
//! While a chunk is added, a group only notes the number of its best row. Those still winning at the end are copied.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::{DataType, Field};
use arrow_select::take::take_arrays;
use serde::{Deserialize, Serialize};

use super::bound::Recipe;
use super::codec::{Codec, RowCodec, Value};
use super::extreme::beats;
use super::fold::Fold;
use super::{Call, Function, Input, Slot};
use crate::bail;
use crate::error::Result;

/// The recipe's single result type means nothing: the results are `fields`.
pub(super) fn winner(call: &Call, argument: &Field, fields: &[Field]) -> Result<Recipe> {
    fn recipe<const MAX: bool>(codec: &Codec, rows: RowCodec) -> Recipe {
        match codec.has_words() {
            true => Recipe::new(codec.encoder(), Winner::<i64, MAX>(rows, PhantomData), DataType::Null),
            false => Recipe::new(codec.encoder(), Winner::<[u8], MAX>(rows, PhantomData), DataType::Null),
        }
    }
    if fields.is_empty() {
        bail!(Plan, "{} has no column to give, since all are keys; use count()", call.text());
    }
    let (codec, rows) = (Codec::new(call, argument)?, RowCodec::new(call, fields)?);
    Ok(if call.function == Function::MaxBy { recipe::<true>(&codec, rows) } else { recipe::<false>(&codec, rows) })
}

#[derive(Clone, Serialize, Deserialize)]
enum Row {
    Copied(Arc<[u8]>),
    /// A row of the input that is being added.
    #[serde(skip)]
    Noted(u32),
    /// As `Noted`, once it is on the list of rows to copy.
    #[serde(skip)]
    Listed,
}

#[derive(Clone, Serialize, Deserialize)]
struct Leader<K> {
    value: K,
    arrival: u64,
    row: Row,
}

struct Winner<V: ?Sized, const MAX: bool>(RowCodec, PhantomData<V>);

impl<V: Value + ?Sized, const MAX: bool> Winner<V, MAX> {
    fn overtakes(leader: Option<&Leader<V::Kept>>, value: &V, arrival: u64) -> bool {
        leader.is_none_or(|leader| {
            let best: &V = leader.value.borrow();
            beats::<MAX, V>(value, best) || (value == best && arrival < leader.arrival)
        })
    }
}

impl<V: Value + ?Sized, const MAX: bool> Fold for Winner<V, MAX> {
    type State = Option<Leader<V::Kept>>;
    type Column<'a> = &'a V::Column;
    type Output = Option<Row>;

    fn column(input: &Input) -> &V::Column {
        V::column(input)
    }

    fn add(leader: &mut Self::State, column: &V::Column, row: usize, arrival: u64) {
        let value = V::at(column, row);
        if Self::overtakes(leader.as_ref(), value, arrival) {
            *leader = Some(Leader { value: value.keep(), arrival, row: Row::Noted(row as u32) });
        }
    }

    fn merge(into: &mut Self::State, from: &Self::State) {
        if from.as_ref().is_some_and(|from| Self::overtakes(into.as_ref(), from.value.borrow(), from.arrival)) {
            into.clone_from(from);
        }
    }

    fn output(&self, leader: &Self::State) -> Option<Row> {
        leader.as_ref().map(|leader| leader.row.clone())
    }

    fn finish(&self, rows: impl ExactSizeIterator<Item = Option<Row>>) -> Result<Vec<ArrayRef>> {
        let rows: Vec<_> = rows.collect();
        self.0.decode(rows.iter().map(|row| if let Some(Row::Copied(bytes)) = row { Some(&bytes[..]) } else { None }))
    }

    fn settle(
        &self,
        input: &Input,
        leaders: &mut [Self::State],
        changed: impl Iterator<Item = Slot>,
        outputs: &mut [Option<Row>],
    ) -> Result<()> {
        let mut numbers = Vec::new();
        let mut list = |row: &mut Row| {
            let Row::Noted(number) = *row else { return false };
            numbers.push(number);
            *row = Row::Listed;
            true
        };
        let outputs: Vec<_> = outputs.iter_mut().flatten().filter_map(|row| list(row).then_some(row)).collect();
        let listed = |slot: &Slot| leaders[*slot as usize].as_mut().is_some_and(|leader| list(&mut leader.row));
        let slots: Vec<_> = changed.filter(listed).collect();
        if numbers.is_empty() {
            return Ok(());
        }
        let rows = self.0.encode(&take_arrays(&input.arguments[1..], &UInt32Array::from(numbers), None)?)?;
        let mut copies = rows.iter().map(|row| Row::Copied(row.data().into()));
        outputs.into_iter().zip(&mut copies).for_each(|(output, copy)| *output = copy);
        for (slot, copy) in slots.into_iter().zip(copies) {
            if let Some(leader) = &mut leaders[slot as usize] {
                leader.row = copy;
            }
        }
        Ok(())
    }
}
