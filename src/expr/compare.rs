//! Comparisons, `IN`, and the functions that choose by comparing.

use arrow_arith::boolean::{is_null, or_kleene};
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_ord::cmp;
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType::{self, Boolean, Float64};
use arrow_select::nullif::nullif;
use arrow_select::zip::zip;
use hashbrown::HashSet;

use super::Typed;
use super::types::{unified_type, unify};
use super::value::{Value, nulls_of, rows_of, shared, trues};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    /// Equal, or both null.
    Same,
}

impl Comparison {
    fn run(self, left: &Value, right: &Value) -> Result<BooleanArray> {
        // Arrow orders floats by their bits, so that NaN is the largest and -0.0 is not 0.0.
        let floats = *left.array.data_type() == Float64;
        Ok(match self {
            Self::Equal if floats => compare_floats(left, right, |a, b| a == b),
            Self::Unequal if floats => compare_floats(left, right, |a, b| a != b),
            Self::Less if floats => compare_floats(left, right, |a, b| a < b),
            Self::AtMost if floats => compare_floats(left, right, |a, b| a <= b),
            Self::Greater if floats => compare_floats(left, right, |a, b| a > b),
            Self::AtLeast if floats => compare_floats(left, right, |a, b| a >= b),
            Self::Equal => cmp::eq(left, right)?,
            Self::Unequal => cmp::neq(left, right)?,
            Self::Less => cmp::lt(left, right)?,
            Self::AtMost => cmp::lt_eq(left, right)?,
            Self::Greater => cmp::gt(left, right)?,
            Self::AtLeast => cmp::gt_eq(left, right)?,
            Self::Same if floats => {
                let equal = trues(&Self::Equal.run(left, right)?);
                (&equal | cmp::not_distinct(left, right)?.values()).into()
            }
            Self::Same => cmp::not_distinct(left, right)?,
        })
    }
}

fn compare_floats(left: &Value, right: &Value, test: impl Fn(f64, f64) -> bool) -> BooleanArray {
    let [a, b] = [left, right].map(|side| &side.array.as_primitive::<Float64Type>().values()[..]);
    let bits = match (left.scalar, right.scalar) {
        (_, true) => pack(a, |&value| test(value, b[0])),
        (true, false) => pack(b, |&value| test(a[0], value)),
        (false, false) => BooleanBuffer::collect_bool(a.len(), |row| test(a[row], b[row])),
    };
    BooleanArray::new(bits, nulls_of(&[left.clone(), right.clone()]))
}

/// A bit for each value, in a loop that the compiler can vectorise.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn pack<F: Fn(&f64) -> bool>(values: &[f64], test: F) -> BooleanBuffer {
    let mut words = vec![0_u64; values.len().div_ceil(64)];
    for (word, values) in words.iter_mut().zip(values.chunks(64)) {
        for (bit, value) in values.iter().enumerate() {
            *word |= u64::from(test(value)) << bit;
        }
        *word = word.to_le();
    }
    BooleanBuffer::new(words.into(), 0, values.len())
}

/// Brings `values` to one type that can be compared. Dictionaries of text stay as they are.
fn comparable(values: Vec<Typed>) -> Result<Vec<Typed>> {
    let common = unified_type(&values)?;
    if common.is_nested() {
        return Err(values[0].misfit("be compared"));
    }
    let prepare = |value: Typed| match value.field().data_type() {
        DataType::Dictionary(_, text) if **text == common && common.is_string() => Ok(value),
        _ if common.is_floating() => value.to(&common)?.to(&Float64),
        _ => value.to(&common),
    };
    values.into_iter().map(prepare).collect()
}

pub(super) fn compare(comparison: Comparison, operands: Vec<Typed>) -> Result<Typed> {
    Ok(Typed::apply(Boolean, comparable(operands)?, move |values| shared(comparison.run(&values[0], &values[1])?)))
}

/// `IN(value, choice, ...)`.
pub(super) fn is_in(arguments: Vec<Typed>) -> Result<Typed> {
    let mut arguments = comparable(arguments)?;
    let constants: Option<Vec<&dyn Array>> = arguments[1..].iter().map(|a| Some(a.as_constant()?.as_ref())).collect();
    if let Some(choices) = constants.filter(|choices| choices.len() > 8 && !choices[0].data_type().is_floating()) {
        let choices = arrow_select::concat::concat(&choices)?;
        return is_in_set(arguments.swap_remove(0), choices);
    }
    Ok(Typed::apply(Boolean, arguments, |values| {
        let rows = rows_of(values);
        let mut found = BooleanArray::from(BooleanBuffer::new_unset(rows));
        for choice in &values[1..] {
            let array = shared(Comparison::Equal.run(&values[0], choice)?)?;
            found = or_kleene(&found, Value { array, scalar: false }.spread(rows)?.as_boolean())?;
        }
        shared(found)
    }))
}

fn is_in_set(value: Typed, choices: ArrayRef) -> Result<Typed> {
    let value = value.to(choices.data_type())?;
    let converter = RowConverter::new(vec![SortField::new(choices.data_type().clone())])?;
    let has_null = choices.null_count() > 0;
    let set: HashSet<Box<[u8]>> = converter.convert_columns(&[choices])?.iter().map(|row| row.data().into()).collect();
    Ok(Typed::apply(Boolean, vec![value], move |values| {
        let rows = converter.convert_columns(&[values[0].array.clone()])?;
        let found: BooleanBuffer = rows.iter().map(|row| set.contains(row.data())).collect();
        let unknown = has_null.then(|| NullBuffer::new(found.clone()));
        shared(BooleanArray::new(found, NullBuffer::union(nulls_of(values).as_ref(), unknown.as_ref())))
    }))
}

pub(super) fn is_missing(arguments: Vec<Typed>) -> Result<Typed> {
    Ok(Typed::apply(Boolean, arguments, |values| shared(is_null(&values[0].array)?)))
}

pub(super) fn null_if(arguments: Vec<Typed>) -> Result<Typed> {
    let kind = arguments[0].kind().clone();
    let parts = vec![arguments[0].clone().to(&kind)?, compare(Comparison::Equal, arguments)?];
    Ok(Typed::apply(kind, parts, |values| {
        let rows = rows_of(values);
        Ok(nullif(&values[0].spread(rows)?, values[1].spread(rows)?.as_boolean())?)
    }))
}

/// `GREATEST` or `LEAST`: null if any argument is.
pub(super) fn extreme(beats: Comparison, arguments: Vec<Typed>) -> Result<Typed> {
    let (common, arguments) = unify(arguments)?;
    comparable(arguments.clone())?;
    Ok(Typed::apply(common, arguments, move |values| {
        let mut best = Value { array: values[0].spread(rows_of(values))?, scalar: false };
        for rival in &values[1..] {
            best.array = zip(&beats.run(rival, &best)?, rival, &best)?;
        }
        match nulls_of(values) {
            Some(nulls) => Ok(nullif(&best.array, &(!nulls.inner()).into())?),
            None => Ok(best.array),
        }
    }))
}
