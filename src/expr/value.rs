//! What a kernel is given: a column, or one value that stands for every row.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Datum, PrimitiveArray, UInt32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_select::take::take;

use crate::error::Result;

#[derive(Clone)]
pub(super) struct Value {
    pub array: ArrayRef,
    pub scalar: bool,
}

impl Datum for Value {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.scalar)
    }
}

impl Value {
    /// Where the value of row `row` is in the array.
    #[inline]
    pub fn index(&self, row: usize) -> usize {
        if self.scalar { 0 } else { row }
    }

    /// An array with `rows` rows.
    pub fn spread(&self, rows: usize) -> Result<ArrayRef> {
        match self.array.len() == rows {
            true => Ok(self.array.clone()),
            false => Ok(take(&self.array, &UInt32Array::from_value(0, rows), None)?),
        }
    }

    pub fn nulls(&self, rows: usize) -> Option<NullBuffer> {
        let nulls = self.array.logical_nulls().filter(|nulls| nulls.null_count() > 0)?;
        Some(if self.scalar { NullBuffer::new_null(rows) } else { nulls })
    }
}

/// How many rows a kernel must give for `values`.
pub(super) fn rows_of(values: &[Value]) -> usize {
    values.iter().find(|value| !value.scalar).map_or(1, |value| value.array.len())
}

/// The rows at which any of `values` is null.
pub(super) fn nulls_of(values: &[Value]) -> Option<NullBuffer> {
    let rows = rows_of(values);
    values.iter().fold(None, |nulls, value| NullBuffer::union(nulls.as_ref(), value.nulls(rows).as_ref()))
}

/// The rows at which a condition is true, and neither false nor null.
pub fn trues(condition: &BooleanArray) -> BooleanBuffer {
    condition.nulls().map_or_else(|| condition.values().clone(), |nulls| condition.values() & nulls.inner())
}

/// Applies `combine` to each row at which neither of the first two `values` is null.
pub(super) fn pairwise<A: ArrowPrimitiveType, B: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    values: &[Value],
    combine: impl Fn(A::Native, B::Native) -> Result<O::Native>,
) -> Result<PrimitiveArray<O>> {
    let (left, right) = (values[0].array.as_primitive::<A>(), values[1].array.as_primitive::<B>());
    let nulls = nulls_of(values);
    let mut results = vec![O::Native::default(); rows_of(values)];
    for (row, result) in results.iter_mut().enumerate() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            *result = combine(left.value(values[0].index(row)), right.value(values[1].index(row)))?;
        }
    }
    Ok(PrimitiveArray::new(results.into(), nulls))
}

pub(super) fn shared(array: impl Array + 'static) -> Result<ArrayRef> {
    Ok(Arc::new(array))
}
